"""How each primitive that computes acts on a batch. Some operand of each op here is varying."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from loopwise import ir, ops
from loopwise.ir import Computed, Dim, Op, Rules, Shape, Value
from loopwise.ops import Window, derivatives, dims, routines
from loopwise.ops.arrays import fill_to
from loopwise.ops.unbounded import Unbounded


@dataclass
class Varying:
    """One value for each example: the rows of an array, or only those that `rows` picks."""

    array: Value
    rows: Value | None = None
    start: Dim | None = None
    """If the values are consecutive integers, the first."""

    @property
    def value(self) -> Value:
        return self.array if self.rows is None else ops.gather(self.array, [self.rows])

    def example(self, index: Value) -> Value:
        row = ops.row(self.rows, index) if self.rows else index
        return ops.row(self.array, row)

    def among(self, rows: Value) -> Varying:
        return Varying(self.array, rows if self.rows is None else ops.gather(self.rows, [rows]))


Operand: TypeAlias = Value | Varying
Rule: TypeAlias = Callable[[Op, Sequence[Operand], Dim], Sequence[Value]]
RULES = Rules[Rule]("batching", excludes=(ops.iota, Unbounded), within=Computed)
"""Varying lengths make arrays ragged, so `iota` never comes here."""
_rule = RULES.of
_rule(derivatives.stop_gradient)(lambda op, operands, count: [stacked(operands[0], count)])


def shape_of(x: Operand) -> Shape:
    """For one example."""
    return x.array.shape[1:] if isinstance(x, Varying) else x.shape


def stacked(x: Operand, count: Dim, shape: Shape | None = None) -> Value:
    """`x` with a leading axis. With `shape`, a scalar is also repeated to fill that."""
    whole = (count, *(shape_of(x) if shape is None else shape))
    return fill_to(x.value, whole) if isinstance(x, Varying) else fill_to(x, whole, 1)


def _spread(x: Operand, count: Dim, shape: Shape) -> Value:
    """As `stacked`, where a uniform scalar can stand for itself."""
    return x if isinstance(x, Value) and not x.shape else stacked(x, count, shape)


@_rule(ops.Elementwise, ops.call, ops.ufunc_loop, ops.sift)
def _elementwise(op: Op, operands: Sequence[Operand], count: Dim) -> Sequence[Value]:
    shape = max(map(shape_of, operands), key=len)
    return ir.current().emit(op.primitive, [_spread(x, count, shape) for x in operands], **op.attrs)


@_rule(routines.run_routine)
def _routine(op: Op, operands: Sequence[Operand], count: Dim) -> Sequence[Value]:
    return routines.run_routine(op.attrs["routine"], [stacked(x, count) for x in operands])


@_rule(ops.reshape)
def _reshape(op: Op, operands: Sequence[Operand], count: Dim) -> Sequence[Value]:
    x, sizes = operands[0], [size for size in operands[1:] if isinstance(size, Value)]
    assert len(sizes) == len(operands) - 1, "only ops on ragged arrays have varying sizes"
    return [ops.reshape(stacked(x, count), (count, *map(ops.as_dim, sizes)))]


@_rule(ops.reduce)
def _reduce(op: Op, operands: Sequence[Operand], count: Dim) -> Sequence[Value]:
    (x, initial), combine, axes = operands, op.attrs["combine"], op.attrs["axes"]
    if isinstance(initial, Value):
        return [ops.reduce(stacked(x, count), initial, combine, axes)]
    neutral = ops.reduce.identity(combine, op.results[0].dtype)
    folded = ops.reduce(stacked(x, count), neutral, combine, axes)
    return [combine(stacked(initial, count, folded.shape[1:]), folded)]


@_rule(ops.matmul)
def _matmul(op: Op, operands: Sequence[Operand], count: Dim) -> Sequence[Value]:
    """With one shared matrix, the examples' rows make one tall matrix."""
    a, b = operands

    def tall(rows: Value, shared: Value) -> Value:
        flat = ops.reshape(rows, (dims.multiply(count, rows.shape[1]), rows.shape[2]))
        return ops.reshape(ops.matmul(flat, shared, **op.attrs), (*rows.shape[:2], shared.shape[1]))

    if len(shape_of(a)) == 2 and isinstance(b, Value):
        return [tall(stacked(a, count), b)]
    if len(shape_of(a)) == 2 and isinstance(a, Value):
        return [ops.swapped(tall(ops.swapped(stacked(b, count)), ops.swapped(a)))]
    return [ops.matmul(stacked(a, count), stacked(b, count), **op.attrs)]


# Indexing


def _gather_from(x: Operand, indices: Sequence[Value]) -> Value:
    """Each example takes from its own row of `x`, or from a uniform `x` itself."""
    if isinstance(x, Value):
        return ops.gather(x, indices)
    return ops.gather(x.array, [_rows(indices[0].shape, x.rows), *indices])


def _rows(shape: Shape, rows: Value | None = None) -> Value:
    """For indices of this shape, the row that each belongs to."""
    return fill_to(rows or ops.iota(shape[0]), shape)


def _with_batch_axis(window: Window, count: Dim) -> Window:
    steps = ((1, *[0] * len(window.starts)), *((0, *step) for step in window.steps))
    return Window((0, *window.starts), (count, *window.shape), steps)


def _parse(base: Operand, parts: Sequence[Operand]) -> Window:
    """A window whose starts and steps may be `Varying`."""
    sizes = [ops.as_dim(x) if isinstance(x, Value) else x for x in parts]
    return Window.parse(len(shape_of(base)), sizes)


def _indices(window: Window, base: Shape, count: Dim) -> list[Value]:
    """The window as indices into leading axes. Trailing axes that it shows whole are left out."""
    whole, leading, kept = Window.whole(base), len(base), len(window.shape)
    while leading > 1 and kept:
        axis, last = leading - 1, kept - 1
        alone = all(step[axis] == 0 for step in window.steps[:last])
        shown = window.starts[axis], window.shape[last], window.steps[last]
        if not alone or shown != (0, base[axis], whole.steps[axis]):
            break
        leading, kept = axis, last
    shape = (count, *window.shape[:kept])

    def spread(x: Dim | Varying) -> Value:
        return stacked(x, count, shape[1:]) if isinstance(x, Varying) else ops.as_value(x)

    indices = []
    for axis in range(leading):
        index = spread(window.starts[axis])
        for k, step in enumerate(window.steps[:kept], 1):
            if step[axis] != 0:
                along = fill_to(ops.iota(shape[k]), shape, k)
                index = ops.add(index, ops.multiply(along, spread(step[axis])))
        indices.append(index if index.shape else ops.fill(index, shape))
    return indices


@_rule(ops.view)
def _view(op: Op, operands: Sequence[Operand], count: Dim) -> Sequence[Value]:
    x, window = operands[0], _parse(operands[0], operands[1:])
    moving = [part for part in window.parts() if isinstance(part, Varying)]
    if isinstance(x, Varying) and not moving:
        shown = ops.view(x.array, _with_batch_axis(window, x.array.shape[0]))
        return [Varying(shown, x.rows).value]
    firsts = [part.start if isinstance(part, Varying) else part for part in window.starts]
    along = tuple(int(isinstance(part, Varying)) for part in window.starts)
    if isinstance(x, Value) and sum(along) == len(moving) and None not in firsts:
        starts = tuple(first for first in firsts if first is not None)
        return [ops.view(x, Window(starts, (count, *window.shape), (along, *window.steps)))]
    return [_gather_from(x, _indices(window, shape_of(x), count))]


@_rule(ops.update)
def _update(op: Op, operands: Sequence[Operand], count: Dim) -> Sequence[Value]:
    window, adds = _parse(operands[0], operands[2:]), op.attrs["add"]
    x, values = stacked(operands[0], count), _spread(operands[1], count, window.shape)
    if not any(isinstance(part, Varying) for part in operands[2:]):
        return [ops.update(x, _with_batch_axis(window, count), values, add=adds)]
    indices = _indices(window, shape_of(operands[0]), count)
    return [ops.scatter(x, [_rows(indices[0].shape), *indices], values, ops.add if adds else None)]


@_rule(ops.gather)
def _gather(op: Op, operands: Sequence[Operand], count: Dim) -> Sequence[Value]:
    x, shape = operands[0], max(map(shape_of, operands[1:]), key=len)
    return [_gather_from(x, [stacked(index, count, shape) for index in operands[1:]])]


@_rule(ops.scatter)
def _scatter(op: Op, operands: Sequence[Operand], count: Dim) -> Sequence[Value]:
    x, shape = stacked(operands[0], count), max(map(shape_of, operands[2:]), key=len)
    indices = [_rows((count, *shape)), *(stacked(y, count, shape) for y in operands[2:])]
    values = _spread(operands[1], count, shape + x.shape[len(indices) :])
    return [ops.scatter(x, indices, values, **op.attrs)]
