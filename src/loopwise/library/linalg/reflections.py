"""Householder's reflections and plane rotations, with LAPACK's signs."""

import numpy as np

from loopwise.library.arrays.axes import conjugated
from loopwise.library.intrinsics import Array, Scalar


def power_of_two(a: Array) -> Scalar:
    """A divisor that brings `a` near 1, and rounds nothing."""
    return np.ldexp(0.5, np.frexp(np.max(np.abs(a), initial=0.0))[1])


def reflection(x: Array, k: int) -> tuple[Array, Scalar]:
    """`(v, t)`: the adjoint of `1 - t v v*` clears `x` after position `k`, and makes that real."""
    rows = np.arange(len(x))
    head, tail = x[k], np.where(rows > k, x, 0)
    if np.all(tail == 0) and head.imag == 0:
        return tail, x.dtype.type(0)
    scale = power_of_two(column := np.where(rows == k, head, tail))
    image = -np.copysign(scale * np.linalg.norm(column / scale), head.real)
    return np.where(rows == k, 1, tail / (head - image)), (image - head) / image


def from_left(a: Array, v: Array, t: Scalar) -> None:
    """Multiply `a` by the adjoint of a `reflection`."""
    a -= conjugated(t) * v[:, None] * (conjugated(v) @ a)


def from_right(a: Array, v: Array, t: Scalar) -> None:
    """Multiply `a` by a `reflection`."""
    a -= t * (a @ v)[:, None] * conjugated(v)


def turn(rows: Array, i: int, j: int, cosine: Scalar, sine: Scalar) -> None:
    """Rotate rows `i` and `j`."""
    x, y = rows[i], rows[j]
    rows[i], rows[j] = cosine * x + sine * y, cosine * y - sine * x
