"""NumPy's conventions for the types of arguments, and for `dtype` and `out`."""

from typing import Any

import numpy as np

from loopwise.library.intrinsics import Array, DType, Scalar


def operand(x: Array) -> Array:
    """`x` as an array if it is a sequence. A Python number stays weakly typed."""
    return np.asarray(x) if isinstance(x, (list, tuple, range)) else x


def cast(x: Array, dtype: DType) -> Array:
    """`x` in `dtype`, if one is given. A scalar stays a scalar."""
    return x if dtype is None or x.dtype == dtype else x.astype(dtype)


def inexact(a: Array) -> Array:
    """`a` as an array of floats or complex numbers."""
    a = np.asarray(a)
    return a if a.dtype.kind in "fc" else a.astype(np.float64)


def require_cast(a: Array, dtype: DType, casting: Any = "safe") -> None:
    """For an argument that NumPy's C code takes in `dtype`."""
    if not np.can_cast(a.dtype, dtype, casting):
        raise TypeError(
            f"Cannot cast {'array data' if a.ndim else 'scalar'} from {a.dtype!r} "
            f"to {np.dtype(dtype)!r} according to the rule '{casting}'"
        )


def as_vector(a: Array) -> Array:
    """For an argument that NumPy's C code takes with one axis."""
    a = np.asarray(a)
    if a.ndim != 1:
        raise ValueError(
            f"object {'too deep' if a.ndim else 'of too small depth'} for desired array"
        )
    return a


def as_integers(x: Array, casting: Any = "safe") -> Array:
    """Indices or counts, as an array. Numbers and lists are truncated, but an array is not."""
    if isinstance(x, np.ndarray):
        require_cast(x, np.intp, casting)
    return np.asarray(x, np.intp)


def without_nan(a: Array, value: Scalar) -> Array:
    """`a` as an array, with `value` in place of each NaN."""
    a = np.asarray(a)
    return np.where(a != a, value, a) if a.dtype.kind in "fc" else a


def squared_modulus(x: Array) -> Array:
    """`abs(x) ** 2` with no square root."""
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


def deliver(result: Array, out: Array) -> Array:
    """`result`, stored in `out` if there is one."""
    if out is None:
        return result
    if out.shape != result.shape:
        raise ValueError(f"output has shape {out.shape}, but the result has {result.shape}")
    out[...] = result
    return out


def deliver_as_ufunc(result: Array, out: Array) -> Array:
    """As `deliver`, into an `out` of the same kind of dtype or a wider one."""
    if out is not None and not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"Cannot cast ufunc output from {result.dtype!r} to {out.dtype!r}")
    return deliver(result, out)
