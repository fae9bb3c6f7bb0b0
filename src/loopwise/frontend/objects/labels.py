"""Arrays of strings or of enum members, as arguments and as stacked results.

Compiled code has an array of integers. If the items are known to be among a few constants, each is
one integer. Otherwise a last axis holds its code points, padded with zeros as in NumPy's strings.
"""

from __future__ import annotations

import enum
import functools
from typing import Any, NamedTuple, NoReturn

import numpy as np

from loopwise import ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.guards.captures import Access
from loopwise.frontend.objects import numbers, protocol, strings
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.iterators import Cursor, Items
from loopwise.frontend.objects.protocol import Object
from loopwise.frontend.objects.strings import CODE, Text
from loopwise.frontend.trace import control, failures, state
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.forms import one_of, options_of
from loopwise.frontend.trace.model import Constructor, Recipe, StandIn, recipe, type_of
from loopwise.ir import INDEX, Dim, Type, Value
from loopwise.nests import Contents
from loopwise.ops import Window, dims

_OBJECT = np.dtype(object)
_END = "\x01"
"""Follows each of Python's own strings, which unlike NumPy's may end in a zero."""
_LEAST_WIDTH = 8
_MOST_FLAGS = 6
"""Of a `Flag` that is made from a run-time integer, since each combination is an option."""


class Coding(NamedTuple):
    """What the integers mean."""

    options: tuple[_Option, ...] = ()
    """They count from 1, so that the zero of a failed example means nothing."""
    dtype: np.dtype[Any] | None = None
    """If None, it is a string as wide as the longest item."""
    has_gaps: bool = False
    """Whether any example may have failed."""

    @property
    def is_terminated(self) -> bool:
        return not self.options and self.dtype is not None and self.dtype.kind != "U"

    def items(self) -> list[object]:
        """For each integer, from zero."""
        if self.dtype is None:
            return [np.str_(""), *(np.str_(x.item) for x in self.options)]
        return [None, *(x.item for x in self.options)]

    def decoded(self, codes: Any) -> Any:
        if self.options:
            found = np.fromiter(self.items(), object)
            if self.dtype is None:
                found[np.bincount(codes.ravel(), minlength=len(found)) == 0] = ""
            return found.astype(self.dtype or str)[codes, ...]
        used = np.flatnonzero(codes.any(axis=(*range(codes.ndim - 1),)))
        width = used[-1] + 1 if len(used) else 1
        found = np.ascontiguousarray(codes[..., :width]).view(f"U{width}")[..., 0]
        if self.is_terminated:
            items = [x[:-1] for x in found.ravel().tolist()]
            return np.array(items, self.dtype).reshape(found.shape)
        return found.astype(self.dtype or found.dtype, copy=False)


class _Option(NamedTuple):
    """Members of two enums may be equal, as integers or strings."""

    kind: type
    item: Any


class Labels(StandIn, Object):
    kind = np.ndarray
    rewrite = "Take its items one at a time, or work on it outside the compiled function."

    def __init__(self, coding: Coding, codes: Array) -> None:
        self.coding = coding
        self.codes = codes

    @property
    def shape(self) -> ir.Shape:
        return self.codes.dims if self.coding.options else self.codes.dims[:-1]

    def item(self, codes: object) -> object:
        """For a part of the codes."""
        coding = self.coding
        if len(numbers.shape_of(codes)) > (not coding.options):
            assert isinstance(codes, Array)
            return Labels(coding, codes)
        value = numbers.as_value(codes)
        if coding.options:
            each = [(ops.equal(value, k), x) for k, x in enumerate(coding.items())]
            return one_of(each if coding.has_gaps else each[1:])
        ends = ops.add(ops.iota(value.shape[0]), 0 if coding.is_terminated else 1)
        ends = ops.select(ops.equal(value, 0), 0, ends)
        end = ops.reduce(ends, ops.as_value(0), ops.maximum, 1)
        length = dims.minimum(dims.maximum(end, 0), value.shape[0])
        kind = str if coding.is_terminated else np.str_
        return Text(kind, ops.view(value, Window.whole((length,))))

    def getattr(self, name: str) -> object:
        known = {
            "shape": numbers.as_tuple(self.shape),
            "ndim": len(self.shape),
            "size": numbers.length(dims.product(self.shape)),
        }
        return known[name] if name in known else super().getattr(name)

    def refuse(self, what: str) -> NoReturn:
        cause = f"{what} cannot be compiled for an array of strings or of enum members."
        raise UnsupportedError(cause, self.rewrite)

    def known_length(self) -> Dim | None:
        return self.shape[0] if self.shape else None

    def getitem(self, key: object) -> object:
        parts = key if isinstance(key, tuple) else (key,)
        are_plain = all(isinstance(x, slice) or numbers.is_number(x) for x in parts)
        is_array = len(parts) == 1 and isinstance(key, Array) and key.ndim == 1
        if len(parts) > len(self.shape) or not (are_plain or is_array):
            self.refuse("This index")
        return self.item(protocol.item(self.codes, key))

    def iterate(self) -> object:
        return Cursor(Items(self.length(), lambda k: self.item(self.codes.row(k))))

    def contains(self, item: object) -> Test:
        return super().contains(item) if len(self.shape) == 1 else self.refuse("`in`")

    def truth(self) -> Test:
        self.refuse("A test of truth")

    def array_like(self) -> object:
        self.refuse("A function of NumPy")

    def contents(self) -> Contents:
        return Contents(Constructor(Labels, self.coding), (self.codes,))

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        make, coding = recipe(self.codes, sent, bounded=bounded), self.coding
        return lambda got: coding.decoded(np.asarray(make(got)))


# Results


def is_label(x: object) -> bool:
    return all(isinstance(y, enum.Enum) or protocol.is_string(y) for _, y in options_of(x))


def can_encode(x: object) -> bool:
    """Whether `x` is a string or an enum member on every path, or is an array of such.

    An array of members holds objects, so it can also hold None.
    """
    options = [y for _, y in options_of(x)]
    if any(isinstance(y, enum.Enum) for y in options):
        options = [y for y in options if y is not None]
    return all(isinstance(y, Labels) or is_label(y) for y in options)


def encoded(x: object) -> tuple[Value, Coding]:
    """One example's row of the codes."""
    options = options_of(x)
    if len(options) == 1 and isinstance(whole := options[0][1], Labels):
        return whole.codes.read(), whole.coding
    is_text = all(type_of(y) in (str, np.str_) for _, y in options)
    if not any(isinstance(y, StandIn) for _, y in options):
        code = ops.as_value(0)
        for k, (flag, _) in enumerate(options, 1):
            code = ops.select(flag, k, code)
        return code, Coding(_options([y for _, y in options]), None if is_text else _OBJECT)
    if not is_text:
        raise UnsupportedError(
            "The result is a string that the example makes, or something else, depending on the "
            "data, so results cannot be stacked.",
            "Return a string on every path.",
        )
    codes = strings.as_text(x).within_limit()
    blank = ops.zeros(Type(CODE, (max(1, ops.as_value(codes.shape[0]).bounds[1]),)))
    return ops.update(blank, Window.whole(codes.shape), codes), Coding()


def _options(items: list[Any]) -> tuple[_Option, ...]:
    return tuple(_Option(type(x), x) for x in items)


# Arguments


def capture(x: Any, access: Access) -> Labels | None:
    """For an array from outside, if it holds strings, or enum members and None."""
    if x.dtype.kind == "U":
        convert, coding = _code_points, Coding((), x.dtype)
    elif all(type(y) is str for y in x.flat):
        convert, coding = _terminated, Coding((), x.dtype)
    elif members := _members(x):
        positions = {id(member): k for k, member in enumerate(members, 1)}
        convert = functools.partial(_positions, positions)
        coding = Coding(_options(members), _OBJECT)
    else:
        return None
    access.by_type(x)
    access.guard("{x}.dtype == {}", x.dtype)
    captures, converted = access.captures, convert(x)
    captures.constant(coding)  # So that the members live as long as their ids are compared.
    codes = captures.bring(
        captures.constant(convert), f"({access.variable})", converted, access.name, varies=True
    )
    assert isinstance(codes, Array)
    if not coding.options:
        state.current().memo(strings.Room).admit(converted.shape[-1])
    return Labels(coding, codes)


def _members(x: Any) -> list[object]:
    """All of each class, and those combinations of flags that are present."""
    present = {id(y): y for y in x.flat}
    kinds = dict.fromkeys(type(y) for y in present.values() if y is not None)
    if not kinds or not all(issubclass(kind, enum.Enum) for kind in kinds):
        return []
    return [*({id(y): y for kind in kinds for y in kind} | present).values()]


def _positions(positions: dict[int, int], x: Any) -> Any:
    return np.fromiter(map(positions.__getitem__, map(id, x.flat)), INDEX).reshape(x.shape)


def _code_points(x: Any) -> Any:
    dtype = f"U{max(x.dtype.itemsize // CODE.itemsize, 1)}"
    return np.asarray(x, dtype, order="C")[..., None].view(CODE)


def _terminated(x: Any) -> Any:
    """The width is a power of two, so that few batches compile anew."""
    items = x.ravel().tolist()
    if not {str}.issuperset(map(type, items)):
        raise TypeError
    width = max(1 << max(map(len, items), default=0).bit_length(), _LEAST_WIDTH)
    return _code_points(np.array([y + _END for y in items], f"U{width}").reshape(x.shape))


# Members


@control.forks
def member(kind: Any, value: object) -> object:
    """`kind(value)`, for an enum."""
    if protocol.is_concrete(value):
        return failures.attempt(kind, value)
    known = [*kind.__members__.values()]
    is_complete = kind._missing_.__func__ is vars(enum.Enum)["_missing_"].__func__
    if issubclass(kind, enum.Flag) and len(kind) <= _MOST_FLAGS and type_of(value) is int:
        for flag in kind:
            known += [flag | other for other in dict.fromkeys((kind(0), *known))]
        known.append(kind(0))
    options = [(control.as_flag(protocol.equal(x._value_, value)), x) for x in dict.fromkeys(known)]
    is_found = control.any_of(flag for flag, _ in options)
    if is_complete:
        failures.require(is_found, failures.as_python(kind), value)
    else:
        cause = f"This value is no member's, and `{kind.__name__}._missing_` cannot be compiled."
        failures.require(is_found, lambda: UnsupportedError(cause, "Test for such values first."))
    return one_of(control.possible(options))
