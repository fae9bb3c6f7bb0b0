"""Reading and writing at indices that arrays hold. An index out of range is an error."""

import functools
import math
from typing import Any

import numpy as np

from loopwise.graph.operations.arguments import INT32, axis_of, integers, one_of, within
from loopwise.graph.operations.registry import declare, operation
from loopwise.library.arrays.axes import at
from loopwise.library.intrinsics import Array, is_static, static

MOST_AXES = 32
"""The longest vector that is taken for a shape."""


@operation("Gather", "Tparams Tindices -> Tparams")
@operation("GatherV2", "Tparams Tindices Taxis -> Tparams")
def gather(x: Array, indices: Array, axis: Array = 0, *, batch_dims: int = 0) -> Array:
    axis = axis_of(axis, x.ndim)
    within(indices, x.shape[axis])
    if batch_dims == 0:
        return x[at(axis, indices)]
    shared = batch_dims + indices.ndim if batch_dims < 0 else batch_dims
    batch, picked = indices.shape[:shared], indices.shape[shared:]
    if not 0 <= shared <= min(axis, indices.ndim) or x.shape[:shared] != batch:
        raise ValueError(f"shapes {x.shape} and {indices.shape} lack {shared} shared batch axes")
    outer, inner, count = x.shape[shared:axis], x.shape[axis + 1 :], math.prod(batch)
    blocks = x.reshape((count, math.prod(outer), x.shape[axis], math.prod(inner)))
    taken = blocks[np.arange(count)[:, None], :, indices.reshape((count, math.prod(picked)))]
    return taken.swapaxes(1, 2).reshape((*batch, *outer, *picked, *inner))


def _rows(x: Array, indices: Array, policy: str) -> tuple[Array, Array]:
    """`x` with the axes that `indices` address merged into one, and the positions along it."""
    one_of("bad_indices_policy", policy, "", "DEFAULT", "ERROR")
    depth = static(indices.shape[-1])
    if depth > x.ndim:
        raise IndexError(f"{depth} indices are too many for shape {x.shape}")
    positions = np.zeros(indices.shape[:-1], np.int64)
    for axis in range(depth):
        positions *= x.shape[axis]
        positions += within(indices[..., axis], x.shape[axis])
    return x.reshape((math.prod(x.shape[:depth]), *x.shape[depth:])), positions


@operation("GatherNd", "Tparams Tindices -> Tparams")
def gather_nd(x: Array, indices: Array, *, bad_indices_policy: str = "") -> Array:
    rows, positions = _rows(x, indices, bad_indices_policy)
    return rows[positions]


def scatter(
    combine: Any, x: Array, indices: Array, values: Array, *, bad_indices_policy: str = ""
) -> Array:
    """`combine` is a ufunc, or None to overwrite."""
    rows, positions = _rows(x, indices, bad_indices_policy)
    if values.shape != positions.shape + rows.shape[1:]:
        raise ValueError(
            f"shape {values.shape} does not fit indices {indices.shape} into {x.shape}"
        )
    result = rows.copy()
    if combine is None:
        result[positions] = values
    elif x.dtype.kind == "f" and (combine is np.maximum or combine is np.minimum):
        neutral = -np.inf if combine is np.maximum else np.inf  # A NaN replaces nothing.
        combine.at(result, positions, np.where(np.isnan(values), neutral, values))
    else:
        combine.at(result, positions, values)
    return result.reshape(x.shape)


COMBINE = {"Update": None, "Add": np.add, "Sub": np.subtract, "Max": np.maximum, "Min": np.minimum}
for name, ufunc in COMBINE.items():
    declare(f"TensorScatter{name}", "T Tindices T -> T", functools.partial(scatter, ufunc))


@operation("ScatterNd", "Tindices T Tindices -> T")
def scatter_nd(
    indices: Array, values: Array, shape: Array, *, bad_indices_policy: str = ""
) -> Array:
    zeros = np.zeros(integers(shape), values.dtype)
    return scatter(np.add, zeros, indices, values, bad_indices_policy=bad_indices_policy)


@operation("SparseToDense", "Tindices Tindices T T -> T")
def sparse_to_dense(indices: Array, shape: Array, values: Array, rest: Array) -> Array:
    """The indices need not be in order. Those into a vector may lack their last axis."""
    table = indices if indices.ndim == 2 else indices.reshape((indices.size, 1))
    dense = np.full(integers(shape), rest)
    return scatter(None, dense, table, np.broadcast_to(values, len(table)))


@operation("InvertPermutation", "T -> T", T=INT32)
def invert_permutation(order: Array) -> Array:
    inverse = np.full(len(order), -1, order.dtype)
    inverse[within(order, len(order))] = np.arange(len(order))
    if np.any(inverse < 0):
        raise ValueError("a permutation cannot hold an index twice")
    return inverse


@operation("ReverseSequence", "T Tlen -> T")
def reverse_sequence(x: Array, lengths: Array, *, seq_dim: int, batch_dim: int = 0) -> Array:
    x = np.moveaxis(x, (batch_dim, seq_dim), (0, 1))
    steps, ends = np.arange(x.shape[1]), within(lengths, x.shape[1] + 1).reshape((len(x), 1))
    sources = np.where(steps < ends, ends - 1 - steps, steps)
    return np.moveaxis(x[np.arange(len(x))[:, None], sources], (0, 1), (batch_dim, seq_dim))


# The lengths of these results depend on the data.

declare("Where", "T -> int64", np.argwhere)


@operation("UniqueWithCounts", "T -> y:T idx:out_idx count:out_idx", out_idx=INT32)
def unique_with_counts(x: Array, *, out_idx: Any) -> tuple[Array, Array, Array]:
    """In order of first appearance."""
    _, first, inverse, counts = np.unique(x, True, True, True, equal_nan=False)
    order = np.argsort(first)
    ranks = np.argsort(order)
    return x[first[order]], ranks[inverse].astype(out_idx), counts[order].astype(out_idx)


@operation("Unique", "T -> y:T idx:out_idx", out_idx=INT32)
def unique(x: Array, *, out_idx: Any) -> tuple[Array, ...]:
    return unique_with_counts(x, out_idx=out_idx)[:2]


@operation("ListDiff", "T T -> out:T idx:out_idx", out_idx=INT32)
def difference(x: Array, y: Array, *, out_idx: Any) -> tuple[Array, Array]:
    kept = np.flatnonzero(~np.isin(x, y))
    return x[kept], kept.astype(out_idx)


def _flat_rows(x: Array, indices: Array) -> Array:
    """The part of `x` for each of `indices`, along one axis."""
    if x.shape[: indices.ndim] != indices.shape:
        raise ValueError(f"indices of shape {indices.shape} do not fit data of shape {x.shape}")
    return x.reshape((indices.size, *x.shape[indices.ndim :]))


@operation("DynamicPartition", "T int32 -> num_partitions*T")
def partition(x: Array, parts: Array, *, num_partitions: int) -> list[Array]:
    rows, labels = _flat_rows(x, parts), within(parts, num_partitions).ravel()
    return [rows[labels == k] for k in range(num_partitions)]


def _highest(indices: Array) -> int:
    """A few are taken one by one, so that constants give a constant: shapes are stitched too."""
    if is_static(indices.size) and indices.size <= MOST_AXES:
        return max([-1, *integers(indices)])
    return int(indices.max(initial=-1))


@operation("DynamicStitch ParallelDynamicStitch", "N*int32 N*T -> T")
def stitch(indices: list[Array], data: list[Array]) -> Array:
    rows = np.concatenate([_flat_rows(x, ids) for x, ids in zip(data, indices, strict=True)])
    positions = np.concatenate([ids.ravel() for ids in indices])
    size = max([_highest(ids) for ids in indices]) + 1
    result = np.zeros((size, *rows.shape[1:]), rows.dtype)
    result[within(positions, size)] = rows
    return result
