"""Roots inside a bracket: bisection, Ridders' method (1979) and Brent's (1973, chapter 4).

`brenth` is Brent's with the hyperbolic step of Bus and Dekker (1975). Each visits the points that
SciPy's does, and so picks the same root of several. A search ends at the first NaN.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import Scalar, held_constant, stop_gradient
from loopwise.library.registry import implements
from loopwise.library.scipy.arguments import as_arguments
from loopwise.library.scipy.optimize.scalar_results import (
    Function,
    Outcome,
    report,
    with_root_slopes,
)

XTOL, RTOL = 2e-12, 4 * EPSILON


def differ_in_sign(u: Scalar, v: Scalar) -> Scalar:
    return (u < 0) != (v < 0)


def _brent(
    f: Function, ends: Any, xtol: Scalar, rtol: Scalar, maxiter: int, is_hyperbolic: bool = False
) -> Outcome:
    """`b` is the best point, `a` the one before it, and `c` lies across the root from `b`."""
    a, fa, b, fb = ends
    c, fc = a, fa
    step = earlier_step = b - a
    steps = 0
    while steps < maxiter:
        if differ_in_sign(fa, fb):
            c, fc = a, fa
            step = earlier_step = b - a
        if abs(fc) < abs(fb):
            a, fa, b, fb, c, fc = b, fb, c, fc, b, fb
        least, half = (xtol + rtol * abs(b)) * 0.5, (c - b) * 0.5
        if (not abs(fb) > 0) | (abs(half) < least):
            break
        near, far = (fa - fb) / (a - b), (fc - fb) / (c - b)
        if is_hyperbolic:
            above, below = fc - fa, fc * near - fa * far
        else:
            above, below = fc * far - fa * near, far * near * (fc - fa)
        above, below = (b - a, fb - fa) if a == c else (above, below)
        trial = -fb * above / below
        is_gaining = (abs(earlier_step) > least) & (abs(fb) < abs(fa))
        length = 2 * abs(trial)
        is_short = (length < abs(earlier_step)) & (length < 3 * abs(half) - least)
        earlier_step, step = (step, trial) if is_gaining & is_short else (half, half)
        a, fa = b, fb
        b = b + (step if abs(step) > least else np.copysign(least, half))
        fb = f(b)
        steps += 1
    converged = (steps < maxiter) & (fb == fb)
    return Outcome(b, steps + int(converged), steps + 2, converged, fb != fb)


def _brent_hyperbolic(f: Function, ends: Any, xtol: Scalar, rtol: Scalar, maxiter: int) -> Outcome:
    return _brent(f, ends, xtol, rtol, maxiter, is_hyperbolic=True)


def _bisect(f: Function, ends: Any, xtol: Scalar, rtol: Scalar, maxiter: int) -> Outcome:
    a, fa, x, fx = ends
    width, steps, has_ended = x - a, 0, not abs(fx) > 0
    while not has_ended and steps < maxiter:
        width *= 0.5
        x = a + width
        fx = f(x)
        a = a if differ_in_sign(fa, fx) else x
        has_ended = bool((not abs(fx) > 0) | (abs(width) < xtol + rtol * abs(x)))
        steps += 1
    return Outcome(x if has_ended else a, steps, steps + 2, has_ended & (fx == fx), fx != fx)


def _ridder(f: Function, ends: Any, xtol: Scalar, rtol: Scalar, maxiter: int) -> Outcome:
    a, fa, b, fb = ends
    x, fx, steps, has_ended = b, fb, 0, not abs(fb) > 0
    tol = xtol + rtol * min(abs(a), abs(b))
    while not has_ended and steps < maxiter:
        half = (b - a) * 0.5
        middle = a + half
        fm = f(middle)
        shift = (fm if fb > fa else -fm) * half / np.sqrt(fm * fm - fa * fb)
        room = abs(half) - 0.5 * tol
        shift = shift if abs(shift) < room else room if shift > 0 else -room
        x = middle - shift if fm == fm else middle
        fx = f(x)
        if differ_in_sign(fx, fm):
            a, fa, b, fb = x, fx, middle, fm
        elif differ_in_sign(fx, fa):
            b, fb = x, fx
        else:
            a, fa = x, fx
        tol = xtol + rtol * abs(x)
        has_ended = bool((not abs(fx) > 0) | (abs(b - a) < tol))
        steps += 1
    return Outcome(x, steps, 2 * steps + 2, has_ended & (fx == fx), fx != fx)


SEARCHES: dict[str, Callable[..., Outcome]] = {
    "brentq": _brent,
    "brenth": _brent_hyperbolic,
    "bisect": _bisect,
    "ridder": _ridder,
}


def require_tolerances(xtol: Scalar, rtol: Scalar, least_rtol: float) -> None:
    if xtol <= 0:
        raise ValueError(f"xtol too small ({xtol:g} <= 0)")
    if rtol < least_rtol:
        raise ValueError(f"rtol too small ({rtol:g} < {least_rtol:g})")


def search_bracket(
    search: Callable[..., Outcome], f: Function, a: Scalar, b: Scalar, *limits: Any
) -> Outcome:
    """Run `search`, whose `limits` start with `xtol` and `rtol`, on values with no derivatives.

    If an end is a root or gives NaN, `search` gets it as its second end, and has nothing to do.
    """

    def height(x: Scalar) -> Scalar:
        return np.float64(held_constant(f, x))

    limits = stop_gradient(limits)
    low, high = stop_gradient((np.float64(a), np.float64(b)))
    at_low, at_high = height(low), height(high)
    if ((at_low > 0) & (at_high > 0)) | ((at_low < 0) & (at_high < 0)):
        raise ValueError("f(a) and f(b) must have different signs")
    if (at_low != at_low) | ((at_low == 0) & (at_high == at_high)):
        high, at_high = low, at_low
    found = search(height, (low, at_low, high, at_high), *limits)
    tol = limits[0] + limits[1] * abs(found.root)
    return found._replace(root=with_root_slopes(f, found.root, found.converged, tol, a + b))


def solve(
    method: str,
    f: Function,
    a: Scalar,
    b: Scalar,
    args: Any = (),
    xtol: Scalar = XTOL,
    rtol: Scalar = RTOL,
    maxiter: int = 100,
) -> Outcome:
    extra, maxiter = as_arguments(args), operator.index(maxiter)
    require_tolerances(xtol, rtol, RTOL)
    if maxiter < 0:
        raise ValueError("maxiter must be >= 0")
    found = search_bracket(
        SEARCHES[method], lambda x: float(f(float(x), *extra)), a, b, xtol, rtol, maxiter
    )
    return found._replace(root=float(found.root))


def conclude(found: Outcome, method: str, full_output: bool, disp: bool) -> Any:
    if found.met_nan:
        raise ValueError(f"The function value at x={found.root} is NaN; solver cannot continue.")
    if disp and not found.converged:
        raise RuntimeError(f"Failed to converge after {found.iterations} iterations.")
    return (found.root, report(found, method)) if full_output else found.root


def _solver(method: str) -> Function:
    def solver(
        f: Function,
        a: Scalar,
        b: Scalar,
        args: Any = (),
        xtol: Scalar = XTOL,
        rtol: Scalar = RTOL,
        maxiter: int = 100,
        full_output: bool = False,
        disp: bool = True,
    ) -> Any:
        return conclude(
            solve(method, f, a, b, args, xtol, rtol, maxiter), method, full_output, disp
        )

    return implements(f"scipy.optimize.{method}")(solver)


brentq, brenth, bisect, ridder = map(_solver, SEARCHES)
