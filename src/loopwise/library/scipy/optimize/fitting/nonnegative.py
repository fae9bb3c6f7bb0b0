"""`nnls`, by the active-set method of Lawson and Hanson, "Solving least squares problems", 1974.

The free columns are orthogonalized afresh in each trip, in their own order, so that all lanes take
one path. That costs a factor of their number more than updating would. Derivatives are those of the
linear problem in the free unknowns.
"""

from typing import Any

import numpy as np

from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import (
    Array,
    Scalar,
    derivative_order,
    stop_gradient,
    with_slopes_of,
)
from loopwise.library.linalg.norms import length
from loopwise.library.registry import implements, require_defaults
from loopwise.library.scipy.arguments import require_finite
from loopwise.library.scipy.optimize.fitting.linear import reciprocal, reduced


def _trial(a: Array, b: Array, free: Array) -> tuple[Array, Array, Array]:
    """The best values of the `free` unknowns, and what their columns leave of `a.T` and of `b`."""
    n, columns = len(free), a.T.copy()
    upper, z, waiting = np.zeros((n, n)), np.zeros(n), np.ones(n, bool)
    for k in range(n):
        if free[k]:
            column, waiting[k] = columns[k].copy(), False
            share = reciprocal(column @ column)
            upper[k], z[k] = np.where(waiting, columns @ column * share, 0.0), column @ b * share
            columns -= upper[k][:, None] * column
            b = b - z[k] * column
    for k in range(n - 1, -1, -1):
        z[k] -= upper[k] @ z
    return z, columns, b


def _search(a: Array, b: Array, most_trips: int) -> tuple[Array, Scalar]:
    m, n = a.shape
    x, free, barred = np.zeros(n), np.zeros(n, bool), np.zeros(n, bool)
    noise = (100 * EPSILON) ** 2 * np.sum(a * a, axis=0)
    entering, trips = np.zeros(n, bool), 0
    while True:
        z, columns, left = _trial(a, b, free)
        if np.any(entering & (z <= 0)):  # Only rounding made that column look useful.
            free, barred = free & ~entering, barred | entering
            entering, trips = np.zeros(n, bool), trips - 1
            continue
        barred &= ~np.any(entering)
        if trips >= most_trips:
            raise RuntimeError("Maximum number of iterations reached.")
        blocking = free & (z <= 0)
        if np.any(blocking):
            shares = np.where(blocking, x / (x - z), np.inf)
            x = x + np.min(shares) * (z - x)
            free, entering = free & (x > 0) & (shares != np.min(shares)), np.zeros(n, bool)
        else:
            is_new = np.sum(columns * columns, axis=1) > noise
            x, gains = z, np.where(is_new & ~free & ~barred, columns @ left, 0.0)
            if not np.max(gains, initial=0.0) > 0 or np.sum(free) == m:
                return x, length(left) if np.sum(free) < m else np.float64(0)
            entering = np.arange(n) == np.argmax(gains)
            free = free | entering
        trips += 1


@implements("scipy.optimize.nnls")
def nnls(A: Array, b: Array, maxiter: Any = None, *, atol: Any = None) -> tuple[Array, float]:
    require_defaults("nnls", atol=atol is None)
    a, b = np.asarray(A, float), np.asarray(b, float)
    require_finite(a, b)
    if a.ndim != 2:
        raise ValueError(f"Expected a 2D array, but the shape of A is {a.shape}")
    if b.ndim == 2 and b.shape[1] == 1:
        b = b[:, 0]
    if b.ndim != 1:
        raise ValueError(
            f"Expected a 1D array,(or 2D with one column), but the, shape of b is {b.shape}"
        )
    if len(a) != len(b):
        raise ValueError(
            f"Incompatible dimensions. The first dimension of A is {len(a)}, while the shape of b "
            f"is {b.shape}"
        )
    most_trips = 3 * a.shape[1] if maxiter is None or maxiter == 0 else maxiter
    x, distance = _search(*stop_gradient((a, b)), most_trips)
    if derivative_order():
        exact = reduced(np.where(x[:, None] > 0, a.T, 0.0), -b).minimum()
        x = with_slopes_of(x, exact, np.True_)
        distance = with_slopes_of(distance, np.linalg.norm(a @ x - b), np.True_)
    return x, float(distance)
