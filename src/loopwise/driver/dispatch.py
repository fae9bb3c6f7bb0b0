"""From a call to machine code: use an earlier compilation whose guards hold, or make a new one."""

import dataclasses
import functools
import types
from collections.abc import Collection, Hashable
from typing import Any

from loopwise.driver import caches, error_state, pipeline, progress_bar
from loopwise.driver.options import Options
from loopwise.driver.pipeline import Runner, compiling
from loopwise.frontend import Translation
from loopwise.interop.arrays import is_cupy
from loopwise.ir import Function, serialization


class Keyed:
    """An object that is compiled like a function, and so has compilations of its own."""


def identity(function: Any) -> Hashable:
    """What a function has in common with the others that may share its compilations."""
    if type(function) is types.FunctionType:
        return id(function.__code__)
    if isinstance(function, functools.partial):
        keyed = [identity(x) for x in function.args if callable(x) or isinstance(x, Keyed)]
        return identity(function.func), *keyed
    if isinstance(function, Keyed):
        return id(function)
    inner = getattr(function, "_traced", None) or getattr(function, "__func__", None)
    return identity(inner) if inner else id(type(function))


def run(
    key: Hashable, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], options: Options
) -> Any:
    """`function(*args, **kwargs)`, compiled. `key` is its `identity`."""
    translation, runner, arguments = prepare(key, function, args, kwargs, options)
    if not options.progress:
        outputs = runner(arguments, options)
    else:
        with progress_bar.shown():
            outputs = runner(arguments, options)
    for k, position in enumerate(translation.tallied, -len(translation.tallied)):
        arguments[position][...] = outputs[k]
    if translation.commit:
        return translation.commit(outputs, args, kwargs)
    return translation.assemble(outputs)


def prepare(
    key: Hashable, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], options: Options
) -> tuple[Translation, Runner, list[Any]]:
    """The code for a call, and the arguments for that code."""
    if error_state.current() is not error_state.permitted:  # Spares a warm call another call.
        error_state.require_quiet()
    call = function, args, kwargs
    (translation, runners), arguments = caches.find(key, *call) or caches.translate(key, *call)
    if (code_key := options.code_key) not in runners:
        with compiling:
            if code_key not in runners:
                runners[code_key] = _runner(translation, arguments, options)
    for position in translation.seeds:
        arguments[position] = arguments[position].draw()
    return translation, runners[code_key], arguments


def translated(
    key: Hashable, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Translation, list[Any]]:
    """As `prepare`, with no code."""
    call = function, args, kwargs
    (translation, _), arguments = caches.find(key, *call) or caches.translate(key, *call)
    return translation, arguments


def _runner(translation: Translation, arguments: list[Any], options: Options) -> Runner:
    function, nested = translation.function, translation.executor
    if (symbol := translation.symbol) is not None:
        return lambda arguments, _: symbol.apply(function, arguments)
    if nested is not None and options.executor is None:
        with_nested = functools.partial(dataclasses.replace, executor=nested)
        sharded = _runner(translation, arguments, with_nested(options))
        return lambda arguments, options: sharded(arguments, with_nested(options))
    if options.backend != "cuda" and any(map(is_cupy, arguments)):
        raise TypeError('the function reads an array that is on a GPU; pass backend="cuda"')
    if translation.fetch:
        return _build(function, translation.strided, options)
    code, messages = serialization.pack(function)
    return caches.packed_runner(
        code, lambda k, values: messages[k].deliver(values), translation.strided, options, _build
    )


def _build(function: Function, strided: Collection[int], options: Options) -> Runner:
    if options.backend == "cuda":
        from loopwise.driver import gpu

        return gpu.build(function, strided, options)
    if options.executor is not None:
        assert options.distributor
        return options.distributor.build(function, strided, options)
    return pipeline.build(function, strided, options)
