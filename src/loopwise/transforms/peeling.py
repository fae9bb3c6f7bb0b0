"""The first trip of a loop, taken out of it where that makes it mostly uniform.

An iteration from a fixed guess starts with the same work in every example, such as the sine of the
guess. Outside the loop, that work folds away or is done once for all lanes.
"""

from collections.abc import Sequence

from loopwise import ir, ops
from loopwise.ir import Effect, Function, Op, Region, Value
from loopwise.ops import memory
from loopwise.transforms.rewrite import Replacer
from loopwise.transforms.simplify import remove_dead_code
from loopwise.transforms.variance import Variance
from loopwise.transforms.work import work

LEAST_WORK = 32
"""A shorter trip is not worth the extra code."""
VARYING_SHARE = 0.5


def peel_first_trips(lowered: Function) -> Function:
    chosen: set[Op] = set()
    launches = (op for op in lowered.body.walk() if op.primitive is memory.launch)
    for launch in (op for op in launches if op.attrs["lanes"]):
        (body,) = launch.regions
        if loops := [op for op in body.walk() if _starts_from_a_guess(op)]:
            variance = Variance(body, {body.params[0]: 1})
            chosen.update(op for op in loops if _gains(op, variance))
    return remove_dead_code(_Peeler(chosen).function(lowered)) if chosen else lowered


def _starts_from_a_guess(op: Op) -> bool:
    if op.primitive is not ops.while_:
        return False
    test, body = op.regions
    only_tests = test.results[1:] == test.params and all(x.effect == Effect.PURE for x in test.ops)
    innermost = not any(x.primitive is ops.while_ for x in body.walk())
    return only_tests and innermost and any(x.const is not None for x in op.operands)


def _gains(loop: Op, variance: Variance) -> bool:
    def first_time(region: Region) -> Variance:
        starts = zip(region.params, loop.operands, strict=True)
        varying = [x for x in region.free_values() if x in variance]
        varying += (param for param, start in starts if start in variance)
        return Variance(region, dict.fromkeys(varying))

    test, body = loop.regions
    usual = work(body.ops, variance)
    return (
        usual >= LEAST_WORK
        and test.results[0] not in first_time(test)
        and work(body.ops, first_time(body)) <= VARYING_SHARE * usual
    )


class _Peeler(Replacer):
    def replace(self, op: Op) -> Sequence[Value]:
        (test, body), init, builder = op.regions, self.values(op.operands), ir.current()
        state = ops.branch(self.apply(test, init)[0], lambda: self.apply(body, init), init.copy)
        builder.location = op.location
        return builder.emit(ops.while_, state, [*map(self.region, op.regions)], **op.attrs)
