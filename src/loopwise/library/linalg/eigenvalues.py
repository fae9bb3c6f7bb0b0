"""Eigenvalues and eigenvectors of any square matrix, by the steps of LAPACK's `dgeev`.

The matrix is balanced and brought to Schur's form, whose vectors come from back substitution.
Derivatives come from perturbation theory (Wilkinson 1965, chapter 2). An eigenvalue has none if it
is repeated, to within its own rounding error, and then none of the vectors has any.
"""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.linalg._linalg import EigResult

from loopwise.library.arrays.axes import each_index
from loopwise.library.arrays.operands import squared_modulus
from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import Array, make_complex, stop_gradient, with_rule
from loopwise.library.linalg import balancing, lapack, schur
from loopwise.library.linalg.elimination import pivot_size
from loopwise.library.linalg.matrices import adjoint, complex_dtype, matrices, working_copy
from loopwise.library.linalg.perturbation import REPEATED
from loopwise.library.registry import implements, keeps_types

MARGIN = 1000 * EPSILON
"""A generous bound on the relative change of a matrix that its computed eigenvalues stand for."""


def _decompose(a: Array, right: bool, left: bool) -> tuple[Array, ...]:
    """The eigenvalues, and then the right vectors and the left ones, as far as they are wanted."""
    if lapack.suits(a, lapack.SCHUR_IN_LANES):
        return lapack.eigensystem(a, right, left)
    divisor = schur.safe_divisor(a)
    t, basis = a / divisor, np.eye(len(a), dtype=a.dtype) if right or left else None
    order, low, high = balancing.isolate(t)
    scales = balancing.equilibrate(t, low, high)[:, None]
    schur.to_hessenberg(t, basis)
    values = schur.to_schur(t, basis)
    found: tuple[Array, ...] = (values * divisor,)
    if basis is None:
        return found
    upper, basis = schur.triangular(t, basis, values)
    is_real = a.dtype.kind == "f"
    if right:
        vectors = basis @ _triangular_vectors(upper) * scales
        found += (_normalized(vectors, order, values, is_real),)
    if left:
        vectors = basis @ _triangular_vectors(adjoint(upper)[::-1, ::-1])[::-1, ::-1] / scales
        if is_real:  # LAPACK starts from a vector with the sign of the block's upper corner.
            vectors[:, :-1] *= np.where((values.imag[:-1] > 0) & (np.diagonal(t, 1) < 0), -1, 1)
        found += (_normalized(vectors, order, values, is_real),)
    return found


def _triangular_vectors(t: Array) -> Array:
    """Each has a positive last element. Equal eigenvalues are moved apart by a rounding error."""
    n = len(t)
    x = np.eye(n, dtype=t.dtype)
    for k in range(1, n):
        least = max(EPSILON * pivot_size(t[k, k]), n * schur.NEGLIGIBLE)
        for i in range(k - 1, -1, -1):
            total, gap = np.complex128(0), t[i, i] - t[k, k]
            for j in range(i + 1, k + 1):
                total -= t[i, j] * x[j, k]
            gap = gap if pivot_size(gap) >= least else np.complex128(least)
            if pivot_size(total) > pivot_size(gap):  # The vector is shrunk, lest it overflow.
                x[:, k] *= pivot_size(gap) / pivot_size(total)
                total, gap = total / pivot_size(total), gap / pivot_size(gap)
            x[i, k] = total / gap
    return x


def _normalized(vectors: Array, order: Array, values: Array, is_real: bool) -> Array:
    """With their rows put back, length 1, and the largest element real."""
    result = np.empty_like(vectors)
    result[order] = vectors
    for k in range(len(values)):
        x = result[:, k] / np.max(pivot_size(result[:, k]))
        squares = squared_modulus(x)
        peak = np.argmax(squares)
        phase = np.conjugate(x[peak]) / np.sqrt(squares[peak] * np.sum(squares))
        x *= -phase if is_real and phase.real < 0 else phase
        x[peak] = x[peak].real
        if is_real and values[k].imag == 0:
            x[:] = x.real
        result[:, k] = np.conjugate(result[:, k - 1]) if is_real and values[k].imag < 0 else x
    return result


def are_repeated(values: Array, errors: Array, counted: Array = True) -> Array:
    """Which of `values` cannot be told from another that is `counted`, given their `errors`.

    Rounding splits a defective value widely, but then the errors of its parts are as wide.
    """
    sizes = np.abs(values)
    allowed = np.fmin(errors, errors[:, None]) + REPEATED * sizes
    apart = np.abs(values - values[:, None]) > allowed
    return np.sum(~apart & counted, axis=1) > 1


def unless_repeated(repeated: Array, values: Array, slopes: Array, tangent: Array) -> Array:
    """`slopes`, but NaN where `repeated` if any element of the input's `tangent` moves.

    The NaN is multiplied in before the sum, in which the elements could cancel. It depends on
    the `values`, so that its own derivatives are NaN too.
    """
    weight = np.where(np.any(repeated), np.nan * np.sum(values.real), 0)
    undefined = np.sum(tangent.real * weight + tangent.imag * weight)
    return np.where(repeated, make_complex(undefined, undefined), slopes)


def _vector_slopes(values: Array, vectors: Array, coupling: Array) -> Array:
    """`coupling` is the tangent of the matrix in the basis `vectors`."""
    gaps = values - values[:, None]
    moved = vectors @ np.where(gaps == 0, 0, coupling / np.where(gaps == 0, 1, gaps))
    # The length stays 1, and the largest of the real elements stays real.
    sizes = np.where(vectors.imag == 0, np.abs(vectors.real), 0)
    is_peak = np.arange(len(values))[:, None] == np.argmax(stop_gradient(sizes), axis=0)
    twist = np.sum(np.where(is_peak, moved.imag, 0), 0) / np.sum(vectors.real * is_peak, 0)
    stretch = np.sum(vectors.real * moved.real + vectors.imag * moved.imag, axis=0)
    return moved - vectors * make_complex(stretch, twist)


def eigensystem(a: Array, right: bool = False, left: bool = False) -> tuple[Array, ...]:
    """As `_decompose`, with derivatives. All is complex, and `a` is finite and double."""

    def rule(primals: Any, tangents: Any) -> Any:
        values, x, y = eigensystem(primals[0], True, True)
        overlaps = np.sum(np.conjugate(y) * x, axis=0)
        reach = np.sum(np.abs(y) * (np.abs(primals[0]) @ np.abs(x)), axis=0) / np.abs(overlaps)
        repeated = are_repeated(stop_gradient(values), MARGIN * stop_gradient(reach))
        moved, divisors = tangents[0] @ x, np.where(repeated, 1, overlaps)
        own = np.sum(np.conjugate(y) * moved, axis=0) / divisors
        found, slopes = [values], [unless_repeated(repeated, values, own, tangents[0])]
        coupling = adjoint(y) @ moved if right or left else None
        if right:
            turn = _vector_slopes(values, x, coupling / divisors[:, None])
            found.append(x)
            slopes.append(unless_repeated(np.any(repeated), values, turn, tangents[0]))
        if left:
            turn = _vector_slopes(np.conjugate(values), y, adjoint(coupling / divisors))
            found.append(y)
            slopes.append(unless_repeated(np.any(repeated), values, turn, tangents[0]))
        return tuple(found), tuple(slopes)

    return with_rule(lambda a: _decompose(a, right, left), rule, a)


def require_finite(a: Array) -> None:
    if not np.all(np.isfinite(a)):
        raise LinAlgError("Array must not contain infs or NaNs")


def of_each(a: Array, with_vectors: bool) -> tuple[Array, Array]:
    """The complex eigenvalues of a stack of matrices, and their vectors or None."""
    require_finite(a)
    values = np.empty(a.shape[:-1], complex_dtype(a))
    vectors = np.empty(a.shape, values.dtype) if with_vectors else None
    for index in each_index(a.shape[:-2]):
        found = eigensystem(working_copy(a[index]), with_vectors)
        values[index] = found[0]
        if vectors is not None:
            vectors[index] = found[1]
    return values, vectors


@implements("numpy.linalg.eigvals")
@keeps_types
def eigvals(a: Array) -> Array:
    a = matrices(a, square=True)
    values = of_each(a, False)[0]
    return values.real if a.dtype.kind == "f" and np.all(values.imag == 0) else values


@implements("numpy.linalg.eig")
@keeps_types
def eig(a: Array) -> EigResult:
    a = matrices(a, square=True)
    values, vectors = of_each(a, True)
    if a.dtype.kind == "f" and np.all(values.imag == 0):
        return EigResult(values.real, vectors.real)
    return EigResult(values, vectors)
