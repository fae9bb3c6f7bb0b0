"""The derivatives of the special functions, in the form that `library/slopes.py` describes.

The slopes of the incomplete gamma and beta functions in their parameters come from differentiating
a series or a continued fraction term by term. They are NaN for parameters beyond about 1e8.
"""

import math

import numpy as np

from loopwise.library.elementary.floating import DOUBLE, polynomial
from loopwise.library.intrinsics import Scalar
from loopwise.library.registry import SLOPES
from loopwise.library.special import coefficients as fitted
from loopwise.library.special.bessel import I_LARGE, I_SMALL, i0e, i1, i1e, j0, j1
from loopwise.library.special.erf import SQRT_HALF, erfcx, ndtr
from loopwise.library.special.gamma import (
    LARGE,
    SQRT_TAU,
    beta,
    betaln,
    digamma,
    gamma,
    is_even,
    is_pole,
    rgamma,
    trigamma,
)
from loopwise.library.special.incomplete import betainc, poisson_term
from loopwise.library.special.logistic import expit

ERF_AT_ZERO = 2 / math.sqrt(math.pi)
"""The slope of `erf` there."""

MOST_TERMS = 100_000

EXPREL_SERIES = tuple((k + 1) / math.factorial(k + 2) for k in range(20, -1, -1))
I_LARGE_SLOPES = tuple(
    tuple((k + 0.5 - len(terms)) * term for k, term in enumerate(terms)) for terms in I_LARGE
)


# Error functions


def _erfcx(x: Scalar, y: Scalar) -> Scalar:
    """For large `x` the difference cancels, and leaves the tail of Laplace's continued fraction."""
    if not x > 5:
        return 2 * x * y - ERF_AT_ZERO
    tail = np.float64(0)
    for k in range(24, 0, -1):
        tail = 0.5 * k / (x + tail)
    return -2 * tail * y


def _normal_density(x: Scalar) -> Scalar:
    return np.exp(-0.5 * x * x) / SQRT_TAU


def _log_ndtr(x: Scalar, y: Scalar) -> Scalar:
    return 2 / SQRT_TAU / erfcx(-x * SQRT_HALF) if x < 0 else _normal_density(x) / ndtr(x)


# Gamma and beta functions


def _rgamma(x: Scalar, y: Scalar) -> Scalar:
    """By reflection, which stays finite at the poles of `gamma`."""
    if x >= 0.5:
        return 0.0 if y == 0 else -y * digamma(x)
    nearest = np.rint(x)
    sign = 1.0 if is_even(nearest) else -1.0
    return sign * np.cos(np.pi * (x - nearest)) * gamma(1 - x) - y * digamma(1 - x)


def _digamma_remainder(x: Scalar) -> Scalar:
    """`log(x) - 1 / (2 x) - digamma(x)`, for `x >= LARGE`."""
    square = 1 / (x * x)
    return square * polynomial(square, fitted.DIGAMMA_LARGE)


def _betaln(a: Scalar, b: Scalar) -> Scalar:
    """The slope in `a`. For large `a`, the leading terms cancel on paper."""
    total = a + b
    if a < LARGE or total < LARGE:
        return digamma(a) - digamma(total)
    remainders = _digamma_remainder(total) - _digamma_remainder(a)
    return remainders - 0.5 * (b / total) / a - np.log1p(b / a)


def _beta(a: Scalar, b: Scalar, y: Scalar) -> Scalar:
    """The slope in `a`."""
    if is_pole(a + b):
        return gamma(a) * gamma(b) * _rgamma(a + b, rgamma(a + b)) + y * digamma(a)
    return y * _betaln(a, b)


def _gamma_density(a: Scalar, x: Scalar, lower: Scalar, upper: Scalar) -> tuple[Scalar, Scalar]:
    if np.isnan(lower) or np.isinf(a) or np.isinf(x):
        density = 0.0 * lower
    elif a >= LARGE and x > 0:
        density = poisson_term(a, x) * (a / x)
    else:
        density = np.power(np.minimum(x, 2000.0), a - 1) * np.exp(-x) * rgamma(a)
    return density, -density


def _log_lower_series(a: Scalar, x: Scalar) -> Scalar:
    """The slope in `a` of the logarithm of the sum of `x**k / ((a + 1) ... (a + k))`."""
    total = term = np.float64(1)
    slope = harmonic = np.float64(0)
    for k in range(1, MOST_TERMS):
        term, harmonic = term * x / (a + k), harmonic + 1 / (a + k)
        total, slope = total + term, slope - term * harmonic
        if not term > 2.0**-60 * total:
            return slope / total
    return np.float64(np.nan)


def _log_upper_fraction(a: Scalar, x: Scalar) -> Scalar:
    """The slope in `a` of the logarithm of Legendre's continued fraction, for `x >= a + 1`."""
    k = np.rint(np.minimum(20 + 100 / x + 12 * np.cbrt(a), MOST_TERMS))
    tail = slope = np.float64(0 if k < MOST_TERMS else np.nan)
    while k > 0:
        inverse = 1 / (x - a + 2 * k + 1 + tail)
        tail = k * (a - k) * inverse
        slope = (k + tail * (1 - slope)) * inverse
        k -= 1
    return (1 - slope) / (x - a + 1 + tail)


def _gamma_in_shape(a: Scalar, x: Scalar, lower: Scalar, upper: Scalar) -> tuple[Scalar, Scalar]:
    if not (a >= 0 and lower > 0 and x < np.inf):
        slope = 0.0 * lower
    elif x < a + 1:
        slope = lower * (np.log(x) - digamma(a + 1) + _log_lower_series(a, x))
    else:
        slope = -upper * (np.log(x) - digamma(a) + _log_upper_fraction(a, x))
    return slope, -slope


def _beta_density(a: Scalar, b: Scalar, x: Scalar, y: Scalar) -> Scalar:
    if np.isnan(y) or np.isinf(a + b):
        return 0.0 * y
    if x == 0 or x == 1:
        ends = np.power(x, a - 1) * np.power(1 - x, b - 1)
        return ends / np.maximum(beta(a, b), DOUBLE.tiny)
    return np.exp((a - 1) * np.log(x) + (b - 1) * np.log1p(-x) - betaln(a, b))


def _log_beta_fraction(a: Scalar, b: Scalar, x: Scalar, da: Scalar, db: Scalar) -> Scalar:
    """The slope along `(da, db)` of the logarithm of the continued fraction in `betainc`.

    For a whole `b` the fraction ends early but its slope does not. So this sums a generous number
    of terms from the far end, and does not test for convergence.
    """
    m = np.rint(np.minimum(100 + 3 * np.sqrt(a + b), MOST_TERMS))
    tail = slope = np.float64(0 if m < MOST_TERMS else np.nan)
    while m >= 0:
        middle, after = a + 2 * m, a + 2 * m + 1
        even_per_b = (m + 1) * x / (after * (after + 1))
        even = (b - m - 1) * even_per_b
        even_slope = db * even_per_b - da * even * (1 / after + 1 / (after + 1))
        odd = -(a + m) * (a + b + m) * x / (middle * after)
        odd_slope = odd * (da * (1 / (a + m) - 1 / middle - 1 / after) + (da + db) / (a + b + m))
        for numerator, numerator_slope in ((even, even_slope), (odd, odd_slope)):
            inverse = 1 / (1 + tail)
            tail = numerator * inverse
            slope = (numerator_slope - tail * slope) * inverse
        m -= 1
    return -slope / (1 + tail)


def _betainc_in_shape(a: Scalar, b: Scalar, x: Scalar, y: Scalar, da: float, db: float) -> Scalar:
    """The slope along `(da, db)`, from that of the logarithm of the smaller tail."""
    if x == 0 or x == 1 or np.isnan(y) or np.isinf(a + b):
        return 0.0 * y
    log, log_complement = np.log(x), np.log1p(-x)
    if x * (a + b + 2) > a + 1:
        a, b, x, da, db, log, log_complement = b, a, 1 - x, db, da, log_complement, log
        y = -betainc(a, b, x)
    front = da * (log - _betaln(a, b) - 1 / a) + db * (log_complement - _betaln(b, a))
    return y * (front + _log_beta_fraction(a, b, x, da, db))


# Bessel functions


def _first_order_over_x(signed_square: Scalar) -> Scalar:
    """`i1(x) / x` given `x**2`, or `j1(x) / x` given `-x**2`, for `|x| < 1`."""
    return 0.5 * polynomial(0.25 * signed_square, I_SMALL[1][-12:])


def _scaled_i1(x: Scalar) -> Scalar:
    """The slope of `i1`, times `exp(-|x|)`."""
    return i0e(x) - (_first_order_over_x(x * x) * np.exp(-abs(x)) if abs(x) < 1 else i1e(x) / x)


def _i1(x: Scalar, y: Scalar) -> Scalar:
    if abs(x) < 1:
        return polynomial(0.25 * x * x, I_SMALL[0][-12:]) - _first_order_over_x(x * x)
    return _scaled_i1(x) * np.exp(abs(x))


def _scaled_bessel(order: int, x: Scalar, y: Scalar) -> Scalar:
    """The slope of `i0e` or `i1e`. For large `x` the difference would cancel."""
    size = abs(x)
    if size < 16:
        return (_scaled_i1(x) if order else i1e(x)) - np.sign(x) * y
    slope = polynomial(1 / size, I_LARGE_SLOPES[order]) / size / np.sqrt(size)
    return slope if order else np.sign(x) * slope


# Logistic and entropy functions


def _exprel(x: Scalar, y: Scalar) -> Scalar:
    if abs(x) < 1:
        return polynomial(x, EXPREL_SERIES)
    return (np.exp(x) - y) / x if x < 0 else y * (1 - 1 / x) + 1 / x


def _ratio(x: Scalar, y: Scalar) -> Scalar:
    return 0.0 if x == 0 and y == 0 else x / y


SLOPES |= {
    "scipy.special.erf": (lambda x, y: ERF_AT_ZERO * np.exp(-x * x),),
    "scipy.special.erfc": (lambda x, y: -ERF_AT_ZERO * np.exp(-x * x),),
    "loopwise.library.special.erf._accurate_erfc": (lambda x, y: -ERF_AT_ZERO * np.exp(-x * x),),
    "scipy.special.erfcx": (_erfcx,),
    "scipy.special.ndtr": (lambda x, y: _normal_density(x),),
    "scipy.special.log_ndtr": (_log_ndtr,),
    "scipy.special.erfinv": (lambda x, y: np.exp(y * y) / ERF_AT_ZERO,),
    "scipy.special.erfcinv": (lambda x, y: np.exp(y * y) / -ERF_AT_ZERO,),
    "scipy.special.ndtri": (lambda x, y: SQRT_TAU * np.exp(0.5 * y * y),),
    "scipy.special.gamma": (lambda x, y: y * digamma(x),),
    "scipy.special.rgamma": (_rgamma,),
    "scipy.special.gammaln": (lambda x, y: digamma(x),),
    "scipy.special.digamma": (lambda x, y: trigamma(x),),
    "scipy.special.beta": (_beta, lambda a, b, y: _beta(b, a, y)),
    "scipy.special.betaln": (lambda a, b, y: _betaln(a, b), lambda a, b, y: _betaln(b, a)),
    "loopwise.library.special.incomplete._incomplete_gamma": (_gamma_in_shape, _gamma_density),
    "scipy.special.betainc": (
        lambda a, b, x, y: _betainc_in_shape(a, b, x, y, 1.0, 0.0),
        lambda a, b, x, y: _betainc_in_shape(a, b, x, y, 0.0, 1.0),
        _beta_density,
    ),
    "scipy.special.i0": (lambda x, y: i1(x),),
    "scipy.special.i1": (_i1,),
    "scipy.special.i0e": (lambda x, y: _scaled_bessel(0, x, y),),
    "scipy.special.i1e": (lambda x, y: _scaled_bessel(1, x, y),),
    "scipy.special.j0": (lambda x, y: -j1(x),),
    "scipy.special.j1": (
        lambda x, y: j0(x) - (_first_order_over_x(-x * x) if abs(x) < 1 else y / x),
    ),
    "scipy.special.expit": (lambda x, y: y * expit(-x),),
    "scipy.special.log_expit": (lambda x, y: expit(-x),),
    "scipy.special.logit": (lambda p, y: 1 / (p * (1 - p)),),
    "scipy.special.exprel": (_exprel,),
    "scipy.special.xlogy": (lambda a, b, y: np.log(b), lambda a, b, y: _ratio(a, b)),
    "scipy.special.xlog1py": (lambda a, b, y: np.log1p(b), lambda a, b, y: _ratio(a, 1 + b)),
    "scipy.special.entr": (lambda x, y: -1 - np.log(x),),
    "scipy.special.rel_entr": (
        lambda a, b, y: 1 + (np.log(a) - np.log(b)),
        lambda a, b, y: -_ratio(a, b),
    ),
}
