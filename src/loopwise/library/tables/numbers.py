"""A pandas column of numbers: its operators, and the methods that act on each item."""

import operator
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from loopwise.library.held import Held, plain, refuse
from loopwise.library.intrinsics import Array, Scalar, folded, is_real, refuse_unless
from loopwise.library.tables import indexes
from loopwise.library.tables.columns import Column
from loopwise.library.tables.summaries import Summaries
from loopwise.library.times.values import Time

_OPERATORS = (
    *("add", "subtract", "multiply", "divide", "power"),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
)
"""The ufuncs that pandas takes as operators, where those are NumPy's."""
_OF_BOOLS = "bitwise_and", "bitwise_or", "bitwise_xor", "power"
"""Those to which it gives other dtypes for a column of bools."""


def _without_dtype(x: Any) -> Any:
    """pandas takes a scalar operand as one of Python's numbers."""
    return x.item() if isinstance(x, np.generic | np.ndarray) and x.ndim == 0 else x


def _is_numpys(dtype: Any) -> bool:
    try:
        return np.dtype(dtype).kind in "biuf"
    except TypeError:
        return False


def _operator(function: Callable[..., Any], kinds: str = "iuf") -> tuple[Any, Any]:
    """The method and its reflection, for the kinds of dtype on which pandas does as NumPy does."""

    def apply(self: "Series", other: Any, reflected: bool) -> Any:
        a, b = self._data, self._aligned(other)
        if isinstance(b, Time) and function is operator.mul:
            return indexes.COLUMNS["times"]._of(b * a, self._index)
        if b is None or isinstance(b, str | Held) or isinstance(other, indexes.COLUMNS["words"]):
            refuse("This operator, between numbers and other values,", self)
        b = _without_dtype(b)
        dtype = np.result_type(a, b)
        is_widened = function is operator.floordiv and dtype == np.float32  # After a zero divisor.
        if dtype.kind not in kinds or is_widened or (function is operator.pow and a.dtype == bool):
            refuse(f"This operator, with dtype {dtype},", self)
        if dtype.kind != "f" and (function is operator.floordiv or function is operator.mod):
            refuse_unless(
                np.all((a if reflected else b) != 0),
                "This operator, with a divisor of zero, gives floats for a Series of integers.",
                "Use astype(float) first.",
            )
        return self._like(function(b, a) if reflected else function(a, b))

    return lambda self, other: apply(self, other, False), lambda self, other: apply(
        self, other, True
    )


def _in_place(function: Callable[..., Any]) -> Any:
    """pandas gives the Series new data, so nothing that shared the old sees a change."""

    def apply(self: "Series", other: Any) -> "Series":
        if not isinstance(found := function(self, other), Series):
            refuse("This operator", self, "Write it as s = s * x.")
        object.__setattr__(self, "_data", found._data)
        return self

    return apply


class Series(Summaries):
    __add__, __radd__ = _operator(operator.add)
    __sub__, __rsub__ = _operator(operator.sub)
    __mul__, __rmul__ = _operator(operator.mul, "biuf")
    __truediv__, __rtruediv__ = _operator(operator.truediv)
    __floordiv__, __rfloordiv__ = _operator(operator.floordiv)
    __mod__, __rmod__ = _operator(operator.mod)
    __pow__, __rpow__ = _operator(operator.pow)
    __and__, __rand__ = _operator(operator.and_, "b")
    __or__, __ror__ = _operator(operator.or_, "b")
    __xor__, __rxor__ = _operator(operator.xor, "b")
    __lt__, __gt__ = _operator(operator.lt, "biuf")
    __le__, __ge__ = _operator(operator.le, "biuf")
    __eq__, __ne__ = _operator(operator.eq, "biuf")[0], _operator(operator.ne, "biuf")[0]
    add, sub, mul, div, pow = __add__, __sub__, __mul__, __truediv__, __pow__
    lt, le, gt, ge, eq, ne = __lt__, __le__, __gt__, __ge__, __eq__, __ne__

    __iadd__, __isub__ = _in_place(operator.add), _in_place(operator.sub)
    __imul__, __itruediv__ = _in_place(operator.mul), _in_place(operator.truediv)
    __iand__, __ior__ = _in_place(operator.and_), _in_place(operator.or_)

    def __setitem__(self, key: Any, value: Any) -> None:
        if not indexes.is_mask(key) or not (is_real(value) or isinstance(value, Series)):
            refuse("This assignment", self, "Assign a number or a Series where a mask is true.")
        if isinstance(value, Series) and len(value) != len(self):
            value = self._scattered(np.flatnonzero(self._condition(key)), value)
        found = self.mask(key, value)._data
        cause = "These values cannot be assigned without changing the dtype of the Series."
        refuse_unless(found.dtype == self.dtype, cause, "Use astype(float) first.")
        object.__setattr__(self, "_data", found.astype(self.dtype))

    def _scattered(self, places: Array, part: "Series") -> "Series":
        """`part` has the rows at these places. The others are zero."""
        self._index._select(places)._require_equal(part._index)
        data = np.zeros(len(self), part.dtype)
        data[places] = part._data
        return self._like(data)

    def __neg__(self) -> Self:
        return self._like(~self._data if self.dtype.kind == "b" else -self._data)

    def __invert__(self) -> Self:
        return self._like(~self._data)

    def __abs__(self) -> Self:
        return self._like(np.abs(self._data))

    abs = __abs__

    def __matmul__(self, other: Any) -> Any:
        other = plain(other)
        return self._data @ (self._aligned(other) if isinstance(other, Held) else np.asarray(other))

    def __rmatmul__(self, other: Any) -> Any:
        return np.asarray(other) @ self._data

    dot = __matmul__

    def _ufunc(self, ufunc: Any, /, *args: Any, **kwargs: Any) -> Any:
        name = ufunc.__name__
        if name == "matmul" and not kwargs:
            return args[0] @ args[1]
        is_plain = not kwargs and len(args) == ufunc.nin and ufunc.nout == 1 and not ufunc.signature
        if not is_plain or name in ("floor_divide", "remainder"):
            refuse(f"This call of `{name}`", self)
        operands = [self._aligned(y) for y in args]
        if self.dtype.kind == "b" and name in _OF_BOOLS and np.result_type(*operands).kind != "b":
            refuse(f"`{name}` of bools and numbers", self)
        if name in _OPERATORS:
            operands = [_without_dtype(y) for y in operands]
        return self._like(ufunc(*operands))

    def _item(self, x: Any, is_pythons: bool) -> Scalar:
        return x.item() if is_pythons else x

    def _shown(self) -> Array:
        """pandas does not let it be written."""
        return np.broadcast_to(self._data, self._data.shape)

    @property
    def values(self) -> Array:
        return self._shown()

    def _matches(self, label: Any) -> Array:
        is_number = is_real(label) and not isinstance(label, Held)
        return self._data == label if is_number else np.zeros(len(self), bool)

    def _among(self, value: Any) -> Array:
        return self._matches(value) | (self._missing() & (value != value))

    def astype(self, dtype: Any) -> Self:
        if not folded(_is_numpys, dtype):
            refuse("`astype` to anything but NumPy's numbers", self)
        if self.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
            refuse_unless(
                np.isfinite(self._data).all() & (np.dtype(dtype).kind == "i" or (self >= 0).all()),
                "This Series has values that `astype` cannot make integers of.",
                "Use fillna or dropna first.",
            )
        return self._like(self._data.astype(dtype))

    def round(self, decimals: int = 0) -> Self:
        return self.copy() if self.dtype.kind == "b" else self._like(np.round(self._data, decimals))

    def fillna(self, value: Any) -> Self:
        if isinstance(value, Series):
            return self.where(self.notna(), value)  # type: ignore[no-any-return]
        if isinstance(value, Held) or np.ndim(value) or np.result_type(value).kind not in "iuf":
            refuse("`fillna` with anything but one real number", self)
        return self._like(self._filled(value))

    def interpolate(self, method: str = "linear", *, limit_direction: Any = None) -> Self:
        if method != "linear" or limit_direction not in (None, "forward", "backward", "both"):
            refuse("This `method` or `limit_direction`", self, "Use np.interp.")
        x, rows, missing = self._data, np.arange(len(self)), self._missing()
        if x.dtype.kind != "f" or missing.all():
            return self.copy()
        known = np.flatnonzero(~missing)
        before = None if limit_direction in ("backward", "both") else np.nan
        after = np.nan if limit_direction == "backward" else None
        line = np.interp(rows, known, x[known], before, after)
        return self._like(np.where(missing, line.astype(x.dtype), x))

    def _replaced(self, keep: Array, other: Any) -> Any:
        """Integers stay so if they can hold all that replaces them."""
        x, y = self._data, self._aligned(other)
        if isinstance(y, str | Held | None) or (x.dtype == bool) != (np.result_type(y).kind == "b"):
            refuse("Replacing items by those of another kind", self, "Use np.where.")
        y = _without_dtype(y)
        if x.dtype.kind in "iu" and x.dtype != np.int64 and isinstance(y, int):
            fits = np.iinfo(x.dtype).min <= y and (x.itemsize == 8 or y <= np.iinfo(x.dtype).max)
            cause = "This value does not fit the dtype of the Series, which pandas would widen."
            refuse_unless(fits or keep.all(), cause, "Use astype(int) first.")
            y = y if fits else 0
        found = np.where(keep, x, y)
        if found.dtype == x.dtype:
            return self._like(found)
        narrow = found.astype(x.dtype)
        if np.all((narrow == found) | ((narrow != narrow) & (found != found))):
            return self._like(narrow)
        return self._like(found)

    def _condition(self, condition: Any) -> Array:
        if not indexes.is_mask(condition):
            refuse("A condition that is not a mask", self)
        return indexes.mask_for(self._index, condition)

    def where(self, cond: Any, other: Any = np.nan) -> Any:
        return self._replaced(self._condition(cond), other)

    def mask(self, cond: Any, other: Any = np.nan) -> Any:
        return self._replaced(~self._condition(cond), other)

    def clip(self, lower: Any = None, upper: Any = None) -> Any:
        if is_real(lower) and is_real(upper):
            cause = "`clip` cannot be compiled for bounds that are out of order."
            refuse_unless(not lower > upper, cause, "Swap them.")
        x = self.copy()
        if lower is not None:
            x = x._replaced(~(self._data < self._aligned(lower)), lower)
        if upper is not None:
            x = x._replaced(~(self._data > self._aligned(upper)), upper)
        return x

    def _floats(self, what: str) -> Array:
        if self.dtype.kind == "b":
            refuse(f"`{what}`, which gives objects for bools,", self, "Use astype(int) first.")
        return self._data if self.dtype.kind == "f" else self._data.astype(np.float64)

    def shift(self, periods: int = 1, *, fill_value: Any = None) -> Self:
        if fill_value is None:
            gives_floats = self.dtype.kind == "f" or periods != 0
            refuse_unless(gives_floats, "A shift by zero cannot be compiled.", "Test for it first.")
            return self._like(self._shifted(self._floats("shift"), periods, np.nan))
        fill = _without_dtype(fill_value)
        is_same_kind = (self.dtype == bool) == isinstance(fill, bool)
        if not is_same_kind or np.result_type(self._data, fill) != self.dtype:
            refuse("A `fill_value` of another dtype", self, "Use astype first.")
        return self._like(self._shifted(self._data, periods, fill))

    def diff(self, periods: int = 1) -> Self:
        x, kind = self._data, self._floats("diff").dtype
        if x.dtype.kind == "i" and x.dtype.itemsize <= 2:
            x, kind = x.astype(np.float32), np.dtype(np.float32)
        steps = (x - self._shifted(x, periods, 0)).astype(kind)
        has_earlier = self._shifted(np.ones(len(x), bool), periods, False)
        return self._like(np.where(has_earlier, steps, np.nan))

    def pct_change(self, periods: int = 1) -> Any:
        return self / self.shift(periods) - 1

    def searchsorted(self, value: Any, side: Any = "left") -> Any:
        return np.searchsorted(self._data, value, side=side)

    @property
    def is_monotonic_increasing(self) -> bool:
        return bool(np.all(self._data[1:] >= self._data[:-1]) and not self._missing().any())


indexes.COLUMNS["numbers"] = Series


def series(data: Any, index: Any = None) -> Column:
    """`pd.Series`, for numbers."""
    if isinstance(data, dict) and index is None:
        data, index = list(data.values()), list(data)
    if isinstance(data, Column) and index is None:
        return data.copy()
    items = data if isinstance(data, list | tuple) and index is not None else [data]
    if any(isinstance(x, str | Held | None) for x in items) or np.ndim(data) != 1:
        refuse("Making a Series of anything but numbers", data, "Use a dict, a tuple or an array.")
    values = np.array(data)
    if index is None:
        return Series(values, indexes.default(len(values)), None)
    labels = index if isinstance(index, indexes.Index) else indexes.names(tuple(index))
    refuse_unless(len(labels) == len(values), "The index has another length.", "Leave it out.")
    return Series(values, labels, None)
