"""Matrix products and reductions of large arrays, outside lanes."""

from collections.abc import Callable, Sequence

from loopwise import ir, ops
from loopwise.ir import Dim, DType, Shape, Value
from loopwise.ops import dims, memory
from loopwise.transforms.lower import loops
from loopwise.transforms.lower.arrays import Array, Lazy, Stored
from loopwise.transforms.lower.loops import Pieces, fold, in_lanes
from loopwise.transforms.sizes import is_small, most_elements

KERNEL_WORK = 2048
"""The multiply-adds from which tiles or a call of BLAS pay."""
SHARED_WORK, POLLED_WORK = 2**26, 2**29
"""A larger product is cut into blocks of rows: to share among threads, or to notice Ctrl-C."""
STRIP = 64
"""The rows of a symmetric product that are computed at once, as far as the diagonal."""


def needs_kernel(dtype: DType, rows: Dim, inner: Dim, columns: Dim) -> bool:
    """Plain loops do as well for an outer product, and for one with a single column."""
    is_large = most_elements((rows, inner, columns)) >= KERNEL_WORK
    is_thin = most_elements((inner,)) <= 2 or columns == 1
    return not in_lanes() and dtype.kind == "f" and is_large and not is_thin


def _for_blas(x: Array) -> tuple[Stored, bool]:
    """`x` with its rows or else its columns contiguous, and whether it is the columns."""
    if isinstance(x, Stored):
        for along, across in ((-1, -2), (-2, -1)):
            length, spacing = x.shape[along], x.strides[across]
            apart = spacing == length or x.shape[across] == 1
            if isinstance(length, int) and isinstance(spacing, int):
                apart |= length < spacing
            if apart and (x.strides[along] == 1 or length == 1):
                return x, along == -2
    return x.copy(), False


def _is_transpose(a: Stored, b: Stored) -> bool:
    def swapped(axes: Shape) -> Shape:
        return *axes[:-2], axes[-1], axes[-2]

    starts_alike = a.buffer is b.buffer and a.offset == b.offset
    return starts_alike and (a.shape, a.strides) == (swapped(b.shape), swapped(b.strides))


def product(a: Array, b: Array, shape: Shape, inner: Dim) -> Stored:
    (left, by_columns), (right, right_by_columns) = _for_blas(a), _for_blas(b)
    result, (rows, columns) = Stored.allocate(a.dtype, shape), shape[-2:]
    is_symmetric = _is_transpose(left, right) and most_elements((rows,)) > 2 * STRIP
    per_row = dims.maximum(dims.multiply(inner, columns), 1)
    block_work = SHARED_WORK if loops.may_share() else POLLED_WORK
    height = dims.maximum(dims.floor_divide(block_work, per_row), 32)
    blocks = Pieces(rows, STRIP if is_symmetric else height)

    def matrix(x: Stored, index: Shape, transposed: bool = False) -> memory.Matrix:
        far, length = (-1, -2) if transposed else (-2, -1)
        spacing = dims.maximum(x.shape[length] if x.shape[far] == 1 else x.strides[far], 1)
        return memory.Matrix(x.buffer, dims.dot(index, x.strides, x.offset), spacing, transposed)

    def task(number: Dim) -> None:
        *batch, block = dims.unravel(number, (*shape[:-2], blocks.number))
        top, count = blocks.span(block)
        memory.gemm(
            matrix(result, (*batch, top, 0)),
            matrix(left, (*batch, top, 0), by_columns),
            matrix(right, (*batch, 0, 0), right_by_columns),
            (count, inner, dims.add(top, count) if is_symmetric else columns),
        )

        def mirror(index: Shape) -> None:
            row, column = dims.add(top, index[1]), index[0]
            result.put((*batch, column, row), result.at((*batch, row, column)))

        if is_symmetric:
            loops.for_each((top, count), mirror, any_order=True)

    loops.in_threads(dims.product((*shape[:-2], blocks.number)), task)
    return result


def redo_nans(result: Stored, exact: Array) -> None:
    """BLAS makes NaN of zero times infinity. If there is any NaN, compute `exact` instead."""

    def is_nan(index: Shape) -> Value:
        return ops.invert(ops.equal(element := result.at(index), element))

    flags = Lazy(ir.BOOL, result.shape, is_nan, [result])
    found = reduced(flags, ir.constant(False), ops.bitwise_or)
    ops.when(found, lambda: result.write(exact))


def fold_all(
    combine: ops.Elementwise, start: Value, shape: Shape, at: Callable[[Shape], Value]
) -> Value:
    """The element `at` each index, folded into `start`, in its dtype."""

    def step(index: Shape, total: Sequence[Value]) -> Sequence[Value]:
        return [combine(total[0], ops.cast(at(index), start.dtype))]

    return fold(shape, [start], step, **loops.reorderable(combine))[0]


def reduced(x: Array, initial: Value, combine: ops.Elementwise) -> Value:
    """All of `x` folded into `initial`, which also gives the dtype. Threads change no bit."""
    if not loops.is_shared(x.shape):
        return fold_all(combine, initial, x.shape, x.at)
    rest = x.shape[1:]
    if is_small(x.shape[:1]):  # Too few rows for the threads, so each is shared.

        def add_row(row: Value, total: Sequence[Value]) -> Sequence[Value]:
            return [reduced(x.view(ops.Window.row(x.shape, row)), total[0], combine)]

        return ops.counted_loop(x.shape[0], [initial], add_row)[0]
    pieces, neutral = Pieces.of(x.shape[0], rest, 1), ops.reduce.identity(combine, initial.dtype)
    partials = Stored.allocate(initial.dtype, (pieces.number,))

    def partial(piece: Dim) -> Value:
        first, length = pieces.span(piece)
        part = x.view(ops.Window.block((first, *[0] * len(rest)), (length, *rest)))
        return fold_all(combine, neutral, part.shape, part.at)

    loops.in_threads(pieces.number, lambda piece: partials.put((piece,), partial(piece)))
    return fold_all(combine, initial, partials.shape, partials.at)
