"""General eigenvalues and the roots of polynomials. Breadth comes from running them uncompiled."""

import numpy as np
import pytest
from scipy import linalg

import loopwise as lw
from loopwise.library.linalg import eigenvalues, roots
from tests.oracle import assert_close, plain_loop

pytestmark = pytest.mark.usefixtures("quick_code")

KINDS = {
    "dense": lambda rng, n: rng.normal(size=(n, n)),
    "complex": lambda rng, n: rng.normal(size=(n, n)) + 1j * rng.normal(size=(n, n)),
    "stochastic": lambda rng, n: rng.dirichlet(np.ones(n), n),
    "sparse": lambda rng, n: rng.normal(size=(n, n)) * (rng.random((n, n)) < 0.4),
    "graded": lambda rng, n: rng.normal(size=(n, n)) * 10.0 ** rng.integers(-3, 3, (n, n)),
    "huge": lambda rng, n: rng.normal(size=(n, n)) * 1e200,
    "tiny": lambda rng, n: rng.normal(size=(n, n)) * 1e-200,
}
JORDAN = np.array([[1.0, 1, 0], [0, 1, 0], [0, 0, 3]])
BASIS = np.array([[2.0, 1, 0.3], [-1, 3, 1], [0.7, -1, 2]])
HARD = {
    "zero": np.zeros((3, 3)),
    "nilpotent": np.eye(5, k=1),
    "defective": BASIS @ JORDAN @ np.linalg.inv(BASIS),
    "cyclic": np.roll(np.eye(6), 1, axis=0),
    "complex cyclic": np.roll(np.eye(4), 1, axis=0) * 1j,
    "frank": np.triu(np.minimum.outer(np.arange(12.0, 0, -1), np.arange(12.0, 0, -1)), -1),
    "grcar": linalg.toeplitz([1.0, -1, *[0] * 8], [1, 1, 1, 1, *[0] * 6]),
    "stalling": np.kron(np.eye(2), [[0, 1], [1, 0]]) + np.diag([0, 1e-8, 0], 1) * [[1, 1, -1, 1]],
    "equal pairs": np.kron([[1.0, 1], [0, 1]], [[0, 1], [-1, 0]]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_order_and_most_signs_are_lapacks(kind):
    rng, ordered, signed = np.random.default_rng(0), [], []
    for n in [1, 2, 3, 4, 6] * 8:
        a = KINDS[kind](rng, n)
        values, right, left = eigenvalues.eigensystem(a, True, True)
        expected, size = np.linalg.eig(a), np.abs(a).max()
        ordered.append(np.allclose(values, expected[0], 0, 1e-9 * size))
        signed.append(np.allclose(right, expected[1]))
        if kind not in ("huge", "tiny"):
            signed.append(np.allclose(left, linalg.eig(a, left=True)[1]))
        assert np.allclose(a @ right, right * values, 0, 1e-11 * size)
    assert np.mean(ordered) > 0.97
    assert np.mean(signed) > 0.8


@pytest.mark.parametrize("name", HARD)
def test_hard_matrices(name):
    a = HARD[name]
    values, right, left = eigenvalues.eigensystem(a, True, True)
    assert np.allclose(np.linalg.norm([right, left], axis=1), 1)
    assert np.allclose(a @ right, right * values, 0, 1e-13)
    assert np.allclose(a.conj().T @ left, left * values.conj(), 0, 1e-13)
    assert np.abs(np.linalg.eigvals(a)[:, None] - values).min(axis=1).max() < 1e-5


@pytest.mark.parametrize(
    "p",
    [
        [],
        [3],
        [0, 0],
        [1, 0],
        [0, 0, 1, 2, 5, 0],
        [1, -6, 11, -6],
        [1, 0, 0, 0, 1],
        [1j, 1, 3],
        [1e-12, 1, 1e9, 1],
        np.float32([1, 2, 3]),
        np.poly(np.arange(1, 9)),
    ],
)
def test_roots(p):
    np.testing.assert_allclose(roots.roots(p), np.roots(p), 1e-6, strict=True)


@pytest.mark.parametrize("zeros", [[], [1, 2], [1j, 2, -1j], [1j, 1j, -1j], BASIS, BASIS * 1j])
def test_poly(zeros):
    np.testing.assert_allclose(roots.poly(zeros), np.poly(zeros), 1e-13, strict=True)


def test_what_is_not_finite_is_an_error():
    with pytest.raises(np.linalg.LinAlgError, match="infs or NaNs"):
        eigenvalues.eigvals([[1, np.inf], [0, 1]])
    with pytest.raises(np.linalg.LinAlgError, match="infs or NaNs"):
        roots.roots([1, np.nan])


def test_the_dtype_and_the_degree_depend_on_the_example():
    def summary(p, n):
        found = np.roots(p[:n])
        return len(found), np.iscomplexobj(found), np.sum(found * np.arange(len(found)))

    p = np.array([[1.0, -6, 11, -6], [0, 1, 2, 5], [0, 0, 0, 0], [2, 1, 0, 0], *[[1, 0, 1, 7]] * 2])
    n = np.array([4, 4, 4, 4, 3, 0])
    for got, wanted in zip(lw.vmap(summary)(p, n), plain_loop(summary, p, n), strict=True):
        assert_close(got, wanted, 1e-13)


def test_slopes_of_values_and_vectors():
    weights = np.cos(np.arange(9)).reshape(3, 3)

    def mixture(a):
        values, vectors = np.linalg.eig(a)
        terms = weights * vectors**2 * values
        return np.sum(terms.real + weights * terms.imag)

    a, steps = np.random.default_rng(1).normal(size=(2, 6, 3, 3))
    slopes = np.sum(lw.vmap(lw.grad(mixture))(a) * steps, axis=(1, 2))
    ends = [[mixture(x) for x in a + h * steps] for h in (1e-6, -1e-6)]
    assert np.allclose(slopes, np.subtract(*ends) / 2e-6, atol=1e-6)


def test_only_a_repeated_eigenvalue_lacks_a_slope():
    def largest(a):
        return np.linalg.eigvals(a).real.max()

    a = np.array([JORDAN, HARD["defective"], -JORDAN, -HARD["defective"], np.eye(3)])
    slopes = lw.vmap(lw.grad(largest))(a)
    assert np.allclose(slopes[0], np.diag([0, 0, 1]))
    assert np.allclose(slopes[1], np.outer(np.linalg.inv(BASIS)[2], BASIS[:, 2]))
    assert np.isnan(slopes[2:]).all()


def test_second_derivatives_of_a_root():
    curvature = lw.vmap(lw.grad(lw.grad(lambda c: np.roots([1, 0, -c]).real.max())))
    np.testing.assert_allclose(curvature(np.array([4.0, 0])), [-1 / 32, np.nan])
