"""Letting code see a tangent, so that it can choose its steps to suit the derivative too.

A derivative must be linear in the tangents, and reverse mode has none to look at. So `sample` gives
the tangent in one fixed direction of the inputs, from a forward pass ahead of the real one.
No two inputs move alike in it, so a slope that is rough in any of them is rough in the sample.
"""

import math

from loopwise import ir, ops
from loopwise.ir import Region, Value
from loopwise.ops import derivatives, dims
from loopwise.transforms.differentiate.forward import push_forward
from loopwise.transforms.simplify import prune


def with_samples(region: Region, level: object, order: int) -> Region:
    """`region`, with numbers in place of the `sample` ops of `level`."""
    if not any(op.primitive is derivatives.sample for op in region.reach()):
        return region
    with ir.current().nested([x.type for x in region.params]) as copy:
        phases = (k * math.sqrt(2) + order * math.sqrt(3) for k in range(len(copy.params)))
        direction = [*map(_generic, copy.params, phases)]
        copy.results, _ = push_forward(region, copy.params, [direction], level, samples=True)
    prune(copy)
    return copy


def _generic(x: Value, phase: float) -> Value:
    """Between one and two times the size of each element, or of 1 if that is larger."""
    index = ops.reshape(ops.cast(ops.iota(dims.product(x.shape)), ir.FLOAT), x.shape)
    turns = ops.add(ops.multiply(index, math.sqrt(5)), phase)
    weight = ops.add(ops.subtract(turns, ops.floor(turns)), 1)
    if x.dtype.kind == "c":
        return ops.cast(ops.complex_(weight, ops.sqrt(weight)), x.dtype)
    size = ops.absolute(derivatives.stop_gradient(x))
    is_large = ops.bitwise_and(ops.less(1, size), ops.less(size, math.inf))
    return ops.multiply(ops.cast(weight, x.dtype), ops.select(is_large, size, 1))
