"""The derivatives of distribution functions and of their inverses.

Nearly all are incomplete gamma or beta functions, and take their slopes from those of the
library's. Each family is stated once, as the slopes of its lower tail. Those of the upper tail are
their negatives, and those of a quantile follow from the implicit function theorem.
"""

import math

import numpy as np
from scipy import special

from loopwise.library.intrinsics import Scalar
from loopwise.library.scipy.special.rules import Rule, give_slopes, library_slopes, whole

GAMMA_IN_SHAPE, GAMMA_IN_X = library_slopes("loopwise.library.special.incomplete._incomplete_gamma")
BETA_IN_A, BETA_IN_B, BETA_IN_X = library_slopes("scipy.special.betainc")

MANY_DEGREES = 1e5
"""Beyond these, the terms of Student's slope in `df` cancel. Its series in `1 / df` serves."""


def _gamma_density(a: Scalar, x: Scalar) -> Scalar:
    return 0.0 if x < 0 else GAMMA_IN_X(a, x, 0.0, 0.0)[0]


def _gamma_in_shape(a: Scalar, x: Scalar) -> Scalar:
    return GAMMA_IN_SHAPE(a, x, special.gammainc(a, x), special.gammaincc(a, x))[0]


def _beta_density(a: Scalar, b: Scalar, x: Scalar) -> Scalar:
    return BETA_IN_X(a, b, x, 0.0)


def _beta_in_a(a: Scalar, b: Scalar, x: Scalar) -> Scalar:
    return BETA_IN_A(a, b, x, special.betainc(a, b, x))


def _beta_in_b(a: Scalar, b: Scalar, x: Scalar) -> Scalar:
    return BETA_IN_B(a, b, x, special.betainc(a, b, x))


def _student_density(df: Scalar, t: Scalar) -> Scalar:
    if df == np.inf:
        return np.exp(-t * t / 2) / math.sqrt(math.tau)
    return np.exp(-(df + 1) / 2 * np.log1p(t * t / df) - special.betaln(df / 2, 0.5)) / np.sqrt(df)


def _student_in_df(df: Scalar, t: Scalar) -> Scalar:
    """Of the two complementary arguments of the beta function, the smaller keeps its digits."""
    if df > MANY_DEGREES:
        series = (1 + t * t) / 4 + t * t * (1 - t * t) / (12 * df)
        return _student_density(df, t) * t * series / (df * df)
    half, in_scale = np.float64(0.5), -_student_density(df, t) * t / (2 * df)
    if abs(t) < 1e-8:  # The beta function has a cusp at zero. This is linear in `t`.
        return in_scale * (1 - df * (special.digamma(df / 2 + half) - special.digamma(df / 2)))
    if t * t < df:
        return in_scale + np.sign(t) / 4 * _beta_in_b(half, df / 2, t * t / (df + t * t))
    return in_scale - np.sign(t) / 4 * _beta_in_a(df / 2, half, df / (df + t * t))


def _fisher_density(dfn: Scalar, dfd: Scalar, x: Scalar) -> Scalar:
    a, b, odds = dfn / 2, dfd / 2, dfn * x / dfd
    log = special.xlogy(a - 1, odds) - (a + b) * np.log1p(odds) - special.betaln(a, b)
    return np.exp(log) * dfn / dfd


def _fisher_in_dfn(dfn: Scalar, dfd: Scalar, x: Scalar) -> Scalar:
    in_shape = _beta_in_a(dfn / 2, dfd / 2, dfn * x / (dfn * x + dfd))
    return in_shape / 2 + _fisher_density(dfn, dfd, x) * x / dfn


def _fisher_in_dfd(dfn: Scalar, dfd: Scalar, x: Scalar) -> Scalar:
    in_shape = _beta_in_b(dfn / 2, dfd / 2, dfn * x / (dfn * x + dfd))
    return in_shape / 2 - _fisher_density(dfn, dfd, x) * x / dfd


def _binomial_in_p(k: Scalar, n: Scalar, p: Scalar) -> Scalar:
    k, n = np.floor(k), whole(n)
    return -_beta_density(k + 1, n - k, p) if 0 <= k < n else 0.0


def _noncentral_density(x: Scalar, df: Scalar, nc: Scalar) -> Scalar:
    """Of chi-squared. The second form is the first, with the factors that overflow cancelled."""
    if x * nc < 1:
        central = _gamma_density(df / 2, x / 2) / 2
        return central * np.exp(-nc / 2) * special.hyp0f1(df / 2, x * nc / 4)
    log = (df - 2) / 4 * np.log(x / nc) - (np.sqrt(x) - np.sqrt(nc)) ** 2 / 2
    return np.exp(log) * special.ive(df / 2 - 1, np.sqrt(x * nc)) / 2


def _ndtri_exp(log: Scalar, x: Scalar) -> Scalar:
    """The distribution function over the density."""
    return math.sqrt(math.pi / 2) * special.erfcx(-x / math.sqrt(2))


def _of_tail(slope: Rule | None, sign: int) -> Rule | None:
    """`slope` takes the arguments alone, in double precision. A NaN spreads to it."""
    if slope is None:
        return None

    def rule(*values: Scalar) -> Scalar:
        return np.nan if np.isnan(values[-1]) else sign * slope(*map(np.float64, values[:-1]))

    return rule


def _of_quantile(slope: Rule | None, density: Rule) -> Rule | None:
    if slope is None:
        return None

    def rule(*values: Scalar) -> Scalar:
        point = [np.float64(x) for x in (*values[:-2], values[-1])]
        return np.nan if np.isnan(values[-1]) else -slope(*point) / density(*point)

    return rule


def _family(slopes: tuple[Rule | None, ...], density: Rule, **names: str) -> None:
    """`slopes` are those in the parameters, and `names` has the ufuncs by their roles."""
    for role, name in names.items():
        sign = 1 if role in ("cdf", "ppf") else -1
        if role in ("cdf", "sf"):
            rules = [_of_tail(slope, sign) for slope in (*slopes, density)]
        else:
            in_probability = (lambda *point: -1.0) if sign > 0 else (lambda *point: 1.0)
            rules = [_of_quantile(slope, density) for slope in (*slopes, in_probability)]
        give_slopes(**{name: tuple(rules)})


_family((_gamma_in_shape,), _gamma_density, ppf="gammaincinv", isf="gammainccinv")
_family((_beta_in_a, _beta_in_b), _beta_density, sf="betaincc", ppf="betaincinv", isf="betainccinv")
_family((_student_in_df,), _student_density, cdf="stdtr", ppf="stdtrit")
_family((_fisher_in_dfn, _fisher_in_dfd), _fisher_density, cdf="fdtr", sf="fdtrc", ppf="fdtri")
_family((None, None), _binomial_in_p, cdf="bdtr", sf="bdtrc", ppf="bdtri")
_family(
    (lambda df, x: _gamma_in_shape(df / 2, x / 2) / 2,),
    lambda df, x: _gamma_density(df / 2, x / 2) / 2,
    cdf="chdtr",
    sf="chdtrc",
    isf="chdtri",
)
_family(
    (
        lambda rate, a, x: x * _gamma_density(a, rate * x),
        lambda rate, a, x: _gamma_in_shape(a, rate * x),
    ),
    lambda rate, a, x: rate * _gamma_density(a, rate * x),
    cdf="gdtr",
    sf="gdtrc",
    ppf="gdtrix",
)
_family((None,), lambda k, m: -_gamma_density(whole(k) + 1, m), cdf="pdtr", sf="pdtrc", ppf="pdtri")
_family(
    (None, None),
    lambda k, n, p: _beta_density(whole(n), whole(k) + 1, p),
    cdf="nbdtr",
    sf="nbdtrc",
    ppf="nbdtri",
)

give_slopes(
    ndtri_exp=(_ndtri_exp,),
    chndtr=(
        lambda x, df, nc, y: _noncentral_density(np.float64(x), np.float64(df), nc),
        None,
        lambda x, df, nc, y: -_noncentral_density(np.float64(x), np.float64(df) + 2, nc),
    ),
)
