"""Products, polynomials and linear algebra."""

import numpy as np
from numpy.polynomial import chebyshev, legendre, polynomial

from tests.library.entry import Entry
from tests.library.samples import Samples, numpy

TITLE = "Products, polynomials and linear algebra"
s = Samples(4)
MODES = ("full", "same", "valid")
CONDITIONED = "The bound is for well-conditioned matrices."
SIGNS = "Vectors have LAPACK's signs. Past 25 rows, only on a CPU."


def linalg(names):
    return numpy(names, "numpy.linalg")


def eliminations(a, b):
    return np.linalg.solve(a, b), np.linalg.solve(a, a * b), np.linalg.inv(a)


def spectrum(a):
    values, vectors = np.linalg.eigh(a)
    rebuilt = vectors * values[..., None, :] @ np.swapaxes(vectors.conj(), -1, -2)
    return values, rebuilt, np.linalg.eigvalsh(a, "U")


def singular_triplets(a):
    u, values, vh = np.linalg.svd(a, full_matrices=False)
    full = np.linalg.svd(a).U
    return values, u * values @ vh, full @ full.conj().T, np.linalg.svdvals(a), np.linalg.pinv(a)


def least_squares(a, b):
    x, residuals, rank, values = np.linalg.lstsq(a, b)
    return x, len(residuals), residuals.sum(), rank, values, np.linalg.matrix_rank(a)


def rank_two(rows, columns):
    left, right = s.integer(-1, 2, rows, 2), s.integer(-1, 2, 2, columns)
    return (left @ right).astype(float)


ENTRIES = [
    Entry(
        numpy("matmul") + " " + linalg("matmul tensordot vecdot cross trace"),
        lambda a, m, z, i: (
            (np.matmul(a, m.T), m @ z, z @ m.T, z @ z, i @ i, (i > 0) @ (i < 0)),
            (np.linalg.matmul(m, m.T), np.linalg.tensordot(a, m), np.linalg.vecdot(z, m)),
            (np.linalg.cross(m[:, 0], m[:, 1]), np.linalg.trace(a, offset=1)),
        ),
        (s.real(2, 3, 4), s.real(3, 4), s.complex(4), s.integer(-9, 9, 3, 3)),
        rtol=4e-15,
    ),
    Entry(
        numpy("dot vdot inner outer tensordot kron vecdot matvec vecmat linalg.multi_dot"),
        lambda a, m, z, n: (
            np.dot(m[0], m[1]),
            m.dot(m.T),
            np.dot(m[0, :n], m[1, :n]),
            np.dot(2, m),
            np.dot(m.T, a),
            np.vdot(z, m[0]),
            np.inner(m, a),
            np.outer(m[0], [1, n]),
            np.tensordot(a, m),
            np.tensordot(a, m, ([2], [1])),
            np.kron(m, m[0]),
            np.vecdot(z, m),
            np.matvec(m, z),
            np.vecmat(z, m.T),
            np.linalg.multi_dot([m, m.T, m, z]),
        ),
        (s.real(2, 3, 4), s.real(3, 4), s.complex(4), s.integer(0, 5)),
        rtol=4e-15,
    ),
    Entry(
        numpy("cross"),
        lambda m: (np.cross(m[0], m[1]), np.cross(m, [0, 0, 1]), np.cross(m, m.T, axis=0)),
        (s.edgy(3, 3),),
    ),
    Entry(
        numpy("einsum"),
        lambda a, m, v: (
            np.einsum("ij,j->i", m, v),
            np.einsum("ii", m),
            np.einsum("ii->i", m),
            np.einsum("ji", m),
            np.einsum("i,j", v, v),
            np.einsum("i,ij,j->", v, m, v),
            np.einsum("bij,bjk->bik", a, a),
            np.einsum("...ij,...j", a, v),
            np.einsum("i...i->...", np.swapaxes(a, 0, 1)),
            np.einsum("bij, k, -> kb", a, v, 2),
            np.einsum("ij,ij->i", m[:, :1], m),
            np.einsum("i,i", v > 0, v < 1),
        ),
        (s.real(2, 3, 3), s.real(3, 3), s.real(3)),
        rtol=5e-15,
        note="Subscripts are a string. Operands are contracted from the left.",
    ),
    Entry(
        numpy("convolve correlate"),
        lambda a, v: [
            (
                np.convolve(a, v, mode),
                np.convolve(v, a, mode),
                np.correlate(a, v, mode),
                np.correlate(v, a, mode),
            )
            for mode in MODES
        ],
        (s.real(7), s.complex(4)),
        rtol=2e-15,
    ),
    Entry(
        numpy("polyval polyder polyint polyadd polysub polymul"),
        lambda p, x: (
            np.polyval(p, x),
            np.polyval([1, 2], x[0]),
            np.polyder(p),
            np.polyder(p, 2),
            np.polyint(p),
            np.polyint(p, 2, [1, 2]),
            np.polyadd(p, x),
            np.polysub(x, p),
            np.polyval(np.polymul(p, [1, 2]), 2),
        ),
        (s.integer(-3, 4, 4), s.edgy(3)),
    ),
    Entry(
        numpy("polynomial.polyval chebyshev.chebval legendre.legval", "numpy.polynomial"),
        lambda c, x: (
            polynomial.polyval(x, c[0]),
            polynomial.polyval(x, c.T),
            chebyshev.chebval(x[0], c[0]),
            chebyshev.chebval(x, c[0, :1]),
            legendre.legval(x, c[0]),
            legendre.legval(x, c.T),
        ),
        (s.real(2, 6), s.uniform(-1, 1, 3)),
        rtol=4e-15,
    ),
    Entry(
        numpy("polyfit"),
        lambda x, y, w: (np.polyfit(x, y[0], 2), np.polyfit(x, y.T, 1, w=w)),
        (np.linspace(-1, 1, 8) + s.uniform(0, 0.1, 8), s.real(2, 8), s.uniform(1, 2, 8)),
        rtol=1e-14,
        note="No `full` or `cov`. " + CONDITIONED,
    ),
    *[
        Entry(
            linalg("solve inv"),
            eliminations,
            (a, s.real(a.shape[-1])),
            rtol=1e-14,
            note=CONDITIONED,
        )
        for a in (
            s.conditioned(1, 1),
            s.conditioned(4, 4),
            s.conditioned(9, 9),
            s.conditioned(2, 3, 3, imaginary=True),
        )
    ],
    Entry(
        linalg("solve"),
        lambda a, b: np.linalg.solve(a, b),
        (s.conditioned(2, 2).astype(np.float32), s.single(2)),
        rtol=2e-7,
    ),
    Entry(
        linalg("inv"),
        lambda a: np.linalg.inv(a),
        (np.array([[[0, 1], [2, 0]], [[1, 2], [2, 4]]]),),
        raises=True,
    ),
    *[
        Entry(
            linalg("det slogdet"),
            lambda a: (np.linalg.det(a), tuple(np.linalg.slogdet(a))),
            (a,),
            rtol=1e-14,
            note=CONDITIONED,
        )
        for a in (
            s.integer(-1, 2, 3, 3),
            s.conditioned(6, 6),
            s.conditioned(2, 2, 2, imaginary=True),
        )
    ],
    Entry(
        linalg("det"),
        lambda d: np.linalg.det(np.diag(d)) > 1e199,
        (np.array([[1e200, 1e200, 1e-200], [1, 2, 3]]),),
    ),
    *[
        Entry(
            linalg("cholesky"),
            lambda a: (np.linalg.cholesky(a), np.linalg.cholesky(a, upper=True)),
            (a,),
            rtol=1e-14,
            note=CONDITIONED,
        )
        for a in (s.definite(3, 3), s.definite(2, 6, 6, imaginary=True))
    ],
    Entry(
        linalg("cholesky"), lambda d: np.linalg.cholesky(np.diag(d)), (s.real(2) + 1,), raises=True
    ),
    Entry(
        linalg("matrix_power"),
        lambda a, i, n: (
            np.linalg.matrix_power(a, n),
            np.linalg.matrix_power(i, 5),
            np.linalg.matrix_power(i, abs(n)),
        ),
        (s.conditioned(3, 3), s.integer(-3, 4, 2, 2), s.integer(-3, 6)),
        rtol=4e-15,
        note="A per-example negative power of integers is refused.",
    ),
    Entry(
        linalg("norm vector_norm"),
        lambda m: (
            np.linalg.norm(m),
            np.linalg.norm(m[m > 0]),
            np.linalg.norm(m, axis=0, keepdims=True),
            [np.linalg.norm(m, order, 1) for order in (0, 1, 2, 3, np.inf, -np.inf)],
            np.linalg.vector_norm(m, ord=1),
        ),
        (s.edgy(3, 4),),
        rtol=1e-15,
    ),
    Entry(
        linalg("norm matrix_norm"),
        lambda m: (
            [np.linalg.norm(m, order) for order in ("fro", "nuc", 1, -1, 2, np.inf)],
            np.linalg.norm(m, 1, (1, 0), True),
            np.linalg.matrix_norm(m, keepdims=True),
        ),
        (s.complex(3, 2),),
        rtol=3e-15,
    ),
    *[
        Entry(
            linalg("qr"),
            lambda a: (
                tuple(np.linalg.qr(a)),
                tuple(np.linalg.qr(a, "complete")),
                np.linalg.qr(a, "r"),
            ),
            (a,),
            rtol=1e-14,
            note=CONDITIONED,
        )
        for a in (
            s.conditioned(5, 3),
            np.triu(s.real(3, 3)) * 1e200,
            s.conditioned(2, 2, 3, imaginary=True),
        )
    ],
    *[
        Entry(linalg("eigh eigvalsh"), spectrum, (a,), rtol=1e-14, note=SIGNS)
        for a in (s.integer(-1, 2, 3, 3), s.real(8, 8), s.complex(2, 4, 4))
    ],
    *[
        Entry(linalg("svd svdvals pinv"), singular_triplets, (a,), rtol=1e-14, note=SIGNS)
        for a in (s.conditioned(5, 3), s.conditioned(2, 4, imaginary=True))
    ],
    *[
        Entry(linalg("lstsq matrix_rank"), least_squares, (a, b), rtol=2e-14, note=CONDITIONED)
        for a, b in (
            (s.conditioned(6, 3), s.real(6, 2)),
            (s.conditioned(2, 4), s.real(2)),
            (rank_two(8, 3), s.real(8)),
        )
    ],
]
