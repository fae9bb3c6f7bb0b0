"""`callback`, the way out of compiled code for a function that cannot be compiled."""

from functools import partial, update_wrapper
from typing import Any

from loopwise import frontend
from loopwise.api.options import Function
from loopwise.frontend.staging import answers, callbacks
from loopwise.interop.pickling import Portable


def callback(fn: Function, like: Any) -> Function:
    """A function that calls `fn` in Python, for each example that gets there, in order.

    Its result has the structure, dtypes and shapes of `like`, in which a type or a dtype stands for
    a number. Outside compiled code it is `fn`. Only `custom_jvp` can give it a derivative.
    """
    if frontend.tracing():
        return partial(callbacks.call, fn, answers.expected(like))
    if not callable(fn):
        raise TypeError(f"expected a function, not {type(fn).__name__}")
    return Callback(fn, answers.expected(like))


class Callback(Portable):
    def __init__(self, fn: Function, wanted: answers.Expected) -> None:
        update_wrapper(self, fn, updated=())
        self._parts = fn, wanted

    def __repr__(self) -> str:
        return f"<loopwise callback({getattr(self, '__qualname__', self._parts[0])})>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not frontend.tracing():
            return self._parts[0](*args, **kwargs)
        return callbacks.call_fixed(self, *frontend.adopt(args), **frontend.adopt(kwargs))
