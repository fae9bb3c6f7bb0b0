"""What the scalar root finders share: their result, and the derivative of a root.

That follows from the implicit function theorem, which holds only at a simple root. A solver also
stops at a jump, a pole or a multiple root. One more step of Newton's method tells them apart: only
at a simple root is it short, and leaves the slope as it was.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.optimize import RootResults

from loopwise.errors import UnsupportedError
from loopwise.library.intrinsics import (
    Array,
    Scalar,
    as_root,
    derivative_order,
    held_constant,
    jacobian,
    record,
    refuse_unless,
    stop_gradient,
    with_rule,
)

Function: TypeAlias = Callable[..., Any]

NOISE = 1e-6
"""How far from a root, relative to it, the noise in a function may have left the solver."""

STEADY = 0.1
"""A step of Newton's changes the slope by a half or more at a multiple root or a pole."""


class Outcome(NamedTuple):
    root: Scalar
    iterations: int
    calls: int
    converged: Any
    met_nan: Any = False


def report(found: Outcome, method: str) -> Any:
    flag = "converged" if found.converged else "convergence error"
    return record(
        RootResults,
        root=found.root,
        iterations=found.iterations,
        function_calls=found.calls,
        converged=bool(found.converged),
        flag="The function value is NaN; solver cannot continue." if found.met_nan else flag,
        method=method,
    )


def _slope(f: Function, x: Array) -> Array:
    return held_constant(jacobian, lambda shift: f(x + shift), x.dtype.type(0))


def with_root_slopes(f: Function, x: Array, converged: Array, tol: Array, start: Array) -> Array:
    """`x`, which has no derivatives, with those of a root of `f`. They are NaN unless it converged.

    `start` depends on all that the solver started from.
    """
    if not derivative_order():
        return x
    if x.dtype.kind == "c":
        raise UnsupportedError(
            "A complex root cannot be differentiated.", "Solve for its real and imaginary parts."
        )
    slope, value = _slope(f, x), f(x)
    step = stop_gradient(value) / slope
    is_near = abs(step) <= 4 * stop_gradient(tol) + NOISE * abs(x)
    drift = _slope(f, x - np.where(is_near, step, 0)[()]) - slope
    refuse_unless(
        np.all((is_near & (abs(drift) < STEADY * abs(slope))) | np.logical_not(converged)),
        "This root cannot be differentiated: it is a jump, a pole or a multiple root.",
        "Solve an equation that crosses zero with a slope.",
    )
    if x.size > 1:
        root = as_root(f, x)
    else:
        root = x
        for order in tuple(range(derivative_order())):
            root = root - _change_of(f(root) if order else value) / slope
    spoilt = _times_nan(x, _change_of(value) + _change_of(start))
    return np.where(converged, root, spoilt).astype(x.dtype)[()]


def _change_of(x: Array) -> Array:
    """Zero, with the derivatives of `x`."""
    return x - stop_gradient(x)


def _times_nan(x: Array, change: Array) -> Array:
    def rule(primals: Any, tangents: Any) -> Any:
        return _times_nan(*primals), tangents[1] * np.nan

    return with_rule(lambda x, change: x, rule, x, change)
