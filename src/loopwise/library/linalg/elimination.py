"""Gaussian elimination with LAPACK's partial pivoting, and Cholesky's factorization.

Rows are exchanged by selects, never through a per-example index, so lanes need no gathers. Every
loop runs over `span`, which makes the same text straight-line code for a small matrix and nested
loops for a large one. As in LAPACK, only an exactly zero pivot is singular, so rounding decides
for a matrix that is singular but has no exact elimination. NaNs spread as they do in OpenBLAS,
which does not divide by a pivot that is NaN, and clears the column below an infinite one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.linalg._linalg import SlogdetResult

from loopwise.library.arrays.axes import conjugated, each_index
from loopwise.library.arrays.operands import cast, inexact
from loopwise.library.intrinsics import (
    Array,
    Scalar,
    derivative_order,
    is_static,
    refuse_example,
    with_rule,
)
from loopwise.library.linalg import lapack
from loopwise.library.linalg.matrices import (
    adjoint,
    as_constant,
    matrices,
    real_dtype,
    span,
    with_slope,
    working_copy,
)
from loopwise.library.registry import implements


def pivot_size(x: Scalar) -> Scalar:
    """What LAPACK compares in place of a modulus."""
    return abs(x.real) + abs(x.imag) if x.dtype.kind == "c" else abs(x)


def exchange(a: Array, i: int, j: int, condition: Scalar) -> None:
    """Swap rows `i` and `j` if `condition` holds."""
    a[i], a[j] = np.where(condition, a[j], a[i]), np.where(condition, a[i], a[j])


def find_pivot(a: Array, k: int) -> tuple[int, Scalar]:
    """The row from `k` down with the largest element in column `k`, and that element's size."""
    pivot, largest = k, pivot_size(a[k, k])
    for i in span(k + 1, len(a), max(a.shape)):
        size = pivot_size(a[i, k])
        if size > largest:
            pivot, largest = i, size
    return pivot, largest


def eliminate(a: Array, b: Array = None) -> Array:
    """Overwrite `a` with its factors L and U, and do the same row operations on `b`.

    Returns the row that each row was exchanged with.
    """
    m, n = a.shape
    pivots, size = np.arange(min(m, n), dtype=np.int32), max(m, n)
    for k in span(0, min(m - 1, n), size):
        pivot, largest = find_pivot(a, k)
        pivots[k] = pivot
        for i in span(k + 1, m, size):
            exchange(a, k, i, pivot == i)
            if b is not None:
                exchange(b, k, i, pivot == i)
        divisor = a[k, k] if largest > 0 else a.dtype.type(1)
        for i in span(k + 1, m, size):
            a[i, k] = factor = a[i, k] / divisor if largest != np.inf else a.dtype.type(0)
            a[i, k + 1 :] -= factor * a[k, k + 1 :]
            if b is not None:
                b[i] -= factor * b[k]
    return pivots


def _suits_lapack(a: Array) -> bool:
    return lapack.suits(a, lapack.ELIMINATED_IN_LANES)


def _solve(a: Array, b: Array) -> Array:
    n, upper, x = len(a), working_copy(a), working_copy(b)
    if _suits_lapack(a):
        return lapack.solve(cast(upper, x.dtype), x)
    eliminate(upper, x)
    for step in span(0, n, n):
        k = n - 1 - step
        if upper[k, k] == 0:
            raise LinAlgError("Singular matrix")
        if x.size > n and x.dtype.kind == "f":  # As BLAS does for several right-hand sides.
            x[k] *= 1 / upper[k, k]
        else:
            x[k] /= upper[k, k]
        for i in span(0, k, n):
            x[i] -= upper[i, k] * x[k]
    return x


@implements("numpy.linalg.solve")
def solve(a: Array, b: Array) -> Array:
    a, b = matrices(a, square=True), inexact(b)
    if b.ndim == 0:
        raise ValueError("solve: Input operand 1 does not have enough dimensions")
    dtype, core = np.result_type(a, b), b.shape[-2:]
    if core[0] != a.shape[-1]:
        raise ValueError(
            f"solve: Input operand 1 has a mismatch in its core dimension 0 "
            f"(size {core[0]} is different from {a.shape[-1]})"
        )
    if a.ndim == 2 and b.ndim <= 2:
        return cast(_solve(a, cast(b, dtype)), dtype)
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = np.broadcast_to(a, batch + a.shape[-2:]), np.broadcast_to(b, batch + core)
    x = np.empty(b.shape, dtype)
    for index in each_index(batch):
        x[index] = solve(a[index], b[index])
    return x


@implements("numpy.linalg.inv")
def inv(a: Array) -> Array:
    a = matrices(a, square=True)
    if not _suits_lapack(a):
        return solve(a, np.eye(a.shape[-1], dtype=a.dtype))
    inverse = np.empty(a.shape, a.dtype)
    for index in each_index(a.shape[:-2]):
        inverse[index] = lapack.inverse(working_copy(a[index]))
    return inverse


def _pivots(a: Array) -> tuple[Array, Array]:
    """For each matrix, a sign and the pivots: the determinant is the product of them all."""
    upper, signs = working_copy(a), np.empty(a.shape[:-2])
    for index in each_index(a.shape[:-2]):
        is_kept = eliminate(upper[index]) == np.arange(a.shape[-1])
        signs[index] = np.prod(np.where(is_kept, 1.0, -1.0))
    return signs, np.diagonal(upper, 0, -2, -1)


def _sign_and_logarithm(signs: Array, pivots: Array) -> tuple[Array, Array]:
    sizes = np.abs(pivots)
    singular = np.any(sizes == 0, axis=-1)
    phases = pivots / sizes if pivots.dtype.kind == "c" else np.where(pivots < 0, -1.0, 1.0)
    sign = np.where(singular, 0, signs * np.prod(phases, axis=-1))
    return sign[()], np.where(singular, -np.inf, np.sum(np.log(sizes), axis=-1))[()]


def _by_lapack(a: Array) -> tuple[Array, Array]:
    signs, logarithms = np.empty(a.shape[:-2], a.dtype), np.empty(a.shape[:-2])
    for index in each_index(a.shape[:-2]):
        signs[index], logarithms[index] = lapack.sign_and_logarithm(a[index])
    return signs[()], logarithms[()]


def _logarithm_slopes(a: Array, found: tuple[Array, Array], tangent: Array) -> tuple[Array, Array]:
    trace = np.sum(np.swapaxes(inv(a), -1, -2) * tangent, axis=(-2, -1))
    turn = 1j * found[0] * trace.imag if a.dtype.kind == "c" else np.zeros_like(trace)[()]
    return turn, trace.real


def _determinant(
    a: Array, from_logarithm: Callable[..., Any], by_pivots: Callable[..., Any]
) -> Any:
    """The slopes of LAPACK's result come from the inverse, if there is one."""
    if _suits_lapack(a):
        found = as_constant(_by_lapack, work := working_copy(a))
        if not derivative_order() or np.all(np.isfinite(found[1])):
            return from_logarithm(*with_slope(found, _logarithm_slopes, work))
    return by_pivots(*_pivots(a))


@implements("numpy.linalg.slogdet")
def slogdet(a: Array) -> SlogdetResult:
    a = matrices(a, square=True)
    sign, logarithm = _determinant(a, lambda *found: found, _sign_and_logarithm)
    return SlogdetResult(cast(sign, a.dtype), cast(logarithm, real_dtype(a)))


def _adjugate(a: Array) -> Array:
    """By Faddeev and LeVerrier's recurrence, which needs no pivot but suits only small matrices."""
    identity = np.eye(a.shape[-1], dtype=a.dtype)
    result = np.full(a.shape, identity)
    for k in range(1, a.shape[-1]):
        product = a @ result
        result = np.asarray(np.trace(product, 0, -2, -1) / k)[..., None, None] * identity - product
    return result


def _singular_det(a: Array) -> Array:
    """Zero, with the derivative that elimination loses at a zero pivot."""

    def rule(primals: Any, tangents: Any) -> Any:
        cofactors = np.swapaxes(_adjugate(*primals), -1, -2)
        return _singular_det(*primals), np.sum(cofactors * tangents[0], axis=(-2, -1))

    return with_rule(lambda a: np.zeros(a.shape[:-2], a.dtype), rule, a)


@implements("numpy.linalg.det")
def det(a: Array) -> Array:
    a = matrices(a, square=True)

    def product(signs: Array, pivots: Array) -> Array:
        result = signs * np.prod(pivots, axis=-1)
        in_range = (abs(result) > 0) & (abs(result) < np.inf)
        if np.all(in_range):
            return result
        # Perhaps only a partial product overflowed or underflowed.
        sign, logarithm = _sign_and_logarithm(signs, pivots)
        extreme = np.where(sign == 0, _singular_det(working_copy(a)), sign * np.exp(logarithm))
        return np.where(in_range, result, extreme)[()]

    return cast(_determinant(a, lambda sign, logarithm: sign * np.exp(logarithm), product), a.dtype)


def to_lower_factor(a: Array, complaint: Callable[[int], str]) -> None:
    """Overwrite `a` with its Cholesky factor, reading only its lower triangle.

    `complaint` words the error, given the order of the first minor that is not positive.
    """
    if _suits_lapack(a):
        a[:] = lapack.cholesky(a.copy(), complaint)
        return
    n = len(a)
    for j in span(0, n, n):
        for k in span(0, j, n):
            a[j:, j] -= a[j:, k] * conjugated(a[j, k])
            a[k, j] = 0
        if a[j, j].real <= 0:
            raise LinAlgError(complaint(j + 1))
        root = np.sqrt(a[j, j].real)
        a[j, j] = root
        for i in span(j + 1, n, n):
            a[i, j] /= root


@implements("numpy.linalg.cholesky")
def cholesky(a: Array, /, *, upper: bool = False) -> Array:
    a = matrices(a, square=True)
    lower = working_copy(adjoint(a) if upper else a)
    for index in each_index(a.shape[:-2]):
        to_lower_factor(lower[index], lambda _: "Matrix is not positive definite")
    return cast(adjoint(lower) if upper else lower, a.dtype)


@implements("numpy.linalg.matrix_power")
def matrix_power(a: Array, n: int) -> Array:
    """By repeated squaring. Only a constant exponent may invert integers."""
    a = np.asarray(a)
    size = matrices(a, square=True).shape[-1]
    if not isinstance(n, (int, np.integer)):
        raise TypeError("exponent must be an integer")
    if n == 1:
        return a
    if a.dtype.kind in "fc" or is_static(n):
        square = inv(a) if n < 0 else a
    elif n < 0:
        refuse_example(
            "A negative power of integers has floats, and this power depends on the data.",
            "Convert the matrix first: a.astype(float)",
        )
    else:
        square = a
    result = np.full(a.shape, np.eye(size), square.dtype)
    remaining, is_identity = abs(n), True
    while remaining > 0:
        if remaining % 2 == 1:
            result, is_identity = square.copy() if is_identity else result @ square, False
        remaining //= 2
        if remaining > 0:
            square = square @ square
    return result
