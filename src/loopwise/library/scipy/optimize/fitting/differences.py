"""Jacobians, by differences with SciPy's steps or from the user's function.

Each maker returns a function of a point and the residuals there, which gives the Jacobian's columns
as the rows of a new array. A residual function takes its point as any sequence of numbers.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from loopwise.library.arrays.axes import is_short
from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import Array, Scalar, stop_gradient
from loopwise.library.linalg.matrices import span
from loopwise.library.scipy.optimize.steps import (
    forward_steps,
    minpack_steps,
    steps_at,
    three_point_steps,
)

Residual: TypeAlias = Callable[[Any], Array]
Columns: TypeAlias = Callable[[Array, Array], Array]

MOST_UNROLLED = 6
"""Up to so many unknowns, each has its own copy of the model. The copies share whatever does not
depend on the unknown that moves, such as the exponential that an amplitude multiplies."""


def as_residuals(values: Any) -> Array:
    """A copy of what the user's function returns, which may be a buffer that it uses again."""
    f = np.atleast_1d(np.array(values))
    return f if f.dtype.kind in "fc" else f.astype(np.float64)


def as_point(x: Array) -> Any:
    """`x` in the form whose elements the compiler can tell apart."""
    return tuple(x) if is_short(len(x), MOST_UNROLLED) else x


def _moved(x: Array, j: int, step: Scalar) -> Any:
    if is_short(len(x), MOST_UNROLLED):
        point = tuple(x.astype(np.result_type(step)))
        return (*point[:j], point[j] + step, *point[j + 1 :])
    return np.where(np.arange(len(x)) == j, x + step, x)


def _each_column(column: Callable[[int], Array], n: int, f: Array) -> Array:
    columns = np.empty((n, len(f)))
    for j in span(0, n, n, MOST_UNROLLED):
        columns[j] = column(j)
    return columns


def _precision(f: Array) -> float:
    return 2.0**-23 if f.dtype == np.float32 else EPSILON


def _forward(residual: Residual, x: Array, f: Array, steps: Array) -> Array:
    rates = 1 / ((x + steps) - x)
    return _each_column(lambda j: (residual(_moved(x, j, steps[j])) - f) * rates[j], len(x), f)


def minpack_differences(residual: Residual, noise: Scalar) -> Columns:
    """Forward ones, for residuals with this relative `noise`, or with None their dtype's."""

    def columns(x: Array, f: Array) -> Array:
        steps = minpack_steps(x, _precision(f) if noise is None else noise)
        return _forward(residual, x, f, steps)

    return columns


def _three_point(residual: Residual, x: Array, f: Array, steps: Array, bounds: Any) -> Array:
    """Central differences, or one-sided ones of the same order next to a bound."""
    steps, central = stop_gradient(three_point_steps(x, steps, bounds))
    others = np.where(central, -steps, 2 * steps)
    rates = 1 / np.where(central, (x + steps) - (x + others), (x + others) - x)

    def column(j: int) -> Array:
        near, other = residual(_moved(x, j, steps[j])), residual(_moved(x, j, others[j]))
        return np.where(central[j], near - other, 4 * near - 3 * f - other) * rates[j]

    return _each_column(column, len(x), f)


def differences(residual: Residual, scheme: str, relative: Array, bounds: Any) -> Columns:
    """By one of the schemes of `least_squares`, at points within `bounds`, which may be None."""

    def columns(x: Array, f: Array) -> Array:
        usual = _precision(f) ** (1 / 3 if scheme == "3-point" else 1 / 2)
        steps = stop_gradient(steps_at(x, None, relative, usual))
        if scheme == "3-point":
            return _three_point(residual, x, f, steps, bounds)
        if scheme == "cs":
            return _each_column(
                lambda j: residual(_moved(x, j, 1j * steps[j])).imag / steps[j], len(x), f
            )
        return _forward(residual, x, f, stop_gradient(forward_steps(x, steps, bounds)))

    return columns
