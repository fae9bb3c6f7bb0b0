"""The `math` functions of many numbers: lengths, products and accurate sums."""

import sys

import numpy as np

from loopwise.library.elementary.powers import euclidean_length
from loopwise.library.intrinsics import Array, Scalar, as_float, fma
from loopwise.library.registry import implements

_LEVELS = 100
"""Each level of a sum of 2**31 terms is 22 bits below the last, and floats span 2,098 bits."""


def two_sum(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    """`a + b` and its rounding error."""
    total = a + b
    return total, (a - total) + b if abs(a) >= abs(b) else (b - total) + a


@implements("math.hypot")
def hypot(*coordinates: Scalar) -> float:
    if len(coordinates) == 2:
        return float(np.hypot(np.float64(coordinates[0]), np.float64(coordinates[1])))
    return float(euclidean_length([np.float64(x) for x in coordinates]))


@implements("math.dist")
def dist(p: Array, q: Array, /) -> float:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    return float(euclidean_length(np.asarray(p, np.float64) - np.asarray(q, np.float64)))


@implements("math.prod")
def prod(iterable: Array, /, *, start: Scalar = 1) -> Scalar:
    for factor in iterable:
        start = start * factor
    return start


@implements("math.fsum")
def fsum(seq: Array, /) -> float:
    return float(fsum_pair(seq)[0])


def fsum_pair(seq: Array) -> tuple[Scalar, Scalar]:
    """The correctly rounded sum, and what that rounding took off.

    Each level sums the rounding errors of the one above, so that nothing is ever lost.
    """
    levels = np.zeros(_LEVELS)
    depth = 1
    top = infinities = special = 0.0
    for item in seq:
        term = as_float(item)
        if not np.isfinite(term):
            special += term
            infinities += term if np.isinf(term) else 0.0
            top = 0.0
            continue
        top, error = two_sum(top, term)
        if np.isinf(top):
            raise OverflowError("intermediate overflow in fsum")
        level = 1
        while error != 0:
            levels[level], error = two_sum(levels[level], error)
            level += 1
        depth = max(depth, level)
    if np.isnan(infinities):
        raise ValueError("-inf + inf in fsum")
    levels[0] = top
    if special != 0:
        return np.float64(special), np.float64(0)
    total = _round_sum(levels, depth)
    return total, (levels[0] - total) + levels[1]


def _round_sum(parts: Array, count: int) -> Scalar:
    """The correctly rounded sum of `parts[:count]`, which are followed by zeros."""
    settled = False
    while not settled and np.isfinite(parts[0]):
        settled = True
        for k in range(count - 1, 0, -1):
            total, error = two_sum(parts[k - 1], parts[k])
            settled = settled and bool(total == parts[k - 1])
            parts[k - 1], parts[k] = total, error
    if np.isinf(parts[0]):
        raise OverflowError("intermediate overflow in fsum")
    # Now each part is at most half an ulp of the last. At exactly half, the third breaks the tie.
    beyond, error = two_sum(parts[0], 2.0 * parts[1])
    return beyond if error == 0 and np.sign(parts[1]) * np.sign(parts[2]) > 0 else parts[0]


if sys.version_info >= (3, 12):

    @implements("math.sumprod")
    def sumprod(p: Array, q: Array, /) -> Scalar:
        """As in Python, only its own floats get extra precision (Ogita, Rump and Oishi 2005)."""
        if len(p) != len(q):
            raise ValueError("Inputs are not the same length")
        total: Scalar = 0
        low: Scalar = 0
        for a, b in zip(p, q, strict=True):
            product = a * b
            if type(product) is float:
                total, error = two_sum(total, product)
                low += error + float(fma(np.float64(a), np.float64(b), -product))
            else:
                total = total + product
        return total + low if np.isfinite(low) else total
