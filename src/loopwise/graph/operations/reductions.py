"""Reductions and running totals along axes and over segments, and ranking."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from loopwise.graph.operations.arguments import (
    INT32,
    INT64,
    Integers,
    axis_of,
    constants,
    extremes,
    within,
)
from loopwise.graph.operations.elementwise import divide
from loopwise.graph.operations.registry import declare, declare_all, operation
from loopwise.library.arrays.axes import at, conjugated
from loopwise.library.intrinsics import Array

OVER_AXES = "T Tidx -> T"


def _reduction(reduce: Callable[[Array, Integers, bool], Array]) -> Callable[..., Array]:
    def reduction(x: Array, axes: Array, *, keep_dims: bool = False) -> Array:
        return reduce(x, tuple([axis_of(axis, x.ndim) for axis in constants(axes)]), keep_dims)

    return reduction


def _mean(x: Array, axes: Integers, keep: bool) -> Array:
    """Integers are summed in 64 bits, and their mean is rounded towards zero."""
    count = math.prod([x.shape[axis] for axis in axes])
    if x.dtype.kind in "fc":
        total = x.sum(axes, np.result_type(x.dtype, np.float32), keepdims=keep)
        return (total / count).astype(x.dtype)
    total = x.sum(axes, keepdims=keep)
    return divide(total, total.dtype.type(max(count, 1))).astype(x.dtype)


def _norm(x: Array, axes: Integers, keep: bool) -> Array:
    return np.sqrt((x * conjugated(x)).sum(axes, x.dtype, keepdims=keep)).astype(x.dtype)


declare_all(
    OVER_AXES,
    Sum=_reduction(lambda x, axes, keep: x.sum(axes, x.dtype, keepdims=keep)),
    Mean=_reduction(_mean),
    EuclideanNorm=_reduction(_norm),
    Prod=_reduction(lambda x, axes, keep: x.prod(axes, x.dtype, keepdims=keep)),
    Max=_reduction(lambda x, axes, keep: x.max(axes, keepdims=keep, initial=extremes(x.dtype)[0])),
    Min=_reduction(lambda x, axes, keep: x.min(axes, keepdims=keep, initial=extremes(x.dtype)[1])),
)
declare("All", "bool Tidx -> bool", _reduction(lambda x, axes, keep: x.all(axes, keepdims=keep)))
declare("Any", "bool Tidx -> bool", _reduction(lambda x, axes, keep: x.any(axes, keepdims=keep)))


@operation("ArgMax", "T Tidx -> output_type", output_type=INT64)
def argmax(x: Array, axis: Array, *, output_type: Any) -> Array:
    return x.argmax(axis_of(axis, x.ndim)).astype(output_type)


@operation("ArgMin", "T Tidx -> output_type", output_type=INT64)
def argmin(x: Array, axis: Array, *, output_type: Any) -> Array:
    return x.argmin(axis_of(axis, x.ndim)).astype(output_type)


def _running(accumulate: Callable[[Array, int], Array], identity: float) -> Callable[..., Array]:
    def running(x: Array, axis: Array, *, exclusive: bool = False, reverse: bool = False) -> Array:
        axis = axis_of(axis, x.ndim)
        totals = accumulate(np.flip(x, axis) if reverse else x, axis)
        if exclusive:
            shifted = np.full_like(totals, identity)
            shifted[at(axis, slice(1, None))] = totals[at(axis, slice(-1))]
            totals = shifted
        return np.flip(totals, axis) if reverse else totals

    return running


declare_all(
    OVER_AXES,
    Cumsum=_running(lambda x, axis: np.cumsum(x, axis, x.dtype), 0),
    Cumprod=_running(lambda x, axis: np.cumprod(x, axis, x.dtype), 1),
    CumulativeLogsumexp=_running(lambda x, axis: np.logaddexp.accumulate(x, axis), -np.inf),
)

# Segments


def _identity(combine: np.ufunc, dtype: np.dtype[Any]) -> Any:
    """What an empty segment gives: for the maximum and the minimum, a finite number."""
    if combine is np.add or combine is np.multiply:
        return int(combine is np.multiply)
    limits: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return limits.min if combine is np.maximum else limits.max


def _by_segment(combine: np.ufunc, x: Array, ids: Array, count: Array) -> Array:
    """Rows with a negative id go to a spare segment, which is dropped."""
    if x.shape[: ids.ndim] != ids.shape:
        raise ValueError(f"segment ids of shape {ids.shape} do not fit data of shape {x.shape}")
    if count < 0:
        raise ValueError(f"there cannot be {count} segments")
    rows = within(np.maximum(ids, -1) + 1, int(count) + 1)
    result = np.full((int(count) + 1, *x.shape[ids.ndim :]), _identity(combine, x.dtype), x.dtype)
    combine.at(result, rows, x)
    return result[1:]


def _segment_sizes(x: Array, ids: Array) -> Array:
    """How many rows each segment has, shaped to broadcast with `x`."""
    if np.any(ids[1:] < ids[:-1]) or np.any(ids < 0):
        raise ValueError("segment ids must be in order, and not negative")
    return np.bincount(ids).reshape((-1,) + (1,) * (x.ndim - 1))


def _in_order(combine: np.ufunc, x: Array, ids: Array) -> Array:
    sizes = _segment_sizes(x, ids)
    empty = int(combine is np.multiply)
    return np.where(sizes > 0, _by_segment(combine, x, ids, len(sizes)), empty)


for name, ufunc in {
    "Sum": np.add,
    "Prod": np.multiply,
    "Max": np.maximum,
    "Min": np.minimum,
}.items():
    declare(f"UnsortedSegment{name}", "T Tindices Tnumsegments -> T", partial(_by_segment, ufunc))
    declare(f"Segment{name}", "T Tindices -> T", partial(_in_order, ufunc))


@operation("SegmentMean", "T Tindices -> T")
def segment_mean(x: Array, ids: Array) -> Array:
    sizes = _segment_sizes(x, ids)
    return divide(_by_segment(np.add, x, ids, len(sizes)), np.maximum(sizes, 1).astype(x.dtype))


def _of_rows(power: float, x: Array, rows: Array, ids: Array) -> Array:
    """Sums over some rows of a table, divided by a power of their number."""
    sizes = _segment_sizes(x, ids)
    sums = _by_segment(np.add, x[within(rows, len(x))], ids, len(sizes))
    return sums / (np.maximum(sizes, 1) ** power).astype(x.dtype)


for name, power in {"Sum": 0.0, "Mean": 1.0, "SqrtN": 0.5}.items():
    declare(f"SparseSegment{name}", "T Tidx Tsegmentids -> T", partial(_of_rows, power))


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


# Ranking


@operation("TopKV2", "T Tk -> values:T indices:index_type", index_type=INT32)
def top_k(x: Array, k: Array, *, index_type: Any) -> tuple[Array, Array]:
    """Always in order, and of equal elements the first comes first."""
    size = x.shape[-1]
    if not 0 <= int(k) <= size:
        raise ValueError(f"cannot take the top {k} of {size} elements")
    descending = size - 1 - np.argsort(x[..., ::-1], -1, kind="stable")[..., ::-1]
    indices = descending[..., : int(k)]
    return np.take_along_axis(x, indices, -1), indices.astype(index_type)


@operation("NthElement", "T int32 -> T")
def nth_element(x: Array, n: Array, *, reverse: bool = False) -> Array:
    position = int(within(n, x.shape[-1]))
    return np.sort(x)[..., -1 - position if reverse else position]


@operation("InTopKV2", "float32 T T -> bool")
def in_top_k(scores: Array, targets: Array, k: Array) -> Array:
    valid = (targets >= 0) & (targets < scores.shape[1]) & np.isfinite(scores).all(1)
    chosen = np.take_along_axis(scores, np.where(valid, targets, 0)[:, None], 1)
    return valid & ((scores > chosen).sum(1) < k)


def _bound(side: Any, rows: Array, values: Array, *, out_type: Any) -> Array:
    result = np.zeros(values.shape, out_type)
    for k in range(max(len(rows), len(values))):
        result[k] = np.searchsorted(rows[k], values[k], side)
    return result


declare("LowerBound", "T T -> out_type", partial(_bound, "left"), out_type=INT32)
declare("UpperBound", "T T -> out_type", partial(_bound, "right"), out_type=INT32)


@operation("Bucketize", "T -> int32")
def bucketize(x: Array, *, boundaries: tuple[float, ...]) -> Array:
    return np.searchsorted(np.array(boundaries, np.float32), x, "right").astype(np.int32)
