"""Mapped lists, ranges and bytes, whose examples are Python's own numbers, strings or members."""

import array
import enum
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from loopwise.interop.arrays import require_plain_array
from loopwise.library.ragged import Ragged

KINDS = list, range, bytes, bytearray, array.array
_PYTHON = bool, int, float, complex


class Numbers(NamedTuple):
    """A sequence of numbers, as an array for each type in it. Each has the sequence's length."""

    python: tuple[Any, ...]
    """For the types that are Python's own."""
    numpy: tuple[Any, ...]
    tags: Any
    """For each item, the position of its array among all. None if there is only one."""

    def item(self) -> Any:
        """The number, once one example has been taken from each array."""
        k = 0 if self.tags is None else int(self.tags)
        return self.python[k].item() if k < len(self.python) else self.numpy[k - len(self.python)]


def convert(items: Sequence[Any]) -> Any:
    """`Numbers`, or one array: for strings, enum members, or nested lists of numbers. Else None."""
    if isinstance(items, range) and items:
        first, _ = np.array([items[0], items[-1]], np.int64)  # Or an `OverflowError`.
        if abs(items.step) < 2**63:  # The products may wrap, but then the sums wrap back.
            return Numbers((first + items.step * np.arange(len(items)),), (), None)
    kinds = set(map(type, items)) or {float}
    if all(kind in _PYTHON or issubclass(kind, np.number | np.bool_) for kind in kinds):
        return _numbers(items, sorted(kinds, key=lambda x: (x not in _PYTHON, x.__name__)))
    if kinds == {np.str_}:
        return np.array(items)
    others = kinds - {type(None)}
    if kinds == {str} or (others and all(issubclass(kind, enum.Enum) for kind in others)):
        return np.fromiter(items, object, len(items))
    if not _is_table(items):
        return None
    return np.asarray(items) if len({*map(len, items)}) == 1 else Ragged.from_rows(items)


def as_python(column: Any) -> Any:
    """An array with one axis, as the numbers that its `tolist` gives."""
    kind = {"b": bool, "i": int, "u": int, "f": float, "c": complex}.get(column.dtype.kind)
    if column.dtype == np.uint64 and column.size:
        np.int64(int(column.max()))  # For the `OverflowError`.
    return Numbers((column.astype(kind, copy=False),), (), None) if kind else column


def _numbers(items: Sequence[Any], kinds: Sequence[type]) -> Any:
    count, weak = len(items), sum(kind in _PYTHON for kind in kinds)
    if len(kinds) == 1:
        column: Any = np.fromiter(items, kinds[0], count)
        return Numbers((column,), (), None) if weak else column
    tags = np.fromiter(map(kinds.index, map(type, items)), np.int8, count)
    columns: tuple[Any, ...] = tuple(np.zeros(count, kind) for kind in kinds)
    for k, column in enumerate(columns):
        column[tags == k] = np.fromiter(itertools.compress(items, tags == k), column.dtype)
    return Numbers(columns[:weak], columns[weak:], tags)


def _is_table(items: Sequence[Any]) -> bool:
    """Whether there are only lists, with numbers in the innermost."""
    for row in items:
        if isinstance(row, np.ndarray):
            require_plain_array(row, "An item of a mapped list")
    if all(isinstance(row, list) for row in items):
        return all(_is_row(row) or _is_table(row) for row in items)
    return False


def is_list_of_numbers(x: Any) -> bool:
    return type(x) is list and _is_row(x)


def _is_row(items: Sequence[Any]) -> bool:
    return all(issubclass(kind, (*_PYTHON, np.number, np.bool_)) for kind in set(map(type, items)))
