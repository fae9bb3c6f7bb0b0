"""A function is run while compiling only if it is known to be pure."""

import datetime
import fractions
import importlib
import math
import os
import statistics
import time

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.special
import scipy.stats

import loopwise as lw
from loopwise.frontend.objects import purity
from tests.oracle import assert_close, assert_refused, assert_same_error, leaves, plain_loop

XS = np.array([0.5, 2.0])
MATRIX = np.array([[2.0, 1.0], [1.0, 3.0]])


def assert_interpreted_alike(fn):
    actual = leaves(lw.vmap(fn, backend="numpy")(XS))
    for got, wanted in zip(actual, plain_loop(fn, XS), strict=True):
        assert_close(got, wanted, 1e-14)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x * ord("a") + len(bin(5)) + int.from_bytes(b"\1\0", "big"),
        lambda x: x * math.comb(5, 2),
        lambda x: x * float(fractions.Fraction(1, 3) + fractions.Fraction(1, 6)),
        lambda x: x * statistics.mean([1.0, 2.0]) + statistics.NormalDist().inv_cdf(0.3),
        lambda x: x * np.finfo(x.dtype).eps,
        lambda x: x * np.hanning(4) + np.fft.fftfreq(4),
        lambda x: x * np.unique([1, 1, 2]),
        lambda x: x * np.polynomial.legendre.leggauss(3)[0],
        lambda x: x * np.poly1d([1, 2, 3]).deriv()(1.0),
        lambda x: x * scipy.linalg.coshm(MATRIX),
        lambda x: x * scipy.special.jn_zeros(0, 2),
        lambda x: x * scipy.stats.norm.ppf(0.975) + scipy.stats.t(3).cdf(1),
    ],
)
def test_pure_calls_on_constants(fn):
    assert_interpreted_alike(fn)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: time.time(),
        lambda x: datetime.datetime.now().second,
        lambda x: os.getpid(),
        lambda x: np.random.rand(),
        lambda x: np.geterr()["over"] == "warn",
        lambda x: scipy.special.geterr()["overflow"] == "warn",
        lambda x: scipy.stats.norm.rvs(),
        lambda x: scipy.stats.norm(0, 1).rvs(),
    ],
)
def test_what_may_differ_next_time_is_refused(fn):
    with pytest.raises(lw.UnsupportedError):
        lw.vmap(fn)(XS)


def test_files_are_neither_read_nor_written(tmp_path):
    path = str(tmp_path / "table.txt")
    assert_refused(lambda x: np.savetxt(path, MATRIX), XS, match="savetxt")
    assert not os.path.exists(path)
    np.savetxt(path, MATRIX)
    assert_refused(lambda x: np.loadtxt(path), XS, match="loadtxt")


def test_a_pure_function_of_the_data_is_refused():
    assert_refused(lambda x: scipy.linalg.logm(x * MATRIX), XS, match="logm")


def test_a_changed_argument_is_seen():
    matrix = MATRIX.copy()

    def hyperbolic(x):
        return x * scipy.linalg.coshm(matrix)

    assert_interpreted_alike(hyperbolic)
    matrix[0, 0] = -1
    assert_interpreted_alike(hyperbolic)


def test_an_error_belongs_to_the_example_that_gets_there():
    assert_same_error(lambda x: statistics.mean([]) if x > 1 else x, XS)


def test_a_name_alone_does_not_qualify():
    def unique(items):
        return items

    unique.__module__ = "numpy"
    assert purity.is_pure(np.unique) and not purity.is_pure(unique)


@pytest.mark.parametrize("home", purity._FUNCTIONS)
def test_every_listed_function_is_recognized(home):
    module, names = importlib.import_module(home), purity._FUNCTIONS[home]
    listed = [] if names is purity.EVERY else names.split()
    assert [name for name in listed if not purity.is_pure(getattr(module, name))] == []


FIT = scipy.stats.linregress([1, 2, 3], [1, 2, 4])
OPTIMUM = scipy.optimize.OptimizeResult(x=1.5)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x * FIT.slope,
        lambda x: x * OPTIMUM.x,
        lambda x: x * np.mgrid[0:2, 0:2],
        lambda x: x * np.fromiter(range(3), float),
        lambda x: x * MATRIX[np.triu_indices_from(MATRIX)],
        lambda x: x * scipy.special.legendre(2)(0.5),
        lambda x: x * scipy.stats.rankdata([3, 1, 2]),
    ],
)
def test_everyday_constants(fn):
    assert_interpreted_alike(fn)


def through_a_view(x):
    whole = np.array([0, 1.0, 2])
    np.trim_zeros(whole)[0] = x
    return whole


def by_overwriting(x):
    right = np.array([1.0, 2])
    scipy.linalg.solve_triangular(2 * np.eye(2), right, overwrite_b=True)
    return x * right


@pytest.mark.parametrize("fn", [through_a_view, by_overwriting])
def test_a_write_that_would_be_lost_is_refused(fn):
    with pytest.raises(lw.UnsupportedError):
        lw.vmap(fn)(np.ones(2))
