"""Asking for shapes, making arrays, and rearranging whole arrays."""

import math
from typing import Any

import numpy as np

from loopwise.graph.operations.arguments import (
    INT32,
    Integers,
    axis_of,
    broadcastable,
    channel_axis,
    constants,
    integers,
    one_of,
    pairs,
)
from loopwise.graph.operations.registry import declare, operation
from loopwise.library.arrays.axes import at, conjugated
from loopwise.library.intrinsics import Array, folded, is_static


@operation("Shape", "T -> out_type", out_type=INT32)
def shape_of(x: Array, *, out_type: Any) -> Array:
    return np.array(np.shape(x), out_type)


@operation("ShapeN", "N*T -> N*out_type", out_type=INT32)
def shapes_of(xs: list[Array], *, out_type: Any) -> list[Array]:
    return [shape_of(x, out_type=out_type) for x in xs]


declare("Size", "T -> out_type", lambda x, *, out_type: out_type.type(np.size(x)), out_type=INT32)
declare("Rank", "T -> int32", lambda x: np.int32(np.ndim(x)))


def _aligned(a: Integers, b: Integers) -> tuple[Integers, Integers]:
    """Two shapes that broadcast together, at one rank."""
    if not broadcastable(a, b):
        raise ValueError(f"shapes {a} and {b} do not broadcast together")
    return (1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b


@operation("BroadcastArgs", "T T -> T", T=INT32)
def broadcast_shapes(a: Array, b: Array) -> Array:
    first, second = _aligned(integers(a), integers(b))
    return np.array([y if x == 1 else x for x, y in zip(first, second, strict=True)], a.dtype)


@operation("BroadcastGradientArgs", "T T -> r0:T r1:T", T=INT32)
def broadcast_axes(a: Array, b: Array) -> tuple[Array, ...]:
    """For each of two shapes, the axes over which to sum a cotangent of their broadcast."""
    first, second = constants(a), constants(b)
    return tuple(
        np.array([k for k, size in enumerate(shape) if size == 1 and first != second], a.dtype)
        for shape in _aligned(first, second)
    )


# Making arrays

declare("Fill", "index_type T -> T", lambda shape, x: np.full(integers(shape), x.reshape(())))
declare("Empty", "int32 -> dtype", lambda shape, *, dtype: np.zeros(integers(shape), dtype))
declare("OnesLike", "T -> T", lambda x: np.ones(x.shape, x.dtype))


@operation("ZerosLike", "T -> T")
def zeros_like(x: Array) -> Array:
    return x.zeros_like() if hasattr(x, "zeros_like") else np.zeros(x.shape, x.dtype)


@operation("Range", "Tidx Tidx Tidx -> Tidx", Tidx=INT32)
def range_(start: Array, limit: Array, delta: Array) -> Array:
    if delta == 0 or (start > limit if delta > 0 else start < limit):
        raise ValueError(f"steps of {delta} do not lead from {start} to {limit}")
    if start.dtype.kind != "f":
        return np.arange(int(start), int(limit), int(delta), dtype=start.dtype)
    return start + np.arange(math.ceil((limit - start) / delta)).astype(start.dtype) * delta


@operation("LinSpace", "T T Tidx -> T")
def linspace(start: Array, stop: Array, count: Array) -> Array:
    if count < 1:
        raise ValueError(f"cannot space {count} points")
    return np.linspace(start, stop, int(count)).astype(start.dtype)


@operation("OneHot", "TI int32 T T -> T")
def one_hot(indices: Array, depth: Array, on: Array, off: Array, *, axis: int = -1) -> Array:
    if depth < 0:
        raise ValueError(f"the depth {depth} is negative")
    is_on: Array = indices[..., None] == np.arange(int(depth))
    return np.where(np.moveaxis(is_on, -1, axis), on, off)


# Rearranging


@operation("Reshape", "T Tshape -> T")
def reshape(x: Array, shape: Array) -> Array:
    return x.reshape(folded(_new_shape, x.shape, integers(shape)))


def _new_shape(old: Integers, sizes: Integers) -> Integers:
    """Where there are lengths of 0 as well as a -1, the other lengths decide what it is."""
    if any(size < -1 for size in sizes):
        raise ValueError(f"shape {sizes} has a negative length")
    if all(map(is_static, old)) and 0 in old:
        before, after = (math.prod([max(n, 1) for n in part]) for part in (old, sizes))
        missing = before // after if 0 in sizes else 0
        sizes = tuple([missing if size == -1 else size for size in sizes])
    return sizes


declare("Squeeze", "T -> T", lambda x, *, squeeze_dims=(): x.squeeze(tuple(squeeze_dims) or None))
declare("ExpandDims", "T Tdim -> T", lambda x, axis: x[at(axis_of(axis, x.ndim + 1), None)])
declare("BroadcastTo", "T Tidx -> T", lambda x, shape: np.broadcast_to(x, integers(shape)))
declare("Transpose", "T Tperm -> T", lambda x, p: x.transpose(constants(p)))
declare("ConjugateTranspose", "T Tperm -> T", lambda x, p: conjugated(x.transpose(constants(p))))
declare("ReverseV2", "T Tidx -> T", lambda x, axes: np.flip(x, constants(axes)))


@operation("Reverse", "T bool -> T")
def reverse_flagged(x: Array, flags: Array) -> Array:
    return np.flip(x, tuple(axis for axis, flag in enumerate(constants(flags)) if flag))


@operation("Roll", "T Tshift Taxis -> T")
def roll(x: Array, shifts: Array, axes: Array) -> Array:
    for shift, axis in zip(integers(shifts), constants(axes), strict=True):
        x = np.roll(x, shift, axis)
    return x


@operation("Tile", "T Tmultiples -> T")
def tile(x: Array, multiples: Array) -> Array:
    if multiples.shape != (x.ndim,):
        raise ValueError(f"cannot tile {x.ndim} axes by {multiples}")
    return np.tile(x, integers(multiples))


@operation("Pad", "T Tpaddings -> T")
@operation("PadV2", "T Tpaddings T -> T")
def pad(x: Array, paddings: Array, value: Array = 0) -> Array:
    return padded(x, pairs(paddings, x.ndim), value)


def padded(x: Array, amounts: list[tuple[int, int]], value: Array) -> Array:
    axes = list(zip(x.shape, amounts, strict=True))
    result = np.full([before + size + after for size, (before, after) in axes], value, x.dtype)
    result[tuple(slice(before, before + size) for size, (before, _) in axes)] = x
    return result


@operation("MirrorPad", "T Tpaddings -> T")
def mirror_pad(x: Array, paddings: Array, *, mode: str) -> Array:
    one_of("mode", mode, "REFLECT", "SYMMETRIC")
    edge = int(mode == "REFLECT")
    for axis, (before, after) in enumerate(pairs(paddings, x.ndim)):
        size = x.shape[axis]
        if max(before, after) > max(size - edge, 0):
            raise ValueError(f"an axis of length {size} is too short to mirror by {paddings}")
        left = x[at(axis, slice(edge, edge + before))]
        right = x[at(axis, slice(size - edge - after, size - edge))]
        x = np.concatenate([np.flip(left, axis), x, np.flip(right, axis)], axis)
    return x


@operation("MirrorPadGrad", "T Tpaddings -> T")
def mirror_pad_gradient(dy: Array, paddings: Array, *, mode: str) -> Array:
    for axis, amounts in enumerate(pairs(paddings, dy.ndim)):
        rows = np.moveaxis(dy, axis, 0)
        size = len(rows) - sum(amounts)
        total = np.zeros((size, *rows.shape[1:]), dy.dtype)
        np.add.at(total, mirror_pad(np.arange(size), np.array([amounts]), mode=mode), rows)
        dy = np.moveaxis(total, 0, axis)
    return dy


# Moving blocks of space into the batch or the channels


@operation("SpaceToBatchND", "T Tblock_shape Tpaddings -> T")
def space_to_batch(x: Array, block_shape: Array, paddings: Array) -> Array:
    blocks, n = constants(block_shape), len(block_shape)
    rest = x.shape[n + 1 :]
    x = padded(x, [(0, 0), *pairs(paddings, n), *[(0, 0)] * len(rest)], 0)
    counts = [x.shape[k + 1] // blocks[k] for k in range(n)]
    split = [size for pair in zip(counts, blocks, strict=True) for size in pair]
    x = x.reshape((len(x), *split, *rest))
    moved = np.moveaxis(x, tuple(range(2, 2 * n + 1, 2)), tuple(range(n)))
    return moved.reshape((len(x) * math.prod(blocks), *counts, *rest))


@operation("BatchToSpaceND", "T Tblock_shape Tcrops -> T")
def batch_to_space(x: Array, block_shape: Array, crops: Array) -> Array:
    blocks, n = constants(block_shape), len(block_shape)
    batch, rest = len(x) // math.prod(blocks), x.shape[n + 1 :]
    sizes = [x.shape[k + 1] * blocks[k] for k in range(n)]
    x = x.reshape((*blocks, batch, *x.shape[1:]))
    moved = np.moveaxis(x, tuple(range(n)), tuple(range(2, 2 * n + 1, 2)))
    x = moved.reshape((batch, *sizes, *rest))
    for k, (before, after) in enumerate(pairs(crops, n)):
        if before + after > sizes[k]:
            raise ValueError(f"an axis of length {sizes[k]} is too short to crop by {crops}")
        x = x[at(k + 1, slice(before, sizes[k] - after))]
    return x


@operation("SpaceToDepth", "T -> T")
def space_to_depth(x: Array, *, block_size: int, data_format: str = "NHWC") -> Array:
    axis, b = channel_axis(x, data_format), block_size
    x = np.moveaxis(x, axis, -1)
    n, height, width, depth = x.shape
    x = x.reshape((n, height // b, b, width // b, b, depth)).swapaxes(2, 3)
    return np.moveaxis(x.reshape((n, height // b, width // b, depth * b * b)), -1, axis)


@operation("DepthToSpace", "T -> T")
def depth_to_space(x: Array, *, block_size: int, data_format: str = "NHWC") -> Array:
    axis, b = channel_axis(x, data_format), block_size
    x = np.moveaxis(x, axis, -1)
    n, height, width, depth = x.shape
    x = x.reshape((n, height, width, b, b, depth // (b * b))).swapaxes(2, 3)
    return np.moveaxis(x.reshape((n, height * b, width * b, depth // (b * b))), -1, axis)
