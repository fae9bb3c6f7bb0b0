"""Interpolation on a rectangular grid in any number of dimensions.

A spline is made by solving along each axis in turn. SciPy solves for all coefficients at once by an
iteration, which stops at a relative residual of 1e-5. A captured interpolator keeps SciPy's
coefficients, which are in its private `_spline`.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.interpolate

from loopwise.library.arrays.operands import inexact
from loopwise.library.intrinsics import Adapter, Array, Scalar, static
from loopwise.library.registry import implements, require_defaults
from loopwise.library.scipy.interpolate import collocation
from loopwise.library.scipy.interpolate.basis import Place, Stencil, evaluate
from loopwise.library.scipy.interpolate.bivariate import RectBivariateSpline
from loopwise.library.scipy.interpolate.bsplines import derivative_orders
from loopwise.library.scipy.interpolate.hermite import PchipInterpolator
from loopwise.library.scipy.interpolate.queries import (
    double,
    doubles,
    each_row,
    from_front,
    to_front,
)

_DEGREES = {"linear": 0, "nearest": 0, "slinear": 1, "cubic": 3, "quintic": 5, "pchip": 3}
"""A method needs more points than this along each axis."""
_SPLINES = ("slinear", "cubic", "quintic")


class _Spline(NamedTuple):
    """What is needed of an `NdBSpline`."""

    t: tuple[Array, ...]
    c: Array


class _Cell:
    """A `Place` for linear interpolation. Along an axis of one point, that point has all weight.

    The knots ascend. If `is_reversed`, the values are in the opposite order.
    """

    degree, order = 1, 0

    def __init__(self, knots: Array, x: Scalar, is_reversed: Scalar) -> None:
        self.knots, self.x, self.is_reversed = knots, x, is_reversed
        self.first = np.searchsorted(knots[1:-1], x, "right") - (len(knots) == 1)

    def _width(self, first: Scalar) -> Scalar:
        return self.knots[first + 1] - self.knots[first] if first >= 0 else np.float64(np.inf)

    def offset(self) -> Scalar:
        return self.x - self.knots[self.first]

    def fraction(self) -> Scalar:
        return self.offset() / self._width(self.first)

    def stencil(self, more: int) -> Stencil:
        if more:
            return self._slope(self.first)
        fraction = self.fraction()
        return self._weighted(self.first, 1 - fraction, fraction)

    def stencil_before(self, more: int) -> Stencil:
        return self._slope(self.first - 1)

    def _slope(self, first: Scalar) -> Stencil:
        return self._weighted(first, -1 / self._width(first), 1 / self._width(first))

    def _weighted(self, first: Scalar, lower: Scalar, upper: Scalar) -> Stencil:
        if self.is_reversed:
            first, lower, upper = len(self.knots) - 2 - first, upper, lower
        return first, [lower, upper]

    def nearest(self) -> Scalar:
        index = self.first + (self.fraction() > 0.5)
        return len(self.knots) - 1 - index if self.is_reversed else index

    def is_at_break(self) -> Scalar:
        return self.offset() == 0 and self.first > 0


def _method(method: str, grid: tuple[Array, ...]) -> str:
    method = static(method)
    require_defaults("RegularGridInterpolator", method=not method.endswith("_legacy"))
    if method not in _DEGREES:
        raise ValueError(f"Method '{method}' is not defined")
    for axis in tuple(range(len(grid) if _DEGREES[method] else 0)):
        if len(grid[axis]) <= _DEGREES[method]:
            raise ValueError(
                f"There are {len(grid[axis])} points in dimension {axis}, but method {method} "
                f"requires at least  {_DEGREES[method] + 1} points per dimension."
            )
    return method


def _ascending(points: Any, values: Array) -> tuple[tuple[Array, ...], Array, tuple[Scalar, ...]]:
    """The checked grid and its values with each axis that descends turned round, and which did."""
    grid, turned = [], []
    if len(points) > values.ndim:
        raise ValueError(
            f"There are {len(points)} point arrays, but values has {values.ndim} dimensions"
        )
    for axis in tuple(range(static(len(points)))):
        x = np.asarray(points[axis], np.float64)
        if x.ndim != 1:
            raise ValueError(f"The points in dimension {axis} must be 1-dimensional")
        if len(x) != values.shape[axis]:
            raise ValueError(
                f"There are {len(x)} points and {values.shape[axis]} values in dimension {axis}"
            )
        descends = x[-1] < x[0]
        x = np.where(descends, x[::-1], x)
        if not np.all(x[1:] > x[:-1]):
            raise ValueError(
                f"The points in dimension {axis} must be strictly ascending or descending"
            )
        values = np.where(descends, np.flip(values, axis), values)
        grid.append(x)
        turned.append(descends)
    return tuple(grid), values, tuple(turned)


def _spline_through(grid: tuple[Array, ...], values: Array, k: int) -> _Spline:
    c, knots = doubles(values), []
    for axis in tuple(range(len(grid))):
        x = grid[axis]
        t = collocation.with_ends(x[0], collocation.inner_knots(x, k), x[-1], k)
        if k > 1:
            c = from_front(collocation.fit(t, k, x, to_front(c, axis))[0], 1, axis)
        knots.append(t)
    return _Spline(tuple(knots), c)


def _coordinates(xi: Any, count: int) -> Array:
    """The points, with their coordinates along the last axis."""
    if isinstance(xi, tuple) and len(xi) > 1:
        points = np.stack(np.broadcast_arrays(*[np.asarray(x, np.float64) for x in xi]), -1)
    else:
        points = np.asarray(xi[0] if isinstance(xi, tuple) else xi, np.float64)
        if points.ndim == 1:
            points = points[:, None] if count == 1 else points.reshape(-1, count)
    if points.shape[-1] != count:
        raise ValueError(
            f"The requested sample points xi have dimension {points.shape[-1]} but this "
            f"RegularGridInterpolator has dimension {count}"
        )
    return points


def _require_inside(grid: tuple[Array, ...], points: Array) -> None:
    for axis in tuple(range(len(grid))):
        x = points[..., axis]
        if not np.all((grid[axis][0] <= x) & (x <= grid[axis][-1])):
            raise ValueError(f"One of the requested xi is out of bounds in dimension {axis}")


def _is_outside(grid: tuple[Array, ...], point: Array) -> Scalar:
    is_outside = np.False_
    for axis in tuple(range(len(grid))):
        is_outside = is_outside | (point[axis] < grid[axis][0]) | (point[axis] > grid[axis][-1])
    return is_outside


@implements("scipy.interpolate.RegularGridInterpolator")
class RegularGridInterpolator(Adapter):
    original = scipy.interpolate.RegularGridInterpolator

    def __init__(
        self,
        points: Any,
        values: Array,
        method: str = "linear",
        bounds_error: bool = True,
        fill_value: Any = np.nan,
        *,
        solver: Any = None,
        solver_args: Any = None,
    ) -> None:
        require_defaults(
            "RegularGridInterpolator", solver=solver is None, solver_args=not solver_args
        )
        self.grid, self.values, turned = _ascending(points, inexact(values))
        self._given = np.asarray(values), turned  # Reading these spares a copy of the table.
        self.method = _method(method, self.grid)
        self.bounds_error, self.fill_value = bounds_error, fill_value
        if np.iscomplexobj(fill_value) and not np.iscomplexobj(values):
            raise ValueError("fill_value must be either 'None' or of a type compatible with values")
        if self.method == "pchip" and np.iscomplexobj(values):
            raise ValueError("`PchipInterpolator` only works with real values.")
        self._spline = None
        if self.method in _SPLINES:
            self._spline = _spline_through(self.grid, self.values, _DEGREES[self.method])

    def _evaluator(self, method: str, nu: Any) -> Any:
        """The function of one point."""
        grid, values = self.grid, self.values
        axes = tuple(range(len(grid)))
        if method in _SPLINES:
            spline, k = self._spline, _DEGREES[method]
            if spline is None or method != self.method:
                spline = _spline_through(grid, values, k)
            t, c, orders = spline.t, spline.c, derivative_orders(nu, len(grid))
            return lambda point: evaluate(
                c, tuple([Place(t[i], k, point[i], orders[i], may_repeat=False) for i in axes])
            )
        if nu is not None:
            raise ValueError(f"Can only compute derivatives for spline methods, got '{method}'.")

        def monotone(point: Array) -> Array:
            found = values
            for i in axes[::-1]:
                found = PchipInterpolator(grid[i], found, i)(point[i])
            return found

        def from_cell(point: Array) -> Array:
            table, turned = (
                self._given if hasattr(self, "_given") else (values, (False,) * len(grid))
            )
            cells = tuple([_Cell(grid[i], point[i], turned[i]) for i in axes])
            if method == "linear":
                return evaluate(table, cells)
            return table[tuple([cell.nearest() for cell in cells])]

        return monotone if method == "pchip" else from_cell

    def __call__(self, xi: Any, method: Any = None, *, nu: Any = None) -> Array:
        grid, values, fill = self.grid, self.values, self.fill_value
        method = _method(self.method if method is None else method, grid)
        inside, points = self._evaluator(method, nu), _coordinates(xi, len(grid))
        is_checked = static(self.bounds_error)
        if is_checked:
            _require_inside(grid, points)

        def at(point: Array) -> Array:
            found = inside(point)
            if is_checked:
                return found
            if fill is not None:
                found = np.where(_is_outside(grid, point), fill, found)
            return np.where(np.any(point != point), np.nan, found)

        dtype = values.dtype if method in ("nearest", "pchip") else double(values)
        return each_row(at, points, values.shape[len(grid) :], dtype)


@implements("scipy.interpolate.interpn")
def interpn(
    points: Any,
    values: Array,
    xi: Any,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Any = np.nan,
) -> Array:
    method, values = static(method), np.asarray(values)
    if method != "splinef2d":
        table = RegularGridInterpolator(points, values, method, bounds_error, fill_value)
        found = table(xi)
        is_one_point = isinstance(xi, tuple) and found.ndim == values.ndim - len(points)
        return found[None] if is_one_point else found
    if len(points) != 2 or values.ndim != 2:
        raise ValueError("The method splinef2d can only be used for 2-dimensional input data")
    if not bounds_error and fill_value is None:
        raise ValueError("The method splinef2d does not support extrapolation.")
    grid, xi = _ascending(points, values)[0], _coordinates(xi, 2)
    if bounds_error:
        _require_inside(grid, xi)
    x, y = xi[..., 0], xi[..., 1]
    found = RectBivariateSpline(points[0], points[1], values).ev(x, y)
    is_inside = (grid[0][0] <= x) & (x <= grid[0][-1]) & (grid[1][0] <= y) & (y <= grid[1][-1])
    return found if bounds_error else np.where(is_inside, found, fill_value)
