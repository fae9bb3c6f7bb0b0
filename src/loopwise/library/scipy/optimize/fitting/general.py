"""`least_squares`, and what `curve_fit` shares with it. The defaults are those since SciPy 1.16."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult

from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import (
    Array,
    Scalar,
    held_constant,
    record,
    static,
)
from loopwise.library.registry import implements, require_defaults
from loopwise.library.scipy.optimize.fitting import losses, marquardt, trust
from loopwise.library.scipy.optimize.fitting.box import box_of, contains, is_bounded
from loopwise.library.scipy.optimize.fitting.differences import (
    Columns,
    Residual,
    as_residuals,
    differences,
)
from loopwise.library.scipy.optimize.fitting.dogleg import Dogleg
from loopwise.library.scipy.optimize.fitting.reflective import Reflective
from loopwise.library.scipy.optimize.fitting.slopes import as_minimum
from loopwise.library.scipy.optimize.solution_slopes import slopeless

MESSAGES = (
    "The maximum number of function evaluations is exceeded.",
    "`gtol` termination condition is satisfied.",
    "`ftol` termination condition is satisfied.",
    "`xtol` termination condition is satisfied.",
    "Both `ftol` and `xtol` termination conditions are satisfied.",
)


class Solution(NamedTuple):
    x: Array
    """With its derivatives, which nothing in `found` has."""
    found: trust.Search
    active: Array
    residual: Residual
    columns: Columns
    loss: losses.Loss


def _tolerance(value: Scalar, name: str) -> Scalar:
    if value is None:
        return 0.0
    if value < EPSILON:
        warnings.warn(
            f"Setting `{name}` below the machine epsilon (2.22e-16) effectively disables the "
            "corresponding termination condition.",
            stacklevel=2,
        )
    return value


def _tolerances(method: str, ftol: Scalar, xtol: Scalar, gtol: Scalar) -> tuple[Scalar, ...]:
    ftol, xtol, gtol = _tolerance(ftol, "ftol"), _tolerance(xtol, "xtol"), _tolerance(gtol, "gtol")
    if method == "lm" and min(ftol, xtol, gtol) < EPSILON:
        raise ValueError(
            "All tolerances must be higher than machine epsilon (2.22e-16) for method 'lm'."
        )
    if max(ftol, xtol, gtol) < EPSILON:
        raise ValueError(
            "At least one of the tolerances must be higher than machine epsilon (2.22e-16)."
        )
    return ftol, xtol, gtol


def _units(x_scale: Any, method: str, n: int) -> Array:
    """None stands for "jac"."""
    if x_scale is None:
        return None if method == "lm" else np.ones(n)
    if isinstance(x_scale, str) and x_scale == "jac":
        return None
    units = np.array(np.nan if isinstance(x_scale, str) else x_scale, float)
    if not np.all((units > 0) & (units < np.inf)):
        raise ValueError("`x_scale` must be 'jac' or array_like with positive numbers.")
    if units.shape not in ((), (n,)):
        raise ValueError("Inconsistent shapes between `x_scale` and `x0`.")
    return np.full(n, units)


def _check_choices(method: str, jac: Any, loss: losses.Loss) -> None:
    if method not in ("trf", "dogbox", "lm"):
        raise ValueError("`method` must be 'trf', 'dogbox' or 'lm'.")
    if not callable(jac) and jac not in ("2-point", "3-point", "cs"):
        raise ValueError("`jac` must be '2-point', '3-point', 'cs' or callable.")
    if not callable(loss.kind) and loss.kind not in losses.NAMES:
        raise ValueError(
            "`loss` must be one of dict_keys(['linear', 'huber', 'soft_l1', 'cauchy', 'arctan']) "
            "or a callable."
        )
    if method == "lm" and not loss.is_linear():
        raise ValueError("method='lm' supports only 'linear' loss function.")


def _checked_start(x0: Array) -> Array:
    if np.iscomplexobj(x0):
        raise ValueError("`x0` must be real.")
    if np.ndim(x0) > 1:
        raise ValueError("`x0` must have at most 1 dimension.")
    return np.atleast_1d(np.array(x0, float))


def _check_box(box: Any, start: Array, method: str) -> None:
    if box is not None and method == "lm" and is_bounded(*box):
        raise ValueError("Method 'lm' doesn't support bounds.")
    if box is not None and np.any(box[0] >= box[1]):
        raise ValueError("Each lower bound must be strictly less than each upper bound.")
    if not contains((-np.inf, np.inf) if box is None else box, start):
        raise ValueError("Initial guess is outside of provided bounds")


def _by_marquardt(
    residual: Residual, columns: Columns, start: Array, asked: trust.Settings
) -> trust.Search:
    scales = None if asked.units is None else 1 / asked.units
    settings = marquardt.Settings(*asked[:4], 0, 100.0, scales)
    x, squares, count, linear, _, calls, jacobians, info = marquardt.descend(
        residual, columns, start, settings
    )
    if not squares < np.inf and not np.all(np.isfinite(residual(start))):
        raise ValueError("Residuals are not finite in the initial point.")
    if count < len(start):
        raise ValueError(
            "Method 'lm' doesn't work when the number of residuals is less than the number of "
            "variables."
        )
    status = 0 if info > 4 else info % 4 + 1
    return trust.Search(x, 0.5 * squares, count, linear, np.nan, calls, jacobians, status)


def solve(
    function: Callable[[Any], Any],
    x0: Array,
    jac: Any,
    bounds: Any,
    method: str,
    ftol: Scalar = 1e-8,
    xtol: Scalar = 1e-8,
    gtol: Scalar = 1e-8,
    x_scale: Any = None,
    loss: Any = "linear",
    f_scale: Scalar = 1.0,
    diff_step: Array = None,
    tr_solver: Any = None,
    tr_options: Any = None,
    jac_sparsity: Any = None,
    max_nfev: Any = None,
    verbose: int = 0,
    callback: Any = None,
    workers: Any = None,
) -> Solution:
    """With the options of `least_squares`, for a `function` that takes any sequence of numbers."""
    require_defaults(
        "least_squares",
        tr_solver=tr_solver is None or static(tr_solver) == "exact",
        tr_options=tr_options is None or len(tr_options) == 0,
        jac_sparsity=jac_sparsity is None,
        verbose=static(verbose) == 0,
        callback=callback is None,
        workers=workers is None,
    )
    method, jac = static(method), jac if callable(jac) else static(jac)
    penalty = losses.Loss(loss if callable(loss) else static(loss), f_scale)
    _check_choices(method, jac, penalty)
    if max_nfev is not None and max_nfev <= 0:
        raise ValueError("`max_nfev` must be None or positive integer.")
    start = _checked_start(x0)
    n = len(start)
    box = box_of(bounds, n)
    _check_box(box, start, method)
    most_calls = 100 * n if max_nfev is None else max_nfev
    units = _units(x_scale, method, n)
    ftol, xtol, gtol = _tolerances(method, ftol, xtol, gtol)
    settings = trust.Settings(ftol, xtol, gtol, most_calls, units)

    def residual(x: Any) -> Array:
        f = as_residuals(function(x))
        if f.ndim > 1:
            raise ValueError("`f0` passed has more than 1 dimension.")
        return f

    def given(x: Array, f: Array) -> Array:
        matrix = np.atleast_2d(np.array(jac(x.copy()), float))
        if matrix.shape != (len(f), n):
            raise ValueError(
                "The return value of `jac` has wrong shape: "
                f"expected {(len(f), n)}, actual {matrix.shape}."
            )
        return matrix.T.copy()

    columns = given if callable(jac) else differences(residual, jac, diff_step, box)
    if method == "lm":
        found = held_constant(_by_marquardt, residual, columns, start, settings)
        active = np.zeros(n, int)
    else:
        walls = (np.full(n, -np.inf), np.full(n, np.inf)) if box is None else box
        stepper = Reflective(box) if method == "trf" else Dogleg(walls)
        found = held_constant(
            trust.search, stepper, residual, columns, penalty, stepper.start(start), settings
        )
        active = stepper.active(found.x, settings.xtol)
    x = as_minimum(residual, penalty, box, start, found.x, found.linear, found.status > 0)
    return Solution(x, found, active, residual, columns, penalty)


@implements("scipy.optimize.least_squares")
def least_squares(
    fun: Callable[..., Any],
    x0: Array,
    jac: Any = "2-point",
    bounds: Any = None,
    method: str = "trf",
    ftol: Scalar = 1e-8,
    xtol: Scalar = 1e-8,
    gtol: Scalar = 1e-8,
    x_scale: Any = None,
    loss: Any = "linear",
    f_scale: Scalar = 1.0,
    diff_step: Array = None,
    tr_solver: Any = None,
    tr_options: Any = None,
    jac_sparsity: Any = None,
    max_nfev: Any = None,
    verbose: int = 0,
    args: Any = (),
    kwargs: Any = None,
    callback: Any = None,
    workers: Any = None,
) -> Any:
    named = {} if kwargs is None else kwargs
    x, found, active, residual, columns, penalty = solve(
        lambda x: fun(np.array(x), *args, **named),
        x0,
        (lambda x: jac(x, *args, **named)) if callable(jac) else jac,
        bounds,
        method,
        *(ftol, xtol, gtol, x_scale, loss, f_scale, diff_step),
        *(tr_solver, tr_options, jac_sparsity, max_nfev, verbose, callback, workers),
    )
    f = residual(x)
    slopes, weighted = penalty.weighted(columns(x, f), f)
    gradient = slopes @ weighted
    optimality = np.max(np.abs(gradient)) if method == "lm" else found.optimality
    return record(
        OptimizeResult,
        x=x,
        cost=penalty.cost(f),
        fun=f,
        jac=slopes.T,
        grad=gradient,
        optimality=slopeless(optimality, gradient, "OptimizeResult.optimality"),
        active_mask=active,
        nfev=found.calls,
        njev=None if method == "lm" and not callable(jac) else found.jacobians,
        status=found.status,
        message=MESSAGES[found.status],
        success=found.status > 0,
    )
