"""A graph's dtypes and partly known shapes, and Python values as the arrays that it holds."""

from __future__ import annotations

import enum
import operator
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from loopwise.interop import arrays


class Opaque(enum.Enum):
    """The dtypes of values that are not numbers."""

    string = "string"
    resource = "resource"
    variant = "variant"


ElementType: TypeAlias = "np.dtype[Any] | Opaque"

PartialShape: TypeAlias = tuple[int | None, ...] | None
"""None stands for an unknown length, or for the whole if the rank is unknown."""


def as_dtype(dtype: Any) -> ElementType:
    if isinstance(dtype, Opaque):
        return dtype
    parsed = np.dtype(dtype)
    if parsed.kind in "SU":
        return Opaque.string
    if dtype is None or parsed.kind not in "biufc":
        raise TypeError(f"a graph holds numbers, booleans and strings, not {dtype}")
    return parsed.newbyteorder("=")  # type: ignore[no-any-return]


def dtype_of(array: NDArray[Any]) -> ElementType:
    """For an array from `as_array`."""
    return Opaque.string if array.dtype.kind == "O" else array.dtype


def same_dtype(a: object, b: object) -> bool:
    """NumPy would take anything that a dtype is compared with as the name of one."""
    return a is b or (isinstance(a, np.dtype) and isinstance(b, np.dtype) and a == b)


def is_literal(x: Any) -> bool:
    """Whether `x` is Python's own, and so has no dtype of its own."""
    if isinstance(x, list | tuple):
        return all(map(is_literal, x))
    return type(x) in (bool, int, float, complex, range)


def as_array(value: Any, dtype: ElementType | None, what: str) -> NDArray[Any]:
    """`value` as an array of `dtype`, which may share its memory.

    No value changes, except by rounding to a float.
    """
    array = arrays.as_array(value, what)
    if array.dtype.kind in "OSU" and all(isinstance(x, str | bytes) for x in array.flat):
        texts = [x.encode() if isinstance(x, str) else x for x in np.array(value, object).flat]
        array = np.array(texts, object).reshape(array.shape)
    elif array.dtype.kind not in "biufc":
        raise TypeError(f"{what} must be numbers of up to 64 bits, not {type(value).__name__}")
    elif not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    given = dtype_of(array)
    if dtype is None or same_dtype(given, dtype):
        return array
    problem = f"{what} must have dtype {dtype.name}"
    if isinstance(given, Opaque) or isinstance(dtype, Opaque):
        raise TypeError(f"{problem}, not {given.name}")
    if array.size and _KINDS[given.kind] > _KINDS[dtype.kind]:
        raise TypeError(f"{problem}, not {given.name}")
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
    if dtype.kind in "fc":
        is_kept = np.array_equal(np.isfinite(converted), np.isfinite(array))
    else:
        is_kept = np.array_equal(converted, array)
    if not is_kept:
        raise TypeError(f"{problem}, which cannot hold its {given.name} values")
    return converted


_KINDS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


def as_shape(shape: Any) -> PartialShape:
    if shape is None:
        return None
    sizes = shape if isinstance(shape, Iterable) else [shape]
    parsed = tuple(None if size is None else operator.index(size) for size in sizes)
    if any(size is not None and size < 0 for size in parsed):
        raise ValueError(f"the shape {parsed} has a negative length; None is an unknown one")
    return parsed


def known_lengths(shape: Iterable[Any]) -> tuple[int | None, ...]:
    """What a shape says before the graph runs."""
    return tuple(size if isinstance(size, int) else None for size in shape)


def is_known(shape: PartialShape) -> bool:
    return shape is not None and None not in shape


def may_equal(a: PartialShape, b: PartialShape) -> bool:
    """Operations call this too, so it must compile, for lengths that only a run knows."""
    if a is None or b is None:
        return True
    pairs = zip(a, b, strict=False)
    return len(a) == len(b) and all(m is None or n is None or m == n for m, n in pairs)


def common_shape(a: PartialShape, b: PartialShape) -> PartialShape:
    """What is known of an array that has one of two shapes."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(m if m == n else None for m, n in zip(a, b, strict=True))


def broadcast_shape(a: PartialShape, b: PartialShape) -> PartialShape:
    if a is None or b is None:
        return None
    if a == b or not b:
        return a
    sizes = []
    for m, n in zip((1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b, strict=True):
        if len({m, n} - {1, None}) > 1:
            raise ValueError(f"operands could not be broadcast together with shapes {a} {b}")
        sizes.append(n if m == 1 or (m is None and n != 1) else m)
    return tuple(sizes)
