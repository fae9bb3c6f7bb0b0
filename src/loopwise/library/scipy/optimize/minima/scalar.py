"""`minimize_scalar`, and the older functions for each of its methods."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, OptimizeWarning

from loopwise.errors import UnsupportedError
from loopwise.library.intrinsics import (
    Scalar,
    derivative_order,
    held_constant,
    record,
    stop_gradient,
)
from loopwise.library.registry import implements, require_defaults
from loopwise.library.scipy.arguments import as_arguments
from loopwise.library.scipy.optimize.minima import downhill, sections
from loopwise.library.scipy.optimize.minima.arguments import (
    as_cost,
    method_name,
    warn_of_unknown,
)
from loopwise.library.scipy.optimize.minima.sections import EXHAUSTED, SOLVED, Narrowed
from loopwise.library.scipy.optimize.solution_slopes import at_minimum

Cost = Callable[[Scalar], Scalar]

_NO_BRACKET = 3
_BRENT_TOLERANCE = 1.48e-8
_GOLDEN_TOLERANCE = 2.0**-26
_NAN = "NaN result encountered."
_SUCCESS = (
    "\nOptimization terminated successfully;\n"
    "The returned value satisfies the termination criteria\n(using xtol = "
)
_FAILURES = "\nMaximum number of iterations exceeded", _NAN, downhill.NO_BRACKET
_BOUNDED_MESSAGES = "Solution found.", "Maximum number of function calls reached.", _NAN
_OUT_OF_CALLS = "\nMaximum number of function evaluations exceeded --- increase maxfun argument.\n"


def _cost_of(function: Callable[..., Any], args: Any) -> Cost:
    def cost(x: Scalar) -> Scalar:
        value = function(x, *args)
        if np.ndim(value):
            raise UnsupportedError(
                "A minimum in one variable cannot be compiled for a function that gives an array.",
                "Return a number: value.item()",
            )
        return as_cost(value)

    return cost


def _with_slopes(cost: Cost, found: Narrowed, start: Any, bounds: Any = None) -> Narrowed:
    if not derivative_order():
        return found
    x, least = at_minimum(
        lambda z: cost(z[0]),
        np.asarray(start, np.float64),
        np.array([found.x]),
        found.fun,
        found.status == SOLVED,
        bounds,
    )
    return Narrowed(x[0], least, found.nit, found.nfev, found.status)


def _best_of(points: downhill.Bracket) -> Narrowed:
    a, b, c, fa, fb, fc, calls = points
    x, least = (b, fb) if fb < fa else (a, fa)
    x, least = (c, fc) if fc < least else (x, least)
    if np.any(np.isnan(np.array([a, b, c, fa, fb, fc]))):
        x = least = np.float64(np.nan)
    return Narrowed(x, least, 0, calls, _NO_BRACKET)


def _unbounded(
    search: Callable[..., Narrowed],
    cost: Cost,
    points: Any,
    xtol: Scalar,
    maxiter: int,
    must_bracket: bool,
) -> Narrowed:
    if search is sections.by_brent and xtol < 0:
        raise ValueError(f"tolerance should be >= 0, got {xtol!r}")
    start = (0.0, 1.0) if points is None else points
    around = downhill.bracket_from(lambda x: held_constant(cost, x), stop_gradient(start))
    if must_bracket:
        downhill.require_valid(around)
    if downhill.is_valid(around):
        found = search(lambda x: held_constant(cost, x), around, stop_gradient(xtol), maxiter)
    else:
        found = _best_of(around)
    return _with_slopes(cost, found, start)


def _bounded(cost: Cost, bounds: Any, xatol: Scalar, maxfun: int, disp: Any) -> Narrowed:
    require_defaults("minimize_scalar", disp=disp < 3)
    if len(bounds) != 2:
        raise ValueError("bounds must have two elements.")
    if np.size(bounds[0]) != 1 or np.size(bounds[1]) != 1:
        raise ValueError("Optimization bounds must be finite scalars.")
    if np.ndim(bounds[0]) or np.ndim(bounds[1]):
        raise UnsupportedError(
            "A minimum in one variable cannot be compiled with arrays as its `bounds`.",
            "Pass numbers: bound.item()",
        )
    low, high = np.float64(bounds[0]), np.float64(bounds[1])
    if not (np.isfinite(low) and np.isfinite(high)):
        raise ValueError("Optimization bounds must be finite scalars.")
    if low > high:
        raise ValueError("The lower bound exceeds the upper bound.")
    found = sections.between_bounds(
        lambda x: held_constant(cost, x), *stop_gradient((low, high, xatol)), maxfun
    )
    if disp > 1 and found.status == SOLVED:
        print(_SUCCESS, xatol, ")")
    if disp > 0 and found.status != SOLVED:
        message = _OUT_OF_CALLS if found.status == EXHAUSTED else "\n" + _NAN
        warnings.warn(message, OptimizeWarning, stacklevel=3)
    return _with_slopes(cost, found, (low, high), (np.array([low]), np.array([high])))


def _bounded_result(
    cost: Cost, bounds: Any, /, xatol: Scalar = 1e-5, maxiter: int = 500, disp: Any = 0, **rest: Any
) -> Any:
    warn_of_unknown(rest)
    x, fun, nit, nfev, status = _bounded(cost, bounds, xatol, maxiter, 2 if disp is True else disp)
    return record(
        OptimizeResult,
        fun=fun,
        status=status,
        success=status == SOLVED,
        message=_BOUNDED_MESSAGES[status],
        x=x,
        nfev=nfev,
        nit=nit,
    )


def _unbounded_result(
    search: Callable[..., Narrowed],
    cost: Cost,
    points: Any,
    /,
    xtol: Scalar,
    maxiter: int,
    disp: Any = 0,
    **rest: Any,
) -> Any:
    warn_of_unknown(rest)
    x, fun, nit, nfev, status = _unbounded(search, cost, points, xtol, maxiter, False)
    message = f"{_SUCCESS}{xtol} )" if status == SOLVED else _FAILURES[status - 1]
    if disp and status == SOLVED:
        print(message)
    elif disp and status != _NO_BRACKET:
        warnings.warn(message, OptimizeWarning, stacklevel=3)
    return record(
        OptimizeResult, fun=fun, x=x, nit=nit, nfev=nfev, success=status == SOLVED, message=message
    )


@implements("scipy.optimize.minimize_scalar")
def minimize_scalar(
    fun: Callable[..., Any],
    bracket: Any = None,
    bounds: Any = None,
    args: Any = (),
    method: Any = None,
    tol: Scalar = None,
    options: dict[str, Any] | None = None,
) -> Any:
    if method is None:
        method = "brent" if bounds is None else "bounded"
    name = method_name("minimize_scalar", method, ("brent", "bounded", "golden"), ())
    cost, given = _cost_of(fun, as_arguments(args)), options or {}
    if name == "bounded":
        if tol is not None and "xatol" not in given:
            message = (
                "Method 'bounded' does not support relative tolerance in x; "
                "defaulting to absolute tolerance."
            )
            warnings.warn(message, RuntimeWarning, stacklevel=2)
            given = {**given, "xatol": tol}
        if bounds is None:
            raise ValueError("The `bounds` parameter is mandatory for method `bounded`.")
        return _bounded_result(cost, bounds, **given)
    if bounds is not None:
        raise ValueError(f"Use of `bounds` is incompatible with 'method={method}'.")
    if name == "brent":
        search, xtol, maxiter = sections.by_brent, _BRENT_TOLERANCE, 500
    else:
        search, xtol, maxiter = sections.by_golden_section, _GOLDEN_TOLERANCE, 5000
    settings = {"xtol": xtol if tol is None else tol, "maxiter": maxiter, **given}
    return _unbounded_result(search, cost, bracket, **settings)


@implements("scipy.optimize.fminbound")
def fminbound(
    func: Callable[..., Any],
    x1: Scalar,
    x2: Scalar,
    args: Any = (),
    xtol: Scalar = 1e-5,
    maxfun: int = 500,
    full_output: Any = 0,
    disp: Any = 1,
) -> Any:
    found = _bounded(_cost_of(func, args), (x1, x2), xtol, maxfun, disp)
    return (found.x, found.fun, found.status, found.nfev) if full_output else found.x


@implements("scipy.optimize.brent")
def brent(
    func: Callable[..., Any],
    args: Any = (),
    brack: Any = None,
    tol: Scalar = _BRENT_TOLERANCE,
    full_output: Any = 0,
    maxiter: int = 500,
) -> Any:
    found = _unbounded(sections.by_brent, _cost_of(func, args), brack, tol, maxiter, True)
    return (found.x, found.fun, found.nit, found.nfev) if full_output else found.x


@implements("scipy.optimize.golden")
def golden(
    func: Callable[..., Any],
    args: Any = (),
    brack: Any = None,
    tol: Scalar = _GOLDEN_TOLERANCE,
    full_output: Any = 0,
    maxiter: int = 5000,
) -> Any:
    found = _unbounded(sections.by_golden_section, _cost_of(func, args), brack, tol, maxiter, True)
    return (found.x, found.fun, found.nfev) if full_output else found.x


@implements("scipy.optimize.bracket")
def bracket(
    func: Callable[..., Any],
    xa: Scalar = 0.0,
    xb: Scalar = 1.0,
    args: Any = (),
    grow_limit: Scalar = 110.0,
    maxiter: int = 1000,
) -> tuple[Any, ...]:
    found = downhill.walk_downhill(_cost_of(func, args), xa, xb, grow_limit, maxiter)
    downhill.require_valid(found)
    return tuple(found)
