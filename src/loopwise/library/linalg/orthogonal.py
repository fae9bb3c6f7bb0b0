"""Orthogonal factorizations and least squares.

QR uses Householder reflections with LAPACK's signs, and `spectra.py` gives eigenvectors and
singular vectors theirs. Where no vector is returned, eigenvalues come from cyclic Jacobi rotations,
and singular values from their one-sided form (Hestenes). Those are faster, since they visit
elements in a fixed order and so lanes stay together.

The iterations stop at once on a diagonal matrix, which says nothing about its neighbours, so they
are differentiated by perturbation theory. Where values repeat, their vectors have no derivative.
"""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.linalg._linalg import EighResult, QRResult, SVDResult

from loopwise.library.arrays.axes import conjugated, each_index
from loopwise.library.arrays.operands import cast, inexact, squared_modulus
from loopwise.library.intrinsics import (
    Array,
    Scalar,
    derivative_order,
    with_rule,
)
from loopwise.library.linalg import lapack, spectra
from loopwise.library.linalg.matrices import (
    adjoint,
    as_constant,
    matrices,
    real_dtype,
    refuse_not_finite,
    require_singular_values,
    with_slope,
    working_copy,
)
from loopwise.library.registry import implements, require_defaults

EPSILON = 2.0**-52
MOST_SWEEPS = 60
"""Convergence is quadratic and takes under 15 sweeps, unless the matrix is not finite."""

REPEATED = 1e-10
"""Values that differ by less than this part of their size count as equal, for derivatives."""

NEGLIGIBLE = 1e-100
"""A product of columns below this, in a matrix scaled to 1, is taken as zero."""


def _scale(a: Array) -> Scalar:
    """A divisor that keeps the squares of `a` from overflowing or underflowing."""
    largest = np.max(np.abs(a), initial=0.0)
    return largest if largest > 0 else np.float64(1)


def _householder(a: Array, columns: int) -> Array:
    """Overwrite `a` with R, and return the first `columns` of Q.

    LAPACK skips a column that is already reduced. Here it is reflected and then negated, which
    comes to the same and has the right derivative.
    """
    m, n = a.shape
    count, rows = min(m, n), np.arange(m)
    normals, weights = np.zeros((count, m), a.dtype), np.zeros(count, a.dtype)
    signs = np.ones(columns)
    for k in range(count):
        head, tail = a[k, k], np.where(rows > k, a[:, k], 0)
        is_reduced = np.all(tail == 0) and head.imag == 0
        if not is_reduced or ((k < m - 1 or a.dtype.kind == "c") and 0 < abs(head) < np.inf):
            column = np.where(rows == k, head, tail)
            scale = _scale(column)
            image = -np.copysign(scale * np.linalg.norm(column / scale), head.real)
            normal, weight = np.where(rows == k, 1, tail / (head - image)), (image - head) / image
            _reflect_corner(a, k, normal, conjugated(weight))
            a[:, k] = np.where(rows < k, a[:, k], np.where(rows == k, image, 0))
            normals[k], weights[k] = normal, weight
            if is_reduced:
                a[k], signs[k] = 0 - a[k], -1
    q = np.where(np.eye(m, columns, dtype=bool), signs, 0).astype(a.dtype)
    for k in range(count - 1, -1, -1):
        _reflect_corner(q, k, normals[k], weights[k])
    return q


def _reflect_corner(a: Array, k: int, normal: Array, weight: Scalar) -> None:
    """Only `a[k:, k:]` takes part, so that a NaN spreads no further than in LAPACK."""
    corner = (np.arange(a.shape[0]) >= k)[:, None] & (np.arange(a.shape[1]) >= k)
    change = weight * normal[:, None] * (conjugated(normal) @ np.where(corner, a, 0))
    a -= np.where(corner, change, 0)


def _qr(a: Array, columns: int) -> tuple[Array, Array]:
    if lapack.suits(a, lapack.ELIMINATED_IN_LANES):
        q, r = as_constant(lapack.qr, a, columns)
        if not derivative_order():
            return q, r
        if columns == a.shape[1] and np.all(np.abs(np.diagonal(r)) > _rounding(r)):
            return with_slope((q, r), lapack.qr_slopes, a)
    r = a.copy()
    return _householder(r, columns), r[:columns]


@implements("numpy.linalg.qr")
def qr(a: Array, mode: str = "reduced") -> Any:
    require_defaults("np.linalg.qr", mode=mode in ("reduced", "complete", "r"))
    a = matrices(a)
    inner = a.shape[-2] if mode == "complete" else min(a.shape[-2:])
    q = np.empty((*a.shape[:-1], inner), a.dtype)
    r = np.empty((*a.shape[:-2], inner, a.shape[-1]), a.dtype)
    for index in each_index(a.shape[:-2]):
        q[index], r[index] = _qr(working_copy(a[index]), inner)
    return r if mode == "r" else QRResult(q, r)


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


def _eigenvalues(a: Array) -> Array:
    """Of the Hermitian `a`, unsorted."""
    a, n, values = a.copy(), len(a), np.diagonal(a).real.copy()
    if n > 1 and not np.all(np.isfinite(a)):
        _require_known_outcome(a)
        return values * np.nan
    if lapack.suits(a, lapack.ITERATED_IN_LANES):
        return lapack.eigenvalues(a)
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


def _require_known_outcome(a: Array) -> None:
    """For a Hermitian matrix that is not finite. If this returns, NumPy gives NaNs."""
    if np.all(np.isfinite(a) | np.eye(len(a), dtype=bool)):
        refuse_not_finite()
    if len(a) > 2:
        raise LinAlgError("Eigenvalues did not converge")


def _alike(values: Array) -> Array:
    """Which pairs of values are too close for a division by their difference."""
    sizes = np.abs(values)
    allowed = REPEATED * (sizes + sizes[:, None]) + _rounding(values)
    return np.abs(values - values[:, None]) <= allowed


def _rounding(values: Array) -> Scalar:
    return 16 * EPSILON * np.max(np.abs(values), initial=0.0)


def _sums_over(alike: Array, terms: Array) -> Array:
    return np.sum(np.where(alike, terms[:, None], 0), axis=0)


def _turn(coupling: Array, values: Array) -> Array:
    """How fast each vector turns toward each other one, of a different value."""
    alike = _alike(values)
    return np.where(alike, 0, coupling) / np.where(alike, 1, values - values[:, None])


def _undefined(coupling: Array, values: Array, rows: int) -> Array:
    """A tangent for the vectors, which is NaN in those of repeated values that are coupled.

    Each NaN is multiplied in before any sum, in which its factors could cancel.
    """
    alike = _alike(values)
    repeated = np.sum(alike, axis=0) > 1
    mixing = np.sum(coupling * np.where(alike & repeated, np.nan, 0), axis=0)
    return _sums_over(alike, mixing) * np.where(repeated, np.nan, np.zeros((rows, 1)))


def _value_slopes(own: Array, values: Array) -> Array:
    """Repeated values share their slopes, as ties do, and have no higher derivatives."""
    alike = _alike(values)
    counts = np.sum(alike, axis=0)
    if derivative_order() > 1:
        return own * np.where(counts > 1, np.nan, 1)
    return _sums_over(alike, own) / counts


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
        turned = vectors @ _turn(coupling, values) + _undefined(coupling, values, len(vectors))
        return (values, vectors), (_value_slopes(np.diagonal(coupling).real, values), turned)

    return with_rule(solve, rule, a)


def _eigenvalues_rule(primals: Any, tangents: Any) -> Any:
    values, vectors = eigenpairs(*primals)
    own = np.sum(conjugated(vectors) * (tangents[0] @ vectors), axis=0).real
    return values, _value_slopes(own, values)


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


def _orthogonalize(a: Array) -> tuple[Array, Array, Array]:
    """`(w, s, v)`: `v` is unitary, and `a @ v` is `w`, with orthogonal columns of lengths `s`."""
    a = working_copy(a)
    return _as_factors(a, as_constant(_rotate_columns, a))


def _as_factors(a: Array, factors: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
    return with_slope(factors, lambda a, x, tangent: _factor_slopes(x[0], x[1], x[2], tangent), a)


def _factor_slopes(w: Array, s: Array, v: Array, tangent: Array) -> tuple[Array, Array, Array]:
    divisor, moved = np.where(s == 0, 1, s), tangent @ v
    coupling = adjoint(w / divisor) @ moved
    sums = s + s[:, None]
    weighted = coupling * (s[:, None] / np.where(sums == 0, 1, sums))
    turn = _turn(weighted + adjoint(weighted), s)
    dw = moved + w @ turn + _undefined(coupling, s, len(w))
    dv = v @ turn + _undefined(coupling, s, len(v))
    return dw, _value_slopes(np.diagonal(coupling).real, s), dv


def _sharp_at_zero(w: Array, s: Array) -> Array:
    """`s`, the lengths of the columns `w`, with no slope where they vanish.

    The mean slope there is zero, which is wrong for a square, or in a product with the vectors.
    """

    def rule(primals: Any, tangents: Any) -> Any:
        undefined = np.where(primals[1] <= _rounding(primals[1]), np.nan, 0)
        moved = np.sum((tangents[0].real + tangents[0].imag) * undefined, axis=0)
        return _sharp_at_zero(*primals), tangents[1] + moved

    return with_rule(lambda w, s: s, rule, w, s)


def _rotate_columns(a: Array) -> tuple[Array, Array, Array]:
    if lapack.suits(a, lapack.ITERATED_IN_LANES):
        u, s, v = lapack.singular_triplets(a, full=False)
        return u * s, s, v
    w, n = a.copy(), a.shape[1]
    scale, v = _scale(w), np.eye(n, dtype=w.dtype)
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


@implements("numpy.linalg.svdvals")
def svdvals(x: Array, /) -> Array:
    a = matrices(x)
    tall = a if a.shape[-2] >= a.shape[-1] else adjoint(a)
    values = np.empty((*a.shape[:-2], tall.shape[-1]), real_dtype(a))
    for index in each_index(a.shape[:-2]):
        if not derivative_order() and lapack.suits(tall, lapack.ITERATED_IN_LANES):
            values[index] = lapack.singular_values(working_copy(tall[index]))
            continue
        w, s, _ = _orthogonalize(tall[index])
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
    """As `spectra.singular_triplets`, in a form that can be differentiated."""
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
    if is_large and wanted.shape[1] == len(s) and np.all(s > _rounding(s)):
        u = w / s
    else:  # A QR factorization normalizes the columns, and supplies those that are zero or missing.
        u = _householder(w.copy(), wanted.shape[1])
        u *= np.where(np.sum(conjugated(u) * wanted, axis=0).real < 0, -1, 1)
    s = _sharp_at_zero(w, s)
    return (v, s, u) if is_wide else (u, s, v)


def pseudoinverse(a: Array, rcond: Scalar, atol: Scalar = 0.0) -> tuple[Array, Array, Array]:
    """The pseudoinverse of one matrix, its rank, and its unsorted singular values."""
    if a.shape[0] < a.shape[1]:
        inverse, rank, s = _tall_pseudoinverse(adjoint(a), rcond, atol)
        return adjoint(inverse), rank, s
    return _tall_pseudoinverse(a, rcond, atol)


def _tall_pseudoinverse(a: Array, rcond: Scalar, atol: Scalar) -> tuple[Array, Array, Array]:
    a = working_copy(a)
    factors = as_constant(_rotate_columns, a)
    kept = factors[1] > atol + rcond * np.max(factors[1], initial=0.0)

    def invert(w: Array, s: Array, v: Array) -> Array:
        divisor = np.where(kept, s, np.inf)
        return (v / divisor) @ adjoint(w / divisor)

    if derivative_order() and np.all(kept | (factors[1] <= _rounding(factors[1]))):
        inverse = with_slope(invert(*factors), _pseudoinverse_slope, a)
    else:  # Where `a` is truncated, the slopes have to come from the factors.
        inverse = invert(*_as_factors(a, factors))
    return inverse, np.count_nonzero(kept), _as_factors(a, factors)[1]


def _pseudoinverse_slope(tall: Array, p: Array, tangent: Array) -> Array:
    """At constant rank (Golub and Pereyra 1973). It exists where singular values repeat.

    No product is larger than the matrix.
    """
    left, inner = p @ adjoint(p) @ adjoint(tangent), p @ tangent
    return left + (adjoint(inner) - p @ tall @ adjoint(inner) - left @ tall - inner) @ p


@implements("numpy.linalg.pinv")
def pinv(a: Array, rcond: Scalar = None, hermitian: bool = False, *, rtol: Scalar = 1e-15) -> Array:
    a = matrices(a)
    if rcond is None:
        rcond = max(a.shape[-2:]) * np.finfo(a.dtype).eps if rtol is None else rtol
    require_defaults("np.linalg.pinv", rcond=np.ndim(rcond) == 0)
    source = from_triangle(a, "L") if hermitian else a
    result = np.empty((*a.shape[:-2], a.shape[-1], a.shape[-2]), a.dtype)
    for index in each_index(a.shape[:-2]):
        result[index] = pseudoinverse(source[index], rcond)[0]
    return result


@implements("numpy.linalg.lstsq")
def lstsq(a: Array, b: Array, rcond: Scalar = None) -> tuple[Array, Array, Array, Array]:
    a, b = inexact(a), inexact(b)
    if a.ndim != 2:
        raise LinAlgError(f"{a.ndim}-dimensional array given. Array must be two-dimensional")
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


@implements("numpy.linalg.matrix_rank")
def matrix_rank(A: Array, tol: Array = None, hermitian: bool = False, *, rtol: Array = None) -> Any:
    a = np.asarray(A)
    if a.ndim < 2:
        return int(np.any(a != 0))
    s = svd(a, compute_uv=False, hermitian=hermitian)
    if tol is None:
        rtol = max(a.shape[-2:]) * np.finfo(s.dtype).eps if rtol is None else rtol
        tol = np.max(s, axis=-1, initial=0.0) * rtol
    return np.count_nonzero(s > np.asarray(tol)[..., None], axis=-1)
