"""Which values have a tangent."""

from __future__ import annotations

from collections.abc import Iterable

from loopwise import ops
from loopwise.ir import Op, Region, Value
from loopwise.ir.dataflow import edges, reachable
from loopwise.ops import derivatives


def has_tangent(value: Value) -> bool:
    return value.dtype.kind in "fc"


def active_values(region: Region, seeds: Iterable[Value], level: object = None) -> set[Value]:
    """All that depends on `seeds` other than through a test or a rounding.

    This includes the integers made from a float's bits. They have no tangent, but must not be
    turned back into a float in silence.
    """

    def flow(op: Op) -> Iterable[tuple[Iterable[Value], Iterable[Value]]]:
        operands, results = op.operands, op.results
        if op.regions:
            return edges(op)
        if op.primitive is derivatives.push:
            return [(operands[1:], operands[:1])]
        if op.attrs.get("level", region) is level:
            half = min(len(operands), len(results))
            return (([x], [y]) for x, y in zip(operands[-half:], results[-half:], strict=True))
        if not op.primitive.differentiable(op):
            return []
        if op.primitive is ops.bitcast:
            return [(operands, results)]
        floats, integers = (
            [x for x in operands if has_tangent(x) is kind] for kind in (True, False)
        )
        if op.primitive is derivatives.detach:
            return [(floats, results[: len(operands)])]
        bits = [x for x in results if x.dtype.kind in "iu"]
        return [(floats, filter(has_tangent, results)), (integers, bits)]

    return reachable(region, seeds, flow)
