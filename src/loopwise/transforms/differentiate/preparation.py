"""Rewriting a region, so that the slope along its path is the slope of its result.

The values stay the same. `kinks.py` and `searches.py` find the places, and most regions have none.

- A search fails its example with a refusal.
- A solver that ends abruptly runs again on inputs close by. If those take more trips, it runs a
  third time, on the true inputs but for more trips still. Where that leaves the results as they
  were, they take its slopes. Otherwise the example is refused, unless the results jump close by:
  the test was then a boundary, and the path decides.
- An example that skips a solver, being at its answer, is refused if inputs close by would not.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from itertools import chain, compress
from typing import Any

import numpy as np

from loopwise import ir, ops
from loopwise.errors import Location, UnsupportedError
from loopwise.ir import INDEX, Computed, Function, Message, Op, Region, Type, Value
from loopwise.ops import derivatives
from loopwise.ops.elementwise import by_parts, split
from loopwise.transforms.differentiate import kinks
from loopwise.transforms.differentiate.searches import (
    Gauge,
    State,
    Suspect,
    Tolerance,
    fine,
    largest,
)
from loopwise.transforms.differentiate.survey import Survey, sides_of
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.simplify import prune, remove_dead_code

MOST_EXTRA_TRIPS = 10_000
"""On inputs close by, a loop such as `while x != 0` may never end."""
REPLAYED_OPS = 100
"""A loop's inputs are computed anew through this many ops, so that they move together."""
NO_EXAMPLE = -1

_SEARCH = "This loop narrows its result by comparisons, so its path lacks the result's slope."
_SOLVER = "This loop starts at its answer or lands on it, so its path lacks the answer's slope."
_REWRITE = (
    "State the equation that the result solves, as in x = lw.as_root(lambda x: f(x) - target, x), "
    "or hold it constant with lw.stop_gradient."
)


def prepared(
    region: Region, outputs: int, level: object, order: int, example: Value | None
) -> Region:
    """`region`, for the differentiation of its first few results. `example` is whom to blame."""
    plan = _Plan(Survey(region, region.params, region.results[:outputs], level, order))
    if plan:
        prune(region := _Preparer(plan, example or ops.as_value(NO_EXAMPLE)).region(region))
    return region


def _require(holds: Value, cause: str, example: Value, location: Location | None) -> None:
    def deliver(received: Sequence[Any]) -> UnsupportedError:
        error, blamed = UnsupportedError(cause, _REWRITE, location), int(received[0])
        vars(error)["example"] = None if blamed == NO_EXAMPLE else blamed
        return error

    ops.check(holds, Message("error", deliver, location), [example])


class _Plan:
    def __init__(self, survey: Survey) -> None:
        self.survey, self.kinks, code = survey, kinks.find(survey), [*survey.region.walk()]
        loops = (op for op in code if ir.is_loop(op) and "library" not in op.attrs)
        self.suspects = {op: found for op in loops if (found := Suspect(op, survey))}
        self.shortcuts = {y.test: (y, x) for x in self.suspects.values() for y in x.shortcuts()}
        self.callees = {op: made for op in code if op.callee and (made := self._callee(op))}

    def __bool__(self) -> bool:
        return bool(self.kinks or self.suspects or self.callees)

    def _callee(self, op: Op) -> Function | None:
        """The prepared function, which also takes the example. None if it needs no change."""
        function: Function = op.attrs["function"]
        body, order = function.body, self.survey.order
        active = tuple(x in self.survey.active for x in op.operands)
        useful = tuple(x in self.survey.useful for x in op.results)
        level = self.survey.level if derivatives.detach in function.primitives else None

        def make() -> Function | None:
            ends = [*compress(body.params, active)], [*compress(body.results, useful)]
            if not (plan := _Plan(Survey(body, *ends, level, order))):
                return None
            preparer = _Preparer(plan, ops.as_value(NO_EXAMPLE))

            def emit() -> list[Value]:
                preparer.example = ir.current().root.add_param(Type(INDEX))
                return preparer.inline(body)

            return remove_dead_code(preparer.define(function.name, body.params, emit))

        key = _Plan, active, useful, level, order
        return function.derive(key, make) if any(active) and any(useful) else None


class _Watcher(Rewriter):
    """Carries the gauges of a loop through its regions, to their comparisons and back."""

    def __init__(self, example: Value) -> None:
        super().__init__()
        self.example = example
        self.readings: dict[Gauge, State] = {}
        self.trips = ops.as_value(0)
        """Those so far, of the loop that has a limit."""

    def op(self, op: Op) -> Sequence[Value]:
        if op.regions and self._gauges_in(op):
            return self.carry(op)[0]
        results = self.plain(op)
        for gauge in (gauge for gauge in self.readings if gauge.test is op):
            sides = [derivatives.stop_gradient(x) for x in self.values(sides_of(op))]
            self.readings[gauge] = gauge.update(self.readings[gauge], sides)
        return results

    def plain(self, op: Op) -> Sequence[Value]:
        return super().op(op)

    def _gauges_in(self, op: Op) -> list[Gauge]:
        inside = {x for region in op.regions for x in region.walk()} if self.readings else ()
        return [gauge for gauge in self.readings if gauge.test in inside]

    def carry(self, op: Op, limit: Value | None = None) -> tuple[Sequence[Value], Value]:
        """A copy of `op`, and its trips if it is a loop. With a `limit`, it makes no more."""
        builder, gauges, loops = ir.current(), self._gauges_in(op), ir.is_loop(op)

        def flat() -> list[Value]:
            return [x for gauge in gauges for x in self.readings[gauge]]

        def load(values: Sequence[Value]) -> Value:
            parts = iter(values)
            self.readings |= {
                gauge: [next(parts) for _ in self.readings[gauge]] for gauge in gauges
            }
            return next(parts)

        start, regions, attrs = [*flat(), ops.as_value(0)], [], op.attrs
        for region in op.regions:
            with builder.nested(repeats=region.repeats) as copy:
                self.copy_params(region.params)
                trips = load([copy.add_param(x.type) for x in start] if loops else start)
                self.trips = trips if limit else self.trips
                results = self.inline(region)
                if loops and region is op.regions[1]:
                    trips = ops.add(trips, 1)
                elif limit:
                    results[0] = ops.bitwise_and(results[0], ops.less(trips, limit))
                    attrs = attrs | {"library": True, "rare": True}
                copy.results = [*results, *flat(), trips]
            regions.append(copy)
        operands = [*self.values(op.operands), *(start if loops else ())]
        found = ir.structure(op).build(operands, regions, **attrs)
        return found[: len(op.results)], load(found[len(op.results) :])

    def watch(
        self, suspect: Suspect, gauges: Sequence[Gauge], limit: Value | None = None
    ) -> tuple[Sequence[Value], Value, dict[Gauge, State]]:
        """A copy of a loop, which is refused if it searches; its trips; and the gauges' states."""
        for gauge in gauges:
            self.readings[gauge] = gauge.start(self.type(gauge.test.results[0]).shape)
        results, trips = self.carry(suspect.loop, limit)
        final = {gauge: self.readings.pop(gauge) for gauge in gauges}
        for margin in (margin for margin in suspect.margins if margin in final):
            narrowed = margin.has_narrowed(final[margin])
            _require(ops.invert(narrowed), _SEARCH, self.example, suspect.loop.location)
        return results, trips, final


class _Preparer(_Watcher):
    def __init__(self, plan: _Plan, example: Value) -> None:
        super().__init__(example)
        self.plan = plan

    def op(self, op: Op) -> Sequence[Value]:
        if suspect := self.plan.suspects.get(op):
            return self.loop(suspect)
        if function := self.plan.callees.get(op):
            operands = [*self.values(op.operands), self.example]
            return ir.current().emit(ops.apply, operands, (), **op.attrs | {"function": function})
        if op.primitive is ops.pfor and self.example.const is not None:
            return self.examples(op)
        results = super().op(op)
        if op in self.plan.shortcuts:
            self.shortcut(*self.plan.shortcuts[op], results[0])
        return [mend(results[0], self)] if (mend := self.plan.kinks.get(op)) else results

    def examples(self, op: Op) -> Sequence[Value]:
        """The outermost `pfor`, whose index is the example to blame."""
        (body,), nobody = op.regions, self.example
        with ir.current().nested(repeats=True) as copy:
            self.example = self.copy_param(body.params[0])
            copy.results = self.inline(body)
        self.example = nobody
        return ops.pfor.build(self.values(op.operands), [copy], **op.attrs)

    def loop(self, suspect: Suspect) -> Sequence[Value]:
        results, trips, final = self.watch(suspect, [*suspect.margins, *suspect.tolerances])
        doubts = [x.is_in_doubt(final[x], self) for x in suspect.tolerances]
        if not doubts:
            return results
        found = dict(zip(suspect.loop.results, results, strict=True))
        own = [found[x] for x in suspect.results]

        useful = [x in suspect.results for x in suspect.loop.results]

        def close_by() -> list[Value]:
            nudged = _Rerun(self, suspect)
            nudged.nudge(suspect.loop.free_values())
            again, count, _ = nudged.watch(
                suspect, suspect.margins, ops.add(trips, MOST_EXTRA_TRIPS)
            )
            return [count, _compare([*compress(again, useful)], own)[0]]

        def longer() -> Sequence[Value]:
            rerun = _Rerun(self, suspect)
            if suspect.has_inner_tests():
                rerun.require(ops.invert(is_smooth))
                return own
            rerun.forced = {x.test: x.outcome_far_away for x in suspect.tolerances}
            rerun.least_trips = ops.add(needed, self.plan.survey.order)
            again = rerun.watch(suspect, (), ops.multiply(rerun.least_trips, 2))[0]
            carriers = [*compress(again, useful)]
            is_same, is_finite = _compare(carriers, own)
            rerun.require(ops.select(is_smooth, is_same, is_finite))

            def lent(x: Value, carrier: Value) -> Value:
                return ops.select(is_same, derivatives.with_slopes_of(x, carrier), x)

            return [by_parts(lent, *pair) for pair in zip(own, carriers, strict=True)]

        in_doubt = functools.reduce(ops.bitwise_or, doubts)
        needed, is_smooth = ops.branch(in_doubt, close_by, lambda: [trips, ir.constant(True)])
        mended = ops.branch(ops.less(trips, needed), longer, lambda: own)
        return [*(found | dict(zip(suspect.results, mended, strict=True))).values()]

    def shortcut(self, gauge: Tolerance, suspect: Suspect, outcome: Value) -> None:
        """Refuse to skip a solver, unless inputs close by skip it too."""

        def is_met(found: Value) -> Value:
            return ops.invert(found) if gauge.outcome_far_away else found

        def close_by() -> None:
            nudged = _Rerun(self, suspect)
            nudged.nudge(gauge.test.operands)
            nudged.require(is_met(*nudged.plain(gauge.test)))

        ops.when(ops.bitwise_and(is_met(outcome), gauge.is_fine(self)), close_by)


class _Rerun(_Watcher):
    """Trips that the plain loop does not make. They print nothing, and a failure is a refusal."""

    descends = True

    def __init__(self, parent: _Preparer, suspect: Suspect) -> None:
        super().__init__(parent.example)
        self.copies, self.suspect = dict(parent.copies), suspect
        self.forced: dict[Op, bool] = {}
        """The outcomes that some tests have until the loop has made its `least_trips`."""
        self.least_trips = ops.as_value(0)

    def require(self, holds: Value) -> None:
        in_callee = not ir.current().region.sees(self.example.region)
        example = ops.as_value(NO_EXAMPLE) if in_callee else self.example
        _require(holds, _SOLVER, example, self.suspect.loop.location)

    def plain(self, op: Op) -> Sequence[Value]:
        if op in self.forced:
            is_early, outcome = ops.less(self.trips, self.least_trips), ir.constant(self.forced[op])
            return [ops.select(is_early, outcome, *super().plain(op))]
        if op.primitive is ops.check:
            self.require(self.value(op.operands[0]))
        return [] if op.primitive in (ops.check, ops.notify) else super().plain(op)

    def nudge(self, values: Sequence[Value]) -> None:
        """Make their copies those of inputs close by."""
        active, moved, budget = self.suspect.survey.active, set[Value](), iter(range(REPLAYED_OPS))

        def move(x: Value) -> None:
            if x not in active or x in moved:
                return
            moved.add(x)
            op = x.op
            if op and isinstance(op.primitive, Computed) and next(budget, None) is not None:
                for operand in op.operands:
                    move(operand)
                self.bind(op.results, self.plain(op))
            else:
                still = derivatives.stop_gradient(self.value(x))
                self.copies[x] = by_parts(functools.partial(_nudged, seed=len(moved)), still)

        for x in values:
            move(x)


def _nudged(x: Value, seed: int) -> Value:
    """Each element moved by its own small part. A symmetric matrix stays so."""
    positions = (ops.fill_to(ops.iota(size), x.shape, k) for k, size in enumerate(x.shape))
    turns = ops.cast(functools.reduce(ops.add, positions, ops.as_value(7 * seed)), x.dtype)
    turns = ops.multiply(turns, (np.sqrt(5) - 1) / 2)
    part = ops.multiply(ops.add(ops.subtract(turns, ops.floor(turns)), 0.5), fine(x.dtype))
    return ops.fma(ops.select(ops.equal(x, 0), 1, x), part, x)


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
