"""Estimates of the instructions that lowered code takes.

*Work* is the likely number, for choosing between ways to run it. *Fuel* is a bound, for polling.
"""

import math
from collections.abc import Iterable

from loopwise import ops
from loopwise.ir import Op, Region
from loopwise.ops import gangs, memory
from loopwise.transforms.variance import Variance

UNIFORM = 0.125
GATHER = 12
ALTERNATE = 3
"""Of an access to every other element."""
LIKELY_TRIPS = 64
"""For a loop that has no smaller bound."""
SHORT_LOOP_FUEL = 2**12
"""A loop that is sure to take less than this does not poll."""


def is_rare(branch: Region) -> bool:
    """Whether a branch fails, waits, has a rare loop, or calls and so must save every register."""
    unusual = memory.fail, memory.seldom, gangs.may_wait, ops.call
    return any(op.primitive in unusual or "rare" in op.attrs for op in branch.ops)


def work(code: Iterable[Op], variance: Variance | None) -> float:
    """With no `variance`, everything varies."""
    return sum(_work(op, variance) for op in code)


def likely_trips(loop: Op) -> int:
    return min(int(loop.attrs.get("max_trips", LIKELY_TRIPS)), LIKELY_TRIPS)


def trip_work(loop: Op, variance: Variance | None) -> float:
    return 1 + sum(work(region.ops, variance) for region in loop.regions)


def _work(op: Op, variance: Variance | None) -> float:
    if op.primitive is ops.while_:
        return likely_trips(op) * trip_work(op, variance)
    if op.primitive is ops.cond:
        return 1 + sum(work(branch.ops, variance) for branch in op.regions if not is_rare(branch))
    if callee := op.callee:
        inner = variance and variance.in_callee(op)
        return callee.derive((work, inner), lambda: work(callee.body.ops, inner))
    if variance and op.primitive is not ops.persist and not any(x in variance for x in op.operands):
        return UNIFORM
    if op.primitive is ops.call:
        return work(op.attrs["callee"].function.body.ops, None)
    if op.primitive in (memory.load_run, memory.store_run):
        return GATHER + 2 * len(op.operands + op.results)
    if op.primitive in (memory.load, memory.store):
        position = op.operands[1]
        apart = not variance or (position in variance and variance.strides.get(position) != 1)
        is_alternate = variance and variance.strides.get(position) == 2
        return ALTERNATE if is_alternate else GATHER if apart else 1
    return op.primitive.cost(op)


def fuel(region: Region) -> int:
    """The work in one pass through `region`, apart from loops that count their own."""
    return sum(map(_fuel, region.ops))


def is_long(loop: Op) -> bool:
    return _loop_fuel(loop) is None


def _fuel(op: Op) -> int:
    if op.primitive is ops.while_:
        return _loop_fuel(op) or 1
    if op.primitive is ops.cond:
        return 1 + sum(map(fuel, op.regions))
    if callee := op.callee:  # A long one counts its own, as a long loop does.
        whole = callee.derive(fuel, lambda: fuel(callee.body))
        return whole if whole < SHORT_LOOP_FUEL else 1
    return int(op.primitive.cost(op))


def _loop_fuel(loop: Op) -> int | None:
    """None if it counts its own. One that is marked `brief` leaves that to the code around it."""
    trips: int = loop.attrs.get("max_trips", SHORT_LOOP_FUEL)
    limit = math.inf if "brief" in loop.attrs else SHORT_LOOP_FUEL
    if trips >= limit:
        return None
    total = trips * sum(map(fuel, loop.regions))
    return total if total < limit else None
