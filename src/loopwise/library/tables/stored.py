"""Tables whose columns are read from a store: what all share, record arrays, and groups."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.held import Held, Original, block_of, fetched, known, refuse
from loopwise.library.intrinsics import Array, folded, static
from loopwise.library.sources import Source
from loopwise.library.tables import indexes, rows
from loopwise.library.tables.indexes import Index
from loopwise.library.tables.numbers import Series


def _shared_dtype(dtypes: tuple[str, ...]) -> Any:
    """The one to which pandas brings a row, or None for objects."""
    has_objects = not dtypes or "object" in dtypes or ("bool" in dtypes and len({*dtypes}) > 1)
    return None if has_objects else np.result_type(*dtypes)


def _are_alike(dtypes: tuple[str, ...]) -> bool:
    return len({*dtypes}) == 1 and dtypes[0] != "object"


def _positions(names: tuple[Any, ...], wanted: tuple[Any, ...]) -> tuple[int, ...]:
    return tuple(range(len(names))) if names == wanted else tuple(map(names.index, wanted))


@dataclass(frozen=True, eq=False)
class Table(Held, Source):
    """A mapped table of Arrow or Polars, and the base of the other kinds."""

    _rows: Index
    """In the store, which it holds."""
    _index: Index
    _chosen: Any
    """The names of its columns. None for all of the store's."""
    _added: Any
    """The columns that the function has assigned, by name."""

    original: ClassVar[Any] = object
    _row: ClassVar[Any] = rows.Row
    _lists_its_items = True

    def __len__(self) -> int:
        return len(self._rows)

    def _example(self, index: int) -> Any:
        return self._row(self, index)

    def _names(self) -> tuple[Any, ...]:
        return known(self._rows._store, "names") if self._chosen is None else self._chosen  # type: ignore[no-any-return]

    def _has(self, name: str) -> bool:
        return name in self._names()

    def _require(self, name: Any) -> None:
        names = self._names()
        if names.count(name) > 1 or (name not in names and None in names):
            raise UnsupportedError(
                f"The column {name!r} cannot be told among labels that repeat or have levels.",
                "Give each column a string of its own, with table.columns = [...].",
            )
        if name not in names:
            self._lack(name)

    def _lack(self, name: Any) -> None:
        raise KeyError(name)

    def _stored(self, name: Any) -> Any:
        """With all the rows of the store."""
        store = self._rows._store
        return fetched(store, "column", known(store, "names").index(name))

    def _column(self, name: Any) -> Any:
        self._require(name)
        if name in self._added:
            return self._added[name]._like(self._added[name]._data, self._index)
        column = self._stored(name)
        return column._like(self._rows._take(column._data), self._index)

    def _cell(self, name: Any, k: Any, is_pythons: bool) -> Any:
        self._require(name)
        if name in self._added:
            return self._added[name]._item(self._added[name]._data[k], is_pythons)
        column = self._stored(name)
        return column._item(column._data[self._rows._position(k)], is_pythons)

    def _select(self, key: Any) -> Self:
        """A mask is searched once, so that all columns are known to have one length."""
        key = np.flatnonzero(key) if indexes.is_mask(key) else key
        added = {name: x._like(x._data[key]) for name, x in self._added.items()}
        return self.__class__(
            self._rows._select(key), self._index._select(key), self._chosen, added
        )

    def _with_columns(self, names: Any) -> Self:
        names = tuple([static(name) for name in names])
        for name in names:
            self._require(name)
        added = {name: x for name, x in self._added.items() if name in names}
        return self.__class__(self._rows, self._index, names, added)

    def __getitem__(self, key: Any) -> Any:
        return self._with_columns(key)

    # As numbers

    def _dtypes(self) -> tuple[str, ...]:
        store = self._rows._store
        names, dtypes = known(store, "names"), known(store, "dtypes")
        if self._chosen is None:
            return dtypes  # type: ignore[no-any-return]
        own = {
            name: x.dtype.name if isinstance(x, Series) else "object"
            for name, x in self._added.items()
        }
        return tuple([own[x] if x in own else dtypes[names.index(x)] for x in self._chosen])

    def _common_dtype(self) -> Any:
        return folded(_shared_dtype, self._dtypes())

    def _has_one_dtype(self) -> bool:
        return folded(_are_alike, self._dtypes())

    def _matrix(self, is_exact: bool) -> Array:
        """Of the store, without added columns."""
        store = self._rows._store
        wanted = folded(_positions, known(store, "names"), self._names())
        return fetched(store, "matrix", wanted, is_exact)

    def _numbers_at(self, k: Any) -> Array:
        if self._added:
            return np.array([self._cell(name, k, False) for name in self._names()])
        return self._matrix(True)[self._rows._position(k)].copy()

    def _array(self) -> Array:
        if self._added:
            return np.stack([self._column(name)._array() for name in self._names()], axis=1)
        return self._rows._take(self._matrix(False))

    def _variable(self) -> Any:
        return folded(block_of, type(self))(self._array())


class Records(Table):
    """A record array with one axis."""

    original = np.ndarray
    _row = rows.Record
    _rewrite = "Take its fields by name."

    def _lack(self, name: Any) -> None:
        raise ValueError(f"no field of name {name}")

    def _array(self) -> Array:
        refuse("This use of records", self, self._rewrite)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self._column(static(key))._array()
        if isinstance(key, list) and key and isinstance(key[0], str):
            return self._with_columns(key)
        if isinstance(key, slice):
            return self._select(key)
        if isinstance(key, list) or np.ndim(key):
            return self._select(np.arange(len(self))[key])
        if not -len(self) <= key < len(self):
            raise IndexError(f"index {key} is out of bounds for axis 0 with size {len(self)}")
        return self._example(key + len(self) if key < 0 else key)

    def __iter__(self) -> Iterator[Any]:
        for k in range(len(self)):
            yield self._example(k)

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    @property
    def size(self) -> int:
        return len(self)


@dataclass(frozen=True, eq=False)
class Groups(Held, Source):
    """Group `k` has the rows `_order[_offsets[k] : _offsets[k + 1]]` of a table or a column."""

    _offsets: Array
    _order: Array
    _whole: Any

    original = Original("pandas.api.typing", "DataFrameGroupBy")
    _rewrite = "Pass it to vmap, which gives the function one group at a time."

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def _array(self) -> Array:
        refuse("Making an array", self, self._rewrite)

    def _example(self, index: int) -> Any:
        start, stop = self._offsets[index], self._offsets[index + 1]
        picks, whole = self._order[start:stop].copy(), self._whole
        chosen = Index(whole._index._store, picks, True)
        if isinstance(whole, Table):
            return whole.__class__(chosen, chosen, None, {})
        return whole._like(whole._data[picks], chosen)
