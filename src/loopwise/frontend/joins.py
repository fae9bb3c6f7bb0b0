"""Where paths meet: what each slot holds afterwards, and the IR values that carry it there.

A `Form` describes the values that a slot has on several paths. It can *flatten* any of them to IR
values of fixed types, and *build* one value from IR values of those types. What all paths agree on
is not carried at all. Numbers promote, and unlike things become a `Choice`.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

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

    def types(self) -> list[Type]:
        return [type for form in self.options.values() for type in (Type(BOOL), *form.types())]

    def breadth(self) -> int:
        return max(len(self.options), *(form.breadth() for form in self.options.values()))

    def flatten(self, x: Any, place: Place, copied: dict[Place, Any]) -> list[Value]:
        given = {_kind(option): (flag, option) for flag, option in _options(x)}
        parts = []
        for kind, form in self.options.items():
            flag, option = given.get(kind, (ir.constant(False), DEAD))
            parts += [flag, *form.flatten_or_skip(option, (*place, kind), copied)]
        return parts

    def build(self, parts: Iterator[Value], place: Place, copies: dict[Place, Any]) -> Any:
        pairs = self.options.items()
        return Choice([(next(parts), form.build(parts, (*place, k), copies)) for k, form in pairs])


@dataclass
class Only(Form):
    """A value that may be a `Choice` with one option left."""

    form: Form

    def types(self) -> list[Type]:
        return self.form.types()

    def breadth(self) -> int:
        return self.form.breadth()

    def flatten(self, x: Any, place: Place, copied: dict[Place, Any]) -> list[Value]:
        return self.form.flatten(_options(x)[0][1], place, copied)

    def build(self, parts: Iterator[Value], place: Place, copies: dict[Place, Any]) -> Any:
        return self.form.build(parts, place, copies)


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
    if isinstance(a, Scalar):
        return a.value is b.value and a.weak == b.weak
    return isinstance(a, int | float | complex | str | range | np.generic) and repr(a) == repr(b)


def _kind(x: Any) -> Hashable:
    """Values of one kind join into one value, and values of different kinds into a choice."""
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
            a = _mutable(copies[place])
            b = other if isinstance(other, Mutable) else _mutable(copies[other])
            a.links[b] = b.links[a] = Link(flag, whole)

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
        kind, outer, items = _kind(x), True, []
        if isinstance(x, Scalar | Value):
            outer = self._is_outer([x if isinstance(x, Value) else x.value])
        elif isinstance(x, Array):
            if isinstance(x.cell.value, Poison):
                return self._observe(x.cell.value, within)
            if not self._is_outer(x.dims):
                return self._observe(VARYING_LENGTH, within)
            outer = x.cell.birth < self.since and self._is_outer(_step_parts(x.steps))
        elif isinstance(kind, Layout) and id(x) not in within:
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
            return Either(forms)
        form = next(iter(forms.values()), Same(DEAD))
        return form if isinstance(form, Same) else Only(form)

    def _form_of_kind(self, alike: Sequence[_Seen]) -> Form:
        first, kind = alike[0].value, alike[0].kind
        all_values = [seen.value for seen in alike]
        if all(seen.outer and _identical(seen.value, first) for seen in alike):
            return Same(first)
        if kind == "number":
            weak = all(map(values.is_weak, all_values))
            return Number(values.result_type(all_values), weak)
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
                    *((other, _mutable(y), _is_whole(y)) for other, y in others),
                    *((old, old, True) for old in aliases if old.birth < self.since),
                ]
                for partner, target, whole in partners:
                    if link := aliases.get(target):
                        flags[place, partner] = link.flag
                        whole &= link.whole and _is_whole(x)
                        self.links[place, partner] = whole and self.links.get(
                            (place, partner), True
                        )
        return parts, flags


def _mutable(x: Any) -> Mutable:
    slot = x.cell if isinstance(x, Array) else containers.container(x)
    assert slot
    return slot


def _is_whole(x: Any) -> bool:
    return isinstance(x, Array) and not x.steps


def _step_parts(steps: Iterable[Any]) -> Iterator[Any]:
    for step in steps:
        yield from step.parts() if isinstance(step, Window) else getattr(step, "shape", ())
