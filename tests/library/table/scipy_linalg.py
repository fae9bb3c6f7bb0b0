"""General eigenvalues, the roots of polynomials, and SciPy's linear algebra."""

import numpy as np
from scipy import linalg

from tests.library.entry import Entry
from tests.library.samples import Samples, numpy

TITLE = "Eigenvalues and SciPy's linear algebra"
s = Samples(11)
ONE = "One matrix, not a stack; no `overwrite_*`."
ORDER = (
    "The order is LAPACK's; on a GPU or in a graph, only up to 75 rows. So is a vector's sign, "
    "unless rounding decides it. That happens to some vector in 2% of random real matrices of 3 "
    "rows, 5% of those of 5 rows and 15% of those of 8. "
    "Slopes are NaN where values repeat. A stacked result is complex, even if every example's is "
    "real."
)


def scipy(names):
    return numpy(names, "scipy.linalg")


def eigenpairs(a):
    values, vectors = np.linalg.eig(a)
    return values + 0j, vectors**2 + 0j, np.iscomplexobj(vectors)


def left_and_right(a):
    values, left, right = linalg.eig(a, left=True)
    return values, left, right, linalg.eigvals(a[:1, :1])


def hermitian(a, b):
    values, vectors = linalg.eigh(a, b)
    return values, vectors, linalg.eigvalsh(a, subset_by_index=[1, 2])


def factored(a, b):
    factors, lower = linalg.lu_factor(a), linalg.cholesky(a, lower=True)
    return (
        (factors, linalg.lu_solve(factors, b), linalg.lu(a[1:])),
        (lower, linalg.solve_triangular(lower, b, "T", lower=True)),
        linalg.cho_solve(linalg.cho_factor(a), b),
    )


def banded(bands, b):
    definite = bands[:3] + np.array([[0], [0], [9]])
    return linalg.solve_banded((2, 1), bands, b), linalg.solveh_banded(definite, b)


ENTRIES = [
    Entry(numpy("linalg.eig"), eigenpairs, (s.real(3, 3),), rtol=1e-13, note=ORDER),
    Entry(
        numpy("linalg.eigvals"),
        lambda a: np.linalg.eigvals(a) + 0j,
        (s.real(5, 5) * (s.real(5, 5) > -0.3),),
        rtol=1e-13,
        note="As for `eig`.",
    ),
    Entry(
        numpy("roots poly"),
        lambda p: (np.roots(p) + 0j, np.poly(p)),
        (s.real(5) * np.where(s.real(5) > 1, [1, 0, 0, 0, 0], 1),),
        rtol=1e-13,
        note="Roots are ordered and typed as by `eigvals`. Slopes are NaN at a multiple root.",
    ),
    Entry(
        numpy("linalg.cond"),
        lambda a: (np.linalg.cond(a), np.linalg.cond(a, 1), np.linalg.cond(a * [1, 0], np.inf)),
        (s.conditioned(2, 2),),
        rtol=1e-14,
    ),
    Entry(
        scipy("eig eigvals"),
        left_and_right,
        (s.complex(2, 2),),
        rtol=1e-13,
        note="As NumPy's, with no second matrix. " + ONE,
    ),
    Entry(
        scipy("eigh eigvalsh"),
        hermitian,
        (s.real(3, 3), s.definite(3, 3)),
        rtol=1e-13,
        note="With SciPy's default driver for one matrix, rounding decides the sign of about one "
        "vector in ten. " + ONE,
    ),
    Entry(
        scipy("solve inv det norm"),
        lambda a, b: (linalg.solve(a, b), linalg.inv(a), linalg.det(a), linalg.norm(b)),
        (s.conditioned(3, 3), s.real(3)),
        rtol=1e-14,
        note="`LinAlgWarning` is issued only if a pivot is small. No `overwrite_*`.",
    ),
    Entry(
        scipy("lu lu_factor lu_solve cholesky cho_factor cho_solve solve_triangular"),
        factored,
        (s.definite(5, 5), s.real(5)),
        rtol=1e-13,
        note=ONE,
    ),
    Entry(
        scipy("solve_triangular"),
        lambda a: linalg.solve_triangular(a, a[0]),
        (np.array([[[1.0, 2], [0, 1]], [[1, 2], [3, 0]]]),),
        raises=True,
    ),
    Entry(
        scipy("solve_banded solveh_banded"), banded, (s.real(4, 9), s.real(9)), rtol=1e-11, note=ONE
    ),
    Entry(
        scipy("svd svdvals qr"),
        lambda a: (linalg.svd(a), linalg.svdvals(a), linalg.qr(a, mode="economic")),
        (s.conditioned(3, 2),),
        rtol=1e-13,
        note="No `pivoting`, raw mode or vectors from `gesvd`. " + ONE,
    ),
    Entry(
        scipy("lstsq pinv"),
        lambda a, b: (linalg.lstsq(a, b), linalg.pinv(a, atol=2, return_rank=True)),
        (s.conditioned(4, 2), s.real(4, 2)),
        rtol=1e-14,
        note="No `gelsy`. Give `cond` for a matrix of deficient rank, or rounding decides. " + ONE,
    ),
    Entry(scipy("expm"), lambda a: linalg.expm(a), (3 * s.real(3, 3),), rtol=1e-12),
    Entry(
        scipy("sqrtm"),
        lambda a: linalg.sqrtm(a) + 0j,
        (s.conditioned(3, 3),),
        rtol=1e-12,
        note="One matrix. A stacked result is complex. An example with no root is refused.",
    ),
    Entry(
        scipy("solve_sylvester solve_continuous_lyapunov solve_discrete_lyapunov"),
        lambda a, q: (
            linalg.solve_sylvester(a, q[:1, :1], q[:, :1]),
            linalg.solve_continuous_lyapunov(a, q),
            linalg.solve_discrete_lyapunov(a / 20, q),
        ),
        (s.real(3, 3) + 6 * np.eye(3), s.real(3, 3)),
        rtol=1e-13,
        note="One matrix. The huge solution of a singular equation is not SciPy's. Nor is that for "
        "a mix of real and complex matrices, where SciPy's does not solve the equation.",
    ),
    Entry(
        scipy("toeplitz hankel circulant block_diag"),
        lambda z, v: (
            (linalg.toeplitz(z), linalg.toeplitz(v, z), linalg.hankel(v), linalg.hankel(v, z)),
            (linalg.circulant(v), linalg.block_diag(v, 1, np.eye(2))),
        ),
        (s.complex(3), s.integer(-9, 9, 4)),
        note="No stacks.",
    ),
]
