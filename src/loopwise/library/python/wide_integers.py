"""Small results from integers that pass 64 bits on the way.

Such an integer is known by its lowest 64 bits, which wrapping arithmetic gives, and by an
*estimate*: a pair of floats, whose error is below `ERROR` times the `size` that it would have if
nothing cancelled. The estimate gives the leading bits of a quotient, and the lowest bits then give
the remainder exactly. Where the two do not suffice, a function says so, and the example fails.
"""

import math
from typing import TypeAlias

import numpy as np

from loopwise.library.elementary.pairs import product_pair, sum_pair
from loopwise.library.intrinsics import Scalar, fma, to_bits
from loopwise.library.registry import elementwise

Pair: TypeAlias = tuple[Scalar, Scalar]

ERROR = 2.0**-96
_LARGEST = 170
"""The factorial of any larger number is beyond floats."""
_FACTORIALS = [math.factorial(n) for n in range(_LARGEST + 1)]
_HIGH = np.array([*map(float, _FACTORIALS), math.inf])
_LOW = np.array([*(float(x - int(float(x))) for x in _FACTORIALS), 0.0])
_WRAPPED = np.array([*(x % 2**64 for x in _FACTORIALS), 0], np.uint64).astype(np.int64)


def _exact_sum(a: Scalar, b: Scalar) -> Pair:
    """For terms in any order of size (Knuth)."""
    high = a + b
    part = high - a
    return high, (a - (high - part)) + (b - part)


@elementwise()
def as_pair(n: Scalar) -> Pair:
    return _exact_sum(np.float64(n >> 32) * 2.0**32, np.float64(n & 0xFFFFFFFF))


@elementwise()
def multiply(a: Scalar, a_low: Scalar, b: Scalar, b_low: Scalar) -> Pair:
    high, low = product_pair(a, b)
    return sum_pair(high, fma(a, b_low, fma(a_low, b, low)))


@elementwise()
def add(a: Scalar, a_low: Scalar, b: Scalar, b_low: Scalar) -> Pair:
    high, low = _exact_sum(a, b)
    return _exact_sum(high, low + (a_low + b_low))


@elementwise()
def divide(a: Scalar, a_low: Scalar, b: Scalar, b_low: Scalar) -> Pair:
    first = a / b
    return sum_pair(first, (fma(-first, b, a) + fma(-first, b_low, a_low)) / b)


def _nearest(high: Scalar, low: Scalar) -> Scalar:
    """To a pair of size up to 2**63, which a float rounds past the largest int64."""
    half = np.rint(high / 2)
    return 2 * np.int64(half) + np.int64(np.rint((high - 2 * half) + low))


@elementwise()
def power(high: Scalar, low: Scalar, exponent: Scalar) -> Pair:
    result = np.float64(1), np.float64(0)
    while exponent > 0:
        if exponent & 1:
            result = multiply(result[0], result[1], high, low)
        high, low = multiply(high, low, high, low)
        exponent >>= 1
    return result


@elementwise()
def factorial(n: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    """Its pair, and its lowest bits."""
    k = min(max(n, 0), _LARGEST + 1)
    return _HIGH[k], _LOW[k], _WRAPPED[k]


def _odd_part(n: Scalar) -> Pair:
    """Of `n > 0`, and the exponent of the rest."""
    twos = (to_bits(np.float64(n & -n)) >> 52) - 1023
    return n >> twos, twos


@elementwise()
def binomial(n: Scalar, k: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    """Its pair, and its lowest bits. Modulo 2**64 only odd numbers divide, so twos count apart."""
    high, low = np.float64(k <= n), np.float64(0)
    above, below, twos = np.int64(k <= n), np.int64(1), np.int64(0)
    for taken in range(min(k, n - k)):
        top, bottom = n - taken, np.int64(taken) + 1
        if high < np.inf:
            high, low = multiply(high, low, *divide(*as_pair(top), *as_pair(bottom)))
        (top, more), (bottom, fewer) = _odd_part(top), _odd_part(bottom)
        above, below, twos = above * top, below * bottom, twos + more - fewer
    inverse = below  # It is right to three bits, and each step doubles those (Newton).
    for _ in range(5):
        inverse *= 2 - below * inverse
    return high if high < np.inf else np.float64(np.inf), low, (above * inverse) << twos


@elementwise()
def floor_divide(
    a: Scalar, a_low: Scalar, b: Scalar, b_low: Scalar, size: Scalar, a_bits: Scalar, b_bits: Scalar
) -> tuple[Scalar, Scalar]:
    """`a // b`, and whether that is sure. `size` is `a`'s, plus the quotient's times `b`'s."""
    high, low = divide(a, a_low, b, b_low)
    is_small = abs(high) < 2.0**63 - 2.0**11
    quotient = _nearest(high, low) if is_small else np.int64(0)
    q, q_low = as_pair(quotient)
    taken, taken_low = multiply(q, q_low, b, b_low)
    rest, error = add(a, a_low, -taken, -taken_low)[0], ERROR * size
    is_clear = abs(rest) > error
    sign = rest if is_clear else np.float64(a_bits - quotient * b_bits)
    is_sure = is_small and 4 * error < abs(b) and (is_clear or error < 2.0**61)
    return quotient - np.int64(sign != 0 and (sign < 0) != (b < 0)), is_sure


# Remainders, of a modulus below 2**63


@elementwise()
def multiply_modulo(a: Scalar, b: Scalar, modulus: Scalar) -> Scalar:
    """For `0 <= a, b < modulus`."""
    high, low = multiply(*as_pair(a), *as_pair(b))
    rest = a * b - _nearest(*divide(high, low, *as_pair(modulus))) * modulus
    return rest + modulus if rest < 0 else rest


@elementwise()
def power_modulo(base: Scalar, exponent: Scalar, modulus: Scalar) -> Scalar:
    result = np.int64(modulus > 1)
    while exponent > 0:
        if exponent & 1:
            result = multiply_modulo(result, base, modulus)
        base, exponent = multiply_modulo(base, base, modulus), exponent >> 1
    return result


@elementwise()
def factorial_modulo(n: Scalar, modulus: Scalar) -> Scalar:
    result = np.int64(n < modulus and modulus > 1)
    while n > 1 and result != 0:
        result, n = multiply_modulo(result, n, modulus), n - 1
    return result
