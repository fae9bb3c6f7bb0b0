"""Piecewise polynomials in powers of the distance from each piece's first breakpoint."""

import math
from typing import Any, ClassVar, TypeVar

import numpy as np
import scipy.interpolate

from loopwise.errors import UnsupportedError
from loopwise.library.arrays.axes import along
from loopwise.library.intrinsics import (
    Adapter,
    Array,
    Scalar,
    derivative_order,
    refuse_unless,
    static,
)
from loopwise.library.registry import implements
from loopwise.library.scipy.interpolate import roots
from loopwise.library.scipy.interpolate.queries import (
    between_pieces,
    doubles,
    each_point,
    from_front,
    mode,
    wrapped,
)

Kind = TypeVar("Kind", bound="type[PPoly]")


def _factor(power: int, nu: int) -> float:
    """What `nu` differentiations bring down from `power`. A negative `nu` integrates."""
    return math.factorial(power) / math.factorial(power - nu)


def on_piece(c: Array, piece: Scalar, offset: Scalar, nu: int) -> Array:
    """The derivative of order `nu`. That of order -1 is the integral from the piece's start."""
    degree = static(len(c)) - 1
    total = np.zeros(c.shape[2:], c.dtype)[()]
    raised = offset if nu < 0 else 1.0
    for power in tuple(range(max(nu, 0), degree + 1)):
        total = total + c[degree - power, piece] * raised * _factor(power, nu)
        raised = raised * offset
    return total


def derivable(kind: Kind) -> Kind:
    """Give a class the twin that its derivatives are, which is made straight from coefficients."""
    kind._unchecked = type(kind.__name__, (kind,), {"__init__": kind._keep})
    return kind


@implements("scipy.interpolate.PPoly")
@derivable
class PPoly(Adapter):
    original = scipy.interpolate.PPoly
    _may_descend: ClassVar[bool] = True
    _unchecked: ClassVar[Any]

    def __init__(self, c: Array, x: Array, extrapolate: Any = None, axis: int = 0) -> None:
        c, x, axis = doubles(c), np.asarray(x, np.float64), static(axis)
        if c.ndim < 2:
            raise ValueError("Coefficients array must be at least 2-dimensional.")
        if not 0 <= axis < c.ndim - 1:
            raise ValueError(f"axis={axis} must be between 0 and {c.ndim - 1}")
        if axis:
            c = np.moveaxis(c, (axis, axis + 1), (0, 1))
        if x.ndim != 1:
            raise ValueError("x must be 1-dimensional")
        if len(x) < 2:
            raise ValueError("at least 2 breakpoints are needed")
        if len(c) == 0:
            raise ValueError("polynomial must be at least of order 0")
        if c.shape[1] != len(x) - 1:
            raise ValueError("number of coefficients != len(x)-1")
        if not (np.all(x[1:] >= x[:-1]) or np.all(x[1:] <= x[:-1])):
            raise ValueError("`x` must be strictly increasing or decreasing.")
        self._keep(c, x, mode(extrapolate, True), axis)

    def _keep(self, c: Array, x: Array, extrapolate: Any, axis: int) -> None:
        self.c, self.x, self.extrapolate, self.axis = c, x, extrapolate, axis

    def _piece(self, point: Scalar) -> Scalar:
        x = self.x
        if self._may_descend and x[-1] < x[0]:
            return len(x) - 2 - np.searchsorted(x[1:-1][::-1], point, "left")
        return np.searchsorted(x[1:-1], point, "right")

    def _covers(self, point: Scalar) -> Scalar:
        start, end = self.x[0], self.x[-1]
        return ((start <= point) & (point <= end)) | ((end <= point) & (point <= start))

    def _at(self, piece: Scalar, point: Scalar, nu: int, is_periodic: bool) -> Array:
        c, x = self.c, self.x
        offset, degree = point - x[piece], static(len(c)) - 1 - nu
        y = on_piece(c, piece, offset, nu)
        if derivative_order() and degree > 0 and offset == 0 and (is_periodic or piece > 0):
            before = piece - 1 if piece > 0 else len(x) - 2
            width = x[before + 1] - x[before]

            def jump(j: int) -> Array:
                return on_piece(c, before, width, nu + j) - on_piece(c, piece, 0.0, nu + j)

            y = between_pieces(y, offset, jump, degree)
        return y

    def __call__(self, x: Array, nu: int = 0, extrapolate: Any = None) -> Array:
        x, nu = np.asarray(x, np.float64), static(nu)
        extrapolate = mode(extrapolate, self.extrapolate)
        if nu < 0:
            raise ValueError("Order of derivative cannot be negative")

        def at(point: Scalar) -> Array:
            if extrapolate == "periodic":
                point = wrapped(point, self.x[0], self.x[-1])
            y = self._at(self._piece(point), point, nu, extrapolate == "periodic")
            return np.where(point == point if extrapolate else self._covers(point), y, np.nan)

        return from_front(each_point(at, x, self.c.shape[2:], self.c.dtype), x.ndim, self.axis)

    def _scaled(self, nu: int) -> Array:
        """The coefficients that differentiating `nu` times leaves, each times its factor."""
        c = self.c
        powers = tuple(range(static(len(c)) - 1, max(nu, 0) - 1, -1))
        return c[: len(powers)] * along(0, c.ndim, np.array([_factor(p, nu) for p in powers]))

    def derivative(self, nu: int = 1) -> Any:
        c, nu = self.c, static(nu)
        if nu < 0:
            return self.antiderivative(-nu)
        lower = self._scaled(nu) if nu < static(len(c)) else np.zeros_like(c[:1])
        return self._unchecked(lower, self.x, self.extrapolate, self.axis)

    def antiderivative(self, nu: int = 1) -> Any:
        x, nu = self.x, static(nu)
        if nu <= 0:
            return self.derivative(-nu)
        c = np.concatenate((self._scaled(-nu), np.zeros((nu, *self.c.shape[1:]), self.c.dtype)))
        for piece in range(1, len(x) - 1):
            for j in tuple(range(nu)):
                reached = on_piece(c, piece - 1, x[piece] - x[piece - 1], j)
                c[-1 - j, piece] = reached / math.factorial(j)
        return self._unchecked(c, x, mode(None, self.extrapolate) is True, self.axis)

    def _whole_pieces(self, start: Scalar, stop: Scalar) -> Array:
        c, x = self.c, self.x
        total = np.zeros(c.shape[2:], c.dtype)[()]
        for piece in range(min(start, stop), max(start, stop)):
            total = total + on_piece(c, piece, x[piece + 1] - x[piece], -1)
        return total if start <= stop else -total

    def integrate(self, a: Scalar, b: Scalar, extrapolate: Any = None) -> Array:
        x, a, b = self.x, np.float64(a), np.float64(b)
        extrapolate = mode(extrapolate, self.extrapolate)
        is_periodic, turns = extrapolate == "periodic", 0.0
        if is_periodic:
            refuse_unless(x[0] < x[-1], "These periodic breakpoints descend.", "Sort them.")
            turns = (b - x[0]) // (x[-1] - x[0]) - (a - x[0]) // (x[-1] - x[0])
            a, b = wrapped(a, x[0], x[-1]), wrapped(b, x[0], x[-1])
        if a != a or b != b:
            raise ValueError("Integral bounds not in order")
        first, last = self._piece(a), self._piece(b)
        total = self._at(last, b, -1, is_periodic) - self._at(first, a, -1, is_periodic)
        total = total + self._whole_pieces(first, last)
        if is_periodic:
            total = total + turns * self._whole_pieces(0, len(x) - 1)
        return np.where(True if extrapolate else self._covers(a) & self._covers(b), total, np.nan)

    def solve(self, y: Scalar = 0.0, discontinuity: bool = True, extrapolate: Any = None) -> Array:
        c, x = self.c, self.x
        if np.iscomplexobj(c):
            raise ValueError("Root finding is only for real-valued polynomials")
        if c.ndim > 2:
            raise UnsupportedError(
                "The roots of several polynomials at once cannot be compiled.", "Make one for each."
            )
        refuse_unless(x[0] <= x[-1], "These breakpoints descend.", "Sort them to find roots.")
        is_extended = bool(mode(extrapolate, self.extrapolate))
        return roots.solve(c[: static(len(c))], x, np.float64(y), discontinuity, is_extended)

    def roots(self, discontinuity: bool = True, extrapolate: Any = None) -> Array:
        return self.solve(0.0, discontinuity, extrapolate)
