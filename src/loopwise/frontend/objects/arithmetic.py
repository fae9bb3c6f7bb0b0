"""Operators on numbers and arrays. NumPy's are ufuncs; Python's own raise where those would not.

An int has 64 bits, unless `wide.py` takes it. A failed check hands its operands to real Python,
which raises its own error, or shows by succeeding that the result was too large.
"""

import operator
import sys
from collections.abc import Callable

import numpy as np

from loopwise import ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.objects import numbers, protocol, table
from loopwise.frontend.trace import control, failures
from loopwise.frontend.trace.model import type_of
from loopwise.ir import BOOL, FLOAT, INDEX, DType, Value
from loopwise.ir.core import integer_range
from loopwise.ops.bounds import corners

LEAST, GREATEST = integer_range(INDEX)
EXACT = 2**53
"""Every int up to this size is a float too."""
WIDE, FROM_UNSIGNED = "loopwise.wide", "loopwise.from_unsigned"
"""The natives of `wide.py`, for an operator and for `int` of a uint64."""
COMPLEX_AS_IN_NUMPY = ("add", "sub", "mul") if sys.version_info < (3, 14) else ()
"""The operators of Python's `complex` that give the same as NumPy's, for any operands."""

UFUNCS: dict[str, np.ufunc] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide},
    **{"floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power, "matmul": np.matmul},
    **{"lshift": np.left_shift, "rshift": np.right_shift},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
    **{"eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal},
    **{"gt": np.greater, "ge": np.greater_equal},
    **{"neg": np.negative, "pos": np.positive, "invert": np.invert, "abs": np.absolute},
}

Require = Callable[[Value, type[BaseException] | None], None]
"""A condition, and the class of Python's error. None if only compiled code fails."""


def binary(name: str, a: object, b: object) -> object:
    """For numbers and arrays, of which at least one is known only at run time."""
    if not (numbers.is_number(a) and numbers.is_number(b)):
        return by_numpy(name, a, b)
    is_ordering = name in ("lt", "le", "gt", "ge")  # A complex declines, and so NumPy is asked.
    if type_of(a) is complex and type_of(b) is np.float64 and not is_ordering:
        b = protocol.call(float, b)  # It is a float, so the complex takes it before NumPy is asked.
    return (
        _python(name, a, b) if numbers.is_weak(a) and numbers.is_weak(b) else by_numpy(name, a, b)
    )


def by_numpy(name: str, *operands: object, **options: object) -> object:
    if name == "matmul":
        return table.call("numpy.matmul", *operands)
    base, exponent = operands[0], operands[-1]
    is_root = name == "pow" and isinstance(exponent, numbers.REAL_NUMBERS) and exponent == 0.5
    if is_root and numbers.is_number(base) and (dtype := numbers.result_type(operands)).kind == "f":
        return numbers.number(half_power(numbers.as_value(base, dtype)))
    return table.call("numpy.ufunc.__call__", UFUNCS[name], *operands, **options)


def _python(name: str, a: object, b: object) -> object:
    function = protocol.real_operator(name)
    kinds = {numbers.dtype_of(x).kind for x in (a, b)}
    failures.attempt(function, *(numbers.WEAK_TYPES[numbers.dtype_of(x).kind](1) for x in (a, b)))
    if "c" not in kinds and (found := table.NATIVES[WIDE](name, a, b)) is not None:
        return found
    if name in protocol.MIRRORED:
        return _weak(_compare(name, a, b))
    if "c" in kinds:
        if name not in COMPLEX_AS_IN_NUMPY:
            return table.call(f"builtins.complex.__{name}__", a, b)
        return _weak(by_numpy(name, a, b))

    def require(holds: Value, kind: type[BaseException] | None) -> None:
        details = (x.as_detail() if isinstance(x, numbers.Traced) else x for x in (a, b))
        failures.require(holds, error_of(name, kind), *details)

    def in_dtype(dtype: DType) -> object:
        x, y = (numbers.as_value(operand, dtype) for operand in (a, b))
        return numbers.number(
            (_float if dtype == FLOAT else on_ints)(name, x, y, require), weak=True
        )

    if "f" in kinds:
        return in_dtype(FLOAT)
    if name == "pow" and may_be_negative(b):
        is_negative = ops.less(numbers.as_value(b, INDEX), 0)
        return control.branch(is_negative, lambda: in_dtype(FLOAT), lambda: in_dtype(INDEX))
    return in_dtype(BOOL if kinds == {"b"} and name in ("and", "or", "xor") else INDEX)


def as_python(name: str, x: Value, y: Value, *operands: object, only_if: Value) -> Value:
    """NumPy's operator on values of one dtype, with Python's checks on `operands` in some cases."""

    def require(holds: Value, kind: type[BaseException] | None) -> None:
        holds = ops.bitwise_or(holds, ops.invert(only_if))
        failures.require(holds, error_of(name, kind), *operands)

    if name in protocol.MIRRORED or x.dtype.kind == "c":
        return _on_values(name, x, y)
    return (_float if x.dtype == FLOAT else on_ints)(name, x, y, require)


def error_of(name: str, kind: type[BaseException] | None) -> failures.Declared:
    return failures.as_python(_bounded(name), kind)


def _bounded(name: str) -> Callable[[int, int], None]:
    """The real operator, except where its result would take long to compute or has another type."""

    def run(a: int, b: int) -> None:
        if name == "lshift" or (name == "pow" and isinstance(a, int) and isinstance(b, int)):
            b = min(b, 1)
        if type(protocol.real_operator(name)(a, b)) not in (type(a), type(b), int):
            raise UnsupportedError(
                f"The type of {a!r} ** {b!r} differs from that of other powers of such numbers.",
                "Convert the base first, with float() or complex().",
            )

    return run


def may_be_negative(exponent: object) -> bool:
    """Whether an int to this power may be a float. If nothing is known, it must not be."""
    least, greatest = numbers.as_value(exponent, INDEX).bounds
    return LEAST + 1 < least < 0 or greatest <= 0 < -least


def _weak(x: object) -> object:
    return numbers.number(numbers.as_value(x), weak=True)


def _on_values(name: str, *operands: Value) -> Value:
    return numbers.as_value(by_numpy(name, *map(numbers.number, operands)))


def _nonzero(x: Value) -> Value:
    return ops.invert(ops.equal(x, 0))


def _float(name: str, x: Value, y: Value, require: Require) -> Value:
    if name in ("truediv", "floordiv", "mod"):
        require(_nonzero(y), ZeroDivisionError)
    if name != "pow":
        return _on_values(name, x, y)
    result = half_power(x) if y.const == 0.5 else _on_values(name, x, y)
    finite = [ops.less(ops.absolute(value), np.inf) for value in (result, x, y)]
    holds = ops.bitwise_or(finite[0], ops.invert(ops.bitwise_and(finite[1], finite[2])))
    if failures.is_watched():
        require(ops.bitwise_or(holds, _nonzero(x)), ZeroDivisionError)
        require(ops.bitwise_or(holds, ops.invert(ops.equal(result, result))), OverflowError)
    require(holds, UnsupportedError if failures.is_watched() else failures.Various)
    return result


def half_power(x: Value) -> Value:
    """C's `pow(x, 0.5)`, which differs from a square root at -0 and -inf."""
    return ops.select(ops.equal(x, -np.inf), np.inf, ops.absolute(ops.sqrt(x)))


def on_ints(name: str, x: Value, y: Value, require: Require) -> Value:
    if name in ("truediv", "floordiv", "mod"):
        require(_nonzero(y), ZeroDivisionError)
    if name == "truediv":
        if max(map(abs, (*x.bounds, *y.bounds))) <= EXACT:
            return ops.divide(ops.cast(x, FLOAT), ops.cast(y, FLOAT))
        return numbers.as_value(
            table.call("builtins.int.__truediv__", numbers.Scalar(x), numbers.Scalar(y))
        )
    if name in ("lshift", "rshift", "pow"):
        if name == "pow" and failures.is_watched():
            require(ops.bitwise_or(ops.less_equal(0, y), _nonzero(x)), ZeroDivisionError)
        negative = UnsupportedError if failures.is_watched() else failures.Various
        require(ops.less_equal(0, y), negative if name == "pow" else ValueError)
    result = _on_values(name, x, y)
    if name in ("add", "sub", "mul"):
        least, greatest = corners(getattr(operator, name))(x.bounds, y.bounds)
        if least < LEAST or greatest > GREATEST:
            require(_no_overflow(name, x, y, result), None)
    elif name == "floordiv":
        require(ops.invert(ops.bitwise_and(ops.equal(x, LEAST), ops.equal(y, -1))), None)
    elif name == "lshift":
        if y.bounds[1] >= 63 or max(map(abs, x.bounds)) << max(y.bounds[1], 0) > GREATEST:
            require(ops.equal(ops.right_shift(result, y), x), None)
    elif name == "pow":
        require(_is_near(_on_values(name, ops.cast(x, FLOAT), ops.cast(y, FLOAT)), result), None)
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


def _compare(name: str, a: object, b: object) -> object:
    """Python compares an int with a float exactly, without rounding the int."""
    if numbers.dtype_of(a).kind == "f" and numbers.dtype_of(b).kind == "i":
        return _compare(protocol.MIRRORED[name], b, a)
    rounded = by_numpy(name, a, b)
    if (numbers.dtype_of(a).kind, numbers.dtype_of(b).kind) != ("i", "f") or (
        isinstance(a, int) and float(a) == a
    ):
        return rounded
    whole, real = numbers.as_value(a), numbers.as_value(b)
    if max(map(abs, whole.bounds)) <= EXACT or (real.const is not None and abs(real.const) < EXACT):
        return rounded
    past_all = ops.less_equal(2.0**63, real)
    tied = ops.select(
        past_all, protocol.real_operator(name)(0, 1), _on_values(name, whole, ops.cast(real, INDEX))
    )
    return numbers.Scalar(
        ops.select(ops.equal(ops.cast(whole, FLOAT), real), tied, numbers.as_value(rounded))
    )


def unary(name: str, x: numbers.Traced) -> object:
    if not x.weak:
        return by_numpy(name, x)
    failures.attempt(protocol.real_operator(name), x.kind(1))
    if x.dtype.kind == "c" and name == "abs":
        return table.call("builtins.complex.__abs__", x)
    value = ops.cast(x.read(), INDEX) if x.dtype == BOOL else x.read()
    if value.dtype == INDEX and name in ("neg", "abs"):
        failures.require(ops.less(ir.constant(LEAST, INDEX), value), failures.too_wide)
    return numbers.number(_on_values(name, value), weak=True)
