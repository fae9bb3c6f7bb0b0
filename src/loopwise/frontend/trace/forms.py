"""How the program's values are carried across a join.

A `Form` describes the values that a slot has on several paths. It can *flatten* any of them to IR
values of fixed types, and *build* one value from IR values of those types. What all paths agree on
is not carried at all. Numbers promote, and unlike things become a `Choice`.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from loopwise import ir, nests, ops
from loopwise.frontend.objects import values
from loopwise.frontend.objects.values import Array, Cell, Choice, Scalar, Step
from loopwise.frontend.trace import containers
from loopwise.frontend.trace.state import DEAD, Poison, current
from loopwise.ir import BOOL, INDEX, DType, Type, Value
from loopwise.nests import Contents, Layout
from loopwise.ops import Window

Place: TypeAlias = tuple[Hashable, ...]
"""A slot, and the way from it to one of the things nested in its value."""


class Form:
    def types(self) -> list[Type]:
        return []

    def flatten(self, x: Any, place: Place, copied: dict[Place, Any]) -> list[Value]:
        """`copied` collects the mutable things whose contents are carried, not their identity."""
        return []

    def build(self, parts: Iterator[Value], place: Place, copies: dict[Place, Any]) -> Any:
        raise NotImplementedError

    def breadth(self) -> int:
        """The most options of any choice, or levels of nesting: what grows if a value does."""
        return 0

    def flatten_or_skip(self, x: Any, place: Place, copied: dict[Place, Any]) -> list[Value]:
        if x is DEAD:
            return [ops.undefined(type) for type in self.types()]
        return self.flatten(x, place, copied)


@dataclass(eq=False)
class Same(Form):
    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and identical(self.value, other.value)

    def build(self, parts: Iterator[Value], place: Place, copies: dict[Place, Any]) -> Any:
        return self.value


@dataclass
class Number(Form):
    dtype: DType
    weak: bool

    def types(self) -> list[Type]:
        return [Type(self.dtype)]

    def flatten(self, x: Any, place: Place, copied: dict[Place, Any]) -> list[Value]:
        value = x.read() if isinstance(x, values.Traced) else ir.constant(x, values.dtype_of(x))
        return [ops.cast(value, self.dtype)]

    def build(self, parts: Iterator[Value], place: Place, copies: dict[Place, Any]) -> Any:
        return values.number(next(parts), self.weak)


@dataclass
class Memory(Form):
    """The contents of a cell."""

    type: Type

    def types(self) -> list[Type]:
        return [self.type]

    def flatten(self, x: Any, place: Place, copied: dict[Place, Any]) -> list[Value]:
        return [ops.cast(x, self.type.dtype)]

    def build(self, parts: Iterator[Value], place: Place, copies: dict[Place, Any]) -> Any:
        return next(parts)


class Copy(Memory):
    """Arrays of one shape, joined into a new one."""

    def flatten(self, x: Any, place: Place, copied: dict[Place, Any]) -> list[Value]:
        copied[place] = x
        return [ops.cast(x.read(), self.type.dtype)]

    def build(self, parts: Iterator[Value], place: Place, copies: dict[Place, Any]) -> Any:
        copies[place] = Array.of(next(parts))
        return copies[place]


@dataclass
class Sliding(Form):
    """Views of one cell that differ only in where they start."""

    cell: Cell
    dtype: DType
    steps: tuple[Step, ...]
    window: Window

    def types(self) -> list[Type]:
        return [Type(INDEX)] * len(self.window.starts)

    def flatten(self, x: Any, place: Place, copied: dict[Place, Any]) -> list[Value]:
        return [ops.as_value(start) for start in x.steps[-1].starts]

    def build(self, parts: Iterator[Value], place: Place, copies: dict[Place, Any]) -> Any:
        starts = tuple(ops.as_dim(next(parts)) for _ in self.window.starts)
        steps = (*self.steps, self.window._replace(starts=starts))
        return Array(self.cell, self.dtype, self.window.shape, steps)


@dataclass
class Nest(Form):
    layout: Layout
    items: list[Form]
    in_place: bool
    """Whether this is the contents of one container, and not a variable that holds a container."""

    def types(self) -> list[Type]:
        return [type for item in self.items for type in item.types()]

    def breadth(self) -> int:
        return 1 + max((item.breadth() for item in self.items), default=0)

    def flatten(self, x: Any, place: Place, copied: dict[Place, Any]) -> list[Value]:
        if containers.container(x):
            copied[place] = x
        pairs = enumerate(zip(self.items, contents_of(x).items, strict=True))
        return [v for k, (form, item) in pairs for v in form.flatten(item, (*place, k), copied)]

    def build(self, parts: Iterator[Value], place: Place, copies: dict[Place, Any]) -> Any:
        items = [form.build(parts, (*place, k), copies) for k, form in enumerate(self.items)]
        if self.in_place:
            return Contents(self.layout, tuple(items))
        built = self.layout.build(items)
        if not isinstance(built, tuple | slice):
            copies[place] = containers.track(built)
        return built


@dataclass(eq=False)
class Either(Form):
    options: dict[Hashable, Form]
    since: int

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Either) and [*self.options.items()] == [*other.options.items()]

    def array_sizes(self) -> list[int]:
        """Of the options that are arrays, in the order in which they were met."""
        copies = (
            form.type.shape if isinstance(form, Copy) else form for form in self.options.values()
        )
        shapes = (
            x.value.dims if isinstance(x, Same) and isinstance(x.value, Array) else x
            for x in copies
        )
        return [ir.static_size(shape) or 0 for shape in shapes if isinstance(shape, tuple)]

    def types(self) -> list[Type]:
        return [type for form in self.options.values() for type in (Type(BOOL), *form.types())]

    def breadth(self) -> int:
        return max(len(self.options), *(form.breadth() for form in self.options.values()))

    def flatten(self, x: Any, place: Place, copied: dict[Place, Any]) -> list[Value]:
        options, parts = _options(x), []
        for kind, form in self.options.items():
            alike = [pair for pair in options if kind_of(pair[1], self.since) == kind]
            flag = functools.reduce(ops.bitwise_or, (flag for flag, _ in alike), ir.constant(False))
            parts += [flag, *_flatten_one_of(form, alike, (*place, kind), copied)]
        return parts

    def build(self, parts: Iterator[Value], place: Place, copies: dict[Place, Any]) -> Any:
        pairs = self.options.items()
        return Choice([(next(parts), form.build(parts, (*place, k), copies)) for k, form in pairs])


@dataclass
class Only(Form):
    """A value that may be a `Choice`, but only among things of one kind."""

    form: Form

    def types(self) -> list[Type]:
        return self.form.types()

    def breadth(self) -> int:
        return self.form.breadth()

    def flatten(self, x: Any, place: Place, copied: dict[Place, Any]) -> list[Value]:
        return _flatten_one_of(self.form, _options(x), place, copied)

    def build(self, parts: Iterator[Value], place: Place, copies: dict[Place, Any]) -> Any:
        return self.form.build(parts, place, copies)


def _flatten_one_of(
    form: Form, options: Sequence[tuple[Value, Any]], place: Place, copied: dict[Place, Any]
) -> list[Value]:
    """Flatten whichever option is flagged."""
    if len(options) < 2:
        return form.flatten_or_skip(options[0][1] if options else DEAD, place, copied)
    (flag, first), *rest = options
    # The options are chosen between by identity, which their joined contents no longer have.
    for position, (_, option) in enumerate(options):
        if isinstance(option, Array) or containers.container(option):
            copied[(*place, Overlap(position))] = option
    then = functools.partial(form.flatten, first, place, {})
    return [*ops.branch(flag, then, lambda: _flatten_one_of(form, rest, place, {}))]


class Overlap(NamedTuple):
    """Ends a place whose copy may be, among other things, this option of a choice."""

    position: int


def _options(x: Any) -> list[tuple[Value, Any]]:
    if isinstance(x, Choice):
        if len(options := x.possible()) > 1:
            return options
        x = options[0][1]
    return [(ir.constant(True), x)]


def contents_of(x: Any) -> Contents:
    parts = x if isinstance(x, Contents) else nests.contents(x)
    assert parts
    return parts


def identical(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, Array):
        return a.cell is b.cell and a.steps == b.steps and a.read_only == b.read_only
    if isinstance(a, Scalar):
        return a.value is b.value and a.weak == b.weak
    return isinstance(a, int | float | complex | str | range | np.generic) and repr(a) == repr(b)


def kind_of(x: Any, since: int) -> Hashable:
    """Values of one kind join into one value, and values of different kinds into a choice."""
    if current().by_identity and (slot := containers.mutable(x)) and slot.birth < since:
        if not isinstance(x, Array) or not x.steps:
            return id(slot)
        *steps, last = x.steps
        return id(slot), *steps, (x.dims, last.steps) if isinstance(last, Window) else last
    if isinstance(x, Array):
        return x.dims or "number"
    if values.is_number(x) and not (isinstance(x, int) and not values.fits(x, INDEX)):
        return "number"
    if isinstance(x, Value):
        return "memory"
    if isinstance(x, Contents | tuple | slice) or containers.container(x):
        return contents_of(x).layout
    return (type(x).__name__, x) if isinstance(x, str | int | range | Poison) else id(x)
