"""The pseudoinverse and linear least squares, from the singular values."""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from loopwise.library.arrays.axes import each_index
from loopwise.library.arrays.operands import cast, inexact, squared_modulus
from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import Array, Scalar, derivative_order
from loopwise.library.linalg import lapack
from loopwise.library.linalg.hermitian import from_triangle
from loopwise.library.linalg.matrices import (
    adjoint,
    matrices,
    real_dtype,
    require_matrix,
    with_slope,
    working_copy,
)
from loopwise.library.linalg.perturbation import rounding
from loopwise.library.linalg.singular import as_factors_of, constant_factors
from loopwise.library.registry import implements, require_defaults

NOT_GIVEN: Any = object()


def pseudoinverse(a: Array, rcond: Scalar, atol: Scalar = 0.0) -> tuple[Array, Array, Array]:
    """The pseudoinverse of one matrix, its rank, and its unsorted singular values."""
    if a.shape[0] < a.shape[1]:
        inverse, rank, s = _tall_pseudoinverse(adjoint(a), rcond, atol)
        return adjoint(inverse), rank, s
    return _tall_pseudoinverse(a, rcond, atol)


def _tall_pseudoinverse(a: Array, rcond: Scalar, atol: Scalar) -> tuple[Array, Array, Array]:
    a = working_copy(a)
    factors = constant_factors(a)
    kept = factors[1] > atol + rcond * np.max(factors[1], initial=0.0)

    def invert(w: Array, s: Array, v: Array) -> Array:
        divisor = np.where(kept, s, np.inf)
        return (v / divisor) @ adjoint(w / divisor)

    if derivative_order() and np.all(kept | (factors[1] <= rounding(factors[1]))):
        inverse = with_slope(invert(*factors), _pseudoinverse_slope, a)
    else:  # Where `a` is truncated, the slopes have to come from the factors.
        inverse = invert(*as_factors_of(a, factors))
    return inverse, np.count_nonzero(kept), as_factors_of(a, factors)[1]


def _pseudoinverse_slope(tall: Array, p: Array, tangent: Array) -> Array:
    """At constant rank (Golub and Pereyra 1973). It exists where singular values repeat.

    No product is larger than the matrix.
    """
    left, inner = p @ adjoint(p) @ adjoint(tangent), p @ tangent
    return left + (adjoint(inner) - p @ tall @ adjoint(inner) - left @ tall - inner) @ p


@implements("numpy.linalg.pinv")
def pinv(
    a: Array, rcond: Scalar = None, hermitian: bool = False, *, rtol: Scalar = NOT_GIVEN
) -> Array:
    a = matrices(a)
    if rcond is not None and rtol is not NOT_GIVEN:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    if rcond is None and rtol is None:
        rcond = max(a.shape[-2:]) * np.finfo(a.dtype).eps
    elif rcond is None:
        rcond = 1e-15 if rtol is NOT_GIVEN else rtol
    require_defaults("np.linalg.pinv", rcond=np.ndim(rcond) == 0)
    source = from_triangle(a, "L") if hermitian else a
    result = np.empty((*a.shape[:-2], a.shape[-1], a.shape[-2]), a.dtype)
    for index in each_index(a.shape[:-2]):
        result[index] = pseudoinverse(source[index], rcond)[0]
    return result


@implements("numpy.linalg.lstsq")
def lstsq(a: Array, b: Array, rcond: Scalar = None) -> tuple[Array, Array, Array, Array]:
    a, b = inexact(a), inexact(b)
    require_matrix(a)
    if b.ndim != 1:
        require_matrix(b)
    m, n = a.shape
    if len(b) != m:
        raise LinAlgError("Incompatible dimensions")
    cutoff = EPSILON * max(m, n) if rcond is None else rcond if 0 < rcond < 1 else EPSILON / 2
    if not derivative_order() and lapack.suits(a, lapack.ITERATED_IN_LANES) and b.size > 0:
        dtype = np.result_type(a, b, np.float64)
        x, rank, s = lapack.least_squares(cast(a, dtype), cast(b, dtype), cutoff)
    else:
        inverse, rank, s = pseudoinverse(a, cutoff)
        x = inverse @ b
    residuals = np.atleast_1d(np.sum(squared_modulus(b - a @ x), axis=0))
    # Where the length must be fixed, a slice of this form fails only the examples that it cuts.
    dropped = 0 if m > n and rank == n else len(residuals)
    residuals = residuals[dropped : dropped + len(residuals)]
    x = cast(x, np.result_type(a, b))
    return x, cast(residuals, real_dtype(x)), np.int32(rank), cast(np.sort(s)[::-1], real_dtype(x))
