"""Branches that are narrower than any step of finite differences: `if abs(x) < 1e-12: return 1.0`.

Differences step over such a *shortcut*, so its own slope is right only if it is also that of the
code around it. An example that takes one therefore runs the code that its test steers again: on
both sides of its inputs, at two distances, and each time both freely and held to the shortcut. If
the gap between the two grows as a wrong derivative would make it, the example is refused. A jump,
rounding noise and an error of a higher order all grow otherwise.

A loop that feeds a shortcut's result back to its test is examined in its first trip only. Later on
the test is taken to be met by convergence, as it would be on inputs close by.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from loopwise import ir, ops
from loopwise.ir import Op, Region, Type, Value
from loopwise.ir.dataflow import Dataflow, backwards
from loopwise.ops.parts import split
from loopwise.transforms.differentiate.activity import has_tangent
from loopwise.transforms.differentiate.gauges import (
    Latest,
    State,
    Stretch,
    Watcher,
    any_fine,
    factors_of,
    is_surely_fine,
)
from loopwise.transforms.differentiate.reruns import Refusal, Rerun, can_run_again
from loopwise.transforms.differentiate.survey import (
    Survey,
    flags,
    is_length,
    is_square,
    operation,
    scopes,
    steering,
    tests_in,
)

NEARER = 0.618
"""The second distance, as a part of the first. Rounding errors have no such ratio."""
STEADY = 0.02
"""How closely the gaps at the two distances must have the ratio of a wrong derivative."""
NEGLIGIBLE = 1e-6
"""An error in a derivative, as a part of the value."""

_CAUSE = "This branch is narrower than a finite difference, and lacks the slope of its neighbours."
_REWRITE = (
    "Give it the first terms of a series, as in `return 1 + x / 2` for expm1(x) / x near 0, "
    "or use lw.as_root if it skips a solver. To keep its own slope, test lw.stop_gradient(x)."
)


@dataclass
class _Shortcut:
    test: Op
    side: int
    """Which operand of the test is the tolerance."""
    factors: Sequence[Value]
    """Any of these makes the tolerance fine if it is."""
    code: Sequence[Op]
    """From the op that holds the test to the last that it steers, all in one region."""
    results: Sequence[Value]
    """The floats that the test chooses."""
    scope: Region
    iteration: Op | None
    """The loop, if any, that feeds them back to the test."""


def find(survey: Survey) -> Iterator[Stretch]:
    ends = (x for op in survey.region.walk() if ir.is_loop(op) for x in ir.controls(op))
    exits = backwards(survey.region, flags).reached(ends)  # Those are for `searches.py`.
    for scope in scopes(survey.region):
        for holder, test in tests_in(scope):
            matters = test.results[0] in survey.decisive and test.results[0] not in exits
            is_ordering = test.primitive in (ops.less, ops.less_equal)
            if is_ordering and matters and survey.compares_active(test):
                yield from _shortcuts(test, holder, scope, survey)


def _shortcuts(test: Op, holder: Op, scope: Region, survey: Survey) -> Iterator[Stretch]:
    """At most one."""
    for side, (limit, error) in enumerate((test.operands, test.operands[::-1])):
        if error in survey.active and (factors := _tolerance(limit, error, scope, survey)):
            code, results = _steered(test, scope.ops[scope.ops.index(holder) :], survey)
            made = {x for op in code for x in op.results}
            lengths = ir.lengths([*test.results, *results])
            is_settled = all(scope.sees(x.region) and x not in made for x in lengths)
            if results and is_settled and can_run_again(code):
                loop = _loop_of(scope, survey) if error in survey.after(results) else None
                shortcut = _Shortcut(test, side, factors, code, results, scope, loop)
                judge = functools.partial(_examine, shortcut, survey)
                yield Stretch(holder, code[-1], Latest(test), test.results[0].shape, judge)
            return


def _tolerance(limit: Value, error: Value, scope: Region, survey: Survey) -> list[Value]:
    """The factors that may make `limit` fine. If none is constant, `error` must be a distance."""
    factors = [x for x in factors_of(limit) if not x.shape and x not in survey.active]
    if is_surely_fine(limit):
        return [x for x in factors if x.const]
    if not (error.op and _is_distance(error.op)):
        return []
    return [x for x in factors if x.const is None and scope.sees(x.region)]


def _loop_of(scope: Region, survey: Survey) -> Op | None:
    return next((op for op in survey.region.walk() if ir.is_loop(op) and scope in op.regions), None)


def _is_distance(op: Op) -> bool:
    """Whether `op` gives a length or a square, or a sum or a maximum that starts with one."""
    if operation(op) in ("add", "maximum") and (first := op.operands[0].op):
        return _is_distance(first)
    return is_length(op) or is_square(op)


def _steered(test: Op, rest: Sequence[Op], survey: Survey) -> tuple[Sequence[Op], list[Value]]:
    """The last floats that `test` chooses, and the ops up to them. A clamp chooses none.

    Earlier ones only prepare those, as the safe divisor does in a pair of `np.where`.
    """
    region = Region.of(rest)
    chosen = Dataflow(region, steering).reached(test.results)
    choosing = [op for op in region.walk() if not chosen.isdisjoint(op.results)]
    if any(op is not test and {*test.operands} <= {*op.operands} for op in choosing):
        return (), []
    floats = {x for x in chosen if has_tangent(x) and x in survey.useful}
    last, read = list[tuple[int, Value]](), set[Value]()
    for position, op in reversed([*enumerate(rest)]):
        if any(not floats.isdisjoint(x.results) for x in op.inner_ops()):
            floats.update(x for x in op.results if has_tangent(x) and x in survey.useful)
        last += ((position, x) for x in op.results if x in floats and x not in read)
        if not (floats.isdisjoint(op.results) and read.isdisjoint(op.results)):
            read.update(op.free_values())
    return (rest[: last[0][0] + 1], [x for _, x in last]) if last else ((), [])


def _examine(
    shortcut: _Shortcut, survey: Survey, sides: State, copier: Watcher, example: Value
) -> None:
    """Refuse the example if it took the shortcut, with these `sides`, and has a wrong slope."""
    refusal = Refusal(_CAUSE, _REWRITE, shortcut.test.location, example)
    taken = ops.less(ops.absolute(sides[1 - shortcut.side]), sides[shortcut.side])
    if shortcut.iteration:
        taken = ops.bitwise_and(taken, ops.equal(copier.trips[shortcut.iteration], 0))
    reach = float(np.finfo(sides[0].dtype).eps) ** (1 / (survey.order + 3))
    steps = ir.constant(reach * np.repeat([1, -1, NEARER, -NEARER], 2))
    made = {x for op in shortcut.code for x in op.results}
    inputs = dict.fromkeys(x for op in shortcut.code for x in op.free_values() if x not in made)
    own = [part for x in copier.values(shortcut.results) for part in split(x)]

    def sample(k: Value, tables: list[Value]) -> Sequence[Value]:
        is_held = ops.bitwise_and(taken, ops.equal(ops.bitwise_and(k, 1), 1))
        rerun = _Held(copier, survey, refusal, shortcut, is_held)
        rerun.nudge(inputs, ops.row(steps, k), least=1)
        rerun.copy(shortcut.code)
        found = (part for x in rerun.values(shortcut.results) for part in split(x))
        pairs = zip(tables, found, strict=True)
        return [ops.with_row(table, k, x) for table, x in pairs]

    def close_by() -> None:
        blanks = [ops.zeros(Type(x.dtype, (8, *x.shape))) for x in own]
        tables = ops.counted_loop(8, blanks, sample)
        assert tables[0].op
        tables[0].op.attrs["rare"] = True
        wrong = (_has_wrong_slope(table, reach, survey.order) for table in tables)
        refusal.unless(ops.invert(ops.any_of(wrong)))

    is_fine = any_fine(copier.values(shortcut.factors))
    ops.when(is_fine, lambda: ops.when(ops.any_true(taken), close_by))


def _has_wrong_slope(table: Value, reach: float, order: int) -> Value:
    """`table` has a free and a held result at each step: ahead and behind, far and then near."""
    gaps = [ops.subtract(ops.row(table, k), ops.row(table, k + 1)) for k in range(0, 8, 2)]
    size, found = ops.absolute(ops.row(table, 0)), ir.constant(False)
    for power in range(1, order + 1):
        combine = ops.subtract if power % 2 else ops.add
        far, near = combine(*gaps[:2]), combine(*gaps[2:])
        misfit = ops.absolute(ops.subtract(far, ops.multiply(near, NEARER**-power)))
        least = NEGLIGIBLE * reach**power + 100 * float(np.finfo(table.dtype).eps)
        is_steady = ops.less(misfit, ops.multiply(ops.absolute(far), STEADY))
        counts = ops.less(ops.multiply(size, least), ops.absolute(far))
        found = ops.bitwise_or(found, ops.any_true(ops.bitwise_and(is_steady, counts)))
    return found


class _Held(Rerun):
    """A run that takes the shortcut wherever `is_held`."""

    def __init__(
        self, parent: Watcher, survey: Survey, refusal: Refusal, shortcut: _Shortcut, is_held: Value
    ) -> None:
        super().__init__(parent, survey, refusal)
        self.shortcut, self.is_held = shortcut, is_held

    def moves(self, x: Value) -> bool:
        return x.dtype == ir.BOOL or super().moves(x)

    def replays(self, op: Op) -> bool:
        """Loops too, so that the residual of an earlier solver stays as small as it would."""
        if not (op.callee or op.primitive in (ops.cond, ops.while_)):
            return super().replays(op)
        is_beside = op.results[0].region is self.shortcut.scope
        return (
            is_beside and {*op.results}.isdisjoint(ir.lengths(op.results)) and can_run_again([op])
        )

    def plain(self, op: Op) -> Sequence[Value]:
        results = super().plain(op)
        if op is not self.shortcut.test:
            return results
        return [ops.select(self.is_held, ir.constant(self.shortcut.side == 1), *results)]
