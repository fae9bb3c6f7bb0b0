"""Loops that count, and the state that they only accumulate."""

from typing import NamedTuple

from loopwise import ops
from loopwise.ir import Op, Value
from loopwise.transforms.affine import limit_of
from loopwise.transforms.variance import Variance

_ASSOCIATIVE = ops.add, ops.multiply, ops.minimum, ops.maximum, ops.bitwise_and, ops.bitwise_or


class Accumulator(NamedTuple):
    position: int
    """In the loop's state."""
    combine: ops.Elementwise
    step: Op | None
    """The op that adds each term, if the terms have to be taken in order."""


class Counting(NamedTuple):
    """A loop whose state is a counter that goes up by one to a limit, and then accumulators."""

    loop: Op
    limit: Value
    accumulators: list[Accumulator]

    def variance(self) -> Variance:
        """Of the body, with a trip in each lane."""
        body = self.loop.regions[1]
        partial = {body.params[x.position]: None for x in self.accumulators if not x.step}
        return Variance(body, {body.params[0]: 1} | partial)


def counting(loop: Op) -> Counting | None:
    if not (limit := limit_of(loop)):
        return None
    accumulators = [_accumulator(loop, k) for k in range(1, len(loop.results))]
    return None if None in accumulators else Counting(loop, limit, [*filter(None, accumulators)])


def _accumulator(loop: Op, position: int) -> Accumulator | None:
    if combine := loop.attrs.get("combine"):
        return Accumulator(position, combine, None)
    body = loop.regions[1]
    before, after = body.params[position], body.results[position]
    if not (step := after.op) or after.region is not body or step.primitive not in _ASSOCIATIVE:
        return None
    uses = [x for op in body.walk() for x in op.operands] + body.results
    uses += (x for op in body.walk() for region in op.regions for x in region.results)
    if before not in step.operands or uses.count(before) > 1 or uses.count(after) > 1:
        return None
    assert isinstance(step.primitive, ops.Elementwise)
    if before.dtype.kind != "f":
        return Accumulator(position, step.primitive, None)
    return Accumulator(position, ops.add, step) if step.primitive is ops.add else None
