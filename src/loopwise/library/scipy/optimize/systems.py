"""`fsolve` and `root`: the options, results and messages for systems of equations."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, leastsq

from loopwise.library.intrinsics import (
    Array,
    Scalar,
    held_constant,
    is_static,
    record,
    static,
    stop_gradient,
)
from loopwise.library.registry import implements, require_defaults
from loopwise.library.scipy.arguments import as_arguments
from loopwise.library.scipy.optimize import powell_hybrid
from loopwise.library.scipy.optimize.minima.arguments import (
    in_double_precision,
    method_name,
    warn_of_unknown,
)
from loopwise.library.scipy.optimize.powell_hybrid import OUT_OF_CALLS, SOLVED, TOO_PRECISE
from loopwise.library.scipy.optimize.solution_slopes import at_root, slopeless
from loopwise.library.scipy.optimize.steps import (
    minpack_steps,
)

_PROBES = 2
"""The calls with which SciPy learns the shape of the residual. It counts them."""

_OTHER_METHODS = (
    *("broyden1", "broyden2", "anderson", "linearmixing", "diagbroyden"),
    *("excitingmixing", "krylov", "df-sane"),
)
_SLOW = (
    "The iteration is not making good progress, as measured by the \n improvement from the last "
)
_TOO_PRECISE = " is too small, no further improvement in the approximate\n solution is possible."


def _message(status: int, xtol: Scalar, maxfev: int) -> str:
    if status == SOLVED:
        return "The solution converged."
    if status == OUT_OF_CALLS:
        return f"The number of calls to function has reached maxfev = {maxfev}."
    if status == TOO_PRECISE:
        return f"xtol={xtol:f}{_TOO_PRECISE}"
    if status == powell_hybrid.SLOW_JACOBIANS:
        return _SLOW + "five Jacobian evaluations."
    return _SLOW + "ten iterations."


def _shaped(value: Array, shape: tuple[int, ...], argument: str) -> Array:
    value = np.atleast_1d(in_double_precision(value, f"the value of `{argument}`"))
    if value.shape != shape and not (shape[0] == 1 and value.size == 1):
        raise TypeError(
            f"fsolve: there is a mismatch between the input and output shape of the '{argument}' "
            f"argument. Shape should be {shape} but it is {value.shape}."
        )
    return value.reshape(shape)


def _upper_triangle(matrix: Array) -> Array:
    """Row by row."""
    n = len(matrix)
    if is_static(n):
        return matrix[np.triu_indices(n)]
    return matrix[np.arange(n)[:, None] <= np.arange(n)]


def _by_hybrid(
    function: Callable[[Array], Any],
    derivative: Callable[[Array], Any] | None,
    x0: Array,
    /,
    col_deriv: Any = 0,
    xtol: Scalar = 1.49012e-8,
    maxfev: int = 0,
    band: Any = None,
    eps: Scalar = None,
    factor: Scalar = 100,
    diag: Array = None,
    **rest: Any,
) -> Any:
    require_defaults("fsolve", band=band is None)
    warn_of_unknown(rest)
    x0 = in_double_precision(x0, "`x0`").ravel()
    n = len(x0)

    def residual(x: Array) -> Array:
        return _shaped(function(x.copy()), (n,), "func")

    def jacobian(x: Array, misfit: Array) -> Array:
        if derivative is not None:
            matrix = stop_gradient(_shaped(derivative(x.copy()), (n, n), "fprime"))
            return matrix.T.copy() if col_deriv else matrix
        steps = minpack_steps(x, 0.0 if eps is None else eps)
        beside = np.zeros((n, n))
        for k in range(n):
            is_moved = np.arange(n) == k
            beside = np.where(is_moved, residual(np.where(is_moved, x + steps, x))[:, None], beside)
        return stop_gradient((beside - misfit[:, None]) / steps)

    scales = None if diag is None else np.array(diag, np.float64)
    if xtol < 0 or maxfev < 0 or factor <= 0 or (scales is not None and np.any(scales <= 0)):
        raise TypeError("Improper input parameters were entered.")
    calls_per_jacobian = n if derivative is None else 0
    maxfev = maxfev or (200 if derivative is None else 100) * (n + 1)
    found = powell_hybrid.hybrid(
        lambda x: held_constant(residual, x),
        lambda x, misfit: held_constant(jacobian, x, misfit),
        *stop_gradient((x0, scales, xtol, factor)),
        maxfev,
        calls_per_jacobian,
    )
    success = found.status == SOLVED
    x, misfit = at_root(residual, x0, found.x, found.misfit, success)
    counts = {"nfev": _PROBES + 1 + found.steps + calls_per_jacobian * found.jacobians}
    if derivative is not None:
        counts["njev"] = found.jacobians
    return record(
        OptimizeResult,
        x=x,
        success=success,
        status=found.status,
        method="hybr",
        **counts,
        fjac=slopeless(found.q_transposed, x, "infodict['fjac']"),
        r=slopeless(_upper_triangle(found.r), x, "infodict['r']"),
        qtf=slopeless(found.rotated_misfit, x, "infodict['qtf']"),
        fun=misfit,
        message=_message(found.status, xtol, maxfev),
    )


@implements("scipy.optimize.fsolve")
def fsolve(
    func: Callable[..., Any],
    x0: Array,
    args: Any = (),
    fprime: Any = None,
    full_output: Any = 0,
    col_deriv: Any = 0,
    xtol: Scalar = 1.49012e-8,
    maxfev: int = 0,
    band: Any = None,
    epsfcn: Scalar = None,
    factor: Scalar = 100,
    diag: Array = None,
) -> Any:
    args = as_arguments(args)
    found = _by_hybrid(
        lambda x: func(x, *args),
        None if fprime is None else lambda x: fprime(x, *args),
        x0,
        col_deriv=col_deriv,
        xtol=xtol,
        maxfev=maxfev,
        band=band,
        eps=epsfcn,
        factor=factor,
        diag=diag,
    )
    if full_output:
        details = {key: found[key] for key in ("nfev", "njev", "fjac", "r", "qtf") if key in found}
        return found.x, {**details, "fvec": found.fun}, found.status, found.message
    if not found.success:
        warnings.warn(found.message, RuntimeWarning, stacklevel=2)
    return found.x


def _by_marquardt(
    function: Callable[[Array], Any],
    derivative: Callable[[Array], Any] | None,
    x0: Array,
    /,
    col_deriv: Any = 0,
    xtol: Scalar = 1.49012e-8,
    ftol: Scalar = 1.49012e-8,
    gtol: Scalar = 0.0,
    maxiter: int = 0,
    eps: Scalar = 0.0,
    factor: Scalar = 100,
    diag: Array = None,
    **rest: Any,
) -> Any:
    warn_of_unknown(rest)
    x, covariance, details, message, status = leastsq(
        function, x0, (), derivative, True, col_deriv, ftol, xtol, gtol, maxiter, eps, factor, diag
    )
    return record(
        OptimizeResult,
        x=x,
        message=message,
        status=status,
        success=1 <= status <= 4,
        cov_x=covariance,
        fun=details["fvec"],
        method="lm",
        nfev=_PROBES + details["nfev"],
        **{key: details[key] for key in ("njev", "fjac", "ipvt", "qtf") if key in details},
    )


@implements("scipy.optimize.root")
def root(
    fun: Callable[..., Any],
    x0: Array,
    args: Any = (),
    method: Any = "hybr",
    jac: Any = None,
    tol: Scalar = None,
    callback: Any = None,
    options: dict[str, Any] | None = None,
) -> Any:
    name = method_name("root", method, ("hybr", "lm"), _OTHER_METHODS)
    if callback is not None:
        warnings.warn(f"Method {method} does not accept callback.", RuntimeWarning, stacklevel=2)
    args, given = as_arguments(args), options or {}
    is_paired = not callable(jac) and bool(static(jac))

    def function(x: Array) -> Any:
        return fun(x, *args)[0] if is_paired else fun(x, *args)

    def derivative(x: Array) -> Any:
        return fun(x, *args)[1] if is_paired else jac(x, *args)

    settings = given if tol is None else {"xtol": tol, **given}
    solve: Callable[..., Any] = _by_hybrid if name == "hybr" else _by_marquardt
    return solve(function, derivative if is_paired or callable(jac) else None, x0, **settings)
