"""`errors="mask"` as plain control flow, for where no runtime can skip a failed example.

Each check is an exit, in the sense of `unwinding`.
"""

from collections.abc import Callable, Collection, Sequence

from loopwise import ops
from loopwise.ir import Computed, Function, Op, Private, Rules, Value
from loopwise.ops.derivatives import Bookkeeping, tape
from loopwise.ops.memory import Lowered
from loopwise.transforms.rehearsing import Rehearser
from loopwise.transforms.rewrite import Replacer
from loopwise.transforms.simplify import remove_dead_code
from loopwise.transforms.unwinding import Outcome, Unwinder


def unmask(function: Function, wanted: Callable[[Op], bool]) -> Function:
    """Rewrite the masked `pfor` ops that are inside another, or that are `wanted`."""
    chosen = _chosen(function, wanted)
    if chosen and tape in function.primitives:
        function = remove_dead_code(_Rehearsing(chosen).function(function))
        chosen = _chosen(function, wanted)
    return remove_dead_code(Unmasker(chosen).function(function)) if chosen else function


def _chosen(function: Function, wanted: Callable[[Op], bool]) -> set[Op]:
    every = [op for op in function.body.walk() if op.primitive is ops.pfor]
    nested = {inner for op in every for inner in op.inner_ops()}
    return {op for op in every if op.attrs["masked"] and (op in nested or wanted(op))}


def is_maskable(op: Op) -> bool:
    return op.primitive is ops.check and not op.attrs["message"].is_refusal


def may_fail(op: Op) -> bool:
    """Whether it may end the example that runs it, in a way that a mask hides."""
    if callee := op.callee:
        return callee.derive(is_maskable, lambda: any(map(is_maskable, callee.body.reach())))
    inner = (nested for region in op.regions for nested in region.ops)
    return is_maskable(op) or (not op.attrs.get("masked") and any(map(may_fail, inner)))


class _Rehearsing(Replacer):
    def replace(self, op: Op) -> Sequence[Value]:
        return Rehearser(may_fail, self.copies).op(op)


class Unmasker(Unwinder):
    def __init__(self, chosen: Collection[Op]) -> None:
        super().__init__()
        self.chosen = chosen

    def op(self, op: Op) -> Sequence[Value]:
        return self.stack(op)[:-1] if op in self.chosen else super().op(op)

    def may_exit(self, op: Op) -> bool:
        return may_fail(op)

    def unwind(self, op: Op, operands: Sequence[Value]) -> Outcome:
        return RULES[op](self, op, operands)

    def stack(self, op: Op) -> Sequence[Value]:
        """The results, which are zeros for an example that fails; and which ones passed."""
        (body,) = op.regions

        def each(index: Value) -> Sequence[Value]:
            self.copies[body.params[0]] = index
            results, _, passed = self.attempt(body)
            kept = ops.branch(passed, lambda: results, lambda: [ops.zeros(x.type) for x in results])
            return *kept, passed

        return ops.stack(ops.as_dim(self.value(op.operands[0])), each)

    def check(self, op: Op, operands: Sequence[Value]) -> Outcome:
        return Outcome([], [], operands[0])

    def pfor(self, op: Op, operands: Sequence[Value]) -> Outcome:
        *stacks, passed = self.stack(op)
        return Outcome(stacks, [], ops.all_true(passed))

    def call(self, op: Op, operands: Sequence[Value]) -> Outcome:
        function: Function = op.attrs["function"]

        def flagged() -> Function:
            inner, body = Unmasker(()), function.body
            name = f"{function}_flagged"
            return remove_dead_code(
                inner.define(name, body.params, lambda: inner.attempt(body).values())
            )

        return self.outcome(ops.apply(function.derive(unmask, flagged), operands))


_NEVER_FAIL = Computed, Private, Bookkeeping, ops.undefined, ops.Reporting, ops.persist
RULES = Rules[Callable[[Unmasker, Op, Sequence[Value]], Outcome]](
    'errors="mask"', excludes=(*_NEVER_FAIL, Lowered, ops.chunked)
)
"""For the ops that can fail."""
RULES.of(ops.check)(lambda self, op, operands: self.check(op, operands))
RULES.of(ops.pfor)(lambda self, op, operands: self.pfor(op, operands))
RULES.of(ops.cond)(Unmasker.cond)
RULES.of(ops.while_)(Unmasker.while_)
RULES.of(ops.apply)(lambda self, op, operands: self.call(op, operands))
