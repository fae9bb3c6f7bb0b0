"""The losses of `least_squares`.

A robust loss becomes a weighted sum of squares with the same gradient and nearly the same Hessian,
as in Triggs and others, "Bundle adjustment: a modern synthesis", 1999.
"""

from typing import Any, NamedTuple

import numpy as np

from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import Array, Scalar

NAMES = ("linear", "huber", "soft_l1", "cauchy", "arctan")


def _terms(kind: Any, z: Array) -> tuple[Array, Array, Array]:
    """The loss of the squares `z`, and its first two derivatives."""
    if callable(kind):
        terms = np.asarray(kind(z))
        if terms.shape != (3, len(z)):
            raise ValueError("The return value of `loss` callable has wrong shape.")
        return terms[0], terms[1], terms[2]
    if kind == "huber":
        inside = z <= 1
        root = np.sqrt(np.where(inside, 1.0, z))
        slope = 1 / root
        return np.where(inside, z, 2 * root - 1), slope, np.where(inside, 0.0, -0.5 * slope**3)
    if kind == "soft_l1":
        root = np.sqrt(1 + z)
        slope = 1 / root
        return 2 * (root - 1), slope, -0.5 * slope * slope * slope
    if kind == "cauchy":
        slope = 1 / (1 + z)
        return np.log1p(z), slope, -slope * slope
    slope = 1 / (1 + z * z)
    return np.arctan(z), slope, -2 * z * slope * slope


class Loss(NamedTuple):
    kind: Any
    """One of `NAMES`, or the user's function."""
    scale: Scalar

    def is_linear(self) -> bool:
        return isinstance(self.kind, str) and self.kind == "linear"

    def _squares(self, f: Array) -> Array:
        relative = f * (1 / np.float64(self.scale))
        return relative * relative

    def cost(self, f: Array) -> Scalar:
        if self.is_linear():
            return 0.5 * (f @ f)
        return 0.5 * self.scale * self.scale * np.sum(_terms(self.kind, self._squares(f))[0])

    def weighted(self, columns: Array, f: Array) -> tuple[Array, Array]:
        """The columns of the Jacobian and the residuals, for the sum of squares that stands in."""
        if self.is_linear():
            return columns, f
        z = self._squares(f)
        _, slope, bend = _terms(self.kind, z)
        weights = np.sqrt(np.maximum(slope + 2 * bend * z, EPSILON))
        return columns * weights, f * slope / weights


SQUARES = Loss("linear", 1.0)
