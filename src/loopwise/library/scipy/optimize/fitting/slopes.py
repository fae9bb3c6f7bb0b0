"""The derivatives of a fit, from the conditions for a minimum.

The cost's gradient is zero in each free unknown, and each of the others equals its bound. That
takes the whole Hessian, so second derivatives of the model. If the search has stopped short of a
minimum, or the data do not determine the free unknowns, every slope is NaN.
"""

from typing import Any

import numpy as np

from loopwise.library.intrinsics import (
    Array,
    Scalar,
    as_root,
    derivative_order,
    jacobian,
    stop_gradient,
)
from loopwise.library.linalg.norms import length
from loopwise.library.scipy.optimize.fitting.box import contains
from loopwise.library.scipy.optimize.fitting.differences import Residual
from loopwise.library.scipy.optimize.fitting.linear import Linear
from loopwise.library.scipy.optimize.fitting.losses import Loss
from loopwise.library.scipy.optimize.solution_slopes import zero_with_nan_slopes

DEPENDENT = 1e-13
"""A column with no more than this part of its square outside the others' span is lost in the error
of a difference."""


def _held(x: Array, linear: Linear, box: Any, sizes: Array) -> tuple[Array, Array]:
    """The unknowns that are close to a bound and would cross it, and those bounds."""
    gradient = linear.gradient()
    walls = np.where(gradient < 0, box[1], box[0])
    distances = np.abs(stop_gradient(walls) - x)
    would_cross = np.abs(gradient) > linear.column_squares() * distances
    held = would_cross & (distances <= 1e-3 * sizes + 1e-8)
    return held, np.where(held, walls, 0.0)


def _is_minimum(
    x: Array, cost: Scalar, linear: Linear, free: Array, box: Any, sizes: Array
) -> Scalar:
    """Whether the `free` unknowns are determined, and one more step would hardly matter."""
    squares, step = linear.column_squares(), linear.minimum()
    is_determined = np.all(~free | (linear.weights > DEPENDENT * squares))
    is_short = length(np.sqrt(squares) * step) <= 1e-6 * length(np.sqrt(squares) * sizes)
    is_inside = True if box is None else contains(box, x + step)
    return is_determined & is_inside & (is_short | (linear.curvature(step) <= 1e-4 * cost))


def as_minimum(
    residual: Residual, loss: Loss, box: Any, start: Array, x: Array, linear: Linear, success: Any
) -> Array:
    """`x`, with its derivatives. `linear` was made at `x`, or a last step before it."""
    if not derivative_order():
        return x
    f, sizes = residual(x), np.abs(x) + np.abs(stop_gradient(start))
    cost = loss.cost(f)
    inputs = cost + np.sum(f) + np.sum(start)
    free, walls = np.ones(len(x), bool), np.zeros(len(x))
    if box is not None:
        held, walls = _held(x, linear, box, sizes)
        free, linear = ~held, linear.restricted(~held)
        inputs += np.sum(np.where(np.isfinite(box), box, 0.0))
    is_sound = success & _is_minimum(
        x, stop_gradient(cost), linear, free, stop_gradient(box), sizes
    )

    def condition(x: Array) -> Array:
        return np.where(free & is_sound, jacobian(lambda x: loss.cost(residual(x)), x), x - walls)

    return as_root(condition, x) + (np.float64(0) if is_sound else zero_with_nan_slopes(inputs))
