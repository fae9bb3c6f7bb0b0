"""How many lanes to give a lowered region."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from loopwise import ir, ops
from loopwise.ir import Function, Op, Region, Value
from loopwise.ops import memory
from loopwise.transforms.work import is_long

MAX_LANES = 64
"""The runtime keeps a gang's mask in one word."""
MOST_OPS = {8: 80, 4: 600, 2: 1200}
"""For so many vectors to a gang."""
LIVE_VALUES = 36
"""With more floats live than this, a gang of four vectors is slower than one of two."""
CHAIN = 6
"""A small loop with this many ops for each live float is one long chain, and gets eight vectors.
Under AVX2 every small loop does, to share out the handling of its masks."""
GANG_BYTES = 2**24
"""Fewer lanes are used where a gang's buffers would take more than this, and so leave the cache."""
FEWEST_LANES = 4
"""Examples whose buffers allow fewer run alone."""


class Vectors(NamedTuple):
    """A processor's."""

    lanes: int
    """The number of float64 values in one."""
    move_cost: float
    """The instructions to pack one's active lanes into a queue, and load them again."""


def choose_widths(lowered: Function, target: Vectors) -> Function:
    """Give each launch its `width`, in place."""
    for op in (op for op in lowered.body.reach() if op.primitive is memory.launch):
        in_lanes = op.attrs["lanes"] and not memory.sends(op.regions[0])
        op.attrs["width"] = _gang_width(op.regions[0], target) if in_lanes else 1
    return lowered


def _gang_width(body: Region, target: Vectors) -> int:
    """The number of lanes for a body. It does not depend on the number of examples."""
    every = list(body.reach())
    lanes = target.lanes if any(map(may_allocate_much, every)) else lanes_for(body, target)
    inner = (x for op in every if ir.is_loop(op) for x in op.regions[1].ops)
    if any("any_order" in x.attrs and is_long(x) for x in inner):  # They hide their own latency.
        lanes = min(lanes, 2 * target.lanes)
    example_bytes = sum(_bytes(op) for op in every if op.primitive is memory.allocate)
    while lanes * example_bytes > GANG_BYTES and lanes > 1:
        lanes = lanes // 2 if lanes > FEWEST_LANES else 1
    return lanes


def may_allocate_much(op: Op) -> bool:
    """Whether it allocates a buffer with several axes of run-time length."""
    return op.primitive is memory.allocate and sum(x.const is None for x in op.operands) > 1


def lanes_for(body: Region, target: Vectors) -> int:
    """As many as keep the processor busy."""
    return min(vector_lanes(body, target) * _vectors(body, target), MAX_LANES)


def vector_lanes(body: Region, target: Vectors) -> int:
    floats = {x.dtype.itemsize for op in body.reach() for x in op.results if x.dtype.kind == "f"}
    return target.lanes * (2 if floats == {4} else 1)


def _vectors(body: Region, target: Vectors) -> int:
    """Several hardware vectors to a gang hide the latency of dependent arithmetic, but multiply the
    code and the registers needed. Spilling costs less than waiting, until most values are spilled.
    """
    every = [op for op in body.reach() if op.primitive is not ops.persist]  # It emits nothing.
    live = _pressure(body, set())
    if len(every) <= MOST_OPS[8] and any(ir.is_loop(x) and is_long(x) for x in every):
        one_chain = 0 < CHAIN * live <= len(every)
        if target.lanes == 4 or (target.lanes == 8 and one_chain):
            return 8
    if len(every) <= MOST_OPS[4] and live <= LIVE_VALUES:
        return 4
    return 2 if len(every) <= MOST_OPS[2] else 1


def _pressure(region: Region, live_out: set[Value]) -> int:
    """The most floats that are live at once."""

    def floats(values: Iterable[Value]) -> set[Value]:
        return {x for x in values if x.region and x.dtype.kind == "f" and not x.shape}

    live, most = live_out | floats(region.results), 0
    for op in reversed(region.ops):
        live -= set(op.results)
        if ir.is_loop(op):
            live |= floats(x for nested in op.regions for x in nested.free_values())
        most = max(most, len(live), *(_pressure(nested, live) for nested in op.regions))
        if callee := op.callee:
            most = max(most, callee.derive(_pressure, partial(_pressure, callee.body, set())))
        live |= floats(op.free_values())
    return most


def _bytes(allocation: Op) -> int:
    count = ir.static_size(tuple(map(ops.as_dim, allocation.operands)))
    return (count or 0) * allocation.results[0].dtype.itemsize
