"""What the plain function does not run, or throws away, adds exactly nothing to a derivative."""

import numpy as np
import pytest

import loopwise as lw
from tests.transforms.differentiate.differences import MODES, assert_near

X = np.array([-1.0, 0.0, 4.0, -np.inf, np.nan, 1.0, -0.0])
POSITIVE = X > 0


def branch(x):
    if x > 0:
        return np.sqrt(x) + np.log(x)
    return 2.0


def where(x):
    return np.where(x > 0, np.sqrt(x) + np.log(x), 2.0)[()]


def where_after_a_chain(x):
    return np.where(x > 0, np.log(np.exp(x**0.5) / (1 / x)), 2.0)[()]


def overwritten(x):
    y = np.array([np.sqrt(x), np.log(x)])
    if not x > 0:
        y[:] = 1.0
    return y.sum()


def masked(x):
    y = np.array([np.sqrt(x), np.log(x)])
    return y[np.array([x, x]) > 0].sum()


def loop_that_does_not_start(x):
    y = 0.0
    while x > 0:
        y, x = np.sqrt(x) + np.log(x), -x
    return y


def discarded_loop(x):
    y = x
    for _ in range(1 + (x != 77)):
        y = np.sqrt(y)
    return np.where(x > 0, y * y + np.log(x), 2.0)[()]


PROGRAMS = [
    branch,
    where,
    where_after_a_chain,
    overwritten,
    masked,
    loop_that_does_not_start,
    discarded_loop,
]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("fn", PROGRAMS)
def test_first_order(fn, mode):
    found = lw.vmap(lw.jacobian(fn, mode=mode))(X)
    np.testing.assert_array_equal(found[~POSITIVE], 0)
    assert_near(found[POSITIVE], [0.5, 1.5])


@pytest.mark.parametrize("outer", MODES)
@pytest.mark.parametrize("inner", MODES)
@pytest.mark.parametrize("fn", [branch, where_after_a_chain, discarded_loop])
def test_second_order(fn, inner, outer):
    found = lw.vmap(lw.jacobian(lw.jacobian(fn, mode=inner), mode=outer))(X)
    np.testing.assert_array_equal(found[~POSITIVE], 0)
    assert_near(found[POSITIVE], [-3 / 32, -1.25])


@pytest.mark.parametrize("fn", [branch, where, loop_that_does_not_start])
def test_shared_parameter(fn):
    assert_near(lw.grad(lambda s: np.sum(lw.vmap(lambda x: fn(s * x))(X)))(1.0), 3.5)


@pytest.mark.parametrize("mode", MODES)
def test_missing_data_that_where_discards(mode):
    rows = np.array([[1.0, 2.0], [np.nan, 1.0], [3.0, 4.0], [np.inf, 0.0]])

    def f(w):
        return np.sum(np.where(np.isfinite(rows[:, 0]), (rows @ w) ** 2, 0))

    assert_near(lw.jacobian(f, mode=mode)(np.ones(2)), [48, 68])


@pytest.mark.parametrize("mode", MODES)
def test_infinite_slope_stays_in_its_own_entry(mode):
    found = lw.jacobian(np.sqrt, mode=mode)(np.array([0.0, 4.0]))
    np.testing.assert_array_equal(found, [[np.inf, 0], [0, 0.25]])


@pytest.mark.parametrize("checkpoints", [None, 2])
def test_finished_lane_whose_next_trip_would_be_nan(checkpoints):
    def f(x):
        y, total = x[0], 0.0
        while y > 0:
            total += np.sqrt(y) * x[1]
            y -= 1
        return total * x[2]

    starts = np.arange(20.0)
    xs = np.stack([starts, np.ones(20), np.ones(20)], 1)
    found = lw.vmap(lw.grad(f, checkpoints=checkpoints))(xs)
    assert_near(found[:, 0], np.cumsum([0, *0.5 / np.sqrt(starts[1:])]), 1e-14)
    np.testing.assert_array_equal(found[0], 0)
