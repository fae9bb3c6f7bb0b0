"""Generated programs that once went wrong, shrunk."""

import numpy as np

import loopwise as lw
from tests.oracle import assert_close, assert_same

COUNTS = np.arange(37) % 11


def floats(*shape, seed=0):
    return np.random.default_rng(seed).integers(-20, 20, (len(COUNTS), *shape)) / 4


def test_a_slice_of_varying_length_is_copied_into_a_small_array():
    def copy(n, a, b):
        a[1 : n % 6 : -1] = np.rint(b[18:11:-3])[1 : n % 6 : -1]
        return a

    assert_same(copy, COUNTS, floats(3), floats(24))


def test_a_small_array_is_shifted_by_a_varying_length_in_a_loop():
    def shift(n, a):
        for _ in range(n % 6):
            count = n % 4
            a[1 : count + 1] = a[:count]
        return a

    assert_same(shift, COUNTS, floats(4))


def test_a_write_goes_through_a_name_that_may_be_a_view():
    def write(n, a, b):
        if n % 2:
            b = a[::-1]
        b[0] = 7
        return a, b

    assert_same(write, COUNTS, floats(4), floats(4, seed=1))


def test_a_closure_is_defined_inside_a_loop():
    def total(n, x):
        for i in range(n):

            def add(y):
                return y + i

            x = add(x)
        return x

    assert_same(total, COUNTS, floats())


def test_jit_updates_a_slice_of_either_argument():
    def update(n, a, b):
        if n:
            b = a
        b[1:] += 1
        return b

    for n in np.arange(2):
        expected = update(n, np.ones(6), np.zeros(6))
        assert_close(lw.jit(update)(n, np.ones(6), np.zeros(6)), expected)


def test_a_mask_selects_from_a_name_that_may_be_a_view():
    def update(n, a):
        b = a[::-1]
        for _ in range(n):
            a, b = b, a
        b[np.arange(24) % 3 == n % 3] += 1
        return a, b[: n % 5].sum()

    assert_same(update, COUNTS, floats(24))


def test_a_choice_between_reshaped_slices_is_still_a_view():
    def update(n, a):
        block = a[n % 3 : n % 3 + 6].reshape(2, 3)
        block = block if n % 2 else a[n % 5 : n % 5 + 6].reshape(2, 3)
        block[:, 1] += 1
        return a, block

    assert_same(update, COUNTS, floats(24))


def test_a_name_that_cannot_be_carried_lets_nested_loops_settle():
    def update(n, flag, k, a):
        m = ((int(flag) - 2) >> 1) % 211 - 50
        picked = a[[m % 3 - 3, k % 3, m % 3]]
        for i, row in enumerate(picked[: m % 6]):
            k = picked[0, int(flag) % 4]
            if i % 5 == 1:
                trips = 0
                while trips < 5 and a[1, n % 4] == (n != k):
                    trips += 1
                    a = np.sort(picked[::-1, :] + 0, 1)
                row[0] *= k
                row[:] = row
            else:
                keep = a < 1
                a[keep] = picked[picked[m % 3, k % 2 : k % 2 + 3] % 3][keep]
                for j in range(0):
                    a[j % 6 : k % 6] = a[:, :][j % 6 : k % 6]
                m ^= n % 9
        return a, picked

    def arguments():
        return np.int64(1), np.True_, np.int64(2), np.arange(12).reshape(3, 4)

    assert_close(lw.jit(update, backend="numpy")(*arguments()), update(*arguments()))
