"""Functions under `functools.cache` that recur on run-time values. Each example has a memo."""

from collections.abc import Callable, Hashable
from typing import Any

from loopwise import ir, nests, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.objects import mappings, numbers, protocol
from loopwise.frontend.objects.protocol import Args, Keywords
from loopwise.frontend.trace import recursion, state, tables
from loopwise.frontend.trace.demands import General
from loopwise.frontend.trace.model import Unshareable
from loopwise.frontend.trace.state import Slot
from loopwise.library.python import caching


class _Running(dict[object, set[Hashable]]):
    """For each cached function that is being called, the floats that its outermost call has."""


def start() -> None:
    """At the start of an example, or of the whole program."""
    trace = state.current()
    wishes = (x for x in trace.demands.granted if x.form is General.MEMO)
    for cached in sorted((wish.site for wish in wishes), key=id):
        trace.arenas[-1][cached] = Slot(_new())


def call(cached: Any, function: object, args: Args, kwargs: Keywords) -> object:
    """`function` is what `cached` wraps."""
    trace, running = state.current(), state.current().memo(_Running)
    is_outermost, has_memo = cached not in running, trace.grants(General.MEMO, cached)
    if not (is_outermost or has_memo):
        trace.wish(General.MEMO, [cached])
    floats = running.setdefault(cached, _with_slopes((args, kwargs)))
    try:
        if not has_memo:
            return _as_if_kept(lambda: protocol.call(function, *args, **kwargs))
        if not (memo := trace.arenas[-1].get(cached)):
            raise Unshareable
        if is_outermost and floats:  # An earlier call's may be equal, and have other slopes.
            memo.set(_new())

        def run(arguments: recursion.Arguments) -> object:
            if not _with_slopes(arguments) <= floats:
                raise UnsupportedError(*caching.FLOAT_KEYS)
            is_typed = cached.cache_parameters()["typed"]
            return protocol.call(caching.remembered, memo.value, function, is_typed, *arguments)

        arguments = tuple(args), tuple(kwargs.items())
        return _as_if_kept(lambda: recursion.call(cached, cached.__name__, run, arguments))
    finally:
        if is_outermost:
            del running[cached]


def _as_if_kept(run: Callable[[], object]) -> object:
    """Python's cache serves all examples. Nothing may show that each has its own."""
    code, since = ir.current().region.ops, state.now()
    start, result = len(code), run()
    each = (x for op in code[start:] for x in (op, *(y for z in op.regions for y in z.reach())))
    if any(op.primitive is ops.notify for op in each):
        raise UnsupportedError(
            "A cached function cannot print, warn or log: that depends on what Python has cached.",
            "Do that in its caller.",
        )
    for slot in (x.slot() for x in tables.mutable_in(result)):
        if slot and slot.birth > since:
            slot.frozen = "A cached result"
    return result


def _new() -> object:
    return protocol.call(mappings.imitation(dict))


def _with_slopes(arguments: object) -> set[Hashable]:
    """The run-time floats among them, under a derivative."""
    given = nests.leaves(arguments) if state.current().differentiations else ()
    each = (y for x in given if numbers.is_number(x) for _, y in numbers.options_of(x))
    return {x.value for x in each if isinstance(x, numbers.Scalar) and x.dtype.kind in "fc"}
