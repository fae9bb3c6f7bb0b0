"""Triangular factors, LU with partial pivoting and Cholesky's, and the solves that use them.

The algorithms are the unblocked ones of Golub and Van Loan's *Matrix Computations*, chapters 3 and
4. The factors come from `linalg/elimination.py`, or for large matrices from LAPACK.
"""

import warnings
from typing import Any

import numpy as np
from scipy.linalg import LinAlgError, LinAlgWarning

from loopwise.library.arrays.axes import is_short
from loopwise.library.arrays.operands import cast
from loopwise.library.intrinsics import Array, Scalar, derivative_order, static
from loopwise.library.linalg import lapack
from loopwise.library.linalg.elimination import eliminate, exchange, to_lower_factor
from loopwise.library.linalg.matrices import adjoint, no_slope_where, real_dtype, span
from loopwise.library.registry import implements, require_defaults
from loopwise.library.scipy.linalg.arguments import (
    checked,
    doubled,
    is_square,
    lapack_dtype,
    require_intact,
    require_single,
)


def substitute(t: Array, x: Array, lower: bool, unit_diagonal: bool = False) -> None:
    """Divide `x` from the left by one triangle of `t`."""
    if lapack.suits(t, lapack.ELIMINATED_IN_LANES):
        x[:] = lapack.substitute(t, x, lower, static(unit_diagonal), derivative_order())
        return
    n = len(t)
    for step in span(0, n, n):
        k = step if lower else n - 1 - step
        if not unit_diagonal:
            x[k] /= t[k, k]
        for i in span(k + 1, n, n) if lower else span(0, k, n):
            x[i] -= t[i, k] * x[k]


def _first_zero(diagonal: Array) -> Scalar:
    """Its index, where there is one."""
    return np.min(np.where(diagonal == 0, np.arange(len(diagonal)), len(diagonal)))


def _transposed(a: Array, trans: Any) -> Array:
    return a if trans in (0, "N") else adjoint(a) if trans in (2, "C") else a.T


@implements("scipy.linalg.solve_triangular")
def solve_triangular(
    a: Array,
    b: Array,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    require_intact("solve_triangular", overwrite_b=overwrite_b)
    a, b, trans = checked(a, check_finite), checked(b, check_finite), static(trans)
    require_defaults("scipy.linalg.solve_triangular", trans=trans in (0, 1, 2, "N", "T", "C"))
    require_single("solve_triangular", a, b)
    if not is_square(a):
        raise ValueError("expected square matrix")
    if len(a) != len(b):
        raise ValueError(f"shapes of a {a.shape} and b {b.shape} are incompatible")
    if not unit_diagonal and np.any(np.diagonal(a) == 0):
        k = _first_zero(np.diagonal(a))
        raise LinAlgError(f"singular matrix: resolution failed at diagonal {k}")
    dtype = lapack_dtype(a, b)
    x = doubled(b, dtype)
    substitute(_transposed(a, trans), x, bool(static(lower)) == (trans in (0, "N")), unit_diagonal)
    return cast(x, dtype)


def to_lu(a: Array) -> Array:
    """Overwrite `a` with its factors, and return the row that each row was swapped with."""
    m, n = a.shape
    if lapack.suits(a, lapack.ELIMINATED_IN_LANES) and (m == n or not derivative_order()):
        a[:], pivots = lapack.lu(a.copy())
        return pivots
    return eliminate(a)


def _permute(x: Array, pivots: Array, undo: bool = False) -> None:
    n, count = len(x), len(pivots)
    if not is_short(n, lapack.ELIMINATED_IN_LANES):
        order = lapack.permutation(pivots, n)
        if undo:
            x[order] = x.copy()
        else:
            x[:] = x[order]
        return
    for step in span(0, count, n):
        k = count - 1 - step if undo else step
        for i in span(0, n, n):
            if pivots[k] == i and i != k:
                exchange(x, k, i, True)


def divide_by_lu(factors: Array, pivots: Array, x: Array, trans: int = 0) -> None:
    """Overwrite `x` with the solution, given what `to_lu` leaves and returns."""
    if trans == 0:
        _permute(x, pivots)
    substitute(_transposed(factors, trans), x, lower=True, unit_diagonal=trans == 0)
    substitute(_transposed(factors, trans), x, lower=False, unit_diagonal=trans != 0)
    if trans != 0:
        _permute(x, pivots, undo=True)


def _lu(a: Array) -> tuple[Array, Array]:
    """The factors jump where a pivot with rows below it is zero, and so have no slopes there."""
    dtype = lapack_dtype(a)
    factors = doubled(a, dtype)
    pivots = to_lu(factors)
    jumps = np.any(np.diagonal(factors[:-1]) == 0)
    return cast(no_slope_where(jumps, factors), dtype), pivots


@implements("scipy.linalg.lu_factor")
def lu_factor(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    require_intact("lu_factor", overwrite_a=overwrite_a)
    a = checked(a, check_finite)
    require_single("lu_factor", a)
    require_defaults("scipy.linalg.lu_factor", a=a.ndim == 2)
    factors, pivots = _lu(a)
    if np.any(np.diagonal(factors) == 0):
        k = _first_zero(np.diagonal(factors)) + 1
        message = f"Diagonal number {k} is exactly zero. Singular matrix."
        warnings.warn(message, LinAlgWarning, stacklevel=2)
    return factors, pivots


@implements("scipy.linalg.lu_solve")
def lu_solve(
    lu_and_piv: Any, b: Array, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    require_intact("lu_solve", overwrite_b=overwrite_b)
    factors, pivots, b = np.asarray(lu_and_piv[0]), lu_and_piv[1], checked(b, check_finite)
    require_defaults("scipy.linalg.lu_solve", trans=static(trans) in (0, 1, 2))
    require_single("lu_solve", factors, b)
    if len(factors) != len(b) or not is_square(factors):
        raise ValueError(f"Shapes of lu {factors.shape} and b {b.shape} are incompatible")
    dtype = lapack_dtype(factors, b)
    x = doubled(b, dtype)
    divide_by_lu(factors, np.asarray(pivots), x, static(trans))
    return cast(x, dtype)


@implements("scipy.linalg.lu")
def lu(
    a: Array,
    permute_l: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    p_indices: bool = False,
) -> Any:
    require_intact("lu", overwrite_a=overwrite_a)
    a = checked(a, check_finite)
    require_single("lu", a)
    if a.ndim < 2:
        raise ValueError("The input array must be at least two-dimensional.")
    (m, n), (factors, pivots) = a.shape, _lu(a)
    count = min(m, n)
    lower = np.tril(factors[:, :count], -1) + np.eye(m, count, dtype=factors.dtype)
    upper, rows = np.triu(factors[:count]), np.arange(m, dtype=np.int32)
    _permute(lower if permute_l else rows, pivots, undo=True)
    if permute_l:
        return lower, upper
    if p_indices:
        return rows, lower, upper
    return (rows[:, None] == np.arange(m)).astype(real_dtype(factors)), lower, upper


@implements("scipy.linalg.cholesky")
def cholesky(
    a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Array:
    require_intact("cholesky", overwrite_a=overwrite_a)
    a = np.atleast_2d(checked(a, check_finite))
    require_single("cholesky", a)
    if not is_square(a):
        raise ValueError(f"Input array is expected to be square but has the shape: {a.shape}.")
    dtype = lapack_dtype(a)
    factor = doubled(a if lower else adjoint(a), dtype)
    to_lower_factor(factor, lambda k: f"{k}-th leading minor of the array is not positive definite")
    return cast(factor if lower else adjoint(factor), dtype)


@implements("scipy.linalg.cho_factor")
def cho_factor(
    a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    require_intact("cho_factor", overwrite_a=overwrite_a)
    require_single("cho_factor", np.asarray(a))
    factor = cholesky(a, lower, check_finite=check_finite)
    below = np.tri(len(factor), dtype=bool)
    return np.where(below if lower else below.T, factor, np.asarray(a, factor.dtype)), lower


def divide_by_cholesky(lower: Array, x: Array) -> None:
    """Overwrite `x` with the solution, given the `lower` factor."""
    substitute(lower, x, lower=True)
    substitute(adjoint(lower), x, lower=False)


@implements("scipy.linalg.cho_solve")
def cho_solve(
    c_and_lower: Any, b: Array, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    require_intact("cho_solve", overwrite_b=overwrite_b)
    b, c, lower = checked(b, check_finite), checked(c_and_lower[0], check_finite), c_and_lower[1]
    require_single("cho_solve", c, b)
    if not is_square(c):
        raise ValueError("The factored matrix c is not square.")
    if len(c) != len(b):
        raise ValueError(f"incompatible dimensions ({c.shape} and {b.shape})")
    dtype = lapack_dtype(c, b)
    x = doubled(b, dtype)
    divide_by_cholesky(c if lower else adjoint(c), x)
    return cast(x, dtype)
