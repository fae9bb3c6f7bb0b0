"""A value that one trip stores and the next loads is carried in the loop's state instead.

That is the recurrence of dynamic programming, which no lanes can run. Its speed is the latency from
one cell to the next, and most of that would be the way through memory.
"""

from collections.abc import Sequence
from typing import NamedTuple

from loopwise import ir, ops
from loopwise.ir import Effect, Op, Value
from loopwise.ops import memory
from loopwise.transforms.affine import Affine
from loopwise.transforms.rewrite import Rewriter


class Recurrence(NamedTuple):
    load: Op
    store: Op


def recurrences(loop: Op) -> list[Recurrence]:
    """In an innermost loop whose state starts with a counter that goes up by one."""
    body = loop.regions[1]
    every = [*loop.inner_ops()]
    if not body.params or any(ir.is_loop(op) or op.callee for op in every):
        return []
    affine = Affine(body)
    if body.params[0].dtype != ir.INDEX or affine.lead(body.results[0], body.params[0]) != 1:
        return []
    if loop.regions[0].results[1] is not loop.regions[0].params[0]:
        return []
    found = []
    writers = [op for op in every if op.effect == Effect.WRITES and not op.regions]
    for k, store in enumerate(body.ops):
        if store.primitive is not memory.store or body.owns(buffer := store.operands[0]):
            continue
        is_alone = not any(op is not store and buffer in op.operands for op in writers)
        slope = affine.slope(store.operands[1]) if is_alone else None
        loads = (x for x in body.ops[:k] if x.primitive is memory.load and x.operands[0] is buffer)
        for load in loads if slope else ():
            if affine.lead(store.operands[1], load.operands[1]) == slope:
                found.append(Recurrence(load, store))
    return found


def carry(loop: Op, found: Sequence[Recurrence], copies: dict[Value, Value]) -> Sequence[Value]:
    """Emit the loop. Its first trip still loads, after the checks that allow it to."""
    carrier, regions = _Carrier(copies), []
    init = carrier.values(loop.operands)
    for region in loop.regions:
        with ir.current().nested(repeats=True) as copy:
            carrier.copy_params(region.params)
            carried = [copy.add_param(x.load.results[0].type) for x in found]
            if region is loop.regions[1]:
                is_first = ops.equal(copy.params[0], init[0])
                carrier.carried = {
                    x.load: (is_first, y) for x, y in zip(found, carried, strict=True)
                }
            results = carrier.inline(region)
            stored = carrier.values(x.store.operands[2] for x in found)
            copy.results = results + (stored if region is loop.regions[1] else carried)
        regions.append(copy)
    init += (ir.constant(0, x.load.results[0].dtype) for x in found)
    ir.current().location = loop.location
    return ir.current().emit(ops.while_, init, regions, **loop.attrs)[: len(loop.results)]


class _Carrier(Rewriter):
    carried: dict[Op, tuple[Value, Value]]
    """For a load: whether this is the first trip, and what the last one stored."""

    def __init__(self, copies: dict[Value, Value]) -> None:
        super().__init__(copies)
        self.carried = {}

    def op(self, op: Op) -> Sequence[Value]:
        if op not in self.carried:
            return super().op(op)
        is_first, stored = self.carried[op]
        return ops.branch(is_first, lambda: Rewriter.op(self, op), lambda: [stored])
