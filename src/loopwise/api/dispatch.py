"""From a call to machine code: use an earlier compilation whose guards hold, or make a new one."""

from __future__ import annotations

import collections
import functools
import os
import types
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from loopwise import frontend
from loopwise.api.options import Options
from loopwise.api.pipeline import Runner, build, compiling
from loopwise.api.progress import Bar
from loopwise.backends.progress import listening
from loopwise.frontend import History, Translation
from loopwise.frontend.inputs import is_on_device

FUNCTIONS = 256
"""How many functions keep their compilations. The least recently compiled goes first."""
VARIANTS = 32
"""How many compilations each keeps."""


class Keyed:
    """An object that is compiled like a function, and so has compilations of its own."""


@dataclass
class _Compilations:
    history: History = field(default_factory=History)
    variants: list[tuple[Translation, Runner]] = field(default_factory=list)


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
    if not options.progress or options.executor or translation.executor:
        return translation.assemble(runner(arguments, options))
    with Bar() as bar, listening(bar.report):
        return translation.assemble(runner(arguments, options))


def prepare(
    key: Hashable, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], options: Options
) -> tuple[Translation, Runner, list[Any]]:
    """The code for a call, and the arguments for that code."""
    key = key, options.backend, options.strategy, options.fastmath, options.executor is None
    return _find(key, function, args, kwargs) or _compile(key, function, args, kwargs, options)


def _find(key: Hashable, *call: Any) -> tuple[Translation, Runner, list[Any]] | None:
    for translation, executable in known.variants if (known := _cache.get(key)) else ():
        if translation.fetch and (arguments := translation.fetch(*call)) is not None:
            return translation, executable, arguments
    return None


def _compile(
    key: Hashable, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], options: Options
) -> tuple[Translation, Runner, list[Any]]:
    with compiling:
        if found := _find(key, function, args, kwargs):  # Another thread was first.
            return found
        known = _cache.setdefault(key, _Compilations())
        _cache.move_to_end(key)
        while len(_cache) > FUNCTIONS:
            _cache.popitem(last=False)
        translation = frontend.translate(function, args, kwargs, known.history)
        executable = _runner(translation, options)
        arguments, translation.arguments = translation.arguments, []
        if translation.fetch:
            known.variants = [(translation, executable), *known.variants[: VARIANTS - 1]]
        return translation, executable, arguments


def _runner(translation: Translation, options: Options) -> Runner:
    function = translation.function
    if (symbol := translation.symbol) is not None:
        return lambda arguments, _: symbol.apply(function, arguments)
    sharded = options.executor is not None or translation.executor is not None
    if options.backend == "cuda":
        if sharded:
            raise ValueError('backend="cuda" uses the GPU of this process, and takes no executor')
        from loopwise.api import gpu

        return gpu.Offloaded(function, translation.strided, options)
    if any(map(is_on_device, translation.arguments)):
        raise TypeError('the function reads an array that is on a GPU; pass backend="cuda"')
    if sharded:
        from loopwise.api import sharding

        return sharding.build(translation, options)
    return build(function, translation.strided, options)
