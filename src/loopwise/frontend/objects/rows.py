"""Lists of numbers or of like arrays that are kept as one array, so their length may vary.

They come from comprehensions and slices, and can be read but not changed.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from loopwise import ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.limits import TooLarge
from loopwise.frontend.objects import composites, iterators, numbers, protocol, table
from loopwise.frontend.objects.arrays import Array, Cell
from loopwise.frontend.objects.iterators import Cursor, Items, Stream
from loopwise.frontend.objects.numbers import Scalar
from loopwise.frontend.objects.protocol import Object
from loopwise.frontend.trace import failures, sizes, state
from loopwise.frontend.trace.aliases import OVERLAP
from loopwise.frontend.trace.model import Recipe, StandIn, type_of
from loopwise.frontend.trace.state import DEAD, Reduction, Slot
from loopwise.ir import Dim, Type, Value
from loopwise.ops import Window, dims


@dataclass(eq=False)
class Rows(StandIn, Object):
    array: Array
    weak: bool
    kind: type = list

    rewrite = "Its length is not fixed, so it can only be read. Use an array."

    @staticmethod
    def of(items: Sequence[object]) -> Rows:
        array = table.call("numpy.asarray", list(items), numbers.result_type(items))
        return Rows(
            array, all(map(numbers.is_weak, items)), tuple if isinstance(items, tuple) else list
        )

    def at(self, position: Dim) -> object:
        row = self.array.row(position)
        return numbers.number(numbers.as_value(row), weak=True) if self.weak else row

    def reduce(self) -> Reduction:
        return Reduction(Rows, (self.array, self.weak, self.kind))

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        make, kind, as_python = (
            self.array.recipe(sent, bounded=bounded),
            self.kind,
            bounded and self.weak,
        )
        return lambda got: kind(make(got).tolist() if as_python else make(got))

    def known_length(self) -> Dim:
        return self.array.dims[0]

    def iterate(self) -> object:
        return Cursor(Items(self.known_length(), self.at))

    def getitem(self, key: object) -> object:
        if isinstance(key, slice):
            return Rows(protocol.item(self.array, key), self.weak, self.kind)
        return self.at(position(key, self.known_length(), self.kind.__name__))

    def getattr(self, name: str) -> object:
        if name not in ("count", "index"):
            return super().getattr(name)
        return functools.partial(table.call, f"builtins.list.{name}", self)

    def binary(self, name: str, other: object, reflected: bool) -> object:
        if not issubclass(type_of(other), self.kind) and not (
            name == "mul" and numbers.is_number(other)
        ):
            return NotImplemented
        return protocol.of(self.kind(iterators.as_list(self))).binary(name, other, reflected)

    def array_like(self) -> object:
        return composites.copied(self.array)


def position(key: object, length: Dim, what: str) -> Dim:
    """The one that an index means, in a sequence that `what` names as Python's error does."""
    found, inside = dims.wrap(ops.as_value(protocol.as_dim(key)), length)
    failures.require(inside, lambda: IndexError(f"{what} index out of range"))
    return ops.as_dim(found)


def comprehension(items: Stream, most: Dim | None, only_read: bool) -> object:
    """The list of `items`, of which there are at most `most`. `only_read`: it is used at once."""
    if most is None:
        return iterators.as_list(items)
    trace = state.current()
    most = sizes.known(most)
    short = isinstance(most, int) and most <= iterators.UNROLLED_LIST
    ways: list[Callable[[Stream], object]] = [
        iterators.as_list,
        functools.partial(_collect, most=most),
    ]
    first, second = ways[::-1] if only_read and not short else ways
    try:
        with trace.tentatively():
            return first(items)
    except UnsupportedError as refusal:
        if not isinstance(refusal, TooLarge):
            with contextlib.suppress(UnsupportedError), trace.tentatively():
                return second(items)
        raise


def _collect(items: Stream, most: Dim) -> Rows:
    store, count, outer, weak = Slot(DEAD), Slot(0), state.current().builder.region, True
    since, shared = state.now(), dict[Cell, None]()
    unlike = UnsupportedError(
        "A list whose length depends on the data can hold only numbers, or arrays of one shape.",
        "Allocate the largest size first and keep a count.",
    )

    def append(item: object) -> bool:
        nonlocal weak
        if not isinstance(item, Array) and not numbers.is_number(item):
            raise unlike
        if isinstance(item, Array) and item.cell.birth < since:
            shared[item.cell] = None
        row, weak = numbers.as_value(item), weak and numbers.is_weak(item)
        array = (
            ops.undefined(Type(row.dtype, (most, *row.shape)))
            if store.value is DEAD
            else store.value
        )
        if numbers.shape_of(Array.of(array))[1:] != numbers.shape_of(item) or not all(
            outer.sees(x.region) for x in row.shape if isinstance(x, Value)
        ):
            raise unlike
        dtype, position = np.result_type(array.dtype, row.dtype), protocol.as_dim(count.value)
        store.set(
            ops.update(
                ops.cast(array, dtype), Window.row(array.shape, position), ops.cast(row, dtype)
            )
        )
        count.set(Scalar(ops.as_value(dims.add(position, 1))))
        return True

    items.drain(append)
    if store.value is DEAD:
        raise unlike
    length = items.count or dims.minimum(dims.maximum(protocol.as_dim(count.value), 0), most)
    filled = ops.view(store.value, Window.whole((length, *store.value.shape[1:])))
    array = Array.of(filled)
    # The real list holds views of these, so a write to either spoils the other.
    for cell in shared:
        array.cell.link(cell, OVERLAP)
    return Rows(array, weak)
