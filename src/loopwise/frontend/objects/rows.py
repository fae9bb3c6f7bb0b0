"""Lists of numbers or of like arrays that are kept as one array, so their length may vary.

They come from comprehensions and slices, and can only be read. One that is changed is made again
as a list that grows.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from loopwise import ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import limits
from loopwise.frontend.limits import TooLarge
from loopwise.frontend.objects import (
    composites,
    growing,
    iterators,
    mixed,
    numbers,
    protocol,
    table,
)
from loopwise.frontend.objects.arrays import Array, Cell
from loopwise.frontend.objects.iterators import Cursor, Items, Stream
from loopwise.frontend.objects.numbers import Kind, Scalar
from loopwise.frontend.objects.protocol import Object
from loopwise.frontend.trace import control, sizes, state
from loopwise.frontend.trace.aliases import OVERLAP, Mutable
from loopwise.frontend.trace.demands import General, Wish
from loopwise.frontend.trace.model import MADE_IN_A_LOOP, Parting, Recipe, StandIn, recipe, type_of
from loopwise.frontend.trace.state import DEAD, Poison, Reduction, Slot
from loopwise.ir import BOOL, FLOAT, Dim, Type, Value
from loopwise.ops import Window, dims


@dataclass(eq=False)
class Rows(StandIn, Object):
    array: Array
    kinds: tuple[Kind, ...]
    """The types of its items. The array's dtype holds them all."""
    tags: Array | None
    """If there are several, which one each item has."""
    kind: type = list

    rewrite = "Change a copy of it, made with list(...)."
    can_be_stored = False

    def __post_init__(self) -> None:
        self.place = Mutable(None)
        """Nothing is kept there but its marks."""

    def slot(self) -> Mutable:
        return self.place

    def predates(self, parting: Parting) -> bool | Poison:
        """It has no form, but a list that grows has."""
        if self.birth < parting.since:
            return True
        wishes = frozenset(Wish(General.GROWS, site) for site in self.place.marks.sites)
        parts = (x.cell.value for x in (self.array, self.tags) if x is not None)
        is_shared = not parting.repeats and parting.sees([*parts, *self.array.dims])
        return is_shared or dataclasses.replace(MADE_IN_A_LOOP, wishes=wishes)

    def refuse(self, what: str) -> NoReturn:
        state.current().wish(General.GROWS, self.place.marks.sites)
        super().refuse(what)

    @staticmethod
    def of(items: Sequence[object]) -> Rows:
        kinds, kind = _kinds_of(items), tuple if isinstance(items, tuple) else list
        if len(kinds) == 1:
            return Rows(table.call("numpy.asarray", [*items], kinds[0].dtype), kinds, None, kind)
        columns = zip(*(map(numbers.number, _tagged(x, kinds)) for x in items), strict=True)
        array, tags = (table.call("numpy.asarray", [*column]) for column in columns)
        return Rows(array, kinds, tags, kind)

    def at(self, position: Dim) -> object:
        if self.array.ndim > 1:
            return self.array.row(position)
        value = numbers.as_value(self.array.row(position))
        options = [numbers.number(ops.cast(value, dtype), weak) for dtype, weak in self.kinds]
        if self.tags is None:
            return options[0]
        tag = numbers.as_value(self.tags.row(position))
        return mixed.mix([(ops.equal(tag, k), x) for k, x in enumerate(options)], value)

    def reduce(self) -> Reduction:
        return Reduction(Rows, (self.array, self.kinds, self.tags, self.kind))

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        make, kind = recipe((self.array, self.tags), sent, bounded=bounded), self.kind
        types = [
            numbers.WEAK_TYPES[x.kind] if weak and bounded else x.type for x, weak in self.kinds
        ]

        def build(got: Iterator[Any]) -> object:
            array, tags = make(got)
            if array.ndim > 1:
                return kind(array)
            return kind(types[0 if tags is None else tags[k]](x) for k, x in enumerate(array))

        return build

    def known_length(self) -> Dim:
        return self.array.dims[0]

    def iterate(self) -> object:
        return Cursor(Items(self.known_length(), self.at))

    def getitem(self, key: object) -> object:
        if isinstance(key, slice):
            tags = None if self.tags is None else protocol.item(self.tags, key)
            part = Rows(protocol.item(self.array, key), self.kinds, tags, self.kind)
            part.place.marks = self.place.marks  # If this one is to grow, its slices will.
            return part
        return self.at(growing.position(key, self.known_length(), self.kind.__name__))

    def getattr(self, name: str) -> object:
        if name not in ("count", "index"):
            return super().getattr(name)
        return functools.partial(table.call, f"builtins.list.{name}", self)

    def binary(self, name: str, other: object, reflected: bool) -> object:
        if not issubclass(type_of(other), self.kind) and not (
            name == "mul" and numbers.is_number(other)
        ):
            return NotImplemented
        return protocol.of(growing.collect(self, self.kind)).binary(name, other, reflected)

    def deciding_flags(self) -> list[Value]:
        """An empty list gives floats and one axis, whatever else it might have held."""
        is_alike = self.array.ndim == 1 and self.array.dtype == FLOAT
        return [] if is_alike else [control.as_flag(self.truth())]

    def array_like(self) -> object:
        if self.deciding_flags():
            if (has_items := self.truth()) is False:
                return Array.of(ops.zeros(Type(FLOAT, (0,))))
            if has_items is not True:
                raise control.Undecided(has_items)
        if self.tags is None:
            return composites.copied(self.array)
        tags = self.tags.read()
        absent = [ops.all_true(ops.invert(ops.equal(tags, k))) for k in range(len(self.kinds))]
        pairs = zip(absent, self.kinds, strict=True)
        each = [[(flag, BOOL), (ops.invert(flag), x.dtype)] for flag, x in pairs]
        empty = ops.equal(ops.as_value(self.known_length()), 0)
        each.append([(empty, FLOAT), (ops.invert(empty), BOOL)])
        return Array.of(ops.cast(self.array.read(), mixed.common_dtype(each)))


def _kinds_of(items: Iterable[object]) -> tuple[Kind, ...]:
    return tuple({numbers.kind_of(y): None for x in items for _, y in numbers.options_of(x)})


def _tagged(x: object, kinds: Sequence[Kind]) -> tuple[Value, Value]:
    """An item in the dtype that holds all kinds, and the position of its own."""
    tag = ir.constant(np.int8(0))
    for flag, option in numbers.options_of(x):
        tag = ops.select(flag, ir.constant(np.int8(kinds.index(numbers.kind_of(option)))), tag)
    return mixed.widened(x, np.result_type(*(kind.dtype for kind in kinds))), tag


def comprehension(items: Stream, most: Dim | None, only_read: bool) -> object:
    """The list of `items`, of which there are at most `most`. `only_read`: it is used at once."""
    if most is None:
        return growing.collect(items)
    trace, most = state.current(), sizes.known(most)
    longest = iterators.LONG_LIST if trace.is_eager else limits.UNROLLED_TRIPS
    is_short = isinstance(most, int) and most <= (iterators.UNROLLED_LIST if only_read else longest)
    trace.went_general |= isinstance(most, int) and not is_short and not only_read
    ways: list[Callable[[Stream], object]] = [
        functools.partial(iterators.as_list, most=longest),
        functools.partial(_collect, most=most),
    ]
    refusals: list[UnsupportedError] = []
    for way in ways if is_short or not (only_read or trace.is_eager) else ways[::-1]:
        try:
            with trace.tentatively():
                return way(items)
        except UnsupportedError as refusal:
            if isinstance(refusal, TooLarge) or trace.demands.may_answer(refusal):
                raise
            refusals.append(refusal)
    if not growing.may_go_on(refusals[0]):
        raise refusals[0]
    return growing.of(items)


def _collect(items: Stream, most: Dim) -> Rows:
    store, tags, count, outer = Slot(DEAD), Slot(DEAD), Slot(0), state.current().builder.region
    since, shared, kinds = state.now(), dict[Cell, None](), dict[Kind, None]()
    unlike = UnsupportedError(
        "A list whose length depends on the data can hold only numbers, or arrays of one type.",
        "Allocate the largest size first and keep a count.",
    )

    def put(slot: Slot, position: Dim, row: Value) -> None:
        whole = ops.undefined(Type(row.dtype, (most, *row.shape)))
        whole = whole if slot.value is DEAD else ops.cast(slot.value, row.dtype)
        lengths = (x for x in row.shape if isinstance(x, Value))
        is_alike = Array.of(whole).dims[1:] == Array.of(row).dims
        if not is_alike or not all(outer.sees(x.region) for x in lengths):
            raise unlike
        slot.set(ops.with_row(whole, position, row))

    def append(item: object) -> bool:
        if not isinstance(item, Array) and not numbers.is_builtin(item):
            raise unlike
        kinds.update(dict.fromkeys(_kinds_of([item])))
        if isinstance(item, Array) and not item.ndim:
            raise unlike
        if isinstance(item, Array) and item.cell.birth < since:
            if not outer.sees(item.cell.get().region):  # Its earlier rows would change with it.
                raise unlike
            shared[item.cell] = None
        if numbers.shape_of(item) and len(kinds) > 1:
            raise unlike
        position = protocol.as_dim(count.value)
        for slot, row in zip((store, tags), _tagged(item, [*kinds]), strict=True):
            put(slot, position, row)
        count.set(Scalar(ops.as_value(dims.add(position, 1))))
        return True

    count.promotes = True
    items.drain(append)
    if store.value is DEAD:
        raise unlike
    length = items.count or dims.minimum(dims.maximum(protocol.as_dim(count.value), 0), most)
    array, filled = (
        Array.of(ops.view(x.value, Window.whole((length, *x.value.shape[1:]))))
        for x in (store, tags)
    )
    # The real list holds views of these, so a write to either spoils the other.
    for cell in shared:
        array.cell.link(cell, OVERLAP)
    return Rows(array, (*kinds,), filled if len(kinds) > 1 else None)
