"""Copying code that has run already, so that Python does not hear from it twice."""

from collections.abc import Sequence

from loopwise import ops
from loopwise.ir import Op, Value
from loopwise.transforms.rewrite import Rewriter


class Repeater(Rewriter):
    descends = True

    def op(self, op: Op) -> Sequence[Value]:
        if op.primitive is ops.foreign:
            return ops.foreign.repeat(op, self.values(op.operands))
        return [] if op.primitive is ops.notify else super().op(op)
