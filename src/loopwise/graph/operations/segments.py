"""Reductions over the rows that share a segment's id, and counting."""

from functools import partial
from typing import Any

import numpy as np

from loopwise.graph.operations.arguments import extremes, finite_extremes, within
from loopwise.graph.operations.elementwise import divide
from loopwise.graph.operations.registry import declare, operation
from loopwise.library.intrinsics import Array, static

COMBINE = {"Sum": np.add, "Prod": np.multiply, "Max": np.maximum, "Min": np.minimum}


def _identity(combine: np.ufunc, dtype: np.dtype[Any], is_finite: bool) -> Any:
    if combine is np.add or combine is np.multiply:
        return int(combine is np.multiply)
    return (finite_extremes if is_finite else extremes)(dtype)[combine is np.minimum]


def _by_segment(
    combine: np.ufunc, x: Array, ids: Array, count: Array, starts_finite: bool = True
) -> Array:
    """Rows with a negative id go to a spare segment, which is dropped."""
    if x.shape[: ids.ndim] != ids.shape:
        raise ValueError(f"segment ids of shape {ids.shape} do not fit data of shape {x.shape}")
    if count < 0:
        raise ValueError(f"there cannot be {count} segments")
    rows = within(np.maximum(ids, -1) + 1, int(count) + 1)
    start = _identity(combine, x.dtype, starts_finite)
    result = np.full((int(count) + 1, *x.shape[ids.ndim :]), start, x.dtype)
    combine.at(result, rows, x)
    return result[1:]


def _count_in_order(ids: Array) -> int:
    """How many segments there are, up to the last that has a row."""
    if np.any(ids[1:] < ids[:-1]) or np.any(ids < 0):
        raise ValueError("segment ids must be in order, and not negative")
    return int(ids.max(initial=-1)) + 1


def _sizes(x: Array, ids: Array, count: int) -> Array:
    """How many rows each segment has, shaped to broadcast with `x`."""
    sizes = _by_segment(np.add, np.ones(ids.shape, np.int64), ids, count)
    return sizes.reshape(sizes.shape + (1,) * (x.ndim - 1))


def _in_order(combine: np.ufunc, x: Array, ids: Array) -> Array:
    count, empty = _count_in_order(ids), int(combine is np.multiply)
    return np.where(_sizes(x, ids, count) > 0, _by_segment(combine, x, ids, count, False), empty)


for name, ufunc in COMBINE.items():
    declare(f"UnsortedSegment{name}", "T Tindices Tnumsegments -> T", partial(_by_segment, ufunc))
    declare(f"Segment{name}", "T Tindices -> T", partial(_in_order, ufunc))


@operation("SegmentMean", "T Tindices -> T")
def segment_mean(x: Array, ids: Array) -> Array:
    count = _count_in_order(ids)
    sizes = np.maximum(_sizes(x, ids, count), 1).astype(x.dtype)
    return divide(_by_segment(np.add, x, ids, count), sizes)


# Sums over some rows of a table, each divided by a power of the number of its terms


def _weighted(power: float, sums: Array, ids: Array) -> Array:
    if static(power) == 0:
        return sums
    return sums / (np.maximum(_sizes(sums, ids, len(sums)), 1) ** power).astype(sums.dtype)


def _of_rows(power: float, x: Array, rows: Array, ids: Array, count: Array = None) -> Array:
    needed = _count_in_order(ids)
    sums = _by_segment(np.add, x[within(rows, len(x))], ids, needed if count is None else count)
    return _weighted(power, sums, ids)


def _to_rows(power: float, dy: Array, rows: Array, ids: Array, count: Array) -> Array:
    """The transpose of `_of_rows`, for a table of `count` rows."""
    shares = _weighted(power, dy, within(ids, len(dy)))[ids]
    return _by_segment(np.add, shares, within(rows, int(count)), count)


for name, power in {"Sum": 0.0, "Mean": 1.0, "SqrtN": 0.5}.items():
    op, inputs, forward = f"SparseSegment{name}", "T Tidx Tsegmentids", partial(_of_rows, power)
    declare(op, f"{inputs} -> T", forward)
    declare(f"{op}WithNumSegments", f"{inputs} Tnumsegments -> T", forward)
    declare(f"{op}Grad", f"{inputs} int32 -> T", partial(_to_rows, power))

# Counting


@operation("Bincount", "int32 int32 T -> T")
def bincount(x: Array, size: Array, weights: Array) -> Array:
    if np.any(x < 0):
        raise ValueError("cannot count negative numbers")
    terms = weights if weights.size else np.ones(x.shape, weights.dtype)
    return _by_segment(np.add, terms, np.where(x < size, x, -1), size)


@operation("DenseBincount", "Tidx Tidx T -> T")
def bincount_by_row(x: Array, size: Array, weights: Array, *, binary_output: bool = False) -> Array:
    rows = np.atleast_2d(x)
    terms = weights if weights.size and not binary_output else np.ones(x.shape, weights.dtype)
    counts = np.zeros((len(rows), int(size)), weights.dtype)
    for k in range(len(rows)):
        counts[k] = bincount(rows[k], size, terms.reshape(rows.shape)[k])
    counts = counts if x.ndim == 2 else counts[0]
    return np.minimum(counts, 1) if binary_output else counts
