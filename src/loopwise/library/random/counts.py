"""One draw from each discrete distribution, by the method that NumPy uses.

Large Poisson means take Hörmann's transformed rejection (Insurance Math. Econom. 12, 1993), large
binomial ones Kachitvichyanukul and Schmeiser's BTPE (Comm. ACM 31, 1988), and large hypergeometric
samples Stadlober's ratio of uniforms (J. Comput. Appl. Math. 31, 1990).
"""

import math

import numpy as np

from loopwise.library.intrinsics import Scalar
from loopwise.library.random import samplers
from loopwise.library.random.bits import Stream
from loopwise.library.special.gamma import gammaln


def _poisson_by_rejection(stream: Stream, mean: Scalar) -> Scalar:
    b = 0.931 + 2.53 * np.sqrt(mean)
    a = -0.059 + 0.02483 * b
    while True:
        u, v = stream.uniform() - 0.5, stream.uniform()
        margin = 0.5 - abs(u)
        k = np.floor((2 * a / margin + b) * u + mean + 0.43)
        if margin >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2):
            return np.int64(k)
        if k < 0 or (margin < 0.013 and v > margin):
            continue
        height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b)
        if np.log(height) <= -mean + k * np.log(mean) - gammaln(k + 1):
            return np.int64(k)


def poisson(stream: Stream, mean: Scalar) -> Scalar:
    if mean >= 10:
        return _poisson_by_rejection(stream, mean)
    count = np.int64(0)
    if mean != 0:
        limit, product = np.exp(-mean), stream.uniform()
        while product > limit:
            count, product = count + 1, product * stream.uniform()
    return count


def _binomial_by_inversion(stream: Stream, n: Scalar, p: Scalar) -> Scalar:
    q, mean = 1 - p, n * p
    first = np.exp(n * (np.log(q) if stream.is_legacy else np.log1p(-p)))
    most = np.int64(np.minimum(n, mean + 10 * np.sqrt(mean * q + 1)))
    while True:
        k, mass, u = np.int64(0), first, stream.uniform()
        while u > mass and k <= most:
            k, u = k + 1, u - mass
            mass = ((n - k + 1) * p * mass) / (k * q)
        if k <= most:
            return k


def _stirling(x: Scalar) -> Scalar:
    square = x * x
    return (13680 - (462 - (132 - (99 - 140 / square) / square) / square) / square) / x / 166320


def _is_under_binomial(height: Scalar, k: Scalar, mode: Scalar, n: Scalar, p: Scalar) -> Scalar:
    """Whether `height` is at most the mass at `k`, as a share of that at the mode."""
    q, gap = 1 - p, abs(k - mode)
    variance = n * p * q
    if not 20 < gap < variance / 2 - 1:
        odds, ratio, j = p / q, np.float64(1), np.minimum(k, mode)
        while j < np.maximum(k, mode):
            j = j + 1
            factor = odds * (n + 1) / j - odds
            ratio = ratio * factor if mode < k else ratio / factor
        return height <= ratio
    slack = (gap / variance) * ((gap * (gap / 3 + 0.625) + 1 / 6) / variance + 0.5)
    log, gaussian = np.log(height), -gap * gap / (2 * variance)
    if log < gaussian - slack or log > gaussian + slack:
        return log < gaussian
    past_mode, past_k = n + 1 - mode, n - k + 1
    bound = (
        (mode + 0.5) * np.log((mode + 1) / (k + 1))
        + (n - mode + 0.5) * np.log(past_mode / past_k)
        + (k - mode) * np.log(past_k * p / ((k + 1) * q))
    )
    rest = _stirling(mode + 1) + _stirling(past_mode) + _stirling(k + 1) + _stirling(past_k)
    return not log > bound + rest


def _binomial_by_rejection(stream: Stream, n: Scalar, p: Scalar) -> Scalar:
    """The hat is a triangle, two parallelograms above it, and two exponential tails."""
    q, peak = 1 - p, n * p + p
    mode, triangle = np.floor(peak), np.floor(2.195 * np.sqrt(n * p * q) - 4.6 * q) + 0.5
    left, right, c = mode + 0.5 - triangle, mode + 0.5 + triangle, 0.134 + 20.5 / (15.3 + mode)
    a, b = (peak - left) / (peak - left * p), (right - peak) / (right * q)
    left_rate, right_rate = a * (1 + a / 2), b * (1 + b / 2)
    middle = triangle * (1 + 2 * c)
    with_left = middle + c / left_rate
    while True:
        u, v = stream.uniform() * (with_left + c / right_rate), stream.uniform()
        if u <= triangle:
            return np.int64(np.floor(mode + 0.5 - triangle * v + u))
        if u <= middle:
            x = left + (u - triangle) / c
            height = v * c + 1 - abs(mode - x + 0.5) / triangle
            is_inside = height <= 1
        else:
            is_left = u <= with_left
            x = left + np.log(v) / left_rate if is_left else right - np.log(v) / right_rate
            height = v * (u - middle) * left_rate if is_left else v * (u - with_left) * right_rate
            is_inside = 0 <= np.floor(x) <= n
        if is_inside and _is_under_binomial(height, np.floor(x), mode, n, p):
            return np.int64(np.floor(x))


def binomial_that_draws(stream: Stream, n: Scalar, p: Scalar) -> Scalar:
    """Takes from the stream even if the answer is sure, as the legacy method does."""
    rarer = p if p <= 0.5 else 1 - p
    if rarer * n <= 30:
        count = _binomial_by_inversion(stream, n, rarer)
    else:
        count = _binomial_by_rejection(stream, n, rarer)
    return count if p <= 0.5 else n - count


def binomial(stream: Stream, n: Scalar, p: Scalar) -> Scalar:
    return np.int64(0) if n == 0 or p == 0 else binomial_that_draws(stream, n, p)


def negative_binomial(stream: Stream, n: Scalar, p: Scalar) -> Scalar:
    return poisson(stream, (1 - p) / p * samplers.gamma(stream, n))


def geometric(stream: Stream, p: Scalar) -> Scalar:
    if p >= 1 / 3:
        k, mass, total, u = np.int64(1), p, p, stream.uniform()
        while u > total:
            k, mass = k + 1, mass * (1 - p)
            total = total + mass
        return k
    rate = np.log(1 - p) if stream.is_legacy else np.log1p(-p)
    trials = np.ceil(-samplers.exponential(stream) / rate)
    return np.int64(2**63 - 1) if trials >= 2.0**63 else np.int64(trials)


def _good_one_by_one(stream: Stream, good: Scalar, total: Scalar, count: Scalar) -> Scalar:
    left = good
    while count > 0 and 0 < left < total:
        total, count = total - 1, count - 1
        left = left - np.int64(stream.masked(total) < left)
    return good - left + (count if total == left else 0)


def _log_ways(k: Scalar, few: Scalar, many: Scalar, count: Scalar) -> Scalar:
    ways = gammaln(k + 1.0) + gammaln(few - k + 1.0) + gammaln(count - k + 1.0)
    return ways + gammaln(many - count + k + 1.0)


def _few_by_ratio(stream: Stream, few: Scalar, many: Scalar, count: Scalar) -> Scalar:
    total = few + many
    centre = count * (few / total) + 0.5
    variance = np.float64(total - count) * count * (few / total) * (many / total) / (total - 1)
    spread = np.sqrt(variance + 0.5)
    width = 2 * np.sqrt(2 / math.e) * spread + (3 - 2 * np.sqrt(3 / math.e))
    peak = _log_ways(np.floor((count + 1.0) * (few + 1) / (total + 2)), few, many, count)
    end = np.minimum(np.minimum(count, few) + 1, np.floor(centre + 16 * spread))
    while True:
        u, v = stream.uniform(), stream.uniform()
        x = centre + width * (v - 0.5) / u
        if 0 <= x < end and 2 * np.log(u) <= peak - _log_ways(np.floor(x), few, many, count):
            return np.int64(x)


def hypergeometric(stream: Stream, good: Scalar, bad: Scalar, sample: Scalar) -> Scalar:
    """Of the sample and what it leaves, the smaller is drawn."""
    count = np.minimum(sample, good + bad - sample)
    if count < 10:
        found = _good_one_by_one(stream, good, good + bad, count)
    else:
        few = _few_by_ratio(stream, np.minimum(good, bad), np.maximum(good, bad), count)
        found = count - few if good > bad else few
    return good - found if count < sample else found
