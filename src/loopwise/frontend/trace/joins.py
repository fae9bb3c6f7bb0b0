"""Where paths meet: the form of each slot afterwards, and which of its copies may be aliases."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from loopwise import ir
from loopwise.frontend.objects import values
from loopwise.frontend.objects.values import Array, Choice, Link, Mutable, Scalar
from loopwise.frontend.trace import containers
from loopwise.frontend.trace.forms import (
    Copy,
    Either,
    Form,
    Memory,
    Nest,
    Number,
    Only,
    Overlap,
    Place,
    Same,
    Sliding,
    contents_of,
    identical,
    kind_of,
)
from loopwise.frontend.trace.state import DEAD, UNBOUND, Path, Poison, Slot, current
from loopwise.ir import BOOL, INDEX, DType, Shape, Type, Value
from loopwise.nests import Contents, Layout
from loopwise.ops import Window

VARYING_LENGTH = Poison(
    "has a length that is computed inside a branch or a loop, and is used after it.",
    "Keep the full array and the length in two variables, and slice where they are used.",
)


MADE_IN_A_LOOP = Poison(
    "is a function, an iterator or a string that one trip of a loop makes and another uses.",
    "Make it before the loop, or in the trip that uses it.",
)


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
        kind, outer, items = kind_of(x, self.since), True, []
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
            items = [self._observe(item, (*within, id(x))) for item in contents_of(x).items]
            whole = all(seen.outer for item in items for seen in item)
            choices = any(isinstance(item, Choice) for item in contents_of(x).items)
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
        if all(seen.outer and identical(seen.value, first) for seen in alike):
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
            earlier: list[tuple[Any, Mutable, bool]] = []
            for place, x in copied.items():
                entire = _is_whole(x) and not isinstance(place[-1], Overlap)
                source = _mutable(x)
                aliases = {source: Link(ir.constant(True), True), **source.live_links()}
                partners: list[tuple[Any, Mutable, bool]] = [
                    *earlier,
                    *((old, old, True) for old in aliases if old.birth < self.since),
                ]
                for partner, target, whole in partners:
                    if link := aliases.get(target):
                        flags[place, partner] = link.flag
                        whole &= link.whole and entire and self.links.get((place, partner), True)
                        self.links[place, partner] = whole
                earlier.append((place, source, entire))
        return parts, flags


def _common_dtype(numbers: Sequence[Any]) -> DType:
    """NumPy's promotion, but wide enough for the Python ints, which a cast would not check."""
    dtype = values.result_type(numbers)
    for x in filter(values.is_weak, numbers) if dtype.kind in "iu" else ():
        if isinstance(x, Scalar) and dtype == np.uint64:  # Only a float is wider.
            continue
        ends = x.value.bounds if isinstance(x, Scalar) else [x]
        if not all(values.fits(end, dtype) for end in ends):
            return np.result_type(dtype, INDEX)
    return dtype


def _mutable(x: Any) -> Mutable:
    slot = containers.mutable(x)
    assert slot
    return slot


def _copy_at(place: Place, copies: dict[Place, Any]) -> Mutable | None:
    copy = copies.get(place[:-1] if isinstance(place[-1], Overlap) else place)
    return None if copy is None else _mutable(copy)


def _is_whole(x: Any) -> bool:
    return isinstance(x, Array) and not x.steps


def _step_parts(steps: Iterable[Any]) -> Iterator[Any]:
    for step in steps:
        yield from step.parts() if isinstance(step, Window) else getattr(step, "shape", ())
