"""Arrays without an end, on which all that grows is built.

One holds zeros wherever nothing has been written, and takes memory only up to its *extent*: the
furthest that has been written. So no type or op names a capacity, and such arrays add and scale
like any others, which is all that derivatives need.

A read or a write covers consecutive elements, which it sees in some shape.
"""

import enum
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from loopwise import ir
from loopwise.ir import INDEX, Bounds, Computed, Dim, DType, Effect, Op, Shape, Sweep, Type, Value
from loopwise.ops.shapes import as_dim, as_value

SHAPE = (ir.MAX_LENGTH + 1,)
COPYING_COST = 64
"""Doing a write again would take a copy of the array, so it must not look cheap."""


def type_of(dtype: DType) -> Type:
    return Type(dtype, SHAPE)


def is_unbounded(x: Value | Type) -> bool:
    return x.shape == SHAPE


class Reach(enum.Enum):
    """What is known of the elements that an op covers, which saves testing the extent."""

    INSIDE = "inside"
    """They have been written."""
    NEXT = "next"
    """All before them have been written."""
    ANYWHERE = "anywhere"

    def __str__(self) -> str:
        return self.value


class Unbounded(Computed):
    """NumPy has such an array as its elements up to the extent."""

    def effect(self, op: Op) -> Effect:
        return Effect.GUARDED


class Empty(Unbounded):
    def __call__(self, dtype: DType) -> Value:
        return ir.current().emit(self, [], dtype=dtype)[0]

    def infer(self, op: Op) -> Sequence[Type]:
        return [type_of(op.attrs["dtype"])]

    def effect(self, op: Op) -> Effect:
        """Each is a place to grow in, so two are better kept apart."""
        return Effect.READS

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        return [np.zeros(0, op.attrs["dtype"])]


class Extent(Unbounded):
    def __call__(self, x: Value) -> Value:
        return ir.current().emit(self, [x])[0]

    def infer(self, op: Op) -> Sequence[Type]:
        return [Type(INDEX)]

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        return [np.int64(len(operands[0]))]

    def bounds(self, op: Op) -> Bounds | None:
        return 0, ir.MAX_LENGTH


def _padded(x: Any, length: int) -> Any:
    return np.concatenate([x, np.zeros(max(length - len(x), 0), x.dtype)])


class Read(Unbounded):
    def __call__(
        self, x: Value, start: Dim, shape: Shape = (), reach: Reach = Reach.ANYWHERE
    ) -> Value:
        return ir.current().emit(self, [x, *map(as_value, (start, *shape))], reach=reach)[0]

    def infer(self, op: Op) -> Sequence[Type]:
        self.require(is_unbounded(op.operands[0]), "an unbounded array")
        return [Type(op.operands[0].dtype, tuple(map(as_dim, op.operands[2:])))]

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        x, start, *shape = operands
        size = int(np.prod(shape))
        return [_padded(x[start : start + size], size).reshape(shape)[()]]

    def simplify(self, op: Op) -> Sequence[Value] | None:
        earlier = op.operands[0].made_by(write)
        if not earlier or earlier.attrs["add"] or earlier.operands[2:] != op.operands[1:]:
            return None
        values = earlier.operands[1]
        return [values] if values.type == self.infer(op)[0] else None

    def tangent(
        self, op: Op, operands: Sequence[Value], result: Value, tangents: Sequence[Value | None]
    ) -> Value:
        assert tangents[0]
        return self(tangents[0], operands[1], result.shape)

    def transpose(self, op: Op, cotangent: Value, sweep: Sweep) -> None:
        x, start = op.operands[0], sweep.primal(op.operands[1])
        sweep.add(x, write(sweep.take(x), start, cotangent, add=True))


class Write(Unbounded):
    """The array with some elements replaced, by an array or by one scalar; or added to."""

    def __call__(
        self,
        x: Value,
        start: Dim,
        values: Value,
        shape: Shape | None = None,
        reach: Reach = Reach.ANYWHERE,
        *,
        add: bool = False,
    ) -> Value:
        place = map(as_value, (start, *(values.shape if shape is None else shape)))
        return ir.current().emit(self, [x, values, *place], reach=reach, add=add)[0]

    def infer(self, op: Op) -> Sequence[Type]:
        x, values = op.operands[:2]
        self.require(is_unbounded(x) and x.dtype == values.dtype, "values of the array's dtype")
        self.require(len(values.shape) in (0, len(op.operands) - 3), "values of the right rank")
        return [x.type]

    def cost(self, op: Op) -> float:
        return COPYING_COST

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        x, values, start, *shape = operands
        end = start + int(np.prod(shape))
        result = _padded(x, end)
        result[start:end] = (
            result[start:end] + np.ravel(values) if op.attrs["add"] else np.ravel(values)
        )
        return [result]

    def simplify(self, op: Op) -> Sequence[Value] | None:
        x, values, *place = op.operands
        earlier = values.made_by(read)
        is_unchanged = earlier and earlier.operands == (x, *place) and not op.attrs["add"]
        return [x] if is_unchanged and op.attrs["reach"] is Reach.INSIDE else None

    def tangent(
        self, op: Op, operands: Sequence[Value], result: Value, tangents: Sequence[Value | None]
    ) -> Value:
        x, values = tangents[0] or empty(result.dtype), tangents[1] or ir.constant(0, result.dtype)
        return self(x, operands[2], values, tuple(map(as_dim, operands[3:])), add=op.attrs["add"])

    def transpose(self, op: Op, cotangent: Value, sweep: Sweep) -> None:
        x, values = op.operands[:2]
        start, *sizes = (as_dim(sweep.primal(part)) for part in op.operands[2:])
        if sweep.is_linear(values):
            sweep.add(values, read(cotangent, start, (*sizes,)))
        if sweep.is_linear(x):
            zero = ir.constant(0, x.dtype)
            sweep.add(x, cotangent if op.attrs["add"] else self(cotangent, start, zero, (*sizes,)))


class Sum(Unbounded):
    def __call__(self, a: Value, b: Value) -> Value:
        return ir.current().emit(self, [a, b])[0]

    def infer(self, op: Op) -> Sequence[Type]:
        return [op.operands[0].type]

    def cost(self, op: Op) -> float:
        return COPYING_COST

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        a, b = operands
        return [_padded(a, len(b)) + _padded(b, len(a))]

    def simplify(self, op: Op) -> Sequence[Value] | None:
        a, b = op.operands
        return [b] if a.made_by(empty) else [a] if b.made_by(empty) else None

    def linear_in(self, op: Op) -> Sequence[int]:
        return 0, 1

    def transpose(self, op: Op, cotangent: Value, sweep: Sweep) -> None:
        for operand in op.operands:
            sweep.add(operand, cotangent)


def mapped(function: Callable[[Value], Value], x: Value) -> Value:
    """An elementwise `function` of any array. Of an unbounded one, it is only up to the extent."""
    if not is_unbounded(x):
        return function(x)
    return write(empty(x.dtype), 0, function(read(x, 0, (extent(x),))), None, Reach.NEXT)


empty = Empty("empty")
extent = Extent("extent")
read = Read("read")
write = Write("write")
sum_ = Sum("sum_unbounded")
