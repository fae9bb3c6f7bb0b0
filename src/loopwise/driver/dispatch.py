"""From a call to machine code: use an earlier compilation whose guards hold, or make a new one."""

import contextlib
import dataclasses
import functools
import types
from collections.abc import Callable, Collection, Hashable
from typing import Any, TypeAlias

from loopwise.driver import caches, error_state, pipeline, progress_bar, shortcuts, stored
from loopwise.driver.attempts import Attempt
from loopwise.driver.options import Options
from loopwise.driver.pipeline import Runner, compiling
from loopwise.driver.shortcuts import Binder
from loopwise.frontend import Translation
from loopwise.interop.arrays import is_cupy
from loopwise.ir import Function, serialization

Call: TypeAlias = tuple[Any, tuple[Any, ...], dict[str, Any]]
"""A function and its arguments."""

_UNFIT = object()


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
    key: Hashable,
    function: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    options: Options,
    keep: Callable[[Binder | None], None] = lambda bind: None,
) -> Any:
    """`function(*args, **kwargs)`, compiled. `key` is its `identity`.

    `keep` is given what makes a shortcut for more calls like this one, if there is one.
    """
    if options.progress:
        translation, runner, arguments = prepare(key, function, args, kwargs, options)
        return _result(translation, runner(arguments, options), arguments, args, kwargs)
    error_state.require_quiet()
    call, is_plain = (function, args, kwargs), not kwargs and options.allows_shortcuts
    found = caches.find(key, *call)
    if not found and is_plain and (bind := _restored(key, call, options)):
        if (result := bind(function, options, lambda *args: _UNFIT)(*args)) is not _UNFIT:
            keep(bind)
            return result
        keep(None)
    variant, arguments = found or caches.translate(key, *call)
    translation, runner = variant.translation, _prepared(variant, arguments, options)
    if is_plain and options.code_key not in variant.binders:
        with compiling:
            variant.binders[options.code_key] = _binder(translation, runner, call, options)
    if is_plain and (bind := variant.binders[options.code_key]):
        keep(bind)
    return _result(translation, runner(arguments, options), arguments, args, kwargs)


def _result(
    translation: Translation,
    outputs: list[Any],
    arguments: list[Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    """What the call returns. Its writes reach the caller's arrays here."""
    for k, position in enumerate(translation.tallied, -len(translation.tallied)):
        arguments[position][...] = outputs[k]
    if translation.commit:
        return translation.commit(outputs, args, kwargs)
    return translation.assemble(outputs)


def prepare(
    key: Hashable, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], options: Options
) -> tuple[Translation, Runner, list[Any]]:
    """The code for a call, and the arguments for that code."""
    error_state.require_quiet()
    with progress_bar.compiling() if options.progress else contextlib.nullcontext():
        variant, arguments = _variant(key, (function, args, kwargs))
        runner = _prepared(variant, arguments, options)
    if options.progress:
        runner = progress_bar.running()(runner)
    return variant.translation, runner, arguments


def translated(
    key: Hashable, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Translation, list[Any]]:
    """As `prepare`, with no code."""
    variant, arguments = _variant(key, (function, args, kwargs))
    return variant.translation, arguments


def _variant(key: Hashable, call: Call) -> tuple[caches.Variant, list[Any]]:
    return caches.find(key, *call) or caches.translate(key, *call)


def _prepared(variant: caches.Variant, arguments: list[Any], options: Options) -> Runner:
    """It also draws the seeds among the arguments."""
    translation, runners, _ = variant
    if (code_key := options.code_key) not in runners:
        with compiling:
            if code_key not in runners:
                runners[code_key] = _runner(translation, arguments, options)
    for position in translation.seeds:
        arguments[position] = arguments[position].draw()
    return runners[code_key]


def _binder(
    translation: Translation, runner: Runner, call: Call, options: Options
) -> Binder | None:
    """It is also stored on disk, as is one for code that may give up."""
    first = runner
    while isinstance(first, Attempt):
        first = first.first
    has_effects = translation.commit or translation.tallied or translation.seeds
    if not isinstance(first, pipeline.Native) or not translation.fetching or has_effects:
        return None
    if first.loaded.image.convention.composite or not translation.function.body.results:
        return None
    stored.save(stored.name_of(*call[:2], options), translation, first.loaded)
    is_whole = first is runner
    return (
        shortcuts.binder(translation.fetching, translation.recipe, first.loaded)
        if is_whole
        else None
    )


def _restored(key: Hashable, call: Call, options: Options) -> Binder | None:
    """From an earlier process."""
    known = caches.restored.get(place := (key, options.code_key), [])
    for fetch, bind in known:
        if fetch(*call) is not None:
            return bind
    with compiling:
        if found := stored.load(stored.name_of(*call[:2], options), *call):
            caches.restored[place] = [found, *known][: caches.VARIANTS]
    return found[1] if found else None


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
