"""Exponentials, by `exp(x) = 2**n exp(r)` with `r = x - n log(2)` (Cody and Waite 1980).

As `|r| <= log(2) / 2`, one polynomial gives `exp(r)`. Results that overflow, or come near to
underflowing, take a slower branch.
"""

import numpy as np

from loopwise.library.elementary.coefficients import EXP_EXTENDED, LN2, LOG2_E
from loopwise.library.elementary.floating import DOUBLE, SINGLE, Format, polynomial
from loopwise.library.elementary.pairs import fma_pair, sum_pair
from loopwise.library.intrinsics import Scalar, fma, from_bits, to_bits
from loopwise.library.registry import elementwise, loop


def power_of_two(rounded: Scalar, form: Format) -> Scalar:
    """The normal number `2**n`, given `rounded = n + form.rounder`."""
    return from_bits(to_bits(rounded) << form.fraction_bits)


def remove_ln2(x: Scalar, form: Format) -> tuple[Scalar, Scalar, Scalar]:
    """`n`, `2**n` if that is normal, and exactly `x - n * form.ln2[0]`, for the nearest `n`."""
    rounded = fma(x, LOG2_E[0], form.rounder)
    n = rounded - form.rounder
    return n, power_of_two(rounded, form), fma(n, -form.ln2[0], x)


def scale_extreme(value: Scalar, n: Scalar, x: Scalar, form: Format) -> Scalar:
    """`value * 2**n`, which is about `exp(x)`, where `2**n` may be out of range."""
    first = fma(n, 0.5, form.rounder)
    second = n - (first - form.rounder) + form.rounder
    scaled = value * power_of_two(first, form) * power_of_two(second, form)
    saturated = np.maximum(x * np.inf, 0.0)
    return scaled if abs(x) < 2 * form.exp_limit else saturated


def exp_pair(x: Scalar, x_low: Scalar) -> tuple[Scalar, Scalar, Scalar, Scalar]:
    """`n, 2**n, high, low` such that `exp(x + x_low) = 2**n (high + low)` to about 58 bits."""
    n, scale, r = remove_ln2(x, DOUBLE)
    r, r_low = sum_pair(r, fma(n, -LN2[1], x_low))
    linear, linear_low = sum_pair(1.0, r)
    high, low = fma_pair(0.5 * r, r, linear)
    low = fma(r_low, high, low + linear_low)
    return n, scale, high, fma(r * r * r, polynomial(r, EXP_EXTENDED), low)


def _exp(x: Scalar, form: Format) -> Scalar:
    n, scale, r = remove_ln2(x, form)
    r = fma(n, -form.ln2[1], r)
    value = polynomial(r, (*form.exp_polynomial, 1.0, 1.0))
    result = value * scale
    if abs(x) > form.exp_limit:
        result = scale_extreme(value, n, x, form)
    return result


loop("numpy.exp", lambda x: _exp(x, DOUBLE))
loop("numpy.exp", lambda x: _exp(x, SINGLE), "s")


@elementwise("numpy.exp2")
def exp2(x: Scalar) -> Scalar:
    rounded = x + DOUBLE.rounder
    n = rounded - DOUBLE.rounder
    r = fma(x - n, LN2[0], (x - n) * LN2[1])
    value = polynomial(r, (*DOUBLE.exp_polynomial, 1.0, 1.0))
    result = value * power_of_two(rounded, DOUBLE)
    if abs(x) > DOUBLE.bias - 2:
        result = scale_extreme(value, n, x * LN2[0], DOUBLE)
    return result


@elementwise("numpy.expm1")
def expm1(x: Scalar) -> Scalar:
    n, scale, high, low = exp_pair(x, -0.0)
    result = fma(scale, low, fma(scale, high, -1.0))
    if abs(x) > DOUBLE.exp_limit:
        result = scale_extreme(high + low, n, x, DOUBLE) - 1.0
    return np.copysign(result, x)
