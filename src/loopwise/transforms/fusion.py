"""Merging loops over the elements of arrays, so that memory is passed over once.

Lowering fuses an elementwise op into its one consumer. An array with several, as most in a
derivative have, gets a buffer and a loop, and so does each consumer. Such loops are merged if they
have the same count, and meet in memory only at the same element in the same trip. What one stored,
the next then has at hand, and a buffer that nothing loads any more is dead code.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

from loopwise import ir, ops
from loopwise.ir import Effect, Function, Op, Region, Value
from loopwise.ops import memory
from loopwise.transforms.affine import Affine, limit_of
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.simplify import remove_dead_code

MOST_OPS = 160
"""In a merged loop. A larger one would run out of registers."""
REACH = 64
"""The most ops that may stand between two loops that are merged."""

Uses: TypeAlias = Callable[[Op], list[Value]]
Place: TypeAlias = tuple[int, dict[Value | None, int]]
"""Of an access that moves: its step from trip to trip, and the terms of where it starts."""

_ROOM = memory.allocate, memory.growable, memory.reserve, memory.push_block, memory.pop_block
"""These change no element."""


def fuse_loops(lowered: Function) -> Function:
    """It reorders the ops of `lowered` in place."""
    regions = [lowered.body, *(region for op in lowered.body.walk() for region in op.regions)]
    groups = {group.loops[-1]: group for region in regions for group in _groups(region)}
    return remove_dead_code(_Fuser(groups).function(lowered)) if groups else lowered


def _count(op: Op) -> Value | None:
    """Of one of lowering's innermost loops over elements."""
    if op.primitive is not ops.while_ or "library" not in op.attrs or "max_trips" not in op.attrs:
        return None
    limit = limit_of(op)
    is_plain = limit and op.operands[0].const == 0 and all(map(_is_plain, op.regions[1].walk()))
    return limit if is_plain else None


def _is_plain(op: Op) -> bool:
    others = memory.load, memory.store, ops.cond, ops.call
    return isinstance(op.primitive, ops.Elementwise) or op.primitive in others


def _place(affine: Affine, position: Value) -> Place | None:
    if not (slope := affine.slope(position)) or not (terms := affine.terms(position)):
        return None
    return slope, {x: times for x, times in terms.items() if times and x is not affine.index}


class _Group:
    def __init__(self, loop: Op) -> None:
        body, affine = loop.regions[1], Affine(loop.regions[1])
        self.loops, self.count = [loop], _count(loop)
        self.size = sum(1 for _ in body.walk())
        self.results = {*loop.results}
        self.written = {op.operands[0] for op in body.walk() if op.primitive is memory.store}
        self.places: dict[Value, list[Place | None]] = {}
        for op in (op for op in body.walk() if op.primitive in (memory.load, memory.store)):
            self.places.setdefault(op.operands[0], []).append(_place(affine, op.operands[1]))
        self.marks = {x: loop.attrs[x] for x in ("any_order", "combine") if x in loop.attrs}

    def conflicts(self, op: Op, uses: Iterable[Value]) -> bool:
        """Whether `op` has to stay on its side of these loops."""
        used = {*uses}
        tapes = {block.operands[0] for x in self.written if (block := x.made_by(memory.push_block))}
        if not tapes.isdisjoint(used):
            return True
        if op.primitive in _ROOM:
            return not self.results.isdisjoint(used)
        touched = self.places.keys() if op.effect > Effect.READS else self.written
        return not (self.results.isdisjoint(used) and used.isdisjoint(touched))

    def can_take(self, other: "_Group") -> bool:
        if other.count is not self.count or self.size + other.size > MOST_OPS:
            return False
        combines = {x.marks["combine"] for x in (self, other) if "combine" in x.marks}
        are_marked = [bool(x.marks) for x in (self, other)]
        if len(combines) > 1 or (combines and not all(are_marked)):
            return False
        for buffer in (self.written & other.places.keys()) | (other.written & self.places.keys()):
            first, *rest = self.places[buffer] + other.places[buffer]
            if first is None or any(place != first for place in rest):
                return False
        return self.results.isdisjoint(other.loops[0].free_values())

    def take(self, other: "_Group") -> None:
        self.loops += other.loops
        self.size += other.size
        self.results |= other.results
        self.written |= other.written
        self.marks = self.marks | other.marks if self.marks and other.marks else {}
        for buffer, places in other.places.items():
            self.places.setdefault(buffer, []).extend(places)


def _groups(region: Region) -> Iterator[_Group]:
    """Moves the loops of each next to one another."""
    counts, uses = {op: _count(op) for op in region.ops}, functools.cache(Op.free_values)
    k = 0
    while k < len(region.ops):
        count = counts[region.ops[k]]
        if count and len((group := _gather(region, k, counts, uses)).loops) > 1:
            yield group
            k = region.ops.index(group.loops[-1], k)
        k += 1


def _gather(region: Region, start: int, counts: dict[Op, Value | None], uses: Uses) -> _Group:
    """Each op after the first loop goes before the group, or into it, or else must wait for it."""
    group, before, waiting = _Group(region.ops[start]), list[Op](), _Waiting(uses)
    position = start + 1
    while candidates := [x for x in region.ops[position:][:REACH] if counts[x] is group.count]:
        for op in region.ops[position : region.ops.index(candidates[0], position) + 1]:
            position += 1
            is_free = not waiting.holds_up(op)
            if is_free and op is candidates[0] and group.can_take(other := _Group(op)):
                group.take(other)
                region.ops[start:position] = *before, *group.loops, *waiting.ops
            elif is_free and not group.conflicts(op, uses(op)):
                before.append(op)
            else:
                waiting.add(op)
        if len(waiting.ops) > REACH:
            break
    return group


class _Waiting:
    """The ops that have to stay after a group."""

    def __init__(self, uses: Uses) -> None:
        self.uses, self.ops, self.acts = uses, list[Op](), False
        self.touched, self.changed = set[Value](), set[Value]()
        """The buffers that they use; and those that they may write, with their results."""

    def add(self, op: Op) -> None:
        buffers = [x for x in self.uses(op) if x.shape and x.op]
        self.ops.append(op)
        self.acts |= op.effect == Effect.ACTS
        self.touched.update(buffers)
        self.changed.update(op.results, _written(op))

    def holds_up(self, op: Op) -> bool:
        """Loops over elements neither fail nor act, but a check may keep them in bounds."""
        if (self.acts and op.effect > Effect.PURE) or not self.changed.isdisjoint(self.uses(op)):
            return True
        return not (self.touched.isdisjoint(self.uses(op)) or self.touched.isdisjoint(_written(op)))


def _written(op: Op) -> Iterator[Value]:
    """The buffers that it may change."""
    if op.effect > Effect.READS and op.regions:
        yield from (x for region in op.regions for inner in region.ops for x in _written(inner))
    elif op.effect > Effect.READS:
        yield from (x for x in op.operands if x.shape)


class _Fuser(Rewriter):
    def __init__(self, groups: dict[Op, _Group]) -> None:
        super().__init__()
        self.groups = groups
        self.merged = {loop for group in groups.values() for loop in group.loops}

    def copy(self, code: Iterable[Op]) -> None:
        for op in code:
            if op in self.groups:
                self.merge(self.groups[op])
            elif op not in self.merged:
                super().copy([op])

    def merge(self, group: _Group) -> None:
        assert group.count
        ir.current().location = group.loops[0].location

        def trip(index: Value, state: list[Value]) -> Sequence[Value]:
            forwarder, given, following = _Forwarder(self.copies), iter(state), list[Value]()
            for loop in group.loops:
                own = [next(given) for _ in loop.operands[1:]]
                following += forwarder.apply(loop.regions[1], [index, *own])[1:]
            return following

        count = self.value(group.count)
        init = self.values(x for loop in group.loops for x in loop.operands[1:])
        results = iter(ops.counted_loop(ops.as_dim(count), init, trip, **group.marks))
        for loop in group.loops:
            self.bind(
                loop.results, [ops.maximum(count, 0), *(next(results) for _ in loop.results[1:])]
            )


class _Forwarder(Rewriter):
    """Gives a load what the same trip has stored there, or loaded from there."""

    def __init__(self, copies: dict[Value, Value]) -> None:
        super().__init__()
        self.copies, self.home = copies, ir.current().region
        self.known: dict[Value, dict[Value, Value]] = {}

    def op(self, op: Op) -> Sequence[Value]:
        if op.primitive not in (memory.load, memory.store):
            return super().op(op)
        buffer, position, *stored = self.values(op.operands)
        if not stored and position in self.known.get(buffer, ()):
            return [self.known[buffer][position]]
        results = super().op(op)
        if stored:
            self.known[buffer] = {}
        if ir.current().region is self.home:
            self.known.setdefault(buffer, {})[position] = (stored or results)[0]
        return results
