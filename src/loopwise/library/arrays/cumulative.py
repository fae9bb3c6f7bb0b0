"""Running totals and their inverses: differences, gradients and the trapezoid rule.

Accumulation is strictly sequential, so it rounds exactly as NumPy's does.
"""

from typing import Any

import numpy as np

from loopwise.library.arrays.axes import (
    along,
    at,
    axis_last,
    flat,
    many_axes,
    replaced,
    with_axis,
    with_some_axis,
)
from loopwise.library.arrays.operands import deliver, inexact, operand, without_nan
from loopwise.library.intrinsics import Array, Axes, DType, Scalar, static
from loopwise.library.registry import implements


@implements("numpy.ufunc.accumulate")
def accumulate(
    ufunc: np.ufunc, array: Array, axis: int = 0, dtype: DType = None, out: Array = None
) -> Array:
    if axis is None and np.ndim(array) > 1:
        raise ValueError("accumulate does not allow multiple axes")
    if np.ndim(array) == 0 and axis in (None, 0, -1):
        raise TypeError("cannot accumulate on a scalar")
    array, axis = with_axis(array, axis)
    if dtype is None:
        widest = array.dtype if out is None else np.result_type(array, out)
        dtype = ufunc.reduce(np.ones(1, widest)).dtype
    result = array.astype(dtype)
    for i in range(1, result.shape[axis]):
        result[at(axis, i)] = ufunc(result[at(axis, i - 1)], result[at(axis, i)])
    return deliver(result, out)


def _running(ufunc: np.ufunc, skip_nan: bool = False) -> Any:
    """An accumulation with the signature of `np.cumsum`."""
    identity = ufunc.identity

    def running(a: Array, axis: int | None = None, dtype: DType = None, out: Array = None) -> Array:
        a, axis = with_some_axis(a, axis)
        return accumulate(ufunc, without_nan(a, identity) if skip_nan else a, axis, dtype, out)

    return running


def _cumulative(ufunc: np.ufunc) -> Any:
    """An accumulation with the signature of `np.cumulative_sum`."""
    identity = ufunc.identity

    def cumulative(
        x: Array,
        /,
        *,
        axis: int | None = None,
        dtype: DType = None,
        out: Array = None,
        include_initial: bool = False,
    ) -> Array:
        if axis is None and np.ndim(x) > 1:
            raise ValueError(
                "For arrays which have more than one dimension ``axis`` argument is required."
            )
        x, axis = with_some_axis(x, axis)
        result = accumulate(ufunc, x, axis, dtype)
        if include_initial:
            first = np.full(replaced(x.shape, axis, 1), identity, result.dtype)
            result = np.concatenate((first, result), axis)
        return deliver(result, out)

    return cumulative


implements("numpy.cumulative_sum")(_cumulative(np.add))
implements("numpy.cumulative_prod")(_cumulative(np.multiply))
implements("numpy.cumsum")(_running(np.add))
implements("numpy.cumprod")(_running(np.multiply))
implements("numpy.nancumsum")(_running(np.add, skip_nan=True))
implements("numpy.nancumprod")(_running(np.multiply, skip_nan=True))


def _neighbours(a: Array, axis: int) -> tuple[Array, Array]:
    """The earlier and the later element of each adjacent pair along `axis`."""
    return a[at(axis, slice(None, -1))], a[at(axis, slice(1, None))]


@implements("numpy.diff")
def diff(
    a: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None
) -> Array:
    if static(n) == 0:
        return a
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    if np.ndim(a) == 0:
        raise ValueError("diff requires input that is at least one dimensional")
    a, axis = with_axis(a, axis)
    if prepend is not None or append is not None:
        parts = [np.asarray(part) for part in (prepend, a, append) if part is not None]
        edge = replaced(a.shape, axis, 1)
        a = np.concatenate([part if part.ndim else np.full(edge, part) for part in parts], axis)
    for _ in tuple(range(static(n))):
        earlier, later = _neighbours(a, axis)
        a = later != earlier if a.dtype.kind == "b" else later - earlier
    return a


@implements("numpy.ediff1d")
def ediff1d(ary: Array, to_end: Array = None, to_begin: Array = None) -> Array:
    a = flat(ary)
    for name, end in ("to_begin", to_begin), ("to_end", to_end):
        if end is not None and not np.can_cast(flat(end).dtype, a.dtype, "same_kind"):
            raise TypeError(
                f"dtype of `{name}` must be compatible with input `ary` under the `same_kind` rule."
            )
    parts = [flat(part) for part in (to_begin, a[1:] - a[:-1], to_end) if part is not None]
    return np.concatenate([part.astype(a.dtype) for part in parts])


@implements("numpy.trapezoid")
def trapezoid(y: Array, x: Array = None, dx: Scalar = 1.0, axis: int = -1) -> Array:
    y, k = with_axis(y, axis)
    if x is not None:
        dx = along(k, y.ndim, diff(x)) if np.ndim(x) == 1 else diff(x, axis=axis)
    earlier, later = _neighbours(y, k)
    return np.add.reduce(operand(dx) * (later + earlier) / 2.0, axis=k)


@implements("numpy.gradient")
def gradient(f: Array, *varargs: Array, axis: Axes = None, edge_order: int = 1) -> Any:
    f = np.asarray(f)
    f = f if f.dtype.kind == "b" else inexact(f)  # Bools cannot be subtracted, which raises.
    axes = many_axes(axis, f.ndim)
    spacings = varargs if len(varargs) else (1.0,)
    if len(spacings) == 1 and np.ndim(spacings[0]) == 0:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError("invalid number of arguments")
    if static(edge_order) > 2:
        raise ValueError("'edge_order' greater than 2 not supported")
    slopes = [_slope(f, axes[k], spacings[k], static(edge_order)) for k in range(len(axes))]
    return slopes[0] if len(axes) == 1 else tuple(slopes)


def _slope(f: Array, axis: int, spacing: Array, edge_order: int) -> Array:
    """At each point, the slope of the parabola through it and its two nearest neighbours."""
    length = f.shape[axis]
    if np.ndim(spacing) and len(spacing) != length:
        raise ValueError("when 1d, distances must match the length of the corresponding dimension")
    if length < edge_order + 1:
        raise ValueError(
            "Shape of array too small to calculate a numerical gradient, "
            "at least (edge_order + 1) elements are required."
        )
    result = np.empty(f.shape, f.dtype)
    y, slope = axis_last(f, axis), axis_last(result, axis)
    h = diff(inexact(spacing)) if np.ndim(spacing) else np.full(length - 1, spacing, np.float64)
    chord = (y[..., 1:] - y[..., :-1]) / h
    if np.ndim(spacing):
        slope[..., 1:-1] = (h[1:] * chord[..., :-1] + h[:-1] * chord[..., 1:]) / (h[:-1] + h[1:])
    else:
        slope[..., 1:-1] = (y[..., 2:] - y[..., :-2]) / (2.0 * spacing)
    for end, inner in ((0, 1), (-1, -2)):
        slope[..., end] = chord[..., end]
        if edge_order != 1:
            slope[..., end] += (chord[..., end] - chord[..., inner]) * h[end] / (h[end] + h[inner])
    return result


@implements("numpy.unwrap")
def unwrap(
    p: Array, discont: Scalar = None, axis: int = -1, *, period: Scalar = 2 * np.pi
) -> Array:
    p, axis = with_axis(p, axis)
    jumps = diff(p, axis=axis)
    dtype = np.result_type(jumps, period)
    half = period // 2 if dtype.kind in "iu" else period / 2
    wrapped = (jumps + half) % period - half
    wrapped = np.where((wrapped == -half) & (jumps > 0) & (2 * half == period), half, wrapped)
    is_small = np.abs(jumps) < (period / 2 if discont is None else discont)
    result = p.astype(dtype)
    result[at(axis, slice(1, None))] += np.cumsum(np.where(is_small, 0, wrapped - jumps), axis)
    return result
