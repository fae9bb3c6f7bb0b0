"""The forms that serve for every kind of value. Numbers and arrays add their own.

What all paths agree on is not carried across a join at all, and unlike things become a `Choice`.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from loopwise import ir, ops
from loopwise.frontend.trace import containers
from loopwise.frontend.trace.model import (
    Copies,
    Form,
    Model,
    Parting,
    Place,
    Recipe,
    StandIn,
    Wrapper,
    is_same,
    model,
    models,
    recipe,
)
from loopwise.frontend.trace.state import DEAD, UNBOUND, Marker, Poison, Reduction, current
from loopwise.ir import BOOL, Shape, Type, Value
from loopwise.nests import Contents, Layout

Option: TypeAlias = tuple[Value, object]

STRINGS_TO_AN_OPTION = 8


@dataclass(eq=False)
class Choice(StandIn):
    """One of several unlike things, such as None or a number. Exactly one flag is true."""

    options: Sequence[Option]
    name: str = "this array"

    def possible(self) -> list[Option]:
        path = current().path
        certain = [option for option in self.options if path.fact(option[0])]
        return certain or [option for option in self.options if path.fact(option[0]) is None]

    def is_of_dtypes(self) -> bool:
        """Whether it has options that a join in the library would promote to one."""
        each = [model(x) for _, x in self.possible()]
        return len({x.promoted_variety() for x in each}) < len({x.variety() for x in each})

    def covers(self, earlier: Model) -> bool:
        each = [model(x) for _, x in earlier.options] if isinstance(earlier, Choice) else [earlier]
        return all(any(model(x).covers(old) for _, x in self.options) for old in each)

    def storable(self) -> object:
        options = [(flag, model(x).storable()) for flag, x in self.possible()]
        return (
            self
            if all(x is y for (_, x), (_, y) in zip(options, self.possible(), strict=True))
            else Choice(options)
        )

    def reduce(self) -> Reduction:
        return Reduction(Choice, (tuple(self.possible()),))

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        makers = []
        for flag, option in self.possible():
            own = [flag]
            makers.append((recipe(option, own, bounded=bounded), len(own)))
            sent += own

        def build(got: Iterator[Any]) -> object:
            each = [(make, [*itertools.islice(got, count)]) for make, count in makers]
            return next(make(iter(parts)) for make, (flag, *parts) in each if flag)

        return build


def options_of(x: object) -> list[Option]:
    if isinstance(x, Choice):
        if len(options := x.possible()) > 1:
            return options
        x = options[0][1]
    return [(ir.constant(True), x)]


def one_of(options: Sequence[Option]) -> object:
    """The thing that has these options, of which exactly one is flagged."""
    flags: dict[int, Option] = {}
    for flag, x in options:
        flags[id(x)] = ops.bitwise_or(flag, flags.get(id(x), (ir.constant(False),))[0]), x
    return Choice([*flags.values()]) if len(flags) > 1 else options[0][1]


@dataclass(eq=False)
class Same(Form):
    value: object

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Same):
            return False
        a, b = self.value, other.value
        return a == b if isinstance(a, Poison) and isinstance(b, Poison) else is_same(a, b)

    def build(self, parts: Iterator[Value], place: Place, copies: Copies) -> object:
        return self.value

    def adapted(self, entry: object) -> Form | None:
        found = model(self.value)
        lasts = not (isinstance(self.value, StandIn | Poison | Value) or found.contents())
        return self if lasts and entry is DEAD else None


@dataclass
class Memory(Form):
    """A value of the IR, such as the contents of an array."""

    type: Type

    def types(self) -> list[Type]:
        return [self.type]

    def flatten(self, x: Any, place: Place, copied: Copies) -> list[Value]:
        return [ops.cast(x, self.type.dtype)]

    def build(self, parts: Iterator[Value], place: Place, copies: Copies) -> object:
        return next(parts)

    def shape_of(self, x: object) -> Shape | None:
        return tuple(map(current().known, x.shape)) if isinstance(x, Value) else None

    def adapted(self, entry: object) -> Form | None:
        if entry is DEAD:
            return None if ir.static_size(self.type.shape) is None else self
        shape = self.shape_of(entry)
        if shape is None or len(shape) != len(self.type.shape):
            return None
        return dataclasses.replace(self, type=Type(self.type.dtype, shape))


@dataclass
class Nest(Form):
    layout: Layout
    items: list[Form]
    in_place: bool
    """Whether this is the contents of one container, and not a variable that holds a container."""

    def types(self) -> list[Type]:
        return [type for item in self.items for type in item.types()]

    def inner(self) -> Iterable[Form]:
        return self.items

    def breadth(self) -> int:
        return 1 + max((item.breadth() for item in self.items), default=0)

    def items_of(self, parts: Contents) -> Sequence[object] | None:
        """One for each of this form's, if it fits."""
        return parts.items if parts.layout == self.layout else None

    def flatten(self, x: Any, place: Place, copied: Copies) -> list[Value]:
        if not self.in_place and model(x).slot():
            copied[place] = x
        parts = model(x).contents()
        given = parts and self.items_of(parts)
        assert given is not None
        pairs = enumerate(zip(self.items, given, strict=True))
        return [v for k, (form, item) in pairs for v in form.flatten(item, (*place, k), copied)]

    def build(self, parts: Iterator[Value], place: Place, copies: Copies) -> object:
        items = [form.build(parts, (*place, k), copies) for k, form in enumerate(self.items)]
        if self.in_place:
            return Contents(self.layout, tuple(items))
        if model(built := containers.build(self.layout, items)).slot():
            copies[place] = built
        return built

    def adapted(self, entry: object) -> Form | None:
        blank = Contents(self.layout, (DEAD,) * len(self.items))
        parts = blank if entry is DEAD else model(entry).contents()
        if not parts or (given := self.items_of(parts)) is None:
            return None
        items = [form.adapted(x) or Same(x) for form, x in zip(self.items, given, strict=True)]
        return None if Same(DEAD) in items else dataclasses.replace(self, items=items)


class Record(Nest):
    """An instance. An attribute that only some paths give it is `UNBOUND` on the others."""

    def items_of(self, parts: Contents) -> Sequence[object] | None:
        names, wanted = cast(Any, parts.layout.keys), cast(Any, self.layout.keys)
        if parts.layout.kind is not self.layout.kind:
            return None
        given = dict(zip(names, parts.items, strict=True))
        return [given.get(name, UNBOUND) for name in wanted]


@dataclass(eq=False)
class Either(Form):
    """For each variety that a slot may have, a flag and a form."""

    options: dict[Hashable, Form]
    parting: Parting

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Either) and [*self.options.items()] == [*other.options.items()]

    def types(self) -> list[Type]:
        return [type for form in self.options.values() for type in (Type(BOOL), *form.types())]

    def inner(self) -> Iterable[Form]:
        return self.options.values()

    def breadth(self) -> int:
        """An enum has only so many members, and a program seldom makes strings without end."""
        forms = self.options.values()
        constants = [x.value for x in forms if isinstance(x, Same)]
        members, strings = (
            sum(isinstance(x, kind) for x in constants) for kind in (enum.Enum, str)
        )
        own = len(forms) - members - strings + strings // STRINGS_TO_AN_OPTION
        return max(own, *(form.breadth() for form in forms))

    def is_choice(self) -> bool:
        return len(self.options.keys() - {id(UNBOUND)}) > 1

    def flatten(self, x: Any, place: Place, copied: Copies) -> list[Value]:
        options, parts = options_of(x), []
        for variety, form in self.options.items():
            alike = [pair for pair in options if self.parting.variety(pair[1]) == variety]
            flag = ops.any_of(flag for flag, _ in alike)
            parts += [flag, *_flatten_one_of(form, alike, (*place, variety), copied)]
        return parts

    def build(self, parts: Iterator[Value], place: Place, copies: Copies) -> object:
        pairs = self.options.items()
        options = [(next(parts), form.build(parts, (*place, k), copies)) for k, form in pairs]
        possible = [(flag, x) for flag, x in options if flag.const is None or flag.const]
        wholes = (x.absorb(possible) for _, x in possible if isinstance(x, StandIn))
        return next((x for x in wholes if x is not None), Choice(possible))

    def adapted(self, entry: object) -> Form | None:
        given = {self.parting.variety(x): x for _, x in options_of(entry)}
        found = {k: form.adapted(given.get(k, DEAD)) for k, form in self.options.items()}
        options = {variety: form for variety, form in found.items() if form}
        return Either(options, self.parting) if options else None


@dataclass
class Only(Form):
    """A value that may be a `Choice`, but only among things of one variety."""

    form: Form

    def types(self) -> list[Type]:
        return self.form.types()

    def inner(self) -> Iterable[Form]:
        return (self.form,)

    def carried_lengths(self) -> int:
        return self.form.carried_lengths()

    def breadth(self) -> int:
        return self.form.breadth()

    def is_choice(self) -> bool:
        return self.form.is_choice()

    def flatten(self, x: Any, place: Place, copied: Copies) -> list[Value]:
        return _flatten_one_of(self.form, options_of(x), place, copied)

    def build(self, parts: Iterator[Value], place: Place, copies: Copies) -> object:
        return self.form.build(parts, place, copies)

    def adapted(self, entry: object) -> Form | None:
        return self.form.adapted(entry)


class Overlap(NamedTuple):
    """Ends a place whose copy may be, among other things, this option of a choice."""

    position: int


def _flatten_one_of(
    form: Form, options: Sequence[Option], place: Place, copied: Copies
) -> list[Value]:
    """Flatten whichever option is flagged."""
    if len(options) < 2:
        return form.flatten_or_skip(options[0][1] if options else DEAD, place, copied)
    (flag, first), *rest = options
    # The options are chosen between by identity, which their joined contents no longer have.
    for position, (_, option) in enumerate(options):
        if model(option).slot():
            copied[(*place, Overlap(position))] = option
    then = functools.partial(form.flatten, first, place, {})
    return [*ops.branch(flag, then, lambda: _flatten_one_of(form, rest, place, {}))]


# What slots hold besides the program's values


@models(Marker, Poison)
class _Mark(Wrapper):
    def reduce(self) -> None:
        return None


@models(Contents)
class _Contents(Wrapper):
    subject: Contents

    def contents(self) -> Contents:
        return self.subject

    def reduce(self) -> Reduction:
        return Reduction(_contents, (*self.subject.layout, self.subject.items))


def _contents(kind: type, keys: Hashable, factory: Any, items: tuple[object, ...]) -> Contents:
    return Contents(Layout(kind, keys, factory), items)


@models(Value)
class _Value(Wrapper):
    subject: Value

    def variety(self) -> Hashable:
        return Memory

    def predates(self, parting: Parting) -> bool:
        return parting.sees([self.subject])

    def form(self, alike: Sequence[Value], parting: Parting) -> Form:
        dtype = np.result_type(*(value.dtype for value in alike))
        return Memory(Type(dtype, tuple(map(current().known, self.subject.shape))))

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        """A scalar arrives as one of Python's numbers."""
        sent.append(self.subject)
        return lambda got: next(got).item()
