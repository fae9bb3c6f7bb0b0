"""Gradients by finite differences, which call the function in one place."""

from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.library.intrinsics import Array, Scalar
from loopwise.library.registry import implements
from loopwise.library.scipy.optimize.minima.arguments import in_double_precision
from loopwise.library.scipy.optimize.steps import (
    FORWARD_STEP,
    forward_steps,
    steps_at,
    three_point_steps,
)


def forward(
    function: Callable[[Array], Array], x: Array, steps: Array, bounds: tuple[Array, Array] | None
) -> tuple[Array, Array]:
    """The value at `x`, and the slopes with the variable first. A fixed variable's are zero."""
    moved, variables = x + forward_steps(x, steps, bounds), np.arange(len(x))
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
    steps, is_central = three_point_steps(x, steps, bounds)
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
