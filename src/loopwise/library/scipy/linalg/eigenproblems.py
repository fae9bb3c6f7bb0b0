"""SciPy's spellings of the eigenvalue problems, whose work is done in `library/linalg/`.

A definite pair of matrices is reduced to one by Cholesky's factor of the second (Martin and
Wilkinson 1968). Any other pair would need the QZ iteration, and is refused.
"""

from typing import Any

import numpy as np

from loopwise.library.arrays.operands import cast
from loopwise.library.intrinsics import Array, refuse_unless, static
from loopwise.library.linalg import eigenvalues, hermitian
from loopwise.library.linalg.elimination import to_lower_factor
from loopwise.library.linalg.matrices import adjoint, complex_dtype, working_copy
from loopwise.library.registry import implements, keeps_types, require_defaults
from loopwise.library.scipy.linalg.arguments import (
    checked,
    doubled,
    is_square,
    lapack_dtype,
    one_matrix,
    require_intact,
    require_single,
)
from loopwise.library.scipy.linalg.factors import substitute


@implements("scipy.linalg.eig")
@keeps_types
def eig(
    a: Array,
    b: Array = None,
    left: bool = False,
    right: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> Any:
    require_intact("eig", overwrite_a=overwrite_a, overwrite_b=overwrite_b)
    require_defaults("scipy.linalg.eig", b=b is None)
    a = one_matrix("eig", a, check_finite, "expected square matrix")
    if not is_square(a):
        raise ValueError("expected square matrix")
    refuse_unless(
        check_finite or np.all(np.isfinite(a)),
        "This matrix is not finite, and LAPACK's eigenvalues for it are arbitrary.",
        "Leave `check_finite` out.",
    )
    found = eigenvalues.eigensystem(working_copy(a), static(right), static(left))
    values, *vectors = [cast(x, complex_dtype(a)) for x in found]
    first = np.stack([values, np.ones_like(values)]) if homogeneous_eigvals else values
    if not vectors:
        return first
    if a.dtype.kind == "f" and np.all(values.imag == 0):
        return first, *[x.real for x in vectors[::-1]]
    return first, *vectors[::-1]


@implements("scipy.linalg.eigvals")
def eigvals(
    a: Array,
    b: Array = None,
    overwrite_a: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> Array:
    require_intact("eigvals", overwrite_a=overwrite_a)
    require_defaults("scipy.linalg.eigvals", b=b is None)
    return eig(a, right=False, check_finite=check_finite, homogeneous_eigvals=homogeneous_eigvals)


def _not_definite(order: int) -> str:
    return (
        f"The leading minor of order {order} of B is not positive definite. The factorization of B "
        "could not be completed and no eigenvalues or eigenvectors were computed."
    )


def _driver(driver: str | None, is_pair: bool, is_subset: bool) -> str:
    """The name of LAPACK's driver, which decides the signs of the vectors."""
    if driver is None:
        return "evr" if not is_pair else "gvx" if is_subset else "gvd"
    if driver not in ("ev", "evd", "evr", "evx", "gv", "gvd", "gvx"):
        raise ValueError(
            f'"{driver}" is unknown. Possible values are '
            '"None", "ev", "evd", "evr", "evx", "gv", "gvd", "gvx".'
        )
    if driver[0] == "g" and not is_pair:
        raise ValueError(
            f"{driver} requires input b array to be supplied for generalized eigenvalue problems."
        )
    if driver[0] == "e" and is_pair:
        raise ValueError(
            f'"{driver}" does not accept input b array for standard eigenvalue problems.'
        )
    if is_subset and driver[-1] not in "rx":
        raise ValueError(f'"{driver}" cannot compute subsets of eigenvalues')
    return driver


def _subset(values: Array, by_index: Any, by_value: Any) -> slice:
    n = len(values)
    if by_index is not None and by_value is not None:
        raise ValueError("Either index or value subset can be requested.")
    if by_index is not None:
        start, end = int(by_index[0]), int(by_index[1])
        if not 0 <= start <= end < n:
            raise ValueError(
                f"Requested eigenvalue indices are not valid. Valid range is [0, {n - 1}] and "
                f"start <= end, but start={start}, end={end} is given"
            )
        return slice(start, end + 1)
    if by_value is not None:
        low, high = by_value
        if not low < high:
            raise ValueError(
                "Requested eigenvalue bounds are not valid. Valid range is (-inf, inf) and "
                f"low < high, but low={low}, high={high} is given"
            )
        return slice(np.count_nonzero(values <= low), np.count_nonzero(values <= high))
    return slice(None)


def _reduced(a: Array, factor: Array, type: int) -> Array:
    """The Hermitian matrix that has the eigenvalues of a pair."""
    if type != 1:
        return adjoint(factor) @ a @ factor
    substitute(factor, a, lower=True)
    a = adjoint(a).copy()
    substitute(factor, a, lower=True)
    return a


@implements("scipy.linalg.eigh")
def eigh(
    a: Array,
    b: Array = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
) -> Any:
    require_intact("eigh", overwrite_a=overwrite_a, overwrite_b=overwrite_b)
    is_subset = subset_by_index is not None or subset_by_value is not None
    driver, upper = _driver(static(driver), b is not None, is_subset), not static(lower)
    a, triangle = checked(a, check_finite), "U" if upper else "L"
    b = None if b is None else checked(b, check_finite)
    given = (a,) if b is None else (a, b)
    require_single("eigh", *given)
    for name, x in zip("ab", given, strict=False):
        if not is_square(x):
            raise ValueError(f'expected square "{name}" matrix')
    n, dtype = len(a), lapack_dtype(*given)
    work = hermitian.from_triangle(doubled(a, dtype), triangle)
    if b is not None:
        if len(b) != n:
            raise ValueError(f"wrong b dimensions {b.shape}, should be {a.shape}")
        if type not in (1, 2, 3):
            raise ValueError('"type" keyword only accepts 1, 2, and 3.')
        factor = hermitian.from_triangle(b, triangle)
        to_lower_factor(factor, _not_definite)
        work = hermitian.from_triangle(_reduced(work, factor, type), triangle)
    if eigvals_only:
        values = np.linalg.eigvalsh(work)
        chosen = _subset(values, subset_by_index, subset_by_value)
        return cast(values[chosen], np.finfo(dtype).dtype)
    is_partial = is_subset and (
        subset_by_index is None or int(subset_by_index[1]) - int(subset_by_index[0]) < n - 1
    )
    values, vectors = hermitian.eigenpairs(work, upper, is_partial or (driver == "evr" and n > 2))
    if b is not None and type == 3:
        vectors = factor @ vectors
    elif b is not None:
        substitute(adjoint(factor), vectors, lower=False)
    chosen = _subset(values, subset_by_index, subset_by_value)
    return cast(values[chosen], np.finfo(dtype).dtype), cast(vectors[:, chosen], dtype)


@implements("scipy.linalg.eigvalsh")
def eigvalsh(a: Array, b: Array = None, **options: Any) -> Array:
    return eigh(a, b, eigvals_only=True, **options)
