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
    with_rule,
)
from loopwise.library.scipy.optimize.fitting.box import contains
from loopwise.library.scipy.optimize.fitting.differences import Residual
from loopwise.library.scipy.optimize.fitting.linear import Linear, length
from loopwise.library.scipy.optimize.fitting.losses import Loss

DEPENDENT = 1e-13
"""A column with no more than this part of its square outside the others' span is lost in the error
of a difference."""


def _held(x: Array, linear: Linear, box: Any, sizes: Array) -> tuple[Array, Array]:
    """The unknowns that are close to a bound and would cross it, and those bounds."""
    gradient = linear.gradient()
    walls = np.where(gradient < 0, box[1], box[0])
    distances = np.abs(stop_gradient(walls) - x)
    held = (np.abs(gradient) > linear.column_squares() * distances) & (
        distances <= 1e-3 * sizes + 1e-8
    )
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


def _spoiled(x: Array, inputs: Scalar, factor: Scalar) -> Array:
    """`x`, whose slopes gain those of `inputs` times `factor`, which is zero or NaN."""

    def rule(primals: Any, tangents: Any) -> Any:
        return _spoiled(primals[0], primals[1], factor), tangents[0] + factor * tangents[1]

    return with_rule(lambda x, inputs: x.copy(), rule, x, inputs)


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

    return _spoiled(as_root(condition, x), inputs, np.where(is_sound, 0.0, np.nan))
