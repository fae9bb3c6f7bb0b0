"""Cubics that join given values with given slopes, and two local ways to choose those slopes.

PCHIP is that of Fritsch and Butland (1984), with Moler's ends (Numerical Computing with MATLAB,
2004). Akima's is from 1970, and its modified weights are from Ionita (2019).
"""

from typing import Any

import numpy as np
import scipy.interpolate

from loopwise.library.arrays.axes import along
from loopwise.library.intrinsics import Array, Scalar, static, stop_gradient
from loopwise.library.registry import implements
from loopwise.library.scipy.interpolate.piecewise import PPoly, derivable
from loopwise.library.scipy.interpolate.queries import doubles, mode, same_length, to_front


def samples(x: Array, y: Array, axis: int) -> tuple[Array, Array, int]:
    """The checked `x`, `y` with `axis` in front, and `axis` counted from the front."""
    if np.iscomplexobj(x):
        raise ValueError("`x` must contain real values.")
    x, y = np.array(x, np.float64), doubles(y)
    axis = static(axis) % y.ndim
    if x.ndim != 1:
        raise ValueError("`x` must be 1-dimensional.")
    if len(x) < 2:
        raise ValueError("`x` must contain at least 2 elements.")
    if len(x) != y.shape[axis]:
        raise ValueError(f"The length of `y` along `axis`={axis} doesn't match the length of `x`")
    x, y = same_length(x, to_front(y, axis))
    if not np.all(np.isfinite(x)):
        raise ValueError("`x` must contain only finite values.")
    if not np.all(np.isfinite(y)):
        raise ValueError("`y` must contain only finite values.")
    if np.any(x[1:] <= x[:-1]):
        raise ValueError("`x` must be strictly increasing sequence.")
    return x, y, axis


def secants(x: Array, y: Array) -> tuple[Array, Array]:
    """The widths of the pieces, shaped to broadcast, and the slopes of their chords."""
    widths = along(0, y.ndim, x[1:] - x[:-1])
    return widths, (y[1:] - y[:-1]) / widths


@implements("scipy.interpolate.CubicHermiteSpline")
@derivable
class CubicHermiteSpline(PPoly):
    original = scipy.interpolate.CubicHermiteSpline
    _may_descend = False

    def __init__(
        self, x: Array, y: Array, dydx: Array, axis: int = 0, extrapolate: Any = None
    ) -> None:
        if np.shape(y) != np.shape(dydx):
            raise ValueError("The shapes of `y` and `dydx` must be identical.")
        x, y, axis = samples(x, y, axis)
        dydx = to_front(doubles(dydx), axis)
        if not np.all(np.isfinite(dydx)):
            raise ValueError("`dydx` must contain only finite values.")
        self._join(x, y, dydx, axis, mode(extrapolate, True))

    def _join(self, x: Array, y: Array, slopes: Array, axis: int, extrapolate: Any) -> None:
        c = np.zeros((4, len(x) - 1, *y.shape[1:]), np.result_type(y, slopes))
        for k in range(len(x) - 1):
            width = x[k + 1] - x[k]
            chord = (y[k + 1] - y[k]) / width
            excess = (slopes[k] + slopes[k + 1] - 2 * chord) / width
            c[0, k], c[1, k] = excess / width, (chord - slopes[k]) / width - excess
            c[2, k], c[3, k] = slopes[k], y[k]
        self._keep(c, x, extrapolate, axis)


def _require_real(y: Array, name: str) -> None:
    if np.iscomplexobj(y):
        raise ValueError(f"`{name}` only works with real values for `y`.")


def _harmonic(h0: Scalar, h1: Scalar, m0: Array, m1: Array) -> Array:
    """A weighted harmonic mean of two chords, or zero if they differ in sign.

    `abs` in place of a test of the signs gives a level chord the mean of the slopes beside it.
    """
    size = ((2 * h1 + h0) * np.abs(m1) + (h1 + 2 * h0) * np.abs(m0)) / (1.5 * (h0 + h1))
    size = np.where(size == 0, 1.0, size)
    return m0 * (np.abs(m1) / size) + m1 * (np.abs(m0) / size)


def _monotone_end(h0: Scalar, h1: Scalar, m0: Array, m1: Array) -> Array:
    """The slope of the parabola through three points, limited so as not to overshoot."""
    slope = m0 + (m0 - m1) * (h0 / (h0 + h1))
    return np.minimum(np.maximum(slope, np.minimum(3 * m0, 0)), np.maximum(3 * m0, 0))


@implements("scipy.interpolate.PchipInterpolator")
@derivable
class PchipInterpolator(CubicHermiteSpline):
    original = scipy.interpolate.PchipInterpolator

    def __init__(self, x: Array, y: Array, axis: int = 0, extrapolate: Any = None) -> None:
        x, y, axis = samples(x, y, axis)
        _require_real(y, "PchipInterpolator")
        h, m = secants(x, y)
        slopes, second = np.zeros(y.shape), min(1, len(x) - 2)
        slopes[1:-1] = _harmonic(h[:-1], h[1:], m[:-1], m[1:])
        slopes[0] = _monotone_end(h[0], h[second], m[0], m[second])
        slopes[-1] = _monotone_end(h[-1], h[-1 - second], m[-1], m[-1 - second])
        self._join(x, y, slopes, axis, mode(extrapolate, True))


@implements("scipy.interpolate.pchip_interpolate")
def pchip_interpolate(xi: Array, yi: Array, x: Array, der: Any = 0, axis: int = 0) -> Any:
    curve = PchipInterpolator(xi, yi, axis)
    return [curve(x, nu) for nu in tuple(der)] if np.ndim(der) else curve(x, der)


@implements("scipy.interpolate.Akima1DInterpolator")
@derivable
class Akima1DInterpolator(CubicHermiteSpline):
    original = scipy.interpolate.Akima1DInterpolator

    def __init__(
        self, x: Array, y: Array, axis: int = 0, *, method: str = "akima", extrapolate: Any = None
    ) -> None:
        if method not in ("akima", "makima"):
            raise NotImplementedError(f"`method`={method} is unsupported.")
        x, y, axis = samples(x, y, axis)
        _require_real(y, "Akima1DInterpolator")
        m, second = np.zeros((len(x) + 3, *y.shape[1:])), min(1, len(x) - 2)
        m[2:-2] = secants(x, y)[1]
        m[1], m[-2] = 2 * m[2] - m[2 + second], 2 * m[-3] - m[-3 - second]
        m[0], m[-1] = 2 * m[1] - m[2], 2 * m[-2] - m[-3]
        weights = np.abs(m[1:] - m[:-1])
        if method == "makima":
            weights = weights + np.abs(m[1:] + m[:-1]) / 2
        total = weights[2:] + weights[:-2]
        is_bent = total > 1e-9 * np.max(stop_gradient(total))
        share = weights[:-2] / np.where(is_bent, total, 1.0)
        slopes = np.where(is_bent, m[1:-2] + share * (m[2:-1] - m[1:-2]), (m[3:] + m[:-3]) / 2)
        self._join(x, y, slopes, axis, mode(extrapolate, False))
