"""`curve_fit`: its data, its weights and the covariance of its parameters."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import OptimizeWarning

from loopwise.library.intrinsics import (
    Array,
    Scalar,
    derivative_order,
    is_static,
    jacobian,
    positional_count,
    refuse_unless,
    static,
    with_slopes_of,
)
from loopwise.library.registry import implements
from loopwise.library.scipy.arguments import require_finite
from loopwise.library.scipy.optimize.fitting import box, general
from loopwise.library.scipy.optimize.fitting.linear import reduced
from loopwise.library.scipy.optimize.fitting.minpack import minpack_fit

MINPACK_OPTIONS = ("col_deriv", "ftol", "xtol", "gtol", "maxfev", "epsfcn", "factor", "diag")


def _floats(values: Array, check_finite: bool) -> Array:
    values = np.asarray(values, float)
    if check_finite:
        require_finite(values)
    return values


def _without_nans(xdata: Array, ydata: Array, sigma: Array, policy: str) -> tuple[Array, ...]:
    if policy == "propagate":
        raise ValueError("`nan_policy='propagate'` is not supported by this function.")
    if policy not in ("raise", "omit"):
        raise ValueError("nan_policy must be one of {None, 'raise', 'omit'}")
    if policy == "raise":
        if np.any(np.isnan(xdata)) or np.any(np.isnan(ydata)):
            raise ValueError("The input contains nan values")
        return xdata, ydata, sigma
    kept = ~(np.any(np.isnan(xdata), axis=tuple(range(xdata.ndim - 1))) | np.isnan(ydata))
    if sigma is not None and sigma.ndim == 2:
        sigma = sigma[kept][:, kept]
    elif sigma is not None and not _is_single(sigma):
        sigma = sigma[kept]
    return xdata[..., kept], ydata[kept], sigma


def _is_single(sigma: Array) -> bool:
    return is_static(sigma.size) and sigma.size == 1


def _whitening(sigma: Array, count: int) -> Array:
    """What multiplies the residuals to make them independent and alike: a vector or a matrix."""
    if _is_single(sigma):
        return 1 / sigma.reshape(1)
    if sigma.ndim not in (1, 2) or sigma.shape != (count,) * sigma.ndim:
        raise ValueError("`sigma` has incorrect shape.")
    if sigma.ndim == 1:
        return 1 / sigma
    try:
        return np.linalg.inv(np.linalg.cholesky(_floats(sigma, True)))
    except np.linalg.LinAlgError as error:
        raise ValueError("`sigma` must be positive definite.") from error


def _default_start(f: Callable[..., Any], bounds: Any) -> Array:
    """Ones, except for an unknown with a bound: one past it, or midway between two."""
    n = positional_count(f) - 1
    if n < 1:
        raise ValueError("Unable to determine number of fit parameters.")
    if (walls := box.box_of(bounds, n)) is None:
        return np.ones(n)
    low, high = walls
    has_low, has_high = np.isfinite(low), np.isfinite(high)
    one_sided = np.where(has_low, low + 1, np.where(has_high, high - 1, 1.0))
    return np.where(has_low & has_high, 0.5 * (low + high), one_sided)


def _takes_minpack(method: Any, bounds: Any, full: bool) -> Scalar:
    """Two numbers that are not constants may well be infinite, so they compile both methods."""
    low, high = box.sides((-np.inf, np.inf) if bounds is None else bounds)
    bounded = box.is_bounded(low, high)
    if method is not None:
        if static(method) == "lm" and bounded:
            raise ValueError(
                "Method 'lm' only works for unconstrained problems. Use 'trf' or 'dogbox' instead."
            )
        return static(method) == "lm"
    if is_static(bounded) or (low.ndim == high.ndim == 0 and not full):
        return not bounded
    refuse_unless(
        bounded,
        "`curve_fit` chooses its method by its `bounds`, and these turn out to be all infinite.",
        "Leave `bounds` out, or pass `method`.",
    )
    return False


def _by_minpack(misfit: Any, p0: Array, jac: Any, full: bool, options: Any) -> tuple[Any, ...]:
    """The parameters, their unscaled covariance, the sum of squares, and the rest of the output."""
    for name in tuple(options):
        if name not in MINPACK_OPTIONS:
            raise TypeError(f"leastsq() got an unexpected keyword argument '{name}'")
    if isinstance(jac, str):
        raise TypeError("'str' object is not callable")
    fit = minpack_fit(misfit, p0, jac, "maxfev" not in options, **options)
    if not fit.succeeded():
        raise RuntimeError(f"Optimal parameters not found: {fit.complaint()}")
    covariance, squares = np.where(fit.is_regular(), fit.covariance(), np.nan), fit.descent.squares
    if derivative_order():
        f = fit.residual(fit.x)
        squares = with_slopes_of(squares, f @ f, np.True_)
    rest = (fit.details(), fit.message(), fit.descent.info) if full else ()
    return fit.x, covariance, squares, rest


def _by_trust_region(
    misfit: Any, p0: Array, jac: Any, bounds: Any, method: str, full: bool, options: Any
) -> tuple[Any, ...]:
    """As `_by_minpack`."""
    if "max_nfev" not in options:
        options = {"max_nfev" if k == "maxfev" else k: v for k, v in tuple(options.items())}
    x, found, _, residual, columns, loss = general.solve(
        misfit, p0, "2-point" if jac is None else jac, bounds, method, **options
    )
    if found.status == 0:
        raise RuntimeError(f"Optimal parameters not found: {general.MESSAGES[0]}")
    covariance, squares = found.linear.pseudo_covariance(found.rows), 2 * found.cost
    if derivative_order():
        f = residual(x)
        slopes = columns(x, f) if callable(jac) else jacobian(residual, x).T.copy()
        exact = reduced(*loss.weighted(slopes, f)).covariance()
        covariance = with_slopes_of(covariance, exact, np.True_)
        squares = with_slopes_of(squares, 2 * loss.cost(f), np.True_)
    if not full:
        return x, covariance, squares, ()
    details = {"nfev": found.calls, "fvec": residual(x)}
    return x, covariance, squares, (details, general.MESSAGES[found.status], found.status)


def _finished(covariance: Array, squares: Scalar, freedom: int, absolute: bool) -> Array:
    if np.any(np.isnan(covariance)) or not (absolute or freedom > 0):
        warnings.warn(
            "Covariance of the parameters could not be estimated", OptimizeWarning, stacklevel=2
        )
        return np.full(covariance.shape, np.inf)
    return covariance if absolute else covariance * (squares / freedom)


@implements("scipy.optimize.curve_fit")
def curve_fit(
    f: Callable[..., Any],
    xdata: Any,
    ydata: Array,
    p0: Array = None,
    sigma: Array = None,
    absolute_sigma: bool = False,
    check_finite: Any = None,
    bounds: Any = None,
    method: Any = None,
    jac: Any = None,
    *,
    full_output: bool = False,
    nan_policy: Any = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    start = _default_start(f, bounds) if p0 is None else np.atleast_1d(np.asarray(p0))
    full = static(full_output)
    takes_minpack = _takes_minpack(method, bounds, full)
    check_finite = nan_policy is None if check_finite is None else static(check_finite)
    ydata = _floats(ydata, check_finite)
    if isinstance(xdata, (list, tuple, np.ndarray)):
        xdata = _floats(xdata, check_finite)
    if ydata.size == 0:
        raise ValueError("`ydata` must not be empty!")
    sigma = None if sigma is None else np.asarray(sigma, float)
    if nan_policy is not None and not check_finite:
        xdata, ydata, sigma = _without_nans(np.asarray(xdata), ydata, sigma, static(nan_policy))
    weights = None if sigma is None else _whitening(sigma, ydata.size)
    if "args" in kwargs:
        raise ValueError("'args' is not a supported keyword argument.")

    def misfit(parameters: Any) -> Array:
        gaps = np.asarray(f(xdata, *parameters)) - ydata
        return gaps if weights is None else weights @ gaps if weights.ndim == 2 else weights * gaps

    def weighted_jac(parameters: Array) -> Array:
        matrix = np.asarray(jac(xdata, *parameters))
        if weights is None:
            return matrix
        return weights @ matrix if weights.ndim == 2 else weights[:, None] * matrix

    slopes = weighted_jac if callable(jac) else jac
    if takes_minpack:
        if 1 < ydata.size < start.size:
            raise TypeError(
                f"The number of func parameters={start.size} must not exceed the number of data "
                f"points={ydata.size}"
            )
        best, covariance, squares, rest = _by_minpack(misfit, start, slopes, full, kwargs)
    else:
        best, covariance, squares, rest = _by_trust_region(
            misfit, start, slopes, bounds, "trf" if method is None else method, full, kwargs
        )
    return best, _finished(covariance, squares, ydata.size - start.size, absolute_sigma), *rest
