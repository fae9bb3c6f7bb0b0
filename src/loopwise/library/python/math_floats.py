"""The `math` functions of floats: NumPy's ufuncs, with Python's result types and exceptions.

They sit in hot loops, so a call that succeeds pays for one test.
"""

import math
import sys
from collections.abc import Callable

import numpy as np

from loopwise.library import intrinsics
from loopwise.library.intrinsics import Scalar, from_bits, to_bits
from loopwise.library.python.messages import DOMAIN_ERROR, RANGE_ERROR, message_of
from loopwise.library.registry import elementwise, implements

Unary = Callable[[Scalar], Scalar]


def unless_overflow(result: Scalar, x: Scalar) -> float:
    """`result` as Python's float, which may be infinite only if the argument `x` is."""
    if np.isinf(result) & np.isfinite(x):
        raise OverflowError(RANGE_ERROR)
    return float(result)


def _define(name: str, ufunc: Unary, result_type: type = float) -> None:
    """Register a function that never raises."""

    @implements(f"math.{name}")
    def function(x: Scalar, /) -> Scalar:
        return result_type(ufunc(float(x)))


def _define_growing(name: str, ufunc: Unary) -> None:
    """Register a function that raises where a finite argument overflows."""

    @implements(f"math.{name}")
    def function(x: Scalar, /) -> float:
        return unless_overflow(ufunc(float(x)), float(x))


def _partial(name: str, ufunc: Unary, is_outside: Unary) -> Unary:
    """A function that raises outside its domain. Since 3.14 the message quotes the argument."""
    message, quotes_argument, _ = message_of(getattr(math, name), -math.inf).partition("-inf")

    def function(x: Scalar, /) -> float:
        x = float(x)
        if is_outside(x):
            raise ValueError(f"{message}{x}" if quotes_argument else message)
        return float(ufunc(x))

    return function


def _define_partial(name: str, ufunc: Unary, is_outside: Unary) -> None:
    implements(f"math.{name}")(_partial(name, ufunc, is_outside))


_define("asinh", np.arcsinh)
_define("atan", np.arctan)
_define("cbrt", np.cbrt)
_define("degrees", np.degrees)
_define("fabs", np.fabs)
_define("radians", np.radians)
_define("tanh", np.tanh)
_define("isfinite", np.isfinite, bool)
_define("isinf", np.isinf, bool)
_define("isnan", np.isnan, bool)
_define_growing("cosh", np.cosh)
_define_growing("exp", np.exp)
_define_growing("exp2", np.exp2)
_define_growing("expm1", np.expm1)
_define_growing("sinh", np.sinh)
_define_partial("acos", np.arccos, lambda x: abs(x) > 1)
_define_partial("acosh", np.arccosh, lambda x: x < 1)
_define_partial("asin", np.arcsin, lambda x: abs(x) > 1)
_define_partial("atanh", np.arctanh, lambda x: abs(x) >= 1)
_define_partial("cos", np.cos, np.isinf)
_define_partial("log10", np.log10, lambda x: x <= 0)
_define_partial("log1p", np.log1p, lambda x: x <= -1)
_define_partial("log2", np.log2, lambda x: x <= 0)
_define_partial("sin", np.sin, np.isinf)
_define_partial("sqrt", np.sqrt, lambda x: x < 0)
_define_partial("tan", np.tan, np.isinf)
_natural_log = _partial("log", np.log, lambda x: x <= 0)


@implements("math.log")
def log(x: Scalar, base: Scalar = None, /) -> Scalar:
    return _natural_log(x) if base is None else _natural_log(x) / _natural_log(base)


@implements("math.pow")
def power(x: Scalar, y: Scalar, /) -> float:
    x, y = float(x), float(y)
    result = float(np.float64(x) ** np.float64(y))
    if not np.isfinite(result) and np.isfinite(x) and np.isfinite(y):
        if x == 0 or np.isnan(result):
            raise ValueError(DOMAIN_ERROR)
        raise OverflowError(RANGE_ERROR)
    return result


@implements("math.atan2")
def atan2(y: Scalar, x: Scalar, /) -> float:
    return float(np.arctan2(float(y), float(x)))


@implements("math.copysign")
def copysign(x: Scalar, y: Scalar, /) -> float:
    return float(np.copysign(float(x), float(y)))


@implements("math.fmod")
def fmod(x: Scalar, y: Scalar, /) -> float:
    x, y = float(x), float(y)
    result = float(np.fmod(x, y))
    if np.isnan(result) and not (np.isnan(x) or np.isnan(y)):
        raise ValueError(DOMAIN_ERROR)
    return result


@implements("math.remainder")
def remainder(x: Scalar, y: Scalar, /) -> float:
    """The distance to the nearest multiple of `y`; of two, the even one."""
    sign = copysign(1.0, x)
    size, step = sign * float(x), abs(float(y))
    rest = fmod(size, 2.0 * step)
    odd = rest >= step
    below = rest - step if odd else rest
    above = step - below
    nearest = -above if above < below or (above == below and odd) else below
    return sign * nearest


@implements("math.modf")
def modf(x: Scalar, /) -> tuple[float, float]:
    fraction, whole = np.modf(float(x))
    return float(fraction), float(whole)


@implements("math.frexp")
def frexp(x: Scalar, /) -> tuple[float, int]:
    fraction, exponent = np.frexp(float(x))
    return float(fraction), int(exponent)


@implements("math.ldexp")
def ldexp(x: Scalar, i: Scalar, /) -> float:
    if not isinstance(i, int):
        raise TypeError("Expected an int as second argument to ldexp.")
    return unless_overflow(np.ldexp(float(x), np.int64(i)), float(x))


@implements("math.ulp")
def ulp(x: Scalar, /) -> float:
    size = abs(float(x))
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
    a, b, rel_tol, abs_tol = float(a), float(b), float(rel_tol), float(abs_tol)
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
