"""The primitives that replace arrays in a lowered function: flat buffers, loads and stores.

A buffer is a parameter or a constant, which are read-only, or the result of `allocate`. It lives
until its region ends.
"""

from __future__ import annotations

from collections.abc import Sequence

from loopwise import ir
from loopwise.ir import INDEX, Dim, DType, Effect, Op, Primitive, Shape, Type, Value
from loopwise.ops.control import Message
from loopwise.ops.elementwise import as_value


def buffer_type(dtype: DType) -> Type:
    return Type(dtype, (ir.MAX_LENGTH,))


class Allocate(Primitive):
    """Room for an array of the given shape. With `output=k`, Python keeps it as result `k`."""

    def __call__(self, dtype: DType, shape: Shape) -> Value:
        return ir.current().emit(self, [*map(as_value, shape)], dtype=dtype)[0]

    def infer(self, op: Op) -> Sequence[Type]:
        return [buffer_type(op.attrs["dtype"])]

    def effect(self, op: Op) -> Effect:
        return Effect.ACTS if "output" in op.attrs else Effect.READS


class Load(Primitive):
    def __call__(self, buffer: Value, position: Dim) -> Value:
        return ir.current().emit(self, [buffer, as_value(position)])[0]

    def infer(self, op: Op) -> Sequence[Type]:
        self.require(op.operands[1].type == Type(INDEX), "an int64 position")
        return [Type(op.operands[0].dtype)]

    def effect(self, op: Op) -> Effect:
        return Effect.READS if op.operands[0].op else Effect.GUARDED

    def simplify(self, op: Op) -> Sequence[Value] | None:
        table, position = (operand.const for operand in op.operands)
        if table is None or position is None or not 0 <= position < len(table):
            return None
        return [ir.constant(table[position])]


class Store(Primitive):
    def __call__(self, buffer: Value, position: Dim, value: Value) -> None:
        ir.current().emit(self, [buffer, as_value(position), value])

    def infer(self, op: Op) -> Sequence[Type]:
        buffer, _, value = op.operands
        self.require(buffer.made_by(allocate), "a writable buffer")
        self.require(value.type == Type(buffer.dtype), "a scalar of the buffer's dtype")
        return []

    def effect(self, op: Op) -> Effect:
        return Effect.WRITES


class Send(Primitive):
    """A lowered `notify`, or a lowered `check` that has failed. The operands are real scalars."""

    def __call__(self, message: Message, values: Sequence[Value]) -> None:
        ir.current().emit(self, values, message=message)

    def infer(self, op: Op) -> Sequence[Type]:
        return []

    def effect(self, op: Op) -> Effect:
        return Effect.ACTS


allocate = Allocate("allocate")
load = Load("load")
store = Store("store")
send = Send("send")
fail = Send("fail")
