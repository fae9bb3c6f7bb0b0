"""The `math` functions of floats: NumPy's ufuncs, with Python's result types and exceptions.

They sit in hot loops, so a call that succeeds pays for one test.
"""

import math
import sys
from collections.abc import Callable

import numpy as np

from loopwise.library import intrinsics
from loopwise.library.intrinsics import Scalar, as_float, from_bits, to_bits
from loopwise.library.python.messages import DOMAIN_ERROR, RANGE_ERROR, domain_error, message_of
from loopwise.library.registry import elementwise, implements

Unary = Callable[[Scalar], Scalar]


def unless_overflow(result: Scalar, x: Scalar) -> float:
    """`result` as Python's float, which may be infinite only if the argument `x` is."""
    if np.isinf(result) & np.isfinite(x):
        raise OverflowError(RANGE_ERROR)
    return float(result)


def _total(name: str, result_type: type = float) -> Unary:
    """`math`'s function of this name from NumPy's, for one that never raises."""
    ufunc = getattr(np, name)
    return lambda x, /: result_type(ufunc(as_float(x)))


def _growing(name: str) -> Unary:
    """For one that raises where a finite argument overflows."""
    ufunc = getattr(np, name)
    return lambda x, /: unless_overflow(ufunc(as_float(x)), as_float(x))


def _partial(name: str, is_outside: Unary, *, takes_ints: bool = False) -> Unary:
    """For one that raises outside its domain. One that takes ints has a message for those."""
    ufunc, original = getattr(np, name), getattr(math, name)
    message, quotes_argument = domain_error(original, -math.inf)
    for_ints = message_of(original, 0) if takes_ints and quotes_argument else ""

    def function(given: Scalar, /) -> float:
        x = as_float(given)
        if is_outside(x):
            if for_ints and isinstance(given, int):
                raise ValueError(for_ints)
            raise ValueError(f"{message}{x}" if quotes_argument else message)
        return float(ufunc(x))

    return function


def _define(family: Callable[..., Unary], *names: str, **options: object) -> None:
    for name in names:
        implements(f"math.{name}")(family(name, **options))


_define(_total, "asinh", "atan", "cbrt", "degrees", "fabs", "radians", "tanh")
_define(_total, "isfinite", "isinf", "isnan", result_type=bool)
_define(_growing, "cosh", "exp", "exp2", "expm1", "sinh")
_define(_partial, "cos", "sin", "tan", is_outside=np.isinf)
_define(_partial, "acos", "asin", is_outside=lambda x: abs(x) > 1)
_define(_partial, "acosh", is_outside=lambda x: x < 1)
_define(_partial, "atanh", is_outside=lambda x: abs(x) >= 1)
_define(_partial, "sqrt", is_outside=lambda x: x < 0)
_define(_partial, "log1p", is_outside=lambda x: x <= -1)
_define(_partial, "log2", "log10", is_outside=lambda x: x <= 0, takes_ints=True)
_natural_log = _partial("log", lambda x: x <= 0, takes_ints=True)

implements("math.atan2")(lambda y, x, /: float(np.arctan2(as_float(y), as_float(x))))
implements("math.copysign")(lambda x, y, /: float(np.copysign(as_float(x), as_float(y))))


@implements("math.log")
def log(x: Scalar, base: Scalar = None, /) -> Scalar:
    return _natural_log(x) if base is None else _natural_log(x) / _natural_log(base)


@implements("math.pow")
def power(x: Scalar, y: Scalar, /) -> float:
    x, y = as_float(x), as_float(y)
    result = float(np.float64(x) ** np.float64(y))
    if not np.isfinite(result) and np.isfinite(x) and np.isfinite(y):
        if x == 0 or np.isnan(result):
            raise ValueError(DOMAIN_ERROR)
        raise OverflowError(RANGE_ERROR)
    return result


@implements("math.fmod")
def fmod(x: Scalar, y: Scalar, /) -> float:
    x, y = as_float(x), as_float(y)
    result = float(np.fmod(x, y))
    if np.isnan(result) and not (np.isnan(x) or np.isnan(y)):
        raise ValueError(DOMAIN_ERROR)
    return result


@implements("math.remainder")
def remainder(x: Scalar, y: Scalar, /) -> float:
    """The distance to the nearest multiple of `y`; of two, the even one."""
    sign = float(np.copysign(1.0, as_float(x)))
    size, step = sign * as_float(x), abs(as_float(y))
    rest = fmod(size, 2.0 * step)
    odd = rest >= step
    below = rest - step if odd else rest
    above = step - below
    nearest = -above if above < below or (above == below and odd) else below
    return sign * nearest


@implements("math.modf")
def modf(x: Scalar, /) -> tuple[float, float]:
    fraction, whole = np.modf(as_float(x))
    return float(fraction), float(whole)


@implements("math.frexp")
def frexp(x: Scalar, /) -> tuple[float, int]:
    fraction, exponent = np.frexp(as_float(x))
    return float(fraction), int(exponent) if np.isfinite(fraction) else 0


@implements("math.ldexp")
def ldexp(x: Scalar, i: Scalar, /) -> float:
    if not isinstance(i, int):
        raise TypeError("Expected an int as second argument to ldexp.")
    return unless_overflow(np.ldexp(as_float(x), np.int64(i)), as_float(x))


@implements("math.ulp")
def ulp(x: Scalar, /) -> float:
    size = abs(as_float(x))
    return size if size == math.inf else float(np.spacing(min(size, 2.0**1023)))


@implements("math.nextafter")
def nextafter(x: Scalar, y: Scalar, /, *, steps: Scalar = None) -> float:
    x, y = np.float64(x), np.float64(y)
    if steps is None:
        return float(np.nextafter(x, y))
    if steps < 0:
        raise ValueError("steps must be a non-negative integer")
    return float(_step_toward(x, y, np.int64(steps)))


@elementwise()
def _step_toward(x: Scalar, y: Scalar, steps: Scalar) -> Scalar:
    if steps == 0:
        return x
    if np.isnan(x) or np.isnan(y):
        return x + y
    # Floats of one sign are in the order of their bits. Count in the direction away from zero.
    start, goal = to_bits(abs(x)), to_bits(abs(y))
    goal = goal if np.signbit(x) == np.signbit(y) else -goal
    end = start + min(steps, goal - start) if goal > start else max(start - steps, goal)
    if end == goal:
        return y
    return np.copysign(from_bits(abs(end)), x if end >= 0 else y)


@implements("math.isclose")
def isclose(a: Scalar, b: Scalar, *, rel_tol: Scalar = 1e-9, abs_tol: Scalar = 0.0) -> bool:
    a, b, rel_tol, abs_tol = as_float(a), as_float(b), as_float(rel_tol), as_float(abs_tol)
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    size, gap = max(abs(a), abs(b)), abs(a - b)
    return bool(a == b or (size < math.inf and (gap <= rel_tol * size or gap <= abs_tol)))


if sys.version_info >= (3, 13):

    @implements("math.fma")
    def fma(x: Scalar, y: Scalar, z: Scalar, /) -> float:
        x, y, z = np.float64(x), np.float64(y), np.float64(z)
        result = float(intrinsics.fma(x, y, z))
        if not np.isfinite(result):
            if np.isnan(result) and not (np.isnan(x) or np.isnan(y) or np.isnan(z)):
                raise ValueError("invalid operation in fma")
            if np.isfinite(x) and np.isfinite(y) and np.isfinite(z):
                raise OverflowError("overflow in fma")
        return result
