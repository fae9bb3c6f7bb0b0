"""Arrays whose elements are in a pool, which has a table for each dtype.

Such an array is only some integers: where its elements start, and the shapes and steps of its view.
So a growing container can hold it whatever its shape, and a write to it is seen wherever it is
held.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from loopwise import ir, ops
from loopwise.frontend.objects import arrays, numbers, protocol, table
from loopwise.frontend.objects.arrays import Array, Cell, Part, Reshaped, Step
from loopwise.frontend.objects.numbers import Number
from loopwise.frontend.trace import state
from loopwise.frontend.trace.aliases import Marks
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.forms import Only
from loopwise.frontend.trace.model import Constructor, Parting, Unshareable, model
from loopwise.frontend.trace.state import Poison, Reduction
from loopwise.frontend.trace.tables import Pool, Table, as_length
from loopwise.ir import Dim, DType, Shape, Value
from loopwise.nests import Contents
from loopwise.ops import Window, dims, unbounded
from loopwise.ops.unbounded import Reach


class _Kind(NamedTuple):
    """All of a pooled array but its integers."""

    pool: Pool
    rank: int
    steps: tuple[Part | tuple[type, int], ...]
    """For a window or a reshaping, its class and the rank of its result."""
    dtype: DType
    permuted: bool
    read_only: bool
    marks: Marks


class PooledArray(Array):
    cell: _Block

    def slot(self) -> Any:
        return None

    def contents(self) -> Contents:
        cell, parts = self.cell, [self.cell.start, *self.cell.shape]
        steps: list[Part | tuple[type, int]] = []
        for step in self.steps:
            steps.append(step if isinstance(step, Part) else (type(step), len(step.shape)))
            parts += step.parts() if isinstance(step, Window) else getattr(step, "shape", ())
        kind = _Kind(
            cell.pool,
            len(cell.shape),
            (*steps,),
            self.dtype,
            cell.permuted,
            self.read_only,
            cell.marks,
        )
        return Contents(Constructor(_rebuilt, kind), numbers.as_tuple((*parts,)))  # type: ignore[arg-type]

    def fingerprint(self) -> Hashable:
        layout, items = self.contents()
        return layout, *(model(x).fingerprint() for x in items)

    def variety(self) -> Hashable:
        return self.contents().layout

    promoted_variety = ragged_variety = variety

    def predates(self, parting: Parting) -> bool | Poison:
        return True

    def storable(self) -> object:
        return self

    def reduce(self) -> Reduction:
        raise Unshareable

    def identical(self, other: object) -> Test | None:
        if not isinstance(other, PooledArray) or other.cell.pool != self.cell.pool:
            return None
        if self.cell.marks.is_stored or other.cell.marks.is_stored:
            self.cell.refuse_as_stored("compared by identity")
        if self.steps or other.steps:
            self.refuse("`is`, on a view that a container may hold,")
        return protocol.equal(*(numbers.length(x.cell.start) for x in (self, other)))


class _Block(Cell):
    """Consecutive rows of a pool."""

    array_class = PooledArray

    def __init__(self, pool: Pool, start: Dim, shape: Shape, permuted: bool, marks: Marks) -> None:
        super().__init__(None, None, permuted)
        self.pool, self.start, self.shape, self.marks = pool, start, shape, marks

    def get(self) -> Value:
        if not (columns := self.pool.rows.columns):
            raise state.Unreachable
        return unbounded.read(columns[0], self.start, self.shape, Reach.INSIDE)

    def write(self, value: Value | Poison) -> None:
        assert isinstance(value, Value)
        self.permit_write()
        start, rows, update = self.start, self.pool.rows, value.made_by(ops.update)
        if update and update.operands[0] is self.get() and not update.attrs["add"]:
            window = ops.update.window(update)
            if not window.shape:  # One element, which need not take time for all.
                start = dims.dot(window.starts, dims.row_major_strides(self.shape), start)
                value = update.operands[1]
        column = unbounded.write(rows.columns[0], start, value, None, Reach.INSIDE)
        self.pool.slot.set(Table(rows.count, rows.item, (column,)))


def _rebuilt(kind: _Kind, *numbers: object) -> Array:
    parts = map(protocol.as_dim, numbers)

    def lengths(count: int) -> Shape:
        return tuple(as_length(ops.as_value(next(parts))) for _ in range(count))

    cell = _Block(kind.pool, next(parts), shape := lengths(kind.rank), kind.permuted, kind.marks)
    steps: list[Step] = []
    for step in kind.steps:
        if isinstance(step, Part):
            steps.append(step)
        elif step[0] is Reshaped:
            steps.append(Reshaped(shape := lengths(step[1])))
        else:
            steps.append(window := _window(parts, len(shape), step[1]))
            shape = window.shape
    return Array(cell, kind.dtype, shape, (*steps,), kind.read_only)


def _window(parts: Iterator[Dim], base: int, rank: int) -> Window:
    window = Window.parse(base, [next(parts) for _ in range(base + rank * (base + 1))])
    return window._replace(shape=tuple(as_length(ops.as_value(size)) for size in window.shape))


@table.native(arrays.POOLED)
def pooled(x: Array, marks: Marks) -> Array:
    """A copy in the pool. If its `marks` say that it is stored, it cannot be changed there."""
    value, pool = x.read(), Pool.named(x.dtype)
    column = pool.rows.columns[0] if pool.rows.columns else unbounded.empty(x.dtype)
    start = pool.take(dims.maximum(dims.product(value.shape), 1))
    if ops.as_value(dims.product(value.shape)).bounds[0] == 0:  # An empty one takes a row too.
        column = unbounded.write(column, start, ir.constant(0, x.dtype), None, Reach.NEXT)
    column = unbounded.write(column, start, value, None, Reach.NEXT)
    pool.slot.set(Table(pool.rows.count, Only(Number(x.dtype, False)), (column,)))
    cell = _Block(pool, start, value.shape, x.is_permuted(), marks)
    return Array(cell, x.dtype, value.shape, (), x.read_only)
