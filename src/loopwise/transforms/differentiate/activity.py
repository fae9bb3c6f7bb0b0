"""Which values have a tangent."""

from collections.abc import Callable, Iterable

from loopwise import ops
from loopwise.ir import Computed, Op, Private, Region, Rules, Structured, Value
from loopwise.ir.dataflow import Dataflow, Edges, summary, through_call, through_regions
from loopwise.ops import derivatives
from loopwise.ops.memory import Lowered


def has_tangent(value: Value) -> bool:
    return value.dtype.kind in "fc"


def active_values(region: Region, seeds: Iterable[Value], level: object = None) -> set[Value]:
    """All that depends on `seeds` other than through a test or a rounding.

    This includes the integers made from a float's bits. They have no tangent, but must not be
    turned back into a float in silence.
    """
    return Dataflow(region, _edges(level)).reached(seeds)


def linear_values(region: Region, seeds: Iterable[Value]) -> set[Value]:
    return set(filter(has_tangent, active_values(region, seeds)))


def _edges(level: object) -> Callable[[Op], Edges]:
    return lambda op: RULES[op](op, level)


def _by_operands(op: Op, level: object) -> Edges:
    if isinstance(op.primitive, Computed) and not op.primitive.differentiable(op):
        return []
    floats = [x for x in op.operands if has_tangent(x)]
    integers = [x for x in op.operands if not has_tangent(x)]
    bits = [x for x in op.results if x.dtype.kind in "iu"]
    return [(floats, filter(has_tangent, op.results)), (integers, bits)]


def _redirected(op: Op, level: object) -> Edges:
    if op.attrs["level"] is level:
        half = min(len(op.operands), len(op.results))
        return (([x], [y]) for x, y in zip(op.operands[-half:], op.results[-half:], strict=True))
    if op.primitive is derivatives.detach:
        return [(filter(has_tangent, op.operands), op.results[: len(op.operands)])]
    return _by_operands(op, level)


def _called(op: Op, level: object) -> Edges:
    function = op.attrs["function"]
    level = level if derivatives.detach in function.primitives else None
    found = function.derive((_edges, level), lambda: summary(function, _edges(level)))
    return through_call(op, found)


RULES = Rules[Callable[[Op, object], Edges]]("derivatives", excludes=(Lowered,))
RULES.of(Computed, Private, ops.undefined, ops.Reporting, derivatives.Bookkeeping)(_by_operands)
RULES.of(ops.persist)(_by_operands)
RULES.of(Structured)(lambda op, level: through_regions(op))
RULES.of(derivatives.push)(lambda op, level: [(op.operands[1:], op.operands[:1])])
RULES.of(ops.bitcast)(lambda op, level: [(op.operands, op.results)])
RULES.of(derivatives.Redirection)(_redirected)
RULES.of(derivatives.sample)(lambda op, level: [])
RULES.of(ops.apply)(_called)
