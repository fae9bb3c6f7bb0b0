"""What stands for LSODA: an explicit method, and an implicit one once the problem proves stiff.

The last two stages of RK45 are at the same time, so their difference shows how fast the fastest
mode is (Hairer and Wanner, section IV.2). Steps that keep reaching its time scale are limited by
stability, and not by accuracy. There is no switch back.
"""

from typing import Any

import numpy as np

from loopwise.library.intrinsics import Array, Scalar, stop_gradient
from loopwise.library.scipy.integrate.ode.explicit import RK45
from loopwise.library.scipy.integrate.ode.problem import Problem, Trial, mean_square
from loopwise.library.scipy.integrate.ode.radau import Radau

LONG_STEP = 1.5
"""In units of the fastest time scale. RK45 is stable up to 3.3."""
EVIDENCE = 100
"""Each long step adds 4 to the evidence of stiffness, and each other takes 1 away."""


class Switching(RK45):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.implicit, self.evidence = Radau(problem), 0

    def attempt(self, t: Scalar, y: Array, slope: Array, h: Scalar, is_retry: Any) -> Trial:
        if self.evidence < EVIDENCE:
            return super().attempt(t, y, slope, h, is_retry)
        implicit, before = self.implicit, self.implicit.evaluations
        trial = implicit.attempt(t, y, slope, h, is_retry)
        self.evaluations += implicit.evaluations - before
        self.jacobians, self.factorizations = implicit.jacobians, implicit.factorizations
        if not self.problem.interpolates:
            return trial
        return trial._replace(coefficients=np.vstack([trial.coefficients, np.zeros_like(y)]))

    def observe(self, h: Scalar, inner: Array, after: Array, slopes: list[Array]) -> None:
        pull, apart = stop_gradient((h * (slopes[-1] - slopes[-2]), after - inner))
        is_long = mean_square(pull) > LONG_STEP**2 * mean_square(apart)
        self.evidence = self.evidence + 4 if is_long else max(self.evidence - 1, 0)
