"""Products of vectors, matrices and tensors. Every contraction that can be is one `@`."""

import math
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.arrays.axes import (
    ALL,
    conjugated,
    flat,
    is_long,
    lengths,
    many_axes,
    other_axes,
)
from loopwise.library.arrays.operands import deliver
from loopwise.library.arrays.shapes import with_rank
from loopwise.library.intrinsics import Array, Axes, DType, is_static, static
from loopwise.library.registry import implements, keeps_types

LONGEST_BY_TAPS, TAPS_AT_ONCE = 128, 8
"""A convolution of longer vectors takes several taps in each pass."""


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
    if not isinstance(axes, (tuple, list)):
        axes = range(-static(axes), 0), range(static(axes))
    summed_a, summed_b = many_axes(axes[0], a.ndim), many_axes(axes[1], b.ndim)
    if lengths(a, summed_a) != lengths(b, summed_b):
        raise ValueError("shape-mismatch for sum")
    kept_a, kept_b = other_axes(summed_a, a.ndim), other_axes(summed_b, b.ndim)
    rows, summed, columns = lengths(a, kept_a), lengths(a, summed_a), lengths(b, kept_b)
    left = np.transpose(a, kept_a + summed_a).reshape(math.prod(rows), math.prod(summed))
    right = np.transpose(b, summed_b + kept_b).reshape(math.prod(summed), math.prod(columns))
    return (left @ right).reshape(rows + columns)


def _as_gufunc(result: Array, out: Array) -> Array:
    if out is not None and not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"Cannot cast ufunc output from {result.dtype!r} to {out.dtype!r}")
    return deliver(result, out)


@implements("numpy.vecdot", "numpy.linalg.vecdot")
def vecdot(x1: Array, x2: Array, /, out: Array = None, *, axis: int = -1) -> Array:
    a, b = conjugated(np.moveaxis(x1, axis, -1)), np.moveaxis(x2, axis, -1)
    return _as_gufunc((a[..., None, :] @ b[..., None])[..., 0, 0][()], out)


def _require_axes(name: str, *operands: tuple[Array, int]) -> None:
    for k, (x, least) in enumerate(operands):
        if np.ndim(x) < least:
            raise ValueError(f"{name}: Input operand {k} does not have enough dimensions")


@implements("numpy.matvec")
def matvec(x1: Array, x2: Array, /, out: Array = None) -> Array:
    _require_axes("matvec", (x1, 2), (x2, 1))
    return _as_gufunc((np.asarray(x1) @ np.asarray(x2)[..., None])[..., 0], out)


@implements("numpy.vecmat")
def vecmat(x1: Array, x2: Array, /, out: Array = None) -> Array:
    _require_axes("vecmat", (x1, 1), (x2, 2))
    return _as_gufunc((conjugated(np.asarray(x1))[..., None, :] @ np.asarray(x2))[..., 0, :], out)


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
    if np.ndim(arrays[-1]) == 1:
        return dot(arrays[0], multi_dot(arrays[1:]), out)
    return dot(multi_dot(arrays[:-1]), arrays[-1], out)


@implements("numpy.kron")
def kron(a: Array, b: Array) -> Array:
    ndim = max(np.ndim(a), np.ndim(b))
    a, b = with_rank(a, ndim), with_rank(b, ndim)
    blocks = a[(ALL, None) * ndim] * b[(None, ALL) * ndim]
    return blocks.reshape([a.shape[k] * b.shape[k] for k in range(ndim)])


@implements("numpy.cross", "numpy.linalg.cross")
def cross(
    a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    a, b = np.asarray(a), np.asarray(b)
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


def _slide(a: Array, taps: Array, y: Array) -> None:
    """Set `y` to the products of `taps` with each window of `a`."""

    def terms(first: int, count: int) -> Array:
        total = taps[first] * a[first : first + len(y)]
        for k in tuple(range(1, count)):
            total = total + taps[first + k] * a[first + k : first + k + len(y)]
        return total

    leading = (len(taps) - 1) % TAPS_AT_ONCE + 1
    y[:] = terms(0, leading)
    for first in range(leading, len(taps), TAPS_AT_ONCE):
        y += terms(first, TAPS_AT_ONCE)


def _long_convolution(a: Array, v: Array, start: int, count: int) -> Array:
    """Only `count` elements from `start`. Each is a dot product near the ends, or if few."""
    (a, v), y = (a, v) if len(a) >= len(v) else (v, a), np.empty(count, np.result_type(a, v))
    taps, first, inner = v[::-1].copy(), len(v) - 1 - start, len(a) - len(v) + 1
    slid = inner if inner >= min(len(v), LONGEST_BY_TAPS) else 0
    if slid:
        _slide(a, taps, y[first : first + slid])
    for k in range(count - slid):
        position = k if k < first else k + slid
        shift = position - first
        low, high = max(shift, 0), min(shift + len(v), len(a))
        y[position] = a[low:high] @ taps[low - shift : high - shift]
    return y


def _convolution(a: Array, v: Array, mode: str, late: bool = False) -> Array:
    """`late` rounds the centre of "same" upward."""
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"mode must be one of 'valid', 'same', or 'full' (got '{mode}')")
    if a.ndim != 1 or v.ndim != 1:
        raise ValueError("object too deep for desired array")
    if len(a) == 0 or len(v) == 0:
        raise ValueError("v cannot be empty" if len(a) else "a cannot be empty")
    shorter, longer = min(len(a), len(v)), max(len(a), len(v))
    start, count = 0, longer + shorter - 1
    if mode == "same":
        start, count = shorter // 2 if late else (shorter - 1) // 2, longer
    elif mode == "valid":
        start, count = shorter - 1, longer - shorter + 1
    if is_static(shorter) and is_long(longer, LONGEST_BY_TAPS):
        return _long_convolution(a, v, start, count)
    full = np.zeros(len(a) + len(v) - 1, np.result_type(a, v))
    for k in range(len(v)):
        full[k : k + len(a)] += v[k] * a
    return full if mode == "full" else full[start : start + count]


@implements("numpy.convolve")
def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    return _convolution(with_rank(a, 1), with_rank(v, 1), mode)


@implements("numpy.correlate")
def correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    a, v = np.asarray(a), np.asarray(v)
    return _convolution(a, conjugated(v[::-1]), mode, late=len(v) > len(a))
