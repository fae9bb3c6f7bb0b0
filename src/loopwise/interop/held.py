"""Arguments from libraries whose operations are not NumPy's, when they are not mapped.

A pandas column skips NaN, aligns on labels and has another default `ddof`. xarray, Polars, Arrow
and PyTorch differ in like ways, as may any class with operators of its own. So the function gets a
`library.held.Held`, and not a bare array.
"""

import array
import functools
import sys
from typing import Any

import numpy as np

from loopwise import nests
from loopwise.errors import UnsupportedError
from loopwise.interop import sequences
from loopwise.library.held import Buffer, Extension, Held, Series

_PACKAGES = "pandas", "xarray", "polars", "pyarrow", "torch"
_ARITHMETIC = "__add__", "__sub__", "__mul__", "__matmul__", "__array_ufunc__", "__array_function__"
"""Any other class that has one of these does more than hold an array."""


def _package(x: object) -> str:
    """Empty for all others."""
    names = (base.__module__.partition(".")[0] for base in type(x).__mro__)
    return next((name for name in names if name in _PACKAGES), "")


@functools.cache
def _class(base: Any, original: Any, labels: int | None) -> Any:
    """All that is known when compiling is in the class, so that the data is the only field."""
    members = {"original": original, "_labels": labels, "__module__": base.__module__}
    made: Any = type(original.__name__, (base,), members)
    made._unlabelled = made if labels is None else _class(base, original, None)
    return made


class Wrapping:
    """For the arguments of one call."""

    def __init__(self) -> None:
        self._indexes: list[Any] = []

    def wrap(self, x: Any, data: Any) -> Any:
        """`data` is `x` as an array."""
        if data is x or not isinstance(data, np.ndarray):
            return data
        kind: Any = type(x)
        if isinstance(x, array.array | bytearray | memoryview):
            return _class(Buffer if data.ndim == 1 else Held, kind, None)(data)
        if not (package := _package(x)) and not any(hasattr(x, name) for name in _ARITHMETIC):
            return data
        _require_same_axes(x, data)
        is_series = package == "pandas" and kind is sys.modules[package].Series
        if is_series and isinstance(x.dtype, np.dtype) and x.dtype.kind in "biuf":
            return _class(Series, kind, self._labels(x.index))(data)
        is_extension = package == "pandas" and not isinstance(
            getattr(x, "dtype", data.dtype), np.dtype
        )
        return _class(Extension if is_extension else Held, kind, None)(data)

    def _labels(self, index: Any) -> int:
        """The same number for equal indexes, and 0 for 0, 1, 2 and so on."""
        if index.dtype.kind == "i" and index.equals(sys.modules["pandas"].RangeIndex(len(index))):
            return 0
        for k, other in enumerate(self._indexes, 1):
            if index.equals(other):
                return k
        self._indexes.append(index)
        return len(self._indexes)


def bare(nest: Any) -> Any:
    """With an array in place of each `Held`."""
    if isinstance(nest, Held):
        return nest._data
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
