"""Evaluating the B-splines that FITPACK describes by knots, coefficients and degrees."""

from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.intrinsics import Array, Scalar, static
from loopwise.library.registry import implements, require_defaults


def _basis(knots: Array, degree: int, x: Scalar, order: int) -> tuple[Scalar, list[Scalar]]:
    """The first B-spline that is not zero at `x`, and the derivatives of `order` from that one on.

    Each level is one degree higher (de Boor 1972). The last `order` of them differentiate.
    """
    first = np.searchsorted(knots[degree + 1 : len(knots) - degree - 1], x, "right")
    near = [knots[first + k] for k in tuple(range(2 * degree + 2))]
    values = [np.float64(1)]
    for level in tuple(range(1, degree + 1)):
        higher = [np.float64(0)]
        for k in tuple(range(level)):
            left, right = near[degree + 1 + k - level], near[degree + 1 + k]
            share = values[k] / (right - left) if right != left else np.float64(0)
            down, up = (-level, level) if level > degree - order else (right - x, x - left)
            higher[k] += share * down
            higher.append(share * up)
        values = higher
    return first, values


def _weighted(coefficients: Array, first: Scalar, values: list[Scalar]) -> Scalar:
    return sum([coefficients[first + k] * values[k] for k in tuple(range(len(values)))])


@implements("scipy.interpolate.splev")
def splev(x: Array, tck: Any, der: int = 0, ext: int = 0) -> Array:
    knots, coefficients, degree = tck.tck if hasattr(tck, "tck") else tck
    knots, coefficients = np.asarray(knots, np.float64), np.asarray(coefficients, np.float64)
    degree, der, ext = static((degree, der, ext))
    if coefficients.ndim != 1:
        raise UnsupportedError(
            "`splev` cannot be compiled for a parametric curve.", "Call it for each coordinate."
        )
    if not 0 <= der <= degree:
        raise ValueError(f"0<=der={der}<=k={degree} must hold")
    require_defaults("splev", ext=ext in (0, 1, 2) or (ext == 3 and der == 0))
    x, low, high = np.asarray(x, np.float64), knots[degree], knots[-degree - 1]
    if x.size == 0:
        raise ValueError("Invalid input data")
    found = np.zeros(x.shape)
    for index, point in np.ndenumerate(np.clip(x, low, high) if ext == 3 else x):
        is_outside = point < low or point > high
        if is_outside and ext == 2:
            raise ValueError("Found x value not in the domain")
        if not (is_outside and ext == 1):
            found[index] = _weighted(coefficients, *_basis(knots, degree, point, der))
    return found


def _clamped_basis(knots: Array, degree: int, x: Scalar, order: int) -> tuple[Scalar, list[Scalar]]:
    knots = np.asarray(knots, np.float64)
    return _basis(knots, degree, np.clip(np.float64(x), knots[degree], knots[-degree - 1]), order)


@implements("scipy.interpolate.bisplev")
def bisplev(x: Scalar, y: Scalar, tck: Any, dx: int = 0, dy: int = 0) -> Scalar:
    x_knots, y_knots, coefficients, x_degree, y_degree = tck
    x_degree, y_degree, dx, dy = static((x_degree, y_degree, dx, dy))
    if np.ndim(x) or np.ndim(y):
        raise UnsupportedError(
            "`bisplev` can be compiled only at one point.", "Loop over the grid."
        )
    if not 0 <= dx < x_degree:
        raise ValueError(f"0 <= dx = {dx} < kx = {x_degree} must hold")
    if not 0 <= dy < y_degree:
        raise ValueError(f"0 <= dy = {dy} < ky = {y_degree} must hold")
    row, across = _clamped_basis(x_knots, x_degree, x, dx)
    column, along = _clamped_basis(y_knots, y_degree, y, dy)
    coefficients, width = np.asarray(coefficients, np.float64), len(y_knots) - y_degree - 1
    rows = [
        _weighted(coefficients, (row + k) * width + column, along)
        for k in tuple(range(x_degree + 1))
    ]
    return _weighted(rows, 0, across)
