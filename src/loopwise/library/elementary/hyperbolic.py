"""Hyperbolic functions and their inverses, arranged so that nothing cancels or overflows early."""

import numpy as np

from loopwise.library.elementary.coefficients import LN2
from loopwise.library.elementary.exponential import remove_ln2
from loopwise.library.elementary.floating import DOUBLE, NAN, SINGLE, Format, polynomial
from loopwise.library.intrinsics import Scalar, fma
from loopwise.library.registry import elementwise, loop

_HALF_EXP_TWO = float(np.exp(2.0)) / 2
_LARGE = 2.0**60
"""From here on, adding 1 to a number changes nothing that matters."""


def _tanh(x: Scalar, limit: Scalar, form: Format) -> Scalar:
    """`e / (e + 2)` with `e = expm1(2|x|)` as a pair, and one Newton step on the quotient.

    Beyond `limit` the result rounds to 1.
    """
    size = limit if abs(x) > limit else abs(x)
    n, scale, r = remove_ln2(2.0 * size, form)
    high = fma(scale, r, scale - 1.0)
    low = scale * fma(r * r, polynomial(r, form.exp_polynomial), n * -form.ln2[1])
    e = high + low
    inverse = 1.0 / (e + 2.0)
    quotient = e * inverse
    rest = 1.0 - quotient
    residual = fma(low, rest, fma(high, rest, -2.0 * quotient))
    return np.copysign(fma(residual, inverse, quotient), x)


loop("numpy.tanh", lambda x: _tanh(x, np.float64(20.0), DOUBLE))
loop("numpy.tanh", lambda x: _tanh(x, np.float32(10.0), SINGLE), "s")


def _half_exp(x: Scalar) -> Scalar:
    """`exp(x) / 2` for a large `x`, which is finite a little further than `exp(x)`."""
    return np.exp(x - 2.0) * _HALF_EXP_TWO


@elementwise("numpy.sinh")
def sinh(x: Scalar) -> Scalar:
    e = np.expm1(abs(x))
    result = 0.5 * (e + e / (e + 1.0))
    if abs(x) > DOUBLE.exp_limit:
        result = _half_exp(abs(x))
    return np.copysign(result, x)


@elementwise("numpy.cosh")
def cosh(x: Scalar) -> Scalar:
    e = np.exp(abs(x))
    result = fma(e, 0.5, 0.5 / e)
    if abs(x) > DOUBLE.exp_limit:
        result = _half_exp(abs(x))
    return result


def _log1p_or_doubled(argument: Scalar, x: Scalar) -> Scalar:
    """`log1p(argument)`, where `argument` tends to `2 x` and may have overflowed."""
    large = x > _LARGE
    return np.log1p(x if large else argument) + (LN2[0] if large else 0.0)


@elementwise("numpy.arcsinh")
def arcsinh(x: Scalar) -> Scalar:
    size = abs(x)
    argument = fma(size, size / (1.0 + np.sqrt(fma(x, x, 1.0))), size)
    return np.copysign(_log1p_or_doubled(argument, size), x)


@elementwise("numpy.arccosh")
def arccosh(x: Scalar) -> Scalar:
    argument = (x - 1.0) + np.sqrt(fma(x, x, -1.0))
    return _log1p_or_doubled(NAN if x < 1 else argument, x)


@elementwise("numpy.arctanh")
def arctanh(x: Scalar) -> Scalar:
    size = NAN if abs(x) > 1 else abs(x)
    twice = 2.0 * size
    return np.copysign(0.5 * np.log1p(fma(twice, size / (1.0 - size), twice)), x)
