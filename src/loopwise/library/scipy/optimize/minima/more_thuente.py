"""The line search of Moré and Thuente, "Line search algorithms with guaranteed sufficient
decrease" (1994), which looks for a step that satisfies the strong Wolfe conditions.

The search calls no function. Its caller evaluates each step and reports back, and so needs only
one loop, and one call of the user's function, for all its searches.
"""

from typing import NamedTuple

import numpy as np

from loopwise.library.intrinsics import Scalar

SEARCHING, SATISFIED, STUCK = range(3)


class Trial(NamedTuple):
    """A step along the line, with the value and the slope of the function there."""

    step: Scalar
    value: Scalar
    slope: Scalar


def _tilted(trial: Trial, slope: Scalar) -> Trial:
    return Trial(trial.step, trial.value - trial.step * slope, trial.slope - slope)


def _cubic_minimum(start: Trial, end: Trial) -> tuple[Scalar, Scalar]:
    """How far towards `end` the minimum of their cubic lies, and its scaled discriminant."""
    theta = 3 * (start.value - end.value) / (end.step - start.step) + start.slope + end.slope
    scale = max(abs(theta), abs(start.slope), abs(end.slope))
    discriminant = (theta / scale) ** 2 - (start.slope / scale) * (end.slope / scale)
    gamma = scale * np.sqrt(np.maximum(discriminant, 0.0))
    gamma = -gamma if end.step < start.step else gamma
    lead = gamma - start.slope
    return (lead + theta) / ((lead + gamma) + end.slope), discriminant


def _next_step(best: Trial, other: Trial, new: Trial, is_bracketed: Scalar, far: Scalar) -> Scalar:
    """The four cases of section 4. An extrapolation goes to `far`."""
    is_higher = new.value > best.value
    turns = np.sign(new.slope) * np.sign(best.slope) < 0
    flattens = abs(new.slope) < abs(best.slope)
    start, end = (best, new) if is_higher else (new, best) if turns | flattens else (new, other)
    share, discriminant = _cubic_minimum(start, end)
    width = end.step - start.step
    cubic = start.step + share * width
    if is_higher:
        fall = (best.value - new.value) / width + best.slope
        quadratic = best.step + best.slope / fall / 2 * width
        is_closer = abs(cubic - best.step) <= abs(quadratic - best.step)
        return cubic if is_closer else cubic + (quadratic - cubic) / 2
    secant = new.step + new.slope / (new.slope - best.slope) * width
    if turns:
        return cubic if abs(cubic - new.step) > abs(secant - new.step) else secant
    if not flattens:
        return cubic if is_bracketed else far
    if not ((share < 0) & (discriminant > 0)):
        cubic = far
    if not is_bracketed:
        return cubic if abs(cubic - new.step) > abs(secant - new.step) else secant
    step = cubic if abs(cubic - new.step) < abs(secant - new.step) else secant
    limit = new.step + 0.66 * (other.step - new.step)
    return min(limit, step) if new.step > best.step else max(limit, step)


class LineSearch:
    """`step` is the one to try next. The minimum lies between `best` and `other`, once bracketed.

    `decrease` and `curvature` are the constants of the two conditions. The search is stuck on an
    interval whose relative width is `xtol`.
    """

    def __init__(self, decrease: Scalar, curvature: Scalar, xtol: float, shortest: float) -> None:
        self.decrease, self.curvature = decrease, curvature
        self.xtol, self.shortest = xtol, shortest
        self.start(np.float64(0), np.float64(0), np.float64(0), np.float64(0))

    def start(self, value: Scalar, slope: Scalar, step: Scalar, longest: Scalar) -> None:
        self.origin = self.best = self.other = Trial(np.float64(0), value, slope)
        self.step, self.longest = step, longest
        self.low, self.high = np.float64(0), step + 4 * step
        self.width = longest - self.shortest
        self.earlier_width = 2 * self.width
        self.is_bracketed, self.is_tilted = np.False_, np.True_
        self.trials = 0

    def _is_pinched(self, step: Scalar) -> Scalar:
        is_outside = (step <= self.low) | (step >= self.high)
        return self.is_bracketed & (is_outside | (self.high - self.low <= self.xtol * self.high))

    def report(self, value: Scalar, slope: Scalar) -> int:
        """Take the value and the slope at `step`, and say whether to go on."""
        step, needed = self.step, self.decrease * self.origin.slope
        ceiling = self.origin.value + step * needed
        self.trials += 1
        if (value <= ceiling) & (abs(slope) <= self.curvature * -self.origin.slope):
            return SATISFIED
        wants_longer = (step == self.longest) & (value <= ceiling) & (slope <= needed)
        wants_shorter = (step == self.shortest) & ((value > ceiling) | (slope >= needed))
        if wants_longer | wants_shorter | self._is_pinched(step):
            return STUCK
        self.is_tilted &= ~((value <= ceiling) & (slope >= 0))
        tilts = self.is_tilted & (value <= self.best.value) & (value > ceiling)
        self._advance(Trial(step, value, slope), needed if tilts else np.float64(0))
        return SEARCHING

    def _advance(self, trial: Trial, tilt: Scalar) -> None:
        """Until a step decreases it enough, the function is taken less the required slope."""
        best, new = _tilted(self.best, tilt), _tilted(trial, tilt)
        far = self.high if new.step > best.step else self.low
        step = _next_step(best, _tilted(self.other, tilt), new, self.is_bracketed, far)
        is_higher = new.value > best.value
        turns = np.sign(new.slope) * np.sign(best.slope) < 0
        self.other = trial if is_higher else self.best if turns else self.other
        self.best = self.best if is_higher else trial
        self.is_bracketed |= is_higher | turns
        near, width = self.best.step, abs(self.other.step - self.best.step)
        if self.is_bracketed:
            if width >= 0.66 * self.earlier_width:
                step = near + 0.5 * (self.other.step - near)
            self.earlier_width, self.width = self.width, width
            self.low, self.high = min(near, self.other.step), max(near, self.other.step)
        else:
            step = np.minimum(np.maximum(step, self.low), self.high)
            self.low, self.high = step + 1.1 * (step - near), step + 4 * (step - near)
        step = np.minimum(np.maximum(step, self.shortest), self.longest)
        self.step = near if self._is_pinched(step) else step
