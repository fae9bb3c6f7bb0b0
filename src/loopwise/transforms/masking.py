"""`errors="mask"` as plain control flow, for where no runtime can skip a failed example.

Each check becomes a branch around the rest of its region, and each region yields whether it got to
its end.
"""

from collections.abc import Callable, Sequence
from functools import partial

from loopwise import ir, ops
from loopwise.ir import BOOL, Computed, Function, Op, Private, Region, Rules, Type, Value
from loopwise.ops.derivatives import Bookkeeping
from loopwise.ops.memory import Lowered
from loopwise.transforms.rewrite import Replacer
from loopwise.transforms.simplify import remove_dead_code


def unmask(function: Function, wanted: Callable[[Op], bool]) -> Function:
    """Rewrite the masked `pfor` ops that are inside another, or that are `wanted`."""
    every = [op for op in function.body.walk() if op.primitive is ops.pfor]
    nested = {inner for op in every for inner in op.regions[0].walk()}
    chosen = {op for op in every if op.attrs["masked"] and (op in nested or wanted(op))}
    return remove_dead_code(_Unmasker(chosen).function(function)) if chosen else function


def _can_fail(op: Op) -> bool:
    if op.callee:
        return ops.check in op.callee.primitives
    inner = (nested for region in op.regions for nested in region.ops)
    return op.primitive is ops.check or (not op.attrs.get("masked") and any(map(_can_fail, inner)))


class _Unmasker(Replacer):
    def replace(self, op: Op) -> Sequence[Value]:
        return self.stack(op)[:-1]

    def stack(self, op: Op) -> Sequence[Value]:
        (body,) = op.regions

        def each(index: Value) -> Sequence[Value]:
            self.copies[body.params[0]] = index
            return self.attempt(body, body.ops)

        return ops.stack(ops.as_dim(self.value(op.operands[0])), each)

    def attempt(self, region: Region, rest: Sequence[Op]) -> Sequence[Value]:
        """The results of `region` and True, or zeros and False if a check in `rest` fails."""
        for position, op in enumerate(rest):
            ir.current().location = op.location
            if _can_fail(op):
                *results, passed = RULES[op](self, op, self.values(op.operands))
                self.bind(op.results, results)
                return self.provided(passed, region, rest[position + 1 :])
            self.bind(op.results, self.op(op))
        return [*self.values(region.results), ir.constant(True)]

    def provided(self, passed: Value, region: Region, rest: Sequence[Op]) -> Sequence[Value]:
        types = [*map(self.type, region.results), Type(BOOL)]
        go_on = partial(self.attempt, region, rest)
        return ops.branch(passed, go_on, lambda: [*map(ops.zeros, types)])

    # For an op that can fail: its results, and whether it passed its checks.

    def pfor(self, op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        *stacks, passed = self.stack(op)
        return [*stacks, ops.all_true(passed)]

    def cond(self, op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        return ops.branch(operands[0], *(partial(self.attempt, x, x.ops) for x in op.regions))

    def call(self, op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        function: Function = op.attrs["function"]

        def flagged() -> Function:
            inner, body = _Unmasker(()), function.body
            emit = partial(inner.attempt, body, body.ops)
            return remove_dead_code(inner.define(f"{function}_flagged", body.params, emit))

        return ops.apply(function.derive(unmask, flagged), operands)

    def while_(self, op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        def step(region: Region, *state: Value) -> Sequence[Value]:
            self.bind(region.params, state[:-1])
            return self.provided(state[-1], region, region.ops)

        test, body = (partial(step, region) for region in op.regions)
        init, max_trips = [*operands, ir.constant(True)], op.attrs.get("max_trips")
        return ops.loop(init, test, body, max_trips, library="library" in op.attrs)


_NEVER_FAIL = Computed, Private, Bookkeeping, ops.undefined, ops.Reporting, ops.persist
RULES = Rules[Callable[[_Unmasker, Op, Sequence[Value]], Sequence[Value]]](
    'errors="mask"', excludes=(*_NEVER_FAIL, Lowered, ops.chunked)
)
"""For the ops that can fail."""
RULES.of(ops.check)(lambda self, op, operands: operands[:1])
RULES.of(ops.pfor)(_Unmasker.pfor)
RULES.of(ops.cond)(_Unmasker.cond)
RULES.of(ops.while_)(_Unmasker.while_)
RULES.of(ops.apply)(_Unmasker.call)
