"""Integers that are made from floats with tangents, where holding them constant would mislead.

- An index, as of `argmax`, that had to break a tie. Central differences would see both choices. The
  example is refused, unless the tie also holds on inputs close by, as that of two clipped values.
- A rounding to very many steps that are each too fine for differences, as in `floor(x * 1e9)`.
  They would see a ramp, so the example is refused.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from loopwise import ir, ops
from loopwise.ir import Op, Value
from loopwise.transforms.differentiate.gauges import Watcher
from loopwise.transforms.differentiate.reruns import Refusal, Rerun, fine_step
from loopwise.transforms.differentiate.survey import Survey, fine, operation

MANY_STEPS = 1e7
"""A float is rounded finely if it is this many steps from zero."""

_TIE = (
    "This chooses among equal numbers, and the slope depends on which is chosen.",
    "Use np.max, np.min or np.sort, in which equals share their slope. "
    "To keep the slope of the one chosen, choose by lw.stop_gradient of the numbers.",
)
_ROUNDING = (
    "This rounds to steps that are finer than a finite difference, so its slope of 0 is wrong.",
    "Leave the rounding out, or use round(x, digits). To keep the 0, round lw.stop_gradient(x).",
)

Copy = Callable[[Watcher, Value], Sequence[Value]]
"""Emits an op's copy, given the copier and the example to blame."""


def find(survey: Survey) -> Iterator[tuple[Op, Copy]]:
    for op in survey.region.walk():
        matters = not survey.decisive.isdisjoint(op.results)
        if operation(op) == "tie_break":  # See `library/ties.py`.
            yield op, partial(_tie_break, op, survey, matters and op.operands[1] in survey.active)
        elif matters and (scaling := _scaling(op, survey)):
            yield op, partial(_rounding, op, scaling, survey)


def _tie_break(
    op: Op, survey: Survey, matters: bool, copier: Watcher, example: Value
) -> Sequence[Value]:
    is_tied, spread = copier.value(op.operands[0]), op.operands[1]

    def close_by() -> None:
        rerun = Rerun(copier, survey, refusal := Refusal(*_TIE, op.location, example))
        rerun.nudge([spread], fine_step(is_tied, spread.dtype))
        refusal.unless(ops.equal(rerun.value(spread), 0))

    if matters:
        ops.when(is_tied, close_by)
    is_outermost = survey.order == 1
    return [ir.constant(0, op.results[0].dtype)] if is_outermost else copier.plain(op)


def _scaling(op: Op, survey: Survey) -> Op | None:
    """If `op` rounds a float with a tangent: the product or quotient that may set a fine step."""
    is_truncation = op.primitive is ops.convert and op.results[0].dtype.kind in "iu"
    if is_truncation or op.primitive in (ops.floor, ops.ceil, ops.trunc, ops.rint):
        x = op.operands[0]
        x = offset.operands[0] if (offset := x.made_by(ops.add)) else x  # `floor(x / step + 0.5)`
        scaling = x.made_by(ops.multiply) or x.made_by(ops.divide)
    else:
        scaling = op if operation(op) in ("floor_divide", "remainder", "fmod", "divmod") else None
    if not scaling:
        return None
    x, factor = scaling.operands
    if scaling.primitive is ops.multiply and factor in survey.active:
        x, factor = factor, x
    if x not in survey.active or factor in survey.active or factor.shape:
        return None
    return scaling if factor.const is None or _is_fine(scaling, factor).const else None


def _is_fine(scaling: Op, factor: Value) -> Value:
    size, step = ops.absolute(factor), fine(factor.dtype)
    return ops.less(1 / step, size) if scaling.primitive is ops.multiply else ops.less(size, step)


def _rounding(
    op: Op, scaling: Op, survey: Survey, copier: Watcher, example: Value
) -> Sequence[Value]:
    (factor,) = (copier.value(x) for x in scaling.operands if x not in survey.active)
    results, refusal = copier.plain(op), Refusal(*_ROUNDING, op.location, example)

    def check() -> None:
        combine = ops.multiply if scaling.primitive is ops.multiply else ops.divide
        steps = ops.absolute(combine(*copier.values(scaling.operands)))
        refusal.unless(ops.invert(ops.any_true(ops.less(MANY_STEPS, steps))))

    ops.when(_is_fine(scaling, factor), check)
    return results
