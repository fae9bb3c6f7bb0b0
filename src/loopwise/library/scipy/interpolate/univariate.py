"""FITPACK's splines of one variable, as objects.

SciPy keeps their knots, coefficients and degree only in the private `_eval_args`.
"""

from typing import Any

import numpy as np
import scipy.interpolate

from loopwise.library.intrinsics import Adapter, Array, Scalar, is_static, refuse_unless, static
from loopwise.library.registry import implements
from loopwise.library.scipy.interpolate import fitpack

_MODES = ("extrapolate", "zeros", "raise", "const")
_RESIDUAL = 10
"""Its place in the private `_data` of SciPy's objects."""


def _mode(ext: Any) -> int:
    ext = static(ext)
    if ext not in (*_MODES, 0, 1, 2, 3):
        raise ValueError(f"Unknown extrapolation mode {ext}.")
    return _MODES.index(ext) if isinstance(ext, str) else int(ext)


def _samples(x: Array, y: Array, w: Array, bbox: Any, k: int, check_finite: bool) -> Any:
    x, y = np.asarray(x, np.float64), np.asarray(y, np.float64)
    w = None if w is None else np.asarray(w, np.float64)
    if check_finite and not all(np.all(np.isfinite(a)) for a in (x, y, w) if a is not None):
        raise ValueError("x and y array must not contain NaNs or infs.")
    if x.size != y.size:
        raise ValueError("x and y should have a same length")
    if w is not None and w.size != x.size:
        raise ValueError("x, y, and w should have a same length")
    if len(bbox) != 2:
        raise ValueError("bbox shape should be (2,)")
    if not 1 <= k <= 5:
        raise ValueError("k should be 1 <= k <= 5")
    require_points(len(x), k)
    return x, y, w


def require_points(count: int, k: int) -> None:
    """With too few, SciPy raises an exception of a private class."""
    refuse_unless(count > k, "A spline needs more points than its degree.", "Lower the degree.")


def _require_sorted(x: Array) -> None:
    if not np.all(x[1:] >= x[:-1]):
        raise ValueError("x must be increasing if s > 0")


@implements("scipy.interpolate.UnivariateSpline")
class UnivariateSpline(Adapter):
    original = scipy.interpolate.UnivariateSpline

    def __init__(
        self,
        x: Array,
        y: Array,
        w: Array = None,
        bbox: Any = (None, None),
        k: int = 3,
        s: Scalar = None,
        ext: Any = 0,
        check_finite: bool = False,
    ) -> None:
        fitpack.require_no_smoothing("UnivariateSpline", s)
        x, y, w = _samples(x, y, w, bbox, static(k), check_finite)
        if not np.all(x[1:] > x[:-1]):
            raise ValueError("x must be strictly increasing if s = 0")
        self._interpolate(x, y, bbox, static(k), ext)

    def _interpolate(self, x: Array, y: Array, bbox: Any, k: int, ext: Any) -> None:
        tck, is_valid = fitpack.fitted(x, y, None, k, None, bbox[0], bbox[1])
        refuse_unless(is_valid, "`bbox` does not hold all of `x`.", "Widen it, or leave it out.")
        self._keep(tck, 0.0, ext)

    def _keep(self, tck: Any, residual: Scalar, ext: Any) -> None:
        self._eval_args, self.ext = tck, _mode(ext)
        self._data: tuple[Any, ...] = (None,) * _RESIDUAL + (residual,)

    def __call__(self, x: Array, nu: int = 0, ext: Any = None) -> Array:
        x = np.asarray(x, np.float64)
        if x.size == 0 and (x.ndim == 1 or is_static(x.size)):
            return np.zeros(len(x) if x.ndim == 1 else 0)
        return fitpack.splev(x, self._eval_args, nu, _mode(self.ext if ext is None else ext))

    def get_knots(self) -> Array:
        t, _, k = self._eval_args
        return t[static(k) : len(t) - static(k)]

    def get_coeffs(self) -> Array:
        t, c, k = self._eval_args
        return c[: len(t) - static(k) - 1]

    def get_residual(self) -> Scalar:
        return self._data[_RESIDUAL]

    def integral(self, a: Scalar, b: Scalar) -> Scalar:
        return fitpack.splint(a, b, self._eval_args)

    def derivatives(self, x: Scalar) -> Array:
        t, k = self._eval_args[0], static(self._eval_args[2])
        if not t[k] <= x <= t[-k - 1]:
            raise TypeError("Invalid input data. t(k)<=x<=t(n-k+1) must hold.")
        return np.array([fitpack.splev(x, self._eval_args, nu) for nu in tuple(range(k + 1))])

    def roots(self) -> Array:
        if static(self._eval_args[2]) != 3:
            raise NotImplementedError("finding roots unsupported for non-cubic splines")
        return fitpack.zeros_of(self._eval_args)

    def derivative(self, n: int = 1) -> "UnivariateSpline":
        ext = fitpack.ZEROS if static(self.ext) == fitpack.CONSTANT else self.ext
        return _Derived(fitpack.splder(self._eval_args, n), ext)

    def antiderivative(self, n: int = 1) -> "UnivariateSpline":
        return _Derived(fitpack.splantider(self._eval_args, n), self.ext)


class _Derived(UnivariateSpline):
    def __init__(self, tck: Any, ext: int) -> None:
        self._keep(tck, None, ext)


@implements("scipy.interpolate.InterpolatedUnivariateSpline")
class InterpolatedUnivariateSpline(UnivariateSpline):
    original = scipy.interpolate.InterpolatedUnivariateSpline

    def __init__(
        self,
        x: Array,
        y: Array,
        w: Array = None,
        bbox: Any = (None, None),
        k: int = 3,
        ext: Any = 0,
        check_finite: bool = False,
    ) -> None:
        x, y, w = _samples(x, y, w, bbox, static(k), check_finite)
        _require_sorted(x)
        if np.any(x[1:] == x[:-1]):
            raise ValueError("x must be strictly increasing")
        self._interpolate(x, y, bbox, static(k), ext)


@implements("scipy.interpolate.LSQUnivariateSpline")
class LSQUnivariateSpline(UnivariateSpline):
    original = scipy.interpolate.LSQUnivariateSpline

    def __init__(
        self,
        x: Array,
        y: Array,
        t: Array,
        w: Array = None,
        bbox: Any = (None, None),
        k: int = 3,
        ext: Any = 0,
        check_finite: bool = False,
    ) -> None:
        x, y, w = _samples(x, y, w, bbox, static(k), check_finite)
        _require_sorted(x)
        tck, is_valid = fitpack.fitted(x, y, w, static(k), t, bbox[0], bbox[1])
        if not is_valid:
            raise ValueError("Interior knots t must satisfy Schoenberg-Whitney conditions")
        misses = (fitpack.splev(x, tck) - y) * (1 if w is None else w)
        self._keep(tck, float(np.sum(misses * misses)), ext)
