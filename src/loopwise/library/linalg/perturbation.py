"""The derivatives of real eigenvalues and of singular values, and of their orthogonal vectors.

The iterations stop at once on a diagonal matrix, which says nothing about its neighbours, so they
are differentiated by perturbation theory. A `coupling` is the tangent of the matrix in the basis of
its vectors. Where values repeat, their vectors have no derivative.
"""

import numpy as np

from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import Array, Scalar, derivative_order

REPEATED = 1e-10
"""Values that differ by less than this part of their size count as equal, for derivatives."""


def rounding(values: Array) -> Scalar:
    """The size below which one of them cannot be told from zero."""
    return 16 * EPSILON * np.max(np.abs(values), initial=0.0)


def _alike(values: Array) -> Array:
    """Which pairs of values are too close for a division by their difference."""
    sizes = np.abs(values)
    allowed = REPEATED * (sizes + sizes[:, None]) + rounding(values)
    return np.abs(values - values[:, None]) <= allowed


def _sums_over(alike: Array, terms: Array) -> Array:
    return np.sum(np.where(alike, terms[:, None], 0), axis=0)


def turn_rates(coupling: Array, values: Array) -> Array:
    """How fast each vector turns toward each other one, of a different value."""
    alike = _alike(values)
    return np.where(alike, 0, coupling) / np.where(alike, 1, values - values[:, None])


def undefined_turns(coupling: Array, values: Array, rows: int) -> Array:
    """A tangent for the vectors, which is NaN in those of repeated values that are coupled.

    Each NaN is multiplied in before any sum, in which its factors could cancel.
    """
    alike = _alike(values)
    repeated = np.sum(alike, axis=0) > 1
    mixing = np.sum(coupling * np.where(alike & repeated, np.nan, 0), axis=0)
    return _sums_over(alike, mixing) * np.where(repeated, np.nan, np.zeros((rows, 1)))


def value_slopes(own: Array, values: Array) -> Array:
    """Repeated values share their slopes, as ties do, and have no higher derivatives."""
    alike = _alike(values)
    counts = np.sum(alike, axis=0)
    if derivative_order() > 1:
        return own * np.where(counts > 1, np.nan, 1)
    return _sums_over(alike, own) / counts
