"""The transpose of a `pfor`.

Each example is run again just before it is transposed, so its tapes stay small and in cache. An
array that examples read a row of gets their cotangents stacked. For anything else they are summed:
example `i` adds to the partial sum `i % count`, in order, and the partial sums are added in order,
so the bits do not depend on lanes or threads.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from loopwise import ir, ops
from loopwise.ir import FLOAT, INDEX, Dim, Op, Region, Type, Value
from loopwise.ops import Window, dims
from loopwise.ops.unbounded import is_unbounded
from loopwise.transforms.sizes import is_small
from loopwise.transforms.variance import Variance

if TYPE_CHECKING:
    from loopwise.transforms.differentiate.reverse import Transposer

SUMMED_TABLE = 1024
"""A table of up to this size that is indexed by the data is summed, not stacked and scattered."""
WIDENED_SIZE = 64
"""A float32 sum of up to this size is kept in float64, so that long ones do not drift."""
PARTIAL_SUMS = 32, 1024
PARTIAL_ELEMENTS = 2**20
"""There are fewer partial sums, within those bounds, where they would hold more than this."""
DIVERGENT_ELEMENTS = 2**18
"""Where trip counts differ, there are as many as hold this, so that they can be sorted by those."""


class _Row(NamedTuple):
    array: Value
    axis: int
    position: Value


Rows: TypeAlias = dict[Op, list[_Row]]


def single_out_rows(region: Region, linear: set[Value]) -> Rows:
    """Make each row of a linear array that a `pfor` reads a linear parameter of its body.

    The array becomes an operand. Such a `pfor` can be transposed, but no longer run.
    """
    found: Rows = {}
    for op in (op for op in region.walk() if op.primitive is ops.pfor):
        (body,), params = op.regions, dict[_Row, Value]()
        reads = (x for x in body.walk() if x.primitive is ops.view and x.operands[0] in linear)
        for read, row in ((read, row) for read in reads if (row := _row(read, body))):
            if row not in params:
                dtype, shape = row.array.type
                params[row] = body.add_param(Type(dtype, _without(shape, row.axis)))
            starts, shape, steps = ops.view.window(read)
            steps = tuple(_without(step, row.axis) for step in steps)
            within = Window(_without(starts, row.axis), shape, steps)
            read.operands = (params[row], *map(ops.as_value, within.parts()))
        op.operands += tuple(row.array for row in params)
        linear.update(params.values())
        found[op] = list(params)
    return found


def _without(parts: ir.Shape, axis: int) -> ir.Shape:
    return parts[:axis] + parts[axis + 1 :]


def _row(read: Op, body: Region) -> _Row | None:
    array, window = read.operands[0], ops.view.window(read)
    if array.region is None or body.owns(array):
        return None
    is_summed = is_small(array.shape, SUMMED_TABLE)
    for axis, start in enumerate(window.starts):
        if not isinstance(start, Value) or any(step[axis] != 0 for step in window.steps):
            continue
        if start is body.params[0] or (start.region is body and not is_summed):
            return _Row(array, axis, start)
    return None


def transpose_pfor(outer: Transposer, op: Op) -> None:
    (body,), count = op.regions, outer.size(ops.as_dim(op.operands[0]))
    rows = outer.rows[op]
    shared = [x for x in body.free_values() if outer.is_linear(x)]
    seeds = outer.take_all(outer.linears(op, op.results))
    environment = outer.outer_values(op)
    survived = outer.primal(outer.course[op]) if op.attrs["masked"] else None

    def example(index: Value, sums: Sequence[Value], for_rows: bool = False) -> Sequence[Value]:
        """The rows' cotangents and positions, or else the new partial sums."""

        def run() -> Sequence[Value]:
            inner = outer.again(environment | {body.params[0]: index}, parallel=False)
            inner.sweep(body)
            inner.add_all(shared if sums else (), sums)
            for result, stack in zip(outer.linears(op, body.results), seeds, strict=True):
                inner.add(result, ops.row(stack, index))
            inner.transpose(body)
            if not for_rows:
                return inner.take_all(shared)
            return [*inner.take_all(body.params[1:]), *(inner.value(row.position) for row in rows)]

        if survived is None:
            return run()
        blanks = [*map(outer.primal_type, body.params[1:]), *[Type(INDEX)] * len(rows)]
        ok = ops.row(survived, index)
        return ops.branch(ok, run, lambda: [*map(ops.zeros, blanks)] if for_rows else sums)

    if rows:
        stacks = ops.stack(count, lambda index: example(index, [], for_rows=True))
        for row, stack, positions in zip(rows, stacks, stacks[len(rows) :], strict=False):
            _add_rows(outer, row, stack, None if row.position is body.params[0] else positions)
    if not shared:
        return
    if not outer.settings.parallel or any(map(is_unbounded, shared)):
        return outer.add_all(shared, ops.counted_loop(count, outer.take_all(shared), example))
    types = [*map(outer.primal_type, shared)]
    parts = dims.minimum(count, _partial_sums(types, body))

    def partial_sum(first: Value) -> Sequence[Value]:
        share = dims.add(dims.floor_divide(dims.subtract(dims.subtract(count, first), 1), parts), 1)

        def step(k: Value, sums: list[Value]) -> Sequence[Value]:
            pairs = zip(sums, types, strict=True)
            starts = [x if x.dtype == type.dtype else ops.zeros(type) for x, type in pairs]
            found = example(ops.as_value(dims.dot([k], [parts], first)), starts)
            news = zip(sums, found, strict=True)
            return [y if y.dtype == x.dtype else ops.add(x, ops.cast(y, x.dtype)) for x, y in news]

        return ops.counted_loop(share, [ops.zeros(_widened(type)) for type in types], step)

    for x, stack in zip(shared, ops.stack(parts, partial_sum), strict=True):
        outer.add(x, ops.cast(ops.sum_rows(stack), x.dtype))


def _widened(type: Type) -> Type:
    widens = type.dtype == np.float32 and is_small(type.shape, WIDENED_SIZE)
    return Type(FLOAT, type.shape) if widens else type


def _partial_sums(types: Sequence[Type], body: Region) -> Dim:
    size = dims.total([dims.product(type.shape) for type in types], 1)
    count = dims.floor_divide(PARTIAL_ELEMENTS, size)
    count = dims.minimum(dims.maximum(count, PARTIAL_SUMS[0]), PARTIAL_SUMS[1])
    if Variance(body, dict.fromkeys(body.params)).has_divergent_loop():
        return dims.maximum(count, dims.floor_divide(DIVERGENT_ELEMENTS, size))
    return count


def _add_rows(outer: Transposer, row: _Row, stack: Value, positions: Value | None) -> None:
    """Add stacked cotangents to an array's: at `positions`, or if None, one after another.

    A position may be out of range where the row was not read. Its cotangent is then zero.
    """
    shape = outer.shape(row.array)
    count, length = stack.shape[0], shape[row.axis]
    order = [*range(1, row.axis + 1), 0, *range(row.axis + 1, len(shape))]
    if positions is None:
        window = Window.transposed(stack.shape, order)
        if count == length:
            return outer.add(row.array, ops.view(stack, window))
        sizes = (*shape[: row.axis], dims.minimum(count, length), *shape[row.axis + 1 :])
        block = ops.view(stack, window._replace(shape=sizes))
        total = ops.update(outer.take(row.array), Window.whole(sizes), block, add=True)
        return outer.add(row.array, total)

    def add(index: Value, total: list[Value]) -> Sequence[Value]:
        position = ops.row(positions, index)

        def write() -> Sequence[Value]:
            window = Window.row(shape, position, row.axis)
            return [ops.update(total[0], window, ops.row(stack, index), add=True)]

        return ops.branch(dims.is_inside(position, length), write, lambda: total)

    outer.add(row.array, ops.counted_loop(count, [outer.take(row.array)], add)[0])
