"""Memory that is used again: zeros that are cleared only where written, and large results."""

import numpy as np
import pytest

import loopwise as lw
from tests.oracle import plain_loop


def visits(k):
    seen = np.zeros(100_000)
    for step in range(k % 5):
        seen[(k * 7919 + step * 30_011) % 100_000] += 1
    seen[k : k + k % 3 * 40] += 0.5
    return seen.sum(), seen[::7].sum()


@pytest.mark.parametrize("strategy", ["lanes", "threads"])
def test_each_example_gets_clean_zeros(strategy):
    keys, mapped = np.arange(70), lw.vmap(visits, strategy=strategy)
    for given in keys, keys[::-1].copy():
        np.testing.assert_array_equal(mapped(given), plain_loop(visits, given))


def test_zeros_that_are_never_touched_take_no_memory():
    def halvings(x):
        kept, count = np.zeros(10**8), 0
        while x > 1:
            kept[count], x, count = x, x / 2, count + 1
        return kept[:count].sum()

    xs = np.linspace(1, 99, 5000)
    np.testing.assert_array_equal(lw.vmap(halvings)(xs)[::500], [*map(halvings, xs[::500])])


def test_a_large_result_is_an_ordinary_array_whose_memory_is_used_again():
    ones, blank = lw.jit(lambda x: np.full(2**20, x)), lw.jit(lambda n: np.zeros(n))
    first = ones(1.0)
    address, second = first.ctypes.data, ones(2.0)
    assert first.flags.owndata and first.sum() == 2**20 and second.sum() == 2**21
    del first
    zeros = blank(2**20)
    assert not zeros.any()
    later = [zeros, *(ones(3.0) for _ in range(8))]
    assert address in [x.ctypes.data for x in later]
    second.resize(2**21, refcheck=False)
    assert second.sum() == 2**21
