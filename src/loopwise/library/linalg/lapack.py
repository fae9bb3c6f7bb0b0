"""LAPACK, for the matrices that are too large to gain from lanes.

These are the very routines that `np.linalg` calls, so the results have NumPy's bits and signs. Each
takes one matrix of float64. Only `solve` can be differentiated; the others' callers have rules.
"""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from loopwise.library.arrays.axes import is_short
from loopwise.library.intrinsics import (
    Array,
    Scalar,
    derivative_order,
    is_hosted,
    routine,
    with_rule,
)

ITERATED_IN_LANES = 16
ELIMINATED_IN_LANES = 28
"""The largest matrices on which the library's own code is as fast."""


def suits(a: Array, most: int) -> bool:
    """For matrices with more than `most` rows and columns."""
    if a.dtype.kind == "c" or is_short(a.shape[-1], most) or is_short(a.shape[-2], most):
        return False
    return a.shape[-1] > most and a.shape[-2] > most and is_hosted()


def _converged(values: Array, what: str) -> Array:
    if np.any(np.isnan(values)):
        raise LinAlgError(f"{what} did not converge")
    return values


def eigenvalues(a: Array) -> Array:
    return _converged(routine("eigvalsh_lo", "mm->m", a)[0], "Eigenvalues")


def eigenpairs(a: Array, upper: bool) -> tuple[Array, Array]:
    values, vectors = routine("eigh_up" if upper else "eigh_lo", "mm->m,mm", a)
    return _converged(values, "Eigenvalues"), vectors


def _require_finite(a: Array) -> None:
    if not np.all(np.isfinite(a)):
        raise LinAlgError("SVD did not converge")


def singular_values(tall: Array) -> Array:
    _require_finite(tall)
    return _converged(routine("svd", "mn->n", tall)[0], "SVD")


def singular_triplets(a: Array, full: bool, is_wide: bool) -> tuple[Array, Array, Array]:
    """As `spectra.singular_triplets`."""
    _require_finite(a)
    least = "m" if is_wide else "n"
    axes = f"mn->mm,{least},nn" if full else f"mn->m{least},{least},{least}n"
    u, s, vh = routine("svd_f" if full else "svd_s", axes, a)
    return u, _converged(s, "SVD"), vh.T


def sign_and_logarithm(a: Array) -> tuple[Scalar, Scalar]:
    sign, logarithm = routine("slogdet", "mm->,", a)
    return sign, logarithm


def cholesky(a: Array) -> Array:
    """A failure leaves NaNs where a factor has zeros."""
    (lower,) = routine("cholesky_lo", "mm->mm", a)
    if np.isnan(lower[0, -1]):
        raise LinAlgError("Matrix is not positive definite")
    return lower


def solve(a: Array, b: Array) -> Array:
    """`b` is a matrix. It may be a tangent, and a product can be transposed where LAPACK cannot."""
    if not derivative_order():
        return _solve(a, b)
    inverse = _inverse(a)
    x = inverse @ b
    return x + inverse @ (b - a @ x)


def _solve(a: Array, b: Array) -> Array:
    (x,) = routine("solve", "mm,mn->mn", a, b)
    if np.all(np.isnan(x[0])) and sign_and_logarithm(a)[0] == 0:
        raise LinAlgError("Singular matrix")
    return x


def _inverse(a: Array) -> Array:
    def rule(primals: Any, tangents: Any) -> Any:
        inverse = _inverse(*primals)
        return inverse, -(inverse @ tangents[0] @ inverse)

    return with_rule(lambda a: _solve(a, np.eye(len(a))), rule, a)
