"""What the elementary functions share: the two float formats, and Horner's rule.

The fast paths use only what every SIMD unit has. So a float becomes an integer by adding a constant
that pushes its fraction out of the significand, and nothing multiplies 64-bit integers, shifts
them arithmetically or reads a table.
"""

import math

import numpy as np

from loopwise.library.elementary import coefficients as fitted
from loopwise.library.intrinsics import DType, Scalar, fma, to_bits

Terms = tuple[float, ...]

INF = np.float64(np.inf)
NAN = np.float64(np.nan)
EPSILON = 2.0**-52
"""From 1 to the next float64."""


class Format:
    """The constants that let one algorithm serve both float64 and float32."""

    def __init__(self, dtype: DType, ln2: Terms, exp: Terms, log: Terms) -> None:
        info = np.finfo(dtype)
        self.fraction_bits, self.bias = info.nmant, info.maxexp - 1
        self.tiny = float(info.smallest_normal)
        self.rounder = 1.5 * 2.0**self.fraction_bits + self.bias
        """Adding this rounds to an integer, and leaves that integer plus `bias` in the low bits."""
        self.exp_limit = float(math.floor(-math.log(self.tiny)))
        """Up to this magnitude, `exp` gives a normal number."""
        self.sqrt_half_bits = int(to_bits(np.sqrt(dtype(0.5))))
        self.ln2, self.exp_polynomial, self.log_polynomial = ln2, exp, log


DOUBLE = Format(np.float64, fitted.LN2, fitted.EXP, fitted.LOG)
SINGLE = Format(np.float32, fitted.LN2_SINGLE, fitted.EXP_SINGLE, fitted.LOG_SINGLE)


def polynomial(x: Scalar, terms: Terms) -> Scalar:
    """Horner's rule, from the highest power down."""
    total = fma(x, terms[0], terms[1])
    for term in terms[2:]:
        total = fma(total, x, term)
    return total
