"""Circular functions, by `x = n pi/2 + r` with `|r| <= pi/4`.

Up to 2**40, `r` comes from subtracting three parts of `pi/2` (Cody and Waite 1980). Beyond that,
`x` is multiplied by just those bits of `2/pi` that matter modulo 4 (Payne and Hanek 1983). No float
is nearer than 2**-61 to a multiple of `pi/2`, which sets the precision that both need.
"""

import math
import operator

import numpy as np

from loopwise.library.elementary.coefficients import COS, HALF_PI, SIN, TWO_OVER_PI_WORDS
from loopwise.library.elementary.floating import polynomial
from loopwise.library.elementary.pairs import product_pair, sum_pair
from loopwise.library.intrinsics import Scalar, fma, from_bits, to_bits
from loopwise.library.registry import elementwise, loop

_ROUNDER = 1.5 * 2.0**52
_PARTS = HALF_PI[0], HALF_PI[1] - math.ulp(HALF_PI[1]), HALF_PI[2] + math.ulp(HALF_PI[1])
"""Of `pi/2`. All are positive, so that subtracting none of each keeps the sign of a zero."""
_HUGE = 2.0**40
_SIGN = -(2**63)
_WORDS = np.array(TWO_OVER_PI_WORDS)
_DIGIT_BITS = 28
_DIGIT_MASK = 2**_DIGIT_BITS - 1
_DIGITS = 7


def _reduce(x: Scalar) -> tuple[Scalar, Scalar]:
    """`n` and `r` such that `x = n pi/2 + r`. Only two bits of `n` are meaningful.

    The first step is exact, and the last changes only a tiny `r`, so `r` is rounded about once.
    """
    rounded = fma(x, 1 / HALF_PI[0], _ROUNDER)
    n, r = rounded - _ROUNDER, x
    for part in _PARTS:
        r = fma(n, -part, r)
    return to_bits(rounded), r


def _digit(position: Scalar) -> Scalar:
    """The lowest digit of `floor(2**position * 2/pi)`."""
    word = _WORDS[np.maximum((position + 31) >> 5, 0)]
    return (word >> (-position & 31)) & _DIGIT_MASK


@elementwise()
def _reduce_huge(x: Scalar) -> tuple[Scalar, Scalar]:
    """`_reduce` by long multiplication of the two digits of the significand with `2/pi`.

    The product's digits are signed, so its fraction comes out between -1/2 and 1/2.
    """
    bits = to_bits(x)
    exponent = ((bits >> 52) & 0x7FF) - 1075
    significand = (bits & (2**52 - 1)) | 2**52
    significand = -significand if x < 0 else significand
    lower, upper = significand & _DIGIT_MASK, significand >> _DIGIT_BITS
    carry = np.int64(0)
    high = low = x - x  # Zero, or NaN for an infinity.
    for place in range(_DIGITS, 0, -1):
        digit = _digit(exponent + place * _DIGIT_BITS)
        column = lower * digit + carry
        overflow = (column + 2 ** (_DIGIT_BITS - 1)) >> _DIGIT_BITS
        carry = upper * digit + overflow
        high, error = sum_pair(np.float64(column - (overflow << _DIGIT_BITS)), high)
        high, low = high * 2.0**-_DIGIT_BITS, (low + error) * 2.0**-_DIGIT_BITS
    r, r_low = product_pair(high, HALF_PI[0])
    r += fma(low, HALF_PI[0], fma(high, HALF_PI[1], r_low))
    return lower * _digit(exponent) + carry, r


@elementwise()
def sincos(x: Scalar) -> tuple[Scalar, Scalar]:
    n, r = _reduce(x)
    if abs(x) > _HUGE:
        n, r = _reduce_huge(x)
    z = r * r
    sine = fma(-fma(z, r, 0.0), polynomial(z, SIN), r)  # With the 0.0, -0.0 stays negative.
    cosine = polynomial(z, (*COS, -0.5, 1.0))
    quarter_turn, half_turn = n << 63, (n << 62) & _SIGN
    sine, cosine = (cosine, sine) if quarter_turn < 0 else (sine, cosine)
    sine = from_bits(to_bits(sine) ^ half_turn)
    return sine, from_bits(to_bits(cosine) ^ half_turn ^ quarter_turn)


loop("numpy.sin", lambda x: sincos(x)[0])
loop("numpy.cos", lambda x: sincos(x)[1])
loop("numpy.tan", lambda x: operator.truediv(*sincos(x)))
