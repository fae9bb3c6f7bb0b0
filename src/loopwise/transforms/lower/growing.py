"""Unbounded arrays, lowered: a buffer that can grow, and an extent that is a scalar like any other.

Where every op says that it is `INSIDE` or `NEXT`, and nothing is copied, the extent is dead code.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from loopwise import ops
from loopwise.ir import Dim, DType, Op, Shape, Value
from loopwise.ops import dims, memory
from loopwise.ops.parts import by_parts, part_count, part_dtype
from loopwise.ops.unbounded import Reach
from loopwise.transforms.lower.arrays import (
    Array,
    Contents,
    Lazy,
    Scalars,
    Stored,
    element_of,
    zero,
)
from loopwise.transforms.lower.environment import Environment
from loopwise.transforms.lower.loops import Level, for_each, level
from loopwise.transforms.sizes import is_small


@dataclasses.dataclass(eq=False)
class Growing(Stored):
    """Its shape is its extent."""

    owner: Level = dataclasses.field(default_factory=level)
    """The code that made it. That inside a `launch` may only read it."""

    @staticmethod
    def empty(dtype: DType) -> Growing:
        return Growing(dtype, (0,), memory.growable(part_dtype(dtype)), (1,), whole=True)

    @property
    def extent(self) -> Dim:
        return self.shape[0]

    def up_to(self, extent: Dim) -> Growing:
        return dataclasses.replace(self, shape=(extent,))

    def block(self, start: Dim, shape: Shape) -> Stored:
        return Stored(self.dtype, shape, self.buffer, dims.row_major_strides(shape), start)

    def reserve(self, count: Dim) -> None:
        memory.reserve(self.buffer, dims.multiply(count, part_count(self.dtype)))

    def write(self, source: Array) -> None:
        """Take over the elements of another, up to its extent."""
        if source.shape != (0,):
            self.reserve(source.shape[0])
            _fill(self.block(0, source.shape), source)

    @staticmethod
    def of(source: Array) -> Growing:
        result = Growing.empty(source.dtype)
        result.write(source)
        return result.up_to(source.shape[0])

    def copy(self) -> Growing:
        return Growing.of(self)

    def extended(self, zeros_end: Dim, end: Dim) -> Growing:
        """With room up to `end`, and zeros from the old extent up to `zeros_end`."""
        self.reserve(end)
        gap = dims.subtract(zeros_end, self.extent)
        if zeros_end != 0:
            zeros = Scalars.of(zero(self.dtype))
            ops.when(
                ops.less(0, ops.as_value(gap)),
                lambda: _fill(self.block(self.extent, (gap,)), zeros),
            )
        return self.up_to(dims.maximum(self.extent, end))


def _fill(place: Stored, source: Array, *, add: bool = False) -> None:
    def put(index: Shape) -> None:
        element = element_of(source, index)
        place.put(index, by_parts(ops.add, place.at(index), element) if add else element)

    for_each(place.shape, put, any_order=True)


def _place(parts: Sequence[Array]) -> tuple[Dim, Shape]:
    start, *shape = (ops.as_dim(part.at(())) for part in parts)
    return start, (*shape,)


def _own(lowering: Environment, op: Op, x: Growing, source: Array) -> tuple[Growing, Array]:
    """`x` where `op` may change it, and `source` where that does not."""
    x = x if lowering.owned(op, x) else x.copy()
    return x, source.copy() if x.buffer in source.reads else source


def read(lowering: Environment, op: Op, operands: Sequence[Growing]) -> Sequence[Array]:
    x, (start, shape) = operands[0], _place(operands[1:])
    block = x.block(start, shape)
    if op.attrs["reach"] is Reach.INSIDE:
        return [block]
    if start == 0 and not is_small(shape) and x.owner is level():
        x.extended(end := dims.product(shape), end)  # Zeros there change nothing, and save tests.
        return [block]

    def element(index: Shape) -> Value:
        position = ops.as_value(dims.dot(index, block.strides, start))
        inside = ops.less(position, ops.as_value(x.extent))
        return ops.branch(inside, lambda: [block.at(index)], lambda: [zero(x.dtype)])[0]

    return [Lazy(x.dtype, shape, element, [block], in_step=False)]


def write(lowering: Environment, op: Op, operands: Sequence[Growing]) -> Sequence[Array]:
    x, (start, shape) = operands[0], _place(operands[2:])
    values: Array = operands[1]
    is_all = x.extent == 0 and start == 0 and len(shape) == len(values.shape) == 1
    if is_all and lowering.lifetimes.is_only_yielded(op.results[0]):
        return [Contents(x.dtype, shape, values.at, [values], costly=False)]
    x, values = _own(lowering, op, x, values)
    reach, adds, end = op.attrs["reach"], op.attrs["add"], dims.add(start, dims.product(shape))
    if x.extent == 0 and start == 0:
        reach, adds = Reach.NEXT, False
    if reach is not Reach.INSIDE:
        x = x.extended(0 if reach is Reach.NEXT else end if adds else start, end)
    _fill(x.block(start, shape), values, add=adds)
    return [x]


def add(lowering: Environment, op: Op, operands: Sequence[Growing]) -> Sequence[Array]:
    a, b = operands if lowering.owned(op, operands[0]) else operands[::-1]
    total, term = _own(lowering, op, a, b)
    total = total.extended(b.extent, b.extent)
    _fill(total.block(0, b.shape), term, add=True)
    return [total]
