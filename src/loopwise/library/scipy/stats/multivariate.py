"""The density of the multivariate normal distribution, by Cholesky's factorization.

SciPy judges a covariance by its eigenvalues, and calls it singular if they span more than about
5e9. Here they are computed only if the factorization does not rule that out.
"""

from typing import Any

import numpy as np
from scipy import stats

from loopwise.errors import UnsupportedError
from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import (
    Adapter,
    Array,
    Scalar,
    folded,
    is_static,
    refuse_unless,
    static,
    stop_gradient,
)
from loopwise.library.linalg.matrices import span
from loopwise.library.registry import require_defaults
from loopwise.library.scipy.arguments import require_finite
from loopwise.library.scipy.stats import variates
from loopwise.library.scipy.stats.families import floats
from loopwise.library.special.gamma import LOG_SQRT_TAU

SINGULAR = 1e6 * EPSILON
"""An eigenvalue up to this share of the largest counts as zero."""
FROM_A_MATRIX = type(stats.multivariate_normal().cov_object)
"""The kind of `Covariance` that SciPy makes of an array. Its factors have no public names."""


def _parameters(mean: Array, cov: Array) -> tuple[Array, Array]:
    """As a vector and a matrix."""
    if isinstance(cov, stats.Covariance):
        raise UnsupportedError(
            "`multivariate_normal` cannot be compiled with a `Covariance` for `cov`.",
            "Pass its `covariance`, taken outside the function.",
        )
    cov = floats(1.0 if cov is None else cov)
    if mean is None:
        mean = np.zeros(len(cov) if cov.ndim == 2 else 1)
    mean = np.asarray(floats(mean))
    size = static(mean.size)
    if size == 1:
        mean, cov = np.reshape(mean, 1), np.reshape(cov, (1, 1))
    if mean.ndim != 1:
        raise ValueError(f"Array 'mean' must be a vector of length {size}.")
    if cov.ndim < 2:
        cov = np.diag(cov) if cov.ndim else cov * np.eye(size)
    if cov.shape != (size, size):
        raise ValueError(f"Dimension mismatch: array 'cov' must be of shape {(size, size)}.")
    return mean, cov


def _whitening(cov: Array) -> Array:
    """The inverse of the Cholesky factor of the lower triangle. It is NaN if there is none."""
    size = static(len(cov))
    factor, inverse = np.zeros((size, size)), np.eye(size)
    for j in span(0, size, size):
        column = cov[:, j] - factor @ factor[j]
        pivot = np.sqrt(column[j])
        inverse[j] = (inverse[j] - factor[j] @ inverse) / pivot
        factor[:, j] = np.where(np.arange(size) >= j, column / pivot, 0.0)
    return inverse


def _require_regular(condition: Scalar) -> None:
    refuse_unless(
        condition,
        "`multivariate_normal` cannot be compiled for a singular `cov`.",
        "Add a small multiple of the identity, in place of `allow_singular`.",
    )


def _check(cov: Array, whitening: Array, allow_singular: Scalar) -> None:
    """The traces of a matrix and of its inverse bound its condition number."""
    cov, whitening = stop_gradient((cov, whitening))
    require_finite(cov)
    if not np.trace(cov) * np.sum(whitening * whitening) * SINGULAR < 1:
        values = np.linalg.eigvalsh(cov)
        zero = SINGULAR * np.max(abs(values))
        if values[0] < -zero:
            raise ValueError("The input matrix must be symmetric positive semidefinite.")
        if values[0] <= zero:
            _require_regular(not allow_singular)
            raise np.linalg.LinAlgError(
                "When `allow_singular is False`, the input matrix must be symmetric positive "
                "definite."
            )


def _factors(cov: Array, allow_singular: Scalar) -> tuple[Array, Scalar]:
    """The matrix that whitens a row, and the logarithm of the determinant of `cov`."""
    _check(cov, whitening := _whitening(cov), allow_singular)
    return whitening.T, -2 * np.sum(np.log(np.diagonal(whitening)))


def _log_density(x: Array, mean: Array, whitening: Array, log_det: Scalar) -> Array:
    x, size = np.asarray(floats(x)), static(len(mean))
    if x.ndim == 0 or (x.ndim == 1 and size == 1):
        x = x[..., None]
    white = (x - mean) @ whitening.reshape(size, size)
    return np.squeeze(-0.5 * (log_det + np.sum(white * white, axis=-1)) - size * LOG_SQRT_TAU)[()]


class _Frozen(Adapter):
    """SciPy factors `cov` once, and later changes to that array do not reach the density."""

    original = type(stats.multivariate_normal())
    mean: Array
    cov: Array
    cov_object: Any
    _dist: Any
    allow_singular: bool

    def _factored(self) -> tuple[Array, Scalar]:
        known = self.cov_object
        if not isinstance(known, FROM_A_MATRIX):
            return _factors(self.cov, self.allow_singular)
        _require_regular(known._rank == len(self.mean))
        return known._LP, known._log_pdet

    def logpdf(self, x: Array) -> Array:
        return _log_density(x, self.mean, *self._factored())

    def pdf(self, x: Array) -> Array:
        return np.exp(self.logpdf(x))

    def entropy(self) -> Scalar:
        return len(self.mean) / 2 - self.logpdf(self.mean)

    def rvs(self, size: Any = 1, random_state: Any = None) -> Array:
        cov = self.cov if isinstance(self.cov_object, FROM_A_MATRIX) else self.cov_object
        return self._dist.rvs(self.mean, cov, size, random_state)


class _Made(_Frozen):
    """Frozen by compiled code."""

    def __init__(
        self, mean: Array, cov: Array, allow_singular: bool, has_seed: bool = False
    ) -> None:
        self.mean, self.cov = _parameters(mean, cov)
        self.dim, self.allow_singular = len(self.mean), allow_singular
        self._known, self._has_seed = _factors(self.cov, allow_singular), has_seed

    def _factored(self) -> tuple[Array, Scalar]:
        return self._known

    def rvs(self, size: Any = 1, random_state: Any = None) -> Array:
        require_defaults("multivariate_normal", seed=random_state is not None or not self._has_seed)
        return stats.multivariate_normal.rvs(self.mean, self.cov, size, random_state)


def _freeze_in_scipy(*args: Any) -> Any:
    return stats.multivariate_normal(*args)


class _Family(Adapter):
    original = type(stats.multivariate_normal)

    def __call__(
        self, mean: Array = None, cov: Array = 1, allow_singular: bool = False, seed: Any = None
    ) -> Any:
        if seed is None and is_static((mean, cov, allow_singular)):
            return folded(_freeze_in_scipy, mean, cov, allow_singular)
        return _Made(mean, cov, allow_singular, seed is not None)

    def logpdf(
        self, x: Array, mean: Array = None, cov: Array = 1, allow_singular: bool = False
    ) -> Array:
        mean, cov = _parameters(mean, cov)
        return _log_density(x, mean, *_factors(cov, allow_singular))

    def pdf(
        self, x: Array, mean: Array = None, cov: Array = 1, allow_singular: bool = False
    ) -> Array:
        return np.exp(self.logpdf(x, mean, cov, allow_singular))

    def entropy(self, mean: Array = None, cov: Array = 1) -> Scalar:
        return _Made(mean, cov, True).entropy()

    def rvs(
        self, mean: Array = None, cov: Array = 1, size: Any = 1, random_state: Any = None
    ) -> Array:
        mean, cov = _parameters(mean, cov)
        rng = variates.generator(random_state, self)
        return np.squeeze(rng.multivariate_normal(mean, cov, size, "raise"))[()]
