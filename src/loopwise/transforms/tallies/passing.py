"""Running, one after another, examples that pass a state along."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from loopwise import ir, ops
from loopwise.ir import Dim, Region, Type, Value
from loopwise.transforms.rewrite import Rewriter


class Passage(NamedTuple):
    """One array's way through a body."""

    initial: Value
    """What it holds before any example."""
    start: Value
    end: Value


def in_turn(
    body: Region, state: Sequence[Value], first: Dim, count: Dim, room: Dim
) -> tuple[Sequence[Value], Sequence[Value]]:
    """Run `count` examples in order. Gives stacks with `room` rows, and the new state."""
    cut = len(body.results) - len(state)

    def step(k: Value, carried: list[Value]) -> Sequence[Value]:
        index = ops.add(ops.as_value(first), k)
        if index is not k and index.const is None:
            index.known_bounds = body.params[0].known_bounds
        results = Rewriter().apply(body, [index, *carried[cut:]])
        pairs = zip(carried[:cut], results, strict=False)
        return *(ops.with_row(x, k, y) for x, y in pairs), *results[cut:]

    blanks = [ops.undefined(Type(x.dtype, (room, *x.shape))) for x in body.results[:cut]]
    found = ops.counted_loop(count, [*blanks, *state], step)
    return found[:cut], found[cut:]


def guarded(body: Region) -> Region:
    """A body that never fails, as under a mask: a failed example leaves the state as it was."""
    with ir.current().nested(repeats=True) as outer:
        index, *starts = (outer.add_param(x.type, x.known_bounds) for x in body.params)
        with ir.current().nested([index.type], repeats=True) as once:
            once.results = [*Rewriter().apply(body, [index, *starts]), ir.constant(True)]
        *found, ok = (ops.row(x, 0) for x in ops.pfor(1, once, masked=True))
        cut = len(found) - len(starts)
        outer.results = [*found[:cut], *ops.branch(ok, lambda: found[cut:], lambda: starts)]
    return outer
