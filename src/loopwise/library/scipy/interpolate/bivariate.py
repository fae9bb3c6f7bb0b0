"""FITPACK's splines of two variables. Beyond the knots, they are as at the nearest edge."""

from typing import Any

import numpy as np
import scipy.interpolate

from loopwise.library.arrays.axes import flat
from loopwise.library.intrinsics import Adapter, Array, Scalar, refuse_unless, static
from loopwise.library.registry import implements
from loopwise.library.scipy.interpolate import collocation
from loopwise.library.scipy.interpolate.basis import (
    Place,
    clamped,
    differentiated,
    evaluate,
    integral,
)
from loopwise.library.scipy.interpolate.fitpack import require_no_smoothing
from loopwise.library.scipy.interpolate.queries import each_point, each_row
from loopwise.library.scipy.interpolate.univariate import require_points


class _Surface:
    def __init__(self, tck: Any, degrees: Any, may_repeat: bool) -> None:
        self.tx, self.ty = np.asarray(tck[0], np.float64), np.asarray(tck[1], np.float64)
        self.kx, self.ky = int(static(degrees[0])), int(static(degrees[1]))
        rows, columns = len(self.tx) - self.kx - 1, len(self.ty) - self.ky - 1
        self.c = np.asarray(tck[2], np.float64)[: rows * columns].reshape(rows, columns)
        self.may_repeat = may_repeat

    def at(self, x: Scalar, y: Scalar, dx: int, dy: int) -> Scalar:
        across = Place(
            self.tx, self.kx, clamped(self.tx, self.kx, x), dx, may_repeat=self.may_repeat
        )
        along = Place(
            self.ty, self.ky, clamped(self.ty, self.ky, y), dy, may_repeat=self.may_repeat
        )
        return evaluate(self.c, (across, along))

    def on_grid(self, x: Array, y: Array, dx: int, dy: int) -> Array:
        """With the axes of `x`, and then those of `y`."""

        def row(at_x: Scalar) -> Array:
            return each_point(lambda at_y: self.at(at_x, at_y, dx, dy), y, (), np.float64)

        return each_point(row, x, y.shape, np.float64)


def _descends(x: Array) -> Scalar:
    return x.ndim == 1 and np.any(x[1:] < x[:-1])


@implements("scipy.interpolate.bisplev")
def bisplev(x: Array, y: Array, tck: Any, dx: int = 0, dy: int = 0) -> Array:
    surface, (dx, dy) = _Surface(tck, tck[3:], True), static((dx, dy))
    x, y = np.asarray(x, np.float64), np.asarray(y, np.float64)
    if not 0 <= dx < surface.kx:
        raise ValueError(f"0 <= dx = {dx} < kx = {surface.kx} must hold")
    if not 0 <= dy < surface.ky:
        raise ValueError(f"0 <= dy = {dy} < ky = {surface.ky} must hold")
    if x.ndim > 1 or y.ndim > 1:
        raise ValueError("First two entries should be rank-1 arrays.")
    if x.size == 0 or y.size == 0 or _descends(x) or _descends(y):
        raise ValueError("Invalid input data")
    z = surface.on_grid(x, y, dx, dy).reshape(x.size, y.size)
    if static(x.size) > 1:
        return z
    return z[0] if static(y.size) > 1 else z[0, 0]


class _Bivariate(Adapter):
    """The methods of all that have `tck` and `degrees`."""

    tck: Any
    degrees: Any
    fp: Scalar

    def _surface(self) -> _Surface:
        return _Surface(self.tck, self.degrees, False)

    def __call__(self, x: Array, y: Array, dx: int = 0, dy: int = 0, grid: bool = True) -> Array:
        surface, (dx, dy, grid) = self._surface(), static((dx, dy, grid))
        x, y = np.asarray(x, np.float64), np.asarray(y, np.float64)
        if (dx or dy) and not (0 <= dx < surface.kx and 0 <= dy < surface.ky):
            raise ValueError(f"Error code returned by {'parder' if grid else 'pardeu'}: 10")
        if not grid:
            points = np.stack(np.broadcast_arrays(x, y), -1)
            return each_row(lambda p: surface.at(p[0], p[1], dx, dy), points, (), np.float64)
        if x.ndim == 1 and not np.all(x[1:] >= x[:-1]):
            raise ValueError("x must be strictly increasing when `grid` is True")
        if y.ndim == 1 and not np.all(y[1:] >= y[:-1]):
            raise ValueError("y must be strictly increasing when `grid` is True")
        x, y = flat(x) if x.ndim > 1 else x, flat(y) if y.ndim > 1 else y
        if _descends(x) or _descends(y):
            raise ValueError(f"Error code returned by {'parder' if dx or dy else 'bispev'}: 10")
        z = surface.on_grid(x, y, dx, dy)
        z = z if x.ndim else z[None]
        return z if y.ndim else z[:, None]

    def get_knots(self) -> tuple[Array, Array]:
        return self.tck[0], self.tck[1]

    def get_coeffs(self) -> Array:
        return self.tck[2]

    def partial_derivative(self, dx: int, dy: int) -> Any:
        surface, (dx, dy) = self._surface(), static((dx, dy))
        if dx == 0 and dy == 0:
            return self
        if dx < 0 or dy < 0:
            raise ValueError("order of derivative must be positive or zero")
        if dx >= surface.kx or dy >= surface.ky:
            raise ValueError("order of derivative must be less than degree of spline")
        tx, c, kx = differentiated(surface.tx, surface.c, surface.kx, dx)
        ty, c, ky = differentiated(surface.ty, c[: len(tx) - kx - 1].T, surface.ky, dy)
        return _Derived((tx, ty, c[: len(ty) - ky - 1].T.flatten()), (kx, ky))


class _Derived(_Bivariate):
    original = scipy.interpolate._fitpack2._DerivedBivariateSpline

    def __init__(self, tck: Any, degrees: Any) -> None:
        self.tck, self.degrees = tck, degrees


class _Fitted(_Bivariate):
    def ev(self, xi: Array, yi: Array, dx: int = 0, dy: int = 0) -> Array:
        return self(xi, yi, dx, dy, False)

    def get_residual(self) -> Scalar:
        return self.fp

    def integral(self, xa: Scalar, xb: Scalar, ya: Scalar, yb: Scalar) -> Scalar:
        s = self._surface()
        line = integral(s.tx, s.c, s.kx, clamped(s.tx, s.kx, xa), clamped(s.tx, s.kx, xb))
        return float(integral(s.ty, line, s.ky, clamped(s.ty, s.ky, ya), clamped(s.ty, s.ky, yb)))


class _Smooth(_Fitted):
    original = scipy.interpolate.SmoothBivariateSpline


class _LeastSquares(_Fitted):
    original = scipy.interpolate.LSQBivariateSpline


def _along_first_axis(x: Array, z: Array, k: int, start: Any, end: Any) -> tuple[Array, Array]:
    require_points(len(x), k)
    start, end = x[0] if start is None else start, x[-1] if end is None else end
    refuse_unless(start <= x[0] and x[-1] <= end, "`bbox` does not hold the grid.", "Widen it.")
    t = collocation.with_ends(np.float64(start), collocation.inner_knots(x, k), np.float64(end), k)
    return t, collocation.fit(t, k, x, z)[0]


@implements("scipy.interpolate.RectBivariateSpline")
class RectBivariateSpline(_Fitted):
    original = scipy.interpolate.RectBivariateSpline

    def __init__(
        self,
        x: Array,
        y: Array,
        z: Array,
        bbox: Any = (None, None, None, None),
        kx: int = 3,
        ky: int = 3,
        s: Scalar = 0,
        maxit: int = 20,
    ) -> None:
        require_no_smoothing("RectBivariateSpline", s)
        x, y = flat(np.asarray(x, np.float64)), flat(np.asarray(y, np.float64))
        z, (kx, ky) = np.asarray(z, np.float64), static((kx, ky))
        if not np.all(x[1:] > x[:-1]):
            raise ValueError("x must be strictly increasing")
        if not np.all(y[1:] > y[:-1]):
            raise ValueError("y must be strictly increasing")
        if len(x) != z.shape[0]:
            raise ValueError("x dimension of z must have same number of elements as x")
        if len(y) != z.shape[1]:
            raise ValueError("y dimension of z must have same number of elements as y")
        if len(bbox) != 4:
            raise ValueError("bbox shape should be (4,)")
        refuse_unless(1 <= kx <= 5 and 1 <= ky <= 5, "FITPACK lacks this degree.", "Use 1 to 5.")
        tx, c = _along_first_axis(x, z, kx, bbox[0], bbox[1])
        ty, c = _along_first_axis(y, c.T, ky, bbox[2], bbox[3])
        self.tck, self.degrees, self.fp = (tx, ty, c.T.flatten()), (kx, ky), 0.0
