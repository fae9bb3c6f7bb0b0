"""Derivatives of the minimum or the root that an iteration has stopped near.

They are those of the exact solution, by the implicit function theorem. An iteration may stop where
that does not apply: short of a solution, at a kink, or on a line of solutions. So two steps of
Newton's method are taken from its answer. As in Kantorovich's theorem, a regular solution is close
by if the first is short and the second much shorter. The derivatives are then taken after the first
step, which makes them more accurate than the answer itself. Otherwise they are NaN, or
refused for a minimum against a jump.

No value is ever changed, and nothing here is traced unless a derivative is being taken.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.library.intrinsics import (
    Array,
    Scalar,
    as_root,
    derivative_order,
    held_constant,
    jacobian,
    refuse_unless,
    stop_gradient,
    with_rule,
    with_slopes_of,
    without_slopes,
)

REACH = 1e-2
"""The longest first step from a converged answer, relative to 1 + |x|."""

REACH_AFTER_FAILURE = 1e-4
"""The same relative to |x|, for a solver that gave up, as one does on reaching rounding noise."""

CONTRACTION = 0.05
"""The greatest ratio of the second step to the first."""

NOISE = 1e-7
"""A second step below this, relative to the size of `x` or its start, may be only rounding."""

PROBE = 1e-3
"""How far beyond an irregular minimum a jump is looked for, relative to 1 + |x|."""


def zero_with_nan_slopes(causes: Array) -> Scalar:
    def rule(primals: Any, tangents: Any) -> Any:
        return zero_with_nan_slopes(*primals), np.sum(tangents[0] * np.nan)

    return with_rule(lambda causes: np.float64(0), rule, causes)


def slopeless(value: Array, cause: Array, what: str) -> Array:
    """A by-product of an iteration. Its derivative in whatever moves `cause` is refused."""
    if not derivative_order():
        return value
    return without_slopes(value + zero_with_nan_slopes(cause), what)


def _inverse(matrix: Array) -> Array:
    """NaN if there is none."""
    try:
        return np.linalg.inv(matrix)
    except np.linalg.LinAlgError:
        return np.full(matrix.shape, np.nan)


def _size(x: Array) -> Scalar:
    return np.max(np.abs(stop_gradient(x)))


def _is_short(step: Array, x: Array, converged: Scalar) -> Scalar:
    return _size(step) <= (REACH * (1 + _size(x)) if converged else REACH_AFTER_FAILURE * _size(x))


def _contracts(first: Array, second: Array, x: Array, start: Array) -> Scalar:
    unit = _size(start) if 0 < _size(start) < 1 else 1.0
    return _size(second) <= CONTRACTION * _size(first) + NOISE * (unit + _size(x))


def at_root(
    residual: Callable[[Array], Array], start: Array, x: Array, misfit: Array, converged: Scalar
) -> tuple[Array, Array]:
    """The vector `x` and `misfit`, the residual there, with their derivatives."""
    if not derivative_order():
        return x, misfit
    inverse = _inverse(held_constant(jacobian, residual, x))
    first = inverse @ misfit
    is_close = _is_short(first, x, converged)
    closer = x - first if is_close else x
    remainder = residual(closer)
    regular = is_close & _contracts(first, inverse @ stop_gradient(remainder), x, start)
    exact = as_root(lambda z: np.where(regular, residual(z), z), closer)
    doubt = np.float64(0) if regular else zero_with_nan_slopes(np.append(remainder, start))
    return with_slopes_of(x, exact, True) + doubt, misfit + doubt


def _gradient_and_hessian(cost: Callable[[Array], Scalar], x: Array) -> tuple[Array, Array]:
    return held_constant(lambda: (jacobian(cost, x), jacobian(lambda z: jacobian(cost, z), x)))


def _refuse_jump(
    beyond: Scalar, least: Scalar, step: Array, gradient: Array, hessian: Array
) -> None:
    """An input may move a jump through a test alone, and then has no slope to be made NaN."""
    step = np.abs(step)
    smooth_rise = step @ (np.abs(gradient) + np.abs(hessian) @ step) + 1e-9 * (1 + abs(least))
    refuse_unless(
        not (beyond - least > 1e3 * smooth_rise or np.isnan(beyond)),
        "This minimum has no derivative, since it lies against a jump in the function.",
        "State the limit in `bounds`, not as a penalty.",
    )


def at_minimum(
    cost: Callable[[Array], Scalar],
    start: Array,
    x: Array,
    least: Scalar,
    converged: Scalar,
    bounds: tuple[Array, Array] | None = None,
) -> tuple[Array, Scalar]:
    """The vector `x` and `least`, the cost there, with their derivatives.

    A variable that the gradient presses against a bound follows that bound.
    """
    if not derivative_order():
        return x, least
    gradient, hessian = _gradient_and_hessian(cost, x)
    held: Array = False
    edge: Array
    edge, low, high = np.zeros(len(x)), -np.inf, np.inf
    if bounds is not None:
        edge = np.where(gradient > 0, bounds[0], bounds[1])
        low, high = stop_gradient(bounds)
        gap = np.abs(x - stop_gradient(edge))
        is_pressed = (gap == 0) | (np.abs(gradient) > gap * np.diagonal(hessian))
        held = (low == high) | (is_pressed & (gradient != 0) & (gap <= REACH * (1 + np.abs(x))))
        hessian = np.where(held[:, None], np.eye(len(x)), hessian)

    inverse = _inverse(hessian)
    first = inverse @ np.where(held, x - stop_gradient(edge), gradient)
    is_close = _is_short(first, x, converged)
    target = np.clip(x - first, low, high) if is_close else x
    # The cost may not be defined on a bound, so one that the solver kept off is only approached.
    closer = np.where(held, target + (x - target) / 1024, target)
    remainder = held_constant(jacobian, cost, closer)
    regular = is_close & _contracts(first, inverse @ np.where(held, 0, remainder), x, start)
    if bounds is not None:
        regular &= np.all(~held | (low == high) | ((remainder > 0) == (gradient > 0)))
    if converged and not regular:
        beyond = x - np.where(held, 0, np.sign(gradient)) * PROBE * (1 + np.abs(x))
        beyond = np.clip(beyond, (x + low) / 2, (x + high) / 2)
        _refuse_jump(held_constant(cost, beyond), least, beyond - x, gradient, hessian)

    def stationarity(z: Array) -> Array:
        return np.where(regular, np.where(held, z - edge, jacobian(cost, z)), z)

    exact = as_root(stationarity, closer)
    value = cost(exact)
    causes = np.append(value, start if bounds is None else np.concatenate((start, *bounds)))
    doubt = np.float64(0) if regular else zero_with_nan_slopes(causes)
    return with_slopes_of(x, exact, True) + doubt, with_slopes_of(least, value, True) + doubt
