"""Products with a matrix that fits the cache, a tile of the result at a time.

BLAS would spend much of its time packing such a matrix, again at each call. Here a few rows of the
result are summed at once, in a loop whose trips then go to lanes: so a tile stays in registers, and
each element that is loaded serves several sums. Terms are added in order, as they are in lanes.
"""

from collections.abc import Sequence

from loopwise import ops
from loopwise.ir import Dim, DType, Shape, Value
from loopwise.ops import dims
from loopwise.transforms.lower import loops
from loopwise.transforms.lower.arrays import Array, Stored, zero
from loopwise.transforms.lower.loops import Pieces
from loopwise.transforms.sizes import most_elements

CACHED_BYTES = 2**20
FEWEST_COLUMNS = 8
ROWS = 6
"""Of a tile. It is 4 vectors wide where there are 32 registers, and 2 where there are 16."""
TASK_WORK = 2**22
"""In multiply-adds."""


def suits(dtype: DType, inner: Dim, columns: Dim) -> bool:
    is_cached = most_elements((inner, columns)) * dtype.itemsize <= CACHED_BYTES
    return is_cached and isinstance(columns, int) and columns >= FEWEST_COLUMNS


def would_copy(right: Array) -> bool:
    """Whether a product copies this right factor, which is then better done once."""
    is_by_rows = isinstance(right, Stored) and right.strides[-1] == 1
    return not is_by_rows and not loops.in_lanes() and suits(right.dtype, *right.shape[-2:])


def product(a: Array, b: Array, shape: Shape, inner: Dim, vector_bytes: int) -> Stored:
    result, (rows, columns) = Stored.allocate(a.dtype, shape), shape[-2:]
    right = b.copy() if would_copy(b) else b
    width = vector_bytes * (2 if vector_bytes == 32 else 4) // a.dtype.itemsize
    height = min(most_elements((rows,)), ROWS)
    per_task = max(TASK_WORK // most_elements((inner, columns)) // ROWS, 8) * ROWS
    blocks, panels = Pieces(rows, per_task), Pieces(columns, width)

    def tile(batch: Shape, top: Dim, end: Dim, column: Dim) -> None:
        """Where too few rows are left, the last is done several times."""
        chosen = [dims.minimum(dims.add(top, k), dims.subtract(end, 1)) for k in range(height)]

        def step(k: Value, totals: Sequence[Value]) -> Sequence[Value]:
            factor, pairs = right.at((*batch, k, column)), zip(chosen, totals, strict=True)
            return [ops.fma(a.at((*batch, row, k)), factor, total) for row, total in pairs]

        # A poll inside this loop would cost registers.
        sums = ops.counted_loop(inner, [zero(a.dtype)] * height, step, brief=True)
        for row, total in zip(chosen, sums, strict=True):
            result.put((*batch, row, column), total)

    def task(number: Dim) -> None:
        *batch, block = dims.unravel(number, (*shape[:-2], blocks.number))
        first, count = blocks.span(block)

        def strip(panel: Value, step: Value) -> None:
            (left, length), top = panels.span(panel), dims.dot([step], [height], first)

            def trip(k: Value, state: list[Value]) -> Sequence[Value]:
                tile((*batch,), top, dims.add(first, count), dims.add(left, k))
                return state

            is_even = isinstance(columns, int) and columns % width == 0
            ops.counted_loop(width if is_even else length, [], trip, any_order=True, tile=width)

        steps = dims.ceiling_divide(count, height)
        ops.repeat(panels.number, lambda panel: ops.repeat(steps, lambda step: strip(panel, step)))

    tasks = dims.product((*shape[:-2], blocks.number))
    if most_elements((*shape, inner)) < TASK_WORK:
        ops.repeat(tasks, task)
    else:
        loops.in_threads(tasks, task)
    return result
