"""Higher derivatives at kinks, such as that of `abs` at 0.

The first derivative there is the mean of the two sides. But the square of a mean is not the mean of
squares, so the chain rule would give a curved function of a kink a wrong second derivative. Hence
the square of a length takes the derivatives of its sum of squares, and any other curved use of a
kink gets a slope that is NaN at the kink itself.

A maximum that is subtracted from or divides other values is taken to normalize them, as in a
softmax. The result does not depend on it, so its ties do no harm.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from loopwise import ops
from loopwise.ir import Computed, Op, Value
from loopwise.ir.dataflow import Edges
from loopwise.ops.derivatives import stop_gradient, with_slopes_of
from loopwise.ops.elementwise import split, total
from loopwise.transforms.differentiate.survey import (
    Survey,
    backwards,
    is_length,
    is_square,
    operation,
)
from loopwise.transforms.rewrite import Rewriter

_PRODUCTS = ops.multiply, ops.scale, ops.fma, ops.matmul
_MAXIMA = "maximum", "fmax"
_EXTREMES = *_MAXIMA, "minimum", "fmin"


class Kinks:
    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.squares: set[Op] = set()
        self.cusps: set[Op] = set()
        if survey.order < 2:
            return
        code = [op for op in survey.region.walk() if not survey.active.isdisjoint(op.results)]
        code = [op for op in code if not survey.useful.isdisjoint(op.results)]
        self.squares = {op for op in code if is_square(op) and _is_scaled_length(op.operands[0])}
        real = (op for op in code if op.results[0].dtype.kind == "f")
        real = (op for op in real if op.primitive is not ops.scatter)
        kinks = [op for op in real if is_length(op) or operation(op) in _EXTREMES]
        bent = survey.after(op.results[0] for op in kinks)
        curved = [x for op in code if op not in self.squares for x in _curved_in(op, bent)]
        in_callee = survey.region.parent is None
        exposed = survey.before([*curved, *(survey.outputs if in_callee else ())])
        quotients = (op.operands for op in code if op.primitive in (ops.subtract, ops.divide))
        divisors = (b for a, b in quotients if a in survey.active)
        scales = backwards(survey.region, self.moves).reached(divisors)
        normalizers = {op for op in kinks if operation(op) in _MAXIMA and op.results[0] in scales}
        self.cusps = {op for op in kinks if op.results[0] in exposed} - normalizers

    def __contains__(self, op: Op) -> bool:
        return op in self.squares or op in self.cusps

    def __bool__(self) -> bool:
        return bool(self.squares or self.cusps)

    def moves(self, op: Op) -> Edges:
        """The edges along which a value is only passed on."""
        computes = op.primitive is ops.call or isinstance(op.primitive, ops.Elementwise)
        lends_slopes = any(x.made_by(stop_gradient) for x in op.operands)
        passes = lends_slopes or operation(op) in ("select", "convert", *_MAXIMA)
        sums = op.primitive is ops.matmul or operation(op) in ("add", "multiply")
        return self.survey.edges(op) if passes or not (computes or sums) else ()

    def mended(self, op: Op, result: Value, copier: Rewriter) -> Value:
        """`result`, the copy of that of `op`, with its new derivatives."""
        if op in self.squares:
            return with_slopes_of(result, _square(op.operands[0], copier))
        operands = copier.values(op.operands)
        if op.primitive is ops.reduce:
            x, axes = operands[0], op.attrs["axes"]
            gaps = ops.subtract(x, ops.fill_to(result, x.shape))
            ties = ops.sum_all(ops.cast(ops.equal(gaps, 0), x.dtype), axes)
            cusp = ops.select(ops.less(1, ties), ops.sum_all(_cusp(gaps), axes), 0)
        elif operation(op) in _EXTREMES:
            cusp = _cusp(ops.subtract(*operands))
        elif op.primitive is ops.sqrt:
            sides = [y for x in copier.values(_squared_in(op.operands[0])) for y in split(x)]
            inputs = (y for x in copier.values(self.survey.inputs) for y in split(x))
            sides = sides or [ops.subtract(x, stop_gradient(x)) for x in inputs]
            parts = (ops.sum_all(_cusp(x)) for x in sides)
            anywhere = total([ops.cast(x, result.dtype) for x in parts])
            cusp = ops.select(ops.equal(result, 0), anywhere, 0)
        else:
            parts = (_cusp(part) for x in operands for part in split(x))
            cusp = ops.select(ops.equal(result, 0), total([*parts]), 0)
        return ops.subtract(result, cusp)


def _cusp(x: Value) -> Value:
    """Zero, with a slope that is NaN where `x` is zero."""
    return ops.scale(ops.select(ops.equal(x, 0), x, 0), np.nan)


def _is_scaled_length(x: Value) -> bool:
    """Whether `x` is a length, or a multiple of one."""
    op = x.op
    if op and op.primitive in (ops.multiply, ops.divide):
        return any(y.op and is_length(y.op) for y in op.operands)
    return bool(op and is_length(op))


def _square(x: Value, copier: Rewriter) -> Value:
    """The square of the copy of `x`, without the root or the sign that it may undo."""
    if not (x.op and _is_scaled_length(x)):
        return ops.multiply(copier.value(x), copier.value(x))
    primitive, operands = x.op.primitive, copier.values(x.op.operands)
    if primitive in (ops.multiply, ops.divide):
        combine = ops.multiply if primitive is ops.multiply else ops.divide
        return combine(*(_square(y, copier) for y in x.op.operands))
    if primitive is ops.sqrt:
        return operands[0]
    return total([ops.multiply(part, part) for y in operands for part in split(y)])


def _squared_in(x: Value) -> Iterator[Value]:
    """The values that `x` sums the squares or products of, as far as that is in sight."""
    pending, seen = [x], {x}
    while pending:
        op = pending.pop().op
        if not op or not isinstance(op.primitive, Computed):
            continue
        rest = [y for y in op.operands if y.dtype.kind in "fc" and y not in seen]
        seen.update(rest)
        if op.primitive is ops.matmul or (
            op.primitive in _PRODUCTS and len({*op.operands[:2]}) == 1
        ):
            yield from dict.fromkeys(op.operands[:2])
            rest = [y for y in rest if y not in op.operands[:2]]
        pending += rest


def _curved_in(op: Op, bent: set[Value]) -> Sequence[Value]:
    """The operands through which the slope of a kink would be multiplied by another."""
    if op.primitive in _PRODUCTS:
        return op.operands[:2] if bent.issuperset(op.operands[:2]) else ()
    if op.primitive is ops.divide:
        return op.operands if op.operands[1] in bent else ()
    is_curved = operation(op) == "multiply" or op.primitive in (ops.call, ops.sqrt, ops.apply)
    return op.operands if is_curved and operation(op) not in _EXTREMES else ()
