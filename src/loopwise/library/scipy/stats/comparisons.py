"""Tests of means and of counts: Student's, Welch's, the analysis of variance, and chi-squared."""

import warnings
from typing import Any

import numpy as np
from scipy import special, stats

from loopwise.library.intrinsics import Array, DType, Scalar
from loopwise.library.registry import implements, require_defaults
from loopwise.library.scipy.stats.families import floats
from loopwise.library.scipy.stats.results import HypothesisResult, TtestResult, p_value, side_of
from loopwise.library.scipy.stats.samples import deviations, float_type, has_nan, reduce
from loopwise.library.scipy.stats.summaries import variance
from loopwise.library.scipy.stats.tails import fisher_tails, student_tails


def _t_test(
    estimate: Array, error: Array, df: Array, alternative: str, dtype: DType, expected: Array = 0.0
) -> TtestResult:
    side, t = side_of(alternative), (estimate - expected) / error
    p = np.where(df > 0, p_value(student_tails(t, df), side), np.nan)
    fields = [np.broadcast_to(x, t.shape).astype(dtype)[()] for x in (t, p, df, estimate, error)]
    return TtestResult(*fields, np.full(t.shape, side)[()])  # type: ignore[call-arg]


def _one_mean(x: Array) -> tuple[Scalar, Scalar, Scalar]:
    """The mean, its standard error, and the degrees of freedom."""
    return np.mean(x), np.sqrt(variance(x, 1) / len(x)), np.nan if has_nan(x) else len(x) - 1.0


@implements("scipy.stats.ttest_1samp")
def ttest_1samp(
    a: Array,
    popmean: Array,
    axis: int | None = 0,
    nan_policy: str = "propagate",
    alternative: str = "two-sided",
    *,
    keepdims: bool = False,
) -> TtestResult:
    def summary(x: Array, expected: Array) -> tuple[Scalar, ...]:
        if len(expected) != 1:
            raise ValueError("`popmean.shape[axis]` must equal 1.")
        return *_one_mean(x), expected[0]

    mean, error, df, expected = reduce(
        summary, (a, popmean), axis, nan_policy, keepdims, count=4, is_paired=False, dtype=float
    )
    return _t_test(mean, error, df, alternative, float_type(a, popmean), expected)


@implements("scipy.stats.ttest_rel")
def ttest_rel(
    a: Array,
    b: Array,
    axis: int | None = 0,
    nan_policy: str = "propagate",
    alternative: str = "two-sided",
    *,
    keepdims: bool = False,
) -> TtestResult:
    mean, error, df = reduce(
        lambda x, y: _one_mean(x - y), (a, b), axis, nan_policy, keepdims, count=3, dtype=float
    )
    return _t_test(mean, error, df, alternative, float_type(a, b))


def _difference_error(first: Array, m: Array, second: Array, n: Array, is_pooled: bool) -> Any:
    """The standard error and the degrees of freedom, from two variances and counts."""
    if is_pooled:
        squares = np.where(m == 1, 0, (m - 1) * first) + np.where(n == 1, 0, (n - 1) * second)
        return np.sqrt(squares / (m + n - 2) * (1 / m + 1 / n)), m + n - 2
    first, second = first / m, second / n
    df = (first + second) ** 2 / (first**2 / (m - 1) + second**2 / (n - 1))
    return np.sqrt(first + second), np.where(df == df, df, 1.0)[()]


@implements("scipy.stats.ttest_ind")
def ttest_ind(
    a: Array,
    b: Array,
    *,
    axis: int | None = 0,
    equal_var: bool = True,
    nan_policy: str = "propagate",
    alternative: str = "two-sided",
    trim: float = 0,
    method: Any = None,
    keepdims: bool = False,
) -> TtestResult:
    require_defaults("ttest_ind", trim=trim == 0, method=method is None)

    def summary(x: Array, y: Array) -> tuple[Scalar, ...]:
        m, n = np.float64(len(x)), np.float64(len(y))
        error, df = _difference_error(variance(x, 1), m, variance(y, 1), n, equal_var)
        return np.mean(x) - np.mean(y), error, np.nan if has_nan(x) or has_nan(y) else df

    difference, error, df = reduce(
        summary, (a, b), axis, nan_policy, keepdims, count=3, is_paired=False, dtype=float
    )
    return _t_test(difference, error, df, alternative, float_type(a, b))


@implements("scipy.stats.ttest_ind_from_stats")
def ttest_ind_from_stats(
    mean1: Array,
    std1: Array,
    nobs1: Array,
    mean2: Array,
    std2: Array,
    nobs2: Array,
    equal_var: bool = True,
    alternative: str = "two-sided",
) -> HypothesisResult:
    error, df = _difference_error(
        floats(std1) ** 2, floats(nobs1), floats(std2) ** 2, floats(nobs2), equal_var
    )
    dtype = float_type(mean1, std1, mean2, std2)
    test = _t_test(floats(mean1) - floats(mean2), error, df, alternative, dtype)
    return HypothesisResult(test.statistic, test.pvalue)


def _pooled_ratio(sizes: Array, means: Array, squares: Array) -> tuple[Scalar, Scalar]:
    """The F statistic and the degrees of freedom of its denominator."""
    df, shifts = np.sum(sizes) - len(sizes), means - means[0]
    between = np.sum(sizes * (shifts - np.sum(sizes * shifts) / np.sum(sizes)) ** 2)
    return between / (len(sizes) - 1) / (np.sum(squares) / df), df


def _welch_ratio(sizes: Array, means: Array, squares: Array) -> tuple[Scalar, Scalar]:
    """As `_pooled_ratio`, for unequal variances (Welch, Biometrika 38, 1951)."""
    count, weights = len(sizes), sizes * (sizes - 1) / squares
    shares = weights / np.sum(weights)
    between = np.sum(weights * (means - np.sum(shares * means)) ** 2) / (count - 1)
    excess = np.sum((1 - shares) ** 2 / (sizes - 1)) / (count * count - 1)
    return between / (1 + 2 * (count - 2) * excess), 1 / (3 * excess)


@implements("scipy.stats.f_oneway")
def f_oneway(
    *samples: Array,
    axis: int | None = 0,
    equal_var: bool = True,
    nan_policy: str = "propagate",
    keepdims: bool = False,
) -> HypothesisResult:
    if len(samples) < 2:
        raise TypeError(f"At least two samples are required; got {len(samples)}.")

    def test(*groups: Array) -> tuple[Scalar, Scalar]:
        sizes = np.array([len(x) for x in groups], np.float64)
        means = np.array([x[0] + np.mean(x - x[0]) for x in groups])
        squares = np.array([np.sum(deviations(x) ** 2) for x in groups])
        ratio, df = (_pooled_ratio if equal_var else _welch_ratio)(sizes, means, squares)
        if np.all(squares == 0) and np.any(sizes > 1):
            message = "Each of the input arrays is constant; the F statistic is not finite."
            warnings.warn(message, stats.ConstantInputWarning, stacklevel=2)
            if np.all(means == means[0]):
                return np.nan, np.nan
            return np.inf, 0.0 if equal_var else np.nan
        return ratio, fisher_tails(ratio, len(groups) - 1.0, df)[1]

    found = reduce(test, samples, axis, nan_policy, keepdims, count=2, is_paired=False)
    return HypothesisResult(*found)


@implements("scipy.stats.chisquare")
def chisquare(
    f_obs: Array,
    f_exp: Array = None,
    ddof: Scalar = 0,
    axis: int | None = 0,
    *,
    sum_check: bool = True,
    nan_policy: str = "propagate",
    keepdims: bool = False,
) -> HypothesisResult:
    require_defaults("chisquare", ddof=np.ndim(ddof) == 0)
    samples = (f_obs,) if f_exp is None else (f_obs, f_exp)
    tolerance = np.sqrt(np.finfo(float_type(*samples)).eps)

    def test(observed: Array, expected: Array = None) -> tuple[Scalar, Scalar]:
        if expected is None:
            expected = np.mean(observed)
        elif sum_check:
            first, second = np.sum(observed), np.sum(expected)
            if abs(first - second) / np.minimum(first, second) > tolerance:
                raise ValueError(
                    "The sum of the observed frequencies must agree with that of the expected ones."
                )
        statistic, df = np.sum((observed - expected) ** 2 / expected), len(observed) - 1 - ddof
        return statistic, special.gammaincc(df / 2, statistic / 2) if df > 0 else np.nan

    return HypothesisResult(*reduce(test, samples, axis, nan_policy, keepdims, count=2, least=0))
