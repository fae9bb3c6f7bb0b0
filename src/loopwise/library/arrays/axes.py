"""What the array functions share: axis arguments, complex conjugates and loops over indices."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from loopwise.library.intrinsics import Array, Axes, Shape, is_static, static

ALL = slice(None)
LONG = 1024
"""An example with a larger array runs alone, and there gathers are slow and slices are fast."""


def as_tuple(items: Any) -> tuple[Any, ...]:
    """A number as a tuple of one; a sequence as a tuple."""
    return tuple(items) if isinstance(items, (tuple, list, range)) or np.ndim(items) else (items,)


def one_axis(axis: int, ndim: int) -> int:
    """`axis` as a constant counted from the front."""
    return normalize_axis_index(static(axis), ndim)


def many_axes(axes: Axes, ndim: int) -> tuple[int, ...]:
    """`axes` as constants counted from the front."""
    if axes is None:
        return tuple(range(ndim))
    result = tuple([one_axis(axis, ndim) for axis in as_tuple(axes)])
    if len(result) > 1 and max([result.count(axis) for axis in result]) > 1:
        raise ValueError("repeated axis")
    return result


def at(axis: int, index: Any) -> tuple[Any, ...]:
    """The subscript that applies `index` to the non-negative `axis`."""
    return (ALL,) * axis + (index,)


def along(axis: int, ndim: int, vector: Array) -> Array:
    """A view of `vector` that broadcasts along the non-negative `axis` of `ndim`."""
    return vector[(ALL,) + (None,) * (ndim - 1 - axis)]


def replaced(shape: Shape, axis: int, *new: int) -> tuple[int, ...]:
    """`shape` with the `new` lengths in place of the non-negative `axis`."""
    return (*shape[:axis], *new, *shape[axis + 1 :])


def lengths(a: Array, axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple([a.shape[k] for k in axes])


def other_axes(axes: tuple[int, ...], ndim: int) -> tuple[int, ...]:
    return tuple([k for k in range(ndim) if k not in axes])


def checked_shape(shape: Any) -> tuple[int, ...]:
    """`shape` as a tuple, if NumPy could make an array of it. The array itself is dead code."""
    return tuple(np.empty(as_tuple(shape), bool).shape)


def flat(a: Array) -> Array:
    """The elements of `a` as a vector, for reading. A vector keeps its run-time length."""
    a = np.asarray(a)
    return a if a.ndim == 1 else a.reshape(-1)


def with_axis(a: Array, axis: int | None) -> tuple[Array, int]:
    """`a` and its non-negative `axis`, where None means the flattened array."""
    if axis is None:
        return flat(a), 0
    a = np.asarray(a)
    return a, one_axis(axis, a.ndim)


def with_some_axis(a: Array, axis: int | None) -> tuple[Array, int]:
    """As `with_axis`, for the functions that take a scalar as a vector of one."""
    a = np.asarray(a)
    return with_axis(a if a.ndim else flat(a), axis)


def axis_last(a: Array, axis: int) -> Array:
    """A view of `a` with the non-negative `axis` moved to the end."""
    if axis == a.ndim - 1:
        return a
    return np.transpose(a, (*range(axis), *range(axis + 1, a.ndim), axis))


def conjugated(x: Array) -> Array:
    """The complex conjugate. Real data is returned as it is."""
    return np.conjugate(x) if x.dtype.kind == "c" else x


def is_short(length: int, limit: int) -> bool:
    """Whether `length` is a compile-time constant no greater than `limit`."""
    return is_static(length) and length <= limit


def is_long(length: int, limit: int = LONG) -> bool:
    """Whether `length` is a compile-time constant greater than `limit`."""
    return is_static(length) and length > limit


def each_index(shape: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Every index of `shape`, in C order, from one loop per axis."""
    if len(shape) == 0:
        yield ()
    else:
        for first in range(shape[0]):
            for rest in each_index(shape[1:]):
                yield (first, *rest)
