"""Eigenvalues by cyclic Jacobi rotations, and singular values by their one-sided form (Hestenes).

They serve where no vector is returned, so that signs do not matter. They are faster than the sweeps
of `spectra.py`, since they visit elements in a fixed order and so lanes stay together.
"""

import numpy as np
from numpy.linalg import LinAlgError

from loopwise.library.arrays.axes import conjugated
from loopwise.library.arrays.operands import squared_modulus
from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import Array, Scalar
from loopwise.library.linalg.matrices import largest_or_one, require_singular_values

MOST_SWEEPS = 60
"""Convergence is quadratic and takes under 15 sweeps, unless the matrix is not finite."""

NEGLIGIBLE = 1e-100
"""A product of columns below this, in a matrix scaled to 1, is taken as zero."""


def _rotation(first: Scalar, second: Scalar, off: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    """What diagonalizes [[first, off], [conj(off), second]]: cosine, sine, diagonal shift."""
    size = abs(off)
    cotangent = (second - first) / (2 * size)
    tangent = np.copysign(1 / (abs(cotangent) + np.sqrt(cotangent * cotangent + 1)), cotangent)
    cosine = 1 / np.sqrt(tangent * tangent + 1)
    return cosine, tangent * cosine * (off / size), tangent * size


def _rotate(a: Array, p: int, q: int, cosine: Scalar, sine: Scalar) -> None:
    """Mix columns `p` and `q`."""
    x, y = a[:, p], a[:, q]
    a[:, p], a[:, q] = cosine * x - conjugated(sine) * y, sine * x + cosine * y


def eigenvalues(a: Array) -> Array:
    """Of the Hermitian `a`, unsorted."""
    a, n, values = a.copy(), len(a), np.diagonal(a).real.copy()
    for _ in range(MOST_SWEEPS):
        converged = True
        for p in range(n - 1):
            for q in range(p + 1, n):
                if not abs(a[p, q]) <= EPSILON * np.sqrt(abs(values[p])) * np.sqrt(abs(values[q])):
                    converged = False
                    cosine, sine, shift = _rotation(values[p], values[q], a[p, q])
                    values[p], values[q] = values[p] - shift, values[q] + shift
                    _rotate(a, p, q, cosine, sine)
                    _rotate(a.T, p, q, cosine, conjugated(sine))
                    a[p, q] = a[q, p] = 0
        if converged:
            return values
    raise LinAlgError("Eigenvalues did not converge")


def orthogonalized(a: Array) -> tuple[Array, Array, Array]:
    """`(w, s, v)`: `v` is unitary, and `a @ v` is `w`, with orthogonal columns of lengths `s`."""
    w, n = a.copy(), a.shape[1]
    scale, v = largest_or_one(w), np.eye(n, dtype=w.dtype)
    w /= scale
    for _ in range(MOST_SWEEPS):
        converged = True
        for p in range(n - 1):
            for q in range(p + 1, n):
                first, second = np.sum(squared_modulus(w[:, p])), np.sum(squared_modulus(w[:, q]))
                off = conjugated(w[:, p]) @ w[:, q]
                if not abs(off) <= EPSILON * np.sqrt(len(w) * first * second) + NEGLIGIBLE:
                    converged = False
                    cosine, sine, _shift = _rotation(first, second, off)
                    _rotate(w, p, q, cosine, sine)
                    _rotate(v, p, q, cosine, sine)
        if converged and not np.any(w != w):
            return w * scale, np.linalg.norm(w, axis=0) * scale, v
    require_singular_values(a)
    raise LinAlgError("SVD did not converge")
