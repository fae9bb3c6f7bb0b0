"""Division of 64-bit integers in lanes, where no instruction does it.

A floating-point reciprocal gives a quotient below 2**49 to within a half, so the nearest integer is
the floor or one more. Written as ops, the reciprocal of a loop's modulus leaves the loop, and `//`
shares its work with `%`.
"""

import numpy as np

from loopwise import ir, ops
from loopwise.ir import FLOAT, INDEX, Primitive, Value
from loopwise.transforms.lower import loops

EXACT_QUOTIENT = 2.0**49
GREATEST_DIVISOR = 2**62
"""So that a remainder which is off by one divisor does not wrap."""


def suits(a: Value, b: Value) -> bool:
    shifts = b.const is not None and int(b.const).bit_count() == 1
    return loops.in_lanes() and a.dtype == INDEX and b.bounds[1] > 0 and not shifts


def by_reciprocal(primitive: Primitive, a: Value, b: Value) -> Value:
    usable = ops.bitwise_and(ops.less(0, b), ops.less_equal(b, GREATEST_DIVISOR))
    reciprocal = ops.select(usable, ops.divide(1, ops.cast(b, FLOAT)), np.nan)
    estimate = ops.multiply(ops.cast(a, FLOAT), reciprocal)
    quotient = ops.cast(ops.rint(estimate), INDEX)
    remainder = ops.subtract(a, ops.multiply(quotient, b))
    result, step = (remainder, b) if primitive is ops.remainder else (quotient, ops.as_value(-1))
    result = ops.select(ops.less(remainder, 0), ops.add(result, step), result)
    near = ops.less(ops.absolute(estimate), EXACT_QUOTIENT)
    return ops.branch(near, lambda: [result], lambda: [*ir.current().emit(primitive, [a, b])])[0]
