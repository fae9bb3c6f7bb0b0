"""Running code again on inputs close by, to see what finite differences would, and refusing."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from loopwise import ir, ops
from loopwise.errors import Location, UnsupportedError
from loopwise.ir import Computed, Message, Op, Region, Value
from loopwise.ops import unbounded
from loopwise.ops.derivatives import Verdict, is_verdict, stop_gradient
from loopwise.ops.parts import by_parts
from loopwise.transforms.differentiate.gauges import Watcher
from loopwise.transforms.differentiate.survey import Survey, fine, is_users_loop

MOST_EXTRA_TRIPS = 10_000
"""On inputs close by, a loop such as `while x != 0` may never end."""
REPLAYED_OPS = 200
"""Inputs are computed anew through this many ops, so that they move together."""
NO_EXAMPLE = -1


@dataclass(frozen=True)
class Refusal:
    """The `UnsupportedError` of an example whose slope would be wrong."""

    cause: str
    rewrite: str
    location: Location | None
    example: Value

    def unless(self, holds: Value, kind: type[Message] = Verdict) -> None:
        cause, rewrite, location = self.cause, self.rewrite, self.location

        def deliver(received: Sequence[Any]) -> UnsupportedError:
            error, blamed = UnsupportedError(cause, rewrite, location), int(received[0])
            vars(error)["example"] = None if blamed == NO_EXAMPLE else blamed
            return error

        in_callee = not ir.current().region.sees(self.example.region)
        example = ops.as_value(NO_EXAMPLE) if in_callee else self.example
        ops.check(holds, kind("error", deliver, location, is_refusal=True), [example])


def can_run_again(code: Sequence[Op]) -> bool:
    """Not if it works on a tape from outside, or calls Python for an answer."""
    region = Region.of(code)
    made = {x for op in region.walk() for x in op.results}
    writes = (op for op in region.walk() if op.effect == ir.Effect.WRITES and not op.regions)
    calls_out = any(op.primitive is ops.foreign for op in region.reach())
    return not calls_out and all(op.operands[0] in made for op in writes)


class Rerun(Watcher):
    """Work that the plain function does not do. It prints nothing, and a failure is a refusal."""

    descends = True

    def __init__(self, parent: Watcher, survey: Survey, refusal: Refusal) -> None:
        super().__init__()
        self.copies, self.survey, self.refusal = dict(parent.copies), survey, refusal

    def plain(self, op: Op) -> Sequence[Value]:
        if op.primitive is ops.check and not is_verdict(op):
            self.refusal.unless(self.value(op.operands[0]), Message)
        if is_users_loop(op) and "max_trips" not in op.attrs:
            return self.carry(op, ops.as_value(100 * MOST_EXTRA_TRIPS))[0]
        return [] if op.primitive in (ops.check, ops.notify) else super().plain(op)

    def moves(self, x: Value) -> bool:
        """Whether `nudge` changes `x`. Earlier comparisons keep their outcomes."""
        return x in self.survey.active

    def replays(self, op: Op) -> bool:
        """Whether `nudge` runs `op` again, or takes its results to be inputs.

        An example's or a trip's part of an array is an input, so that the rest costs nothing.
        """
        takes_part = op.primitive is ops.view and op.operands[0].region is not op.results[0].region
        return isinstance(op.primitive, Computed) and not takes_part

    def nudge(self, values: Iterable[Value], step: Value, least: float = 0) -> None:
        """Make their copies those of inputs close by.

        Each input moves by about `step` times its size, which counts as `least` if it is less, and
        as 1 if it is zero. All that work depends on `step`, so it is not hoisted any further.
        """
        moved, budget = set[Value](), REPLAYED_OPS

        def move(x: Value) -> None:
            nonlocal budget
            if x in moved or not self.moves(x):
                return
            moved.add(x)
            if (op := x.op) and self.replays(op) and (cost := _size(op)) <= budget:
                budget -= cost
                moved.update(op.results)
                for operand in op.free_values():
                    move(operand)
                self.bind(op.results, self.plain(op))
            elif x in self.survey.active:
                nudged = functools.partial(_nudged, seed=len(moved), step=step, least=least)
                self.copies[x] = unbounded.mapped(
                    lambda part: by_parts(nudged, stop_gradient(part)), self.value(x)
                )

        for x in values:
            move(x)


def fine_step(reached: Value, dtype: ir.DType) -> Value:
    """A step for `nudge`, in the branch that the flag `reached` leads to."""
    return ops.select(reached, ir.constant(fine(dtype)), 0)


def _size(op: Op) -> int:
    return sum(1 for _ in Region.of([op]).reach())


def _nudged(x: Value, seed: int, step: Value, least: float) -> Value:
    """Each element moved by its own part. A symmetric matrix stays so."""
    step = ops.cast(step, x.dtype)
    stays = ops.equal(step, 0)  # Never, but what depends on that stays in its branch.
    x, first = ops.select(stays, 0, x), ops.select(stays, ops.as_value(0), 7 * seed)
    positions = (ops.fill_to(ops.iota(size), x.shape, k) for k, size in enumerate(x.shape))
    turns = ops.cast(functools.reduce(ops.add, positions, first), x.dtype)
    turns = ops.multiply(turns, (np.sqrt(5) - 1) / 2)
    part = ops.multiply(ops.add(ops.subtract(turns, ops.floor(turns)), 0.5), step)
    is_small = ops.less_equal(ops.absolute(x), least)
    return ops.fma(ops.select(is_small, ir.constant(least or 1, x.dtype), x), part, x)
