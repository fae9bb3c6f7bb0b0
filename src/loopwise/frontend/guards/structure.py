"""Specializing on where a small matrix from outside has its zeros and ones.

The matrices of a state-space model are mostly those, and products with them then fold away. The
other elements stay run-time inputs. Once the pattern has changed, it is never assumed again.
"""

from typing import Any

import numpy as np

from loopwise import ir, ops
from loopwise.frontend.guards.inputs import Input, Inputs
from loopwise.ir import Function, Value
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.simplify import remove_dead_code

MOST_ELEMENTS = 16
"""Products of larger matrices are not unrolled."""
LEAST_ZEROS = 1 / 3


def specialize(function: Function, inputs: Inputs) -> Function:
    """`function` has the parameters of `inputs` that have not been replaced."""
    given = dict(zip(function.body.params, inputs.remaining(), strict=True))
    repeated = (x for op in function.body.ops for region in op.regions for x in region.walk())
    factors = {_base(x): None for op in repeated if op.primitive is ops.matmul for x in op.operands}
    chosen = {x: given[x].value for x in factors if x in given and _assume(x, given[x], inputs)}
    return remove_dead_code(_Specializer(chosen).function(function)) if chosen else function


def _base(x: Value) -> Value:
    op = x.made_by(ops.view) or x.made_by(ops.reshape)
    is_fixed = op and all(part.const is not None for part in op.operands[1:])
    return _base(op.operands[0]) if op and is_fixed else x


def _assume(param: Value, given: Input, inputs: Inputs) -> bool:
    is_small = len(param.shape) == 2 and 0 < (ir.static_size(param.shape) or 0) <= MOST_ELEMENTS
    if not (is_small and param.dtype.kind == "f" and given.is_at_hand):
        return False
    pattern = _pattern(given.value)
    if not inputs.history.is_steady(f"the pattern of {given.path}", pattern):
        return False
    if pattern.count(0) < LEAST_ZEROS * len(pattern):
        return False
    same, find, wanted = map(inputs.constant, (given.value.tobytes(), _pattern, pattern))
    inputs.guard(
        f"{given.expression}.tobytes() == {same} or {find}({given.expression}) == {wanted}"
    )
    return True


def _pattern(x: Any) -> bytes:
    """For each element 0, 1, or 2 for any other number. A negative zero is another."""
    return bytes(np.select([(x == 0) & ~np.signbit(x), x == 1], [0, 1], 2).astype(np.uint8).flat)


class _Specializer(Rewriter):
    def __init__(self, chosen: dict[Value, Any]) -> None:
        super().__init__()
        self.chosen = chosen

    def copy_param(self, param: Value) -> Value:
        copy = super().copy_param(param)
        if param in self.chosen:
            pattern = np.frombuffer(_pattern(x := self.chosen[param]), np.uint8).reshape(x.shape)
            known = ir.constant(pattern, param.dtype)
            self.copies[param] = ops.select(ir.constant(pattern < 2), known, copy)
        return copy
