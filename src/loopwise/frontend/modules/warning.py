"""`warnings.warn`, and the filters that a function sets for itself.

Each call of the compiled function guards what the filters would do with each of its warnings. So
one that they ignore leaves no code, and one that they turn into an error is an ordinary failure.
Any other is handed to Python, which has the last word.
"""

import contextlib
import itertools
import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

from loopwise.errors import UnsupportedError
from loopwise.frontend.interpreter.exceptions import Manager
from loopwise.frontend.modules.stacks import Here, Place, Stack
from loopwise.frontend.objects import protocol
from loopwise.frontend.objects.table import native
from loopwise.frontend.staging import handover
from loopwise.frontend.trace import control, failures, recursion, state
from loopwise.frontend.trace.model import type_of
from loopwise.ir import Region

Filter: TypeAlias = tuple[str, re.Pattern[str] | None, type, re.Pattern[str] | str | None, int]
"""As in `warnings.filters`: an action, for a text, a category, a module and a line."""

_ACTIONS = "error", "ignore", "always", "default", "module", "once"
_NOWHERE = Place("sys", 1, "", {"__name__": "sys"})


class _Warning(NamedTuple):
    """What is known of a warning when compiling."""

    category: type[Warning]
    level: int
    own_filters: tuple[Filter, ...]

    def place(self, stack: Stack) -> Place:
        return next(itertools.islice(stack.places(), max(self.level - 1, 0), None), _NOWHERE)

    def actions(self, text: str | None, stack: Stack | None) -> set[str]:
        """Those that the filters may take. What is None is not known."""
        found, place = set[str](), stack and self.place(stack)
        for action, message, category, module, line in self._filters():
            if issubclass(self.category, category):
                tests = (
                    _matches(message, text),
                    _matches(module, place and _module(place)),
                    not line or (place and place.line == line),
                )
                if False not in tests:
                    found.add(action)
                if all(tests):
                    return found
        return found | {vars(warnings)["defaultaction"]}

    def _filters(self) -> Iterator[Any]:
        return itertools.chain(self.own_filters, warnings.filters)

    def is_error(self, message: object, stack: Stack) -> bool:
        return self.actions(str(message), stack) == {"error"}

    def warn(self, message: Any, stack: Stack) -> None:
        if not self.own_filters:
            return self._issue(message, self.place(stack))
        with warnings.catch_warnings():
            warnings.filters = [*self._filters()]
            self._issue(message, self.place(stack))

    def _issue(self, message: Any, place: Place) -> None:
        registry = place.namespace.setdefault("__warningregistry__", {})
        warnings.warn_explicit(message, self.category, *place[:2], _module(place), registry)


def _module(place: Place) -> str:
    return str(place.namespace.get("__name__", "<string>"))


def _matches(pattern: re.Pattern[str] | str | None, text: str | None) -> bool | None:
    if pattern is None or text is None:
        return pattern is None or None
    return pattern == text if isinstance(pattern, str) else bool(pattern.match(text))


def _known_text(message: object) -> str | None:
    kind: Any = type_of(message)
    if issubclass(kind, Warning) and kind.__str__ is Warning.__str__:
        with contextlib.suppress(UnsupportedError):
            args = protocol.attribute(message, "args")
            message = args[0] if type(args) is tuple and len(args) == 1 else None
    return message if type(message) is str else None


@native("warnings.warn")
def warn(
    message: object, category: Any = None, stacklevel: object = 1, source: None = None
) -> None:
    is_made = issubclass(type_of(message), Warning)
    category = type_of(message) if is_made else UserWarning if category is None else category
    if not (isinstance(category, type) and issubclass(category, Warning)):
        failures.attempt(warnings.warn, "", protocol.of(category).sample())
    trace, here = state.current(), Here()
    level = protocol.specialize(stacklevel, "The stack level of a warning")
    warning = _Warning(category, level, trace.warning_filters)
    text = _known_text(message)
    stack = here.stack if level <= 1 or (here.is_whole and not recursion.innermost_call()) else None
    actions, name = warning.actions(text, stack), trace.captures.constant
    trace.captures.guard(f"{name(warning)}.actions(*{name((text, stack))}) == {name(actions)}")

    def fail() -> None:
        failures.fail(message if is_made else protocol.call(category, message))

    if actions == {"error"}:
        fail()
    if actions != {"ignore"}:
        here.require(level)
    if "error" in actions:
        control.branch(handover.ask(warning.is_error, message, here), fail, lambda: None)
    if actions - {"error", "ignore"}:
        handover.tell(warning.warn, message, here)


# Filters


class _Blocks(list[Region]):
    """Where each `catch_warnings` around the present point stands."""


@native("warnings.catch_warnings")
def catch_warnings(
    *,
    record: object = False,
    action: object = None,
    category: object = Warning,
    lineno: object = 0,
    append: object = False,
) -> Manager:
    if protocol.specialize(record):
        raise UnsupportedError(
            "Warnings cannot be recorded inside a compiled function.",
            "Record them around its call.",
        )

    def around(body: Callable[[object], None]) -> None:
        trace = state.current()
        blocks, outer = trace.memo(_Blocks), trace.warning_filters
        blocks.append(trace.builder.region)
        try:
            if action is not None:
                simplefilter(action, category, lineno, append)
            body(None)
        finally:
            blocks.pop()
            trace.warning_filters = outer

    return Manager(warnings.catch_warnings, around)


@native("warnings.simplefilter")
def simplefilter(
    action: object, category: object = Warning, lineno: object = 0, append: object = False
) -> None:
    filterwarnings(action, "", category, "", lineno, append)


@native("warnings.filterwarnings")
def filterwarnings(
    action: Any,
    message: Any = "",
    category: Any = Warning,
    module: Any = "",
    lineno: Any = 0,
    append: object = False,
) -> None:
    trace, given = state.current(), (action, message, category, module, lineno, append)
    action, message, category, module, lineno, append = protocol.specialize(given, "A filter")
    if trace.builder.region not in trace.memo(_Blocks)[-1:] or append or action not in _ACTIONS:
        raise UnsupportedError(
            "A filter of warnings can be compiled only directly under "
            f"`with warnings.catch_warnings():`, without `append`, and with one of {_ACTIONS}.",
            "Put it there, or set it before the call.",
        )
    if action == "error" and failures.attempt(issubclass, RuntimeWarning, category):
        raise UnsupportedError(
            "This filter would raise NumPy's floating-point warnings, which compiled code does "
            "not issue.",
            "Give it a narrower category, or test the result with np.isfinite.",
        )
    text = failures.attempt(re.compile, message, re.IGNORECASE) if message else None
    home = failures.attempt(re.compile, module) if module else None
    trace.warning_filters = ((action, text, category, home, lineno), *trace.warning_filters)
