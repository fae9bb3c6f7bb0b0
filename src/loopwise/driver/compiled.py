"""What a transformation returns: an object that behaves as a function and compiles when called."""

from __future__ import annotations

import contextvars
import dataclasses
import functools
import inspect
import itertools
import types
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, ParamSpec, Protocol, TypeVar, overload

from loopwise import frontend, nests
from loopwise.driver import dispatch
from loopwise.driver.options import Options
from loopwise.errors import UnsupportedError, calling_line
from loopwise.frontend.staging import mapping, parameters
from loopwise.interop import arrays
from loopwise.interop.pickling import Local, Portable

P = ParamSpec("P")
T = TypeVar("T")
Function = Callable[..., Any]

substitute: contextvars.ContextVar[Function | None] = contextvars.ContextVar(
    "substitute", default=None
)
"""While this is set, `substitute(compiled, args, kwargs)` takes the place of each compiled call."""


def boundary(function: Callable[P, T]) -> Callable[P, T]:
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


class Transformation(Protocol[P]):
    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Function: ...
    @overload
    def __call__(self, **settings: Any) -> Callable[[Function], Function]: ...


def transformation(make: Callable[P, Function]) -> Transformation[P]:
    """Let `make` be called with keywords and no function, to give a decorator."""

    @functools.wraps(make)
    def apply(*args: Any, **kwargs: Any) -> Function:
        if args or "fn" in kwargs:
            return make(*args, **kwargs)
        return functools.partial(apply, **kwargs)

    return apply


class Origin(NamedTuple):
    """The public function that made a `Compiled`, and its arguments but for `fn` and options."""

    transformation: Any
    settings: Mapping[str, Any]

    @property
    def name(self) -> str:
        return str(self.transformation.__name__)


class Compiled(Portable):
    """A function that compiles on its first call. Inside another, it is simply part of that one."""

    def __init__(
        self, fn: Any, traced: Function, options: Options, origin: Origin | None = None
    ) -> None:
        """`fn` is the user's function, and `traced` is what the front end calls in its place."""
        if not callable(fn):
            raise TypeError(f"expected a function, not {type(fn).__name__}")
        if not frontend.tracing():
            functools.update_wrapper(self, fn, updated=())
        self.__wrapped__ = fn
        self._traced = traced
        self._options = options
        self._executor = options.executor
        self._origin = origin
        self._key = dispatch.identity(traced)

    @boundary
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if frontend.tracing():
            trace = frontend.current()
            trace.executor = trace.executor or frontend.attribute(self, "_executor")
            return frontend.call(frontend.attribute(self, "_traced"), *args, **kwargs)
        if other := substitute.get():
            return other(self, args, kwargs)
        if kwargs or not arrays.READY.issuperset(map(type, args)):
            args, kwargs = self._arguments(args, kwargs)
            if any(map(arrays.is_dask, nests.leaves((args, kwargs)))):
                from loopwise.distributed import dask_arrays

                axes = self._axes(args, kwargs)
                return dask_arrays.call(self._traced, axes, args, kwargs, self._options)
        return dispatch.run(self._key, self._traced, args, kwargs, self._options)

    def _arguments(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments of a call, with each array-like as an array."""
        if arrays.READY.issuperset(map(type, itertools.chain(args, kwargs.values()))):
            return args, kwargs
        convert = functools.partial(arrays.convert, self._options.backend)
        args, kwargs = mapping.per_leaf(
            self._axes(args, kwargs), (args, kwargs), convert, "in_axes"
        )
        return args, kwargs

    def _axes(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any] | None:
        """Those of `args` and of `kwargs`, if this is a `vmap`, perhaps under `jit`."""
        layer = self._under_jit()
        if not isinstance(layer, Compiled) or not layer._origin or layer._origin.name != "vmap":
            return None
        return parameters.axes(layer.__wrapped__, layer._origin.settings["in_axes"], args, kwargs)

    def _under_jit(self) -> Any:
        layer: Any = self
        while isinstance(layer, Compiled) and layer._origin and layer._origin.name == "jit":
            layer = layer.__wrapped__
        return layer

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<loopwise {self._expression()}>"

    def _expression(self) -> str:
        """The call that made this, without the arguments that have their defaults."""
        fn = self.__wrapped__
        inner = fn._expression() if isinstance(fn, Compiled) else getattr(fn, "__qualname__", fn)
        if self._origin is None:
            return str(inner)
        declared = inspect.signature(self._origin.transformation).parameters
        defaults = {name: x.default for name, x in declared.items()} | vars(Options())
        given = {**self._origin.settings, **vars(self._options)}
        changed = (f", {name}={x!r}" for name, x in given.items() if x != defaults[name])
        return f"{self._origin.name}({inner}{''.join(changed)})"

    def _attributes(self) -> dict[str, Any]:
        """An executor stays behind. Results do not depend on it, and its workers run the copies."""
        options = dataclasses.replace(self._options, executor=None)
        local = {"_options": options, "_executor": Local(self._executor), "_key": None}
        return super()._attributes() | local

    def _restore(self, attributes: dict[str, Any]) -> None:
        super()._restore(attributes)
        self._options = dataclasses.replace(self._options, executor=self._executor)
        self._key = dispatch.identity(self._traced)
