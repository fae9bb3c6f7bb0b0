"""Finding the one form that fits several values."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from loopwise.frontend.trace.aliases import stale
from loopwise.frontend.trace.forms import Choice, Either, Nest, Only, Record, Same
from loopwise.frontend.trace.model import Attributes, Form, Parting, is_same, model
from loopwise.frontend.trace.state import DEAD, UNBOUND, Poison, current
from loopwise.ir import Value
from loopwise.nests import Contents, Layout


class Seen(NamedTuple):
    """A value as it is at the end of one path, for use after that path has been undone."""

    value: object
    variety: Hashable
    outer: bool
    """Whether it existed before the paths parted."""
    items: list[list[Seen]]
    layout: Layout | None = None


_MISSING = [Seen(UNBOUND, id(UNBOUND), True, [])]


class Survey:
    def __init__(self) -> None:
        self.is_mixed = False
        """Whether it has met unlike things in one place."""

    def observe(self, x: object, parting: Parting, within: tuple[int, ...] = ()) -> list[Seen]:
        """One sighting for each thing that `x` may be."""
        if x is DEAD:
            return []
        if isinstance(x, Choice):
            return [y for _, option in x.possible() for y in self.observe(option, parting, within)]
        is_cyclic = id(x) in within
        outer = stale(frozenset([current().line])) if is_cyclic else model(x).predates(parting)
        if isinstance(outer, Poison):
            return [Seen(outer, None, True, [])]
        variety = parting.variety(x)
        if not (isinstance(variety, Layout | Attributes) and (parts := model(x).contents())):
            return [Seen(x, variety, outer, [])]
        items = [self.observe(item, parting, (*within, id(x))) for item in parts.items]
        if not model(x).slot():
            choices = any(isinstance(item, Choice) for item in parts.items)
            outer = not choices and all(seen.outer for item in items for seen in item)
        return [Seen(x, variety, outer, items, parts.layout)]

    def form(self, sightings: Sequence[Seen], parting: Parting) -> Form:
        by_variety: dict[Hashable, list[Seen]] = {}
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

    def _form_of_like(self, alike: Sequence[Seen], parting: Parting) -> Form:
        first, layout = alike[0].value, alike[0].layout
        if all(seen.outer and is_same(seen.value, first) for seen in alike):
            return Same(first)
        if not layout:
            return model(first).form([seen.value for seen in alike], parting)
        nest, rows = Nest, [seen.items for seen in alike]
        if isinstance(alike[0].variety, Attributes):
            layouts: list[Any] = [seen.layout for seen in alike]
            names = (*dict.fromkeys(name for x in layouts for name in x.keys),)
            named = (
                dict(zip(x.keys, row, strict=True)) for x, row in zip(layouts, rows, strict=True)
            )
            rows = [[row.get(name, _MISSING) for name in names] for row in named]
            nest, layout = Record, Layout(layout.kind, names)
        columns = zip(*rows, strict=True)
        items = [self.form([*itertools.chain(*column)], parting) for column in columns]
        return nest(layout, items, in_place=isinstance(first, Contents))
