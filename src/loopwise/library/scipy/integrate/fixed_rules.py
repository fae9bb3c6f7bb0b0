"""Rules whose points are fixed: those on samples, and Gauss's of a given order.

Simpson's rule takes uneven steps, and an odd one at the end, as in Cartwright (2017).
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.library.arrays.axes import axis_last, one_axis
from loopwise.library.arrays.operands import inexact
from loopwise.library.intrinsics import Array, Scalar, folded, static
from loopwise.library.registry import implements, require_defaults


@implements("scipy.integrate.trapezoid")
def trapezoid(y: Array, x: Array = None, dx: Scalar = 1.0, axis: int = -1) -> Array:
    return np.trapezoid(y, x, dx, axis)


def _along_last(y: Array, axis: int) -> Array:
    y = np.asarray(y)
    return axis_last(y, one_axis(axis, y.ndim))


def _steps(x: Array, y: Array, axis: int) -> Array:
    """The differences of `x`, with their axis last, as that of `y` already is."""
    x = np.asarray(x)
    if x.ndim not in (1, y.ndim):
        raise ValueError("If given, shape of x must be 1-D or the same as y.")
    x = x if x.ndim == 1 else _along_last(x, axis)
    if x.shape[-1] != y.shape[-1]:
        raise ValueError("If given, length of x along axis must be the same as y.")
    return x[..., 1:] - x[..., :-1]


def _running_trapezoids(y: Array, steps: Array) -> Array:
    if y.shape[-1] == 0:
        raise ValueError("At least one point is required along `axis`.")
    return np.cumsum(steps * (y[..., 1:] + y[..., :-1]) / 2.0, axis=-1)


@implements("scipy.integrate.cumulative_trapezoid")
def cumulative_trapezoid(
    y: Array, x: Array = None, dx: Scalar = 1.0, axis: int = -1, initial: Scalar = None
) -> Array:
    y = _along_last(y, axis)
    areas = _running_trapezoids(y, dx if x is None else _steps(x, y, axis))
    if initial is not None:
        if initial != 0:
            raise ValueError("`initial` must be `None` or `0`.")
        areas = np.concatenate([np.zeros((*areas.shape[:-1], 1), areas.dtype), areas], axis=-1)
    return np.moveaxis(areas, -1, axis)


def _ratio(above: Array, below: Array) -> Array:
    """As in SciPy, a step of zero drops the terms that would divide by it."""
    return np.where(below != 0, above / below, 0)


def _panels(y: Array, steps: Array, dx: Scalar) -> Array:
    """Over as many pairs of steps as there are."""
    count = (y.shape[-1] - 1) // 2
    left, middle, right = (y[..., k::2][..., :count] for k in (0, 1, 2))
    if steps is None:
        return np.sum(left + 4.0 * middle + right, axis=-1) * (dx / 3.0)
    first, second = (steps[..., k::2][..., :count] for k in (0, 1))
    width, skew = first + second, _ratio(first, second)
    centre = middle * (width * _ratio(width, first * second))
    heights = left * (2.0 - _ratio(1.0, skew)) + centre + right * (2.0 - skew)
    return np.sum(width / 6.0 * heights, axis=-1)


def _last_step(y: Array, before: Array, last: Array) -> Array:
    """Under the parabola through the last three samples."""
    return (
        _ratio(2 * last**2 + 3 * before * last, 6 * (before + last)) * y[..., -1]
        + _ratio(last**2 + 3 * before * last, 6 * before) * y[..., -2]
        - _ratio(last**3, 6 * before * (before + last)) * y[..., -3]
    )


@implements("scipy.integrate.simpson")
def simpson(y: Array, x: Array = None, *, dx: Scalar = 1.0, axis: int = -1) -> Array:
    y = _along_last(y, axis)
    count, steps = y.shape[-1], None if x is None else _steps(x, y, axis)
    if count == 0:
        raise IndexError("index -1 is out of bounds for axis 0 with size 0")
    if count == 2:
        return (0.5 * (dx if steps is None else steps[..., 0]) * (y[..., 1] + y[..., 0]))[()]
    steps = None if steps is None else steps.astype(np.float64)
    area = _panels(y, steps, dx)
    if count % 2 == 0:
        before, last = (np.float64(dx),) * 2 if steps is None else (steps[..., -2], steps[..., -1])
        area += _last_step(y, before, last)
    return area


def _under_parabola(heights: tuple[Array, Array, Array], step: Array, other: Array) -> Array:
    """From the first of three samples to the second. The third is `other` further on."""
    share = step / (step + other)
    bend = share * (step / other)
    return (
        step / 6 * ((3 - share) * heights[0] + (3 + bend + share) * heights[1] - bend * heights[2])
    )


def _running_parabolas(y: Array, steps: Array) -> Array:
    """A step takes the parabola of its pair, and an odd one at the end that of the last two."""
    left, middle, right = y[..., :-2], y[..., 1:-1], y[..., 2:]
    first, second = steps[..., :-1], steps[..., 1:]
    ahead = _under_parabola((left, middle, right), first, second)
    behind = _under_parabola((right, middle, left), second, first)
    areas = np.concatenate([ahead[..., :1], behind], axis=-1)
    areas[..., :-1:2] = ahead[..., ::2]
    return np.cumsum(areas, axis=-1)


def _one_per_row(given: Array, name: str, shape: tuple[int, ...], axis: int) -> Array:
    given = inexact(given)
    if given.ndim == 0:
        return np.full((*shape[:-1], 1), given)
    if given.ndim != len(shape) or _along_last(given, axis).shape != (*shape[:-1], 1):
        raise ValueError(
            f"If provided, `{name}` must either be a scalar or have the same shape as `y` but with "
            "only 1 point along `axis`."
        )
    return _along_last(given, axis)


@implements("scipy.integrate.cumulative_simpson")
def cumulative_simpson(
    y: Array, *, x: Array = None, dx: Array = 1.0, axis: int = -1, initial: Array = None
) -> Array:
    y = inexact(y)
    if not -y.ndim <= axis < y.ndim:
        raise ValueError(f"`axis={axis}` is not valid for `y` with `y.ndim={y.ndim}`.")
    y = _along_last(y, axis)
    if y.shape[-1] < 3:
        areas = _running_trapezoids(y, dx if x is None else _steps(x, y, axis))
    elif x is None:
        step = _one_per_row(dx, "dx", y.shape, axis)
        areas = _running_parabolas(y, np.broadcast_to(step, y[..., 1:].shape))
    else:
        steps = _steps(inexact(x), y, axis)
        if np.any(steps <= 0):
            raise ValueError("Input x must be strictly increasing.")
        areas = _running_parabolas(y, steps)
    if initial is not None:
        start = _one_per_row(initial, "initial", y.shape, axis)
        areas = np.concatenate([start, (areas + start).astype(areas.dtype)], axis=-1)
    return np.moveaxis(areas, -1, axis)


@implements("scipy.integrate.romb")
def romb(y: Array, dx: Scalar = 1.0, axis: int = -1, show: bool = False) -> Array:
    require_defaults("romb", show=not show)
    y = _along_last(y, axis)
    stride = static(y.shape[-1]) - 1
    if stride < 1 or stride & (stride - 1):
        raise ValueError("Number of samples must be one plus a non-negative power of 2.")
    row = [(y[..., 0] + y[..., -1]) / 2.0 * (stride * np.float64(dx))]
    for level in tuple(range(1, stride.bit_length())):
        between = np.sum(y[..., stride // 2 :: stride], axis=-1)
        finer = [0.5 * (row[0] + stride * np.float64(dx) * between)]
        for k in tuple(range(level)):
            finer.append(finer[k] + (finer[k] - row[k]) / (4 ** (k + 1) - 1))
        row, stride = finer, stride // 2
    return row[-1]


@implements("scipy.integrate.fixed_quad")
def fixed_quad(
    func: Callable[..., Any], a: Scalar, b: Scalar, args: Any = (), n: int = 5
) -> tuple[Array, None]:
    if static(n) < 1:
        raise ValueError("n must be a positive integer.")
    nodes, weights = folded(np.polynomial.legendre.leggauss, static(n))
    if np.isinf(a) or np.isinf(b):
        raise ValueError("Gaussian quadrature is only available for finite limits.")
    heights = func((b - a) * (nodes + 1) / 2.0 + a, *args)
    return (b - a) / 2.0 * np.sum(weights * heights, axis=-1), None
