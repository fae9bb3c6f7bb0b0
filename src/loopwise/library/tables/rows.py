"""One row of a table. Each field is read from its column when it is asked for."""

import collections
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from loopwise.library.held import Held, Original, refuse
from loopwise.library.intrinsics import Array, folded, is_static, static
from loopwise.library.tables import indexes
from loopwise.library.tables.items import Accessor
from loopwise.library.tables.numbers import Series

_UNROLLED = 32
"""A row with more fields is iterated as one array, if they have one dtype."""


@dataclass(frozen=True, eq=False)
class Row(Held):
    """Of Arrow or Polars. Apart from its fields, it is an array."""

    _table: Any
    _k: Any

    original: ClassVar[Any] = np.ndarray
    _delegates = _lists_its_items = True
    _fields_come_first: ClassVar[bool] = True
    """Whether a column hides an attribute of the same name."""

    def _field(self, name: Any) -> Any:
        return self._table._cell(name, self._k, False)

    def _names(self) -> tuple[Any, ...]:
        return self._table._names()  # type: ignore[no-any-return]

    def _has(self, name: str) -> bool:
        return name in self._names()

    def _attribute(self, name: str) -> Any:
        return self._field(name)

    def _array(self) -> Array:
        return self._table._numbers_at(self._k)

    def _plain(self) -> Any:
        return self._array()

    def __len__(self) -> int:
        return len(self._names())

    def __iter__(self) -> Any:
        if len(self) > _UNROLLED and self._table._has_one_dtype():
            return iter(self._array())
        return iter([self._field(name) for name in self._names()])

    def _at_position(self, key: Any) -> Any:
        if indexes.is_position(key) and is_static(key) and -len(self) <= key < len(self):
            return self._field(self._names()[key])
        return self._array()[key]

    def __getitem__(self, key: Any) -> Any:
        names = self._names()
        if isinstance(key, list) and key and all(isinstance(x, str) for x in key):
            return self.__class__(self._table[key], self._k)
        if isinstance(key, str) or (indexes.is_position(key) and folded(_has_own_numbers, names)):
            return self._field(static(key))
        return self._at_position(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        refuse("Assigning a field of a row", self, "Keep the value in a variable, and return it.")


def _has_own_numbers(names: tuple[Any, ...]) -> bool:
    """Whether integers are labels, and not positions."""
    return any(isinstance(x, int | float) and x != k for k, x in enumerate(names))


class Record(Row):
    """Of a record array."""

    original = np.void

    def _plain(self) -> Any:
        refuse("This operation", self, "Take the fields by name.")

    def _array(self) -> Array:
        refuse("Making an array", self, "Take the fields by name.")

    def __iter__(self) -> Iterator[Any]:
        return iter([self._field(name) for name in self._names()])


class SeriesRow(Row):
    """Of a mapped DataFrame. Apart from its fields, it is a Series."""

    original = Original("pandas", "Series")
    _fields_come_first = False

    def _field(self, name: Any) -> Any:
        """Beside other dtypes, every loop over rows gives Python's bools, which add as counts."""
        x = self._table._cell(name, self._k, False)
        return bool(x) if isinstance(x, np.bool_) and not self._table._has_one_dtype() else x

    def _plain(self) -> Any:
        return Series(self._array(), indexes.names(self._names()), None)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice | Held) or indexes.is_mask(key):
            return self._plain()[key]
        return super().__getitem__(key)

    def __contains__(self, name: Any) -> bool:
        return name in self._names()

    @property
    def size(self) -> int:
        return len(self)

    @property
    def name(self) -> Any:
        return self._table._index._label(self._k)

    @property
    def index(self) -> Any:
        return indexes.names(self._names())

    @property
    def values(self) -> Array:
        return self._array().copy()

    def _located(self, key: Any) -> Any:
        is_field = is_static(key) and indexes.is_position(key)
        return self._at_position(key) if is_field else self._plain().iloc[key]

    @property
    def iloc(self) -> Accessor:
        return Accessor(self, self._located)

    def get(self, key: Any, default: Any = None) -> Any:
        return self._field(static(key)) if static(key) in self._names() else default

    def keys(self) -> Any:
        return self.index

    def items(self) -> Iterator[tuple[Any, Any]]:
        return iter([(name, self._field(name)) for name in self._names()])

    def to_dict(self) -> dict[Any, Any]:
        return {name: self._table._cell(name, self._k, True) for name in self._names()}


class LocatedRow(SeriesRow):
    """What `iloc` gives. If every column has numbers, they share a dtype."""

    _is_pythons: ClassVar[bool] = False

    def _field(self, name: Any) -> Any:
        dtype = self._table._common_dtype()
        found = self._table._cell(name, self._k, self._is_pythons and dtype is None)
        return found if dtype is None else dtype.type(found)


class IteratedRow(LocatedRow):
    """What `iterrows` gives. Otherwise it has Python's numbers."""

    _is_pythons = True


def _tuple_fields(names: tuple[Any, ...]) -> tuple[str, ...]:
    return collections.namedtuple("Pandas", [*map(str, names)], rename=True)._fields  # type: ignore[attr-defined, no-any-return]


class TupleRow(Row):
    """What `itertuples` gives."""

    original = tuple
    _before: ClassVar[tuple[str, ...]] = ()
    """The fields that come before the columns."""

    def _names(self) -> tuple[Any, ...]:
        return folded(_tuple_fields, (*self._before, *self._table._names()))

    def _field(self, name: Any) -> Any:
        position = self._names().index(name) - len(self._before)
        if position < 0:
            return self._table._index._label(self._k, True)
        return self._table._cell(self._table._names()[position], self._k, True)

    def _plain(self) -> Any:
        return tuple([self._field(name) for name in self._names()])

    def _array(self) -> Array:
        return np.array(self._plain())

    def __iter__(self) -> Any:
        return iter(self._plain())

    def __getitem__(self, key: Any) -> Any:
        if indexes.is_position(key) and is_static(key):
            return self._field(self._names()[key])
        return self._plain()[key]


class IndexedTupleRow(TupleRow):
    _before = ("Index",)
