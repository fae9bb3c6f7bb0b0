"""The `statistics` module.

Python sums as fractions, and rounds once. Here sums are pairs of floats, scaled so that nothing
overflows on the way, which gives the same to within a unit in the last place. `NormalDist` is
interpreted from its own source, but for the two methods that leave Python.
"""

import math
import statistics
import sys
from collections.abc import Iterable, Sequence
from statistics import LinearRegression, StatisticsError
from typing import Any, TypeAlias

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.elementary.pairs import product_pair
from loopwise.library.intrinsics import Array, Scalar, fma, refuse_unless
from loopwise.library.python.math_sequences import fsum, fsum_pair, two_sum
from loopwise.library.python.messages import error_of, type_name
from loopwise.library.registry import implements, require_defaults
from loopwise.library.special.erf import ndtri

Pair: TypeAlias = tuple[Scalar, Scalar]

_SINCE_3_12, _SINCE_3_13 = sys.version_info >= (3, 12), sys.version_info >= (3, 13)
_LARGE, _SHRINK = 2.0**960, 2.0**-64
_TOO_LARGE = "integer division result too large for a float"

_NO_DATA = error_of(statistics.geometric_mean, [])
_FEW_POINTS = error_of(statistics.quantiles, [])
_NOT_FINITE = (
    error_of(statistics.stdev, [math.nan, 1.0]),
    error_of(statistics.stdev, np.array([np.nan, 1.0])),
    error_of(statistics.stdev, np.array([np.nan, 1.0], np.float32)),
)


def _raise(error: tuple[type[Exception], str]) -> None:
    raise error[0](error[1])


def _sequence(data: Iterable[Any]) -> Any:
    return data if isinstance(data, (np.ndarray, list, tuple, range)) else list(data)


# Exact sums


def _zero_of(data: Sequence[Scalar]) -> Scalar:
    """A zero of the type that Python gives a statistic of `data`."""
    if isinstance(data, np.ndarray) and data.ndim == 1 and data.dtype.kind in "iuf":
        return data.dtype.type(0)
    zero = 0
    for x in data:
        if not isinstance(x, (int, float, np.integer, np.floating)):
            _refuse_item(x)
        if type(zero) is int or isinstance(x, type(zero)):
            zero = 0 if isinstance(x, int) else type(x)(0)
        elif not isinstance(x, int) and not isinstance(zero, type(x)):
            names = f"{type(zero).__name__} and {type(x).__name__}"
            raise TypeError(f"don't know how to coerce {names}")
    return zero


def _refuse_item(x: object) -> None:
    if hasattr(x, "as_integer_ratio") or hasattr(x, "numerator"):
        raise UnsupportedError(
            f"Statistics of {type(x).__name__} values can be compiled only if all are constants.",
            "Convert them to floats.",
        )
    raise TypeError(f"can't convert type '{type(x).__name__}' to numerator/denominator")


def _ratio(numerator: int, denominator: int) -> Scalar:
    return numerator // denominator if numerator % denominator == 0 else numerator / denominator


def _quotient(a: Pair, b: Pair) -> Pair:
    high = a[0] / b[0]
    return high, (fma(-high, b[0], a[0]) + a[1] - high * b[1]) / b[0]


def _total(data: Sequence[Scalar]) -> float:
    """`fsum`, as one loop however the items are held."""
    return fsum(data if isinstance(data, np.ndarray) else np.array([float(x) for x in data]))


def _not_finite(x: Array) -> Scalar:
    """The sum of the items that are not finite, or zero if all are."""
    return np.sum(np.where(np.isfinite(x), 0.0, x))


def _sum_over(data: Array, count: int) -> Scalar:
    """The sum of `data`, divided by `count`, as a float64."""
    x = np.asarray(data, np.float64)
    if (special := _not_finite(x)) != 0:
        return special
    scale = _SHRINK if np.max(np.abs(x)) > _LARGE else 1.0
    high, low = _quotient(fsum_pair(x * scale), (np.float64(count), np.float64(0)))
    return (high + low) / scale


def _average(data: Sequence[Scalar], count: int) -> Scalar:
    """The same, with the type that Python gives it."""
    zero = _zero_of(data)
    if isinstance(zero, (float, np.floating)):
        return type(zero)(_sum_over(data, count))
    if isinstance(zero, int):
        return _ratio(sum(data), count)
    total = np.sum(np.asarray(data), dtype=type(zero))  # It wraps, and the quotient is truncated.
    whole = np.uint64(count) if isinstance(zero, np.unsignedinteger) else np.int64(count)
    return type(zero)((total - np.fmod(total, whole)) // whole)


def _spread(x: Array, count: int) -> tuple[Pair, Scalar]:
    """The squared deviations from the mean, summed and divided by `count`, in units of `4**power`.

    The mean is rounded, so its error is taken out afterwards (Chan, Golub and LeVeque 1983).
    """
    power = np.frexp(np.max(np.abs(x)))[1]
    x, size = np.ldexp(x, -power), np.float64(len(x))
    center = np.sum(x) / size
    center += np.sum(x - center) / size
    squares = squares_low = offset = offset_low = np.float64(0)
    for item in x:
        deviation, rest = two_sum(item, -center)
        square, lost = product_pair(deviation, deviation)
        squares, error = two_sum(squares, square)
        squares_low += error + lost + 2 * deviation * rest
        offset, error = two_sum(offset, deviation)
        offset_low += error + rest
    offset += offset_low
    excess, excess_low = _quotient(product_pair(offset, offset), (size, np.float64(0)))
    squares, error = two_sum(squares, -excess)
    total = two_sum(squares, error + squares_low - excess_low)
    return _quotient(total, (np.float64(count), np.float64(0))), power


def _rounded(scaled: Scalar, power: Scalar) -> Scalar:
    result = np.ldexp(scaled, power)
    if np.isinf(result):
        raise OverflowError(_TOO_LARGE)
    return result


def _integer_variance(data: Sequence[int], count: int) -> Scalar:
    offset = squares = 0
    for x in data:
        offset += x - data[0]
        squares += (x - data[0]) * (x - data[0])
    return _ratio(len(data) * squares - offset * offset, len(data) * count)


def _zero_for_spread(data: Sequence[Scalar]) -> Scalar:
    zero = _zero_of(data)
    if isinstance(zero, np.integer):
        raise UnsupportedError(
            "The `statistics` module truncates, overflows or fails on the spread of NumPy's "
            "integers, which cannot be compiled.",
            "Convert them to floats, or use np.var or np.std.",
        )
    return zero


def _variance(data: Sequence[Scalar], center: Scalar, count: int) -> Scalar:
    if center is not None:
        return _average([(x - center) * (x - center) for x in data], count)
    zero = _zero_for_spread(data)
    if isinstance(zero, int):
        return _integer_variance(data, count)
    x = np.asarray(data, np.float64)
    if (special := _not_finite(x)) != 0:
        return type(zero)(special)
    (high, low), power = _spread(x, count)
    return type(zero)(_rounded(high + low, 2 * power))


def _deviation(data: Sequence[Scalar], center: Scalar, count: int) -> float:
    if center is not None:
        data = [(x - center) * (x - center) for x in data]
    zero, x = _zero_for_spread(data), np.asarray(data, np.float64)
    if _not_finite(x) != 0:
        _raise(_NOT_FINITE[isinstance(zero, np.float64) + 2 * isinstance(zero, np.float32)])
    if center is not None:
        return math.sqrt(_sum_over(x, count))
    if isinstance(zero, int):  # Floats may not tell large ones apart.
        x = np.asarray([item - data[0] for item in data], np.float64)
    (high, low), power = _spread(x, count)
    root = np.sqrt(high)
    if root > 0:
        root += (fma(-root, root, high) + low) / (2 * root)
    return float(_rounded(root, power))


# Means


@implements("statistics.mean")
def mean(data: Any) -> Scalar:
    data = _sequence(data)
    if len(data) == 0:
        raise StatisticsError("mean requires at least one data point")
    return _average(data, len(data))


@implements("statistics.fmean")
def fmean(data: Any, weights: Any = None) -> Scalar:
    if weights is None:
        data = _sequence(data)
        if len(data) == 0:
            raise StatisticsError("fmean requires at least one data point")
        return _total(data) / len(data)
    data, weights = _sequence(data), _sequence(weights)
    if len(data) != len(weights):
        raise StatisticsError("data and weights must be the same length")
    total, weight = _inner(data, weights), _total(weights)
    if weight == 0:
        raise StatisticsError("sum of weights must be non-zero")
    return total / weight


def _inner(a: Any, b: Any) -> Scalar:
    if sys.version_info >= (3, 12):
        return math.sumprod(a, b)
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return fsum(a * b)
    return _total([x * y for x, y in zip(a, b)])  # noqa: B905


@implements("statistics.geometric_mean")
def geometric_mean(data: Any) -> float:
    data, has_zero = _sequence(data), False
    if len(data) == 0:
        _raise(_NO_DATA)
    for x in data:
        if _SINCE_3_13 and x < 0:
            raise StatisticsError("No negative inputs allowed", x)
        if not _SINCE_3_13 and x <= 0:
            _raise(_NO_DATA)
        has_zero = has_zero or bool(x == 0)
    total = _total([math.log(x) if x != 0 else 0.0 for x in data])
    if has_zero and not math.isnan(total):
        return math.nan if total == math.inf else 0.0
    return math.exp(total / len(data))


@implements("statistics.harmonic_mean")
def harmonic_mean(data: Any, weights: Any = None) -> Scalar:
    data, negative = _sequence(data), "harmonic mean does not support negative values"
    if len(data) == 0:
        raise StatisticsError("harmonic_mean requires at least one data point")
    if len(data) == 1 and weights is None:
        if data[0] < 0:
            raise StatisticsError(negative)
        return data[0]
    if weights is None:
        weights = [1 for _ in data]
    weights = _sequence(weights)
    if len(weights) != len(data):
        raise StatisticsError("Number of weights does not match data size")
    if any(w < 0 for w in weights):
        raise StatisticsError(negative)
    for w, x in zip(weights, data):  # noqa: B905
        if x < 0:
            raise StatisticsError(negative)
        if w and x == 0 and not isinstance(w, np.generic) and not isinstance(x, np.generic):
            return 0
    terms = [w / (x if w else type(x)(1)) for w, x in zip(weights, data)]  # noqa: B905
    zero, total = _zero_of(terms), _sum_over(terms, len(data))
    if total <= 0:
        raise StatisticsError("Weighted sum must be positive")
    return type(zero)(_sum_over(weights, len(data)) / total)


# Spread


@implements("statistics.variance")
def variance(data: Any, xbar: Scalar = None) -> Scalar:
    data = _sequence(data)
    if len(data) < 2:
        raise StatisticsError("variance requires at least two data points")
    return _variance(data, xbar, len(data) - 1)


@implements("statistics.pvariance")
def pvariance(data: Any, mu: Scalar = None) -> Scalar:
    data = _sequence(data)
    if len(data) < 1:
        raise StatisticsError("pvariance requires at least one data point")
    return _variance(data, mu, len(data))


@implements("statistics.stdev")
def stdev(data: Any, xbar: Scalar = None) -> float:
    data = _sequence(data)
    if len(data) < 2:
        raise StatisticsError("stdev requires at least two data points")
    return _deviation(data, xbar, len(data) - 1)


@implements("statistics.pstdev")
def pstdev(data: Any, mu: Scalar = None) -> float:
    data = _sequence(data)
    if len(data) < 1:
        raise StatisticsError("pstdev requires at least one data point")
    return _deviation(data, mu, len(data))


# Order


def _in_order(data: Any) -> Any:
    data = _sequence(data)
    if len(data) > 1:
        refuse_unless(
            not any(isinstance(x, (float, np.floating)) and x != x for x in data),
            "The `statistics` module sorts these data, and a NaN among them leaves no order.",
            "Leave the NaNs out, or use np.median or np.quantile.",
        )
    is_plain = isinstance(data, np.ndarray) and data.ndim == 1 and data.dtype.kind != "c"
    return np.sort(data, kind="stable") if is_plain else sorted(data)


def _for_median(data: Any) -> Any:
    data = _in_order(data)
    if len(data) == 0:
        raise StatisticsError("no median for empty data")
    return data


@implements("statistics.median")
def median(data: Any) -> Scalar:
    data = _for_median(data)
    half = len(data) // 2
    return data[half] if len(data) % 2 else (data[half - 1] + data[half]) / 2


@implements("statistics.median_low")
def median_low(data: Any) -> Any:
    data = _for_median(data)
    return data[(len(data) - 1) // 2]


@implements("statistics.median_high")
def median_high(data: Any) -> Any:
    data = _for_median(data)
    return data[len(data) // 2]


@implements("statistics.median_grouped")
def median_grouped(data: Any, interval: Scalar = 1.0) -> float:
    data = _for_median(data)
    middle, width = data[len(data) // 2], float(interval)
    below, within = sum(1 for x in data if x < middle), _count(data, middle)
    return float(middle) - width / 2 + width * (len(data) / 2 - below) / within


@implements("statistics.quantiles")
def quantiles(data: Any, *, n: int = 4, method: str = "exclusive") -> list[Scalar]:
    """Definitions 6 and 7 of Hyndman and Fan (1996)."""
    if n < 1:
        raise StatisticsError("n must be at least 1")
    data = _in_order(data)
    if len(data) == 1 and _SINCE_3_13:
        return [data[0] for _ in range(1, n)]
    if len(data) < 2:
        _raise(_FEW_POINTS)
    if method not in ("inclusive", "exclusive"):
        raise ValueError(f"Unknown method: {method!r}")

    def cut(k: int) -> Scalar:
        position = k * (len(data) - 1) if method == "inclusive" else k * (len(data) + 1) - n
        left = min(max(position // n, 0), len(data) - 2)
        share = position - left * n
        return (data[left] * (n - share) + data[left + 1] * share) / n

    return [cut(k) for k in range(1, n)]


def _count(data: Any, wanted: Any) -> int:
    return sum(1 for x in data if x == wanted)


def _counts(data: Any) -> Array:
    """How often each item occurs, where it first does; zero elsewhere."""
    counts = np.zeros(len(data), np.int64)
    if isinstance(data, np.ndarray) and data.ndim == 1:
        order = np.argsort(data, kind="stable")
        first = order[0]
        for k in order:
            first = first if data[k] == data[first] else k
            counts[first] += 1
        return counts
    for k, x in enumerate(data):
        if isinstance(x, (np.ndarray, list, dict, set)):
            raise TypeError(f"unhashable type: '{type_name(x)}'")
        refuse_unless(
            x == x,
            "The `statistics` module counts NaNs by identity, which compiled numbers lack.",
            "Leave the NaNs out.",
        )
        counts[next(j for j, y in enumerate(data) if j == k or y == x)] += 1
    return counts


@implements("statistics.mode")
def mode(data: Any) -> Any:
    data = _sequence(data)
    if len(data) == 0:
        raise StatisticsError("no mode for empty data")
    return data[int(np.argmax(_counts(data)))]


@implements("statistics.multimode")
def multimode(data: Any) -> list[Any]:
    data = _sequence(data)
    if len(data) == 0:
        return []
    counts = _counts(data)
    most = np.max(counts)
    return [x for x, count in zip(data, counts) if count == most]  # noqa: B905


# Two variables


def _require_pairs(what: str, x: Any, y: Any) -> None:
    if len(x) != len(y):
        raise StatisticsError(f"{what} requires that both inputs have same number of data points")
    if len(x) < 2:
        raise StatisticsError(f"{what} requires at least two data points")


def _centered(data: Any) -> tuple[float, Any]:
    center = _total(data) / len(data)
    return center, data - center if isinstance(data, np.ndarray) else [x - center for x in data]


@implements("statistics.covariance")
def covariance(x: Any, y: Any, /) -> Scalar:
    _require_pairs("covariance", x, y)
    return _inner(_centered(x)[1], _centered(y)[1]) / (len(x) - 1)


def _centered_ranks(data: Any) -> list[float]:
    """Equal items share the mean of their ranks."""
    ordered = np.asarray(_in_order(data))
    ends = np.searchsorted(ordered, data, "left") + np.searchsorted(ordered, data, "right")
    return [float(end - len(data)) / 2 for end in ends]


@implements("statistics.correlation")
def correlation(x: Any, y: Any, /, *, method: str = "linear") -> Scalar:
    require_defaults("statistics.correlation", method=_SINCE_3_12 or method == "linear")
    _require_pairs("correlation", x, y)
    if method not in ("linear", "ranked"):
        raise ValueError(f"Unknown method: {method!r}")
    if method == "ranked":
        x, y = _centered_ranks(x), _centered_ranks(y)
    else:
        x, y = _centered(x)[1], _centered(y)[1]
    xx, yy = _inner(x, x), _inner(y, y)
    norm = math.sqrt(xx * yy)
    if _SINCE_3_13 and not 1e-150 < norm < math.inf:
        norm = math.sqrt(xx) * math.sqrt(yy)
    xy = _inner(x, y)
    if norm == 0 and not isinstance(xy, np.generic):
        raise StatisticsError("at least one of the inputs is constant")
    return xy / norm


@implements("statistics.linear_regression")
def linear_regression(x: Any, y: Any, /, *, proportional: bool = False) -> LinearRegression:
    _require_pairs("linear regression", x, y)
    x_center = y_center = 0.0
    if not proportional:
        (x_center, x), (y_center, y) = _centered(x), _centered(y)
    xx, xy = _inner(x, x), _inner(x, y) + 0.0
    if xx == 0 and not isinstance(xx, np.generic) and not isinstance(xy, np.generic):
        raise StatisticsError("x is constant")
    slope = xy / xx
    return LinearRegression(slope, 0.0 if proportional else y_center - slope * x_center)


# The normal distribution


@implements("statistics.NormalDist.inv_cdf")
def inv_cdf(self: statistics.NormalDist, p: Scalar) -> float:
    if p <= 0 or p >= 1:
        raise StatisticsError("p must be in the range 0.0 < p < 1.0")
    if self.stdev <= 0 and not _SINCE_3_12:
        raise StatisticsError("cdf() not defined when sigma at or below zero")
    return self.mean + float(ndtri(np.float64(p))) * self.stdev


@implements("statistics.NormalDist.from_samples.__func__")
def from_samples(cls: type[statistics.NormalDist], data: Any) -> statistics.NormalDist:
    data = _sequence(data)
    if len(data) < 2:
        raise StatisticsError("stdev requires at least two data points")
    _zero_for_spread(data)
    if (special := _not_finite(np.asarray(data, np.float64))) != 0:
        return cls(special, math.nan)
    return cls(mean(data), stdev(data))
