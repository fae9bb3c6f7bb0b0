"""Sums of B-splines, and of their products along several axes.

At a point, only a few neighbouring coefficients count. Each axis finds them by a binary search, and
their weights by de Boor's recurrence (1972), so the size of the table hardly matters.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from loopwise.library.arrays.axes import along
from loopwise.library.intrinsics import Array, Scalar, derivative_order
from loopwise.library.scipy.interpolate.queries import between_pieces

Stencil = tuple[Scalar, list[Scalar]]
"""The index of a coefficient, and the weights from that one on."""

LARGEST_UNROLLED = 16
"""A sum of more products than this is a loop along its first axis."""


def first_active(knots: Array, degree: int, x: Scalar, side: Any = "right") -> Scalar:
    """The first B-spline of the piece that holds `x`, or of the nearest piece."""
    return np.searchsorted(knots[degree + 1 : len(knots) - degree - 1], x, side)


def basis(knots: Array, degree: int, first: Scalar, x: Scalar, order: int) -> list[Scalar]:
    """The derivatives of `order` of the B-splines from `first` on.

    Each level is one degree higher. The last `order` of them differentiate.
    """
    if order > degree:
        return [np.float64(0)] * (degree + 1)
    near = [knots[first + k] for k in tuple(range(1, 2 * degree + 1))]
    values = [np.float64(1)]
    for level in tuple(range(1, degree + 1)):
        higher = [np.float64(0)]
        for k in tuple(range(level)):
            left, right = near[degree + k - level], near[degree + k]
            share = values[k] / (right - left) if right != left else np.float64(0)
            down, up = (-level, level) if level > degree - order else (right - x, x - left)
            higher[k] += share * down
            higher.append(share * up)
        values = higher
    return values


class Place:
    """A coordinate `x` among the knots of one axis, where the derivative of `order` is wanted."""

    def __init__(
        self,
        knots: Array,
        degree: int,
        x: Scalar,
        order: int = 0,
        *,
        is_periodic: bool = False,
        may_repeat: bool = True,
    ) -> None:
        self.knots, self.degree, self.x, self.order = knots, degree, x, order
        self.is_periodic, self.may_repeat = is_periodic, may_repeat
        self.first = first_active(knots, degree, x)

    def stencil(self, more: int) -> Stencil:
        """For `more` derivatives than are wanted."""
        return self.first, basis(self.knots, self.degree, self.first, self.x, self.order + more)

    def stencil_before(self, more: int) -> Stencil:
        """The same at the end of the piece before."""
        knots, degree = self.knots, self.degree
        x = knots[-degree - 1] if self.is_periodic and self.first == 0 else self.x
        first = first_active(knots, degree, x, "left")
        return first, basis(knots, degree, first, x, self.order + more)

    def offset(self) -> Scalar:
        return self.x - self.knots[self.first + self.degree]

    def is_at_break(self) -> Scalar:
        """Whether it is at a knot, where a derivative that is being taken may jump."""
        left = self.degree - self.order
        if left <= 0 or (left > derivative_order() and not self.may_repeat):
            return False
        return self.offset() == 0 and (self.is_periodic or self.first > 0)


def contract(c: Array, stencils: Sequence[Stencil], index: tuple[Scalar, ...] = ()) -> Array:
    """The weighted sum over the first axes of `c[index]`, one for each stencil."""
    if len(stencils) == 0:
        return c[index]
    first, weights = stencils[0]
    steps: Any = tuple(range(len(weights)))
    if len(stencils) > 1 and math.prod([len(s[1]) for s in stencils]) > LARGEST_UNROLLED:
        weights, steps = np.array(weights), range(len(weights))  # type: ignore[assignment]
    total = np.zeros(c.shape[len(index) + len(stencils) :], np.result_type(c, np.float64))[()]
    for k in steps:
        total = total + contract(c, stencils[1:], (*index, first + k)) * weights[k]
    return total


def evaluate(c: Array, places: tuple[Any, ...]) -> Array:
    """The spline with the coefficients `c`, at a `Place` on each of their first axes."""
    stencils: Any = tuple([place.stencil(0) for place in places])
    y = contract(c, stencils)
    for axis in tuple(range(len(places) if derivative_order() else 0)):
        if places[axis].is_at_break():
            y = _at_break(y, c, stencils, axis, places[axis])
    return y


def _at_break(y: Array, c: Array, stencils: Any, axis: int, place: Place) -> Array:
    def jump(j: int) -> Array:
        before: Any = (*stencils[:axis], place.stencil_before(j), *stencils[axis + 1 :])
        after: Any = (*stencils[:axis], place.stencil(j), *stencils[axis + 1 :])
        return contract(c, before) - contract(c, after)

    return between_pieces(y, place.offset(), jump, place.degree - place.order)


def padded(t: Array, c: Array) -> Array:
    """FITPACK keeps as many coefficients as knots."""
    found = np.zeros((len(t), *c.shape[1:]), c.dtype)
    found[: len(c)] = c[: len(t)]
    return found


def differentiated(t: Array, c: Array, k: int, times: int) -> tuple[Array, Array, int]:
    """The knots, coefficients and degree of a derivative, or of an integral if `times` is negative.

    The coefficients are `padded`.
    """
    if times > k:
        raise ValueError(f"Order of derivative (n = {times}) must be <= order of spline (k = {k})")
    if times == 0:
        return t, padded(t, c), k
    for _ in tuple(range(abs(times))):
        n = len(t) - k - 1
        if times > 0:
            widths = along(0, c.ndim, t[k + 1 : -1] - t[1:n])
            if np.any(widths == 0):
                raise ValueError(
                    "The spline has internal repeated knots and is not differentiable "
                    f"{times} times"
                )
            lower = np.zeros((len(t) - 2, *c.shape[1:]), c.dtype)
            lower[: n - 1] = (c[1:n] - c[: n - 1]) * k / widths
            t, c, k = t[1:-1], lower, k - 1
        else:
            higher = np.zeros((len(t) + 2, *c.shape[1:]), c.dtype)
            for i in range(len(t) + 1):
                higher[i + 1] = higher[i]
                if i < n:
                    higher[i + 1] += c[i] * ((t[i + k + 1] - t[i]) / (k + 1))
            t, c, k = np.concatenate((t[:1], t, t[-1:])), higher, k + 1
    return t, c, k


def clamped(t: Array, k: int, x: Scalar) -> Scalar:
    """`x`, or the nearer end of the interval on which the spline is defined."""
    return np.clip(np.float64(x), t[k], t[-k - 1])


def integral(t: Array, c: Array, k: int, a: Scalar, b: Scalar) -> Array:
    """From `a` to `b`, with the first and last pieces extended."""
    t, c, k = differentiated(t, c, k, -1)
    return evaluate(c, (Place(t, k, b),)) - evaluate(c, (Place(t, k, a),))
