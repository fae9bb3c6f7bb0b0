"""The numbers that decide where a function of one variable jumps."""

from loopwise import ops
from loopwise.ir import Op, Region, Value
from loopwise.ir.dataflow import Edges, backwards, through_regions
from loopwise.ops.derivatives import stop_gradient
from loopwise.ops.unbounded import is_unbounded

_JUMPING = {"floor", "ceil", "trunc", "rint", "copysign"}
_JUMPING |= {"sign", "heaviside", "remainder", "fmod", "floor_divide", "divmod"}


def thresholds_of(region: Region, variable: Value) -> list[Value]:
    """The floats from outside `region` that a test or a rounding in it combines with `variable`."""
    causes = backwards(region, _computations)
    behind = (causes.reached(op.operands) for op in region.walk() if _jumps(op))
    found = {x for values in behind if variable in values for x in values}
    floats = (x for x in region.free_values() if x.dtype.kind == "f" and not is_unbounded(x))
    return [x for x in floats if x in found]


def _computations(op: Op) -> Edges:
    if op.regions:
        return through_regions(op)
    return () if op.primitive is stop_gradient else [(op.operands, op.results)]


def _jumps(op: Op) -> bool:
    if op.callee:
        return any(map(_jumps, op.callee.body.walk()))
    if op.regions or not any(x.dtype.kind == "f" for x in op.operands):
        return False
    name = str(op.attrs["callee"] if op.primitive is ops.call else op.primitive)
    return name.strip("_") in _JUMPING or any(x.dtype.kind in "biu" for x in op.results)
