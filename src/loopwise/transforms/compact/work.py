"""An estimate of the vector instructions that lowered code takes."""

from __future__ import annotations

from collections.abc import Iterable

from loopwise import ops
from loopwise.ir import Op, Region
from loopwise.ops import gangs, memory
from loopwise.transforms.variance import Variance

UNIFORM = 0.125
GATHER = 12
LIKELY_TRIPS = 64
"""For a loop that has no lower limit."""


def is_rare(branch: Region) -> bool:
    """Whether a branch fails, waits, or calls a subroutine and so must save every register."""
    return any(op.primitive in (memory.fail, gangs.may_wait, ops.call) for op in branch.ops)


def work(code: Iterable[Op], variance: Variance | None) -> float:
    """With no `variance`, everything varies."""
    return sum(_work(op, variance) for op in code)


def trip_work(loop: Op, variance: Variance | None) -> float:
    return 1 + sum(work(region.ops, variance) for region in loop.regions)


def _work(op: Op, variance: Variance | None) -> float:
    if op.primitive is ops.while_:
        trips: int = op.attrs.get("max_trips", LIKELY_TRIPS)
        return min(trips, LIKELY_TRIPS) * trip_work(op, variance)
    if op.primitive is ops.cond:
        return 1 + sum(work(branch.ops, variance) for branch in op.regions if not is_rare(branch))
    if variance and not any(x in variance for x in op.operands):
        return UNIFORM
    if op.primitive is ops.call:
        return work(op.attrs["callee"].function.body.ops, None)
    if op.primitive in (memory.load, memory.store):
        position = op.operands[1]
        apart = not variance or (position in variance and variance.strides.get(position) != 1)
        return GATHER if apart else 1
    return op.primitive.cost(op)
