"""Where paths meet: the form of each slot afterwards, and which of its copies may be aliases."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeAlias

from loopwise import ir
from loopwise.frontend.trace.aliases import Link, Marks, Mutable
from loopwise.frontend.trace.containers import Container
from loopwise.frontend.trace.demands import Answerable, General, Wish
from loopwise.frontend.trace.forms import Either, Overlap, Same
from loopwise.frontend.trace.model import Copies, Parting, Place, model, slot_of
from loopwise.frontend.trace.state import Path, Slot, current
from loopwise.frontend.trace.survey import Seen, Survey
from loopwise.ir import BOOL, Type, Value

Pair: TypeAlias = tuple[Place, Place | Mutable]
"""A copy, and another copy or an older thing that it may be."""


class Join:
    """The forms of the slots that some paths write. All paths are children of the present one."""

    def __init__(self, paths: Sequence[Path], since: int, *, repeats: bool = False) -> None:
        """Things born at `since` or later belong to one of the paths."""
        trace = current()
        region, self.line = trace.builder.region, trace.line
        repeats |= any(path.region.repeats and path.region is not region for path in paths)
        keeps_identity = self.line in trace.demands.identities
        keeps_identity |= trace.grants(General.IDENTICAL, self.line)
        is_ragged = trace.grants(General.RAGGED, self.line)
        self.parting = Parting(since, region, repeats, keeps_identity, is_ragged=is_ragged)
        survey = Survey()
        written = (slot for path in paths for slot in path.after if slot.birth < since)
        seen: dict[Slot, list[Seen]] = {slot: [] for slot in written}
        for path in paths:
            with path.open():
                for slot, sightings in seen.items():
                    sightings += survey.observe(slot.value, self._parting(slot))
        forms = {slot: survey.form(x, self._parting(slot)) for slot, x in seen.items()}
        self.forms = {slot: form for slot, form in forms.items() if form != Same(slot.value)}
        self.is_mixed = survey.is_mixed
        """Whether the paths leave unlike things anywhere."""
        self.marks: dict[Place, Marks] = {}
        self.links: dict[Pair, Link] = {}
        """Their flags are carried like the slots."""
        self._parts = {path: self._flatten(path) for path in paths}
        self._paths = paths

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Join):
            return False
        return (self.forms, self.links, self.marks) == (other.forms, other.links, other.marks)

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
        for place, marks in self.marks.items():
            if copy := _copy_at(place, copies):
                copy.marks |= marks
        for ((place, other), link), flag in zip(self.links.items(), parts, strict=True):
            a = _copy_at(place, copies)
            b = other if isinstance(other, Mutable) else _copy_at(other, copies)
            if a and b and a is not b:
                a.link(b, link._replace(flag=flag, whole=link.whole and b not in a.links))

    def has_choices(self) -> bool:
        return any(form.is_choice() for form in self.forms.values())

    def require_fixed_lengths(self, where: str) -> None:
        """Refuse a container whose length or keys differ between the paths, unless it may grow."""
        changing = [x for x, form in self.forms.items() if isinstance(form, Either)]
        if not (grown := [x for x in changing if isinstance(x, Container)]):
            return
        slot, name = grown[0], _name_of(grown[0].target)
        what = f"`{name}`" if name else f"A {type(slot.target).__name__}"
        refusal = Answerable(
            f"{what} grows or shrinks {where}, and it was not made by the compiled function.",
            f"Start from a copy, made with {type(slot.target).__name__}(...).",
            wishes=frozenset(Wish(General.GROWS, site) for x in grown for site in x.marks.sites),
        )
        refusal.location = next((x.sites[slot] for x in self._paths[::-1] if slot in x.sites), None)
        raise refusal

    def sites_in(self, slot: Slot) -> frozenset[Hashable]:
        """The expressions that made the containers which `slot` may hold, at any depth."""
        copied = (x for place, x in self.marks.items() if place[0] is slot)
        kept = (model(x.value).slot() for x in self.forms[slot].walk() if isinstance(x, Same))
        return frozenset().union(*(x.sites for x in (*copied, *(y.marks for y in kept if y))))

    def _parting(self, slot: Slot) -> Parting:
        return dataclasses.replace(self.parting, promotes=True) if slot.promotes else self.parting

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
                source = slot_of(x)
                if any(source.marks):
                    self.marks[place] = source.marks | self.marks.get(place, Marks())
                is_whole = not isinstance(source, Container) and model(x).identity() == id(source)
                entire = is_whole and not isinstance(place[-1], Overlap)
                aliases = {source: always, **source.live_links()}
                older = ((old, old, True) for old in aliases if old.birth < self.parting.since)
                for partner, target, whole in (*earlier, *older):
                    if link := aliases.get(target):
                        flags[place, partner] = link.flag
                        so_far = self.links.get((place, partner), always)
                        views = [x] if isinstance(partner, Mutable) else [x, copied[partner]]
                        is_strided = link.is_strided or any(model(y).is_strided() for y in views)
                        self.links[place, partner] = always._replace(
                            whole=whole and link.whole and entire and so_far.whole,
                            joins=link.joins | so_far.joins | {self.line},
                            is_strided=is_strided or so_far.is_strided,
                        )
                earlier.append((place, source, entire))
        return parts, flags


def _copy_at(place: Place, copies: Copies) -> Mutable | None:
    copy = copies.get(place[:-1] if isinstance(place[-1], Overlap) else place)
    return None if copy is None else slot_of(copy)


def _name_of(target: object) -> str | None:
    scopes = (scope for scope in reversed(current().scopes) if not scope.is_library)
    names = (name for x in scopes for name, slot in x.slots.items() if slot.value is target)
    return next(filter(str.isidentifier, names), None)
