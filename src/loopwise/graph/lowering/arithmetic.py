"""Elementwise primitives, with NumPy's results where TensorFlow's ops fail, differ or are missing.

Each formula has the primitive's derivative too, as the graph may be differentiated in turn. Only at
the ties of a maximum or a minimum is it TensorFlow's.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise import ir, ops
from loopwise.graph.lowering.instructions import Rule, elementwise, instruction, unbroadcast
from loopwise.ir import BOOL, DType, Op, Primitive, Value
from loopwise.ops import derivatives

_DOUBLE = np.dtype(np.float64)
_SPLITTER = 2.0**27 + 1
_AS_WRITTEN = {"_grappler_do_not_remove": True}
"""Without this, TensorFlow's optimizer reorders sums and products, multiplies by the reciprocal of
a constant divisor, and takes `not a < b` for `a >= b`."""


def _as(name: str, logical: str | None = None, *, dtype_attr: str | None = None) -> Rule:
    """The op `name`, or for booleans `logical`. `dtype_attr` is to hold the result's dtype."""

    def rule(op: Op) -> Value:
        dtype = op.results[0].dtype
        chosen = logical if logical and dtype == BOOL else name
        attrs = {dtype_attr: dtype} if dtype_attr else {}
        return elementwise(chosen, op.operands, dtype, **attrs)

    return rule


def _exact(name: str, *operands: Value, dtype: DType | None = None) -> Value:
    given = operands[0].dtype
    attrs = _AS_WRITTEN if given.kind == "f" else {}
    return elementwise(name, operands, given if dtype is None else dtype, **attrs)


def _divide(a: Value, b: Value) -> Value:
    divisor = unbroadcast(b)
    if divisor.const is not None and not np.all(abs(np.frexp(divisor.const)[0]) == 0.5):
        b = _exact("Identity", b)
    return _exact("RealDiv", a, b)


def _formula(function: Callable[..., Value], *options: Any) -> Rule:
    return lambda op: function(*options, *op.operands)


def _invert(x: Value) -> Value:
    if compared := instruction.inputs_of(x, "Equal"):
        return instruction("NotEqual", compared, x.type, effect=ir.Effect.PURE)
    return elementwise("LogicalNot" if x.dtype == BOOL else "Invert", [x], x.dtype)


def _ordering(name: str, logical: ops.Elementwise, a: Value, b: Value) -> Value:
    return logical(ops.invert(a), b) if a.dtype == BOOL else _exact(name, a, b, dtype=BOOL)


def _negative(x: Value) -> Value:
    return ops.add(ops.invert(x), 1) if x.dtype.kind == "u" else elementwise("Neg", [x], x.dtype)


def _division(name: str, a: Value, b: Value) -> Value:
    """TensorFlow fails where an integer is divided by zero."""
    by_zero = ops.equal(b, 0)
    if (by_zero.const is not None and not by_zero.const.any()) or b.bounds[0] > 0:
        return elementwise(name, [a, b], a.dtype)
    return ops.select(by_zero, 0, elementwise(name, [a, ops.select(by_zero, 1, b)], a.dtype))


def _shift(name: str, x: Value, count: Value) -> Value:
    """TensorFlow clamps the count. NumPy shifts everything out if it is negative or too large."""
    bits, (least, greatest) = 8 * x.dtype.itemsize, count.bounds
    if least >= 0 and greatest < bits:
        return elementwise(name, [x, count], x.dtype)
    fits = ops.bitwise_and(ops.less_equal(0, count), ops.less(count, bits))
    if name == "RightShift" and x.dtype.kind == "i":
        return elementwise(name, [x, ops.select(fits, count, bits - 1)], x.dtype)
    return ops.select(fits, elementwise(name, [x, count], x.dtype), 0)


def _copysign(x: Value, sign: Value) -> Value:
    size = ops.absolute(x)
    bits = ops.bitcast(derivatives.stop_gradient(sign), to=np.dtype(f"i{sign.dtype.itemsize}"))
    return ops.select(ops.less(bits, 0), ops.negative(size), size)


def _scale(a: Value, b: Value) -> Value:
    """`MulNoNan` is zero where its second factor is."""
    one, other = (elementwise("MulNoNan", pair, a.dtype) for pair in ([a, b], [b, a]))
    return ops.select(elementwise("IsNan", [one], BOOL), other, one)


def _fma(a: Value, b: Value, c: Value) -> Value:
    """`a * b + c`, plus what Dekker's exact product and Knuth's exact sum show that to lose."""
    add, subtract, multiply = ops.add, ops.subtract, ops.multiply
    if a.dtype != _DOUBLE:
        x, y, z = (ops.cast(operand, _DOUBLE) for operand in (a, b, c))
        return ops.cast(add(multiply(x, y), z), a.dtype)
    product = multiply(a, b)
    rough = add(product, c)
    lost = ops.negative(product)
    for x in _halves(a):
        for y in _halves(b):
            lost = add(lost, multiply(x, y))
    share = subtract(rough, product)
    lost = add(lost, add(subtract(product, subtract(rough, share)), subtract(c, share)))
    matters = ops.bitwise_and(ops.cast(lost, BOOL), elementwise("IsFinite", [lost], BOOL))
    return ops.select(matters, add(rough, derivatives.stop_gradient(lost)), rough)


def _halves(x: Value) -> tuple[Value, Value]:
    wide = ops.multiply(x, _SPLITTER)
    high = ops.subtract(wide, ops.subtract(wide, x))
    return high, ops.subtract(x, high)


RULES: dict[Primitive, Rule] = {
    ops.add: _formula(_exact, "AddV2"),
    ops.subtract: _formula(_exact, "Sub"),
    ops.multiply: _formula(_exact, "Mul"),
    ops.divide: _formula(_divide),
    ops.floor_divide: _formula(_division, "FloorDiv"),
    ops.remainder: _formula(_division, "FloorMod"),
    ops.negative: _formula(_negative),
    ops.absolute: _as("Abs"),
    ops.minimum: _as("Minimum"),
    ops.maximum: _as("Maximum"),
    ops.sqrt: _as("Sqrt"),
    ops.floor: _as("Floor"),
    ops.ceil: _as("Ceil"),
    ops.trunc: _formula(lambda x: ops.select(ops.less(x, 0), ops.ceil(x), ops.floor(x))),
    ops.rint: _as("Rint"),
    ops.copysign: _formula(_copysign),
    ops.fma: _formula(_fma),
    ops.scale: _formula(_scale),
    ops.trace: _formula(ops.trace.expand),
    ops.equal: _as("Equal"),
    ops.less: _formula(_ordering, "Less", ops.bitwise_and),
    ops.less_equal: _formula(_ordering, "LessEqual", ops.bitwise_or),
    ops.bitwise_and: _as("BitwiseAnd", "LogicalAnd"),
    ops.bitwise_or: _as("BitwiseOr", "LogicalOr"),
    ops.bitwise_xor: _as("BitwiseXor", "NotEqual"),
    ops.invert: _formula(_invert),
    ops.left_shift: _formula(_shift, "LeftShift"),
    ops.right_shift: _formula(_shift, "RightShift"),
    ops.select: _as("SelectV2"),
    ops.convert: _as("Cast", dtype_attr="DstT"),
    ops.bitcast: _as("Bitcast", dtype_attr="type"),
    ops.complex_: _as("Complex", dtype_attr="Tout"),
    ops.real: _as("Real", dtype_attr="Tout"),
    ops.imag: _as("Imag", dtype_attr="Tout"),
    derivatives.stop_gradient: _as("StopGradient"),
}
