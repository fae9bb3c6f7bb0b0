"""Joining, splitting, repeating and padding.

Joins reduce to `np.concatenate` and splits to slices. The rest compute, for each position along an
axis of the result, the position to read from; with constant arguments that table is a constant.
Large arrays are copied in slices instead.
"""

import math
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.arrays.axes import (
    as_tuple,
    at,
    checked_shape,
    flat,
    is_long,
    is_short,
    one_axis,
    replaced,
    with_axis,
    with_some_axis,
)
from loopwise.library.arrays.operands import as_integers, deliver
from loopwise.library.arrays.shapes import with_rank
from loopwise.library.intrinsics import (
    Array,
    Axes,
    DType,
    Shape,
    in_one_dtype,
    is_static,
    refuse_unless,
    static,
)
from loopwise.library.registry import implements, require_defaults

MOST_COPIES = 16
"""`tile` copies a large array in slices up to this many times, since each slice costs code."""
MOST_INTERLEAVED = 4
"""`repeat` stores each copy of a large array in turn, up to this many, and otherwise gathers."""


def concatenated(arrays: Any, axis: int | None, dtype: DType) -> Array:
    """`np.concatenate`, for a list whose length is known only at run time."""
    if len(arrays) == 0:
        raise ValueError("need at least one array to concatenate")
    first = np.ravel(arrays[0]) if axis is None else np.asarray(arrays[0])
    if first.ndim == 0:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    along, total = one_axis(axis or 0, first.ndim), 0
    for a in arrays:
        total += np.size(a) if axis is None else np.shape(a)[along]
    before, after = first.shape[:along], first.shape[along + 1 :]
    result, start = np.empty((*before, total, *after), first.dtype), 0
    for a in arrays:
        part = np.ravel(a) if axis is None else np.asarray(a)
        refuse_unless(
            part.dtype == first.dtype,
            "The arrays in a list that grows can be joined only if they have one dtype.",
            "Convert each as it is appended.",
        )
        if part.shape[:along] != before or part.shape[along + 1 :] != after:
            raise ValueError(
                "all the input array dimensions except for the concatenation axis must match "
                "exactly"
            )
        result[at(along, slice(start, start + part.shape[along]))] = part
        start += part.shape[along]
    return result if dtype is None else np.concatenate([result], dtype=dtype)


@implements("numpy.stack")
def stack(arrays: Any, axis: int = 0, out: Array = None, *, dtype: DType = None) -> Array:
    arrays = tuple([np.asarray(a) for a in in_one_dtype(arrays)])
    if len(arrays) == 0:
        raise ValueError("need at least one array to stack")
    for a in arrays[1:]:
        if a.shape != arrays[0].shape:
            raise ValueError("all input arrays must have the same shape")
    axis = one_axis(axis, arrays[0].ndim + 1)
    dtype = dtype if out is None else out.dtype
    return deliver(np.concatenate([a[at(axis, None)] for a in arrays], axis, dtype=dtype), out)


@implements("numpy.vstack")
def vstack(tup: Any, *, dtype: DType = None) -> Array:
    return np.concatenate([with_rank(a, 2) for a in in_one_dtype(tup)], dtype=dtype)


@implements("numpy.hstack")
def hstack(tup: Any, *, dtype: DType = None) -> Array:
    arrays = [with_rank(a, 1) for a in in_one_dtype(tup)]
    return np.concatenate(arrays, 0 if arrays[0].ndim == 1 else 1, dtype=dtype)


@implements("numpy.dstack")
def dstack(tup: Any) -> Array:
    return np.concatenate([np.atleast_3d(a) for a in in_one_dtype(tup)], 2)


@implements("numpy.column_stack")
def column_stack(tup: Any) -> Array:
    arrays = [with_rank(a, 1) for a in in_one_dtype(tup)]
    return np.concatenate([a[:, None] if a.ndim == 1 else a for a in arrays], 1)


@implements("numpy.block")
def block(arrays: Any) -> Array:
    def depth(nest: Any) -> int:
        if isinstance(nest, list) and len(nest) == 0:
            raise ValueError("A list of blocks cannot be empty")
        return 1 + depth(nest[0]) if isinstance(nest, list) else 0

    def leaves(nest: Any) -> list[Array]:
        return [x for item in nest for x in leaves(item)] if isinstance(nest, list) else [nest]

    def join(nest: Any, level: int) -> Array:
        if isinstance(nest, tuple):
            raise TypeError("Only lists can be used to arrange blocks")
        if depth(nest) != level:
            raise ValueError("List depths are mismatched.")
        if level == 0:
            return with_rank(blocks.pop(0), ndim)
        return np.concatenate([join(item, level - 1) for item in nest], ndim - level)

    blocks = list(in_one_dtype(leaves(arrays)))
    ndim = max(depth(arrays), *[np.ndim(x) for x in blocks])
    return join(arrays, depth(arrays)).copy()


@implements("numpy.append")
def append(arr: Array, values: Array, axis: int | None = None) -> Array:
    if axis is None:
        return np.concatenate((flat(arr), flat(values)))
    return np.concatenate((np.asarray(arr), np.asarray(values)), axis)


def _position(index: int, axis: int, length: int, last: int) -> int:
    """`index` counted from the front, where it may be at most `last`."""
    if index < -length or index > last:
        raise IndexError(f"index {index} is out of bounds for axis {axis} with size {length}")
    return index + length if index < 0 else index


def _part(a: Array, axis: int, start: int | None, stop: int | None) -> Array:
    return a[at(axis, slice(start, stop))]


@implements("numpy.insert")
def insert(arr: Array, obj: Any, values: Array, axis: int | None = None) -> Array:
    arr, axis = with_axis(arr, axis)
    length = arr.shape[axis]
    values = with_rank(np.asarray(values, arr.dtype), arr.ndim)
    before = np.arange(length)[obj] if isinstance(obj, slice) else np.asarray(obj)
    require_defaults("np.insert", obj=before.dtype.kind in "iu")
    if before.ndim == 0:
        values = np.moveaxis(values, 0, axis)
    if static(before.size) == 1:
        start = _position(int(flat(before)[0]), axis, length, length)
        if is_long(arr.size) and is_static(start):
            new = np.empty(replaced(arr.shape, axis, values.shape[axis]), arr.dtype)
            new[...] = values
            parts = _part(arr, axis, None, start), new, _part(arr, axis, start, None)
            return np.concatenate(parts, axis)
        targets = start + np.arange(values.shape[axis])
    else:
        before = np.where(before < 0, before + length, before)
        targets = before + np.argsort(np.argsort(before, kind="stable"))
    result = np.empty(replaced(arr.shape, axis, length + len(targets)), arr.dtype)
    is_old = np.ones(result.shape[axis], bool)
    is_old[targets] = False
    result[at(axis, targets)] = values
    result[at(axis, np.flatnonzero(is_old))] = arr
    return result


@implements("numpy.delete")
def delete(arr: Array, obj: Any, axis: int | None = None) -> Array:
    arr, axis = with_axis(arr, axis)
    length = arr.shape[axis]
    if not isinstance(obj, slice) and np.asarray(obj).dtype.kind == "b":
        if np.ndim(obj) != 1 or len(obj) != length:
            raise ValueError(
                "boolean array argument obj to delete must be one dimensional and match the axis "
                f"length of {length}"
            )
    elif not isinstance(obj, slice) and np.ndim(obj) == 0:
        if np.asarray(obj).dtype.kind not in "iu":
            raise IndexError("arrays used as indices must be of integer (or boolean) type")
        kept, gone = np.arange(length - 1), int(_position(obj, axis, length, length - 1))
        if is_long(arr.size) and is_static(gone):
            parts = _part(arr, axis, None, gone), _part(arr, axis, gone + 1, None)
            return np.concatenate(parts, axis)
        return arr[at(axis, kept + (kept >= gone))]
    keep = np.ones(length, bool)
    keep[list(obj) if isinstance(obj, tuple) else obj] = False
    return arr[at(axis, np.flatnonzero(keep))]


@implements("numpy.array_split")
def array_split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    ary, axis = with_axis(ary, axis)
    if np.ndim(indices_or_sections) == 0:
        sections = int(static(indices_or_sections))
        if sections <= 0:
            raise ValueError("number sections must be larger than 0.")
        each, extra = divmod(ary.shape[axis], sections)
        cuts = [k * each + min(k, extra) for k in range(1, sections)]
    else:
        cuts = list(indices_or_sections)
    edges = [None, *cuts, None]
    return [ary[at(axis, slice(edges[k], edges[k + 1]))] for k in range(len(cuts) + 1)]


@implements("numpy.split")
def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    if np.ndim(indices_or_sections) == 0 and np.shape(ary)[axis] % indices_or_sections != 0:
        raise ValueError("array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


@implements("numpy.hsplit")
def hsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    if np.ndim(ary) == 0:
        raise ValueError("hsplit only works on arrays of 1 or more dimensions")
    return split(ary, indices_or_sections, 1 if np.ndim(ary) > 1 else 0)


@implements("numpy.vsplit")
def vsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    if np.ndim(ary) < 2:
        raise ValueError("vsplit only works on arrays of 2 or more dimensions")
    return split(ary, indices_or_sections, 0)


def _times(length: int, count: int) -> int:
    """The length of so many copies."""
    return math.prod(checked_shape((length, count if length else 0)))


@implements("numpy.tile")
def tile(A: Array, reps: Shape) -> Array:
    reps = as_tuple(reps)
    result = with_rank(A, len(reps)).copy()
    for axis, count in tuple(enumerate(reps, result.ndim - len(reps))):
        length = result.shape[axis]
        if is_long(result.size) and is_short(count, MOST_COPIES) and count > 0:
            result = np.concatenate([result] * count, axis)
        else:
            result = result[at(axis, np.arange(_times(length, count)) % length)]
    return result


@implements("numpy.resize")
def resize(a: Array, new_shape: Shape) -> Array:
    a, shape = flat(a), as_tuple(new_shape)
    for length in shape:
        if length < 0:
            raise ValueError("all elements of `new_shape` must be non-negative")
    if len(a) == 0:
        return np.zeros(shape, a.dtype)
    return a[np.arange(math.prod(checked_shape(shape))) % len(a)].reshape(shape)


@implements("numpy.ndarray.resize")
def resize_in_place(a: Array, *new_shape: Shape, refcheck: bool = True) -> None:
    raise UnsupportedError("An array cannot be resized in place.", "Write `a = np.resize(a, n)`.")


@implements("numpy.repeat")
def repeat(a: Array, repeats: Array, axis: int | None = None) -> Array:
    a, axis = with_some_axis(a, axis)
    length = a.shape[axis]
    if isinstance(repeats, np.ndarray | list | tuple | float | np.floating):
        repeats = as_integers(repeats)
    if np.any(np.asarray(repeats) < 0):
        raise ValueError("repeats may not contain negative values.")
    is_few = np.ndim(repeats) == 0 and is_short(repeats, MOST_INTERLEAVED) and repeats > 0
    if is_few and is_long(a.size) and axis == a.ndim - 1:
        return np.stack([a] * int(repeats), -1).reshape(*a.shape[:-1], -1)
    if np.ndim(repeats) == 0:
        return a[at(axis, np.arange(_times(length, int(repeats))) // int(repeats))]
    counts = np.broadcast_to(repeats, (length,))
    total = np.sum(counts)
    endings = np.zeros(total + 1, np.intp)
    np.add.at(endings, np.cumsum(counts), 1)
    return a[at(axis, np.cumsum(endings[:total]))]


@implements("numpy.roll")
def roll(a: Array, shift: Any, axis: Axes = None) -> Array:
    a = np.asarray(a)
    if axis is None and a.ndim != 1:
        return roll(flat(a), shift).reshape(a.shape)
    if np.ndim(shift) > 1:
        raise ValueError("'shift' and 'axis' should be scalars or 1D sequences")
    shifts, axes = as_tuple(shift), as_tuple(0 if axis is None else axis)
    (count,) = np.broadcast_shapes(len(shifts), len(axes))
    if count == 0:
        return np.copy(a)
    for k in tuple(range(count)):
        rolled, offset = one_axis(axes[k % len(axes)], a.ndim), shifts[k % len(shifts)]
        length = a.shape[rolled]
        if isinstance(offset, np.uint64):
            offset = offset % np.uint64(length)
        if is_long(a.size) and is_static(offset):
            cut = -int(offset) % length
            a = np.concatenate((_part(a, rolled, cut, None), _part(a, rolled, None, cut)), rolled)
        else:
            a = a[at(rolled, (np.arange(length) - int(offset)) % length)]
    return a


def _fold(positions: Array, length: int, mode: str) -> Array:
    """The position within `length` that padding in `mode` copies to each of `positions`."""
    if mode == "edge":
        return np.minimum(np.maximum(positions, 0), length - 1)
    if mode == "wrap":
        return positions % length
    period = 2 * length if mode == "symmetric" else max(2 * length - 2, 1)
    positions = positions % period
    return np.where(positions < length, positions, period - positions - (mode == "symmetric"))


def _pairs(values: Any, ndim: int) -> list[tuple[Any, Any]]:
    """A value for before and for after each axis."""
    if np.ndim(values) == 0:
        return [(values, values)] * ndim
    table = np.broadcast_to(values, (ndim, 2))
    return [(table[k, 0], table[k, 1]) for k in range(ndim)]


@implements("numpy.pad")
def pad(
    array: Array, pad_width: Any, mode: str = "constant", *, constant_values: Any = None
) -> Array:
    require_defaults("np.pad", mode=mode in ("constant", "edge", "wrap", "reflect", "symmetric"))
    if mode != "constant" and constant_values is not None:
        raise ValueError(f"unsupported keyword arguments for mode '{mode}': {{'constant_values'}}")
    if np.asarray(pad_width).dtype.kind != "i":
        raise TypeError("`pad_width` must be of integral type.")
    a = np.asarray(array)
    widths = _pairs(pad_width, a.ndim)
    fills = _pairs(0 if constant_values is None else constant_values, a.ndim)
    for axis in tuple(range(a.ndim)):
        before, after = widths[axis]
        if before < 0 or after < 0:
            raise ValueError("index can't contain negative values")
        if mode == "constant":
            head = np.full(replaced(a.shape, axis, before), fills[axis][0], a.dtype)
            tail = np.full(replaced(a.shape, axis, after), fills[axis][1], a.dtype)
            a = np.concatenate((head, a, tail), axis)
        else:
            length = a.shape[axis]
            if length == 0 and before + after > 0:
                raise ValueError(
                    f"can't extend empty axis {axis} using modes other than 'constant' or 'empty'"
                )
            if is_long(a.size):
                ends = np.arange(before) - before, np.arange(after) + length
                head, tail = [a[at(axis, _fold(end, length, mode))] for end in ends]
                a = np.concatenate((head, a, tail), axis)
            else:
                a = a[at(axis, _fold(np.arange(before + length + after) - before, length, mode))]
    return a
