"""Dense output: the interpolants of all the steps, as one function."""

import numpy as np
from scipy import integrate

from loopwise.library.intrinsics import Array, Imitation, Scalar, growing, stop_gradient
from loopwise.library.scipy.integrate.ode.problem import Problem
from loopwise.library.scipy.integrate.ode.stepping import Step


class Pieces:
    def __init__(self) -> None:
        self.starts: list[Scalar] = growing()
        self.ends: list[Scalar] = growing()
        self.numbers: list[Scalar] = growing()

    def add(self, step: Step) -> None:
        self.starts.append(step.start)
        self.ends.append(step.end)
        self.numbers.extend(step.before)
        self.numbers.extend(step.coefficients.ravel())


class Solution(Imitation):
    original = integrate.OdeSolution

    def __init__(self, pieces: Pieces, problem: Problem, degree: int, until: Scalar) -> None:
        like, self._direction = problem.initial, problem.direction
        self._starts, self._ends = np.array(pieces.starts, float), np.array(pieces.ends, float)
        self.n_segments = len(self._starts)
        numbers = np.array(pieces.numbers, like.dtype)
        self._rows = numbers.reshape(self.n_segments, degree + 1, len(like))
        self.ts = np.append(self._starts, until)
        self.ascending = self._direction > 0
        self.t_min, self.t_max = (
            (problem.start, until) if self.ascending else (until, problem.start)
        )

    def _at(self, t: Scalar) -> Array:
        """Beyond the ends, the nearest piece goes on."""
        low, high = 0, self.n_segments - 1
        while low < high:
            middle = (low + high) >> 1
            is_later = self._direction * stop_gradient(t - self._ends[middle]) > 0
            low, high = (middle + 1, high) if is_later else (low, middle)
        rows = self._rows[low]
        return Step(self._starts[low], self._ends[low], rows[0], None, rows[1:]).at(t)

    def __call__(self, t: Array) -> Array:
        t = np.asarray(t, float)
        if t.ndim == 0:
            return self._at(t[()])
        if t.ndim > 1:
            raise ValueError("`t` must be a float or a 1-D array.")
        found = np.empty((len(t), self._rows.shape[2]), self._rows.dtype)
        for k in range(len(t)):
            found[k] = self._at(t[k])
        return found.T
