"""Exceptions and `print`: what happens in Python, later, with values known only at run time.

An error that the plain function would raise is not an error of compilation. It becomes a `check`,
and is raised only if an example gets there.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np

from loopwise import ir, nests, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import limits
from loopwise.frontend.objects.values import Array, Choice, Deferred, Scalar
from loopwise.frontend.trace import containers, control, state
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.state import Unreachable
from loopwise.ir import Message, Value

T = TypeVar("T")
Maker = Callable[[Iterator[Any]], Any]


def defer(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Deferred:
    """The call, to be made on the values that the arguments have now."""
    return Deferred(function, *nests.map_leaves(_snapshot, (args, kwargs)))


def _snapshot(x: Any) -> Any:
    if isinstance(x, Choice):
        return Choice([(flag, _snapshot(option)) for flag, option in x.possible()])
    return Array.of(x.read()) if isinstance(x, Array) else x


def recipe(x: Any, sent: list[Value], *, bounded: bool = True) -> Maker:
    """How to make the real `x` from the run-time values of what this appends to `sent`."""
    if isinstance(x, Scalar):
        sent.append(x.value)
        return (lambda got: next(got).item()) if x.weak else (lambda got: _scalar(next(got)))
    if isinstance(x, Array):
        return _array_recipe(x, sent) if bounded else _result_recipe(x, sent)
    if isinstance(x, Deferred):
        function, make = x.function, recipe((x.args, x.kwargs), sent, bounded=bounded)
        return lambda got: (lambda args, kwargs: function(*args, **kwargs))(*make(got))
    if isinstance(x, Choice):
        options = [(Scalar(flag), option) for flag, option in x.possible()]
        make = recipe(options, sent, bounded=bounded)
        return lambda got: next(option for flag, option in make(got) if flag)
    if parts := nests.contents(x) if containers.container(x) else nests.nest_contents(x):
        layout, makers = parts.layout, [recipe(item, sent, bounded=bounded) for item in parts.items]
        return lambda got: layout.build([make(got) for make in makers])
    return lambda got: x


def _result_recipe(x: Array, sent: list[Value]) -> Maker:
    """A transposed result is transposed in Python, where that needs no copy."""
    whole = x.cell.get()
    real = not state.current().captures.symbols
    if real and len(x.steps) == 1 and isinstance(window := x.steps[0], ops.Window):
        order = [step.index(1) if 1 in step else 0 for step in window.steps]
        if sorted(order) == [*range(len(whole.shape))] and window == ops.Window.transposed(
            whole.shape, order
        ):
            sent.append(whole)
            return lambda got: next(got).transpose(order)
    sent.append(x.read(as_is=True))
    return lambda got: _array(next(got))


def _scalar(x: Any) -> Any:
    return x[()] if isinstance(x, np.ndarray) else x


def _array(x: Any) -> Any:
    return np.asarray(x) if isinstance(x, np.generic) else x


def _array_recipe(x: Array, sent: list[Value]) -> Maker:
    """An array of run-time shape is sent padded to the largest that it can have."""
    shape = tuple(map(state.current().captures.pin, x.dims))
    room = tuple(ops.as_value(size).bounds[1] for size in shape)
    if np.prod(room, dtype=float) > limits.REPORTED_ELEMENTS:
        raise UnsupportedError(
            f"An array that may have more than {limits.REPORTED_ELEMENTS} elements cannot be "
            "printed or put in an exception.",
            "Report a slice or a summary of it.",
        )
    padded = ops.fill(ir.constant(0, x.dtype), room)
    sent += [ops.update(padded, ops.Window.whole(shape), x.read()), *map(ops.as_value, shape)]

    def make(got: Iterator[Any]) -> Any:
        whole = np.asarray(next(got))
        return whole[tuple(slice(next(got)) for _ in shape)] if shape else whole

    return make


def require(holds: Test, error: Callable[..., BaseException], *details: Any) -> None:
    """Fail the example with `error(*details)` unless `holds`."""
    holds, trace = control.decided(holds), state.current()
    if holds is True:
        return
    if trace.checked:
        sent: list[Value] = []
        make = recipe(details, sent)
        examples = trace.examples[:1]
        location = trace.builder.location

        def deliver(received: Sequence[Any]) -> BaseException:
            exception = error(*make(iter(received)))
            vars(exception)["example"] = int(received[-1]) if examples else None
            if isinstance(exception, UnsupportedError):
                exception.location = location
            return exception

        ops.check(control.as_flag(holds), Message("error", deliver, location), sent + examples)
        trace.checks += 1
    if isinstance(holds, bool):
        raise Unreachable
    trace.path.assume(holds, True)


def fail(error: BaseException | Deferred) -> NoReturn:
    """Fail every example that gets here."""
    if isinstance(error, Deferred):
        require(False, lambda made: made, error)
    else:
        error = error.with_traceback(None)
        require(False, lambda: _fresh(error))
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


def attempt(function: Callable[..., T], *args: Any, **kwargs: Any) -> T:
    """Run real Python on concrete values. What it raises is what the plain function would."""
    try:
        with np.errstate(all="ignore"):
            return function(*args, **kwargs)
    except UnsupportedError:
        raise
    except Exception as error:
        fail(error)


def as_python(sample: Callable[..., Any]) -> Callable[..., BaseException]:
    """For `require`: the exception that real Python raises for the failing values."""

    def error(*details: Any) -> BaseException:
        try:
            with np.errstate(all="ignore"):
                sample(*details)
        except Exception as raised:
            return raised.with_traceback(None)
        return OverflowError("a Python int has 64 bits in compiled code, and this one needs more")

    return error


def notify(function: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
    """Have Python make the call each time that an example gets here."""
    sent: list[Value] = []
    make = recipe(defer(function, *args, **kwargs), sent)
    location = ir.current().location
    ops.notify(Message(function.__name__, lambda got: make(iter(got)), location), sent)
