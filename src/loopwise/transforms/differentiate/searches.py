"""Loops whose path may not have the slope of their result.

A *search* narrows a number by comparisons, as bisection does. Its result then depends on values
that only its tests read. Many ordinary loops look like that too, so the comparisons are watched as
they run: only those of a search close in on equality, from both sides. A search is refused.

A *solver* runs until an error is within a tolerance. Its slope converges along with its value, and
so is wrong if the error never had to fall gradually: if it starts at its answer, or lands on it.
It then runs again on inputs close by. If those take more trips, it runs a third time, on the true
inputs but for more trips still. Where that leaves the results as they were, they take its slopes.
Otherwise the example is refused, unless the results jump close by: the test was then a boundary,
and the path decides.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from loopwise import ir, ops
from loopwise.ir import Op, Region, Value
from loopwise.ir.dataflow import Dataflow, Edges, backwards, through_regions
from loopwise.ops import unbounded
from loopwise.ops.derivatives import with_slopes_of
from loopwise.ops.parts import by_parts, split
from loopwise.transforms.differentiate.activity import has_tangent
from loopwise.transforms.differentiate.gauges import (
    Gauge,
    Margin,
    State,
    Stretch,
    Tolerance,
    Watcher,
    factors_of,
    is_surely_fine,
    largest,
    shape_in,
)
from loopwise.transforms.differentiate.reruns import (
    MOST_EXTRA_TRIPS,
    Refusal,
    Rerun,
    can_run_again,
    fine_step,
)
from loopwise.transforms.differentiate.survey import (
    Survey,
    counting,
    fine,
    flags,
    influence,
    is_users_loop,
    logic,
    scopes,
    sides_of,
    steering,
    tests_in,
)

LEAST_UNROLLED = 10
"""With fewer runs of its comparison, a search cannot have narrowed much."""

_READS = ops.view, unbounded.read
_SEARCH = "This loop narrows its result by comparisons, so its path lacks the result's slope."
_SOLVER = "This loop starts at its answer or lands on it, so its path lacks the answer's slope."
_REWRITE = (
    "State the equation that the result solves, as in x = lw.as_root(lambda x: f(x) - target, x), "
    "or hold it constant with lw.stop_gradient."
)


class Suspect:
    """The comparisons in one loop that have to be watched. It is false if there are none."""

    def __init__(self, loop: Op, survey: Survey) -> None:
        self.loop, self.survey, self.alone = loop, survey, Region.of([loop])
        self.results = [x for x in loop.results if x in survey.useful]
        self.floats = [*filter(has_tangent, self.results)]
        self.tolerances: list[Tolerance] = []
        self.margins: list[Margin] = []
        self.calls: list[Op] = []
        """Those that may hide such comparisons. They have to be inlined first."""
        code = [*self.alone.walk()] if self.results else []
        self.tests = [*filter(survey.compares_active, code)]
        calls = [*filter(self._may_compare, code)]
        if self.tests or calls:
            self._classify(calls)

    def _classify(self, calls: list[Op]) -> None:
        """A test that ends the loop directly is no search, but one that moves a bound may be."""
        ends = ir.controls(self.loop)
        deciding = backwards(self.alone, logic).reached(ends)
        ending = {x for x in backwards(self.alone, flags).reached(ends) if x.dtype == ir.BOOL}
        own = (op for op in _in_each_trip(self.loop) if op in self.tests)
        tolerances = [*self._tolerances([op for op in own if op.results[0] in deciding])]
        exits = {
            x.test
            for x in tolerances
            if x.test.results[0] in ending and (x.side is not None or x.test.primitive is ops.equal)
        }
        narrowing = self._narrowing([op for op in self.tests + calls if op not in exits])
        self.margins = [Margin(op, self._fixed_side(op)) for op in narrowing if not op.callee]
        self.calls = [op for op in calls if op in narrowing or not ending.isdisjoint(op.results)]
        if tolerances and self.floats and can_run_again([self.loop]):
            self.tolerances = [replace(x, always_doubted=bool(self.margins)) for x in tolerances]

    def __bool__(self) -> bool:
        return bool(self.tolerances or self.margins or self.calls)

    def has_inner_tests(self) -> bool:
        """Whether floats with tangents end an inner loop. At the answer, those say nothing."""
        inner = (op for op in self.alone.walk() if is_users_loop(op) and op is not self.loop)
        deciding = backwards(self.alone, logic).reached(x for op in inner for x in ir.controls(op))
        return any(op.results[0] in deciding for op in self.tests)

    def _is_outside(self, x: Value) -> bool:
        return not self.loop.regions[0].owns(x)

    def _may_compare(self, op: Op) -> bool:
        if not op.callee or self.survey.active.isdisjoint(op.operands):
            return False
        return any(has_tangent(x) for inner in op.callee.body.reach() for x in sides_of(inner))

    def _tolerances(self, exits: Sequence[Op]) -> Iterator[Tolerance]:
        tests = [op for op in exits if sides_of(op) == op.operands]
        pairs = {op.operands for op in tests}
        for op in tests:
            if op.primitive is ops.equal or op.operands[::-1] in pairs:  # Neither less nor more.
                yield Tolerance(op, None)
                continue
            for side, (limit, error) in enumerate((op.operands, op.operands[::-1])):
                factors = [x for x in factors_of(limit) if self._is_outside(x) and not x.shape]
                if any(x.const for x in factors):  # In `1.5 * a`, the input `a` is only a scale.
                    factors = [x for x in factors if x not in self.survey.active]
                may_be_fine = any(x.const is None or x.const == 0 for x in factors)
                may_be_error = may_be_fine and not self._is_outside(error)
                if is_surely_fine(limit) or (may_be_error and self.survey.is_size(error)):
                    yield Tolerance(op, side, factors)
                    break

    def _influence(self, op: Op) -> Edges:
        """Every way in which one value decides another, but for the loop's own end."""
        return through_regions(op) if op is self.loop else influence(op)

    def _slopes(self, op: Op) -> Edges:
        """The ways that tangents take from trip to trip."""
        if op is self.loop:
            return ((flow.yields, flow.holders) for flow in ir.flows(op))
        if op.primitive is ops.copysign:
            return [(op.operands[:1], op.results)]
        return () if sides_of(op) else self.survey.edges(op)

    def _narrowing(self, tests: Sequence[Op]) -> list[Op]:
        """Those that steer both a result and themselves, by values that it has no slope in.

        An integer has no slope in anything. It must be a number that the test itself reads.
        """
        if not tests:
            return []
        flows, active = ir.flows(self.loop), self.survey.active
        outer = {x for region in self.loop.regions for x in region.free_values() if x in active}
        sources = outer | {flow.params[0] for flow in flows if flow.entries[0] in active}
        slopes, origins = Dataflow(self.alone, self._slopes), backwards(self.alone, self._slopes)
        causes, found = backwards(self.alone, self._influence), set[Op]()
        for flow in (flow for flow in flows if flow.result in self.results):
            steered_by = causes.reached([flow.result])
            if has_tangent(flow.result):
                explained = origins.reached([flow.result])
                unexplained = slopes.reached(sources - explained)
                may_halve = outer.isdisjoint(explained)
            else:
                numbers = Dataflow(self.alone, counting).reached(flow.params)
                unexplained, may_halve = slopes.reached(numbers), False
            for op in (op for op in tests if not steered_by.isdisjoint(op.results)):
                lacks_slope = not unexplained.isdisjoint(_read_by(op))
                if lacks_slope or (may_halve and self._moves_one_end(op)):
                    found.add(op)
        effects = Dataflow(self.alone, self._influence)
        candidates = (op for op in tests if op in found)
        return [op for op in candidates if not effects.reached(op.results).isdisjoint(_read_by(op))]

    def _moves_one_end(self, test: Op) -> bool:
        """Whether each outcome keeps one part of the state, as it does an end of a bracket."""
        body = self.loop.regions[1]
        state = {*body.params, *(x.results[0] for x in body.walk() if x.primitive in _READS)}
        if any(_keeps_one_end(self.alone, state, flag) for flag in test.results):
            return True
        inner = [test.callee.body] if test.callee else []
        maps = (op for op in body.walk() if op.primitive is ops.pfor)
        inner += (op.regions[0] for op in maps if test in op.inner_ops())
        return any(
            _keeps_one_end(region, [*region.params, *_rows(region)], op.results[0])
            for region in inner
            for op in filter(sides_of, region.walk())
        )

    def _fixed_side(self, test: Op) -> int | None:
        fixed = (self._is_outside(x) or is_surely_fine(x) for x in sides_of(test))
        return next((k for k, flag in enumerate(fixed) if flag), None)


def _read_by(test: Op) -> Sequence[Value]:
    return sides_of(test) or test.operands


def _rows(region: Region) -> list[Value]:
    return [op.results[0] for op in region.ops if op.primitive is ops.view]


def _keeps_one_end(region: Region, state: Collection[Value], flag: Value) -> bool:
    choices = (op.operands for op in region.walk() if op.primitive is ops.select)
    kept = {(a in state, b in state) for test, a, b in choices if test is flag}
    return {(True, False), (False, True)} <= kept


def _in_each_trip(parent: Op) -> Iterator[Op]:
    """The ops without regions in `parent`, but for those of inner loops."""
    for op in (op for region in parent.regions for op in region.ops):
        if not op.regions:
            yield op
        elif not ir.is_loop(op):
            yield from _in_each_trip(op)


def unrolled(survey: Survey) -> Iterator[Stretch]:
    """The searches whose trips are written out, as those of a recursion or of a growing list.

    Such are many runs of one line, each steered by the last, with a result that lacks the slope of
    something that they read, or is one end of a bracket.
    """
    for scope in scopes(survey.region):
        runs = collections.defaultdict[object, list[tuple[Op, Op]]](list)
        for holder, test in tests_in(scope):
            if test.location and survey.compares_active(test):
                runs[test.location[:2], test.primitive, test.results[0].type].append((holder, test))
        for run in (run for run in runs.values() if len(run) >= LEAST_UNROLLED):
            (start, first), (end, last) = run[0], run[-1]
            steered = Dataflow(scope, influence).reached(first.results)
            chosen = Dataflow(scope, steering).reached(last.results) & survey.useful
            if not chosen or steered.isdisjoint(sides_of(last)):
                continue
            given = {*scope.params, *scope.free_values(), *_rows(scope)} & survey.active
            read = survey.before(sides_of(last))
            lacks_slope = not (given & read) <= survey.before(chosen)
            if lacks_slope or _halves(scope, run[-2][1]):
                margin = Margin(last, None, repeats=frozenset(test for _, test in run))
                shape = last.results[0].shape if ir.static_size(last.results[0].shape) else ()
                judge = functools.partial(_refuse_if_narrowed, margin, last)
                yield Stretch(start, end, margin, shape, judge)


def _halves(scope: Region, test: Op) -> bool:
    """Whether `test` puts one value, the middle of a bracket, in place of one end or the other."""
    choices = (op.operands for op in scope.walk() if op.primitive is ops.select)
    options = {(a, b) for flag, a, b in choices if flag is test.results[0]}
    options -= {(b, a) for a, b in options}  # Those swap, as in a sort.
    return not {a for a, _ in options}.isdisjoint(b for _, b in options)


# What is emitted


def _refuse_if_narrowed(
    margin: Margin, place: Op, state: State, _: Watcher, example: Value
) -> None:
    refusal = Refusal(_SEARCH, _REWRITE, place.location, example)
    refusal.unless(ops.invert(margin.has_narrowed(state)))


def copy_loop(suspect: Suspect, copier: Watcher, example: Value) -> Sequence[Value]:
    """The loop's results with their right slopes, in each example that is not refused."""
    loop, survey = suspect.loop, suspect.survey
    solver = Refusal(_SOLVER, _REWRITE, loop.location, example)

    def watch(
        watcher: Watcher, gauges: Sequence[Gauge], limit: Value | None = None
    ) -> tuple[dict[Value, Value], Value, dict[Gauge, State]]:
        for gauge in gauges:
            (home,) = (region for region in loop.regions if gauge.test in region.walk())
            watcher.begin(gauge, shape_in(home, gauge.test))
        results, trips = watcher.carry(loop, limit)
        final = {gauge: watcher.readings.pop(gauge) for gauge in gauges}
        for margin in (margin for margin in suspect.margins if margin in final):
            _refuse_if_narrowed(margin, loop, final[margin], watcher, example)
        return dict(zip(loop.results, results, strict=True)), trips, final

    found, trips, final = watch(copier, [*suspect.margins, *suspect.tolerances])
    own = [found[x] for x in suspect.floats]

    def close_by() -> list[Value]:
        nudged = Rerun(copier, survey, solver)
        nudged.nudge(loop.free_values(), fine_step(in_doubt, suspect.tolerances[0].dtype))
        again, count, _ = watch(nudged, suspect.margins, ops.add(trips, MOST_EXTRA_TRIPS))
        return [count, _compare([again[x] for x in suspect.floats], own)[0]]

    def longer() -> Sequence[Value]:
        if suspect.has_inner_tests():
            solver.unless(ops.invert(is_smooth))
            return own
        least = ops.add(needed, survey.order)
        again = watch(_Prolonged(copier, suspect, solver, least), (), ops.multiply(least, 2))[0]
        carriers = [again[x] for x in suspect.floats]
        is_same, is_finite = _compare(carriers, own)
        solver.unless(ops.select(is_smooth, is_same, is_finite))

        def lent(x: Value, carrier: Value) -> Value:
            return ops.select(is_same, with_slopes_of(x, carrier), x)

        return [by_parts(lent, *pair) for pair in zip(own, carriers, strict=True)]

    if doubts := [x.is_in_doubt(final[x], copier) for x in suspect.tolerances]:
        in_doubt = ops.any_of(doubts)
        needed, is_smooth = ops.branch(in_doubt, close_by, lambda: [trips, ir.constant(True)])
        mended = ops.branch(ops.less(trips, needed), longer, lambda: own)
        found.update(zip(suspect.floats, mended, strict=True))
    return [*found.values()]


class _Prolonged(Rerun):
    """A solver whose tolerances count as unmet until it has made its `least` trips."""

    def __init__(self, parent: Watcher, suspect: Suspect, refusal: Refusal, least: Value) -> None:
        super().__init__(parent, suspect.survey, refusal)
        self.loop, self.least = suspect.loop, least
        self.unmet = {x.test: ir.constant(x.outcome_far_away) for x in suspect.tolerances}

    def plain(self, op: Op) -> Sequence[Value]:
        results = super().plain(op)
        if op not in self.unmet:
            return results
        return [ops.select(ops.less(self.trips[self.loop], self.least), self.unmet[op], *results)]


def _compare(again: Sequence[Value], first: Sequence[Value]) -> tuple[Value, Value]:
    """Whether the results have stayed the same, and whether they have stayed finite."""
    is_same = is_finite = ir.constant(True)
    for new, old in zip(*(chain(*map(split, row)) for row in (again, first)), strict=True):
        counts = ops.less(ops.absolute(old), np.inf)
        size = largest(ops.select(counts, ops.absolute(old), 0))
        change = largest(ops.select(counts, ops.absolute(ops.subtract(new, old)), 0))
        allowed = ops.multiply(ops.add(size, 1), 10 * fine(old.dtype))
        is_same = ops.bitwise_and(is_same, ops.less_equal(change, allowed))
        is_finite = ops.bitwise_and(is_finite, ops.less(change, np.inf))
    return is_same, is_finite
