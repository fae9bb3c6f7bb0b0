"""The plain function's stack, for what reports the line that it was called from."""

import inspect
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from loopwise.errors import Location, UnsupportedError
from loopwise.frontend.interpreter.frames import Frame
from loopwise.frontend.trace import recursion, state
from loopwise.frontend.trace.model import Recipe, StandIn, recipe
from loopwise.ir import Value
from loopwise.provenance import of_module


class Place(NamedTuple):
    file: str
    line: int
    function: str
    namespace: dict[str, Any]


class _Namespaces(dict[str, dict[str, Any]]):
    """By file. A notebook's cells have no module that names them."""

    def __missing__(self, file: str) -> dict[str, Any]:
        modules = (getattr(x, "__dict__", {}) for x in list(sys.modules.values()))
        found = next((x for x in modules if x.get("__file__") == file), None)
        return self.setdefault(file, found or vars(sys.modules["__main__"]))


class Stack(NamedTuple):
    """The calls in compiled code, which go on with those that led to it."""

    location: Location | None
    namespaces: _Namespaces

    def places(self) -> Iterator[Place]:
        """Innermost first."""
        location = self.location
        while location:
            yield Place(*location[:3], self.namespaces[location.file])
            location = location.caller
        frame = inspect.currentframe()
        while frame:
            name, code = frame.f_globals.get("__name__"), frame.f_code
            if name and not of_module(name).is_ours:
                yield Place(code.co_filename, frame.f_lineno, code.co_name, frame.f_globals)
            frame = frame.f_back


class Here(StandIn):
    """Stands for the `Stack` at this point. In a shared function, that depends on the call."""

    kind = Stack

    def __init__(self) -> None:
        trace = state.current()
        namespaces = trace.memo(_Namespaces)
        for scope in trace.scopes:
            if isinstance(scope, Frame):
                namespaces[scope.function.__code__.co_filename] = scope.function.__globals__
        self.stack = Stack(trace.builder.location, namespaces)
        self.is_whole = trace.calls is trace.all_calls

    def require(self, level: int) -> None:
        """Refuse a stack level that reaches the calls of a recursion, which are not kept."""
        entered, location = recursion.innermost_call(), self.stack.location
        for _ in range(level - 1) if entered else ():
            if not (location := location and location.caller) or location == entered:
                raise UnsupportedError(
                    "This `stacklevel` reaches the caller of a function that recurses to a depth "
                    "that depends on the data.",
                    "Use stacklevel=1.",
                )

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        trace, (line, namespaces) = state.current(), self.stack
        number, calls = recipe(0 if self.is_whole else trace.calls.number, sent), trace.all_calls
        return lambda got: Stack(Location.under(line, calls.chain(number(got))), namespaces)
