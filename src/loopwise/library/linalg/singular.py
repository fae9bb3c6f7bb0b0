"""The singular value decomposition, and the rank."""

from typing import Any

import numpy as np
from numpy.linalg._linalg import SVDResult

from loopwise.library.arrays.axes import conjugated, each_index
from loopwise.library.arrays.operands import cast
from loopwise.library.intrinsics import Array, derivative_order, with_rule
from loopwise.library.linalg import jacobi, lapack, spectra
from loopwise.library.linalg.hermitian import eigh, from_triangle
from loopwise.library.linalg.matrices import (
    adjoint,
    as_constant,
    matrices,
    real_dtype,
    with_slope,
    working_copy,
)
from loopwise.library.linalg.perturbation import rounding, turn_rates, undefined_turns, value_slopes
from loopwise.library.linalg.qr import householder
from loopwise.library.registry import implements


def constant_factors(a: Array) -> tuple[Array, Array, Array]:
    """As `jacobi.orthogonalized`, for a working copy of any size, and with no derivatives."""
    return as_constant(_factors, a)


def _factors(a: Array) -> tuple[Array, Array, Array]:
    if not lapack.suits(a, lapack.ITERATED_IN_LANES):
        return jacobi.orthogonalized(a)
    u, s, v = lapack.singular_triplets(a, full=False)
    return u * s, s, v


def as_factors_of(a: Array, factors: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
    """Its `constant_factors`, with their derivatives."""
    return with_slope(factors, lambda a, x, tangent: _factor_slopes(x[0], x[1], x[2], tangent), a)


def _factor_slopes(w: Array, s: Array, v: Array, tangent: Array) -> tuple[Array, Array, Array]:
    divisor, moved = np.where(s == 0, 1, s), tangent @ v
    coupling = adjoint(w / divisor) @ moved
    sums = s + s[:, None]
    weighted = coupling * (s[:, None] / np.where(sums == 0, 1, sums))
    turn = turn_rates(weighted + adjoint(weighted), s)
    dw = moved + w @ turn + undefined_turns(coupling, s, len(w))
    dv = v @ turn + undefined_turns(coupling, s, len(v))
    return dw, value_slopes(np.diagonal(coupling).real, s), dv


def _sharp_at_zero(w: Array, s: Array) -> Array:
    """`s`, the lengths of the columns `w`, with no slope where they vanish.

    The mean slope there is zero, which is wrong for a square, or in a product with the vectors.
    """

    def rule(primals: Any, tangents: Any) -> Any:
        undefined = np.where(primals[1] <= rounding(primals[1]), np.nan, 0)
        moved = np.sum((tangents[0].real + tangents[0].imag) * undefined, axis=0)
        return _sharp_at_zero(*primals), tangents[1] + moved

    return with_rule(lambda w, s: s, rule, w, s)


@implements("numpy.linalg.svdvals")
def svdvals(x: Array, /) -> Array:
    a = matrices(x)
    tall = a if a.shape[-2] >= a.shape[-1] else adjoint(a)
    values = np.empty((*a.shape[:-2], tall.shape[-1]), real_dtype(a))
    for index in each_index(a.shape[:-2]):
        if not derivative_order() and lapack.suits(tall, lapack.ITERATED_IN_LANES):
            values[index] = lapack.singular_values(working_copy(tall[index]))
            continue
        work = working_copy(tall[index])
        w, s, _ = as_factors_of(work, constant_factors(work))
        values[index] = np.sort(_sharp_at_zero(w, s) if derivative_order() > 1 else s)[::-1]
    return values


@implements("numpy.linalg.svd")
def svd(
    a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    a = matrices(a)
    if not compute_uv:
        return svdvals(cast(from_triangle(a, "L"), a.dtype) if hermitian else a)
    if hermitian:
        return _hermitian_svd(a)
    batch, (m, n) = a.shape[:-2], a.shape[-2:]
    count = min(m, n)
    u = np.empty((*batch, m, m if full_matrices else count), a.dtype)
    vh = np.empty((*batch, n if full_matrices else count, n), a.dtype)
    s = np.empty((*batch, count), real_dtype(a))
    factorize = _smooth_triplets if derivative_order() else _triplets
    for index in each_index(batch):
        u[index], s[index], v = factorize(working_copy(a[index]), full_matrices)
        vh[index] = adjoint(v)
    return SVDResult(u, s, vh)


def _hermitian_svd(a: Array) -> SVDResult:
    values, vectors = eigh(a)
    order = np.argsort(np.abs(values))[..., ::-1]
    values = np.take_along_axis(values, order, -1)
    u = np.take_along_axis(vectors, order[..., None, :], -1)
    return SVDResult(u, np.abs(values), adjoint(u * np.copysign(1, values)[..., None, :]))


def _triplets(a: Array, full: bool) -> tuple[Array, Array, Array]:
    if lapack.suits(a, lapack.ITERATED_IN_LANES):
        return lapack.singular_triplets(a, full)
    return spectra.singular_triplets(a, full)


def _smooth_triplets(a: Array, full: bool) -> tuple[Array, Array, Array]:
    """As `_triplets`, in a form that can be differentiated."""
    is_wide = a.shape[0] < a.shape[1]

    def solve(tall: Array) -> tuple[Array, Array, Array, Array]:
        u, s, v = _triplets(adjoint(tall) if is_wide else tall, full)
        u, v = (v, u) if is_wide else (u, v)
        return u[:, : len(s)] * s, s, v, u

    def rule(primals: Any, tangents: Any) -> Any:
        w, s, v, u = with_rule(solve, rule, *primals)
        return (w, s, v, u), (*_factor_slopes(w, s, v, tangents[0]), np.zeros_like(u))

    w, s, v, wanted = with_rule(solve, rule, adjoint(a) if is_wide else a)
    is_large = lapack.suits(a, lapack.ITERATED_IN_LANES)
    if is_large and wanted.shape[1] == len(s) and np.all(s > rounding(s)):
        u = w / s
    else:  # A QR factorization normalizes the columns, and supplies those that are zero or missing.
        u = householder(w.copy(), wanted.shape[1])
        u *= np.where(np.sum(conjugated(u) * wanted, axis=0).real < 0, -1, 1)
    s = _sharp_at_zero(w, s)
    return (v, s, u) if is_wide else (u, s, v)


@implements("numpy.linalg.matrix_rank")
def matrix_rank(A: Array, tol: Array = None, hermitian: bool = False, *, rtol: Array = None) -> Any:
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    a = np.asarray(A)
    if a.ndim < 2:
        return int(np.any(a != 0))
    s = svd(a, compute_uv=False, hermitian=hermitian)
    if tol is None:
        rtol = max(a.shape[-2:]) * np.finfo(s.dtype).eps if rtol is None else rtol
        tol = np.max(s, axis=-1, initial=0.0) * rtol
    return np.count_nonzero(s > np.asarray(tol)[..., None], axis=-1)
