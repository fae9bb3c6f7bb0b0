"""What is known of a region that is about to be differentiated."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from loopwise.ir import Op, Region, Value
from loopwise.ir.dataflow import Dataflow, Edges
from loopwise.transforms.differentiate.activity import RULES, has_tangent


def backwards(region: Region, edges_of: Callable[[Op], Edges]) -> Dataflow:
    return Dataflow(region, lambda op: ((ends, starts) for starts, ends in edges_of(op)))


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
