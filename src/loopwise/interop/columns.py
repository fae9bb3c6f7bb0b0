"""One column of pandas, Polars, Arrow or a record array, as a column of `library/tables`.

`name` is how a refusal speaks of it. The result has no index yet.
"""

import sys
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.interop import arrays, times
from loopwise.library.ragged import Ragged
from loopwise.library.tables.items import Base, Plain
from loopwise.library.tables.numbers import Series
from loopwise.library.tables.timed import Times
from loopwise.library.tables.words import Vocabulary, Words
from loopwise.library.times.values import DATE, NUMPY, PANDAS, PYTHON


def _with_nulls(name: str, fix: str) -> UnsupportedError:
    return UnsupportedError(
        f"{name} has missing values, which an array cannot hold.", f"Drop or fill them, {fix}"
    )


def _unsupported(name: str, what: str, rewrite: str) -> UnsupportedError:
    return UnsupportedError(f"{name} has {what}, which cannot be compiled.", rewrite)


def _timed(x: Any) -> Times:
    return Times(x._ticks, None, type(x))


def _numbers(data: Any, name: str, kind: type[Base] = Series) -> Base:
    if data.dtype.kind not in "biufc" or data.dtype.char in "egG":
        fix = "str" if data.dtype.kind == "S" else "float"
        raise _unsupported(name, f"dtype {data.dtype}", f"Convert it, as with .astype({fix}).")
    return (Plain if data.dtype.kind == "c" else kind)(data, None, None)


def _words(codes: Any, words: Any, kind: str, gap: str, name: str) -> Words:
    is_text = all(type(x) is str for x in words) if words.dtype == object else not len(words)
    if not is_text and words.dtype.kind not in "biuf":
        raise _unsupported(
            name,
            f"categories of type {type(words[0]).__name__}",
            "Convert it with .astype(str), or take .cat.codes.",
        )
    words = words if len(words) else np.array([""], object)
    fill = "None" if kind == "strings" and gap != "str" else gap
    gap = gap if gap and len(codes) and codes.min() < 0 else ""
    order = np.argsort(words, kind="stable")
    holds = "text" if is_text else "numbers"
    return Words(codes, None, Vocabulary(words, order, kind, holds, gap, fill))


def from_numpy(data: Any, name: str) -> Base:
    if data.dtype.kind in "mM":
        return _timed(times.from_numpy(data, name, NUMPY))
    if data.dtype.kind == "O" and not all(type(x) is str for x in data.flat):
        raise _unsupported(name, "objects", "Give it a dtype of numbers, strings or dates.")
    return Base(data, None, None) if data.dtype.kind in "UO" else _numbers(data, name)


def from_pandas(x: Any, name: str) -> Base:
    """A Series or an Index."""
    pandas, dtype = sys.modules["pandas"], x.dtype
    if isinstance(dtype, pandas.CategoricalDtype):
        kind = "ordered" if dtype.ordered else "categories"
        return _words(x.array.codes, dtype.categories.to_numpy(), kind, "nan", name)
    if isinstance(dtype, pandas.DatetimeTZDtype):
        raise times.with_zone(name, "with .dt.tz_localize(None).")
    if isinstance(dtype, np.dtype):
        if dtype.kind in "mM":
            return _timed(times.from_numpy(x.to_numpy(), name, PANDAS))
        return _objects(x.to_numpy(), name) if dtype.kind == "O" else _numbers(x.to_numpy(), name)
    if dtype.na_value is pandas.NA and x.isna().any():
        raise _with_nulls(name, "with dropna or fillna. For numbers, astype(float) gives NaN.")
    if isinstance(dtype, pandas.StringDtype) or dtype.kind == "U":
        codes, words = x.array.factorize()
        return _words(codes, np.asarray(words, object), "strings", "str", name)
    if dtype.kind in "biuf":
        return _numbers(np.asarray(x), name, Base)
    how = ".dt.to_timestamp()" if isinstance(dtype, pandas.PeriodDtype) else ".astype(...)"
    raise _unsupported(name, f"dtype {dtype}", f"Convert it to one of NumPy's, with {how}.")


def _objects(items: Any, name: str) -> Base:
    pandas = sys.modules["pandas"]
    try:
        codes, words = pandas.factorize(items)
    except TypeError:  # They cannot be hashed.
        codes, words = None, items
    if all(isinstance(x, str) for x in words):
        words = np.fromiter(map(str, words), object)
        gaps = {*map(type, items[codes < 0])}
        if len(gaps) > 1 or not gaps <= {float, type(None)}:
            raise _with_nulls(name, 'as with fillna("").')
        return _words(codes, words, "strings", "nan" if gaps == {float} else "None", name)
    if (found := times.from_items(items, name)) is not None:
        return _timed(found)
    kinds = {*map(type, items)}
    if kinds == {np.ndarray} and len({(x.dtype, x.ndim) for x in items}) == 1:
        return Base(Ragged.from_rows(items), None, None)
    raise _unsupported(
        name,
        f"dtype object, with items of type {' and '.join(sorted(x.__name__ for x in kinds))}",
        "Convert it with pd.to_numeric, pd.to_datetime or .astype(str). For lists, use "
        ".map(np.array).",
    )


def from_arrow(x: Any, name: str) -> Base:
    arrow = sys.modules["pyarrow"]
    x, types = x.combine_chunks() if isinstance(x, arrow.ChunkedArray) else x, arrow.types
    if x.null_count:
        raise _with_nulls(name, "with drop_null or fill_null.")
    if types.is_dictionary(x.type):
        x = x.dictionary_decode()
    if types.is_string(x.type) or types.is_large_string(x.type):
        coded = x.dictionary_encode()
        words = coded.dictionary.to_numpy(zero_copy_only=False)
        return _words(coded.indices.to_numpy(), words, "strings", "", name)
    if arrays.has_arrow_lists(x):
        return Base(Ragged.from_arrow(x), None, None)
    if getattr(x.type, "tz", None):
        raise times.with_zone(name, "with pyarrow.compute.local_timestamp.")
    return _converted(x.to_numpy(zero_copy_only=False), types.is_date(x.type), name, x.type)


def from_polars(x: Any, name: str) -> Base:
    polars = sys.modules["polars"]
    if x.null_count():
        raise _with_nulls(name, "with drop_nulls or fill_null.")
    if x.dtype in (polars.String, polars.Categorical, polars.Enum):
        words = x.cast(polars.String).unique()
        codes = x.cast(polars.String).cast(polars.Enum(words)).to_physical().to_numpy()
        return _words(codes.astype(np.int32), words.to_numpy(), "strings", "", name)
    if x.dtype == polars.List:
        return Base(Ragged.from_rows(x.to_list()), None, None)
    if getattr(x.dtype, "time_zone", None):
        raise times.with_zone(name, "with .dt.replace_time_zone(None).")
    return _converted(x.to_numpy(), x.dtype == polars.Date, name, x.dtype)


def _converted(data: Any, is_date: bool, name: str, dtype: Any) -> Base:
    """The items of Arrow and Polars are Python's dates and durations."""
    if data.dtype.kind == "O":
        raise _unsupported(name, f"type {dtype}", "Cast it to numbers, strings or timestamps.")
    if data.dtype.kind not in "mM":
        return _numbers(data, name)
    coarse = data.astype(f"{data.dtype.char}8[{'D' if is_date else 'us'}]", copy=False)
    if coarse.dtype != data.dtype and not is_date and (coarse != data).any():
        raise _unsupported(name, "fractions of a microsecond", "Cast it to microseconds.")
    return _timed(times.from_numpy(coarse, name, DATE if is_date else PYTHON))
