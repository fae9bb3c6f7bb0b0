"""Smooth functions that are written with kinks, such as that of `abs` at 0.

The slope at a kink is the mean of its two sides. Means add, but do not multiply, so the chain rule
goes wrong in three places.

- An odd function, as `sign(x) * log1p(abs(x))`. It takes the derivatives of one side.
- `abs` on the boundary of the user's own test, as in `f(abs(x)) if x >= 0 else g(abs(x))`. It
  takes the derivatives of the side that the test does.
- A higher derivative of a curved function of a kink. The square of a length takes those of its sum
  of squares. For any other use, the kink's slope becomes NaN.

A maximum that the result does not depend on, as in a softmax, is left alone (see `normalizers.py`).
"""

import collections
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from loopwise import ops
from loopwise.ir import Computed, Op, Value
from loopwise.ir.dataflow import Dataflow, Edges
from loopwise.ops.derivatives import stop_gradient, with_slopes_of
from loopwise.ops.parts import split, total
from loopwise.transforms.differentiate.normalizers import cancels
from loopwise.transforms.differentiate.survey import (
    Survey,
    is_length,
    is_square,
    operation,
    sides_of,
)
from loopwise.transforms.rewrite import Rewriter

_PRODUCTS = ops.multiply, ops.scale, ops.fma, ops.matmul
_EXTREMES = "maximum", "fmax", "minimum", "fmin"

Mends = dict[Op, Callable[[Value, Rewriter], Value]]
"""For some ops: from the copy of the result, the same number with the right derivatives."""


def find(survey: Survey) -> Mends:
    code = survey.differentiated
    curves = _curves(code, survey) if survey.order > 1 else {}
    return curves | _boundaries(code, survey) | _odd_products(code, survey)


# Sizes on the boundary of a test


def _boundaries(code: Sequence[Op], survey: Survey) -> Mends:
    """The built-in `max` is a test too, but it shares its tie, and then `abs` has to as well."""
    extremes = (op for op in code if operation(op) in _EXTREMES)
    shared = {_unconverted(x) for op in extremes for x in op.operands}
    sides = collections.defaultdict[Value, set[int]](set)
    for test in survey.region.walk():
        if test.primitive in (ops.less, ops.less_equal) and test.results[0] in survey.decisive:
            (a, b), sign = test.operands, 1 if test.primitive is ops.less else -1
            for x, zero, side in ((a, b, sign), (b, a, -sign)):
                if zero.const is not None and not np.any(zero.const):
                    sides[x].add(side)
    sizes = {op: op.operands[0] for op in code if op.primitive is ops.absolute}
    return {
        op: partial(_beside, x, max(sides[x]))
        for op, x in sizes.items()
        if len(sides[x]) == 1 and _unconverted(x) not in shared
    }


def _unconverted(x: Value) -> Value:
    return op.operands[0] if (op := x.made_by(ops.convert)) else x


def _beside(operand: Value, side: int, size: Value, copier: Rewriter) -> Value:
    """`size`, which at zero has the slopes that it has for an `operand` with the sign `side`."""
    x = copier.value(operand)
    return ops.select(ops.equal(x, 0), with_slopes_of(size, ops.multiply(x, side)), size)


# Odd functions


def _odd_products(code: Sequence[Op], survey: Survey) -> Mends:
    sizes = {op.operands[0]: op for op in code if op.primitive is ops.absolute}
    found: Mends = {}
    signs = (op for op in code if operation(op) in ("sign", "copysign") and sides_of(op))
    for sign in (op for op in signs if sides_of(op)[0] in sizes):
        size = sizes[sides_of(sign)[0]]
        sized, signed = _computed_from(size, code), _computed_from(sign, code)
        for op in (op for op in code if op is sign or op.primitive is ops.multiply):
            joins = not sized.isdisjoint(op.operands) and op.results[0] in signed
            if joins and (op is sign or not signed.isdisjoint({*op.operands} - sized)):
                needed = survey.before(op.results) & (sized | signed)
                chain = [x for x in code[: code.index(op) + 1] if x.results[0] in needed]
                found[op] = partial(_from_one_side, size, sign, chain)
    return found


def _computed_from(start: Op, code: Sequence[Op]) -> set[Value]:
    """What follows from `start` in a straight line, in its own region."""
    found = {*start.results}
    for op in code:
        is_beside = op.results[0].region is start.results[0].region
        if is_beside and isinstance(op.primitive, Computed) and not found.isdisjoint(op.operands):
            found.update(op.results)
    return found


def _from_one_side(
    size: Op, sign: Op, chain: Sequence[Op], result: Value, copier: Rewriter
) -> Value:
    """With the slopes of `chain` where a zero counts as a small number of its own sign."""
    again, x = Rewriter(copier.copies), copier.value(size.operands[0])
    side = ops.copysign(1, stop_gradient(x))
    for op in chain:
        again.bind(op.results, again.op(op))
        if op is size:
            again.copies[op.results[0]] = ops.multiply(x, side)
        elif op is sign and operation(op) == "sign":
            again.copies[op.results[0]] = side
        elif op is sign is chain[-1]:  # A `copysign`, whose first operand is a size.
            signed = ops.multiply(again.value(op.operands[0]), side)
            again.copies[op.results[0]] = ops.select(ops.equal(x, 0), signed, result)
    return with_slopes_of(result, again.value(chain[-1].results[0]))


# Higher derivatives


def _curves(code: Sequence[Op], survey: Survey) -> Mends:
    def moves(op: Op) -> Edges:
        """The edges along which a value is only passed on."""
        computes = op.primitive is ops.call or isinstance(op.primitive, ops.Elementwise)
        lends_slopes = op.primitive is ops.subtract and op.operands[0].made_by(stop_gradient)
        passes = lends_slopes or operation(op) in ("select", "convert", *_EXTREMES)
        sums = operation(op) in ("add", "multiply", "matmul")
        return survey.edges(op) if passes or not (computes or sums) else ()

    squares = {op for op in code if is_square(op) and _is_scaled_length(op.operands[0])}
    kinks = [*filter(_has_kink, code)]
    bent = survey.after(op.results[0] for op in kinks)
    curved = [x for op in code if op not in squares for x in _curved_in(op, bent)]
    has_callers = survey.region.parent is None
    exposed = survey.before([*curved, *(survey.outputs if has_callers else ())])
    passed_on = Dataflow(survey.region, moves)
    found: Mends = {op: partial(_smooth_square, op) for op in squares}
    for op in (op for op in kinks if op.results[0] in exposed):
        if is_length(op) or not cancels(passed_on.reached(op.results), survey):
            found[op] = partial(_with_cusp, op, survey.inputs)
    return found


def _has_kink(op: Op) -> bool:
    is_real = op.results[0].dtype.kind == "f" and op.primitive is not ops.scatter
    return is_real and (is_length(op) or operation(op) in _EXTREMES)


def _smooth_square(op: Op, result: Value, copier: Rewriter) -> Value:
    return with_slopes_of(result, _square(op.operands[0], copier))


def _with_cusp(op: Op, inputs: Sequence[Value], result: Value, copier: Rewriter) -> Value:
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
        parts = (y for x in copier.values(inputs) for y in split(x))
        sides = sides or [ops.subtract(x, stop_gradient(x)) for x in parts]
        anywhere = total([ops.cast(ops.sum_all(_cusp(x)), result.dtype) for x in sides])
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
        squares = op.primitive in _PRODUCTS and op.operands[0] is op.operands[1]
        if squares or op.primitive is ops.matmul:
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
