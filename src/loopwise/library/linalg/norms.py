"""Vector and matrix norms. As in NumPy, squares are summed unscaled, and so may overflow."""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from loopwise.library.arrays.axes import each_index, many_axes
from loopwise.library.arrays.operands import inexact, squared_modulus
from loopwise.library.intrinsics import Array, Axes, Scalar, static
from loopwise.library.linalg.matrices import matrices, real_dtype
from loopwise.library.registry import implements


def length(v: Array) -> Scalar:
    """Of a real vector."""
    return np.sqrt(v @ v)


def _euclidean(x: Array, axis: Axes, keepdims: Any) -> Array:
    return np.sqrt(np.sum(squared_modulus(x), axis, keepdims=keepdims))


@implements("numpy.linalg.norm")
def norm(x: Array, ord: Any = None, axis: Axes = None, keepdims: Any = False) -> Array:
    x = inexact(x)
    axes = many_axes(axis, x.ndim)
    if ord is None and (axis is None or len(axes) in (1, 2)):
        return _euclidean(x, axis, keepdims)
    if len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    result = matrix_norm(np.moveaxis(x, axes, (-2, -1)), ord=ord)
    return np.expand_dims(result, axes) if keepdims else result


@implements("numpy.linalg.vector_norm")
def vector_norm(x: Array, /, *, axis: Axes = None, keepdims: Any = False, ord: Any = 2) -> Array:
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order '{ord}' for vectors")
    if ord == 2:
        return _euclidean(inexact(x), axis, keepdims)
    sizes = np.abs(inexact(x))
    if ord == 1:
        return np.sum(sizes, axis, keepdims=keepdims)
    if ord == np.inf:
        return np.max(sizes, axis, keepdims=keepdims, initial=0)
    if ord == -np.inf:
        return np.min(sizes, axis, keepdims=keepdims)
    if ord == 0:
        return np.sum(sizes != 0, axis, sizes.dtype, keepdims=keepdims)
    power = sizes.dtype.type(ord)
    return np.sum(sizes**power, axis, keepdims=keepdims) ** (1 / power)


@implements("numpy.linalg.matrix_norm")
def matrix_norm(x: Array, /, *, keepdims: Any = False, ord: Any = "fro") -> Array:
    x, ord = inexact(x), static(ord)
    if ord in (None, "fro", "f"):
        result = norm(x, None, (-2, -1))
    elif ord == "nuc":
        result = np.sum(np.linalg.svdvals(x), -1)
    elif ord in (1, -1, 2, -2, np.inf, -np.inf):
        axis = -2 if abs(ord) == 1 else -1
        gains = np.linalg.svdvals(x) if abs(ord) == 2 else np.sum(abs(x), axis)
        result = np.max(gains, -1, initial=0) if ord > 0 else np.min(gains, -1)
    else:
        raise ValueError("Invalid norm order for matrices.")
    return np.asarray(result)[..., None, None] if keepdims else result


@implements("numpy.linalg.cond")
def cond(x: Array, p: Any = None) -> Array:
    x, p = matrices(x), static(p)
    if x.shape[-1] * x.shape[-2] == 0:
        raise LinAlgError("cond is not defined on empty arrays")
    if p in (None, 2, -2):
        s = np.linalg.svdvals(x)
        ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        x, ratio = matrices(x, square=True), np.empty(x.shape[:-2], real_dtype(x))
        for index in each_index(x.shape[:-2]):
            ratio[index] = matrix_norm(x[index], ord=p) * _norm_of_inverse(x[index], p)
    return np.where(np.isnan(ratio) & ~np.any(np.isnan(x), axis=(-2, -1)), np.inf, ratio)[()]


def _norm_of_inverse(a: Array, ord: Any) -> Array:
    try:
        return matrix_norm(np.linalg.inv(a), ord=ord)
    except LinAlgError:
        return np.nan
