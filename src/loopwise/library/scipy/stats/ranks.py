"""Ranks, and the tests that compare samples by them.

Exact p-values count arrangements: by the Gaussian binomial coefficient for Mann and Whitney's
statistic (Harding, Applied Statistics 33, 1984), and by lattice paths for Smirnov's (Viehmann,
arXiv:2102.08037). Ranks have no slope.
"""

import numpy as np
from scipy import special

from loopwise.library.arrays.axes import axis_last, each_index, is_short, with_axis
from loopwise.library.intrinsics import Array, Scalar, refuse_unless, static, stop_gradient
from loopwise.library.registry import implements, require_defaults
from loopwise.library.scipy.stats.results import (
    GREATER,
    LESS,
    TWO_SIDED,
    HypothesisResult,
    KstestResult,
    ModeResult,
    side_of,
)
from loopwise.library.scipy.stats.samples import check_policy, has_nan, reduce

COUNTED = 128
"""Up to this length, comparing every pair in lanes beats sorting and searching."""
EXACT_MANN_WHITNEY = 8
"""SciPy's default is exact if a sample is no larger than this, and nothing is tied."""
STABLE_MANN_WHITNEY = 100
"""The recurrence subtracts, and loses digits once both samples are much larger."""
EXACT_SMIRNOV = 10_000


def places(x: Array, among: Array) -> tuple[Array, Array]:
    """For each of `x`, how many of `among` are smaller, and how many are no larger."""
    x, among = stop_gradient((x, among))
    if is_short(len(among), COUNTED):
        below, up_to = np.empty(len(x), np.int64), np.empty(len(x), np.int64)
        for k in range(len(x)):
            below[k], up_to[k] = np.count_nonzero(among < x[k]), np.count_nonzero(among <= x[k])
        return below, up_to
    ordered = np.sort(among)
    return np.searchsorted(ordered, x, "left"), np.searchsorted(ordered, x, "right")


def ranks_and_ties(x: Array) -> tuple[Array, Array]:
    """The average rank of each element, and how many share it."""
    below, up_to = places(x, x)
    return (below + up_to + 1) / 2, (up_to - below).astype(np.float64)


def _ranked(x: Array, method: str) -> Array:
    if method == "average":
        return ranks_and_ties(x)[0]
    if method in ("min", "max"):
        below, up_to = places(x, x)
        return below + 1 if method == "min" else up_to
    order, ranks = np.argsort(stop_gradient(x), kind="stable"), np.empty(len(x), np.int64)
    rank = 0
    for k in range(len(x)):
        if method == "ordinal" or k == 0 or x[order[k]] != x[order[k - 1]]:
            rank += 1
        ranks[order[k]] = rank
    return ranks


@implements("scipy.stats.rankdata")
def rankdata(
    a: Array, method: str = "average", *, axis: int | None = None, nan_policy: str = "propagate"
) -> Array:
    if (method := static(method)) not in ("average", "min", "max", "dense", "ordinal"):
        raise ValueError(f'unknown method "{method}"')
    a, axis = with_axis(stop_gradient(a), axis)
    omits = check_policy(nan_policy, a) == "omit"
    ranks = np.empty(a.shape, np.float64 if method == "average" else np.int64)
    rows, out = axis_last(a, axis), axis_last(ranks, axis)
    for index in each_index(rows.shape[:-1]):
        out[index] = _ranked(rows[index], method)
    if method == "average":
        return np.where(a != a if omits else np.any(a != a, axis, keepdims=True), np.nan, ranks)
    refuse_unless(
        ~has_nan(a),
        "With a NaN in its input, `rankdata` gives floats in place of integers for this `method`.",
        "Drop the NaNs first: a[~np.isnan(a)]",
    )
    return ranks


@implements("scipy.stats.mode")
def mode(
    a: Array, axis: int | None = 0, nan_policy: str = "propagate", keepdims: bool = False
) -> ModeResult:
    """Of equally common values the least is taken. NaNs count as one value, and as the greatest."""
    a = np.asarray(a)
    if a.dtype.kind == "b":
        raise TypeError("Argument `a` is not recognized as numeric.")

    def commonest(x: Array) -> tuple[Scalar, Scalar]:
        refuse_unless(len(x) > 0, "`mode` has an empty sample here.", "Test its length first.")
        refuse_unless(
            a.dtype.kind == "f" or np.max(abs(x)) < 2.0**53,
            "`mode` cannot be compiled for integers beyond 2**53.",
            "Use `np.unique`.",
        )
        x = np.sort(x)
        below, up_to = places(x, x)
        counts = np.where(x == x, up_to - below, np.count_nonzero(x != x))
        return x[np.argmax(counts)], np.max(counts)

    value, count = reduce(
        commonest, (a,), axis, nan_policy, keepdims, count=2, least=0, dtype=np.float64
    )
    return ModeResult(value.astype(a.dtype), count.astype(np.int64))


def _mann_whitney_cdf(u: Scalar, m: int, n: int) -> tuple[Scalar, Scalar]:
    """The chance of a statistic up to `u`, and of `u` itself, for samples of sizes `m <= n`."""
    last = int(u)
    chances = np.zeros(m * n // 2 + 1)
    chances[0] = 1
    for i in range(1, m + 1):
        for k in range(i, last + 1):
            chances[k] += chances[k - i]
        for k in range(last, -1, -1):
            chances[k] = (chances[k] - (chances[k - n - i] if k >= n + i else 0)) * (i / (n + i))
    return np.sum(chances), chances[last]


@implements("scipy.stats.mannwhitneyu")
def mannwhitneyu(
    x: Array,
    y: Array,
    use_continuity: bool = True,
    alternative: str = "two-sided",
    axis: int | None = 0,
    method: str = "auto",
    *,
    nan_policy: str = "propagate",
    keepdims: bool = False,
) -> HypothesisResult:
    side, method = side_of(alternative), static(method)
    require_defaults("mannwhitneyu", method=method in ("auto", "asymptotic", "exact"))
    if method == "auto" and axis is not None and max(np.ndim(x), np.ndim(y)) > 1:
        refuse_unless(
            min(np.shape(x)[axis], np.shape(y)[axis]) > EXACT_MANN_WHITNEY,
            "Along an axis, `mannwhitneyu` cannot choose the `method` for samples this small.",
            "Give `method`, or test one pair of vectors at a time.",
        )

    def test(x: Array, y: Array) -> tuple[Scalar, Scalar]:
        if has_nan(x) or has_nan(y):
            return np.nan, np.nan
        (ranks, ties), m, n = ranks_and_ties(np.concatenate([x, y])), len(x), len(y)
        u, small, pairs = np.sum(ranks[:m]) - m * (m + 1) / 2, min(m, n), m * n
        extreme = max(u, pairs - u) if side == TWO_SIDED else u if side == GREATER else pairs - u
        is_simple = small <= EXACT_MANN_WHITNEY and np.all(ties == 1)
        if method == "exact" or (method == "auto" and is_simple):
            refuse_unless(
                small <= STABLE_MANN_WHITNEY,
                "`mannwhitneyu` cannot be compiled with this `method` for samples this large.",
                "Leave `method` out.",
            )
            reached = np.floor(extreme)
            tail, own = _mann_whitney_cdf(min(reached, pairs - reached), small, max(m, n))
            p = tail if 2 * reached >= pairs else 1 - tail + own
        else:
            tied = np.sum(ties * ties - 1) / ((m + n) * (m + n - 1))
            shift = extreme - pairs / 2 - (0.5 if use_continuity else 0.0)
            p = special.ndtr(-shift / np.sqrt(pairs / 12 * (m + n + 1 - tied)))
        return u, np.minimum(2 * p if side == TWO_SIDED else p, 1.0)

    found = reduce(test, (x, y), axis, nan_policy, keepdims, count=2, is_paired=False)
    return HypothesisResult(*found)


@implements("scipy.stats.kruskal")
def kruskal(
    *samples: Array, nan_policy: str = "propagate", axis: int | None = 0, keepdims: bool = False
) -> HypothesisResult:
    if len(samples) < 2:
        raise ValueError("Need at least two groups in stats.kruskal()")

    def test(*groups: Array) -> tuple[Scalar, Scalar]:
        pooled = np.concatenate(groups)
        centred = ranks_and_ties(pooled)[0] - (len(pooled) + 1) / 2
        between, start = np.float64(0), 0
        for group in groups:
            between += np.sum(centred[start : start + len(group)]) ** 2 / len(group)
            start += len(group)
        h = np.nan if has_nan(pooled) else (len(pooled) - 1) * between / np.sum(centred**2)
        return h, special.gammaincc((len(groups) - 1) / 2, h / 2)

    found = reduce(test, samples, axis, nan_policy, keepdims, count=2, is_paired=False)
    return HypothesisResult(*found)


def _smirnov_sf(gap: Scalar, m: int, n: int, side: int) -> Scalar:
    """The share of the paths from (0, 0) to (m, n) on which `i * n - j * m` reaches `gap`."""
    shares = np.zeros(n + 1)
    for i in range(m + 1):
        share = np.float64(0)
        for j in range(n + 1):
            lead = i * n - j * m
            is_beyond = (abs(lead) if side == TWO_SIDED else lead) >= gap
            share = np.float64(1) if is_beyond else (i * shares[j] + j * share) / max(i + j, 1)
            shares[j] = share
    return shares[n]


@implements("scipy.stats.ks_2samp")
def ks_2samp(
    data1: Array,
    data2: Array,
    alternative: str = "two-sided",
    method: str = "auto",
    *,
    axis: int | None = 0,
    nan_policy: str = "propagate",
    keepdims: bool = False,
) -> KstestResult:
    side = side_of(alternative)
    require_defaults("ks_2samp", method=static(method) in ("auto", "exact"))

    def test(x: Array, y: Array) -> tuple[Scalar, ...]:
        m, n = len(x), len(y)
        refuse_unless(
            0 < min(m, n) <= max(m, n) <= EXACT_SMIRNOV and not (has_nan(x) or has_nan(y)),
            "`ks_2samp` can be compiled only for 1 to 10,000 observations, none of them NaN.",
            "Drop NaNs with nan_policy='omit', or use lw.callback.",
        )
        pooled = np.concatenate([np.sort(x), np.sort(y)])
        in_x, in_y = places(pooled, x)[1], places(pooled, y)[1]
        gaps = in_x / m - in_y / n
        top, bottom = np.argmax(gaps), np.argmin(gaps)
        is_below = -gaps[bottom] > gaps[top] if side == TWO_SIDED else side == LESS
        at = bottom if is_below else top
        gap = abs(in_x[at] * n - in_y[at] * m)
        return gap / (m * n), _smirnov_sf(gap, m, n, side), pooled[at], -1 if is_below else 1

    samples = np.asarray(data1), np.asarray(data2)
    gap, p, at, sign = reduce(
        test, samples, axis, nan_policy, keepdims, count=4, least=0, is_paired=False, dtype=float
    )
    if axis is None or max(samples[0].ndim, samples[1].ndim) < 2:
        at, sign = at.astype(np.result_type(*samples)), sign.astype(np.int8)
    return KstestResult(gap, p, at, sign)
