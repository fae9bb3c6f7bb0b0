"""Slopes where numbers tie. Equals share theirs, which is what central differences give.

An index cannot be shared. Code that breaks a tie says so with `tie_break`.
"""

from typing import Any

import numpy as np

from loopwise.library.intrinsics import Array, Scalar, derivative_order, is_real, with_slopes_of
from loopwise.library.registry import elementwise


def share_tie(chosen: Any, a: Any, b: Any, ufunc: np.ufunc) -> Any:
    """`chosen`, which is `a` or `b`, with the slope that `ufunc` gives to a tie of the two."""
    if not (is_real(a) and is_real(b)):
        return chosen
    first, second = np.float64(a), np.float64(b)
    if first != second or not (_is_float(a) or _is_float(b)):
        return chosen
    tied = chosen if _is_float(chosen) else float(chosen)  # An int has no slope.
    return with_slopes_of(tied, ufunc(first, second), True)


def _is_float(x: Any) -> bool:
    return isinstance(x, float | np.floating)


def shares_in_order() -> bool:
    """Whether a sort shares slopes. Beyond the first, only one order throughout gives the right."""
    return derivative_order() == 1


def share_runs(row: Array) -> Array:
    """A sorted `row`, in which each run of equal floats has their mean slope."""
    if row.dtype.kind != "f" or len(row) < 2:
        return row
    starts = np.ones(len(row), np.intp)
    starts[1:] = row[1:] != row[:-1]
    if np.all(starts):
        return row
    run = np.cumsum(starts) - 1
    totals, counts = np.zeros(len(row)), np.zeros(len(row))
    for k in range(len(row)):
        totals[run[k]] += row[k]
        counts[run[k]] += 1
    return with_slopes_of(row, totals[run] / counts[run], counts[run] > 1)


@elementwise()
def tie_break(is_tied: Scalar, spread: Scalar) -> Scalar:
    """Zero, to be added to a choice, so that differentiation can tell if that choice matters.

    `spread` is the sum of the distances between the tied numbers. It is zero here, but not on
    inputs close by, unless the tie lasts. See `transforms/differentiate/choices.py`.
    """
    return np.intp(0)


def ties_in(a: Array, b: Array, rivals: Array) -> Scalar:
    """The `tie_break` of a choice between `a` and `b`, at the places `rivals`."""
    tied = rivals & (a == b) & np.isfinite(a)
    spread = np.sum(np.where(tied, np.abs(a - b), 0))
    return tie_break(np.any(tied), np.float64(spread))


def ties_between(a: Any, b: Any) -> Scalar:
    """The same for two sort keys. Tuples tie where their first items do."""
    if isinstance(a, tuple | list) and isinstance(b, tuple | list) and len(a) and len(b):
        return ties_between(a[0], b[0])
    if not (is_real(a) and is_real(b) and (_is_float(a) or _is_float(b))):
        return np.intp(0)
    return ties_in(np.float64(a), np.float64(b), np.True_)
