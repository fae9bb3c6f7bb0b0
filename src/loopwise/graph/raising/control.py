"""A graph's branches and loops as the `cond` and `while` of the IR.

Variables and containers are slots of the front end, so each side's path logs what it changes. What
cannot be carried out of a branch is poisoned, which matters only if it is read.

In a loop, at first everything is assumed to keep its value, so constants and shapes stay concrete.
Each pass over the test and the body shows more that changes, until one shows nothing new. What was
found is remembered, so nested loops do not multiply their passes. The state of the `while` also
takes what the test computes to the body, and out of the loop.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from loopwise import frontend, ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import DEAD, Path, Poison, Slot, Unreachable
from loopwise.graph.raising import forms
from loopwise.graph.raising.actions import ADVICE
from loopwise.graph.raising.elastic import WRONG_ASSUMPTION, Elasticity, stretched
from loopwise.graph.raising.forms import Snapshot, is_same, parts, refit, visible, widened
from loopwise.ir import Shape, Type, Value
from loopwise.ops import Window

Place: TypeAlias = tuple[Slot, str]
"""One of the parts of what a slot holds."""


def branch(test: Value, sides: Sequence[Callable[[], None]], elasticity: Elasticity) -> None:
    """Afterwards, a slot that only one side has set holds anything if the other was taken."""
    then, otherwise = sides
    if isinstance(decided := frontend.decided(test), bool):
        return then() if decided else otherwise()
    paths: list[Path] = []
    for holds, action in ((True, then), (False, otherwise)):
        with frontend.new_path().open() as path:
            path.assume(test, holds)
            action()
        paths.append(path)
    joined: dict[Slot, Any] = {}
    places: list[Place] = []
    for slot in dict.fromkeys(slot for path in paths if path.reaches_end for slot in path.after):
        try:
            joined[slot], pairs = _join(slot, paths, elasticity)
        except UnsupportedError as refusal:
            joined[slot], pairs = Poison(refusal.cause, ""), {}
        for name, pair in pairs.items():
            places.append((slot, name))
            for path, part in zip(paths, pair, strict=True):
                path.region.results.append(part)
    for slot, x in joined.items():
        slot.set(x)
    _arrive(places, ops.cond(test, paths[0].region, paths[1].region))
    if not any(path.reaches_end for path in paths):
        raise Unreachable


def _arrive(places: Iterable[Place], given: Iterable[Value]) -> None:
    for (slot, name), part in zip(places, given, strict=True):
        slot.set(forms.with_parts(slot.value, {name: part}))


def _join(
    slot: Slot, paths: Sequence[Path], elasticity: Elasticity
) -> tuple[Any, dict[str, list[Value]]]:
    """What the slot holds after two paths, and for each part that differs, what each path gives."""
    builder, outer = ir.current(), ir.current().region
    ends = [path.after.get(slot, slot.value) if path.reaches_end else DEAD for path in paths]
    for k, path in enumerate(paths) if elasticity.is_needed(ends[0], ends[1], outer) else ():
        with builder.inside(path.region):
            ends[k] = stretched(ends[k], ends[1 - k])
    for k, path in enumerate(paths):
        with builder.inside(path.region):
            ends[k] = widened(ends[k], ends[1 - k])
    model, found = ends[ends[0] is DEAD], dict[str, list[Value]]()
    if isinstance(model, Snapshot):
        visible((model.room,), outer)
    for name, part in parts(model).items():
        given = [parts(end).get(name) for end in ends]
        if outer.sees(part.region) and all(is_same(part, x or part) for x in given):
            continue
        type = Type(part.dtype, _outer_shape([x for x in given if x], outer))
        found[name] = []
        for path, x in zip(paths, given, strict=True):
            with builder.inside(path.region):
                found[name].append(
                    _fitted(x, name, type.shape, "A value") if x else ops.undefined(type)
                )
    return model, found


def _fitted(part: Value, name: str, shape: Shape, what: str) -> Value:
    """A part that has no name is a whole array, which could have been `Elastic`."""
    return refit(part, shape, what, ADVICE if name else WRONG_ASSUMPTION)


def _outer_shape(sides: Sequence[Value], outer: ir.Region) -> Shape:
    """For a length that one side computes, the other's may serve. `refit` compares the two."""
    first, last = sides[0].shape, sides[-1].shape
    if len(first) == len(last):
        pairs = zip(first, last, strict=True)
        first = tuple(m if outer.sees(ops.as_value(m).region) else n for m, n in pairs)
    return visible(first, outer)


class LoopTracer:
    def __init__(
        self,
        variables: Collection[Slot],
        passed: Mapping[Slot, Slot],
        kept: Collection[Slot],
        elasticity: Elasticity,
    ) -> None:
        self.elasticity = elasticity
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
            _arrive(carried, [first.region.add_param(x.type) for x in carried.values()])
            proceeds = test()
        tested, types = self._lasting(first)
        handed = _positions(carried, first, tested, types)
        init = [*carried.values(), *(ops.undefined(types[x]) for x in handed[len(carried) :])]

        def receive(given: Sequence[Value]) -> None:
            copies = dict(zip(handed, given, strict=True))
            for slot, x in tested.items():
                slot.set(forms.map_parts(lambda part: copies.get(part, part), x))

        with frontend.new_path(repeats=True).open() as second:
            receive([second.region.add_param(x.type) for x in init])
            if proceeds.const is not None and not proceeds.const:
                raise Unreachable
            ops.persist()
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
                        second.region.results[k] = _fitted(end, name, init[k].shape, slot.name)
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
                x = self._leaving(test, x, x)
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
        live = (slot for slot, x in ends.items() if x is not DEAD and slot.value is not DEAD)
        return {slot: self._leaving(body, ends[slot], slot.value) for slot in live}

    def _leaving(self, path: Path, x: Any, other: Any) -> Any:
        """`x`, in the form in which it can leave `path` to meet `other`."""
        if not self.elasticity.is_needed(x, other, ir.current().region):
            return x
        with ir.current().inside(path.region):
            return stretched(x, other)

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
