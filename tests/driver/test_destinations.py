"""Building results in arrays that the caller gives."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import loopwise as lw
from loopwise.driver import dispatch

XS = np.arange(3.0)


def one_hot(x):
    row = np.zeros(100)
    row[int(x)] = x + 1
    return row, 2 * x


def run(compiled, destinations, *args):
    options = compiled._options
    _, runner, arguments = dispatch.prepare(compiled._key, compiled._traced, args, {}, options)
    return runner(arguments, options.building_in(destinations))


def assert_right(results):
    np.testing.assert_array_equal(results[0], np.eye(3, 100) * (XS + 1)[:, None], strict=True)
    np.testing.assert_array_equal(results[1], 2 * XS, strict=True)


def test_results_are_the_destinations():
    given = [np.full((3, 100), np.nan), np.full(3, np.nan)]
    references = [*map(sys.getrefcount, given)]
    assert [*map(id, run(lw.vmap(one_hot), given, XS))] == [*map(id, given)]
    assert_right(given)
    assert [*map(sys.getrefcount, given)] == references


def test_a_result_that_starts_as_zeros():
    def scattered(places):
        counts = np.zeros(10_000)
        counts[places] = 1
        return counts

    run(lw.jit(scattered), [given := np.full(10_000, 7.0)], np.array([2, 5]))
    assert np.flatnonzero(given).tolist() == [2, 5]


@pytest.mark.parametrize("misfit", [np.ones(4), np.ones(3, "f4"), np.ones(6)[::2], np.ones((3, 1))])
def test_a_destination_that_does_not_fit_is_left_alone(misfit):
    assert_right(run(lw.vmap(one_hot), [np.empty((3, 100)), misfit], XS))
    assert (misfit == 1).all()


def test_shards_do_not_share_the_destinations():
    with ThreadPoolExecutor(2) as pool:
        given = [np.ones((1, 100)), np.ones(1)]
        assert_right(run(lw.vmap(one_hot, executor=pool), given, XS))
    assert all((x == 1).all() for x in given)
