"""Iterables. A `Sequence` has a length and an item at each position; a `Stream` pushes items."""

from __future__ import annotations

import itertools
import types
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from loopwise import ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import limits
from loopwise.frontend.interpreter import loops
from loopwise.frontend.numpy import shapes, views
from loopwise.frontend.objects import attributes, calls, constants, rows, subscripts, values
from loopwise.frontend.objects.values import Array, StandIn
from loopwise.frontend.trace import containers, control, failures, state
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.state import LimitError, Poison, Slot
from loopwise.ir import Dim, Value
from loopwise.ops import Window, dims

UNROLLED_LIST = 16
"""A loop over a longer list of numbers stays a loop."""
ENDLESS = 2**62

SPENT = Poison(
    "is an iterator that has been used already, and cannot be resumed in compiled code.",
    "Make it again, or keep its items in a list.",
)


@dataclass
class Sequence:
    length: Dim
    item: Callable[[Dim], Any]
    unrolled: bool = False
    """Whether its items can be had only at constant positions."""


class Range(StandIn):
    """A range with run-time bounds."""

    kind = range

    def __init__(self, start: Dim, stop: Dim, step: Dim) -> None:
        self.bounds = start, stop, step
        self.start, self.stop, self.step = shapes.as_tuple(self.bounds)
        by = ops.as_value(step)
        failures.require(ops.invert(ops.equal(by, 0)), failures.as_python(lambda: range(0, 0, 0)))
        down = ops.less(by, 0)
        low = ops.select(down, ops.as_value(stop), ops.as_value(start))
        high = ops.select(down, ops.as_value(start), ops.as_value(stop))
        span = ops.subtract(high, low)
        if by.const is None or abs(by.const) != 1:
            span = ops.add(ops.floor_divide(ops.subtract(span, 1), ops.absolute(by)), 1)
        if span.known_bounds is None:  # The subtraction may wrap round.
            span = ops.select(ops.less(low, high), ops.select(ops.less(span, 0), ENDLESS, span), 0)
        self.length = ops.as_dim(ops.maximum(span, 0))

    def item(self, position: Dim) -> Any:
        start, stop, step = map(ops.as_value, self.bounds)
        item = ops.add(start, ops.multiply(ops.as_value(position), step))
        # The bounds hold only where the position is in range, so others must not see them.
        region = ir.current().region
        here = isinstance(position, Value) and position.region is item.region is region
        if here and item is not position and step.const is not None:
            (least, most), (low, high) = start.bounds, stop.bounds
            ends = (least, max(high - 1, least)) if step.const > 0 else (min(low + 1, most), most)
            item.known_bounds = max(ends[0], item.bounds[0]), min(ends[1], item.bounds[1])
        return values.number(item, weak=True)


class Cursor(StandIn):
    """An iterator over a sequence."""

    kind = types.GeneratorType

    def __init__(self, sequence: Sequence) -> None:
        self.sequence = sequence
        self.position = Slot(0)

    def rest(self) -> Sequence:
        start, whole = shapes.as_dim(containers.usable(self.position.value)), self.sequence
        length = dims.subtract(whole.length, start)
        return Sequence(length, lambda k: whole.item(dims.add(start, k)), whole.unrolled)


class Stream(StandIn):
    """A generator. It runs once, giving each item to a consumer that says whether to go on."""

    kind = types.GeneratorType

    def __init__(self, run: Callable[[Callable[[Any], Test]], None]) -> None:
        self._run = run
        self._unused = Slot(True)
        self.length: Dim | None = None

    def is_short(self) -> bool:
        return isinstance(self.length, int) and self.length <= UNROLLED_LIST

    def drain(self, consumer: Callable[[Any], Test]) -> None:
        if containers.usable(self._unused.value) is False:
            return
        if self._unused.value is not True:
            raise SPENT.refusal("This")
        exhausted = True

        def consume(item: Any) -> Test:
            nonlocal exhausted
            wanted = consumer(item)
            exhausted &= control.decided(wanted) is True
            return wanted

        self._run(consume)
        self._unused.set(False if exhausted else SPENT)


def known_length(x: Any) -> Dim | None:
    if isinstance(x, Cursor):
        return x.rest().length
    sized = isinstance(x, Range | range | list | tuple | rows.Rows) or (
        isinstance(x, Array) and x.ndim
    )
    return as_sequence(x).length if sized else None


def iterator(x: Any) -> Any:
    """`x`, or what its own `__iter__` gives."""
    if attributes.special(x, "__next__"):
        raise not_iterable(x)
    method = attributes.special(x, "__iter__")
    return iterator(calls.call(method)) if method else x


def as_sequence(x: Any) -> Sequence:
    x = iterator(x)
    if isinstance(x, Cursor):
        rest = x.rest()
        x.position.set(SPENT)
        return rest
    if isinstance(x, range):
        x = Range(x.start, max(min(x.stop, 2**63 - 1), -(2**63)), x.step)
    if isinstance(x, Range):
        return Sequence(x.length, x.item)
    if isinstance(x, Array):
        failures.require(x.ndim > 0, lambda: TypeError("iteration over a 0-d array"))
        return Sequence(x.dims[0], lambda k: subscripts.element_or_view(x, Window.row(x.dims, k)))
    if isinstance(x, rows.Rows):
        return Sequence(x.array.dims[0], x.item)
    if isinstance(x, views.Flat):
        return as_sequence(x.read())
    if isinstance(x, Stream):
        x = tuple(as_list(x))
    if isinstance(x, values.Scalar):
        failures.fail(TypeError(f"'{attributes.type_name(x)}' object is not iterable"))
    spends = isinstance(x, Iterator) and state.current().captures.is_outside(x)
    if spends or isinstance(x, StandIn) or attributes.special(x, "__getitem__"):
        raise not_iterable(x)
    live = isinstance(x, (list, tuple, dict, *containers.DICT_VIEWS))
    return items_of(x if live else bounded(failures.attempt(iter, x)))


def not_iterable(x: Any) -> UnsupportedError:
    return UnsupportedError(
        f"Iteration over this {attributes.type_name(x)} cannot be compiled.",
        "Loop over an array, a range or a list, or write a generator function.",
    )


def items_of(items: Any) -> Sequence:
    count = len(items)

    def listed() -> Any:
        return items if isinstance(items, list | tuple) else list(items)

    def item(position: Dim) -> Any:
        if len(items) != count:
            raise UnsupportedError(
                f"A {type(items).__name__} changes its length while a loop runs over it.",
                "Loop over a copy.",
            )
        if isinstance(position, int):
            return containers.usable(constants.shared(listed()[position]))
        return subscripts.pick(listed(), position)

    alike = count > UNROLLED_LIST and len({values.type_of(item) for item in items}) == 1
    return Sequence(count, item, unrolled=not (alike and values.is_number(listed()[0])))


def bounded(items: Iterable[Any]) -> list[Any]:
    taken = list(itertools.islice(items, limits.UNROLLED_TRIPS + 1))
    if len(taken) > limits.UNROLLED_TRIPS:
        raise too_long()
    return taken


def too_long() -> LimitError:
    return LimitError(
        f"More than {limits.UNROLLED_TRIPS} items would each have to be compiled separately.",
        "Keep them in a NumPy array, and loop over that.",
    )


@control.forks
def as_list(x: Any) -> list[Any]:
    """The items of an iterable, whose number must be known when compiling."""
    items: list[Any] = containers.track([])
    if isinstance(x, list | tuple):
        items += map(constants.shared, x)
        return items
    if isinstance(x := iterator(x), Stream):

        def append(item: Any) -> None:
            containers.about_to_change(items)
            items.append(item)

        loops.for_each(x, append)
        return items
    sequence = as_sequence(x)
    if isinstance(x, Cursor):
        x.position.set(values.length(x.sequence.length))
    count = shapes.full_length(sequence.length)
    if not isinstance(count, int):
        raise UnsupportedError(
            "The length of this list would depend on the data.",
            "Use an array, or loop over the items without collecting them.",
        )
    if count > limits.UNROLLED_TRIPS:
        raise too_long()
    items += map(sequence.item, range(count))
    return items


@control.forks
def unpack(x: Any, count: int, star: int | None) -> tuple[Any, ...]:
    """`x` as the values for `count` targets, of which the one at `star` takes what is left over."""
    if isinstance(x, Array) and x.ndim and star is None:
        error = failures.as_python(lambda size: _unpack_really(range(size), count, None))
        shapes.agree(count, x.dims[0], error, values.length(x.dims[0]))
    elif values.is_number(x) or x is None:
        failures.fail(TypeError(f"cannot unpack non-iterable {attributes.type_name(x)} object"))
    items = as_list(x)
    unpacked = failures.attempt(_unpack_really, items, count, star)
    return tuple(containers.track(item) if k == star else item for k, item in enumerate(unpacked))


def _unpack_really(items: Any, count: int, star: int | None) -> list[Any]:
    if star is None and len(items) > count:
        raise ValueError(f"too many values to unpack (expected {count})")
    if len(items) < (needed := count - (star is not None)):
        expected = f"{'' if star is None else 'at least '}{needed}"
        raise ValueError(f"not enough values to unpack (expected {expected}, got {len(items)})")
    if star is None:
        return list(items)
    end = len(items) - (count - star - 1)
    return [*items[:star], items[star:end], *items[end:]]
