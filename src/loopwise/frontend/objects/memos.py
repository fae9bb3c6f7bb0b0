"""Functions under `functools.cache` that recur on run-time values. Each example has a memo."""

from typing import Any

from loopwise.frontend.objects import mappings, protocol
from loopwise.frontend.objects.protocol import Args, Keywords
from loopwise.frontend.trace import recursion, state
from loopwise.frontend.trace.demands import General
from loopwise.frontend.trace.model import Unshareable
from loopwise.frontend.trace.state import Slot
from loopwise.library.python import growth


class _Running(set[object]):
    pass


def start() -> None:
    """At the start of an example, or of the whole program."""
    trace = state.current()
    wishes = (x for x in trace.demands.granted if x.form is General.MEMO)
    for cached in sorted((wish.site for wish in wishes), key=id):
        trace.arenas[-1][cached] = Slot(protocol.call(mappings.imitation(dict)))


def call(cached: Any, function: object, args: Args, kwargs: Keywords) -> object:
    """`function` is what `cached` wraps."""
    trace, running = state.current(), state.current().memo(_Running)
    if not trace.grants(General.MEMO, cached):
        if cached in running:
            trace.wish(General.MEMO, [cached])
            return protocol.call(function, *args, **kwargs)
        running.add(cached)
        try:
            return protocol.call(function, *args, **kwargs)
        finally:
            running.remove(cached)
    if not (memo := trace.arenas[-1].get(cached)):
        raise Unshareable

    def run(arguments: recursion.Arguments) -> object:
        is_typed = cached.cache_parameters()["typed"]
        return protocol.call(growth.remembered, memo.value, function, is_typed, *arguments)

    return recursion.call(cached, cached.__name__, run, (tuple(args), tuple(kwargs.items())))
