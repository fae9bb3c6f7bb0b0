"""Arithmetic on Python's own bool, int, float and complex, which raises where NumPy's would not.

An int has 64 bits. A failed check hands its operands to real Python, which raises its own error,
or shows by succeeding that the result was too large.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise import ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.numpy import promotion, ufuncs
from loopwise.frontend.objects import calls, operators, values
from loopwise.frontend.objects.values import Scalar, Traced
from loopwise.frontend.trace import failures
from loopwise.ir import BOOL, FLOAT, INDEX, Value
from loopwise.ir.core import integer_range
from loopwise.ops.elementwise import corners

LEAST, GREATEST = integer_range(INDEX)
EXACT = 2**53
"""Every int up to this size is a float too."""

Require = Callable[[Value], None]


def binary(name: str, a: Any, b: Any) -> Any:
    function = operators.real(name)
    failures.attempt(function, *(values.type_of(x)(1) for x in (a, b)))
    kinds = {values.dtype_of(x).kind for x in (a, b)}
    if name in operators.MIRRORED:
        return _weak(_compare(name, a, b))
    if "c" in kinds:
        if name in ("truediv", "pow"):
            return calls.call_named(f"builtins.complex.__{name}__", a, b)
        return _weak(ufuncs.call(operators.UFUNCS[name], a, b))

    def require(holds: Value) -> None:
        failures.require(holds, failures.as_python(_bounded(name)), a, b)

    if "f" in kinds or (name == "pow" and _may_be_negative(b)):
        x, y = (promotion.as_value(operand, FLOAT) for operand in (a, b))
        return values.number(_float(name, x, y, require), weak=True)
    if isinstance(b, int) and b > GREATEST and name in ("mod", "and", "floordiv"):
        # As for `% 2**64`: the result fits if `a` is not negative.
        x = promotion.as_value(a, INDEX)
        require(ops.less_equal(0, x))
        mask = {"mod": GREATEST, "and": b & GREATEST, "floordiv": 0}[name]
        return values.number(ops.bitwise_and(x, mask), weak=True)
    dtype = BOOL if kinds == {"b"} and name in ("and", "or", "xor") else INDEX
    x, y = (promotion.as_value(operand, dtype) for operand in (a, b))
    return values.number(_int(name, x, y, require), weak=True)


def _bounded(name: str) -> Callable[[Any, Any], Any]:
    """The real operator, except where its result would take long to compute or has another type."""

    def run(a: Any, b: Any) -> None:
        if name == "lshift" or (name == "pow" and isinstance(a, int) and isinstance(b, int)):
            b = min(b, 1)
        if type(operators.real(name)(a, b)) not in (type(a), type(b), int):
            raise UnsupportedError(
                f"The type of {a!r} ** {b!r} differs from that of other powers of such numbers.",
                "Convert the base first, with float() or complex().",
            )

    return run


def _may_be_negative(exponent: Any) -> bool:
    """Whether an int to this power is taken to be a float. If nothing is known, it is an int."""
    least, greatest = promotion.as_value(exponent, INDEX).bounds
    return LEAST + 1 < least < 0 or greatest <= 0 < -least


def _weak(x: Any) -> Any:
    return values.number(promotion.as_value(x), weak=True)


def _by_numpy(name: str, *operands: Value) -> Value:
    return promotion.as_value(ufuncs.call(operators.UFUNCS[name], *map(values.number, operands)))


def _nonzero(x: Value) -> Value:
    return ops.invert(ops.equal(x, 0))


def _float(name: str, x: Value, y: Value, require: Require) -> Value:
    if name in ("truediv", "floordiv", "mod"):
        require(_nonzero(y))
    if name != "pow":
        return _by_numpy(name, x, y)
    result = half_power(x) if y.const == 0.5 else _by_numpy(name, x, y)
    finite = [ops.less(ops.absolute(value), np.inf) for value in (result, x, y)]
    require(ops.bitwise_or(finite[0], ops.invert(ops.bitwise_and(finite[1], finite[2]))))
    return result


def half_power(x: Value) -> Value:
    """C's `pow(x, 0.5)`, which differs from a square root at -0 and -inf."""
    return ops.select(ops.equal(x, -np.inf), np.inf, ops.absolute(ops.sqrt(x)))


def _int(name: str, x: Value, y: Value, require: Require) -> Value:
    if name in ("truediv", "floordiv", "mod"):
        require(_nonzero(y))
    if name == "truediv":
        if max(map(abs, (*x.bounds, *y.bounds))) <= EXACT:
            return ops.divide(ops.cast(x, FLOAT), ops.cast(y, FLOAT))
        return promotion.as_value(
            calls.call_named("builtins.int.__truediv__", Scalar(x), Scalar(y))
        )
    if name in ("lshift", "rshift", "pow"):
        require(ops.less_equal(0, y))
    result = _by_numpy(name, x, y)
    if name in ("add", "sub", "mul"):
        least, greatest = corners(getattr(operator, name))(x.bounds, y.bounds)
        if least < LEAST or greatest > GREATEST:
            require(_no_overflow(name, x, y, result))
    elif name == "floordiv":
        require(ops.invert(ops.bitwise_and(ops.equal(x, LEAST), ops.equal(y, -1))))
    elif name == "lshift":
        require(ops.equal(ops.right_shift(result, y), x))
    elif name == "pow":
        require(_is_near(_by_numpy(name, ops.cast(x, FLOAT), ops.cast(y, FLOAT)), result))
    return result


def _no_overflow(name: str, x: Value, y: Value, result: Value) -> Value:
    if name == "mul":
        return _is_near(ops.multiply(ops.cast(x, FLOAT), ops.cast(y, FLOAT)), result)
    if name == "add" and x.const is not None:
        x, y = y, x
    if y.const is not None:
        step = int(y.const) * (1 if name == "add" else -1)
        return ops.less_equal(x, GREATEST - step) if step > 0 else ops.less_equal(LEAST - step, x)
    grew = ops.less(y, 0) if name == "sub" else ops.less(0, y)
    return ops.equal(grew, ops.less(x, result))


def _is_near(estimate: Value, wrapped: Value) -> Value:
    """Whether an integer result did not wrap, which would put it about 2**64 from its estimate."""
    return ops.less(ops.absolute(ops.subtract(estimate, ops.cast(wrapped, FLOAT))), 2.0**62)


def _compare(name: str, a: Any, b: Any) -> Any:
    """Python compares an int with a float exactly, without rounding the int."""
    if values.dtype_of(a).kind == "f" and values.dtype_of(b).kind == "i":
        return _compare(operators.MIRRORED[name], b, a)
    ufunc = operators.UFUNCS[name]
    rounded = ufuncs.call(ufunc, a, b)
    if (values.dtype_of(a).kind, values.dtype_of(b).kind) != ("i", "f") or (
        isinstance(a, int) and float(a) == a
    ):
        return rounded
    whole, real = promotion.as_value(a), promotion.as_value(b)
    if max(map(abs, whole.bounds)) <= EXACT or (real.const is not None and abs(real.const) < EXACT):
        return rounded
    past_all = ops.less_equal(2.0**63, real)
    tied = ops.select(
        past_all, operators.real(name)(0, 1), _by_numpy(name, whole, ops.cast(real, INDEX))
    )
    return Scalar(
        ops.select(ops.equal(ops.cast(whole, FLOAT), real), tied, promotion.as_value(rounded))
    )


def unary(name: str, x: Traced) -> Any:
    failures.attempt(operators.real(name), x.kind(1))
    if x.dtype.kind == "c" and name == "abs":
        return calls.call_named("builtins.complex.__abs__", x)
    value = ops.cast(x.read(), INDEX) if x.dtype == BOOL else x.read()
    if value.dtype == INDEX and name in ("neg", "abs"):
        failures.require(ops.less(ir.constant(LEAST, INDEX), value), failures.as_python(abs), x)
    return values.number(_by_numpy(name, value), weak=True)
