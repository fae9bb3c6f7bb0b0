"""Straight lines and correlations.

Kendall's tau compares every pair. Its exact distribution and its variance with ties are from
Kendall, "Rank Correlation Methods" (1970).
"""

import warnings
from typing import Any

import numpy as np
from scipy import stats

from loopwise.errors import UnsupportedError
from loopwise.library.arrays.axes import is_short
from loopwise.library.intrinsics import Array, Scalar, static, stop_gradient
from loopwise.library.registry import implements, require_defaults
from loopwise.library.scipy.stats.normal import normal_tails
from loopwise.library.scipy.stats.ranks import ranks_and_ties
from loopwise.library.scipy.stats.results import (
    LinregressResult,
    PearsonRResult,
    SignificanceResult,
    p_value,
    side_of,
)
from loopwise.library.scipy.stats.samples import (
    check_policy,
    deviations,
    has_nan,
    reduce,
)
from loopwise.library.scipy.stats.tails import student_tails

CONSTANT = "An input array is constant; the correlation coefficient is not defined."
EXACT_KENDALL = 33
"""SciPy's default is exact up to this many observations, if nothing is tied."""


def _within_one(r: Scalar) -> Scalar:
    return np.sign(r) if abs(r) > 1 else r


def _significance(r: Array, df: Scalar, side: int, floor: float = 0.0) -> Array:
    """Of a correlation. A `floor` keeps the statistic of a perfect one finite."""
    t = r * np.sqrt(df / ((1 - r + floor) * (1 + r + floor)))
    return p_value(student_tails(t, np.float64(df)), side)


def _correlation(x: Array, y: Array) -> Scalar:
    dx, dy = deviations(x), deviations(y)
    x_size, y_size = np.max(abs(stop_gradient(dx))), np.max(abs(stop_gradient(dy)))
    if x_size == 0 or y_size == 0:
        warnings.warn(CONSTANT, stats.ConstantInputWarning, stacklevel=2)
    dx, dy = dx / x_size, dy / y_size  # So that no square overflows.
    return _within_one(np.sum(dx * dy) / np.sqrt(np.sum(dx * dx) * np.sum(dy * dy)))


@implements("scipy.stats.linregress")
def linregress(
    x: Array,
    y: Array,
    alternative: str = "two-sided",
    *,
    axis: int | None = 0,
    nan_policy: str = "propagate",
    keepdims: bool = False,
) -> LinregressResult:
    side = side_of(alternative)

    def fit(x: Array, y: Array) -> tuple[Scalar, ...]:
        dx, dy, df = deviations(x), deviations(y), len(x) - 2
        xx, xy, yy = np.mean(dx * dx), np.mean(dx * dy), np.mean(dy * dy)
        if has_nan(x) or has_nan(y):
            return (np.float64(np.nan),) * 6
        if np.all(x == x[0]):
            raise ValueError("Cannot calculate a linear regression if all x values are identical")
        slope, r, middle = xy / xx, _within_one(xy / np.sqrt(xx * yy)), np.mean(x)
        if df == 0:
            p, error = np.float64(y[0] == y[1]), np.float64(0)
        else:
            p, error = _significance(r, df, side, 1e-20), np.sqrt((1 - r * r) * yy / xx / df)
        return slope, np.mean(y) - slope * middle, r, p, error, error * np.sqrt(xx + middle**2)

    found = reduce(fit, (x, y), axis, nan_policy, keepdims, count=6, least=2, dtype=float)
    return LinregressResult(*found)


@implements("scipy.stats.pearsonr")
def pearsonr(
    x: Array, y: Array, *, alternative: str = "two-sided", method: Any = None, axis: int | None = 0
) -> PearsonRResult:
    require_defaults("pearsonr", method=method is None)
    side, x, y = side_of(alternative), np.asarray(x), np.asarray(y)
    ndim = max(x.ndim, y.ndim)
    x, y = x[(None,) * (ndim - x.ndim)], y[(None,) * (ndim - y.ndim)]
    count = x.size if axis is None else x.shape[axis]
    if count != (y.size if axis is None else y.shape[axis]):
        raise ValueError("`x` and `y` must have the same length along `axis`.")
    if count < 2:
        raise ValueError("`x` and `y` must have length at least 2.")

    def test(x: Array, y: Array) -> tuple[Scalar, Scalar]:
        r = _correlation(x, y)
        if count == 2:
            return np.rint(r), abs(np.rint(r))
        return r, _significance(r, count - 2, side)

    r, p = reduce(test, (x, y), axis, "propagate", count=2)
    return PearsonRResult(r, p, np.full(r.shape, count)[()], np.full(r.shape, side)[()])


def _variables(a: Array, axis: int | None) -> Array:
    """With one variable to a row."""
    a = np.ravel(a) if axis is None else np.asarray(a)
    if a.ndim > 2:
        raise ValueError("spearmanr only handles 1-D or 2-D arrays")
    return np.atleast_2d(a.T if axis == 0 else a)


@implements("scipy.stats.spearmanr")
def spearmanr(
    a: Array,
    b: Array = None,
    axis: int | None = 0,
    nan_policy: str = "propagate",
    alternative: str = "two-sided",
) -> SignificanceResult:
    side, axis = side_of(alternative), static(axis)
    require_defaults("spearmanr", axis=axis in (0, 1, None))
    if b is None and (np.ndim(a) < 2 or axis is None):
        raise ValueError("`spearmanr` needs at least 2 variables to compare")
    rows = np.concatenate([_variables(x, axis) for x in ((a,) if b is None else (a, b))])

    def test(x: Array, y: Array) -> tuple[Scalar, Scalar]:
        r = _correlation(ranks_and_ties(x)[0], ranks_and_ties(y)[0])
        r = np.float64(np.nan) if has_nan(x) or has_nan(y) else r
        return r, _significance(r, len(x) - 2, side)

    if static(len(rows)) == 2:
        pair = rows[0], rows[1]
        return SignificanceResult(*reduce(test, pair, 0, nan_policy, count=2, least=2, dtype=float))
    if check_policy(nan_policy, rows) == "omit" or len(rows) < 2:
        raise UnsupportedError(
            "With this `nan_policy` or shape, `spearmanr` can be compiled only for two variables.",
            "Call it for each pair.",
        )
    r = np.corrcoef(stats.rankdata(rows, axis=1))
    return SignificanceResult(r, _significance(r, rows.shape[1] - 2, side))


def _inversions_cdf(last: int, n: int) -> tuple[Scalar, Scalar]:
    """The chance that a random order of `n` has up to `last` inversions, and exactly that many."""
    chances = np.zeros(n * (n - 1) // 4 + 1 if is_short(n, EXACT_KENDALL) else last + 1)
    chances[0] = 1
    for i in range(2, n + 1):
        for k in range(1, last + 1):
            chances[k] += chances[k - 1]
        for k in range(last, -1, -1):
            chances[k] = (chances[k] - (chances[k - i] if k >= i else 0)) / i
    return np.sum(chances), chances[last]


def _kendall_variance(x_ties: Array, y_ties: Array) -> Scalar:
    """Of the score. Each element adds its share of the terms for its group of ties."""
    n = np.float64(len(x_ties))
    pairs, (s, t) = n * (n - 1), (x_ties - 1, y_ties - 1)
    main = (pairs * (2 * n + 5) - np.sum(s * (2 * s + 7)) - np.sum(t * (2 * t + 7))) / 18
    triples = np.sum(s * (s - 1)) * np.sum(t * (t - 1)) / (9 * pairs * (n - 2))
    return main + np.sum(s) * np.sum(t) / (2 * pairs) + triples


def _concordance(x: Array, y: Array) -> Scalar:
    """The pairs that two rankings order alike, less those that they order oppositely.

    In the order of `x`, a Fenwick tree counts the earlier values of `y` up to any rank. Elements
    enter it only once `x` has moved on, so ties count for neither.
    """
    order, n = np.argsort(x), len(x)
    x, y, tree, entered, score = x[order], y[order], np.zeros(n + 1, np.int64), 0, np.int64(0)

    def up_to(rank: Scalar) -> Scalar:
        count: Scalar = np.int64(0)
        while rank > 0:
            count, rank = count + tree[rank], rank & (rank - 1)
        return count

    for i in range(n):
        while x[entered] < x[i]:
            node, entered = y[entered], entered + 1
            while node <= n:
                tree[node] += 1
                node += node & -node
        score += up_to(y[i] - 1) - (entered - up_to(y[i]))
    return np.float64(score)


@implements("scipy.stats.kendalltau")
def kendalltau(
    x: Array,
    y: Array,
    *,
    nan_policy: str = "propagate",
    method: str = "auto",
    variant: str = "b",
    alternative: str = "two-sided",
    axis: int | None = None,
    keepdims: bool = False,
) -> SignificanceResult:
    side, method, variant = side_of(alternative), static(method), static(variant)
    if method not in ("auto", "asymptotic", "exact"):
        raise ValueError(f"Unknown method {method} specified. Use 'auto', 'exact' or 'asymptotic'.")
    if variant not in ("b", "c"):
        raise ValueError(f"Unknown variant of the method chosen: {variant}.")

    def test(x: Array, y: Array) -> tuple[Scalar, Scalar]:
        (x_ranks, x_ties), (y_ranks, y_ties), n = ranks_and_ties(x), ranks_and_ties(y), len(x)
        pairs = n * (n - 1) // 2
        x_untied, y_untied = pairs - np.sum(x_ties - 1) / 2, pairs - np.sum(y_ties - 1) / 2
        if has_nan(x) or has_nan(y) or x_untied == 0 or y_untied == 0:
            return np.nan, np.nan
        score = _concordance(x_ranks.astype(np.int64), y_ranks.astype(np.int64))
        if variant == "b":
            tau = score / np.sqrt(x_untied * y_untied)
        else:
            classes = np.rint(min(np.sum(1 / x_ties), np.sum(1 / y_ties)))
            tau = 2 * score * classes / (n * n * (classes - 1))
        has_ties, fewer = x_untied + y_untied < 2 * pairs, int(pairs - abs(score)) // 2
        if method == "exact" and has_ties:
            raise ValueError("Ties found, exact method cannot be used.")
        is_simple = not has_ties and (n <= EXACT_KENDALL or fewer <= 1)
        if method == "exact" or (method == "auto" and is_simple):
            near, own = _inversions_cdf(fewer, n)
            tails = (near, 1 - near + own) if score < 0 else (1 - near + own, near)
        else:
            tails = normal_tails(score / np.sqrt(_kendall_variance(x_ties, y_ties)))
        return tau, p_value(tails, side)

    found = reduce(test, (x, y), axis, nan_policy, keepdims, count=2, least=2, dtype=float)
    return SignificanceResult(*found)
