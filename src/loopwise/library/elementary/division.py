"""Remainders and floor division of floats, bit for bit as NumPy gives them.

A remainder is always representable. While the quotient is below 2**52, one fused multiply-add
finds it. Larger quotients take long division, 50 bits at a time.
"""

import numpy as np

from loopwise.library.elementary.float_parts import frexp, ldexp
from loopwise.library.elementary.floating import INF, NAN
from loopwise.library.intrinsics import Scalar, fma
from loopwise.library.registry import elementwise, loop


def _short_remainder(size: Scalar, divisor: Scalar) -> Scalar:
    rest = fma(-np.trunc(size / divisor), divisor, size)
    return rest + divisor if rest < 0 else rest  # The quotient may have rounded up to an integer.


def _long_remainder(size: Scalar, divisor: Scalar) -> Scalar:
    rest = size if size < INF and divisor > 0 else NAN
    fraction, exponent = frexp(divisor)
    while rest >= divisor:
        rest = _short_remainder(rest, ldexp(fraction, np.maximum(frexp(rest)[1] - 50, exponent)))
    return rest


@elementwise("numpy.fmod")
def fmod(a: Scalar, b: Scalar) -> Scalar:
    size, divisor = abs(a), abs(b)
    rest = _short_remainder(size, divisor)
    if not (size < divisor * 2.0**52) & (divisor < INF):
        rest = _long_remainder(size, divisor)
    return np.copysign(rest, a)


@elementwise("numpy.divmod", kinds="fs")
def floor_divmod(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    rest = np.fmod(a, b)
    quotient = (a - rest) / b
    if rest != 0 and (rest < 0) != (b < 0):
        quotient, rest = quotient - 1.0, rest + b
    whole = np.floor(quotient)
    whole = whole + 1.0 if quotient - whole > 0.5 else whole
    return a / b if b == 0 else np.copysign(whole, a / b), np.copysign(rest, b)


loop("numpy.floor_divide", lambda a, b: floor_divmod(a, b)[0], "fs")
loop("numpy.remainder", lambda a, b: floor_divmod(a, b)[1], "fs")
loop("numpy.reciprocal", lambda x: 1.0 / x, "fs")
