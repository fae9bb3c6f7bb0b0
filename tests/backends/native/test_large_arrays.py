"""Whole-array work outside any `pfor`: lanes, threads and BLAS, against plain NumPy."""

import ctypes
import mmap
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import get_ident
from types import SimpleNamespace

import numpy as np
import pytest
import threadpoolctl

import loopwise as lw
from loopwise.backends.native import blas
from tests.oracle import assert_close, leaves

LENGTHS = [70001, 1025, 129, 127, 1, 0]


def normal(*shape, dtype=np.float64):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def scattered(x):
    """The values of `x`, with gaps between them and the first axis running backwards."""
    view = np.full((*x.shape[:-1], 2 * x.shape[-1]), 99, x.dtype)[..., ::2][::-1]
    view[...] = x
    return view


def assert_like_numpy(fn, *args, rtol=0):
    originals = [np.copy(a) for a in args]
    with np.errstate(all="ignore"):
        expected = leaves(fn(*map(np.copy, args)))
    for got, wanted in zip(leaves(lw.jit(fn, threads=3)(*args)), expected, strict=True):
        assert_close(got, np.asarray(wanted), rtol)
    for after, before in zip(args, originals, strict=True):
        np.testing.assert_array_equal(after, before, "an argument was modified")


def test_vectors_of_awkward_lengths():
    def fn(x, y):
        chosen = np.where(x > 0, np.sqrt(np.abs(x)), x * y)
        x[1:] += x[:-1]
        y[::-1] = y
        y[::3] *= 2
        return chosen, x, y, (x * 40).astype(np.int16) // 3, x > y

    for n in LENGTHS:
        assert_like_numpy(fn, normal(n), normal(n, dtype=np.float32))
    assert_like_numpy(fn, scattered(normal(70001)), scattered(normal(70001, dtype=np.float32)))


def test_matrices_of_awkward_shapes_and_layouts():
    def fn(a):
        spread = a * a[0] - a[:, :1]
        a[1:, ::-1] -= a[:-1]
        a[::2, 1::2] = 7
        return spread, a.T + 1, a

    for shape in [(129, 1025), (70001, 3), (2, 70001), (1025, 1)]:
        assert_like_numpy(fn, normal(*shape))
    assert_like_numpy(fn, np.asfortranarray(normal(1025, 127)))
    assert_like_numpy(fn, scattered(normal(1025, 127)))


def test_three_axes_and_a_transpose_in_place():
    def fn(a):
        turned = a.transpose(2, 0, 1) * a[:, :, 0] + a[0, 0][:, None, None]
        a += a.transpose(1, 0, 2)
        return turned, a, a[::-1, 1::2].reshape(-1) * 2

    assert_like_numpy(fn, normal(129, 129, 3))
    assert_like_numpy(fn, np.asfortranarray(normal(17, 17, 257)))


def test_lowest_bad_index_of_a_large_gather_is_reported():
    def fn(x, where):
        return x[where] * 2

    x, where = normal(100), np.arange(70001) % 200 - 100
    assert_like_numpy(fn, x, where)
    where[[30000, 69000]] = 123, 456
    with pytest.raises(IndexError, match="123"):
        lw.jit(fn, threads=3)(x, where)


def test_full_reductions():
    def fn(x, k):
        floats = x.sum(), np.max(x, initial=-9.0), np.min(x, initial=9.0), (x * x).sum()
        return floats, (x > 4).any(), (x < 4).all(), k.sum(), (k | 1).prod(), (x > 0).sum()

    for n in LENGTHS:
        assert_like_numpy(fn, normal(n), (normal(n) * 30).astype(np.int8), rtol=1e-11)
    for place in (0, 1023, 40000, 70000):
        for special in (np.nan, np.inf):
            x = np.minimum(normal(70001), 3)
            x[place] = special
            assert_like_numpy(fn, x, np.full(70001, 127, np.int8), rtol=1e-11)


def test_reductions_along_axes():
    def fn(a):
        sums = a.sum(0), a.sum(1), a.sum(2), a.sum((0, 2), keepdims=True)
        return sums, a.max(0), a.min(2), a.max(), (a > 3).any(1), (a > 0).sum(0), a.argmax(1)

    for shape in [(3, 129, 127), (1025, 17, 2), (2, 2, 70001)]:
        a = normal(*shape)
        assert_like_numpy(fn, a, rtol=1e-11)
        a[1, -1, 1] = np.nan
        assert_like_numpy(fn, a, rtol=1e-11)


@pytest.mark.parametrize("shape", [(3_000_000,), (1_000_000, 3), (3, 1_000_000)], ids=str)
def test_float32_sums_are_nearly_as_accurate_as_numpy_s(shape):
    def fn(x):
        return x.sum(), x.mean(), x.sum(-1)

    assert_like_numpy(fn, np.full(shape, 0.1, np.float32), rtol=5e-5)


def test_bits_do_not_depend_on_the_thread_count():
    def fn(x, a):
        return np.sin(x).sum(), x @ x, a.sum(), a.sum(0), a.sum(1), a @ a.T

    args = normal(700_001, dtype=np.float32), normal(513, 1025, dtype=np.float32)
    alone = lw.jit(fn, threads=1)(*args)
    for threads in (2, 3, 7):
        for got, wanted in zip(lw.jit(fn, threads=threads)(*args), alone, strict=True):
            assert_close(got, wanted)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-5), (np.float64, 1e-13)])
def test_products_of_views(dtype, rtol):
    def fn(a, b, v):
        whole = a @ b, b.T @ a.T, a.T @ a, a @ v, v @ b, v @ v
        sliced = a[1:, 2:] @ b[2:, :-1], a[::2, ::-1] @ b[:, ::3], a[::-1] @ b, a @ b[:, 1]
        return whole, sliced, np.broadcast_to(v, a.shape) @ b, a[:1] @ b, (a + 1) @ b

    for m, k, n in [(129, 67, 33), (31, 127, 65), (40, 0, 70)]:
        args = normal(m, k, dtype=dtype), normal(k, n, dtype=dtype), normal(k, dtype=dtype)
        assert_like_numpy(fn, *args, rtol=rtol)


def test_products_of_awkward_shapes_and_layouts():
    def fn(a, b):
        return a @ b

    for m, k, n in [(600, 513, 515), (3, 70001, 2), (1, 129, 1), (129, 1, 127), (0, 65, 65)]:
        assert_like_numpy(fn, normal(m, k), normal(k, n), rtol=1e-12)
    a, b = normal(129, 65), normal(65, 127)
    for layout in (np.asfortranarray, scattered, lambda x: np.broadcast_to(x[0], x.shape)):
        assert_like_numpy(fn, layout(a), layout(b), rtol=1e-13)
    assert_like_numpy(fn, a.astype(np.float32), b, rtol=1e-13)
    assert_like_numpy(fn, (a * 9).astype(np.int32), (b * 9).astype(np.int32))


def test_products_of_run_time_slices_and_in_place():
    def fn(a, b, i, j):
        parts = a[:i, :j] @ b[:j], a[:j, :i].T @ b[:j]
        a[1:] = a[:-1] @ b
        a @= b
        return parts, a

    for i, j in [(60, 50), (61, 51), (0, 5), (5, 0), (64, 1), (1, 64)]:
        assert_like_numpy(fn, normal(70, 65), normal(65, 65), i, j, rtol=1e-12)


def test_stacks_of_products():
    def fn(a, b):
        return (
            a @ b,
            a @ b[0],
            a[0] @ b,
            a[:, None] @ b,
            a.transpose(1, 0, 2) @ b[1],
            a @ b[0, :, 0],
        )

    for stack, m, k, n in [(5, 33, 17, 19), (2, 9, 65, 31)]:
        assert_like_numpy(fn, normal(stack, m, k), normal(stack, k, n), rtol=1e-13)


def test_product_makes_nan_of_zero_times_infinity():
    a, b = normal(65, 33), normal(33, 17)
    a[3, 4], b[4, 5], a[9, 1] = np.inf, 0, np.nan
    assert_like_numpy(lambda a, b: a @ b, a, b, rtol=1e-13)


@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_discarded_row_of_a_product_contributes_exactly_zero(backend):
    def loss(w, x, keep):
        return np.where(keep[:, None], x @ w, 0).sum()

    w, x, keep = normal(33, 17), normal(65, 33), np.arange(65) != 3
    x[3, 4] = np.inf
    assert_close(
        lw.grad(loss, backend=backend)(w, x, keep), np.outer(x[keep].sum(0), [1] * 17), 1e-13
    )


def diffuse(u, steps):
    def step(_, u):
        u[1:-1, 1:-1] += 0.2 * (
            u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        )
        return (u,)

    return lw.for_each_index(steps, step, (u,))[0]


def test_time_stepped_stencil():
    for shape, steps in [((257, 259), 7), ((1025, 5), 4), ((129, 127), 0)]:
        assert_like_numpy(diffuse, normal(*shape), steps)


def test_gradient_of_a_stencil_is_its_adjoint():
    u, weights = normal(257, 259), normal(259, 257).T
    slope = lw.grad(lambda u: (diffuse(u, 9) * weights).sum())(u)
    direction = np.cos(3 * u)
    expected = (diffuse(direction.copy(), 9) * weights).sum()
    assert_close((slope * direction).sum(), expected, 1e-10)


def test_gradient_through_products_and_reductions():
    def loss(x, w, bias):
        return np.tanh(x @ w + bias).sum() + x.max(1).sum() + (x[::2] ** 2).mean()

    for m, k, n in [(1025, 65, 33), (127, 129, 3)]:
        x, w, bias = normal(m, k), normal(k, n) / 8, normal(n)
        inner = 1 - np.tanh(x @ w + bias) ** 2
        by_x = inner @ w.T + (x == x.max(1, keepdims=True))
        by_x[::2] += 2 * x[::2] / x[::2].size
        slopes = lw.grad(loss, argnums=(0, 1, 2))(x, w, bias)
        for got, wanted in zip(slopes, (by_x, x.T @ inner, inner.sum(0)), strict=True):
            assert_close(got, wanted, 1e-12)


def test_blas_thread_limit_is_restored_after_success_and_failure():
    def fn(a, k):
        return (a @ a)[k]

    def limits():
        return {
            x["num_threads"] for x in threadpoolctl.threadpool_info() if x["user_api"] == "blas"
        }

    a, compiled = normal(65, 65), lw.jit(fn)
    compiled(a, 0)
    for limit in (2, 3):
        with threadpoolctl.threadpool_limits(limit, "blas"):
            before = limits()
            compiled(a, 0)
            assert limits() == before
            with pytest.raises(IndexError):
                compiled(a, 65)
            assert limits() == before


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("longest", [7, 20, 33])
def test_a_product_too_long_for_blas_is_cut_into_pieces(monkeypatch, longest, dtype):
    def fn(a, b):
        a, b = a.copy(), b.copy()
        return a @ b, b.T @ a.T, a.T @ a, a @ a.T, a[:, :5] @ b[:5, :6], a[0] @ b, a[:, :0] @ b[:0]

    monkeypatch.setattr(blas, "LONGEST", longest)
    monkeypatch.setattr(fn, "__code__", fn.__code__.replace(co_name=f"up_to_{longest}"))
    a, b = (np.rint(3 * normal(*shape, dtype=dtype)) for shape in [(19, 41), (41, 30)])
    assert_like_numpy(fn, a, b)


def test_a_product_whose_terms_are_added_between_polls():
    a = np.rint(3 * normal(70_000, 256, dtype=np.float32))
    assert np.array_equal(lw.jit(lambda a: a.T @ a)(a), a.T @ a)


@pytest.mark.skipif(sys.platform != "linux", reason="pages that are only read take no memory")
def test_a_product_with_more_than_two_billion_terms():
    count, no_reserve = 2**31 + 5, 0x4000
    x = np.frombuffer(mmap.mmap(-1, 4 * count, mmap.MAP_PRIVATE | no_reserve), np.float32)
    x[[0, 2**30 + 1, -1]] = 1, 2, 3
    assert lw.jit(lambda x: x @ x)(x) == 14


def test_overlapping_calls_leave_the_limit_of_blas_as_it_was():
    def limits():
        return [x["num_threads"] for x in threadpoolctl.threadpool_info()]

    lw.jit(lambda a: a @ a)(normal(65, 65))
    with threadpoolctl.threadpool_limits(3), ThreadPoolExecutor(1) as other:
        before, first, second = limits(), blas.single_threaded(), blas.single_threaded()
        first.__enter__()
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert 1 in limits()
        other.submit(second.__exit__, None, None, None).result()
        assert limits() == before


def test_helper_threads_get_a_limit_that_is_per_thread(monkeypatch):
    limits = {}
    write = ctypes.CFUNCTYPE(None, ctypes.c_int)(lambda n: limits.update({get_ident(): n}))
    code = SimpleNamespace(omp_get_max_threads=lambda: 8, omp_set_num_threads=write)
    library = SimpleNamespace(internal_api="openblas", threading_layer="openmp", dynlib=code)
    monkeypatch.setattr(blas, "_limits", lambda: [blas._limit_of(library)])
    lw.jit(lambda a: a @ a, threads=2)(normal(900, 900))
    assert limits.pop(get_ident()) == 8
    assert set(limits.values()) == {1}


def gemm_signature(integer):
    kinds = "char char N N N d d N d N d d N".replace("N", integer).split()
    return f"void ({', '.join(f'{kind} *' for kind in kinds)})"


@pytest.mark.parametrize(
    ("integer", "readable_on"),
    [
        ("int", ["little"]),
        ("__pyx_t_5scipy_6linalg_11cython_blas_blas_int", ["little"]),
        ("int64_t", ["little", "big"]),
        ("short", []),
    ],
)
@pytest.mark.parametrize("order", ["little", "big"])
def test_the_integers_of_blas_are_checked(monkeypatch, integer, readable_on, order):
    monkeypatch.setattr(blas, "sys", SimpleNamespace(byteorder=order))
    if order in readable_on:
        assert blas.require_known_integers("dgemm", gemm_signature(integer)) is None
    else:
        with pytest.raises(lw.UnsupportedError, match=integer):
            blas.require_known_integers("dgemm", gemm_signature(integer))


def test_a_routine_with_another_signature_is_not_linked():
    with pytest.raises(lw.UnsupportedError, match="cannot be passed"):
        blas.address("dgemv")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("rows", "inner", "columns"), [(1, 300, 70), (13, 33, 9), (200, 64, 128)])
def test_tiled_and_symmetric_products(dtype, rows, inner, columns):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-9, 9, x).astype(dtype) for x in [(2, rows, inner), (2, inner, columns)])

    def products(a, b):
        tall = np.tile(a, (2, 3))
        return a @ b, b.T @ a.T, a @ b[:, 0], tall @ tall.T, a[0] @ b[:, 1]

    for k, results in enumerate(zip(*lw.vmap(products, strategy="threads")(a, b), strict=True)):
        for actual, expected in zip(results, products(a[k], b[k]), strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("length", [17, 64, 1001])
def test_every_other_element(dtype, length):
    def mix(z):
        out = np.full(2 * len(z), -1, z.real.dtype)
        out[1::2] = (z * z).imag
        return out, z * z[::-1], (z.real - z.imag).sum()

    z = (np.arange(length) % 13 + 1j * (np.arange(length) % 7)).astype(dtype)
    for actual, expected in zip(lw.jit(mix)(z), mix(z), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)
