"""Which strategy is chosen, and that a thread to each example keeps the plain loop's meaning."""

import numpy as np
import pytest

import loopwise as lw
from tests.oracle import assert_close, plain_loop

normal = np.random.default_rng(0).standard_normal


def metropolis(steps, w):
    """One op on a long array, and then many on single numbers."""
    x, thresholds = 0.0, -np.abs(steps)
    for k in range(len(steps)):
        if thresholds[k] < np.cos(x + steps[k]) - np.cos(x):
            x += steps[k]
    return x


def relax(x, w):
    while np.abs(x).max() > 0.1:
        x = 0.5 * np.tanh(x)
    return x


@pytest.mark.parametrize(
    ("fn", "length", "expected"),
    [
        (lambda x, w: w @ x[:64], 64, "batch"),
        (lambda x, w: w[:3, :3] @ x, 3, "lanes"),
        (lambda x, w: np.tanh(np.outer(x, x)), 128, "threads"),
        (lambda x, w: np.sort(x)[3], 1000, "threads"),
        (lambda x, w: np.tanh(x)[x > 0].max(), 5000, "threads"),
        (lambda x, w: x[0] * w[1, 2], 128, "lanes"),
        (metropolis, 5000, "lanes"),
        (relax, 5000, "threads"),
        (relax, 10, "lanes"),
    ],
)
def test_the_choice(fn, length, expected):
    mapped = lw.vmap(fn, (0, None))
    assert lw.explain(mapped, normal((5, length)), normal((64, 64))).strategy == expected


def spread(x):
    if x[0] > 5:
        raise ValueError(x[0])
    centred = x - x.mean()
    return np.sqrt(centred @ centred), np.exp(-np.abs(centred))[::1000]


def test_few_large_examples_share_their_work_and_keep_their_bits():
    rows = normal((5, 300_000))
    together = lw.vmap(spread, threads=1)(rows)
    for actual, expected in zip(together, plain_loop(spread, rows), strict=True):
        assert_close(actual, expected, 1e-12)
    for threads, count in (4, 5), (4, 2), (3, 1):
        results = lw.vmap(spread, threads=threads)(rows[-count:])
        for actual, expected in zip(results, together, strict=True):
            np.testing.assert_array_equal(actual, expected[-count:])


def test_failures_with_a_thread_each():
    rows = normal((6, 300_000))
    rows[[2, 4], 0] = 7, 8
    with pytest.raises(ValueError, match="7") as caught:
        lw.vmap(spread, threads=4)(rows)
    assert caught.value.example == 2
    (norms, _), ok = lw.vmap(spread, threads=4, errors="mask")(rows)
    assert ok.tolist() == (norms > 0).tolist() == [True, True, False, True, False, True]


def chain(x, count):
    total = 0.0
    for k in range(count):
        x = 3.9 * x * (1 - x)
        total += np.sin(x * k)
    return total


def test_few_long_examples_run_alone_with_the_same_bits():
    starts, counts = np.linspace(0.1, 0.9, 64), np.arange(20_000, 20_064)
    mapped = lw.vmap(chain, threads=2)
    np.testing.assert_array_equal(mapped(starts[:3], counts[:3]), mapped(starts, counts)[:3])


def edit_distance(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), np.int64)
    table[:, 0], table[0] = np.arange(len(a) + 1), np.arange(len(b) + 1)
    for i in range(len(a)):
        for j in range(len(b)):
            edits = table[i, j] + (a[i] != b[j]), table[i, j + 1] + 1, table[i + 1, j] + 1
            table[i + 1, j + 1] = min(edits)
    return table[-1, -1], table.sum()


def test_tables_of_any_shape_share_a_gang():
    """Padded to one shape, a long thin table and a wide one would be too large, and go alone."""
    rng = np.random.default_rng(1)
    shapes = [*rng.integers(0, 12, (30, 2)), (3000, 2), (2, 3000), *rng.integers(1, 12, (9, 2))]
    pairs = [tuple(rng.integers(0, 3, n) for n in shape) for shape in shapes]
    results = lw.vmap(lambda pair: edit_distance(*pair), threads=1)(lw.examples(pairs))
    np.testing.assert_array_equal(np.transpose(results), [edit_distance(*x) for x in pairs])
