"""Tail areas and their inverses that several distributions and tests share.

Inverses are SciPy's special functions, and have the derivatives that their equations imply.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from loopwise.library.elementary.floating import DOUBLE
from loopwise.library.intrinsics import Array, derivative_order, stop_gradient

NEARLY_NORMAL = 1e4
"""The degrees of freedom beyond which Student's tail is computed from the normal one."""


def as_roots(x: Array, residual: Callable[[Array], Array], slope: Callable[..., Array]) -> Array:
    """`as_root` for each element alone, where the residual has the positive derivative `slope`.

    Each step of Newton's method moves no value, and makes one more order of derivative right.
    """
    if derivative_order():
        steepness = np.maximum(stop_gradient(slope(x)), DOUBLE.tiny)
        for _ in tuple(range(derivative_order())):
            miss = residual(x)
            x = x - (miss - stop_gradient(miss)) / steepness
    return x


def gamma_log_density(x: Array, a: Array) -> Array:
    return special.xlogy(a - 1, x) - x - special.gammaln(a)


def gamma_tails(x: Array, a: Array) -> tuple[Array, Array]:
    return special.gammainc(a, x), special.gammaincc(a, x)


def gamma_quantile(q: Array, a: Array, is_upper: bool) -> Array:
    inverse = special.gammainccinv if is_upper else special.gammaincinv
    return as_roots(
        inverse(*stop_gradient((a, q))),
        lambda x: q - special.gammaincc(a, x) if is_upper else special.gammainc(a, x) - q,
        lambda x: np.exp(gamma_log_density(x, a)),
    )


def beta_log_density(x: Array, a: Array, b: Array) -> Array:
    return special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b)


def beta_tails(x: Array, rest: Array, a: Array, b: Array) -> tuple[Array, Array]:
    """Given `x` and `rest = 1 - x`. The tail that `x` lies in is computed, and gives the other."""
    is_upper = x * (b + 1) > rest * (a + 1)
    tail = special.betainc(
        np.where(is_upper, b, a), np.where(is_upper, a, b), np.where(is_upper, rest, x)
    )
    return np.where(is_upper, 1 - tail, tail), np.where(is_upper, tail, 1 - tail)


def beta_quantile(q: Array, a: Array, b: Array, is_upper: bool) -> Array:
    inverse = special.betainccinv if is_upper else special.betaincinv

    def residual(x: Array) -> Array:
        lower, upper = beta_tails(x, 1 - x, a, b)
        return q - upper if is_upper else lower - q

    x = inverse(*stop_gradient((a, b, q)))
    return as_roots(x, residual, lambda x: np.exp(beta_log_density(x, a, b)))


def fisher_tails(x: Array, dfn: Array, dfd: Array) -> tuple[Array, Array]:
    odds = dfn * x / dfd
    share = np.where(odds == np.inf, 1, odds / (1 + odds))
    return beta_tails(share, 1 / (1 + odds), dfn / 2, dfd / 2)


def student_log_density(t: Array, df: Array) -> Array:
    df = np.minimum(df, 1e100)
    return -(df + 1) / 2 * np.log1p(t * t / df) - 0.5 * np.log(df) - special.betaln(0.5, df / 2)


def student_tails(t: Array, df: Array) -> tuple[Array, Array]:
    """For many degrees of freedom, by Hill's transformation (Comm. ACM 13, 1970, algorithm 395)."""
    df, size = np.minimum(df, 1e100), np.where(t < 0, -t, t)
    tail = 0.5 * fisher_tails(t * t, 1.0, np.minimum(df, NEARLY_NORMAL))[1]
    if np.any(df > NEARLY_NORMAL):
        y, b = np.minimum((df - 0.5) * np.log1p(t * t / df), 2000.0), 48 * (df - 0.5) ** 2
        higher = (((0.4 * y + 3.3) * y + 24) * y + 85.5) / (0.8 * y * y + 100 + b)
        normal = special.ndtr(-(1 + (y + 3 - higher) / b) * np.sqrt(y))
        tail = np.where(df > NEARLY_NORMAL, normal, tail)
    if derivative_order():  # Going by way of `t * t` loses the slope at zero.
        series = size * (1 - (df + 1) / (6 * df) * t * t) * np.exp(student_log_density(0.0, df))
        tail = np.where(t * t < 1e-8 * np.minimum(df, 1), 0.5 - series, tail)
    return np.where(t < 0, tail, 1 - tail), np.where(t < 0, 1 - tail, tail)


def student_quantile(q: Array, df: Array) -> Array:
    return as_roots(
        special.stdtrit(*stop_gradient((df, q))),
        lambda t: student_tails(t, df)[0] - q,
        lambda t: np.exp(student_log_density(t, df)),
    )
