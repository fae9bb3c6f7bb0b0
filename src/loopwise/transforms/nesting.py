"""A `pfor` that only runs another becomes one over all pairs, so that neither has to be long."""

from collections.abc import Sequence

from loopwise import ops
from loopwise.ir import Effect, Function, Op, Value
from loopwise.ops import dims
from loopwise.transforms.rewrite import Replacer
from loopwise.transforms.simplify import remove_dead_code

REPEATED_COST = 16
"""What the outer body may do besides, which each pair will then do again."""


def merge_nests(function: Function) -> Function:
    while nests := set(filter(_is_nest, function.body.walk())):
        function = remove_dead_code(_Merger(nests).function(function))
    return function


def _is_nest(op: Op) -> bool:
    if not _is_unmasked_pfor(op) or not (body := op.regions[0]).ops:
        return False
    *before, inner = body.ops
    if not _is_unmasked_pfor(inner) or [*inner.results] != body.results:
        return False
    is_cheap = sum(x.primitive.cost(x) for x in before) <= REPEATED_COST
    return inner.operands[0].region is not body and is_cheap and all(map(_can_repeat, before))


def _is_unmasked_pfor(op: Op) -> bool:
    return op.primitive is ops.pfor and not op.attrs["masked"]


def _can_repeat(op: Op) -> bool:
    makes_array = op.primitive is not ops.view and any(x.shape for x in op.results)
    return op.effect <= Effect.GUARDED and not op.regions and not makes_array


class _Merger(Replacer):
    def replace(self, op: Op) -> Sequence[Value]:
        (body,) = op.regions
        *before, inner = body.ops
        grid = tuple(ops.as_dim(self.value(x.operands[0])) for x in (op, inner))

        def pair(index: Value) -> Sequence[Value]:
            row, column = map(ops.as_value, dims.unravel(index, grid))
            self.bind(body.params, [row])
            for x in before:
                self.bind(x.results, self.op(x))
            return self.apply(inner.regions[0], [column])

        return [ops.reshape(x, grid + x.shape[1:]) for x in ops.stack(dims.product(grid), pair)]
