"""Whether a source loop stays a loop or is unrolled.

A loop is unrolled if that gives little code, and stays a loop if it can. One that cannot, say
because it appends to a list, is unrolled after all if its trip count is known.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from loopwise import ir, ops
from loopwise.errors import Location, UnsupportedError
from loopwise.frontend import limits
from loopwise.frontend.numpy import shapes
from loopwise.frontend.objects import iteration
from loopwise.frontend.trace import control, state
from loopwise.frontend.trace.control import ChangesKind, Test
from loopwise.frontend.trace.state import AliasError, LimitError
from loopwise.ir import Dim, Op
from loopwise.ops import dims

CHEAP_WEIGHT = 160
"""Unrolling is worth it up to about this many scalar operations."""
CHEAP_TRIPS = 128


class _StaysALoop(Exception):
    pass


def _nothing() -> None:
    pass


@control.forks
def for_each(
    iterable: Any,
    action: Callable[[Any], None],
    proceed: Callable[[], Test] = lambda: True,
    skip: Callable[[], None] = _nothing,
    site: object = None,
) -> None:
    """`action(item)` for each item, while `proceed()`. `skip` runs in place of an unrolled trip."""
    iterable = iteration.iterator(iterable)
    if isinstance(iterable, iteration.Stream):

        def consume(item: Any) -> Test:
            action(item)
            return proceed()

        iterable.drain(consume)
        return
    sequence = iteration.as_sequence(iterable)
    count = state.current().captures.settle(sequence.length)
    loop = _Loop(count, proceed, lambda k: action(sequence.item(k)), skip)
    if sequence.unrolled:
        loop.count = shapes.pinned(count)
        loop.unroll(cheaply=False)
    else:
        loop.run(site)


def while_(test: Callable[[], Test], body: Callable[[], None]) -> None:
    _Loop(None, test, lambda _: body(), _nothing).run(None)


@dataclass
class _Loop:
    count: Dim | None
    test: Callable[[], Test]
    body: Callable[[Dim], None]
    skip: Callable[[], None]
    starts: bool = False
    """Whether the first trip is known to run."""

    def run(self, site: object) -> None:
        trace = state.current()
        key = site, self.count, (location := trace.builder.location)
        short = isinstance(self.count, int) and self.count <= CHEAP_TRIPS
        if self.count is None or (short and key not in trace.too_big_to_unroll):
            with contextlib.suppress(_StaysALoop), trace.tentatively():
                return self.unroll(cheaply=True)
            trace.too_big_to_unroll.add(key)
        try:
            with trace.tentatively():
                return self.roll(location)
        except UnsupportedError as refusal:
            refusal.location = refusal.location or trace.builder.location
            self.count = None if self.count is None else shapes.pinned(self.count)
            hopeless = isinstance(refusal, LimitError) or (
                isinstance(refusal, AliasError) and not trace.by_identity
            )
            if hopeless or isinstance(self.count, ir.Value):
                raise
            if (self.count or 0) <= limits.UNROLLED_TRIPS:
                with contextlib.suppress(_StaysALoop), trace.tentatively():
                    return self.unroll(cheaply=False)
            elif self.count != iteration.ENDLESS:
                refusal.cause += f" At most {limits.UNROLLED_TRIPS} trips are unrolled."
            raise

    def roll(self, location: Location | None) -> None:
        """If a variable changes kind, as `total = 0` does by `total + array`, peel off a trip."""
        starts = self.starts or (self.count is not None and ops.as_value(self.count).bounds[0] > 0)
        ir.current().location = location
        with contextlib.suppress(ChangesKind), state.current().tentatively():
            return control.loop(self.test, self.body, self.count, allow_choices=not starts)
        control.branch(self.test(), lambda: self.body(0), self.skip)
        ir.current().location = location
        rest = None if self.count is None else dims.subtract(self.count, 1)
        control.loop(self.test, lambda k: self.body(dims.add(k, 1)), rest)

    def unroll(self, *, cheaply: bool) -> None:
        region, count = ir.current().region, self.count
        if isinstance(count, ir.Value):
            count = min(count.bounds[1], limits.UNROLLED_TRIPS + 1)
        if count is not None and count > limits.UNROLLED_TRIPS:
            raise iteration.too_long()
        weight = 0
        for k in itertools.count() if count is None else range(count):
            mark, proceed = len(region.ops), control.decided(self.test())
            if isinstance(self.count, ir.Value):
                proceed = control.decided(
                    ops.bitwise_and(control.as_flag(proceed), ops.less(k, self.count))
                )
            if proceed is False:
                return
            if count is None:
                self.starts |= proceed is True
                if proceed is not True or k >= (CHEAP_TRIPS if cheaply else limits.UNROLLED_TRIPS):
                    raise _StaysALoop
            control.branch(proceed, lambda: self.body(k), self.skip)  # noqa: B023
            weight += _weight(region.ops[mark:])
            if cheaply and count != 1 and weight * (count or 2 * (k + 1)) > CHEAP_WEIGHT * (k + 1):
                raise _StaysALoop


def _weight(added: Sequence[Op]) -> int:
    total = 0
    for op in added:
        moved = op.operands[1:2] if op.primitive is ops.update else op.results
        size = max((min(ir.static_size(x.shape) or 16, 16) for x in moved), default=1)
        total += size * (8 if op.primitive is ops.call else 1)
        total += sum(_weight(region.ops) for region in op.regions)
    return total
