"""Lengths as operands, the shape that operands share, and arrays that have nothing but a shape."""

from collections.abc import Sequence

from loopwise import ir
from loopwise.ir import INDEX, Dim, Op, Primitive, Shape, Type, Value


def as_value(size: Dim) -> Value:
    return size if isinstance(size, Value) else ir.constant(size, INDEX)


def as_dim(value: Value) -> Dim:
    return value if value.const is None else int(value.const)


def common_shape(primitive: Primitive, values: Sequence[Value]) -> Shape:
    """The one shape of the arrays among `values`, with each size static if any of them has it."""
    shape: Shape = ()
    for value in values:
        if not shape:
            shape = value.shape
        elif value.shape and value.shape != shape:
            pairs = list(zip(shape, value.shape, strict=True))
            clash = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)
            primitive.require(not clash, "operands of one shape")
            shape = tuple(b if isinstance(b, int) else a for a, b in pairs)
    return shape


class Undefined(Primitive):
    """An array that no example will read, such as a variable on a path that does not bind it."""

    def __call__(self, type: Type) -> Value:
        return ir.current().emit(self, [as_value(size) for size in type.shape], dtype=type.dtype)[0]

    def infer(self, op: Op) -> Sequence[Type]:
        return [Type(op.attrs["dtype"], tuple(map(as_dim, op.operands)))]

    def cost(self, op: Op) -> float:
        return 0


undefined = Undefined("undefined")
