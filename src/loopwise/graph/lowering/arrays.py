"""The array primitives other than windows, and tapes, which are TensorLists."""

from collections.abc import Sequence

import numpy as np

from loopwise import ir, ops
from loopwise.graph.lowering import instructions
from loopwise.graph.lowering.instructions import INT32, filled, instruction, pack, vector
from loopwise.ir import BOOL, INDEX, Effect, Op, Primitive, Shape, Type, Value
from loopwise.ops import Elementwise, Window, derivatives, dims
from loopwise.ops.shapes import common_shape

_FOLDS = {ops.add: "Sum", ops.multiply: "Prod", ops.minimum: "Min", ops.maximum: "Max"}
_LOGICAL_FOLDS = {ops.bitwise_and: "All", ops.bitwise_or: "Any"}
_SCATTERS = {None: "Update", ops.add: "Add", ops.subtract: "Sub"}
_INTEGER_SCATTERS = {**_SCATTERS, ops.minimum: "Min", ops.maximum: "Max"}
"""TensorFlow's scattered extremes lose a NaN."""


def _reshape(op: Op) -> Value:
    x, type = op.operands[0], op.results[0].type
    if ir.static_size(type.shape) is None:  # These forms need no lengths at run time.
        if len(type.shape) == 1:
            return instruction("Reshape", [x, vector([-1])], type)
        for axis in range(len(x.shape) + 1):
            if (*x.shape[:axis], 1, *x.shape[axis:]) == type.shape:
                return instruction("ExpandDims", [x, ops.as_value(axis)], type, effect=Effect.PURE)
    return instruction("Reshape", [x, vector(type.shape)], type)


def _sift(op: Op) -> Value:
    """`TopKV2` keeps equal elements in order."""
    (flags,) = op.operands
    inputs = ops.cast(flags, INT32), ops.cast(ops.as_value(flags.shape[-1]), INT32)
    return ops.cast(instruction("TopKV2", inputs, Type(INT32, flags.shape), output=1), INDEX)


# Indexing


def _alike(indices: Sequence[Value]) -> list[Value]:
    shape = common_shape(ops.gather, indices)
    return [filled(index, shape) for index in indices]


def _merged(x: Value, indices: Sequence[Value]) -> tuple[Value, Value]:
    """`x` with the indexed axes as one, and the index into that."""
    position = indices[0]
    for size, index in zip(x.shape[1:], indices[1:], strict=False):
        position = ops.add(ops.multiply(position, ops.as_value(size)), index)
    count = len(indices)
    return ops.reshape(x, (dims.product(x.shape[:count]), *x.shape[count:])), position


def _gather(op: Op) -> Value:
    x, indices, type = op.operands[0], _alike(op.operands[1:]), op.results[0].type
    if 1 < len(indices) <= instructions.INDEXED_RANK:
        return instruction("GatherNd", [x, pack(indices, len(indices[0].shape))], type)
    return instruction("GatherV2", [*_merged(x, indices), ops.as_value(0)], type)


def _scatter(op: Op) -> Value:
    (x, values), indices, combine = op.operands[:2], _alike(op.operands[2:]), op.attrs["combine"]
    count = dims.product(indices[0].shape)
    shape = (count, *x.shape[len(indices) :])
    if 0 in shape:
        return x
    if len(indices) > instructions.INDEXED_RANK:
        merged, position = _merged(x, indices)
        return ops.reshape(ops.scatter(merged, [position], values, **op.attrs), x.shape)
    distinct = op.attrs["distinct"] or count == 1 or any(map(_counts_up, indices))
    rows = ops.reshape(values, shape) if values.shape else ops.fill(values, shape)
    table = indices[0] if len(indices) == 1 else pack(indices, len(indices[0].shape))
    table = ops.reshape(table, (count, len(indices)))
    names = _INTEGER_SCATTERS if x.dtype.kind in "iu" else _SCATTERS
    if combine not in names:
        return _scatter_in_order(x, table, rows, combine)
    if combine is None and values.shape and not distinct:
        rows = _last_written(x.shape[: len(indices)], table, rows)
    return instruction(f"TensorScatter{names[combine]}", [x, table, rows], x.type)


def _counts_up(index: Value) -> bool:
    if index.const is not None:
        return len(np.unique(index.const)) == int(index.const.size)
    return index.made_by(ops.iota) is not None or bool(instruction.inputs_of(index, "Range"))


def _last_written(places: Shape, table: Value, rows: Value) -> Value:
    """For each write, the last row that goes to its place. TensorFlow writes in any order."""
    order, blank = ops.iota(rows.shape[0]), ops.zeros(Type(INDEX, places))
    latest = instruction("TensorScatterMax", [blank, table, order], blank.type)
    return ops.gather(rows, [instruction("GatherNd", [latest, table], order.type)])


def _scatter_in_order(x: Value, table: Value, rows: Value, combine: Elementwise) -> Value:
    def step(k: Value, state: list[Value]) -> Sequence[Value]:
        depth = len(x.shape) - len(rows.shape) + 1
        place = [ops.view(table, Window((k, axis), (), ())) for axis in range(depth)]
        row = combine(ops.gather(state[0], place), ops.row(rows, k))
        return [ops.scatter(state[0], place, row)]

    return ops.counted_loop(rows.shape[0], [x], step)[0]


# Reductions and products


def _untransposed(x: Value) -> tuple[Value, list[int]]:
    """An array, and the order of its axes that gives `x`."""
    if inputs := instruction.inputs_of(x, "Transpose"):
        return inputs[0], inputs[1].const.tolist()
    return x, [*range(len(x.shape))]


def _reduce(op: Op) -> Value:
    (x, initial), combine, type = op.operands, op.attrs["combine"], op.results[0].type
    kept = len(type.shape)
    if name := (_LOGICAL_FOLDS if x.dtype == BOOL else _FOLDS).get(combine):
        source, order = _untransposed(x)
        if order[:kept] != sorted(order[:kept]):
            source, order = x, sorted(order)
        folded = instruction(name, [source, vector(order[kept:])], type, effect=Effect.PURE)
    elif x.dtype == BOOL:
        count = ops.sum_all(ops.cast(x, INDEX), op.attrs["axes"])
        folded = ops.cast(ops.bitwise_and(count, 1), BOOL)
    else:
        rows = ops.reshape(x, (*type.shape, size := dims.product(x.shape[kept:])))

        def step(k: Value, state: list[Value]) -> Sequence[Value]:
            return [combine(state[0], ops.row(rows, k, kept))]

        return ops.counted_loop(size, [ops.fill(initial, type.shape)], step)[0]
    is_neutral = initial.const == ops.reduce.identity(combine, x.dtype).const
    result: Value = folded if is_neutral else combine(initial, folded)
    return result


def _matmul(op: Op) -> Value:
    (a, b), type = op.operands, op.results[0].type
    if type.dtype.kind != "f" and type.dtype not in (INT32, INDEX):
        return ops.cast(ops.matmul(ops.cast(a, INDEX), ops.cast(b, INDEX)), type.dtype)
    if op.attrs["scaled"]:
        product = ops.matmul(a, b)
        sound = ops.all_true(ops.equal(product, product))
        return ops.branch(sound, lambda: [product], lambda: [_scaled_product(a, b)])[0]
    (a, a_swapped), (b, b_swapped) = _unswapped(a), _unswapped(b)
    if len(type.shape) == 2:
        return instruction("MatMul", [a, b], type, transpose_a=a_swapped, transpose_b=b_swapped)
    return instruction("BatchMatMulV2", [a, b], type, adj_x=a_swapped, adj_y=b_swapped)


def _unswapped(x: Value) -> tuple[Value, bool]:
    source, order = _untransposed(x)
    *batch, rows, columns = sorted(order)
    return (source, True) if order == [*batch, columns, rows] else (x, False)


def _scaled_product(a: Value, b: Value) -> Value:
    """A sum of outer products, one at a time, so that it takes no more memory than its result."""
    shape = (*a.shape[:-1], b.shape[-1])
    whole, rank = Window.whole(shape), len(shape)

    def step(k: Value, state: list[Value]) -> Sequence[Value]:
        factors = []
        for x, axis in (a, rank - 1), (b, rank - 2):
            steps = (*whole.steps[:axis], whole.starts, *whole.steps[axis + 1 :])
            factors.append(ops.view(x, Window(Window.row(shape, k, axis).starts, shape, steps)))
        return [ops.add(state[0], ops.scale(*factors))]

    return ops.counted_loop(a.shape[-1], [ops.zeros(Type(a.dtype, shape))], step)[0]


# Tapes


def _push(op: Op) -> Sequence[Value]:
    spec = instructions.NodeSpec("TensorListPushBack", (), 2, None, 0, Effect.WRITES)
    return ir.current().emit(instruction, op.operands, spec=spec)


def _pop(op: Op) -> Value:
    type = op.results[0].type
    inputs = op.operands[0], ops.cast(vector(type.shape), INT32)
    return instruction(
        "TensorListPopBack", inputs, type, output=1, effect=Effect.WRITES, element_dtype=type.dtype
    )


RULES: dict[Primitive, instructions.Rule] = {
    ops.undefined: lambda op: ops.zeros(op.results[0].type),
    ops.iota: lambda op: instruction(
        "Range", [ops.as_value(0), op.operands[0], ops.as_value(1)], op.results[0].type
    ),
    ops.reshape: _reshape,
    ops.sift: _sift,
    ops.gather: _gather,
    ops.scatter: _scatter,
    ops.reduce: _reduce,
    ops.matmul: _matmul,
    derivatives.push: _push,
    derivatives.pop: _pop,
    derivatives.upper_bound: lambda op: op.operands[0],
}
