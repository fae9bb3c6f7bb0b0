"""SciPy's `solve`, `inv`, `det` and `norm`.

A structure that `assume_a` names decides which elements are read. Then a definite matrix takes
Cholesky's factorization, and any other takes LU. The warning of ill conditioning needs the inverse,
which is only formed if a pivot is small. So it can be missed, as for Kahan's matrix.
"""

import warnings
from typing import Any

import numpy as np
from scipy.linalg import LinAlgError, LinAlgWarning

from loopwise.library.arrays.axes import each_index
from loopwise.library.arrays.operands import cast
from loopwise.library.intrinsics import Array, Axes, DType, static, stop_gradient
from loopwise.library.linalg.elimination import to_lower_factor
from loopwise.library.linalg.hermitian import from_triangle
from loopwise.library.linalg.matrices import real_dtype, working_copy
from loopwise.library.linalg.reflections import power_of_two
from loopwise.library.registry import implements
from loopwise.library.scipy.linalg.arguments import (
    checked,
    doubled,
    lapack_dtype,
    one_norm,
    require_intact,
)
from loopwise.library.scipy.linalg.factors import divide_by_cholesky, divide_by_lu, to_lu

DEFINITE = ("pos", "positive definite")


def _assumed(a: Array, structure: str | None, lower: bool) -> Array:
    """A working copy of the matrix that `a` stands for."""
    if structure in ("her", "hermitian", *DEFINITE):
        return from_triangle(a, "L" if lower else "U")
    if structure in ("sym", "symmetric"):
        a = np.tril(a) + np.tril(a, -1).T if lower else np.triu(a) + np.triu(a, 1).T
    elif structure in ("diagonal", "tridiagonal"):
        reach = int(structure == "tridiagonal")
        a = np.triu(np.tril(a, reach), -reach)
    elif structure in ("upper triangular", "lower triangular"):
        a = np.triu(a) if structure == "upper triangular" else np.tril(a)
    elif structure not in (None, "gen", "general", "banded"):
        raise ValueError(f"{structure} is not a recognized matrix structure")
    return working_copy(a)


def _divide(a: Array, x: Array, is_definite: bool, dtype: DType, number: int) -> None:
    """Overwrite `x` with the solution. `a` is matrix `number` of a stack, and is overwritten."""
    size, epsilon = one_norm(stop_gradient(a)), np.finfo(dtype).eps

    def complaint(order: int = 0) -> str:
        return f"A singular matrix detected: slice(s) [{number}] are singular."

    if is_definite:
        to_lower_factor(a, complaint)
        divide_by_cholesky(a, x)
    else:
        pivots = to_lu(a)
        if np.any(np.diagonal(a) == 0):
            raise LinAlgError(complaint())
        divide_by_lu(a, pivots, x)
    factors = stop_gradient(a)
    least = np.min(np.abs(np.diagonal(factors)), initial=np.inf)
    if (least * least if is_definite else least) < np.sqrt(epsilon) * size:
        inverse = np.eye(len(a), dtype=a.dtype)
        if is_definite:
            divide_by_cholesky(factors, inverse)
        else:
            divide_by_lu(factors, pivots, inverse)
        if (rcond := 1 / (size * one_norm(inverse))) < epsilon:
            message = f"An ill-conditioned matrix detected: slice {number} has rcond = {rcond}."
            warnings.warn(message, LinAlgWarning, stacklevel=3)


def _solve_each(
    a: Array, b: Array, dtype: DType, structure: str | None, lower: bool, transposed: bool = False
) -> Array:
    if a.shape[-1] != a.shape[-2]:
        raise ValueError(f"Expected square matrix, got a1.shape={a.shape}")
    if a.shape[-1] != b.shape[-2:][0]:
        shape = b.shape if b.ndim > 1 else (len(b), 1)
        raise ValueError(f"incompatible shapes: a1.shape={a.shape} and b1.shape={shape}")
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a = np.broadcast_to(a, batch + a.shape[-2:])
    x = doubled(np.broadcast_to(b, batch + b.shape[-2:]), dtype)
    for number, index in enumerate(each_index(batch)):
        matrix = _assumed(a[index], structure, lower)
        _divide(matrix.T if transposed else matrix, x[index], structure in DEFINITE, dtype, number)
    return cast(x, dtype)


@implements("scipy.linalg.solve")
def solve(
    a: Array,
    b: Array,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Array:
    require_intact("solve", overwrite_a=overwrite_a, overwrite_b=overwrite_b)
    a, b = np.atleast_2d(checked(a, check_finite)), np.atleast_1d(checked(b, check_finite))
    if transposed and a.dtype.kind == "c":
        raise NotImplementedError(
            "scipy.linalg.solve can currently not solve a^T x = b or a^H x = b "
            "for complex matrices."
        )
    is_whole = a.dtype.kind not in "fc" and b.dtype.kind not in "fc"
    dtype = np.dtype(np.float64) if is_whole else lapack_dtype(a, b)
    if a.shape == (1, 1):
        if a[0, 0] == 0:
            raise LinAlgError("A singular matrix detected.")
        return cast(b, dtype) / cast(a, dtype)[0, 0]
    return _solve_each(a, b, dtype, static(assume_a), lower, static(transposed))


@implements("scipy.linalg.inv")
def inv(
    a: Array,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
) -> Array:
    require_intact("inv", overwrite_a=overwrite_a)
    a = checked(a, check_finite)
    if a.ndim < 2:
        raise ValueError(f"Expected at least ndim=2, got a1.ndim={a.ndim}")
    return _solve_each(a, np.eye(a.shape[-1]), lapack_dtype(a), static(assume_a), lower)


@implements("scipy.linalg.det")
def det(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    require_intact("det", overwrite_a=overwrite_a)
    a = checked(a, check_finite)
    if a.ndim < 2:
        raise ValueError("The input array must be at least two-dimensional.")
    if a.shape[-1] != a.shape[-2]:
        raise ValueError(
            f"Last 2 dimensions of the array must be square but received shape {a.shape}."
        )
    return np.linalg.det(working_copy(a))


@implements("scipy.linalg.norm")
def norm(
    a: Array, ord: Any = None, axis: Axes = None, keepdims: bool = False, check_finite: bool = True
) -> Any:
    """Where SciPy calls BLAS or LAPACK, it gives a Python float, and squares do not overflow."""
    a = checked(a, check_finite)
    if a.dtype.kind in "fc" and axis is None and not keepdims:
        if a.ndim == 1 and static(ord) in (None, 2):
            work = working_copy(a)
            scale = power_of_two(stop_gradient(work))
            return float(cast(np.linalg.norm(work / scale) * scale, real_dtype(a)))
        if a.ndim == 2 and static(ord) in (1, np.inf):
            return float(np.linalg.norm(a, ord))
    return np.linalg.norm(a, ord, axis, keepdims)
