"""Exceptions as values of the program.

One of the user's own classes is an instance like any other. Any other is made by Python, and only
when it leaves the compiled code.
"""

from __future__ import annotations

import contextlib
from typing import NoReturn

from loopwise import nests
from loopwise.errors import UnsupportedError
from loopwise.frontend.objects import instances, protocol, table, text
from loopwise.frontend.objects.foreign import Opaque
from loopwise.frontend.objects.instances import Instance
from loopwise.frontend.objects.protocol import Object
from loopwise.frontend.trace import containers, control, state
from loopwise.frontend.trace.failures import Failure
from loopwise.frontend.trace.model import Constructor, Recipe, StandIn, recipe
from loopwise.ir import Value
from loopwise.nests import Contents
from loopwise.provenance import Provenance, provenance

_KEPT = {"args": ".args", "__cause__": ".cause"}
"""Python lets these hold only real objects, so an instance has them under other names."""


class Error(StandIn, Object):
    """`made` gives the exception itself. It is a `Failure`, or a deferred call of the class."""

    def __init__(self, kind: type, made: object, cause: object = None) -> None:
        self._kind = kind
        self.made = made
        self.cause = cause

    @property
    def kind(self) -> type:
        return self._kind

    def contents(self) -> Contents:
        return Contents(Constructor(Error, self.kind), (self.made, self.cause))

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        make = recipe((self.made, self.cause), sent, bounded=bounded)
        return lambda got: _with_cause(*make(got))

    def getattr(self, name: str) -> object:
        attributes = {"__class__": self.kind, "__cause__": self.cause}
        if name == "args" and self.kind.__module__ == "builtins":
            return control.forks(self._args)(self.made)
        if name == "with_traceback":
            return lambda _: self
        return attributes[name] if name in attributes else super().getattr(name)

    def _args(self, made: object) -> object:
        is_as_given = isinstance(made, text.Deferred) and not issubclass(self.kind, OSError)
        return made.args if is_as_given else self.refuse("The attribute `args`")  # type: ignore[attr-defined]

    def miss(self, name: str) -> NoReturn:
        """Its `__init__` may give it one."""
        self.refuse(f"The attribute `{name}`")

    def specialize(self, what: str) -> object:
        return protocol.specialize(self.made, what)


def _with_cause(error: BaseException, cause: BaseException | None) -> BaseException:
    error.__cause__ = error.__cause__ if cause is None else cause
    return error


class BuiltinError(Opaque):
    """A real one, or the built-in part of an instance of the user's class."""

    def getattr(self, name: str) -> object:
        x = self.subject
        if name == "with_traceback":
            return lambda _: x
        if not containers.container(x):
            return super().getattr(name)
        if name == "__init__":
            return lambda *args: _keep(x, "args", args)
        if name in _KEPT:
            return vars(x).get(_KEPT[name])
        self.refuse(f"The attribute `{name}`")

    def binary(self, name: str, other: object, reflected: bool) -> object:
        return NotImplemented


def _keep(error: object, name: str, value: object) -> None:
    containers.about_to_change(error)
    vars(error)[_KEPT[name]] = value


class UserError(Instance):
    def setattr(self, name: str, value: object) -> None:
        if name in _KEPT:
            return _keep(self.subject, name, value)
        super().setattr(name, value)

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        make = super().recipe(sent, bounded=bounded)
        return lambda got: _restored(make(got))


def _restored(error: BaseException) -> BaseException:
    for name, kept in _KEPT.items():
        if kept in vars(error):
            setattr(error, name, vars(error).pop(kept))
    return error


@table.native(instances.EXCEPTION)
def construct(kind: type[BaseException], /, *args: object, **kwargs: object) -> object:
    """If the user's `__init__` cannot be compiled, Python runs it when the exception leaves."""
    if provenance(kind) is Provenance.USER and nests.is_plain_class(kind):
        with contextlib.suppress(UnsupportedError), state.current().tentatively():
            error = containers.track(kind.__new__(kind))
            _keep(error, "args", args)
            if method := UserError(error).special("__init__"):
                protocol.call(method, *args, **kwargs)
            return error
    if kind is OSError and len(args) > 1:  # Its number chooses a subclass.
        kind = type(OSError(protocol.specialize(args[0], "The number of an OSError"), ""))
    return Error(kind, text.defer(kind, *args, **kwargs))


def adopt(error: object) -> object:
    """What was caught, as the program sees it."""
    return Error(error.kind, error) if isinstance(error, Failure) else error


def caused(error: object, cause: object) -> object:
    """For `raise error from cause`."""
    if isinstance(error, Error):
        return Error(error.kind, error.made, cause)
    protocol.set_attribute(error, "__cause__", cause)
    return error
