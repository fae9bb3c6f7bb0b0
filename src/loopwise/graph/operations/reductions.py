"""Reductions and running totals along axes, and ranking."""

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
    finite_extremes,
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


def _comparable(x: Array, side: int) -> Array:
    """A search starts from the least or the greatest finite number, and passes over NaNs."""
    if x.dtype.kind != "f":
        return x
    start = finite_extremes(x.dtype)[side]
    return np.where(x < start if side else x > start, x, start)


@operation("ArgMax", "T Tidx -> output_type", output_type=INT64)
def argmax(x: Array, axis: Array, *, output_type: Any) -> Array:
    return _comparable(x, 0).argmax(axis_of(axis, x.ndim)).astype(output_type)


@operation("ArgMin", "T Tidx -> output_type", output_type=INT64)
def argmin(x: Array, axis: Array, *, output_type: Any) -> Array:
    return _comparable(x, 1).argmin(axis_of(axis, x.ndim)).astype(output_type)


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


@operation("TopK", "T -> values:T indices:int32")
def top_k_by_attribute(x: Array, *, k: int) -> tuple[Array, Array]:
    return top_k(x, k, index_type=INT32)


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
    if len(rows) != len(values):
        raise ValueError(f"cannot search {len(rows)} rows for {len(values)} rows of values")
    result = np.zeros(values.shape, out_type)
    for k in range(len(rows)):
        result[k] = np.searchsorted(rows[k], values[k], side)
    return result


declare("LowerBound", "T T -> out_type", partial(_bound, "left"), out_type=INT32)
declare("UpperBound", "T T -> out_type", partial(_bound, "right"), out_type=INT32)


@operation("Bucketize", "T -> int32")
def bucketize(x: Array, *, boundaries: tuple[float, ...]) -> Array:
    return np.searchsorted(np.array(boundaries, np.float32), x, "right").astype(np.int32)
