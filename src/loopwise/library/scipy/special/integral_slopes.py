"""The derivatives of the exponential, trigonometric and error integrals, and of zeta functions."""

import math

import numpy as np
from scipy import special
from scipy.special import _ufuncs

from loopwise.library.intrinsics import Scalar, make_complex
from loopwise.library.scipy.special.rules import give_slopes, require_real, whole

SQRT_PI = math.sqrt(math.pi)
SQRT_TWO = math.sqrt(2)

FAR = 28.0
"""From here on, `exp(-x * x)` is zero."""

DIRECT_TERMS = 16
EULER_MACLAURIN = tuple(
    float(number) / math.factorial(2 * k + 2)
    for k, number in enumerate(special.bernoulli(16)[2::2])
)


def _expn(n: Scalar, x: Scalar, y: Scalar) -> Scalar:
    return -y * (1 + 1 / x) if whole(n) == 0 else -special.expn(whole(n) - 1, x)


def _sici(z: Scalar, si: Scalar, ci: Scalar) -> tuple[Scalar, Scalar]:
    return special.hyp0f1(1.5, -z * z / 4) if abs(z) < 1 else np.sin(z) / z, np.cos(z) / z


def _shichi(z: Scalar, shi: Scalar, chi: Scalar) -> tuple[Scalar, Scalar]:
    return special.hyp0f1(1.5, z * z / 4) if abs(z) < 1 else np.sinh(z) / z, np.cosh(z) / z


def _spence(z: Scalar, y: Scalar) -> Scalar:
    if not abs(1 - z) < 0.25:
        return np.log(z) / (1 - z)
    series = 0 * z
    for k in tuple(range(30, 0, -1)):
        series = series * (1 - z) - 1 / k
    return series


def _laplace_tails(z: Scalar) -> tuple[Scalar, Scalar]:
    """The first two tails of Laplace's continued fraction for `wofz`, for `abs(z) > FAR`.

    There the differential equation cancels, and leaves products of these.
    """
    second = 1 / (z - 1.5 / (z - 2 / (z - 2.5 / (z - 3 / z))))
    return 0.5 / (z - second), second


def _is_far_along_the_axis(z: Scalar) -> Scalar:
    return abs(z.real) - abs(z.imag) > FAR


def _dawsn(z: Scalar, y: Scalar) -> Scalar:
    return -2 * y * _laplace_tails(z)[0] if _is_far_along_the_axis(z) else 1 - 2 * z * y


def _faddeeva(z: Scalar, w: Scalar) -> tuple[Scalar, Scalar]:
    """The first and second derivatives of `wofz`."""
    if (abs(z) > FAR and z.imag >= 0) or _is_far_along_the_axis(z):
        first, second = _laplace_tails(z)
        return -2 * w * first, 4 * w * first * second
    slope = 2j / SQRT_PI - 2 * z * w
    return slope, -2 * (w + z * slope)


def _voigt(x: Scalar, sigma: Scalar, gamma: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    """The slopes in all three. The profile solves the heat equation in `sigma**2 / 2`."""
    z = make_complex(x / (SQRT_TWO * sigma), gamma / (SQRT_TWO * sigma))
    first, second = _faddeeva(z, special.wofz(z))
    scale = 1 / (2 * SQRT_PI * sigma * sigma)
    return scale * first.real, scale * second.real / SQRT_TWO, -scale * first.imag


def _owens_in_h(h: Scalar, a: Scalar, y: Scalar) -> Scalar:
    return -np.exp(-h * h / 2) * special.erf(a * h / SQRT_TWO) / (2 * SQRT_TWO * SQRT_PI)


def _owens_in_a(h: Scalar, a: Scalar, y: Scalar) -> Scalar:
    return np.exp(-h * h * (1 + a * a) / 2) / (2 * np.pi * (1 + a * a))


def _zeta_in_exponent(s: Scalar, q: Scalar) -> Scalar:
    """Euler and Maclaurin's sum (DLMF 25.11.7), differentiated. It cancels below `s = -1`."""
    require_real(s, "zeta")
    s, q, total = np.float64(s), np.float64(q), np.float64(0)
    if not s >= -1:
        return np.float64(np.nan)
    for k in range(DIRECT_TERMS):
        total -= np.log(q + k) * np.power(q + k, -s)
    end = q + DIRECT_TERMS
    tail, slope = end / (s - 1) + 0.5, -end / (s - 1) ** 2
    rising, rising_slope = s / end, 1 / end
    for k, coefficient in enumerate(EULER_MACLAURIN):
        tail, slope = tail + coefficient * rising, slope + coefficient * rising_slope
        for factor in s + (2 * k + 1), s + (2 * k + 2):
            rising, rising_slope = rising * factor / end, (rising_slope * factor + rising) / end
    return total + np.power(end, -s) * (slope - np.log(end) * tail)


give_slopes(
    expi=(lambda z, y: np.exp(z) / z,),
    exp1=(lambda z, y: -np.exp(-z) / z,),
    expn=(None, _expn),
    sici=(_sici,),
    shichi=(_shichi,),
    spence=(_spence,),
    fresnel=(lambda z, s, c: (np.sin(np.pi / 2 * z * z), np.cos(np.pi / 2 * z * z)),),
    erfi=(lambda z, y: 2 / SQRT_PI * np.exp(z * z),),
    dawsn=(_dawsn,),
    wofz=(lambda z, w: _faddeeva(z, w)[0],),
    voigt_profile=(
        lambda x, sigma, gamma, y: _voigt(x, sigma, gamma)[0],
        lambda x, sigma, gamma, y: _voigt(x, sigma, gamma)[1],
        lambda x, sigma, gamma, y: _voigt(x, sigma, gamma)[2],
    ),
    owens_t=(_owens_in_h, _owens_in_a),
    _zeta=(lambda s, q, y: _zeta_in_exponent(s, q), lambda s, q, y: -s * _ufuncs._zeta(s + 1, q)),
    _riemann_zeta=(lambda s, y: _zeta_in_exponent(s, 1.0),),
    zetac=(lambda s, y: _zeta_in_exponent(s, 2.0),),
)
