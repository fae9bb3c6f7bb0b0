"""Running a function that Python hears from."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from loopwise import ops
from loopwise.frontend.staging import callbacks
from loopwise.ir import Function
from loopwise.transforms.silencing import Reached, silenced

T = TypeVar("T")
Run: TypeAlias = Callable[[Sequence[Any], T], list[Any]]


def build(function: Function, compile: Callable[[Function], Run[T]]) -> Run[T]:
    """Try it without its messages, if it may never get to one. Only then is the rest compiled."""
    if (silent := silenced(function)) is None:
        return _with_record(function, compile(function))
    first, in_order = compile(silent), list[Run[T]]()

    def run(arguments: Sequence[Any], options: T) -> list[Any]:
        try:
            return first(arguments, options)
        except Reached:
            pass
        if not in_order:
            in_order.append(_with_record(function, compile(function)))
        return in_order[0](arguments, options)

    return run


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
