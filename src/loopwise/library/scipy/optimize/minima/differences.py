"""Gradients by finite differences, with SciPy's steps, which turn back at a bound."""

from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.library.intrinsics import Array, Scalar
from loopwise.library.registry import implements
from loopwise.library.scipy.optimize.minima.arguments import in_double_precision

FORWARD_STEP = 2.0**-26
CENTRAL_STEP = 2.0 ** (-52 / 3)


def steps_at(x: Array, absolute: Array, relative: Array, default: float) -> Array:
    """The steps asked for. Where there are none, or `x` absorbs them, `default` is relative."""
    natural = np.where(x >= 0, default, -default) * np.maximum(1.0, np.abs(x))
    if absolute is None and relative is None:
        return natural
    asked = relative * x if absolute is None else absolute
    return np.where(x + asked == x, natural, asked)


def forward(
    function: Callable[[Array], Array], x: Array, steps: Array, bounds: tuple[Array, Array] | None
) -> tuple[Array, Array]:
    """The value at `x`, and the slopes with the variable first. A fixed variable's are zero."""
    if bounds is not None:
        below, above = x - bounds[0], bounds[1] - x
        steps = np.where((x + steps < bounds[0]) | (x + steps > bounds[1]), -steps, steps)
        widest = np.where(above >= below, above, -below)
        steps = np.where(np.abs(steps) <= np.maximum(below, above), steps, widest)
    moved, variables = x + steps, np.arange(len(x))
    value, beside = np.float64(0), np.zeros(len(x))
    for k in range(-1, len(x)):
        found = function(np.where(variables == k, moved, x))
        value, beside = found if k < 0 else value, np.where(variables == k, found, beside)
    slopes = (beside - value) / (moved - x)
    return value, slopes if bounds is None else np.where(bounds[0] == bounds[1], 0.0, slopes)


def central(
    function: Callable[[Array], Scalar], x: Array, steps: Array, bounds: tuple[Array, Array] | None
) -> tuple[Scalar, Array]:
    """As `forward`, to second order. Near a bound both points lie on the other side."""
    steps, is_central = np.abs(steps), np.full(len(x), True)
    if bounds is not None:
        below, above = x - bounds[0], bounds[1] - x
        room, one_sided = np.minimum(below, above), np.minimum(steps, np.maximum(below, above) / 2)
        is_central = one_sided <= room
        steps = np.where(
            is_central, np.minimum(steps, room), np.where(above >= below, one_sided, -one_sided)
        )
    n = len(x)
    first = np.where(is_central, x - steps, x + steps)
    second = np.where(is_central, x + steps, x + 2 * steps)
    values = np.zeros(2 * n + 1)
    for k in range(-1, 2 * n):
        point = np.where(np.arange(n) == k, first, np.where(np.arange(n) == k - n, second, x))
        values[k + 1] = function(point)
    value, near, far = values[0], values[1 : n + 1], values[n + 1 :]
    slopes = np.where(
        is_central, (far - near) / (second - first), (-3 * value + 4 * near - far) / (second - x)
    )
    return value, slopes if bounds is None else np.where(bounds[0] == bounds[1], 0.0, slopes)


@implements("scipy.optimize.approx_fprime")
def approx_fprime(
    xk: Array, f: Callable[..., Any], epsilon: Array = FORWARD_STEP, *args: Any
) -> Array:
    def values_at(point: Array) -> Array:
        values = np.atleast_1d(in_double_precision(f(point, *args), "the value of its function"))
        if values.ndim > 1:
            raise ValueError("`f0` passed has more than 1 dimension.")
        return values

    x = np.atleast_1d(np.asarray(xk, np.float64))
    if x.ndim > 1:
        raise ValueError("`x0` must have at most 1 dimension.")
    base, moved = values_at(x.copy()), x + steps_at(x, epsilon, None, FORWARD_STEP)
    slopes = np.zeros((len(base), len(x)))
    for k in range(len(x)):
        beside = values_at(np.where(np.arange(len(x)) == k, moved, x))
        slopes[:, k] = (beside - base) / (moved[k] - x[k])
    return slopes[0] if len(base) == 1 else slopes
