"""Matrix products and reductions of large arrays, outside lanes."""

from collections.abc import Callable, Sequence

from loopwise import ir, ops
from loopwise.ir import Dim, DType, Shape, Value
from loopwise.ops import dims, memory
from loopwise.transforms.lower import loops
from loopwise.transforms.lower.arrays import Array, Lazy, Stored
from loopwise.transforms.lower.loops import fold, in_lanes, is_large, most_elements

Combine = Callable[[Value, Value], Value]

BLAS_WORK = 2048
"""The multiply-adds from which a call of BLAS pays."""
SHARED_WORK, POLLED_WORK = 2**26, 2**29
"""A larger product is cut into blocks of rows: to share among threads, or to notice Ctrl-C."""
PARTIALS = 16, 64
"""The partial results of a long reduction: so many blocks, each so many lanes wide."""


def suits_blas(dtype: DType, rows: Dim, inner: Dim, columns: Dim) -> bool:
    worthwhile = most_elements((inner,)) > 2 and most_elements((rows, inner, columns)) >= BLAS_WORK
    return not in_lanes() and dtype.kind == "f" and worthwhile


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


def product(a: Array, b: Array, shape: Shape, inner: Dim) -> Stored:
    (left, by_columns), (right, right_by_columns) = _for_blas(a), _for_blas(b)
    result, (rows, columns) = Stored.allocate(a.dtype, shape), shape[-2:]
    per_row = dims.maximum(dims.multiply(inner, columns), 1)
    block_work = SHARED_WORK if loops.is_outermost() else POLLED_WORK
    height = dims.maximum(dims.floor_divide(block_work, per_row), 32)
    blocks = dims.floor_divide(dims.add(rows, dims.subtract(height, 1)), height)

    def matrix(x: Stored, index: Shape, transposed: bool = False) -> memory.Matrix:
        far, length = (-1, -2) if transposed else (-2, -1)
        spacing = dims.maximum(x.shape[length] if x.shape[far] == 1 else x.strides[far], 1)
        return memory.Matrix(x.buffer, dims.dot(index, x.strides, x.offset), spacing, transposed)

    def task(number: Dim) -> None:
        *batch, block = dims.unravel(number, (*shape[:-2], blocks))
        top = dims.multiply(block, height)
        memory.gemm(
            matrix(result, (*batch, top, 0)),
            matrix(left, (*batch, top, 0), by_columns),
            matrix(right, (*batch, 0, 0), right_by_columns),
            (dims.minimum(dims.subtract(rows, top), height), inner, columns),
        )

    loops.in_threads(dims.product((*shape[:-2], blocks)), task)
    return result


def redo_nans(result: Stored, exact: Array) -> None:
    """BLAS makes NaN of zero times infinity. If there is any NaN, compute `exact` instead."""

    def is_nan(index: Shape) -> Value:
        return ops.invert(ops.equal(element := result.at(index), element))

    flags = Lazy(ir.BOOL, result.shape, is_nan, [result])
    found = reduced(flags, ir.constant(False), ops.bitwise_or)
    ops.when(found, lambda: result.write(exact))


def fold_all(combine: Combine, start: Value, shape: Shape, at: Callable[[Shape], Value]) -> Value:
    """The element `at` each index, folded in row-major order into `start`, in its dtype."""

    def step(index: Shape, total: Sequence[Value]) -> Sequence[Value]:
        return [combine(total[0], ops.cast(at(index), start.dtype))]

    return fold(shape, [start], step)[0]


def reduced(x: Array, initial: Value, combine: Combine) -> Value:
    """All of `x` folded into `initial`, which also gives the dtype. The order is fixed."""
    if in_lanes() or not is_large(x.shape):
        return fold_all(combine, initial, x.shape, x.at)
    assert isinstance(combine, ops.Elementwise)
    neutral = ops.reduce.identity(combine, initial.dtype)
    if len(x.shape) > 1:

        def column(index: Shape) -> Value:
            return fold_all(combine, neutral, x.shape[:-1], lambda rest: x.at(rest + index))

        columns = Lazy(initial.dtype, x.shape[-1:], column, [x], inner=x.shape[:-1])
        return reduced(columns.copy(), initial, combine)
    (blocks, width), (length,) = PARTIALS, x.shape
    depth = dims.floor_divide(length, blocks * width)

    def strided(start: Value, first: Dim, count: Dim, step: int) -> Value:
        return fold_all(combine, start, (count,), lambda k: x.at((dims.dot(k, [step], first),)))

    def partial(index: Shape) -> Value:
        return strided(neutral, dims.dot(index, (dims.multiply(depth, width), 1)), depth, width)

    def bulk() -> Sequence[Value]:
        partials = Lazy(initial.dtype, PARTIALS, partial, [x]).copy()
        return [fold_all(combine, initial, PARTIALS, partials.at)]

    (total,) = ops.branch(ops.less(0, ops.as_value(depth)), bulk, lambda: [initial])
    done = dims.multiply(depth, blocks * width)
    return strided(total, done, dims.subtract(length, done), 1)
