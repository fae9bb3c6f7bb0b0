"""Odd sizes and indices, outputs, layouts and overlaps: NumPy's result or its class of error."""

import contextlib
import itertools
import linecache
import warnings

import numpy as np
import pytest
from scipy.linalg import lu_factor

import loopwise as lw
from tests.oracle import assert_close, assert_refused, assert_same, leaves

HUGE = 2**62
V, M, T = np.arange(5.0), np.arange(9.0).reshape(3, 3) + np.eye(3), np.arange(24.0).reshape(2, 3, 4)


def define(parameters, *lines):
    source = f"def fn({parameters}):\n" + "".join(f"    {line}\n" for line in lines)
    file, module = f"<corner {hash(source):x}>", {"np": np, "V": V, "M": M, "T": T}
    linecache.cache[file] = len(source), None, source.splitlines(True), file
    exec(compile(source, file, "exec"), module)
    return module["fn"]


def assert_like_numpy(fn, *args, backend="numpy"):
    """Under `vmap`, so that no argument is a constant."""
    mapped = lambda: lw.vmap(fn, backend=backend)(*(np.asarray(x)[None] for x in args))
    try:
        expected = leaves(fn(*(np.array(x)[()] for x in args)))
    except (MemoryError, ValueError, IndexError, TypeError, OverflowError, RuntimeError) as error:
        too_big = any(np.size(x) == 1 and x == HUGE for x in args)
        kind = TypeError if isinstance(error, TypeError) else type(error)
        with pytest.raises((MemoryError, ValueError) if too_big else kind):
            mapped()
    else:
        for got, wanted in zip(leaves(mapped()), expected, strict=True):
            assert_close(got[0], np.asarray(wanted), 1e-12)


SIZED = """
np.tile(V, n); np.tile(M, (n, n)); np.tile(V[:0], n); np.eye(n); np.eye(2, n); np.identity(n)
np.tri(n, 4); np.resize(V, n); np.resize(V, (n, n)); np.repeat(V, n); np.indices((n, 4))
np.zeros((n, 4)); np.ones_like(V, shape=n); np.linspace(0, 1, n); np.vander(V, n); np.pad(V, n)
np.fromfunction(np.add, (n, 4)); np.broadcast_to(1.0, (4, n)).copy(); np.bincount([1], None, n)
np.eye(3, k=n); np.tril(M, n); np.roll(V, n) * V
"""


def cases(text):
    return [case.strip() for line in text.strip().splitlines() for case in line.split(";")]


@pytest.mark.parametrize("call", cases(SIZED))
def test_negative_and_huge_sizes(call):
    fn = define("n", f"return np.sum({call})")
    for n in (2, 0, -1, -3, HUGE):
        assert_like_numpy(fn, n)


@pytest.mark.parametrize("call", cases("a[:, None] + a; a[:, None] @ a[None]; np.outer(a, a)"))
@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_an_array_that_is_never_stored_may_still_be_too_big(call, backend):
    with pytest.raises(ValueError, match="too big"):
        lw.jit(define("a", f"return ({call}).size"), backend=backend)(np.broadcast_to(1.0, 2**32))


UNSIGNED = """
V[u]; V[np.array([u])]; V[u:].sum(); V[:u].sum(); V[::u].sum(); M[0, u]; V.item(u)
np.roll(V, u); np.delete(V, u); np.tile(V, u % 3).sum(); np.repeat(V, u % 3).sum()
"""


@pytest.mark.parametrize("call", cases(UNSIGNED))
def test_unsigned_indices(call):
    for u in (2, 2**63, 2**64 - 1):
        assert_like_numpy(define("u", f"return {call}"), np.uint64(u))


OUTPUTS = """
np.matmul(m, m, out=m); np.matmul(m, m.T, m.T); np.matmul(m, m[0], out=m[:, 1])
np.matmul(m, m, out=np.zeros((2, 3, 3), np.float32)); np.matmul(m, m, out=np.zeros((3, 3), int))
np.matmul(m, m[:, :1], out=m); np.matmul(m, m, out=m[0]); np.matmul(m[0], m[1], out=m[0, 0, ...])
np.dot(m, m, out=m); np.dot(m, m, out=m.T); np.dot(m, m, out=np.zeros((3, 3), np.float32))
m.dot(m[0], m[1]); np.dot(m, m[0], np.zeros(4)); np.outer(m[0], m[1], np.zeros((3, 3), int))
np.vecdot(m, m, out=np.zeros(3, int)); np.linalg.norm(m[None], axis=(0, 1, 2))
np.linalg.norm(m[None]); np.linalg.vector_norm(m[None], axis=(0, 1, 2)); np.linalg.norm(m, axis=())
np.stack([m, m], dtype=int); np.hstack([m, m], dtype=np.float32); np.pad(m[:0], 1, "edge")
np.linalg.norm(m[:0, :0], 1); np.fft.fft(m, out=m); np.einsum("ij->ji", m, dtype=complex)
np.einsum("ij,ij->i", (9 * m).astype(np.int8), (9 * m).astype(np.int8), out=m[0])
np.einsum("ij,ij", m, m, dtype=int); np.einsum("ij,ij->i", m, m, out=np.zeros(3, int))
np.einsum("ij,ij->i", m, m, dtype=float, out=np.zeros(3, complex)); np.cross(m[0, 0], m[0])
np.linalg.cross(m[:, :2], m[:, 1:]); np.linalg.cross(m[:, :2], m[:, 1:], axis=0)
np.linalg.multi_dot([m, m[0], m]); np.linalg.multi_dot([m[None], m, m]); np.correlate(m[0, 0], m[0])
np.linalg.solve(m, m[0, 0]); np.linalg.lstsq(m, m[0, 0])[0]; np.linalg.lstsq(m, T[0][..., None])[0]
np.linalg.pinv(m, 0.1, rtol=0.1); np.linalg.pinv(m, rtol=0.1); np.linalg.matrix_rank(m, 1, rtol=1)
np.tensordot(m, m, np.array([0, 1]))
"""


@pytest.mark.parametrize("call", cases(OUTPUTS))
def test_outputs_and_axes(call):
    assert_like_numpy(define("m", f"return ({call}).copy(), m"), M)


@pytest.mark.parametrize("call", cases("np.convolve(m[0], m[1], 1); np.fft.fft2(m, (None, 4))"))
def test_old_spellings_of_options_are_refused(call):
    assert_refused(define("m", f"return {call}"), [M], match="cannot be compiled with this")


SCALARS = """
np.cumsum(x, k); x.cumprod(k); np.nancumsum(x, k); np.cumulative_sum(x, axis=k); np.argmax(x, k)
np.nanargmin(x, k, keepdims=True); np.take(x, 0, k); np.take(x, [0, 0], k); np.repeat(x, 2, k)
np.compress([True], x, k); np.argpartition(x, 0, k); np.partition(x, 0, k); np.sort(x, k)
np.squeeze(x, k); np.squeeze(np.array(x), k); np.add.accumulate(x, k)
"""


@pytest.mark.parametrize("call", cases(SCALARS))
def test_the_axis_of_a_scalar(call):
    for k in 0, -1, 1:
        assert_like_numpy(define("x", f"k = {k}", f"return {call}"), 2.5)


ODD_ARGUMENTS = """
np.round(x, 400); np.round(x, -400); np.round(np.int64(x), 400); np.round(x, 2.0); round(x, 309)
np.round(x, 2**31); np.repeat(V, -x / 4).sum(); np.repeat(V, -0.5 * x).sum(); np.repeat(x, -0.5)
np.clip(x, 0); np.clip(x, a_max=0); np.clip(x, None, None, min=0); np.clip(x, max=1); x.clip(max=1)
np.nanmean(x * V, dtype=int); np.nanstd(x * V, dtype=bool); np.nanvar(x * M, 0, out=np.arange(3))
np.nanmean(np.arange(3) * int(x), dtype=int); np.isin(x, V, kind="table"); np.isin(x, V, kind="x")
np.isin(int(x), [2], kind="table"); np.isin(int(x), np.array([-99, 99], np.int8), kind="table")
np.cov(x * M[:1], M[1:2], rowvar=False); np.cov(x * V, V[None], rowvar=False)
np.cov(x * M[:1], rowvar=False); np.digitize(x, 1); np.digitize(x, [1j]); np.digitize(x, [])
np.add.accumulate(x * M, None)
"""


@pytest.mark.parametrize("call", cases(ODD_ARGUMENTS))
def test_odd_arguments(call):
    with np.errstate(all="ignore"):
        assert_like_numpy(define("x", f"return {call}"), 2.5)


def test_a_single_row_that_the_data_leaves_for_cov_is_refused():
    fn = define("x", "rows = M[M[:, 0] > x]", "return np.cov(rows, rows, rowvar=False).sum()")
    assert_like_numpy(fn, 2.0)
    assert_refused(fn, [5.0], match="one row")


def test_a_step_that_underflows_is_refused():
    assert_same(lambda x: np.linspace(0, x, 9), [5e-323, 0, 0.3])
    assert_refused(lambda x: np.linspace(0, x, 9), [0.3, 1e-323], match="too small")


def test_a_large_power_of_ten_is_rounded_as_numpys_is():
    assert_same(lambda x: np.round(x, 305), 1e-300 * np.sqrt(V))


def test_a_nan_among_bins_gives_numpys_result_unless_that_is_arbitrary():
    fn = lambda bins: np.digitize([0, 1, 1.5, 3, np.nan], bins)
    mapped, refused = lw.vmap(fn, backend="numpy"), set()
    for bins in itertools.product([1, 2, np.nan], repeat=3):
        try:
            assert_close(mapped(np.array([bins], float))[0], fn(bins))
        except lw.UnsupportedError:
            refused.add(bins)
        except ValueError:
            with pytest.raises(ValueError):
                fn(bins)
    assert (1, np.nan, 2) in refused and all(np.nan in bins for bins in refused)
    assert not refused & {(1, 2, np.nan), (np.nan, 2, 1)}


SHARING = """
np.linalg.matrix_power(m, 1); np.linalg.matrix_power(m, int(m[0, 0])); np.diff(m, 0); m.conj()
np.conj(m); np.real(m); np.tile(m, 1); np.roll(m, 0); np.roll(m, 0, ()); np.pad(m, 0); np.round(m)
np.repeat(m, 1, 0); np.resize(m, (3, 3)); np.einsum("ij->ji", m); np.einsum("ii->i", m); +m
np.einsum("ij", m); np.broadcast_arrays(m, m)[0]; np.nan_to_num(m); np.nan_to_num(m, copy=False)
np.clip(m, None, None); np.sum(m, ()); np.max(m, ()); np.rot90(m, 0); np.split(m, 1)[0]; m.flatten()
np.concatenate([m]); np.block(m); np.ascontiguousarray(m); np.asanyarray(m); np.delete(m, [], 0)
np.polyder(m[0], 0); np.polyint(m[0], 0); np.meshgrid(m[0], copy=False)[0]; np.sort(m[:, :1])
np.cumsum(m[:1], 0); np.linalg.matrix_transpose(m); np.mean(m, ()); m.round()
np.unwrap(m); np.triu(m, -5); np.append(m, m[:0], 0); np.partition(m[:, :1], 0)
"""


@pytest.mark.parametrize("dtype", [float, int])
@pytest.mark.parametrize("call", cases(SHARING))
def test_a_function_returns_or_copies_its_argument_as_numpy_does(call, dtype):
    assert_like_numpy(define("m", f"({call})[...] = 7", "return m"), M.astype(dtype))


LAYOUTS = """
np.zeros_like(m); np.full_like(m, 2); np.ones_like(np.broadcast_to(m[0, 0], (3, 2))); m + 1
np.copy(m); np.where(m > 1, m, 0); np.concatenate([m, m]); np.sort(m); np.cumsum(m, 0); m.sum(1)
m[:, [0, 1]]; m[[0, 1]]; np.roll(m, 1, 0); np.tile(m, 2); np.clip(m, 0, 1); np.diff(m); m.round(1)
np.pad(m, 1); np.stack([m, m]); np.delete(m, 0, 1); np.delete(m, [0], 1); np.take(m, [0, 1], 1)
V[m.astype(int) % 5]; (m + 1).T; np.ascontiguousarray(m); np.array(m)
np.einsum("ijk,k->kji", m, m[0, 0]); m.copy()
np.linspace(m[0, 0], 9, 3, axis=1); np.vander(m[0, 0]); np.repeat(m, 2, 1); np.tril(m); m.max(0)
"""


@pytest.mark.parametrize("call", cases(LAYOUTS))
@pytest.mark.parametrize("source", ["t", "t.T"])
@pytest.mark.parametrize("flat", ["ravel()", "reshape(-1)"])
def test_a_write_to_a_flattened_result_is_right_or_refused(call, source, flat):
    fn = define("t", f"m = {source}", f"r = {call}", f"r.{flat}[1] = -9", "return r")
    with contextlib.suppress(lw.UnsupportedError):
        assert_like_numpy(fn, T)


def test_a_layout_outlasts_a_loop():
    loop = "for _ in range(int(m[0, 1])): r = r * 2"
    assert_refused(
        define("m", "r = m.T + 1", loop, "r.ravel()[1] = 9", "return r"), [M], match="copy"
    )


def test_the_layout_of_an_argument_counts():
    fn = define("m", "r = np.zeros_like(m)", "r.ravel()[1] = 9", "return r.sum()")
    assert lw.jit(fn)(M) == 9
    with pytest.raises(lw.UnsupportedError, match="memory layout"):
        lw.jit(fn)(M.T)
    for rewrite in ("r = r.copy(); r.ravel()[1] = 9", "r.flat[1] = 9"):
        assert lw.jit(define("m", "r = np.zeros_like(m)", rewrite, "return r[0, 1]"))(M.T) == 9


def test_overlapping_vectors_are_copied_in_numpys_order():
    def fn(a, i, j, by, step):
        a[i::by][:4] = a[j::step][:4]
        return a

    steps = [-3, -2, -1, 1, 2, 3]
    rows = list(itertools.product(range(9, 14), range(9, 14), steps, steps))
    assert_same(fn, np.tile(np.arange(24), (len(rows), 1)), *np.transpose(rows))


@pytest.mark.parametrize(
    "line",
    cases("""
m[1] = m[:, 0]; m[:, 2] = m[0]; m.ravel()[::3] = m[0]; m[:, :2] = m[:, 1:]; m[...] = m.T
m[0][m[0] > -1] = m[1]; m.ravel()[[0, 2, 4]] = m[0]; m[:, 2] += m[0]
"""),
)
def test_an_assignment_within_one_array(line):
    assert_same(define("m", line, "return m"), [M, M.T + 1])


@pytest.mark.parametrize(
    "lines",
    [
        ["c = a[:] if n else b", "c[-19::3] = c[25:32]"],
        ["c = a if n else b", "a[-19::3] = c[25:32]"],
        ["c = a[::2] if n else b[:20]", "a[5:12] = c[:7]"],
        ["c = a[::2] if n else b[:20]", "a[:7] = c[1:8]"],
        ["c = b", "for _ in range(n):", "    c = a[:]", "c[-19::3] = c[25:32]"],
        [
            "m, c = a.reshape(8, 5), b[:8]",
            "for t in range(n):",
            "    m[:, t] = c",
            "    c = m[:, t + 1]",
        ],
        [
            "m, c = a.reshape(8, 5), b[:8]",
            "for t in range(n):",
            "    m[:, t] = c",
            "    c = m[:, t] + 1",
        ],
        ["m, c = a.reshape(8, 5), b[:5]", "for t in range(n):", "    m[t + 1] = c", "    c = m[t]"],
        ["c, d = a, b", "for _ in range(n):", "    c[::2] = d[:20]", "    c, d = d, c"],
    ],
)
def test_an_overlap_that_depends_on_a_choice_of_arrays(lines):
    a = np.tile(np.arange(40), (4, 1))
    assert_same(define("n, a, b", *lines, "return a, b"), np.arange(4), a, -a)


def test_an_overlap_under_a_mask_is_refused():
    assert_refused(define("a", "a[a > 1] = a[:3]", "return a"), [V], match="overlap")


def test_a_long_captured_list_is_compared_exactly():
    table = [0.0] * 99 + [float("nan")]
    mapped = lw.vmap(lambda k: np.copysign(1, np.array(table)[k]), backend="numpy")
    assert mapped(np.arange(2)).tolist() == [1, 1]
    table[1] = -0.0
    assert mapped(np.arange(2)).tolist() == [1, -1]


ODD_TYPES = """
np.round(v > 1, 1); np.gradient(v > 1); np.polyval(v[:0], 2); np.polyval(v[: int(v[0])], v)
np.take(V, v[1] + 0.5); np.take(V, [v[2], 1.5]); np.take(V, v); np.take(v[:0], [0], mode="wrap")
np.choose(v[1], V); np.choose(0, v[:0]); np.put(v, v, 1); np.take_along_axis(V, v > 1, 0)
np.delete(V, v[:2] > 0); np.delete(V, v[0] > 0); np.delete(V, v[1]); np.delete(V, v[:0])
np.unravel_index(v[1], (2, 2)); np.ravel_multi_index((v[1], 0), (2, 2)); np.repeat(V, v)
np.partition(V, v[1]); np.partition(V, v > 1); np.pad(V, v[1]); np.broadcast_shapes(v)
np.argsort(v[0]); np.argwhere(v[1]).shape; np.lexsort(v); np.roll(v, ()); np.astype(V, v)
np.isposinf(v * 1j); np.digitize(v * 1j, V); np.interp(v * 1j, V, V); np.quantile(v * 1j, 0.5)
np.nanquantile(v[:0], 0.5); np.nanquantile(v[: int(v[0])], 0.5); np.quantile(v > 1, True)
np.polymul(v[:0], V); np.polyint(v[None]); np.polynomial.polynomial.polyval(2, v[:0])
np.polynomial.chebyshev.chebval(np.inf, v[:3]); np.polynomial.legendre.legval(np.inf, v[:2])
np.matvec(v, v); np.vecmat(v, v); np.linalg.pinv(v[:0, None]); np.linalg.matrix_rank(v[:0, None])
np.linalg.lstsq(v[:0, None], v[:0]); np.select([], v[:0]); np.select([v > 1], [1], np.uint8(2))
np.select([v > 1], [300], np.int8(2)); np.choose(int(v[0]), [300, np.uint8(1)])
np.polyfit(v[:0], v[:0], 1); np.roll(v, v[:0, None])
np.indices(()); 1j >= v[0]; 1j < v[1]; (1 + 1j) / v[1]
"""


@pytest.mark.parametrize("call", cases(ODD_TYPES))
def test_arguments_of_odd_types_and_empty_ones(call):
    assert_like_numpy(define("v", f"return {call}"), V)


MISMATCHED = """
np.apply_along_axis(np.sum, 1, v[:0, None]); np.ediff1d(k, to_begin=0.5); np.ediff1d(k, v)
np.roll(T * v[1], (1, 1), (0, 1, 2)); np.pad(v, 1, "edge", constant_values=3); np.hsplit(v[0], 1)
np.stack([v, v], out=np.zeros((2, 5), int)); np.round(v, 1, k); np.argmax(v, out=v[0, ...])
np.cumsum(v / 3, out=k); np.clip(v, 0, 1, min=0); np.var(v, ddof=1, correction=1)
np.cov(v, ddof=0.5); np.quantile(k, 1, method="midpoint"); np.quantile(v, T * 0)
np.sort(v, kind="fast"); np.argsort(v, kind="stable", stable=True); np.argsort(v * 0, kind="Merge")
np.partition(v, 1, kind="stable"); np.lexsort((v[:2], v)); np.searchsorted(v, 1, sorter=[0, 1])
np.interp(v * np.nan, [1], [2]); np.intersect1d(v[[0, 0, 1]], v, True); np.bincount(k, v * 1j)
np.unravel_index(k, (2, 3), "K"); np.polyfit(v, v, 1, w=v[:1]); np.polyfit(v[:, None], v, 1)
np.putmask(k, v > 1, v) or k; np.putmask(v, v > 1, v[:0]) or v; np.putmask(v, v[:2] > 1, 0) or v
np.fill_diagonal(m := M * v[1], v[:0]) or m; v.fill(-v) or v; np.block([[v], []])
"""


@pytest.mark.parametrize("call", cases(MISMATCHED))
def test_arguments_that_do_not_go_together(call):
    assert_like_numpy(define("v, k", f"return {call}"), V, np.arange(5))


@pytest.mark.parametrize(
    "call",
    cases("""
np.broadcast_shapes(u.shape, (3,)); np.broadcast_arrays(u, v); np.broadcast_arrays(u, v[v > 1])
np.random.default_rng(0).normal(u, v); sum(a * b for a, b in np.nditer([u, v]))
"""),
)
@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_length_that_depends_on_the_data_broadcasts_if_it_is_one(call, count):
    assert_like_numpy(define("v, n", "u = v[v < n]", f"return {call}"), V, count)


@pytest.mark.parametrize(
    "call",
    cases("""
np.polyval(v[: int(v[0])], 2); np.nanquantile(v[: int(v[0])], [0.5]); round(float(v[0]), 23 - k)
np.linalg.matrix_power(np.eye(2, dtype=int), k - 1); sorted(v / v); sorted(np.tile(v, 2) / k)
sorted(range(5), key=lambda i: v[i] / k)
"""),
)
def test_only_the_example_that_cannot_be_matched_is_refused(call):
    fn, rows = define("v", "k = int(v[0])", f"return {call}"), [V + 1, V]
    assert_same(fn, rows[:1])
    assert assert_refused(fn, rows, match=None).example == 1


def test_sorted_keeps_the_order_of_zeros_and_ignores_a_nan_that_it_never_compares():
    def fn(v):
        pairs = sorted([(v[-1], np.nan), (v[0], np.nan)])
        return np.signbit(sorted(v)), np.signbit(sorted(v, reverse=True)), pairs

    assert_same(fn, [[0.0, -0.0, -0.0, 0.0, 0.0, -0.0, 0.0, -0.0, -0.0, 1.0]])


@pytest.mark.parametrize("odd", [np.nan, np.inf])
def test_elimination_spreads_what_is_not_finite_as_numpy_does(odd):
    if "openblas" not in np.show_config("dicts")["Build Dependencies"]["lapack"]["name"]:
        pytest.skip("each LAPACK has its own way")
    matrices = np.where(np.eye(9).reshape(9, 3, 3), odd, np.sin(M))
    assert_same(lambda a: (np.linalg.inv(a), np.linalg.det(a)), matrices, rtol=1e-12)
    with warnings.catch_warnings(action="ignore"):
        assert_same(lambda a: lu_factor(a, check_finite=False), matrices, rtol=1e-12)


MANY = """
np.select([k > 0.5 for k in m], m, m[0]); np.choose(int(x[0] > 0), m); np.result_type(*m).itemsize
np.block([m[:6], m[6:]]); np.r_[tuple(m)]; np.atleast_1d(*m); np.stack(np.broadcast_arrays(*m))
np.lexsort([[k, 1] for k in m]); np.einsum("," * 11, *m); np.linalg.multi_dot([[[k]] for k in m])
np.meshgrid(*m)[0].sum(); np.vectorize(lambda *a: sum(a), otypes=[float])(*m)
"""


@pytest.mark.parametrize("call", cases(MANY))
def test_many_mixed_operands_do_not_multiply_the_forks(call):
    fn = define("x", "m = [max(x[k], 0) for k in tuple(range(12))]", f"return {call}")
    compiled = lw.jit(fn, backend="numpy")
    for x in (np.cos(np.arange(12.0)), -np.ones(12), np.ones(12)):
        for got, wanted in zip(leaves(compiled(x)), leaves(fn(x)), strict=True):
            assert_close(np.asarray(got), np.asarray(wanted), 1e-12)


def matrices(*shape):
    """Real ones, diagonal ones with ties, and complex ones."""
    rng = np.random.default_rng(shape)
    real, ties = rng.normal(size=(6, *shape)), rng.integers(-2, 3, (6, *shape)) * np.eye(*shape)
    return np.concatenate([real, ties, real * 1e200]), real + 1j * real[::-1]


@pytest.mark.usefixtures("two_ways", "quick_code")
@pytest.mark.parametrize("size", [1, 5])
def test_eigenvectors_have_lapacks_signs(size):
    def fn(a):
        return np.linalg.eigh(a)[1], np.linalg.eigh(a, "U")[1]

    for a in matrices(size, size):
        assert_same(fn, a, rtol=1e-11)


@pytest.mark.usefixtures("two_ways", "quick_code")
@pytest.mark.parametrize("shape", [(1, 1), (5, 5), (3, 4), (6, 3), (2, 5)])
def test_singular_vectors_have_lapacks_signs(shape):
    for a in matrices(*shape):
        assert_same(lambda a: np.linalg.svd(a)[::2], a, rtol=1e-11)


@pytest.mark.parametrize("shape", [(3, 3), (4, 3), (2, 3)])
def test_differentiation_keeps_the_signs(shape):
    def fn(a):
        square = a[:2, :2]
        return np.linalg.svd(a), np.linalg.svd(square, hermitian=True), np.linalg.eigh(square)

    a, direction = matrices(*shape)[0][:2]
    values, slopes = map(
        leaves, lw.jit(lambda a, d: lw.jvp(fn, (a,), (d,)), backend="numpy")(a, direction)
    )
    sides = (leaves(fn(a + h * direction)) for h in (0, 1e-6, -1e-6))
    for value, slope, here, ahead, behind in zip(values, slopes, *sides, strict=True):
        assert_close(value, here, 1e-11)
        assert_close(slope, (ahead - behind) / 2e-6, 1e-6)


@pytest.mark.parametrize("name", ["eigh", "eigvalsh"])
def test_the_spectrum_of_what_is_not_finite(name):
    fn = define("a", f"return np.linalg.{name}(a)[0]")
    assert_like_numpy(fn, np.full((2, 2), np.nan))
    assert_like_numpy(fn, np.full((3, 3), np.nan))
    assert_refused(fn, [np.diag([1, np.inf])], match="arbitrary")


def test_the_vectors_of_a_large_matrix_that_is_not_finite_are_refused():
    fn = define("a", "return np.linalg.eigh(a)[0]")
    assert_refused(fn, [np.full((30, 30), np.nan)], match="arbitrary")


@pytest.mark.parametrize("size", [3, 30])
def test_singular_values_fail_for_a_nan_and_are_refused_for_an_infinity(size):
    fn = define("a", "return np.linalg.svdvals(a)")
    assert_like_numpy(fn, np.full((size, size), np.nan))
    assert_refused(fn, [np.where(np.eye(size), np.inf, 1)], match="arbitrary")


def test_a_nan_spreads_through_qr_as_far_as_in_lapack():
    assert_same(np.linalg.qr, np.where(np.eye(9).reshape(9, 3, 3), np.nan, np.sin(M)), rtol=1e-12)
