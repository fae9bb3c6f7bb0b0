"""Arguments from libraries whose operations are not NumPy's, when they are not mapped.

A pandas column skips NaN, aligns on labels and has another default `ddof`. xarray, Polars, Arrow
and PyTorch differ in like ways, as may any class with operators of its own. So the function gets a
`library.held.Held`, and not a bare array.
"""

import array
import datetime
import sys
from typing import Any

import numpy as np

from loopwise import nests
from loopwise.errors import UnsupportedError
from loopwise.interop import arrays, sequences
from loopwise.library.held import Block, Buffer, Extension, Held, block_of

_PACKAGES = "pandas", "xarray", "polars", "pyarrow", "torch"
_SCALARS = (
    *(datetime.date, datetime.datetime, datetime.timedelta),
    *(np.datetime64, np.timedelta64, np.void, np.record),
)
_ARITHMETIC = "__add__", "__sub__", "__mul__", "__matmul__", "__array_ufunc__", "__array_function__"
"""Any other class that has one of these does more than hold an array."""


def _package(x: object) -> str:
    """Empty for all others."""
    names = (base.__module__.partition(".")[0] for base in type(x).__mro__)
    return next((name for name in names if name in _PACKAGES), "")


def is_tabular_class(kind: type) -> bool:
    """Whether it is one for which `library/tables` or `library/times` has a model."""
    if kind in _SCALARS:
        return True
    pandas = sys.modules.get("pandas")
    if not (pandas and kind.__module__.startswith("pandas")):
        return False
    scalars = pandas.Timestamp, pandas.Timedelta, type(pandas.NaT)
    groups = pandas.api.typing.DataFrameGroupBy, pandas.api.typing.SeriesGroupBy
    return kind in (pandas.DataFrame, pandas.Series, *scalars, *groups)


def is_tabular(x: Any) -> bool:
    if type(x) in (np.ndarray, np.recarray, np.memmap):
        return x.dtype.kind in "mM" or x.dtype.names is not None
    return is_tabular_class(type(x))


def tabular(x: Any, name: str) -> Any:
    """For the fetcher, which gives up at a `TypeError`."""
    from loopwise.interop import tables

    if not is_tabular(x):
        raise TypeError
    return tables.convert(x, name)


def whole(x: Any, backend: str) -> Any:
    """An argument that is not mapped."""
    if is_tabular_class(type(x)) and hasattr(x, "iloc"):
        return tabular(x, "An argument")
    data = arrays.convert(backend, x)
    if data is x or not isinstance(data, np.ndarray):
        return data
    kind: Any = type(x)
    if isinstance(x, array.array | bytearray | memoryview):
        return block_of(kind, Buffer if data.ndim == 1 else Block)(data)
    if not (package := _package(x)) and not any(hasattr(x, name) for name in _ARITHMETIC):
        return data
    _require_same_axes(x, data)
    is_extension = package == "pandas" and not isinstance(getattr(x, "dtype", data.dtype), np.dtype)
    return block_of(kind, Extension if is_extension else Block)(data)


def _has_rows(x: Any, package: str) -> bool:
    """Whether its examples are more than numbers, or rows of an array."""
    if package == "pandas":
        if hasattr(type(x), "ngroup") or hasattr(type(x), "itertuples"):
            return True
        return hasattr(x, "array") and x.dtype.kind in "mM"
    if package not in ("polars", "pyarrow"):
        return False
    kind = getattr(x, "dtype", None) if package == "polars" else getattr(x, "type", None)
    is_table = hasattr(type(x), "columns") and len(getattr(x, "shape", ())) == 2
    return is_table or str(kind).lower().startswith(("date", "timestamp", "duration"))


def rows(x: Any) -> Any:
    """For an argument that is mapped along its first axis: a table, groups or dates. Else None."""
    package = _package(x)
    is_times = type(x) is list and bool(x) and is_tabular_class(type(x[0]))
    if not (is_times or _has_rows(x, package)):
        return None
    from loopwise.interop import tables

    return tables.mapped(x, package)


def bare(nest: Any) -> Any:
    """With an array in place of each `Held`."""
    if isinstance(nest, Held):
        return nest._array()
    parts = nests.nest_contents(nest)
    return parts.layout.build([*map(bare, parts.items)]) if parts else nest


def like(x: Any, data: Any) -> Any:
    """`data`, in a holder of the kind that `x` is, if that has a meaning of its own."""
    package = _package(x)
    if package == "pandas" and hasattr(x, "axes"):
        return type(x)(data, *x.axes)
    return x.copy(data=data) if package == "xarray" else data


def examples(x: Any, data: Any) -> Any:
    """For a mapped argument `x`, which is `data` as an array: what iterating over it gives."""
    if data is x and is_tabular_class(type(x)):
        return x
    if (package := _package(x)) in ("xarray", "torch") and getattr(x, "ndim", 0) > 1:
        raise UnsupportedError(
            f"Each example of this {type(x).__name__} is one too, and its operations differ from "
            "an ndarray's.",
            "Pass np.asarray(...) of it, if that is what you mean.",
        )
    if package and isinstance(data, np.ndarray):
        _require_same_axes(x, data)
        _require_exact_columns(x, data)
    dtype = getattr(x, "dtype", None)
    has_numpys_scalars = hasattr(dtype, "numpy_dtype") and not hasattr(dtype, "pyarrow_dtype")
    has_pythons = package in ("pandas", "polars") or isinstance(x, memoryview)
    if has_pythons and data.ndim == 1 and not has_numpys_scalars:
        return sequences.as_python(data)
    return data


def _require_same_axes(x: Any, data: Any) -> None:
    if len(getattr(x, "shape", data.shape)) != data.ndim:
        raise UnsupportedError(
            f"Each item of this {type(x).__name__} is a column too, and not an ndarray.",
            "Pass np.asarray(...) of it, if that is what you mean.",
        )


def _require_exact_columns(table: Any, data: Any) -> None:
    """A row has one dtype, which may be too coarse for integers such as times in nanoseconds."""
    if data.ndim != 2 or data.dtype.kind != "f":
        return
    for k in range(data.shape[1]):
        column = np.asarray(table.iloc[:, k] if hasattr(table, "iloc") else _column(table, k))
        if column.dtype.kind in "iu" and np.any(np.abs(data[:, k]) >= 2.0**53):
            raise UnsupportedError(
                f"Column {k} of this {type(table).__name__} has integers that a row of floats "
                "would round.",
                "Map the columns as separate arguments.",
            )


def _column(table: Any, k: int) -> Any:
    return table.to_series(k) if hasattr(table, "to_series") else table.column(k)
