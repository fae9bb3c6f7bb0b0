"""Keeping only NumPy's routines, or only the library's own code for them."""

from collections.abc import Sequence

from loopwise import ir
from loopwise.ir import Function, Op, Value
from loopwise.ops import routines
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.simplify import remove_dead_code


def settle_hosting(function: Function, is_hosted: bool) -> Function:
    if routines.hosted not in function.primitives:
        return function
    return remove_dead_code(_Settler(is_hosted).function(function))


class _Settler(Rewriter):
    descends = True

    def __init__(self, is_hosted: bool) -> None:
        super().__init__()
        self.is_hosted = is_hosted

    def op(self, op: Op) -> Sequence[Value]:
        return [ir.constant(self.is_hosted)] if op.primitive is routines.hosted else super().op(op)
