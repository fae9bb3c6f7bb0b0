"""Reductions and running totals along axes and over segments, and ranking."""

import math
from collections.abc import Callable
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
from loopwise.graph.operations.registry import declare, operation
from loopwise.library.arrays.axes import at, conjugated
from loopwise.library.intrinsics import Array

OVER_AXES = "T Tidx -> T"


def _axes(x: Array, axes: Array) -> Integers:
    return tuple([axis_of(axis, x.ndim) for axis in constants(axes)])


@operation("Sum", OVER_AXES)
def sum_(x: Array, axes: Array, *, keep_dims: bool = False) -> Array:
    return x.sum(_axes(x, axes), x.dtype, keepdims=keep_dims)


@operation("Prod", OVER_AXES)
def product(x: Array, axes: Array, *, keep_dims: bool = False) -> Array:
    return x.prod(_axes(x, axes), x.dtype, keepdims=keep_dims)


@operation("Max", OVER_AXES)
def max_(x: Array, axes: Array, *, keep_dims: bool = False) -> Array:
    return x.max(_axes(x, axes), keepdims=keep_dims, initial=extremes(x.dtype)[0])


@operation("Min", OVER_AXES)
def min_(x: Array, axes: Array, *, keep_dims: bool = False) -> Array:
    return x.min(_axes(x, axes), keepdims=keep_dims, initial=extremes(x.dtype)[1])


@operation("All", "bool Tidx -> bool")
def all_(x: Array, axes: Array, *, keep_dims: bool = False) -> Array:
    return x.all(_axes(x, axes), keepdims=keep_dims)


@operation("Any", "bool Tidx -> bool")
def any_(x: Array, axes: Array, *, keep_dims: bool = False) -> Array:
    return x.any(_axes(x, axes), keepdims=keep_dims)


@operation("Mean", OVER_AXES)
def mean(x: Array, axes: Array, *, keep_dims: bool = False) -> Array:
    """Integers are summed in 64 bits, and their mean is rounded towards zero."""
    over = _axes(x, axes)
    count = math.prod([x.shape[axis] for axis in over])
    if x.dtype.kind in "fc":
        total = x.sum(over, np.result_type(x.dtype, np.float32), keepdims=keep_dims)
        return (total / count).astype(x.dtype)
    total = x.sum(over, keepdims=keep_dims)
    return divide(total, total.dtype.type(max(count, 1))).astype(x.dtype)


@operation("EuclideanNorm", OVER_AXES)
def euclidean_norm(x: Array, axes: Array, *, keep_dims: bool = False) -> Array:
    return np.sqrt(sum_(x * conjugated(x), axes, keep_dims=keep_dims)).astype(x.dtype)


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


declare("Cumsum", OVER_AXES, _running(lambda x, axis: np.cumsum(x, axis, x.dtype), 0))
declare("Cumprod", OVER_AXES, _running(lambda x, axis: np.cumprod(x, axis, x.dtype), 1))
declare(
    "CumulativeLogsumexp",
    OVER_AXES,
    _running(lambda x, axis: np.logaddexp.accumulate(x, axis), -np.inf),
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


def _declare_segments(name: str, combine: np.ufunc) -> None:
    @operation(f"UnsortedSegment{name}", "T Tindices Tnumsegments -> T")
    def in_any_order(x: Array, ids: Array, count: Array) -> Array:
        return _by_segment(combine, x, ids, count)

    @operation(f"Segment{name}", "T Tindices -> T")
    def in_order(x: Array, ids: Array) -> Array:
        sizes = _segment_sizes(x, ids)
        empty = int(combine is np.multiply)
        return np.where(sizes > 0, _by_segment(combine, x, ids, len(sizes)), empty)


_declare_segments("Sum", np.add)
_declare_segments("Prod", np.multiply)
_declare_segments("Max", np.maximum)
_declare_segments("Min", np.minimum)


@operation("SegmentMean", "T Tindices -> T")
def segment_mean(x: Array, ids: Array) -> Array:
    sizes = _segment_sizes(x, ids)
    return divide(_by_segment(np.add, x, ids, len(sizes)), np.maximum(sizes, 1).astype(x.dtype))


def _declare_selected_segments(name: str, power: float) -> None:
    """Sums over some rows of a table, divided by a power of their number."""

    @operation(f"SparseSegment{name}", "T Tidx Tsegmentids -> T")
    def of_rows(x: Array, rows: Array, ids: Array) -> Array:
        sizes = _segment_sizes(x, ids)
        sums = _by_segment(np.add, x[within(rows, len(x))], ids, len(sizes))
        return sums / (np.maximum(sizes, 1) ** power).astype(x.dtype)


_declare_selected_segments("Sum", 0.0)
_declare_selected_segments("Mean", 1.0)
_declare_selected_segments("SqrtN", 0.5)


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


def _bound(side: Any) -> Callable[..., Array]:
    def bound(rows: Array, values: Array, *, out_type: Any) -> Array:
        result = np.zeros(values.shape, out_type)
        for k in range(max(len(rows), len(values))):
            result[k] = np.searchsorted(rows[k], values[k], side)
        return result

    return bound


declare("LowerBound", "T T -> out_type", _bound("left"), out_type=INT32)
declare("UpperBound", "T T -> out_type", _bound("right"), out_type=INT32)


@operation("Bucketize", "T -> int32")
def bucketize(x: Array, *, boundaries: tuple[float, ...]) -> Array:
    return np.searchsorted(np.array(boundaries, np.float32), x, "right").astype(np.int32)
