"""Numba's operators. Its scalars are NumPy's here, which also wrap and raise nothing."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from loopwise import ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.objects import numbers, protocol
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.numbers import Traced
from loopwise.frontend.objects.protocol import Object
from loopwise.frontend.trace import control, failures
from loopwise.frontend.trace.model import StandIn
from loopwise.ir import BOOL, FLOAT, INDEX, DType

UNSIGNED, SINGLE = np.dtype(np.uint64), np.dtype(np.float32)
LARGEST_EXPONENT = 2**16
"""Past this, Numba raises an integer to a power in floating point."""

_ZERO_DIVISORS = {
    ("truediv", "f"): "division by zero",
    ("truediv", "c"): "complex division by zero",
    ("floordiv", "f"): "division by zero",
    ("floordiv", "i"): "integer division by zero",
    ("mod", "f"): "modulo by zero",
    ("mod", "i"): "integer modulo by zero",
    ("divmod", "f"): "modulo by zero",
    ("divmod", "i"): "integer divmod by zero",
}


def typed(x: object) -> Any:
    """A number as NumPy's. Numba gives a variable one type, which holds those of all its paths."""
    if not numbers.is_builtin(x):
        return x
    if not isinstance(x, Traced):
        if type(x) is int and not -(2**63) <= x < 2**64:
            raise UnsupportedError("Numba has no integer as large as this one.")
        return np.asarray(x)[()]
    dtype = np.result_type(*map(numbers.dtype_of, x.variants()))
    return numbers.number(x.cast(dtype))


def cast(x: object, dtype: DType) -> Any:
    """As in C."""
    if (x := typed(x)).dtype == dtype:
        return x
    if isinstance(x, Array):
        return protocol.call(protocol.attribute(x, "astype"), dtype)
    return numbers.number(ops.cast(numbers.as_value(x), dtype))


@control.forks
def returned(x: object, *, to_python: bool) -> object:
    """Python gets its own numbers."""
    if isinstance(x, tuple):
        return tuple.__new__(type(x), [returned(item, to_python=to_python) for item in x])
    if not numbers.is_builtin(x := typed(x)) or not to_python:
        return x
    return protocol.of(x).convert(numbers.WEAK_TYPES.get(numbers.dtype_of(x).kind, int))


def scalar_dtype(*dtypes: DType) -> DType:
    """Integers are first widened to 64 bits, and are unsigned only if all are."""
    if any(x.kind in "fc" for x in dtypes):
        return np.result_type(*dtypes)
    return UNSIGNED if all(x.kind == "u" for x in dtypes) else INDEX


def for_ufunc(ufunc: np.ufunc, *operands: object) -> list[Any]:
    """Among floats, integers count for nothing; and the narrowest float is float32."""
    given = [*map(typed, operands)]
    if not all(map(numbers.is_numeric, given)) or ufunc is np.ldexp:
        return given
    dtypes = [x.dtype for x in given]
    if inexact := [x for x in dtypes if x.kind in "fc"]:
        return [x if x.dtype.kind in "fc" else cast(x, np.result_type(*inexact)) for x in given]
    if np.result_type(*dtypes).kind == "f":
        raise UnsupportedError(
            "Numba's ufuncs have no one meaning for uint64 with signed integers.",
            "Convert one of them, with astype.",
        )
    needs_floats = ufunc is np.true_divide or ufunc.types[0][0] in "ef"
    is_narrow = all(x.itemsize <= 2 for x in dtypes)
    return [cast(x, SINGLE) for x in given] if needs_floats and is_narrow else given


def require_divisor(name: str, x: Any) -> None:
    message = _ZERO_DIVISORS.get((name, x.dtype.kind.replace("u", "i")))
    if message:
        failures.require(protocol.truth(x), lambda: ZeroDivisionError(message))


@control.forks
def binary(name: str, checks: bool, a: Any, b: Any) -> object:
    """`checks`: whether Python's error model applies, and not NumPy's."""
    if not (numbers.is_numeric(a) and numbers.is_numeric(b)) or name == "matmul":
        return protocol.binary(name, a, b)
    if isinstance(a, Array) or isinstance(b, Array):
        return protocol.binary(name, *for_ufunc(_ufunc(name), a, b))
    is_literal, a, b = not isinstance(b, Traced), typed(a), typed(b)
    dtype = scalar_dtype(a.dtype, b.dtype)
    if name == "pow" and b.dtype.kind in "biu":
        return _power(cast(a, a.dtype if a.dtype.kind in "fc" else dtype), b, checks or is_literal)
    if name in ("lshift", "rshift") and dtype.kind in "iu":
        dtype = scalar_dtype(a.dtype)
        b = protocol.binary("and", cast(b, dtype), dtype.type(63))
    elif name in ("and", "or", "xor") and a.dtype == b.dtype == BOOL:
        dtype = BOOL
    elif name == "truediv" and dtype.kind in "iu":
        dtype = FLOAT
    a, b = cast(a, dtype), cast(b, dtype)
    if checks or dtype.kind == "c":
        require_divisor(name, b)
    return protocol.binary(name, a, b)


def _ufunc(name: str) -> np.ufunc:
    """One whose operands are typed as those of the operator are."""
    return np.true_divide if name == "truediv" else np.add


def _power(base: Any, exponent: Any, checks: bool) -> object:
    """A negative power is the reciprocal of the positive one."""
    exponent, dtype = cast(exponent, INDEX), base.dtype
    is_negative = protocol.truth(protocol.binary("lt", exponent, 0))
    size = protocol.unary("abs", exponent)
    if dtype.kind in "iu":
        failures.require(
            protocol.truth(protocol.binary("le", size, LARGEST_EXPONENT)),
            lambda: UnsupportedError("Numba does not compute an integer power this large exactly."),
        )
    power = protocol.binary("pow", base, cast(size, dtype))

    def reciprocal() -> object:
        if dtype.kind in "iu":
            error = "0 cannot be raised to a negative power"
            failures.require(protocol.truth(base), lambda: ZeroDivisionError(error))
            is_unit = protocol.binary("eq", protocol.unary("abs", base), 1)
            return protocol.binary("mul", power, cast(is_unit, dtype))
        return binary("truediv", checks, dtype.type(1), power)

    return control.branch(is_negative, reciprocal, lambda: power)


@control.forks
def unary(name: str, x: Any) -> object:
    """An integer is widened only afterwards."""
    if not numbers.is_builtin(x) or ((x := typed(x)).dtype == BOOL and name == "invert"):
        return protocol.unary(name, x)
    return cast(
        protocol.unary(name, cast(x, INDEX) if x.dtype == BOOL else x), scalar_dtype(x.dtype)
    )


@control.forks
def in_place(name: str, checks: bool, a: Any, b: Any) -> object:
    if numbers.is_number(a):
        return binary(name, checks, a, b)
    if not (isinstance(a, Array) and numbers.is_numeric(b)) or name == "matmul":
        return protocol.in_place(name, a, b)
    protocol.set_item(a, ..., cast(binary(name, checks, a, b), a.dtype))
    return a


@dataclass
class Target(StandIn, Object):
    """What is indexed on the left of an assignment. An array casts whatever it is given."""

    owner: object
    checks: bool

    kind = object

    def getitem(self, key: object) -> object:
        return _Operand(protocol.item(self.owner, key), self.checks)

    def setitem(self, key: object, value: object) -> None:
        _store(self.owner, key, value)


@control.forks
def _store(owner: object, key: object, value: Any) -> None:
    if isinstance(owner, Array) and numbers.is_builtin(value):
        value = typed(value)
        value = value if value.dtype.kind == "c" else cast(value, owner.dtype)
    protocol.set_item(owner, key, value)


@dataclass
class _Operand(StandIn, Object):
    """The left side of an augmented assignment."""

    value: object
    checks: bool

    kind = object

    def in_place(self, name: str, other: object) -> object:
        return in_place(name, self.checks, self.value, other)
