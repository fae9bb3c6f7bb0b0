"""Strings, and what Python makes from run-time values only when it is printed or raised."""

import functools
import operator
from collections.abc import Callable

from loopwise import nests
from loopwise.errors import UnsupportedError
from loopwise.frontend.objects import growing, iterators, numbers, protocol, sequences
from loopwise.frontend.objects.foreign import Immutable
from loopwise.frontend.objects.protocol import Object
from loopwise.frontend.trace import containers, failures
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.forms import Choice
from loopwise.frontend.trace.model import Constructor, Recipe, StandIn, models, recipe, type_of
from loopwise.ir import Dim, Value
from loopwise.nests import Contents


@models(str)
class String(Immutable):
    def getitem(self, key: object) -> object:
        if isinstance(key, numbers.Traced):
            return sequences.pick(self.subject, growing.position(key, len(self.subject), "string"))
        return super().getitem(key)

    def contains(self, item: object) -> Test:
        return bool(self.run(operator.contains, self.subject, item))

    def getattr(self, name: str) -> object:
        if name == "join":
            return lambda items: text(self.subject.join, iterators.as_list(items))
        if name == "format":
            return functools.partial(text, self.subject.format)
        return super().getattr(name)

    def binary(self, name: str, other: object, reflected: bool) -> object:
        if name == "mod" and not reflected:
            return text(protocol.real_operator(name), self.subject, other)
        return super().binary(name, other, reflected)


class Deferred(StandIn, Object):
    """A string or an exception that Python will make from run-time values, if it is needed."""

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

    def now(self) -> Object:
        """The string itself, for an operation that has to look at it."""
        try:
            return protocol.of(self.specialize(""))
        except UnsupportedError:
            raise UnsupportedError(
                "A string made from run-time values can only be printed or raised.",
                "Compute with numbers instead.",
            ) from None

    def getattr(self, name: str) -> object:
        if self.kind is str and self.defines(name):
            return functools.partial(text, getattr(str, name), self)
        return super().getattr(name)

    def binary(self, name: str, other: object, reflected: bool) -> object:
        if self.kind is not str:
            return super().binary(name, other, reflected)
        operands = (other, self) if reflected else (self, other)
        if (name == "add" and type_of(other) is str) or (name == "mod" and not reflected):
            return defer(protocol.real_operator(name), *operands)
        is_unlike = name in protocol.MIRRORED and type_of(other) is not str
        return NotImplemented if is_unlike else self.now().binary(name, other, reflected)

    def length(self) -> Dim:
        return self.now().length() if self.kind is str else super().length()

    def getitem(self, key: object) -> object:
        return self.now().getitem(key) if self.kind is str else super().getitem(key)

    def iterate(self) -> object:
        return self.now().iterate() if self.kind is str else super().iterate()

    def truth(self) -> Test:
        return self.now().truth() if self.kind is str else super().truth()


def defer(function: Callable[..., object], *args: object, **kwargs: object) -> Deferred:
    """The call, to be made on the values that the arguments have now."""
    values = map(_snapshot, (*args, *kwargs.values()))
    return Deferred((function, (*kwargs,), len(args)), *values)


def _snapshot(x: object) -> object:
    if parts := nests.nest_contents(x):
        return containers.build(parts.layout, [*map(_snapshot, parts.items)])
    if isinstance(x, Choice):
        return Choice([(flag, _snapshot(option)) for flag, option in x.possible()])
    return x.shallow_copy() if isinstance(x, numbers.Traced) else x


def text(function: Callable[..., object], *args: object, **kwargs: object) -> object:
    """A string: the real one if it can be made now."""
    if protocol.is_concrete((args, kwargs)):
        return failures.attempt(function, *args, **kwargs)
    return defer(function, *args, **kwargs)
