"""A DataFrame that is shared, captured, or one of some groups."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from loopwise.library.held import Held, Original, fetched, known, refuse
from loopwise.library.intrinsics import Array, is_real, refuse_unless, static
from loopwise.library.tables import indexes, rows
from loopwise.library.tables.columns import Column
from loopwise.library.tables.items import Accessor, Base
from loopwise.library.tables.numbers import Series
from loopwise.library.tables.selections import Selections, repeated
from loopwise.library.tables.stored import Table
from loopwise.library.tables.timed import Times
from loopwise.library.times.values import Time


def _listed(names: Any) -> list[Any]:
    return list(names) if isinstance(names, list | tuple | indexes.Names) else [names]


def _is_all(key: Any) -> bool:
    return isinstance(key, slice) and key.start is None and key.stop is None and key.step is None


def _reduction(name: str) -> Any:
    def reduce(self: "Frame", axis: Any = 0, **options: Any) -> Series:
        if not isinstance(axis, int) or self._common_dtype() is None:
            refuse(f"This `{name}`", self, "Select the columns of numbers, as in table[[...]].")
        if static(axis) not in (0, 1):
            raise ValueError(f"No axis named {axis} for object type DataFrame")
        if static(axis) == 0:
            each = [getattr(self._column(x), name)(**options) for x in self._names()]
            return Series(np.array(each), self.columns, None)
        each = [getattr(Series(x, self.columns, None), name)(**options) for x in self._array()]
        return Series(np.array(each), self._index, None)

    return reduce


class Frame(Table, Selections):
    original = Original("pandas", "DataFrame")
    _row = rows.SeriesRow
    _rewrite = "Do that outside the function, or work on single columns, or on to_numpy()."

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self._names())

    @property
    def ndim(self) -> int:
        return 2

    @property
    def size(self) -> int:
        return len(self) * len(self._names())

    @property
    def empty(self) -> bool:
        return self.size == 0

    @property
    def columns(self) -> Any:
        return indexes.names(self._names())

    def __iter__(self) -> Iterator[Any]:
        return iter(self._names())

    def __contains__(self, name: Any) -> bool:
        return name in self._names()

    @property
    def values(self) -> Array:
        return self._array().copy()

    def to_numpy(self, dtype: Any = None, copy: bool = False) -> Array:
        return np.array(self._array(), dtype)

    def copy(self) -> Self:
        return self.__class__(self._rows, self._index, self._chosen, self._added)

    # Columns

    def __getitem__(self, key: Any) -> Any:
        if indexes.is_mask(key):
            return self._select(indexes.mask_for(self._index, key))
        if isinstance(key, slice):
            return self._sliced(key)
        if isinstance(key, list | indexes.Names):
            return self._with_columns(key)
        if isinstance(key, Held | np.ndarray | tuple) or callable(key):
            refuse("This index", self, "Give a name, a list of names, or a mask.")
        return self._column(static(key))

    def _as_column(self, value: Any) -> Any:
        if isinstance(value, Base):
            self._index._require_equal(value._index)
            return value._like(value._data)
        if isinstance(value, Time):
            return Times._of(value._like(self._spread(value._ticks)), self._index)
        if isinstance(value, Held) or not (is_real(value) or isinstance(value, list | np.ndarray)):
            refuse("Assigning this as a column", self, "Give numbers, dates or another column.")
        return Series(self._spread(np.asarray(value)), self._index, None)

    def _spread(self, x: Array) -> Array:
        if np.ndim(x) == 0:
            return np.full(len(self), x)
        cause = "A new column needs one item for each row."
        refuse_unless(x.ndim == 1 and len(x) == len(self), cause, "Give it as many.")
        return x.copy()

    def __setitem__(self, name: Any, value: Any) -> None:
        if not isinstance(name, str):
            refuse("Assigning anything but one column", self, "Assign the columns one at a time.")
        name, names = static(name), self._names()
        object.__setattr__(self, "_added", {**self._added, name: self._as_column(value)})
        object.__setattr__(self, "_chosen", names if name in names else (*names, name))

    def _assign_where(self, key: Any, value: Any) -> None:
        mask, name = self._rows_and_columns(key)
        if not isinstance(name, str):
            refuse("Assigning to anything but `loc[mask, name]`", self, "Use np.where.")
        is_new = static(name) not in self._names()
        column = self._as_column(np.nan) if is_new else self[name]
        column[mask] = value
        self[name] = column

    def assign(self, **columns: Any) -> Self:
        made = self.copy()
        for name, x in columns.items():
            made[name] = x(made) if callable(x) else x
        return made

    def drop(self, *, columns: Any) -> Self:
        dropped = self._with_columns(_listed(columns))._names()
        return self._with_columns([name for name in self._names() if name not in dropped])

    # Rows

    def _rows_and_columns(self, key: Any) -> tuple[Any, Any]:
        if not isinstance(key, tuple):
            return key, slice(None)
        if len(key) != 2:
            refuse(f"A tuple of {len(key)} indices", self, "Give the rows, and then the columns.")
        return key[0], key[1]

    def _at_position(self, key: Any) -> Any:
        key, names = self._rows_and_columns(key)
        if isinstance(names, list):
            return self._with_columns([self._names()[k] for k in names])._at_position(key)
        if not isinstance(names, slice):
            return self._column(self._names()[static(names)])._at_position(key)
        table = self.copy() if _is_all(names) else self._with_columns(self._names()[static(names)])
        if (chosen := indexes.selection(self._index, key)) is not None:
            return table._select(chosen)
        return rows.LocatedRow(table, indexes.position_in(self._index, key))

    def _at_label(self, key: Any) -> Any:
        key, names = self._rows_and_columns(key)
        if isinstance(names, slice) and not _is_all(names):
            refuse("A slice of names", self, "Give a list of them.")
        part = self.copy() if _is_all(names) else self[names]
        if _is_all(key):
            return part
        if isinstance(part, Column):
            return part._at_label(key)
        if isinstance(key, slice) or indexes.is_mask(key):
            return part[self._index._between(key) if isinstance(key, slice) else key]
        if isinstance(key, bool | list | np.ndarray | Base | indexes.Index):
            refuse("Indexing by several labels", self, "Use a mask, or iloc with positions.")
        return rows.LocatedRow(part, self._index._find(key))

    @property
    def iloc(self) -> Accessor:
        return Accessor(self, self._at_position)

    @property
    def loc(self) -> Accessor:
        return Accessor(self, self._at_label, self._assign_where)

    def itertuples(self, index: bool = True, name: Any = "Pandas") -> Iterator[Any]:
        table, kind = self.copy(), rows.IndexedTupleRow if static(index) else rows.TupleRow
        return (kind(table, k) for k in range(len(table)))

    def iterrows(self) -> Iterator[tuple[Any, Any]]:
        table = self.copy()
        return (
            (table._index._label(k, True), rows.IteratedRow(table, k)) for k in range(len(table))
        )

    def reset_index(self, *, drop: bool = False) -> Self:
        if not drop:
            refuse("`reset_index` without drop=True", self, self._rewrite)
        return self.__class__(self._rows, self._index._renumbered(), self._chosen, self._added)

    def set_index(self, keys: Any, *, drop: bool = True) -> Self:
        if not isinstance(keys, str) or static(keys) in self._added:
            refuse("`set_index` with anything but one of the original columns", self, self._rewrite)
        self._require(keys)
        store, rest = self._rows._store, self.drop(columns=keys) if drop else self
        labels = fetched(store, "labelled_by", known(store, "names").index(keys))
        index = self._rows.__class__(labels, self._rows._picks, self._index._has_rows() or None)
        return self.__class__(self._rows, index, rest._chosen, rest._added)

    def dropna(self, *, subset: Any = None) -> Self:
        keep = np.ones(len(self), bool)
        for name in self._names() if subset is None else _listed(subset):
            keep = keep & self[name].notna()._data
        return self._select(keep)

    def drop_duplicates(self, subset: Any = None, *, keep: Any = "first") -> Self:
        return self._select(~self.duplicated(subset, keep)._data)

    def duplicated(self, subset: Any = None, keep: Any = "first") -> Series:
        if keep not in ("first", "last"):
            refuse("This `keep`", self, 'Give "first" or "last".')
        columns = [self._sortable(x) for x in _listed(self.columns if subset is None else subset)]
        order = np.arange(len(self)) if keep == "first" else np.arange(len(self))[::-1].copy()
        return Series(repeated(columns, order), self._index, None)

    def _sortable(self, name: Any) -> Any:
        column = self[name]
        if not isinstance(column, Column):
            what = f"Comparing the items of the column {name!r}"
            refuse(what, self, "Give it one of NumPy's dtypes.")
        return column

    def _reordered(self, order: Array) -> Self:
        found = self._select(order)
        return self.__class__(
            found._rows, self._index._reordered(order), self._chosen, found._added
        )

    def sort_values(
        self, by: Any, *, ascending: Any = True, kind: str = "stable", ignore_index: bool = False
    ) -> Self:
        self._require_sort_kind(kind)
        names, table = _listed(by), self
        ways = ascending if isinstance(ascending, list | tuple) else [ascending] * len(names)
        for name, way in list(zip(names, ways, strict=True))[::-1]:
            table = table._reordered(table._sortable(name)._order(static(way)))
        return table.reset_index(drop=True) if ignore_index else table

    def nlargest(self, n: int, columns: Any) -> Self:
        return self.sort_values(columns, ascending=False).head(n if n > 0 else 0)

    def nsmallest(self, n: int, columns: Any) -> Self:
        return self.sort_values(columns).head(n if n > 0 else 0)

    sum, mean, median = _reduction("sum"), _reduction("mean"), _reduction("median")
    min, max = _reduction("min"), _reduction("max")
    std, var, count = _reduction("std"), _reduction("var"), _reduction("count")
