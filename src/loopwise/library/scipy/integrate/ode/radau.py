"""The three-stage Radau IIA method, of order five (Hairer and Wanner, volume II, section IV.8).

The stages solve `z = h * A @ f(y + z)`. Newton's method does so with one Jacobian for all three, in
the eigenvectors of `A`, where the system falls apart into a real and a complex one of the size of
`y`. Derivatives come from that equation, and not through the iteration.
"""

from typing import Any

import numpy as np

from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import (
    Array,
    Scalar,
    as_root,
    derivative_order,
    held_constant,
    make_complex,
    sample_slope,
    stop_gradient,
)
from loopwise.library.linalg.matrices import span
from loopwise.library.scipy.integrate.ode.factoring import factor
from loopwise.library.scipy.integrate.ode.problem import (
    GREATEST_FACTOR,
    LEAST_FACTOR,
    SAFETY,
    Method,
    Problem,
    Trial,
    mean_square,
    rms,
)

NEWTON_STEPS = 6

NODES = (4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1.0
POWERS = np.array(NODES)[:, None] ** [1, 2, 3]
TO_COEFFICIENTS = np.linalg.inv(POWERS)
"""From the stages to the cubic through them."""
A = (POWERS / [1, 2, 3]) @ np.linalg.inv(POWERS / np.array(NODES)[:, None])
ERROR = np.array([-13 - 7 * 6**0.5, -13 + 7 * 6**0.5, -1]) / 3

_values, _vectors = np.linalg.eig(np.linalg.inv(A))
_lower, _real, _ = np.argsort(_values.imag)
REAL_SHIFT, COMPLEX_SHIFT = float(_values[_real].real), complex(_values[_lower])
_vectors = _vectors / _vectors[-1]
BASIS = np.stack([_vectors[:, _real].real, _vectors[:, _lower].real, -_vectors[:, _lower].imag], 1)
TO_BASIS = np.linalg.inv(BASIS)


class Radau(Method):
    order = degree = 3

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        n = len(problem.initial)
        self.jacobian = np.zeros((n, n))
        self.wants_jacobian, self.is_jacobian_fresh = True, False
        self.real, self.complex = factor(np.eye(n)), factor(np.eye(n, dtype=complex))
        self.factored_for = np.float64(np.nan)
        # The last accepted step, from which the next is predicted.
        self.cubic, self.last_h, self.last_error = np.zeros((3, n)), np.float64(1), np.float64(0)

    def attempt(self, t: Scalar, y: Array, slope: Array, h: Scalar, is_retry: Any) -> Trial:
        held = stop_gradient((t, y, slope, h))
        self._prepare(*held)
        z, iterations, rate = held_constant(self._stages, held[0], held[1], held[3])
        is_accepted, after, new_slope = False, y, slope
        if iterations == 0:
            resize = np.float64(0.5 if self.is_jacobian_fresh else 1.0)
            self.wants_jacobian = not self.is_jacobian_fresh
        else:
            error = held_constant(self._error, *held, z, is_retry)
            if derivative_order() and error <= 1:
                z = as_root(lambda z: z - h * (A @ self._slopes(t, y, h, z)), z)
                error = self._with_slope_errors(error, y, z, h * slope + ERROR @ z)
            resize, is_accepted = self._resizing(held[3], error, iterations), error <= 1
        coefficients = TO_COEFFICIENTS @ z
        if is_accepted:
            self.cubic, self.last_h, self.last_error = stop_gradient(coefficients), held[3], error
            self.wants_jacobian, self.is_jacobian_fresh = iterations > 2 and rate > 1e-3, False
            if resize < 1.2 and not self.wants_jacobian:  # The factors then serve again.
                resize = np.float64(1)
            after = y + z[2]
            new_slope = self.problem.slope(t + h, after)
            self.evaluations += 1
        coefficients = coefficients if self.problem.interpolates else None
        return Trial(is_accepted, resize, after, new_slope, coefficients)

    def _prepare(self, t: Scalar, y: Array, slope: Array, h: Scalar) -> None:
        """Have factors for this step."""
        is_stale = self.wants_jacobian or not abs(h - self.factored_for) <= 1e-3 * abs(h)
        if self.wants_jacobian:
            self.jacobian = held_constant(self._jacobian, t, y, slope, h)
            self.wants_jacobian, self.is_jacobian_fresh = False, True
            self.jacobians += 1
        if is_stale:
            identity, scaled = np.eye(len(y)), h * self.jacobian
            self.real = factor(REAL_SHIFT * identity - scaled)
            self.complex = factor(COMPLEX_SHIFT * identity - scaled)
            self.factored_for = h
            self.factorizations += 2

    def _jacobian(self, t: Scalar, y: Array, slope: Array, h: Scalar) -> Array:
        problem, n = self.problem, len(y)
        if problem.jacobian is not None:
            given = np.array(problem.jacobian(t, y), float)
            if given.shape != (n, n):
                raise ValueError(
                    f"`jac` is expected to have shape {(n, n)}, but actually has {given.shape}."
                )
            return given
        # A change must be large enough that rounding in the slopes cannot mislead Newton's method.
        scale = problem.scale(y)
        least = np.maximum(1000 * EPSILON * n * abs(h) * rms(slope / scale), EPSILON**0.5) * scale
        changes = np.maximum(EPSILON**0.5 * np.abs(y), least)
        changes = np.where(slope < 0, np.where(y > changes, -changes, changes), changes)
        found = np.empty((n, n))
        for k in span(0, n, n):
            moved = y.copy()
            moved[k] += changes[k]
            change = moved[k] - y[k]
            found[:, k] = (problem.slope(t, moved) - slope) * (1 / change)
        return found

    def _slopes(self, t: Scalar, y: Array, h: Scalar, z: Array) -> Array:
        return np.stack([self.problem.slope(t + NODES[k] * h, y + z[k]) for k in (0, 1, 2)])

    def _stages(self, t: Scalar, y: Array, h: Scalar) -> tuple[Array, int, Scalar]:
        """With the number of iterations, which is 0 if they failed, and their rate."""
        rtol = np.min(self.problem.rtol)
        tolerance = np.maximum(10 * EPSILON / rtol, np.minimum(0.03, np.sqrt(rtol)))
        weights, beyond = 1 / self.problem.scale(y), 1 + np.array(NODES) * (h / self.last_h)
        z = (np.stack([beyond, beyond**2, beyond**3], 1) - 1) @ self.cubic
        w, size, rate = TO_BASIS @ z, np.float64(np.inf), np.float64(0)
        count, has_converged, has_failed = 0, False, False
        while not (has_converged or has_failed):
            f = TO_BASIS @ (h * self._slopes(t, y, h, z))
            real = self.real.solve(f[0] - REAL_SHIFT * w[0])
            pair = make_complex(f[1], f[2]) - COMPLEX_SHIFT * make_complex(w[1], w[2])
            pair = self.complex.solve(pair)
            change = np.stack([real, pair.real, pair.imag])
            w, count = w + change, count + 1
            z, last, size = BASIS @ w, size, rms(change * weights)
            rate = size / last
            remaining = rate * size  # Times 1 / (1 - rate).
            has_converged = size < 1e-4 * tolerance or (
                count > 1 and remaining < tolerance * (1 - rate)
            )
            for k in range(2, NEWTON_STEPS):
                remaining *= rate if k >= count else 1.0
            has_failed = not remaining < tolerance * (1 - rate) or count == NEWTON_STEPS
        self.evaluations += 3 * count
        return z, count if has_converged else 0, rate

    def _error(
        self, t: Scalar, y: Array, slope: Array, h: Scalar, z: Array, is_retry: Any
    ) -> Scalar:
        """Against an embedded formula. The solve damps what that makes of stiff components."""
        scale, from_stages = self.problem.scale(y, y + z[2]), ERROR @ z
        error = self.real.solve(h * slope + from_stages)
        if is_retry and mean_square(error / scale) > 1:
            nearby = self.problem.slope(t, y + error)
            error = self.real.solve(h * nearby + from_stages)
            self.evaluations += 1
        return rms(error / scale)

    def _with_slope_errors(self, error: Scalar, y: Array, z: Array, undamped: Array) -> Scalar:
        for depth in tuple(range(derivative_order())):
            scale = self.problem.slope_scale(y, y + z[2], depth)
            in_slopes = rms(self.real.solve(sample_slope(undamped, depth)) / scale)
            error = in_slopes if error < in_slopes < np.inf else error
        return error

    def _resizing(self, h: Scalar, error: Scalar, iterations: int) -> Scalar:
        """Gustafsson's controller also follows the trend since the last step."""
        trend = np.float64(1)
        if self.last_error > 0 and error > 0:
            trend = np.minimum(h / self.last_h * np.sqrt(np.sqrt(self.last_error / error)), 1.0)
        safety = SAFETY * (2 * NEWTON_STEPS + 1) / (2 * NEWTON_STEPS + np.float64(iterations))
        resize = safety * trend / np.sqrt(np.sqrt(error))
        return np.minimum(resize, GREATEST_FACTOR) if resize > LEAST_FACTOR else LEAST_FACTOR
