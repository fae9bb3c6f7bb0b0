"""`leastsq`, and what `curve_fit` shares with it."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.intrinsics import (
    Array,
    Scalar,
    derivative_order,
    held_constant,
    jacobian,
    static,
    stop_gradient,
    with_slopes_of,
)
from loopwise.library.linalg.norms import length
from loopwise.library.registry import implements
from loopwise.library.scipy.arguments import as_arguments
from loopwise.library.scipy.optimize.fitting.differences import (
    Columns,
    Residual,
    as_residuals,
    minpack_differences,
)
from loopwise.library.scipy.optimize.fitting.linear import reduced
from loopwise.library.scipy.optimize.fitting.losses import SQUARES
from loopwise.library.scipy.optimize.fitting.marquardt import Descent, Settings, descend
from loopwise.library.scipy.optimize.fitting.slopes import as_minimum
from loopwise.library.scipy.optimize.solution_slopes import slopeless


class Fit(NamedTuple):
    x: Array
    """With its derivatives, which nothing in `descent` has."""
    descent: Descent
    settings: Settings
    residual: Residual
    columns: Columns

    def succeeded(self) -> Scalar:
        return self.descent.info <= 4

    def covariance(self) -> Array:
        """`inv(J.T @ J)`. It has the value from before the last step, and the slopes at `x`."""
        covariance = self.descent.linear.covariance()
        if not derivative_order():
            return covariance
        f = self.residual(self.x)
        is_given = self.settings.calls_per_jacobian == 0
        columns = self.columns(self.x, f) if is_given else jacobian(self.residual, self.x).T.copy()
        return with_slopes_of(covariance, reduced(columns, f).covariance(), np.True_)

    def is_regular(self) -> Scalar:
        return np.all(self.descent.linear.weights != 0)

    def complaint(self) -> str:
        """The message of a fit that has not succeeded."""
        info, settings = self.descent.info, self.settings
        if info == 5:
            return f"Number of calls to function has reached maxfev = {settings.most_calls}."
        if info == 6:
            return (
                f"ftol={settings.ftol:f} is too small, no further reduction in the sum of squares\n"
                "  is possible."
            )
        if info == 7:
            return (
                f"xtol={settings.xtol:f} is too small, no further improvement in the approximate\n"
                "  solution is possible."
            )
        return (
            f"gtol={settings.gtol:f} is too small, func(x) is orthogonal to the columns of\n"
            "  the Jacobian to machine precision."
        )

    def message(self) -> str:
        info, settings = self.descent.info, self.settings
        flat = (
            "Both actual and predicted relative reductions in the sum of squares\n"
            f"  are at most {settings.ftol:f}"
        )
        still = "relative error between two consecutive iterates is at"
        if info == 1:
            return flat
        if info == 2:
            return f"The {still} most {settings.xtol:f}"
        if info == 3:
            return f"{flat} and the {still} \n  most {settings.xtol:f}"
        if info == 4:
            return (
                "The cosine of the angle between func(x) and any column of the\n"
                f"  Jacobian is at most {settings.gtol:f} in absolute value"
            )
        return self.complaint()

    def details(self) -> dict[str, Any]:
        """SciPy's `infodict`."""
        base = self.descent.base
        f = self.residual(base)
        fjac, ipvt, qtf = _pivoted_factors(*stop_gradient((self.columns(base, f), f)))
        fvec = self.residual(self.x).astype(np.float64)
        moving = np.append(fvec, self.x)
        fjac = slopeless(fjac, moving, "infodict['fjac']")
        qtf = slopeless(qtf, moving, "infodict['qtf']")
        details = {"fvec": fvec, "nfev": self.descent.calls}
        if self.settings.calls_per_jacobian == 0:
            details["njev"] = self.descent.jacobians
        return {**details, "fjac": fjac, "ipvt": ipvt, "qtf": qtf}


def _pivoted_factors(columns: Array, f: Array) -> tuple[Array, Array, Array]:
    """Householder's QR as MINPACK leaves it: R above the normals, the columns' order, `Q.T @ f`."""
    n, rows, f = len(columns), np.arange(len(f)), f.astype(np.float64)
    order = np.arange(n, dtype=np.int32)
    for k in range(n):
        tails = np.where(rows >= k, columns, 0.0)
        pivot = np.argmax(np.where(np.arange(n) >= k, np.sum(tails * tails, axis=1), -1.0))
        columns[k], columns[pivot] = columns[pivot].copy(), columns[k].copy()
        order[k], order[pivot] = order[pivot], order[k]
        size = np.copysign(length(tails[pivot]), tails[pivot, k])
        if size != 0:
            normal, column = tails[pivot] / size + (rows == k), columns[k].copy()
            shares = np.where(np.arange(n) > k, columns @ normal / normal[k], 0.0)
            columns -= shares[:, None] * normal
            columns[k] = np.where(rows < k, column, np.where(rows == k, -size, normal))
            f -= f @ normal / normal[k] * normal
    return columns, order, f[:n]


def minpack_fit(
    function: Callable[[Any], Any],
    x0: Array,
    slopes: Callable[[Array], Any] | None,
    may_restart: bool,
    col_deriv: bool = False,
    ftol: Scalar = 1.49012e-8,
    xtol: Scalar = 1.49012e-8,
    gtol: Scalar = 0.0,
    maxfev: int = 0,
    epsfcn: Scalar = None,
    factor: Scalar = 100,
    diag: Array = None,
) -> Fit:
    """With the options of `leastsq`, for a `function` that takes any sequence of numbers."""
    start = np.asarray(x0).astype(np.float64).ravel()
    n = len(start)

    def residual(x: Any) -> Array:
        f = as_residuals(function(x))
        if f.ndim > 1:
            raise UnsupportedError(
                "The residuals of a fit have more than one axis.", "Flatten them with `.ravel()`."
            )
        if len(f) < n:
            raise TypeError(
                f"Improper input: func input vector length N={n} must not exceed func output "
                f"vector length M={len(f)}"
            )
        return f

    def given(x: Array, f: Array) -> Array:
        assert slopes is not None
        matrix = np.array(slopes(x.copy()), float)
        if matrix.ndim < 2 and n == 1:
            return matrix.reshape(1, len(f))
        columns = matrix if static(col_deriv) else matrix.T.copy()
        if columns.shape != (n, len(f)):
            raise TypeError(
                "leastsq: there is a mismatch between the input and output shape of the 'Dfun' "
                "argument."
            )
        return columns

    scales = None if diag is None else np.array(diag, float)
    is_proper = (n > 0) & (ftol >= 0) & (xtol >= 0) & (gtol >= 0) & (maxfev >= 0) & (factor > 0)
    if not (is_proper and (scales is None or np.all(scales > 0))):
        raise TypeError("Improper input parameters.")
    columns = minpack_differences(residual, epsfcn) if slopes is None else given
    most_calls = maxfev if maxfev != 0 else (200 if slopes is None else 100) * (n + 1)
    each = n if slopes is None else 0
    settings = Settings(ftol, xtol, gtol, most_calls, each, factor, scales, may_restart)
    descent = held_constant(descend, residual, columns, start, settings)
    x = as_minimum(residual, SQUARES, None, start, descent.x, descent.linear, descent.info != 5)
    return Fit(x, descent, settings, residual, columns)


@implements("scipy.optimize.leastsq")
def leastsq(
    func: Callable[..., Any],
    x0: Array,
    args: Any = (),
    Dfun: Any = None,
    full_output: bool = False,
    col_deriv: bool = False,
    ftol: Scalar = 1.49012e-8,
    xtol: Scalar = 1.49012e-8,
    gtol: Scalar = 0.0,
    maxfev: int = 0,
    epsfcn: Scalar = None,
    factor: Scalar = 100,
    diag: Array = None,
) -> tuple[Any, ...]:
    extra = as_arguments(args)
    slopes = None if Dfun is None else lambda x: Dfun(x, *extra)
    options = col_deriv, ftol, xtol, gtol, maxfev, epsfcn, factor, diag
    fit = minpack_fit(lambda x: func(np.array(x), *extra), x0, slopes, False, *options)
    if static(full_output):
        covariance = fit.covariance() if fit.succeeded() & fit.is_regular() else None
        return fit.x, covariance, fit.details(), fit.message(), fit.descent.info
    if not fit.succeeded():
        warnings.warn(fit.complaint(), RuntimeWarning, stacklevel=2)
    return fit.x, fit.descent.info
