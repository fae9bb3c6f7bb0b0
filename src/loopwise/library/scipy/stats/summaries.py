"""Descriptive statistics: moments, spreads and scores.

The corrections of skewness and kurtosis for bias are those of Joanes and Gill (The Statistician 47,
1998).
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from loopwise.library.arrays.statistics import METHODS
from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import Array, Scalar, static
from loopwise.library.registry import implements, require_defaults
from loopwise.library.scipy.stats.families import floats
from loopwise.library.scipy.stats.results import DescribeResult
from loopwise.library.scipy.stats.samples import (
    check_policy,
    deviations,
    float_type,
    has_nan,
    reduce,
)

NORMAL_QUARTILE = float(special.ndtri(0.75))


def variance(x: Array, ddof: Scalar) -> Scalar:
    d = deviations(x)
    return np.sum(d * d) / np.float64(max(len(x) - ddof, 0))


def _standard_moment(x: Array, order: int) -> Scalar:
    """NaN if the spread is no more than rounding."""
    d = deviations(x)
    second = np.mean(d * d)
    if second <= np.square(EPSILON * x[0]):
        return np.float64(np.nan)
    return np.mean(d * d * (d if order == 3 else d * d)) / second ** (order / 2)


def _skew(x: Array, bias: bool) -> Scalar:
    value, n = _standard_moment(x, 3), np.float64(len(x))
    return value if bias or n <= 2 else value * np.sqrt(n * (n - 1)) / (n - 2)


def _excess(x: Array, bias: bool) -> Scalar:
    value, n = _standard_moment(x, 4) - 3, np.float64(len(x))
    return value if bias or n <= 3 else ((n + 1) * value + 6) * (n - 1) / ((n - 2) * (n - 3))


@implements("scipy.stats.skew")
def skew(
    a: Array,
    axis: int | None = 0,
    bias: bool = True,
    nan_policy: str = "propagate",
    *,
    keepdims: bool = False,
) -> Array:
    return reduce(lambda x: _skew(x, bias), (a,), axis, nan_policy, keepdims)[0]


@implements("scipy.stats.kurtosis")
def kurtosis(
    a: Array,
    axis: int | None = 0,
    fisher: bool = True,
    bias: bool = True,
    nan_policy: str = "propagate",
    *,
    keepdims: bool = False,
) -> Array:
    offset = 0 if fisher else 3
    return reduce(lambda x: _excess(x, bias) + offset, (a,), axis, nan_policy, keepdims)[0]


@implements("scipy.stats.moment")
def moment(
    a: Array,
    order: Array = 1,
    axis: int | None = 0,
    nan_policy: str = "propagate",
    *,
    center: Scalar = None,
    keepdims: bool = False,
    moment: Array = None,
) -> Array:
    """`moment` is the older name of `order`."""
    order = order if moment is None else moment
    require_defaults(
        "moment", order=np.ndim(order) < 2, center=center is None or np.ndim(center) == 0
    )
    orders = tuple(order) if np.ndim(order) else (order,)
    if np.any(order != np.floor(order)):
        raise ValueError("All elements of `order` must be integral.")

    def moments(x: Array) -> Any:
        d = deviations(x) if center is None else x - center
        found = [0.0 if k == 1 and center is None else np.mean(d**k) for k in orders]
        found = [np.nan if has_nan(x) else value for value in found]
        return found if len(orders) > 1 else found[0]

    found = reduce(moments, (a,), axis, nan_policy, keepdims, count=len(orders))
    return np.stack(found) if np.ndim(order) else found[0]


@implements("scipy.stats.describe")
def describe(
    a: Array, axis: int | None = 0, ddof: int = 1, bias: bool = True, nan_policy: str = "propagate"
) -> DescribeResult:
    require_defaults("describe", nan_policy=static(nan_policy) != "omit")
    a = np.atleast_1d(a)
    if a.size == 0:
        raise ValueError("The input must not be empty.")

    def moments(x: Array) -> tuple[Scalar, ...]:
        return np.mean(x), variance(x, ddof), _skew(x, bias), _excess(x, bias)

    found = reduce(moments, (a,), axis, nan_policy, count=4)
    count = np.int64(a.size if axis is None else a.shape[axis])
    return DescribeResult(count, (np.min(a, axis), np.max(a, axis)), *found)


@implements("scipy.stats.sem")
def sem(
    a: Array,
    axis: int | None = 0,
    ddof: int = 1,
    nan_policy: str = "propagate",
    *,
    keepdims: bool = False,
) -> Array:
    def error(x: Array) -> Scalar:
        return np.sqrt(variance(x, ddof) / len(x))

    return reduce(error, (a,), axis, nan_policy, keepdims, least=2)[0]


@implements("scipy.stats.variation")
def variation(
    a: Array,
    axis: int | None = 0,
    nan_policy: str = "propagate",
    ddof: int = 0,
    *,
    keepdims: bool = False,
) -> Array:
    def ratio(x: Array) -> Scalar:
        return np.nan if ddof > len(x) else np.sqrt(variance(x, ddof)) / np.mean(x)

    return reduce(ratio, (a,), axis, nan_policy, keepdims)[0]


@implements("scipy.stats.zscore")
def zscore(a: Array, axis: int | None = 0, ddof: int = 0, nan_policy: str = "propagate") -> Array:
    def moments(x: Array) -> tuple[Scalar, Scalar]:
        mean, std = np.mean(x), np.sqrt(variance(x, ddof))
        return mean, np.nan if std <= EPSILON * abs(mean) else std

    mean, std = reduce(moments, (a,), axis, nan_policy, True, count=2, dtype=np.float64)
    return ((floats(a) - mean) / std).astype(float_type(a))


# Spreads


def _divisor(scale: Any, normal: float) -> Array:
    if not isinstance(scale, str):
        return scale
    if static(scale).lower() != "normal":
        raise ValueError(f"{scale} is not a valid scale value.")
    return normal


@implements("scipy.stats.iqr")
def iqr(
    x: Array,
    axis: int | None = None,
    rng: Any = (25, 75),
    scale: Any = 1.0,
    nan_policy: str = "propagate",
    interpolation: Any = "linear",
    keepdims: bool = False,
) -> Array:
    require_defaults("iqr", interpolation=static(interpolation) in METHODS)
    require_defaults("iqr", scale=isinstance(scale, str) or np.ndim(scale) == 0)
    if len(rng) != 2:
        raise TypeError("`rng` must be a two element sequence.")
    divisor = _divisor(scale, 2 * NORMAL_QUARTILE)

    def spread(x: Array) -> Scalar:
        low, high = np.percentile(x, np.sort(floats(rng)), method=interpolation)
        return (high - low) / divisor

    return reduce(spread, (x,), axis, nan_policy, keepdims)[0]


@implements("scipy.stats.median_abs_deviation")
def median_abs_deviation(
    x: Array,
    axis: int | None = 0,
    center: Callable[..., Array] | None = None,
    scale: Any = 1.0,
    nan_policy: str = "propagate",
    *,
    keepdims: bool = False,
) -> Array:
    require_defaults("median_abs_deviation", scale=isinstance(scale, str) or np.ndim(scale) == 0)
    divisor = _divisor(scale, NORMAL_QUARTILE)

    def spread(x: Array) -> Scalar:
        middle = np.median(x) if center is None else center(x, axis=0)
        return np.median(abs(x - middle)) / divisor

    return reduce(spread, (x,), axis, nan_policy, keepdims)[0]


@implements("scipy.stats.percentileofscore")
def percentileofscore(
    a: Array, score: Array, kind: str = "rank", nan_policy: str = "propagate"
) -> Array:
    a, score, kind = np.asarray(a), np.asarray(score), static(kind)
    if a.ndim != 1:
        raise ValueError("`a` must be 1-dimensional.")
    if kind not in ("rank", "weak", "strict", "mean"):
        raise ValueError("kind can only be 'rank', 'strict', 'weak' or 'mean'")
    omits = check_policy(nan_policy, a, score) == "omit"
    below = np.count_nonzero(a < score[..., None], axis=-1)
    up_to = np.count_nonzero(a <= score[..., None], axis=-1)
    if kind in ("weak", "strict"):
        twice = 2 * (up_to if kind == "weak" else below)
    else:
        twice = below + up_to + ((below < up_to) if kind == "rank" else 0)
    known = np.count_nonzero(a == a)
    is_defined = (score == score) & (omits or known == len(a))
    return np.where(is_defined, twice * (50 / np.float64(known)), np.nan)[()]
