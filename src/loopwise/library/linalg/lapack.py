"""LAPACK, for the matrices that are too large to gain from lanes.

Where `np.linalg` has a ufunc that serves, that is called, and the results have NumPy's bits. The
other routines are SciPy's, and see each matrix transposed, since they go by columns. All take one
matrix, in double precision. Solutions and triangular or QR factors can be differentiated; for the
rest, the callers have rules.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from loopwise.library.arrays.axes import is_long, is_short
from loopwise.library.arrays.operands import cast
from loopwise.library.intrinsics import (
    Array,
    DType,
    Scalar,
    derivative_order,
    folded,
    is_hosted,
    make_complex,
    stop_gradient,
)
from loopwise.library.linalg.matrices import (
    adjoint,
    as_constant,
    require_singular_values,
    with_slope,
)
from loopwise.library.routines import Written, blank, call

ITERATED_IN_LANES = 16
ELIMINATED_IN_LANES = 28
SCHUR_IN_LANES = 75
"""The most rows and columns with which the library's own code is as fast."""
OBLONG_IN_LANES = 8192
"""The same for the elements of a matrix that is long and thin."""
BLOCK = 64
"""LAPACK works on blocks of no more columns than this, if it has room for them."""


def suits(a: Array, most: int) -> bool:
    """For matrices with more than `most` rows and columns, or with very many elements."""
    m, n = a.shape[-2:]
    if is_long(m * n, OBLONG_IN_LANES):
        return is_hosted()
    if is_short(m, most) or is_short(n, most):
        return False
    return m > most and n > most and is_hosted()


def _find_integer() -> DType:
    """SciPy can be built with integers of 32 or 64 bits. Only the latter fill all of a word."""
    word = Written(np.int64(-1))
    return np.dtype(np.int32 if call("lapack", "ilaver", word, word, word)[0] < 0 else np.int64)


def _integers(count: int) -> Written:
    return blank(count, folded(_find_integer))


def _fortran(family: str, name: str, dtype: DType, options: str, *arguments: Any) -> Any:
    integer = folded(_find_integer).type
    given = [integer(x) if isinstance(x, int) else x for x in arguments]
    return call(family, ("z" if dtype.kind == "c" else "d") + name, *given, options=options)


def _lapack(name: str, dtype: DType, options: str, *arguments: Any) -> tuple[Any, int]:
    """The results, and LAPACK's `info`."""
    *results, info = _fortran("lapack", name, dtype, options, *arguments, _integers(1))
    return results, int(info[0])


def _work(size: int, dtype: DType) -> tuple[Written, int]:
    return blank(size, dtype), size


# Triangular factors, and solutions


def _refined(a: Array, b: Array, divide: Callable[[Array], Array], order: int) -> Array:
    """`divide(b)`, where that is linear and solves for a constant copy of `a`.

    Each step of iterative refinement makes one more order of derivatives right. Unlike a rule, this
    also serves where `b` is itself a tangent.
    """
    x = divide(b)
    for _ in tuple(range(order)):
        x = x + divide(b - a @ x)
    return x


def _substituted(t: Array, b: Array, lower: bool, unit_diagonal: bool) -> Array:
    """The transposes are divided from the right."""
    options = "R" + ("U" if lower else "L") + "N" + ("U" if unit_diagonal else "N")
    n, count, one = len(t), 1 if b.ndim == 1 else b.shape[1], b.dtype.type(1)
    arguments = count, n, one, cast(t, b.dtype), n, Written(b), max(count, 1)
    return _fortran("blas", "trsm", b.dtype, options, *arguments)[0]


def substitute(t: Array, b: Array, lower: bool, unit_diagonal: bool, order: int) -> Array:
    """`b`, divided from the left by one triangle of `t`, with derivatives up to `order`."""
    constant, triangle = stop_gradient(t), np.tril(t) if lower else np.triu(t)
    if unit_diagonal:
        triangle = np.where(np.eye(len(t), dtype=bool), 1, triangle)
    return _refined(triangle, b, lambda b: _substituted(constant, b, lower, unit_diagonal), order)


def _divide_tangent(lower: Array, tangent: Array, unit_diagonal: bool = False) -> Array:
    """For a rule, which has dealt with one order itself."""
    return substitute(lower, tangent, True, unit_diagonal, derivative_order() - 1)


def permutation(pivots: Array, length: int) -> Array:
    """The order that rows are in, once each has been exchanged with its pivot."""
    order = np.arange(length)
    for k in range(len(pivots)):
        order[k], order[pivots[k]] = order[pivots[k]], order[k]
    return order


def _lu(a: Array) -> tuple[Array, Array]:
    m, n = a.shape
    (factors, pivots), _ = _lapack(
        "getrf", a.dtype, "", m, n, Written(a.T), m, _integers(min(m, n))
    )
    return factors.T.copy(), (pivots - 1).astype(np.int32)


def _lu_slope(a: Array, factors: Array, tangent: Array) -> Array:
    inner = _divide_tangent(factors.T, _divide_tangent(factors, tangent, True).T).T
    below = np.tril(inner, -1)
    return below + np.tril(factors, -1) @ below + np.triu(inner) @ np.triu(factors)


def lu(a: Array) -> tuple[Array, Array]:
    """As `scipy.linalg.lu_factor`. Only a square matrix can be differentiated."""
    factors, pivots = as_constant(_lu, a)
    return with_slope(factors, _lu_slope, a[permutation(pivots, len(a))]), pivots


def _cholesky(a: Array, complaint: Callable[[int], str]) -> Array:
    (factor,), info = _lapack("potrf", a.dtype, "U", len(a), Written(a), len(a))
    if info:
        raise LinAlgError(complaint(info))
    return np.tril(factor)


def _real_diagonal(a: Array) -> Array:
    return np.where(np.eye(len(a), dtype=bool), a.real, 0)


def _cholesky_slope(a: Array, factor: Array, tangent: Array) -> Array:
    whole = np.tril(tangent, -1) + adjoint(np.tril(tangent, -1)) + _real_diagonal(tangent)
    inner = _divide_tangent(factor, adjoint(_divide_tangent(factor, whole)))
    return factor @ (np.tril(inner, -1) + _real_diagonal(inner) / 2)


def cholesky(a: Array, complaint: Callable[[int], str]) -> Array:
    """As `elimination.to_lower_factor`."""
    return with_slope(as_constant(_cholesky, a, complaint), _cholesky_slope, a)


def sign_and_logarithm(a: Array) -> tuple[Scalar, Scalar]:
    sign, logarithm = call("linalg", "slogdet", a, blank((), a.dtype), blank(()))
    return sign, logarithm


def _unless_singular(a: Array, x: Array) -> Array:
    if np.all(np.isnan(x[0])) and sign_and_logarithm(a)[0] == 0:
        raise LinAlgError("Singular matrix")
    return x


def solve(a: Array, b: Array) -> Array:
    """Both have one dtype."""
    if not derivative_order():
        name = "solve1" if b.ndim == 1 else "solve"
        return _unless_singular(a, call("linalg", name, a, b, blank(b.shape, b.dtype))[0])
    factors, pivots = as_constant(_lu, a)
    if np.any(np.diagonal(factors) == 0):
        raise LinAlgError("Singular matrix")
    rows = permutation(pivots, len(a))

    def divide(b: Array) -> Array:
        return _substituted(factors, _substituted(factors, b[rows], True, True), False, False)

    return _refined(a, b, divide, derivative_order())


def _inverse(a: Array) -> Array:
    return _unless_singular(a, call("linalg", "inv", a, blank(a.shape, a.dtype))[0])


def inverse(a: Array) -> Array:
    return with_slope(as_constant(_inverse, a), lambda a, x, tangent: -(x @ tangent @ x), a)


# Orthogonal factors


def qr(a: Array, columns: int) -> tuple[Array, Array]:
    """So many `columns` of Q, and as many rows of R."""
    (m, n), count = a.shape, min(a.shape)
    work = _work(BLOCK * max(n, columns), a.dtype)
    found, _ = _lapack("geqrf", a.dtype, "", m, n, Written(a.T), m, blank(count, a.dtype), *work)
    normals, name = np.zeros((columns, m), a.dtype), "ungqr" if a.dtype.kind == "c" else "orgqr"
    normals[:count] = found[0][:count]
    (q, _), _ = _lapack(name, a.dtype, "", m, columns, count, Written(normals), m, found[1], *work)
    return q.T, np.triu(found[0].T[:columns])


def qr_slopes(a: Array, factors: tuple[Array, Array], tangent: Array) -> tuple[Array, Array]:
    """Where R is square and has an inverse."""
    q, r = factors
    moved = _divide_tangent(r.T, tangent.T).T
    inner = adjoint(q) @ moved
    upper = np.triu(inner, 1) + adjoint(np.tril(inner, -1)) + _real_diagonal(inner)
    return moved - q @ upper, upper @ r


def _converged(values: Array, what: str) -> Array:
    if np.any(np.isnan(values)):
        raise LinAlgError(f"{what} did not converge")
    return values


def _require_converged(info: int) -> None:
    if info:
        raise LinAlgError("Eigenvalues did not converge")


def eigenvalues(a: Array, upper: bool = False) -> Array:
    """Of the Hermitian matrix that one triangle of `a` stands for."""
    (values,) = call("linalg", "eigvalsh_up" if upper else "eigvalsh_lo", a, blank(len(a)))
    return _converged(values, "Eigenvalues")


def eigenpairs(a: Array, upper: bool, peaked: bool) -> tuple[Array, Array]:
    """As `spectra.eigenpairs`."""
    n, room = len(a), (blank(len(a)), blank(a.shape, a.dtype))
    if not peaked:
        values, vectors = call("linalg", "eigh_up" if upper else "eigh_lo", a, *room)
        return _converged(values, "Eigenvalues"), vectors
    is_complex, no_bounds = a.dtype.kind == "c", (0.0, 0.0, 0, 0, 0.0)
    work = _work((BLOCK + 6) * n, a.dtype) + (_work(24 * n, float) if is_complex else ())
    found, info = _lapack(
        *("heevr" if is_complex else "syevr", a.dtype, "VAU" if upper else "VAL"),
        *(n, Written(a.T), n, *no_bounds, _integers(1), *room, n, _integers(2 * n)),
        *(*work, _integers(10 * n), 10 * n),
    )
    _require_converged(info)
    return found[2], found[3].T


def singular_values(a: Array) -> Array:
    require_singular_values(a)
    return _converged(call("linalg", "svd", a, blank(min(a.shape)))[0], "SVD")


def singular_triplets(a: Array, full: bool) -> tuple[Array, Array, Array]:
    """As `spectra.singular_triplets`."""
    require_singular_values(a)
    (m, n), count = a.shape, min(a.shape)
    left, right = (m, m if full else count), (n if full else count, n)
    room = blank(left, a.dtype), blank(count), blank(right, a.dtype)
    u, s, vh = call("linalg", "svd_f" if full else "svd_s", a, *room)
    return u, _converged(s, "SVD"), adjoint(vh)


def least_squares(a: Array, b: Array, cutoff: Scalar) -> tuple[Array, Scalar, Array]:
    """The solution, the rank and the singular values. `b` has the dtype of `a`, and a column."""
    require_singular_values(a)
    columns = b[:, None] if b.ndim == 1 else b
    count = columns.shape[1]
    room = blank((a.shape[1], count), a.dtype), blank(count), blank((), np.int32)
    x, _, rank, s = call("linalg", "lstsq", a, columns, float(cutoff), *room, blank(min(a.shape)))
    return x[:, 0] if b.ndim == 1 else x, np.intp(rank), _converged(s, "SVD")


# Any square matrix


def _complex_vectors(rows: Array, values: Array) -> Array:
    """For a real matrix, LAPACK gives a conjugate pair of vectors as their two parts."""
    if rows.dtype.kind == "c":
        return rows.T
    side, before, after = values.imag[:, None], np.roll(rows, 1, 0), np.roll(rows, -1, 0)
    imag = np.where(side > 0, after, np.where(side < 0, -rows, 0))
    return make_complex(np.where(side < 0, before, rows), imag).T


def eigensystem(a: Array, right: bool, left: bool) -> tuple[Array, ...]:
    """The complex eigenvalues, then the right vectors and the left ones, as far as are wanted."""
    n, is_complex = len(a), a.dtype.kind == "c"
    parts = [blank(n, a.dtype)] * (1 if is_complex else 2)
    sides = [blank((n if wanted else 1, n), a.dtype) for wanted in (left, right)]
    work = _work(3 * BLOCK * (n + BLOCK), a.dtype) + ((blank(2 * n),) if is_complex else ())
    options = ("V" if left else "N") + ("V" if right else "N")
    arguments = n, Written(a.T), n, *parts, sides[0], n, sides[1], n, *work
    found, info = _lapack("geev", a.dtype, options, *arguments)
    _require_converged(info)
    values, first = found[1] if is_complex else make_complex(found[1], found[2]), 1 + len(parts)
    chosen = [found[first + k] for k, wanted in ((1, right), (0, left)) if wanted]
    return values, *[_complex_vectors(rows, values) for rows in chosen]


def schur(a: Array) -> tuple[Array, Array, Array]:
    """The Schur form, which is real if `a` is, its basis, and the complex eigenvalues."""
    n, is_complex, unsorted = len(a), a.dtype.kind == "c", 0
    parts = [blank(n, a.dtype)] * (1 if is_complex else 2)
    work = _work(3 * BLOCK * (n + BLOCK), a.dtype) + ((blank(n),) if is_complex else ())
    arguments = n, Written(a.T), n, _integers(1), *parts, blank((n, n), a.dtype), n, *work
    found, info = _lapack("gees", a.dtype, "VN", unsorted, *arguments, unsorted)
    _require_converged(info)
    values = found[2] if is_complex else make_complex(found[2], found[3])
    return found[0].T, found[2 + len(parts)].T, values
