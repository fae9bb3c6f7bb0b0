"""The rewrites that `fastmath=True` allows. Library functions keep their exact arithmetic."""

from collections.abc import Sequence

from loopwise import ir, ops
from loopwise.ir import Function, Op, Region, Value
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.simplify import remove_dead_code


def relax(function: Function) -> Function:
    """Fuse multiply-adds, and divide by a loop invariant by multiplying with its reciprocal."""
    return remove_dead_code(_Relaxer().function(function))


class _Relaxer(Rewriter):
    descends = True

    def op(self, op: Op) -> Sequence[Value]:
        if op.primitive in (ops.add, ops.subtract, ops.divide) and op.results[0].dtype.kind == "f":
            a, b = self.values(op.operands)
            if op.primitive is ops.divide:
                if _invariant(b):
                    return [ops.multiply(a, ops.divide(1, b))]
            elif product := b.made_by(ops.multiply):
                x, y = product.operands
                return [ops.fma(x if op.primitive is ops.add else ops.negative(x), y, a)]
            elif product := a.made_by(ops.multiply):
                addend = b if op.primitive is ops.add else ops.negative(b)
                return [ops.fma(*product.operands, addend)]
        return super().op(op)


def _invariant(value: Value) -> bool:
    region: Region | None = ir.current().region
    while region and region is not value.region:
        if region.repeats:
            return True
        region = region.parent
    return False
