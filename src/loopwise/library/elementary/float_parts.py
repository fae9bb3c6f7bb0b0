"""Ufuncs that classify a number, take it apart or step to its neighbour. All are exact."""

import numpy as np

from loopwise.library.elementary.floating import DOUBLE, INF
from loopwise.library.intrinsics import Scalar, from_bits, to_bits
from loopwise.library.registry import elementwise, loop

_EXPONENT_FIELD = 0x7FF << 52
_EXPONENT_OF_INFINITY = int(np.frexp(INF)[1])
"""And of NaN. NumPy leaves it to the C library, which on Windows gives -1."""

loop("numpy.isnan", lambda x: x != x, "fs")
loop("numpy.isinf", lambda x: abs(x) == np.inf, "fs")
loop("numpy.isfinite", lambda x: abs(x) < np.inf, "fs")
elementwise("numpy.isnan", "numpy.isinf", kinds="biu")(lambda n: np.False_)
loop("numpy.isfinite", lambda n: np.True_, "biu")
loop("numpy.conjugate", lambda x: x, "fsiu")
loop("numpy.signbit", lambda x: to_bits(x) < 0, "fs")
loop("numpy.fmax", lambda a, b: a if a >= b or b != b else b, "fsbiu")
loop("numpy.fmin", lambda a, b: a if a <= b or b != b else b, "fsbiu")


@elementwise("numpy.sign", kinds="fsiu")
def sign(x: Scalar) -> Scalar:
    number = x.dtype.type
    return x if x != x else number(x > 0) - number(x < 0)


@elementwise("numpy.heaviside", kinds="fs")
def heaviside(x: Scalar, at_zero: Scalar) -> Scalar:
    step = x if x != x else x.dtype.type(x > 0)
    return at_zero if x == 0 else step


@elementwise("numpy.modf", kinds="fs")
def modf(x: Scalar) -> tuple[Scalar, Scalar]:
    whole = np.trunc(x)
    return np.copysign(x.dtype.type(0) if x == whole else x - whole, x), whole


@elementwise("numpy.frexp")
def frexp(x: Scalar) -> tuple[Scalar, Scalar]:
    if not 0 < abs(x) < INF:
        return x, np.int64(0 if x == 0 else _EXPONENT_OF_INFINITY)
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
