"""The steps of the trust-region reflective method, with each subproblem solved exactly.

Branch, Coleman and Li, "A subspace, interior, and conjugate gradient method for large-scale
bound-constrained minimization problems", 1999. An unknown that is heading for a bound is measured
in the square root of its distance from it. A step that would leave the box is cut short, reflected
from the wall or replaced by steepest descent, whichever promises most. Rank is judged by the
triangle's diagonal, where SciPy has singular values.
"""

from typing import Any, NamedTuple, NoReturn

import numpy as np

from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import Array, Scalar
from loopwise.library.linalg.norms import length
from loopwise.library.scipy.optimize.fitting.box import contains, reach, touching
from loopwise.library.scipy.optimize.fitting.linear import Linear
from loopwise.library.scipy.optimize.fitting.trust import Proposal

MARGIN = 1e-10
"""How far inside its bounds the search starts, at least."""


def _damped_step(
    linear: Linear, count: int, radius: Scalar, damping: Scalar
) -> tuple[Array, Scalar]:
    """The best step up to `radius` long, by Moré's iteration from `damping`, and its damping."""
    step = linear.minimum()
    size = length(step)
    is_regular = np.min(linear.weights) > (EPSILON * count) ** 2 * np.max(linear.column_squares())
    if is_regular & (size <= radius):
        return step, np.float64(0)
    low = (size - radius) / size / linear.shrinkage(step / size) if is_regular else np.float64(0)
    high = length(linear.gradient()) / radius
    damping = np.float64(-1) if (damping == 0) & ~is_regular else damping
    tries_left = 10
    while True:
        if (tries_left > 0) & ((damping < low) | (damping > high)):
            damping = max(0.001 * high, np.sqrt(low * high))
        damped = linear.damped(np.full(len(step), damping))
        step = damped.minimum()
        size = length(step)
        if tries_left == 0:
            return step * (radius / size), damping
        excess = size - radius
        correction = excess / damped.shrinkage(step / size)
        low, high = max(low, damping + correction / size), damping if excess < 0 else high
        damping += correction / radius
        tries_left = 0 if abs(excess) < 0.01 * radius else tries_left - 1


def _to_sphere(start: Array, direction: Array, radius: Scalar) -> Scalar:
    """The multiple of `direction` that leads from `start` out to this `radius`."""
    a, b, c = direction @ direction, start @ direction, start @ start - radius * radius
    root = np.sqrt(b * b - a * c)
    return -c / (b + root) if b > 0 else (root - b) / a


def _kept_inside(box: Any, linear: Linear, step: Array, radius: Scalar, share: Scalar) -> Array:
    """In place of a `step` from zero that leaves `box`, one that goes this `share` of the way."""
    origin = np.zeros(len(step))
    stride, hits = reach(box, origin, step)
    corner, onward = stride * step, np.where(hits, -step, step)
    to_wall, to_edge = reach(box, corner, onward)[0], _to_sphere(corner, onward, radius)
    room = min(to_wall, to_edge)
    least, most = (1 - share) * stride / room, share * to_wall if room == to_wall else to_edge
    reflected = linear.line_minimum(corner, onward, least, most)
    by_reflection = linear.change(reflected) if (room > 0) & (least <= most) else np.inf

    downhill = -linear.gradient()
    to_wall, to_edge = reach(box, origin, downhill)[0], radius / length(downhill)
    steepest = linear.line_minimum(
        origin, downhill, 0, share * to_wall if to_wall < to_edge else to_edge
    )
    by_cutting, by_descent = linear.change(share * corner), linear.change(steepest)
    if (by_cutting < by_reflection) & (by_cutting < by_descent):
        return share * corner
    return np.where(
        (by_reflection < by_cutting) & (by_reflection < by_descent), reflected, steepest
    )


class Reflective(NamedTuple):
    box: Any

    def start(self, x: Array) -> Array:
        if self.box is None:
            return x
        low, high = self.box
        side = touching(self.box, x, MARGIN)
        wall = np.where(side > 0, high, low)
        x = np.where(side == 0, x, wall - side * MARGIN * np.maximum(1, np.abs(wall)))
        return np.where((x < low) | (x > high), 0.5 * (low + high), x)

    def _room(self, x: Array, gradient: Array) -> tuple[Array, Array]:
        """Which unknowns have a bound downhill, and how far away it is. For the others, 1."""
        distances = np.where(gradient < 0, self.box[1] - x, x - self.box[0])
        facing = (distances < np.inf) & (gradient != 0)
        return facing, np.where(facing, distances, 1.0)

    def _scales(self, x: Array, gradient: Array, units: Array) -> Array:
        if self.box is None:
            return units
        facing, distances = self._room(x, gradient)
        return np.where(facing, np.sqrt(distances / units) * units, units)

    def first_radius(self, x: Array, gradient: Array, units: Array) -> Scalar:
        return length(x / self._scales(x, gradient, units))

    def optimality(self, x: Array, gradient: Array) -> Scalar:
        return np.max(
            np.abs(gradient if self.box is None else gradient * self._room(x, gradient)[1])
        )

    def active(self, x: Array, xtol: Scalar) -> Array:
        return np.zeros(len(x)) if self.box is None else touching(self.box, x, xtol)

    def reject_jacobian(self) -> NoReturn:
        raise ValueError("array must not contain infs or NaNs")

    def propose(
        self, x: Array, linear: Linear, count: int, units: Array, radius: Scalar, damping: Scalar
    ) -> Proposal:
        gradient = linear.gradient()
        scales = self._scales(x, gradient, units)
        scaled = linear.scaled(scales)
        if self.box is not None:
            scaled = scaled.damped(
                np.where(self._room(x, gradient)[0], np.abs(gradient) * units, 0.0)
            )
        step, damping = _damped_step(scaled, count, radius, damping)
        trial = x + scales * step
        if self.box is not None:
            low, high = self.box
            if not contains(self.box, trial):
                share = max(0.995, 1 - self.optimality(x, gradient))
                walls = (low - x) / scales, (high - x) / scales
                step = _kept_inside(walls, scaled, step, radius, share)
            trial = np.clip(x + scales * step, np.nextafter(low, high), np.nextafter(high, low))
        stride = length(step)
        return Proposal(trial, -scaled.change(step), stride, stride > 0.95 * radius, damping)
