"""The normal distribution, and those that are made from it."""

import math

import numpy as np
from scipy import special

from loopwise.errors import UnsupportedError
from loopwise.library.intrinsics import Array
from loopwise.library.scipy.stats.adapters import define
from loopwise.library.special.erf import SQRT_HALF
from loopwise.library.special.gamma import LOG_SQRT_TAU, SQRT_TAU

ENTROPY = LOG_SQRT_TAU + 0.5


def _log_density(z: Array) -> Array:
    return -0.5 * z * z - LOG_SQRT_TAU


def normal_tails(z: Array) -> tuple[Array, Array]:
    return special.ndtr(z), special.ndtr(-z)


def _log_tails(z: Array) -> tuple[Array, Array]:
    return special.log_ndtr(z), special.log_ndtr(-z)


def _fit(x: Array, loc: Array, scale: Array) -> tuple[Array, Array]:
    loc = np.mean(x) if loc is None else loc
    return loc, np.sqrt(np.mean(np.square(x - loc))) if scale is None else scale


def _log_fit(x: Array, loc: Array, scale: Array) -> tuple[Array, Array, Array]:
    if loc is None:
        raise UnsupportedError(
            "`lognorm.fit` cannot be compiled without `floc`.",
            "Fix the location, as `floc=0` does.",
        )
    if np.min(x) <= loc:
        raise ValueError("Invalid values in `data`. For 'lognorm', all must be above `floc`.")
    middle, shape = _fit(np.log(x - loc), None if scale is None else np.log(scale), None)
    return shape, loc, np.exp(middle) if scale is None else scale


define(
    name="norm",
    density=lambda z: np.exp(-0.5 * z * z) / SQRT_TAU,
    log_density=_log_density,
    tails=normal_tails,
    log_tails=_log_tails,
    ppf=lambda q: special.ndtri(q),
    isf=lambda q: -special.ndtri(q),
    mean=lambda: 0.0,
    var=lambda: 1.0,
    entropy=lambda: ENTROPY,
    fit=_fit,
)
define(
    name="lognorm",
    shapes=("s",),
    support=lambda s: (0.0, np.inf),
    is_open=True,
    log_density=lambda z, s: _log_density(np.log(z) / s) - np.log(z) - np.log(s),
    tails=lambda z, s: normal_tails(np.log(z) / s),
    log_tails=lambda z, s: _log_tails(np.log(z) / s),
    ppf=lambda q, s: np.exp(s * special.ndtri(q)),
    isf=lambda q, s: np.exp(-s * special.ndtri(q)),
    mean=lambda s: np.exp(s * s / 2),
    var=lambda s: np.exp(s * s) * np.expm1(s * s),
    entropy=lambda s: ENTROPY + np.log(s),
    fit=_log_fit,
)


def _half_log_tails(z: Array) -> tuple[Array, Array]:
    lower, upper = special.erf(z * SQRT_HALF), special.erfc(z * SQRT_HALF)
    return (
        np.where(z < 1, np.log(lower), np.log1p(-upper)),
        np.where(z < 1, np.log1p(-lower), special.log_ndtr(-z) + math.log(2)),
    )


define(
    name="halfnorm",
    support=lambda: (0.0, np.inf),
    log_density=lambda z: _log_density(z) + math.log(2),
    tails=lambda z: (special.erf(z * SQRT_HALF), special.erfc(z * SQRT_HALF)),
    log_tails=_half_log_tails,
    ppf=lambda q: special.erfinv(q) / SQRT_HALF,
    isf=lambda q: special.erfcinv(q) / SQRT_HALF,
    mean=lambda: 2 / SQRT_TAU,
    var=lambda: 1 - 2 / math.pi,
    entropy=lambda: ENTROPY - math.log(2),
)


# The truncated distribution works in logarithms, since its interval may be far out in a tail.


def _log_cdf(z: Array) -> Array:
    """An infinite end has no slope."""
    return np.where(z == -np.inf, -np.inf, np.where(z == np.inf, 0.0, special.log_ndtr(z)))


def _log_mass(a: Array, b: Array) -> Array:
    """Of the interval, or of its mirror image if that lies further to the left."""
    outer, inner = _log_cdf(np.where(a > -b, -b, a)), _log_cdf(np.where(a > -b, -a, b))
    return inner + np.where(outer == -np.inf, 0.0, np.log(-np.expm1(outer - inner)))


def _truncated_tails(z: Array, a: Array, b: Array) -> tuple[Array, Array]:
    whole = _log_mass(a, b)
    return np.exp(_log_mass(a, z) - whole), np.exp(_log_mass(z, b) - whole)


def _truncated_log_tails(z: Array, a: Array, b: Array) -> tuple[Array, Array]:
    whole = _log_mass(a, b)
    lower, upper = _log_mass(a, z) - whole, _log_mass(z, b) - whole
    return (
        np.where(lower < upper, lower, np.log1p(-np.exp(upper))),
        np.where(lower < upper, np.log1p(-np.exp(lower)), upper),
    )


def _truncated_quantile(q: Array, a: Array, b: Array) -> Array:
    """Either normal tail at the quantile is a weighted mean of those at the ends."""
    of_a, of_b = np.log1p(-q), np.log(q)
    lower = np.logaddexp(of_a + _log_cdf(a), of_b + _log_cdf(b))
    upper = np.logaddexp(of_a + _log_cdf(-a), of_b + _log_cdf(-b))
    z = special.ndtri_exp(np.where(lower < upper, lower, upper))
    z = np.where(lower < upper, z, -z)
    return np.where(z < a, a, np.where(z > b, b, z))


def _across(power: int, a: Array, b: Array) -> Array:
    """`z**power` times the truncated density, at `a` less at `b`."""
    whole = _log_mass(a, b)
    left, right = [
        np.where(np.isinf(z), 0.0, z**power * np.exp(_log_density(z) - whole)) for z in (a, b)
    ]
    return left - right


define(
    name="truncnorm",
    shapes=("a", "b"),
    valid=lambda a, b: a < b,
    support=lambda a, b: (a, b),
    log_density=lambda z, a, b: _log_density(z) - _log_mass(a, b),
    tails=_truncated_tails,
    log_tails=_truncated_log_tails,
    ppf=_truncated_quantile,
    isf=lambda q, a, b: -_truncated_quantile(q, -b, -a),
    mean=lambda a, b: _across(0, a, b),
    var=lambda a, b: 1 + _across(1, a, b) - _across(0, a, b) ** 2,
    entropy=lambda a, b: ENTROPY + _log_mass(a, b) + _across(1, a, b) / 2,
)
