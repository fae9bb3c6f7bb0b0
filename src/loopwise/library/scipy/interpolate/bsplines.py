"""Splines as sums of B-splines, in one variable and in several."""

from typing import Any

import numpy as np
import scipy.interpolate

from loopwise.library.arrays.axes import as_tuple, one_axis
from loopwise.library.intrinsics import Adapter, Array, Scalar, static
from loopwise.library.registry import implements
from loopwise.library.scipy.interpolate.basis import (
    Place,
    clamped,
    differentiated,
    evaluate,
    integral,
)
from loopwise.library.scipy.interpolate.queries import (
    doubles,
    each_point,
    each_row,
    from_front,
    mode,
    to_front,
    wrapped,
)


def _check(t: Array, k: int, count: int) -> None:
    """That the knots suit the degree and `count` coefficients."""
    if k < 0:
        raise ValueError("Spline order cannot be negative.")
    if t.ndim != 1:
        raise ValueError("Knot vector must be one-dimensional.")
    if len(t) < 2 * k + 2:
        raise ValueError(f"Need at least {2 * k + 2} knots for degree {k}")
    if np.any(t[1:] < t[:-1]):
        raise ValueError("Knots must be in a non-decreasing order.")
    if t[k] == t[-k - 1]:
        raise ValueError("Need at least two internal knots.")
    if not np.all(np.isfinite(t)):
        raise ValueError("Knots should not have nans or infs.")
    if count < len(t) - k - 1:
        raise ValueError("Knots, coefficients and degree are inconsistent.")


def _is_defined(t: Array, k: int, x: Scalar, extrapolate: Any) -> Scalar:
    return x == x if extrapolate else (t[k] <= x) & (x <= t[-k - 1])


@implements("scipy.interpolate.BSpline")
class BSpline(Adapter):
    original = scipy.interpolate.BSpline

    def __init__(self, t: Array, c: Array, k: int, extrapolate: Any = True, axis: int = 0) -> None:
        t, c, k = np.asarray(t, np.float64), doubles(c), static(k)
        axis = one_axis(axis, c.ndim)
        _check(t, k, c.shape[axis])
        self.t, self.c, self.k = t, to_front(c, axis), k
        self.extrapolate, self.axis = mode(extrapolate, False), axis

    @property
    def tck(self) -> tuple[Array, Array, int]:
        return self.t, self.c, static(self.k)

    def __call__(self, x: Array, nu: int = 0, extrapolate: Any = None) -> Array:
        t, c, k = self.tck
        x, nu = np.asarray(x, np.float64), static(nu)
        extrapolate = mode(extrapolate, self.extrapolate)
        if nu < 0:
            raise NotImplementedError(f"Cannot do derivative order nu= {nu}")
        if nu > k + 1:  # Even where the spline is not defined.
            return from_front(np.zeros((*x.shape, *c.shape[1:]), c.dtype), x.ndim, self.axis)

        def at(point: Scalar) -> Array:
            if extrapolate == "periodic":
                point = wrapped(point, t[k], t[-k - 1])
            y = evaluate(c, (Place(t, k, point, nu, is_periodic=extrapolate == "periodic"),))
            return np.where(_is_defined(t, k, point, extrapolate), y, np.nan)

        return from_front(each_point(at, x, c.shape[1:], c.dtype), x.ndim, self.axis)

    def derivative(self, nu: int = 1) -> "BSpline":
        return Unchecked(*differentiated(*self.tck, static(nu)), self.extrapolate, self.axis)

    def antiderivative(self, nu: int = 1) -> "BSpline":
        extrapolate = mode(None, self.extrapolate) is True
        return Unchecked(*differentiated(*self.tck, -static(nu)), extrapolate, self.axis)

    def integrate(self, a: Scalar, b: Scalar, extrapolate: Any = None) -> Array:
        t, c, k = self.tck
        a, b, extrapolate = np.float64(a), np.float64(b), mode(extrapolate, self.extrapolate)
        if extrapolate == "periodic":
            start, end = t[k], t[-k - 1]
            turns = (b - start) // (end - start) - (a - start) // (end - start)
            rest = integral(t, c, k, wrapped(a, start, end), wrapped(b, start, end))
            return np.asarray(rest + turns * integral(t, c, k, start, end))
        if not extrapolate:
            a, b = clamped(t, k, a), clamped(t, k, b)
        return np.asarray(integral(t, c, k, a, b))


class Unchecked(BSpline):
    """From parts that are known to be in order, with the coefficients' own axis in front."""

    def __init__(self, t: Array, c: Array, k: int, extrapolate: Any, axis: int) -> None:
        self.t, self.c, self.k, self.extrapolate, self.axis = t, c, k, extrapolate, axis


def derivative_orders(nu: Any, count: int) -> tuple[int, ...]:
    """One constant for each of `count` axes."""
    if nu is None:
        return (0,) * count
    if np.ndim(nu) != 1 or len(nu) != count:
        raise ValueError(f"invalid number of derivative orders for ndim = {count}.")
    orders = tuple([int(static(nu[axis])) for axis in tuple(range(count))])
    if min(orders) < 0:
        raise ValueError("derivatives must be positive")
    return orders


@implements("scipy.interpolate.NdBSpline")
class NdBSpline(Adapter):
    original = scipy.interpolate.NdBSpline

    def __init__(self, t: Any, c: Array, k: Any, *, extrapolate: Any = None) -> None:
        if not isinstance(t, tuple):
            raise ValueError("Expect `t` to be a tuple of array-likes.")
        self.t, self.c = tuple([np.asarray(knots, np.float64) for knots in t]), doubles(c)
        self.k = static(as_tuple(k) if np.ndim(k) else (k,) * len(t))
        self.extrapolate = bool(mode(extrapolate, True))
        if len(self.k) != len(t) or self.c.ndim < len(t):
            raise ValueError("Knots, coefficients and degrees differ in their dimensions.")
        for axis in tuple(range(len(t))):
            _check(self.t[axis], self.k[axis], self.c.shape[axis])
            if self.c.shape[axis] != len(self.t[axis]) - self.k[axis] - 1:
                raise ValueError("Knots, coefficients and degree are inconsistent.")

    def __call__(self, xi: Array, *, nu: Any = None, extrapolate: Any = None) -> Array:
        t, c, xi = self.t, self.c, np.asarray(xi, np.float64)
        axes = tuple(range(len(t)))
        k, orders = [int(static(self.k[i])) for i in axes], derivative_orders(nu, len(t))
        extrapolate = mode(extrapolate, self.extrapolate)
        if xi.shape[-1] != len(t):
            raise ValueError(f"Shapes: xi.shape={xi.shape} and ndim={len(t)}")

        def at(point: Array) -> Array:
            y = evaluate(c, tuple([Place(t[i], k[i], point[i], orders[i]) for i in axes]))
            is_defined = all(_is_defined(t[i], k[i], point[i], extrapolate) for i in axes)
            return np.where(is_defined, y, np.nan)

        return each_row(at, xi, c.shape[len(t) :], c.dtype)
