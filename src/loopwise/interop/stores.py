"""A user's table, which converts its parts when they are asked for.

Compiled code has a store for one call. Its fetcher calls the methods that the function needed.
"""

import abc
import functools
import sys
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.interop import columns
from loopwise.library.tables.items import Base


class Store(abc.ABC):
    def __init__(self, table: Any) -> None:
        self.table = table

    @abc.abstractmethod
    def _labels(self) -> Any: ...

    @abc.abstractmethod
    def _column(self, position: int, name: str) -> Base: ...

    @abc.abstractmethod
    def example(self, position: int) -> Any:
        """A row, for plain Python."""

    def names(self) -> tuple[Any, ...]:
        """None stands for a label that compiled code cannot spell."""
        return tuple(x if type(x) in (str, int, float) else None for x in self._labels())

    def _name(self, position: int) -> str:
        return f"The column {self._labels()[position]!r}"

    def column(self, position: int) -> Base:
        return self._column(position, self._name(position))

    def dtypes(self) -> tuple[str, ...]:
        """As far as a row of numbers is concerned."""
        return ("object",) * len(self._labels())

    def has_rows(self) -> bool:
        return len(self.table) > 0

    def has_default_index(self) -> bool:
        return True

    def has_index_of(self, other: "Store") -> bool:
        return self is other

    def matrix(self, positions: tuple[int, ...], is_exact: bool) -> Any:
        """With `is_exact`, integers that a float would round are refused."""
        each = [self._numbers(k) for k in positions]
        found = np.stack(each, axis=1) if each else np.empty((len(self.table), 0))
        for k, x in zip(positions, each, strict=True):
            may_round = is_exact and found.dtype.kind == "f" and x.dtype.kind in "iu" and len(x)
            if may_round and max(-int(x.min()), int(x.max())) >= 2**53:
                raise UnsupportedError(
                    f"{self._name(k)} has integers that a row of floats would round.",
                    "Take the fields of the row by name.",
                )
        return found

    def _numbers(self, position: int) -> Any:
        column = self.column(position)
        if column._coding is None and getattr(column._data, "ndim", 0) == 1:
            return column._data
        raise UnsupportedError(
            f"{self._name(position)} does not hold numbers, so these columns are no array.",
            'Select those that do, as in table[["a", "b"]], or take the fields by name.',
        )


class PandasStore(Store):
    """A DataFrame; or a Series, for its index."""

    @functools.cached_property
    def _known_labels(self) -> list[Any]:
        return list(self.table.columns)

    def _labels(self) -> Any:
        return self._known_labels

    def _column(self, position: int, name: str) -> Base:
        return columns.from_pandas(self.table.iloc[:, position], name)

    def example(self, position: int) -> Any:
        row = self.table.iloc[position]
        cells = [self.table.iat[position, k] for k in range(len(row))]
        cells = [bool(x) if isinstance(x, np.bool_) else x for x in cells]
        is_alike = len({*self.table.dtypes}) == 1
        return row if is_alike else type(row)(cells, row.index, object, row.name)

    def dtypes(self) -> tuple[str, ...]:
        each = self.table.dtypes
        return tuple(
            x.name if isinstance(x, np.dtype) and x.kind in "biufc" else "object" for x in each
        )

    def matrix(self, positions: tuple[int, ...], is_exact: bool) -> Any:
        dtypes = self.dtypes()
        if len({*dtypes}) == 1 and "object" not in dtypes and positions == (*range(len(dtypes)),):
            return self.table.to_numpy()
        return super().matrix(positions, is_exact)

    def has_default_index(self) -> bool:
        index = self.table.index
        is_whole = isinstance(index.dtype, np.dtype) and index.dtype.kind == "i"
        return bool(is_whole and index.equals(sys.modules["pandas"].RangeIndex(len(index))))

    def has_index_of(self, other: Store) -> bool:
        if self is other or (self.has_default_index() and other.has_default_index()):
            return True
        return bool(self.table.index.equals(other.table.index))

    def has_label(self, name: str) -> bool:
        return self.table.index.dtype.kind == "O" and name in self.table.index

    def labelled_by(self, position: int) -> Store:
        """One whose index is a column of this."""
        return PandasStore(self.table.iloc[:, :0].set_axis(self.table.iloc[:, position]))

    def index(self) -> Base:
        if self.table.index.nlevels > 1:
            raise UnsupportedError(
                "The labels of an index with several levels cannot be compiled.",
                "Make them columns, with reset_index() outside the function.",
            )
        return columns.from_pandas(self.table.index, "The index")


class _Fields(np.ndarray[Any, Any]):
    """A row of Arrow or Polars, for plain Python."""

    fields: dict[str, Any]

    def __getitem__(self, key: Any) -> Any:
        return self.fields[key] if isinstance(key, str) else np.asarray(self)[key]

    def __getattr__(self, name: str) -> Any:
        if name == "fields" or name not in self.fields:
            raise AttributeError(name)
        return self.fields[name]

    @classmethod
    def of(cls, fields: dict[str, Any]) -> Any:
        items = [*fields.values()]
        are_numbers = all(isinstance(x, int | float) for x in items)
        made = (np.array(items) if are_numbers else np.fromiter(items, object)).view(cls)
        made.fields = fields
        return made


class ArrowStore(Store):
    def _labels(self) -> Any:
        return self.table.column_names

    def _column(self, position: int, name: str) -> Base:
        return columns.from_arrow(self.table.column(position), name)

    def example(self, position: int) -> Any:
        return _Fields.of(self.table.slice(position, 1).to_pylist()[0])


class PolarsStore(Store):
    def _labels(self) -> Any:
        return self.table.columns

    def _column(self, position: int, name: str) -> Base:
        return columns.from_polars(self.table.to_series(position), name)

    def example(self, position: int) -> Any:
        return _Fields.of(self.table.row(position, named=True))


class RecordStore(Store):
    def _labels(self) -> Any:
        return self.table.dtype.names

    def _column(self, position: int, name: str) -> Base:
        return columns.from_numpy(np.asarray(self.table[self._labels()[position]]), name)

    def example(self, position: int) -> Any:
        return self.table.view(np.recarray)[position]
