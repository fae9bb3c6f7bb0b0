"""Rows of unequal length. Compiled code interprets these methods, and Python runs them too."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from loopwise.library.intrinsics import Array, refuse_example, refuse_unless, static
from loopwise.library.sources import Source

_SHOWN = 3


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Ragged(Source):
    """Row `i` is `values[offsets[i] : offsets[i + 1]]`.

    Where rows differ along some other axis than their first, `values` is flat, and each row is
    then given its shape.
    """

    values: Array
    offsets: Array
    _axes: tuple[Array, ...]
    """For flat values, each axis of a row: a length, or an array with one for each row."""

    __array_priority__ = 1000
    """So that `array + rows` is a `TypeError` too."""

    def __init__(self, values: Array, offsets: Array) -> None:
        values, offsets = np.asarray(values), np.asarray(offsets)
        if values.ndim == 0:
            raise ValueError("the values of a Ragged need an axis to be cut along")
        if offsets.ndim != 1 or len(offsets) == 0:
            raise ValueError("offsets must have one axis, with one more item than there are rows")
        if offsets.dtype.kind not in "iu":
            raise TypeError(f"offsets must be integers, not {offsets.dtype}")
        if np.any(falls := offsets[1:] < offsets[:-1]):
            k = np.argmax(falls)
            raise ValueError(f"offsets must not decrease, but item {k + 1} is less than item {k}")
        if offsets[0] < 0 or offsets[-1] > len(values):
            raise ValueError(
                f"offsets run from {offsets[0]} to {offsets[-1]}, past the {len(values)} values"
            )
        self._fill(values, np.asarray(offsets, np.int64), ())

    def _fill(self, values: Array, offsets: Array, axes: tuple[Array, ...]) -> None:
        object.__setattr__(self, "values", values)
        object.__setattr__(self, "offsets", offsets)
        object.__setattr__(self, "_axes", axes)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def _example(self, index: int) -> Array:
        row = self.values[self.offsets[index] : self.offsets[index + 1]]
        if not self._axes:
            return row
        return row.reshape([x[index] if np.ndim(x) else static(x) for x in self._axes])

    def __getitem__(self, key: Any) -> Any:
        """One row; or for a slice, a mask or a list of indices, a `Ragged` of those rows."""
        if isinstance(key, tuple):
            raise TypeError("a Ragged takes one index at a time, as in rows[i][j]")
        if isinstance(key, slice) or np.ndim(key):
            return self._selected(np.arange(len(self))[key])
        if not -len(self) <= key < len(self):
            raise IndexError(f"there is no row {key} among {len(self)}")
        return self._example(key + len(self) if key < 0 else key)

    def __iter__(self) -> Iterator[Array]:
        for index in range(len(self)):
            yield self._example(index)

    def _selected(self, rows: Array) -> "Ragged":
        starts, lengths = self.offsets[rows], np.diff(self.offsets)[rows]
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        positions = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        made = Ragged(self.values[positions], offsets)
        made._fill(made.values, offsets, tuple(x[rows] if np.ndim(x) else x for x in self._axes))
        return made

    def _is_even(self) -> Any:
        lengths = [np.diff(self.offsets), *(x for x in self._axes if np.ndim(x))]
        return all(np.all(x[1:] == x[:-1]) for x in lengths)

    def _stacked(self) -> Array:
        """As one array, if the rows have one shape."""
        refuse_unless(
            self._is_even(),
            "These rows differ in length, so they are no array.",
            "Take them one at a time, or use their `values` and `offsets`.",
        )
        count, (first, last) = len(self), (self.offsets[0], self.offsets[-1])
        shape = [np.max(x, initial=0) if np.ndim(x) else static(x) for x in self._axes]
        shape = shape or [(last - first) // max(count, 1), *self.values.shape[1:]]
        return self.values[first:last].reshape(count, *shape)

    # For plain Python only

    @classmethod
    def _of(cls, values: Array, offsets: Array, axes: tuple[Array, ...] = ()) -> Self:
        made = object.__new__(cls)
        made._fill(values, offsets, axes)
        return made

    @classmethod
    def from_rows(cls, rows: Any) -> Self:
        """From arrays, or lists of numbers, that all have as many axes."""
        rows = [np.asarray(row) for row in rows]
        for k, row in enumerate(rows):
            if row.ndim == 0 or row.ndim != rows[0].ndim:
                raise ValueError(
                    f"item {k} has {row.ndim} axes, but each row needs {max(rows[0].ndim, 1)}"
                )
        filled = [row for row in rows if row.size] or rows  # An empty list has no dtype to offer.
        dtype = np.result_type(*{row.dtype for row in filled} or [float])
        shapes = np.array([row.shape for row in rows] or np.zeros((0, 1)), np.int64)
        is_flat = (shapes[1:, 1:] != shapes[:-1, 1:]).any()
        parts = [row.ravel() for row in rows] if is_flat else rows
        offsets = np.array([0, *itertools.accumulate(map(len, parts))], np.int64)
        values = np.concatenate(parts or [[]], dtype=dtype, casting="unsafe")
        axes = (x.copy() if x.min() < x.max() else int(x[0]) for x in shapes.T if is_flat)
        return cls._of(values, offsets, tuple(axes))

    @classmethod
    def from_arrow(cls, lists: Any) -> Self:
        """From a list column of Arrow, in the same memory if it is one chunk."""
        import pyarrow as pa
        import pyarrow.compute

        lists = lists.combine_chunks() if isinstance(lists, pa.ChunkedArray) else lists
        if not hasattr(lists.type, "value_type") or pa.types.is_dictionary(lists.type):
            raise TypeError(f"expected a column of lists, not of {lists.type}")
        values, shape = lists.flatten(), list[int]()
        while pa.types.is_fixed_size_list(values.type) and not values.null_count:
            values, shape = values.flatten(), [*shape, values.type.list_size]
        if lists.null_count or values.null_count:
            raise ValueError("the lists have nulls, which an array cannot hold: fill or drop them")
        if pa.types.is_nested(values.type):
            raise TypeError(f"the items of the lists must be numbers, not {values.type}")
        lengths = pyarrow.compute.list_value_length(lists).to_numpy()
        offsets = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        return cls(values.to_numpy(zero_copy_only=False).reshape(offsets[-1], *shape), offsets)

    def to_arrow(self) -> Any:
        """As a `LargeListArray`."""
        import pyarrow as pa

        if self._axes:
            raise ValueError("only rows that differ along their first axis alone are Arrow's lists")
        values = pa.array(self.values.reshape(-1))
        for size in reversed(self.values.shape[1:]):
            values = pa.FixedSizeListArray.from_arrays(values, size)
        return pa.LargeListArray.from_arrays(self.offsets, values)

    def __arrow_array__(self, type: Any = None) -> Any:
        return self.to_arrow() if type is None else self.to_arrow().cast(type)

    def tolist(self) -> list[Any]:
        return [row.tolist() for row in self]

    def __repr__(self) -> str:
        rows = [np.array2string(self[k], separator=", ") for k in range(min(len(self), _SHOWN))]
        rest = [f"... {len(self) - _SHOWN} more"] * (len(self) > _SHOWN)
        return f"Ragged([{', '.join([*rows, *rest])}])"


def plainest(rows: Ragged) -> Any:
    """What `vmap` returns."""
    return rows._stacked() if rows._is_even() else rows


def require_unequal_lists(rows: Ragged) -> None:
    """Equal lists are stacked item by item, so `result[k]` would change its meaning by chance."""
    if len(rows) > 1 and rows.offsets[-1] > 0 and rows._is_even():
        refuse_example(
            "The result holds a list whose length depends on the example, and every example gave "
            "the same length. Such lists could be stacked as rows, or item by item.",
            "Return np.array(...) of it, to get a row for each example.",
        )


def trimmed(padded: Array, axes: tuple[Array, ...]) -> Any:
    """From a stack whose rows are as long as `axes` says, and no longer than it has room for."""
    if all(np.all(x == size) for x, size in zip(axes, padded.shape[1:], strict=True)):
        return padded
    inside = np.ones(padded.shape, bool)
    for k, lengths in enumerate(axes):
        positions = np.arange(padded.shape[k + 1]).reshape(-1, *[1] * (len(axes) - k - 1))
        inside &= positions < np.reshape(lengths, (-1, *[1] * len(axes)))
    sizes = np.broadcast_to(math.prod(axes), len(padded))
    return plainest(from_flat(padded[inside], np.concatenate([[0], np.cumsum(sizes)]), axes))


def from_flat(values: Array, offsets: Array, axes: tuple[Array, ...]) -> Ragged:
    """If only the first axis varies, the others become axes of the values."""
    axes = tuple(x if np.ndim(x) else int(x) for x in axes)
    if any(map(np.ndim, axes[1:])):
        return Ragged._of(values, offsets, axes)
    counts = np.concatenate([[0], np.cumsum(np.broadcast_to(axes[0], len(offsets) - 1))])
    return Ragged._of(values.reshape(counts[-1], *axes[1:]), counts)
