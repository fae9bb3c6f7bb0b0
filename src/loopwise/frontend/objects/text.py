"""Strings, and what Python makes from run-time values only when it is printed or raised."""

import functools
import operator
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from loopwise import ir, nests
from loopwise.frontend.objects import (
    growing,
    iterators,
    numbers,
    protocol,
    sequences,
    spelling,
    strings,
    table,
)
from loopwise.frontend.objects.foreign import Immutable
from loopwise.frontend.objects.protocol import Object
from loopwise.frontend.trace import containers, control, failures, sizes, state
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.forms import Choice
from loopwise.frontend.trace.model import (
    Constructor,
    Form,
    Parting,
    Recipe,
    StandIn,
    models,
    recipe,
    type_of,
)
from loopwise.frontend.trace.state import Poison
from loopwise.ir import Dim, Value
from loopwise.nests import Contents


@models(str, np.str_)
class String(Immutable):
    """A constant. With an operand that is not one, it is taken as a `Text`."""

    def getitem(self, key: object) -> object:
        x = self.subject
        if isinstance(key, numbers.Traced) and len(x) <= iterators.UNROLLED_LIST:
            return sequences.pick(x, growing.position(key, len(x), "string"))
        return (
            super().getitem(key) if protocol.is_concrete(key) else strings.as_text(x).getitem(key)
        )

    def iterate(self) -> object:
        is_long = len(self.subject) > iterators.LONG_LIST and state.current().is_eager
        state.current().went_general |= is_long
        return strings.as_text(self.subject).iterate() if is_long else super().iterate()

    def contains(self, item: object) -> Test:
        if not protocol.is_concrete(item):
            return strings.as_text(self.subject).contains(item)
        return bool(self.run(operator.contains, self.subject, item))

    def getattr(self, name: str) -> object:
        if name == "join":
            return self.join
        if name == "format":
            return functools.partial(text, self.subject.format)
        if not table.is_known(f"builtins.str.{name}"):
            return super().getattr(name)

        @control.forks
        def method(*args: object, **kwargs: object) -> object:
            on_constants = protocol.is_concrete((args, kwargs))
            owner = Immutable(self.subject) if on_constants else strings.as_text(self.subject)
            return protocol.call(owner.getattr(name), *args, **kwargs)

        return method

    def join(self, items: object) -> object:
        listed = growing.collect(items)
        if isinstance(listed, list):
            return text(self.subject.join, listed)
        return table.call("builtins.str.join", self.subject, listed)

    def binary(self, name: str, other: object, reflected: bool) -> object:
        if name == "mod" and not reflected:
            return text(protocol.real_operator(name), self.subject, other)
        is_repeated = name == "mul" and isinstance(other, numbers.Traced)
        if is_repeated and not isinstance(sizes.specialized(protocol.as_dim(other)), int):
            return strings.as_text(self.subject).binary(name, other, reflected)
        return super().binary(name, other, reflected)

    def ragged_variety(self) -> Hashable:
        return strings.Text, self.kind

    def form(self, alike: Sequence[object], parting: Parting) -> Form:
        return strings.form_of(alike, self.kind)


class Deferred(StandIn, Object):
    """A string or an exception that Python will make from run-time values, if it is needed."""

    makes_text = True

    def __init__(
        self, call: tuple[Callable[..., object], tuple[str, ...], int], *values: object
    ) -> None:
        """`call` has the function, its keywords, and how many `values` come before theirs."""
        self.form_of_call = call
        self.function, names, count = call
        self.args, self.kwargs = values[:count], dict(zip(names, values[count:], strict=True))

    @property
    def kind(self) -> type:
        return self.function if isinstance(self.function, type) else str

    def contents(self) -> Contents:
        layout = Constructor(Deferred, self.form_of_call)
        return Contents(layout, (*self.args, *self.kwargs.values()))

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        function, make = self.function, recipe((self.args, self.kwargs), sent, bounded=bounded)
        return lambda got: (lambda args, kwargs: function(*args, **kwargs))(*make(got))

    def specialize(self, what: str) -> object:
        args, kwargs = protocol.specialize((self.args, self.kwargs), what)
        if not protocol.is_concrete((args, kwargs)):
            super().specialize(what)
        return failures.attempt(self.function, *args, **kwargs)

    def spelled(self) -> strings.Text:
        """The string itself, for an operation that has to look at it. It is made only once."""
        builder = ir.current()
        if (found := builder.recall(self)) is None:
            found = [strings.as_text(self._spell()).codes]
            builder.remember(self, found)
        return strings.Text(str, found[0])

    def _spell(self) -> object:
        function, args = self.function, self.args
        if isinstance(owner := getattr(function, "__self__", None), str):
            function, args = getattr(str, function.__name__), (owner, *args)
        if spell := _SPELLINGS.get(function):
            return spell(*args, **self.kwargs)
        return table.call(f"builtins.str.{function.__name__}", *args, **self.kwargs)

    def predates(self, parting: Parting) -> bool | Poison:
        return self.birth < parting.since

    def identical(self, other: object) -> Test | None:
        return self.refuse("`is`") if self.kind is type_of(other) is str else None

    def ragged_variety(self) -> Hashable:
        return (strings.Text, str) if self.kind is str else self.variety()

    def form(self, alike: Sequence[object], parting: Parting) -> Form:
        return strings.form_of(alike, str)

    def convert(self, kind: type) -> object:
        return self.spelled().convert(kind) if self.kind is str else super().convert(kind)

    def contains(self, item: object) -> Test:
        return self.spelled().contains(item) if self.kind is str else super().contains(item)

    def getattr(self, name: str) -> object:
        if self.kind is str and self.defines(name) and name not in _REWRITING:
            return self.spelled().getattr(name)
        if self.kind is str and self.defines(name):
            return functools.partial(text, getattr(str, name), self)
        return super().getattr(name)

    def binary(self, name: str, other: object, reflected: bool) -> object:
        if self.kind is not str:
            return super().binary(name, other, reflected)
        operands = (other, self) if reflected else (self, other)
        if (name == "add" and issubclass(type_of(other), str)) or (name == "mod" and not reflected):
            return defer(protocol.real_operator(name), *operands)
        is_unlike = name in protocol.MIRRORED and not issubclass(type_of(other), str)
        return NotImplemented if is_unlike else self.spelled().binary(name, other, reflected)

    def length(self) -> Dim:
        return self.spelled().length() if self.kind is str else super().length()

    def getitem(self, key: object) -> object:
        return self.spelled().getitem(key) if self.kind is str else super().getitem(key)

    def iterate(self) -> object:
        return self.spelled().iterate() if self.kind is str else super().iterate()

    def truth(self) -> Test:
        return self.spelled().truth() if self.kind is str else super().truth()


def defer(function: Callable[..., object], *args: object, **kwargs: object) -> Deferred:
    """The call, to be made on the values that the arguments have now."""
    values = map(_snapshot, (*args, *kwargs.values()))
    return Deferred((function, (*kwargs,), len(args)), *values)


def _snapshot(x: object, within: tuple[int, ...] = ()) -> object:
    is_own = nests.is_instance(x) and containers.container(x) and id(x) not in within
    if parts := nests.contents(x) if is_own else nests.nest_contents(x):
        items = [_snapshot(item, (*within, id(x))) for item in parts.items]
        return containers.build(parts.layout, items)
    if isinstance(x, Choice):
        return Choice([(flag, _snapshot(option, within)) for flag, option in x.possible()])
    return x.shallow_copy() if isinstance(x, numbers.Traced) else x


def text(function: Callable[..., object], *args: object, **kwargs: object) -> object:
    """A string: the real one if it can be made now."""
    if protocol.is_concrete((args, kwargs)):
        return failures.attempt(function, *args, **kwargs)
    if all(type(x) is numbers.Scalar or protocol.is_concrete(x) for x in nests.leaves(args)):
        # A format that does not suit the types raises here, even if the string is never used.
        samples = nests.map_leaves(lambda x: protocol.of(x).sample(), args)
        if protocol.is_concrete(kwargs):
            failures.attempt(function, *samples, **kwargs)
    return defer(function, *args, **kwargs)


def joined(*parts: str) -> str:
    return "".join(parts)


def formatted(value: object, conversion: str, spec: str) -> str:
    convert = spelling.CONVERSIONS.get(conversion)
    return format(convert(value) if convert else value, spec)


table.native("builtins.str.maketrans")(functools.partial(Immutable("").run, str.maketrans))

_BASES = {bin: "#b", oct: "#o", hex: "#x"}


def _in_base(function: Callable[[int], str], x: object, /) -> object:
    is_whole = protocol.is_concrete(x) or issubclass(type_of(x), np.integer)
    return text(function, x if is_whole else numbers.length(protocol.as_dim(x)))


for _function in _BASES:
    table.native(f"builtins.{_function.__name__}")(functools.partial(_in_base, _function))

_SPELLINGS: dict[object, Callable[..., object]] = {
    **{f: functools.partial(spelling.converted, f) for f in spelling.CONVERSIONS.values()},
    **{f: functools.partial(spelling.formatted, spec=spec) for f, spec in _BASES.items()},
    format: spelling.formatted,
    formatted: spelling.field,
    joined: spelling.joined,
    operator.add: spelling.joined,
    operator.mod: spelling.by_percent,
    str.format: spelling.by_braces,
}
"""How to get the characters of a deferred call. The library has the other methods of `str`."""
_REWRITING = {
    *("capitalize", "center", "ljust", "lower", "lstrip", "replace", "rjust", "rstrip", "strip"),
    *("title", "upper", "zfill", "format"),
}
"""The methods that give another string, which can wait as well."""
