"""The eigenvalues and eigenvectors of Hermitian matrices."""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.linalg._linalg import EighResult

from loopwise.library.arrays.axes import conjugated, each_index
from loopwise.library.intrinsics import Array, derivative_order, with_rule
from loopwise.library.linalg import jacobi, lapack, spectra
from loopwise.library.linalg.matrices import (
    adjoint,
    matrices,
    real_dtype,
    refuse_not_finite,
    working_copy,
)
from loopwise.library.linalg.perturbation import turn_rates, undefined_turns, value_slopes
from loopwise.library.registry import implements


def _require_known_outcome(a: Array) -> None:
    """For a Hermitian matrix that is not finite. If this returns, NumPy gives NaNs."""
    if np.all(np.isfinite(a) | np.eye(len(a), dtype=bool)):
        refuse_not_finite()
    if len(a) > 2:
        raise LinAlgError("Eigenvalues did not converge")


def _eigenvalues(a: Array) -> Array:
    if len(a) > 1 and not np.all(np.isfinite(a)):
        _require_known_outcome(a)
        return np.diagonal(a).real * np.nan
    if lapack.suits(a, lapack.ITERATED_IN_LANES):
        return lapack.eigenvalues(a)
    return jacobi.eigenvalues(a)


def eigenpairs(a: Array, upper: bool = False, peaked: bool = False) -> tuple[Array, Array]:
    """The eigenvalues and the eigenvectors of one Hermitian matrix."""

    def solve(a: Array) -> tuple[Array, Array]:
        if len(a) > 1 and not np.all(np.isfinite(a)):
            if len(a) > spectra.UNDIVIDED:
                refuse_not_finite()
            _require_known_outcome(a)
        if lapack.suits(a, lapack.ITERATED_IN_LANES):
            return lapack.eigenpairs(a, upper, peaked)
        return spectra.eigenpairs(a, upper, peaked)

    def rule(primals: Any, tangents: Any) -> Any:
        values, vectors = eigenpairs(primals[0], upper, peaked)
        coupling = adjoint(vectors) @ tangents[0] @ vectors
        turned = vectors @ turn_rates(coupling, values) + undefined_turns(
            coupling, values, len(vectors)
        )
        return (values, vectors), (value_slopes(np.diagonal(coupling).real, values), turned)

    return with_rule(solve, rule, a)


def _eigenvalues_rule(primals: Any, tangents: Any) -> Any:
    values, vectors = eigenpairs(*primals)
    own = np.sum(conjugated(vectors) * (tangents[0] @ vectors), axis=0).real
    return values, value_slopes(own, values)


def _require_triangle(triangle: str) -> None:
    if triangle.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")


def from_triangle(a: Array, triangle: str) -> Array:
    """The matrices that one triangle of `a` stands for."""
    _require_triangle(triangle)
    given = np.tri(a.shape[-1], dtype=bool)
    full = np.where(given if triangle.upper() == "L" else given.T, a, adjoint(a))
    return working_copy(np.where(given & given.T, a.real, full) if a.dtype.kind == "c" else full)


@implements("numpy.linalg.eigvalsh")
def eigvalsh(a: Array, UPLO: str = "L") -> Array:
    a = matrices(a, square=True)
    _require_triangle(UPLO)
    values = np.empty(a.shape[:-1], real_dtype(a))
    is_direct = not derivative_order() and lapack.suits(a, lapack.ITERATED_IN_LANES)
    for index in each_index(a.shape[:-2]):
        if is_direct and np.all(np.isfinite(a[index])):
            values[index] = lapack.eigenvalues(working_copy(a[index]), UPLO.upper() == "U")
        else:
            work = from_triangle(a[index], UPLO)
            values[index] = np.sort(with_rule(_eigenvalues, _eigenvalues_rule, work))
    return values


@implements("numpy.linalg.eigh")
def eigh(a: Array, UPLO: str = "L") -> EighResult:
    a = matrices(a, square=True)
    work = from_triangle(a, UPLO)
    values, vectors = np.empty(a.shape[:-1], real_dtype(a)), np.empty(a.shape, a.dtype)
    for index in each_index(a.shape[:-2]):
        values[index], vectors[index] = eigenpairs(work[index], UPLO.upper() == "U")
    return EighResult(values, vectors)
