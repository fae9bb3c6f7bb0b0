"""Exceptions and `print`: what happens in Python, later, with values known only at run time.

An error that the plain function would raise is not an error of compilation. It becomes a `check`,
and is raised only if an example gets there; or a throw, if the program may catch it.
"""

import contextlib
import functools
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar, cast

import numpy as np

from loopwise import ops
from loopwise.errors import Location, UnsupportedError
from loopwise.frontend.trace import catching, containers, control, state
from loopwise.frontend.trace.catching import Caught, Origin, Thrown
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.model import Constructor, Recipe, StandIn, recipe, type_of
from loopwise.frontend.trace.state import Unreachable
from loopwise.ir import Message, Value
from loopwise.nests import Contents

T = TypeVar("T")

TOO_WIDE = "a Python int has 64 bits in compiled code, and this one needs more"


class Various(Exception):
    """Declared by one check that stands for several errors. If `is_watched()`, it must come after
    a check for each that can be caught.
    """

    POSSIBLE = ArithmeticError, LookupError, TypeError, ValueError


class _Limit(BaseException):
    """In place of a class that no handler may catch."""


def is_watched() -> bool:
    """Whether the class of a failure matters here, to a handler or to a mask."""
    around = catching.handlers()
    return around.is_masked or any(map(around.may_want, Various.POSSIBLE))


@dataclass(frozen=True, eq=False)
class Declared:
    """Makes an exception of the class `kind`.

    That is None for one that the plain function would not raise, which no handler may catch.
    """

    kind: type[BaseException] | None
    make: Callable[..., BaseException]

    def __call__(self, *details: object) -> BaseException:
        return self.make(*details)

    def __eq__(self, other: object) -> bool:
        """Each pass over a loop makes its checks anew, and must find them the same."""
        return isinstance(other, Declared) and _meaning(self) == _meaning(other)

    def __hash__(self) -> int:
        return hash(self.kind)


def _meaning(x: object) -> object:
    """Equal for functions that have the same code and close over equal things."""
    if isinstance(x, Declared):
        return x.kind, _meaning(x.make)
    if isinstance(x, functools.partial):
        return _meaning(x.func), *map(_meaning, x.args), x.keywords
    if isinstance(x, types.FunctionType):
        return x.__code__, *(_meaning(cell.cell_contents) for cell in x.__closure__ or ())
    return repr(x) if isinstance(x, BaseException | str | int | tuple | np.dtype) else id(x)


def require(holds: Test, error: Callable[..., BaseException], *details: object) -> None:
    """Fail the example with `error(*details)` unless `holds`.

    Unless `error` is `Declared`, its class must not depend on the details.
    """
    if control.decided(holds) is not True:
        if not isinstance(error, Declared):
            matters = is_watched() or not details
            error = Declared(type(error(*_samples(details))) if matters else Various, error)
        raise_unless(holds, Failure(error, *details))


def _samples(details: tuple[object, ...]) -> Sequence[object]:
    sent: list[Value] = []
    make = recipe(details, sent)
    samples: Sequence[object] = make(np.ones(cast(Any, x.shape), x.dtype)[()] for x in sent)
    return samples


class Failure(StandIn):
    """The exception of a check, which Python makes from the details only if it is needed."""

    def __init__(self, error: Declared, *details: object) -> None:
        self.error = error
        self.details = details

    @property
    def kind(self) -> type:
        return self.error.kind or _Limit

    def contents(self) -> Contents:
        return Contents(Constructor(Failure, self.error), self.details)

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        error, make = self.error, recipe(self.details, sent, bounded=bounded)
        return lambda got: error(*make(got))


def raise_unless(holds: Test, error: object, origin: Origin | None = None) -> None:
    """Raise an exception of the program's: for a handler if one wants it, or else for Python."""
    holds, trace = control.decided(holds), state.current()
    if holds is True:
        return
    if trace.checked:
        kind, around, origin = type_of(error), catching.handlers(), origin or catching.origin()
        is_limit = issubclass(kind, UnsupportedError | MemoryError | Various | _Limit)
        if not is_limit and not trace.rewording and around.wants(kind):
            catching.throw(control.as_flag(holds), Thrown(origin, error))
        else:
            around.escaping.update(Various.POSSIBLE if kind is Various else [kind])
            _check(control.as_flag(holds), error, origin.location, around.wanted())
    if isinstance(holds, bool):
        raise Unreachable
    trace.path.assume(holds, True)


def raise_again(caught: Caught, from_here: bool = False) -> None:
    """It keeps its line. If it comes `from_here`, it has left the handlers that it was under."""
    *others, (_, last) = possible = control.possible(caught)
    if any(isinstance(thrown.error, type) for _, thrown in possible):
        raise UnsupportedError(
            "A bare `raise` cannot be compiled in a function that a handler calls.",
            "Name the exception in the handler, with `except ... as error`.",
        )
    unless: list[tuple[Test, Thrown]] = [(ops.invert(flag), x) for flag, x in others]
    for holds, thrown in (*unless, (False, last)):
        origin = catching.origin()._replace(location=thrown.origin.location)
        raise_unless(holds, thrown.error, thrown.origin if not from_here else origin)


def _check(holds: Value, error: object, line: Location | None, missed: tuple[type, ...]) -> None:
    """`missed` are the classes that the plain function would have caught."""
    trace, sent = state.current(), list[Value]()
    call_path = 0 if trace.calls is trace.all_calls else trace.calls.number
    make = recipe((call_path, error, trace.examples[0] if trace.examples else None), sent)
    calls, reword = trace.all_calls, trace.rewording

    def deliver(received: Sequence[Any]) -> BaseException:
        number, given, example = make(iter(received))
        made: BaseException = reword(given) if reword else given
        if issubclass(type(made), missed) and not _is_limit(made):
            made = _uncatchable(type(made), made)
        return _blamed(made, example, Location.under(line, calls.chain(number)))

    ops.check(holds, Message("error", deliver, line, type_of(error) is UnsupportedError), sent)


def _is_limit(error: BaseException) -> bool:
    return isinstance(error, UnsupportedError | MemoryError) or error.args == (TOO_WIDE,)


def _uncatchable(kind: type, cause: BaseException | None = None) -> UnsupportedError:
    refusal = UnsupportedError(
        f"The `try` or `with` around this cannot see its {kind.__name__} in compiled code.",
        "Put the `try` inside the function that is mapped or differentiated, or test with `if`.",
    )
    refusal.__cause__ = cause
    return refusal


def refuse_if_caught(kind: type) -> None:
    """For code that raises in Python, where no handler of the program can follow."""
    around = catching.handlers()
    around.escaping.add(kind)
    if around.may_want(kind):
        raise _uncatchable(kind)


def _blamed(error: BaseException, example: int | None, location: Location | None) -> BaseException:
    vars(error)["example"] = example
    if isinstance(error, UnsupportedError):
        error.location = location
    if location:
        error.add_note(
            f"Raised{'' if example is None else f' in example {example}'} at:\n{location}"
        )
    return error


@contextlib.contextmanager
def rewording(function: Callable[[BaseException], BaseException]) -> Iterator[None]:
    """Pass the errors of the checks that are emitted meanwhile through `function`."""
    trace = state.current()
    previous, trace.rewording = trace.rewording, function
    try:
        yield
    finally:
        trace.rewording = previous


def fail(error: object) -> NoReturn:
    """Fail every example that gets here, with an exception or a stand-in for one."""
    if isinstance(error, BaseException) and not containers.container(error):
        real = error.with_traceback(None)
        error = Failure(Declared(type(real), lambda: _fresh(real)))
    raise_unless(False, error)
    raise Unreachable


def _fresh(error: BaseException) -> BaseException:
    """A copy to raise, so that notes and tracebacks do not pile up from call to call.

    `copy.copy` would use the reducers that Dask and TensorFlow register, which lose slots.
    """
    try:
        reduced: Any = error.__reduce__()
        fresh: BaseException = reduced[0](*reduced[1])
    except TypeError:
        return error
    vars(fresh).update(*reduced[2:3])
    return fresh


def attempt(function: Callable[..., T], *args: object, **kwargs: object) -> T:
    """Run real Python on concrete values. What it raises is what the plain function would."""
    try:
        with np.errstate(all="ignore"):
            return function(*args, **kwargs)
    except UnsupportedError:
        raise
    except Exception as error:
        fail(error)


def as_python(
    sample: Callable[..., object], kind: type[BaseException] | None = ValueError
) -> Declared:
    """For `require`: the exception that real Python raises for the failing values.

    If it raises none, they were too wide for compiled code.
    """

    def error(*details: object) -> BaseException:
        try:
            with np.errstate(all="ignore"):
                sample(*details)
        except Exception as raised:
            return raised.with_traceback(None)
        return OverflowError(TOO_WIDE)

    return Declared(kind, error)


too_wide = as_python(lambda: None, None)


def notify(function: Callable[..., object], *args: object, **kwargs: object) -> None:
    """Have Python make the call each time that an example gets here."""
    sent: list[Value] = []
    make = recipe((args, kwargs), sent)

    def deliver(received: Sequence[Any]) -> None:
        args, kwargs = make(iter(received))
        function(*args, **kwargs)

    ops.notify(Message(function.__name__, deliver, state.current().builder.location), sent)
