"""Whether a source loop stays a loop or is unrolled.

A loop is unrolled if that gives little code, and stays a loop if it can. One that cannot, say
because it makes functions, is unrolled after all if its trip count is known. Each of these
findings is remembered, for when an outer loop's next pass comes here again.
"""

from __future__ import annotations

import ast
import contextlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass

from loopwise import ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import limits
from loopwise.frontend.interpreter.frames import Frame
from loopwise.frontend.interpreter.syntax import runs_every_trip
from loopwise.frontend.limits import LimitError
from loopwise.frontend.objects import iterators
from loopwise.frontend.trace import control, loops, sizes, state
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.demands import Answerable
from loopwise.ir import Dim
from loopwise.ops import dims
from loopwise.provenance import Provenance, provenance
from loopwise.transforms.inlining import weight

CHEAP_WEIGHT = 160
"""Unrolling is worth it up to about this many scalar operations."""
CHEAP_TRIPS = 128


class _StaysALoop(Exception):
    pass


class _TooHeavy(set[object]):
    """The loops, with their counts and callers, that were not worth unrolling."""


@dataclass
class Loop:
    """Runs while `test()`. `skip` runs in place of an unrolled trip that is not taken."""

    frame: Frame
    node: ast.stmt
    test: Callable[[], Test]
    skip: Callable[[], None] = lambda: None

    def run(
        self, count: Dim | None, body: Callable[[Dim], None], *, unrolled: bool = False
    ) -> None:
        with state.current().suspects.deciding(count or 0):
            run = _Run(self, count, body)
            run.unroll(cheaply=False) if unrolled else run.choose()


@control.forks
def for_each(iterable: object, action: Callable[[object], None], loop: Loop) -> None:
    iterator = iterators.iterate(iterable)
    if isinstance(iterator, iterators.Stream):

        def consume(item: object) -> Test:
            action(item)
            return loop.test()

        return iterator.drain(consume)
    items = iterator.take_items()
    count = (sizes.specialized if items.unrolled else sizes.known)(items.length)

    def trip(k: Dim) -> None:
        action(items.at(k))
        if loop.test() is not False:
            items.require_unchanged()

    loop.run(count, trip, unrolled=items.unrolled)


class _Run:
    def __init__(self, loop: Loop, count: Dim | None, body: Callable[[Dim], None]) -> None:
        self.loop = loop
        self.count = count
        self.body = body
        self.trace = state.current()
        self.location = self.trace.builder.location
        self.context = self.trace.context.next(loop.node)
        self.notes = self.context.notes
        self.starts = count is not None and ops.as_value(count).bounds[0] > 0

    def choose(self) -> None:
        trace, too_heavy = self.trace, self.trace.memo(_TooHeavy)
        key = self.context if self.count is None else (self.loop.node, self.count, self.location)
        short = self.count is None or (isinstance(self.count, int) and self.count <= CHEAP_TRIPS)
        if short and key not in too_heavy:
            with contextlib.suppress(_StaysALoop), trace.tentatively():
                return self.unroll(cheaply=True)
            too_heavy.add(key)
        if self.notes.get("must unroll") and not isinstance(self.count, ir.Value):
            with contextlib.suppress(_StaysALoop), trace.tentatively():
                return self.unroll(cheaply=False)
        try:
            with trace.tentatively():
                return self.roll()
        except UnsupportedError as refusal:
            refusal.location = refusal.location or trace.builder.location
            if isinstance(refusal, LimitError):
                raise
            if trace.demands.may_answer(refusal):
                if self.is_unrolled_instead(refusal):
                    return None
                raise
            self.count = None if self.count is None else sizes.specialized(self.count)
            if isinstance(self.count, ir.Value):
                raise
            if (self.count or 0) <= limits.UNROLLED_TRIPS:
                self.notes["must unroll"] = True
                with contextlib.suppress(_StaysALoop), trace.tentatively():
                    return self.unroll(cheaply=False)
            elif self.count != iterators.ENDLESS:
                refusal.cause += f" At most {limits.UNROLLED_TRIPS} trips are unrolled."
            raise

    def is_unrolled_instead(self, refusal: UnsupportedError) -> bool:
        """A short loop that appends keeps its list in registers that way."""
        trace, count = self.trace, self.count and sizes.known(self.count)
        if not isinstance(refusal, Answerable) or refusal.joins or isinstance(count, ir.Value):
            return False
        most = iterators.UNROLLED_LIST if trace.is_eager else limits.UNROLLED_TRIPS
        if (count or 0) <= most:
            with contextlib.suppress(_StaysALoop), trace.tentatively():
                self.count = count
                self.unroll(cheaply=False, most=most)
                self.notes["must unroll"] = True
                return True
        return False

    def roll(self) -> None:
        """If a variable changes kind, as `total = 0` does by `total + array`, peel off a trip."""
        count, test, trace = self.count, self.loop.test, self.trace
        library = provenance(self.loop.frame.function) is Provenance.LIBRARY
        likely = self.starts or self.notes.get("starts")
        may_not_end = count == iterators.ENDLESS or (count is None and not library)

        def body(k: Dim) -> None:
            if may_not_end:
                ops.persist()
            self.body(k)

        trace.builder.location = self.location
        if not self.notes.get("peeled"):
            with contextlib.suppress(loops.ChangesKind), trace.tentatively():
                return loops.loop(
                    test,
                    body,
                    count,
                    self.context,
                    library=library,
                    allow_choices=not likely,
                    starts=self.starts,
                )
        self.notes["peeled"] = True
        with trace.within(self.context.part("body")):
            first = (
                test() if count is None else control.both(ops.less(0, ops.as_value(count)), test)
            )
            control.branch(first, lambda: self.body(0), self.loop.skip)
        trace.builder.location = self.location
        rest = None if count is None else dims.subtract(count, 1)
        loops.loop(
            test,
            lambda k: body(dims.add(k, 1)),
            rest,
            self.context.part("rest"),
            library=library,
            starts=rest is not None and ops.as_value(rest).bounds[0] > 0,
        )

    def unroll(self, *, cheaply: bool, most: int = limits.UNROLLED_TRIPS) -> None:
        trace, count = self.trace, self.count
        if isinstance(count, ir.Value):
            count = min(count.bounds[1], limits.UNROLLED_TRIPS + 1)
        if count is not None and count > limits.UNROLLED_TRIPS:
            raise limits.too_many_items()
        region, start, total = trace.builder.region, trace.size, 0
        for k in itertools.count() if count is None else range(count):
            # What the first trip learns of inner loops also holds for a rolled body.
            with trace.within(self.context.part("body" if cheaply and not k else (cheaply, k))):
                mark, proceed = len(region.ops), self.proceeds(k)
                if proceed is False:
                    return
                if count is None:
                    self.starts |= proceed is True
                    self.notes["starts"] = self.notes.get("starts") or self.starts
                    if proceed is not True or k >= (CHEAP_TRIPS if cheaply else most):
                        trace.suspects.mixing += [proceed] * (not cheaply)
                        raise _StaysALoop
                control.branch(proceed, lambda: self.body(k), self.loop.skip)  # noqa: B023
            if self.loop.frame.returned.value is True:
                return
            if cheaply and count != 1:
                total += weight(region.ops[mark:])
                if total * (count or 2 * (k + 1)) > CHEAP_WEIGHT * (k + 1):
                    raise _StaysALoop
            elif k and count and runs_every_trip(self.loop.node):
                trace.foresee(start, k + 1, count)

    def proceeds(self, trip: int) -> Test:
        proceed = self.loop.test()
        if isinstance(self.count, ir.Value):
            proceed = ops.bitwise_and(control.as_flag(proceed), ops.less(trip, self.count))
        return control.decided(proceed)
