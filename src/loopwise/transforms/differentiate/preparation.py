"""Rewriting a region, so that the slope along its path is the slope of its result.

The values stay the same, and most regions need no change. Each kind of place that does has a
module, which finds them and emits the remedy. This one puts those together, and follows calls.

| Module | The path misleads at | Remedy |
|---|---|---|
| `kinks` | A smooth function that is written with kinks. | The right slope, or NaN. |
| `searches` | A search, or a solver that ends abruptly. | The right slope, or a refusal. |
| `shortcuts` | A branch too narrow for finite differences. | A refusal. |
| `choices` | A broken tie, or a very fine rounding. | A refusal. |
| `singularities` | An infinite slope times a zero one. | A slope that is not finite. |
"""

from __future__ import annotations

from collections.abc import Sequence

from loopwise import ir, ops
from loopwise.ir import INDEX, Function, Op, Region, Type, Value
from loopwise.transforms import inlining
from loopwise.transforms.differentiate import choices, kinks, searches, shortcuts
from loopwise.transforms.differentiate.gauges import Watcher
from loopwise.transforms.differentiate.reruns import NO_EXAMPLE
from loopwise.transforms.differentiate.singularities import Exposure, Singularities
from loopwise.transforms.differentiate.survey import Roles, Survey, is_users_loop
from loopwise.transforms.rewrite import Replacer
from loopwise.transforms.simplify import prune, remove_dead_code


def prepared(
    region: Region, outputs: int, level: object, order: int, example: Value | None
) -> Region:
    """`region`, for the differentiation of its first few results. `example` is whom to blame."""
    useful = tuple(k < outputs for k in range(len(region.results)))
    roles = Roles((True,) * len(region.params), useful, useful)
    plan = _plan(region, roles, Exposure(), level, order)
    region = plan.survey.region
    if plan:
        prune(region := _Preparer(plan, example or ops.as_value(NO_EXAMPLE)).region(region))
    return region


def _plan(region: Region, roles: Roles, exposure: Exposure, level: object, order: int) -> _Plan:
    """For `region`, or for a copy in which no call hides a comparison that has to be watched."""
    while True:
        survey = Survey(region, roles, level, order)
        loops = filter(is_users_loop, region.walk())
        suspects = {op: found for op in loops if (found := searches.Suspect(op, survey))}
        if not (calls := {op for suspect in suspects.values() for op in suspect.calls}):
            return _Plan(survey, suspects, exposure)
        if region.parent:
            prune(region := _Inliner(calls).region(region))
        else:
            region = remove_dead_code(_Inliner(calls).function(Function("", region))).body


class _Inliner(Replacer):
    def replace(self, op: Op) -> Sequence[Value]:
        return inlining.expand(op.attrs["function"], self.values(op.operands))


class _Plan:
    """What has to change in one region. It is false if nothing does."""

    def __init__(
        self, survey: Survey, suspects: dict[Op, searches.Suspect], exposure: Exposure
    ) -> None:
        self.survey, self.suspects = survey, suspects
        self.kinks = kinks.find(survey)
        self.stretches = [*searches.unrolled(survey), *shortcuts.find(survey)]
        self.choices = dict(choices.find(survey))
        self.singularities = Singularities(survey, exposure)
        calls = (op for op in survey.region.walk() if op.callee)
        self.callees = {op: made for op in calls if (made := self._callee(op))}

    def __bool__(self) -> bool:
        places = self.suspects, self.kinks, self.stretches, self.choices, self.singularities
        return any(places) or bool(self.callees)

    def _callee(self, op: Op) -> Function | None:
        """The prepared function, which also takes the example. None if it needs no change."""
        function: Function = op.attrs["function"]
        roles, exposure = self.survey.roles_of(op), self.singularities.exposure_of(op)
        key = roles, exposure, self.survey.level, self.survey.order

        def make() -> Function | None:
            if not (plan := _plan(function.body, *key)):
                return None
            body, preparer = plan.survey.region, _Preparer(plan, ops.as_value(NO_EXAMPLE))

            def emit() -> list[Value]:
                preparer.example = ir.current().root.add_param(Type(INDEX))
                return preparer.inline(body)

            return remove_dead_code(preparer.define(function.name, body.params, emit))

        matters = any(roles.active) and any(roles.decisive)
        return function.derive((_Plan, key), make) if matters else None


class _Preparer(Watcher):
    def __init__(self, plan: _Plan, example: Value) -> None:
        super().__init__()
        self.plan, self.example = plan, example

    def op(self, op: Op) -> Sequence[Value]:
        for stretch in (x for x in self.plan.stretches if x.first is op):
            self.begin(stretch.gauge, stretch.shape)
        self.bind(op.results, results := self._mended(op))
        for stretch in (x for x in self.plan.stretches if x.last is op):
            stretch.judge(self.readings.pop(stretch.gauge), self, self.example)
        return results

    def _mended(self, op: Op) -> Sequence[Value]:
        if suspect := self.plan.suspects.get(op):
            return searches.copy_loop(suspect, self, self.example)
        if function := self.plan.callees.get(op):
            operands = [*self.values(op.operands), self.example]
            return ir.current().emit(ops.apply, operands, (), **op.attrs | {"function": function})
        if copy := self.plan.choices.get(op):
            return copy(self, self.example)
        if self.plan.stretches and ir.is_loop(op):
            return self.carry(op)[0]  # Which counts its trips.
        results = super().op(op)
        if mend := self.plan.kinks.get(op):
            results = [mend(results[0], self)]
        return self.plan.singularities.with_traces(op, results, self)

    def plain(self, op: Op) -> Sequence[Value]:
        """The index of the outermost `pfor` is the example to blame."""
        if op.primitive is not ops.pfor or self.example.const is None:
            return super().plain(op)
        (body,), nobody = op.regions, self.example
        with ir.current().nested(repeats=True) as copy:
            self.example = self.copy_param(body.params[0])
            copy.results = self.inline(body)
        self.example = nobody
        return ops.pfor.build(self.values(op.operands), [copy], **op.attrs)
