"""Handing the program's values to Python while it runs.

Python gets the caller's own object where the program has one from outside, and a copy of anything
that the program has made, its functions included.
"""

import ast
import collections
import functools
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from loopwise import nests, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.interpreter import source
from loopwise.frontend.interpreter.functions import Closure
from loopwise.frontend.objects import protocol
from loopwise.frontend.objects.foreign import Immutable
from loopwise.frontend.objects.rows import Rows
from loopwise.frontend.trace import containers, failures, state
from loopwise.frontend.trace.forms import Choice
from loopwise.frontend.trace.model import Recipe, StandIn, model, recipe
from loopwise.frontend.trace.state import DEAD, UNBOUND
from loopwise.ir import BOOL, Message, Type, Value
from loopwise.library.held import Held
from loopwise.provenance import Provenance, provenance

_OUTSIDE = "Make the callback outside the compiled function, and pass it what it needs."


def tell(function: Callable[..., object], *args: object) -> None:
    """As `failures.notify`, for arguments that may be objects from outside."""
    for x in nests.leaves(args):
        state.current().captures.guard_identity(x)
    failures.notify(function, *args)


def ask(function: Callable[..., bool], *args: object) -> Value:
    """The answer of a function that changes nothing, each time that an example gets here."""
    sent: list[Value] = []
    make, location = recipe(args, sent), state.current().builder.location
    message = Message(function.__name__, lambda got: [function(*make(iter(got)))], location)
    return ops.foreign(message, sent, [Type(BOOL)], again=message)[0]


class Received(Iterator[Any]):
    """The values for a recipe of `handed`. It notes the copies that are made from them."""

    def __init__(self, values: Sequence[Any]) -> None:
        self._values = iter(values)
        self._copies: list[tuple[object, object]] = []

    def __next__(self) -> Any:
        return next(self._values)

    def watch(self, made: object) -> object:
        copy = made.copy() if isinstance(made, np.ndarray) else made  # It may be the program's.
        self._copies.append((copy, _state(copy)))
        return copy

    def is_changed(self) -> bool:
        return any(_state(copy) != before for copy, before in self._copies)


def _state(x: object) -> object:
    if isinstance(x, np.ndarray):
        return x.shape, x.tobytes()
    parts = nests.contents(list(x) if isinstance(x, collections.deque) else x)
    return parts and (parts.layout, [_item_state(item) for item in parts.items])


def _item_state(x: object) -> object:
    return _state(x) if isinstance(x, np.ndarray | list | dict | set | tuple) else id(x)


def handed(x: object, sent: list[Value]) -> Recipe:
    """As `recipe`. It must be given a `Received`."""
    return recipe(_prepared(x), sent)


def _prepared(x: object) -> object:
    x = containers.usable(x)
    if isinstance(x, Fixed | _Made):
        return x
    if isinstance(x, Choice):
        return Choice([(flag, _prepared(option)) for flag, option in x.possible()])
    if isinstance(x, Held):
        protocol.of(x).refuse("A callback")
    if isinstance(x, Closure):
        return _Defined(x)
    if isinstance(x, types.MethodType):
        return _Made(types.MethodType, (x.__func__, _owner(x.__self__)))
    if isinstance(x, functools.partial):
        return _partial(x)
    if isinstance(x, StandIn | BaseException) or getattr(model(x), "is_imitation", False):
        return _Watched(x)
    if parts := model(x).contents():
        layout = parts.layout
        return _Watched(_Made(lambda *items: layout.build(items), parts.items))
    is_compilers = isinstance(x, types.FunctionType) and provenance(x) is Provenance.COMPILER
    if is_compilers and not state.current().captures.is_outside(x):
        raise UnsupportedError("This function exists only in compiled code.", _OUTSIDE)
    state.current().captures.guard_identity(x)
    return x


def _owner(x: object) -> object:
    """For a method. A captured container is a copy in the program, but its methods may write."""
    for origin in state.current().captures.origins.values():
        if origin.seen_as is x and origin.real is not x:
            state.current().captures.guard_identity(origin.real)
            return Fixed(origin.real)
    return x


def _partial(x: functools.partial[Any]) -> object:
    is_programs = x.func is protocol.call
    is_method_of_constant = isinstance(getattr(x.func, "__self__", None), Immutable)
    args = x.args if is_programs or is_method_of_constant else (x.func, *x.args)
    return _Made(functools.partial, args, x.keywords)


@dataclass
class Fixed(StandIn):
    """A real object that its holder has guarded."""

    real: object

    kind = object

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        real = self.real
        return lambda got: real


@dataclass
class _Watched(StandIn):
    inner: object

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        is_row = isinstance(self.inner, Rows)  # Unbounded, it would give NumPy's numbers.
        make = recipe(self.inner, sent, bounded=is_row)
        return lambda got: got.watch(make(got))  # type: ignore[attr-defined]


class _Made(StandIn):
    """The result of a call that Python makes first."""

    def __init__(
        self,
        make: Callable[..., object],
        args: Sequence[object],
        kwargs: Mapping[str, object] = {},
    ) -> None:
        self.make, self.args, self.kwargs = make, args, kwargs

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        make, args = self.make, [handed(x, sent) for x in self.args]
        kwargs = {name: handed(x, sent) for name, x in self.kwargs.items()}
        return lambda got: make(*[x(got) for x in args], **{k: x(got) for k, x in kwargs.items()})


@dataclass
class _Defined(StandIn):
    """A function that the program defines. Python gets it with its variables as they are now."""

    closure: Closure

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        syntax, outer = self.closure.syntax, self.closure.function
        values = {name: slot.value for name, slot in self.closure.cells}
        assigns = any(type(x) is ast.Nonlocal for node in syntax.body for x in ast.walk(node))
        if assigns or any(x is y for x in values.values() for y in (self.closure, UNBOUND, DEAD)):
            cause = f"The callback `{syntax}` calls itself, or has variables that are not settled."
            raise UnsupportedError(cause, _OUTSIDE)
        code, parts = (
            _code_of(self.closure),
            handed(_Made(_pair, (self.closure.defaults,), values), sent),
        )
        cells = dict(zip(outer.__code__.co_freevars, outer.__closure__ or (), strict=True))
        captures = state.current().captures
        for k, name in enumerate(cells):
            if name in code.co_freevars and name not in values:
                cell = f"{captures.variable(outer)}.__closure__[{k}]"
                captures.guard(f"{cell} is {captures.constant(cells[name])}")

        def make(got: Iterator[Any]) -> object:
            (defaults, named), own = parts(got)
            free = (types.CellType(own[x]) if x in own else cells[x] for x in code.co_freevars)
            function = types.FunctionType(code, outer.__globals__, None, defaults, tuple(free))
            function.__kwdefaults__ = dict(named)
            return function

        return make


def _pair(first: object, /, **rest: object) -> tuple[object, dict[str, object]]:
    return first, rest


def _code_of(closure: Closure) -> types.CodeType:
    """Of several lambdas on one line, it is the outermost that lies within the body."""
    body, name = closure.syntax.body, closure.syntax.name
    for code in source.nested(closure.function.__code__):
        if code.co_name == name and (spans := source.spans_of(code)) and source.holds(body, spans):
            return code
    raise UnsupportedError(f"`{name}` cannot be handed to Python.", _OUTSIDE)
