"""Tuples and lists, whose lengths are known when compiling."""

import dataclasses
import functools
import operator
import types
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

from loopwise import nests, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import limits
from loopwise.frontend.guards.captures import Access
from loopwise.frontend.objects import (
    constants,
    growing,
    iterators,
    lookups,
    numbers,
    packed,
    protocol,
    rows,
    table,
)
from loopwise.frontend.objects.composites import Composite
from loopwise.frontend.objects.growing import Growing
from loopwise.frontend.objects.iterators import LONG_LIST, UNROLLED_LIST, Cursor, Items
from loopwise.frontend.objects.numbers import Traced
from loopwise.frontend.trace import containers, control, failures, sizes, state
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.demands import General
from loopwise.frontend.trace.model import model, models, type_of
from loopwise.ir import Dim
from loopwise.nests import Contents

T = TypeVar("T")

CHOSEN_ITEMS = 4
"""A longer list of things that can change is not indexed at run time by a branch for each."""


@models(tuple)
class Tuple(Composite):
    base: type = tuple

    def known_length(self) -> Dim:
        return len(self.subject)

    def iterate(self) -> object:
        return Cursor(items_of(self.subject))

    def getitem(self, key: object) -> object:
        x = self.subject
        if isinstance(key, Traced):
            if len(x) > CHOSEN_ITEMS and any(_is_own_container(item) for item in x):
                self.prefer_growing()
            return pick(x, growing.position(key, len(x), self.base.__name__))
        if not isinstance(key, slice):
            index = key if protocol.is_concrete(key) else protocol.as_dim(key)
            return constants.shared(failures.attempt(self.base.__getitem__, x, index))  # type: ignore[index]
        if not protocol.is_concrete(key) and x and all(map(numbers.is_builtin, x)):
            key = slice(*map(_specialized, (key.start, key.stop, key.step)))
            if not protocol.is_concrete(key):
                return rows.Rows.of(x).getitem(key)
        return self.or_by_copy(
            lambda: self.made(
                failures.attempt(self.base(x).__getitem__, protocol.specialize(key, "This slice"))
            ),
            lambda copy: copy.getitem(key),
        )

    def sites(self) -> frozenset[Hashable]:
        slot = self.slot()
        return slot.marks.sites if slot else frozenset()

    def prefer_growing(self) -> None:
        if state.current().is_eager:
            state.current().wish(General.GROWS, self.sites())

    def or_by_copy(
        self, fixed: Callable[[], object], otherwise: Callable[[Growing], object]
    ) -> object:
        """For an operation that only reads it, and whose result may not have a fixed length."""
        return growing.fixed_or(
            fixed, lambda: otherwise(growing.of(self.base(self.subject), self.base))
        )

    def made(self, items: Sequence[object]) -> object:
        return containers.build(nests.Layout(self.base, len(items)), items)

    def contains(self, item: object) -> Test:
        if self.is_concrete and protocol.is_concrete(item):
            return bool(failures.attempt(operator.contains, self.subject, item))
        return super().contains(item)

    def getattr(self, name: str) -> object:
        if name not in ("count", "index"):
            return super().getattr(name)
        return functools.partial(_search, self.subject, name)

    def binary(self, name: str, other: object, reflected: bool) -> object:
        if type(other) is self.base:
            return self.fixed_binary(name, other, reflected)
        if isinstance(other, growing.List):
            return NotImplemented
        return self.or_by_copy(
            lambda: self.fixed_binary(name, other, reflected),
            lambda copy: copy.binary(name, other, reflected),
        )

    def fixed_binary(self, name: str, other: object, reflected: bool) -> object:
        x, is_like = self.subject, issubclass(type_of(other), self.base)
        if is_like and name in protocol.MIRRORED:
            name = protocol.MIRRORED[name] if reflected else name
            return _compare(name, self.base(x), iterators.as_list(other))
        if is_like and name == "add":
            own, others = self.base(x), iterators.as_list(other)
            return self.made([*others, *own] if reflected else [*own, *others])
        if name == "mul" and numbers.is_number(other):
            count = protocol.specialize(other, "The length of this list")
            most = LONG_LIST if state.current().is_eager else limits.OPS
            if isinstance(count, int | np.integer) and count > most:
                raise limits.too_many_items()
            return self.made(failures.attempt(operator.mul, [*x], count))
        return NotImplemented

    def array_like(self) -> object:
        return self.subject

    def capture(self, access: Access) -> object:
        is_long = len(self.subject) > CHOSEN_ITEMS
        whole = packed.capture(self.subject, access) if is_long else None
        return super().capture(access) if whole is None else whole

    def capture_items(self, access: Access, parts: Contents) -> Sequence[object]:
        return parts.items if is_taken_whole(self.subject, access) else access.items(parts.items)


@models(list)
class List(Tuple):
    base = list

    def setitem(self, key: object, value: object) -> None:
        x = self.subject
        if isinstance(key, int) and -len(x) <= key < len(x) and x[key] is value:
            return  # As after `items[0] += 1`, for an array.
        if isinstance(key, Traced):
            if len(x) > UNROLLED_LIST:
                self.prefer_growing()
            position = ops.as_value(growing.position(key, len(x), "list assignment"))
            chosen = (ops.equal(position, k) for k in range(len(x)))
            key, value = slice(None), [*map(functools.partial(_either, value), x, chosen)]
        elif isinstance(key, slice):
            value = self.fixed(iterators.as_list, value)
        self.change("__setitem__", self.fixed(protocol.specialize, key, "This slice"), value)

    def delitem(self, key: object) -> None:
        self.change("__delitem__", self.constant(key))

    def fixed(self, function: Callable[..., T], *args: object) -> T:
        """What a change needs in order to leave its length known. Otherwise it has to grow."""
        try:
            return function(*args)
        except UnsupportedError as refusal:
            if not state.current().demands.may_answer(refusal):
                state.current().wish(General.GROWS, self.sites())
            raise

    def constant(self, position: object) -> object:
        return self.fixed(protocol.specialize, position, "This position")

    def change(self, method: str, /, *args: object) -> object:
        """Run a method of the real list, which only moves its items about."""
        containers.about_to_change(self.subject)
        return failures.attempt(getattr(list, method), self.subject, *args)

    def getattr(self, name: str) -> object:
        if name in ("append", "clear", "reverse"):
            return functools.partial(self.change, name)
        methods: dict[str, object] = {
            "copy": self.shallow_copy,
            "extend": lambda items: self.change(name, self.fixed(iterators.as_list, items)),
            "insert": lambda k, item: self.change(name, self.constant(k), item),
            "pop": lambda k=-1: self.change(name, self.constant(k)),
            "remove": lambda item: self.delitem(_search(self.subject, "index", item)),
            "sort": lambda **options: self.refill(protocol.call(sorted, self.subject, **options)),
        }
        return methods.get(name) or super().getattr(name)

    def refill(self, items: object) -> None:
        self.setitem(slice(None), items)

    def in_place(self, name: str, other: object) -> object:
        if name not in ("add", "mul") or growing.takes_over(name, other):
            return NotImplemented
        operand = self.fixed(iterators.as_list, other) if name == "add" else other
        self.refill(protocol.binary(name, self.subject, operand))
        return self.subject


def _is_own_container(x: object) -> bool:
    slot = None if isinstance(x, Traced) else model(x).slot()
    return slot is not None and slot.birth >= 0


def _specialized(bound: object) -> object:
    return None if bound is None else numbers.length(sizes.specialized(protocol.as_dim(bound)))


def _either(new: object, old: object, chosen: Test) -> object:
    return control.branch(chosen, lambda: new, lambda: old)


def _search(items: Sequence[object], method: str, *args: object) -> object:
    if protocol.is_concrete((items, args)):
        return failures.attempt(getattr(items, method), *args)
    return table.call(f"builtins.list.{method}", items, *args)


def _compare(
    name: str, first: Sequence[object], second: Sequence[object], start: int = 0
) -> object:
    """By the first items that differ, or else by length."""
    for k in range(start, min(len(first), len(second))):
        x, y = first[k], second[k]
        if (same := control.decided(protocol.equal(x, y))) is not True:
            return control.branch(
                same,
                lambda: _compare(name, first, second, k + 1),  # noqa: B023
                lambda: name == "ne" if name in ("eq", "ne") else protocol.binary(name, x, y),  # noqa: B023
            )
    return protocol.real_operator(name)(len(first), len(second))


def is_taken_whole(x: Collection[object], access: Access) -> bool:
    """Guard a long table of numbers and strings as one constant, and not as so many inputs."""
    plain = (numbers.is_number(y) or type(y) in (str, types.NoneType) for y in nests.leaves(x))
    if is_table := len(x) > LONG_LIST and all(plain):
        access.guard("{}({x}, {})", _is_unchanged, nests.map_leaves(lambda leaf: leaf, x))
    return is_table


def _is_unchanged(now: Any, then: Any) -> bool:
    """Equality does not tell `1` from `1.0` or `0.0` from `-0.0`, and no NaN equals another."""
    if type(now) is not type(then):
        return False
    if isinstance(then, dict):
        return _is_unchanged([*now], [*then]) and _is_unchanged([*now.values()], [*then.values()])
    if dataclasses.is_dataclass(then) or isinstance(then, types.SimpleNamespace):
        return _is_unchanged(*([*nests.leaves(x)] for x in (now, then)))
    if not isinstance(then, list | tuple):
        is_plain = isinstance(now, int | float) and now == then != 0
        return is_plain or repr(now) == repr(then)
    if len(now) != len(then):
        return False
    return all(map(operator.is_, now, then)) or all(map(_is_unchanged, now, then))


def items_of(collection: Collection[object]) -> Items:
    """Those of a real container, as they are when each is reached."""
    count = len(collection)

    def listed() -> Sequence[object]:
        return (
            collection if isinstance(collection, list | tuple) else containers.track([*collection])
        )

    def require_unchanged() -> None:
        if len(collection) != count:
            slot = containers.container(collection)
            iterators.refuse_resizing(type(collection), slot.marks.sites if slot else ())

    def at(position: Dim) -> object:
        require_unchanged()
        return containers.usable(pick(listed(), position))

    is_long = count > UNROLLED_LIST and all(map(numbers.is_builtin, collection))
    if count > LONG_LIST and not is_long and state.current().is_eager:
        is_long = isinstance(collection, list | tuple) and bool(_remembered_column(collection))
        state.current().went_general |= is_long
    return Items(count, at, not is_long, require_unchanged)


def _remembered_column(items: Sequence[object]) -> lookups.Column | None:
    def make() -> lookups.Column | None:
        return lookups.column(items) if lookups.is_steady(items) else None

    found: lookups.Column | None = lookups.remembered(items, "items", make)
    return found


def pick(items: Sequence[object], position: Dim) -> object:
    """The item at a position that is in range."""
    if isinstance(position, int):
        return constants.shared(items[position])
    if len(items) > CHOSEN_ITEMS and (column := _remembered_column(items)):
        return column(position)
    if all(map(numbers.is_builtin, items)):
        return rows.Rows.of(items).at(position)
    if len(items) > CHOSEN_ITEMS:
        packed.wish(items)

    def among(start: int, stop: int) -> object:
        if stop - start == 1:
            return constants.shared(items[start])
        middle = (start + stop) // 2
        below = ops.less(position, middle)
        return control.branch(below, lambda: among(start, middle), lambda: among(middle, stop))

    return among(0, len(items))
