"""Products of vectors, matrices and tensors. Every contraction that can be is one `@`."""

import math
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.arrays.axes import (
    ALL,
    conjugated,
    flat,
    lengths,
    many_axes,
    other_axes,
)
from loopwise.library.arrays.operands import deliver, deliver_as_ufunc
from loopwise.library.arrays.shapes import with_rank
from loopwise.library.intrinsics import Array, Axes, DType, static
from loopwise.library.linalg.matrices import require_matrix
from loopwise.library.registry import implements, keeps_types


@implements("numpy.dot")
def dot(a: Array, b: Array, out: Array = None) -> Array:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0:
        product = a * b
    else:
        product = a @ b if b.ndim <= 2 else tensordot(a, b, (-1, -2))
    if out is None:
        return product
    if out.dtype != product.dtype or out.ndim != product.ndim or not out.flags.c_contiguous:
        raise ValueError(
            "output array is not acceptable (must have the right datatype, "
            "have the right number of dimensions, and be a C-Array)"
        )
    if out.shape != product.shape:
        raise ValueError("output array has wrong dimensions")
    return deliver(product, out)


implements("numpy.outer")(lambda a, b, out=None: np.multiply(flat(a)[:, None], flat(b), out))
implements("numpy.linalg.diagonal")(lambda x, /, *, offset=0: np.diagonal(x, offset, -2, -1))


@implements("numpy.vdot")
def vdot(a: Array, b: Array, /) -> Array:
    a, b = conjugated(flat(a)), flat(b)
    if np.result_type(a, b).kind == "c" and len(a) == len(b):
        return np.sum(a * b)  # One pass, where a complex matrix product takes four.
    return a @ b


@implements("numpy.inner")
def inner(a: Array, b: Array, /) -> Array:
    return dot(a, np.swapaxes(b, -1, -2) if np.ndim(a) > 0 and np.ndim(b) > 1 else b)


@implements("numpy.tensordot", "numpy.linalg.tensordot")
def tensordot(a: Array, b: Array, axes: Axes = 2) -> Array:
    a, b = np.asarray(a), np.asarray(b)
    if not isinstance(axes, (tuple, list)) and np.ndim(axes) == 0:
        axes = range(-static(axes), 0), range(static(axes))
    summed_a, summed_b = many_axes(axes[0], a.ndim), many_axes(axes[1], b.ndim)
    if lengths(a, summed_a) != lengths(b, summed_b):
        raise ValueError("shape-mismatch for sum")
    kept_a, kept_b = other_axes(summed_a, a.ndim), other_axes(summed_b, b.ndim)
    rows, summed, columns = lengths(a, kept_a), lengths(a, summed_a), lengths(b, kept_b)
    left = np.transpose(a, kept_a + summed_a).reshape(math.prod(rows), math.prod(summed))
    right = np.transpose(b, summed_b + kept_b).reshape(math.prod(summed), math.prod(columns))
    return (left @ right).reshape(rows + columns)


@implements("numpy.vecdot", "numpy.linalg.vecdot")
def vecdot(x1: Array, x2: Array, /, out: Array = None, *, axis: int = -1) -> Array:
    a, b = conjugated(np.moveaxis(x1, axis, -1)), np.moveaxis(x2, axis, -1)
    return deliver_as_ufunc((a[..., None, :] @ b[..., None])[..., 0, 0][()], out)


def _require_axes(name: str, *operands: tuple[Array, int]) -> None:
    for k, (x, least) in enumerate(operands):
        if np.ndim(x) < least:
            raise ValueError(f"{name}: Input operand {k} does not have enough dimensions")


@implements("numpy.matvec")
def matvec(x1: Array, x2: Array, /, out: Array = None) -> Array:
    _require_axes("matvec", (x1, 2), (x2, 1))
    return deliver_as_ufunc((np.asarray(x1) @ np.asarray(x2)[..., None])[..., 0], out)


@implements("numpy.vecmat")
def vecmat(x1: Array, x2: Array, /, out: Array = None) -> Array:
    _require_axes("vecmat", (x1, 1), (x2, 2))
    return deliver_as_ufunc(
        (conjugated(np.asarray(x1))[..., None, :] @ np.asarray(x2))[..., 0, :], out
    )


@implements("numpy.linalg.trace")
def last_trace(x: Array, /, *, offset: int = 0, dtype: DType = None) -> Array:
    return np.trace(x, offset, -2, -1, dtype)


@implements("numpy.linalg.multi_dot")
@keeps_types
def multi_dot(arrays: Any, *, out: Array = None) -> Array:
    """From the right if that end is a vector, and otherwise from the left."""
    if len(arrays) < 2:
        raise ValueError("Expecting at least two arrays.")
    if len(arrays) == 2:
        return dot(arrays[0], arrays[1], out)
    for k in tuple(range(len(arrays))):
        if np.ndim(arrays[k]) != 1 or 0 < k < len(arrays) - 1:
            require_matrix(arrays[k])
    if np.ndim(arrays[-1]) == 1:
        return dot(arrays[0], multi_dot(arrays[1:]), out)
    return dot(multi_dot(arrays[:-1]), arrays[-1], out)


@implements("numpy.kron")
def kron(a: Array, b: Array) -> Array:
    ndim = max(np.ndim(a), np.ndim(b))
    a, b = with_rank(a, ndim), with_rank(b, ndim)
    blocks = a[(ALL, None) * ndim] * b[(None, ALL) * ndim]
    return blocks.reshape([a.shape[k] * b.shape[k] for k in range(ndim)])


@implements("numpy.cross")
def cross(
    a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError("At least one array has zero dimension")
    if axis is not None:
        axisa = axisb = axisc = axis
    if axisa != -1 or axisb != -1:
        a, b = np.moveaxis(a, axisa, -1), np.moveaxis(b, axisb, -1)
    if a.shape[-1] not in (2, 3) or b.shape[-1] not in (2, 3):
        raise ValueError("incompatible dimensions for cross product\n(dimension must be 2 or 3)")
    if a.shape[-1] != b.shape[-1]:
        raise UnsupportedError(
            "`np.cross` of a 2-vector and a 3-vector cannot be compiled.", "Append a zero."
        )
    z = a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    if a.shape[-1] == 2:
        return np.asarray(z)
    result = np.empty((*z.shape, 3), z.dtype)
    result[..., 0] = a[..., 1] * b[..., 2] - a[..., 2] * b[..., 1]
    result[..., 1] = a[..., 2] * b[..., 0] - a[..., 0] * b[..., 2]
    result[..., 2] = z
    return result if axisc == -1 else np.moveaxis(result, -1, axisc)


@implements("numpy.linalg.cross")
def cross_in_space(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    m, n = np.shape(x1)[axis], np.shape(x2)[axis]
    if m != 3 or n != 3:
        raise ValueError(
            "Both input arrays must be (arrays of) 3-dimensional vectors, "
            f"but they are {m} and {n} dimensional instead."
        )
    return cross(x1, x2, axis=axis)
