"""How SciPy's linear algebra takes its arguments.

Single precision is worked in double, and rounded once.
"""

import numpy as np
from scipy.linalg import LinAlgError

from loopwise.errors import UnsupportedError
from loopwise.library.arrays.operands import cast, inexact
from loopwise.library.intrinsics import Array, DType
from loopwise.library.registry import require_defaults
from loopwise.library.scipy.arguments import require_finite


def checked(a: Array, check_finite: bool = True) -> Array:
    """`a` as an array, which `check_finite` forbids to hold infinity or NaN."""
    a = np.asarray(a)
    if a.dtype.kind in "fc" and check_finite:
        require_finite(a)
    return a


def lapack_dtype(*arrays: Array) -> DType:
    """The narrowest of LAPACK's four dtypes that holds all of `arrays`."""
    return np.result_type(np.float32, *[a.dtype for a in arrays])


def doubled(a: Array, dtype: DType) -> Array:
    """A copy of `a` in double precision, which is complex if `dtype` is."""
    return a.astype(np.result_type(dtype, np.float64))


def require_single(function: str, *arrays: Array) -> None:
    """Refuse stacks of matrices."""
    if max([a.ndim for a in arrays]) > 2:
        raise UnsupportedError(
            f"`scipy.linalg.{function}` cannot be compiled for a stack of matrices.",
            "Call it in a loop, or under `lw.vmap`.",
        )


def require_intact(function: str, **overwrites: bool) -> None:
    """Refuse `overwrite_a` and its like. What SciPy then leaves in an array is not reproduced."""
    require_defaults(f"scipy.linalg.{function}", **{k: not v for k, v in overwrites.items()})


def one_matrix(function: str, a: Array, check_finite: bool, complaint: str) -> Array:
    """`a` in one of LAPACK's dtypes. `complaint` is for an array with too few axes."""
    a = checked(a, check_finite)
    require_single(function, a)
    if a.ndim != 2:
        raise ValueError(complaint)
    return cast(a, lapack_dtype(a))


def square_matrices(a: Array) -> Array:
    """The argument of a function of matrices."""
    a = inexact(a)
    if a.ndim < 2 and a.size == 1:
        return a.reshape(1, 1)
    if a.ndim < 2:
        raise LinAlgError("The input array must be at least two-dimensional")
    if a.shape[-1] != a.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    return a


def is_square(a: Array) -> bool:
    """Whether `a` is one square matrix."""
    return bool(a.ndim == 2 and a.shape[0] == a.shape[1])


def one_norm(a: Array) -> Array:
    """The largest sum of sizes in a column."""
    return np.max(np.sum(np.abs(a), axis=0), initial=0.0)
