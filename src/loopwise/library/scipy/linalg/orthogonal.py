"""SciPy's spellings of the orthogonal factorizations and of least squares."""

from typing import Any

import numpy as np

from loopwise.library.arrays.operands import cast
from loopwise.library.intrinsics import Array, Scalar
from loopwise.library.linalg.least_squares import pseudoinverse
from loopwise.library.registry import implements, require_defaults
from loopwise.library.scipy.linalg.arguments import (
    checked,
    lapack_dtype,
    one_matrix,
    require_intact,
    require_single,
)


@implements("scipy.linalg.svd")
def svd(
    a: Array,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    require_intact("svd", overwrite_a=overwrite_a)
    a = one_matrix("svd", a, check_finite, "expected matrix")
    if lapack_driver not in ("gesdd", "gesvd"):
        raise ValueError(f'lapack_driver must be "gesdd" or "gesvd", not "{lapack_driver}"')
    if not check_finite and np.any(np.isnan(a)):
        raise ValueError("A has a NaN entry")
    if not compute_uv:
        return np.linalg.svdvals(a)
    require_defaults("scipy.linalg.svd", lapack_driver=lapack_driver == "gesdd")
    return tuple(np.linalg.svd(a, full_matrices))


@implements("scipy.linalg.svdvals")
def svdvals(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    require_intact("svdvals", overwrite_a=overwrite_a)
    return svd(a, compute_uv=False, check_finite=check_finite)


@implements("scipy.linalg.qr")
def qr(
    a: Array,
    overwrite_a: bool = False,
    lwork: int | None = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> Any:
    require_intact("qr", overwrite_a=overwrite_a)
    require_defaults("scipy.linalg.qr", mode=mode != "raw", pivoting=not pivoting)
    if mode not in ("full", "qr", "r", "economic"):
        raise ValueError("Mode argument should be one of ['full', 'r', 'economic', 'raw']")
    a = one_matrix("qr", a, check_finite, "expected a 2-D array")
    q, r = np.linalg.qr(a, "reduced" if mode == "economic" else "complete")
    return (r,) if mode == "r" else (q, r)


@implements("scipy.linalg.lstsq")
def lstsq(
    a: Array,
    b: Array,
    cond: Scalar = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
) -> Any:
    require_intact("lstsq", overwrite_a=overwrite_a, overwrite_b=overwrite_b)
    require_defaults("scipy.linalg.lstsq", lapack_driver=lapack_driver in (None, "gelsd", "gelss"))
    a = one_matrix("lstsq", a, check_finite, "Input array a should be 2D")
    b = checked(b, check_finite)
    require_single("lstsq", b)
    (m, n), dtype = a.shape, lapack_dtype(a, b)
    if len(b) != m:
        raise ValueError(
            f"Shape mismatch: a and b should have the same number of rows ({m} != {len(b)})."
        )
    cutoff = np.finfo(dtype).eps if cond is None else cond
    x, residues, rank, s = np.linalg.lstsq(cast(a, dtype), cast(b, dtype), cutoff)
    if m <= n:
        return x, np.zeros(0), int(rank), s
    if b.ndim == 1:
        residues = residues[0] if rank == n else np.zeros(0)
    return x, residues, int(rank), s


@implements("scipy.linalg.pinv")
def pinv(
    a: Array,
    *,
    atol: Scalar = None,
    rtol: Scalar = None,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Any:
    a = one_matrix("pinv", a, check_finite, "expected matrix")
    atol = 0.0 if atol is None else atol
    rtol = max(a.shape) * np.finfo(a.dtype).eps if rtol is None else rtol
    if atol < 0 or rtol < 0:
        raise ValueError("atol and rtol values must be positive.")
    inverse, rank, _ = pseudoinverse(a, rtol, atol)
    return (cast(inverse, a.dtype), np.int64(rank)) if return_rank else cast(inverse, a.dtype)
