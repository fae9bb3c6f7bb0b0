"""A loop that stays a loop: the search for its state.

The state starts as nothing, with every slot assumed to keep its value. Each pass over the test and
the body shows what changes, until a pass shows nothing new. An inner loop is met again on every
pass, so it starts from the forms that it found last time, and then needs one pass. That keeps the
work quadratic in the depth of a nest, where it would be exponential.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from loopwise import ir, ops
from loopwise.frontend import limits
from loopwise.frontend.limits import LimitError
from loopwise.frontend.trace import state
from loopwise.frontend.trace.contexts import Context
from loopwise.frontend.trace.control import Test, as_flag
from loopwise.frontend.trace.demands import Answerable, General, Wish
from loopwise.frontend.trace.forms import Either, Only, Same
from loopwise.frontend.trace.joins import Join
from loopwise.frontend.trace.model import Form, Model, StandIn, model
from loopwise.frontend.trace.state import Marker, Path, Poison, Slot, Unreachable
from loopwise.ir import INDEX, Dim, Region, Type, Value
from loopwise.nests import Layout
from loopwise.ops import dims

CONSTANT_STRINGS = 16
COMPARED_VALUES = 256
"""Of those that a loop can reach, the nearest tell whether it starts as it did last time."""

Address = tuple[Hashable, ...]
"""The way to a slot from the running functions. It is the same in each pass, as slots are not."""


class ChangesKind(Exception):
    """A variable enters a loop as one kind of thing and leaves a trip as another."""


def loop(
    test: Callable[[], Test],
    body: Callable[[Value], None],
    count: Dim | None,
    context: Context,
    *,
    library: bool = False,
    allow_choices: bool = True,
    starts: bool = False,
) -> None:
    """`while test(): body(k)`, for at most `count` trips, numbered `k`. If it `starts`, it
    is sure to make one.
    """
    trace = state.current()
    if trace.loop_depth >= limits.LOOP_DEPTH:
        raise LimitError(
            f"Loops are nested more than {limits.LOOP_DEPTH} deep.",
            "Merge loops, or keep their counters in an array.",
        )
    since, location = state.now(), trace.builder.location
    long = isinstance(count, int) and count > limits.UNROLLED_TRIPS
    where = "inside a loop whose trip count " + ("is too large" if long else "depends on the data")
    entry = Path(trace.builder.region, trace.path)
    entering, last = _entering(), context.notes.pop("last", None)
    ends = [entry, _guess(last.forms if last and last.applies(entering) else {})]
    join, stops_early, twins = Join(ends, since), True, _Twins(entry)

    def run(step: Callable[[Value], list[Value]], part: Hashable) -> Path | None:
        """Trace one of the two regions. None if the state had to be widened."""
        nonlocal join
        path, own = state.new_path(repeats=True), list[Value]()
        with trace.within(context.part(part)), path.open():
            index = path.region.add_param(Type(INDEX))
            join.arrive(twins.merged(join, [path.region.add_param(x) for x in join.types()]))
            own = step(index)
        trace.builder.location = location
        if not path.reaches_end:
            stop = [ir.constant(False)] if step is run_test else []
            path.region.results = [*stop, *path.region.params]
            return path
        ends.append(path)
        wider = Join(ends, since)
        wider.require_fixed_lengths(where)
        if wider != join:
            join = wider
            require_bounded(join, "inside a loop whose trip count depends on the data")
            if not allow_choices and join.has_choices():
                raise ChangesKind
            return None
        path.region.results = own + (parts := wider.parts(path, like=join))
        return path if twins.hold(join, parts) else None

    def run_test(index: Value) -> list[Value]:
        nonlocal stops_early
        proceed = as_flag(test())
        stops_early = not proceed.const
        if count is not None:
            proceed = ops.bitwise_and(ops.less(index, ops.as_value(count)), proceed)
        return [proceed, index]

    def run_body(index: Value) -> list[Value]:
        index.known_bounds = ops.index_bounds(2**62 if count is None else count)
        body(index)
        return [ops.add(index, 1)]

    trace.loop_depth += 1
    try:
        while True:
            if before := run(run_test, "test"):
                with trace.suspects.deciding(before.region.results[0]):
                    if after := run(run_body, "body"):
                        break
    finally:
        trace.loop_depth -= 1
    context.notes["last"] = _Visit(entering, _by_address(join))
    trace.loops += 1
    if join.is_mixed:
        trace.suspects.mixing.append(before.region.results[0])
    trips = None if count is None else ops.as_value(count).bounds[1]
    init = [ops.as_value(0), *join.parts(entry)]
    results = [*ops.while_(init, before.region, after.region, trips, library=library)]
    for k, left in enumerate(after.region.results if starts else ()):
        if left.const is not None and before.region.results[k + 1] is before.region.params[k]:
            results[k] = left  # Such as the flag that a sum is still the int 0.
    if count is not None and not stops_early:
        for k, start in enumerate(init):
            results[k] = _after_steps(start, k, before.region, after.region, count) or results[k]
    join.arrive(twins.merged(join, results[1:]))
    trace.path.sites.update(after.sites)
    if not before.reaches_end:
        raise Unreachable


class _Twins:
    """Arrays that enter a loop equally long are taken to stay so, until a pass shows otherwise.

    They then share one value for their length, and combine with no test for broadcasting.
    """

    def __init__(self, entry: Path) -> None:
        self.entry = entry
        self.parted: set[tuple[Slot, int]] = set()

    def pairs(self, join: Join) -> Iterator[tuple[tuple[Slot, int], int, int]]:
        """Each length that has an earlier twin, with the positions of both in the state."""
        if sum(form.carried_lengths() for form in join.forms.values()) < 2:
            return
        starts, firsts, position = join.parts(self.entry), dict[Value, int](), 0
        for slot, form in join.forms.items():
            for k in (k for k in range(form.carried_lengths()) if (slot, k) not in self.parted):
                if (first := firsts.setdefault(starts[position + k], position + k)) != position + k:
                    yield (slot, k), position + k, first
            position += len(form.types())

    def merged(self, join: Join, parts: list[Value]) -> list[Value]:
        for _, position, first in self.pairs(join):
            parts[position] = parts[first]
        return parts

    def hold(self, join: Join, parts: list[Value]) -> bool:
        differing = {name for name, k, first in self.pairs(join) if parts[k] is not parts[first]}
        self.parted |= differing
        return not differing


def _after_steps(start: Value, k: int, test: Region, body: Region, count: Dim) -> Value | None:
    """An integer of the state after all trips, if each adds the same to it.

    So a list that gains an item in each trip has a length that is known as well as their count is.
    """
    if start.type != Type(INDEX) or test.results[k + 1] is not test.params[k]:
        return None
    value, steps = body.results[k], list[Value]()
    while (op := value.made_by(ops.add)) and ir.current().region.sees(op.operands[1].region):
        value = op.operands[0]
        steps.append(op.operands[1])
    if value is not body.params[k]:
        return None
    return ops.as_value(dims.dot(steps, [dims.maximum(count, 0)] * len(steps), start))


def require_bounded(join: Join, where: str, most_sizes: int = 2) -> None:
    """Refuse what takes ever more forms. Containers of over `most_sizes` had better grow."""
    trace = state.current()
    for slot, form in join.forms.items():
        for choice in (x for x in form.walk() if isinstance(x, Either)):
            if sum(map(_is_container, choice.options)) > most_sizes:
                trace.wish(General.GROWS, join.sites_in(slot))
            if sum(getattr(x, "kind", None) is tuple for x in choice.options) > 2:
                trace.wish(General.TRACKED, [None])
                trace.wish(
                    General.GROWS, (x for at, x in trace.tuple_sites if at > join.parting.since)
                )
            if _has_many_strings(choice):
                trace.wish(General.RAGGED, [join.line])
            sizes = [ir.static_size(x[1:]) or 0 for x in choice.options if _is_array(x)]
            if sum(_is_array(x) and ir.static_size(x[1:]) is None for x in choice.options) > 2:
                trace.wish(General.RAGGED, [join.line])  # Each pass would multiply the lengths.
            if any(size > sizes[0] for size in sizes) or len(sizes) > slot.most_options:
                raise Answerable(
                    f"{slot.name} changes its shape {where}.",
                    "Keep its parts in a list, and append to that.",
                    wishes=frozenset([Wish(General.RAGGED, join.line)]),
                )
        if form.breadth() > slot.most_options:
            raise Answerable(
                f"{slot.name} changes its length or kind {where}.",
                "Keep its items in a list, and append to that.",
                wishes=frozenset(Wish(General.GROWS, site) for site in join.sites_in(slot)),
            )


def _has_many_strings(choice: Either) -> bool:
    """Constants, or ways to make one. With more, they are better kept as their characters."""
    samples = (x.value if isinstance(x, Same) else None for x in choice.options.values())
    layouts = (x for x in choice.options if isinstance(x, Layout))
    nested = (x for x in layouts if getattr(x.kind, "makes_text", False) and choice.breadth() > 4)
    return sum(isinstance(x, str) for x in samples) > CONSTANT_STRINGS or any(nested)


def _is_container(variety: Hashable) -> bool:
    """The layout of a list that grows has its class second."""
    return isinstance(variety, Layout) and any(x is y for x in variety for y in (list, dict, set))


def _is_array(variety: Hashable) -> TypeGuard[tuple[Any, ...]]:
    """Its dtype, if that counts, and then its lengths."""
    return type(variety) is tuple and bool(variety) and isinstance(variety[0], np.dtype | None)


# What a loop remembers


class _Visit(NamedTuple):
    entering: dict[Address, Model]
    forms: dict[Address, Form]

    def applies(self, entering: dict[Address, Model]) -> bool:
        """Forms only widen, so they must not be carried over to a visit that starts narrower."""
        pairs = ((x, self.entering[k]) for k, x in entering.items() if k in self.entering)
        return all(now.covers(then) for now, then in pairs)


def _reachable() -> Iterator[tuple[Address, Slot | Model]]:
    """The slots and the values that the running functions lead to, nearest first."""
    pending = collections.deque[tuple[Address, object]]()
    for depth, scope in reversed([*enumerate(state.current().scopes)]):
        for name, slot in scope.slots.items():
            yield (depth, name), slot
            pending.append(((depth, name, "value"), slot.value))
    for key, slot in state.current().arenas[-1].items():
        yield (key,), slot
        pending.append(((key, "value"), slot.value))
    seen: set[Slot] = set()
    while pending:
        address, x = pending.popleft()
        if not isinstance(x, Marker | Poison):
            yield address, model(x)
        if own := model(x).slot():
            if own in seen or own.frozen:
                continue
            seen.add(own)
            yield address, own
        if parts := model(x).contents():
            pending += (((*address, k), item) for k, item in enumerate(parts.items))


def in_variables() -> Iterator[object]:
    """All that the variables of the running functions lead to."""
    each = ((address, x) for address, x in _reachable() if isinstance(address[0], int))
    return (x.subject for _, x in each if isinstance(x, Model))


def _slots() -> Iterator[tuple[Address, Slot]]:
    return ((address, x) for address, x in _reachable() if isinstance(x, Slot))


def _entering() -> dict[Address, Model]:
    values = ((address, x) for address, x in _reachable() if isinstance(x, Model))
    return dict(itertools.islice(values, COMPARED_VALUES))


def _by_address(join: Join) -> dict[Address, Form]:
    found, left = dict[Address, Form](), dict(join.forms)
    for address, slot in _slots():
        if not left:
            break
        if form := left.pop(slot, None):
            value = form.value if isinstance(form, Same) else None
            is_traced = isinstance(value, StandIn) and value.variety() != value.fingerprint()
            found[address] = Only(model(value).form([value], join.parting)) if is_traced else form
    return found


def _guess(forms: dict[Address, Form]) -> Path:
    """A made-up trip, which leaves values of the remembered forms in their slots."""
    with state.new_path(repeats=True).open() as path:
        pairs = (
            [(x, forms[address]) for address, x in _slots() if address in forms] if forms else []
        )
        for slot, remembered in pairs:
            if form := remembered.adapted(slot.value):
                slot.set(form.build(map(path.region.add_param, form.types()), (slot,), {}))
    return path
