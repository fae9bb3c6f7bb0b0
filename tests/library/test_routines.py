"""Long rows and large matrices, which go to NumPy's own sort and to LAPACK."""

import numpy as np
import pytest

import loopwise as lw
from tests.oracle import OPTIONS, assert_same, assert_same_error

RNG = np.random.default_rng(0)
N = 34
SQUARE = RNG.normal(size=(5, N, N))
TALL = RNG.normal(size=(3, N + 6, N))
ROWS = RNG.normal(size=(11, 300)) * 100


def positive(m):
    return m @ m.T + np.eye(len(m))


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i4", "u2", "i1"])
def test_a_long_row_is_sorted(dtype):
    rows = np.abs(ROWS).astype(dtype) if dtype == "u2" else ROWS.astype(dtype)
    if dtype[0] == "f":
        rows[::2, 5::50], rows[::3, 7] = np.nan, -np.inf
    assert_same(lambda v: (np.sort(v), np.sort(v[::-1] + v), v), rows)


def test_only_some_examples_sort_and_their_lengths_differ():
    shared = ROWS[0]

    def fn(v, n):
        least = 0.0
        for k in range(n % 3):
            least += np.sort(v[k : 5 + 25 * n])[3] + np.sort(shared)[n]
        v[::2].sort()
        return least, v, np.sort(v.reshape(-1, 1), axis=0)[n]

    assert_same(fn, ROWS, np.arange(len(ROWS)))


def test_statistics_and_membership_of_long_rows():
    def fn(v):
        whole = v[1:].astype(np.int32)
        members = np.isin(v, v[::2]), np.isin(whole, whole[::2].astype(np.int64) + 1, invert=True)
        return np.median(v[1:]), np.unique(whole).size, *members

    rows = ROWS.copy()
    rows[::2, 0] = np.nan
    assert_same(fn, rows)


@pytest.mark.parametrize(
    "fn",
    [
        lambda m: (np.linalg.eigvalsh(m), np.linalg.eigh(m), np.linalg.eigh(m, "U")),
        lambda m: (np.linalg.inv(m), np.linalg.solve(m, m[0]), np.linalg.solve(m.T, m[:, :3])),
        lambda m: (np.linalg.slogdet(m), np.linalg.det(m), np.linalg.cholesky(positive(m))),
        lambda m: np.linalg.inv(np.stack([m, m.T]).astype(np.float32)),
    ],
)
def test_large_square_matrices(fn):
    assert_same(fn, SQUARE, rtol=1e-9)


@pytest.mark.parametrize(
    "fn",
    [
        lambda m: (np.linalg.svd(m), np.linalg.svd(m, full_matrices=False)),
        lambda m: (np.linalg.svdvals(m), np.linalg.pinv(m), np.linalg.lstsq(m, m[:, 0] ** 2)[0]),
    ],
)
@pytest.mark.parametrize("stack", [TALL, TALL.swapaxes(1, 2)], ids=["tall", "wide"])
def test_large_oblong_matrices(fn, stack):
    assert_same(fn, stack, rtol=1e-9)


@pytest.mark.parametrize(
    ("fn", "spoiler"),
    [
        (lambda m: np.linalg.inv(m), 0),
        (lambda m: np.linalg.cholesky(m), 0),
        (lambda m: np.linalg.svdvals(m), np.nan),
        (lambda m: np.linalg.eigvalsh(m), np.nan),
    ],
)
def test_lapack_fails_the_same_example(fn, spoiler):
    stack = np.stack([positive(m) for m in SQUARE])
    stack[3, 7] = spoiler
    assert_same_error(fn, stack)


def test_a_nan_is_not_taken_for_a_singular_matrix():
    stack = np.stack([positive(m) for m in SQUARE])
    stack[3, 0, 0] = np.nan
    assert_same(lambda m: (np.linalg.inv(m), np.linalg.det(m)), stack, rtol=1e-9)


@pytest.mark.parametrize(
    "fn",
    [
        lambda m: np.linalg.eigvalsh(m + m.T)[0] + np.linalg.eigh(m + m.T)[1][2, 3] ** 2,
        lambda m: np.linalg.solve(positive(m), m[0])[1] + np.linalg.slogdet(m)[1],
        lambda m: np.linalg.svdvals(m)[1] + np.linalg.svd(m)[0][2, 3] ** 2,
        lambda m: np.sort(m.ravel())[9] + np.sum(m * np.isin(m, m[::2])),
    ],
)
def test_slopes_through_large_matrices(fn):
    stack, direction, step = SQUARE[:2], SQUARE[4], 1e-6
    expected = [(fn(m + step * direction) - fn(m - step * direction)) / (2 * step) for m in stack]
    for options in OPTIONS[:2]:
        slopes = lw.vmap(lw.grad(fn), **options)(stack)
        np.testing.assert_allclose(np.sum(slopes * direction, axis=(1, 2)), expected, 1e-5)


def test_a_second_derivative_through_a_large_solve():
    def fn(t):
        return np.linalg.solve(positive(SQUARE[0]) + t * SQUARE[1], SQUARE[2, 0])[0]

    expected = (fn(1e-4) - 2 * fn(0.0) + fn(-1e-4)) / 1e-8
    assert lw.grad(lw.grad(fn))(0.0) == pytest.approx(expected, rel=1e-4)


def test_a_large_solve_is_transposed_in_a_rule_and_for_a_root():
    matrix, b = positive(SQUARE[0]), SQUARE[1, 0]

    @lw.custom_jvp
    def solved(b):
        return np.linalg.solve(matrix, b)

    @solved.defjvp
    def rule(primals, tangents):
        return solved(*primals), np.linalg.solve(matrix, tangents[0])

    def as_root(b):
        return lw.as_root(lambda x: matrix @ x - b, np.linalg.solve(matrix, lw.stop_gradient(b)))

    for fn in solved, as_root:
        slope = lw.grad(lambda b, fn=fn: fn(b)[0])(b)
        np.testing.assert_allclose(slope, np.linalg.inv(matrix)[0], 1e-8)


def mixed(m):
    return np.sort(m.ravel())[40] + np.linalg.eigvalsh(m)[0] + np.linalg.inv(m)[0, 1]


def test_a_graph_and_a_gpu_get_the_librarys_own_code():
    graph = lw.graph.from_function(lambda v: np.sort(v), ROWS[0])
    (found,) = graph.run(graph.outputs, {graph.inputs[0]: ROWS[1]}, engine="native")
    np.testing.assert_array_equal(found, np.sort(ROWS[1]))
    assert ".entry" in lw.explain(lw.vmap(mixed, backend="cuda"), SQUARE).assembly


def test_a_failure_of_lapack_can_be_caught_or_masked():
    def fn(m):
        try:
            return np.linalg.cholesky(m)[1, 1]
        except np.linalg.LinAlgError:
            return np.linalg.inv(m)[0, 0]

    stack = np.stack([positive(m) if k % 2 else m for k, m in enumerate(SQUARE)])
    assert_same(fn, stack, rtol=1e-9)
    stack[2, 5] = 0
    for options in OPTIONS:
        assert lw.vmap(fn, errors="mask", **options)(stack)[1].tolist() == [
            k != 2 for k in range(5)
        ]


def test_rows_and_matrices_whose_sizes_differ():
    rows = [ROWS[k, :n] for k, n in enumerate([1, 300, 2, 17, 0, 257])]
    found = lw.vmap(lambda v: np.sort(v))(lw.examples(rows))
    assert [x.tolist() for x in found] == [np.sort(x).tolist() for x in rows]

    def fn(m, n):
        part = m[:n, :n]
        return np.linalg.inv(part)[0, 0], np.linalg.eigvalsh(part)[0], np.linalg.svdvals(m[:n])[0]

    assert_same(fn, SQUARE, np.array([2, 34, 20, 30, 1]), rtol=1e-9)
