"""What the array functions share: axis arguments, result conventions and loops over indices."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from loopwise.errors import UnsupportedError
from loopwise.library.intrinsics import Array, Scalar, is_static, static
from loopwise.library.registry import implements

Axes: TypeAlias = Any
"""An axis, a sequence of axes, or None for all of them."""

Shape: TypeAlias = Any
"""A length or a sequence of lengths."""

DType: TypeAlias = Any
"""Whatever `np.dtype` accepts, or None for the function's default."""

ALL = slice(None)


def require_defaults(function: str, **are_default: bool) -> None:
    """Refuse each option of `function` that the caller has moved from its default."""
    for option in tuple(are_default):
        if not are_default[option]:
            raise UnsupportedError(
                f"`{function}` cannot be compiled with this `{option}`.", f"Leave `{option}` out."
            )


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


def replaced(shape: Shape, axis: int, *lengths: int) -> tuple[int, ...]:
    """`shape` with `lengths` in place of the non-negative `axis`."""
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


def product(lengths: Iterable[int]) -> int:
    """The number of elements in a shape."""
    size = 1
    for length in tuple(lengths):
        size *= length
    return size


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


def axis_last(a: Array, axis: int) -> Array:
    """A view of `a` with the non-negative `axis` moved to the end."""
    if axis == a.ndim - 1:
        return a
    return np.transpose(a, (*range(axis), *range(axis + 1, a.ndim), axis))


def operand(x: Array) -> Array:
    """`x` as an array if it is a sequence. A Python number stays weakly typed."""
    return np.asarray(x) if isinstance(x, (list, tuple, range)) else x


def cast(x: Array, dtype: DType) -> Array:
    """`x` in `dtype`, if one is given. A scalar stays a scalar."""
    return x if dtype is None or x.dtype == dtype else x.astype(dtype)


def inexact(a: Array) -> Array:
    """`a` as an array of floats or complex numbers."""
    a = np.asarray(a)
    return a if a.dtype.kind in "fc" else a.astype(np.float64)


def without_nan(a: Array, value: Scalar) -> Array:
    """`a` as an array, with `value` in place of each NaN."""
    a = np.asarray(a)
    return np.where(a != a, value, a) if a.dtype.kind in "fc" else a


def conjugated(x: Array) -> Array:
    """The complex conjugate. Real data is returned as it is."""
    return np.conjugate(x) if x.dtype.kind == "c" else x


def squared_modulus(x: Array) -> Array:
    """`abs(x) ** 2` with no square root."""
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


def deliver(result: Array, out: Array) -> Array:
    """`result`, stored in `out` if there is one."""
    if out is None:
        return result
    if out.shape != result.shape:
        raise ValueError(f"output has shape {out.shape}, but the result has {result.shape}")
    out[...] = result
    return out


def is_short(length: int, limit: int) -> bool:
    """Whether `length` is a compile-time constant no greater than `limit`."""
    return is_static(length) and length <= limit


def each_index(shape: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Every index of `shape`, in C order, from one loop per axis."""
    if len(shape) == 0:
        yield ()
    else:
        for first in range(shape[0]):
            for rest in each_index(shape[1:]):
                yield (first, *rest)


@implements("numpy.ndindex")
def ndindex(*shape: Shape) -> Iterator[tuple[int, ...]]:
    return each_index(as_tuple(shape[0]) if len(shape) == 1 else shape)
