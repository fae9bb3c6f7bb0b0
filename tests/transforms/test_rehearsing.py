"""An example that fails, with entries on a shared tape, changes no other's gradient."""

import numpy as np
import pytest

import loopwise as lw
from tests.oracle import assert_close

WEIGHTS = np.random.default_rng(0).random((6, 20))
TRIPS = np.array([3, 4, 7, 2, 5, 3])
GOOD = TRIPS != 7
WAYS = [{"strategy": "lanes"}, {"strategy": "batch"}, {"backend": "numpy"}]


def smooth(w, n):
    x = w.sum()
    for i in range(n):
        x = np.sin(x) * w[i % 3] + 1
    return x


def fails_after(w, n):
    x = smooth(w, n)
    if n == 7:
        raise ValueError
    return x


def fails_during(w, n):
    x = w.sum()
    for i in range(n):
        x = np.sin(x) * w[i % 3] + 1
        if i == 6:
            raise ValueError
    return x


def descended(fn):
    def descend(w, n):
        w = w - lw.grad(fn)(w, n) / 10
        for _ in range(n % 3):
            w = w - lw.grad(fn)(w, n) / 10
        return lw.grad(fn)(w, n)

    return descend


def curved(fn):
    return lw.grad(lambda w, n: (lw.grad(smooth)(w, n) ** 2).sum() * fn(w, n))


def expected(transform):
    return lw.vmap(transform(smooth))(WEIGHTS[GOOD], TRIPS[GOOD])


@pytest.mark.parametrize("options", WAYS, ids=str)
@pytest.mark.parametrize(
    ("transform", "fn"),
    [(lw.grad, fails_during), (descended, fails_after), (curved, fails_during)],
)
def test_masks_that_become_branches(transform, fn, options):
    masked = lw.vmap(lw.vmap(transform(fn), errors="mask"), **options)
    found, succeeded = masked(WEIGHTS[None], TRIPS[None])
    assert succeeded[0].tolist() == GOOD.tolist()
    assert_close(found[succeeded], expected(transform), 1e-12)


def test_messages_are_sent_once(capsys):
    def talks(w, n):
        x = smooth(w, n)
        if w[0] > 1:
            print(n)
        return x + fails_after(w, n)

    masked = lw.vmap(lw.grad(talks), errors="mask", strategy="lanes")
    assert_close(masked(WEIGHTS, TRIPS)[0][GOOD], 2 * expected(lw.grad), 1e-12)
    lw.vmap(masked)(WEIGHTS[None] + 1, TRIPS[None])
    assert capsys.readouterr().out.split() == [*map(str, TRIPS)]


def test_collected_errors_hold_right_gradients():
    def complains(w, n):
        raise KeyError(lw.grad(fails_after)(w, n)[0])

    def sometimes(w, n):
        return complains(w, n) if n else 0.0

    _, failures = lw.vmap(sometimes, errors="collect", strategy="lanes")(WEIGHTS, TRIPS)
    assert isinstance(failures.pop(2), ValueError)
    assert_close(np.array([x.args[0] for x in failures.values()]), expected(lw.grad)[:, 0], 1e-12)


def test_a_mask_inside_the_rehearsed_code():
    def total(w, n):
        slopes, succeeded = lw.vmap(lw.grad(fails_during), errors="mask")(WEIGHTS, TRIPS + n - 3)
        return fails_after(w, n) * succeeded.sum() + slopes.sum() * w[0]

    def each(w, n):
        x = smooth(w, n)
        return x * total(w, n) + fails_during(w * x, n)

    found, _ = lw.vmap(lw.grad(each), errors="mask", strategy="batch")(WEIGHTS, TRIPS)
    alone = [lw.grad(each)(w, n) for w, n in zip(WEIGHTS[GOOD], TRIPS[GOOD], strict=True)]
    assert_close(found[GOOD], np.array(alone), 1e-12)
