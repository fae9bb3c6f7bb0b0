"""Algorithm 748 of Alefeld, Potra and Shi (1995), which encloses a root by interpolation.

After one secant step, an iteration makes `k` steps of inverse cubic or of quadratic interpolation,
a secant step of double length, and a bisection if the bracket has not halved. Here a trip of one
loop makes one step, so that the function is called in one place.
"""

import operator
from typing import Any

import numpy as np

from loopwise.library.intrinsics import Scalar
from loopwise.library.registry import implements
from loopwise.library.scipy.arguments import as_arguments
from loopwise.library.scipy.optimize import bracketing
from loopwise.library.scipy.optimize.bracketing import RTOL, XTOL, differ_in_sign
from loopwise.library.scipy.optimize.scalar_results import Function, Outcome

_SECANT = -1
"""The first stage. Stages 0 to `k - 1` interpolate, `k` is the long secant and `k + 1` bisects."""


def _inverse_cubic(xs: tuple[Scalar, ...], fs: tuple[Scalar, ...]) -> Scalar:
    """By Neville's scheme. It is not finite if two values are equal."""
    column = list(xs)
    for gap in (1, 2, 3):
        column = [
            column[k] + (column[k + 1] - column[k]) * fs[k] / (fs[k] - fs[k + gap])
            for k in tuple(range(4 - gap))
        ]
    return column[0]


def _quadratic(xs: tuple[Scalar, ...], fs: tuple[Scalar, ...], steps: int) -> Scalar:
    """Steps of Newton's method towards the root of the parabola through three points."""
    (a, b, d), (fa, fb, fd) = xs, fs
    slope = (fb - fa) / (b - a)
    bend = ((fd - fb) / (d - b) - slope) / (d - a)
    x = b if differ_in_sign(bend, fa) else a
    for _ in range(steps):
        x -= (fa + (slope + bend * (x - b)) * (x - a)) / (slope + bend * (2 * x - a - b))
    return x


def _long_secant(a: Scalar, fa: Scalar, b: Scalar, fb: Scalar, least: Scalar) -> Scalar:
    best, height, inwards = (a, fa, 1) if abs(fa) < abs(fb) else (b, fb, -1)
    length = max(abs(2 * height * (b - a) / (fb - fa)), least)
    return best + inwards * length if length <= (b - a) / 2 else (a + b) / 2


def _enclose(f: Function, ends: Any, xtol: Scalar, rtol: Scalar, maxiter: int, k: int) -> Outcome:
    """`d` and `e` are the last two points to have left the bracket."""
    a, fa, b, fb = ends
    d = fd = e = fe = np.float64(np.nan)
    x, fx, width, stage, iterations, calls, is_narrow = b, fb, b - a, _SECANT, 0, 2, False
    while abs(fx) > 0 and not is_narrow and iterations < maxiter:
        if stage == _SECANT:
            x = a - fa * (b - a) / (fb - fa)
        elif stage < k:
            x = _inverse_cubic((a, b, d, e), (fa, fb, fd, fe))
            if not a < x < b:
                x = _quadratic((a, b, d), (fa, fb, fd), stage + 2)
        else:
            x = _long_secant(a, fa, b, fb, (xtol + rtol * abs(b)) / 2)
        x = x if a < x < b and stage <= k else (a + b) / 2
        fx, e, fe = f(x), d, fd
        if differ_in_sign(fa, fx):
            d, fd, b, fb = b, fb, x, fx
        else:
            d, fd, a, fa = a, fa, x, fx
        calls += 1
        if stage in (_SECANT, k + 1) or (stage == k and b - a <= width / 2):
            is_narrow = bool(b - a <= xtol + rtol * abs(b))
            width, stage, iterations = b - a, 0, iterations + 1
        else:
            stage += 1
    root = (a + b) / 2 if abs(fx) > 0 else x
    return Outcome(root, iterations, calls, (fx == 0) | (is_narrow & (fx == fx)), fx != fx)


def solve(
    f: Function,
    a: Scalar,
    b: Scalar,
    args: Any = (),
    k: int = 1,
    xtol: Scalar = XTOL,
    rtol: Scalar = RTOL,
    maxiter: int = 100,
) -> Outcome:
    extra, maxiter = as_arguments(args), operator.index(maxiter)
    bracketing.require_tolerances(xtol, rtol, RTOL / 4)
    if maxiter < 1:
        raise ValueError("maxiter must be greater than 0")
    if not np.isfinite(a):
        raise ValueError(f"a is not finite {a}")
    if not np.isfinite(b):
        raise ValueError(f"b is not finite {b}")
    if a >= b:
        raise ValueError(f"a and b are not an interval [{a}, {b}]")
    if not k >= 1:
        raise ValueError(f"k too small ({k} < 1)")

    def height(x: Scalar) -> Scalar:
        value = f(x, *extra)
        if np.isinf(value):
            raise ValueError(f"Invalid function value: f({x:f}) -> {value} ")
        return value

    return bracketing.search_bracket(_enclose, height, a, b, xtol, rtol, maxiter, k)


@implements("scipy.optimize.toms748")
def toms748(
    f: Function,
    a: Scalar,
    b: Scalar,
    args: Any = (),
    k: int = 1,
    xtol: Scalar = XTOL,
    rtol: Scalar = RTOL,
    maxiter: int = 100,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    found = solve(f, a, b, args, k, xtol, rtol, maxiter)
    return bracketing.conclude(found, "toms748", full_output, disp)
