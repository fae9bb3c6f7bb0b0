"""The line search of Nocedal and Wright, Numerical Optimization (2006), algorithms 3.5 and 3.6.

It doubles the step until a minimum is bracketed, and then zooms in. It interpolates values rather
than slopes, so it may succeed where noisy slopes or an infinite value stop Moré and Thuente's. It
is driven in the same way.
"""

import numpy as np

from loopwise.library.intrinsics import Scalar
from loopwise.library.scipy.optimize.minima.more_thuente import SATISFIED, SEARCHING, STUCK, Trial

PATIENCE = 10
"""The doublings that are allowed, and then the zooms."""


def _quadratic_minimum(low: Trial, high: Trial) -> Scalar:
    span = high.step - low.step
    bend = (high.value - low.value - low.slope * span) / (span * span)
    return low.step - low.slope / (2 * bend)


def _cubic_minimum(low: Trial, second: Trial, third: Trial) -> Scalar:
    """Of the cubic with three values, and the slope at `low`."""
    s, t = second.step - low.step, third.step - low.step
    rise_s, rise_t = (
        second.value - low.value - low.slope * s,
        third.value - low.value - low.slope * t,
    )
    determinant = (s * t) ** 2 * (s - t)
    cube = (t * t * rise_s - s * s * rise_t) / determinant
    square = (s * s * s * rise_t - t * t * t * rise_s) / determinant
    return low.step + (np.sqrt(square * square - 3 * cube * low.slope) - square) / (3 * cube)


class ZoomSearch:
    """`low` is the best step so far, `high` the other end, and `dropped` the end before."""

    def __init__(self, decrease: Scalar, curvature: Scalar) -> None:
        self.decrease, self.curvature = decrease, curvature
        self.start(np.float64(0), np.float64(0), np.float64(0))

    def start(self, value: Scalar, slope: Scalar, step: Scalar) -> None:
        self.origin = self.low = self.high = self.dropped = Trial(np.float64(0), value, slope)
        self.step = step
        self.doublings = self.zooms = 0

    def report(self, value: Scalar, slope: Scalar) -> int:
        """Take the value and the slope at `step`, and say whether to go on."""
        trial, origin = Trial(self.step, value, slope), self.origin
        is_zooming = self.zooms > 0
        if self.doublings == PATIENCE:
            return SATISFIED
        is_worse = (value >= self.low.value) & (is_zooming | (self.doublings > 0))
        is_too_long = is_worse | (value > origin.value + self.decrease * trial.step * origin.slope)
        is_flat = abs(slope) <= -self.curvature * origin.slope
        if not is_zooming and trial.step == 0:
            return STUCK
        if is_flat & ~is_too_long:
            return SATISFIED
        if is_too_long:
            self.dropped, self.high = self.high, trial
        elif slope * (self.high.step - self.low.step if is_zooming else 1.0) >= 0:
            self.dropped, self.high, self.low = self.high, self.low, trial
        else:
            self.dropped, self.low = self.low, trial
            if not is_zooming:
                self.step, self.doublings = 2 * trial.step, self.doublings + 1
                return SEARCHING
        self.step = self._interpolated()
        self.zooms += 1
        return STUCK if self.zooms > PATIENCE + 1 else SEARCHING

    def _interpolated(self) -> Scalar:
        """By a cubic, a parabola or bisection: the first that keeps clear of the ends."""
        low, high = self.low, self.high
        span, left, right = high.step - low.step, min(low.step, high.step), max(low.step, high.step)

        def is_clear(step: Scalar, margin: float) -> Scalar:
            return (step >= left + margin * span) & (step <= right - margin * span)

        cubic, quadratic = _cubic_minimum(low, high, self.dropped), _quadratic_minimum(low, high)
        if (self.zooms > 0) & is_clear(cubic, 0.2):
            return cubic
        return quadratic if is_clear(quadratic, 0.1) else low.step + 0.5 * span
