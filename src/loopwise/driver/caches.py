"""Every compilation that a process keeps, found by its Python function or by its IR.

A warm call only reads, and takes no lock. So functions leave in the order in which they were last
compiled, not last used, and a list of variants is replaced, never changed.
"""

import contextvars
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import cachetools

from loopwise import frontend, system
from loopwise.collector import collection_paused
from loopwise.driver.options import Options
from loopwise.driver.pipeline import Builder, Runner, compiling
from loopwise.driver.shortcuts import Binder
from loopwise.errors import Location
from loopwise.ir import Message, serialization

FUNCTIONS = 256
"""How many functions keep their compilations."""
VARIANTS = 32
"""How many translations each keeps."""
PACKED_FUNCTIONS = 64
"""How many compilations are kept by their IR."""

Deliver: TypeAlias = Callable[[int, Sequence[Any]], Any]
"""Does the work of the message with a number, for the values that it is sent."""


class Variant(NamedTuple):
    translation: frontend.Translation
    runners: dict[Hashable, Runner]
    """By the `code_key` of the options, on which a translation does not depend."""
    binders: dict[Hashable, Binder | None]
    """Of shortcuts, likewise."""


_by_function = cachetools.FIFOCache[Hashable, tuple[frontend.History, list[Variant]]](FUNCTIONS)
_by_ir = cachetools.LRUCache[Hashable, Runner](PACKED_FUNCTIONS)
restored = cachetools.FIFOCache[Hashable, list[tuple[frontend.Fetcher, Binder]]](FUNCTIONS)
"""The shortcuts that came from disk, by function and `code_key`."""
_deliver = contextvars.ContextVar[Deliver]("deliver")

system.at_fork(
    before=compiling.acquire, after_in_parent=compiling.release, after_in_child=compiling.release
)


def find(key: Hashable, *call: Any) -> tuple[Variant, list[Any]] | None:
    """A variant whose guards hold for a function and its arguments, and what to run it on."""
    try:
        _, variants = _by_function[key]  # `get` would look twice, and could race with an eviction.
    except KeyError:
        return None
    for variant in variants:
        if (fetch := variant.translation.fetch) and (arguments := fetch(*call)) is not None:
            return variant, arguments
    return None


def translate(
    key: Hashable, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Variant, list[Any]]:
    """As `find`, but it makes the variant, and keeps it if it has guards."""
    with compiling, collection_paused():
        if found := find(key, function, args, kwargs):  # Another thread was first.
            return found
        history, variants = _by_function.setdefault(key, (frontend.History(), []))
        translation = frontend.translate(function, args, kwargs, history)
        variant = Variant(translation, runners={}, binders={})
        arguments, translation.arguments = translation.arguments, []
        kept = [variant, *variants] if translation.fetch else variants
        _by_function[key] = history, kept[:VARIANTS]
        return variant, arguments


def packed_runner(
    code: bytes, deliver: Deliver, strided: Collection[int], options: Options, build: Builder
) -> Runner:
    """What `build` makes of a packed function, for when no translation can keep the code.

    That is so on a worker, and for a function without source, which is translated at every call.
    Equal IR may come with other messages each time, so it is compiled with relays in their place.
    """
    key = code, tuple(strided), options.code_key
    with compiling:
        if (compiled := _by_ir.get(key)) is None:
            compiled = _by_ir[key] = build(serialization.unpack(code, _relay), strided, options)

    def run(arguments: Sequence[Any], options: Options) -> list[Any]:
        _deliver.set(deliver)
        return compiled(arguments, options)

    return lambda arguments, options: contextvars.copy_context().run(run, arguments, options)


def _relay(number: int, location: Location | None, is_refusal: bool) -> Message:
    return Message(
        f"message {number}", lambda values: _deliver.get()(number, values), location, is_refusal
    )
