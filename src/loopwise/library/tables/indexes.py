"""Which of a store's rows a table or a column has, and their labels."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.held import Held, Original, fetched, imported, is_known_equal, known, refuse
from loopwise.library.intrinsics import Array, folded, refuse_unless
from loopwise.library.times.units import OF_DURATIONS, OF_MOMENTS

_UNALIGNED = (
    "Alignment between different labels cannot be compiled.",
    "Select both from the same rows, or take .to_numpy() of each to pair them by position.",
)


def _is_of_times(name: str) -> bool:
    return any(hasattr(imported("pandas", x), name) for x in ("DatetimeIndex", "TimedeltaIndex"))


def _comparison(test: Callable[..., Any]) -> Any:
    return lambda self, other: test(self._column(), other)._data


@dataclass(frozen=True, eq=False)
class Index(Held):
    _store: Any
    """What has the labels. With None, the positions are the labels."""
    _picks: Array
    _is_filled: Any = None
    """True if it cannot be empty, as a group cannot. A reduction of its dates is then no NaT."""

    original = Original("pandas", "Index")
    _rewrite = (
        "Take .to_numpy() of it, or make it a column with reset_index() outside the function."
    )

    def __len__(self) -> int:
        return len(self._picks)

    def _position(self, k: Any) -> Any:
        return self._picks[k]

    def _positions(self) -> Array:
        return self._picks

    def _take(self, data: Any) -> Any:
        return data[self._picks]

    def _select(self, key: Any) -> "Index":
        return Index(self._store, self._positions()[key])

    def _has_rows(self) -> bool:
        """As far as is known when compiling."""
        return self._is_filled is True

    def _reordered(self, order: Array) -> "Index":
        found = self._select(order)
        return found.__class__(found._store, found._picks, self._has_rows() or None)

    def _renumbered(self) -> "Index":
        return Whole(None, np.empty(len(self), bool), self._has_rows() or None)

    def _is_default(self) -> bool:
        return self._store is None or bool(known(self._store, "has_default_index"))

    def _column(self) -> Any:
        """The labels."""
        if self._is_default():
            return COLUMNS["numbers"](self._positions(), self, None)
        labels = fetched(self._store, "index")
        return labels._like(self._take(labels._data), self)

    def _label(self, k: Any, is_pythons: bool = False) -> Any:
        if self._is_default():
            return int(self._position(k))
        labels = fetched(self._store, "index")
        return labels._item(labels._data[self._position(k)], is_pythons)

    def _matches(self, label: Any) -> Array:
        return self._column()._matches(label)

    def _find(self, label: Any) -> Any:
        matches = self._matches(label)
        if not matches.any():
            raise KeyError(label)
        refuse_unless(
            matches.sum() == 1,
            "This label is in the index more than once.",
            "Call reset_index(drop=True) first, or index by position with iloc.",
        )
        return matches.argmax()

    def _between(self, key: slice) -> Array:
        """The mask for a slice of labels, which has both its ends."""
        if key.step is not None or isinstance(key.start, str) or isinstance(key.stop, str):
            refuse("This slice of labels", self, "Compare the index with both ends, for a mask.")
        labels, found = self._column(), np.ones(len(self), bool)
        refuse_unless(
            np.all(labels._data[1:] >= labels._data[:-1]) and not labels._missing().any(),
            "A slice of labels compiles only if they ascend.",
            "Call sort_index() first.",
        )
        found = found if key.start is None else found & (labels >= key.start)._data
        return found if key.stop is None else found & (labels <= key.stop)._data

    def _has_labels_of(self, other: "Index") -> bool:
        """Whether a position has the same label in both."""
        if isinstance(other, Names):
            return False
        if self._store is None or other._store is None:
            return self._is_default() and other._is_default()
        return bool(known(self._store, "has_index_of", other._store))

    def _require_equal(self, other: "Index") -> None:
        if not self._has_labels_of(other):
            raise UnsupportedError(*_UNALIGNED)
        are_whole = isinstance(self, Whole) and isinstance(other, Whole)
        if are_whole or not is_known_equal(self._picks, other._picks):
            refuse_unless(len(self) == len(other), *_UNALIGNED)
            if not are_whole:
                refuse_unless(np.all(self._positions() == other._positions()), *_UNALIGNED)

    # As the user sees it

    def _has(self, name: str) -> bool:
        """An index of dates has attributes that others lack."""
        return folded(_is_of_times, name)

    def _attribute(self, name: str) -> Array:
        labels = self._column()
        is_field = name in OF_MOMENTS or name in OF_DURATIONS
        if not (is_field and isinstance(labels, COLUMNS["times"])) or labels._coding._has_gaps:
            refuse(f"The attribute `{name}`", self, "Use to_series(), and its `dt`.")
        return getattr(labels.dt, name)._data

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice) or np.ndim(key):
            return self._select(key._array() if isinstance(key, Held) else key)
        if not -len(self) <= key < len(self):
            raise IndexError(f"index {key} is out of bounds for axis 0 with size {len(self)}")
        return self._label(key + len(self) if key < 0 else key)

    def __iter__(self) -> Iterator[Any]:
        for k in range(len(self)):
            yield self._label(k, True)

    def __contains__(self, label: Any) -> bool:
        return bool(self._matches(label).any())

    def _array(self) -> Array:
        return self._column()._array()

    to_numpy = _array

    @property
    def values(self) -> Array:
        return self._column().values

    def to_series(self) -> Any:
        return self._column()

    def min(self) -> Any:
        return self._column().min()

    def max(self) -> Any:
        return self._column().max()

    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)


class Whole(Index):
    """Every row, in order. Only the length of `_picks` counts."""

    def _position(self, k: Any) -> Any:
        return k

    def _positions(self) -> Array:
        return np.arange(len(self._picks))

    def _take(self, data: Any) -> Any:
        return data

    def _has_rows(self) -> bool:
        return super()._has_rows() if self._store is None else bool(known(self._store, "has_rows"))

    def _find(self, label: Any) -> Any:
        if not (self._is_default() and is_position(label)):
            return super()._find(label)
        if not 0 <= label < len(self):
            raise KeyError(label)
        return label


class Names(Index):
    """The columns of a table, as the labels of a row. `_store` is a tuple of them."""

    def _select(self, key: Any) -> Index:
        return Names(self._store, self._picks[key])

    def _column(self) -> Any:
        refuse("This use of the names of columns", self, "Take them one at a time.")

    def _label(self, k: Any, is_pythons: bool = False) -> Any:
        return self._store[self._picks[k]]

    def _matches(self, label: Any) -> Array:
        return np.array([name == label for name in self._store])[self._picks]

    def _has_labels_of(self, other: Index) -> bool:
        return isinstance(other, Names) and self._store == other._store

    def tolist(self) -> list[Any]:
        return [self._label(k) for k in range(len(self))]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())


COLUMNS: dict[str, Any] = {}
"""The classes of column, which build on indexes and on each other."""


def names(labels: tuple[Any, ...]) -> Names:
    return Names(labels, np.arange(len(labels)))


def default(count: int) -> Whole:
    return Whole(None, np.empty(count, bool))


def is_position(key: Any) -> bool:
    return isinstance(key, int | np.integer) and not isinstance(key, bool | Held)


def is_mask(key: Any) -> bool:
    if isinstance(key, Held):
        return isinstance(key, COLUMNS["numbers"]) and key._data.dtype.kind == "b"
    return isinstance(key, np.ndarray) and key.dtype.kind == "b" and key.ndim == 1


def mask_for(index: Index, key: Any) -> Array:
    if isinstance(key, Held):
        index._require_equal(key._index)  # type: ignore[attr-defined]
        return key._array()
    refuse_unless(len(key) == len(index), "This mask has another length.", "Give one for each row.")
    return key


def position_in(index: Index, key: Any) -> Any:
    """For `iloc` with one integer."""
    if isinstance(key, bool):
        raise TypeError("Cannot index by location index with a non-integer key")
    if not is_position(key):
        refuse("`iloc` with this key", index, "Give an integer, a slice or an array of integers.")
    if not -len(index) <= key < len(index):
        raise IndexError("single positional indexer is out-of-bounds")
    return key + len(index) if key < 0 else key


def selection(index: Index, key: Any) -> Any:
    """For `iloc` with anything but one position: a slice, a mask or an array. Else None."""
    if isinstance(key, slice):
        return key
    if isinstance(key, tuple):
        refuse("`iloc` with more indices than axes", index, "For several positions, give a list.")
    if not (isinstance(key, list) or np.ndim(key)):
        return None
    key = np.asarray(key)
    if is_mask(key):
        return mask_for(index, key)
    if key.dtype.kind not in "iu" or key.ndim != 1:
        refuse("`iloc` with this key", index, "Give an integer, a slice or an array of integers.")
    if np.any((key < -len(index)) | (key >= len(index))):
        raise IndexError("positional indexers are out-of-bounds")
    return key
