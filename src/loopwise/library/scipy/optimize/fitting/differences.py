"""Jacobians, by differences with SciPy's steps or from the user's function.

Each maker returns a function of a point and the residuals there, which gives the Jacobian's columns
as the rows of a new array. A residual function takes its point as any sequence of numbers.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from loopwise.library.arrays.axes import is_short
from loopwise.library.intrinsics import Array, Scalar, stop_gradient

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
    for j in tuple(range(n)) if is_short(n, MOST_UNROLLED) else range(n):
        columns[j] = column(j)
    return columns


def _precision(f: Array) -> float:
    return 2.0**-23 if f.dtype == np.float32 else 2.0**-52


def _forward(residual: Residual, x: Array, f: Array, steps: Array) -> Array:
    rates = 1 / ((x + steps) - x)
    return _each_column(lambda j: (residual(_moved(x, j, steps[j])) - f) * rates[j], len(x), f)


def minpack_differences(residual: Residual, noise: Scalar) -> Columns:
    """Forward steps in proportion to each unknown, for residuals with this relative `noise`."""

    def columns(x: Array, f: Array) -> Array:
        relative = np.sqrt(_precision(f) if noise is None else max(noise, 2.0**-52))
        steps = relative * np.abs(x)
        return _forward(residual, x, f, np.where(steps == 0, relative, steps))

    return columns


def _steps(x: Array, usual: float, relative: Array) -> Array:
    """Away from zero."""
    signs = np.where(x >= 0, 1.0, -1.0)
    steps = usual * signs * np.maximum(1.0, np.abs(x))
    if relative is None:
        return steps
    asked = np.asarray(relative) * signs * np.abs(x)
    return np.where((x + asked) - x == 0, steps, asked)


def _inside(steps: Array, below: Array, above: Array) -> Array:
    """Steps that are turned round, or else shortened, to fit in the room `below` and `above`."""
    turned = np.where((steps > above) | (-steps > below), -steps, steps)
    longest = np.where(above >= below, above, -below)
    return np.where(np.abs(steps) <= np.abs(longest), turned, longest)


def _three_point(residual: Residual, x: Array, f: Array, steps: Array, bounds: Any) -> Array:
    """Central differences, or one-sided ones of the same order next to a bound."""
    steps, central = np.abs(steps), np.ones(len(x), bool)
    if bounds is not None:
        below, above = stop_gradient((x - bounds[0], bounds[1] - x))
        nearest = np.minimum(below, above)
        one_way = np.minimum(steps, 0.5 * np.maximum(below, above))
        central = one_way <= nearest
        steps = np.where(
            central, np.minimum(steps, nearest), np.where(above >= below, 1, -1) * one_way
        )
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
        steps = stop_gradient(_steps(x, usual, relative))
        if scheme == "3-point":
            return _three_point(residual, x, f, steps, bounds)
        if scheme == "cs":
            return _each_column(
                lambda j: residual(_moved(x, j, 1j * steps[j])).imag / steps[j], len(x), f
            )
        if bounds is not None:
            steps = stop_gradient(_inside(steps, x - bounds[0], bounds[1] - x))
        return _forward(residual, x, f, steps)

    return columns
