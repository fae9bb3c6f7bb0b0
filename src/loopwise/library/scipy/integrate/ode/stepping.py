"""The loop that every method runs in.

A rejected try is a trip like any other, so that lanes never wait for one another's retries.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import Array, Scalar, derivative_order, stop_gradient
from loopwise.library.scipy.integrate.ode.jumps import Jumps
from loopwise.library.scipy.integrate.ode.problem import MARGIN, Method, plus_times, rms


class Step(NamedTuple):
    start: Scalar
    end: Scalar
    before: Array
    after: Array
    coefficients: Array
    """As in a `Trial`."""

    def at(self, t: Scalar) -> Array:
        length = self.end - self.start
        x = (t - self.start) / (length if stop_gradient(length) != 0 else 1.0)
        total = self.coefficients[-1]
        for k in tuple(range(len(self.coefficients) - 2, -1, -1)):
            total = plus_times(self.coefficients[k], x, total)
        return plus_times(self.before, x, total)


class Integration:
    """`is_undefined` says whether the last try came to NaN, as the cause of a failure."""

    def __init__(self, method: Method) -> None:
        self.method, self.has_failed, self.is_undefined = method, False, False

    def steps(self) -> Iterator[Step]:
        """The accepted ones, until the end is reached or they become too small."""
        method, problem = self.method, self.method.problem
        t, y, direction = problem.start, problem.initial.copy(), problem.direction
        (end, resumption, is_final), jumps = self._stretch(t), Jumps(problem)
        slope = problem.slope(float(t), y)
        method.evaluations += 1
        size = self._first_size(slope) if problem.first_step is None else problem.first_step
        size, is_retry, is_over = stop_gradient(np.float64(size)), False, False
        while not is_over:
            size = np.minimum(size, stop_gradient(problem.max_step))
            now = abs(stop_gradient(t))
            if not size > 10 * EPSILON * now + 1e-300:
                least = 10 * np.spacing(now)
                self.is_undefined = self.is_undefined or np.isnan(size)
                self.has_failed = np.isnan(size) or (is_retry and size < least)
                size = np.maximum(size, least)
                if self.has_failed:
                    break
            reached = t + direction * size
            is_last = direction * stop_gradient(reached - end) >= 0
            reached = end if is_last else reached
            trial = method.attempt(t, y, slope, reached - t, is_retry)
            size, is_retry = stop_gradient(abs(reached - t) * trial.factor), not trial.is_accepted
            self.is_undefined = np.isnan(stop_gradient(trial.y)).any()
            if derivative_order():
                jumps.refuse_in(t, y, slope, reached - t, trial)
            if trial.is_accepted:
                step = Step(t, reached, y, trial.y, trial.coefficients)
                t, y, slope, is_over = reached, trial.y, trial.slope, is_last
                if problem.breaks is not None and is_last and not is_final:
                    t, is_over = resumption, False
                    slope, (end, resumption, is_final) = problem.slope(t, y), self._stretch(t)
                yield step

    def _stretch(self, t: Scalar) -> tuple[Scalar, Scalar, Any]:
        """Where the steps from `t` must stop, where they go on, and whether that is the end."""
        problem, end, is_final = self.method.problem, self.method.problem.end, True
        if problem.breaks is None:
            return end, end, True
        for time in problem.breaks:
            ahead, short = problem.direction * stop_gradient(np.array([time - t, end - time]))
            if np.minimum(ahead, short) > 2 * MARGIN * abs(stop_gradient(time)):
                end, is_final = time, False
        margin = problem.direction * MARGIN * abs(stop_gradient(end)) * (not is_final)
        return end - margin, end + margin, is_final

    def _first_size(self, slope: Array) -> Scalar:
        """From the first two derivatives of the solution (volume I, section II.4)."""
        problem, method = self.method.problem, self.method
        t, y, end, slope = stop_gradient((problem.start, problem.initial, problem.end, slope))
        if (length := abs(end - t)) == 0:
            return length
        scale = problem.scale(y)
        size, speed = rms(y / scale), rms(slope / scale)
        trial = np.minimum(1e-6 if size < 1e-5 or speed < 1e-5 else 0.01 * size / speed, length)
        h = trial * problem.direction
        curvature = (
            rms((stop_gradient(problem.slope(t + h, y + h * slope)) - slope) / scale) / trial
        )
        method.evaluations += 1
        fastest = curvature if curvature > speed else speed
        guess = np.exp(np.log(0.01 / fastest) / (method.order + 1))
        guess = np.maximum(1e-6, trial * 1e-3) if fastest <= 1e-15 else guess
        return np.minimum(np.minimum(100 * trial, guess), length)


class Samples:
    """The solution at given times, which are in the order of integration."""

    def __init__(self, times: Array, like: Array, direction: Scalar) -> None:
        self.times, self.direction, self.count = times, direction, 0
        self.rows = np.zeros((len(times), len(like)), like.dtype)

    def take(self, step: Step, until: Scalar) -> None:
        while self.count < len(self.times):
            t = self.times[self.count]
            if self.direction * stop_gradient(t - until) > 0:
                break
            self.rows[self.count] = step.at(t)
            self.count += 1
