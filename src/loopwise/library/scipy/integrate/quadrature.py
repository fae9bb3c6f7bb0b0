"""`quad`, and the multiple integrals that nest it. See `subdivision` for the algorithm."""

import operator
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.integrate import IntegrationWarning

from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import (
    Array,
    Scalar,
    derivative_order,
    held_constant,
    refuse_unless,
    stop_gradient,
    without_slopes,
)
from loopwise.library.registry import implements, require_defaults
from loopwise.library.scipy.arguments import as_arguments
from loopwise.library.scipy.integrate import subdivision
from loopwise.library.scipy.integrate.kronrod import points_per_interval
from loopwise.library.scipy.integrate.leibniz import change_of_integral
from loopwise.library.scipy.integrate.subdivision import Goal, Intervals

Function: TypeAlias = Callable[..., Any]

TOLERANCE = 1.49e-8


class Integral(NamedTuple):
    value: Scalar
    error: Scalar
    status: int
    evaluations: int
    intervals: Intervals
    change: Scalar
    """Zero, with the derivatives of `value`."""


def _edges(low: Scalar, high: Scalar, points: Any, limit: int) -> Array:
    if points is None:
        return np.array([low, high])
    if (low != high) & ((low == -np.inf) | (high == np.inf)):
        raise ValueError("Infinity inputs cannot be used with break points.")
    given = np.asarray(points, np.float64).ravel()
    inner = np.unique(given[(low < given) & (given < high)])
    if len(inner) >= limit:
        raise ValueError(
            f"Number of break points ({len(given)}) must be less than subinterval limit ({limit})"
        )
    return np.concatenate((np.array([low]), inner, np.array([high])))


def integrate(
    f: Function, again: Function, a: Scalar, b: Scalar, goal: Goal, points: Any
) -> Integral:
    """`again` is the same function as `f`, for the further calls that derivatives make."""
    goal = Goal(*stop_gradient((goal.epsabs, goal.epsrel)), operator.index(goal.limit))
    if (goal.epsabs <= 0) & (goal.epsrel < 50 * EPSILON):
        raise ValueError(
            "If 'epsabs'<=0, 'epsrel' must be greater than both 5e-29 and 50*(machine epsilon)."
        )
    if goal.limit < 1:
        raise ValueError("Invalid 'limit' argument. There must be at least one subinterval")
    a, b = np.float64(a), np.float64(b)
    is_reversed = stop_gradient(b) < stop_gradient(a)
    # With a second limit of NaN, SciPy integrates over no range.
    low, high = (b, a) if is_reversed else (a, b if b == b else a)
    edges = _edges(low, high, points, goal.limit)
    fixed = stop_gradient(edges)
    run = subdivision.subdivide(
        lambda x: np.float64(held_constant(f, float(x))), fixed, goal, points is not None
    )
    (value, error, status), change = run.conclude(), 0.0
    if derivative_order():
        change = float(change_of_integral(lambda x: again(float(x)), edges, value, goal))
        value = value + change
    trips = max(2 * run.intervals.count - (len(edges) - 1), 0)
    evaluations = trips * points_per_interval(fixed[0], fixed[-1])
    value = float(-value if is_reversed else value)
    return Integral(value, float(error), status, evaluations, run.intervals, change)


def _slopeless(x: Array, change: Scalar, what: str) -> Array:
    return without_slopes(x + change, what) if derivative_order() else x


def _complaint(status: int, limit: int) -> str:
    """Each starts as SciPy's does, so that the same filters match it."""
    if status == subdivision.AT_LIMIT:
        return f"The maximum number of subdivisions ({limit}) has been achieved."
    if status == subdivision.ROUNDOFF:
        return "The occurrence of roundoff error is detected, so the tolerance may not be met."
    if status == subdivision.BAD_POINT:
        return "Extremely bad integrand behavior occurs at some points of the range."
    if status == subdivision.NOT_SETTLING:
        return "The algorithm does not converge.  Roundoff error is detected in the extrapolation."
    return "The integral is probably divergent, or slowly convergent."


def _warn_of(status: int, limit: int) -> None:
    if status != subdivision.CONVERGED:
        warnings.warn(_complaint(status, limit), IntegrationWarning, stacklevel=2)


def _details(found: Integral, limit: int) -> dict[str, Any]:
    parts = found.intervals
    is_used = np.arange(limit) < parts.count
    columns = {
        "alist": parts.lows,
        "blist": parts.highs,
        "rlist": parts.areas,
        "elist": parts.errors,
    }
    details: dict[str, Any] = {"neval": found.evaluations, "last": parts.count}
    details["iord"] = np.argsort(np.where(is_used, -parts.errors, 1), stable=True).astype(np.int32)
    for key in tuple(columns):
        column = np.where(is_used, columns[key], 0)
        details[key] = _slopeless(column, found.change, f"infodict[{key!r}]")
    return details


@implements("scipy.integrate.quad")
def quad(
    func: Function,
    a: Scalar,
    b: Scalar,
    args: Any = (),
    full_output: int = 0,
    epsabs: Scalar = TOLERANCE,
    epsrel: Scalar = TOLERANCE,
    limit: int = 50,
    points: Any = None,
    weight: str | None = None,
    wvar: Any = None,
    wopts: Any = None,
    maxp1: int = 50,
    limlst: int = 50,
    complex_func: bool = False,
) -> tuple[Any, ...]:
    require_defaults("quad", weight=weight is None)
    if full_output:
        require_defaults(
            "quad(full_output=1)", points=points is None, complex_func=not complex_func
        )
    extra, goal = as_arguments(args), Goal(epsabs, epsrel, limit)

    def f(x: float) -> float:
        return float(func(x, *extra))

    if complex_func:
        refuse_unless(
            not b < a,
            "With `complex_func`, some versions of SciPy ignore that the limits are reversed.",
            "Exchange them, and negate the integral.",
        )
        options = {"epsabs": epsabs, "epsrel": epsrel, "limit": limit, "points": points}
        real = quad(lambda x: func(x, *extra).real, a, b, **options)
        imag = quad(lambda x: func(x, *extra).imag, a, b, **options)
        return complex(real[0], imag[0]), complex(real[1], imag[1])
    found = integrate(f, f, a, b, goal, points)
    error = _slopeless(found.error, found.change, "abserr")
    if not full_output:
        _warn_of(found.status, limit)
        return found.value, error
    details = _details(found, limit)
    if found.status == subdivision.CONVERGED:
        return found.value, error, details
    return found.value, error, details, _complaint(found.status, limit)


class _Tally:
    """The largest error at any level of a multiple integral, and the calls of its integrand."""

    def __init__(self) -> None:
        self.error, self.evaluations = 0.0, 0


def _options(
    epsabs: Scalar = TOLERANCE,
    epsrel: Scalar = TOLERANCE,
    limit: int = 50,
    points: Any = None,
    weight: str | None = None,
    wvar: Any = None,
    wopts: Any = None,
) -> tuple[Goal, Any]:
    require_defaults("nquad", weight=weight is None)
    return Goal(epsabs, epsrel, limit), points


def _nested(func: Function, levels: Any, args: Any, tally: _Tally | None, warns: bool) -> Integral:
    """Over the last of `levels`, each of which is a range and options. The others are inside."""
    span, options = (given(*args) if callable(given) else given for given in levels[-1])
    (a, b), (goal, points) = span, _options(**options)

    def inner(x: float, tally: _Tally | None) -> Scalar:
        if len(levels) == 1:
            return float(func(x, *args))
        return _nested(func, levels[:-1], (x, *args), tally, warns).value

    found = integrate(lambda x: inner(x, tally), lambda x: inner(x, None), a, b, goal, points)
    if tally is not None:
        tally.error = found.error if found.error > tally.error else tally.error
        tally.evaluations += found.evaluations if len(levels) == 1 else 0
        if warns:
            _warn_of(found.status, goal.limit)
    return found


@implements("scipy.integrate.nquad")
def nquad(
    func: Function, ranges: Any, args: Any = None, opts: Any = None, full_output: bool = False
) -> tuple[Any, ...]:
    opts, tally = {} if opts is None else opts, _Tally()
    levels = tuple(
        (ranges[k], opts if isinstance(opts, dict) else opts[k]) for k in tuple(range(len(ranges)))
    )
    found = _nested(func, levels, () if args is None else tuple(args), tally, not full_output)
    error = _slopeless(tally.error, found.change, "abserr")
    return (
        (found.value, error, {"neval": tally.evaluations}) if full_output else (found.value, error)
    )


def _limit(given: Any, *outer: Scalar) -> Scalar:
    return given(*outer) if callable(given) else given


@implements("scipy.integrate.dblquad")
def dblquad(
    func: Function,
    a: Scalar,
    b: Scalar,
    gfun: Any,
    hfun: Any,
    args: Any = (),
    epsabs: Scalar = TOLERANCE,
    epsrel: Scalar = TOLERANCE,
) -> tuple[Any, ...]:
    ranges = lambda x, *_: (_limit(gfun, x), _limit(hfun, x)), (a, b)
    return nquad(func, ranges, args, {"epsabs": epsabs, "epsrel": epsrel})


@implements("scipy.integrate.tplquad")
def tplquad(
    func: Function,
    a: Scalar,
    b: Scalar,
    gfun: Any,
    hfun: Any,
    qfun: Any,
    rfun: Any,
    args: Any = (),
    epsabs: Scalar = TOLERANCE,
    epsrel: Scalar = TOLERANCE,
) -> tuple[Any, ...]:
    ranges = (
        lambda y, x, *_: (_limit(qfun, x, y), _limit(rfun, x, y)),
        lambda x, *_: (_limit(gfun, x), _limit(hfun, x)),
        (a, b),
    )
    return nquad(func, ranges, args, {"epsabs": epsabs, "epsrel": epsrel})
