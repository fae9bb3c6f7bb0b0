"""Reading and checking the inputs and attributes that hold sizes, axes and indices."""

from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.intrinsics import Array, static

Integers = tuple[int, ...]
INT32, INT64, FLOAT32 = np.dtype(np.int32), np.dtype(np.int64), np.dtype(np.float32)
COMPLEX64 = np.dtype(np.complex64)
UNARY, BINARY = "T -> T", "T T -> T"


def integers(x: Array) -> Integers:
    """The elements of `x`. Compiled, they may be known only at run time."""
    return tuple(x.ravel().tolist())


def constants(x: Array) -> Integers:
    """The elements of `x`, which a compilation must know."""
    return static(integers(x))


def pairs(x: Array, count: int) -> list[tuple[int, int]]:
    """Amounts to add or remove before and after each of `count` axes."""
    if x.shape != (count, 2):
        raise ValueError(f"expected two amounts for each of {count} axes, not shape {x.shape}")
    if np.any(x < 0):
        raise ValueError(f"the amounts {x} must not be negative")
    return [(before, after) for before, after in x.tolist()]


def axis_of(axis: Array, rank: int) -> int:
    """An axis, counted from the first."""
    index = static(int(axis.item() if isinstance(axis, np.ndarray) else axis))
    if not -rank <= index < rank:
        raise ValueError(f"axis {index} is out of bounds for an array of dimension {rank}")
    return index % rank


def within(indices: Array, size: int) -> Array:
    """`indices`, checked. A negative one does not count from the end."""
    if indices.ndim == 0:
        if not 0 <= int(indices) < size:
            raise IndexError(f"index {indices} is not in [0, {size})")
    elif indices.size and (int(indices.min()) < 0 or int(indices.max()) >= size):
        low, high = indices.min(), indices.max()
        raise IndexError(f"index {low if low < 0 else high} is not in [0, {size})")
    return indices


def one_of(name: str, value: Any, *supported: Any) -> None:
    """Refuse any other value of an attribute."""
    if value not in supported:
        raise UnsupportedError(f"The attribute {name}={value!r} is not supported.")


def broadcastable(a: Integers, b: Integers) -> bool:
    return all(x == y or x == 1 or y == 1 for x, y in zip(a[::-1], b[::-1], strict=False))


def extremes(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """The identities of the maximum and the minimum."""
    if dtype.kind == "f":
        return dtype.type(-np.inf), dtype.type(np.inf)
    return dtype.type(np.iinfo(dtype).min), dtype.type(np.iinfo(dtype).max)


def finite_extremes(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """The least and the greatest finite number, from which many of TensorFlow's searches start."""
    limits: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return dtype.type(limits.min), dtype.type(limits.max)


def is_channels_first(data_format: str) -> bool:
    one_of("data_format", data_format, "NHWC", "NDHWC", "NCHW", "NCDHW")
    return data_format[1] == "C"


def channel_axis(x: Array, data_format: str) -> int:
    return 1 if is_channels_first(data_format) else int(x.ndim - 1)


def per_channel(vector: Array, x: Array, data_format: str) -> Array:
    """`vector`, shaped to broadcast along the channels of `x`."""
    axis = channel_axis(x, data_format)
    if vector.shape != (x.shape[axis],):
        raise ValueError(f"shape {vector.shape} does not match the channels of shape {x.shape}")
    return vector.reshape(vector.shape + (1,) * (x.ndim - 1 - axis))


def other_axes(x: Array, data_format: str) -> Integers:
    """All but the axis of the channels."""
    return tuple(axis for axis in range(x.ndim) if axis != channel_axis(x, data_format))
