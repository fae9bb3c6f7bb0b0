"""The ways that the library takes only for long rows and large matrices.

Each is run in one way, to save compiling. NumPy's back end checks the library's code, and the
native one also how routines are called.
"""

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.signal
import scipy.stats

import loopwise as lw
from tests.oracle import LANES, SECOND_OPINION, assert_close, leaves, plain_loop

THREADS, BATCH = {"strategy": "threads"}, {"strategy": "batch"}
NUMPY = {"backend": "numpy", "strategy": "lanes"}
RNG = np.random.default_rng(1)
ROWS = RNG.normal(size=(3, 4200))
SQUARE = RNG.normal(size=(3, 30, 30))
COMPLEX = SQUARE + 1j * RNG.normal(size=SQUARE.shape)
LARGE = RNG.normal(size=(2, 76, 76))


def assert_agrees(fn, examples, options=NUMPY, rtol=0):
    found = leaves(lw.vmap(fn, **options)(examples))
    for got, wanted in zip(found, plain_loop(fn, examples), strict=True):
        assert_close(got, wanted, rtol)


def definite(m):
    return m @ m.conj().T + np.eye(len(m))


def spoiled(rows):
    rows = np.round(rows, 1) + 0.0
    rows[0, ::7], rows[1, 5], rows[1, 9] = np.nan, np.inf, -np.inf
    return rows


@pytest.mark.parametrize("options", [LANES, SECOND_OPINION])
def test_sorts_of_every_kind(options):
    def fn(v):
        z, small = v + 1j * v[::-1], (v > 0).astype(np.int8)
        orders = np.argsort(v, stable=True), np.lexsort((v, small)), np.argsort(v > 0, stable=True)
        return *orders, v[np.argsort(v)], np.sort(z[1::7]), np.signbit(np.sort(v * 0, stable=True))

    assert_agrees(fn, spoiled(ROWS[:, :350]), options)


@pytest.mark.parametrize("k", [0, 2100, -1])
def test_selection_from_a_very_long_row(k):
    rows = np.concatenate((spoiled(ROWS), ROWS[:2]))
    rows[3, ::32], rows[4, ::32] = rows[3, ::32] + 9, rows[4, ::32] - 9  # The sample misleads.
    orders = lw.vmap(lambda v: np.argpartition(v, k), **NUMPY)(rows)
    np.testing.assert_array_equal(np.sort(orders), np.argsort(np.zeros(rows.shape), stable=True))
    values = lw.vmap(lambda v: np.partition(v, k), **THREADS)(rows)
    for partitioned in np.take_along_axis(rows, orders, 1), values:
        for found, wanted in zip(partitioned, np.sort(rows), strict=True):
            parts = np.sort(found[:k]), found[[k]], np.sort(found[k:][1:])
            np.testing.assert_array_equal(np.concatenate(parts), wanted)


def test_long_columns_are_partitioned_in_place():
    def fn(v):
        m = np.stack([v, -v], 1).astype(np.float32)
        m.partition(7, axis=0)
        return m[7], np.sort(m[:7], 0), np.partition((v * 9).astype(np.int8), -2)[-2:]

    assert_agrees(fn, ROWS[:1], THREADS)


@pytest.mark.parametrize("options", [THREADS, SECOND_OPINION])
def test_the_first_extreme_of_a_long_vector(options):
    def fn(v):
        return np.argmax(v), np.argmin(v), np.nanargmax(v), np.argmax(v > 8), np.argmin(-v + 1j)

    places = [0, 1023, 1024, 3175, 3176, 4095, 4096, 4199]  # The last block overlaps another.
    rows = np.tile(ROWS[0], (2, len(places), 1))
    for k, place in enumerate(places):
        rows[0, k, place::1500], rows[1, k, place::1500], rows[1, k, 5] = 9, np.nan, 9
    assert_agrees(fn, rows.reshape(-1, 4200), options)


def test_slopes_through_the_extremes_of_a_long_vector():
    v = np.where(np.arange(4200) == 5, -np.inf, ROWS[0])
    slopes = lw.jit(lw.grad(lambda v: v[np.argmax(v)] + np.nanmax(v)), backend="numpy")(v)
    np.testing.assert_array_equal(slopes, 2 * (v == v.max()))


def test_searches_and_counts():
    def fn(v):
        whole = np.nan_to_num(v * 50, posinf=0, neginf=0).astype(np.int16)
        far = whole.astype(np.int64) << 55
        members = np.isin(whole, whole[::3] + 5), np.isin(far, far[::3]), np.isin(far, whole[::3])
        common, m = np.intersect1d(v, v[::2] * 2), v.reshape(-1, 7)
        counts = np.histogram(v, 40, (-2, 2))[0], np.histogram(whole, 7)[0]
        extremes = np.nanmax(v), np.nanmin(m, 0), np.nanmax(m, 1, keepdims=True), np.nanmin(whole)
        return *members, len(common), common[0], common[-1], *counts, *extremes

    with pytest.warns(RuntimeWarning, match="All-NaN"):
        assert_agrees(fn, spoiled(ROWS))


def test_rearranging_by_slices():
    def fn(v):
        m = v.reshape(60, 70)
        rolled = np.roll(v, 7), np.roll(v, 0), np.roll(m, (-61, 3), (0, 1)), np.tile(m, (2, 3))
        cut = np.insert(v, -1, 5), np.insert(m, 0, v[:60], 1), np.delete(m, -1, 1), np.delete(v, 0)
        padded = np.pad(m, ((0, 130), (2, 1)), "reflect"), np.pad(v, 3, "wrap")
        repeated = np.repeat(v, np.arange(len(v)) % 3), np.repeat(v, 3), np.repeat(m, 2, 1)
        return *rolled, *cut, *padded, *repeated

    assert_agrees(fn, ROWS, THREADS)


@pytest.mark.parametrize("taps", [1, 8, 18, 140, 150])
def test_long_convolutions(taps):
    def fn(v):
        a, b = v[:150], v[-taps:]
        modes = [np.convolve(a, b, mode) for mode in ("full", "same", "valid")]
        return *modes, np.correlate(b, a + 1j, "same"), np.convolve(a > 1, b > 1)

    rows = ROWS.copy()
    rows[0, -1], rows[1, 3] = np.nan, np.nan
    assert_agrees(fn, rows, rtol=1e-14)


def test_filters_and_rank_correlations():
    def fn(v):
        tau = scipy.stats.kendalltau(np.round(v[:60]), np.round(v[:60] + v[-60:], 1))
        return scipy.signal.lfilter(v[:9], 2.0, v), scipy.signal.convolve(v, v[:20], "same"), *tau

    assert_agrees(fn, ROWS, THREADS, 1e-13)


@pytest.mark.parametrize("options", [LANES, SECOND_OPINION])
def test_large_fourier_transforms(options):
    def fn(v):
        odd, cube = np.fft.rfft(v[1:]), np.fft.ifft(v.reshape(5, 120, 7) * 1j, axis=1)
        return odd, np.fft.irfft(v + 1j), cube, scipy.fft.dct(v)

    assert_agrees(fn, ROWS, options, 1e-13)


@pytest.mark.parametrize("stack", [SQUARE, COMPLEX], ids=["real", "complex"])
def test_factorizations(stack):
    def fn(m):
        lu, factor = scipy.linalg.lu_factor(m), scipy.linalg.cho_factor(definite(m))
        triangular = scipy.linalg.solve_triangular(m / 9, m[:, :2], 2, unit_diagonal=True)
        return (
            (lu, scipy.linalg.lu(m[1:]), scipy.linalg.lu_solve(lu, m[0], 1), triangular),
            (scipy.linalg.cho_solve(factor, m), scipy.linalg.eigh(m, lower=False)),
            (np.linalg.qr(m[1:]), np.linalg.qr(m[:, 1:], "complete"), np.linalg.slogdet(m)),
            (np.linalg.lstsq(m[:, 1:], m[0].real), np.linalg.svd(m), np.linalg.inv(m)),
            np.linalg.eigvalsh(m, "U"),
        )

    assert_agrees(fn, stack, rtol=1e-9)


@pytest.mark.parametrize("options", [LANES, BATCH])
def test_lapack_is_given_complex_matrices(options):
    def fn(m):
        return scipy.linalg.lu_factor(m), np.linalg.solve(m, SQUARE[0]), scipy.linalg.eigh(m)

    assert_agrees(fn, COMPLEX, options, 1e-9)


def test_the_minor_that_is_not_positive_is_named():
    stack = np.stack([definite(m) for m in SQUARE])
    stack[1, 20, 20] = -1
    with pytest.raises(np.linalg.LinAlgError, match="21-th leading minor"):
        lw.vmap(lambda m: scipy.linalg.cholesky(m), **THREADS)(stack)


@pytest.mark.parametrize("stack", [LARGE, LARGE + 1j * LARGE[::-1]], ids=["real", "complex"])
def test_eigenvalues_of_any_large_matrix(stack):
    def fn(m):
        return scipy.linalg.eig(m, left=True), np.roots(np.append(m[0], 1))

    assert_agrees(fn, stack, rtol=1e-9)


def test_the_root_of_a_large_matrix():
    assert_agrees(lambda m: scipy.linalg.sqrtm(m), LARGE[:1], THREADS, 1e-10)


def by_triangles(m):
    factor = scipy.linalg.cho_factor(definite(m))
    return scipy.linalg.cho_solve(factor, m[0]) @ scipy.linalg.solve(m, m[1]) + np.linalg.det(m / 3)


def by_orthogonal_factors(m):
    q, r = np.linalg.qr(m[:, 1:])
    return q[2] @ r[3] + np.linalg.lstsq(m[:, 1:], m[0])[0][4] + np.linalg.inv(m)[1, 2]


def by_transforms(m):
    v = np.tile(m.ravel(), 5)
    return np.fft.fft(v * (v + 1j))[7] + np.convolve(v[:200], v[:11])[:50].sum()


@pytest.mark.parametrize("program", [by_triangles, by_orthogonal_factors, by_transforms])
def test_slopes_of_complex_matrices(program):
    def fn(m):
        return program(m + 1j * m.T**2).real

    m, direction, step = SQUARE[0], SQUARE[1], 1e-6
    expected = (fn(m + step * direction) - fn(m - step * direction)) / (2 * step)
    found = lw.jit(lw.grad(fn), backend="numpy")(m)
    assert np.sum(found * direction) == pytest.approx(expected, rel=1e-6)


def test_second_derivatives_of_factors():
    a, direction = definite(SQUARE[0]), SQUARE[1]

    def fn(t):
        m = a + t * direction
        return np.linalg.cholesky(m)[9, 4] + scipy.linalg.lu_factor(m)[0][7, 8]

    expected = (fn(1e-3) - 2 * fn(0.0) + fn(-1e-3)) / 1e-6
    assert lw.jit(lw.grad(lw.grad(fn)), backend="numpy")(0.0) == pytest.approx(expected, rel=1e-5)


def test_a_large_singular_matrix_has_the_slopes_of_its_determinant():
    m = np.diag([0.0, *[1.0] * 29])
    slopes = lw.jit(lw.grad(lambda m: np.linalg.det(m)), backend="numpy")(m)
    np.testing.assert_allclose(slopes, np.eye(30) - m, atol=1e-6)


def test_a_large_covariance_gives_numpys_draws():
    def fn(seed):
        rng = np.random.default_rng(seed)
        return rng.multivariate_normal(np.zeros(30), definite(SQUARE[0] + seed))

    assert_agrees(fn, np.arange(2), rtol=1e-9)
