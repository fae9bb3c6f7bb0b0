"""Compilations that are found by their IR, for when there is no translation to keep them with.

That is so on a worker, and for a function without source, which is translated at every call. Equal
IR may come with other messages each time, so the code is compiled with relays in their place.
"""

from __future__ import annotations

import collections
import contextvars
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, TypeAlias

from loopwise.driver import pipeline
from loopwise.driver.options import Options
from loopwise.errors import Location
from loopwise.ir import Message, serialization

Deliver: TypeAlias = Callable[[int, Sequence[Any]], Any]
"""Does the work of the message with a number, for the values that it is sent."""

PROGRAMS = 64
"""How many a process keeps. The least recently used goes first."""

_runners: collections.OrderedDict[Hashable, pipeline.Runner] = collections.OrderedDict()
_deliver = contextvars.ContextVar[Deliver]("deliver")


def runner(
    code: bytes,
    deliver: Deliver,
    strided: Collection[int],
    options: Options,
    build: pipeline.Builder,
) -> pipeline.Runner:
    """What `build` makes of a packed function."""
    key = code, tuple(strided), options.code_key
    with pipeline.compiling:
        if key not in _runners:
            _runners[key] = build(serialization.unpack(code, _relay), strided, options)
        _runners.move_to_end(key)
        if len(_runners) > PROGRAMS:
            _runners.popitem(last=False)
        compiled = _runners[key]

    def run(arguments: Sequence[Any], options: Options) -> list[Any]:
        token = _deliver.set(deliver)
        try:
            return compiled(arguments, options)
        finally:
            _deliver.reset(token)

    return run


def _relay(number: int, location: Location | None) -> Message:
    return Message(f"message {number}", lambda values: _deliver.get()(number, values), location)
