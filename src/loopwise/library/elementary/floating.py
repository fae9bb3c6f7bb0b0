"""What the elementary functions share: the two float formats, and exact steps within them.

The fast paths use only what every SIMD unit has. So a float becomes an integer by adding a constant
that pushes its fraction out of the significand, and nothing multiplies 64-bit integers, shifts
them arithmetically or reads a table. A "pair" is an unevaluated sum `high + low`.
"""

from typing import NamedTuple

import numpy as np

from loopwise.library.elementary import coefficients
from loopwise.library.intrinsics import Scalar, fma, from_bits, to_bits

INF = np.float64(np.inf)
NAN = np.float64(np.nan)


class Format(NamedTuple):
    """The constants that let one algorithm serve both float64 and float32."""

    fraction_bits: int
    bias: int
    tiny: float
    """The smallest normal number."""
    rounder: float
    """Adding this rounds to an integer, and leaves that integer plus `bias` in the low bits."""
    exp_limit: float
    """Up to this magnitude, `exp` gives a normal number."""
    sqrt_half_bits: int
    ln2: tuple[float, float]
    exp_polynomial: tuple[float, ...]
    log_polynomial: tuple[float, ...]


DOUBLE = Format(
    fraction_bits=52,
    bias=1023,
    tiny=2.0**-1022,
    rounder=1.5 * 2.0**52 + 1023,
    exp_limit=708.0,
    sqrt_half_bits=int(to_bits(np.sqrt(np.float64(0.5)))),
    ln2=coefficients.LN2,
    exp_polynomial=coefficients.EXP,
    log_polynomial=coefficients.LOG,
)
SINGLE = Format(
    fraction_bits=23,
    bias=127,
    tiny=2.0**-126,
    rounder=1.5 * 2.0**23 + 127,
    exp_limit=87.0,
    sqrt_half_bits=int(to_bits(np.sqrt(np.float32(0.5)))),
    ln2=coefficients.LN2_SINGLE,
    exp_polynomial=coefficients.EXP_SINGLE,
    log_polynomial=coefficients.LOG_SINGLE,
)


def polynomial(x: Scalar, terms: tuple[float, ...]) -> Scalar:
    """Horner's rule, from the highest power down."""
    total = fma(x, terms[0], terms[1])
    for term in terms[2:]:
        total = fma(total, x, term)
    return total


def product_pair(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    """`a * b` as a pair."""
    high = a * b
    return high, fma(a, b, -high)


def fma_pair(a: Scalar, b: Scalar, c: Scalar) -> tuple[Scalar, Scalar]:
    """`a * b + c` as a pair, where `c` is the larger term."""
    high = fma(a, b, c)
    return high, fma(a, b, c - high)


def sum_pair(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    """`a + b` as a pair, where `a` is zero or the larger term (Dekker 1971)."""
    high = a + b
    return high, (a - high) + b


def power_of_two(rounded: Scalar, form: Format) -> Scalar:
    """The normal number `2**n`, given `rounded = n + form.rounder`."""
    return from_bits(to_bits(rounded) << form.fraction_bits)
