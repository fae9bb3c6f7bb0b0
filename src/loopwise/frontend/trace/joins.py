"""Where paths meet: the form of each slot afterwards, and which of its copies may be aliases."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from loopwise import ir
from loopwise.errors import UnsupportedError
from loopwise.frontend.trace.aliases import Link, Mutable, stale
from loopwise.frontend.trace.containers import Container
from loopwise.frontend.trace.forms import Choice, Either, Nest, Only, Overlap, Same
from loopwise.frontend.trace.model import Copies, Form, Parting, Place, is_same, model
from loopwise.frontend.trace.state import DEAD, Path, Poison, Slot, current
from loopwise.ir import BOOL, Type, Value
from loopwise.nests import Contents, Layout

Pair: TypeAlias = tuple[Place, Place | Mutable]
"""A copy, and another copy or an older thing that it may be."""


class _Seen(NamedTuple):
    """A value as it is at the end of one path, for use after that path has been undone."""

    value: object
    variety: Hashable
    outer: bool
    """Whether it existed before the paths parted."""
    items: list[list[_Seen]]


class Join:
    """The forms of the slots that some paths write. All paths are children of the present one."""

    def __init__(self, paths: Sequence[Path], since: int) -> None:
        """Things born at `since` or later belong to one of the paths."""
        trace = current()
        region, self.line = trace.builder.region, trace.line
        repeats = any(path.region.repeats and path.region is not region for path in paths)
        self.parting = Parting(since, region, repeats, self.line in trace.demands.identities)
        self.is_mixed = False
        """Whether the paths leave unlike things anywhere."""
        written = (slot for path in paths for slot in path.after if slot.birth < since)
        seen: dict[Slot, list[_Seen]] = {slot: [] for slot in written}
        for path in paths:
            with path.open():
                for slot, sightings in seen.items():
                    sightings += self._observe(slot.value, self._parting(slot), ())
        forms = {slot: self._form(x, self._parting(slot)) for slot, x in seen.items()}
        self.forms = {slot: form for slot, form in forms.items() if form != Same(slot.value)}
        self.links: dict[Pair, Link] = {}
        """Their flags are carried like the slots."""
        self._parts = {path: self._flatten(path) for path in paths}
        self._paths = paths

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
        parts, copies = iter(carried), Copies()
        for slot, form in self.forms.items():
            slot.set(form.build(parts, (slot,), copies))
        for ((place, other), link), flag in zip(self.links.items(), parts, strict=True):
            a = _copy_at(place, copies)
            b = other if isinstance(other, Mutable) else _copy_at(other, copies)
            if a and b and a is not b:
                a.link(b, Link(flag, link.whole and b not in a.links, link.joins))

    def has_choices(self) -> bool:
        return any(form.is_choice() for form in self.forms.values())

    def require_fixed_lengths(self, where: str) -> None:
        """Refuse a container whose length or keys differ between the paths."""
        for slot, form in self.forms.items():
            if isinstance(slot, Container) and isinstance(form, Either):
                site = next(x.sites[slot] for x in reversed(self._paths) if slot in x.sites)
                name = _name_of(slot.target)
                what = f"`{name}`" if name else f"A {type(slot.target).__name__}"
                if not isinstance(slot.target, list):
                    cause = f"{what} gains or loses entries {where}."
                    raise UnsupportedError(cause, "Give it all its entries beforehand.", site)
                example = "{0} = np.zeros(size); {0}[count] = ...".format(name or "items")
                rewrite = f"Allocate the largest size first and keep a count: {example}"
                raise UnsupportedError(f"{what} grows {where}.", rewrite, site)

    # Finding the forms

    def _parting(self, slot: Slot) -> Parting:
        return dataclasses.replace(self.parting, promotes=True) if slot.promotes else self.parting

    def _observe(self, x: object, parting: Parting, within: tuple[int, ...]) -> list[_Seen]:
        """One sighting for each thing that `x` may be."""
        if x is DEAD:
            return []
        if isinstance(x, Choice):
            return [
                seen
                for _, option in x.possible()
                for seen in self._observe(option, parting, within)
            ]
        outer = stale(frozenset([self.line])) if id(x) in within else model(x).predates(parting)
        if isinstance(outer, Poison):
            return [_Seen(outer, None, True, [])]
        variety, items = parting.variety(x), []
        if isinstance(variety, Layout) and (parts := model(x).contents()):
            items = [self._observe(item, parting, (*within, id(x))) for item in parts.items]
            if not model(x).slot():
                choices = any(isinstance(item, Choice) for item in parts.items)
                outer = not choices and all(seen.outer for item in items for seen in item)
        return [_Seen(x, variety, outer, items)]

    def _form(self, sightings: Sequence[_Seen], parting: Parting) -> Form:
        by_variety: dict[Hashable, list[_Seen]] = {}
        for seen in sightings:
            if isinstance(seen.value, Poison):
                self.is_mixed = True
                return Same(seen.value)
            by_variety.setdefault(seen.variety, []).append(seen)
        forms = {variety: self._form_of_like(x, parting) for variety, x in by_variety.items()}
        if len(forms) > 1:
            self.is_mixed = True
            for variety in forms:  # An array's holds its shape.
                lengths = variety if isinstance(variety, tuple) else ()
                current().suspects.mixing += (x for x in lengths if isinstance(x, Value))
            return Either(forms, parting)
        form = next(iter(forms.values()), Same(DEAD))
        return form if isinstance(form, Same) else Only(form)

    def _form_of_like(self, alike: Sequence[_Seen], parting: Parting) -> Form:
        first, variety = alike[0].value, alike[0].variety
        if all(seen.outer and is_same(seen.value, first) for seen in alike):
            return Same(first)
        if isinstance(variety, Layout):
            columns = zip(*(seen.items for seen in alike), strict=True)
            items = [self._form([*itertools.chain(*column)], parting) for column in columns]
            return Nest(variety, items, in_place=isinstance(first, Contents))
        return model(first).form([seen.value for seen in alike], parting)

    # Finding the links

    def _flatten(self, path: Path) -> tuple[dict[Slot, list[Value]], dict[Pair, Value]]:
        copied, flags, always = Copies(), dict[Pair, Value](), Link(ir.constant(True), True)
        with path.open():
            parts = {
                slot: form.flatten_or_skip(slot.value, (slot,), copied)
                for slot, form in self.forms.items()
            }
            earlier: list[tuple[Place | Mutable, Mutable, bool]] = []
            for place, x in copied.items():
                source = _slot_of(x)
                is_whole = not isinstance(source, Container) and model(x).identity() == id(source)
                entire = is_whole and not isinstance(place[-1], Overlap)
                aliases = {source: always, **source.live_links()}
                older = ((old, old, True) for old in aliases if old.birth < self.parting.since)
                for partner, target, whole in (*earlier, *older):
                    if link := aliases.get(target):
                        flags[place, partner] = link.flag
                        so_far = self.links.get((place, partner), always)
                        self.links[place, partner] = always._replace(
                            whole=whole and link.whole and entire and so_far.whole,
                            joins=link.joins | so_far.joins | {self.line},
                        )
                earlier.append((place, source, entire))
        return parts, flags


def _slot_of(x: object) -> Mutable:
    slot = model(x).slot()
    assert slot
    return slot


def _copy_at(place: Place, copies: Copies) -> Mutable | None:
    copy = copies.get(place[:-1] if isinstance(place[-1], Overlap) else place)
    return None if copy is None else _slot_of(copy)


def _name_of(target: object) -> str | None:
    scopes = (scope for scope in reversed(current().scopes) if not scope.is_library)
    names = (name for x in scopes for name, slot in x.slots.items() if slot.value is target)
    return next(filter(str.isidentifier, names), None)
