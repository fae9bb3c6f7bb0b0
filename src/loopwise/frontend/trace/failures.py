"""Exceptions and `print`: what happens in Python, later, with values known only at run time.

An error that the plain function would raise is not an error of compilation. It becomes a `check`,
and is raised only if an example gets there.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np

from loopwise import ops
from loopwise.errors import Location, UnsupportedError
from loopwise.frontend.trace import control, state
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.model import recipe
from loopwise.frontend.trace.state import Unreachable
from loopwise.ir import Message, Value

T = TypeVar("T")


def require(holds: Test, error: Callable[..., BaseException], *details: object) -> None:
    """Fail the example with `error(*details)` unless `holds`."""
    holds, trace = control.decided(holds), state.current()
    if holds is True:
        return
    if trace.checked:
        sent: list[Value] = []
        call_path = 0 if trace.calls is trace.all_calls else trace.calls.number
        make = recipe((call_path, details, trace.examples[0] if trace.examples else None), sent)
        line, calls, reword = trace.builder.location, trace.all_calls, trace.rewording

        def deliver(received: Sequence[Any]) -> BaseException:
            number, values, example = make(iter(received))
            location = Location.under(line, calls.chain(number))
            return _blamed(reword(error(*values)) if reword else error(*values), example, location)

        ops.check(control.as_flag(holds), Message("error", deliver, line), sent)
        trace.checks += 1
    if isinstance(holds, bool):
        raise Unreachable
    trace.path.assume(holds, True)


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
    if isinstance(error, BaseException):
        real = error.with_traceback(None)
        require(False, lambda: _fresh(real))
    else:
        require(False, lambda made: made, error)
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


def as_python(sample: Callable[..., object]) -> Callable[..., BaseException]:
    """For `require`: the exception that real Python raises for the failing values."""

    def error(*details: object) -> BaseException:
        try:
            with np.errstate(all="ignore"):
                sample(*details)
        except Exception as raised:
            return raised.with_traceback(None)
        return OverflowError("a Python int has 64 bits in compiled code, and this one needs more")

    return error


def notify(function: Callable[..., object], *args: object, **kwargs: object) -> None:
    """Have Python make the call each time that an example gets here."""
    sent: list[Value] = []
    make = recipe((args, kwargs), sent)

    def deliver(received: Sequence[Any]) -> None:
        args, kwargs = make(iter(received))
        function(*args, **kwargs)

    ops.notify(Message(function.__name__, deliver, state.current().builder.location), sent)
