"""The times at which the user's functions of the solution pass through zero."""

from typing import Any

import numpy as np
from scipy import optimize

from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import Array, Scalar, growing, stop_gradient
from loopwise.library.scipy.integrate.ode.problem import Problem
from loopwise.library.scipy.integrate.ode.stepping import Step


class Event:
    def __init__(self, function: Any, args: tuple[Any, ...], problem: Problem) -> None:
        self.function, self.args = function, args
        self.direction = getattr(function, "direction", 0)
        self.limit = getattr(function, "terminal", None) or 0
        if int(self.limit) != self.limit or self.limit < 0:
            raise ValueError(
                "The `terminal` attribute of each event must be a boolean or positive integer."
            )
        self.last = stop_gradient(self.value(float(problem.start), problem.initial.copy()))
        self.times: list[Scalar] = growing()
        self.states: list[Scalar] = growing()

    def value(self, t: Scalar, y: Array) -> Scalar:
        return np.asarray(self.function(t, y, *self.args), np.float64).reshape(())[()]

    def crossing(self, step: Step) -> tuple[Any, Scalar]:
        """Whether it happens in this step, and if so when."""
        before, after = self.last, stop_gradient(self.value(step.end, step.after.copy()))
        self.last = after
        rises = before <= 0 and after >= 0 and self.direction >= 0
        falls = before >= 0 and after <= 0 and self.direction <= 0
        if not (rises or falls):
            return False, step.end

        def along(t: Scalar) -> Scalar:
            """At its end the interpolant may be a rounding error short of the change of sign."""
            found = self.value(t, step.at(t))
            return found + (stop_gradient(after - found) if stop_gradient(t - step.end) == 0 else 0)

        tolerance = 4 * EPSILON
        root = optimize.brentq(along, step.start, step.end, xtol=tolerance, rtol=tolerance)
        return True, np.float64(root)

    @property
    def is_next_terminal(self) -> Any:
        return len(self.times) + 1 == self.limit


def watch(events: list[Event], step: Step, direction: Scalar) -> tuple[Any, Scalar]:
    """Note those that happen in a step. Gives whether one ends the run, and where the step ends."""
    crossings = [event.crossing(step) for event in events]
    stopper, until = len(events), step.end
    for k in tuple(range(len(events))):
        happens, t = crossings[k]
        is_first = stopper == len(events) or direction * stop_gradient(t - until) < 0
        if happens and events[k].is_next_terminal and is_first:
            stopper, until = k, t
    for k in tuple(range(len(events))):
        happens, t = crossings[k]
        lead = direction * stop_gradient(until - t)
        if happens and (lead > 0 or (lead == 0 and k <= stopper)):
            events[k].times.append(t)
            events[k].states.extend(step.at(t))
    return stopper < len(events), until
