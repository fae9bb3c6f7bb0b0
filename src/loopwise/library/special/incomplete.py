"""The regularized incomplete gamma and beta functions.

`gammainc` and `gammaincc` follow Gil, Segura and Temme (SIAM J. Sci. Comput. 34, 2012): compute the
smaller of the two by a power series, a continued fraction or, where `x` is near a large `a`,
Temme's uniform expansion. No path takes more than about a hundred steps. `betainc` is the continued
fraction of DLMF 8.17.22, whose length grows as the square root of the parameters.

A result near `exp(-k)` comes from an exponent near `-k`, so its error grows to about `k` ulp.
"""

import math

import numpy as np

from loopwise.library.elementary.floating import EPSILON, polynomial
from loopwise.library.intrinsics import Scalar
from loopwise.library.registry import elementwise, loop
from loopwise.library.special import coefficients as fitted
from loopwise.library.special.erf import erfcx
from loopwise.library.special.gamma import (
    LARGE,
    betaln,
    log_gamma_near_two,
    rgamma,
    stirling_remainder,
)

MAX_BETA_STEPS = 100_000


@elementwise()
def _deviance(a: Scalar, x: Scalar) -> Scalar:
    """`x - a - a log(x / a)`, without cancellation near `x = a`."""
    s = 0.5 * (x - a) / (0.5 * x + 0.5 * a)
    if abs(s) <= 0.55:
        return s * (x - a - s * s * polynomial(s * s, fitted.ATANH) * 2 * a)
    return x - a - a * np.log(x / a)


def poisson_term(a: Scalar, x: Scalar) -> Scalar:
    """`x**a exp(-x) / gamma(a + 1)`."""
    if a >= LARGE:
        return np.exp(-_deviance(a, x) - stirling_remainder(a)) / np.sqrt(math.tau * a)
    decay = np.exp(-0.5 * x)
    return np.power(np.minimum(x, 2000.0), a) * decay * (rgamma(a) / a) * decay


def _uniform_expansion(a: Scalar, x: Scalar) -> Scalar:
    """The lower function if `x < a`, else the upper one."""
    deviance, inverse = _deviance(a, x), 1 / a
    eta = np.copysign(np.sqrt(2 * deviance * inverse), x - a)
    series = term = previous = np.float64(0)
    for k, coefficient in enumerate(fitted.TEMME[:-1]):
        term, previous = coefficient + (len(fitted.TEMME) - k) * inverse * previous, term
        series = series * eta + term
    correction = series / (1 + previous * inverse) / np.sqrt(math.tau * a)
    scaled = 0.5 * erfcx(np.sqrt(deviance)) + (-correction if x < a else correction)
    return scaled * np.exp(-deviance)


def _lower_series(a: Scalar, x: Scalar) -> Scalar:
    total = term = np.float64(1)
    while term > EPSILON / 2 * total:
        a += 1
        term *= x / a
        total += term
    return total


def _upper_fraction(a: Scalar, x: Scalar) -> Scalar:
    """Legendre's continued fraction, summed from its far end, for `x >= 1`."""
    k, tail = np.rint(20 + 100 / x), np.float64(0)
    while k > 0:
        tail = k * ((a - k) / (x - a + 2 * k + 1 + tail))
        k -= 1
    return a / (x - a + 1 + tail)


def _upper_series(a: Scalar, x: Scalar) -> Scalar:
    """The upper function for `a <= 1` and `x < 1`."""
    total, term = np.float64(0), np.float64(1)
    for n in range(1, 20):
        term *= -x / n
        total += term / (a + n)
    log_factorial = log_gamma_near_two(a) - np.log1p(a) if a < 0.5 else log_gamma_near_two(a - 1)
    excess = np.expm1(a * np.log(x) - log_factorial)
    return -excess - (1 + excess) * a * total


@elementwise()
def _incomplete_gamma(a: Scalar, x: Scalar) -> tuple[Scalar, Scalar]:
    """The lower and the upper function."""
    if not (0 < a < np.inf and 0 < x < np.inf):
        valid = a >= 0 and x >= 0 and a != x
        lower = np.float64(np.nan if not valid else 1.0 if x > a else 0.0)
        return lower, 1 - lower
    is_lower = x < a
    if a >= 12 and 0.3 * a < x < 2.35 * a:
        part = _uniform_expansion(a, x)
    elif x < 1 and a * np.log(0.5 * x) > math.log(0.5):
        is_lower, part = np.False_, _upper_series(a, x)
    else:
        is_lower |= x < 1
        part = poisson_term(a, x) * (_lower_series(a, x) if is_lower else _upper_fraction(a, x))
    return (part, 1 - part) if is_lower else (1 - part, part)


loop("scipy.special.gammainc", lambda a, x: _incomplete_gamma(a, x)[0])
loop("scipy.special.gammaincc", lambda a, x: _incomplete_gamma(a, x)[1])


def _beta_fraction(a: Scalar, b: Scalar, x: Scalar) -> Scalar:
    """The continued fraction, by Lentz's method; NaN if it has not settled in `MAX_BETA_STEPS`."""
    c, d = np.float64(1), 1 / (1 - (a + b) * x / (a + 1))
    value = d
    for m in range(1, MAX_BETA_STEPS):
        middle = a + 2 * m
        even = m * (b - m) * x / ((middle - 1) * middle)
        odd = -(a + m) * (a + b + m) * x / (middle * (middle + 1))
        for numerator in (even, odd):
            c, d = 1 + numerator / c, 1 / (1 + numerator * d)
            value *= c * d
        if not abs(c * d - 1) > EPSILON:
            return value
    return np.float64(np.nan)


@elementwise("scipy.special.betainc")
def betainc(a: Scalar, b: Scalar, x: Scalar) -> Scalar:
    if not (a >= 0 and b >= 0 and 0 <= x <= 1) or (a == b and (a == 0 or np.isinf(a))):
        return np.float64(np.nan)
    if x == 0 or x == 1:
        return abs(x)
    if a == 0 or b == 0 or np.isinf(a) or np.isinf(b):
        return np.float64(a < b)
    total = a + b
    if a >= LARGE and b >= LARGE:
        remainders = stirling_remainder(total) - stirling_remainder(a) - stirling_remainder(b)
        exponent = remainders - _deviance(a, total * x) - _deviance(b, total * (1 - x))
        front = np.exp(exponent) * np.sqrt(a / total * b / math.tau)
    else:
        front = np.exp(a * np.log(x) + b * np.log1p(-x) - betaln(a, b))
    mirrored = x * (total + 2) > a + 1
    if mirrored:
        a, b, x = b, a, 1 - x
    part = np.minimum(front * _beta_fraction(a, b, x) / a, 1.0)
    return 1 - part if mirrored else part
