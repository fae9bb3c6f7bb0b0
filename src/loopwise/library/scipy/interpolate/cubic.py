"""The cubic spline, from the tridiagonal equations for its slopes.

They need no pivoting (de Boor, A Practical Guide to Splines, chapter IV).
"""

from typing import Any

import numpy as np
import scipy.interpolate

from loopwise.library.intrinsics import Array, Scalar, static
from loopwise.library.registry import implements
from loopwise.library.scipy.interpolate.hermite import CubicHermiteSpline, samples, secants
from loopwise.library.scipy.interpolate.piecewise import derivable
from loopwise.library.scipy.interpolate.queries import doubles, mode

Equation = tuple[Scalar, Array]
"""`(weight, total)`: the slope at an end, plus `weight` times the next one, is `total`."""

NOT_A_KNOT = 0
"""In place of the order of a derivative."""


def _condition(given: Any, shape: tuple[int, ...]) -> tuple[int, Array]:
    """The order of the derivative that is given at one end, and its value."""
    if isinstance(given, str):
        if given == "periodic":
            raise ValueError(
                "'periodic' `bc_type` is defined for both curve ends and cannot be used with "
                "other boundary conditions."
            )
        if given not in ("not-a-knot", "clamped", "natural"):
            raise ValueError(f"bc_type={given} is not allowed.")
        return {"not-a-knot": NOT_A_KNOT, "clamped": 1, "natural": 2}[static(given)], 0.0
    if not isinstance(given, tuple | list | np.ndarray) or len(given) != 2:
        raise ValueError("A specified derivative value must be given in the form (order, value).")
    order, value = static(given[0]), doubles(given[1])
    if order not in (1, 2):
        raise ValueError("The specified derivative order must be 1 or 2.")
    if value.shape != shape:
        raise ValueError(f"`deriv_value` shape {value.shape} is not the expected one {shape}.")
    return order, value[()]


def _end(order: int, value: Array, h: Array, m: Array, is_parabola: Scalar) -> Equation:
    """`h` and `m` are the widths and chords from this end on. From the right, `h` is negative."""
    if order == 1:
        return 0.0, value + np.zeros_like(m[0])
    if order == 2:
        return 0.5, 1.5 * m[0] - value * h[0] / 4
    if len(h) == 1:
        return 0.0, m[0]
    if is_parabola:
        return 1.0, 2 * m[0]
    ratio = h[0] / h[1]
    return 1 + ratio, ((3 * ratio + 2) * m[0] + ratio * ratio * m[1]) / (1 + ratio)


def _slopes(h: Array, m: Array, start: Equation, end: Equation) -> Array:
    """Those that make the second derivative continuous, by the Thomas algorithm."""
    n = len(h)
    weights = np.zeros(n)
    slopes = np.zeros((n + 1, *m.shape[1:]), np.result_type(m, start[1], end[1]))
    weights[0], slopes[0] = start
    for k in range(1, n):
        pivot = 2 * (h[k - 1] + h[k]) - h[k] * weights[k - 1]
        weights[k] = h[k - 1] / pivot
        slopes[k] = (3 * (h[k] * m[k - 1] + h[k - 1] * m[k]) - h[k] * slopes[k - 1]) / pivot
    slopes[n] = (end[1] - end[0] * slopes[n - 1]) / (1 - end[0] * weights[n - 1])
    for k in range(n - 1, -1, -1):
        slopes[k] -= weights[k] * slopes[k + 1]
    return slopes


def _periodic_slopes(h: Array, m: Array) -> Array:
    """The spline with level ends, plus as much of one through zeros as smooths the seam."""
    level = _slopes(h, m, (0.0, 0.0), (0.0, 0.0))
    tilted = _slopes(h, np.zeros(len(h)), (0.0, 1.0), (0.0, 1.0))
    missing = h[0] * (3 * m[-1] - level[-2]) + h[-1] * (3 * m[0] - level[1])
    amount = missing / (h[0] * (2 + tilted[-2]) + h[-1] * (2 + tilted[1]))
    return level + np.multiply.outer(tilted, amount)


@implements("scipy.interpolate.CubicSpline")
@derivable
class CubicSpline(CubicHermiteSpline):
    original = scipy.interpolate.CubicSpline

    def __init__(
        self,
        x: Array,
        y: Array,
        axis: int = 0,
        bc_type: Any = "not-a-knot",
        extrapolate: Any = None,
    ) -> None:
        x, y, axis = samples(x, y, axis)
        h, m = x[1:] - x[:-1], secants(x, y)[1]
        if isinstance(bc_type, str) and static(bc_type) == "periodic":
            if np.any(np.abs(y[0] - y[-1]) > 1e-15 + 1e-15 * np.abs(y[-1])):
                raise ValueError(
                    f"The first and last `y` point along axis {axis} must be identical (within "
                    "machine precision) when bc_type='periodic'."
                )
            self._join(x, y, _periodic_slopes(h, m), axis, mode(extrapolate, "periodic"))
            return
        ends = (bc_type, bc_type) if isinstance(bc_type, str) else bc_type
        if len(ends) != 2:
            raise ValueError(
                "`bc_type` must contain 2 elements to specify start and end conditions."
            )
        left, right = _condition(ends[0], y.shape[1:]), _condition(ends[1], y.shape[1:])
        is_parabola = left[0] == right[0] == NOT_A_KNOT and len(x) == 3
        start, end = _end(*left, h, m, is_parabola), _end(*right, -h[::-1], m[::-1], is_parabola)
        self._join(x, y, _slopes(h, m, start, end), axis, mode(extrapolate, True))
