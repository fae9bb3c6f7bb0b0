"""Copying code that has run already, so that Python does not hear from it twice."""

from collections.abc import Sequence
from typing import NamedTuple

from loopwise import ops
from loopwise.ir import Op, Region, Value
from loopwise.transforms.rewrite import Rewriter


class Repeater(Rewriter):
    descends = True

    def op(self, op: Op) -> Sequence[Value]:
        if op.primitive is ops.foreign:
            return ops.foreign.repeat(op, self.values(op.operands))
        return [] if op.primitive is ops.notify else super().op(op)


class Again(NamedTuple):
    """The body of a `pfor`, for examples that have run."""

    body: Region
    state: Sequence[Value]
    """For its parameters after the index."""

    def run(self, index: Value, wanted: Sequence[Value] = ()) -> Sequence[Value]:
        copier = Repeater()
        copier.apply(self.body, [index, *self.state])
        return copier.values(wanted)
