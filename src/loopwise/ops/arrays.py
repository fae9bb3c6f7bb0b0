"""The array primitives that are not elementwise and not windows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from loopwise import ir
from loopwise.ir import INDEX, Dim, Effect, Op, Primitive, Shape, Type, Value
from loopwise.ops.elementwise import Elementwise, as_dim, as_value, common_shape


class _SizesAgree(Primitive):
    """An op whose operands' sizes must agree. For run-time sizes, a check before it says so."""

    def effect(self, op: Op) -> Effect:
        values = op.operands
        static = all(ir.static_size(x.shape) is not None for x in values)
        known = all(x.const is not None for x in values[1:] if not x.shape)
        return Effect.PURE if static and known else Effect.GUARDED


class Iota(Primitive):
    """`np.arange(length)`."""

    def __call__(self, length: Dim) -> Value:
        return ir.current().emit(self, [as_value(length)])[0]

    def infer(self, op: Op) -> Sequence[Type]:
        return [Type(INDEX, (as_dim(op.operands[0]),))]

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        return [np.arange(operands[0])]

    def bounds(self, op: Op) -> tuple[int, int] | None:
        return 0, max(op.operands[0].bounds[1] - 1, 0)


class Reshape(_SizesAgree):
    """The same elements in row-major order, in another shape."""

    def __call__(self, x: Value, shape: Shape) -> Value:
        return ir.current().emit(self, [x, *map(as_value, shape)])[0]

    def infer(self, op: Op) -> Sequence[Type]:
        return [Type(op.operands[0].dtype, tuple(map(as_dim, op.operands[1:])))]

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        return [np.reshape(operands[0], operands[1:])]

    def simplify(self, op: Op) -> Sequence[Value] | None:
        x, shape = op.operands[0], self.infer(op)[0].shape
        if x.shape == shape:
            return [x]
        return [self(inner.operands[0], shape)] if (inner := x.made_by(self)) else None


class Gather(Primitive):
    """`x[indices]`: int64 arrays of one shape, in bounds, index the leading axes."""

    def __call__(self, x: Value, indices: Sequence[Value]) -> Value:
        return ir.current().emit(self, [x, *indices])[0]

    def infer(self, op: Op) -> Sequence[Type]:
        x, *indices = op.operands
        self.require(all(index.dtype == INDEX for index in indices), "int64 indices")
        return [Type(x.dtype, common_shape(self, indices) + x.shape[len(indices) :])]

    def effect(self, op: Op) -> Effect:
        return Effect.GUARDED

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        return [operands[0][operands[1:]]]


class Scatter(Primitive):
    """An array after `x[indices] = values`, in order, or after `combine.at(x, indices, values)`."""

    def __call__(
        self, x: Value, indices: Sequence[Value], values: Value, combine: Elementwise | None = None
    ) -> Value:
        return ir.current().emit(self, [x, values, *indices], combine=combine)[0]

    def infer(self, op: Op) -> Sequence[Type]:
        x, values, *indices = op.operands
        self.require(x.dtype == values.dtype, "values of the array's dtype")
        self.require(all(index.dtype == INDEX for index in indices), "int64 indices")
        return [x.type]

    def effect(self, op: Op) -> Effect:
        return Effect.GUARDED

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        result = np.array(operands[0])
        if combine := op.attrs["combine"]:
            combine.function.at(result, operands[2:], operands[1])
        else:
            result[operands[2:]] = operands[1]
        return [result]


class Reduce(Primitive):
    """`combine` folded over the trailing `axes` axes, in any order, starting from `initial`."""

    def __call__(self, x: Value, initial: Value, combine: Elementwise, axes: int) -> Value:
        return ir.current().emit(self, [x, initial], combine=combine, axes=axes)[0]

    def infer(self, op: Op) -> Sequence[Type]:
        x, initial = op.operands
        self.require(initial.type == Type(x.dtype), "a scalar of the array's dtype to start from")
        self.require(x.dtype.kind in op.attrs["combine"].kinds, "a dtype that it can combine")
        return [Type(x.dtype, x.shape[: len(x.shape) - op.attrs["axes"]])]

    def cost(self, op: Op) -> float:
        return ir.static_size(op.operands[0].shape) or ir.MAX_LENGTH

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        x, initial = operands
        axes = tuple(range(-op.attrs["axes"], 0))
        return [op.attrs["combine"].function.reduce(x, axes, x.dtype, initial=initial)]


class Matmul(_SizesAgree):
    """The product of two stacks of real matrices with the same leading axes."""

    def __call__(self, a: Value, b: Value) -> Value:
        return ir.current().emit(self, [a, b])[0]

    def infer(self, op: Op) -> Sequence[Type]:
        a, b = op.operands
        self.require(a.dtype == b.dtype and a.dtype.kind in "iuf", "one real dtype")
        self.require(len(a.shape) == len(b.shape) >= 2, "stacks of matrices of one rank")
        return [Type(a.dtype, (*a.shape[:-1], b.shape[-1]))]

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        return [np.matmul(*operands)]


iota = Iota("iota")
reshape = Reshape("reshape")
gather = Gather("gather")
scatter = Scatter("scatter")
reduce = Reduce("reduce")
matmul = Matmul("matmul")
