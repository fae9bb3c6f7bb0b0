"""Finds where a solution crosses a jump in the right-hand side, that the inputs move.

They move one whose place depends on the state, and one at a time that is compared with them. They
do so only through a test, so the derivatives of the steps would miss that.

A jump is searched for only in a step over which the slope changes suddenly,
soon after a rejection. One that is too small to cause a rejection goes unseen.
"""

from collections.abc import Callable

import numpy as np

from loopwise.library.intrinsics import (
    Array,
    Scalar,
    derivative_order,
    held_constant,
    refuse_unless,
    sample_slope,
    stop_gradient,
    thresholds,
)
from loopwise.library.scipy.integrate.ode.problem import Problem, Trial, rms

SOON = 4
"""In tries."""
SUDDEN = 4
"""Times the rate at which the slope changed in the step before."""
HALVINGS = 45
INSIDE = 1e-9
"""A jump within this share of a step from its end is where the span was split."""


class Jumps:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.since_rejection, self.rate = problem, SOON, np.float64(np.inf)

    def refuse_in(self, t: Scalar, y: Array, slope: Array, h: Scalar, trial: Trial) -> None:
        self.since_rejection = self.since_rejection + 1 if trial.is_accepted else 0
        if not trial.is_accepted:
            return
        t, y, slope, h, after, last = stop_gradient((t, y, slope, h, trial.y, trial.slope))
        weights = 1 / self.problem.scale(y, after)
        before, self.rate = self.rate, rms((last - slope) * weights) / abs(h)
        if self.since_rejection <= SOON and self.rate > SUDDEN * before:
            weights, problem = abs(h) * weights, self.problem
            refuse_unless(
                not held_constant(_jumps, lambda x: problem.slope(t, y + x * (after - y)), weights),
                "This solution cannot be differentiated, since it crosses a jump in the "
                "right-hand side whose place depends on the state.",
                "Stop there with a terminal event, and go on in a second call. Or smooth the jump.",
            )
            times = thresholds(lambda time: problem.slope(time, y.copy()))
            if any(sample_slope(times, depth) != 0 for depth in tuple(range(derivative_order()))):
                first, length = t + INSIDE * h, (1 - 2 * INSIDE) * h
                refuse_unless(
                    not held_constant(
                        _jumps, lambda x: problem.slope(first + x * length, y.copy()), weights
                    ),
                    "This solution cannot be differentiated in the time of a jump in its "
                    "right-hand side.",
                    "End one call at that time and go on in a second, or name it in `tcrit`.",
                )


def _jumps(slope: Callable[[Scalar], Array], weights: Array) -> bool:
    """Between 0 and 1, by bisection. A jump is a change that halving does not make smaller."""
    low, high, elsewhere = 0.0, 1.0, np.float64(0)
    below = above = slope(0.0)
    for k in range(HALVINGS):
        middle = 1.0 if k == 0 else 0.5 * (low + high)
        found = slope(middle)
        first, second = rms((found - below) * weights), rms((above - found) * weights)
        if first >= second:
            high, above = middle, found
        else:
            low, below = middle, found
        elsewhere += np.minimum(first, second) if k > 0 else 0.0
        if not np.maximum(first, second) > elsewhere + 1e-3:
            return False
    return True
