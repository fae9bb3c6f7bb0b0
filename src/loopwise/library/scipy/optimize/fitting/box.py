"""Bounds on the unknowns: a pair of vectors, or None where the program is known to have none."""

from typing import Any

import numpy as np
from scipy.optimize import Bounds

from loopwise.library.intrinsics import Array, Scalar, is_static


def sides(bounds: Any) -> tuple[Array, Array]:
    """Those of SciPy's `bounds` argument."""
    if isinstance(bounds, Bounds):
        return np.asarray(bounds.lb, float), np.asarray(bounds.ub, float)
    if len(bounds) != 2:
        raise ValueError("`bounds` must contain 2 elements.")
    return np.asarray(bounds[0], float), np.asarray(bounds[1], float)


def is_bounded(low: Array, high: Array) -> Scalar:
    return np.any(low != -np.inf) | np.any(high != np.inf)


def box_of(bounds: Any, n: int) -> Any:
    if bounds is None:
        return None
    low, high = sides(bounds)
    if low.shape not in ((), (n,)) or high.shape not in ((), (n,)):
        raise ValueError("Inconsistent shapes between bounds and `x0`.")
    bounded = is_bounded(low, high)
    if is_static(bounded) and not bounded:
        return None
    return np.full(n, low), np.full(n, high)


def contains(box: Any, x: Array) -> Scalar:
    return np.all((box[0] <= x) & (x <= box[1]))


def reach(box: Any, x: Array, direction: Array) -> tuple[Scalar, Array]:
    """The multiple of `direction` that leads from `x` to a wall, and the unknowns that meet one."""
    walls = np.where(direction > 0, box[1], box[0])
    strides = np.where(direction == 0, np.inf, (walls - x) / direction)
    stride = np.min(strides)
    return stride, (strides == stride) & (direction != 0)


def touching(box: Any, x: Array, tolerance: Scalar) -> Array:
    """-1 or 1 where `x` is within this relative `tolerance` of its lower or upper bound, or 0."""
    low, high = box
    below, above = x - low, high - x
    at_low = below <= np.minimum(above, tolerance * np.maximum(1, np.abs(low)))
    at_high = above <= np.minimum(below, tolerance * np.maximum(1, np.abs(high)))
    return np.where(at_high & np.isfinite(high), 1, np.where(at_low & np.isfinite(low), -1, 0))
