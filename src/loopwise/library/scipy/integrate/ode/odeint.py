"""`odeint`, which has LSODA's tolerances and not its steps."""

import warnings
from typing import Any

import numpy as np
from scipy.integrate import ODEintWarning

from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import Array, Scalar, static, stop_gradient
from loopwise.library.registry import implements, require_defaults
from loopwise.library.scipy.integrate.ode.problem import Problem, as_state
from loopwise.library.scipy.integrate.ode.stepping import Integration, Samples, Step
from loopwise.library.scipy.integrate.ode.switching import EVIDENCE, Switching

TOLERANCE = 1.49012e-8
STEPS = 500
"""What LSODA allows between two of the times, unless `mxstep` says otherwise."""
LENIENCE = 20
"""So many times more are allowed here, so that the other method is never the cause of a failure."""

_SUCCEEDED = "Integration successful."
_FAILED = "Excess work done on this call (perhaps wrong Dfun type)."


@implements("scipy.integrate.odeint")
def odeint(
    func: Any,
    y0: Array,
    t: Array,
    args: tuple[Any, ...] = (),
    Dfun: Any = None,
    col_deriv: bool = False,
    full_output: bool = False,
    ml: int | None = None,
    mu: int | None = None,
    rtol: Array = None,
    atol: Array = None,
    tcrit: Array = None,
    h0: Scalar = 0.0,
    hmax: Scalar = 0.0,
    hmin: Scalar = 0.0,
    ixpr: int = 0,
    mxstep: int = 0,
    mxhnil: int = 0,
    mxordn: int = 12,
    mxords: int = 5,
    printmessg: bool = False,
    tfirst: bool = False,
) -> Any:
    require_defaults(
        "odeint",
        ml=ml is None,
        mu=mu is None,
        hmin=not static(hmin),
        ixpr=not static(ixpr),
        printmessg=not static(printmessg),
        mxhnil=not static(mxhnil),
        mxordn=static(mxordn) == 12,
        mxords=static(mxords) == 5,
    )
    tfirst, col_deriv = static((tfirst, col_deriv))
    times, y0 = _checked(np.array(t, float), as_state(y0), args)

    def call(function: Any, t: Scalar, y: Array) -> Array:
        t, y = float(t), y.copy()
        return np.asarray(function(t, y, *args) if tfirst else function(y, t, *args), float)

    def slope(t: Scalar, y: Array) -> Array:
        found = call(func, t, y)
        if found.ndim > 1:
            raise RuntimeError(
                f"The array return by func must be one-dimensional, but got ndim={found.ndim}."
            )
        if found.size != len(y):
            raise RuntimeError(
                f"The size of the array returned by func ({found.size}) does not match the size "
                f"of y0 ({len(y)})."
            )
        return found

    def jacobian(t: Scalar, y: Array) -> Array:
        found = np.atleast_2d(call(Dfun, t, y))
        return found.T if col_deriv else found

    rtol, atol = [np.asarray(TOLERANCE if x is None else x, float) for x in (rtol, atol)]
    problem = Problem(
        slope,
        None if Dfun is None else jacobian,
        times[0],
        times[-1],
        y0,
        stop_gradient(np.maximum(rtol, 100 * EPSILON)),
        stop_gradient(atol),
        abs(h0) if static(h0) else None,
        np.float64(hmax if hmax > 0 else np.inf),
        interpolates=True,
        breaks=None if tcrit is None else np.asarray(tcrit, float).ravel(),
    )
    return _run(problem, times, LENIENCE * (mxstep if mxstep > 0 else STEPS), static(full_output))


def _checked(times: Array, y0: Array, args: object) -> tuple[Array, Array]:
    if not isinstance(args, tuple):
        raise TypeError("Extra arguments must be in a tuple.")
    if y0.ndim > 1:
        raise ValueError("Initial condition y0 must be one-dimensional.")
    if y0.dtype.kind == "c":
        raise TypeError(
            "Cannot cast array data from dtype('complex128') to dtype('float64') according to the "
            "rule 'safe'"
        )
    gaps = np.diff(stop_gradient(times))
    if not (np.all(gaps >= 0) or np.all(gaps <= 0)):
        raise ValueError(
            "The values in t must be monotonically increasing or monotonically decreasing; "
            "repeated values are allowed."
        )
    if times.ndim > 1:
        raise ValueError("Output times t must be one-dimensional.")
    return times, np.atleast_1d(y0)


class _Log:
    """For `full_output`: the state of the method as it passed each of the times after the first."""

    def __init__(self, method: Switching, count: int) -> None:
        self.method, self.steps, self.switched_at = method, 0, np.float64(0)
        self.times, self.counts = np.zeros((3, count)), np.zeros((4, count), np.int32)

    def add(self, step: Step, first: int, stop: int) -> None:
        method, (start, end) = self.method, stop_gradient((step.start, step.end))
        is_stiff, self.steps = method.evidence >= EVIDENCE, self.steps + 1
        self.switched_at = end if is_stiff and self.switched_at == 0 else self.switched_at
        for k in range(first, stop):
            self.times[:, k] = end - start, end, self.switched_at
            self.counts[:, k] = self.steps, method.evaluations, method.jacobians, 1 + is_stiff

    def details(self, has_failed: Any) -> dict[str, Any]:
        n, times, counts = len(self.method.problem.initial), self.times[:, 1:], self.counts[:, 1:]
        return {
            "hu": times[0],
            "tcur": times[1],
            "tolsf": np.zeros_like(times[0]),
            "tsw": times[2],
            "nst": counts[0],
            "nfe": counts[1],
            "nje": counts[2],
            "nqu": np.full_like(counts[0], 5),
            "imxer": -1,
            "lenrw": max(20 + 16 * n, 22 + 9 * n + n * n),
            "leniw": 20 + n,
            "mused": counts[3],
            "message": _FAILED if has_failed else _SUCCEEDED,
        }


def _run(problem: Problem, times: Array, patience: int, is_full: bool) -> Any:
    samples, method = Samples(times, problem.initial, problem.direction), Switching(problem)
    integration, log, waited = Integration(method), _Log(method, len(times)), 0
    for step in integration.steps():
        before = samples.count
        samples.take(step, step.end)
        if is_full:
            log.add(step, before, samples.count)
        waited = 0 if samples.count > before else waited + 1
        if waited > patience:
            break
    if samples.count < len(times):
        samples.rows[samples.count :] = np.nan * samples.rows[0]  # So that slopes are NaN too.
        samples.rows[0] = problem.initial
    # LSODA carries NaN to the end without complaint.
    has_failed = samples.count < len(times) and not integration.is_undefined
    if has_failed:
        advice = "Run with full_output = 1 to get quantitative information."
        warnings.warn(f"{_FAILED} {advice}", ODEintWarning, stacklevel=1)
    return (samples.rows, log.details(has_failed)) if is_full else samples.rows
