"""Strings whose characters are known only at run time.

A string that is one of a few constants needs none of this: it is a `Choice`. Any other is an array
of code points, on which `library/python/strings` has the methods.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from loopwise import ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import limits
from loopwise.frontend.objects import growing, numbers, protocol, table
from loopwise.frontend.objects.arrays import POOLED, Array, Ragged
from loopwise.frontend.objects.iterators import Cursor, Items
from loopwise.frontend.objects.protocol import Object
from loopwise.frontend.trace import control, failures, sizes, state
from loopwise.frontend.trace.aliases import Marks
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.forms import Choice
from loopwise.frontend.trace.model import (
    Constructor,
    Copies,
    Form,
    Parting,
    Place,
    Recipe,
    StandIn,
    recipe,
    type_of,
)
from loopwise.frontend.trace.state import DEAD, Poison, Reduction
from loopwise.ir import Dim, DType, Type, Value
from loopwise.library import intrinsics
from loopwise.library.python.strings import writing
from loopwise.nests import Contents
from loopwise.ops import Window, dims

CODE: DType = np.dtype(np.int32)


class Text(StandIn, Object):
    rewrite = "Work on the numbers that it stands for, or compute it outside the function."

    def __init__(self, kind: type, codes: Value) -> None:
        self._kind = kind
        self._codes = codes

    @property
    def codes(self) -> Value:
        return self._codes

    @property
    def kind(self) -> type:
        return self._kind

    def _call(self, method: str, /, *args: object, **kwargs: object) -> object:
        if not table.is_known(f"builtins.str.{method}"):
            self.refuse(f"`{method}`, on characters that depend on the data,")
        return table.call(f"builtins.str.{method}", *args, **kwargs)

    def getattr(self, name: str) -> object:
        if name == "__hash__":
            raise UnsupportedError(
                "Python's hash of a string that depends on the data cannot be compiled.",
                "Use the string itself, or a tuple that holds it, as the key.",
            )
        return functools.partial(self._call, name, self) if self.defines(name) else self.miss(name)

    def known_length(self) -> Dim:
        return sizes.known(self.codes.shape[0])

    def at(self, position: Dim) -> Text:
        return Text(str, ops.view(self.codes, Window.block((position,), (1,))))

    def getitem(self, key: object) -> object:
        if isinstance(key, slice):
            return text_of(protocol.item(Array.of(self.codes), key))
        if not protocol.of(key).defines("__index__"):
            name = protocol.type_name(key)
            failures.fail(TypeError(f"string indices must be integers, not '{name}'"))
        return self.at(growing.position(key, self.known_length(), "string"))

    def iterate(self) -> object:
        return Cursor(Items(self.known_length(), self.at))

    def contains(self, item: object) -> Test:
        return protocol.truth(self._call("__contains__", self, item))

    def binary(self, name: str, other: object, reflected: bool) -> object:
        if name in ("add", "mul") and numbers.is_weak(other) and not reflected:
            failures.attempt(protocol.real_operator(name), "", type_of(other)(1))
        if name == "mul" and numbers.is_number(other):
            return self._call("__mul__", self, other)
        if name == "mod" and not reflected:
            self.refuse("`%`")
        if not issubclass(type_of(other), str) or name not in (*protocol.MIRRORED, "add"):
            return NotImplemented
        return self._call(f"__{name}__", *((other, self) if reflected else (self, other)))

    def identical(self, other: object) -> Test | None:
        return self.refuse("`is`") if type_of(other) is self.kind else None

    def convert(self, kind: type) -> object:
        return self._call(f"__{kind.__name__}__", self)

    def shallow_copy(self) -> object:
        return self

    # Tracing

    def fingerprint(self) -> Hashable:
        return self.kind, self.codes

    def variety(self) -> Hashable:
        return Text, self.kind

    def predates(self, parting: Parting) -> bool | Poison:
        return parting.sees([self.codes])

    def form(self, alike: Sequence[object], parting: Parting) -> Form:
        return form_of(alike, self.kind)

    def storable(self) -> object:
        if self.codes.shape == (1,):
            return self
        return _Pooled(self.kind, table.call(POOLED, Array.of(self.codes), Marks()))

    def reduce(self) -> Reduction:
        return Reduction(Text, (self.kind, self.codes))

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        kind, codes = self.kind, self.within_limit() if bounded else self.codes
        make = recipe(Array.of(codes), sent, bounded=bounded)
        return lambda got: kind(intrinsics.text_of(make(got)))

    def within_limit(self) -> Value:
        """Its code points, for a buffer of fixed size."""
        length, most = self.known_length(), state.current().memo(Room).characters
        too_long = functools.partial(_too_long, most)
        failures.require(ops.less_equal(ops.as_value(length), most), too_long)
        return ops.view(self.codes, Window.whole((dims.minimum(length, most),)))


class Room:
    """For a string that is stacked, printed or raised. Long arguments make for long results."""

    characters = limits.CHARACTERS

    def admit(self, length: int) -> None:
        self.characters = max(self.characters, 2 * length)


def _too_long(most: int) -> UnsupportedError:
    return UnsupportedError(
        f"A string that an example makes, and then returns, prints or raises, can have at most "
        f"{most} characters.",
        "Give a slice of it.",
    )


class _Pooled(Text):
    """One that a growing container holds. Its characters are in a pool."""

    def __init__(self, kind: type, array: Array) -> None:
        self._kind = kind
        self.array = array

    @property
    def codes(self) -> Value:
        return self.array.read()

    def contents(self) -> Contents:
        return Contents(Constructor(_Pooled, self.kind), (self.array,))

    def fingerprint(self) -> Hashable:
        return self.kind, self.array.fingerprint()

    def variety(self) -> Hashable:
        return self.contents().layout

    def predates(self, parting: Parting) -> bool | Poison:
        return True

    def storable(self) -> object:
        return self


@dataclass
class _Characters(Form):
    kind: type
    array: Ragged | None
    """None if each is one character, which then crosses as a number."""

    def types(self) -> list[Type]:
        return self.array.types() if self.array else [Type(CODE, (1,))]

    def flatten(self, x: Any, place: Place, copied: Copies) -> list[Value]:
        codes = as_text(x).codes
        return self.array.flatten(Array.of(codes), place, {}) if self.array else [codes]

    def build(self, parts: Iterator[Value], place: Place, copies: Copies) -> object:
        if not self.array:
            return Text(self.kind, next(parts))
        array: Any = self.array.build(parts, place, {})
        return Text(self.kind, array.read())

    def adapted(self, entry: object) -> Form | None:
        return self if entry is DEAD or type_of(entry) is self.kind else None


def form_of(alike: Sequence[object], kind: type) -> Form:
    """For strings, be they constants or not. Their paths are closed, so none can be spelled now."""
    are_single = all(
        len(x) == 1 if isinstance(x, str) else type(x) is Text and x.codes.shape == (1,)
        for x in alike
    )
    return _Characters(kind, None if are_single else Ragged(CODE, (None,), False))


def as_text(x: object) -> Text:
    """The characters of any string. Those of a choice are joined, so that no use forks."""
    if isinstance(x, Text):
        return x
    if isinstance(x, str):
        return Text(str, ir.constant(intrinsics.codes_of(x)))
    if isinstance(x, Choice):
        return as_text(control.fork(x, lambda option: Text(str, as_text(option).codes)))
    if not issubclass(type_of(x), str):
        failures.fail(TypeError(f"must be str, not {protocol.type_name(x)}"))
    return as_text(protocol.of(x).spelled())


def codes_of(text: object) -> Array:
    made = Array.of(as_text(text).codes)
    made.read_only = True
    return made


table.NATIVES[f"{intrinsics.__name__}.codes_of"] = codes_of


@table.native(f"{intrinsics.__name__}.text_of")
def text_of(codes: object) -> object:
    value = numbers.as_value(table.call("numpy.asarray", codes, CODE))
    return Text(str, value) if value.const is None else intrinsics.text_of(value.const)


@table.native("builtins.ord")
def ord_(s: object, /) -> object:
    if isinstance(s, StandIn) and issubclass(s.kind, str):
        return protocol.call(writing.code_point, s)
    return failures.attempt(ord, protocol.of(s).sample())


@table.native("builtins.chr")
def chr_(code: object, /) -> object:
    if isinstance(found := protocol.as_dim(code), int):
        return failures.attempt(chr, found)
    return protocol.call(writing.character, numbers.length(found))
