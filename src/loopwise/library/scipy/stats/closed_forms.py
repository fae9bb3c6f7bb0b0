"""The continuous distributions whose tails and quantiles are elementary functions."""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from loopwise.library.intrinsics import Array
from loopwise.library.scipy.stats.adapters import define
from loopwise.library.scipy.stats.families import Formula, log_tail

EULER = float(np.euler_gamma)

# Bounded distributions

define(
    name="uniform",
    support=lambda: (0.0, 1.0),
    density=lambda z: np.where(z == z, 1.0, np.nan),
    log_density=lambda z: np.where(z == z, 0.0, np.nan),
    tails=lambda z: (z, 1 - z),
    ppf=lambda q: q,
    isf=lambda q: 1 - q,
    mean=lambda: 0.5,
    var=lambda: 1 / 12,
    entropy=lambda: 0.0,
)


def _triangle_tails(z: Array, c: Array) -> tuple[Array, Array]:
    lower = np.where(z < c, z * z / c, (z * (2 - z) - c) / (1 - c))
    return lower, np.where(z < c, 1 - lower, (1 - z) ** 2 / (1 - c))


def _triangle_quantile(lower: Array, upper: Array, c: Array) -> Array:
    beyond = (lower + c * upper) / (1 + np.sqrt((1 - c) * upper))
    return np.where(lower < c, np.sqrt(c * lower), beyond)


define(
    name="triang",
    shapes=("c",),
    valid=lambda c: (c >= 0) & (c <= 1),
    support=lambda c: (0.0, 1.0),
    density=lambda z, c: 2 * np.where((z < c) | (c == 1), z / c, (1 - z) / (1 - c)),
    tails=_triangle_tails,
    ppf=lambda q, c: _triangle_quantile(q, 1 - q, c),
    isf=lambda q, c: _triangle_quantile(1 - q, q, c),
    mean=lambda c: (1 + c) / 3,
    var=lambda c: (1 - c + c * c) / 18,
    entropy=lambda c: 0.5 - math.log(2),
)


# Symmetric distributions


def _symmetric(name: str, ppf: Formula, cdf: Formula, **formulas: Formula) -> None:
    define(name=name, tails=lambda z: (cdf(z), cdf(-z)), ppf=ppf, isf=lambda q: -ppf(q), **formulas)


def _cauchy_quantile(q: Array) -> Array:
    is_central = abs(q - 0.5) < 0.25
    tangent = np.tan(np.pi * np.where(is_central, q - 0.5, q - np.rint(q)))
    return np.where(is_central, tangent, -1 / tangent)


def _laplace_cdf(z: Array) -> Array:
    tail = 0.5 * np.exp(np.where(z < 0, z, -z))
    return np.where(z < 0, tail, 1 - tail)


_symmetric(
    "cauchy",
    density=lambda z: 1 / (np.pi * (1 + z * z)),
    log_density=lambda z: -2 * np.log(np.hypot(1.0, z)) - math.log(math.pi),
    cdf=lambda z: np.arctan2(1.0, -z) / np.pi,
    ppf=_cauchy_quantile,
    mean=lambda: np.nan,
    var=lambda: np.nan,
    entropy=lambda: math.log(4 * math.pi),
)
_symmetric(
    "laplace",
    density=lambda z: 0.5 * np.exp(-abs(z)),
    log_density=lambda z: -abs(z) - math.log(2),
    cdf=_laplace_cdf,
    ppf=lambda q: np.where(q < 0.5, 1, -1) * np.log(2 * np.where(q < 0.5, q, 1 - q)),
    mean=lambda: 0.0,
    var=lambda: 2.0,
    entropy=lambda: 1 + math.log(2),
)
_symmetric(
    "logistic",
    log_density=lambda z: np.where(z < 0, z, -z) + 2 * special.log_expit(np.where(z < 0, -z, z)),
    cdf=lambda z: special.expit(z),
    log_tails=lambda z: (special.log_expit(z), special.log_expit(-z)),
    ppf=lambda q: special.logit(q),
    mean=lambda: 0.0,
    var=lambda: math.pi**2 / 3,
    entropy=lambda: 2.0,
)


# Functions of an exponential variable


def _from_exponential(
    name: str, to: Formula, back: Formula, falls: bool = False, **formulas: object
) -> None:
    """The distribution of `back(e)`, for a standard exponential `e`. `to` is the inverse."""
    order = -1 if falls else 1

    def tails(z: Array, *shapes: Array) -> tuple[Array, ...]:
        e = to(z, *shapes)
        return (-np.expm1(-e), np.exp(-e))[::order]

    def log_tails(z: Array, *shapes: Array) -> tuple[Array, ...]:
        e = to(z, *shapes)
        return (log_tail(-np.expm1(-e), np.exp(-e)), -e)[::order]

    quantiles: tuple[Callable[..., Array], ...] = (
        lambda q, *shapes: back(-np.log1p(-q), *shapes),
        lambda q, *shapes: back(-np.log(q), *shapes),
    )
    ppf, isf = quantiles[::order]
    define(name=name, tails=tails, log_tails=log_tails, ppf=ppf, isf=isf, **formulas)


def _exponential_fit(x: Array, loc: Array, scale: Array) -> tuple[Array, Array]:
    if loc is None:
        loc = np.min(x)
    elif np.min(x) < loc:
        raise ValueError("Invalid values in `data`. For 'expon', none may be below `floc`.")
    return float(loc), float(np.mean(x) - loc if scale is None else scale)


_from_exponential(
    "expon",
    to=lambda z: z,
    back=lambda e: e,
    support=lambda: (0.0, np.inf),
    log_density=lambda z: -z,
    mean=lambda: 1.0,
    var=lambda: 1.0,
    entropy=lambda: 1.0,
    fit=_exponential_fit,
)
_from_exponential(
    "rayleigh",
    to=lambda z: 0.5 * z * z,
    back=lambda e: np.sqrt(2 * e),
    support=lambda: (0.0, np.inf),
    is_open=True,
    log_density=lambda z: np.log(z) - 0.5 * z * z,
    mean=lambda: math.sqrt(math.pi / 2),
    var=lambda: 2 - math.pi / 2,
    entropy=lambda: 1 + (EULER - math.log(2)) / 2,
)
_from_exponential(
    "weibull_min",
    to=lambda z, c: z**c,
    back=lambda e, c: e ** (1 / c),
    shapes=("c",),
    support=lambda c: (0.0, np.inf),
    log_density=lambda z, c: np.log(c) + special.xlogy(c - 1, z) - z**c,
    mean=lambda c: special.gamma(1 + 1 / c),
    var=lambda c: special.gamma(1 + 2 / c) - special.gamma(1 + 1 / c) ** 2,
    entropy=lambda c: 1 + EULER * (1 - 1 / c) - np.log(c),
)
_from_exponential(
    "pareto",
    to=lambda z, b: b * np.log(z),
    back=lambda e, b: np.exp(e / b),
    shapes=("b",),
    support=lambda b: (1.0, np.inf),
    log_density=lambda z, b: np.log(b) - (b + 1) * np.log(z),
    mean=lambda b: np.where(b > 1, b / (b - 1), np.inf),
    var=lambda b: np.where(b > 2, b / ((b - 1) ** 2 * (b - 2)), np.inf),
    entropy=lambda b: 1 + 1 / b - np.log(b),
)
_from_exponential(
    "gumbel_r",
    to=lambda z: np.exp(-z),
    back=lambda e: -np.log(e),
    falls=True,
    log_density=lambda z: -z - np.exp(-z),
    mean=lambda: EULER,
    var=lambda: math.pi**2 / 6,
    entropy=lambda: 1 + EULER,
)

# The generalized extreme value distribution becomes Gumbel's at `c = 0`. Near there, quotients by
# `c` are series, which also have the right slopes. These are from that of `gammaln(1 + c)`.

_LOG_GAMMA = [(k, (-1) ** k * float(special.zeta(k)) / k) for k in range(12, 1, -1)]
_MEAN_SERIES = (*(term for _, term in _LOG_GAMMA), -EULER)
_VARIANCE_SERIES = tuple((2**k - 2) * term for k, term in _LOG_GAMMA)


def _extreme_exponent(z: Array, c: Array) -> Array:
    """`log(-log(cdf))`."""
    u = np.where((c == 0) & np.isinf(z), 0.0, c * z)
    series = -z * np.polyval((1 / 5, 1 / 4, 1 / 3, 1 / 2, 1.0), u)
    return np.where(abs(u) < 1e-3, series, np.log1p(-u) / c)


def _extreme_log_density(z: Array, c: Array) -> Array:
    w = _extreme_exponent(z, c)
    at_ends = np.where((c == 1) & (z == 1), 0.0, -np.inf)
    return np.where(np.isinf(w), at_ends, (1 - c) * w - np.exp(w))


def _extreme_mean(c: Array) -> Array:
    slope = np.where(abs(c) < 0.02, np.polyval(_MEAN_SERIES, c), special.gammaln(1 + c) / c)
    return np.where(c < -1, np.nan, -slope * special.exprel(c * slope))


def _extreme_var(c: Array) -> Array:
    direct = (special.gammaln(1 + 2 * c) - 2 * special.gammaln(1 + c)) / (c * c)
    bend = np.where(abs(c) < 0.02, np.polyval(_VARIANCE_SERIES, c), direct)
    value = special.gamma(1 + c) ** 2 * bend * special.exprel(c * c * bend)
    return np.where(c < -0.5, np.nan, value)


_from_exponential(
    "genextreme",
    to=lambda z, c: np.exp(_extreme_exponent(z, c)),
    back=lambda e, c: -np.log(e) * special.exprel(c * np.log(e)),
    falls=True,
    shapes=("c",),
    valid=lambda c: np.isfinite(c),
    support=lambda c: (np.where(c < 0, 1 / c, -np.inf), np.where(c > 0, 1 / c, np.inf)),
    log_density=_extreme_log_density,
    mean=_extreme_mean,
    var=_extreme_var,
    entropy=lambda c: 1 + EULER * (1 - c),
)
