"""Ufuncs that classify a number, take it apart or step to its neighbour. All are exact."""

import numpy as np

from loopwise.library.elementary.floating import DOUBLE, INF
from loopwise.library.intrinsics import Scalar, from_bits, to_bits
from loopwise.library.registry import elementwise

_EXPONENT_FIELD = 0x7FF << 52


@elementwise("numpy.isnan", kinds="fs")
def isnan(x: Scalar) -> Scalar:
    return x != x


@elementwise("numpy.isinf", kinds="fs")
def isinf(x: Scalar) -> Scalar:
    return abs(x) == np.inf


@elementwise("numpy.isfinite", kinds="fs")
def isfinite(x: Scalar) -> Scalar:
    return abs(x) < np.inf


@elementwise("numpy.isnan", "numpy.isinf", kinds="biu")
def never(x: Scalar) -> Scalar:
    return np.False_


@elementwise("numpy.isfinite", kinds="biu")
def always(x: Scalar) -> Scalar:
    return np.True_


@elementwise("numpy.conjugate", kinds="fsiu")
def conjugate(x: Scalar) -> Scalar:
    return x


@elementwise("numpy.signbit", kinds="fs")
def signbit(x: Scalar) -> Scalar:
    return to_bits(x) < 0


@elementwise("numpy.sign", kinds="fsiu")
def sign(x: Scalar) -> Scalar:
    number = x.dtype.type
    return x if x != x else number(x > 0) - number(x < 0)


@elementwise("numpy.heaviside", kinds="fs")
def heaviside(x: Scalar, at_zero: Scalar) -> Scalar:
    step = x if x != x else x.dtype.type(x > 0)
    return at_zero if x == 0 else step


@elementwise("numpy.fmax", kinds="fsbiu")
def fmax(a: Scalar, b: Scalar) -> Scalar:
    return a if a >= b or b != b else b


@elementwise("numpy.fmin", kinds="fsbiu")
def fmin(a: Scalar, b: Scalar) -> Scalar:
    return a if a <= b or b != b else b


@elementwise("numpy.modf", kinds="fs")
def modf(x: Scalar) -> tuple[Scalar, Scalar]:
    whole = np.trunc(x)
    return np.copysign(x.dtype.type(0) if x == whole else x - whole, x), whole


@elementwise("numpy.frexp")
def frexp(x: Scalar) -> tuple[Scalar, Scalar]:
    if not 0 < abs(x) < INF:
        return x, np.int64(0)
    subnormal = abs(x) < DOUBLE.tiny
    bits = to_bits(x * 2.0**52 if subnormal else x)
    exponent = ((bits & _EXPONENT_FIELD) >> 52) - 1022
    fraction = from_bits((bits & ~_EXPONENT_FIELD) | (1022 << 52))
    return fraction, exponent - 52 if subnormal else exponent


@elementwise("numpy.ldexp")
def ldexp(x: Scalar, n: Scalar) -> Scalar:
    """Two factors reach any exponent, and only the second product can round."""
    fraction, exponent = frexp(x)
    exponent += np.minimum(np.maximum(n, -4000), 4000)
    exponent = np.minimum(np.maximum(exponent, -2000), 2000) + 2 * DOUBLE.bias
    half = exponent >> 1
    return fraction * from_bits(half << 52) * from_bits((exponent - half) << 52)


@elementwise("numpy.nextafter", kinds="fs")
def nextafter(x: Scalar, toward: Scalar) -> Scalar:
    if x == toward:
        return toward
    if x != x or toward != toward:
        return x + toward
    bits = to_bits(np.copysign(x, toward) if x == 0 else x)
    return from_bits(bits + 1 if (toward > x) == (bits >= 0) else bits - 1)


@elementwise("numpy.spacing", kinds="fs")
def spacing(x: Scalar) -> Scalar:
    gap = from_bits(to_bits(abs(x)) + 1) - abs(x)
    return -gap if x < 0 else gap
