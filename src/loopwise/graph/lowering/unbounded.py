"""Unbounded arrays, as vectors of their elements up to the extent.

Each write copies the vector. That suits an array whose shape changes in a loop, since it is written
whole. A container that grows by one item at a time would take quadratic time, and is refused.
"""

from loopwise import ir, ops
from loopwise.errors import UnsupportedError
from loopwise.graph.lowering.instructions import Rule, filled, instruction, pack, vector
from loopwise.ir import INDEX, Dim, Effect, Op, Primitive, Type, Value
from loopwise.ops import dims, unbounded


def _as_unbounded(elements: Value) -> Value:
    return instruction(
        "Identity", [elements], unbounded.type_of(elements.dtype), effect=Effect.PURE
    )


def _extent(x: Value) -> Dim:
    if elements := instruction.inputs_of(x, "Identity"):
        return elements[0].shape[0]
    return instruction("Size", [x], Type(INDEX), effect=Effect.PURE, out_type=INDEX)


def _padded(x: Value, end: Dim) -> Value:
    missing = dims.maximum(dims.subtract(end, _extent(x)), 0)
    return x if missing == 0 else instruction("Pad", [x, pack([vector([0, missing])])], x.type)


def _slice(x: Value, start: Dim, count: Dim) -> Value:
    return instruction("Slice", [x, vector([start]), vector([count])], Type(x.dtype, (count,)))


def _read(op: Op) -> Value:
    x, start, shape = op.operands[0], ops.as_dim(op.operands[1]), op.results[0].shape
    count = dims.product(shape)
    if op.attrs["reach"] is not unbounded.Reach.INSIDE:
        x = _padded(x, dims.add(start, count))
    return ops.reshape(_slice(x, start, count), shape)


def _write(op: Op) -> Value:
    """Only derivatives add, which they may do anywhere."""
    (x, values), (start, *shape) = op.operands[:2], map(ops.as_dim, op.operands[2:])
    if start != 0 and not op.attrs["add"]:
        raise UnsupportedError(
            "A graph cannot hold a container that grows, or a recursion that depends on the data.",
            "Use a loop, and an array of the largest size with a count.",
            op.location,
        )
    count = dims.product(shape)
    new, end = ops.reshape(filled(values, (*shape,)), (count,)), dims.add(start, count)
    if start == 0 and _extent(x) == 0:
        return _as_unbounded(new)
    x = _padded(x, end)
    new = ops.add(new, _slice(x, start, count)) if op.attrs["add"] else new
    pieces = _slice(x, 0, start), new, _slice(x, end, dims.subtract(_extent(x), end))
    return instruction("ConcatV2", [*pieces, ops.as_value(0)], x.type)


def _sum(op: Op) -> Value:
    a, b = op.operands
    return instruction("AddV2", [_padded(a, _extent(b)), _padded(b, _extent(a))], a.type)


RULES: dict[Primitive, Rule] = {
    unbounded.empty: lambda op: _as_unbounded(ir.constant([], op.results[0].dtype)),
    unbounded.extent: lambda op: ops.as_value(_extent(op.operands[0])),
    unbounded.read: _read,
    unbounded.write: _write,
    unbounded.sum_: _sum,
}
