"""Compaction moves examples between lanes and gangs. Nothing that they compute may change."""

import numpy as np
import pytest

import loopwise as lw
from tests.oracle import assert_close, leaves, plain_loop

rng = np.random.default_rng(7)
COUNTS = np.where(rng.random(1500) < 0.1, rng.integers(40, 120, 1500), rng.integers(0, 6, 1500))
STARTS = rng.uniform(0.1, 0.9, 1500)
TABLE = rng.uniform(0, 1, 8)


def chaos(x, count):
    while count > 0:
        x = 3.9 * x * (1 - x)
        count -= 1
    return x


def between_code(x, count):
    before, flag, narrow = np.sqrt(x), x > 0.5, np.float32(x)
    y = chaos(x, count)
    return before * y if flag else y - before, narrow + np.int8(count)


def two_in_a_row(x, count):
    return chaos(chaos(x, count), (7 * count) % 50)


def in_branches(x, count):
    scale = 2 * x
    if x < 0.3:
        return scale + chaos(x, count)
    if x < 0.8:
        return chaos(x / 2, count + 1) * scale
    return -scale


def nested(x, count):
    total = 0.0
    for k in range(count % 3 + 3):
        weight = TABLE[k] + x
        x = chaos(x, count // (k + 1))
        total += weight * x
    return total


def first_in_its_loop(x, count):
    for _ in range(40):
        while x < 0.5 and count > 20:
            x = np.sqrt(1.04 * x * x)
        x = 3.9 * x * (1 - x)
    return x


def array_state(x, count):
    bins, recent = np.zeros(20), np.zeros(3)
    while count > 0:
        x = 3.9 * x * (1 - x)
        bins[int(20 * x)] += x
        recent = np.array([x, recent[0], recent[1]])
        count -= 1
    return bins, recent


def work_in_the_test(x, count):
    while (x := 3.9 * x * (1 - x)) < 0.97 and (count := count - 1) > 0:
        x *= 0.999
    return x, count


def loop_in_the_test(x, count):
    tries = 0
    while (y := chaos(x, count + tries)) < 0.6 and tries < 9:
        x, tries = chaos(y, count // 2), tries + 1
    return y, tries


def heavy_ending(x, count):
    x = chaos(x, count)
    for _ in range(70):
        x = 3.7 * x * (1 - x)
    return x


@pytest.mark.parametrize(
    "fn",
    [
        chaos,
        between_code,
        two_in_a_row,
        in_branches,
        nested,
        first_in_its_loop,
        array_state,
        work_in_the_test,
        loop_in_the_test,
        heavy_ending,
    ],
)
def test_results_keep_their_bits(fn):
    expected = plain_loop(fn, STARTS, COUNTS)
    for threads, size in ((1, 1500), (3, 1500), (2, 71)):
        got = lw.vmap(fn, threads=threads)(STARTS[:size], COUNTS[:size])
        for actual, wanted in zip(leaves(got), expected, strict=True):
            assert_close(actual, wanted[:size])
    assert any(loop.compacted for loop in lw.explain(lw.vmap(fn), STARTS, COUNTS).loops)


@pytest.mark.parametrize("fn", [chaos, lw.grad(chaos), lw.jacobian(chaos, mode="reverse")])
def test_lanes_are_mostly_in_use(fn):
    counts, starts = np.tile(20 * COUNTS, 8), np.tile(STARTS, 8)
    assert counts.mean() / counts.max() < 0.1
    loops = lw.explain(lw.vmap(fn), starts, counts).loops
    assert min(loop.lane_use for loop in loops) > 0.6


def test_reverse_mode_in_sorted_order_keeps_its_bits_and_its_errors():
    counts, starts = np.tile(COUNTS, 7), rng.uniform(0.1, 0.9, 10500)
    for fn in (in_branches, nested):
        slopes = lw.vmap(lw.jacobian(fn, mode="reverse"))
        unsorted = [slopes(starts[k : k + 1500], COUNTS) for k in range(0, 10500, 1500)]
        assert_close(slopes(starts, counts), np.concatenate(unsorted))
    counts[counts == 77], counts[[3000, 3001, 9000]] = 76, 77
    with pytest.raises(ValueError, match="ended at") as caught:
        lw.vmap(lw.jacobian(picky, mode="reverse"))(starts, counts)
    assert caught.value.example == 3000
    _, ok = lw.vmap(lw.jacobian(picky, mode="reverse"), errors="mask")(starts, counts)
    assert_close(ok, counts != 77)


def test_the_gradient_of_a_sum_fills_its_lanes():
    def settle(rate, x, count):
        for _ in range(count):
            x = x + 0.01 * (rate - x * x)
        return x

    def total(rate, starts, counts):
        return lw.vmap(settle, (None, 0, 0))(rate, starts, counts).sum()

    args = 0.5, np.tile(STARTS, 8), np.tile(20 * COUNTS, 8)
    slopes = [lw.grad(total, threads=threads)(*args) for threads in (1, 3)]
    each = lw.vmap(lw.grad(settle), (None, 0, 0))(*args)
    assert slopes[0] == slopes[1] == pytest.approx(each.sum(), rel=1e-12)
    loops = lw.explain(lw.jacobian(total, mode="reverse"), *args).loops
    assert min(x.lane_use for x in loops if x.location.function == "settle") > 0.6


def picky(x, count):
    while count < 0:
        x = 1 - x
    x = chaos(x, count)
    if count == 77:
        raise ValueError(f"ended at {x}")
    return x


def test_the_lowest_failure_wins_though_it_waited():
    counts = COUNTS.copy()
    counts[counts == 77], counts[[5, 900]] = 76, 77
    with pytest.raises(ValueError, match=f"ended at {chaos(STARTS[5], 77)}") as caught:
        lw.vmap(picky)(STARTS, counts)
    assert caught.value.example == 5
    results, ok = lw.vmap(picky, errors="mask")(STARTS, counts)
    assert_close(ok, counts != 77)
    assert_close(results, plain_loop(chaos, STARTS, counts)[0] * ok)


def test_a_failure_in_a_queue_is_found_behind_endless_examples():
    counts = np.ones(640, int)
    counts[5], counts[256:] = 77, -1
    with pytest.raises(ValueError, match="ended at") as caught:
        lw.vmap(picky, threads=1)(STARTS[:640], counts)
    assert caught.value.example == 5
