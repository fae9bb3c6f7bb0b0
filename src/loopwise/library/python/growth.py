"""The loops behind the front end's own operations on lists, iterators and attributes."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from loopwise.library.intrinsics import Array, DType, item_at, refuse_unless


def append_all(items: list[Any], more: Iterable[Any]) -> None:
    for item in more:
        items.append(item)


def paired(keys: Iterable[Any], value: Any = None) -> Iterator[Any]:
    return ((key, value) for key in keys)


def stepped(iterator: Any) -> Iterator[Any]:
    """For an instance that has `__next__`."""
    while True:
        try:
            item = iterator.__next__()
        except StopIteration:
            return
        yield item


def indexed(sequence: Any) -> Iterator[Any]:
    """For an instance that has only `__getitem__`."""
    k = 0
    while True:
        try:
            item = sequence[k]
        except (IndexError, StopIteration):
            return
        yield item
        k += 1


def following(items: list[Any]) -> Iterator[Any]:
    """As Python iterates over a list, which may change its length meanwhile."""
    k = 0
    while k < len(items):
        yield item_at(items, k)
        k += 1


def following_back(items: list[Any], k: int) -> Iterator[Any]:
    while 0 < k <= len(items):
        k -= 1
        yield item_at(items, k)


def attribute_or(get: Any, otherwise: Any, name: str) -> Any:
    try:
        return get(name)
    except AttributeError:
        return otherwise(name)


def has_attribute(x: Any, name: str) -> bool:
    try:
        getattr(x, name)
    except AttributeError:
        return False
    return True


def column(rows: list[Any], k: int) -> tuple[Any, ...]:
    return tuple(row[k] for row in rows)


def largest(args: list[Any], **options: Any) -> Any:
    """`max(*args)`."""
    return max(_candidates(args, "max"), **options)


def smallest(args: list[Any], **options: Any) -> Any:
    return min(_candidates(args, "min"), **options)


def _candidates(args: list[Any], name: str) -> Any:
    if not args:
        raise TypeError(f"{name} expected at least 1 argument, got 0")
    return args if len(args) > 1 else list(item_at(args, 0))


def as_lists(a: Array) -> list[Any]:
    return [row.tolist() for row in a]


def has_dtype(x: Any, dtype: DType) -> bool:
    """Whether any of the numbers or arrays in nested lists does."""
    if isinstance(x, (list, tuple)):
        return any(has_dtype(item, dtype) for item in x)
    return bool(np.asarray(x).dtype == dtype)


def shape_of(x: Any) -> tuple[int, ...]:
    """That of nested lists, going by their first items."""
    if isinstance(x, (list, tuple)):
        return (len(x), *shape_of(x[0])) if x else (0,)
    return tuple(np.shape(x))


def listed(items: list[Any], dtype: DType) -> Array:
    """`np.array(items, dtype)`, for a list of numbers."""
    result = np.empty(len(items), dtype)
    for k in range(len(items)):
        result[k] = item_at(items, k)
    return result


def stacked(items: list[Any], dtype: DType) -> Array:
    """`np.array(items, dtype)`, for a list that is not empty."""
    result = stacked_as(items, shape_of(item_at(items, 0)), dtype)
    if dtype != np.float64 and isinstance(item_at(items, 0), (list, tuple)):
        refuse_unless(result.size > 0, "A list of empty lists gives floats.", "Test its length.")
    return result


def stacked_as(items: list[Any], shape: tuple[int, ...], dtype: DType) -> Array:
    result = np.empty((len(items), *shape), dtype)
    for k in range(len(items)):
        _write(result, (k,), item_at(items, k), shape)
    return result


def _write(result: Array, place: tuple[int, ...], x: Any, shape: tuple[int, ...]) -> None:
    is_nested = isinstance(x, (list, tuple))
    if ((len(x),) != shape[:1]) if is_nested else (np.shape(x) != shape):
        raise ValueError(
            "setting an array element with a sequence. The requested array has an inhomogeneous "
            "shape."
        )
    if is_nested:
        for k, item in enumerate(x):
            _write(result, (*place, k), item, shape[1:])
    else:
        result[place] = x
