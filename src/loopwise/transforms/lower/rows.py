"""Moving an example's row between a shared array and its lane, a run of elements at a time.

Element by element, each would be a gather or a scatter. A run is a plain access for each lane and a
few shuffles, which is several times faster. So a row that is read at uniform positions is first
copied whole, into a private buffer.
"""

import dataclasses
from collections.abc import Callable

from loopwise import ir, ops
from loopwise.ir import BOOL, Dim, Op, Region, Value
from loopwise.ops import dims, memory
from loopwise.ops.parts import part_count, part_dtype
from loopwise.transforms.lower.arrays import Array, Stored
from loopwise.transforms.variance import Variance

STAGED_ELEMENTS, REREAD_ELEMENTS = 512, 2**14
"""The longest row that is copied; and the longest if nested loops read it, and so read it often."""
LONGEST_RUN = 8
UNROLLED_RUNS = 2


def worth_staging(pfor: Op) -> list[Value]:
    """The outer arrays of which iteration `i` reads only row `i`, and the same parts as others do.

    The counters of a divergent loop are taken to vary, as they will if it is compacted. It
    cannot be if it has an array whose length varies.
    """
    (body,), count = pfor.regions, ops.as_dim(pfor.operands[0])
    index, arrays = body.params[0], [x for x in body.free_values() if x.shape[:1] == (count,)]
    if not (arrays := [x for x in arrays if len(x.shape) > 1 or x.dtype.kind == "c"]):
        return []
    plain, every = Variance(body, {index: None}), list(body.walk())
    loops = (op for op in every if op.primitive is ops.while_)
    tests = (op.regions[0] for op in loops if not any(map(plain.is_ragged, op.results)))
    carried = (x for test in tests if test.results[0] in plain for x in test.params)
    variance = Variance(body, dict.fromkeys([index, *carried]))

    def reads_row(op: Op) -> bool:
        if op.primitive is not ops.view:
            return False
        starts, shape, steps = ops.view.window(op)
        others = (*starts[1:], *shape, *(by for step in steps for by in step))
        uniform = not any(isinstance(x, Value) and x in variance for x in others)
        return starts[0] is index and uniform and all(step[0] == 0 for step in steps)

    yielded = {*body.results, *(x for op in every for y in op.regions for x in y.results)}
    users = {x: [op for op in every if x in op.operands] for x in arrays if x not in yielded}
    return [x for x in users if all(map(reads_row, users[x])) and _repays(x, users[x], body)]


def _repays(array: Value, views: list[Op], body: Region) -> bool:
    is_reread = any(_loops_around(op.results[0].region, body) > 1 for op in views)
    size = (ir.static_size(array.shape[1:]) or 0) * part_count(array.dtype)
    is_short = size <= (REREAD_ELEMENTS if is_reread else STAGED_ELEMENTS)
    return is_short and _is_mostly_read(array, views)


def _loops_around(region: Region | None, body: Region) -> int:
    if not region or region is body:
        return 0
    return region.repeats + _loops_around(region.parent, body)


def _is_mostly_read(array: Value, views: list[Op]) -> bool:
    looped = any(x.const is None for op in views for x in op.operands[2:])
    read = sum(ir.static_size(op.results[0].shape) or 0 for op in views)
    return looped or 3 * read >= (ir.static_size(array.shape[1:]) or 0)


def _width(array: Array, vector_bytes: int) -> int:
    """The real numbers in a row. 0 if vectors are so short that gathers do as well as runs."""
    width = (ir.static_size(array.shape[1:]) or 0) * part_count(array.dtype)
    suits = array.dtype != BOOL and vector_bytes >= LONGEST_RUN * part_dtype(array.dtype).itemsize
    return width if suits and width > 1 else 0


def _each_run(width: int, move: Callable[[Dim, int], None]) -> None:
    """Cover a row with runs whose length is a power of two. The last may overlap another."""
    length = min(1 << (width.bit_length() - 1), LONGEST_RUN)
    if (whole := width // length) > UNROLLED_RUNS:
        ops.repeat(whole, lambda k: move(dims.multiply(k, length), length))
    else:
        for k in range(whole):
            move(k * length, length)
    if rest := width % length:
        last = max(1 << (rest - 1).bit_length(), 2)
        move(width - last, last)


def _start(array: Stored, index: Value) -> Dim:
    position = dims.dot([index], array.strides[:1], array.offset)
    return dims.multiply(position, part_count(array.dtype))


def staged(array: Array, index: Value, vector_bytes: int) -> Array:
    """For where only row `index` is read: an array whose every row is a private copy of that."""
    width = _width(array, vector_bytes)
    if not isinstance(array, Stored) or not width:
        return array
    if not array.view(ops.Window.row(array.shape, 0)).is_dense():
        return array
    row, start = Stored.allocate(array.dtype, array.shape[1:]), _start(array, index)

    def move(first: Dim, length: int) -> None:
        for k, element in enumerate(memory.load_run(array.buffer, dims.add(start, first), length)):
            memory.store(row.buffer, dims.add(first, k), element)

    _each_run(width, move)
    return dataclasses.replace(row, shape=array.shape, strides=(0, *row.strides), whole=False)


def write(stack: Stored, index: Value, array: Array, vector_bytes: int) -> None:
    """Make `array` row `index` of a whole buffer."""
    if not (width := _width(stack, vector_bytes)) or array.shape != stack.shape[1:]:
        return stack.view(ops.Window.row(stack.shape, index)).write(array)
    row = array if isinstance(array, Stored) and array.fills_buffer else array.copy()
    start = _start(stack, index)

    def move(first: Dim, length: int) -> None:
        elements = [memory.load(row.buffer, dims.add(first, k)) for k in range(length)]
        memory.store_run(stack.buffer, dims.add(start, first), elements)

    _each_run(width, move)
