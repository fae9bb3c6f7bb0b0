"""What all interpolators share: arrays of query points, and slopes where two pieces meet."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.library.arrays.axes import flat
from loopwise.library.intrinsics import (
    Array,
    DType,
    Scalar,
    Shape,
    derivative_order,
    is_static,
    make_complex,
    static,
    with_slopes_of,
)


def double(a: Array) -> DType:
    """The dtype in which SciPy keeps the coefficients for the data `a`."""
    return np.complex128 if np.iscomplexobj(a) else np.float64


def doubles(a: Array) -> Array:
    return np.asarray(a, double(a))


def each_point(at: Callable[[Scalar], Array], x: Array, shape: Shape, dtype: DType) -> Array:
    """`at` of each element of `x`. Its results have `shape`, whose axes follow those of `x`."""
    if x.ndim == 0:
        return np.array(at(x[()]), dtype)
    points = flat(x)
    found = np.zeros((len(points), *shape), dtype)
    for k in range(len(points)):
        found[k] = at(points[k])
    return found if x.ndim == 1 else found.reshape((*x.shape, *shape))


def each_row(at: Callable[[Array], Array], xi: Array, shape: Shape, dtype: DType) -> Array:
    """The same for points whose coordinates lie along the last axis of `xi`."""
    if xi.ndim == 1:
        return np.array(at(xi), dtype)
    rows = xi if xi.ndim == 2 else xi.reshape(-1, xi.shape[-1])
    if len(rows) == 1 and is_static(len(rows)):
        return np.array(at(rows[0]), dtype).reshape((*xi.shape[:-1], *shape))
    found = np.zeros((len(rows), *shape), dtype)
    for k in range(len(rows)):
        found[k] = at(rows[k])
    return found if xi.ndim == 2 else found.reshape((*xi.shape[:-1], *shape))


def same_length(x: Array, y: Array) -> tuple[Array, Array]:
    """Arrays of equal length, which is then a constant for both if it is for one."""
    if is_static(len(x)) == is_static(len(y)):
        return x, y
    length = len(x) if is_static(len(x)) else len(y)
    return x.reshape(length), y.reshape((length, *y.shape[1:]))


def to_front(y: Array, axis: int) -> Array:
    return y if axis == 0 else np.moveaxis(y, axis, 0)


def from_front(found: Array, count: int, axis: int) -> Array:
    """`found`, with its first `count` axes moved to where the data had `axis`."""
    axis = static(axis)
    if axis == 0 or count == 0:
        return found
    order = (*range(count, count + axis), *range(count), *range(count + axis, found.ndim))
    return np.transpose(found, order)


def mode(extrapolate: Any, default: Any) -> Any:
    """True, False or "periodic", as a constant."""
    chosen = static(default if extrapolate is None else extrapolate)
    return "periodic" if isinstance(chosen, str) and chosen == "periodic" else bool(chosen)


def wrapped(x: Scalar, start: Scalar, end: Scalar) -> Scalar:
    return start + (x - start) % (end - start)


def between_pieces(y: Array, offset: Scalar, jump: Callable[[int], Array], degree: int) -> Array:
    """`y`, the value at a knot, with the mean of the derivatives on its two sides.

    `offset` is the point less the knot, and so zero. `y` comes from the piece that a positive one
    leads into. `jump(j)` is the other piece's derivative of order `j`, less this one's.
    """
    carrier = y
    for j in tuple(range(1, min(derivative_order(), degree) + 1)):
        # Between two lines `abs` is exact, and tells differentiation that this is a kink.
        power = offset - np.abs(offset) if degree == 1 else offset**j
        carrier = carrier + jump(j) * (power / (2 * math.factorial(j)))
    return with_slopes(y, carrier, True)


def with_slopes(y: Array, carrier: Array, where: Array) -> Array:
    """`with_slopes_of`, for complex numbers too."""
    if not np.iscomplexobj(y):
        return with_slopes_of(y, carrier, where)
    real = with_slopes_of(y.real, carrier.real, where)
    return make_complex(real, with_slopes_of(y.imag, carrier.imag, where))


def beside_fill(y: Array, fill: Array, slope: Array, inward: Scalar) -> Array:
    """`y`, the value at an end of a table. A `fill` that continues it halves its `slope`.

    `inward` is the distance from the end, and so zero.
    """
    return with_slopes(y, y + slope * ((np.abs(inward) - inward) / 2), y == fill)
