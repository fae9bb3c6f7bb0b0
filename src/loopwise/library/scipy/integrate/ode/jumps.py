"""Finds where a solution crosses a jump in the right-hand side, whose place depends on the state.

Any input moves the time of such a crossing, but only through a test, so the derivatives of the
steps would miss that. A jump is searched for only in a step over which the slope changes suddenly,
soon after a rejection. One that is too small to cause a rejection goes unseen.
"""

import numpy as np

from loopwise.library.intrinsics import Array, Scalar, held_constant, refuse_unless, stop_gradient
from loopwise.library.scipy.integrate.ode.problem import Problem, Trial, rms

SOON = 4
"""In tries."""
SUDDEN = 4
"""Times the rate at which the slope changed in the step before."""
HALVINGS = 45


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
            refuse_unless(
                not held_constant(self._lies_between, t, y, slope, after, abs(h) * weights),
                "This solution cannot be differentiated, since it crosses a jump in the "
                "right-hand side whose place depends on the state.",
                "Stop there with a terminal event, and go on in a second call. Or smooth the jump.",
            )

    def _lies_between(
        self, t: Scalar, y: Array, slope: Array, after: Array, weights: Array
    ) -> bool:
        """By bisection, at one time. A jump is a change that halving does not make smaller."""
        low, high, below, above, elsewhere = 0.0, 1.0, slope, slope, np.float64(0)
        for k in range(HALVINGS):
            middle = 1.0 if k == 0 else 0.5 * (low + high)
            found = self.problem.slope(t, y + middle * (after - y))
            first, second = rms((found - below) * weights), rms((above - found) * weights)
            if first >= second:
                high, above = middle, found
            else:
                low, below = middle, found
            elsewhere += np.minimum(first, second) if k > 0 else 0.0
            if not np.maximum(first, second) > elsewhere + 1e-3:
                return False
        return True
