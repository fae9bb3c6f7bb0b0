"""A sum over the examples of a `pfor` becomes a tally, so that large results are never stacked."""

from collections import Counter
from collections.abc import Sequence

from loopwise import ir, ops
from loopwise.ir import Function, Op, Region, Value
from loopwise.ops import Window
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.simplify import remove_dead_code
from loopwise.transforms.sizes import is_small
from loopwise.transforms.tallies.passing import guarded
from loopwise.transforms.tallies.sums import tallied

STACKED_SIZE = 64
"""A result of up to this size is stacked all the same, since its examples can then regroup."""


def fuse_sums(function: Function) -> Function:
    if not {ops.pfor, ops.reduce} <= function.primitives:
        return function
    body, sums = function.body, dict[Value, Op]()
    uses = Counter(x for op in body.walk() for x in op.operands)
    uses.update(x for op in body.walk() for region in op.regions for x in region.results)
    uses.update(body.results)
    inside = {x for op in body.walk() if op.primitive is ops.pfor for x in op.inner_ops()}
    for op in (op for op in body.walk() if op not in inside):
        if (stack := _summed(op)) and uses[stack] == uses[op.operands[0]] == 1:
            sums[stack] = op
    return remove_dead_code(_Fuser(sums).function(function)) if sums else function


def _summed(op: Op) -> Value | None:
    """The stack whose rows `op` adds up."""
    if op.primitive is not ops.reduce or op.attrs != {"combine": ops.add, "axes": 1}:
        return None
    if not (view := op.operands[0].made_by(ops.view)) or not view.operands[0].made_by(ops.pfor):
        return None
    stack = view.operands[0]
    rows_last = Window.transposed(stack.shape, [*range(1, len(stack.shape)), 0])
    is_large = not is_small(stack.shape[1:], STACKED_SIZE)
    return stack if ops.view.window(view) == rows_last and is_large else None


class _Fuser(Rewriter):
    def __init__(self, sums: dict[Value, Op]) -> None:
        super().__init__()
        self.sums, self.totals = sums, dict[Op, Value]()

    def op(self, op: Op) -> Sequence[Value]:
        if op in self.totals:
            return [ops.add(self.totals[op], self.value(op.operands[1]))]
        if op.primitive is not ops.pfor or not any(x in self.sums for x in op.results):
            return super().op(op)
        summed = [k for k, x in enumerate(op.results) if x in self.sums]
        body = self.adding(op.regions[0], summed)
        body = guarded(body) if op.attrs["masked"] else body
        stacks, totals = tallied(ops.as_dim(self.value(op.operands[0])), body)
        self.totals.update(zip((self.sums[op.results[k]] for k in summed), totals, strict=True))
        kept = iter(stacks)
        return [ops.undefined(self.type(x)) if x in self.sums else next(kept) for x in op.results]

    def adding(self, body: Region, summed: Sequence[int]) -> Region:
        copy = self.region(body)
        with ir.current().inside(copy):
            sums = [ops.add(copy.add_param(copy.results[k].type), copy.results[k]) for k in summed]
        copy.results = [*(x for k, x in enumerate(copy.results) if k not in summed), *sums]
        return copy
