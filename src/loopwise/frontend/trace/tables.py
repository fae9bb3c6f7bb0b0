"""Any number of values of one form, kept as an unbounded array for each part of that form.

A table is the contents of all that grows: a list, a pool of objects, a memo. Its form fits the
items stored so far. An item that it does not fit widens it, and the rows are then converted; a loop
does that once, on entry.

An item is stored by value. So the mutable things in it are marked, and a later write to one of
them, or to a copy that is read back, is refused until their sites are pooled (`objects/pools.py`).
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from loopwise import ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import limits
from loopwise.frontend.trace import containers, failures, state
from loopwise.frontend.trace.aliases import Marks
from loopwise.frontend.trace.demands import General
from loopwise.frontend.trace.forms import Choice, Either
from loopwise.frontend.trace.model import (
    Copies,
    Form,
    Model,
    Parting,
    Place,
    StandIn,
    model,
    slot_of,
)
from loopwise.frontend.trace.state import Poison, Slot, Unreachable
from loopwise.frontend.trace.survey import Survey
from loopwise.ir import INDEX, Dim, Type, Value
from loopwise.ops import dims, unbounded
from loopwise.ops.unbounded import Reach

MOST_KINDS = 16

Sites = frozenset[tuple[type, Hashable]]
"""For the mutable things among some items: their classes, and the expressions that made them."""


@dataclass(eq=False)
class Table(StandIn):
    count: Dim = 0
    item: Form | None = None
    """None until something is stored."""
    columns: tuple[Value, ...] = ()
    sites: Sites = frozenset()

    def get(self, row: Dim) -> object:
        """For a row that has been written."""
        if not self.item:
            raise Unreachable
        copies = Copies()
        found = self.item.build(iter(self._read(row)), (), copies)
        for x in map(model, copies.values()):
            sites = frozenset(site for kind, site in self.sites if kind is x.kind)
            slot_of(x.subject).marks = Marks(sites, is_stored=True)
        return containers.usable(found, "An item of this container")

    def put(self, row: Dim, x: object, reach: Reach, repeats: Dim = 1) -> Table:
        """With `x` in `repeats` rows from `row` on. The count stays as it is."""
        sites, x = _store(x), model(x).storable()
        table = self.widened(_item_form([self.item], [x]))
        assert table.item
        _wish_for_any_length(table.item, self.sites | sites)
        parts = table.item.flatten(x, (), {})
        columns = (
            unbounded.write(column, _start(row, part.type), *_repeated(part, repeats), reach)
            for column, part in zip(table.columns, parts, strict=True)
        )
        return Table(self.count, table.item, (*columns,), self.sites | sites)

    def copied(self, source: Dim, target: Dim, count: Dim) -> Table:
        """With `count` rows from `source` on in those from `target` on, which have been written."""

        def copy(column: Value, type: Type) -> Value:
            rows = unbounded.read(column, _start(source, type), (count, *type.shape), Reach.INSIDE)
            return unbounded.write(column, _start(target, type), rows, None, Reach.INSIDE)

        columns = map(copy, self.columns, self.item.types() if self.item else ())
        return dataclasses.replace(self, columns=(*columns,))

    def with_count(self, count: Dim) -> Table:
        return dataclasses.replace(self, count=count)

    def _read(self, row: Dim) -> list[Value]:
        pairs = zip(self.columns, self.item.types() if self.item else (), strict=True)
        return [unbounded.read(x, _start(row, type), type.shape, Reach.INSIDE) for x, type in pairs]

    def widened(self, item: Form | None) -> Table:
        """The same rows, in a form that fits more."""
        if item is None or item == self.item:
            return self
        old, blank = self.item, [unbounded.empty(type.dtype) for type in item.types()]
        if old is None or self.count == 0:
            return dataclasses.replace(self, item=item, columns=(*blank,))
        unchanged: dict[int, Value] = {}

        def convert(row: Value, columns: list[Value]) -> Sequence[Value]:
            read = self._read(row)
            parts = item.flatten(old.build(iter(read), (), {}), (), {})
            sources = dict(zip(read, self.columns, strict=True))
            unchanged.update((k, sources[x]) for k, x in enumerate(parts) if x in sources)
            pairs = zip(columns, parts, strict=True)
            return [unbounded.write(x, _start(row, y.type), y, None, Reach.NEXT) for x, y in pairs]

        converted = ops.counted_loop(self.count, blank, convert)
        columns = (unchanged.get(k, x) for k, x in enumerate(converted))
        return dataclasses.replace(self, item=item, columns=(*columns,))

    # Tracing

    def variety(self) -> Hashable:
        return Table

    def fingerprint(self) -> Hashable:
        return self.count, id(self.item), self.columns

    def predates(self, parting: Parting) -> bool | Poison:
        return parting.sees([self.count, *self.columns])

    def covers(self, earlier: Model) -> bool:
        return isinstance(earlier, Table)

    def form(self, alike: Sequence[Table], parting: Parting) -> Form:
        counts = {x.count for x in alike}
        is_fixed = len(counts) == 1 and parting.sees(counts)
        return _Columns(
            self.count if is_fixed else None,
            min(1, *(ops.as_value(count).bounds[0] for count in counts)),
            _item_form([x.item for x in alike]),
            frozenset().union(*(x.sites for x in alike)),
        )


def _start(row: Dim, type: Type) -> Dim:
    return dims.multiply(row, dims.product(type.shape))


def _repeated(part: Value, repeats: Dim) -> tuple[Value, ir.Shape]:
    shape = part.shape if repeats == 1 else (repeats, *part.shape)
    return ops.fill_to(part, shape, 1) if part.shape and repeats != 1 else part, shape


def _item_form(forms: Sequence[Form | None], items: Sequence[object] = ()) -> Form | None:
    """The form that fits these items, and all that those forms do."""
    known = [x for x in forms if x]
    if not items and all(x == known[0] for x in known):
        return known[0] if known else None
    # Only what the whole program shares can stand for itself in every row.
    survey, parting = Survey(), Parting.of_all_paths()
    sightings = []
    with state.new_path().open() as path:
        for form in known:
            sample = form.build(map(path.region.add_param, form.types()), (), {})
            sightings += survey.observe(sample, parting)
    sightings += (seen for x in items for seen in survey.observe(x, parting))
    found = survey.form(sightings, parting)
    if found.breadth() > MOST_KINDS:
        raise UnsupportedError(
            "The items of a container that grows are of too many kinds, or nested without end.",
            "Give them one structure, such as a tuple of numbers.",
        )
    return found


def _wish_for_any_length(item: Form, sites: Sites) -> None:
    """Lists or tuples that take a third length will likely take ever more."""
    trace = state.current()
    for choice in (x for x in item.walk() if isinstance(x, Either)):
        kinds = [getattr(x, "kind", None) for x in choice.options]
        if kinds.count(list) > 2:
            trace.wish(General.GROWS, (site for kind, site in sites if kind is list))
        if kinds.count(tuple) > 2:
            trace.wish(General.TRACKED, [None])
            trace.wish(General.GROWS, (site for _, site in trace.tuple_sites))


def _store(x: object) -> Sites:
    """Mark the mutable things in an item that is about to be stored."""
    trace, things = state.current(), [*mutable_in(x)]
    if any(not found.can_be_stored for found in things):
        holders = (y for y in things if y.kind is not np.ndarray)
        trace.wish(
            General.POOLED, (site for y in holders for site in slot_of(y.subject).marks.sites)
        )
        raise UnsupportedError(
            "This container cannot be put in another that grows.",
            "Put in a copy, as in rows.append(list(row)).",
        )
    repeating = [path for path in trace.path.back_to(None) if path.region.repeats]
    for slot in (slot_of(y.subject) for y in things):
        if repeating and any(slot in path.before for path in trace.path.back_to(repeating[-1])):
            slot.refuse_as_stored("changed")  # The next trip would do so.
        slot.marks |= Marks(is_stored=True)
    return frozenset((y.kind, site) for y in things for site in slot_of(y.subject).marks.sites)


def mutable_in(x: object, seen: set[int] | None = None) -> Iterator[Model]:
    if id(x) in (seen := seen or set()):
        return
    seen.add(id(x))
    found, slot = model(x), model(x).slot()
    if slot and slot.birth < 0:  # It comes from outside, and is stored as itself.
        return
    if slot:
        yield found
    parts = found.contents()
    inner = [y for _, y in x.possible()] if isinstance(x, Choice) else parts.items if parts else ()
    for item in inner:
        yield from mutable_in(item, seen)


@dataclass
class _Columns(Form):
    count: Dim | None
    """If it is the same on all paths."""
    least: int
    item: Form | None
    sites: Sites

    def types(self) -> list[Type]:
        columns = [unbounded.type_of(x.dtype) for x in (self.item.types() if self.item else ())]
        return [Type(INDEX)] * (self.count is None) + columns

    def flatten(self, x: Any, place: Place, copied: Copies) -> list[Value]:
        return [ops.as_value(x.count)] * (self.count is None) + [*x.widened(self.item).columns]

    def build(self, parts: Iterator[Value], place: Place, copies: Copies) -> object:
        count = as_length(next(parts), self.least) if self.count is None else self.count
        columns = [next(parts) for _ in (self.item.types() if self.item else ())]
        return Table(count, self.item, (*columns,), self.sites)

    def adapted(self, entry: object) -> Form | None:
        item = self.item and self.item.adapted(state.DEAD)
        if not isinstance(entry, Table) or (self.item and not item):
            return None
        return _Columns(None if self.count is None else entry.count, self.least, item, self.sites)


def as_length(value: Value, least: int = 0) -> Dim:
    """An integer that is known, by the way that it was made, to be a length."""
    if value.region and not value.made_by(ops.undefined):
        value.known_bounds = max(value.bounds[0], least), min(value.bounds[1], ir.MAX_LENGTH)
    return ops.as_dim(value)


class Pool(NamedTuple):
    """A table of an example's. The name stays good when a loop around it is traced again."""

    depth: int
    name: Hashable

    @staticmethod
    def named(name: Any) -> Pool:
        return Pool(len(state.current().arenas) - 1, name)

    def beside(self, part: Hashable) -> Pool:
        return Pool(self.depth, (self.name, part))

    @property
    def slot(self) -> Slot:
        arena = state.current().arenas[self.depth]
        if self.name not in arena:
            arena[self.name] = Slot(Table(), "an object in a container", arena.birth)
        return arena[self.name]

    @property
    def rows(self) -> Table:
        found: Table = self.slot.value
        return found

    def take(self, count: Dim) -> Dim:
        """The first of so many new rows."""
        first = self.rows.count
        require_room(first, count)
        self.slot.set(self.rows.with_count(dims.add(first, count)))
        return first

    def put(self, row: Dim, item: object, reach: Reach = Reach.INSIDE, repeats: Dim = 1) -> None:
        self.slot.set(self.rows.put(row, item, reach, repeats))

    def add(self, item: object) -> Dim:
        """Gives its row."""
        row = self.rows.count
        self.put(row, item, Reach.NEXT)
        return self.take(1)


def require_room(count: Dim, more: Dim, width: int = 1) -> None:
    """For `more` items, each of which counts as `width`."""
    most = limits.ITEMS_IN_AN_EXAMPLE if state.current().examples else limits.ITEMS
    fits = ops.less_equal(ops.as_value(count), ops.subtract(most // width, ops.as_value(more)))
    failures.require(fits, functools.partial(_too_long, most))


def _too_long(most: int) -> MemoryError:
    return MemoryError(
        f"a container in compiled code can hold at most {most:,} items, or elements of arrays"
    )
