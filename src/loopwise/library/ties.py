"""Slopes where numbers tie. Equals share theirs, which is what central differences give."""

from typing import Any

import numpy as np

from loopwise.library.intrinsics import Array, derivative_order, is_real, with_slopes_of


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
