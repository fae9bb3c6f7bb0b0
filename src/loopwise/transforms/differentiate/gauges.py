"""Watching comparisons as they run.

A *gauge* sums up all the runs of one comparison in a few values. A `Watcher` copies code and
threads those values through its loops and branches, so that they can be read afterwards.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from loopwise import ir, ops
from loopwise.ir import BOOL, Op, Region, Type, Value
from loopwise.ops.derivatives import stop_gradient
from loopwise.transforms.differentiate.survey import fine, is_length, sides_of
from loopwise.transforms.rewrite import Rewriter

NARROWED = 1e-5
"""A search has brought the two sides of its comparison this close, against their widest gap."""
GRADUAL = 1e-3, 1e-5
"""A solver's slope is trusted if its last two errors are below these parts of its largest."""

State = Sequence[Value]


def largest(x: Value, least: float = 0) -> Value:
    start = ir.constant(least, x.dtype)
    return ops.reduce(x, start, ops.maximum, len(x.shape)) if x.shape else x


def factors_of(x: Value, depth: int = 4) -> Iterator[Value]:
    """`x` and its parts, as those of `atol + rtol * abs(y)`."""
    yield x
    combining = ops.multiply, ops.add, ops.maximum, ops.view, ops.absolute
    if depth and x.op and x.op.primitive in combining:
        for part in (y for y in x.op.operands if y.dtype == x.dtype):
            yield from factors_of(part, depth - 1)


def is_surely_fine(x: Value) -> bool:
    constants = (y.const for y in factors_of(x) if y.const is not None and not y.shape)
    return any(0 < value <= fine(x.dtype) for value in constants)


def any_fine(factors: Sequence[Value]) -> Value:
    return ops.any_of(ops.less_equal(ops.absolute(x), fine(x.dtype)) for x in factors)


def _greater(a: Value, b: Value) -> Value:
    """`a` if `b` is NaN. That takes one instruction, and `maximum` takes several."""
    return ops.select(ops.less(a, b), b, a)


def _fitted(sides: Sequence[Value], shape: ir.Shape) -> Sequence[Value]:
    """The sides of a comparison in a gauge's shape. A scalar gauge follows the widest gap."""
    if shape or not any(x.shape for x in sides):
        return [ops.fill(x, shape) if not x.shape else x for x in sides] if shape else sides
    gaps = ops.absolute(ops.subtract(*sides))
    is_widest = ops.equal(gaps, largest(gaps))
    return [largest(ops.select(is_widest, x, -np.inf), -np.inf) for x in sides]


@dataclass(eq=False)
class Gauge:
    test: Op
    repeats: frozenset[Op] = field(default=frozenset(), kw_only=True)
    """Other ops that are runs of the same comparison, in code that was unrolled."""

    def watches(self, op: Op) -> bool:
        return op is self.test or op in self.repeats

    @property
    def dtype(self) -> ir.DType:
        return sides_of(self.test)[0].dtype

    def start(self, shape: ir.Shape) -> State:
        raise NotImplementedError

    def update(self, state: State, sides: Sequence[Value]) -> State:
        raise NotImplementedError


class Latest(Gauge):
    """The two sides as they last were, or NaN if the comparison has not run."""

    def start(self, shape: ir.Shape) -> State:
        return [ops.fill(ir.constant(np.nan, self.dtype), shape)] * 2

    def update(self, state: State, sides: Sequence[Value]) -> State:
        return _fitted(sides, state[0].shape)


@dataclass(eq=False)
class Margin(Gauge):
    """For a search: the widest gap between the sides, a bound on recent ones, the signs seen."""

    target: int | None
    """The side that stays fixed. To come merely within a small target is not to close in on it."""

    def start(self, shape: ir.Shape) -> State:
        return [ops.zeros(Type(dtype, shape)) for dtype in [self.dtype] * 2 + [BOOL] * 3]

    def update(self, state: State, sides: Sequence[Value]) -> State:
        widest, recent, below, above, _ = state
        sides = _fitted(sides, widest.shape)
        gap = scale = ops.absolute(ops.subtract(*sides))
        if self.target is not None:
            target = ops.absolute(sides[self.target])
            scale = ops.select(ops.less(0, target), ops.minimum(gap, target), gap)
        counts = ops.less(gap, np.inf)
        return (
            ops.select(counts, _greater(widest, scale), widest),
            ops.select(counts, _greater(gap, ops.multiply(recent, 0.25)), recent),
            ops.bitwise_or(below, ops.less_equal(*sides)),
            ops.bitwise_or(above, ops.less_equal(*sides[::-1])),
            ops.bitwise_and(below, above),
        )

    def has_narrowed(self, state: State) -> Value:
        widest, recent, _, _, went_both_ways = state
        is_close = ops.less(recent, ops.multiply(widest, NARROWED))
        return ops.any_true(ops.bitwise_and(went_both_ways, is_close))


@dataclass(eq=False)
class Tolerance(Gauge):
    """For a solver: its last two errors, the largest that lasted, and the tolerance if it moves.

    An error has lasted if the next was as large. So a placeholder for the first never counts.
    """

    side: int | None
    """Which operand is the tolerance. None if the test is for equality."""
    factors: Sequence[Value] = ()
    """Values from outside the loop, any of which makes the tolerance fine if it is."""
    always_doubted: bool = False
    """In what may be a search, which a lucky hit can end at any time."""

    @property
    def outcome_far_away(self) -> bool:
        return self.side == 0

    @property
    def _fixed_limit(self) -> Value | None:
        if self.side is None:
            return ir.constant(0, self.dtype)
        limit = self.test.operands[self.side]
        return limit if limit in self.factors else None

    def start(self, shape: ir.Shape) -> State:
        unmet = [] if self._fixed_limit else [ir.constant(-1, self.dtype)]
        return [ir.constant(x, self.dtype) for x in (np.nan, np.nan, 0)] + unmet

    def update(self, state: State, sides: Sequence[Value]) -> State:
        last, _, most, *moving = state
        if self.side is None:
            error = ops.absolute(ops.subtract(*sides))
        else:
            error, maker = sides[1 - self.side], self.test.operands[1 - self.side].op
            error = error if maker and is_length(maker) else ops.absolute(error)
            moving = [largest(sides[self.side]) for _ in moving]
        error = largest(error)
        return error, last, _greater(most, ops.select(ops.less(error, last), error, last)), *moving

    def is_in_doubt(self, state: State, copier: Rewriter) -> Value:
        """Whether the error met a fine tolerance without falling gradually."""
        error, last, most, *moving = state
        limit = copier.value(self._fixed_limit) if self._fixed_limit else moving[0]
        doubt = ops.less_equal(error, limit)
        if not self.always_doubted:
            pairs = zip((last, error), GRADUAL, strict=True)
            fell = ops.bitwise_and(*(ops.less(x, ops.multiply(most, part)) for x, part in pairs))
            doubt = ops.bitwise_and(doubt, ops.invert(fell))
        if self.side is None:
            return doubt
        return ops.bitwise_and(doubt, any_fine(copier.values(self.factors)))


class Stretch(NamedTuple):
    """Some consecutive ops of a region, over which a gauge is read."""

    first: Op
    last: Op
    gauge: Gauge
    shape: ir.Shape
    judge: Callable[[State, Watcher, Value], None]
    """Emits what follows from the reading, given the copier and the example to blame."""


def shape_in(region: Region, test: Op) -> ir.Shape:
    """The shape of `test`, with an axis for each `pfor` between `region` and it.

    It is () if a length is only known inside `region`.
    """
    maps = (op for op in region.walk() if op.primitive is ops.pfor)
    counts = (ops.as_dim(op.operands[0]) for op in maps if test in op.regions[0].walk())
    shape = (*counts, *test.results[0].shape)
    return shape if not any(map(region.owns, shape)) else ()


class Watcher(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.readings: dict[Gauge, State] = {}
        self.trips: dict[Op, Value] = {}
        """Those so far, of the loops that are being copied."""

    def begin(self, gauge: Gauge, shape: ir.Shape) -> None:
        self.readings[gauge] = gauge.start(tuple(map(self.dim, shape)))

    def op(self, op: Op) -> Sequence[Value]:
        if op.regions and self._gauges_in(op):
            return self._stack(op) if op.primitive is ops.pfor else self.carry(op)[0]
        results = self.plain(op)
        for gauge in (gauge for gauge in self.readings if gauge.watches(op)):
            sides = [stop_gradient(x) for x in self.values(sides_of(op))]
            self.readings[gauge] = gauge.update(self.readings[gauge], sides)
        return results

    def plain(self, op: Op) -> Sequence[Value]:
        """The copy of an op that has no gauge inside it."""
        return super().op(op)

    def _gauges_in(self, op: Op) -> list[Gauge]:
        inside = {*op.inner_ops()} if self.readings else ()
        return [gauge for gauge in self.readings if any(map(gauge.watches, inside))]

    def carry(self, op: Op, limit: Value | None = None) -> tuple[Sequence[Value], Value]:
        """A copy of a branch or a loop, and its trips.

        With a `limit`, the loop makes no more, and is marked as one that few examples reach.
        """
        builder, gauges, loops = ir.current(), self._gauges_in(op), ir.is_loop(op)

        def flat() -> list[Value]:
            return [x for gauge in gauges for x in self.readings[gauge]]

        def load(values: Sequence[Value]) -> Value:
            parts = iter(values)
            for gauge in gauges:
                self.readings[gauge] = [next(parts) for _ in self.readings[gauge]]
            return next(parts)

        start, regions = [*flat(), ops.as_value(0)], []
        for region in op.regions:
            with builder.nested(repeats=region.repeats) as copy:
                self.copy_params(region.params)
                trips = load([copy.add_param(x.type) for x in start] if loops else start)
                self.trips[op] = trips
                results = self.inline(region)
                if loops and region is op.regions[1]:
                    trips = ops.add(trips, 1)
                elif limit:
                    results[0] = ops.bitwise_and(results[0], ops.less(trips, limit))
                copy.results = [*results, *flat(), trips]
            regions.append(copy)
        operands = [*self.values(op.operands), *(start if loops else ())]
        attrs = op.attrs | ({"library": True, "rare": True} if limit else {})
        found = ir.structure(op).build(operands, regions, **attrs)
        return found[: len(op.results)], load(found[len(op.results) :])

    def _stack(self, op: Op) -> Sequence[Value]:
        """A copy of a `pfor`. Each example gives its sides, which count as one run on arrays."""
        (body,), gauges, outer = op.regions, self._gauges_in(op), self.readings
        self.readings, inner = {}, [Latest(gauge.test) for gauge in gauges]
        with ir.current().nested(repeats=True) as copy:
            self.copy_params(body.params)
            for latest in inner:
                self.begin(latest, shape_in(body, latest.test))
            copy.results = self.inline(body)
            copy.results += [x for latest in inner for x in self.readings[latest]]
        found = ops.pfor.build(self.values(op.operands), [copy], **op.attrs)
        stacks, self.readings = iter(found[len(op.results) :]), outer
        for gauge in gauges:
            self.readings[gauge] = gauge.update(outer[gauge], [next(stacks), next(stacks)])
        return found[: len(op.results)]
