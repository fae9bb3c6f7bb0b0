"""The steps of the method "dogbox": Powell's dogleg, in a trust region that is itself a box.

Voglis and Lagaris, "A rectangular trust region dogleg approach for unconstrained and bound
constrained nonlinear optimization", 2004. An unknown on a bound stays there while the gradient
presses it outward. Where the Jacobian lacks rank, the Gauss-Newton step is not the shortest one.
"""

from typing import Any, NamedTuple, NoReturn

import numpy as np

from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import Array, Scalar
from loopwise.library.scipy.optimize.fitting.box import contains, reach
from loopwise.library.scipy.optimize.fitting.linear import Linear
from loopwise.library.scipy.optimize.fitting.trust import Proposal


class Dogleg(NamedTuple):
    box: Any
    """Never None."""

    def start(self, x: Array) -> Array:
        return x

    def first_radius(self, x: Array, gradient: Array, units: Array) -> Scalar:
        return np.max(np.abs(x / units))

    def active(self, x: Array, xtol: Scalar = None) -> Array:
        return np.where(x == self.box[1], 1, np.where(x == self.box[0], -1, 0))

    def optimality(self, x: Array, gradient: Array) -> Scalar:
        return np.max(np.where(self.active(x) * gradient < 0, 0.0, np.abs(gradient)))

    def reject_jacobian(self) -> NoReturn:
        raise np.linalg.LinAlgError("SVD did not converge in Linear Least Squares")

    def propose(
        self, x: Array, linear: Linear, count: int, units: Array, radius: Scalar, damping: Scalar
    ) -> Proposal:
        gradient, origin = linear.gradient(), np.zeros(len(x))
        free = ~(self.active(x) * gradient < 0)
        below, above, edges = self.box[0] - x, self.box[1] - x, radius * units
        region = np.maximum(below, -edges), np.minimum(above, edges)
        part = linear.restricted(free)
        negligible = (EPSILON * max(count, len(x))) ** 2 * np.max(part.column_squares())
        if np.any(free & (part.weights <= negligible)):
            part = part.damped(np.full(len(x), negligible / EPSILON))
        step, at_edge = part.minimum(), False
        if not contains(region, step):
            downhill = np.where(free, -gradient, 0.0)
            cauchy = linear.line_minimum(origin, downhill, 0, reach(region, origin, downhill)[0])
            onward = step - cauchy
            stride, hits = reach(region, cauchy, onward)
            step = np.where(
                hits, np.where(onward > 0, region[1], region[0]), cauchy + stride * onward
            )
            at_edge = bool(np.any(hits & (np.abs(step) == edges)))
        trial = np.where(step <= below, self.box[0], np.where(step >= above, self.box[1], x + step))
        stride = np.max(np.abs(step / units))
        return Proposal(np.clip(trial, *self.box), -linear.change(step), stride, at_edge, damping)
