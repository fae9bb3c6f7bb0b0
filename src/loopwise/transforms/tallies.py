"""The examples of a `pfor` that write to an array from outside it.

Such a body takes the array's contents as a parameter after the index, and gives the new ones among
its last results. Two patterns let the examples still be independent:

- A *tally* is only added to. Consecutive examples then add to a partial sum, and the partial sums
  are added in order. How many there are depends on the sizes alone, so the bits do not depend on
  lanes or threads.
- An example may do anything to *rows* at positions that it computes once. It works on a copy, and
  the copies are stacked and put back.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from loopwise import ir, ops
from loopwise.ir import Dim, Op, Region, Shape, Type, Value
from loopwise.ops import Window, dims
from loopwise.transforms.rewrite import Rewriter

PARTIAL_SUMS = 16, 1024
PARTIAL_ELEMENTS = 2**22
"""There are fewer partial sums, within those bounds, where they would hold more than this."""
MOST_ELEMENTS = 2**27
"""And fewer still, down to one, where they would hold more than this."""


class Thread(NamedTuple):
    """One array's way through a body."""

    initial: Value
    """What it holds before any example."""
    start: Value
    end: Value


# Tallies

Place: TypeAlias = tuple[object, ...]
"""How elements of the tally were picked: by windows, shapes and arrays of indices."""


class _Read(Exception):
    pass


def is_tally(body: Region, thread: Thread) -> bool:
    """Whether each element ends as what it was, plus something that does not depend on any."""
    places: dict[Value, Place] = {thread.start: ()}
    try:
        _follow(body, places)
    except _Read:
        return False
    return places.get(thread.end) == () and sum(x in places for x in body.results) == 1


def _follow(region: Region, places: dict[Value, Place]) -> None:
    """Note each value that is some elements of the tally, plus something else."""
    for op in region.ops:
        if op.regions:
            _follow_regions(op, places)
        elif any(x in places for x in op.operands):
            places.update(_moved(op, [places.get(x) for x in op.operands]))


def _follow_regions(op: Op, places: dict[Value, Place]) -> None:
    flows = ir.flows(op)
    for flow in flows:
        places.update((x, places[y]) for y in flow.entries if y in places for x in flow.params)
    for region in op.regions:
        _follow(region, places)
    if any(x in places for x in ir.controls(op)):
        raise _Read
    for flow in flows:
        found = {places.get(x) for x in flow.sources if not x.made_by(ops.undefined)}
        if found - {None} and (len(found) > 1 or ir.structure(op).stacks):
            raise _Read
        places.update((flow.result, place) for place in found if place is not None)


def _moved(op: Op, given: Sequence[Place | None]) -> dict[Value, Place]:
    primitive, (first, *others) = op.primitive, given
    known = [place for place in given if place is not None]
    found: Place | None = None
    if callee := op.callee:
        inner = {x: () for x, place in zip(callee.body.params, given, strict=True) if place == ()}
        if len(inner) == len(known):
            _follow(callee.body, inner)
            pairs = [
                (x, inner[y])
                for x, y in zip(op.results, callee.body.results, strict=True)
                if y in inner
            ]
            if not any(place for _, place in pairs):
                return dict(pairs)
    elif primitive is ops.select:
        found = others[0] if first is None and others[0] == others[1] else None
    elif primitive is ops.add or (primitive is ops.subtract and first is not None):
        is_whole = all(
            x.shape == op.results[0].shape
            for x, y in zip(op.operands, given, strict=True)
            if y is not None
        )
        found = known[0] if len(known) == 1 and is_whole else None
    elif first is not None and primitive in (ops.view, ops.gather, ops.reshape):
        found = _part(op, first) if len(known) == 1 else None
    elif first is not None and primitive in (ops.update, ops.scatter):
        adds = op.attrs.get("add") or op.attrs.get("combine") in (ops.add, ops.subtract)
        expected = [None if adds else _part(op, first), *[None] * (len(others) - 1)]
        found = first if others == expected and (adds or not op.attrs.get("combine")) else None
    if found is None:
        raise _Read
    return {op.results[0]: found}


def _part(op: Op, place: Place) -> Place:
    """The elements that an op reads or writes of its first operand, which is at `place`."""
    shape, last = op.operands[0].shape, place[-1] if place else None
    if op.primitive in (ops.gather, ops.scatter):
        return *place, frozenset(enumerate(op.operands[1 + (op.primitive is ops.scatter) :]))
    if op.primitive is ops.reshape:
        before = last[0] if type(last) is tuple else shape
        place = place[:-1] if type(last) is tuple else place
        return place if before == op.results[0].shape else (*place, (before, op.results[0].shape))
    window = (ops.view if op.primitive is ops.view else ops.update).window(op)
    if isinstance(last, Window):
        return *place[:-1], last.then(window)
    keeps_places = window == Window.whole(window.shape) and len(window.shape) == len(shape)
    return place if keeps_places else (*place, window)


def tallied(count: Dim, body: Region) -> tuple[Sequence[Value], Sequence[Value]]:
    """The stacks of a `pfor` whose state is all tallies, and what is added to those."""
    starts = body.params[1:]
    size = dims.dot([dims.product(x.shape) for x in starts], [1] * len(starts), 1)
    parts = dims.maximum(dims.floor_divide(PARTIAL_ELEMENTS, size), PARTIAL_SUMS[0])
    parts = dims.minimum(
        dims.minimum(parts, PARTIAL_SUMS[1]), dims.floor_divide(MOST_ELEMENTS, size)
    )
    share = dims.maximum(_ceiling(count, dims.maximum(parts, 1)), 1)
    parts = _ceiling(count, share)

    def part(number: Value) -> Sequence[Value]:
        first = dims.multiply(number, share)
        zeros = [ops.zeros(x.type) for x in starts]
        length = dims.maximum(dims.minimum(dims.subtract(count, first), share), 0)
        stacks, sums = in_turn(body, zeros, first, length, share)
        return [*stacks, *sums]

    found = ops.stack(parts, part)
    cut = len(found) - len(starts)
    rows = (ops.reshape(x, (dims.multiply(parts, share), *x.shape[2:])) for x in found[:cut])
    stacks = [ops.view(x, Window.whole((count, *x.shape[1:]))) for x in rows]
    return stacks, [*map(ops.sum_rows, found[cut:])]


def _ceiling(a: Dim, b: Dim) -> Dim:
    return dims.maximum(dims.floor_divide(dims.add(a, dims.subtract(b, 1)), b), 0)


def in_turn(
    body: Region, state: Sequence[Value], first: Dim, count: Dim, room: Dim
) -> tuple[Sequence[Value], Sequence[Value]]:
    """Run `count` examples in order. Gives stacks with `room` rows, and the new state."""
    cut = len(body.results) - len(state)

    def step(k: Value, carried: list[Value]) -> Sequence[Value]:
        index = ops.add(ops.as_value(first), k)
        if index is not k and index.const is None:
            index.known_bounds = body.params[0].known_bounds
        results = Rewriter().apply(body, [index, *carried[cut:]])
        pairs = zip(carried[:cut], results, strict=False)
        return *(ops.update(x, Window.row(x.shape, k), y) for x, y in pairs), *results[cut:]

    blanks = [ops.undefined(Type(x.dtype, (room, *x.shape))) for x in body.results[:cut]]
    found = ops.counted_loop(count, [*blanks, *state], step)
    return found[:cut], found[cut:]


def guarded(body: Region) -> Region:
    """A body that never fails, as under a mask: a failed example leaves the state as it was."""
    with ir.current().nested(repeats=True) as outer:
        index, *starts = (outer.add_param(x.type, x.known_bounds) for x in body.params)
        with ir.current().nested([index.type], repeats=True) as once:
            once.results = [*Rewriter().apply(body, [index, *starts]), ir.constant(True)]
        *found, ok = (ops.view(x, Window.row(x.shape, 0)) for x in ops.pfor(1, once, masked=True))
        cut = len(found) - len(starts)
        outer.results = [*found[:cut], *ops.branch(ok, lambda: found[cut:], lambda: starts)]
    return outer


# Rows


class Rows(NamedTuple):
    """The part of an array that one example works on."""

    thread: Thread
    versions: set[Value]
    positions: dict[int, Value]
    """For each axis along which it has one element."""

    @staticmethod
    def find(body: Region, thread: Thread) -> Rows | None:
        versions, windows = {thread.start}, list[Window]()
        if not (_find_windows(body, versions, windows) and windows and thread.end in versions):
            return None
        first = next(k for k, op in enumerate(body.ops) if thread.start in op.free_values())
        early = {body.params[0], *(x for op in body.ops[:first] for x in op.results)}
        positions = {}
        for axis in range(len(thread.start.shape)):
            stays = all(step[axis] == 0 for window in windows for step in window.steps)
            if stays and len(at := {x.starts[axis] for x in windows}) == 1 and at <= early:
                positions[axis] = ops.as_value(at.pop())
        is_read_whole = sum(x in versions for x in body.results) > 1
        return Rows(thread, versions, positions) if positions and not is_read_whole else None

    @property
    def shape(self) -> Shape:
        return tuple(1 if k in self.positions else n for k, n in enumerate(self.thread.start.shape))

    def window(self, positions: Sequence[Value]) -> tuple[Value, Window]:
        """Whether these positions are inside the array, and the part that is at them."""
        at, inside = dict(zip(self.positions, positions, strict=True)), ir.constant(True)
        for axis, position in at.items():
            length = ops.as_value(self.thread.start.shape[axis])
            tests = ops.less_equal(0, position), ops.less(position, length)
            inside = ops.bitwise_and(inside, ops.bitwise_and(*tests))
        starts = tuple(at.get(axis, 0) for axis in range(len(self.shape)))
        return inside, Window.block(starts, self.shape)


def _find_windows(region: Region, versions: set[Value], windows: list[Window]) -> bool:
    """False if the array is used in any other way than through a window."""
    for op in region.ops:
        if op.regions:
            flows = ir.flows(op)
            versions.update(x for flow in flows if versions & {*flow.entries} for x in flow.params)
            if not all(_find_windows(x, versions, windows) for x in op.regions):
                return False
            for flow in (flow for flow in flows if versions & {*flow.sources}):
                if ir.structure(op).stacks or not versions >= {*flow.sources}:
                    return False
                versions.add(flow.result)
        elif used := [k for k, x in enumerate(op.operands) if x in versions]:
            if used != [0] or op.primitive not in (ops.view, ops.update):
                return False
            windows.append((ops.view if op.primitive is ops.view else ops.update).window(op))
            versions.update(op.results if op.primitive is ops.update else ())
    return True


class _Narrower(Rewriter):
    def __init__(self, rows: Rows) -> None:
        super().__init__()
        self.rows = rows

    def type(self, value: Value) -> Type:
        is_version = value in self.rows.versions
        return Type(value.dtype, self.rows.shape) if is_version else super().type(value)

    def op(self, op: Op) -> Sequence[Value]:
        rows, start = self.rows, self.rows.thread.start
        if start not in self.copies and start in op.free_values():
            inside, window = rows.window(self.values(rows.positions.values()))
            (self.copies[start],) = ops.branch(
                inside,
                lambda: [ops.view(rows.thread.initial, window)],
                lambda: [ops.zeros(self.type(start))],
            )
        if op.regions or not op.operands or op.operands[0] not in rows.versions:
            return super().op(op)
        operands, first = self.values(op.operands), 1 + (op.primitive is ops.update)
        for axis in rows.positions:
            operands[first + axis] = ops.as_value(0)
        return ir.current().emit(op.primitive, operands, **op.attrs)


def narrowed(body: Region, rows: Rows) -> Region:
    """`body`, with its own rows in place of one parameter, and their positions as results."""
    narrower = _Narrower(rows)
    with ir.current().nested(repeats=True) as copy:
        narrower.copy_params(x for x in body.params if x is not rows.thread.start)
        copy.results = [*narrower.inline(body), *narrower.values(rows.positions.values())]
    return copy


def put_back(
    rows: Rows, stack: Value, positions: Sequence[Value], ok: Value | None
) -> tuple[Value, Value]:
    """The array with the rows that the examples leave; and whether no two had the same."""
    start, count = rows.thread.initial, stack.shape[0]
    grid = tuple(start.shape[axis] for axis in rows.positions)

    def step(k: Value, state: list[Value]) -> Sequence[Value]:
        at = [ops.view(x, Window.row(x.shape, k)) for x in positions]
        inside, window = rows.window(at)
        inside = ops.bitwise_and(inside, ops.view(ok, Window.row(ok.shape, k))) if ok else inside

        def write() -> Sequence[Value]:
            array, taken, is_apart = state
            cell = Window(tuple(at), (), ())
            is_apart = ops.bitwise_and(is_apart, ops.invert(ops.view(taken, cell)))
            array = ops.update(array, window, ops.view(stack, Window.row(stack.shape, k)))
            return array, ops.update(taken, cell, ir.constant(True)), is_apart

        return ops.branch(inside, write, lambda: state)

    blank = ops.zeros(Type(ir.BOOL, grid))
    array, _, is_apart = ops.counted_loop(count, [start, blank, ir.constant(True)], step)
    return array, is_apart
