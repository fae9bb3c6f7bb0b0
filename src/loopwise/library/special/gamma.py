"""The gamma function, its logarithm and that logarithm's derivatives, and the beta function.

From `LARGE` up, each is Stirling's formula with a fitted remainder. Below, the recurrence
`gamma(x + 1) = x gamma(x)` moves the argument to where one polynomial holds, with the zeros of the
function factored out. Negative arguments are reflected, so near the negative zeros of `gammaln`
and `digamma` the error is small in absolute terms only.
"""

import math

import numpy as np

from loopwise.library.elementary.floating import polynomial
from loopwise.library.intrinsics import Scalar
from loopwise.library.python.math_floats import unless_overflow
from loopwise.library.python.messages import domain_error
from loopwise.library.registry import elementwise, implements, loop
from loopwise.library.special import coefficients as fitted

LARGE = 10
OVERFLOW = 171.6
"""About where `gamma` overflows."""

SQRT_TAU = math.sqrt(math.tau)
LOG_SQRT_TAU = 0.9189385332046728

FACTORIALS = np.array([float(math.factorial(n)) for n in range(23)])
"""Those that a float holds exactly."""


def is_pole(x: Scalar) -> Scalar:
    return (x <= 0) & (x == np.rint(x))


def is_even(n: Scalar) -> Scalar:
    return 0.5 * n == np.rint(0.5 * n)


def _sin_pi(x: Scalar) -> Scalar:
    """`sin(pi x)`, with exact zeros."""
    nearest = np.rint(x)
    sine = np.sin(np.pi * (x - nearest))
    return sine if is_even(nearest) else -sine


def stirling_remainder(x: Scalar) -> Scalar:
    """`gammaln(x) - (x - 1/2) log(x) + x - log(2 pi) / 2`, for `x >= LARGE`."""
    inverse = 1 / x
    return inverse * polynomial(inverse * inverse, fitted.STIRLING)


def _shift_to_two(x: Scalar) -> tuple[Scalar, Scalar]:
    """`t` in [-1/2, 1/2], and the factor between `gamma(x)` and `gamma(2 + t)`, for small `x`.

    The factor multiplies `gamma(2 + t)` if `x >= 1.5`, and divides it otherwise.
    """
    nearest = np.rint(x)
    factor = x * (x + 1) if nearest == 0 else x if nearest == 1 else np.float64(1)
    for k in (1, 2, 3, 4, 5, 6, 7, 8):
        factor *= x - k if k + 2 <= nearest else 1.0
    return x - nearest, factor


@elementwise()
def _gamma_factors(x: Scalar) -> tuple[Scalar, Scalar]:
    """Two numbers whose product is `gamma(x)`, finite well after it overflows, for `x >= -1/2`."""
    if x >= LARGE:
        x = np.minimum(x, 200.0)
        root = np.power(x, 0.5 * x - 0.25)
        return root * np.exp(-x) * (SQRT_TAU * np.exp(stirling_remainder(x))), root
    t, factor = _shift_to_two(x)
    near_two = 1 + t * polynomial(t, fitted.GAMMA)
    return near_two * factor if x >= 1.5 else near_two / factor, np.float64(1)


@elementwise("scipy.special.gamma")
def gamma(x: Scalar) -> Scalar:
    if x == np.rint(x) and LARGE <= x <= len(FACTORIALS):
        return FACTORIALS[np.int64(x) - 1]
    first, second = _gamma_factors(-x if x < -0.5 else x)
    if x < -0.5:
        return np.nan if is_pole(x) else -np.pi / (x * _sin_pi(x) * first) / second
    return first * second


@elementwise("scipy.special.rgamma")
def rgamma(x: Scalar) -> Scalar:
    first, second = _gamma_factors(-x if x < -0.5 else x)
    if x < -0.5:
        return 0.0 if is_pole(x) else x * _sin_pi(x) / -np.pi * first * second
    return x if abs(x) < 1e-17 else 1 / first / second


@elementwise("scipy.special.gammasgn")
def gammasgn(x: Scalar) -> Scalar:
    if x >= 0:
        return np.copysign(1.0, x)
    if is_pole(x) or np.isnan(x):
        return np.float64(np.nan)
    return np.float64(1 if is_even(np.floor(x)) else -1)


def log_gamma_near_two(t: Scalar) -> Scalar:
    """`gammaln(2 + t)`, for `|t| <= 1/2`."""
    return t * polynomial(t, fitted.LOG_GAMMA)


@elementwise("scipy.special.gammaln")
def gammaln(x: Scalar) -> Scalar:
    y = -x if x < -0.5 else x
    t, factor = _shift_to_two(y)
    logarithm = np.log(y if y >= LARGE else abs(factor))
    if y >= LARGE:
        result = (y - 0.5) * (logarithm - 1) + (LOG_SQRT_TAU - 0.5 + stirling_remainder(y))
    else:
        result = log_gamma_near_two(t) + (logarithm if y >= 1.5 else -logarithm)
    if x < -0.5:
        result = np.inf if is_pole(x) else np.log(np.pi / abs(x * _sin_pi(x))) - result
    return x if np.isinf(x) else result


loop("scipy.special.loggamma", lambda x: np.nan if x < 0 else gammaln(x))


def _digamma_positive(x: Scalar) -> Scalar:
    if x >= LARGE:
        inverse = 1 / x
        series = polynomial(inverse * inverse, fitted.DIGAMMA_LARGE)
        return np.log(x) - inverse * (0.5 + inverse * series)
    # The sum of the 1 / (x - k) is kept as one fraction, which takes one division.
    numerator, denominator = (-1.0, x) if x < 1 else (0.0, np.float64(1))
    for k in (1, 2, 3, 4, 5, 6, 7, 8):
        if x - k >= 1:
            numerator, denominator = numerator * (x - k) + denominator, denominator * (x - k)
    fraction = x - np.floor(x)
    root, root_tail = fitted.DIGAMMA_ROOT
    distance = fraction - (root - 1) - root_tail
    reduced = distance * polynomial(fraction - 0.5, fitted.DIGAMMA) / (1 + fraction)
    return reduced + numerator / denominator


@elementwise("scipy.special.psi", "scipy.special.digamma")
def digamma(x: Scalar) -> Scalar:
    result = _digamma_positive(1 - x if x < 0 else x)
    if x < 0:
        return np.nan if is_pole(x) else result - np.pi / np.tan(np.pi * (x - np.rint(x)))
    return result


@elementwise()
def trigamma(x: Scalar) -> Scalar:
    """The derivative of `digamma`."""
    y, result = 1 - x if x < 0 else x, np.float64(0)
    while y < LARGE:
        y, result = y + 1, result + 1 / (y * y)
    inverse = 1 / y
    result += inverse * (polynomial(inverse * inverse, fitted.TRIGAMMA_LARGE) + 0.5 * inverse)
    return np.square(np.pi / _sin_pi(x)) - result if x < 0 else result


_POLE, _QUOTES_POLE = domain_error(math.gamma, -1.0)
_LOG_POLE, _QUOTES_LOG_POLE = domain_error(math.lgamma, -1.0)


@implements("math.gamma")
def math_gamma(x: Scalar, /) -> float:
    x = np.float64(x)
    if is_pole(x):
        raise ValueError(f"{_POLE}{float(x)}" if _QUOTES_POLE else _POLE)
    return unless_overflow(gamma(x), x)


@implements("math.lgamma")
def math_lgamma(x: Scalar, /) -> float:
    x = np.float64(x)
    if is_pole(x) and x != -np.inf:
        raise ValueError(f"{_LOG_POLE}{float(x)}" if _QUOTES_LOG_POLE else _LOG_POLE)
    return unless_overflow(gammaln(np.inf if x == -np.inf else x), x)


def _beta_off_poles(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    """The smaller and larger argument, and a sign, of an equal beta whose poles do not cancel."""
    sign = np.float64(1)
    if is_pole(b) and not is_pole(a):
        a, b = b, a
    if is_pole(a) and b == np.rint(b) and a + b <= 0:
        a, sign = 1 - a - b, np.float64(1 if is_even(b) else -1)
    small, large = (a, b) if a < b else (b, a)
    return small, large, sign


@elementwise("scipy.special.betaln")
def betaln(a: Scalar, b: Scalar) -> Scalar:
    """For large arguments, the leading terms of Stirling's formula cancel on paper."""
    small, large, _ = _beta_off_poles(a, b)
    total = small + large
    if is_pole(small) or is_pole(large):
        return np.float64(np.inf)
    if large == np.inf:
        return -np.copysign(large, small)
    if large < LARGE or total < LARGE:
        return gammaln(large) - gammaln(total) + gammaln(small)
    remainders = stirling_remainder(large) - stirling_remainder(total)
    shared = remainders - (large - 0.5) * np.log1p(small / large)
    if small < LARGE:
        return shared + small - small * np.log(total) + gammaln(small)
    own = stirling_remainder(small) + LOG_SQRT_TAU - 0.5 * np.log(small)
    return shared + own + small * np.log(small / total)


@elementwise("scipy.special.beta")
def beta(a: Scalar, b: Scalar) -> Scalar:
    small, large, sign = _beta_off_poles(a, b)
    total = small + large
    if is_pole(small) or is_pole(large):
        return sign * np.inf
    if is_pole(total):
        return np.float64(0)
    if (abs(small) + abs(large) < OVERFLOW) & (abs(small) > 1e-100):  # No gamma overflows.
        return sign * gamma(large) / gamma(total) * gamma(small)
    return sign * gammasgn(small) * gammasgn(large) * gammasgn(total) * np.exp(betaln(small, large))
