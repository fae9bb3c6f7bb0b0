"""Linear least squares, reduced to as many equations as there are unknowns.

Modified Gram-Schmidt on the columns and the residual together is as stable as Householder's method
(Björck and Paige, 1992), and needs only products and sums over the data. Rows are added by
Gentleman's rotations without square roots (1973). Nothing is pivoted, so every lane takes the same
path; an unknown whose column adds nothing to those before it is left at zero. Squared lengths of
columns must not overflow.
"""

from typing import NamedTuple

import numpy as np

from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import Array, Scalar
from loopwise.library.linalg.matrices import span


def reciprocal(x: Array) -> Array:
    """`1 / x`, with zero for zero."""
    return np.where(x == 0, 0.0, 1 / np.where(x == 0, 1.0, x))


class Linear(NamedTuple):
    """The squared length of `J @ p + f`: `weights @ (upper @ p + offsets) ** 2` and a constant."""

    upper: Array
    """A triangle with ones on its diagonal."""
    weights: Array
    offsets: Array

    def gradient(self) -> Array:
        """`J.T @ f`."""
        return (self.weights * self.offsets) @ self.upper

    def column_squares(self) -> Array:
        """The diagonal of `J.T @ J`."""
        return np.sum(self.weights[:, None] * self.upper * self.upper, axis=0)

    def curvature(self, p: Array) -> Scalar:
        """The squared length of `J @ p`."""
        image = self.upper @ p
        return (self.weights * image) @ image

    def change(self, p: Array) -> Scalar:
        """What the step `p` adds to half the sum of squares."""
        image = self.upper @ p
        return (self.weights * image) @ (0.5 * image + self.offsets)

    def line_minimum(self, start: Array, direction: Array, low: Scalar, high: Scalar) -> Array:
        """The best `start + t * direction`, with `t` from `low` to `high`."""
        image = self.upper @ direction
        slope = (self.weights * image) @ (self.upper @ start + self.offsets)
        best = -slope / ((self.weights * image) @ image)
        return start + np.fmin(np.fmax(best, low), high) * direction

    def inverse(self) -> Array:
        """Of `upper`."""
        n = len(self.weights)
        inverse = np.eye(n)
        for step in span(2, n + 1, n):
            inverse[n - step] -= (self.upper[n - step] - np.eye(n)[n - step]) @ inverse
        return inverse

    def minimum(self) -> Array:
        return -(self.inverse() @ self.offsets)

    def shrinkage(self, p: Array) -> Scalar:
        """`p @ inv(J.T @ J) @ p`. For the direction of the minimum, this is the relative rate at
        which damping shortens it.
        """
        image = p @ self.inverse()
        return (image / self.weights) @ image

    def covariance(self) -> Array:
        """`inv(J.T @ J)`."""
        inverse = self.inverse()
        return (inverse * reciprocal(self.weights)) @ inverse.T

    def pseudo_covariance(self, count: int) -> Array:
        """The pseudoinverse of `J.T @ J`, where `J` has `count` rows.

        Singular values are needed only if the inverse is large enough for one to be negligible.
        """
        n, covariance = len(self.weights), self.covariance()
        cutoff = EPSILON * max(count, n)
        spread = np.trace(covariance) * np.sum(self.column_squares())
        if np.all(self.weights != 0) & (cutoff * cutoff * spread < 1):
            return covariance
        inverse = np.linalg.pinv(np.sqrt(self.weights)[:, None] * self.upper, cutoff)
        return inverse @ inverse.T

    def scaled(self, units: Array) -> "Linear":
        """The problem for `p / units`."""
        per_unit = 1 / units
        upper = self.upper * units * per_unit[:, None]
        upper = np.where(np.eye(len(units), dtype=bool), 1.0, upper)
        return Linear(upper, self.weights * units * units, self.offsets * per_unit)

    def damped(self, amounts: Array) -> "Linear":
        """The problem with `amounts @ p**2` added."""
        n = len(self.weights)
        upper, weights, offsets = self.upper.copy(), self.weights.copy(), self.offsets.copy()
        for j in span(0, n, n):
            row, weight, offset = np.eye(n)[j], amounts[j], np.float64(0)
            for i in span(j, n, n):
                lead = row[i]
                total = weights[i] + weight * lead * lead
                kept = weights[i] / total if total != 0 else np.float64(1)
                mixed = weight * lead / total if total != 0 else np.float64(0)
                upper[i], row = kept * upper[i] + mixed * row, row - lead * upper[i]
                offsets[i], offset = kept * offsets[i] + mixed * offset, offset - lead * offsets[i]
                upper[i, i], weights[i], weight = 1.0, total, weight * kept
        return Linear(upper, weights, offsets)

    def restricted(self, free: Array) -> "Linear":
        """The problem with the columns of all but the `free` unknowns cleared."""
        roots = np.sqrt(self.weights)
        return reduced(np.where(free[:, None], self.upper.T * roots, 0.0), roots * self.offsets)


def blank(n: int) -> Linear:
    return Linear(np.eye(n), np.zeros(n), np.zeros(n))


def reduced(columns: Array, f: Array) -> Linear:
    """The problem whose `J` has these `columns`, one to a row. They are overwritten."""
    n = len(columns)
    upper, weights, offsets = blank(n)
    for k in span(0, n, n):
        weights[k] = columns[k] @ columns[k]
        share = 1 / np.sqrt(weights[k]) if weights[k] != 0 else np.float64(0)
        direction = share * columns[k]
        along = direction @ f
        offsets[k], f = along * share, f - along * direction
        for j in span(k + 1, n, n):
            along = direction @ columns[j]
            upper[k, j] = along * share
            columns[j] -= along * direction
    return Linear(upper, weights, offsets)
