"""A minimum of one variable, by narrowing an interval that holds it.

Golden section is from Kiefer, "Sequential minimax search for a maximum" (1953). Its combination
with parabolas is from Brent, Algorithms for Minimization without Derivatives (1973), chapter 5.
The constants are rounded as SciPy's are, so that the same points are tried.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from loopwise.library.intrinsics import Scalar
from loopwise.library.scipy.optimize.minima.downhill import Bracket

SOLVED, EXHAUSTED, NOT_A_NUMBER = range(3)

_SMALLER_PART = (3 - math.sqrt(5)) / 2
_RESOLUTION = math.sqrt(2.2e-16)


class Narrowed(NamedTuple):
    x: Scalar
    fun: Scalar
    nit: int
    nfev: int
    status: int


class _Interval:
    """Brent's search between `low` and `high`.

    `x` is the best point so far, `w` the second best, and `v` what `w` was before.
    """

    def __init__(self, low: Scalar, high: Scalar, x: Scalar, value: Scalar) -> None:
        self.low, self.high = low, high
        self.x = self.w = self.v = x
        self.fx = self.fw = self.fv = value
        self.step = self.earlier_step = np.float64(0)

    def slack(self, tolerance: Scalar) -> Scalar:
        """Positive once both ends are within two tolerances of `x`."""
        off_center = abs(self.x - 0.5 * (self.low + self.high))
        return (2 * tolerance - 0.5 * (self.high - self.low)) - off_center

    def propose(self, tolerance: Scalar, section: float) -> Scalar:
        """The vertex of a parabola if it is inside and the steps shrink, or else a section."""
        x, low, high = self.x, self.low, self.high
        middle = 0.5 * (low + high)
        r, q = (x - self.w) * (self.fx - self.fv), (x - self.v) * (self.fx - self.fw)
        p, q = (x - self.v) * q - (x - self.w) * r, 2 * (q - r)
        p, q = -p if q > 0 else p, abs(q)
        shrinks = (abs(self.earlier_step) > tolerance) & (abs(p) < abs(0.5 * q * self.earlier_step))
        if shrinks & (p > q * (low - x)) & (p < q * (high - x)):
            self.earlier_step, self.step = self.step, p / q
            if min(x + self.step - low, high - (x + self.step)) < 2 * tolerance:
                self.step = tolerance if middle >= x else -tolerance
        else:
            self.earlier_step = (low if x >= middle else high) - x
            self.step = section * self.earlier_step
        if abs(self.step) < tolerance:
            return x + (tolerance if self.step >= 0 else -tolerance)
        return x + self.step

    def narrow(self, trial: Scalar, value: Scalar, is_best: Scalar) -> None:
        end = self.x if is_best else trial
        if (trial >= self.x) == is_best:
            self.low = end
        else:
            self.high = end
        if is_best:
            self.v, self.w, self.x = self.w, self.x, trial
            self.fv, self.fw, self.fx = self.fw, self.fx, value
        elif (value <= self.fw) | (self.w == self.x):
            self.v, self.w, self.fv, self.fw = self.w, trial, self.fw, value
        elif (value <= self.fv) | (self.v == self.x) | (self.v == self.w):
            self.v, self.fv = trial, value


def _outcome(x: Scalar, value: Scalar, nit: int, nfev: int, maxiter: int) -> Narrowed:
    is_nan = np.isnan(x) | np.isnan(value)
    status = NOT_A_NUMBER if is_nan else EXHAUSTED if nit >= maxiter else SOLVED
    return Narrowed(x, value, nit, nfev, status)


def by_brent(
    cost: Callable[[Scalar], Scalar], around: Bracket, xtol: Scalar, maxiter: int
) -> Narrowed:
    search = _Interval(min(around.a, around.c), max(around.a, around.c), around.b, around.fb)
    nit = 0
    while nit < maxiter:
        tolerance = xtol * abs(search.x) + 1e-11
        if search.slack(tolerance) > 0:
            break
        trial = search.propose(tolerance, 0.381966)
        value = cost(trial)
        search.narrow(trial, value, ~(value > search.fx))
        nit += 1
    return _outcome(search.x, search.fx, nit, around.calls + nit, maxiter)


def between_bounds(
    cost: Callable[[Scalar], Scalar], low: Scalar, high: Scalar, xatol: Scalar, maxfun: int
) -> Narrowed:
    """The bounds themselves are not tried."""
    trial = low + _SMALLER_PART * (high - low)
    search, calls = _Interval(low, high, trial, np.float64(0)), 0
    while True:
        value = cost(trial)
        calls += 1
        if calls == 1:
            search.fx = search.fw = search.fv = value
        else:
            search.narrow(trial, value, value <= search.fx)
        tolerance = _RESOLUTION * abs(search.x) + xatol / 3
        is_exhausted = calls > 1 and calls >= maxfun
        if is_exhausted or not search.slack(tolerance) < 0:
            break
        trial = search.propose(tolerance, _SMALLER_PART)
    is_nan = np.isnan(search.fx) | np.isnan(value)
    status = NOT_A_NUMBER if is_nan else EXHAUSTED if is_exhausted else SOLVED
    return Narrowed(search.x, search.fx, calls, calls, status)


def by_golden_section(
    cost: Callable[[Scalar], Scalar], around: Bracket, xtol: Scalar, maxiter: int
) -> Narrowed:
    """`left` and `right` lie between `a` and `c`, in that order, and one of them is new."""
    major = 0.61803399
    minor = 1 - major
    a, b, c = around.a, around.b, around.c
    is_right_new = abs(c - b) > abs(b - a)
    left, right = (b, b + minor * (c - b)) if is_right_new else (b - minor * (b - a), b)
    kept, nit = around.fb, 0
    while True:
        value = cost(right if is_right_new else left)
        at_left, at_right = (kept, value) if is_right_new else (value, kept)
        if nit >= maxiter or abs(c - a) <= xtol * (abs(left) + abs(right)):
            break
        is_right_new = at_right < at_left
        if is_right_new:
            a, left, right, kept = left, right, major * right + minor * c, at_right
        else:
            c, right, left, kept = right, left, major * left + minor * a, at_left
        nit += 1
    x, least = (left, at_left) if at_left < at_right else (right, at_right)
    return _outcome(x, least, nit, around.calls + 2 + nit, maxiter)
