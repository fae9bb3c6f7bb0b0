"""What a transformation returns: an object that behaves as a function and compiles when called."""

import functools
import inspect
import itertools
import types
import weakref
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from loopwise import frontend
from loopwise.driver import dispatch
from loopwise.driver.options import NAMES, Options
from loopwise.driver.shortcuts import Binder, substitute
from loopwise.errors import UnsupportedError, calling_line
from loopwise.frontend.staging import batches, parameters, writes
from loopwise.frontend.staging.loans import Loan
from loopwise.interop import arrays, examples, held, sequences
from loopwise.interop.pickling import Portable

P = ParamSpec("P")
T = TypeVar("T")
Function = Callable[..., Any]
Call = tuple[tuple[Any, ...], dict[str, Any]]
"""Positional and keyword arguments."""


def boundary(function: Callable[P, T]) -> Callable[P, T]:
    """Raise refusals from here, so that their tracebacks show none of the compiler."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except UnsupportedError as refusal:
            if frontend.tracing() or hasattr(refusal, "example"):
                raise
            location = refusal.location or calling_line()
            plain = UnsupportedError(refusal.cause, refusal.rewrite, location)
            plain.others = refusal.others
        raise plain

    return call


class Compiled(Portable):
    """A function that compiles on its first call. Inside another, it is simply part of that one."""

    __slots__ = ("__call__",)
    __call__: Function
    """The general way, `_entry`, or a shortcut that an earlier call has left."""

    _LOCAL = (*Portable._LOCAL, "_key", "_executor", "_general")

    def __init__(
        self, fn: Any, traced: Function, options: Options, maker: Any = None, **settings: Any
    ) -> None:
        """`fn` is the user's function, and `traced` is what the front end calls in its place.

        `maker` is the public function that was given `fn`, the options and `settings`.
        """
        if not callable(fn):
            raise TypeError(f"expected a function, not {type(fn).__name__}")
        if not frontend.tracing():
            functools.update_wrapper(self, fn, updated=())
        self.__wrapped__ = fn
        self._traced = traced
        self._options = options
        self._maker, self._settings = maker, settings
        self._kind: str = maker.__name__ if maker else ""
        self._inplace: tuple[str, ...] = settings.get("inplace", ())
        self._localize()

    @property
    def __signature__(self) -> inspect.Signature:
        """`inspect` would look at `__call__` in the class, where it is only a slot."""
        return inspect.signature(self.__wrapped__)

    def _localize(self) -> None:
        self._key, self._executor = dispatch.identity(self._traced), self._options.executor
        # To make no cycle, the entry has a weak reference, and a twin for after that.
        vars(twin := object.__new__(type(self))).update(vars(self))
        self.__call__ = self._general = functools.partial(_enter, weakref.ref(self), twin)

    def _entry(self, /, *args: Any, **kwargs: Any) -> Any:
        if frontend.tracing():
            trace = frontend.current()
            trace.executor = trace.executor or frontend.attribute(self, "_executor")
            return frontend.call(frontend.attribute(self, "_traced"), *args, **kwargs)
        if other := substitute.get():
            return other(self, args, kwargs)
        if self._inplace:
            args, kwargs = self._lend(args, kwargs)
        elif kwargs or not arrays.READY.issuperset(map(type, args)):
            args, kwargs = call = self._arguments(args, kwargs)
            if arrays.has_dask(call):
                axes, options = self._block_axes(call), self._options
                assert options.distributor
                return options.distributor.map_lazily(self._traced, axes, call, options)
        return dispatch.run(self._key, self._traced, args, kwargs, self._options, self._keep)

    def _keep(self, bind: Binder | None) -> None:
        if general := vars(self).get("_general"):
            self.__call__ = bind(self._traced, self._options, general) if bind else general

    def _arguments(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], *, only_mapped: bool = False
    ) -> Call:
        """The arguments of a call, with each array-like in the form that the front end takes."""
        if arrays.READY.issuperset(map(type, itertools.chain(args, kwargs.values()))):
            return args, kwargs
        backend = self._options.backend

        def convert(axis: Any, x: Any) -> Any:
            if type(x) in arrays.READY or (axis is None and only_mapped):
                return x
            if axis is None:
                return held.whole(x, backend)
            if isinstance(x, examples.Examples) and not only_mapped:
                return x  # The front end has to see whose memory the items are.
            if (source := examples.as_source(x)) is not None:
                return source
            if axis == 0 and (rows := held.rows(x)) is not None:
                return rows
            if isinstance(x, sequences.KINDS):
                if (converted := sequences.convert(x)) is None:
                    raise batches.bare_list()
                return converted
            return held.examples(x, arrays.convert(backend, x))

        axes = self._axes(args, kwargs)
        call: Call = batches.per_leaf(axes, (args, kwargs), convert, "in_axes", batches.is_sequence)
        return call

    def _lend(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        """As `_arguments`, with a mark on those that are in `inplace`."""
        given = parameters.by_name(self.__wrapped__, args, kwargs)
        if (call := self._arguments(args, kwargs))[0] is not args or call[1] is not kwargs:
            converted = parameters.by_name(self.__wrapped__, *call)
            for name in (x for x in self._inplace if given.get(x) is not converted.get(x)):
                raise UnsupportedError(
                    f"`{name}` is in `inplace`, but holds data that is not a NumPy array, and "
                    "writes to a conversion of it would be lost.",
                    "Convert it first, with np.array(...), and read the changes from that array.",
                )
            given = converted
        if not arrays.READY.issuperset(map(type, given.values())) and (
            arrays.has_dask(call) or arrays.has_symbols(call)
        ):
            raise UnsupportedError(
                "A call on Dask arrays or the outputs of a graph runs later, so it cannot change "
                "its arguments.",
                "Leave out `inplace`, and return the new values.",
            )
        values = [Loan(x) if name in self._inplace else x for name, x in given.items()]
        return tuple(values[: len(args)]), dict(zip(kwargs, values[len(args) :], strict=True))

    def _axes(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any] | None:
        """Those of `args` and of `kwargs`, if this is a `vmap`, perhaps under `jit`."""
        layer = self._under_jit()
        if not isinstance(layer, Compiled) or layer._kind != "vmap":
            return None
        return parameters.axes(layer.__wrapped__, layer._settings["in_axes"], args, kwargs)

    def _block_axes(self, call: Call) -> tuple[Any, Any]:
        """The `_axes` of a call with Dask arrays, along which it runs a block at a time."""
        if (axes := self._axes(*call)) is None:
            raise UnsupportedError(
                "Only vmap takes Dask arrays: any other transformation needs the whole array at "
                "once.",
                "Call .compute() on the array, or put vmap outermost: the gradient of a sum is "
                "lw.vmap(lw.grad(f), (None, 0))(w, xs).sum(axis=0).",
            )
        return axes

    def _under_jit(self) -> Any:
        layer: Any = self
        while isinstance(layer, Compiled) and layer._kind == "jit":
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
        if self._maker is None:
            return str(inner)
        declared = inspect.signature(self._maker).parameters
        defaults = {name: x.default for name, x in declared.items()} | vars(Options())
        given = self._settings | {name: getattr(self._options, name) for name in NAMES}
        changed = (f", {name}={x!r}" for name, x in given.items() if x != defaults[name])
        return f"{self._kind}({inner}{''.join(changed)})"


@boundary
def _enter(reference: Callable[[], Any], twin: Compiled, /, *args: Any, **kwargs: Any) -> Any:
    return (reference() or twin)._entry(*args, **kwargs)


def on_symbols(fn: Function) -> Compiled:
    """`jit(fn)`, for a call that reads a graph's outputs, and so adds nodes instead of running."""
    return Compiled(fn, functools.partial(writes.call_on_copies, fn), Options())
