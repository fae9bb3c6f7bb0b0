"""Running a function that Python hears from."""

from collections.abc import Callable, Sequence
from typing import Any

from loopwise import ops
from loopwise.driver.attempts import Attempt, Run, T
from loopwise.frontend.staging import callbacks
from loopwise.ir import Function
from loopwise.transforms.silencing import Reached, silenced


def build(function: Function, compile: Callable[[Function], Run[T]]) -> Run[T]:
    """Try it without its messages, if it may never get to one. Only then is the rest compiled."""
    if (silent := silenced(function)) is None:
        return _with_record(function, compile(function))
    return Attempt(compile(silent), Reached, lambda: _with_record(function, compile(function)))


def _with_record(function: Function, runner: Run[T]) -> Run[T]:
    """Keep the answers of callbacks for the length of a call, if it asks for some again."""
    reached = function.body.reach() if ops.foreign in function.primitives else ()
    if not any("is_again" in op.attrs for op in reached):
        return runner

    def run(arguments: Sequence[Any], options: T) -> list[Any]:
        kept = callbacks.record.get()
        with callbacks.recording({} if kept is None else kept):
            return runner(arguments, options)

    return run
