"""The roots of a polynomial, as the eigenvalues of its companion matrix, and the way back.

Zeros at either end of the coefficients lower the degree. The matrix keeps its size all the same,
with rows and columns of zeros at its end, so that examples of every degree share their indices.
"""

from typing import Any

import numpy as np

from loopwise.library.arrays.operands import cast, inexact
from loopwise.library.intrinsics import Array, is_static, stop_gradient, with_rule
from loopwise.library.linalg import balancing, eigenvalues, lapack, schur
from loopwise.library.linalg.matrices import complex_dtype, working_copy
from loopwise.library.registry import implements, keeps_types


def _companion_values(p: Array, count: int) -> Array:
    """The `count` roots of `p`, and then a zero for each zero that it starts with."""
    n = len(p) - 1
    p = np.roll(p, count - n) if count < n else p
    h = working_copy(np.zeros((n, n), p.dtype))
    degree = np.max(np.where(p != 0, np.arange(n + 1), 0))
    for k in range(n):
        h[0, k] = -p[k + 1] / p[0] if k < degree else 0
        if 0 < k < degree:
            h[k, k - 1] = 1
    eigenvalues.require_finite(h)
    if lapack.suits(h, lapack.SCHUR_IN_LANES) and degree == n:
        return lapack.eigensystem(h, False, False)[0]
    divisor = schur.safe_divisor(h)
    h /= divisor
    balancing.equilibrate(h, 0, n - 1)
    return schur.to_schur(h, None) * divisor


def _padded_roots(p: Array, count: int) -> Array:
    """As `_companion_values`, with the derivatives that `polyval(p, root) == 0` implies."""

    def rule(primals: Any, tangents: Any) -> Any:
        p = primals[0]
        z = _padded_roots(p, count)
        counted, slope = np.arange(len(z)) < count, np.polyval(np.polyder(p), z)
        errors = eigenvalues.MARGIN * np.polyval(np.abs(p), np.abs(z)) / np.abs(slope)
        repeated = eigenvalues.are_repeated(stop_gradient(z), stop_gradient(errors), counted)
        own = -np.polyval(tangents[0], z) / np.where(repeated | ~counted, 1, slope)
        return z, eigenvalues.unless_repeated(repeated & counted, z, own, tangents[0])

    return with_rule(lambda p: _companion_values(p, count), rule, p)


@implements("numpy.roots")
@keeps_types
def roots(p: Array) -> Array:
    p = inexact(np.atleast_1d(p))
    if p.ndim != 1:
        raise ValueError("Input must be a rank-1 array.")
    if not is_static(len(p)):  # It may be empty, and a zero in front changes nothing.
        p = np.concatenate((np.zeros(1 - min(len(p), 1), p.dtype), p))
    elif len(p) < 2:
        return np.zeros(0)
    n = len(p) - 1
    zeros = 0 if p[0] != 0 else int(np.min(np.where(p != 0, np.arange(n + 1), n)))
    z = cast(_padded_roots(p, n - zeros), complex_dtype(p))
    # Where the length must be fixed, a slice of this form fails only the examples that it cuts.
    z = (np.roll(z, zeros) if zeros else z)[zeros : zeros + n]
    return z.real if p.dtype.kind == "f" and np.all(z.imag == 0) else z


def _expanded(zeros: Array) -> Array:
    p = np.zeros(len(zeros) + 1, zeros.dtype)
    p[0] = 1
    for zero in zeros:
        p[1:] -= zero * p[:-1]
    return p


@implements("numpy.poly")
@keeps_types
def poly(seq_of_zeros: Array) -> Array:
    zeros = inexact(np.atleast_1d(seq_of_zeros))
    is_real = zeros.dtype.kind == "f"
    if zeros.ndim == 2 and zeros.shape[0] == zeros.shape[1] != 0:
        zeros = eigenvalues.of_each(zeros, False)[0]
    elif zeros.ndim != 1:
        raise ValueError("input must be 1d or non-empty square 2d array.")
    if len(zeros) == 0:
        return 1.0
    p = _expanded(zeros)
    if is_real:
        return p.real
    mirrored = np.sum(zeros == np.conjugate(zeros)[:, None], axis=1)
    are_paired = np.all((mirrored > 0) & (mirrored == np.sum(zeros == zeros[:, None], axis=1)))
    return p.real if are_paired else p
