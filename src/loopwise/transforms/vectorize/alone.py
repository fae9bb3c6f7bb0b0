"""A second body for a launch, which runs one example alone.

A gang costs the same however few lanes it has, takes one thread, and holds the buffers of all its
lanes at once. So the runtime turns to this body if examples are few and long, or if a gang's
buffers turn out large. It has the same ops, so it gives the same bits.
"""

from loopwise import ir
from loopwise.ir import Function, Op
from loopwise.ops import gangs, memory
from loopwise.transforms.rewrite import Rewriter, beside
from loopwise.transforms.width import may_allocate_much
from loopwise.transforms.work import is_long

MOST_OPS = 400
"""A larger body takes long to compile, and its gang is narrow, so it gains little."""


def add_lone_bodies(lowered: Function) -> Function:
    """In place."""
    for op in [op for op in lowered.body.walk() if _gains(op)]:
        (body,), copier = op.regions, Rewriter()
        with beside(body) as alone:
            copier.copy_params(body.params)
            copier.inline(body)
        op.regions = body, alone
    return lowered


def few(launch: Op) -> int:
    """With up to so many examples for each thread, they run faster alone."""
    has_lanes = any("width" in op.attrs for body in launch.regions[1:] for op in body.reach())
    return max(int(launch.attrs["width"]) // 4 if has_lanes else 0, 2)


def _gains(op: Op) -> bool:
    if op.primitive is not memory.launch or op.attrs["width"] == 1:
        return False
    every = [*op.regions[0].reach()]
    if any(x.primitive is gangs.observe for x in every):  # Starting again would count twice.
        return False
    has_long_loop = any(map(is_long, filter(ir.is_loop, every)))
    is_slow = has_long_loop or any(x.primitive is memory.call_routine for x in every)
    return (is_slow and len(every) <= MOST_OPS) or any(map(may_allocate_much, every))
