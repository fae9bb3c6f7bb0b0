"""The derivatives of the functions that are elementary, or ratios of gamma functions."""

import math

import numpy as np
from scipy import special

from loopwise.library.intrinsics import Scalar
from loopwise.library.scipy.special.rules import give_slopes, library_slopes

DEGREE = math.pi / 180
BETALN_IN_A = library_slopes("scipy.special.betaln")[0]


def _digamma_rise(x: Scalar, step: Scalar) -> Scalar:
    """`digamma(x + step) - digamma(x)`, which does not cancel for large `x`."""
    return -BETALN_IN_A(np.float64(x), np.float64(step), None)


def _boxcox_in_power(x: Scalar, log: Scalar, power: Scalar, y: Scalar) -> Scalar:
    """`log` is that of `x`. The confluent function is twice the slope of `exprel`."""
    if abs(power * log) < 1:
        return log * log * special.hyp1f1(2.0, 3.0, power * log) / 2
    return (special.xlogy(np.power(x, power), x) - y) / power


def _inverse_in_power(x: Scalar, log: Scalar, power: Scalar, y: Scalar) -> Scalar:
    return -_boxcox_in_power(x, log, power, y) * np.power(x, 1 - power)


def _pseudo_huber_in_delta(delta: Scalar, r: Scalar, y: Scalar) -> Scalar:
    length = np.hypot(delta, r)
    return (r * r / (length + delta)) ** 2 / length


give_slopes(
    cbrt=(lambda x, y: 1 / (3 * y * y),),
    exp2=(lambda x, y: math.log(2) * y,),
    exp10=(lambda x, y: math.log(10) * y,),
    cosm1=(lambda x, y: -np.sin(x),),
    sindg=(lambda x, y: DEGREE * special.cosdg(x),),
    cosdg=(lambda x, y: -DEGREE * special.sindg(x),),
    tandg=(lambda x, y: DEGREE * (1 + y * y),),
    cotdg=(lambda x, y: -DEGREE * (1 + y * y),),
    radian=(
        lambda d, m, s, y: DEGREE,
        lambda d, m, s, y: DEGREE / 60,
        lambda d, m, s, y: DEGREE / 3600,
    ),
    powm1=(
        lambda x, p, y: p * np.power(x, p - 1),
        lambda x, p, y: special.xlogy(np.power(x, p), x),
    ),
    wrightomega=(lambda z, y: y / (1 + y),),
    boxcox=(
        lambda x, power, y: np.power(x, power - 1),
        lambda x, power, y: _boxcox_in_power(x, np.log(x), power, y),
    ),
    boxcox1p=(
        lambda x, power, y: np.power(1 + x, power - 1),
        lambda x, power, y: _boxcox_in_power(1 + x, np.log1p(x), power, y),
    ),
    inv_boxcox=(
        lambda y, power, x: np.power(x, 1 - power),
        lambda y, power, x: _inverse_in_power(x, np.log(x), power, y),
    ),
    inv_boxcox1p=(
        lambda y, power, x: np.power(1 + x, 1 - power),
        lambda y, power, x: _inverse_in_power(1 + x, np.log1p(x), power, y),
    ),
    huber=(
        lambda delta, r, y: np.maximum(abs(r) - delta, 0.0),
        lambda delta, r, y: np.minimum(np.maximum(r, -delta), delta),
    ),
    pseudo_huber=(_pseudo_huber_in_delta, lambda delta, r, y: delta * r / np.hypot(delta, r)),
    kl_div=(lambda a, b, y: np.log(a) - np.log(b), lambda a, b, y: 1 - a / b),
    poch=(lambda z, m, y: y * _digamma_rise(z, m), lambda z, m, y: y * special.digamma(z + m)),
    binom=(
        lambda n, k, y: y * _digamma_rise(n - k + 1, k),
        lambda n, k, y: y * _digamma_rise(k + 1, n - 2 * k),
    ),
)


# The library has these for real numbers, so SciPy's loops serve only complex ones.
give_slopes(
    erf=library_slopes("scipy.special.erf"),
    erfc=library_slopes("scipy.special.erfc"),
    ndtr=library_slopes("scipy.special.ndtr"),
    gamma=(lambda z, y: y * special.digamma(z),),
    loggamma=(lambda z, y: special.digamma(z),),
    rgamma=(lambda z, y: -y * special.digamma(z),),
    expm1=(lambda z, y: np.exp(z),),
    log1p=(lambda z, y: 1 / (1 + z),),
)
