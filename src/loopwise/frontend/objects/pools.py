"""Objects that a growing container holds, and that are changed while it does.

A table stores copies, so such an object must be a reference. Each example has a *pool* for each
class and dtype, and for each expression that makes lists. An object is a row number there, which
any number of variables, items and attributes can hold. So aliases, `is` and cycles are as in
Python.

Rows are not reused: a pool takes memory for all the objects that its example has made.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

from loopwise import nests, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.objects import growing, numbers, pooled_arrays, protocol
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.instances import Instance
from loopwise.frontend.trace import containers, control, state
from loopwise.frontend.trace.aliases import Marks
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.model import Constructor, Recipe, StandIn, Unshareable, model, recipe
from loopwise.frontend.trace.state import UNBOUND, Poison, Reduction
from loopwise.frontend.trace.tables import Pool, as_length
from loopwise.ir import Dim, Value
from loopwise.nests import Contents
from loopwise.ops import dims
from loopwise.ops.unbounded import Reach

LEAST_ROOM = 4

MOVED = Poison(
    "was shared while it was being made, and is then put in a container that grows.",
    "Share it after its constructor has returned.",
)


class Reference(StandIn):
    def __init__(self, keys: tuple[Pool, type], row: object) -> None:
        self.pool, self.held_class = keys
        self.number = row

    @property
    def row(self) -> Dim:
        return protocol.as_dim(self.number)

    def contents(self) -> Contents:
        return Contents(Constructor(type(self), (self.pool, self.held_class)), (self.number,))

    def fingerprint(self) -> Hashable:
        return self.pool, model(self.number).fingerprint()

    def reduce(self) -> Reduction:
        raise Unshareable

    def identical(self, other: object) -> Test | None:
        if not isinstance(other, Reference) or other.pool != self.pool:
            return None
        return protocol.equal(self.number, other.number)


class PooledInstance(Reference, Instance):
    """Its row is an instance of its class, by value."""

    @property
    def own_class(self) -> type:
        return self.held_class

    @property
    def kind(self) -> type:
        found: type = getattr(self.held_class, "original", None) if self.is_imitation else None  # type: ignore[assignment]
        return found or self.held_class

    def slot(self) -> None:
        return None

    def _copy(self) -> Any:
        return self.pool.rows.get(self.row)

    def _attributes(self) -> dict[str, object]:
        parts = nests.contents(self._copy())
        assert parts
        return dict(zip(parts.layout.keys, parts.items, strict=True))  # type: ignore[call-overload]

    def own(self, name: str) -> object:
        return self._attributes().get(name, UNBOUND)

    def keep(self, name: str, value: object) -> None:
        attributes = self._attributes() | {name: value}
        layout = nests.Layout(self.held_class, (*attributes,))
        self.pool.put(self.row, containers.build(layout, [*attributes.values()]))

    def shallow_copy(self) -> object:
        if method := self.special("__copy__"):
            return protocol.call(method)
        return model(self._copy()).shallow_copy()  # type: ignore[attr-defined]

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        being_sent = state.current().memo(_BeingSent)
        if self.pool in being_sent:
            raise UnsupportedError(
                f"A {self.kind.__name__} that leads to others cannot leave compiled code.",
                "Return or print the numbers in it.",
            )
        being_sent.add(self.pool)
        try:
            return recipe(self._copy(), sent, bounded=bounded)
        finally:
            being_sent.remove(self.pool)


class _BeingSent(set[Pool]):
    pass


class _Header(NamedTuple):
    start: Dim
    length: Dim
    room: Dim


class PooledList(Reference, growing.List):
    """Its row says where its items are, in a table that the lists of one site share.

    One that has no room left moves to the end of that table, with twice as much.
    """

    @property
    def kind(self) -> type:  # type: ignore[override]
        return self.held_class

    @property
    def items(self) -> Pool:
        return self.pool.beside("items")

    @property
    def header(self) -> _Header:
        parts: Any = self.pool.rows.get(self.row)
        return _Header(*(as_length(ops.as_value(protocol.as_dim(x))) for x in parts))

    def set_header(self, **changes: Dim) -> None:
        self.pool.put(self.row, numbers.as_tuple(self.header._replace(**changes)))

    def known_length(self) -> Dim:
        return self.header.length

    def may_differ_from(self, length: Dim) -> bool:
        """Another list of the pool may have changed, which only the example can tell."""
        same = ops.equal(ops.as_value(self.known_length()), ops.as_value(length))
        return control.decided(same) is not True

    def at(self, position: Dim) -> object:
        return self.items.rows.get(dims.add(self.header.start, position))

    def put(self, position: Dim, item: object) -> None:
        self.items.put(dims.add(self.header.start, position), item)

    def push(self, item: object, repeats: Dim) -> None:
        _, length, room = self.header
        needed = dims.add(length, repeats)
        is_full = ops.less(ops.as_value(room), ops.as_value(needed))
        larger = dims.maximum(dims.maximum(dims.multiply(room, 2), LEAST_ROOM), needed)
        control.branch(is_full, lambda: self.move(larger, item), lambda: None)
        self.items.put(dims.add(self.header.start, length), item, repeats=repeats)
        self.set_header(length=needed)

    def move(self, room: Dim, filler: object) -> None:
        """All rows are written at once, so that the table has no gaps."""
        start, length, _ = self.header
        new = self.items.rows.count
        self.items.put(new, filler, Reach.NEXT, room)
        self.items.take(room)
        self.items.slot.set(self.items.rows.copied(start, new, length))
        self.set_header(start=new, room=room)

    def truncate(self, length: Dim) -> None:
        self.set_header(length=length)

    def sites(self) -> frozenset[Hashable]:
        return frozenset([self.pool.name])

    def version(self) -> Hashable:
        return self.fingerprint(), self.pool.rows.fingerprint(), self.items.rows.fingerprint()


def pooled(x: object, site: Hashable) -> object:
    """A reference to take the place of something that `site` has just made."""
    found = protocol.of(x)
    if isinstance(x, Array):
        made: object = pooled_arrays.pooled(x, Marks())
    elif isinstance(found, Instance) and nests.is_instance(x):
        pool = Pool.named(type(x))
        made = PooledInstance((pool, type(x)), numbers.length(pool.add(found.plain_copy())))
    elif issubclass(found.kind, list | tuple):
        pool = Pool.named(site)
        row = numbers.length(pool.add((0, 0, 0)))
        growing.extend(PooledList((pool, list), row), x)
        made = PooledList((pool, found.kind), row)
    else:
        return x
    if slot := found.slot():
        slot.set(MOVED)
    return made
