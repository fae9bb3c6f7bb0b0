"""FITPACK's functions of one variable, on splines given as knots, coefficients and a degree.

Splines are made by interpolation, or by least squares on given knots. Smoothing, which chooses the
knots, is refused.
"""

import math
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.intrinsics import (
    Array,
    Scalar,
    derivative_order,
    refuse_example,
    refuse_unless,
    static,
)
from loopwise.library.registry import implements, require_defaults
from loopwise.library.scipy.interpolate import collocation, roots
from loopwise.library.scipy.interpolate.basis import (
    Place,
    clamped,
    contract,
    differentiated,
    evaluate,
    integral,
    padded,
)
from loopwise.library.scipy.interpolate.queries import beside_fill, each_point, same_length

EXTRAPOLATE, ZEROS, RAISE, CONSTANT = range(4)
"""The values of `ext`."""


def _is_object(tck: Any) -> bool:
    return hasattr(tck, "tck")


def _is_curve(tck: Any) -> bool:
    """Whether there are coefficients for each of several coordinates."""
    c = tck[1]
    return bool(np.ndim(c[0]) if isinstance(c, list | tuple) else np.ndim(c) > 1)


def _parts(tck: Any) -> tuple[Array, Array, int]:
    t, c, k = tck
    return np.asarray(t, np.float64), np.asarray(c, np.float64), int(static(k))


def _scalar_spline(spline: Any, function: str) -> Any:
    if spline.c.ndim > 1:
        raise ValueError(
            f"Calling {function}() with BSpline objects with c.ndim > 1 is not allowed."
        )
    return spline


@implements("scipy.interpolate.splev")
def splev(x: Array, tck: Any, der: int = 0, ext: int = 0) -> Any:
    der, ext = static((der, ext))
    if _is_object(tck):
        if ext != EXTRAPOLATE:
            raise ValueError(f"Extrapolation mode {ext} is not supported by BSpline.")
        return _scalar_spline(tck, "splev")(x, der, True)
    if _is_curve(tck):
        return [splev(x, (tck[0], c, tck[2]), der, ext) for c in tuple(tck[1])]
    t, c, k = _parts(tck)
    if not 0 <= der <= k:
        raise ValueError(f"0<=der={der}<=k={k} must hold")
    if ext not in (EXTRAPOLATE, ZEROS, RAISE, CONSTANT):
        raise ValueError(f"ext = {ext} not in (0, 1, 2, 3) ")
    x, low, high = np.asarray(x, np.float64), t[k], t[-k - 1]
    if x.size == 0:
        raise ValueError("Invalid input data")

    def at(point: Scalar) -> Scalar:
        is_outside = (point < low) | (point > high)
        if ext == RAISE and is_outside:
            raise ValueError("Found x value not in the domain")
        if ext == CONSTANT and der > 0 and is_outside:
            refuse_example(
                "With `ext=3`, a spline's derivative cannot be compiled beyond its ends.",
                "Use `ext=1`, which gives zero there.",
            )
        place = Place(t, k, clamped(t, k, point) if ext == CONSTANT and der == 0 else point, der)
        y = evaluate(c, (place,))
        if ext == ZEROS and derivative_order() and (point in (low, high)):
            side = 1 if point == low else -1
            slope = contract(c, (place.stencil(1),))
            y = beside_fill(y, 0.0, side * slope, point - low if point == low else high - point)
        return np.float64(0) if ext == ZEROS and is_outside else y

    return each_point(at, x, (), np.float64)


@implements("scipy.interpolate.splint")
def splint(a: Scalar, b: Scalar, tck: Any, full_output: int = 0) -> Any:
    require_defaults("splint", full_output=not full_output)
    if _is_object(tck):
        return _scalar_spline(tck, "splint").integrate(a, b, False)
    if _is_curve(tck):
        return [splint(a, b, (tck[0], c, tck[2])) for c in tuple(tck[1])]
    t, c, k = _parts(tck)
    return float(integral(t, c, k, clamped(t, k, a), clamped(t, k, b)))


@implements("scipy.interpolate.splder")
def splder(tck: Any, n: int = 1) -> Any:
    if _is_object(tck):
        return tck.derivative(n)
    return differentiated(*_parts(tck), static(n))


@implements("scipy.interpolate.splantider")
def splantider(tck: Any, n: int = 1) -> Any:
    if _is_object(tck):
        return tck.antiderivative(n)
    return differentiated(*_parts(tck), -static(n))


def zeros_of(tck: Any) -> Array:
    """Those of a cubic spline, from its Taylor coefficients at each knot."""
    t, c, _ = _parts(tck)
    breaks = t[3:-3]
    powers = np.zeros((4, len(breaks) - 1))
    for piece in range(len(breaks) - 1):
        place = Place(t, 3, breaks[piece])
        for nu in (0, 1, 2, 3):
            powers[3 - nu, piece] = contract(c, (place.stencil(nu),)) / math.factorial(nu)
    found = roots.solve(powers, breaks, np.float64(0), True, False)
    refuse_unless(np.all(found == found), "This spline is zero on a whole piece.", "Use a PPoly.")
    return found


@implements("scipy.interpolate.sproot")
def sproot(tck: Any, mest: int = 10) -> Array:
    if _is_object(tck):
        tck = _scalar_spline(tck, "sproot").tck
    require_defaults("sproot", tck=not _is_curve(tck))
    if static(tck[2]) != 3:
        raise ValueError("sproot works only for cubic (k=3) splines")
    found = zeros_of(tck)
    refuse_unless(len(found) <= mest, "This spline has more than `mest` roots.", "Raise `mest`.")
    return found


def require_no_smoothing(function: str, s: Any) -> None:
    if s is None or static(s) != 0:
        raise UnsupportedError(
            f"`{function}` cannot be compiled with this `s`, which has it choose the knots.",
            "Interpolate with `s=0`, give the knots, or make the spline outside the function.",
        )


def fitted(
    x: Array, y: Array, w: Array, k: int, inner: Array, start: Any, end: Any
) -> tuple[tuple[Array, Array, int], Scalar]:
    """The spline on the `inner` knots, or the interpolant without any, and whether there is one."""
    x, y = same_length(x, y)
    start, end = x[0] if start is None else start, x[-1] if end is None else end
    knots = collocation.inner_knots(x, k) if inner is None else np.asarray(inner, np.float64)
    t = collocation.with_ends(np.float64(start), knots, np.float64(end), k)
    c, is_determined = collocation.fit(t, k, x, y, None if inner is None else w)
    is_ordered = np.all(t[k + 1 : len(t) - k] > t[k : len(t) - k - 1])
    return (t, padded(t, c), k), is_determined and is_ordered and start <= x[0] and x[-1] <= end


@implements("scipy.interpolate.splrep")
def splrep(
    x: Array,
    y: Array,
    w: Array = None,
    xb: Scalar = None,
    xe: Scalar = None,
    k: int = 3,
    task: int = 0,
    s: Scalar = None,
    t: Array = None,
    full_output: int = 0,
    per: int = 0,
    quiet: int = 1,
) -> tuple[Array, Array, int]:
    x, y, k = np.asarray(x, np.float64), np.asarray(y, np.float64), static(k)
    require_defaults(
        "splrep",
        task=task == 0 or (task == -1 and t is not None),
        full_output=not full_output,
        per=not per or (t is None and k % 2 == 1),
        quiet=bool(quiet),
    )
    if t is None:
        require_no_smoothing("splrep", 0 if s is None and w is None else s)
    if w is not None:
        w = np.asarray(w, np.float64)
        if len(w) != len(x):
            raise TypeError(f"len(w)={len(w)} is not equal to m={len(x)}")
    if len(x) != len(y):
        raise TypeError("Lengths of the first three arguments (x,y,w) must be equal")
    if not 1 <= k <= 5:
        raise TypeError(f"Given degree of the spline (k={k}) is not supported. (1<=k<=5)")
    if len(x) <= k:
        raise TypeError("m > k must hold")
    if t is None:
        if np.any(x[1:] < x[:-1]):
            raise ValueError("Error on input data")
        refuse_unless(np.all(x[1:] != x[:-1]), "`splrep` got repeated `x`.", "Drop the repeats.")
    if per:
        t, c = collocation.periodic(k, x, y)
        return t, padded(t, c), k
    tck, is_valid = fitted(x, y, w, k, t, xb, xe)
    refuse_unless(
        is_valid and np.all(x[1:] >= x[:-1]),
        "FITPACK would reject these points and knots.",
        "Sort them, and put enough points between the knots.",
    )
    return tck
