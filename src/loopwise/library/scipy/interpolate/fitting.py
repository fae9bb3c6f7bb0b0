"""The functions that make a `BSpline` from data."""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from loopwise.library.arrays.axes import one_axis
from loopwise.library.intrinsics import Array, Scalar, refuse_unless, static
from loopwise.library.registry import implements, require_defaults
from loopwise.library.scipy.interpolate import collocation
from loopwise.library.scipy.interpolate.basis import basis, first_active
from loopwise.library.scipy.interpolate.bsplines import BSpline, Unchecked
from loopwise.library.scipy.interpolate.queries import doubles, same_length, to_front


def _finite(a: Array, check: bool) -> Array:
    a = doubles(a)
    if check and not np.all(np.isfinite(a)):
        raise ValueError("Array must not contain infs or nans.")
    return a


def _samples(x: Array, y: Array, axis: int, check_finite: bool) -> tuple[Array, Array]:
    x, y = _finite(x, check_finite), to_front(_finite(y, check_finite), axis)
    if x.ndim != 1:
        raise ValueError("Expect x to be a 1D strictly increasing sequence.")
    if len(x) != len(y):
        raise ValueError(f"Shapes of x {x.shape} and y {y.shape} are incompatible")
    return same_length(x, y)


def _derivatives(given: Any, shape: tuple[int, ...]) -> list[tuple[int, Array]]:
    """The orders and values of the derivatives that are given at one end."""
    if isinstance(given, str):
        if given not in ("clamped", "natural"):
            raise ValueError(f"Unknown boundary condition : {given}")
        return [(1 if static(given) == "clamped" else 2, np.zeros(shape))]
    pairs = () if given is None else tuple(given)
    if not all(isinstance(pair, tuple | list | np.ndarray) and len(pair) == 2 for pair in pairs):
        raise ValueError(
            "Derivatives, `bc_type`, should be specified as a pair of iterables of pairs of "
            "(order, value)."
        )
    return [(int(static(pair[0])), doubles(pair[1]).reshape(shape)) for pair in pairs]


def _at_end(t: Array, k: int, x: Scalar, order: int, value: Array) -> tuple[Array, Array, Array]:
    """One condition on a derivative, scaled to weigh as much as one on a value."""
    if not 0 <= order <= k:
        raise ValueError(f"Bad boundary conditions at {x}.")
    first = first_active(t, k, x)
    scale = (t[first + k + 1] - t[first + k]) ** order
    return np.array([first]), np.array([basis(t, k, first, x, order)]) * scale, value[None] * scale


def _through(t: Array, k: int, x: Array, y: Array, left: Any, right: Any) -> Array:
    """The coefficients of the spline that has the values `y` and these derivatives at its ends."""
    count = len(t) - k - 1
    if count - len(x) != len(left) + len(right):
        raise ValueError(
            "The number of derivatives at boundaries does not match: "
            f"expected {count - len(x)}, got {len(left)}+{len(right)}"
        )
    equations: Any = (*collocation.conditions(t, k, x), y)
    if len(left) + len(right):
        has_complex = any(np.iscomplexobj(value) for _, value in left + right)
        require_defaults("make_interp_spline", bc_type=np.iscomplexobj(y) or not has_complex)
        parts = [_at_end(t, k, x[0], order, value) for order, value in left] + [equations]
        parts += [_at_end(t, k, x[-1], order, value) for order, value in right]
        equations = [np.concatenate([part[i] for part in parts]) for i in (0, 1, 2)]
    c, is_determined = collocation.solve(equations[0], equations[1], equations[2], count)
    if not is_determined:
        raise LinAlgError("Colocation matrix is singular.")
    return c


def _given_knots(t: Array, k: int, x: Array, check_finite: bool) -> Array:
    t = _finite(t, check_finite)
    if t.ndim != 1 or np.any(t[1:] < t[:-1]):
        raise ValueError("Expect t to be a 1-D sorted array_like.")
    if x[0] < t[k] or x[-1] > t[-k - 1]:
        raise ValueError("Out of bounds w/ x.")
    return t


@implements("scipy.interpolate.make_interp_spline")
def make_interp_spline(
    x: Array,
    y: Array,
    k: int = 3,
    t: Array = None,
    bc_type: Any = None,
    axis: int = 0,
    check_finite: bool = True,
) -> BSpline:
    k, axis = static(k), one_axis(axis, np.ndim(y))
    x, y = _samples(x, y, axis, check_finite)
    named = static(bc_type) if isinstance(bc_type, str) else None
    has_no_ends = bc_type is None or named in ("not-a-knot", "periodic")
    ends = (None, None) if has_no_ends else (named, named) if named else bc_type
    if named == "periodic" and not np.allclose(y[0], y[-1], atol=1e-15):
        raise ValueError("First and last points does not match while periodic case expected")
    if np.any(x[1:] == x[:-1]):
        raise ValueError("Expect x to not have duplicates")
    if np.any(x[1:] < x[:-1]):
        raise ValueError("Expect x to be a 1D strictly increasing sequence.")
    if k < 0:
        raise ValueError("Expect non-negative k.")
    is_free = ends[0] is None and ends[1] is None
    if k == 0:
        if t is not None or not is_free:
            raise ValueError("Too much info for k=0: t and bc_type can only be None.")
        return Unchecked(np.concatenate((x, x[-1:])), np.ascontiguousarray(y), 0, True, axis)
    if k == 1 and t is None:
        if not is_free:
            raise ValueError("Too much info for k=1: bc_type can only be None.")
        return Unchecked(np.concatenate((x[:1], x, x[-1:])), np.ascontiguousarray(y), 1, True, axis)
    if named == "periodic":
        require_defaults("make_interp_spline", t=t is None)
        refuse_unless(len(x) > k, "A periodic spline has too few points.", "Lower its degree.")
        return Unchecked(*collocation.periodic(k, x, y), k, "periodic", axis)
    if t is None:
        inner = collocation.inner_knots(x, k) if is_free else x[1:-1]
        t = collocation.with_ends(x[0], inner, x[-1], k)
    else:
        if len(t) < len(x) + k + 1:
            raise ValueError(f"Got {len(t)} knots, need at least {len(x) + k + 1}.")
        t = _given_knots(t, k, x, check_finite)
    left, right = _derivatives(ends[0], y.shape[1:]), _derivatives(ends[1], y.shape[1:])
    return Unchecked(t, _through(t, k, x, y, left, right), k, True, axis)


@implements("scipy.interpolate.make_lsq_spline")
def make_lsq_spline(
    x: Array,
    y: Array,
    t: Array,
    k: int = 3,
    w: Array = None,
    axis: int = 0,
    check_finite: bool = True,
    *,
    method: str = "qr",
) -> BSpline:
    k, axis = static(k), one_axis(axis, np.ndim(y))
    require_defaults("make_lsq_spline", method=method == "qr")
    x, y = _samples(x, y, axis, check_finite)
    if k < 0:
        raise ValueError("Expect non-negative k.")
    if len(x) <= k:
        raise ValueError("Need more x points.")
    if np.any(x[1:] < x[:-1]):
        raise ValueError("Expect x to be a 1D non-decreasing sequence.")
    if w is not None:
        w = _finite(w, check_finite)
        if len(w) != len(x):
            raise ValueError(f"Shapes of x {x.shape} and w {w.shape} are incompatible")
    t = _given_knots(t, k, x, check_finite)
    c, is_determined = collocation.fit(t, k, x, y, w)
    refuse_unless(is_determined, "These points do not determine the spline.", "Use fewer knots.")
    return Unchecked(t, c, k, True, axis)
