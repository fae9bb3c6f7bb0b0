"""`callback`: a call that Python makes each time that an example gets there.

A derivative may run code again, and must then see the values that it saw before, though the user's
function may give others. So while such a program runs, each answer is kept under its arguments, and
the second run is answered from that *record*.
"""

import contextlib
import contextvars
import threading
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from loopwise import ops
from loopwise.errors import Location, UnsupportedError
from loopwise.frontend.interpreter.functions import Closure
from loopwise.frontend.objects.numbers import Scalar
from loopwise.frontend.staging import answers, handover
from loopwise.frontend.staging.answers import Expected
from loopwise.frontend.trace import catching, control, failures, scratch, state
from loopwise.frontend.trace.model import Recipe
from loopwise.ir import INDEX, Message, Type, Value

Record: TypeAlias = dict[Hashable, Sequence[Any] | None]
"""None where the same arguments have had different answers."""

_RETURNED, _RAISED, _CAUGHT = range(3)
"""How a call ended. From `_CAUGHT` on, each number is a class that a handler catches."""

record = contextvars.ContextVar[Record | None]("record", default=None)


@contextlib.contextmanager
def recording(answered: Record | None) -> Iterator[None]:
    token = record.set(answered)
    try:
        yield
    finally:
        record.reset(token)


def _digest(values: Sequence[Any]) -> bytes:
    import hashlib  # It is slow to import.

    return hashlib.blake2b(b"".join(np.asarray(x).tobytes() for x in values)).digest()


class _Handler(NamedTuple):
    kind: type[BaseException]
    is_reachable: bool
    """Only the class is thrown, so the handler must not look at the exception or pass it on."""


def _handlers() -> list[_Handler]:
    """Those around this point, in the order in which Python tries them."""
    around = catching.handlers()
    is_plain = not any(x.is_suspended for x in around.catchers) and not state.current().rewording
    clauses = (clause for x in reversed(around.catchers) for clause in x.clauses)
    near = (_Handler(kind, is_plain and not x.looks) for x in clauses for kind in x.classes)
    return [*near, *(_Handler(kind, False) for kind in around.beyond)]


class _Site:
    """One call in the program. `make` gives the example, the function and its arguments."""

    def __init__(
        self,
        name: str,
        make: Recipe,
        wanted: Expected,
        handlers: Sequence[_Handler],
        location: Location | None,
    ) -> None:
        self.name, self.make, self.wanted = f"`{name}`", make, wanted
        self.handlers, self.location = handlers, location
        self.key = name, location and location[:2]
        self.last = threading.local()
        self.kept: dict[int, BaseException] = {}
        """By number, those that a later run of the example may be the one to report."""

    def first(self, received: Sequence[Any]) -> Sequence[Any]:
        if (answered := record.get()) is None:
            return self._call(received)
        key = self.key, _digest(received)
        with recording(None):
            answer = self._call(received)
        if answer[0] == _RAISED:
            self.kept[int(answer[1])] = self.last.error
        earlier = answered.setdefault(key, answer)
        if earlier is not answer and earlier and _digest(earlier) != _digest(answer):
            answered[key] = None
        return answer

    def again(self, received: Sequence[Any]) -> Sequence[Any]:
        if answer := (record.get() or {}).get((self.key, _digest(received))):
            return answer
        raise self._refusal(
            received,
            "This derivative runs the function again, and cannot tell what the callback "
            f"{self.name} answered the first time.",
            "If it gives different answers to the same arguments, pass it a count too. Or use "
            "lw.jvp.",
        )

    def error(self, number: int = 0) -> BaseException:
        """For the check that follows a call which raised."""
        if number in self.kept:
            return self.kept.pop(number)
        error: BaseException = vars(self.last).pop("error")
        return error

    def _call(self, received: Sequence[Any]) -> Sequence[Any]:
        _, function, args, kwargs = self.make(given := handover.Received(received))
        try:
            found = function(*args, **dict(kwargs))
            answer = [
                np.int64(_RETURNED),
                np.int64(0),
                *answers.flattened(self.wanted, found, self.name),
            ]
        except Exception as error:
            self.last.error = error
            blanks = (np.zeros(x.shape, x.dtype)[()] for x in answers.leaves(self.wanted))
            ending = self._ending(error, received)
            answer = [np.int64(ending), np.int64(id(error) * (ending == _RAISED)), *blanks]
        if answer[0] != _RAISED and given.is_changed():
            cause = f"The callback {self.name} changes what it is given, which is only a copy."
            raise self._refusal(received, cause, "Return the new value.")
        return answer

    def _ending(self, error: Exception, received: Sequence[Any]) -> int:
        for k, (kind, is_reachable) in enumerate(self.handlers):
            if isinstance(error, kind) and is_reachable:
                return _CAUGHT + k
            if isinstance(error, kind):
                raise self._refusal(
                    received,
                    f"The callback {self.name} raised {type(error).__name__}, which the `try` or "
                    "`with` around it cannot see in compiled code.",
                    "Catch it inside the callback, or in an `except` with no `as` and no `raise`.",
                ) from error
        return _RAISED

    def _refusal(self, received: Sequence[Any], cause: str, rewrite: str) -> UnsupportedError:
        refusal = UnsupportedError(cause, rewrite, self.location)
        vars(refusal)["example"] = self.make(handover.Received(received))[0]
        return refusal


def call_fixed(holder: object, /, *args: object, **kwargs: object) -> object:
    """Call a callback from outside, whose `_parts` are its function and what that must answer."""
    captures, (function, wanted) = state.current().captures, (parts := vars(holder)["_parts"])
    captures.guard(f"{captures.variable(holder)}._parts == {captures.constant(parts)}")
    return call(handover.Fixed(function), wanted, *args, **kwargs)


@control.forks
def call(function: object, wanted: Expected, /, *args: object, **kwargs: object) -> object:
    trace, sent = state.current(), list[Value]()
    scratch.note_watched()
    example, location = next(iter(trace.examples), None), trace.builder.location
    make = handover.handed((example, function, args, tuple(kwargs.items())), sent)
    name, handlers = _name_of(function), _handlers()
    site = _Site(name, make, wanted, handlers, location)
    first, again = (Message(name, deliver, location) for deliver in (site.first, site.again))
    types = [Type(INDEX), Type(INDEX), *(Type(x.dtype, x.shape) for x in answers.leaves(wanted))]
    ending, number, *results = ops.foreign(first, sent, types, again=again)
    for k, (kind, is_reachable) in enumerate(handlers):
        if is_reachable:
            is_other = ops.invert(ops.equal(ending, _CAUGHT + k))
            failures.require(is_other, failures.Declared(kind, site.error))
    failures.require(
        ops.equal(ending, _RETURNED),
        failures.Declared(failures.Various, site.error),
        Scalar(number),
    )
    return answers.built(wanted, iter(results))


def _name_of(function: object) -> str:
    if isinstance(function, Closure):
        return function.syntax.name
    function = function.real if isinstance(function, handover.Fixed) else function
    return getattr(function, "__name__", type(function).__name__)
