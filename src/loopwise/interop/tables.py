"""Tables, columns, groups and dates, as the objects of `library/tables` and `library/times`.

`interop/held.py` imports this only once it has met one.
"""

import sys
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.interop import columns, stores, times
from loopwise.library.tables.frames import Frame
from loopwise.library.tables.indexes import Whole
from loopwise.library.tables.items import Base
from loopwise.library.tables.stored import Groups, Records, Table
from loopwise.library.tables.timed import Times
from loopwise.library.times.values import Time


def _rows(store: stores.Store | None, count: int) -> Whole:
    return Whole(store, np.empty(count, bool))


def _table(kind: type[Table], store: stores.Store) -> Table:
    rows = _rows(store, len(store.table))
    return kind(rows, rows, None, {})


def _series(x: Any, name: str) -> Base:
    name = name if x.name is None else f"The column {x.name!r}"
    column = columns.from_pandas(x, name)
    return column._like(column._data, _rows(stores.PandasStore(x), len(x)))


def convert(x: Any, name: str = "An argument") -> Any:
    """For anything that `held.is_tabular`."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(x, pandas.DataFrame):
        return _table(Frame, stores.PandasStore(x))
    if pandas and isinstance(x, pandas.Series):
        return _series(x, name)
    if pandas and isinstance(x, pandas.core.groupby.GroupBy):
        return _groups(x)
    if isinstance(x, np.void):
        return convert(np.array([x]), name)._example(0)
    if not isinstance(x, np.ndarray):
        return times.from_scalar(x, name)
    if x.dtype.kind in "mM":
        return times.from_numpy(x, name)
    if x.ndim != 1:
        raise UnsupportedError(
            f"{name} is a record array with {x.ndim} axes, which cannot be compiled.",
            "Pass its .ravel(), or its fields as separate arrays.",
        )
    return _table(Records, stores.RecordStore(x))


def mapped(x: Any, package: str) -> Any:
    """For an argument that `held.rows` has found to be a table, groups or dates."""
    if isinstance(x, list):
        found = times.from_items(x, "An item of a mapped list")
        return None if found is None else Times(found._ticks, None, type(found))
    if package == "pandas":
        is_index = not (hasattr(x, "iloc") or hasattr(x, "ngroup"))
        return columns.from_pandas(x, "An argument") if is_index else convert(x)
    if len(getattr(x, "shape", ())) == 2:
        return _table(Table, (stores.PolarsStore if package == "polars" else stores.ArrowStore)(x))
    return (columns.from_polars if package == "polars" else columns.from_arrow)(x, "An argument")


def _groups(groups: Any) -> Groups:
    """One stable sort of the rows by the number of their group. A missing key has no number."""
    numbers, count = groups.ngroup().to_numpy(), groups.ngroups
    numbers = np.nan_to_num(numbers, nan=count).astype(np.min_scalar_type(count))
    sizes = np.bincount(numbers, minlength=count)[:count]
    if not sizes.all():
        raise UnsupportedError(
            "A groupby that has empty groups cannot be compiled.",
            "Pass observed=True to groupby; or for a frequency, group by .dt.floor(...).",
        )
    if hasattr(getattr(groups, "_grouper", None), "bins"):
        raise UnsupportedError(
            "A groupby by a `pd.Grouper` with a frequency cannot be compiled.",
            'Group by a column of periods, such as table.time.dt.floor("D").',
        )
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    return Groups(offsets, np.argsort(numbers, kind="stable"), convert(groups._selected_obj))


def example(x: Any, k: int) -> Any:
    """Of a mapped argument, as plain Python has it."""
    if isinstance(x, Groups):
        return x._whole._index._store.table.iloc[x._order[x._offsets[k] : x._offsets[k + 1]]]
    if isinstance(x, Table):
        return x._rows._store.example(k)
    item = x._example(k)
    return times.to_original(type(item), item._ticks) if isinstance(item, Time) else item
