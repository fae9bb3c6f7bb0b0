"""Strings whose characters are known only at run time, and arrays of strings or of enum members.

A string that is one of a few constants needs none of this: it is a `Choice`. Any other is an array
of code points, on which `library/python/strings.py` has the methods.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from loopwise import ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import limits
from loopwise.frontend.guards.captures import Access
from loopwise.frontend.objects import growing, numbers, protocol, table
from loopwise.frontend.objects.arrays import POOLED, Array, Ragged
from loopwise.frontend.objects.iterators import Cursor, Items
from loopwise.frontend.objects.protocol import Object
from loopwise.frontend.trace import control, failures, sizes
from loopwise.frontend.trace.aliases import Marks
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.forms import one_of, options_of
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
from loopwise.ir import INDEX, Dim, DType, Type, Value
from loopwise.library import intrinsics
from loopwise.nests import Contents
from loopwise.ops import Window, dims

CODE: DType = np.dtype(np.int32)


class Text(StandIn, Object):
    rewrite = "Work on the numbers that it stands for, or compute it outside the function."

    def __init__(self, kind: type, codes: Value) -> None:
        self._kind = kind
        self.codes = codes

    @property
    def kind(self) -> type:
        return self._kind

    def _call(self, method: str, /, *args: object, **kwargs: object) -> object:
        if not table.is_known(f"builtins.str.{method}"):
            self.refuse(f"`{method}`, on characters that depend on the data,")
        return table.call(f"builtins.str.{method}", *args, **kwargs)

    def getattr(self, name: str) -> object:
        return functools.partial(self._call, name, self) if self.defines(name) else self.miss(name)

    def known_length(self) -> Dim:
        return sizes.known(self.codes.shape[0])

    def at(self, position: Dim) -> Text:
        return Text(str, ops.view(self.codes, Window.block((position,), (1,))))

    def getitem(self, key: object) -> object:
        if isinstance(key, slice):
            return text_of(protocol.item(Array.of(self.codes), key))
        return self.at(growing.position(key, self.known_length(), "string"))

    def iterate(self) -> object:
        return Cursor(Items(self.known_length(), self.at))

    def contains(self, item: object) -> Test:
        return protocol.truth(self._call("__contains__", self, item))

    def binary(self, name: str, other: object, reflected: bool) -> object:
        if name == "mul" and numbers.is_number(other):
            return self._call("__mul__", self, other)
        if name == "mod" and not reflected:
            self.refuse("`%`")
        if not issubclass(type_of(other), str) or name not in (*protocol.MIRRORED, "add"):
            return NotImplemented
        return self._call(f"__{name}__", *((other, self) if reflected else (self, other)))

    def identical(self, other: object) -> Test | None:
        return self.refuse("`is`") if issubclass(type_of(other), str) else None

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
        is_fixed = self.codes.shape == (1,)
        return (
            self
            if is_fixed
            else _Pooled(self.kind, table.call(POOLED, Array.of(self.codes), Marks()))
        )

    def reduce(self) -> Reduction:
        return Reduction(Text, (self.kind, self.codes))

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        codes, kind = self.codes, self.kind
        if bounded:
            codes = ops.view(codes, Window.whole((self.length_within_limit(),)))
        make = recipe(Array.of(codes), sent, bounded=bounded)
        return lambda got: kind(intrinsics.text_of(make(got)))

    def length_within_limit(self) -> Dim:
        length = self.known_length()
        failures.require(ops.less_equal(ops.as_value(length), limits.CHARACTERS), _too_long)
        return dims.minimum(length, limits.CHARACTERS)


def _too_long() -> UnsupportedError:
    return UnsupportedError(
        f"A string that an example makes, and then returns, prints or raises, can have at most "
        f"{limits.CHARACTERS} characters.",
        "Give a slice of it.",
    )


class _Pooled(Text):
    """One that a growing container holds. Its characters are in a pool."""

    def __init__(self, kind: type, array: Array) -> None:
        self._kind = kind
        self.array = array

    codes = property(lambda self: self.array.read())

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
    """For strings, be they constants or not."""
    lengths = {len(x) if isinstance(x, str) else as_text(x).codes.shape[0] for x in alike}
    return _Characters(kind, None if lengths == {1} else Ragged(CODE, (None,), False))


def as_text(x: object) -> Text:
    if isinstance(x, Text):
        return x
    if isinstance(x, str):
        return Text(str, ir.constant(intrinsics.codes_of(x)))
    if not issubclass(type_of(x), str):
        failures.fail(TypeError(f"must be str, not {protocol.type_name(x)}"))
    return as_text(protocol.of(x).spelled())


@table.native(f"{intrinsics.__name__}.codes_of")
def codes_of(text: object) -> Array:
    made = Array.of(as_text(text).codes)
    made.read_only = True
    return made


@table.native(f"{intrinsics.__name__}.text_of")
def text_of(codes: object) -> object:
    value = numbers.as_value(table.call("numpy.asarray", codes, CODE))
    return Text(str, value) if value.const is None else intrinsics.text_of(value.const)


# Arrays of them


class Labels(StandIn, Object):
    """An array of strings, or of enum members."""

    kind = np.ndarray
    rewrite = "Take its items one at a time, or work on it outside the compiled function."

    def __init__(self, codes: Array, options: tuple[object, ...] | None) -> None:
        self.codes = codes
        self.options = options
        """What each code stands for. If None, the last axis holds code points, padded with zeros."""

    @property
    def shape(self) -> ir.Shape:
        return self.codes.dims[:-1] if self.options is None else self.codes.dims

    def item(self, codes: object) -> object:
        """For a part of the codes."""
        if len(numbers.shape_of(codes)) > (self.options is None):
            assert isinstance(codes, Array)
            return Labels(codes, self.options)
        value = numbers.as_value(codes)
        if self.options is not None:
            return one_of([(ops.equal(value, k), x) for k, x in enumerate(self.options)])
        ends = ops.select(ops.equal(value, 0), 0, ops.add(ops.iota(value.shape[0]), 1))
        length = ops.reduce(ends, ops.as_value(0), ops.maximum, 1)
        length = dims.minimum(dims.maximum(length, 0), value.shape[0])
        return Text(np.str_, ops.view(value, Window.whole((length,))))

    def getattr(self, name: str) -> object:
        known = {"shape": numbers.as_tuple(self.shape), "ndim": len(self.shape)}
        return known[name] if name in known else super().getattr(name)

    def known_length(self) -> Dim | None:
        return self.shape[0] if self.shape else None

    def getitem(self, key: object) -> object:
        parts = key if isinstance(key, tuple) else (key,)
        if len(parts) > len(self.shape) or any(x is None or x is ... for x in parts):
            self.refuse("This index")
        return self.item(protocol.item(self.codes, key))

    def iterate(self) -> object:
        return Cursor(Items(self.length(), lambda k: self.item(self.codes.row(k))))

    def truth(self) -> Test:
        self.refuse("A test of truth")

    def contents(self) -> Contents:
        return Contents(Constructor(_labels, self.options), (self.codes,))  # type: ignore[arg-type]

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        make, options = recipe(self.codes, sent, bounded=bounded), self.options
        return lambda got: _decoded(make(got), options)


def _labels(options: tuple[object, ...] | None, codes: Array) -> Labels:
    return Labels(codes, options)


def _decoded(codes: Any, options: tuple[object, ...] | None) -> Any:
    if options is None:
        width = max(len(np.trim_zeros(codes.any(axis=(*range(codes.ndim - 1),)), "b")), 1)
        return np.ascontiguousarray(codes[..., :width]).view(f"U{width}")[..., 0]
    is_text = all(type(x) in (str, np.str_) for x in options)
    return np.array(options, str if is_text else object)[codes]


def is_label(x: object) -> bool:
    return not numbers.is_numeric(x) and issubclass(type_of(x), str | enum.Enum)


def encoded(x: object) -> tuple[Value, tuple[object, ...] | None]:
    """The codes and the options, for one example's string or enum member, or a choice of such."""
    if isinstance(x, Labels):
        return x.codes.read(), x.options
    options = options_of(x)
    if not any(isinstance(option, StandIn) for _, option in options):
        code = ops.as_value(0)
        for k, (flag, _) in enumerate(options):
            code = ops.select(flag, k, code)
        return code, tuple(option for _, option in options)
    rooms = (ops.as_value(as_text(option).known_length()).bounds[1] for _, option in options)
    blank = ops.zeros(Type(CODE, (max(1, min(max(rooms), limits.CHARACTERS)),)))

    def padded(option: object) -> Value:
        text = as_text(option)
        window = Window.whole((text.length_within_limit(),))
        return ops.update(blank, window, ops.view(text.codes, window))

    found = control.forks(padded)(x)
    assert isinstance(found, Value)
    return found, None


def capture_array(x: Any, access: Access) -> Labels | None:
    """For an array from outside, if it holds strings, or members of one enum."""
    kind = type(x.flat[0]) if x.size else str
    if x.dtype.kind == "U" or (
        x.dtype == object and issubclass(kind, str) and not issubclass(kind, enum.Enum)
    ):
        convert, options = _code_points, None
    elif x.dtype == object and issubclass(kind, enum.Enum):
        options = (*kind,)
        convert = functools.partial(_positions, {member: k for k, member in enumerate(options)})
    else:
        return None
    try:
        converted = convert(x)
    except (KeyError, TypeError):
        return None
    access.by_type(x)
    captures = access.captures
    codes = captures.bring(
        captures.constant(convert), f"({access.variable})", converted, access.name, varies=True
    )
    assert isinstance(codes, Array)
    return Labels(codes, options)


def _code_points(x: Any) -> Any:
    if x.dtype.kind != "U" and not (x.dtype == object and all(type(y) is str for y in x.flat)):
        raise TypeError
    text = np.asarray(
        x, np.dtype(x.dtype.str).newbyteorder("=") if x.dtype.kind == "U" else str, order="C"
    )
    return text[..., None].view(CODE)


def _positions(members: dict[object, int], x: Any) -> Any:
    return np.array([members[member] for member in x.flat], INDEX).reshape(x.shape)
