"""Types, errors and kinds of data. The function table has the accuracy of each function."""

import math
import statistics as s
from fractions import Fraction

import numpy as np
import pytest

import loopwise as lw
from tests import oracle
from tests.frontend.cases import FLOATS, INDICES, INTS, VECTORS, agrees
from tests.oracle import assert_refused, assert_same, assert_same_error


@pytest.fixture(autouse=True)
def interpreted(little_compilation, monkeypatch):
    """The library is plain Python, and its table runs it as machine code."""
    monkeypatch.setattr(oracle, "OPTIONS", [{"backend": "numpy", "strategy": "lanes"}])


def typed(x):
    return x, type(x) is int, type(x) is float


@agrees(INDICES, rtol=1e-15)
def test_python_integers_give_an_int_where_that_is_exact(row):
    data = [int(k) + 10**17 for k in row]
    return typed(s.mean(row.tolist())), typed(s.pvariance(data)), s.stdev(data)


@agrees((20 * INDICES).astype(np.int8))
def test_the_mean_of_numpy_integers_wraps_and_is_truncated(row):
    return s.mean(row)


@agrees(FLOATS, INTS)
def test_mixed_types(x, k):
    return typed(s.mean([1, float(x)])), typed(s.mean((x, 2.5, int(k)))), s.mean([np.float32(x), 1])


@agrees(VECTORS, np.arange(len(VECTORS)) % 4 + 2, rtol=1e-15)
def test_lengths_that_vary(row, count):
    part = row[:count]
    return s.mean(part), s.stdev(part), s.median(part), s.mode(part)


@agrees(VECTORS)
def test_tuples_and_generators(row):
    first = row[0], row[1], row[2]
    return s.median(first), s.mode(first), s.fmean(2 * x for x in row), s.quantiles(first, n=2)


@agrees(np.array([[1, math.inf], [-math.inf, 2], [math.inf, -math.inf], [math.nan, 1]]))
def test_data_that_are_not_finite(row):
    return s.mean(row), s.variance(row)


@agrees(np.array([0.0, 2.0]))
def test_a_zero_makes_the_harmonic_mean_zero(x):
    return typed(s.harmonic_mean([1.0, float(x)])), s.harmonic_mean([1.0, x])


@agrees(VECTORS, rtol=1e-14)
def test_a_normal_distribution_from_samples(row):
    fitted = s.NormalDist.from_samples(row)
    return fitted.mean, fitted.stdev, fitted.quantiles(3)


def test_a_captured_distribution_is_seen_afresh():
    spread = s.NormalDist(0, 1)
    mapped = lw.vmap(lambda x: spread.zscore(x))
    assert mapped([4.0]) == 4
    spread = s.NormalDist(2, 4)
    assert mapped([4.0]) == 0.5


@agrees(FLOATS)
def test_constants_may_be_fractions(x):
    return x * float(s.mean([Fraction(1, 3), Fraction(1, 6)]))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: s.mean(x[x > 0]),
        lambda x: s.fmean(x[x > 0]),
        lambda x: s.fmean(x, x - x[0]),
        lambda x: s.median(x[x > 0]),
        lambda x: s.mode(x[x > 0]),
        lambda x: s.variance(x[x > 0]),
        lambda x: s.pvariance(1e200 * x),
        lambda x: s.stdev(1 / (x + 1)),
        lambda x: s.geometric_mean(x),
        lambda x: s.harmonic_mean(x),
        lambda x: s.quantiles(x, method="nearest"),
        lambda x: s.correlation(x.tolist(), x.tolist()),
        lambda x: s.linear_regression(x.tolist(), x.tolist()),
        lambda x: s.covariance(x, x[1:]),
        lambda x: s.mean(x > 0),
        lambda x: s.NormalDist(0, x[0]).mean,
        lambda x: s.NormalDist().inv_cdf(x[0] / 2),
    ],
)
def test_errors(function):
    assert_same_error(function, [[1.0, 2.0], [-1.0, -1.0]])


def test_types_that_do_not_mix():
    """The order of the two names in Python's message varies from run to run."""
    with pytest.raises(TypeError, match="don't know how to coerce float"):
        lw.vmap(lambda x: s.mean([1.5, np.float32(x)]), backend="numpy")(FLOATS)


def test_what_python_gets_wrong_is_refused():
    assert_refused(lambda row: s.variance(row), INDICES, match="NumPy's integers")
    refusal = assert_refused(lambda row: s.median(row), [[1, 2], [1, math.nan]], match="NaN")
    assert refusal.example == 1


def test_the_spread_is_rounded_as_python_rounds_it():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(60, 5)) * 10.0 ** rng.integers(-8, 2, (60, 1)) + 1
    assert_same(lambda row: (s.mean(row), s.variance(row), s.stdev(row)), rows)
