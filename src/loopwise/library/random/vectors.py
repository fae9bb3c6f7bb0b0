"""The distributions whose draws are vectors."""

import math
import warnings
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.arrays.operands import as_vector
from loopwise.library.intrinsics import Array, Scalar, is_hosted, prepared, refuse_unless, static
from loopwise.library.random import counts, samplers
from loopwise.library.random.bits import Stream
from loopwise.library.random.parameters import count, fill, probability, shape_of

SIGNED_ROWS = 25
"""The largest matrix whose singular vectors and eigenvectors have LAPACK's signs, off a CPU."""


def multinomial(stream: Stream, n: Array, pvals: Array, size: Any) -> Array:
    """Each count is binomial, given those before it."""
    if np.ndim(n) != 0 or np.ndim(pvals) != 1:
        raise UnsupportedError(
            "`multinomial` takes one `n` and one vector `pvals` in compiled code.",
            "Draw the rows in a loop, which gives the same numbers.",
        )
    shares = probability(pvals, "pvals")
    if len(shares) == 0:
        raise ValueError(
            "pvals must have at least 1 dimension and the last dimension of pvals must be greater "
            "than 0."
        )
    if shares[:-1].sum() > 1 + 1e-12:
        raise ValueError("sum(pvals[:-1]) > 1.0")
    trials, rows = count(n, "n"), np.zeros((math.prod(shape_of(size)), len(shares)), np.int64)
    for i in range(len(rows)):
        left, rest, k = trials, np.float64(1), 0
        while left > 0 and k < len(shares) - 1:
            drawn = counts.binomial(stream, left, shares[k] / rest)
            rows[i, k] = drawn
            left, rest, k = left - drawn, rest - shares[k], k + 1
        rows[i, -1] = left
    return rows.reshape((*shape_of(size), len(shares)))


def _break_stick(stream: Stream, alpha: Array, row: Array) -> None:
    """For small parameters, whose gamma numbers could all be zero."""
    tails, left, k = np.cumsum(alpha[::-1])[::-1], np.float64(1), 0
    while k < len(alpha) - 1 and tails[k] > 0:
        share = samplers.beta(stream, alpha[k], tails[k + 1])
        row[k], left, k = left * share, left * (1 - share), k + 1
    row[-1] = left if tails[0] > 0 else 0.0


def dirichlet(stream: Stream, alpha: Array, size: Any, is_legacy: bool) -> Array:
    alpha = as_vector(np.asarray(alpha, np.float64))
    if np.any(alpha <= 0 if is_legacy else alpha < 0):
        raise ValueError("alpha <= 0" if is_legacy else "alpha < 0")
    rows = np.zeros((math.prod(shape_of(size)), len(alpha)))
    for i in range(len(rows)):
        if not is_legacy and np.all(alpha < 0.1):
            _break_stick(stream, alpha, rows[i])
        else:
            parts = fill(lambda k: samplers.gamma(stream, k), None, alpha)
            rows[i] = parts * (1 / parts.sum())
    return rows.reshape((*shape_of(size), len(alpha)))


def _factor(cov: Array, method: str, tol: Scalar, is_legacy: bool) -> tuple[Array, Scalar]:
    """A matrix whose product with its transpose is `cov`, and whether there truly is one."""
    cov = cov.astype(np.float64)
    if method == "cholesky":
        return np.linalg.cholesky(cov), True
    if method == "eigh":
        values, vectors = np.linalg.eigh(cov)
        return vectors * np.sqrt(abs(values)), not np.any(values < -tol)
    left, values, right = np.linalg.svd(cov)
    is_valid = np.allclose((right.T * values) @ right, cov, rtol=tol, atol=tol)
    return (right.T if is_legacy else left) * np.sqrt(values), is_valid


def _require_unique(cov: Array, factor: Array) -> None:
    """Where eigenvalues repeat, rounding decides the vectors, unless the matrix is diagonal."""
    values = np.sort((factor * factor).sum(axis=0))
    repeats = (values[1:] - values[:-1] < 1e-7 * values[1:]) & (values[1:] > 1e-13 * values[-1])
    is_diagonal = np.count_nonzero(cov) == np.count_nonzero(np.diag(cov))
    refuse_unless(
        (len(cov) <= SIGNED_ROWS or is_hosted()) and (is_diagonal or not np.any(repeats)),
        "`multivariate_normal` would not give NumPy's numbers for this covariance, which has an "
        "eigenvalue that repeats or, on a GPU, more than 25 rows.",
        'Pass method="cholesky", or use mean + np.linalg.cholesky(cov) @ rng.normal(size=n).',
    )


def normal(
    stream: Stream,
    mean: Array,
    cov: Array,
    size: Any,
    check_valid: str,
    tol: Scalar,
    method: str,
    is_legacy: bool,
) -> Array:
    if static(method) not in ("eigh", "svd", "cholesky"):
        raise ValueError("method must be one of {'eigh', 'svd', 'cholesky'}")
    mean, cov = np.asarray(mean), np.asarray(cov)
    if mean.dtype.kind == "c" or cov.dtype.kind == "c":
        raise TypeError("mean and cov must not be complex")
    if mean.ndim != 1:
        raise ValueError("mean must be 1 dimensional")
    if cov.ndim != 2 or cov.shape[0] != cov.shape[1]:
        raise ValueError("cov must be 2 dimensional and square")
    if len(mean) != len(cov):
        raise ValueError("mean and cov must have same length")
    known = prepared(_factor, cov, static(method), tol, is_legacy)
    factor, is_valid = known or _factor(cov, method, tol, is_legacy)
    if known is None and stream.is_exact and method != "cholesky":
        _require_unique(cov, factor)
    if check_valid not in ("warn", "raise", "ignore") and method != "cholesky":
        raise ValueError("check_valid must equal 'warn', 'raise', or 'ignore'")
    if not is_valid and check_valid == "raise":
        raise ValueError("covariance is not symmetric positive-semidefinite.")
    if not is_valid and check_valid == "warn":
        warnings.warn("covariance is not symmetric positive-semidefinite.", RuntimeWarning, 1)
    return mean + fill(lambda: samplers.normal(stream), (*shape_of(size), len(cov))) @ factor.T
