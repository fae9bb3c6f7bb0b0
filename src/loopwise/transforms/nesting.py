"""A `pfor` that only runs another becomes one over all pairs, so that neither has to be long."""

from __future__ import annotations

from collections.abc import Sequence

from loopwise import ops
from loopwise.ir import Effect, Function, Op, Value
from loopwise.ops import dims
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.simplify import remove_dead_code

REPEATED_COST = 16
"""What the outer body may do besides, which each pair will then do again."""


def merge_nests(function: Function) -> Function:
    while any(map(_is_nest, function.body.walk())):
        function = remove_dead_code(_Merger().function(function, {}))
    return function


def _is_nest(op: Op) -> bool:
    if op.primitive is not ops.pfor or op.attrs["masked"] or not op.regions[0].ops:
        return False
    (body,) = op.regions
    *before, inner = body.ops
    if (
        inner.primitive is not ops.pfor
        or inner.attrs["masked"]
        or inner.operands[0].region is body
        or [*inner.results] != body.results
    ):
        return False
    plain = (x.primitive is ops.view or not any(y.shape for y in x.results) for x in before)
    cost = sum(x.primitive.cost(x) for x in before)
    return (
        all(plain)
        and cost <= REPEATED_COST
        and all(x.effect <= Effect.GUARDED and not x.regions for x in before)
    )


class _Merger(Rewriter):
    def op(self, op: Op) -> Sequence[Value]:
        if not _is_nest(op):
            return super().op(op)
        (body,) = op.regions
        *before, inner = body.ops
        grid = tuple(ops.as_dim(self.value(x.operands[0])) for x in (op, inner))

        def pair(index: Value) -> Sequence[Value]:
            indices = map(ops.as_value, dims.unravel(index, grid))
            self.copies.update(zip((*body.params, *inner.regions[0].params), indices, strict=True))
            for x in before:
                self.copies.update(zip(x.results, self.op(x), strict=True))
            return self.inline(inner.regions[0])

        return [ops.reshape(x, grid + x.shape[1:]) for x in ops.stack(dims.product(grid), pair)]
