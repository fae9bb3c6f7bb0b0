"""The arrays of other libraries, with as much of their own meaning as compiles.

The front end refuses, by name, whatever the original class has and these lack.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.intrinsics import Array, Scalar

REWRITE = "Do that outside the function, or take np.asarray(...) of it for NumPy's meaning."

_CONVERSIONS = ("array", "asarray", "ascontiguousarray", "ndim", "shape")
_BY_POSITION = (
    *(
        "average",
        "bincount",
        "column_stack",
        "convolve",
        "corrcoef",
        "count_nonzero",
        "cov",
        "diff",
    ),
    *("dot", "empty_like", "full_like", "histogram", "interp", "median", "nanmax", "nanmean"),
    *("nanmedian", "nanmin", "nanstd", "nansum", "nanvar", "norm", "ones_like", "outer"),
    *("percentile", "polyfit", "quantile", "searchsorted", "size", "sort", "where", "zeros_like"),
)
"""NumPy's functions that take a pandas column as a plain array."""
_METHODS = ("all", "any", "argmax", "argmin", "cumsum", "max", "mean", "min", "prod", "sum")
"""Those that call its method of the same name."""
_OPERATORS = (
    *("add", "subtract", "multiply", "divide", "power"),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
)
"""The ufuncs that pandas takes as operators, where those are NumPy's."""
_OF_BOOLS = "bitwise_and", "bitwise_or", "bitwise_xor", "power"
"""Those to which it gives other dtypes for a column of bools."""


def _refuse(what: str, x: "Held") -> NoReturn:
    raise UnsupportedError(f"{what} cannot be compiled for a {x.original.__name__}.", REWRITE)


@dataclass(frozen=True, eq=False)
class Held:
    """It can be measured, and made into an array."""

    _data: Array
    original: ClassVar[type]

    __array_priority__ = 1000

    def __len__(self) -> int:
        return len(self._data)

    def __bool__(self) -> bool:
        _refuse("A test of truth", self)

    @property
    def shape(self) -> Any:
        return self._data.shape

    @property
    def ndim(self) -> Any:
        return self._data.ndim

    def to_numpy(self) -> Array:
        return self._data

    numpy = to_numpy

    @property
    def values(self) -> Array:
        return self._data


class Extension(Held):
    """A pandas column whose `values` are not a NumPy array."""

    @property
    def values(self) -> NoReturn:
        _refuse("`values`, with a dtype that is not NumPy's,", self)


class Buffer(Held):
    """An `array.array`, a `bytearray` or a `memoryview`, whose items are Python's numbers."""

    def __iter__(self) -> Iterator[Scalar]:
        for x in self._data:
            yield x.item()

    def __getitem__(self, key: Any) -> Scalar:
        if isinstance(key, slice) or not -len(self._data) <= key < len(self._data):
            _refuse("A slice, or an index out of range,", self)
        return self._data[key].item()


def _without_dtype(x: Any) -> Any:
    """pandas takes a scalar operand as one of Python's numbers."""
    return x.item() if isinstance(x, np.generic | np.ndarray) and x.ndim == 0 else x


def _operator(function: Callable[..., Any], kinds: str = "iuf") -> tuple[Any, Any]:
    """The method and its reflection, for the kinds of dtype on which pandas does as NumPy does."""

    def apply(self: "Series", other: Any, reflected: bool = False) -> "Series":
        a, b = self._data, self._aligned(other)
        b = _without_dtype(b)
        dtype = np.result_type(a, b)
        is_widened = function is operator.floordiv and dtype == np.float32  # After a zero divisor.
        if dtype.kind not in kinds or is_widened or (function is operator.pow and a.dtype == bool):
            _refuse(f"This operator, with dtype {dtype},", self)
        return self._like(function(b, a) if reflected else function(a, b))

    return apply, lambda self, other: apply(self, other, True)


class Series(Held):
    """A pandas column of numbers."""

    _labels: ClassVar[int | None]
    """Equal for columns whose indexes are. It is 0 for 0, 1, 2 and so on, and None if unknown."""
    _unlabelled: ClassVar[type["Series"]]
    """The class for some of a column's items."""

    def _like(self, data: Array) -> Self:
        return self.__class__(data)

    def _aligned(self, other: Any) -> Array:
        """An operand, as a number or as an array in this column's order."""
        if isinstance(other, Held):
            if other is not self and (
                other.__class__ is not self.__class__ or self._labels is None
            ):
                _refuse("Alignment with other labels", self)
            other = other._data
        other = np.asarray(other) if isinstance(other, list | tuple) else other
        if np.ndim(other) > 1 or (np.ndim(other) == 1 and len(other) != len(self._data)):
            _refuse("An operand of another shape", self)
        return other

    __add__, __radd__ = _operator(operator.add)
    __sub__, __rsub__ = _operator(operator.sub)
    __mul__, __rmul__ = _operator(operator.mul, "biuf")
    __truediv__, __rtruediv__ = _operator(operator.truediv)
    __floordiv__, __rfloordiv__ = _operator(operator.floordiv, "f")
    __mod__, __rmod__ = _operator(operator.mod, "f")
    __pow__, __rpow__ = _operator(operator.pow)
    __and__, __rand__ = _operator(operator.and_, "b")
    __or__, __ror__ = _operator(operator.or_, "b")
    __lt__, __gt__ = _operator(operator.lt, "biuf")
    __le__, __ge__ = _operator(operator.le, "biuf")
    __eq__, __ne__ = _operator(operator.eq, "biuf")[0], _operator(operator.ne, "biuf")[0]

    def __neg__(self) -> Self:
        return self._like(~self._data if self.dtype.kind == "b" else -self._data)

    def __invert__(self) -> Self:
        return self._like(~self._data)

    def __abs__(self) -> Self:
        return self._like(np.abs(self._data))

    abs = __abs__

    # Items

    @property
    def dtype(self) -> Any:
        return self._data.dtype

    @property
    def size(self) -> Any:
        return self._data.size

    @property
    def iloc(self) -> "_Positions":
        return _Positions(self)

    __iter__ = Buffer.__iter__

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, Series | np.ndarray) and key.dtype.kind == "b":
            return self._unlabelled(self._data[self._aligned(key)])
        if self._labels != 0 or isinstance(key, bool) or not isinstance(key, int | np.integer):
            raise UnsupportedError(
                "Indexing a Series by label compiles only for one integer, and the default index.",
                "Index by position, with s.iloc[k].",
            )
        if not 0 <= key < len(self._data):
            raise KeyError(key)
        return self._data[key]

    def copy(self) -> Self:
        return self._like(self._data.copy())

    # NaN is a missing value

    def isna(self) -> Self:
        return self._like(self._data != self._data)

    def notna(self) -> Self:
        return self._like(self._data == self._data)

    def dropna(self) -> "Series":
        return self._unlabelled(self._present(True))

    def fillna(self, value: Scalar) -> Self:
        if isinstance(value, Held) or np.ndim(value) or np.result_type(value).kind not in "iuf":
            _refuse("`fillna` with anything but one real number", self)
        return self._like(self._filled(value, True))

    def _present(self, skipna: bool) -> Array:
        x = self._data
        return x[x == x] if skipna and x.dtype.kind == "f" else x

    def _filled(self, value: Scalar, skipna: bool) -> Array:
        x = self._data
        return np.where(x != x, x.dtype.type(value), x) if skipna and x.dtype.kind == "f" else x

    def _float(self) -> Any:
        return self.dtype.type if self.dtype.kind == "f" else np.float64

    def count(self) -> Scalar:
        return np.sum(self._data == self._data)

    def sum(self, *, skipna: bool = True) -> Scalar:
        return self._filled(0, skipna).sum()

    def prod(self, *, skipna: bool = True) -> Scalar:
        return self._filled(1, skipna).prod()

    def any(self, *, skipna: bool = True) -> Scalar:
        return self._filled(0, skipna).any()

    def all(self, *, skipna: bool = True) -> Scalar:
        return self._data.all()

    def cumsum(self, *, skipna: bool = True) -> Self:
        x, sums = self._data, self._filled(0, skipna).cumsum()
        return self._like(np.where(x != x, x, sums) if x.dtype.kind == "f" else sums)

    def mean(self, *, skipna: bool = True) -> Scalar:
        total = self._filled(0, skipna).sum(dtype=np.float64)
        return self._float()(total / self.count())

    def var(self, *, skipna: bool = True, ddof: int = 1) -> Scalar:
        x, count = self._data.astype(np.float64), self.count()
        present = (x == x) | (not skipna)
        squares = np.where(present, (x - np.where(present, x, 0).sum() / count) ** 2, 0)
        return self._float()(squares.sum() / (count - ddof) if count > ddof else np.nan)

    def std(self, *, skipna: bool = True, ddof: int = 1) -> Scalar:
        return np.sqrt(self.var(skipna=skipna, ddof=ddof))

    def median(self, *, skipna: bool = True) -> Scalar:
        x = self._present(skipna).astype(self._float())
        return np.median(x) if len(x) else self._float()(np.nan)

    def _extreme(self, function: Callable[..., Any], skipna: bool) -> Scalar:
        x = self._present(skipna)
        if len(x):
            return function(x)
        if x.dtype.kind != "f":
            _refuse("An extreme of no integers, which is NaN,", self)
        return x.dtype.type(np.nan)

    def min(self, *, skipna: bool = True) -> Scalar:
        return self._extreme(np.min, skipna)

    def max(self, *, skipna: bool = True) -> Scalar:
        return self._extreme(np.max, skipna)

    def _position(self, function: Callable[..., Any], worst: float) -> Scalar:
        if len(self._data) and not self.count():
            raise ValueError("Encountered all NA values")
        filled = self._filled(worst, True)
        return np.argmax(self._data == filled[function(filled)])

    def argmin(self) -> Scalar:
        return self._position(np.argmin, np.inf)

    def argmax(self) -> Scalar:
        return self._position(np.argmax, -np.inf)


class _Positions:
    def __init__(self, series: Series) -> None:
        self.series, self.data = series, series._data

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return self.series._unlabelled(self.data[key])
        if isinstance(key, bool):
            raise TypeError("Cannot index by location index with a non-integer key")
        if not isinstance(key, int | np.integer):
            _refuse("`iloc` with anything but an integer or a slice", self.series)
        if not -len(self.data) <= key < len(self.data):
            raise IndexError("single positional indexer is out-of-bounds")
        return self.data[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        _refuse("Assigning an item", self.series)


# NumPy's functions


def is_among(args: Sequence[object], kwargs: Mapping[str, object]) -> bool:
    return any(isinstance(x, Held) for x in (*args, *kwargs.values()))


def _first(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    return [x for x in (*args, *kwargs.values()) if isinstance(x, Held)][0]  # noqa: RUF015


def array_function(function: Any, path: str, /, *args: Any, **kwargs: Any) -> Any:
    x, name = _first(args, kwargs), path.rpartition(".")[2]
    is_series = isinstance(x, Series) and path.startswith("numpy.")
    if isinstance(x, Buffer) or name in _CONVERSIONS or (is_series and name in _BY_POSITION):
        named = {key: y._data if y is x else y for key, y in kwargs.items()}
        return function(*[y._data if y is x else y for y in args], **named)
    if is_series and len(args) == 1 and args[0] is x:
        if name in _METHODS and not kwargs:
            return getattr(x, name)()
        if name in ("std", "var") and all(key == "ddof" for key in kwargs):
            return getattr(x, name)(ddof=kwargs.get("ddof", 0))
    _refuse(f"This call of `{path}`", x)


def array_ufunc(ufunc: Any, /, *args: Any, **kwargs: Any) -> Any:
    x, name = _first(args, kwargs), ufunc.__name__
    if isinstance(x, Buffer) and not kwargs:
        return ufunc(*[y._data if y is x else y for y in args])
    is_plain = not kwargs and len(args) == ufunc.nin and ufunc.nout == 1 and not ufunc.signature
    if not (isinstance(x, Series) and is_plain) or name in ("floor_divide", "remainder"):
        _refuse(f"This call of `{name}`", x)
    operands = [x._aligned(y) for y in args]
    if x.dtype.kind == "b" and name in _OF_BOOLS and np.result_type(*operands).kind != "b":
        _refuse(f"`{name}` of bools and numbers", x)
    if name in _OPERATORS:
        operands = [_without_dtype(y) for y in operands]
    return x._like(ufunc(*operands))
