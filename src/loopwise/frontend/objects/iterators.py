"""Iterators. A `Cursor` walks items that have positions; a `Stream` pushes them to a consumer."""

import contextlib
import functools
import types
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from typing import NoReturn

from loopwise import ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import limits
from loopwise.frontend.objects import numbers, protocol
from loopwise.frontend.objects.protocol import Object
from loopwise.frontend.trace import catching, containers, control, failures, sizes, state
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.demands import Answerable, General, Wish
from loopwise.frontend.trace.model import StandIn, type_of
from loopwise.frontend.trace.state import DEAD, Poison, Slot
from loopwise.ir import Dim
from loopwise.library.python import iteration
from loopwise.ops import dims

UNROLLED_LIST = 16
"""A loop over a longer list of numbers stays a loop."""
LONG_LIST = 64
"""The items of a longer one are kept together, and not each as a value of its own."""
ENDLESS = 2**62
END = object()

SPENT = Poison(
    "is an iterator that has been used already, and cannot be resumed in compiled code.",
    "Make it again, or keep its items in a list.",
)

_INTERRUPTED = Poison(
    "is an iterator that an exception has passed through, and cannot be resumed in compiled code.",
    "Catch the exception inside the generator, or loop over the items that it works on.",
)

Consumer = Callable[[object], Test]
"""Takes an item, and answers whether it wants more."""


@dataclass
class Items:
    length: Dim
    at: Callable[[Dim], object]
    unrolled: bool = False
    """Whether they can be had only at constant positions."""
    require_unchanged: Callable[[], None] = lambda: None
    """Refuses if their container has another length by now."""


def refuse_resizing(kind: type, sites: Iterable[Hashable]) -> NoReturn:
    """For a container whose length changes while a loop runs over it."""
    forms = General.GROWS, General.FOLLOWED
    raise Answerable(
        f"A {kind.__name__} changes its length while a loop runs over it.",
        "Loop over a copy.",
        wishes=frozenset(Wish(form, site) for form in forms for site in sites),
    )


class Iterator(StandIn, Object):
    kind = types.GeneratorType

    def iterate(self) -> object:
        return self

    def next(self, exhausted: Callable[[], object]) -> object:
        raise NotImplementedError

    def take_items(self) -> Items:
        """All that is left."""
        raise NotImplementedError

    def take_list(self, most: int = limits.UNROLLED_TRIPS) -> list[object]:
        """The same, where their number must be known when compiling."""
        raise NotImplementedError


class Cursor(Iterator):
    def __init__(self, items: Items) -> None:
        self.items = items
        self.position = Slot(0)

    def rest(self) -> Items:
        start, whole = protocol.as_dim(containers.usable(self.position.value)), self.items
        if start == 0:
            return whole
        length = dims.subtract(whole.length, start)
        return replace(whole, length=length, at=lambda k: whole.at(dims.add(start, k)))

    def known_length(self) -> Dim:
        return self.rest().length

    def next(self, exhausted: Callable[[], object]) -> object:
        rest = self.rest()

        def advance() -> object:
            self.position.set(protocol.binary("add", self.position.value, 1))
            return rest.at(0)

        return control.branch(ops.less(0, ops.as_value(rest.length)), advance, exhausted)

    def take_items(self) -> Items:
        rest = self.rest()
        self.position.set(SPENT)
        return rest

    def take_list(self, most: int = limits.UNROLLED_TRIPS) -> list[object]:
        rest = self.rest()
        self.position.set(numbers.length(self.items.length))
        with state.current().suspects.deciding(rest.length):
            if not isinstance(count := sizes.full_length(rest.length), int):
                raise UnsupportedError(
                    "The length of this list would depend on the data.",
                    "Use an array, or loop over the items without collecting them.",
                )
        if count > most:
            raise limits.too_many_items()
        return containers.track([*map(rest.at, range(count))])


class Stream(Iterator):
    """A generator. The consumer's code runs where it yields, unless `next` has been called."""

    def __init__(
        self,
        run: Callable[[Consumer], object],
        stepping: Callable[[], Callable[[], object]] | None = None,
    ) -> None:
        """`stepping` makes the function that gives one more item, or `END`."""
        self._run = run
        self._stepping = stepping and functools.cache(stepping)
        self._unused, self._is_stepped = Slot(True), Slot(False)
        self.count: Dim | None = None
        self.is_named = False
        """Whether a variable of the user's holds it, so that it outlives a loop that stops early.
        """

    def steps(self) -> bool:
        """Whether it has been found to be used again after a use that stops early."""
        trace = state.current()
        is_wanted = self._is_stepped.value is not False or trace.grants(General.STEPPED, trace.line)
        return bool(self._stepping) and self._unused.value is True and is_wanted

    def expect_steps(self) -> None:
        self._is_stepped.set(self._stepping is not None)

    def drain(self, consumer: Consumer) -> None:
        if self.steps():
            rest: Stream = protocol.call(iteration.resumed, self)
            rest.push(consumer)
        else:
            self.push(consumer)

    def push(self, consumer: Consumer, *, is_guarded: bool = False) -> None:
        """If the consumer `is_guarded`, the generator's handlers catch what it raises."""
        if containers.usable(self._unused.value) is False:
            return
        if self._unused.value is not True:
            raise SPENT.refusal("This")
        exhausted, line, depth = True, state.current().line, len(catching.handlers().catchers)

        def consume(item: object) -> Test:
            nonlocal exhausted
            with contextlib.nullcontext() if is_guarded else catching.suspended(depth):
                wanted = consumer(item)
            exhausted &= control.decided(wanted) is True
            own = catching.handlers().catchers[depth:]
            if self.is_named and not exhausted and any(x.cleans_up for x in own):
                raise UnsupportedError(
                    "A generator that a variable holds may be left inside its `finally` or `with`.",
                    "Call it in the `for` statement itself, so that it is closed with the loop.",
                )
            return wanted

        self._unused.set(_INTERRUPTED)
        self._run(consume)
        spent = replace(SPENT, wishes=frozenset([Wish(General.STEPPED, line)]))
        self._unused.set(False if exhausted else spent)

    def next(self, exhausted: Callable[[], object]) -> object:
        if self._stepping and self.steps():
            self.expect_steps()
            self._unused.set(_INTERRUPTED)
            item = self._stepping()()
            self._unused.set(True)
            return control.forks(lambda x: exhausted() if x is END else x)(item)
        found, first = Slot(False), Slot(DEAD)

        def take(item: object) -> bool:
            found.set(True)
            first.set(item)
            return False

        self.push(take)
        return control.branch(protocol.truth(found.value), lambda: first.value, exhausted)

    def take_items(self) -> Items:
        return iterate(tuple(self.take_list())).take_items()

    def take_list(self, most: int = limits.UNROLLED_TRIPS) -> list[object]:
        items: list[object] = containers.track([])

        def append(item: object) -> bool:
            if len(items) >= most:
                raise limits.too_many_items()
            containers.about_to_change(items)
            items.append(item)
            return True

        self.drain(append)
        return items


def iterate(x: object) -> Iterator:
    """`iter(x)`."""
    if not isinstance(found := protocol.of(x).iterate(), Iterator):
        protocol.of(found).refuse("Use as an iterator")
    return found


@control.forks
def is_of_any_length(x: object) -> bool:
    """Whether it is a list or a tuple whose items cannot be taken one by one while compiling."""
    if not isinstance(x, StandIn) or not issubclass(type_of(x), list | tuple):
        return False
    length = sizes.known(protocol.of(x).length())
    return not isinstance(length, int) or length > LONG_LIST


def as_list(x: object, most: int = limits.UNROLLED_TRIPS) -> list[object]:
    """The items of an iterable, whose number must be known when compiling."""
    if type(x) is list or type(x) is tuple:  # Their items are compiled already, however many.
        return containers.track([protocol.item(x, k) for k in range(len(x))])
    return iterate(x).take_list(most)


@control.forks
def unpack(x: object, count: int, star: int | None) -> tuple[object, ...]:
    """`x` as the values for `count` targets, of which the one at `star` takes what is left over."""
    if type(x) is tuple and len(x) == count and star is None:
        return x
    if (
        star is None
        and isinstance(x, StandIn)
        and (size := protocol.of(x).known_length()) is not None
    ):
        error = failures.as_python(lambda size: _unpack_really(range(size), count, None))
        sizes.agree(count, size, error, size)
    elif star is not None and is_of_any_length(x):
        return protocol.call(iteration.starred, x, star, count - star - 1)  # type: ignore[no-any-return]
    elif numbers.is_number(x) or x is None:
        failures.fail(TypeError(f"cannot unpack non-iterable {protocol.type_name(x)} object"))
    elif star is None and isinstance(x, Stream) and x.steps():
        found: tuple[object, ...] = protocol.call(iteration.unpacked, x, count)
        return found
    elif star is None and isinstance(x, Stream):
        try:
            x = as_list(x)
        except UnsupportedError as refusal:  # Perhaps the data decides how many items it has.
            if not state.current().demands.may_answer(refusal):
                state.current().wish(General.STEPPED, [state.current().line])
            raise
    unpacked = failures.attempt(_unpack_really, as_list(x), count, star)
    return tuple(containers.track(item) if k == star else item for k, item in enumerate(unpacked))


def _unpack_really(items: list[object] | range, count: int, star: int | None) -> list[object]:
    if star is None and len(items) > count:
        raise ValueError(f"too many values to unpack (expected {count})")
    if len(items) < (needed := count - (star is not None)):
        expected = f"{'' if star is None else 'at least '}{needed}"
        raise ValueError(f"not enough values to unpack (expected {expected}, got {len(items)})")
    if star is None:
        return list(items)
    end = len(items) - (count - star - 1)
    return [*items[:star], items[star:end], *items[end:]]
