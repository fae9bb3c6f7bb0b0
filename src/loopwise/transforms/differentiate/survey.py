"""What is known of a region that is about to be differentiated."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from loopwise import ir, ops
from loopwise.ir import Op, Region, Value
from loopwise.ir.dataflow import Dataflow, Edges
from loopwise.transforms.differentiate.activity import RULES, has_tangent


def backwards(region: Region, edges_of: Callable[[Op], Edges]) -> Dataflow:
    return Dataflow(region, lambda op: ((ends, starts) for starts, ends in edges_of(op)))


def operation(op: Op) -> str:
    """What `op` does to elements, by NumPy's name: as a primitive, a reduction or a subroutine."""
    return str(op.attrs.get("callee") or op.attrs.get("combine") or op.primitive)


def is_length(op: Op) -> bool:
    """Whether `op` gives a distance from zero, and so has a kink there."""
    return operation(op) in ("absolute", "hypot", "sqrt") and op.results[0].dtype.kind == "f"


def is_square(op: Op) -> bool:
    return op.primitive is ops.multiply and op.operands[0] is op.operands[1]


def sides_of(op: Op) -> Sequence[Value]:
    """The two numbers that `op` compares, if it does. To take a sign is to compare with zero."""
    position = {"sign": 0, "signbit": 0, "heaviside": 0, "copysign": 1}.get(operation(op))
    if position is not None and (x := op.operands[position]).dtype.kind == "f":
        return x, ir.constant(0, x.dtype)
    return op.operands if op.primitive in (ops.less, ops.less_equal, ops.equal) else ()


class Survey:
    def __init__(
        self,
        region: Region,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        level: object,
        order: int,
    ) -> None:
        """`order` counts this differentiation and those around it."""
        self.region, self.inputs, self.outputs = region, inputs, outputs
        self.level, self.order = level, order

    def edges(self, op: Op) -> Edges:
        """The ways that tangents take through `op`."""
        return RULES[op](op, self.level)

    def after(self, values: Iterable[Value]) -> set[Value]:
        return self._forwards.reached(values)

    def before(self, values: Iterable[Value]) -> set[Value]:
        return self._backwards.reached(values)

    @cached_property
    def _forwards(self) -> Dataflow:
        return Dataflow(self.region, self.edges)

    @cached_property
    def _backwards(self) -> Dataflow:
        return backwards(self.region, self.edges)

    @cached_property
    def active(self) -> set[Value]:
        """The values that have a tangent."""
        return set(filter(has_tangent, self.after(self.inputs)))

    @cached_property
    def useful(self) -> set[Value]:
        """The values whose tangents would reach the outputs, if they had any."""
        return set(filter(has_tangent, self.before(self.outputs)))
