"""The lowered primitives that concern a gang of lanes as a whole.

At a *stop*, a gang may leave its active lanes in that stop's queue, with their values on *shelves*.
A later gang takes them up again: it starts at the top, and skips all code until it is at the stop.
The stops of a kernel are numbered from 1, in program order.
"""

from collections.abc import Sequence
from typing import Any

from loopwise import ir
from loopwise.ir import BOOL, INDEX, Effect, Op, Region, Type, Value
from loopwise.ops.memory import Instruction


class GangOp(Instruction):
    def __call__(self, *operands: Value, **attrs: Any) -> Sequence[Value]:
        return ir.current().emit(self, operands, **attrs)


class _Shelf(GangOp):
    def infer(self, op: Op) -> Sequence[Type]:
        return [Type(op.attrs["dtype"], (op.attrs["size"],))]


class _Fetch(GangOp):
    def infer(self, op: Op) -> Sequence[Type]:
        return [Type(op.operands[0].dtype)]


def stops(region: Region) -> list[int]:
    """The numbers of those at any depth."""
    return [op.attrs["stop"] for op in region.walk() if op.primitive is arrive]


sought = GangOp("sought", Effect.READS, Type(INDEX))
"""The stop that the gang is skipping to, or 0."""
arrive = GangOp("arrive", Effect.ACTS, Type(INDEX))
"""Marks a stop, and ends the skipping. Gives the number of lanes that are not active."""
may_wait = GangOp("may_wait", Effect.READS, Type(BOOL))
"""Whether the queue of `stop` has room, and others may still come to fill a gang."""
wait = GangOp("wait", Effect.ACTS)
"""The active lanes leave the gang for the queue of `stop`."""
shelf = _Shelf("shelf", Effect.READS)
"""Room for `size` elements of `dtype` for each waiting lane. With `varying`, they always vary."""
stow = GangOp("stow", Effect.WRITES)
"""Takes a shelf, a position and a value, for the lanes that are about to wait at `stop`."""
fetch = _Fetch("fetch", Effect.READS)
"""Takes a shelf and a position, and gives what the gang's lanes had stowed there."""
observe = GangOp("observe", Effect.ACTS)
"""Adds each active lane's integer to the statistics of `series`, for `explain`."""
