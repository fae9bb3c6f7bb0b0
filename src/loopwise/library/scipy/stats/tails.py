"""The densities and tail areas that several distributions and tests share."""

import numpy as np
from scipy import special

from loopwise.library.intrinsics import Array, derivative_order

NEARLY_NORMAL = 1e4
"""The degrees of freedom beyond which Student's tail is computed from the normal one."""


def gamma_log_density(x: Array, a: Array) -> Array:
    return special.xlogy(a - 1, x) - x - special.gammaln(a)


def gamma_tails(x: Array, a: Array) -> tuple[Array, Array]:
    return special.gammainc(a, x), special.gammaincc(a, x)


def beta_log_density(x: Array, a: Array, b: Array) -> Array:
    return special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b)


def beta_tails(x: Array, rest: Array, a: Array, b: Array) -> tuple[Array, Array]:
    """Given `x` and `rest = 1 - x`. The tail that `x` lies in is computed, and gives the other."""
    is_upper = x * (b + 1) > rest * (a + 1)
    tail = special.betainc(
        np.where(is_upper, b, a), np.where(is_upper, a, b), np.where(is_upper, rest, x)
    )
    return np.where(is_upper, 1 - tail, tail), np.where(is_upper, tail, 1 - tail)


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
