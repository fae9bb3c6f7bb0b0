"""Finding the loops whose path may not have the slope of their result.

A *search* narrows a float by comparisons, as bisection does. Its result then depends on values that
only its tests read. Many ordinary loops look like that too, so the comparisons are watched as they
run: only those of a search close in on equality, from both sides.

A *solver* runs until an error is within a tolerance. Its slope converges along with its value, and
so is wrong if the error never had to fall gradually: if it starts at its answer, or lands on it.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from loopwise import ir, ops
from loopwise.ir import BOOL, Op, Region, Value
from loopwise.ir.dataflow import Dataflow, Edges, through_regions
from loopwise.transforms.differentiate.activity import has_tangent
from loopwise.transforms.differentiate.survey import (
    Survey,
    backwards,
    is_length,
    is_square,
    sides_of,
)
from loopwise.transforms.rewrite import Rewriter

NARROWED = 1e-5
"""A search has brought the two sides of its comparison this close, against their widest gap."""
GRADUAL = 1e-3, 1e-5
"""A solver's slope is trusted if its last two errors are below these parts of its largest."""

State = Sequence[Value]


def fine(dtype: ir.DType) -> float:
    """A tolerance up to this is too small for finite differences to stay within."""
    return 2 * float(np.cbrt(np.finfo(dtype).eps))


def any_true(flags: Value) -> Value:
    return ops.invert(ops.all_true(ops.invert(flags)))


def largest(x: Value) -> Value:
    return ops.reduce(x, ir.constant(0, x.dtype), ops.maximum, len(x.shape)) if x.shape else x


@dataclass(eq=False)
class Gauge:
    """A record of one comparison, which its loop carries along."""

    test: Op

    def start(self, shape: ir.Shape) -> State:
        raise NotImplementedError

    def update(self, state: State, sides: Sequence[Value]) -> State:
        raise NotImplementedError


@dataclass(eq=False)
class Margin(Gauge):
    """The widest gap between the sides, a bound on the recent ones, and the signs seen."""

    target: int | None
    """The side that stays fixed. To come merely within a small target is not to close in on it."""

    def start(self, shape: ir.Shape) -> State:
        dtypes = [sides_of(self.test)[0].dtype] * 2 + [BOOL] * 3
        return [ops.zeros(ir.Type(dtype, shape)) for dtype in dtypes]

    def update(self, state: State, sides: Sequence[Value]) -> State:
        widest, recent, below, above, _ = state
        gap = ops.absolute(ops.subtract(*sides))
        gap = scale = ops.select(ops.less(gap, np.inf), gap, 0)
        if self.target is not None:
            target = ops.absolute(sides[self.target])
            scale = ops.select(ops.less(0, target), ops.minimum(gap, target), gap)
        return (
            ops.maximum(widest, scale),
            ops.maximum(gap, ops.multiply(recent, 0.25)),
            ops.bitwise_or(below, ops.less_equal(*sides)),
            ops.bitwise_or(above, ops.less_equal(*sides[::-1])),
            ops.bitwise_and(below, above),
        )

    def has_narrowed(self, state: State) -> Value:
        widest, recent, _, _, went_both_ways = state
        is_close = ops.less(recent, ops.multiply(widest, NARROWED))
        return any_true(ops.bitwise_and(went_both_ways, is_close))


@dataclass(eq=False)
class Tolerance(Gauge):
    """The last error, the largest after the first, and whether it met the tolerance abruptly."""

    side: int | None
    """Which operand is the tolerance. None if the test is for equality."""
    factors: Sequence[Value] = ()
    """Values from outside the loop, any of which makes the tolerance fine if it is."""
    always_doubted: bool = False
    """In what may be a search, which a lucky hit can end at any time."""

    @property
    def outcome_far_away(self) -> bool:
        return self.side == 0

    def start(self, shape: ir.Shape) -> State:
        dtype = self.test.operands[0].dtype
        return ir.constant(-1, dtype), ir.constant(0, dtype), ir.constant(False)

    def update(self, state: State, sides: Sequence[Value]) -> State:
        last, most, _ = state
        if self.side is None:
            error, limit = largest(ops.absolute(ops.subtract(*sides))), ir.constant(0, last.dtype)
        else:
            error, limit = largest(ops.absolute(sides[1 - self.side])), largest(sides[self.side])
        doubt = ops.less_equal(error, limit)
        if not self.always_doubted:
            pairs = zip((last, error), GRADUAL, strict=True)
            fell = ops.bitwise_and(*(ops.less(x, ops.multiply(most, part)) for x, part in pairs))
            doubt = ops.bitwise_and(doubt, ops.invert(fell))
        counts = ops.bitwise_and(ops.less_equal(0, last), ops.less(most, error))
        return error, ops.select(counts, error, most), doubt

    def is_fine(self, copier: Rewriter) -> Value:
        factors = copier.values(self.factors)
        small = (ops.less_equal(ops.absolute(x), fine(x.dtype)) for x in factors)
        return functools.reduce(ops.bitwise_or, small, ir.constant(self.side is None))

    def is_in_doubt(self, state: State, copier: Rewriter) -> Value:
        return ops.bitwise_and(state[2], self.is_fine(copier))


class Suspect:
    """The comparisons in one loop that have to be watched."""

    def __init__(self, loop: Op, survey: Survey) -> None:
        self.loop, self.survey = loop, survey
        self.alone = Region(None)
        self.alone.ops = [loop]
        self.results = [x for x in loop.results if x in survey.useful]
        self.tolerances: list[Tolerance] = []
        self.margins: list[Margin] = []
        if self.results and (tests := [*self._tests(loop, nested=True)]):
            tolerances = [*self._tolerances()]
            plain = (x for x in tolerances if x.test.primitive is ops.equal or x.side is not None)
            exits = {x.test for x in plain}
            self.margins = [*self._margins([op for op in tests if op not in exits])]
            if tolerances and self._can_run_again():
                may_search = bool(self.margins)
                self.tolerances = [replace(x, always_doubted=may_search) for x in tolerances]

    def __bool__(self) -> bool:
        return bool(self.tolerances or self.margins)

    def has_inner_tests(self) -> bool:
        """Whether floats with tangents end an inner loop. At the answer, those say nothing."""
        inner = (op for op in self.alone.walk() if ir.is_loop(op) and op is not self.loop)
        ends = [x for op in inner if "library" not in op.attrs for x in ir.controls(op)]
        deciding = backwards(self.alone, self._logic).reached(ends)
        return any(op.results[0] in deciding for op in self._tests(self.loop, nested=True))

    def shortcuts(self) -> Iterator[Tolerance]:
        """The tests against the loop's own tolerances that decide whether it runs at all."""
        limits = {x.test.operands[x.side]: x for x in self.tolerances if x.side is not None}
        home = self.loop.regions[0].parent
        if not limits or not home or home is self.survey.region:
            return
        branches = (op for op in self.survey.region.walk() if op.primitive is ops.cond)
        around = [op.operands[0] for op in branches if any(map(home.sees, op.regions))]
        for flag in backwards(self.survey.region, self._logic).reached(around):
            test = flag.made_by(ops.less) or flag.made_by(ops.less_equal)
            if test and not flag.shape and home.sees(flag.region):
                for side, (limit, error) in enumerate((test.operands, test.operands[::-1])):
                    if limit in limits and limit.const != 0 and error in self.survey.active:
                        yield Tolerance(test, side, [x for x in _factors(limit) if not x.shape])

    def is_outside(self, x: Value) -> bool:
        return x.region is None or x.region.depth < self.loop.regions[0].depth

    def _tests(self, parent: Op, *, nested: bool) -> Iterator[Op]:
        """The comparisons of floats with tangents; with `nested`, in inner loops too."""
        for op in (op for region in parent.regions for op in region.ops):
            if op.primitive is ops.cond or (nested and ir.is_loop(op)):
                yield from self._tests(op, nested=nested)
            elif sides := sides_of(op):
                a, b = sides
                is_range_check = a is b or any(_is_infinite(x) for x in (a, b))
                if not is_range_check and not self.survey.active.isdisjoint((a, b)):
                    yield op

    def _can_run_again(self) -> bool:
        """Not if it works on a tape from outside, or calls Python for an answer."""
        writes = (x for x in self.alone.walk() if x.effect == ir.Effect.WRITES and not x.regions)
        calls_out = any(op.primitive is ops.foreign for op in self.alone.reach())
        return not calls_out and not any(self.is_outside(op.operands[0]) for op in writes)

    def _influence(self, op: Op) -> Edges:
        """Every way in which one value decides another, but for the loop's own end."""
        if not op.regions:
            return [(op.operands, op.results)]
        steering = () if op is self.loop else ir.controls(op)
        return [*through_regions(op), (steering, op.results)]

    def _logic(self, op: Op) -> Edges:
        """Those that lead to flags and integers."""
        return ((a, [y for y in b if not has_tangent(y)]) for a, b in self._influence(op))

    def _tolerances(self) -> Iterator[Tolerance]:
        deciding = backwards(self.alone, self._logic).reached(ir.controls(self.loop))
        own = (op for op in self._tests(self.loop, nested=False) if op.results[0] in deciding)
        tests = [op for op in own if sides_of(op) == op.operands]
        pairs = {op.operands for op in tests}
        for op in tests:
            if op.primitive is ops.equal or op.operands[::-1] in pairs:  # Neither less nor more.
                yield Tolerance(op, None)
                continue
            for side, (limit, error) in enumerate((op.operands, op.operands[::-1])):
                factors = [x for x in _factors(limit) if self.is_outside(x) and not x.shape]
                if any(x.const for x in factors):  # In `1.5 * a`, the input `a` is only a scale.
                    factors = [x for x in factors if x not in self.survey.active]
                may_be_fine = any(x.const is None or x.const == 0 for x in factors)
                is_error = not self.is_outside(error) and may_be_fine and self._is_size(error)
                if is_error or _is_surely_fine(limit):
                    yield Tolerance(op, side, factors)
                    break

    def _is_size(self, x: Value) -> bool:
        """Whether `x` is made of absolute values, roots or squares, as an error would be."""

        def keeps_sign(op: Op) -> Edges:
            is_difference = op.primitive in (ops.subtract, ops.fma, ops.call)
            return () if is_difference else self.survey.edges(op)

        makers = (y.op for y in backwards(self.alone, keeps_sign).reached([x]) if y.op)
        return any(is_length(op) or is_square(op) or op.primitive is ops.matmul for op in makers)

    def _slopes(self, op: Op) -> Edges:
        """The ways that tangents take from trip to trip."""
        if op is self.loop:
            return ((flow.yields, flow.holders) for flow in ir.flows(op))
        if op.primitive is ops.copysign:
            return [(op.operands[:1], op.results)]
        return () if sides_of(op) else self.survey.edges(op)

    def _margins(self, tests: Sequence[Op]) -> Iterator[Margin]:
        """Those that steer both a result and themselves, by values that it has no slope in."""
        flows, active = ir.flows(self.loop), self.survey.active
        tests = [op for op in tests if all(map(self._is_fixed, op.results[0].shape))]
        if not tests:
            return
        outer = {x for region in self.loop.regions for x in region.free_values() if x in active}
        sources = outer | {flow.params[0] for flow in flows if flow.entries[0] in active}
        slopes, origins = Dataflow(self.alone, self._slopes), backwards(self.alone, self._slopes)
        causes, steering = backwards(self.alone, self._influence), set[Op]()
        for result in self.results:
            explained, steered_by = origins.reached([result]), causes.reached([result])
            unexplained = slopes.reached(sources - explained)
            for op in (op for op in tests if op.results[0] in steered_by):
                only_halves = outer.isdisjoint(explained) and self._moves_one_end(op)
                if only_halves or not unexplained.isdisjoint(sides_of(op)):
                    steering.add(op)
        effects = Dataflow(self.alone, self._influence)
        for op in (op for op in tests if op in steering):
            if not effects.reached(op.results).isdisjoint(sides_of(op)):
                fixed = (self.is_outside(x) or _is_surely_fine(x) for x in sides_of(op))
                yield Margin(op, next((k for k, flag in enumerate(fixed) if flag), None))

    def _is_fixed(self, size: ir.Dim) -> bool:
        return isinstance(size, int) or self.is_outside(size)

    def _moves_one_end(self, test: Op) -> bool:
        """Whether each outcome keeps one part of the state, as it does an end of a bracket."""
        choices = (op for op in self.alone.walk() if op.primitive is ops.select)
        options = [op.operands[1:] for op in choices if op.operands[0] is test.results[0]]
        state = set(self.loop.regions[1].params)
        return {(True, False), (False, True)} <= {(a in state, b in state) for a, b in options}


def _is_infinite(x: Value) -> bool:
    return x.const is not None and not np.all(np.isfinite(x.const))


def _factors(x: Value, depth: int = 4) -> Iterator[Value]:
    """`x` and its parts, as those of `atol + rtol * abs(y)`."""
    yield x
    if depth and x.op and x.op.primitive in (ops.multiply, ops.add, ops.maximum, ops.view):
        for part in (y for y in x.op.operands if y.dtype == x.dtype):
            yield from _factors(part, depth - 1)


def _is_surely_fine(x: Value) -> bool:
    constants = (y.const for y in _factors(x) if y.const is not None and not y.shape)
    return any(0 < value <= fine(x.dtype) for value in constants)
