"""`jit`, `vmap`, `pfor` and `for_loop`."""

from __future__ import annotations

import array
import functools
import types
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from loopwise import frontend
from loopwise.api import dispatch
from loopwise.api.options import Options
from loopwise.errors import UnsupportedError, calling_line
from loopwise.frontend import containers, mapping, state

P = ParamSpec("P")
T = TypeVar("T")


def _boundary(function: Callable[P, T]) -> Callable[P, T]:
    """Raise refusals from here, so that their tracebacks show none of the compiler."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except UnsupportedError as refusal:
            if frontend.tracing() or hasattr(refusal, "example"):
                raise
            parts = refusal.cause, refusal.rewrite, refusal.location or calling_line()
        raise UnsupportedError(*parts)

    return call


class Compiled:
    """A function that compiles on its first call. Inside another, it is simply part of that one."""

    def __init__(
        self, fn: Any, traced: Callable[..., Any], options: Options, axes: Any = None
    ) -> None:
        if not callable(fn):
            raise TypeError(f"expected a function, not {type(fn).__name__}")
        if not frontend.tracing():
            functools.update_wrapper(self, fn, updated=())
        self._traced = traced
        self._options = options
        self._executor = options.executor
        self._axes = axes
        self._key = dispatch.identity(traced)

    @_boundary
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if frontend.tracing():
            trace = state.current()
            trace.executor = trace.executor or frontend.attribute(self, "_executor")
            return frontend.call(frontend.attribute(self, "_traced"), *args, **kwargs)
        if kwargs or not all(type(x) is np.ndarray for x in args):
            axes = self._axes, None if self._axes is None else 0
            args, kwargs = mapping.per_leaf(axes, (args, kwargs), as_array, "in_axes")
        return dispatch.run(self._key, self._traced, args, kwargs, self._options)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)


def as_array(axis: Any, x: Any) -> Any:
    """Array-likes, and lists of numbers that are mapped, as arrays."""
    if isinstance(x, np.ndarray | np.generic | frontend.Symbolic) or callable(x):
        return x
    if (
        hasattr(x, "__array__")
        or isinstance(x, array.array | memoryview)
        or (axis is not None and isinstance(x, list | range))
    ):
        return np.asarray(x)
    return x


def jit(fn: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile `fn`. It gets private copies of its arguments, so the caller's never change."""
    return Compiled(
        fn, functools.partial(mapping.call_on_copies, fn), Options.for_one_call(options)
    )


def vmap(
    fn: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, **options: Any
) -> Callable[..., Any]:
    """A function that runs `fn` on every example of its arguments, and stacks the results.

    `in_axes` is the axis that holds the examples, or None for a value that they share. It is one
    for all arguments, or a nest that matches them as far as it goes; keyword arguments use axis 0.
    `out_axes` places the examples' axis in the results in the same way.
    """
    settings = Options.parse(options)
    traced = functools.partial(mapping.vmap, fn, in_axes, out_axes, settings.masked)
    return Compiled(fn, traced, settings, in_axes)


@_boundary
def pfor(loop_fn: Callable[[int], Any], iters: Any, **options: Any) -> Any:
    """Stack `loop_fn(i)` for each `i` below `iters`. The iterations must be independent."""
    settings = Options.parse(options)
    traced = functools.partial(mapping.pfor, loop_fn, masked=settings.masked)
    return Compiled(loop_fn, traced, settings)(iters)


@_boundary
def for_loop(loop_fn: Callable[[int], Any], loop_fn_dtypes: Any, iters: Any) -> Any:
    """Stack `loop_fn(i)` for each `i` below `iters`, strictly in order.

    `loop_fn_dtypes` is a nest of the dtypes that `loop_fn` returns, and the result is nested like
    it. With None, the result is nested as `loop_fn` has it.
    """
    body = loop_fn
    if loop_fn_dtypes is not None:
        body = functools.partial(
            mapping.conforming,
            loop_fn,
            containers.map_leaves(lambda x: x if x is None else np.dtype(x), loop_fn_dtypes),
        )
    return Compiled(
        loop_fn, functools.partial(mapping.in_order, body, are_examples=True), Options()
    )(iters)
