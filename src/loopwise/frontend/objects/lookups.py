"""The item at a run-time position of a sequence that does not change, without a branch for each.

Its items are taken apart into *columns*: numbers go in an array, tuples give a column for each
field, and lists of unlike lengths are laid end to end.
"""

from __future__ import annotations

import functools
import importlib
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np

from loopwise import ir, nests, ops
from loopwise.frontend.objects import constants, growing, numbers, protocol, rows, table
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.trace import containers, control, state
from loopwise.frontend.trace.aliases import REBUILT
from loopwise.frontend.trace.demands import General
from loopwise.frontend.trace.model import Constructor, Parting, model
from loopwise.frontend.trace.tables import as_length, mutable_in
from loopwise.ir import INDEX, Dim, Value
from loopwise.library import intrinsics
from loopwise.nests import Contents
from loopwise.ops import Window, dims

Column: TypeAlias = Callable[[Dim], object]

FEW = 16
"""Up to so many different things are told apart by a flag for each."""


class _Columns(dict[Hashable, tuple[object, Any]]):
    """By the identity of a container, which is kept alive beside what was made of it."""


def remembered(owner: object, part: str, make: Callable[[], Any]) -> Any:
    known = state.current().memo(_Columns)
    if (key := (id(owner), part)) not in known:
        known[key] = owner, make()
    return known[key][1]


def is_steady(x: object) -> bool:
    """Whether it is a container that the program cannot change, all the way down."""
    if isinstance(x, numbers.Scalar):
        return model(x).predates(Parting.of_all_paths()) is True
    if isinstance(x, int) and not -(2**63) <= x < 2**63:
        return False
    slot, parts = containers.container(x), nests.nest_contents(x)
    if slot and not slot.frozen:
        return False
    return (
        all(map(is_steady, parts.items))
        if parts
        else protocol.is_concrete(x) and not numbers.shape_of(x)
    )


def column(items: Sequence[object]) -> Column | None:
    """For items that are steady. None if they are too unlike."""
    if not items:
        return _nothing
    kinds = set(map(type, items))
    if all(map(numbers.is_builtin, items)) and len(kinds) == 1:
        return _numbers(items)
    layouts = {parts and repr(parts.layout) for parts in map(nests.nest_contents, items)}
    is_rebuilt = not state.current().grants(General.CHOSEN, None)
    if None not in layouts and len(layouts) == 1 and list not in kinds:
        return _fields(items) if is_rebuilt or isinstance(items[0], tuple) else None
    if kinds in ({dict}, {set}, {frozenset}) and is_rebuilt and len(items) > FEW:
        return _unordered(items, *kinds)
    if kinds in ({list}, {tuple}) or (kinds == {str} and len({*items}) > FEW):
        return _end_to_end(items, *kinds)
    return _groups(items, type if len(kinds) > 1 else _sort_of)


def _sort_of(x: object) -> Hashable:
    return id(x) if isinstance(x, set) else model(x).fingerprint()


def _groups(items: Sequence[object], key: Callable[[object], Hashable]) -> Column | None:
    """Items of a few sorts, each with a column of its own."""
    groups: dict[Hashable, list[object]] = {}
    places = []
    for x in items:
        group = groups.setdefault(key(x), [])
        places.append((group, len(group)))
        group.append(x)
    if len(groups) > FEW:
        return None
    numbers_ = {id(group): k for k, group in enumerate(groups.values())}
    sorts = _integers([numbers_[id(group)] for group, _ in places])
    positions = _integers([k for _, k in places])
    columns = [column(x) if key is type else _always(x[0]) for x in groups.values()]

    def among(sort: int, position: Dim) -> object:
        found = columns[sort]
        assert found
        if sort == len(columns) - 1:
            return found(positions(position))
        return control.branch(
            ops.equal(sorts(position), sort),
            lambda: found(positions(position)),
            lambda: among(sort + 1, position),
        )

    return functools.partial(among, 0) if all(columns) else None


def _always(x: object) -> Column:
    return lambda position: x


def _nothing(position: Dim) -> NoReturn:
    raise state.Unreachable


def _integers(values: Sequence[int]) -> Callable[[Dim], Value]:
    array = ir.constant(np.array(values, INDEX))
    return lambda k: ops.row(array, k)


def _numbers(items: Sequence[Any]) -> Column:
    if not protocol.is_concrete(items[0]):
        return lambda k: rows.Rows.of(items).at(k)
    array, (_, weak) = ir.constant(np.array(items)), numbers.kind_of(items[0])
    return lambda k: numbers.number(ops.row(array, k), weak)


def _fields(items: Sequence[object]) -> Column | None:
    each: list[Any] = [*map(nests.nest_contents, items)]
    columns = [*map(column, zip(*(x.items for x in each), strict=True))]

    def at(position: Dim) -> object:
        made = each[0].layout.build([x(position) for x in columns if x])
        return made if isinstance(made, tuple) else containers.track(made, REBUILT)

    return at if all(columns) else None


def _end_to_end(items: Sequence[Any], kind: type) -> Column | None:
    ends = _integers([0, *itertools.accumulate(map(len, items))])
    codes = ir.constant(intrinsics.codes_of("".join(items))) if kind is str else None
    inner = None if codes else column([*itertools.chain(*items)])

    def at(position: Dim) -> object:
        start = ends(position)
        length = dims.subtract(ends(dims.add(position, 1)), start)
        length = dims.minimum(dims.maximum(length, 0), max(map(len, items)))
        if codes:
            part = Array.of(ops.view(codes, Window.block((start,), (length,))))
            return table.call(f"{intrinsics.__name__}.text_of", part)
        assert inner
        return _Part((inner, kind), *numbers.as_tuple((start, length)))

    return at if codes or inner else None


def _unordered(items: Sequence[Any], kind: type) -> Column | None:
    """Dicts with unlike keys, or sets: the neighbours in a graph."""
    if not (parts := _end_to_end([[*(x.items() if kind is dict else x)] for x in items], list)):
        return None

    def at(position: Dim) -> object:
        part: Any = parts(position)
        if kind is not dict:
            return _Members((part.column, kind), part.start, part.count)
        made = protocol.call(dict, part)
        for slot in filter(None, (x.slot() for x in mutable_in(made))):
            slot.frozen = REBUILT
        return made

    return at


class _Part(growing.Rebuilt):
    """A list or a tuple that is one item of a table."""

    def __init__(self, keys: tuple[Column, type], start: object, length: object) -> None:
        self.column, self.kind = keys
        self.start, self.count = start, length

    def contents(self) -> Contents:
        return Contents(Constructor(type(self), (self.column, self.kind)), (self.start, self.count))

    def known_length(self) -> Dim:
        return as_length(ops.as_value(protocol.as_dim(self.count)))

    def at(self, position: Dim) -> object:
        return self.column(dims.add(protocol.as_dim(self.start), position))

    def version(self) -> Hashable:
        return self.column, protocol.as_dim(self.start), self.known_length()


class _Members(_Part):
    """A set that is one item of a table. For all but a loop, `len` and `in`, it must be itself."""

    def _as_itself(self, *args: object, **kwargs: object) -> NoReturn:
        state.current().wish(General.CHOSEN, [None])
        self.refuse("This operation")

    getattr = getitem = setitem = delitem = binary = in_place = _as_itself
    array_like = shallow_copy = recipe = _as_itself


def position_of(key: object, owner: object, keys: Callable[[], Sequence[object]]) -> Dim:
    """Among the keys of a dict or a set that is steady; or -1."""
    library = importlib.import_module("loopwise.library.collections.constants")
    listed = remembered(owner, "keys", lambda: tuple(keys()))
    order, starts, mask = remembered(owner, "index", lambda: library.index(listed))
    arrays = map(constants.array, (order, starts))
    return protocol.as_dim(protocol.call(library.position_of, key, listed, *arrays, mask))
