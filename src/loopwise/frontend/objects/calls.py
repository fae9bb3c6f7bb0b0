"""Calling anything: functions with source are interpreted, and known ones are replaced."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from loopwise import ir, nests
from loopwise.errors import UnsupportedError
from loopwise.frontend import limits
from loopwise.frontend.guards import captures
from loopwise.frontend.interpreter import (
    binding,
    frames,
    source,
    sourceless,
    statements,
    subroutines,
)
from loopwise.frontend.interpreter.syntax import Syntax, syntax_of
from loopwise.frontend.numpy import lapack, shapes, ufuncs
from loopwise.frontend.objects import attributes, constants, iteration, table, values
from loopwise.frontend.objects.values import Choice, StandIn
from loopwise.frontend.trace import containers, control, failures, state
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.state import LimitError
from loopwise.library import registry

EAGER_SIZE = 256
"""A library function of constants is simply called, unless an integer above this may be a size."""

_PURE_MODULES = {"cmath", "math", "numpy", "scipy", "fractions", "decimal", "statistics"}
_PURE_BUILTINS = {
    *("ascii", "bin", "bytes", "callable", "chr", "format", "frozenset", "hex", "issubclass"),
    *("oct", "ord", "range", "set", "slice", "max", "min", "sum", "sorted", "any", "all"),
}
_IMMUTABLE = (str, bytes, int, float, complex, range, frozenset, type)
_READERS = {
    *(f"builtins.{name}" for name in ("all", "any", "len", "max", "min", "sum")),
    *(f"numpy.{name}" for name in ("array", "asarray", "max", "mean", "min", "prod", "sum")),
}
_IMPURE_WORDS = ("random", "rvs", "save", "load", "seterr", "printoptions", "fromfile", "memmap")


@dataclasses.dataclass(eq=False)
class Closure(StandIn):
    """A function that the compiled code itself defines."""

    syntax: Syntax
    enclosing: frames.Frame
    defaults: tuple[Any, ...]
    keyword_defaults: dict[str, Any]

    kind = types.FunctionType

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return call(self, *args, **kwargs)


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`function(*args, **kwargs)`, in the program being compiled."""
    if isinstance(function, Closure):
        return _interpret(function.syntax, function, args, kwargs)
    if isinstance(function, Choice):
        return control.fork(function, lambda option: call(option, *args, **kwargs))
    if isinstance(function, types.MethodType):
        return call(function.__func__, function.__self__, *args, **kwargs)
    if isinstance(function, functools.partial):
        return call(function.func, *function.args, *args, **(function.keywords | kwargs))
    if name := table.name_of(function):
        if name not in table.NATIVES and _is_pure(function) and _is_eager((args, kwargs)):
            return call_really(function, args, kwargs)
        if lapack.applies(name, args, kwargs):
            return lapack.call(function, args, kwargs)
        return call_named(name, *args, **kwargs)
    if isinstance(function, np.ufunc):
        return _call_native(ufuncs.call, function.__name__, (function, *args), kwargs)
    if isinstance(function, types.FunctionType) and not _is_pure(function):
        return _call_python(function, args, kwargs)
    kind = function if isinstance(function, type) else type(function)
    if kind.__module__.startswith(
        (
            "loopwise.api",
            "loopwise.driver",
            "loopwise.interop",
            "loopwise.diagnostics",
            "loopwise.frontend.staging",
        )
    ):
        return function(*args, **kwargs)
    if kind is function and (made := attributes.construct(kind, args, kwargs)) is not None:
        return made
    if method := attributes.special(function, "__call__"):
        return call(method, *args, **kwargs)
    if isinstance(function, np.vectorize) and not (function.excluded or function.signature):
        inner, dtypes = (attributes.get(function, name) for name in ("pyfunc", "otypes"))
        return call_named("numpy.vectorize.__call__", inner, dtypes and dtypes[0], *args, **kwargs)
    if type(function).__name__ == "_lru_cache_wrapper":
        if containers.is_concrete((args, kwargs)):
            return call_really(function, args, kwargs)
        wrapped = state.current().captures.read(function, ".__wrapped__", function.__wrapped__, "")
        return call(wrapped, *args, **kwargs)
    if not callable(function) or isinstance(function, StandIn):
        failures.fail(TypeError(f"'{attributes.type_name(function)}' object is not callable"))
    return _call_unknown(function, args, kwargs)


def only_reads(function: Any) -> bool:
    """Whether `function` takes a list of numbers as it would an array, and keeps no hold on it."""
    return table.name_of(function) in _READERS


def call_named(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Call the native or the replacement that is registered under `name`."""
    if name in table.NATIVES:
        return _call_native(table.NATIVES[name], name, args, kwargs)
    return call(table.replacement(name), *args, **kwargs)


def _call_native(
    function: Callable[..., Any], name: str, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    try:
        return control.forks(function)(*args, **kwargs)
    except TypeError:
        try:
            inspect.signature(function).bind(*args, **kwargs)
        except TypeError as error:
            raise UnsupportedError(f"This call of `{name}` cannot be compiled: {error}.") from None
        raise


# Real calls, on constants


def _module_of(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    if isinstance(function, np.ufunc):
        return "numpy"
    return getattr(function, "__module__", None) or type(owner).__module__


def _is_pure(function: Any) -> bool:
    """Whether the function is known to compute from its arguments alone, and to change nothing."""
    module, name = _module_of(function), getattr(function, "__name__", "")
    if module == "builtins":
        owner = getattr(function, "__self__", None)
        return name in _PURE_BUILTINS or isinstance(owner, _IMMUTABLE)
    impure = any(word in f"{module}.{name}" for word in _IMPURE_WORDS)
    return module.partition(".")[0] in _PURE_MODULES and not impure


def _is_eager(arguments: Any) -> bool:
    plain = (float, complex, str, np.inexact, np.dtype, type, types.NoneType)
    small = (x for x in nests.leaves(arguments) if not isinstance(x, plain))
    return all(isinstance(x, int | np.integer) and abs(int(x)) <= EAGER_SIZE for x in small)


def call_really(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    return constants.new(failures.attempt(function, *args, **kwargs))


def _call_unknown(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    module, name = _module_of(function), getattr(function, "__name__", type(function).__name__)
    full_name = name if module == "builtins" else f"{module.replace('._core', '')}.{name}"
    if "random" in module:
        raise captures.shared_generator(f"The state behind `{name}`")
    refusal = UnsupportedError(
        f"`{full_name}` has no compiled form.",
        "Call it outside the compiled function, or write it in Python with loops and NumPy.",
    )
    if not _is_pure(function) or any(
        callable(x) and not isinstance(x, type) for x in nests.leaves((args, kwargs))
    ):
        raise refusal
    try:
        args, kwargs = shapes.static((args, kwargs))
    except UnsupportedError:
        raise refusal from None
    try:
        with np.errstate(all="ignore"):
            return constants.new(function(*args, **kwargs))
    except Exception as error:
        if "read-only" in str(error):
            raise refusal from None
        failures.fail(error)


# Python functions


def _call_python(function: types.FunctionType, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    module = str(function.__globals__.get("__name__"))
    if module.startswith(
        (
            "loopwise.frontend",
            "loopwise.api",
            "loopwise.driver",
            "loopwise.interop",
            "loopwise.diagnostics",
        )
    ):
        return function(*args, **kwargs)
    if function in registry.SCALAR_FUNCTIONS and not kwargs and all(map(values.is_number, args)):
        return subroutines.call(function, args)
    if module == "random":
        raise captures.shared_generator(f"The state behind `{function.__name__}`")
    return interpret(function, args, kwargs)


def interpret(function: types.FunctionType, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if function.__code__.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise UnsupportedError(
            f"`{function.__name__}` is an async function, which cannot be compiled."
        )
    if definition := source.definition(function):
        return _interpret(syntax_of(definition), function, args, kwargs)
    return sourceless.call(function, args, kwargs)


def _interpret(syntax: Syntax, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if syntax.is_generator:
        enclosing_location = ir.current().location

        def run(consumer: Callable[[Any], Test]) -> None:
            builder = ir.current()
            location, builder.location = builder.location, enclosing_location
            _run(syntax, function, args, kwargs, consumer)
            builder.location = location

        return iteration.Stream(run)
    return _run(syntax, function, args, kwargs, None)


def _run(
    syntax: Syntax,
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    consumer: Callable[[Any], Test] | None,
) -> Any:
    trace = state.current()
    if isinstance(function, Closure):
        frame = frames.Frame(syntax, function.enclosing.function, function.enclosing)
    else:
        frame = frames.Frame(syntax, function, None)
    if frame.depth > limits.CALL_DEPTH:
        raise _too_deep(frame)
    frame.consumer = consumer
    for name, value in binding.bind(frame, function, args, kwargs).items():
        frame.variables[name].value = value
    location, trace.frame = trace.builder.location, frame
    try:
        statements.execute(frame, syntax.body)
    finally:
        trace.frame = frame.caller
    trace.builder.location = location
    return containers.usable(frame.result.value, "The result")


def _too_deep(frame: frames.Frame) -> LimitError:
    """Name the function that recurs."""
    chain, location = [], ir.current().location
    while location:
        chain.append(location._replace(caller=None))
        location = location.caller
    name = max(chain, key=chain.count).function if chain else frame.name
    return LimitError(
        f"`{name}` recurses to a depth that depends on the data, or more than "
        f"{limits.CALL_DEPTH} calls deep.",
        "Write the recursion as a `while` loop, with an array for a stack if it needs one.",
    )
