"""What the linear algebra modules share: argument checks, working precision and loop ranges.

As in NumPy, factorizations run in double precision and round their results once.
"""

from collections.abc import Callable, Iterable
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.linalg import LinAlgError

from loopwise.library.arrays.axes import conjugated, is_short
from loopwise.library.arrays.operands import inexact
from loopwise.library.intrinsics import (
    Array,
    DType,
    Scalar,
    held_constant,
    refuse_example,
    stop_gradient,
    with_rule,
)

T = TypeVar("T")

LARGEST_UNROLLED = 4
"""A square matrix up to this size fits in registers, if every index into it is a constant."""


def refuse_not_finite() -> NoReturn:
    refuse_example(
        "This matrix is not finite, and what LAPACK makes of it is arbitrary.",
        "Test the matrix with np.isfinite first.",
    )


def require_singular_values(a: Array) -> None:
    """For an infinity, LAPACK may give NaNs, fail or never return."""
    if not np.all(np.isfinite(a)):
        if np.any(np.isnan(a)):
            raise LinAlgError("SVD did not converge")
        refuse_not_finite()


def span(start: int, stop: int, size: int, most: int = LARGEST_UNROLLED) -> Iterable[int]:
    """`range(start, stop)`, as a tuple if `size` is up to `most`, so that its loop unrolls."""
    return tuple(range(start, stop)) if is_short(size, most) else range(start, stop)


def matrices(a: Array, square: bool = False) -> Array:
    """`a` as a matrix of floats or complex numbers, or a stack of them."""
    a = inexact(a)
    if a.ndim < 2:
        raise LinAlgError(
            f"{a.ndim}-dimensional array given. Array must be at least two-dimensional"
        )
    if square and a.shape[-1] != a.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    return a


def require_matrix(a: Array) -> None:
    if np.ndim(a) != 2:
        raise LinAlgError(f"{np.ndim(a)}-dimensional array given. Array must be two-dimensional")


def working_copy(a: Array) -> Array:
    """A copy of `a` in double precision."""
    return a.astype(np.complex128 if a.dtype.kind == "c" else np.float64)


def real_dtype(a: Array) -> DType:
    """The dtype of the real part of `a`."""
    return np.finfo(a.dtype).dtype


def complex_dtype(a: Array) -> DType:
    """The complex dtype with the precision of `a`."""
    return np.result_type(a.dtype, np.complex64)


def largest_or_one(a: Array) -> Scalar:
    """A divisor that keeps the squares of `a` from overflowing or underflowing."""
    largest = np.max(np.abs(a), initial=0.0)
    return largest if largest > 0 else np.float64(1)


def adjoint(a: Array) -> Array:
    """The conjugate transpose of each matrix."""
    return conjugated(a.T if a.ndim == 2 else np.swapaxes(a, -1, -2))


def as_constant(function: Callable[..., T], a: Array, *options: Any) -> T:
    """`function(a, *options)`, which no derivative enters or leaves."""
    return held_constant(function, stop_gradient(a), *options)


def with_slope(found: T, slope: Callable[[Array, T, Array], Any], a: Array) -> T:
    """The constant `found`, as a function of `a` whose tangent is `slope(a, found, tangent)`."""

    def rule(primals: Any, tangents: Any) -> Any:
        moving = with_slope(found, slope, primals[0])
        return moving, slope(primals[0], moving, tangents[0])

    return with_rule(lambda a: found, rule, a)


def no_slope_where(undefined: Array, x: Array) -> Array:
    """`x`, with NaN for the derivatives of the elements that are `undefined`."""

    def rule(primals: Any, tangents: Any) -> Any:
        x = no_slope_where(undefined, *primals)  # The NaN depends on it, for higher derivatives.
        return x, tangents[0] * np.where(undefined, np.nan * x, 1)

    return with_rule(lambda x: x, rule, x)
