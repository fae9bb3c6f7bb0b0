"""The continuous distributions whose tails are incomplete gamma or beta functions."""

import math

import numpy as np
from scipy import special

from loopwise.library.intrinsics import Array
from loopwise.library.scipy.stats import tails
from loopwise.library.scipy.stats.adapters import define


def _gamma_entropy(a: Array) -> Array:
    return a + special.gammaln(a) + (1 - a) * special.digamma(a)


define(
    name="gamma",
    shapes=("a",),
    support=lambda a: (0.0, np.inf),
    log_density=tails.gamma_log_density,
    tails=tails.gamma_tails,
    ppf=lambda q, a: special.gammaincinv(a, q),
    isf=lambda q, a: special.gammainccinv(a, q),
    mean=lambda a: a,
    var=lambda a: a,
    entropy=_gamma_entropy,
)
define(
    name="chi2",
    shapes=("df",),
    support=lambda df: (0.0, np.inf),
    log_density=lambda z, df: tails.gamma_log_density(z / 2, df / 2) - math.log(2),
    tails=lambda z, df: tails.gamma_tails(z / 2, df / 2),
    ppf=lambda q, df: 2 * special.gammaincinv(df / 2, q),
    isf=lambda q, df: 2 * special.gammainccinv(df / 2, q),
    mean=lambda df: df,
    var=lambda df: 2 * df,
    entropy=lambda df: _gamma_entropy(df / 2) + math.log(2),
)
define(
    name="invgamma",
    shapes=("a",),
    support=lambda a: (0.0, np.inf),
    is_open=True,
    log_density=lambda z, a: -(a + 1) * np.log(z) - 1 / z - special.gammaln(a),
    tails=lambda z, a: tails.gamma_tails(1 / z, a)[::-1],
    ppf=lambda q, a: 1 / special.gammainccinv(a, q),
    isf=lambda q, a: 1 / special.gammaincinv(a, q),
    mean=lambda a: np.where(a > 1, 1 / (a - 1), np.inf),
    var=lambda a: np.where(a > 2, 1 / ((a - 1) ** 2 * (a - 2)), np.inf),
    entropy=lambda a: _gamma_entropy(a) - 2 * special.digamma(a),
)


def _beta_entropy(a: Array, b: Array) -> Array:
    own = (a - 1) * special.digamma(a) + (b - 1) * special.digamma(b)
    return special.betaln(a, b) - own + (a + b - 2) * special.digamma(a + b)


define(
    name="beta",
    shapes=("a", "b"),
    support=lambda a, b: (0.0, 1.0),
    log_density=tails.beta_log_density,
    tails=lambda z, a, b: tails.beta_tails(z, 1 - z, a, b),
    ppf=lambda q, a, b: special.betaincinv(a, b, q),
    isf=lambda q, a, b: special.betainccinv(a, b, q),
    mean=lambda a, b: a / (a + b),
    var=lambda a, b: a * b / ((a + b) ** 2 * (a + b + 1)),
    entropy=_beta_entropy,
)


def _student_entropy(df: Array) -> Array:
    """The series in `1 / df` takes over where the digammas would cancel."""
    half = df / 2
    gap = (half + 0.5) * (special.digamma(half + 0.5) - special.digamma(half))
    series = 0.5 * math.log(math.tau * math.e) + (1 + (0.25 - 1 / (6 * df)) / df) / df
    return np.where(df > 2000, series, gap + 0.5 * np.log(df) + special.betaln(half, 0.5))


define(
    name="t",
    shapes=("df",),
    log_density=tails.student_log_density,
    tails=tails.student_tails,
    ppf=lambda q, df: special.stdtrit(df, q),
    isf=lambda q, df: -special.stdtrit(df, q),
    mean=lambda df: np.where(df > 1, 0.0, np.inf),
    var=lambda df: np.where(df > 2, 1 + 2 / (df - 2), np.where(df > 1, np.inf, np.nan)),
    entropy=_student_entropy,
)


def _fisher_log_density(z: Array, dfn: Array, dfd: Array) -> Array:
    a, b, ratio = dfn / 2, dfd / 2, dfn / dfd
    shape = special.xlogy(a - 1, z) - (a + b) * np.log1p(ratio * z)
    return shape + a * np.log(ratio) - special.betaln(a, b)


def _fisher_quantile(q: Array, dfn: Array, dfd: Array, is_upper: bool) -> Array:
    """A beta quantile and its complement are found apart, so that both are precise."""
    own, other = (special.betaincinv, special.betainccinv)[:: -1 if is_upper else 1]
    return dfd / dfn * own(dfn / 2, dfd / 2, q) / other(dfd / 2, dfn / 2, q)


def _fisher_var(dfn: Array, dfd: Array) -> Array:
    return np.where(dfd > 4, 2 * (dfd / (dfd - 2)) ** 2 * (1 + (dfd - 2) / dfn) / (dfd - 4), np.inf)


def _fisher_entropy(dfn: Array, dfd: Array) -> Array:
    a, b = dfn / 2, dfd / 2
    return _beta_entropy(a, b) + 2 * (special.digamma(a + b) - special.digamma(b)) + np.log(b / a)


define(
    name="f",
    shapes=("dfn", "dfd"),
    support=lambda dfn, dfd: (0.0, np.inf),
    log_density=_fisher_log_density,
    tails=tails.fisher_tails,
    ppf=lambda q, dfn, dfd: _fisher_quantile(q, dfn, dfd, is_upper=False),
    isf=lambda q, dfn, dfd: _fisher_quantile(q, dfn, dfd, is_upper=True),
    mean=lambda dfn, dfd: np.where(dfd > 2, dfd / (dfd - 2), np.inf),
    var=_fisher_var,
    entropy=_fisher_entropy,
)
