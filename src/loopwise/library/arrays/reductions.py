"""Sums, extremes and moments, and their forms that skip NaNs, all through `ufunc.reduce`.

The variance takes two passes, as NumPy's does. `**options` are `initial` and `where`.
"""

import math
from typing import Any

import numpy as np

from loopwise.library.arrays.axes import at, axis_last, is_long, lengths, many_axes, with_some_axis
from loopwise.library.arrays.operands import (
    cast,
    deliver,
    require_cast,
    squared_modulus,
    without_nan,
)
from loopwise.library.intrinsics import Array, Axes, DType, Scalar, derivative_order
from loopwise.library.registry import implements
from loopwise.library.ties import ties_in

BLOCK = 1024
"""A vector of many such blocks is searched for its extreme in two steps."""


def _total(ufunc: np.ufunc, nan_as: int | None = None) -> Any:
    """A reduction with the signature of `np.sum`, which may count each NaN as `nan_as`."""

    def reduce(
        a: Array,
        axis: Axes = None,
        dtype: DType = None,
        out: Array = None,
        keepdims: Any = False,
        **options: Any,
    ) -> Array:
        a = np.asarray(a) if nan_as is None else without_nan(a, nan_as)
        result = ufunc.reduce(a, axis=axis, dtype=dtype, keepdims=keepdims, **options)
        return deliver(result, out)

    return reduce


def _extreme(ufunc: np.ufunc) -> Any:
    """A reduction with the signature of `np.max`."""

    def reduce(
        a: Array, axis: Axes = None, out: Array = None, keepdims: Any = False, **options: Any
    ) -> Array:
        result = ufunc.reduce(np.asarray(a), axis=axis, keepdims=keepdims, **options)
        return deliver(result, out)

    return reduce


def _extreme_of_numbers(ufunc: np.ufunc, strict: np.ufunc, nan_as: float) -> Any:
    """`ufunc` skips NaNs, but goes through one element after another. `strict` is vectorized."""
    in_order, in_any_order = _extreme(ufunc), _extreme(strict)
    beats = np.less if nan_as > 0 else np.greater  # Unlike a test for NaN, one instruction selects.

    def reduce(
        a: Array, axis: Axes = None, out: Array = None, keepdims: Any = False, **options: Any
    ) -> Array:
        a = np.asarray(a)
        if len(options) > 0 or a.dtype.kind == "c" or not is_long(a.size):
            return in_order(a, axis, out, keepdims, **options)
        numbers = np.where(beats(a, nan_as), a, nan_as) if a.dtype.kind == "f" else a
        result = in_any_order(numbers, axis, None, keepdims)
        if a.dtype.kind == "f" and np.any(result == nan_as):
            result = np.where(np.any(a == a, axis, keepdims=keepdims), result, np.nan)[()]
        return deliver(result, out)

    return reduce


def _first_extreme(rows: Array, ufunc: np.ufunc) -> Array:
    """The first position in each row of the extreme that `ufunc` finds, which may be a NaN.

    That takes a pass for the extreme and one for its position. In a long vector, the second reads
    only the block that has it.
    """
    length = rows.shape[-1]
    if rows.ndim == 1 and is_long(length, 4 * BLOCK):
        blocks = rows[: length // BLOCK * BLOCK].reshape(-1, BLOCK)
        extremes = np.append(ufunc.reduce(blocks, axis=-1), ufunc.reduce(rows[-BLOCK:]))
        start = np.minimum(_first_extreme(extremes, ufunc) * BLOCK, length - BLOCK)
        return start + _first_extreme(rows[start + np.arange(BLOCK)], ufunc)
    found = (rows == ufunc.reduce(rows, axis=-1, keepdims=True)) | (rows != rows)
    return np.minimum.reduce(np.where(found, np.arange(length), length), axis=-1)


def _position(name: str, ufunc: np.ufunc, nan_as: float | None = None) -> Any:
    """The first position of the extreme that `ufunc` finds, or of a NaN unless `nan_as` is set."""

    def locate(
        a: Array, axis: int | None = None, out: Array = None, *, keepdims: Any = False
    ) -> Array:
        rows, k = with_some_axis(a, axis)
        rows, length = axis_last(rows, k), rows.shape[k]
        if length == 0:
            raise ValueError(f"attempt to get {name} of an empty sequence")
        if nan_as is not None:
            if np.any(np.all(rows != rows, axis=-1)):
                raise ValueError("All-NaN slice encountered")
            rows = without_nan(rows, nan_as)
        result = _first_extreme(rows, ufunc)
        if derivative_order() and rows.dtype.kind == "f":
            chosen = np.arange(length) == np.asarray(result)[..., None]
            best = np.sum(np.where(chosen, rows, 0), axis=-1, keepdims=True)
            result = result + ties_in(rows, best, ~chosen)
        if keepdims and np.ndim(a):
            result = np.asarray(result)[(None,) * np.ndim(a) if axis is None else at(k, None)]
        if out is not None:
            require_cast(out, np.intp)
        return deliver(result, out)

    return locate


implements("numpy.sum")(_total(np.add))
implements("numpy.prod")(_total(np.multiply))
implements("numpy.nansum")(_total(np.add, nan_as=0))
implements("numpy.nanprod")(_total(np.multiply, nan_as=1))
implements("numpy.min", "numpy.amin")(_extreme(np.minimum))
implements("numpy.max", "numpy.amax")(_extreme(np.maximum))
implements("numpy.nanmin")(_extreme_of_numbers(np.fmin, np.minimum, np.inf))
implements("numpy.nanmax")(_extreme_of_numbers(np.fmax, np.maximum, -np.inf))
implements("numpy.any")(_extreme(np.logical_or))
implements("numpy.all")(_extreme(np.logical_and))
implements("numpy.argmin")(_position("argmin", np.minimum))
implements("numpy.argmax")(_position("argmax", np.maximum))
implements("numpy.nanargmin")(_position("argmin", np.minimum, nan_as=np.inf))
implements("numpy.nanargmax")(_position("argmax", np.maximum, nan_as=-np.inf))


@implements("numpy.ptp")
def ptp(a: Array, axis: Axes = None, out: Array = None, keepdims: Any = False) -> Array:
    return deliver(np.max(a, axis, None, keepdims) - np.min(a, axis, None, keepdims), out)


@implements("numpy.count_nonzero")
def count_nonzero(a: Array, axis: Axes = None, *, keepdims: Any = False) -> Array:
    return np.sum(np.asarray(a).astype(bool), axis, np.intp, keepdims=keepdims)


def _divided_sum(
    a: Array, axis: Axes, dtype: DType, keepdims: Any, where: Array, ddof: Scalar = None
) -> Array:
    """The sum of the elements chosen by `where`, over their number less any `ddof`."""
    if dtype is None and a.dtype.kind not in "fc":
        dtype = np.float64
    count: Any
    if where is None:
        total = np.sum(a, axis, dtype, keepdims=keepdims)
        count = a.size if axis is None else math.prod(lengths(a, many_axes(axis, a.ndim)))
    else:
        total = np.sum(a, axis, dtype, keepdims=keepdims, where=where)
        count = count_nonzero(np.broadcast_to(where, a.shape), axis, keepdims=keepdims)
    return cast(total / (count if ddof is None else np.maximum(count - ddof, 0)), total.dtype)


def _chosen(a: Array, where: Array, skip_nan: bool) -> Array:
    """The mask of the elements that count, or None for all."""
    if not skip_nan or a.dtype.kind not in "fc":
        return where
    return a == a if where is None else (a == a) & where


def _require_inexact(a: Array, dtype: DType, out: Array) -> None:
    """For the moments that skip NaNs."""
    if a.dtype.kind in "fc":
        if dtype is not None and np.dtype(dtype).kind not in "fc":
            raise TypeError("If a is inexact, then dtype must be inexact")
        if out is not None and out.dtype.kind not in "fc":
            raise TypeError("If a is inexact, then out must be inexact")


def _mean(skip_nan: bool) -> Any:
    def mean(
        a: Array,
        axis: Axes = None,
        dtype: DType = None,
        out: Array = None,
        keepdims: Any = False,
        *,
        where: Array = None,
    ) -> Array:
        a = np.asarray(a)
        if skip_nan:
            _require_inexact(a, dtype, out)
        return deliver(_divided_sum(a, axis, dtype, keepdims, _chosen(a, where, skip_nan)), out)

    return mean


def _spread(skip_nan: bool, root: bool) -> Any:
    def spread(
        a: Array,
        axis: Axes = None,
        dtype: DType = None,
        out: Array = None,
        ddof: Scalar = 0,
        keepdims: Any = False,
        *,
        where: Array = None,
        mean: Array = None,
        correction: Scalar = None,
    ) -> Array:
        if correction is not None and ddof != 0:
            raise ValueError("ddof and correction can't be provided simultaneously.")
        a = np.asarray(a)
        if skip_nan:
            _require_inexact(a, dtype, out)
        where, ddof = _chosen(a, where, skip_nan), ddof if correction is None else correction
        if mean is None:
            mean = _divided_sum(a, axis, dtype, True, where)
        result = _divided_sum(squared_modulus(a - mean), axis, dtype, keepdims, where, ddof)
        if skip_nan and a.dtype.kind in "fc":
            count = count_nonzero(where, axis, keepdims=keepdims)
            result = np.where(count > ddof, result, np.nan)[()]
        return deliver(cast(np.sqrt(result), result.dtype) if root else result, out)

    return spread


implements("numpy.mean")(_mean(skip_nan=False))
implements("numpy.nanmean")(_mean(skip_nan=True))
implements("numpy.var")(_spread(skip_nan=False, root=False))
implements("numpy.std")(_spread(skip_nan=False, root=True))
implements("numpy.nanvar")(_spread(skip_nan=True, root=False))
implements("numpy.nanstd")(_spread(skip_nan=True, root=True))


@implements("numpy.average")
def average(
    a: Array,
    axis: Axes = None,
    weights: Array = None,
    returned: bool = False,
    *,
    keepdims: Any = False,
) -> Any:
    a = np.asarray(a)
    if weights is None:
        result = np.mean(a, axis, keepdims=keepdims)
        scale = result.dtype.type(a.size / result.size)
    else:
        weights = _aligned_weights(np.asarray(weights), a, axis)
        dtype = np.result_type(a.dtype if a.dtype.kind in "fc" else np.float64, weights.dtype)
        scale = np.sum(weights, axis, dtype, keepdims=keepdims)
        if np.any(scale == 0):
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
        result = np.sum(cast(a, dtype) * weights, axis, keepdims=keepdims) / scale
    return (result, np.full(result.shape, scale)[()]) if returned else result


def _aligned_weights(weights: Array, a: Array, axis: Axes) -> Array:
    """`weights`, which span all of `a` or just `axis`, in a shape that broadcasts against `a`."""
    if weights.ndim == a.ndim and weights.shape == a.shape:
        return weights
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    axes = many_axes(axis, a.ndim)
    if weights.shape != lengths(a, axes):
        raise ValueError(
            "Shape of weights must be consistent with shape of a along specified axis."
        )
    return np.moveaxis(weights[(...,) + (None,) * (a.ndim - len(axes))], range(len(axes)), axes)


@implements("numpy.trace")
def trace(
    a: Array,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DType = None,
    out: Array = None,
) -> Array:
    return np.sum(np.diagonal(np.asarray(a), offset, axis1, axis2), -1, dtype, out)
