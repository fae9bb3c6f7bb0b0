"""Twice the precision of a float, from a *pair*: an unevaluated sum `high + low`."""

from loopwise.library.intrinsics import Scalar, fma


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
