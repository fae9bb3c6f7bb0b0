"""The objects of other libraries, for which `library/held.py` and its kin have classes."""

import functools
from typing import Any, NoReturn

from loopwise.frontend.guards.captures import Access
from loopwise.frontend.objects import numbers, protocol
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.instances import Instance
from loopwise.frontend.objects.protocol import SYMBOLS, Object, Real
from loopwise.frontend.objects.table import native
from loopwise.frontend.trace import containers, control, failures, state
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.forms import Choice, options_of
from loopwise.frontend.trace.model import Recipe, recipe
from loopwise.interop.held import tabular
from loopwise.ir import Value
from loopwise.library import held
from loopwise.library.held import Held


class Tabular(Real):
    """A table, a column or a date from outside. The program has a `Holder` in its place."""

    rewrite = "Keep it in a variable, a list or a tuple, and not in a set or as a key."

    def binary(self, name: str, other: object, reflected: bool) -> object:
        """The keys of a captured set or dict stay as they are."""
        if isinstance(other, Held):
            return protocol.of(other).binary(name, self.subject, not reflected)
        return super().binary(name, other, reflected)

    def capture(self, access: Access) -> object:
        return access.converted(tabular, self.subject)


class _Original(Real):
    """The object as its own library has it, so that all that it can do is refused."""

    @property
    def rewrite(self) -> str:  # type: ignore[override]
        return str(self.subject._rewrite)

    @property
    def kind(self) -> type:
        original: type = self.subject.original
        return original

    def lack(self, what: str, methods: str, error: str) -> NoReturn:
        self.refuse(what)

    def refuse(self, what: str) -> NoReturn:
        held.refuse_named(what, self.kind.__name__, self.rewrite)

    def miss(self, name: str) -> NoReturn:
        failures.fail(AttributeError(f"'{self.kind.__name__}' object has no attribute '{name}'"))

    def binary(self, name: str, other: object, reflected: bool) -> NoReturn:
        self.refuse(f"`{SYMBOLS[name]}`" if name in SYMBOLS else "A comparison")


class Holder(Instance):
    @functools.cached_property
    def base(self) -> Object:
        return _Original(self.subject)

    def refuse(self, what: str) -> NoReturn:
        self.base.refuse(what)

    def _is_item(self, name: str) -> bool:
        x = self.subject
        is_hidden = self.base.defines(name) and not getattr(x, "_fields_come_first", False)
        return not is_hidden and protocol.call(x._has, name) is True

    def getattr(self, name: str) -> object:
        x = self.subject
        if name.startswith("_") and (name in vars(x) or self.defines(name)):
            return super().getattr(name)
        if self._is_item(name):
            return protocol.call(x._attribute, name)
        if self.base.defines(name) and self.defines(name):
            return super().getattr(name)
        if self.base.defines(name) and x._delegates:
            return protocol.attribute(protocol.call(x._plain), name)
        if self.base.defines(name) or not x._lists_its_items:
            return self.base.getattr(name)
        self.base.miss(name)

    def hasattr(self, name: str) -> Test:
        return self.base.hasattr(name) or self._is_item(name)

    def setattr(self, name: str, value: object) -> None:
        self.base.setattr(name, value)

    def unary(self, name: str) -> object:
        if self.subject._delegates:
            return protocol.unary(name, protocol.call(self.subject._plain))
        return super().unary(name)

    def binary(self, name: str, other: object, reflected: bool) -> object:
        if self.subject._delegates:
            operands = protocol.call(self.subject._plain), other
            return protocol.binary(name, *operands[:: -1 if reflected else 1])
        if isinstance(protocol.of(other), Tabular) and not hasattr(other, "__len__"):
            other = containers.track(tabular(other, "A key"))
        return super().binary(name, other, reflected)

    def identical(self, other: object) -> Test | None:
        """All NaTs of pandas are one object."""
        if isinstance(other, Held) and other.original.__name__ == "NaTType":
            return protocol.truth(protocol.call(self.subject._is_nat))
        is_time = self.subject._is_time and not isinstance(other, Held)
        return False if is_time else None

    def array_like(self) -> object:
        if isinstance(found := protocol.call(self.subject._array), Held):
            self.refuse("Making an array of dates or durations from several")
        return found

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        """Results are NumPy's arrays and scalars."""
        x = self.subject
        if not x._is_time:
            if bounded:
                self.refuse("Printing")
            return recipe(protocol.call(x._array), sent, bounded=False)
        from loopwise.interop import times

        x = x if hasattr(x, "_ticks") else protocol.call(x._array)
        make, kind = recipe(x._ticks, sent, bounded=bounded), type(x)
        real = times.to_original if bounded else times.to_numpy
        return lambda got: real(kind, make(got))


def as_result(x: object) -> object:
    """With arrays for what is held. Dates stay so, as NumPy's, in the finest unit of any path."""
    if not any(isinstance(y, Held) for _, y in options_of(x)):
        return x
    x = control.forks(lambda y: protocol.call(y._array) if isinstance(y, Held) else y)(
        containers.usable(x, "The result")
    )
    each: list[Any] = [y for _, y in options_of(x)]
    if not (isinstance(x, Choice) and all(isinstance(y, Held) for y in each)):
        return x
    from loopwise.library.times import arrays

    return control.fork(x, lambda y: protocol.call(arrays.as_finest, y, tuple(map(type, each))))


def is_one_time(x: object) -> bool:
    """Whether it is a single date or duration."""
    ticks = getattr(x, "_ticks", 0) if isinstance(x, Held) and x._is_time else None
    return numbers.is_number(ticks)


def as_variable(x: object) -> object:
    return protocol.call(x._variable) if isinstance(x, Held) else x


# What a table has outside


def _asking(store: object, method: str, args: tuple[object, ...]) -> tuple[str, Any]:
    """The call in the fetcher, after the store's name, and what it gives now."""
    captures = state.current().captures
    spelled = (captures.variable(x) if captures.is_outside(x) else repr(x) for x in args)
    return f".{method}({', '.join(spelled)})", _answer(store, method, args)


def _answer(store: object, method: str, args: tuple[object, ...]) -> Any:
    answers = state.current().memo(_Answers)
    if (store, method, args) not in answers:
        answers[store, method, args] = getattr(store, method)(*args)
    return answers[store, method, args]


class _Answers(dict[object, Any]):
    """So that a translation converts each column once."""


@native(f"{held.__name__}.fetched")
def fetched(store: object, method: str, /, *args: object) -> object:
    access, value = _asking(store, method, args)
    return state.current().captures.read(store, access, value, "A table's column", varies=True)


@native(f"{held.__name__}.known")
def known(store: object, method: str, /, *args: object) -> object:
    captures, (access, value) = state.current().captures, _asking(store, method, args)
    if (store, access) not in (guarded := state.current().memo(_Answers)):
        guarded[store, access] = True
        captures.guard(f"{captures.variable(store)}{access} == {captures.constant(value)}")
    return value


@native(f"{held.__name__}.is_known_equal")
def is_known_equal(a: object, b: object) -> bool:
    are_arrays = isinstance(a, Array) and isinstance(b, Array)
    return a is b or (are_arrays and a.read(as_is=True) is b.read(as_is=True))  # type: ignore[attr-defined]
