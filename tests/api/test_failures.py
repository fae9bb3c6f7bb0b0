"""Which failure is reported, and what `errors="mask"` keeps."""

import pickle

import numpy as np
import pytest

import loopwise as lw
from tests.oracle import assert_close, assert_same, assert_same_error

TABLE = np.arange(5.0)


def checked_root(x):
    if x < 0:
        raise ValueError(f"{x} is negative")
    return np.sqrt(x)


def test_error_names_the_example_and_the_line():
    with pytest.raises(ValueError) as error:
        lw.vmap(lambda x: checked_root(x) + 1)(np.array([1.0, 4.0, -2.0, -3.0]))
    (note,) = error.value.__notes__
    assert (str(error.value), error.value.example) == ("-2.0 is negative", 2)
    assert type(error.value.example) is int
    assert __file__ in note and "checked_root(x) + 1" in note and "raise ValueError" in note
    assert pickle.loads(pickle.dumps(error.value)).example == 2


def test_jit_raises_and_stays_usable():
    root = lw.jit(checked_root)
    with pytest.raises(ValueError, match=r"-1\.0 is negative"):
        root(-1.0)
    assert root(4.0) == 2


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_lowest_failing_example_wins_though_it_fails_last(threads):
    def fn(i):
        if i >= lowest:
            x = 0.0
            for _ in range(300_000 if i == lowest else 0):
                x = x * 0.5 + 1
            raise KeyError(i, x)
        return i

    for lowest in [0, 1, 31, 32, 1023, 1024, 77_777, 199_999]:
        with pytest.raises(KeyError) as error:
            lw.pfor(fn, 200_000, threads=threads)
        assert (error.value.example, error.value.args) == (lowest, (lowest, 2.0))


def test_lowest_failing_example_wins_though_its_line_comes_later():
    def fn(k):
        if k == 3:
            raise ValueError("three")
        x = TABLE[k]
        return x // (int(k) - 1) + 1 // (int(k) - 1)

    for ks in ([0, 1, 9, 3], [0, 9, 3, 1], [0, 3, 1, 9]):
        assert_same_error(fn, ks)


def test_nested_maps_fail_in_the_plain_order():
    xs = np.ones((40, 50))
    xs[7, 45], xs[7, 48], xs[8, 0] = -1, -2, -3
    with pytest.raises(ValueError, match=r"-1\.0 is negative") as error:
        lw.vmap(lw.vmap(checked_root))(xs)
    assert error.value.example == 7


def test_inactive_lanes_neither_raise_nor_touch_memory():
    def fn(k):
        n, local = int(k), np.zeros(5)
        if 0 <= n < 5:
            local[n] = TABLE[n]
        quotient = 100 // n if n else -1
        product = n * n if -1000 < n < 1000 else 0
        while 0 <= n < 5:
            local[n] += TABLE[n]
            n += 1
        return local, quotient, product

    assert_same(fn, [0, 2**62, 4, -(2**63), 5, -1, 2**40, 3])


def test_invariant_failure_is_not_hoisted_out_of_untaken_code():
    zero, far = 0, 2**50

    def fn(n):
        total = TABLE[far] if n < 0 else 0.0
        for _ in range(n):
            total += 1 // zero + TABLE[far]
        return total

    assert_same(fn, [0, 0, 0])
    assert_same_error(fn, [0, 0, 1])


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("size", [0, 5, 5001])
def test_mask_keeps_the_sound_examples(threads, size):
    def fn(x, k):
        total = 0.0
        for j in range(k):
            total += TABLE[j]
        return {"root": checked_root(x), "row": TABLE * total}

    rng = np.random.default_rng(0)
    xs, ks = rng.normal(1, size=size), rng.integers(8, size=size)
    results, ok = lw.vmap(fn, errors="mask", threads=threads)(xs, ks)
    assert_close(ok, (xs >= 0) & (ks <= 5))
    assert_close(results["root"], np.sqrt(np.where(ok, xs, 0)))
    assert_close(results["row"], np.where(ok, ks * (ks - 1) / 2, 0)[:, None] * TABLE)


def test_mask_with_pfor_out_axes_and_no_result():
    results, ok = lw.pfor(lambda i: 6 // (i - 1), 4, errors="mask")
    assert (results.tolist(), ok.tolist()) == ([-6, 0, 6, 3], [True, False, True, True])
    results, ok = lw.vmap(lambda k: TABLE * TABLE[k], out_axes=1, errors="mask")([1, 7])
    assert (results.shape, ok.tolist()) == ((5, 2), [True, False])

    def only_checks(i):
        assert i % 2

    results, ok = lw.pfor(only_checks, 3, errors="mask")
    assert (results, ok.tolist()) == (None, [False, True, False])


def test_mask_when_every_example_fails():
    def fn(x):
        return x * TABLE[far]

    far = 9
    results, ok = lw.vmap(fn, errors="mask")(TABLE)
    assert not ok.any()
    assert_close(results, np.zeros(5))


def test_mask_at_either_level_of_nested_maps():
    xs = np.array([[1.0, 4.0], [-1.0, 9.0], [16.0, 25.0]])
    roots, ok = lw.vmap(lw.vmap(checked_root, errors="mask"))(xs)
    assert_close(ok, xs >= 0)
    assert_close(roots, np.sqrt(xs.clip(0)))
    roots, ok = lw.vmap(lw.vmap(checked_root), errors="mask")(xs)
    assert (roots.tolist(), ok.tolist()) == ([[1, 2], [0, 0], [4, 5]], [True, False, True])


def test_mask_does_not_hide_misuse():
    with pytest.raises(ValueError, match=r"5.*4"):
        lw.vmap(lambda x, y: x + y, errors="mask")(TABLE, TABLE[1:])
    with pytest.raises(ValueError, match=r"boolean|position"):
        lw.vmap(lambda x: lw.while_loop(lambda x: True, lambda x: TABLE, x), errors="mask")(TABLE)
    with pytest.raises(ValueError, match="mask"):
        lw.jit(checked_root, errors="mask")


@pytest.mark.parametrize("action", ["raise", "call"])
def test_a_request_to_act_on_floating_point_errors_is_refused(action):
    logs, xs = lw.vmap(np.log), -np.ones(2)
    _, pull_back = lw.vjp(np.log, 0.0)
    assert np.isnan(logs(xs)).all()
    with np.errstate(invalid=action, call=print):
        for call in (lambda: logs(xs), lambda: lw.pfor(abs, 2), lambda: pull_back(1.0)):
            with pytest.raises(lw.UnsupportedError, match=f"invalid='{action}'"):
                call()
        with np.errstate(all="ignore"):
            assert np.isnan(logs(xs)).all()


def test_an_empty_batch_has_no_failures():
    def fails(x):
        raise ValueError(x)

    empty = np.zeros((0, 3))
    assert lw.vmap(fails)(empty).shape == lw.pfor(fails, 0).shape == (0,)
    assert (
        lw.for_loop(fails, None, 0).shape == (0,) and lw.for_loop(lambda i: None, None, 2) is None
    )
    results, ok = lw.vmap(fails, errors="mask")(empty)
    assert results.shape == ok.shape == (0,) and ok.dtype == bool
    assert lw.vmap(lambda x: None)(empty) is None
    assert lw.vmap(lambda x: None, errors="mask")(empty)[1].shape == (0,)
