"""Distributions of whole numbers.

Masses come from their logarithms, so their relative error grows in proportion to the counts.
"""

import numpy as np
from scipy import special

from loopwise.library.intrinsics import Array, stop_gradient
from loopwise.library.scipy.stats.adapters import define
from loopwise.library.scipy.stats.families import TIE, log_tail
from loopwise.library.scipy.stats.tails import beta_tails, gamma_tails


def _is_whole(x: Array) -> Array:
    return x == np.floor(x)


def _log_choose(n: Array, k: Array) -> Array:
    return np.where((k == 0) | (k == n), 0.0, -np.log1p(n) - special.betaln(n - k + 1, k + 1))


define(
    name="poisson",
    is_discrete=True,
    shapes=("mu",),
    valid=lambda mu: mu >= 0,
    support=lambda mu: (0, np.inf),
    log_density=lambda k, mu: special.xlogy(k, mu) - special.gammaln(k + 1) - mu,
    by_powers=lambda k, mu: mu**k * np.exp(-mu) * special.rgamma(k + 1),
    tails=lambda k, mu: gamma_tails(mu, k + 1)[::-1],
    mean=lambda mu: mu,
    var=lambda mu: mu,
)
define(
    name="bernoulli",
    is_discrete=True,
    shapes=("p",),
    valid=lambda p: (p >= 0) & (p <= 1),
    support=lambda p: (0, 1),
    density=lambda k, p: np.where(k == 1, p, np.where(k == 0, 1 - p, np.nan)),
    log_density=lambda k, p: np.where(k == 1, np.log(p), np.where(k == 0, np.log1p(-p), np.nan)),
    tails=lambda k, p: (1 - p + k, p + k),  # Here `k` is zero or NaN.
    ppf=lambda q, p: np.where(q > 1 - p, 1.0, 0.0),
    isf=lambda q, p: np.where(q < p, 1.0, 0.0),
    mean=lambda p: p,
    var=lambda p: p * (1 - p),
    entropy=lambda p: special.entr(p) + special.entr(1 - p),
)
define(
    name="binom",
    is_discrete=True,
    shapes=("n", "p"),
    valid=lambda n, p: (n >= 0) & _is_whole(n) & (p >= 0) & (p <= 1),
    support=lambda n, p: (0, n),
    log_density=lambda k, n, p: (
        _log_choose(n, k) + special.xlogy(k, p) + special.xlog1py(n - k, -p)
    ),
    by_powers=lambda k, n, p: np.exp(_log_choose(n, k)) * p**k * (1 - p) ** (n - k),
    tails=lambda k, n, p: beta_tails(1 - p, p, n - k, k + 1),
    mean=lambda n, p: n * p,
    var=lambda n, p: n * p * (1 - p),
)
define(
    name="nbinom",
    is_discrete=True,
    shapes=("n", "p"),
    valid=lambda n, p: (n > 0) & (p > 0) & (p <= 1),
    support=lambda n, p: (0, np.inf),
    log_density=lambda k, n, p: (
        n * np.log(p) + special.xlog1py(k, -p) - np.log(n + k) - special.betaln(n, k + 1)
    ),
    by_powers=lambda k, n, p: p**n * (1 - p) ** k / ((n + k) * special.beta(n, k + 1)),
    tails=lambda k, n, p: beta_tails(p, 1 - p, n, k + 1),
    mean=lambda n, p: n * (1 - p) / p,
    var=lambda n, p: n * (1 - p) / (p * p),
)


def _geometric_tails(k: Array, p: Array) -> tuple[Array, Array]:
    return -np.expm1(k * np.log1p(-p)), np.exp(k * np.log1p(-p))


def _geometric_quantile(log_upper: Array, p: Array) -> Array:
    trials = log_upper / np.log1p(-p)
    return np.maximum(np.ceil(stop_gradient(trials - TIE * np.minimum(trials, 1e3))), 1)


def _uniform_quantile(q: Array, low: Array, high: Array) -> Array:
    """The product may be rounded up past a whole number whose share already reaches `q`."""
    count = np.ceil(stop_gradient(q * (high - low)))
    return low - 1 + np.where((count - 1) / (high - low) >= q, count - 1, count)


define(
    name="geom",
    is_discrete=True,
    shapes=("p",),
    valid=lambda p: (p > 0) & (p <= 1),
    support=lambda p: (1, np.inf),
    density=lambda k, p: (1 - p) ** (k - 1) * p,
    log_density=lambda k, p: special.xlog1py(k - 1, -p) + np.log(p),
    tails=_geometric_tails,
    log_tails=lambda k, p: (log_tail(*_geometric_tails(k, p)), k * np.log1p(-p)),
    ppf=lambda q, p: _geometric_quantile(np.log1p(-q), p),
    isf=lambda q, p: _geometric_quantile(np.log(q), p),
    mean=lambda p: 1 / p,
    var=lambda p: (1 - p) / (p * p),
    entropy=lambda p: -np.log(p) - (1 - p) * np.log1p(-p) / p,
)
define(
    name="randint",
    is_discrete=True,
    shapes=("low", "high"),
    valid=lambda low, high: (low < high) & _is_whole(low) & _is_whole(high),
    support=lambda low, high: (low, high - 1),
    density=lambda k, low, high: np.where(k == k, 1 / (high - low), np.nan),
    tails=lambda k, low, high: ((k + 1 - low) / (high - low), (high - 1 - k) / (high - low)),
    ppf=_uniform_quantile,
    isf=lambda q, low, high: _uniform_quantile(1 - q, low, high),
    mean=lambda low, high: (low + high - 1) / 2,
    var=lambda low, high: ((high - low) ** 2 - 1) / 12,
    entropy=lambda low, high: np.log(high - low),
)


def _urn_is_valid(total: Array, good: Array, draws: Array) -> Array:
    are_whole = _is_whole(total) & _is_whole(good) & _is_whole(draws)
    return are_whole & (total > 0) & (good >= 0) & (draws >= 0) & (good <= total) & (draws <= total)


def _urn_log_mass(k: Array, total: Array, good: Array, draws: Array) -> Array:
    return _log_choose(good, k) + _log_choose(total - good, draws - k) - _log_choose(total, draws)


def _urn_log_tails(k: Array, total: Array, good: Array, draws: Array) -> tuple[Array, Array]:
    """Sums the masses from `k` away from the mean, until they no longer count.

    An upper tail in the good items that are drawn is a lower tail in the others.
    """
    k, total, good, draws = stop_gradient((k, total, good, draws))
    is_upper = (k + 0.5) * total > good * draws
    k, good = np.where(is_upper, draws - k - 1, k), np.where(is_upper, total - good, good)
    first, spare = _urn_log_mass(k, total, good, draws), total - good - draws
    term = np.where((k >= 0) & (spare + k >= 0) & np.isfinite(first), 1.0, 0.0)
    series = term
    while np.any(term > 1e-17 * series):
        term = np.maximum(term * k * (spare + k) / ((good - k + 1) * (draws - k + 1)), 0)
        series, k = series + term, k - 1
    near = first + np.log(series)
    far = np.log1p(-np.exp(near))
    return np.where(is_upper, far, near), np.where(is_upper, near, far)


define(
    name="hypergeom",
    is_discrete=True,
    shapes=("M", "n", "N"),
    valid=_urn_is_valid,
    support=lambda total, good, draws: (
        np.maximum(draws + good - total, 0),
        np.minimum(good, draws),
    ),
    log_density=_urn_log_mass,
    tails=lambda k, *urn: [np.exp(tail) for tail in _urn_log_tails(k, *urn)],
    log_tails=_urn_log_tails,
    mean=lambda total, good, draws: good * draws / total,
    var=lambda total, good, draws: (
        good * draws * (total - good) * (total - draws) / (total * total * (total - 1))
    ),
)
