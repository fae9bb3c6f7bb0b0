"""The matrix exponential, by scaling and squaring (Al-Mohy and Higham 2009).

The Padé approximant always has degree 13, so that lanes differ only in how often they square. It is
differentiated as it is written, which is the same authors' way to its Fréchet derivative.
"""

import math

import numpy as np

from loopwise.library.arrays.axes import each_index
from loopwise.library.intrinsics import Array, Scalar, stop_gradient
from loopwise.library.linalg.matrices import no_slope_where, working_copy
from loopwise.library.registry import implements
from loopwise.library.scipy.linalg.arguments import one_norm, square_matrices

DEGREE = 13
PADE = tuple(math.comb(DEGREE, k) / math.perm(2 * DEGREE, k) for k in range(DEGREE + 1))
REACH = 4.25
"""Up to this size of its argument, the approximant is exact to rounding."""
LEADING_ERROR = 2.0**53 / (math.comb(2 * DEGREE, DEGREE) * math.factorial(2 * DEGREE + 1))
"""The first coefficient of its backward error, in units of the rounding error."""


def _halvings(a: Array, fourth: Array, sixth: Array) -> int:
    """The norms of powers say more than that of `a`, which would often scale it too far."""
    size = one_norm(a)
    if size <= REACH:
        return 0
    growth = max(one_norm(fourth) ** (1 / 4), one_norm(sixth) ** (1 / 6), REACH)
    count = np.ceil(np.log2(np.fmin(growth, size) / REACH))
    if size > REACH * 2**count:  # Powers may be small only because their terms cancel.
        sizes, sums = np.abs(a) / size, np.ones(len(a))
        for _ in range(2 * DEGREE + 1):
            sums = sums @ sizes
        needed = np.log2(size) + np.log2(LEADING_ERROR * np.max(sums)) / (2 * DEGREE)
        count = max(count, np.ceil(needed))
    return int(count) if count < np.inf else 0


def _half_series(c: tuple[float, ...], second: Array, fourth: Array, sixth: Array) -> Array:
    high = sixth @ (c[6] * sixth + c[5] * fourth + c[4] * second)
    return high + c[3] * sixth + c[2] * fourth + c[1] * second + c[0] * np.eye(len(second))


def _mend_diagonal(x: Array, a: Array, scale: Scalar) -> None:
    """For a triangular `a` it is known, and squaring would magnify its errors. Slopes are kept."""
    for k in range(len(a)):
        error = stop_gradient(np.exp(a[k, k] * scale) - x[k, k])
        x[k, k] += error if np.isfinite(error) else 0


def _exponential(a: Array) -> Array:
    second = a @ a
    fourth = second @ second
    sixth = fourth @ second
    count = _halvings(*stop_gradient((a, fourth, sixth)))
    scale = np.ldexp(1.0, -count)
    powers = second * scale**2, fourth * scale**4, sixth * scale**6
    even, odd = _half_series(PADE[::2], *powers), a * scale @ _half_series(PADE[1::2], *powers)
    x = np.linalg.solve(even - odd, even + odd)
    is_upper, is_lower = np.all(np.tril(a, -1) == 0), np.all(np.triu(a, 1) == 0)
    for _ in range(count):
        x, scale = x @ x, 2 * scale
        if is_upper or is_lower:
            _mend_diagonal(x, a, scale)
    if is_upper and is_lower and not np.all(np.isfinite(x)):
        return no_slope_where(True, np.where(np.eye(len(a), dtype=bool), np.exp(a), 0))
    return x


@implements("scipy.linalg.expm")
def expm(A: Array) -> Array:
    a = square_matrices(A)
    result = np.empty(a.shape, a.dtype)
    for index in each_index(a.shape[:-2]):
        result[index] = _exponential(working_copy(a[index]))
    return result
