"""The numeric built-ins, and the methods of Python's numbers, that are loops or take many steps."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.arrays.pointwise import FINE_DIGITS
from loopwise.library.collections.sets import in_any_order
from loopwise.library.intrinsics import (
    Scalar,
    derivative_order,
    fma,
    is_real,
    refuse_example,
    stop_gradient,
    with_slopes_of,
)
from loopwise.library.python import wide_integers
from loopwise.library.python.messages import message_of, type_name
from loopwise.library.registry import elementwise, implements
from loopwise.library.ties import share_tie, ties_between

_MISSING = object()
_DIVMOD_BY_ZERO = message_of(divmod, 1.0, 0.0)
_EXACT = 2**53
_POWERS_OF_TEN = np.array([float(10**k) for k in range(23)])


def _extreme(
    original: Callable[..., Any], beats: Callable[[Any, Any], Any], ufunc: np.ufunc
) -> Callable[..., Any]:
    empty, needless_default = (
        message_of(original, ()),
        message_of(lambda: original(0, 0, default=0)),
    )

    def wins(score: Any, best: Any, by_key: bool) -> Any:
        if derivative_order() and (by_key or not is_real(score)):
            return bool(beats(score, best)) != (ties_between(score, best) != 0)
        return beats(score, best)

    def find(*args: Any, key: Callable[[Any], Any] | None = None, default: Any = _MISSING) -> Any:
        if len(args) > 1 and default is not _MISSING:
            raise TypeError(needless_default)
        if len(args) == 2 and key is None:
            winner = args[1] if wins(args[1], args[0], False) else args[0]
            return share_tie(winner, args[0], args[1], ufunc) if derivative_order() else winner
        best = _MISSING
        items = args[0] if len(args) == 1 else args
        for item in in_any_order(items) if key is None else items:
            score = item if key is None else key(item)
            if best is _MISSING or wins(score, best[0], key is not None):  # type: ignore[index]
                best = score, item
            elif key is None and derivative_order():
                best = (share_tie(best[0], best[0], item, ufunc),) * 2  # type: ignore[index]
        if best is not _MISSING:
            return best[1]  # type: ignore[index]
        if default is _MISSING:
            raise ValueError(empty)
        return default

    return find


implements("builtins.min")(_extreme(min, lambda a, b: a < b, np.minimum))
implements("builtins.max")(_extreme(max, lambda a, b: a > b, np.maximum))


def _is_numeric(x: object) -> bool:
    """Whether it is of one of Python's or NumPy's own classes."""
    return isinstance(x, np.ndarray | np.generic) or type(x) in (bool, int, float, complex)


@implements("builtins.divmod")
def divmod_(a: Any, b: Any, /) -> Any:
    if not (_is_numeric(a) and _is_numeric(b)):
        for x, name, other in ((a, "__divmod__", b), (b, "__rdivmod__", a)):
            if not _is_numeric(x) and hasattr(x, name):  # noqa: SIM102
                if (pair := getattr(x, name)(other)) is not NotImplemented:
                    return pair
        kinds = f"'{type(a).__name__}' and '{type(b).__name__}'"
        raise TypeError(f"unsupported operand type(s) for divmod(): {kinds}")
    are_pythons = type(a) in (bool, int, float) and type(b) in (bool, int, float)
    if are_pythons and float in (type(a), type(b)) and b == 0:
        raise ZeroDivisionError(_DIVMOD_BY_ZERO)
    return a // b, a % b


@implements("builtins.pow")
def pow_(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return base**exp
    if not _is_numeric(base):
        return base.__pow__(exp, mod)
    if not (isinstance(base, int) and isinstance(exp, int) and isinstance(mod, int)):
        _reject_modular_power(base, exp, mod)
    if mod == 0:
        raise ValueError("pow() 3rd argument cannot be 0")
    size, power, exp = abs(int(mod)), int(base) % abs(int(mod)), int(exp)
    if exp < 0:
        power, exp = _inverse(power, size), -exp
    result = int(wide_integers.power_modulo(power, exp, size))
    return result - size if mod < 0 and result else result


def _reject_modular_power(*operands: Any) -> None:
    """Each operand is asked in turn. Python's float and complex raise, and NumPy's pass."""
    for x in operands:
        if not _is_numeric(x):
            raise UnsupportedError("`pow` with a modulus can be compiled only for ints.")
        if type(x) is float:
            raise TypeError("pow() 3rd argument not allowed unless all arguments are integers")
        if type(x) is complex:
            raise ValueError("complex modulo")
    a, b, c = (type_name(x) for x in operands)
    raise TypeError(f"unsupported operand type(s) for ** or pow(): '{a}', '{b}', '{c}'")


def _inverse(a: int, modulus: int) -> int:
    x, previous, b = 0, 1, modulus
    while b:
        a, b, previous, x = b, a % b, x, previous - a // b * x
    if a != 1:
        raise ValueError("base is not invertible for the given modulus")
    return previous % modulus


@implements("builtins.round")
def round_(number: Any, ndigits: int | None = None) -> Any:
    if isinstance(number, np.ndarray):
        raise TypeError("type numpy.ndarray doesn't define __round__ method")
    if isinstance(number, complex) and not isinstance(number, np.generic):
        raise TypeError("type complex doesn't define __round__ method")
    if not _is_numeric(number) and hasattr(number, "__round__"):
        return number.__round__() if ndigits is None else number.__round__(ndigits)
    if ndigits is None:
        return int(number if isinstance(number, int | np.integer) else np.rint(number))
    ndigits = operator.index(ndigits)
    if isinstance(number, np.generic):
        return np.round(number, ndigits)
    if isinstance(number, float):
        if derivative_order() and ndigits >= FINE_DIGITS:
            return with_slopes_of(_round_float(stop_gradient(number), ndigits), number, np.True_)
        return _round_float(stop_gradient(number), ndigits)
    if ndigits >= 0:
        return +number  # A bool becomes an int.
    unit = 10 ** abs(ndigits)
    whole, rest = divmod(number, unit)
    return (whole + (2 * rest + (whole & 1) > unit)) * unit


def _round_float(x: float, digits: int) -> float:
    """Python rounds the exact decimal value, so what the scaling rounded off settles a tie."""
    if abs(digits) > 22:
        refuse_example("`round` cannot be compiled for more than 22 digits.", "Use np.round.")
    scale = _POWERS_OF_TEN[abs(digits)]
    scaled = x * scale if digits >= 0 else x / scale
    if not abs(scaled) < _EXACT:
        return x
    lost = fma(x, scale, -scaled) if digits >= 0 else fma(-scaled, scale, x)
    whole = np.rint(scaled)
    if abs(scaled - whole) == 0.5 and lost != 0:
        whole = np.copysign(np.ceil(scaled) if lost > 0 else np.floor(scaled), x)
    return float(whole / scale if digits >= 0 else whole * scale)


@implements("builtins.int.__truediv__")
@elementwise()
def divide_ints(a: Scalar, b: Scalar) -> Scalar:
    """The correctly rounded quotient, even of integers that floats cannot hold."""
    if -_EXACT <= a <= _EXACT and -_EXACT <= b <= _EXACT:
        return a / b
    return _long_division(a, b)


@elementwise()
def _long_division(a: Scalar, b: Scalar) -> Scalar:
    divisor = np.uint64(abs(b))
    quotient, rest = np.uint64(abs(a)) // divisor, np.uint64(abs(a)) % divisor
    scale = -1.0 if (a < 0) != (b < 0) else 1.0
    while quotient < 2**55 and rest != 0:
        rest, quotient, scale = rest << 1, quotient << 1, scale / 2
        if rest >= divisor:
            rest, quotient = rest - divisor, quotient | 1
    return np.float64(quotient | np.uint64(rest != 0)) * scale


@implements("builtins.float.is_integer", "builtins.int.is_integer")
def is_integer(x: Scalar) -> bool:
    return bool(math.isfinite(x) and np.floor(x) == x)


@implements("builtins.int.bit_count")
def bit_count(n: Scalar) -> int:
    return int(np.bitwise_count(n))


@implements("builtins.int.bit_length")
def bit_length(n: Scalar) -> int:
    bits = np.uint64(np.abs(n))
    for shift in (1, 2, 4, 8, 16, 32):
        bits |= bits >> shift
    return int(np.bitwise_count(bits))


@implements("builtins.float.conjugate", "builtins.int.conjugate", "builtins.complex.conjugate")
def conjugate(x: Scalar) -> Scalar:
    if type(x) is complex:
        return complex(x.real, -x.imag)
    if type(x) is bool:
        return int(x)
    return np.conjugate(x) if np.iscomplexobj(x) else x
