"""Roots from a starting point: the secant method, Newton's and Halley's, with no safeguards.

The elements of an array of starting points step together until the last has converged.
"""

import operator
import warnings
from typing import Any, NamedTuple

import numpy as np

from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import Array, Scalar, held_constant, stop_gradient
from loopwise.library.registry import implements
from loopwise.library.scipy.optimize.scalar_results import (
    Function,
    Outcome,
    report,
    with_root_slopes,
)

_OFFSET, _ARRAY_OFFSET = 1e-4, EPSILON**0.33
"""How far SciPy puts the secant's second point from the first."""


class Roots(NamedTuple):
    root: Array
    converged: Array
    zero_der: Array


def _held(function: Function | None, args: Any) -> Any:
    """`function` of one argument, as NumPy's numbers and with no derivatives."""
    if function is None:
        return None
    return lambda x: held_constant(lambda: np.asarray(function(x, *args))[()])


def _beside(x: Array, offset: float) -> Array:
    return x * (1 + offset) + np.where(x.real >= 0, offset, -offset).astype(x.dtype)[()]


def _is_close(new: Scalar, old: Scalar, tol: Scalar, rtol: Scalar) -> bool:
    return bool(((abs(new - old) <= tol + rtol * abs(old)) & np.isfinite(old)) | (new == old))


def _failure(iterations: int, x: Scalar) -> str:
    return f"Failed to converge after {iterations} iterations, value is {x}."


def _tangents(functions: Any, x: Scalar, limits: Any, disp: bool) -> tuple[Outcome, int]:
    """Newton's method or Halley's. Also gives the number of points that it visited."""
    (f, fprime, fprime2), (tol, rtol, maxiter) = functions, limits
    steps, is_root, is_level, is_close = 0, False, False, False
    while steps < maxiter and not is_close:
        value = f(x)
        if is_root := bool(value == 0):
            break
        slope = fprime(x)
        if is_level := bool(slope == 0):
            break
        step = value / slope
        if fprime2 is not None:
            bend = step * fprime2(x) / slope / 2
            step = step / (1 - bend) if abs(bend) < 1 else step
        is_close = _is_close(x - step, x, tol, rtol)
        x = x - step
        steps += 1
    if is_level and disp:
        raise RuntimeError(f"Derivative was zero. {_failure(steps + 1, x)}")
    if is_level:
        warnings.warn("Derivative was zero.", RuntimeWarning, stacklevel=2)
    calls = steps * (2 if fprime2 is None else 3) + is_root + 2 * is_level
    return Outcome(x, steps + is_level, calls, is_root | is_close), steps + is_root + is_level


def _secants(f: Function, old: Scalar, x: Scalar, limits: Any, disp: bool) -> Outcome:
    tol, rtol, maxiter = limits
    at_old, at_x = f(old), f(x)
    if abs(at_x) < abs(at_old):
        old, at_old, x, at_x = x, at_x, old, at_old
    steps, is_close = 0, False
    while steps < maxiter and at_x != at_old:
        # Dividing the smaller value by the larger cannot overflow.
        near, small, far, large = (
            (old, at_old, x, at_x) if abs(at_x) > abs(at_old) else (x, at_x, old, at_old)
        )
        ratio = small / large
        old, x = x, (near - ratio * far) / (1 - ratio)
        if is_close := _is_close(x, old, tol, rtol):
            break
        at_old, at_x = at_x, f(x)
        steps += 1
    is_level = steps < maxiter and not is_close
    if is_level and disp:
        raise RuntimeError(f"Tolerance of {x - old} reached. {_failure(steps + 1, x)}")
    if is_level:
        warnings.warn(f"Tolerance of {x - old} reached.", RuntimeWarning, stacklevel=2)
        x = (x + old) / 2
    return Outcome(x, steps + (steps < maxiter), steps + 2, is_close)


def _array_tangents(functions: Any, x: Array, tol: Scalar, maxiter: int) -> Roots:
    f, fprime, fprime2 = functions
    is_open, is_steep, steps = np.ones(x.shape, bool), np.ones(x.shape, bool), 0
    while steps < maxiter and np.any(is_open & is_steep):
        value = f(x)
        if not np.any(value):
            is_open = np.zeros(x.shape, bool)
            break
        slope = fprime(x)
        step, is_steep = value / slope, np.full(x.shape, slope != 0)
        if fprime2 is not None:
            step = step / (1 - 0.5 * step * fprime2(x) / slope)
        x, is_open = np.where(is_steep, x - step, x), np.where(is_steep, abs(step) >= tol, is_open)
        steps += 1
    is_stuck = is_open & ~is_steep
    if np.all(is_stuck):
        warnings.warn("all derivatives were zero", RuntimeWarning, stacklevel=2)
    elif np.any(is_stuck):
        warnings.warn("some derivatives were zero", RuntimeWarning, stacklevel=2)
    return Roots(x, ~is_open, is_stuck)


def _array_secants(f: Function, old: Array, tol: Scalar, maxiter: int) -> Roots:
    x = _beside(old, _ARRAY_OFFSET)
    at_old, steps = f(old), 0
    is_open, is_steep, was_steep = (np.ones(x.shape, bool) for _ in range(3))
    while steps < maxiter and np.any(is_open & is_steep):
        at_x = f(x)
        step, is_steep = at_x * (x - old) / (at_x - at_old), at_x != at_old
        stalled = np.where(was_steep | ~np.any(is_steep), (x + old) / 2, old)
        old, at_old, x = x, at_x, np.where(is_steep, x - step, stalled)
        is_open, was_steep = np.where(is_steep, abs(step) >= tol, is_open), was_steep & is_steep
        steps += 1
    is_stuck = is_open & ~is_steep
    if np.any(is_stuck & (x != old)):
        spread = np.sqrt(np.sum(np.where(is_stuck, abs(x - old) ** 2, 0)))
        warnings.warn(f"RMS of {spread:g} reached", RuntimeWarning, stacklevel=2)
    # SciPy's result lags by a step when it runs out of iterations.
    return Roots(old if np.any(is_open & is_steep) else x, ~is_open, is_stuck)


def _require_limits(tol: Scalar, maxiter: int) -> None:
    if tol <= 0:
        raise ValueError(f"tol too small ({tol:g} <= 0)")
    if operator.index(maxiter) < 1:
        raise ValueError("maxiter must be greater than 0")


def _solve_array(given: Any, x0: Array, args: Any, tol: Scalar, maxiter: int) -> Roots:
    _require_limits(tol, maxiter)
    start, functions = np.asarray(x0) * np.float64(1), [_held(f, args) for f in given]
    if given[1] is None:
        found = _array_secants(functions[0], stop_gradient(start), tol, maxiter)
    else:
        found = _array_tangents(functions, stop_gradient(start), tol, maxiter)
    if not np.any(found.zero_der | found.converged):
        raise RuntimeError(f"all failed to converge after {maxiter:d} iterations")
    if not np.any(found.zero_der) and not np.all(found.converged):
        message = f"some failed to converge after {maxiter:d} iterations"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    is_root = found.converged & np.isfinite(found.root)
    root = with_root_slopes(lambda x: given[0](x, *args), found.root, is_root, tol, start)
    return Roots(root, found.converged, found.zero_der)


def solve(
    functions: Any,
    x0: Scalar,
    args: Any = (),
    *,
    x1: Scalar = None,
    tol: Scalar = 1.48e-8,
    rtol: Scalar = 0.0,
    maxiter: int = 50,
    disp: bool = False,
    is_one_call: bool = False,
) -> Outcome:
    """`functions` are the function and its two derivatives, or None. One call may give them all."""
    _require_limits(tol, maxiter)
    start, held = np.asarray(x0)[()] * 1.0, [_held(f, args) for f in functions]
    first, limits = stop_gradient(start), stop_gradient((tol, rtol, maxiter))
    if functions[1] is not None:
        found, points = _tangents(held, first, limits, disp)
        found = found._replace(calls=points) if is_one_call else found
    elif x1 is None:
        found = _secants(held[0], first, _beside(first, _OFFSET), limits, disp)
    elif x1 == x0:
        raise ValueError("x1 and x0 must be different")
    else:
        found = _secants(held[0], first, stop_gradient(x1) + np.zeros_like(first)[()], limits, disp)
        start = start + x1
    if disp and not found.converged:
        raise RuntimeError(_failure(found.iterations, found.root))
    reach = tol + rtol * abs(found.root)
    root = with_root_slopes(
        lambda x: functions[0](x, *args), found.root, found.converged, reach, start
    )
    return found._replace(root=root)


@implements("scipy.optimize.newton")
def newton(
    func: Function,
    x0: Array,
    fprime: Function | None = None,
    args: Any = (),
    tol: Scalar = 1.48e-8,
    maxiter: int = 50,
    fprime2: Function | None = None,
    x1: Scalar = None,
    rtol: Scalar = 0.0,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    functions = func, fprime, fprime2
    if np.ndim(x0) and np.size(x0) > 1:
        roots = _solve_array(functions, x0, args, tol, maxiter)
        return roots if full_output else roots.root
    found = solve(functions, x0, args, x1=x1, tol=tol, rtol=rtol, maxiter=maxiter, disp=disp)
    method = "secant" if fprime is None else "newton" if fprime2 is None else "halley"
    return (found.root, report(found, method)) if full_output else found.root
