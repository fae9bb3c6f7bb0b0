"""Examples that write to an array which they share."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import loopwise as lw
from tests.oracle import OPTIONS

pytestmark = pytest.mark.usefixtures("quick_code")

COUNT = 2500
ORDER = np.random.default_rng(0).permutation(COUNT)


def assert_written(make, *arrays, count=COUNT, **options):
    """`make(*arrays)` gives the function of one example, which writes to them."""
    ours, theirs = ([x.copy() for x in arrays] for _ in range(2))
    for _ in range(2):
        got, wanted = lw.pfor(make(*ours), count, **options), [*map(make(*theirs), range(count))]
        for a, b in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(a, b, 1e-12, strict=True)
        assert got is None or got.tolist() == wanted


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_histogram_in_a_loop(options):
    def make(hist, total):
        def walk(i):
            while i > 1:
                hist[i % 7] += 1 / i
                i //= 3
                if i % 2:
                    total[0] -= 1
            return i

        return walk

    assert_written(make, np.ones(7), np.zeros(1, np.int32), count=150, **options)


def test_the_ways_of_adding():
    def make(grid, flat, whole):
        def deposit(i, weight):
            grid[i % 3, i % 5] += weight

        def add(i):
            deposit(i, 0.5)
            grid[i % 2] += np.arange(5)
            grid[:, 1:3] -= i
            grid[0, 0] = grid[0, 0] + 1 if i % 2 else grid[0, 0]
            np.add.at(flat, [i % 4, 1, 1], i)
            np.add.at(grid, ([0, i % 3], [i % 5, 2]), 1.0)
            flat[[0, 0, i % 4]] += 2
            grid.ravel()[i % 15] += 1
            np.add(whole, i * np.ones(3), out=whole)

        return add

    assert_written(make, np.ones((3, 5)), np.zeros(4, int), np.ones(3))


def test_rows_of_ones_own():
    def make(out, table, image, scattered):
        def fill(i):
            if i % 3:
                out[i] = out[i] * 2 + i
            for j in range(i % 4):
                table[j, i] = table[j - 1, i] + j
            image[i // 50, i % 50] = i
            scattered[ORDER[i]] = [i, -i]
            return i

        return fill

    arrays = np.ones(COUNT + 2), np.ones((3, COUNT)), np.zeros((50, 50), int), np.zeros((COUNT, 2))
    assert_written(make, *arrays)


def test_nested_maps():
    image, hist = np.zeros((4, 5)), np.zeros(3)

    def pixel(i, j):
        image[i, j] = i - j
        hist[(i + j) % 3] += 1

    lw.pfor(lambda i: lw.pfor(lambda j: pixel(i, j), 5), 4)
    np.testing.assert_array_equal(image, np.subtract.outer(range(4), range(5)))
    assert hist.tolist() == [7, 7, 6]


def test_a_shared_argument_and_a_local_array():
    def count(x, hist):
        hist[int(x)] += x

    xs, hist = np.array([0.5, 1.5, 1.25]), np.zeros(2)
    lw.vmap(count, (0, None), inplace=("hist",))(xs, hist)
    assert hist.tolist() == [0.5, 2.75]
    with pytest.raises(lw.UnsupportedError, match="inplace"):
        lw.vmap(count, (0, None))(xs, hist)

    def loss(xs):
        hist = np.zeros(2)
        lw.vmap(lambda x: count(x, hist))(xs)
        return hist @ hist

    assert lw.grad(loss)(xs).tolist() == [1, 5.5, 5.5]


def test_the_bits_depend_on_neither_threads_nor_executors():
    def run(**options):
        hist = np.zeros(5)
        lw.pfor(lambda i: np.add.at(hist, i % 5, np.sin(i)), 100_000, **options)
        return hist.tobytes()

    with ThreadPoolExecutor(2) as pool:
        assert run(threads=1) == run(threads=2) == run(executor=pool)


def test_a_failure_is_the_lowest_and_changes_nothing():
    hist, out = np.zeros(3), np.zeros(COUNT)

    def risky(i):
        hist[i % 3] += 1
        out[i] = 1
        return 1 // (i % 1000 - 999)

    with pytest.raises(ZeroDivisionError) as failure:
        lw.pfor(risky, COUNT)
    assert failure.value.example == 999 and not hist.any() and not out.any()
    _, failures = lw.pfor(risky, COUNT, errors="collect")
    assert [*failures] == np.flatnonzero(out == 0).tolist() == [999, 1999]
    assert hist.sum() == COUNT - 2


@pytest.mark.parametrize(
    "write",
    [
        lambda a, i: np.add.at(a, i % 2, a[0]),
        lambda a, i: np.add.at(a, 0, 1) or a[0],
        lambda a, i: np.multiply(a, 2, out=a).size,
        lambda a, i: a.__setitem__(i, a[i - 1] + 1),
        lambda a, i: a.__setitem__(i % 2, i),
        lambda a, i: a.__setitem__(0, a[1] + 1),
        lambda a, i: a.__setitem__(i, 1) or a.sum(),
        lambda a, i: a.__setitem__(i % 2, a[i % 2] + 1) if a[0] < 2 else None,
    ],
)
def test_examples_that_depend_on_one_another_are_refused(write):
    shared = np.ones(4)
    with pytest.raises(lw.UnsupportedError, match=r"another wrote|same place"):
        lw.pfor(lambda i: write(shared, i), 4)
    assert (shared == 1).all()


def test_another_name_for_the_same_memory_is_refused():
    hist = np.zeros(4)
    tail = hist[2:]
    with pytest.raises(lw.UnsupportedError, match="shares memory"):
        lw.pfor(lambda i: np.add.at(hist, i, tail[0] + 1), 4)


def test_a_read_only_array_raises():
    hist = np.broadcast_to(0.0, 4)
    with pytest.raises(ValueError, match="read-only"):
        lw.pfor(lambda i: np.add.at(hist, i, 1), 4)


def test_a_sum_over_examples_stacks_nothing():
    def histogram(i):
        counts = np.zeros((40, 50))
        counts[i % 40, i % 50] += 1
        return counts, i

    def total(n):
        counts, indices = lw.pfor(histogram, n)
        return counts.sum(0), indices

    fused = lw.jit(total)
    np.testing.assert_array_equal(fused(300)[0], sum(histogram(i)[0] for i in range(300)))
    assert fused(300)[1].tolist() == [*range(300)]
    made = [line for line in lw.explain(fused, 300).ir.splitlines() if "= pfor" in line]
    assert re.search(r"int64\[%\d+, %\d+\]", made[0]), "each part has a row of indices"


def test_known_contents_hide_no_dependence():
    def first_only(xs):
        seen = np.zeros(1)

        def visit(x):
            if seen[0] == 0:
                seen[0] += x

        lw.vmap(visit)(xs)
        return seen

    with pytest.raises(lw.UnsupportedError, match="another wrote"):
        lw.jit(first_only)(np.ones(3))


def test_arrays_that_start_alike_stay_apart():
    def moments(xs):
        ones, sums, squares = np.ones(2), np.ones(2), np.ones(2)

        def visit(x):
            sums[0] += x * ones[0]
            squares[0] += x * x

        lw.vmap(visit)(xs)
        return np.stack([ones, sums, squares])

    assert lw.jit(moments)(np.arange(4.0)).tolist() == [[1, 1], [7, 1], [15, 1]]


def test_slices_other_dtypes_and_holders():
    class Detector:
        def __init__(self, total):
            self.total = total

        def add(self, x):
            self.total += x

    def make(signal, single, waves, total, kept):
        detector, parts = Detector(total), {"kept": kept}

        def add(i):
            signal[i % 5 : i % 5 + 3] += np.arange(3.0)
            signal[: i % 4] += np.ones(i % 4)
            single[i % 2] += np.float64(0.5)
            waves[i % 2] += 1j * i
            detector.add(i)
            parts["kept"] += 1

        return add

    assert_written(make, np.zeros(7), np.ones(2, "f"), np.ones(2, complex), np.ones(2), np.ones(2))


def test_rows_in_branches_and_handlers():
    def make(out, image):
        def fill(i):
            if i % 7 == 3:
                return
            image[i // 50, i % 50] = i
            try:
                out[i] = 1 / (i % 3)
            except ZeroDivisionError:
                out[i] = -1

        return fill

    assert_written(make, np.zeros(COUNT), np.zeros((50, 50)))


def test_what_nothing_adds_to_keeps_its_sign():
    hist = np.array([-0.0, 0.0])
    lw.pfor(lambda i: np.add.at(hist, 1, 1), 7)
    assert np.signbit(hist).tolist() == [True, False] and hist[1] == 7


def test_a_long_list_of_views_of_a_tally_is_refused():
    hist = np.ones(300)
    views = [hist[k : k + k % 3 + 1] for k in range(200)]
    with pytest.raises(lw.UnsupportedError, match="shares memory"):
        lw.pfor(lambda i: np.add.at(hist, i + 1, views[i].sum()), 4)


def test_examples_that_are_views_of_the_tally_are_refused():
    tally = np.zeros(4)

    def total(item):
        tally[2] += 1
        return item["row"].sum()

    mapped = lw.vmap(total)
    assert mapped(lw.examples([{"row": np.ones(1)}, {"row": np.ones(3)}])).tolist() == [1, 3]
    with pytest.raises(lw.UnsupportedError, match="shares memory with an item"):
        mapped(lw.examples([{"row": tally[:1]}, {"row": tally[1:]}]))
    assert tally.tolist() == [0, 0, 2, 0]
