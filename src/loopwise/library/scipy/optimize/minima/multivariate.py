"""`minimize` and `fmin`: the options, results and messages of each method."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, OptimizeWarning

from loopwise.library.intrinsics import Array, Scalar, record, static, stop_gradient
from loopwise.library.registry import implements, require_defaults
from loopwise.library.scipy.arguments import as_arguments
from loopwise.library.scipy.optimize.minima import bfgs, lbfgsb, nelder_mead
from loopwise.library.scipy.optimize.minima.arguments import (
    in_double_precision,
    method_name,
    read_bounds,
    warn_of_unknown,
)
from loopwise.library.scipy.optimize.minima.limited_memory import InverseHessian
from loopwise.library.scipy.optimize.minima.objective import Objective
from loopwise.library.scipy.optimize.solution_slopes import at_minimum, slopeless
from loopwise.library.scipy.optimize.steps import FORWARD_STEP

Limits = tuple[Array, Array] | None

_METHODS = "bfgs", "l-bfgs-b", "nelder-mead"
_OTHER_METHODS = (
    *("powell", "cg", "newton-cg", "tnc", "cobyla", "cobyqa", "slsqp", "dogleg"),
    *("trust-constr", "trust-ncg", "trust-exact", "trust-krylov"),
)
_SUCCESS = "Optimization terminated successfully."
_OUT_OF_ITERATIONS = "Maximum number of iterations has been exceeded."
_ALL_FIXED = "All independent variables were fixed by bounds."
_SIMPLEX_MESSAGES = (
    _SUCCESS,
    "Maximum number of function evaluations has been exceeded.",
    _OUT_OF_ITERATIONS,
)
_BFGS_MESSAGES = (
    _SUCCESS,
    _OUT_OF_ITERATIONS,
    "Desired error not necessarily achieved due to precision loss.",
    "NaN result encountered.",
)
_LBFGSB_MESSAGES = (
    "CONVERGENCE: NORM OF PROJECTED GRADIENT <= PGTOL",
    "CONVERGENCE: RELATIVE REDUCTION OF F <= FACTR*EPSMCH",
    "STOP: TOTAL NO. OF ITERATIONS REACHED LIMIT",
    "STOP: TOTAL NO. OF F,G EVALUATIONS EXCEEDS LIMIT",
    "ABNORMAL: ",
)


def _print_summary(value: Scalar, nit: int, nfev: int) -> None:
    print(f"         Current function value: {value:f}")
    print(f"         Iterations: {nit:d}")
    print(f"         Function evaluations: {nfev:d}")


def _first_simplex(x0: Array, bounds: Limits, given: Array) -> Array:
    if bounds is not None:
        if np.any((x0 < bounds[0]) | (x0 > bounds[1])):
            message = "Initial guess is not within the specified bounds"
            warnings.warn(message, OptimizeWarning, stacklevel=4)
        x0 = np.clip(x0, *bounds)
    if given is None:
        return nelder_mead.simplex_around(x0)
    points = np.atleast_2d(np.array(given, np.float64))
    if points.ndim != 2 or points.shape[0] != points.shape[1] + 1:
        raise ValueError("`initial_simplex` should be an array of shape (N+1,N)")
    if points.shape[1] != len(x0):
        raise ValueError("Size of `initial_simplex` is not consistent with `x0`")
    return points


def _by_simplex(
    objective: Objective,
    x0: Array,
    bounds: Limits,
    /,
    maxiter: Scalar = None,
    maxfev: Scalar = None,
    disp: Any = False,
    return_all: Any = False,
    initial_simplex: Array = None,
    xatol: Scalar = 1e-4,
    fatol: Scalar = 1e-4,
    adaptive: Any = False,
    **rest: Any,
) -> Any:
    require_defaults("minimize", return_all=not return_all)
    warn_of_unknown(rest)
    # A finite limit of one kind lifts the default of the other.
    given, usual = maxfev if maxiter is None else maxiter, 200.0 * len(x0)
    other = usual if given is None or given == np.inf else np.inf
    start = _first_simplex(x0, bounds, initial_simplex)
    points, values, nit, nfev, status = nelder_mead.nelder_mead(
        objective.constant_cost,
        *stop_gradient((start, bounds, xatol, fatol)),
        other if maxiter is None else maxiter,
        other if maxfev is None else maxfev,
        adaptive,
    )
    success, message = status == nelder_mead.SOLVED, _SIMPLEX_MESSAGES[status]
    if disp and success:
        print(_SUCCESS)
        _print_summary(values[0], nit, nfev)
    elif disp:
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    best = points[0].copy()
    x, fun = at_minimum(objective.cost, start.ravel(), best, np.min(values), success, bounds)
    what = "OptimizeResult.final_simplex"
    return record(
        OptimizeResult,
        fun=fun,
        nit=nit,
        nfev=nfev,
        status=status,
        success=success,
        message=message,
        x=x,
        final_simplex=(slopeless(points, fun, what), slopeless(values, fun, what)),
    )


def _first_inverse(given: Array, size: int) -> Array:
    if given is None:
        return np.eye(size)
    inverse = np.array(given, np.float64)
    if not (np.array_equal(inverse, inverse.T) and np.all(np.linalg.eigvalsh(inverse) > 0)):
        raise ValueError("'hess_inv0' matrix isn't positive definite.")
    return inverse


def _by_bfgs(
    objective: Objective,
    x0: Array,
    /,
    gtol: Scalar = 1e-5,
    norm: Scalar = np.inf,
    eps: Array = FORWARD_STEP,
    maxiter: int | None = None,
    disp: Any = False,
    return_all: Any = False,
    finite_diff_rel_step: Array = None,
    xrtol: Scalar = 0,
    c1: Scalar = 1e-4,
    c2: Scalar = 0.9,
    hess_inv0: Array = None,
    workers: Any = None,
    **rest: Any,
) -> Any:
    require_defaults("minimize", return_all=not return_all, workers=workers is None)
    warn_of_unknown(rest)
    if not 0 < c1 < c2 < 1:
        raise ValueError("'c1' and 'c2' do not satisfy'0 < c1 < c2 < 1'.")
    found = bfgs.bfgs(
        objective.with_gradient(eps, finite_diff_rel_step, None),
        stop_gradient(x0),
        _first_inverse(stop_gradient(hess_inv0), len(x0)),
        gtol,
        static(norm),
        xrtol,
        200 * len(x0) if maxiter is None else maxiter,
        *stop_gradient((c1, c2)),
    )
    success, message = found.status == bfgs.SOLVED, _BFGS_MESSAGES[found.status]
    nfev = found.points * objective.calls_per_point(len(x0))
    if disp:
        if success:
            print(_SUCCESS)
        else:
            warnings.warn(message, OptimizeWarning, stacklevel=3)
        _print_summary(found.value, found.nit, nfev)
        print(f"         Gradient evaluations: {found.points:d}")
    x, fun = at_minimum(objective.cost, x0, found.x, found.value, success)
    return record(
        OptimizeResult,
        fun=fun,
        jac=slopeless(found.gradient, fun, "OptimizeResult.jac"),
        hess_inv=slopeless(found.inverse_hessian, fun, "OptimizeResult.hess_inv"),
        nfev=nfev,
        njev=found.points,
        status=found.status,
        success=success,
        message=message,
        x=x,
        nit=found.nit,
    )


def _by_lbfgsb(
    objective: Objective,
    x0: Array,
    bounds: Limits,
    /,
    disp: Any = None,
    maxcor: int = 10,
    ftol: Scalar = 2.220446049250313e-9,
    gtol: Scalar = 1e-5,
    eps: Array = 1e-8,
    maxfun: int = 15000,
    maxiter: int = 15000,
    iprint: int = -1,
    maxls: int = 20,
    finite_diff_rel_step: Array = None,
    workers: Any = None,
    **rest: Any,
) -> Any:
    require_defaults("minimize", workers=workers is None)
    if disp or iprint >= 0:  # Since SciPy 1.15, they print nothing.
        message = "The `disp` and `iprint` options of the L-BFGS-B solver are deprecated."
        warnings.warn(message, DeprecationWarning, stacklevel=3)
    warn_of_unknown(rest)
    if not maxls > 0:
        raise ValueError("maxls must be positive.")
    limits = stop_gradient(bounds)
    is_unknown = np.full(len(x0), False)  # No difference can be taken in a fixed variable.
    if limits is not None and objective.is_differenced:
        is_unknown = limits[0] == limits[1]
    calls = objective.calls_per_point(len(x0) - int(np.sum(is_unknown)))
    found = lbfgsb.lbfgsb(
        objective.with_gradient(eps, finite_diff_rel_step, limits),
        stop_gradient(x0),
        limits,
        static(maxcor),
        ftol,
        gtol,
        maxiter,
        maxfun / calls,
        maxls,
    )
    success = found.reason <= lbfgsb.LEVELLED_OFF
    x, fun = at_minimum(objective.cost, x0, found.x, found.value, success, bounds)
    is_all_fixed = limits is not None and np.all(limits[0] == limits[1])
    pairs, what = found.inverse_hessian, "OptimizeResult.hess_inv"
    return record(
        OptimizeResult,
        fun=fun,
        jac=slopeless(np.where(is_unknown, np.nan, found.gradient), fun, "OptimizeResult.jac"),
        nfev=found.points * calls,
        njev=found.points,
        nit=found.nit,
        status=0 if success else 2 if found.reason == lbfgsb.ABNORMAL else 1,
        message=_ALL_FIXED if is_all_fixed else _LBFGSB_MESSAGES[found.reason],
        x=x,
        success=success,
        hess_inv=InverseHessian(
            slopeless(pairs.steps, fun, what), slopeless(pairs.changes, fun, what)
        ),
    )


def _warn_if(is_given: bool, method: str, complaint: str) -> None:
    if is_given:
        warnings.warn(f"Method {method} {complaint}.", RuntimeWarning, stacklevel=3)


@implements("scipy.optimize.minimize")
def minimize(
    fun: Callable[..., Any],
    x0: Array,
    args: Any = (),
    method: Any = None,
    jac: Any = None,
    hess: Any = None,
    hessp: Any = None,
    bounds: Any = None,
    constraints: Any = (),
    tol: Scalar = None,
    callback: Any = None,
    options: dict[str, Any] | None = None,
) -> Any:
    is_empty = isinstance(constraints, tuple | list) and len(constraints) == 0
    is_unconstrained = constraints is None or is_empty
    require_defaults("minimize", constraints=is_unconstrained, callback=callback is None)
    x0 = np.atleast_1d(in_double_precision(x0, "`x0`"))
    if x0.ndim != 1:
        raise ValueError("'x0' must only have one dimension.")
    if method is None:
        method = "BFGS" if bounds is None else "L-BFGS-B"
    name = method_name("minimize", method, _METHODS, _OTHER_METHODS)
    objective, given = Objective(fun, as_arguments(args), jac), options or {}
    has_jac = objective.jac is not None
    _warn_if(name == "nelder-mead" and has_jac, method, "does not use gradient information (jac)")
    _warn_if(hess is not None, method, "does not use Hessian information (hess)")
    _warn_if(hessp is not None, method, "does not use Hessian-vector product information (hessp)")
    if name == "bfgs":
        _warn_if(bounds is not None, method, "cannot handle bounds")
        return _by_bfgs(objective, x0, **(given if tol is None else {"gtol": tol, **given}))
    limits = None if bounds is None else read_bounds(bounds, len(x0))
    if name == "l-bfgs-b":
        settings = given if tol is None else {"ftol": tol, "gtol": tol, **given}
        return _by_lbfgsb(objective, x0, limits, **settings)
    settings = given if tol is None else {"xatol": tol, "fatol": tol, **given}
    return _by_simplex(objective, x0, limits, **settings)


@implements("scipy.optimize.fmin")
def fmin(
    func: Callable[..., Any],
    x0: Array,
    args: Any = (),
    xtol: Scalar = 1e-4,
    ftol: Scalar = 1e-4,
    maxiter: Scalar = None,
    maxfun: Scalar = None,
    full_output: Any = 0,
    disp: Any = 1,
    retall: Any = 0,
    callback: Any = None,
    initial_simplex: Array = None,
) -> Any:
    require_defaults("fmin", retall=not retall, callback=callback is None)
    found = _by_simplex(
        Objective(func, tuple(args), None),
        in_double_precision(x0, "`x0`").ravel(),
        None,
        maxiter=maxiter,
        maxfev=maxfun,
        disp=disp,
        initial_simplex=initial_simplex,
        xatol=xtol,
        fatol=ftol,
    )
    return (found.x, found.fun, found.nit, found.nfev, found.status) if full_output else found.x
