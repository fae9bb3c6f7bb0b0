"""Cutting arrays into slices, and joining them."""

from typing import Any

import numpy as np

from loopwise.graph.operations.arguments import INT32, axis_of, integers
from loopwise.graph.operations.registry import declare, operation
from loopwise.library.arrays.axes import at
from loopwise.library.intrinsics import Array


@operation("Pack", "N*T -> T")
def pack(parts: list[Array], *, axis: int = 0) -> Array:
    is_quick = axis == 0 and parts[0].dtype.kind != "O"
    return np.array(parts) if is_quick else np.stack(parts, axis)


@operation("Unpack", "T -> num*T")
def unpack(x: Array, *, num: int, axis: int = 0) -> list[Array]:
    axis = axis_of(axis, x.ndim)
    if x.shape[axis] != num:
        raise ValueError(f"axis {axis} of shape {x.shape} does not have {num} elements")
    return [x[at(axis, k)] for k in range(num)]


@operation("ConcatV2", "N*T Tidx -> T")
def concatenate(parts: list[Array], axis: Array) -> Array:
    return np.concatenate(parts, axis_of(axis, parts[0].ndim))


declare("Concat", "int32 N*T -> T", lambda axis, parts: concatenate(parts, axis))


@operation("ConcatOffset", "int32 N*shape_type -> N*shape_type", shape_type=INT32)
def concatenation_offsets(axis: Array, shapes: list[Array]) -> list[Array]:
    """Where arrays of these shapes start in their concatenation."""
    rank = len(shapes[0])
    is_joined = np.arange(rank) == axis_of(axis, rank)
    offsets = [np.zeros(rank, shapes[0].dtype)]
    for shape in shapes[:-1]:
        offsets.append(offsets[-1] + shape * is_joined)
    return offsets


def pieces(x: Array, sizes: list[int], axis: int) -> list[Array]:
    if sum(sizes) != x.shape[axis] or any(size < 0 for size in sizes):
        raise ValueError(f"axis {axis} of shape {x.shape} does not split into sizes {sizes}")
    parts, start = [], 0
    for size in sizes:
        parts.append(x[at(axis, slice(start, start + size))])
        start += size
    return parts


@operation("Split", "int32 T -> num_split*T")
def split(axis: Array, x: Array, *, num_split: int) -> list[Array]:
    axis = axis_of(axis, x.ndim)
    return pieces(x, [x.shape[axis] // num_split] * num_split, axis)


@operation("SplitV", "T Tlen int32 -> num_split*T")
def split_by_sizes(x: Array, sizes: Array, axis: Array, *, num_split: int) -> list[Array]:
    """One size may be -1, for what is left."""
    axis, given = axis_of(axis, x.ndim), integers(sizes.reshape(num_split))
    left = x.shape[axis] - sum(given) - 1
    return pieces(x, [left if size == -1 else size for size in given], axis)


@operation("Slice", "T Index Index -> T")
def slice_(x: Array, begin: Array, size: Array) -> Array:
    """A size of -1 reaches the end."""
    key, shape = [], []
    for length, start, given in zip(x.shape, integers(begin), integers(size), strict=True):
        count = length - start if given == -1 else given
        if start < 0 or count < 0 or start + count > length:
            raise IndexError(f"a slice of size {size} at {begin} does not fit in shape {x.shape}")
        key.append(slice(start, start + count))
        shape.append(count)
    # The slices alone would hide from a compilation that the shape does not depend on `begin`.
    return x[tuple(key)].reshape(shape)


def _subscript(begin: Array, end: Array, strides: Array, masks: dict[str, int]) -> tuple[Any, ...]:
    """The Python subscript that these encode. Bit k of a mask is about entry k."""
    key: list[Any] = []
    entries = zip(integers(begin), integers(end), integers(strides), strict=True)
    for k, (start, stop, step) in enumerate(entries):
        bit = 1 << k
        if masks["ellipsis_mask"] & bit:
            key.append(...)
        elif masks["new_axis_mask"] & bit:
            key.append(None)
        elif masks["shrink_axis_mask"] & bit:
            key.append(start)
        else:
            first = None if masks["begin_mask"] & bit else start
            key.append(slice(first, None if masks["end_mask"] & bit else stop, step))
    return tuple(key)


MASKS: dict[str, Any] = dict.fromkeys(
    ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"), 0
)


@operation("StridedSlice", "T Index Index Index -> T", **MASKS)
def strided_slice(x: Array, begin: Array, end: Array, strides: Array, **masks: int) -> Array:
    return x[_subscript(begin, end, strides, masks)]


@operation("TensorStridedSliceUpdate", "T Index Index Index T -> T", **MASKS)
def strided_update(
    x: Array, begin: Array, end: Array, strides: Array, value: Array, **masks: int
) -> Array:
    result = np.array(x)
    result[_subscript(begin, end, strides, masks)] = value
    return result


@operation("StridedSliceGrad", "Index Index Index Index T -> T", **MASKS)
def strided_slice_gradient(
    shape: Array, begin: Array, end: Array, strides: Array, dy: Array, **masks: int
) -> Array:
    result = np.zeros(integers(shape), dy.dtype)
    result[_subscript(begin, end, strides, masks)] = dy
    return result
