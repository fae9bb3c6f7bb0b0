"""Ufunc loops for integers of every width. As in NumPy, they wrap round, and `n / 0` is 0."""

import numpy as np

from loopwise.library.intrinsics import Scalar
from loopwise.library.registry import elementwise, loop


@elementwise("numpy.fmod", kinds="iu")
def fmod(a: Scalar, b: Scalar) -> Scalar:
    rest = a % b
    return rest - b if rest != 0 and (a < 0) != (b < 0) else rest


@elementwise("numpy.power", kinds="iu")
def power(base: Scalar, exponent: Scalar) -> Scalar:
    """By repeated squaring. The front end has already raised for a negative exponent."""
    result = base.dtype.type(1)
    while exponent > 0:
        if exponent & 1:
            result *= base
        base, exponent = base * base, exponent >> 1
    return result


@elementwise("numpy.gcd", kinds="iu")
def gcd(a: Scalar, b: Scalar) -> Scalar:
    while b != 0:
        a, b = b, a % b
    return abs(a)


@elementwise("numpy.bitwise_count", kinds="u")
def count_ones(n: Scalar) -> Scalar:
    """Add neighbouring fields of 1, 2, 4, ... bits, all in one word."""
    count = np.uint64(n)
    for width in (1, 2, 4, 8, 16, 32):
        fields = np.uint64((2**64 - 1) // (2**width + 1))
        count = (count & fields) + ((count >> width) & fields)
    return count


loop("numpy.divmod", lambda a, b: (a // b, a % b), "iu")
loop("numpy.reciprocal", lambda n: n if abs(n) == 1 else n.dtype.type(0), "iu")
loop("numpy.lcm", lambda a, b: abs(a // gcd(a, b)) * abs(b), "iu")
loop("numpy.bitwise_count", lambda n: count_ones(np.uint64(abs(np.int64(n)))), "i")
