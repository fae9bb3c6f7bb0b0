"""Logarithms, by `x = 2**k (1 + f)` with `1 + f` between `sqrt(1/2)` and `sqrt(2)`.

Then `log(1 + f) = 2 atanh(s)` with `s = f / (2 + f)`, a short odd series. The leading terms
`k log(2) + f` are kept as a pair, so a change of base is exact at the powers of that base.
"""

import operator
from collections.abc import Callable

import numpy as np

from loopwise.library.elementary.coefficients import LOG2_E, LOG10_E, LOG_EXTENDED, TWELFTH
from loopwise.library.elementary.floating import DOUBLE, SINGLE, Format, polynomial
from loopwise.library.elementary.pairs import fma_pair, product_pair
from loopwise.library.intrinsics import Scalar, fma, from_bits, to_bits
from loopwise.library.registry import elementwise, loop


def _split(x: Scalar, form: Format) -> tuple[Scalar, Scalar]:
    """`k` and `f`, both as floats, for a positive normal `x`."""
    width = form.fraction_bits
    bits = to_bits(x) + ((form.bias << width) - form.sqrt_half_bits)
    exponent = (bits >> width) & (4 * form.bias + 3)  # With the mask this is a logical shift.
    k = from_bits(exponent | ((form.bias + width) << width)) - (2.0**width + form.bias)
    return k, from_bits((bits & ((1 << width) - 1)) + form.sqrt_half_bits) - 1.0


def _split_subnormal(x: Scalar, form: Format) -> tuple[Scalar, Scalar]:
    k, f = _split(x * 2.0**form.fraction_bits, form)
    return k - form.fraction_bits, f


def _leading_terms(k: Scalar, f: Scalar, form: Format) -> tuple[Scalar, Scalar]:
    """`k log(2) + f` as a pair."""
    high = fma(k, form.ln2[0], f)
    return high, fma(k, form.ln2[1], fma(k, form.ln2[0], -high) + f)


def _series(k: Scalar, f: Scalar, form: Format) -> tuple[Scalar, Scalar]:
    high, low = _leading_terms(k, f, form)
    s = f / (2.0 + f)
    z = s * s
    return high, fma(s, fma(z, polynomial(z, form.log_polynomial), -f), low)


def _log(x: Scalar, form: Format, finish: Callable[[Scalar, Scalar], Scalar]) -> Scalar:
    """`finish(high, low)`, where `log(x) = high + low` and `low` is under a quarter of `high`."""
    result = finish(*_series(*_split(x, form), form))
    if not (x >= form.tiny) & (x < np.inf):
        subnormal = finish(*_series(*_split_subnormal(x, form), form))
        limit = (x - 1.0) * np.inf if x >= 0 else x * np.nan
        result = subnormal if 0 < x < np.inf else limit
    return result


def _times(factor: tuple[float, float]) -> Callable[[Scalar, Scalar], Scalar]:
    return lambda high, low: fma(high, factor[0], fma(low, factor[0], high * factor[1]))


loop("numpy.log", lambda x: _log(x, DOUBLE, operator.add))
loop("numpy.log", lambda x: _log(x, SINGLE, operator.add), "s")
loop("numpy.log2", lambda x: _log(x, DOUBLE, _times(LOG2_E)))
loop("numpy.log10", lambda x: _log(x, DOUBLE, _times(LOG10_E)))


@elementwise("numpy.log1p")
def log1p(x: Scalar) -> Scalar:
    rounded = 1.0 + x
    correction = (x - (rounded - 1.0)) / rounded
    result = _log(rounded, DOUBLE, lambda high, low: high + (low + correction))
    return np.copysign(result, x)


def log_pair(x: Scalar) -> tuple[Scalar, Scalar]:
    """`log(x)` as a pair, to about 64 bits, for a positive finite `x`.

    With `u = 2 s`, the series is `u + u**3 (1/12 + ...)`, and both terms are formed as pairs.
    """
    k, f = _split(x, DOUBLE) if x >= DOUBLE.tiny else _split_subnormal(x, DOUBLE)
    half = 0.5 * f
    inverse = 1.0 / (1.0 + half)
    u = f * inverse
    u_low = fma(-u, half, f - u) * inverse
    z, z_low = product_pair(u, u)
    cube, cube_low = product_pair(z, u)
    factor, factor_low = fma_pair(z, polynomial(z, LOG_EXTENDED), TWELFTH[0])
    leading, leading_low = _leading_terms(k, u, DOUBLE)
    high, low = fma_pair(cube, factor, leading)
    low = fma(cube, factor_low + fma(z_low, LOG_EXTENDED[-1], TWELFTH[1]), low + leading_low)
    low = fma(fma(z_low, u, cube_low), factor, low)
    slope = polynomial(z, (1 / 16, 1 / 4, 1.0))
    return high, fma(u_low, slope, low)


def _log_add(a: Scalar, b: Scalar, unit: float, power: Callable[[Scalar], Scalar]) -> Scalar:
    """`log(power(a) + power(b))` in the base of `power`, whose natural logarithm is `1 / unit`."""
    gap = np.float64(0.0) if a == b else -abs(a - b)  # Equal infinities have no difference.
    return np.maximum(a, b) + unit * np.log1p(power(gap))


loop("numpy.logaddexp", lambda a, b: _log_add(a, b, 1.0, np.exp))
loop("numpy.logaddexp2", lambda a, b: _log_add(a, b, LOG2_E[0], np.exp2))
