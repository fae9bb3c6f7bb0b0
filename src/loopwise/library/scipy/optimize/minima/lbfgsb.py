"""L-BFGS-B: Zhu, Byrd, Lu and Nocedal, "Algorithm 778" (1997).

Each iteration searches the line towards the minimum of the model. If that fails, the model is
forgotten and the search is made once more, downhill. Each trip of the loop evaluates one point.
"""

from typing import NamedTuple

import numpy as np

from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import Array, Scalar
from loopwise.library.linalg.norms import length
from loopwise.library.scipy.optimize.minima.limited_memory import (
    InverseHessian,
    Memory,
    model_minimum,
    room_along,
)
from loopwise.library.scipy.optimize.minima.more_thuente import SEARCHING, LineSearch
from loopwise.library.scipy.optimize.minima.objective import Evaluate

FLAT, LEVELLED_OFF, OUT_OF_ITERATIONS, OUT_OF_CALLS, ABNORMAL, _RUNNING = range(6)

_LONGEST = 1e10


class Descent(NamedTuple):
    """After an abnormal end, `value` is that of the last point tried, as in SciPy.

    `points` does not count one that is tried twice running, for which SciPy has a cache.
    """

    x: Array
    value: Scalar
    gradient: Array
    inverse_hessian: InverseHessian
    nit: int
    points: int
    reason: int


def _steepness(x: Array, gradient: Array, bounds: tuple[Array, Array] | None) -> Scalar:
    """The largest component of the projected gradient."""
    if bounds is not None:
        gradient = np.minimum(np.maximum(gradient, x - bounds[1]), x - bounds[0])
    return np.max(np.abs(gradient))


def _step_lengths(
    x: Array, direction: Array, bounds: tuple[Array, Array] | None, is_first: bool
) -> tuple[Scalar, Scalar]:
    """The step to try first, and the longest. With no model yet, a unit length is the guess."""
    longest, is_boxed = np.float64(_LONGEST), False
    if bounds is not None:
        has_lower, has_upper = np.isfinite(bounds[0]), np.isfinite(bounds[1])
        is_boxed = bool(np.all(has_lower & has_upper))
        if not is_first:
            longest = min(longest, np.min(room_along(x, direction, *bounds)))
        elif np.any(has_lower | has_upper):
            longest = np.float64(1)
    guess = 1 / length(direction) if is_first and not is_boxed else np.float64(1)
    return min(guess, longest), longest


def lbfgsb(
    evaluate: Evaluate,
    x: Array,
    bounds: tuple[Array, Array] | None,
    maxcor: int,
    ftol: Scalar,
    gtol: Scalar,
    maxiter: int,
    most_points: Scalar,
    maxls: int,
) -> Descent:
    def clipped(point: Array) -> Array:
        return point if bounds is None else np.minimum(np.maximum(point, bounds[0]), bounds[1])

    search, memory = LineSearch(1e-3, 0.9, 0.1, 0.0), Memory(maxcor, len(x))
    target = x = clipped(x)
    value = new_value = np.float64(0)
    trial, gradient, direction = np.full(len(x), np.nan), np.zeros(len(x)), np.zeros(len(x))
    nit, points, reason, has_failed = -1, 0, _RUNNING, False
    while reason == _RUNNING:
        if not has_failed:
            previous = trial
            trial = target if search.step == 1 else clipped(x + search.step * direction)
            new_value, new_gradient = evaluate(trial)
            slope = new_gradient @ direction
            points += int(np.any(trial != previous))
            if nit >= 0 and search.report(new_value, slope) == SEARCHING:
                has_failed = search.trials >= maxls
                if np.isnan(search.step):  # After an infinite value, settle for the best step.
                    search.step = search.best.step
                continue
            nit += 1
            if nit > 0 and (nit >= maxiter or points > most_points):
                reason = OUT_OF_ITERATIONS if nit >= maxiter else OUT_OF_CALLS
            elif _steepness(trial, new_gradient, bounds) <= gtol:
                reason = FLAT
            elif nit > 0 and value - new_value <= ftol * max(abs(value), abs(new_value), 1.0):
                reason = LEVELLED_OFF
            else:
                curvature = (slope - search.origin.slope) * search.step
                if curvature > EPSILON * -search.origin.slope * search.step:
                    memory.remember(search.step * direction, new_gradient - gradient, curvature)
            x, value, gradient = trial, new_value, new_gradient
        elif memory.count == 0:
            reason = ABNORMAL
        else:
            memory.forget()
        if reason == _RUNNING:
            if bounds is None:
                target = x - memory.solve(gradient, memory.scale)
            else:
                target = model_minimum(memory, x, gradient, *bounds)
            direction = target - x
            slope = gradient @ direction
            search.start(value, slope, *_step_lengths(x, direction, bounds, nit == 0))
            has_failed = bool(~(slope < 0))
    return Descent(x, new_value, gradient, memory.inverse_hessian(), nit, points, reason)
