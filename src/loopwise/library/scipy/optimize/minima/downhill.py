"""Three points around a minimum, by walking downhill in growing steps.

Each step extrapolates a parabola, or grows by the golden ratio, as in Press, Teukolsky, Vetterling
and Flannery, Numerical Recipes, section 10.1.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize._optimize import BracketError

from loopwise.library.intrinsics import Scalar

GROWTH = 1.618034
NO_BRACKET = (
    "The algorithm terminated without finding a valid bracket. "
    "Consider trying different initial points."
)
_TOO_FAR = (
    "No valid bracket was found before the iteration limit was reached. "
    "Consider trying different initial points or increasing `maxiter`."
)
_UNFULFILLED = "Bracketing values (xa, xb, xc) do not fulfill this requirement: "


class Bracket(NamedTuple):
    """Three points, the values at them, and the evaluations that they took."""

    a: Scalar
    b: Scalar
    c: Scalar
    fa: Scalar
    fb: Scalar
    fc: Scalar
    calls: int


def is_valid(found: Bracket) -> Scalar:
    a, b, c, fa, fb, fc, _ = found
    dips = (fb <= fa) & (fb <= fc) & ((fb < fa) | (fb < fc))
    is_ordered = ((a < b) & (b < c)) | ((c < b) & (b < a))
    return dips & is_ordered & np.isfinite(a) & np.isfinite(c)


def require_valid(found: Bracket) -> None:
    if not is_valid(found):
        raise BracketError(NO_BRACKET)


def _vertex(a: Scalar, b: Scalar, c: Scalar, fa: Scalar, fb: Scalar, fc: Scalar) -> Scalar:
    """Of the parabola through three points. It is far away if they are in line."""
    near, far = (b - a) * (fb - fc), (b - c) * (fb - fa)
    bend = 1e-21 if abs(far - near) < 1e-21 else far - near
    return b - ((b - c) * far - (b - a) * near) / (2 * bend)


def walk_downhill(
    cost: Callable[[Scalar], Scalar],
    first: Scalar,
    second: Scalar,
    grow_limit: Scalar = 110.0,
    maxiter: int = 1000,
) -> Bracket:
    """The last three points of the walk, which may not be valid."""
    a = b = c = fa = fb = fc = np.float64(0)
    trial, calls, steps = np.float64(first), 0, 0
    is_inside = is_beyond = False  # Whether `trial` is a vertex before `c`, or one after it.
    while True:
        value = cost(trial)
        calls += 1
        if is_inside and value < fc:
            a, b, fa, fb = b, trial, fb, value
            break
        if is_inside and value > fb:
            c, fc = trial, value
            break
        if not is_inside:
            a, b, c, fa, fb, fc = b, c, trial, fb, fc, value
        if calls == 2 and fb < fc:
            b, c, fb, fc = c, b, fc, fb
        trial = np.float64(second) if calls == 1 else c + GROWTH * (c - b)
        if calls < 3 or is_inside or (is_beyond and fc < fb):
            is_inside = is_beyond = False
            continue
        if not fc < fb:
            break
        if steps > maxiter:
            raise RuntimeError(_TOO_FAR)
        steps += 1
        vertex, limit = _vertex(a, b, c, fa, fb, fc), b + grow_limit * (c - b)
        is_inside = (vertex - c) * (b - vertex) > 0
        is_too_far = not is_inside and (vertex - limit) * (limit - c) >= 0
        is_beyond = not is_inside and not is_too_far and (vertex - limit) * (c - vertex) > 0
        trial = vertex if is_inside or is_beyond else limit if is_too_far else trial
    return Bracket(a, b, c, fa, fb, fc, calls)


def _checked(cost: Callable[[Scalar], Scalar], points: Any) -> Bracket:
    a, b, c = np.float64(points[0]), np.float64(points[1]), np.float64(points[2])
    if a > c:
        a, c = c, a
    if not a < b < c:
        raise ValueError(_UNFULFILLED + "(xa < xb) and (xb < xc)")
    fa = fb = fc = np.float64(0)
    for x in np.array([a, b, c]):
        fa, fb, fc = fb, fc, cost(x)
    if not (fb < fa and fb < fc):
        raise ValueError(_UNFULFILLED + "(f(xb) < f(xa)) and (f(xb) < f(xc))")
    return Bracket(a, b, c, fa, fb, fc, 3)


def bracket_from(cost: Callable[[Scalar], Scalar], points: Any) -> Bracket:
    """From two points to start at, or three that claim to be a bracket already."""
    if len(points) == 2:
        return walk_downhill(cost, points[0], points[1])
    if len(points) != 3:
        raise ValueError("Bracketing interval must be length 2 or 3 sequence.")
    return _checked(cost, points)
