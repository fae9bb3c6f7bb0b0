"""The coefficients of the spline with given knots that meets, or best fits, some conditions.

Each condition involves a few neighbouring coefficients. Givens rotations take the conditions one by
one into a triangular band (Dierckx, Curve and Surface Fitting with Splines, 1993), in linear time
and with no pivoting. A periodic spline has no band, and takes cubic time.
"""

from typing import Any

import numpy as np

from loopwise.library.intrinsics import Array, Scalar
from loopwise.library.scipy.interpolate.basis import basis, first_active


def with_ends(start: Scalar, inner: Array, end: Scalar, k: int) -> Array:
    """The knots of a spline of degree `k` that is free at both ends."""
    return np.concatenate((np.full(k + 1, start), inner, np.full(k + 1, end)))


def inner_knots(x: Array, k: int) -> Array:
    """Those that leave as many coefficients as points, by the not-a-knot condition."""
    sites = x if k % 2 else (x[1:] + x[:-1]) / 2
    return sites[(k + 1) // 2 : len(sites) - (k + 1) // 2]


def conditions(t: Array, k: int, x: Array) -> tuple[Array, Array]:
    """For each of `x`, the first coefficient that counts there and the weights from it on."""
    firsts, rows = np.zeros(len(x), np.intp), np.zeros((len(x), k + 1))
    for i in range(len(x)):
        firsts[i] = first = first_active(t, k, x[i])
        rows[i] = np.array(basis(t, k, first, x[i], 0))
    return firsts, rows


def solve(firsts: Array, rows: Array, values: Array, count: int) -> tuple[Array, Scalar]:
    """`count` coefficients by least squares, and whether the conditions determine them.

    `firsts` must not decrease. The rotations are found apart from `values`, so that a batch with
    the same abscissas shares them.
    """
    width = rows.shape[1]
    band, rotations = _triangular(firsts, rows, count)
    c = np.zeros((count, *values.shape[1:]), values.dtype)
    for i in range(len(rows)):
        rest = values[i].copy()
        for j in range(width):
            cosine, sine, at = rotations[i, j, 0], rotations[i, j, 1], firsts[i] + j
            c[at], rest = cosine * c[at] + sine * rest, cosine * rest - sine * c[at]
    for i in range(count - 1, -1, -1):
        for j in range(1, min(width, count - i)):
            c[i] -= band[i, j] * c[i + j]
        c[i] /= band[i, 0]
    return c, np.all(band[:, 0] != 0)


def _triangular(firsts: Array, rows: Array, count: int) -> tuple[Array, Array]:
    """The band of R, from its diagonal on, and the cosine and sine for each entry of `rows`."""
    width = rows.shape[1]
    band, rotations = np.zeros((count, width)), np.zeros((len(rows), width, 2))
    for i in range(len(rows)):
        row = rows[i].copy()
        for j in range(width):
            upper = band[firsts[i] + j].copy()
            is_empty = upper[0] == 0 and row[0] == 0
            pivot = np.float64(1) if is_empty else upper[0]
            length = np.sqrt(pivot * pivot + row[0] * row[0])
            cosine, sine = pivot / length, row[0] / length
            rotations[i, j, 0], rotations[i, j, 1] = cosine, sine
            band[firsts[i] + j] = cosine * upper + sine * row
            row = np.append((cosine * row - sine * upper)[1:], 0.0)
    return band, rotations


def fit(t: Array, k: int, x: Array, y: Array, w: Any = None) -> tuple[Array, Scalar]:
    """`solve` for the values `y` at the sorted `x`, with the weights `w` on their residuals."""
    firsts, rows = conditions(t, k, x)
    if w is not None:
        rows, y = rows * w[:, None], (y.T * w).T
    return solve(firsts, rows, y, len(t) - k - 1)


def periodic(k: int, x: Array, y: Array) -> tuple[Array, Array]:
    """The knots and coefficients of the periodic spline through all but the last of `y`."""
    n = len(x) - 1
    sites = x[:-1] if k % 2 else np.concatenate((x[:1], (x[1:-1] + x[:-2]) / 2))
    steps = np.arange(-k, n + k + 1)
    t = sites[steps % n] + steps // n * (x[-1] - x[0])
    t[n + k] = x[-1]
    firsts, rows = conditions(t, k, x[:-1])
    matrix = np.zeros((n, n))
    for i in range(n):
        for j in range(k + 1):
            matrix[i, (firsts[i] + j) % n] += rows[i, j]
    columns = y[:-1] if y.ndim <= 2 else y[:-1].reshape(n, -1)
    c = np.linalg.solve(matrix, columns)[np.arange(n + k) % n]
    return t, c if y.ndim <= 2 else c.reshape((n + k, *y.shape[1:]))
