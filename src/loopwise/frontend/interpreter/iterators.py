"""The built-ins that make and advance iterators, and the parts of `itertools` that move items."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from loopwise import ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.numpy import shapes
from loopwise.frontend.objects import attributes, operators, values
from loopwise.frontend.objects.iteration import (
    ENDLESS,
    Cursor,
    Range,
    Sequence,
    Stream,
    as_list,
    as_sequence,
    bounded,
    items_of,
    iterator,
    not_iterable,
)
from loopwise.frontend.objects.table import native
from loopwise.frontend.trace import containers, control, failures, state
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.state import Slot
from loopwise.ir import INDEX, Dim
from loopwise.ops import dims


@native("builtins.range")
def range_(*args: Any) -> Any:
    if containers.is_concrete(args):
        return failures.attempt(range, *args)
    failures.attempt(range, *[1] * len(args))
    bounds = [shapes.as_dim(argument) for argument in args]
    return Range(*([0, *bounds, 1] if len(args) == 1 else [*bounds, 1][:3]))


@native("builtins.iter")
def iter_(iterable: Any, /) -> Any:
    iterable = iterator(iterable)
    return iterable if isinstance(iterable, Stream | Cursor) else Cursor(as_sequence(iterable))


@native("builtins.next")
def next_(source: Any, /, *default: Any) -> Any:
    def exhausted() -> Any:
        return default[0] if default else failures.fail(StopIteration())

    if isinstance(source, Stream):
        found, first = Slot(False), Slot(state.DEAD)

        def take(item: Any) -> bool:
            found.set(True)
            first.set(item)
            return False

        source.drain(take)
        return control.branch(operators.truth(found.value), lambda: first.value, exhausted)
    if isinstance(source, Iterator):
        raise not_iterable(source)
    if not isinstance(source, Cursor):
        failures.fail(TypeError(f"'{attributes.type_name(source)}' object is not an iterator"))
    rest = source.rest()

    def advance() -> Any:
        source.position.set(operators.binary("add", source.position.value, 1))
        return rest.item(0)

    return control.branch(ops.less(0, ops.as_value(rest.length)), advance, exhausted)


@native("builtins.enumerate")
def enumerate_(iterable: Any, start: Any = 0) -> Any:
    if isinstance(iterable := iterator(iterable), Stream):
        counter = Slot(start)

        def numbered(item: Any) -> tuple[Any, Any]:
            number = counter.value
            counter.set(operators.binary("add", number, 1))
            return number, item

        return Stream(lambda consumer: iterable.drain(lambda item: consumer(numbered(item))))
    return zip_(count(values.length(shapes.as_dim(start))), iterable)


def _in_groups(whole: Sequence, size: int) -> Cursor:
    """`zip(it, it)`."""

    def group(k: Dim) -> tuple[Any, ...]:
        return tuple(whole.item(dims.dot([k], [size], j)) for j in range(size))

    return Cursor(Sequence(dims.floor_divide(whole.length, size), group, whole.unrolled))


def _driven(iterables: tuple[Any, ...], position: int) -> Stream:
    """A zip in which the generator at `position` sets the pace."""
    others = [as_sequence(x) for k, x in enumerate(iterables) if k != position]
    length = functools.reduce(
        ops.minimum, [ops.as_value(x.length) for x in others], ops.as_value(ENDLESS)
    )
    done = Slot(0)

    def run(consumer: Callable[[Any], Test]) -> None:
        def consume(item: Any) -> Test:
            k = shapes.as_dim(done.value)
            done.set(values.length(dims.add(k, 1)))
            row = [other.item(k) for other in others]
            wanted = consumer((*row[:position], item, *row[position:]))
            return ops.bitwise_and(
                control.as_flag(wanted), ops.less(ops.as_value(dims.add(k, 1)), length)
            )

        control.branch(
            ops.less(0, length), lambda: iterables[position].drain(consume), lambda: None
        )

    return Stream(run)


@native("builtins.zip")
def zip_(*iterables: Any, strict: bool = False) -> Any:
    iterables = tuple(map(iterator, iterables))
    if (
        not strict
        and len(iterables) > 1
        and all(x is iterables[0] and isinstance(x, Cursor) for x in iterables)
    ):
        return _in_groups(as_sequence(iterables[0]), len(iterables))
    streams = [k for k, x in enumerate(iterables) if isinstance(x, Stream) and not x.is_short()]
    if len(streams) == 1 and not strict:
        return _driven(iterables, streams[0])
    parts = [as_sequence(iterable) for iterable in iterables]
    length = parts[0].length if parts else 0
    for part in parts[1:]:
        if shapes.static(strict):
            error = failures.as_python(lambda *sizes: [*zip(*map(range, sizes), strict=True)])
            shapes.agree(
                length, part.length, error, *shapes.as_tuple(tuple(x.length for x in parts))
            )
        length = dims.minimum(length, part.length)
    unrolled = any(part.unrolled for part in parts)
    return Cursor(Sequence(length, lambda k: tuple(part.item(k) for part in parts), unrolled))


@native("builtins.reversed")
def reversed_(iterable: Any, /) -> Any:
    if isinstance(iterable, Cursor | Stream):
        failures.fail(TypeError("'generator' object is not reversible"))
    whole = as_sequence(iterable)
    if isinstance(iterable, Range) and isinstance(iterable.step, int) and abs(iterable.step) == 1:
        start, stop, step = iterable.bounds
        return Range(dims.subtract(stop, step), dims.subtract(start, step), -iterable.step)
    last = dims.subtract(whole.length, 1)
    return Cursor(
        Sequence(whole.length, lambda k: whole.item(dims.subtract(last, k)), whole.unrolled)
    )


@native("itertools.count")
def count(start: Any = 0, step: Any = 1) -> Any:
    if values.dtype_of(start) != INDEX or values.dtype_of(step) != INDEX:
        raise UnsupportedError("`itertools.count` can be compiled only for integers.")

    def item(k: Dim) -> Any:
        return operators.binary("add", start, operators.binary("mul", values.length(k), step))

    return Cursor(Sequence(ENDLESS, item))


def rearranged(function: Callable[..., Iterator[Any]], *args: Any, **kwargs: Any) -> Any:
    """The result of a function of `itertools` that only moves items about."""
    listed = [shapes.static(x) if values.is_number(x) or x is None else as_list(x) for x in args]
    items = failures.attempt(function, *listed, **shapes.static(kwargs))
    return Cursor(items_of(tuple(bounded(items))))


for _name in (
    "product",
    "permutations",
    "combinations",
    "combinations_with_replacement",
    "pairwise",
):
    native(f"itertools.{_name}")(functools.partial(rearranged, getattr(itertools, _name)))
