"""A loop of a graph as a `while` of the IR.

At first everything is assumed to keep its value, so constants and shapes stay concrete. Each pass
over the test and the body shows more that changes, until one shows nothing new. What was found is
remembered, so nested loops do not multiply their passes.

The state of the `while` also takes what the test computes to the body, and out of the loop.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from loopwise import frontend, ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import DEAD, Path, Poison, Slot, Unreachable
from loopwise.graph.raising.forms import (
    Place,
    Snapshot,
    arrive,
    is_same,
    map_parts,
    parts,
    refit,
    visible,
    widened,
)
from loopwise.graph.raising.steps import ADVICE
from loopwise.ir import Type, Value
from loopwise.ops import Window


class LoopTracer:
    def __init__(
        self, variables: Collection[Slot], passed: Mapping[Slot, Slot], kept: Collection[Slot]
    ) -> None:
        self.variables = variables
        """Unlike the other slots, which are containers and counts, these last for one trip."""
        self.passed = passed
        """For each variable that the loop carries, the one that the body leaves its value in."""
        self.kept = kept
        """The variables that are read after the test."""
        self.changing: dict[Place, None] = {}

    def trace(self, test: Callable[[], Value], body: Callable[[], None]) -> None:
        frontend.retry(lambda: self._attempt(test, body))

    def _attempt(self, test: Callable[[], Value], body: Callable[[], None]) -> bool:
        """Emit the loop, unless more changes in it than was known."""
        builder, outer = ir.current(), ir.current().region
        entry = {place: parts(place[0].value).get(place[1]) for place in self.changing}
        carried = {place: x for place, x in entry.items() if x and outer.sees(x.region)}
        proceeds = ir.constant(False)
        with frontend.new_path(repeats=True).open() as first:
            arrive(carried, [first.region.add_param(x.type) for x in carried.values()])
            proceeds = test()
        tested, types = self._lasting(first)
        handed = _positions(carried, first, tested, types)
        init = [*carried.values(), *(ops.undefined(types[x]) for x in handed[len(carried) :])]

        def receive(given: Sequence[Value]) -> None:
            copies = dict(zip(handed, given, strict=True))
            for slot, x in tested.items():
                slot.set(map_parts(lambda part: copies.get(part, part), x))

        with frontend.new_path(repeats=True).open() as second:
            receive([second.region.add_param(x.type) for x in init])
            if proceeds.const is not None and not proceeds.const:
                raise Unreachable
            body()
        second.region.results = list(second.region.params)
        if second.reaches_end:
            ends = self._ends(second)
            if not self._is_settled(ends, carried):
                return False
            with builder.inside(second.region):
                for k, (slot, name) in enumerate(carried):
                    if slot in ends:
                        end = parts(widened(ends[slot], slot.value))[name]
                        second.region.results[k] = refit(end, init[k].shape, slot.name)
        with builder.inside(first.region):
            for x in init[len(carried) :]:
                first.region.add_param(x.type)
            views = (ops.view(x, Window.whole(y.shape)) for x, y in zip(handed, init, strict=True))
            first.region.results = [proceeds, *views]
        results = ops.while_(init, first.region, second.region)
        if not first.reaches_end:
            raise Unreachable
        receive(results)
        return True

    def _lasting(self, test: Path) -> tuple[dict[Slot, Any], dict[Value, Type]]:
        """What the test leaves for later, and the types of its own values among that."""
        outer, left, types = ir.current().region, dict[Slot, Any](), dict[Value, Type]()
        for slot, x in test.after.items() if test.reaches_end else ():
            if slot in self.kept or slot not in self.variables:
                own = [part for part in parts(x).values() if not outer.sees(part.region)]
                try:
                    types |= {part: Type(part.dtype, visible(part.shape, outer)) for part in own}
                    left[slot] = x
                except UnsupportedError as refusal:
                    left[slot] = Poison(refusal.cause, "")
        return left, types

    def _ends(self, body: Path) -> dict[Slot, Any]:
        """What a trip leaves for the next in each slot."""
        ends = {slot: x for slot, x in body.after.items() if slot not in self.variables}
        ends |= {slot: body.after.get(source, DEAD) for slot, source in self.passed.items()}
        return {slot: x for slot, x in ends.items() if x is not DEAD and slot.value is not DEAD}

    def _is_settled(self, ends: Mapping[Slot, Any], carried: Collection[Place]) -> bool:
        """Whether the state allows for `ends`. If it does not, it is widened."""
        settled = True
        for slot, end in ends.items():
            try:
                start = widened(slot.value, end)
            except UnsupportedError as refusal:
                cause = f"{slot.name} changes in a loop. {refusal.cause}"
                raise UnsupportedError(cause, ADVICE) from None
            if start is not slot.value:
                slot.set(start)
                settled = False
            for name, part in parts(start).items():
                if (slot, name) not in carried and not is_same(part, parts(end).get(name)):
                    self.changing[slot, name] = None
                    settled = False
        return settled


def _positions(
    carried: Collection[Place], test: Path, left: Mapping[Slot, Any], types: Mapping[Value, Type]
) -> list[Value]:
    """The values that the test hands on, in the order of the state.

    A container that the test writes to takes the position that it came in, and so stays in place.
    """
    handed, rest = list(test.region.params), dict(types)
    for param in handed:
        rest.pop(param, None)
    for k, (slot, name) in enumerate(carried):
        if handed[k].shape and handed[k] not in types and isinstance(slot.value, Snapshot):
            lists = (x for x in left.values() if isinstance(x, Snapshot))
            versions = (parts(x).get(name) for x in lists if x.origin is slot.value.origin)
            alike = (x for x in versions if x and rest.get(x) == handed[k].type)
            handed[k] = next(alike, handed[k])
            rest.pop(handed[k], None)
    return [*handed, *rest]
