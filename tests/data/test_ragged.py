"""Examples of unequal lengths, in and out."""

import dataclasses
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from scipy.integrate import solve_ivp

import loopwise as lw
from tests.oracle import OPTIONS, leaves

pytestmark = pytest.mark.usefixtures("quick_code")

RNG = np.random.default_rng(0)
ROWS = [RNG.normal(size=n) for n in (3, 0, 40, 1, 9, 300, 2)]
COUNTS = np.array([2, 0, 19, 5])


def assert_rows(fn, *args, **options):
    """Each example's result is the plain one, whether in a `Ragged` or in an array."""
    got = lw.vmap(fn, **options)(*args)
    columns = got if isinstance(got, tuple) else (got,)
    for k, given in enumerate(zip(*args, strict=True)):
        wanted = fn(*given)
        for column, row in zip(columns, wanted if got is columns else (wanted,), strict=True):
            np.testing.assert_allclose(column[k], np.reshape(row, column[k].shape), 1e-12)
            assert np.size(row) == 0 or np.asarray(row).dtype == column[k].dtype
            assert np.size(row) == 0 or np.shape(row) == column[k].shape
    return got


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_in_and_out(options):
    def split(x):
        return x[x > 0], x.sum(), np.flatnonzero(x < 0)

    kept, sums, _ = assert_rows(split, lw.examples(ROWS), **options)
    assert isinstance(kept, lw.Ragged) and isinstance(sums, np.ndarray)
    np.testing.assert_array_equal(kept.values, np.concatenate([x[x > 0] for x in ROWS]))


def test_equal_lengths_give_an_array():
    np.testing.assert_array_equal(lw.vmap(np.arange)([3, 3]), [[0, 1, 2]] * 2, strict=True)
    assert lw.vmap(np.arange)(np.zeros(0, int)).shape == (0, 0)


def test_lists_that_grow():
    def orbit(n):
        path, pairs = [], []
        while n > 1:
            n = 3 * n + 1 if n % 2 else n // 2
            path.append(n)
            pairs.append((n, n / 2))
        return path, pairs

    _, pairs = assert_rows(orbit, [6, 1, 27, 8])
    assert pairs.values.shape == (pairs.offsets[-1], 2)


def test_any_axes_may_vary():
    def tables(n):
        return np.outer(np.arange(n), np.arange(n + 1)), np.ones((2, n)), np.ones((n, 2))

    squares, wide, _ = assert_rows(tables, COUNTS)
    assert_rows(lambda a, b: (a.T, b[0] + b[1]), squares, wide)
    assert_rows(lambda a: a.sum(1), lw.examples(list(squares)))


def test_a_branch_may_choose_the_length():
    def pick(n):
        return np.zeros(0) if n == 0 else [1.0, 2.0] if n == 2 else np.ones(n)

    assert_rows(pick, COUNTS)


def test_trajectories():
    def fall(height, **options):
        def ground(t, y):
            return y[0]

        ground.terminal = True
        return solve_ivp(lambda t, y: [y[1], -1], (0, 3), [height, 0], events=ground, **options).y

    heights, times = np.array([1.0, 9, 2.2]), np.linspace(0, 3, 7)
    found = lw.vmap(lambda h: fall(h, t_eval=times))(heights)
    for row, height in zip(found, heights, strict=True):
        np.testing.assert_allclose(row, fall(height, t_eval=times), atol=1e-12)


def test_a_slice_that_the_end_cuts_short():
    x = np.arange(5.0)
    assert isinstance(assert_rows(lambda i: x[i : i + 3], np.arange(5)), lw.Ragged)
    assert isinstance(assert_rows(lambda i: x[i : i + 3], np.arange(3)), np.ndarray)


@dataclasses.dataclass
class Subject:
    name: str
    weight: float
    levels: np.ndarray


def test_items_may_be_nests():
    items = [
        {"who": Subject("ab"[: k % 3], k + 0.5, x), "k": (k, None)} for k, x in enumerate(ROWS)
    ]

    def score(item):
        who = item["who"]
        return who.levels.sum() / who.weight + len(who.name) + item["k"][0]

    assert_rows(score, lw.examples(items))
    assert_rows(lambda x: len(x) + sum(x), lw.examples([[1, 2], [], [3]]))
    assert_rows(lambda x: len(x) + sum(x), [[1, 2], [], [3]])


def test_an_example_writes_to_its_own_copy():
    def doubled(x):
        x *= 2
        return x

    rows = lw.Ragged(np.arange(5.0), [0, 2, 5])
    assert lw.vmap(doubled)(rows).tolist() == [[0, 2], [4, 6, 8]]
    assert rows.values.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("count", [7, 1200])
def test_a_captured_list_is_read_afresh(count):
    rows = [np.arange(k % 9 + 1.0) for k in range(count)]
    peak = lw.vmap(lambda i: rows[i].max() + len(rows))
    for _ in range(3):
        assert peak(np.arange(count)).tolist() == [x.max() + len(rows) for x in rows[:count]]
        rows[1][0] += 50
        rows[2] = np.ones(20)
        rows.append(np.ones(1))


def test_a_ragged_may_be_shared_or_captured():
    rows = lw.Ragged.from_rows(ROWS)
    wanted = [x.sum() + len(ROWS) for x in ROWS]
    assert lw.pfor(lambda i: rows[i].sum() + len(rows), 7) == pytest.approx(wanted)
    assert lw.jit(lambda r: sum(x.sum() for x in r))(rows) == pytest.approx(rows.values.sum())


def test_gradients_have_the_shape_of_the_data():
    def energy(x):
        return np.sum(x**3)

    rows = lw.Ragged.from_rows(ROWS)
    whole = lw.grad(lambda r: lw.vmap(energy)(r).sum())(rows)
    for slopes in lw.vmap(lw.grad(energy))(lw.examples(ROWS)), whole:
        np.testing.assert_array_equal(slopes.offsets, rows.offsets)
        np.testing.assert_allclose(slopes.values, 3 * rows.values**2)


def test_derivatives_flow_through_a_ragged_result():
    def total(scale):
        ramps = lw.vmap(lambda n: scale[0] * np.arange(n) + scale[1])(COUNTS)
        return np.sum(ramps.values**2) + ramps[2][3]

    ramp, scale = np.concatenate([np.arange(n) for n in COUNTS]), np.array([2.0, 0.0])
    for mode in "forward", "reverse":
        slopes = lw.jacobian(total, mode=mode)(scale)
        assert slopes.tolist() == [4 * ramp @ ramp + 3, 4 * ramp.sum() + 1]


def test_inside_a_function_even_rows_are_an_array():
    def columns(counts):
        rows = lw.vmap(np.arange)(counts)
        rows[1:][0] *= 1
        return (2 * rows).sum(0) + rows[0, 1] + np.mean(np.zeros(3) + rows)

    assert lw.jit(columns)(np.array([3, 3])).tolist() == [2, 6, 10]
    with pytest.raises(TypeError, match="Ragged"):
        lw.jit(columns)(np.array([3, 2]))


def test_a_failed_example_has_the_common_shape_or_is_empty():
    ramps = lw.vmap(lambda n: np.arange(12 // n) / 1, errors="mask", fill=-1)
    assert ramps([6, 0, 4])[0].tolist() == [[0, 1], [], [0, 1, 2]]
    assert ramps([6, 0, 6])[0].tolist() == [[0, 1], [-1, -1], [0, 1]]
    with pytest.raises(ZeroDivisionError) as failure:
        lw.vmap(lambda n: np.arange(12 // n))([1, 12, 0, 0])
    assert failure.value.example == 2


def test_an_example_prints_once(capsys):
    def noisy(n):
        print(n)
        return np.arange(n)

    lw.vmap(noisy)([20, 1])
    assert capsys.readouterr().out == "20\n1\n"


def test_with_an_executor():
    with ThreadPoolExecutor(2) as pool:
        assert_rows(lambda x: np.cumsum(x), lw.examples(ROWS), executor=pool)


def test_list_columns():
    lists = [[1.0, 2.0], [], [4.0], [5.0, 6.0, 7.0]]
    column = pa.array([[9.0], *lists])[1:]
    for given in column, pa.chunked_array([column[:1], column[1:]]), pl.Series(lists):
        assert lw.vmap(np.sum)(given).tolist() == [3, 0, 4, 18]
    rows = lw.Ragged.from_arrow(column)
    assert rows.tolist() == pa.array(rows).to_pylist() == lists
    points = lw.Ragged(np.arange(6).reshape(3, 2), [0, 1, 3])
    assert lw.Ragged.from_arrow(points.to_arrow()).tolist() == points.tolist()
    for nulls in pa.array([[1.0], None]), pl.Series([[1.0, None]]):
        with pytest.raises(ValueError, match="nulls"):
            lw.vmap(np.sum)(nulls)


def test_a_ragged_is_a_sequence():
    rows = lw.Ragged(np.arange(6), [0, 1, 1, 4, 6])
    assert len(rows) == 4 and rows[-1].tolist() == [4, 5]
    assert rows[::-2].tolist() == rows[[3, 1]].tolist() == [[4, 5], []]
    assert pickle.loads(pickle.dumps(rows)).tolist() == [x.tolist() for x in rows]
    assert repr(rows) == "Ragged([[0], [], [1, 2, 3], ... 1 more])"
    assert len(leaves(rows)) == 2
    with pytest.raises(IndexError):
        rows[4]


@pytest.mark.parametrize(
    ("offsets", "cause"), [([0, 3, 2], "decrease"), ([0, 6], "past"), ([-1, 2], "-1"), ([], "axis")]
)
def test_bad_offsets(offsets, cause):
    with pytest.raises(ValueError, match=cause):
        lw.Ragged(np.arange(5), offsets)


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        ([np.ones(2), np.ones((2, 2))], "item 1 of the examples has 2 axes"),
        ([{"a": np.ones(2)}, {"a": np.ones(3, int)}], r"Item 1\['a'\] of the examples has dtype"),
        ([(1, 2), (1, 2), (1,)], "item 2 of the examples is a tuple of 1"),
        ([1.0, np.ones(2)], "Item 1 of the examples is a ndarray"),
    ],
)
def test_the_item_at_fault_is_named(items, cause):
    with pytest.raises((ValueError, lw.UnsupportedError), match=cause):
        lw.vmap(lambda x: 0)(lw.examples(items))


def test_a_bare_list_of_arrays_is_offered_both_meanings():
    with pytest.raises(TypeError, match=r"lw.examples\(items\).*tuple\(items\)"):
        lw.vmap(np.sum)(ROWS)


def test_examples_inside_compiled_code():
    items = lw.examples(ROWS)
    slope = lw.grad(lambda w: lw.vmap(lambda x: w * x.sum())(items).sum())(2.0)
    assert slope == pytest.approx(sum(map(np.sum, ROWS)))
    sums = lw.jit(lambda rows: lw.vmap(np.sum)(lw.examples(rows)))(ROWS)
    assert sums == pytest.approx([*map(np.sum, ROWS)])


def test_a_list_whose_length_the_examples_share_is_stacked_item_by_item():
    def first(v, n):
        items = []
        while len(items) < n:
            items.append(v[len(items)])
        return items

    columns = lw.vmap(first, (0, None))(np.eye(3), 2)
    assert [x.tolist() for x in columns] == [[1, 0, 0], [0, 1, 0]]


def test_a_long_list_of_unlike_arrays_is_refused_by_its_odd_item():
    rows = [np.array([*range(k % 4)]) for k in range(300)]
    with pytest.raises(lw.UnsupportedError, match="item 1 differs"):
        lw.pfor(lambda i: rows[i].sum(), 4)


@pytest.mark.parametrize(
    "fn",
    [lambda n: [k for k in range(n) if k % 2], lambda n: [1, 3] if n > 3 else [1] if n > 1 else []],
)
def test_lists_that_are_equal_by_chance_are_neither_rows_nor_items(fn):
    mapped = lw.vmap(fn)
    for counts in [2, 5], [5], [0, 1]:
        assert mapped(np.array(counts)).tolist() == [*map(fn, counts)]
    with pytest.raises(lw.UnsupportedError, match=r"Return np\.array"):
        mapped(np.array([4, 5]))
    assert lw.vmap(lambda n: np.array(fn(n)))(np.array([4, 5])).tolist() == [[1, 3], [1, 3]]
