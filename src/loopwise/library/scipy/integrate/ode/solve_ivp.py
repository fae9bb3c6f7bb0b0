"""`solve_ivp`: its options, and what it keeps of the steps."""

import warnings
from typing import Any

import numpy as np
from scipy import integrate
from scipy.integrate._ivp.ivp import OdeResult

from loopwise.errors import UnsupportedError
from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import (
    Array,
    Scalar,
    growing,
    leading,
    record,
    static,
    stop_gradient,
)
from loopwise.library.registry import implements, require_defaults
from loopwise.library.scipy.integrate.ode.events import Event, watch
from loopwise.library.scipy.integrate.ode.explicit import DOP853, RK23, RK45
from loopwise.library.scipy.integrate.ode.problem import Method, Problem, as_state
from loopwise.library.scipy.integrate.ode.radau import Radau
from loopwise.library.scipy.integrate.ode.solution import Pieces, Solution
from loopwise.library.scipy.integrate.ode.stepping import Integration, Samples
from loopwise.library.scipy.integrate.ode.switching import Switching

_METHODS = {
    "RK23": RK23,
    "RK45": RK45,
    "DOP853": DOP853,
    "Radau": Radau,
    "BDF": Radau,
    "LSODA": Switching,
}
_NAMES = {getattr(integrate, name): name for name in _METHODS}
_UNKNOWN_METHOD = f"`method` must be one of {[*_METHODS]} or OdeSolver class."
_EXPLICIT = "RK23", "RK45", "DOP853"

_REACHED = "The solver successfully reached the end of the integration interval."
_STOPPED = "A termination event occurred."
_FAILED = "Required step size is less than spacing between numbers."
_CUT_SHORT = (
    "`solve_ivp` stopped before the last of `t_eval`, so this result is shorter than the others.",
    "Copy it into an array of the full length, or test `status` first.",
)


@implements("scipy.integrate.solve_ivp")
def solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Array,
    method: Any = "RK45",
    t_eval: Array = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Any = None,
    **options: Any,
) -> Any:
    name, (dense_output, vectorized) = _name_of(static(method)), static((dense_output, vectorized))
    args = () if args is None else _unpacked(args)
    start, end = t_span
    interpolates = bool(dense_output) or t_eval is not None or events is not None

    def function(t: Scalar, y: Array) -> Any:
        return fun(t, y[:, None] if vectorized else y, *args)

    problem = _problem(name, function, args, start, end, y0, interpolates, **options)
    times = None if t_eval is None else _times(t_eval, problem)
    samples = None if times is None else Samples(times, problem.initial, problem.direction)
    listed = [] if events is None else [events] if callable(events) else events
    watched = [Event(event, args, problem) for event in tuple(listed)]
    solver = _METHODS[name](problem)
    return _run(solver, samples, None if events is None else watched, dense_output)


def _run(
    method: Method, samples: Samples | None, events: list[Event] | None, is_dense: bool
) -> Any:
    problem, integration, pieces = method.problem, Integration(method), Pieces()
    t, y, is_stopped = problem.start, problem.initial, False
    times, states = growing([t]), growing(y)
    for step in integration.steps():
        t, y = step.end, step.after
        if is_dense:
            pieces.add(step)
        if events:
            is_stopped, t = watch(events, step, problem.direction)
            y = step.at(t) if is_stopped else y
        if samples is None:
            times.append(t)
            states.extend(y)
        else:
            samples.take(step, t)
        if is_stopped:
            break

    if samples is None:
        ts = np.array(times, float)
        ys = np.array(states, y.dtype).reshape(len(ts), len(y))
        ts[-1], ys[-1] = t, y  # No change; but code that reads only these then needs no lists.
    else:
        ts = leading(samples.times.copy(), samples.count, *_CUT_SHORT)
        ys = leading(samples.rows, samples.count, *_CUT_SHORT)
    status = -1 if integration.has_failed else 1 if is_stopped else 0
    return record(
        OdeResult,
        t=ts,
        y=ys.T,
        sol=Solution(pieces, problem, method.degree, t) if is_dense else None,
        t_events=None if events is None else [np.array(x.times, float) for x in events],
        y_events=None if events is None else [_states(x, y) for x in events],
        nfev=method.evaluations,
        njev=method.jacobians,
        nlu=method.factorizations,
        status=status,
        message=_FAILED if status < 0 else _STOPPED if status > 0 else _REACHED,
        success=status >= 0,
    )


def _states(event: Event, like: Array) -> Array:
    return np.array(event.states, like.dtype).reshape(len(event.times), len(like))


# Options


def _name_of(method: Any) -> str:
    if isinstance(method, type) and method not in _NAMES:
        raise UnsupportedError(
            "`solve_ivp` cannot be compiled with a `method` of your own.", "Name one of SciPy's."
        )
    name: str = _NAMES[method] if isinstance(method, type) else method
    if name not in _METHODS:
        raise ValueError(_UNKNOWN_METHOD)
    return name


def _unpacked(args: Any) -> tuple[Any, ...]:
    if np.isscalar(args):
        raise TypeError(
            "Supplied 'args' cannot be unpacked. Please supply `args` as a tuple "
            f"(e.g. `args=({args!s},)`)"
        )
    return (*args,)


def _problem(
    name: str,
    function: Any,
    args: tuple[Any, ...],
    start: Scalar,
    end: Scalar,
    y0: Array,
    interpolates: bool,
    /,
    rtol: Array = 1e-3,
    atol: Array = 1e-6,
    first_step: Scalar = None,
    max_step: Scalar = np.inf,
    **others: Any,
) -> Problem:
    y0, start, end = as_state(y0), np.float64(float(start)), np.float64(float(end))
    if y0.dtype.kind == "c" and name not in _EXPLICIT:
        require_defaults("solve_ivp", method=name != "BDF")
        raise ValueError(
            "`y0` is complex, but the chosen solver does not support integration in a complex "
            "domain."
        )
    if y0.ndim != 1:
        raise ValueError("`y0` must be 1-dimensional.")
    if not np.isfinite(y0).all():
        raise ValueError("All components of the initial state `y0` must be finite.")
    rtol, atol = stop_gradient((np.asarray(rtol, float), np.asarray(atol, float)))
    if np.any(rtol < 100 * EPSILON):
        warnings.warn(
            "At least one element of `rtol` is too small. "
            f"Setting `rtol = np.maximum(rtol, {100 * EPSILON})`.",
            stacklevel=1,
        )
    if atol.ndim > 0 and atol.shape != y0.shape:
        raise ValueError("`atol` has wrong shape.")
    if np.any(atol < 0):
        raise ValueError("`atol` must be positive.")
    if max_step <= 0:
        raise ValueError("`max_step` must be positive.")
    if first_step is not None and first_step <= 0:
        raise ValueError("`first_step` must be positive.")
    if first_step is not None and first_step > abs(end - start):
        raise ValueError("`first_step` exceeds bounds.")
    jacobian, rtol = _jacobian(name, args, others), np.maximum(rtol, 100 * EPSILON)
    max_step = np.float64(max_step)
    return Problem(
        function, jacobian, start, end, y0, rtol, atol, first_step, max_step, interpolates
    )


def _jacobian(name: str, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """From the options that only some methods have."""
    known: tuple[str, ...] = () if name in _EXPLICIT else ("jac", "jac_sparsity")
    known = ("jac", "lband", "uband", "min_step") if name == "LSODA" else known
    require_defaults("solve_ivp", **{key: options.get(key) is None for key in known[1:]})
    if idle := [f"`{key}`" for key in tuple(options) if key not in known]:
        text = f"The following arguments have no effect for a chosen solver: {', '.join(idle)}."
        warnings.warn(text, stacklevel=1)
    jac = options.get("jac") if known else None
    if jac is None:
        return None
    return lambda t, y: jac(t, y, *args) if callable(jac) else jac


def _times(t_eval: Array, problem: Problem) -> Array:
    times = np.asarray(t_eval)
    if times.ndim != 1:
        raise ValueError("`t_eval` must be 1-dimensional.")
    held, start, end = stop_gradient((times, problem.start, problem.end))
    if np.any(held < np.minimum(start, end)) or np.any(held > np.maximum(start, end)):
        raise ValueError("Values in `t_eval` are not within `t_span`.")
    if start != end and np.any(problem.direction * np.diff(held) <= 0):
        raise ValueError("Values in `t_eval` are not properly sorted.")
    return times
