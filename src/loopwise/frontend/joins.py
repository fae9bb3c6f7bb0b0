"""Where paths meet: what each slot holds afterwards, and the IR values that carry it there.

A `Form` describes the values that a slot has on several paths. It can *flatten* any of them to IR
values of fixed types, and *build* one value from IR values of those types. What all paths agree on
is not carried at all. Numbers promote, and unlike things become a `Choice`.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from loopwise import ir, ops
from loopwise.frontend import containers, values
from loopwise.frontend.containers import Contents, Layout
from loopwise.frontend.state import DEAD, UNBOUND, Path, Poison, Slot, current
from loopwise.frontend.values import Array, Cell, Choice, Link, Mutable, Scalar, Step
from loopwise.ir import BOOL, INDEX, DType, Shape, Type, Value
from loopwise.ops import Window

Place: TypeAlias = tuple[Hashable, ...]
"""A slot, and the way from it to one of the things nested in its value."""

VARYING_LENGTH = Poison(
    "has a length that is computed inside a branch or a loop, and is used after it.",
    "Keep the full array and the length in two variables, and slice where they are used.",
)


MADE_IN_A_LOOP = Poison(
    "is a function, an iterator or a string that one trip of a loop makes and another uses.",
    "Make it before the loop, or in the trip that uses it.",
)


class Form:
    def types(self) -> list[Type]:
        return []

    def flatten(self, x: Any, place: Place, copied: dict[Place, Any]) -> list[Value]:
        """`copied` collects the mutable things whose contents are carried, not their identity."""
        return []

    def build(self, parts: Iterator[Value], place: Place, copies: dict[Place, Any]) -> Any:
        raise NotImplementedError

    def breadth(self) -> int:
        """The most options of any choice, or levels of nesting: what grows if a value does."""
        return 0

    def flatten_or_skip(self, x: Any, place: Place, copied: dict[Place, Any]) -> list[Value]:
        if x is DEAD:
            return [ops.undefined(type) for type in self.types()]
        return self.flatten(x, place, copied)


@dataclass(eq=False)
class Same(Form):
    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and _identical(self.value, other.value)

    def build(self, parts: Iterator[Value], place: Place, copies: dict[Place, Any]) -> Any:
        return self.value


@dataclass
class Number(Form):
    dtype: DType
    weak: bool

    def types(self) -> list[Type]:
        return [Type(self.dtype)]

    def flatten(self, x: Any, place: Place, copied: dict[Place, Any]) -> list[Value]:
        value = x.read() if isinstance(x, values.Traced) else ir.constant(x, values.dtype_of(x))
        return [ops.cast(value, self.dtype)]

    def build(self, parts: Iterator[Value], place: Place, copies: dict[Place, Any]) -> Any:
        return values.number(next(parts), self.weak)


@dataclass
class Memory(Form):
    """The contents of a cell."""

    type: Type

    def types(self) -> list[Type]:
        return [self.type]

    def flatten(self, x: Any, place: Place, copied: dict[Place, Any]) -> list[Value]:
        return [ops.cast(x, self.type.dtype)]

    def build(self, parts: Iterator[Value], place: Place, copies: dict[Place, Any]) -> Any:
        return next(parts)


class Copy(Memory):
    """Arrays of one shape, joined into a new one."""

    def flatten(self, x: Any, place: Place, copied: dict[Place, Any]) -> list[Value]:
        copied[place] = x
        return [ops.cast(x.read(), self.type.dtype)]

    def build(self, parts: Iterator[Value], place: Place, copies: dict[Place, Any]) -> Any:
        copies[place] = Array.of(next(parts))
        return copies[place]


@dataclass
class Sliding(Form):
    """Views of one cell that differ only in where they start."""

    cell: Cell
    dtype: DType
    steps: tuple[Step, ...]
    window: Window

    def types(self) -> list[Type]:
        return [Type(INDEX)] * len(self.window.starts)

    def flatten(self, x: Any, place: Place, copied: dict[Place, Any]) -> list[Value]:
        return [ops.as_value(start) for start in x.steps[-1].starts]

    def build(self, parts: Iterator[Value], place: Place, copies: dict[Place, Any]) -> Any:
        starts = tuple(ops.as_dim(next(parts)) for _ in self.window.starts)
        steps = (*self.steps, self.window._replace(starts=starts))
        return Array(self.cell, self.dtype, self.window.shape, steps)


@dataclass
class Nest(Form):
    layout: Layout
    items: list[Form]
    in_place: bool
    """Whether this is the contents of one container, and not a variable that holds a container."""

    def types(self) -> list[Type]:
        return [type for item in self.items for type in item.types()]

    def breadth(self) -> int:
        return 1 + max((item.breadth() for item in self.items), default=0)

    def flatten(self, x: Any, place: Place, copied: dict[Place, Any]) -> list[Value]:
        if containers.container(x):
            copied[place] = x
        pairs = enumerate(zip(self.items, _contents(x).items, strict=True))
        return [v for k, (form, item) in pairs for v in form.flatten(item, (*place, k), copied)]

    def build(self, parts: Iterator[Value], place: Place, copies: dict[Place, Any]) -> Any:
        items = [form.build(parts, (*place, k), copies) for k, form in enumerate(self.items)]
        if self.in_place:
            return Contents(self.layout, tuple(items))
        built = self.layout.build(items)
        if not isinstance(built, tuple | slice):
            copies[place] = containers.track(built)
        return built


@dataclass
class Either(Form):
    options: dict[Hashable, Form]
    since: int = field(compare=False)

    def types(self) -> list[Type]:
        return [type for form in self.options.values() for type in (Type(BOOL), *form.types())]

    def breadth(self) -> int:
        return max(len(self.options), *(form.breadth() for form in self.options.values()))

    def flatten(self, x: Any, place: Place, copied: dict[Place, Any]) -> list[Value]:
        options, parts = _options(x), []
        for kind, form in self.options.items():
            alike = [pair for pair in options if _kind(pair[1], self.since) == kind]
            flag = functools.reduce(ops.bitwise_or, (flag for flag, _ in alike), ir.constant(False))
            parts += [flag, *_flatten_one_of(form, alike, (*place, kind), copied)]
        return parts

    def build(self, parts: Iterator[Value], place: Place, copies: dict[Place, Any]) -> Any:
        pairs = self.options.items()
        return Choice([(next(parts), form.build(parts, (*place, k), copies)) for k, form in pairs])


@dataclass
class Only(Form):
    """A value that may be a `Choice`, but only among things of one kind."""

    form: Form

    def types(self) -> list[Type]:
        return self.form.types()

    def breadth(self) -> int:
        return self.form.breadth()

    def flatten(self, x: Any, place: Place, copied: dict[Place, Any]) -> list[Value]:
        return _flatten_one_of(self.form, _options(x), place, copied)

    def build(self, parts: Iterator[Value], place: Place, copies: dict[Place, Any]) -> Any:
        return self.form.build(parts, place, copies)


def _flatten_one_of(
    form: Form, options: Sequence[tuple[Value, Any]], place: Place, copied: dict[Place, Any]
) -> list[Value]:
    """Flatten whichever option is flagged."""
    if len(options) < 2:
        return form.flatten_or_skip(options[0][1] if options else DEAD, place, copied)
    (flag, first), *rest = options
    # The options are chosen between by identity, which their joined contents no longer have.
    for position, (_, option) in enumerate(options):
        if isinstance(option, Array) or containers.container(option):
            copied[(*place, _Overlap(position))] = option
    then = functools.partial(form.flatten, first, place, {})
    return [*ops.branch(flag, then, lambda: _flatten_one_of(form, rest, place, {}))]


class _Overlap(NamedTuple):
    """Ends a place whose copy may be, among other things, this option of a choice."""

    position: int


def _options(x: Any) -> list[tuple[Value, Any]]:
    if isinstance(x, Choice):
        if len(options := x.possible()) > 1:
            return options
        x = options[0][1]
    return [(ir.constant(True), x)]


def _contents(x: Any) -> Contents:
    parts = x if isinstance(x, Contents) else containers.contents(x)
    assert parts
    return parts


def _identical(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, Array):
        return a.cell is b.cell and a.steps == b.steps and a.read_only == b.read_only
    if isinstance(a, Scalar):
        return a.value is b.value and a.weak == b.weak
    return isinstance(a, int | float | complex | str | range | np.generic) and repr(a) == repr(b)


def _kind(x: Any, since: int) -> Hashable:
    """Values of one kind join into one value, and values of different kinds into a choice."""
    if (
        current().by_identity
        and (slot := x.cell if isinstance(x, Array) else containers.container(x))
        and slot.birth < since
    ):
        if not isinstance(x, Array) or not x.steps:
            return id(slot)
        *steps, last = x.steps
        return id(slot), *steps, (x.dims, last.steps) if isinstance(last, Window) else last
    if isinstance(x, Array):
        return x.dims or "number"
    if values.is_number(x) and not (isinstance(x, int) and not values.fits(x, INDEX)):
        return "number"
    if isinstance(x, Value):
        return "memory"
    if isinstance(x, Contents | tuple | slice) or containers.container(x):
        return _contents(x).layout
    return (type(x).__name__, x) if isinstance(x, str | int | range | Poison) else id(x)


@dataclass
class _Seen:
    """A value as it is at the end of one path, for use after that path has been undone."""

    value: Any
    kind: Hashable
    outer: bool
    """Whether it existed before the paths parted."""
    items: list[list[_Seen]]


class Join:
    """The forms of the slots that some paths write. All paths are children of the present one."""

    def __init__(self, paths: Sequence[Path], since: int) -> None:
        """Things born at `since` or later belong to one of the paths."""
        self.since = since
        self.repeats = any(
            path.region.repeats and path.region is not ir.current().region for path in paths
        )
        self.region = ir.current().region
        slots = dict.fromkeys(slot for path in paths for slot in path.after)
        seen: dict[Slot, list[_Seen]] = {slot: [] for slot in slots}
        for path in paths:
            with path.open():
                for slot in slots:
                    seen[slot] += self._observe(slot.value, ())
        self.forms = {slot: self._form(sightings) for slot, sightings in seen.items()}
        self.links: dict[tuple[Place, Place | Mutable], bool] = {}
        """The pairs that may be one object, and whether they are then the same whole array."""
        self._parts = {path: self._flatten(path) for path in paths}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Join) and (self.forms, self.links) == (other.forms, other.links)

    def types(self) -> list[Type]:
        carried = [type for form in self.forms.values() for type in form.types()]
        return carried + [Type(BOOL)] * len(self.links)

    def parts(self, path: Path, like: Join | None = None) -> list[Value]:
        """What `path` carries to the join, in the order of the equal join `like`."""
        by_slot, flags = self._parts[path]
        order = like or self
        carried = [part for slot in order.forms for part in by_slot[slot]]
        return carried + [flags.get(pair, ir.constant(False)) for pair in order.links]

    def arrive(self, carried: Iterable[Value]) -> None:
        """Set every slot from values of `types()`."""
        parts = iter(carried)
        copies: dict[Place, Any] = {}
        for slot, form in self.forms.items():
            slot.set(form.build(parts, (slot,), copies))
        for ((place, other), whole), flag in zip(self.links.items(), parts, strict=True):
            a = _copy_at(place, copies)
            b = other if isinstance(other, Mutable) else _copy_at(other, copies)
            if a and b and a is not b:
                a.links[b] = b.links[a] = Link(flag, whole and b not in a.links)

    def has_choices(self) -> bool:
        choices = (form for form in self.forms.values() if isinstance(form, Either))
        return any(len(form.options.keys() - {id(UNBOUND)}) > 1 for form in choices)

    # Finding the forms

    def _is_outer(self, parts: Iterable[Any]) -> bool:
        return all(self.region.sees(part.region) for part in parts if isinstance(part, Value))

    def _observe(self, x: Any, within: tuple[int, ...]) -> list[_Seen]:
        """One sighting for each thing that `x` may be."""
        if x is DEAD:
            return []
        if isinstance(x, Choice):
            return [seen for _, option in x.possible() for seen in self._observe(option, within)]
        slot = containers.container(x)
        if slot and slot.stale:
            x, slot = values.STALE, None
        kind, outer, items = _kind(x, self.since), True, []
        if isinstance(x, Scalar | Value):
            outer = self._is_outer([x if isinstance(x, Value) else x.value])
        elif isinstance(x, Array):
            if isinstance(x.cell.value, Poison):
                return self._observe(x.cell.value, within)
            if not self._is_outer(x.dims):
                return self._observe(VARYING_LENGTH, within)
            outer = x.cell.birth < self.since and self._is_outer(_step_parts(x.steps))
        elif self.repeats and isinstance(x, values.StandIn) and x.birth > self.since:
            return self._observe(MADE_IN_A_LOOP, within)
        elif id(x) in within:
            return self._observe(values.STALE, ())
        elif isinstance(kind, Layout):
            items = [self._observe(item, (*within, id(x))) for item in _contents(x).items]
            whole = all(seen.outer for item in items for seen in item)
            choices = any(isinstance(item, Choice) for item in _contents(x).items)
            outer = slot.birth < self.since if slot else whole and not choices
        return [_Seen(x, kind, outer, items)]

    def _form(self, sightings: Sequence[_Seen]) -> Form:
        by_kind: dict[Hashable, list[_Seen]] = {}
        for seen in sightings:
            if isinstance(seen.value, Poison):
                return Same(seen.value)
            by_kind.setdefault(seen.kind, []).append(seen)
        forms = {kind: self._form_of_kind(alike) for kind, alike in by_kind.items()}
        if len(forms) > 1:
            return Either(forms, self.since)
        form = next(iter(forms.values()), Same(DEAD))
        return form if isinstance(form, Same) else Only(form)

    def _form_of_kind(self, alike: Sequence[_Seen]) -> Form:
        first, kind = alike[0].value, alike[0].kind
        all_values = [seen.value for seen in alike]
        if all(seen.outer and _identical(seen.value, first) for seen in alike):
            return Same(first)
        if kind == "number":
            weak = all(map(values.is_weak, all_values))
            return Number(_common_dtype(all_values), weak)
        if kind == "memory":
            settle = current().captures.settle
            dtype = np.result_type(*(value.dtype for value in all_values))
            return Memory(Type(dtype, tuple(map(settle, first.shape))))
        if isinstance(kind, Layout):
            columns = zip(*(seen.items for seen in alike), strict=True)
            items = [self._form([*itertools.chain(*column)]) for column in columns]
            return Nest(kind, items, in_place=isinstance(first, Contents))
        shape: Shape = first.dims
        return self._sliding(all_values) or Copy(Type(values.result_type(all_values), shape))

    def _sliding(self, arrays: Sequence[Array]) -> Sliding | None:
        forms = []
        for array in arrays:
            *steps, last = array.steps or [None]
            if array.cell.birth > self.since or not isinstance(last, Window) or array.read_only:
                return None
            window = Window((0,) * len(last.starts), array.dims, last.steps)
            forms.append(Sliding(array.cell, array.dtype, array.steps[:-1], window))
            if forms[-1] != forms[0] or not self._is_outer(_step_parts([*steps, window])):
                return None
        return forms[0]

    # Finding the links

    def _flatten(self, path: Path) -> tuple[dict[Slot, list[Value]], dict[Any, Value]]:
        copied: dict[Place, Any] = {}
        flags: dict[Any, Value] = {}
        with path.open():
            parts = {
                slot: form.flatten_or_skip(slot.value, (slot,), copied)
                for slot, form in self.forms.items()
            }
            for place, x in copied.items():
                source = _mutable(x)
                aliases = {source: Link(ir.constant(True), True), **source.live_links()}
                others = itertools.takewhile(lambda pair: pair[0] != place, copied.items())  # noqa: B023
                partners: list[tuple[Any, Mutable, bool]] = [
                    *(
                        (at, _mutable(y), _is_whole(y) and not isinstance(at[-1], _Overlap))
                        for at, y in others
                    ),
                    *((old, old, True) for old in aliases if old.birth < self.since),
                ]
                for partner, target, whole in partners:
                    if link := aliases.get(target):
                        flags[place, partner] = link.flag
                        whole &= link.whole and _is_whole(x) and not isinstance(place[-1], _Overlap)
                        self.links[place, partner] = whole and self.links.get(
                            (place, partner), True
                        )
        return parts, flags


def _common_dtype(numbers: Sequence[Any]) -> DType:
    """NumPy's promotion, but wide enough for the Python ints, which a cast would not check."""
    dtype = values.result_type(numbers)
    for x in numbers if dtype.kind in "iu" else ():
        ends = x.value.bounds if isinstance(x, Scalar) else (int(x),) if values.is_weak(x) else ()
        if values.is_weak(x) and not all(values.fits(end, dtype) for end in ends):
            return (
                dtype
                if dtype == np.uint64 and isinstance(x, Scalar)
                else np.result_type(dtype, INDEX)
            )
    return dtype


def _mutable(x: Any) -> Mutable:
    slot = x.cell if isinstance(x, Array) else containers.container(x)
    assert slot
    return slot


def _copy_at(place: Place, copies: dict[Place, Any]) -> Mutable | None:
    copy = copies.get(place[:-1] if isinstance(place[-1], _Overlap) else place)
    return None if copy is None else _mutable(copy)


def _is_whole(x: Any) -> bool:
    return isinstance(x, Array) and not x.steps


def _step_parts(steps: Iterable[Any]) -> Iterator[Any]:
    for step in steps:
        yield from step.parts() if isinstance(step, Window) else getattr(step, "shape", ())
