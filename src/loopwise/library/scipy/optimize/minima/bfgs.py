"""The quasi-Newton method of Broyden, Fletcher, Goldfarb and Shanno.

It is algorithm 6.1 of Nocedal and Wright, Numerical Optimization (2006). Where Moré and Thuente's
line search fails, the line is searched again by zooming. Each trip of the loop evaluates one point.
"""

from typing import NamedTuple

import numpy as np

from loopwise.library.intrinsics import Array, Scalar
from loopwise.library.linalg.norms import length
from loopwise.library.scipy.optimize.minima.more_thuente import (
    SATISFIED,
    SEARCHING,
    STUCK,
    LineSearch,
)
from loopwise.library.scipy.optimize.minima.objective import Evaluate
from loopwise.library.scipy.optimize.minima.zoom import ZoomSearch

SOLVED, OUT_OF_ITERATIONS, IMPRECISE, NOT_A_NUMBER = range(4)

_SHORTEST, _LONGEST, _MOST_TRIALS = 1e-100, 1e100, 99


class Descent(NamedTuple):
    """`points` does not count one that is tried twice running, for which SciPy has a cache."""

    x: Array
    value: Scalar
    gradient: Array
    inverse_hessian: Array
    nit: int
    points: int
    status: int


def _updated(inverse: Array, step: Array, change: Array) -> Array:
    """Equation 6.17, one factor at a time."""
    curvature = change @ step
    weight = 1000.0 if curvature == 0 else 1 / curvature
    half = inverse - np.outer(inverse @ change, weight * step)
    return half + np.outer(weight * step, step - change @ half)


def bfgs(
    evaluate: Evaluate,
    x: Array,
    inverse: Array,
    gtol: Scalar,
    norm: Scalar,
    xrtol: Scalar,
    maxiter: int,
    c1: Scalar,
    c2: Scalar,
) -> Descent:
    search, fallback = LineSearch(c1, c2, 1e-14, _SHORTEST), ZoomSearch(c1, c2)
    value, gradient, direction = np.float64(0), np.zeros(len(x)), np.zeros(len(x))
    trial, step, has_fallen_back = np.full(len(x), np.nan), np.float64(0), False
    nit, points, status = -1, 0, SOLVED
    while True:
        previous, trial = trial, x + step * direction
        new_value, new_gradient = evaluate(trial)
        slope = new_gradient @ direction
        points += int(np.any(trial != previous))
        if nit < 0:
            verdict = SATISFIED
        elif has_fallen_back:
            verdict = fallback.report(new_value, slope)
        else:
            verdict = search.report(new_value, slope)
            is_lost = search.trials >= _MOST_TRIALS or not np.isfinite(search.step)
            if verdict == STUCK or (verdict == SEARCHING and is_lost):
                verdict, has_fallen_back = SEARCHING, True
        if verdict == STUCK:
            status = IMPRECISE
            break
        if verdict == SATISFIED:
            change = new_gradient - gradient
            fall = new_value - (value if nit >= 0 else new_value + length(new_gradient) / 2)
            x, value, gradient, nit = trial, new_value, new_gradient, nit + 1
            is_still = nit > 0 and step * length(direction) <= xrtol * (xrtol + length(x))
            steepness = np.linalg.norm(gradient, norm)
            if steepness <= gtol or is_still:
                break
            if nit > 0 and not np.isfinite(value):
                status = IMPRECISE
                break
            if nit > 0:
                inverse = _updated(inverse, step * direction, change)
            if nit >= maxiter or np.isnan(steepness):
                break
            direction = -(inverse @ gradient)
            slope = gradient @ direction
            step = 1.01 * 2 * fall / slope  # Equation 3.60: expect the same fall again.
            step = step if (step >= 0) & (step < 1) else np.float64(1)
            search.start(value, slope, step, np.float64(_LONGEST))
            fallback.start(value, slope, step)
            has_fallen_back = bool((step < _SHORTEST) | (slope >= 0))
        step = fallback.step if has_fallen_back else search.step
    if status == SOLVED and nit >= maxiter:
        status = OUT_OF_ITERATIONS
    elif status == SOLVED and np.isnan(value) | np.any(np.isnan(gradient) | np.isnan(x)):
        status = NOT_A_NUMBER
    return Descent(x, value, gradient, inverse, nit, points, status)
