"""Arithmetic on sizes and indices, which stay Python integers for as long as they are static."""

import functools
import operator
from collections.abc import Callable, Iterable

from loopwise.ir import Dim, Shape, Value
from loopwise.ops import elementwise
from loopwise.ops.elementwise import Elementwise
from loopwise.ops.shapes import as_dim, as_value


def _lift(primitive: Elementwise, static: Callable[[int, int], int]) -> Callable[[Dim, Dim], Dim]:
    def apply(a: Dim, b: Dim) -> Dim:
        if isinstance(a, int) and isinstance(b, int):
            return static(a, b)
        return as_dim(primitive(as_value(a), as_value(b)))

    return apply


add = _lift(elementwise.add, operator.add)
subtract = _lift(elementwise.subtract, operator.sub)
multiply = _lift(elementwise.multiply, operator.mul)
floor_divide = _lift(elementwise.floor_divide, lambda a, b: a // b if b else 0)
remainder = _lift(elementwise.remainder, lambda a, b: a % b if b else 0)
minimum = _lift(elementwise.minimum, min)
maximum = _lift(elementwise.maximum, max)


def ceiling_divide(a: Dim, b: Dim) -> Dim:
    """For a positive `b`."""
    return floor_divide(add(a, subtract(b, 1)), b)


def total(sizes: Iterable[Dim], start: Dim = 0) -> Dim:
    return functools.reduce(add, sizes, start)


def product(sizes: Iterable[Dim]) -> Dim:
    one: Dim = 1
    return functools.reduce(multiply, sizes, one)


def dot(a: Iterable[Dim], b: Iterable[Dim], start: Dim = 0) -> Dim:
    for x, y in zip(a, b, strict=True):
        if x != 0 and y != 0:
            start = add(start, multiply(x, y))
    return start


def unravel(position: Dim, shape: Shape) -> Shape:
    """The index of the element at `position` in row-major order."""
    index: list[Dim] = []
    for size in shape[:0:-1]:
        index.append(remainder(position, size))
        position = floor_divide(position, size)
    return (position, *reversed(index)) if shape else ()


def row_major_strides(shape: Shape) -> Shape:
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))


def is_inside(position: Value, size: Dim) -> Value:
    is_natural = elementwise.less_equal(0, position)
    return elementwise.bitwise_and(is_natural, elementwise.less(position, as_value(size)))


def wrap(index: Value, size: Dim) -> tuple[Value, Value]:
    """The position that `index` means, and whether there is such a position."""
    length = as_value(size)
    position = elementwise.select(elementwise.less(index, 0), elementwise.add(index, length), index)
    return position, is_inside(position, length)
