"""SciPy's linear algebra. Breadth comes from running the library's functions uncompiled."""

import warnings

import numpy as np
import pytest
import scipy
from scipy import linalg

import loopwise as lw
from loopwise.frontend.objects import table
from loopwise.library import registry
from tests.oracle import assert_close, assert_refused, assert_same, leaves, plain_loop

pytestmark = pytest.mark.usefixtures("quick_code")

rng = np.random.default_rng(5)
A, B = rng.normal(size=(2, 5, 5))
Z, V = A + 1j * B, B[0]
DEFINITE, HERMITIAN = B @ B.T + np.eye(5), Z @ Z.conj().T + np.eye(5)
SINGULAR, INDEFINITE = np.array([[1.0, 2], [2, 4]]), np.array([[1.0, 2], [2, 1]])
GAPPY = np.array([[1, np.nan], [0, 1]])
LARGE = rng.normal(size=(11, 11)) / 5
BANDS = Z[:3] + np.array([[0], [0], [9]]) - 1j * B[:3] * np.array([[0], [0], [1]])
DECAY_CHAIN = np.array([[-1e10, 0, 0], [1e10, -1, 0], [0, 1, -1e-3]])
STRUCTURES = ("sym", "her", "diagonal", "tridiagonal", "upper triangular", "lower triangular")
IS_RECENT = tuple(map(int, scipy.__version__.split(".")[:2])) >= (1, 17)


def case(name, *args, recent=False, **options):
    marks = pytest.mark.skipif(recent and not IS_RECENT, reason="new in SciPy 1.17")
    return pytest.param(name, args, options, id=name, marks=marks)


def replacement(name):
    table.load_library()
    return registry.REPLACEMENTS[f"scipy.linalg.{name}"]


VALUES = [
    *[case("solve", Z, B, assume_a=x, lower=x == "sym", recent=True) for x in STRUCTURES],
    case("solve", np.triu(HERMITIAN), V, assume_a="pos"),
    case("solve", A, V, transposed=True),
    case("solve", np.stack([A, B]), V, recent=True),
    case("solve", 2, 3),
    case("solve", np.float32(DEFINITE), np.float32(V)),
    case("inv", np.tril(HERMITIAN), assume_a="pos", lower=True, recent=True),
    case("det", np.float32(INDEFINITE)),
    case("norm", V * 1e200),
    *[case("norm", x, order) for x in (V * 1e-30, Z) for order in (None, 1, 2, np.inf)],
    *[
        case("solve_triangular", Z, B, trans, lower, unit_diagonal=trans == 1)
        for trans in ("N", 1, "C")
        for lower in (False, True)
    ],
    *[case("lu_solve", linalg.lu_factor(Z), V, trans) for trans in (0, 1, 2)],
    *[case("lu_factor", x) for x in (Z, A[:3], A[:, :2])],
    case("lu", SINGULAR),
    case("lu", Z[:, :3], permute_l=True),
    case("lu", A, p_indices=True),
    *[case("cho_factor", HERMITIAN, lower) for lower in (False, True)],
    *[case("cho_solve", linalg.cho_factor(HERMITIAN, lower), B) for lower in (False, True)],
    *[case("solve_banded", (k, 3 - k), Z[:4], B) for k in range(4)],
    case("solve_banded", (1, 1), A[:3] * [[1], [0], [1]] + np.eye(3, 5, 3), V * 1j),
    case("solve_banded", (3, 1), A[:, :2], V[:2]),
    case("solveh_banded", BANDS, V),
    case("solveh_banded", BANDS[::-1], B, lower=True),
    case("solveh_banded", BANDS[1:].real, V),
    case("eig", A[:3, :3], left=True, right=False),
    case("eig", INDEFINITE),
    case("eigvals", A, homogeneous_eigvals=True),
    *[case("eigh", Z, HERMITIAN, type=k, lower=k != 2) for k in (1, 2, 3)],
    case("eigh", A, DEFINITE, subset_by_index=[1, 2]),
    case("eigh", Z, subset_by_value=[0, np.inf]),
    case("eigh", A, driver="ev", lower=False),
    case("eigh", INDEFINITE),
    case("eigvalsh", Z, DEFINITE),
    case("svd", Z[:3], full_matrices=False),
    *[case("qr", A[:, :3], mode=mode) for mode in ("full", "r")],
    *[case("lstsq", x, V, cond=1e-10) for x in (A, Z[:, :2], A[:, [0, 1, 0]])],
    case("pinv", Z[:3], rtol=0.5),
    *[case("expm", x) for x in (2, Z, 30 * A, np.float32(A), np.stack([A, 0 * B]), DECAY_CHAIN)],
    case("expm", [[-49, 24], [-64, 31]]),
    case("expm", [[1, 1e8], [0, -1]]),
    case("expm", 6 * np.eye(4, k=1)),
    case("expm", 100 * (A - A.T)),
    case("expm", np.diag([2000, 1, -np.inf])),
    case("expm", GAPPY.T + GAPPY),
    *[case("sqrtm", x, recent=True) for x in (A, Z, DEFINITE, [[4, 1], [0, 4]], -np.eye(2))],
    case("solve_sylvester", Z.T, Z[:3, :3], B[:, :3]),
    case("solve_sylvester", np.triu(A), np.tril(B), B),
    *[case("solve_continuous_lyapunov", *pair) for pair in ((A, B), (Z, B), (-1, 2))],
    *[case("solve_discrete_lyapunov", Z / 5, B, method) for method in (None, "bilinear")],
    case("solve_discrete_lyapunov", LARGE, LARGE.T),
    case("block_diag"),
]
ERRORS = [
    *[case(name, GAPPY) for name in ("inv", "det", "norm", "lu", "cholesky", "eig", "eigh", "qr")],
    *[case(name, A[:2]) for name in ("inv", "det", "cholesky", "eigvals", "eigh", "expm")],
    case("solve", SINGULAR, V[:2]),
    case("solve", INDEFINITE, V[:2], assume_a="pos"),
    case("solve", A, V[:2]),
    case("inv", SINGULAR),
    case("cho_factor", INDEFINITE),
    case("cho_solve", (A, True), V * np.inf),
    case("lu_solve", linalg.lu_factor(A), V[:2]),
    case("solve_banded", (1, 1), np.ones((3, 2)), V[:2]),
    case("solve_banded", (1, 1), A, V),
    case("solveh_banded", np.ones((2, 5)), V),
    case("eigh", SINGULAR, INDEFINITE),
    case("eigh", A, subset_by_index=[0, 5]),
    case("eigh", A, driver="gv"),
    case("lstsq", A, V[:2]),
    case("solve_continuous_lyapunov", A, SINGULAR),
    case("solve_discrete_lyapunov", np.eye(2), SINGULAR),
]
WARNINGS = [
    case("solve", [[1, 1], [0, 1e-20]], V[:2]),
    case("lu_factor", SINGULAR),
    case("sqrtm", np.diag([1, 0]), recent=True),
    case("solve_continuous_lyapunov", np.diag([1, -1]), np.eye(2)),
]


@pytest.mark.parametrize("name, args, options", VALUES)
def test_values(name, args, options):
    with np.errstate(all="ignore"):
        actual, expected = (f(*args, **options) for f in (replacement(name), getattr(linalg, name)))
    for got, wanted in zip(leaves(actual), leaves(expected), strict=True):
        assert type(got) is type(wanted)
        wanted = np.asarray(wanted)
        assert_close(np.asarray(got), wanted, 1e-5 if wanted.dtype == np.float32 else 1e-11)


@pytest.mark.parametrize("name, args, options", ERRORS)
def test_errors(name, args, options):
    with pytest.raises(ValueError) as expected:
        getattr(linalg, name)(*args, **options)
    with pytest.raises(expected.type) as actual:
        replacement(name)(*args, **options)
    assert not IS_RECENT or (actual.type, str(actual.value)) == (expected.type, str(expected.value))


@pytest.mark.parametrize("name, args, options", WARNINGS)
def test_warnings(name, args, options):
    with warnings.catch_warnings(record=True, action="always") as issued:
        for function in (getattr(linalg, name), replacement(name)):
            function(*args, **options)
    expected, actual = issued
    assert actual.category is expected.category


def test_most_signs_are_those_of_the_default_driver():
    matrices = np.random.default_rng(0).normal(size=(40, 4, 4))
    overlaps = [np.sum(replacement("eigh")(a)[1] * linalg.eigh(a)[1], axis=0) for a in matrices]
    assert np.allclose(np.abs(overlaps), 1)
    assert np.mean(np.greater(overlaps, 0)) > 0.8


@pytest.mark.parametrize(
    "fn, match",
    [
        (lambda a: linalg.eig(a, a), "`b`"),
        (lambda a: linalg.qr(a, pivoting=True), "`pivoting`"),
        (lambda a: linalg.svd(a, lapack_driver="gesvd"), "`lapack_driver`"),
        (lambda a: linalg.solve(a, a + 1, overwrite_b=True), "`overwrite_b`"),
        (lambda a: linalg.cholesky(a[None]), "stack of matrices"),
    ],
)
def test_refusals(fn, match):
    assert_refused(fn, [A, B], match=match)


def test_errors_can_be_caught():
    def corner(a):
        try:
            return linalg.cholesky(a)[1, 1]
        except linalg.LinAlgError:
            return -1.0
        except ValueError:
            return -2.0

    assert lw.vmap(corner)(np.array([4 * np.eye(2), INDEFINITE, GAPPY])).tolist() == [2, -1, -2]


def test_factors_may_be_captured_and_lengths_may_vary():
    factors = linalg.cho_factor(DEFINITE, lower=True)

    def total(b, n):
        bands = np.ones((3, n)) * np.array([[1], [4], [2]])
        return np.sum(linalg.solve_banded((1, 1), bands, linalg.cho_solve(factors, b)[:n]))

    n = np.array([2, 5, 3, 4, 5])
    assert_close(lw.vmap(total)(A, n), plain_loop(total, A, n)[0], 1e-13)


def solves(a):
    definite = a @ a.T + np.eye(3)
    x = linalg.cho_solve(linalg.cho_factor(definite), linalg.lu_solve(linalg.lu_factor(a), a[0]))
    return linalg.solve(a, linalg.solve_banded((1, 1), a, x)) * linalg.norm(x)


@pytest.mark.parametrize(
    "fn, points",
    [
        (solves, [A[:3, :3], B[:3, :3]]),
        (lambda a: linalg.expm(a), [np.zeros((3, 3)), 5 * A[:3, :3], 9 * np.triu(B[:3, :3])]),
        (lambda a: linalg.sqrtm(a).real, [np.eye(2), A[:2, :2], B[:2, :2]]),
        (lambda a: linalg.solve_continuous_lyapunov(a, a * a), [-np.eye(3), A[:3, :3]]),
    ],
    ids=["solves", "expm", "sqrtm", "lyapunov"],
)
def test_slopes(fn, points):
    def total(a):
        x = np.ravel(fn(a))
        return x @ np.cos(np.arange(len(x)))

    a = np.array(points)
    steps = np.random.default_rng(0).normal(size=a.shape)
    slopes = np.sum(lw.vmap(lw.grad(total))(a) * steps, axis=(1, 2))
    ends = [[total(x) for x in a + h * steps] for h in (1e-6, -1e-6)]
    assert np.allclose(slopes, np.subtract(*ends) / 2e-6, atol=1e-6)


def test_least_squares_on_rows_that_the_example_chooses():
    design, y = np.vander(np.arange(1.0, 5), 2), np.arange(1.0, 5) ** 3
    assert_same(lambda n: linalg.lstsq(design[:n], y[:n])[0], [1, 3, 4], rtol=1e-12)
