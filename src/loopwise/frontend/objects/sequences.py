"""Tuples and lists, whose lengths are known when compiling."""

import functools
import operator
from collections.abc import Collection, Sequence
from typing import Any

from loopwise import nests, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.guards.captures import Access
from loopwise.frontend.objects import constants, iterators, numbers, protocol, rows, table
from loopwise.frontend.objects.composites import Composite
from loopwise.frontend.objects.iterators import UNROLLED_LIST, Cursor, Items
from loopwise.frontend.objects.numbers import Traced
from loopwise.frontend.trace import containers, control, failures, sizes
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.model import models, type_of
from loopwise.ir import Dim
from loopwise.nests import Contents

LONG_LIST = 64
"""A longer captured list of numbers is one constant, and not so many parameters."""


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
            return pick(x, rows.position(key, len(x), self.base.__name__))
        if not isinstance(key, slice):
            index = key if protocol.is_concrete(key) else protocol.as_dim(key)
            return constants.shared(failures.attempt(self.base.__getitem__, x, index))  # type: ignore[index]
        if not protocol.is_concrete(key) and x and all(map(numbers.is_builtin, x)):
            key = slice(*map(_specialized, (key.start, key.stop, key.step)))
            if not protocol.is_concrete(key):
                return rows.Rows.of(x).getitem(key)
        part = failures.attempt(self.base(x).__getitem__, protocol.specialize(key, "This slice"))
        return self.made(part)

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
        x, is_like = self.subject, issubclass(type_of(other), self.base)
        if is_like and name in protocol.MIRRORED:
            name = protocol.MIRRORED[name] if reflected else name
            return _compare(name, self.base(x), iterators.as_list(other))
        if is_like and name == "add":
            own, others = self.base(x), iterators.as_list(other)
            return self.made([*others, *own] if reflected else [*own, *others])
        if name == "mul" and numbers.is_number(other):
            count = protocol.specialize(other, "The length of this list")
            return self.made(failures.attempt(operator.mul, [*x], count))
        return NotImplemented

    def array_like(self) -> object:
        return self.subject

    def capture_items(self, access: Access, parts: Contents) -> Sequence[object]:
        x = self.subject
        if len(x) > LONG_LIST and all(map(numbers.is_number, nests.leaves(x))):
            access.guard("{}({x}, {})", _is_unchanged, nests.map_leaves(lambda number: number, x))
            return parts.items
        access.guard(f"len({{x}}) == {len(x)}")
        return [access.part(f"[{k}]", item) for k, item in enumerate(parts.items)]


@models(list)
class List(Tuple):
    base = list

    def setitem(self, key: object, value: object) -> None:
        x = self.subject
        if isinstance(key, Traced):
            position = ops.as_value(rows.position(key, len(x), "list assignment"))
            chosen = (ops.equal(position, k) for k in range(len(x)))
            key, value = slice(None), [*map(functools.partial(_either, value), x, chosen)]
        elif isinstance(key, slice):
            value = iterators.as_list(value)
        self.change("__setitem__", protocol.specialize(key, "This slice"), value)

    def delitem(self, key: object) -> None:
        self.change("__delitem__", protocol.specialize(key, "This position"))

    def change(self, method: str, /, *args: object) -> object:
        """Run a method of the real list, which only moves its items about."""
        containers.about_to_change(self.subject)
        return failures.attempt(getattr(list, method), self.subject, *args)

    def getattr(self, name: str) -> object:
        if name in ("append", "clear", "reverse"):
            return functools.partial(self.change, name)
        methods: dict[str, object] = {
            "copy": self.shallow_copy,
            "extend": lambda items: self.change(name, iterators.as_list(items)),
            "insert": lambda k, item: self.change(
                name, protocol.specialize(k, "This position"), item
            ),
            "pop": lambda k=-1: self.change(name, protocol.specialize(k, "This position")),
            "remove": lambda item: self.delitem(_search(self.subject, "index", item)),
            "sort": lambda **options: self.refill(protocol.call(sorted, self.subject, **options)),
        }
        return methods.get(name) or super().getattr(name)

    def refill(self, items: object) -> None:
        self.setitem(slice(None), items)

    def in_place(self, name: str, other: object) -> object:
        if name not in ("add", "mul"):
            return NotImplemented
        self.refill(
            protocol.binary(
                name, self.subject, iterators.as_list(other) if name == "add" else other
            )
        )
        return self.subject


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


def _is_unchanged(now: Any, then: Any) -> bool:
    """Equality does not tell `1` from `1.0` or `0.0` from `-0.0`, and no NaN equals another."""
    if type(now) is not type(then):
        return False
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
        return collection if isinstance(collection, list | tuple) else list(collection)

    def at(position: Dim) -> object:
        if len(collection) != count:
            raise UnsupportedError(
                f"A {type(collection).__name__} changes its length while a loop runs over it.",
                "Loop over a copy.",
            )
        return containers.usable(pick(listed(), position))

    is_long = count > UNROLLED_LIST and all(map(numbers.is_builtin, collection))
    return Items(count, at, unrolled=not is_long)


def pick(items: Sequence[object], position: Dim) -> object:
    """The item at a position that is in range."""
    if isinstance(position, int):
        return constants.shared(items[position])
    if all(map(numbers.is_builtin, items)):
        return rows.Rows.of(items).at(position)

    def among(start: int, stop: int) -> object:
        if stop - start == 1:
            return constants.shared(items[start])
        middle = (start + stop) // 2
        below = ops.less(position, middle)
        return control.branch(below, lambda: among(start, middle), lambda: among(middle, stop))

    return among(0, len(items))
