"""The simplex method of Nelder and Mead (1965).

The cases are those of Lagarias, Reeds, Wright and Wright, "Convergence properties of the
Nelder-Mead simplex method in low dimensions" (1998), and the adaptive coefficients are from Gao and
Han (2012). Bounds only clip the points. Each trip of the loop evaluates one point, whatever it is
for, so that examples in different cases advance together.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from loopwise.library.intrinsics import Array, Scalar

SOLVED, OUT_OF_CALLS, OUT_OF_ITERATIONS = range(3)

_VERTEX, _REFLECTION, _EXPANSION, _OUTER_CONTRACTION, _INNER_CONTRACTION = range(5)


class Simplex(NamedTuple):
    """The vertices, best first, and how the search ended."""

    points: Array
    values: Array
    nit: int
    nfev: int
    status: int


def simplex_around(x: Array) -> Array:
    """`x`, and `x` with each coordinate in turn moved by 5%."""
    moved = np.where(x != 0, 1.05 * x, 0.00025)
    return np.where(np.arange(len(x) + 1)[:, None] == np.arange(1, len(x) + 1), moved, x)


def _insert(
    points: Array, values: Array, slot: int, point: Array, value: Scalar
) -> tuple[Array, Array]:
    """Replace the vertex at `slot`, and sort it among those before. NaN counts as the worst."""
    rank = np.arange(len(values))
    place = np.sum((rank < slot) & ((values <= value) | np.isnan(value)))
    is_new, is_shifted = rank == place, (rank > place) & (rank <= slot)
    points = np.where(is_shifted[:, None], np.concatenate((points[:1], points[:-1])), points)
    values = np.where(is_shifted, np.concatenate((values[:1], values[:-1])), values)
    return np.where(is_new[:, None], point, points), np.where(is_new, value, values)


def nelder_mead(
    cost: Callable[[Array], Scalar],
    points: Array,
    bounds: tuple[Array, Array] | None,
    xatol: Scalar,
    fatol: Scalar,
    maxiter: Scalar,
    maxfev: Scalar,
    adaptive: bool,
) -> Simplex:
    def clipped(x: Array) -> Array:
        return x if bounds is None else np.minimum(np.maximum(x, bounds[0]), bounds[1])

    n = points.shape[1]
    expansion, contraction, shrinkage = (
        (1 + 2 / n, 0.75 - 1 / (2 * n), 1 - 1 / n) if adaptive else (2.0, 0.5, 0.5)
    )
    if bounds is not None:
        points = clipped(np.where(points > bounds[1], 2 * bounds[1] - points, points))
    values = np.full(n + 1, np.inf)
    reflected, at_reflected = np.zeros(n), np.float64(0)
    case, slot, reach, nit, nfev = _VERTEX, 0, 1.0, 0, 0
    while nfev < maxfev:
        if case == _VERTEX:
            trial = points[slot].copy()
        else:
            trial = clipped((1 + reach) * (np.sum(points[:-1], axis=0) / n) - reach * points[-1])
        value = cost(trial.copy())
        nfev += 1
        if case == _REFLECTION:
            reflected, at_reflected = trial, value
            if value < values[0]:
                case, reach = _EXPANSION, expansion
                continue
            if not value < values[-2]:
                is_outer = value < values[-1]
                case = _OUTER_CONTRACTION if is_outer else _INNER_CONTRACTION
                reach = contraction if is_outer else -contraction
                continue
        elif case == _EXPANSION:
            if not value < at_reflected:
                trial, value = reflected, at_reflected
        elif case != _VERTEX:
            helps = value <= at_reflected if case == _OUTER_CONTRACTION else value < values[-1]
            if not helps:
                points = clipped(points[0] + shrinkage * (points - points[0]))
                case, slot = _VERTEX, 1
                continue
        points, values = _insert(points, values, slot, trial, value)
        if slot < n:
            slot += 1
            continue
        nit += 1
        is_small = np.all(np.abs(points[1:] - points[0]) <= xatol)
        if nit >= maxiter or (is_small & np.all(np.abs(values[1:] - values[0]) <= fatol)):
            break
        case, reach = _REFLECTION, 1.0
    status = OUT_OF_CALLS if nfev >= maxfev else OUT_OF_ITERATIONS if nit >= maxiter else SOLVED
    return Simplex(points, values, max(nit, 1), nfev, status)
