"""The built-ins that make and advance iterators, and the parts of `itertools` that move items."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence

from loopwise import ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.objects import foreign, growing, iterators, numbers, protocol
from loopwise.frontend.objects.instances import Instance
from loopwise.frontend.objects.iterators import (
    ENDLESS,
    Consumer,
    Cursor,
    Items,
    Iterator,
    Stream,
    iterate,
)
from loopwise.frontend.objects.ranges import Range
from loopwise.frontend.objects.table import native
from loopwise.frontend.trace import control, failures, sizes, state
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.state import Slot
from loopwise.ir import INDEX, Dim
from loopwise.library import intrinsics
from loopwise.library.python import growth, iteration
from loopwise.ops import dims


@native("builtins.range")
def range_(*args: object) -> object:
    if protocol.is_concrete(args):
        return failures.attempt(range, *args)
    failures.attempt(range, *[1] * len(args))
    bounds = [protocol.as_dim(argument) for argument in args]
    return Range(*([0, *bounds, 1] if len(args) == 1 else [*bounds, 1][:3]))


@native("builtins.iter")
def iter_(iterable: object, /) -> object:
    found = protocol.of(iterable)
    method = found.special("__iter__") if isinstance(found, Instance) else None
    return protocol.call(method) if method else iterate(iterable)


@native(f"{intrinsics.__name__}.stepwise")
def stepwise(source: object) -> object:
    if isinstance(source, Stream):
        source.expect_steps()
    return source


@native("builtins.next")
def next_(source: object, /, *default: object) -> object:
    if isinstance(found := protocol.of(source), Instance) and (method := found.special("__next__")):
        return (
            next_(protocol.call(growth.stepped, source), *default)
            if default
            else protocol.call(method)
        )
    if not isinstance(source, Iterator):
        protocol.of(source).lack(
            "`next` on this iterator", "next", "'{}' object is not an iterator"
        )
    return source.next(lambda: default[0] if default else failures.fail(StopIteration()))


@native("builtins.enumerate")
def enumerate_(iterable: object, start: object = 0) -> object:
    if isinstance(source := iterate(iterable), Stream):
        return protocol.call(iteration.enumerated, source, numbers.length(protocol.as_dim(start)))
    return zip_(count(numbers.length(protocol.as_dim(start))), source)


def _in_groups(whole: Items, size: int) -> Cursor:
    """`zip(it, it)`."""

    def group(k: Dim) -> tuple[object, ...]:
        return tuple(whole.at(dims.dot([k], [size], j)) for j in range(size))

    return Cursor(Items(dims.floor_divide(whole.length, size), group, whole.unrolled))


def _driven(stream: Stream, others: list[Items], position: int) -> Stream:
    """A zip in which the generator at `position` sets the pace."""
    length = functools.reduce(
        ops.minimum, [ops.as_value(x.length) for x in others], ops.as_value(ENDLESS)
    )
    done = Slot(0)

    def run(consumer: Consumer) -> None:
        def consume(item: object) -> Test:
            k = protocol.as_dim(done.value)
            done.set(numbers.length(dims.add(k, 1)))
            row = [other.at(k) for other in others]
            wanted = consumer((*row[:position], item, *row[position:]))
            return ops.bitwise_and(
                control.as_flag(wanted), ops.less(ops.as_value(dims.add(k, 1)), length)
            )

        control.branch(ops.less(0, length), lambda: stream.drain(consume), lambda: None)

    return Stream(run)


def _may_end_apart(cursors: Sequence[Iterator]) -> bool:
    """A loop of the user's may leave before it gets there. The library's never do."""
    lengths = [protocol.of(x).known_length() or 0 for x in cursors]
    pairs = (sizes.comparable(a, b) for a, b in itertools.pairwise(lengths))
    return not state.current().promotes and any(a != b for a, b in pairs)


@native("builtins.zip")
def zip_(*iterables: object, strict: bool = False) -> object:
    sources, strict = [*map(iterate, iterables)], protocol.specialize(strict)
    streams = [x for x in sources if isinstance(x, Stream)]
    if len(streams) == 1 and not strict:
        others = [x.take_items() for x in sources if x is not streams[0]]
        return _driven(streams[0], others, sources.index(streams[0]))
    if streams or (strict and _may_end_apart(sources)):
        first, *rest = sources
        first = protocol.call(iteration.resumed, first) if first in rest else first
        return protocol.call(iteration.zipped, first, (*map(stepwise, rest),), strict)
    if not strict and len(sources) > 1 and all(x is sources[0] for x in sources):
        return _in_groups(sources[0].take_items(), len(sources))
    parts = [source.take_items() for source in sources]
    length = parts[0].length if parts else 0
    for part in parts[1:]:
        if strict:
            error = failures.as_python(lambda *counts: [*zip(*map(range, counts), strict=True)])
            sizes.agree(length, part.length, error, *(x.length for x in parts))
        length = dims.minimum(length, part.length)
    unrolled = any(part.unrolled for part in parts)

    def require_unchanged() -> None:
        for part in parts:
            part.require_unchanged()

    return Cursor(
        Items(length, lambda k: tuple(x.at(k) for x in parts), unrolled, require_unchanged)
    )


@native("builtins.reversed")
def reversed_(iterable: object, /) -> object:
    found = protocol.of(iterable)
    if isinstance(found, Instance) and (method := found.special("__reversed__")):
        return protocol.call(method)
    if found.known_length() is None or not found.defines("__reversed__", "__getitem__"):
        found.lack("`reversed`", "reversed getitem", "'{}' object is not reversible")
    if isinstance(iterable, Range) and (step := iterable.bounds[2]) in (1, -1):
        start, stop, _ = iterable.bounds
        return Range(dims.subtract(stop, step), dims.subtract(start, step), dims.subtract(0, step))
    if isinstance(iterable, growing.List) and iterable.is_followed:
        return protocol.call(growth.following_back, iterable, protocol.call(len, iterable))
    whole = iterate(iterable).take_items()
    last = dims.subtract(whole.length, 1)
    return Cursor(dataclasses.replace(whole, at=lambda k: whole.at(dims.subtract(last, k))))


@native("itertools.count")
def count(start: object = 0, step: object = 1) -> object:
    if numbers.dtype_of(start) != INDEX or numbers.dtype_of(step) != INDEX:
        raise UnsupportedError("`itertools.count` can be compiled only for integers.")

    def item(k: Dim) -> object:
        return protocol.binary("add", start, protocol.binary("mul", numbers.length(k), step))

    return Cursor(Items(ENDLESS, item))


def rearranged(
    function: Callable[..., Iterable[object]], *args: object, **kwargs: object
) -> object:
    """The result of a function of `itertools` that only moves items about."""
    if function is itertools.pairwise and args and isinstance(args[0], Stream | growing.List):
        return protocol.call(iteration.in_pairs, *args)
    listed = [
        protocol.specialize(x) if numbers.is_number(x) or x is None else iterators.as_list(x)
        for x in args
    ]
    return foreign.taken(failures.attempt(function, *listed, **protocol.specialize(kwargs)))


for _name in (
    "product",
    "permutations",
    "combinations",
    "combinations_with_replacement",
    "pairwise",
):
    native(f"itertools.{_name}")(functools.partial(rearranged, getattr(itertools, _name)))
