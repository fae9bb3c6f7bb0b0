"""`check` and `explain` on ragged data, tallies, collected failures and `vectorize`."""

import numpy as np
import pytest

import loopwise as lw

pytestmark = pytest.mark.usefixtures("quick_code")

ROWS = [np.linspace(-1, 2, n) for n in (3, 0, 6, 2)]


def test_ragged_data():
    def positives(x):
        return [y * y for y in x if y > 0], x.sum()

    for given in lw.examples(ROWS), lw.Ragged.from_rows(ROWS):
        assert lw.check(positives, given).examples == 4
    assert lw.check(lw.jit(lambda n: lw.pfor(np.arange, n)), 4).examples == 1
    assert lw.explain(positives, lw.examples(ROWS)).loops[0].most_trips == 6


def test_tallies_are_compared_and_left_alone():
    hist = np.zeros(3)

    def count(k, shared):
        hist[k % 3] += 1
        shared[0] += k

    total = np.zeros(1)
    mapped = lw.vmap(count, (0, None), inplace=("shared",))
    assert lw.check(mapped, np.arange(7), total).examples == 7
    lw.explain(mapped, np.arange(7), total)
    assert not hist.any() and not total.any()


def test_a_tally_that_differs_is_noticed():
    hist = np.zeros(1)
    answers = iter(range(10**6))
    following = lw.callback(lambda: float(next(answers)), like=0.0)
    with pytest.raises(AssertionError, match="differs"):
        lw.check(lambda k: np.add.at(hist, 0, following()), np.arange(3))


@pytest.mark.parametrize("errors", ["mask", "collect"])
def test_failures(errors):
    def ratio(a, b):
        return a / b

    assert lw.check(lw.vmap(ratio, errors=errors), [1, 2], [0, 1]).failures == 1
    vectorized = lw.vectorize(ratio, errors=errors, fill=np.nan)
    assert lw.check(vectorized, np.array([[1], [2]]), np.arange(3)).examples == 1
