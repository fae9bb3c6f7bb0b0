"""Branches and loops over the variables and containers of a graph.

Each is a slot of the front end, so a path logs what it changes. A slot holds an array (an IR
value), a container's `Contents`, or something that must be known when compiling: a handle or a
string. One that cannot cross a join is poisoned, which matters only if it is read.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from loopwise import ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import control, shapes, state
from loopwise.frontend.state import DEAD, Path, Poison, Slot, Unreachable
from loopwise.graph.raising.storage import Contents, Repeated, is_same, refit
from loopwise.ir import Shape, Type, Value
from loopwise.ops import Window

Place: TypeAlias = tuple[Slot, str]
"""One of the IR values that a slot holds."""


def _parts(x: Any) -> dict[str, Value]:
    named = {"size": x.size, "rows": x.rows} if isinstance(x, Contents) else {"": x}
    return {name: part for name, part in named.items() if isinstance(part, Value)}


def _with_parts(x: Any, parts: Mapping[str, Any]) -> Any:
    return dataclasses.replace(x, **parts) if isinstance(x, Contents) else parts.get("", x)


def _visible(shape: Shape, region: ir.Region) -> Shape:
    """`shape`, in terms that hold in `region`."""
    sizes = (n if isinstance(n, int) or region.sees(n.region) else shapes.pinned(n) for n in shape)
    shape = tuple(map(state.current().captures.settle, sizes))
    if not all(isinstance(n, int) or region.sees(n.region) for n in shape):
        raise UnsupportedError(
            "A shape is computed inside a branch or a loop, and used outside it."
        )
    return shape


def _widened(x: Any, other: Any) -> Any:
    """`x`, in a form that `other` can take as well."""
    for poisoned in (y for y in (x, other) if isinstance(y, Poison)):
        raise UnsupportedError(poisoned.cause)
    if x is DEAD or other is DEAD or x is other:
        return x
    if not (isinstance(x, Contents | Value) and type(x) is type(other) and x.dtype == other.dtype):
        raise UnsupportedError("Which container or string a value is depends on the data.")
    if isinstance(x, Value):
        return x
    if x.room != other.room:
        raise UnsupportedError("Which of two lists of unlike sizes a value is depends on the data.")
    a, b = x.rows, other.rows
    if a is b or b == Repeated(None) or isinstance(a, Value):
        return x
    if a == Repeated(None) and not isinstance(b, Value):
        return dataclasses.replace(x, rows=b)
    if isinstance(a, Repeated) and isinstance(b, Repeated) and is_same(a.element, b.element):
        return x
    shape = other.element_shape if x.element_shape is None else x.element_shape
    return x.stored(_visible(shape, ir.current().region))


def branch(test: Value, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
    """Afterwards, a slot that only one side has set holds anything if the other was taken."""
    if isinstance(decided := control.decided(test), bool):
        return then() if decided else otherwise()
    trace, paths = state.current(), list[Path]()
    for holds, action in ((True, then), (False, otherwise)):
        with trace.new_path().open() as path:
            path.assume(test, holds)
            action()
        paths.append(path)
    joined: dict[Slot, Any] = {}
    places: list[Place] = []
    for slot in dict.fromkeys(slot for path in paths if path.reaches_end for slot in path.after):
        try:
            joined[slot], parts = _join(slot, paths)
        except UnsupportedError as refusal:
            joined[slot], parts = Poison(refusal.cause, ""), {}
        for name, pair in parts.items():
            places.append((slot, name))
            for path, part in zip(paths, pair, strict=True):
                path.region.results.append(part)
    for slot, x in joined.items():
        slot.set(x)
    _arrive(places, ops.cond(test, paths[0].region, paths[1].region))
    if not any(path.reaches_end for path in paths):
        raise Unreachable


def _join(slot: Slot, paths: Sequence[Path]) -> tuple[Any, dict[str, list[Value]]]:
    """What the slot holds after two paths, and for each part that differs, what each path gives."""
    builder, outer = ir.current(), ir.current().region
    ends = [path.after.get(slot, slot.value) if path.reaches_end else DEAD for path in paths]
    for k, path in enumerate(paths):
        with builder.inside(path.region):
            ends[k] = _widened(ends[k], ends[1 - k])
    model, found = ends[ends[0] is DEAD], {}
    if isinstance(model, Contents):
        _visible((model.room,), outer)
    for name, part in _parts(model).items():
        given = [_parts(end).get(name) for end in ends]
        if outer.sees(part.region) and all(is_same(part, x or part) for x in given):
            continue
        type = Type(part.dtype, _visible(part.shape, outer))
        found[name] = []
        for path, x in zip(paths, given, strict=True):
            with builder.inside(path.region):
                found[name].append(refit(x, type.shape, "A value") if x else ops.undefined(type))
    return model, found


def _arrive(places: Iterable[Place], parts: Iterable[Value]) -> None:
    for (slot, name), part in zip(places, parts, strict=False):
        slot.set(_with_parts(slot.value, {name: part}))


class Loop:
    """One loop, which may be traced several times.

    At first everything is assumed to keep its value, so constants and shapes stay concrete. Each
    pass over the test and the body shows more that changes, until one shows nothing new. What was
    found is kept, so that nested loops do not multiply their passes.
    """

    def __init__(self, is_variable: Callable[[Slot], bool]) -> None:
        self.is_variable = is_variable
        """Variables start afresh on each trip, but for those that the body passes on."""
        self.changing: dict[Place, None] = {}

    def trace(
        self, test: Callable[[], Value], body: Callable[[], None], passed: Mapping[Slot, Slot]
    ) -> None:
        """`passed` has, for each variable of the loop, the slot that the body leaves it in."""
        builder = ir.current()
        emitted, statements = builder.emitted, state.current().statements
        while not self._attempt(test, body, passed):
            builder.emitted, state.current().statements = emitted, statements

    def _attempt(
        self, test: Callable[[], Value], body: Callable[[], None], passed: Mapping[Slot, Slot]
    ) -> bool:
        trace, outer = state.current(), ir.current().region
        places = [(slot, name) for slot, name in self.changing if name in _parts(slot.value)]
        places = [(slot, name) for slot, name in places if outer.sees(_part(slot, name).region)]
        init = [_part(*place) for place in places]
        proceeds = ir.constant(False)
        with trace.new_path(repeats=True).open() as first:
            _arrive(places, [first.region.add_param(x.type) for x in init])
            proceeds = test()
        if not first.reaches_end:
            first.after = {}

        # The state also takes whatever else the test has computed, to the body and out of the loop.
        tested, state_values = dict(first.after), list(first.region.params)
        for slot, x in tested.items():
            try:
                for part in _parts(x).values():
                    if not outer.sees(part.region) and part not in state_values:
                        shape = _visible(part.shape, outer)
                        init.append(ops.undefined(Type(part.dtype, shape)))
                        state_values.append(part)
            except UnsupportedError as refusal:
                tested[slot] = Poison(refusal.cause, "")

        def receive(state_copies: Sequence[Value]) -> None:
            copies = dict(zip(state_values, state_copies, strict=True))
            for slot, x in tested.items():
                slot.set(_with_parts(x, {k: copies.get(v, v) for k, v in _parts(x).items()}))

        with trace.new_path(repeats=True).open() as second:
            receive([second.region.add_param(x.type) for x in init])
            if proceeds.const is not None and not proceeds.const:
                raise Unreachable
            body()
        second.region.results = list(second.region.params)
        if second.reaches_end:
            ends = {slot: x for slot, x in second.after.items() if not self.is_variable(slot)}
            ends |= {slot: second.after.get(source, DEAD) for slot, source in passed.items()}
            ends = {slot: x for slot, x in ends.items() if DEAD not in (x, slot.value)}
            if not self._is_settled(ends, places):
                return False
            with trace.builder.inside(second.region):
                for k, (slot, name) in enumerate(places):
                    if slot in ends:
                        end = _parts(_widened(ends[slot], slot.value))[name]
                        second.region.results[k] = refit(end, init[k].shape, slot.name)
        with trace.builder.inside(first.region):
            extra = zip(state_values[len(places) :], init[len(places) :], strict=True)
            first.region.results = [proceeds, *first.region.params]
            for part, like in extra:
                first.region.add_param(like.type)
                first.region.results.append(ops.view(part, Window.whole(like.shape)))
        results = ops.while_(init, first.region, second.region)
        if not first.reaches_end:
            raise Unreachable
        receive(results)
        return True

    def _is_settled(self, ends: Mapping[Slot, Any], places: Sequence[Place]) -> bool:
        """Whether the state allows for what a trip leaves in each slot. If not, it is widened."""
        settled, carried = True, set(places)
        for slot, end in ends.items():
            try:
                start = _widened(slot.value, end)
            except UnsupportedError as refusal:
                raise UnsupportedError(f"{slot.name} changes in a loop. {refusal.cause}") from None
            if start is not slot.value:
                slot.set(start)
                settled = False
            for name, part in _parts(start).items():
                if (slot, name) not in carried and not is_same(part, _parts(end).get(name)):
                    self.changing[slot, name] = None
                    settled = False
        return settled


def _part(slot: Slot, name: str) -> Value:
    return _parts(slot.value)[name]
