"""The numbers that decide where a function of one variable jumps."""

from collections.abc import Iterator

from loopwise import ir, ops
from loopwise.ir import Op, Region, Value
from loopwise.ops.derivatives import stop_gradient
from loopwise.ops.unbounded import is_unbounded

_JUMPING = {"floor", "ceil", "trunc", "rint", "copysign"}
_JUMPING |= {"sign", "heaviside", "remainder", "fmod", "floor_divide", "divmod"}


def thresholds_of(region: Region, variable: Value) -> list[Value]:
    """The floats from outside `region` that a test or a rounding in it combines with `variable`."""
    inside = {*region.params, *(x for op in region.walk() for x in _made(op))}
    sources: dict[Value, tuple[Value, ...]] = {}
    for op in region.walk():
        if op.regions:
            sources |= {x: flow.sources for flow in ir.flows(op) for x in flow.holders}
        elif op.primitive is not stop_gradient:
            sources |= dict.fromkeys(op.results, (*op.operands,))

    found: dict[Value, None] = {}
    for op in filter(_jumps, region.walk()):
        behind = dict.fromkeys(pending := [*op.operands])
        while pending:
            new = [x for x in sources.get(pending.pop(), ()) if x not in behind]
            behind, pending = behind | dict.fromkeys(new), pending + new
        if variable in behind:
            found |= behind
    floats = (x for x in found if x.dtype.kind == "f" and not is_unbounded(x))
    return [x for x in floats if x.region and x not in inside]


def _made(op: Op) -> Iterator[Value]:
    yield from op.results
    yield from (x for region in op.regions for x in region.params)


def _jumps(op: Op) -> bool:
    if op.callee:
        return any(map(_jumps, op.callee.body.walk()))
    if op.regions or not any(x.dtype.kind == "f" for x in op.operands):
        return False
    name = str(op.attrs["callee"] if op.primitive is ops.call else op.primitive)
    return name.strip("_") in _JUMPING or any(x.dtype.kind in "biu" for x in op.results)
