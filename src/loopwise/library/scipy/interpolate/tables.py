"""`interp1d`. SciPy keeps the kind of one, and its spline, only in `_kind` and `_spline`."""

from typing import Any

import numpy as np
import scipy.interpolate

from loopwise.library.arrays.operands import inexact
from loopwise.library.intrinsics import (
    Adapter,
    Array,
    DType,
    Scalar,
    derivative_order,
    static,
    stop_gradient,
)
from loopwise.library.registry import implements
from loopwise.library.scipy.interpolate.fitting import make_interp_spline
from loopwise.library.scipy.interpolate.queries import (
    beside_fill,
    between_pieces,
    double,
    each_point,
    from_front,
    same_length,
    to_front,
    with_slopes,
)

_DEGREES = ("zero", "slinear", "quadratic", "cubic")
_KINDS = ("linear", "nearest", "nearest-up", "previous", "next")


def _chord(x: Array, y: Array, piece: Scalar) -> Array:
    return (y[piece + 1] - y[piece]) / (x[piece + 1] - x[piece])


def _on_line(x: Array, y: Array, point: Scalar) -> Array:
    """The line of the piece that holds `point`. A knot belongs to the piece that it ends."""
    piece = np.searchsorted(x[1:-1], point, "left") - (len(x) == 1)
    slope = _chord(x, y, piece)
    found = slope * (point - x[piece]) + y[piece]
    if derivative_order() and point == x[piece + 1] and piece + 2 < len(x):
        jump = slope - _chord(x, y, piece + 1)
        found = between_pieces(found, x[piece + 1] - point, lambda _: jump, 1)
    return found


def _as_in_numpy(x: Array, y: Array, point: Scalar) -> Scalar:
    """`np.interp`, which is exact at a knot, but with no bend at the ends of the table."""
    found = np.interp(point, x, y)
    if derivative_order() and len(x) > 1 and (point == x[0] or point == x[-1]):
        found = with_slopes(found, _on_line(x, y, point), True)
    return found


def _step(kind: str, x: Array, point: Scalar) -> Scalar:
    """The sample that the kind "previous" or "next" takes."""
    is_previous = kind == "previous"
    if x.dtype == np.float32:  # A double that is within a float32 of a knot counts as the knot.
        beside = np.nextafter(stop_gradient(x), np.float32(-np.inf if is_previous else np.inf))
        inner = beside[1:] if is_previous else beside[:-1]
        return np.searchsorted(inner, point, "left" if is_previous else "right")
    return np.searchsorted(
        x[1:] if is_previous else x[:-1], point, "right" if is_previous else "left"
    )


def _require_fit(fill: Array, shape: tuple[int, ...], name: str) -> None:
    own, shape = np.shape(fill), shape or (1,)
    ends = tuple(range(1, min(len(own), len(shape)) + 1))
    if len(own) > len(shape) or not all(own[-k] in (1, shape[-k]) for k in ends):
        raise ValueError(
            f"{name} argument must be able to broadcast up to shape {shape} but had shape {own}"
        )


@implements("scipy.interpolate.interp1d")
class Interp1d(Adapter):
    original = scipy.interpolate.interp1d

    def __init__(
        self,
        x: Array,
        y: Array,
        kind: Any = "linear",
        axis: int = -1,
        copy: bool = True,
        bounds_error: Any = None,
        fill_value: Any = np.nan,
        assume_sorted: bool = False,
    ) -> None:
        x, y, kind = np.asarray(x), inexact(y), static(kind)
        if y.ndim == 0:
            raise ValueError("the y array must have at least one dimension.")
        if x.ndim != 1:
            raise ValueError("the x array must have exactly one dimension.")
        self.axis = static(axis) % y.ndim
        if len(x) != y.shape[self.axis]:
            raise ValueError("x and y arrays must be equal in length along interpolation axis.")
        if isinstance(kind, str) and kind not in _DEGREES + _KINDS:
            raise NotImplementedError(
                f"{kind} is unsupported: Use fitpack routines for other types."
            )
        x, y = same_length(x, to_front(y, self.axis))
        if not assume_sorted:
            order = _sorted_order(x)
            x, y = x[order], y[order]
        elif copy:
            x, y = x.copy(), y.copy()
        self.x, self.y, self.copy = x, from_front(y, 1, self.axis), copy
        self._prepare(kind, x, y)
        self._set_ends(bounds_error, fill_value, y)

    def _prepare(self, kind: Any, x: Array, y: Array) -> None:
        self._kind = kind if kind in _KINDS else "spline"
        degree = 0 if kind in _KINDS else _DEGREES.index(kind) if kind in _DEGREES else kind
        if len(x) < (2 if degree == 1 else 1):
            raise ValueError(f"x and y arrays must have at least {min(degree, 1) + 1} entries")
        if self._kind == "spline":
            self._spline = make_interp_spline(x, y, degree, check_finite=False)
        elif kind in ("nearest", "nearest-up"):
            self.x_bds = x[1:] / 2 + x[:-1] / 2

    def _set_ends(self, bounds_error: Any, fill: Any, y: Array) -> None:
        if isinstance(fill, str):
            if fill != "extrapolate":
                raise ValueError(f"could not convert string to float: '{fill}'")
            if bounds_error:
                raise ValueError("Cannot extrapolate and raise at the same time.")
            bounds_error = False
            if self._kind in ("previous", "next"):
                fill = (np.nan, y[-1]) if self._kind == "previous" else (y[0], np.nan)
        elif isinstance(fill, tuple) and len(fill) == 2:
            _require_fit(fill[0], y.shape[1:], "fill_value (below)")
            _require_fit(fill[1], y.shape[1:], "fill_value (above)")
        else:
            fill = np.asarray(np.nan if fill is None else fill)
            _require_fit(fill, y.shape[1:], "fill_value")
        self.bounds_error, self.fill_value = bounds_error is None or bounds_error, fill

    def _fills(self, shape: tuple[int, ...], dtype: DType) -> tuple[Array, Array]:
        fill = self.fill_value
        ends = fill if isinstance(fill, tuple) and len(fill) == 2 else (fill, fill)
        below, above = [np.asarray(np.nan if end is None else end).astype(dtype) for end in ends]
        return (below, above) if shape else (below.reshape(()), above.reshape(()))

    def _require_inside(self, points: Array) -> None:
        start, end = self.x[0], self.x[-1]
        if not np.any((points < start) | (points > end)):
            return
        points = points.reshape(-1)
        if np.any(points < start):
            raise ValueError(
                f"A value ({points[np.argmax(points < start)]}) in x_new is below the "
                f"interpolation range's minimum value ({start})."
            )
        raise ValueError(
            f"A value ({points[np.argmax(points > end)]}) in x_new is above the "
            f"interpolation range's maximum value ({end})."
        )

    def _inside(self, kind: str, y: Array, point: Scalar) -> Array:
        x = self.x
        if kind == "spline":
            found = self._spline(point).reshape(y.shape[1:])
            return np.where(x[-1] == x[-1], found, np.nan)[()]
        if kind in ("nearest", "nearest-up"):
            return y[np.searchsorted(self.x_bds, point, "left" if kind == "nearest" else "right")]
        if kind != "linear":
            return y[_step(kind, x, point)]
        is_plain = y.ndim == 1 and y.dtype == np.float64 and x.dtype in (np.float64, np.int64)
        if is_plain and not isinstance(self.fill_value, str):
            return _as_in_numpy(x, y, point)
        return _on_line(x, y, point)

    def _at_end(self, kind: str, y: Array, point: Scalar, found: Array, fills: Any) -> Array:
        x = self.x
        is_first = point == x[0]
        if kind == "spline":
            slope = self._spline(point, 1).reshape(y.shape[1:])[()]
        else:
            slope = _chord(x, y, 0 if is_first else len(x) - 2)
        inward = point - x[0] if is_first else x[-1] - point
        fill = np.where(is_first, fills[0], fills[1])
        return beside_fill(found, fill, slope if is_first else -slope, inward)

    def __call__(self, x: Array) -> Array:
        points, kind, axis = inexact(x), static(self._kind), static(self.axis)
        knots, y = self.x, to_front(self.y, axis)
        dtype = y.dtype if kind != "spline" else double(y)
        if kind == "linear":
            dtype = np.result_type(knots, y, points)
        is_filled = not isinstance(self.fill_value, str)
        if is_filled and static(self.bounds_error):
            is_filled = False
            self._require_inside(points)

        def at(point: Scalar) -> Array:
            found = self._inside(kind, y, point)
            if not is_filled:
                return found
            fills = self._fills(y.shape[1:], dtype)
            is_sloped = derivative_order() and kind in ("linear", "spline")
            if is_sloped and len(knots) > 1 and (point == knots[0] or point == knots[-1]):
                found = self._at_end(kind, y, point, found, fills)
            return np.where(
                point < knots[0], fills[0], np.where(point > knots[-1], fills[1], found)
            )

        return from_front(each_point(at, points, y.shape[1:], dtype), points.ndim, axis)


def _sorted_order(x: Array) -> Array:
    if np.all(x[1:] >= x[:-1]):
        return np.arange(len(x))
    return np.argsort(x, kind="stable")
