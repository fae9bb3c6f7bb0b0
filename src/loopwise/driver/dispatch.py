"""From a call to machine code: use an earlier compilation whose guards hold, or make a new one."""

from __future__ import annotations

import collections
import dataclasses
import functools
import os
import types
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from typing import Any

from loopwise import frontend
from loopwise.backends.progress import listening
from loopwise.driver import pipeline
from loopwise.driver.options import Options
from loopwise.driver.pipeline import Runner, compiling
from loopwise.driver.progress import Bar
from loopwise.frontend import History, Translation
from loopwise.interop.arrays import is_cupy
from loopwise.ir import Function

FUNCTIONS = 256
"""How many functions keep their compilations. The least recently compiled goes first."""
VARIANTS = 32
"""How many translations each keeps."""


class Keyed:
    """An object that is compiled like a function, and so has compilations of its own."""


@dataclass
class _Variant:
    translation: Translation
    runners: dict[Hashable, Runner] = field(default_factory=dict)
    """By the `code_key` of the options, on which a translation does not depend."""


@dataclass
class _Compilations:
    history: History = field(default_factory=History)
    variants: list[_Variant] = field(default_factory=list)


_cache: collections.OrderedDict[Hashable, _Compilations] = collections.OrderedDict()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=compiling.acquire,
        after_in_parent=compiling.release,
        after_in_child=compiling.release,
    )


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
        return translation.assemble(runner(arguments, options))
    with Bar() as bar, listening(bar.report):
        return translation.assemble(runner(arguments, options))


def prepare(
    key: Hashable, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], options: Options
) -> tuple[Translation, Runner, list[Any]]:
    """The code for a call, and the arguments for that code."""
    call = function, args, kwargs
    variant, arguments = _find(key, *call) or _translate(key, *call)
    if (runner := variant.runners.get(code_key := options.code_key)) is None:
        with compiling:
            if (runner := variant.runners.get(code_key)) is None:
                runner = variant.runners[code_key] = _runner(
                    variant.translation, arguments, options
                )
    return variant.translation, runner, arguments


def _find(key: Hashable, *call: Any) -> tuple[_Variant, list[Any]] | None:
    for variant in known.variants if (known := _cache.get(key)) else ():
        if (fetch := variant.translation.fetch) and (arguments := fetch(*call)) is not None:
            return variant, arguments
    return None


def _translate(
    key: Hashable, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[_Variant, list[Any]]:
    with compiling:
        if found := _find(key, function, args, kwargs):  # Another thread was first.
            return found
        known = _cache.setdefault(key, _Compilations())
        _cache.move_to_end(key)
        while len(_cache) > FUNCTIONS:
            _cache.popitem(last=False)
        translation = frontend.translate(function, args, kwargs, known.history)
        arguments, translation.arguments = translation.arguments, []
        variant = _Variant(translation)
        if translation.fetch:
            known.variants = [variant, *known.variants[: VARIANTS - 1]]
        return variant, arguments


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
    from loopwise.driver import programs
    from loopwise.ir import serialization

    code, messages = serialization.pack(function)
    return programs.runner(
        code, lambda k, values: messages[k].deliver(values), translation.strided, options, _build
    )


def _build(function: Function, strided: Collection[int], options: Options) -> Runner:
    if options.backend == "cuda":
        from loopwise.driver import gpu

        return gpu.build(function, strided, options)
    if options.executor is not None:
        from loopwise import distributed

        return distributed.build(function, strided, options)
    return pipeline.build(function, strided, options)
