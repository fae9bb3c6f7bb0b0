"""A column of dates or durations. Its data are the ticks, and its coding is an item's class."""

import operator
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from loopwise.library.held import Held, imported, plain, refuse
from loopwise.library.intrinsics import Array, folded, refuse_unless
from loopwise.library.tables import indexes
from loopwise.library.tables.columns import Column
from loopwise.library.times import members, units, values
from loopwise.library.times.arrays import in_one_unit
from loopwise.library.times.units import NANOSECONDS, NAT, pick
from loopwise.library.times.values import DATE, PANDAS, Time


def _operator(function: Callable[..., Any], reflected: bool = False) -> Any:
    def apply(self: "Times", other: Any) -> Any:
        a, b = self._array(), self._operand(other)
        return self._wrapped(function(b, a) if reflected else function(a, b))

    return apply


class Times(Column):
    _rewrite = values.REWRITE

    @staticmethod
    def _of(x: Any, index: Any) -> "Times":
        x = x._as(units.finer(x._unit, "s"))._of(PANDAS)
        return Times(x._ticks, index, x.__class__)

    def _wrapped(self, x: Any) -> Any:
        if isinstance(x, Time) and self._coding._home == DATE:
            refuse("Arithmetic on Python's dates", self, "Use dt.normalize(), or pd.to_datetime.")
        return Times._of(x, self._index) if isinstance(x, Time) else self._numbers(x)

    def _whole(self) -> Any:
        return self._coding(self._data)

    def _array(self) -> Any:
        return self._whole()._array()

    @property
    def values(self) -> Any:
        return self._array()

    def _item(self, x: Any, is_pythons: bool) -> Any:
        return self._coding(x)

    def _missing(self) -> Array:
        return self._whole()._is_gap()

    def _operand(self, other: Any) -> Any:
        if isinstance(other, str):
            name = "Timestamp" if self._coding._is_moment else "Timedelta"
            other = folded(imported, "pandas", name)(other)
        other = self._whole()._beside(other)
        kind = other._coding if isinstance(other, Times) else other
        if isinstance(other, Time | Times) and (kind._home == DATE) != (self._coding._home == DATE):
            refuse("A mix of dates and timestamps", self, "Take pd.Timestamp(...) of the date.")
        other = self._aligned(other)
        return other._array() if isinstance(other, Time) else other

    def _matches(self, label: Any) -> Array:
        if not isinstance(label, Time):
            refuse("Looking for a date that is not a Timestamp", self, "Use pd.Timestamp(...).")
        return self._array() == self._operand(label)

    def _among(self, value: Any) -> Array:
        value = self._whole()._beside(value)
        return self._matches(value) | (self._missing() & (value != value))

    def _sum_operand(self, other: Any) -> Any:
        if isinstance(other, str) or not isinstance(self._operand(other), Time):
            refuse("A sum of dates or durations and other values", self, "Use pd.Timedelta(...).")
        return self._operand(other)

    def __add__(self, other: Any) -> Any:
        return self._wrapped(self._array() + self._sum_operand(other))

    def __sub__(self, other: Any) -> Any:
        return self._wrapped(self._array() - self._sum_operand(other))

    def __rsub__(self, other: Any) -> Any:
        return self._wrapped(self._sum_operand(other) - self._array())

    __radd__ = __add__
    __mul__ = __rmul__ = _operator(operator.mul)
    __truediv__, __rtruediv__ = _operator(operator.truediv), _operator(operator.truediv, True)
    __floordiv__, __mod__ = _operator(operator.floordiv), _operator(operator.mod)
    __lt__, __le__ = _operator(operator.lt), _operator(operator.le)
    __gt__, __ge__ = _operator(operator.gt), _operator(operator.ge)
    __eq__, __ne__ = _operator(operator.eq), _operator(operator.ne)
    lt, le, gt, ge, eq, ne = __lt__, __le__, __gt__, __ge__, __eq__, __ne__

    def __neg__(self) -> Any:
        return self._wrapped(-self._array())

    def __abs__(self) -> Any:
        return self._wrapped(abs(self._array()))

    abs = __abs__

    def _ufunc(self, ufunc: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self._wrapped(ufunc(*[self._operand(x) for x in args], **kwargs))

    def _recoded(self, has_gaps: bool) -> Any:
        kind = self._coding
        return folded(values.class_of, kind._is_moment, kind._home, kind._unit, has_gaps)

    def shift(self, periods: int = 1) -> Any:
        return Times(self._shifted(self._data, periods, NAT), self._index, self._recoded(True))

    def diff(self, periods: int = 1) -> Any:
        return self - self.shift(periods)

    def dropna(self) -> Any:
        kept = self._select(~self._missing())
        return Times(kept._data, kept._index, self._recoded(False))

    def fillna(self, value: Any) -> Self:
        own, other = in_one_unit(self._array(), self._operand(value))
        fill = other._as(self._coding._unit)
        refuse_unless(
            np.all(fill._as(own._unit)._ticks == other._ticks),
            "`fillna` cannot be compiled for a value in a finer unit.",
            "Round it to the column's unit.",
        )
        ticks = np.where(self._missing(), fill._ticks, self._data)
        return self.__class__(ticks, self._index, self._recoded(other._has_gaps))

    def where(self, cond: Any, other: Any = None) -> Self:
        if not indexes.is_mask(cond) or other is not None:
            refuse("This `where`", self, "Give only a mask, and then use fillna.")
        ticks = np.where(indexes.mask_for(self._index, cond), self._data, NAT)
        return self.__class__(ticks, self._index, self._recoded(True))

    def _reduced(self, reduce: Callable[[Array], Any]) -> Any:
        """NaT if there is nothing to reduce."""
        present = self._data[~self._missing()] if self._coding._has_gaps else self._data
        if not self._coding._has_gaps and self._index._has_rows():
            return self._coding(np.int64(reduce(present)))
        if self._coding._home != PANDAS:
            cause = "A reduction of no dates of Python's cannot be compiled."
            refuse_unless(len(present) > 0, cause, "Use pd.to_datetime outside the function.")
            return self._recoded(False)(np.int64(reduce(present)))
        return self._recoded(True)(np.int64(reduce(present) if len(present) else NAT))

    def min(self) -> Any:
        return self._reduced(np.min)

    def max(self) -> Any:
        return self._reduced(np.max)

    def mean(self) -> Any:
        return self._reduced(lambda x: np.int64(x.sum(dtype=np.float64) / len(x)))

    def median(self) -> Any:
        return self._reduced(lambda x: np.int64(np.median(x.astype(np.float64))))

    def sum(self) -> Any:
        return self._recoded(False)(self._array()._addends().sum())

    def cumsum(self) -> Self:
        return self._like(self._whole()._keeping_gaps(self._array()._addends().cumsum()))

    def astype(self, dtype: Any) -> Any:
        return self._wrapped(self._array().astype(dtype))

    def searchsorted(self, value: Any, side: Any = "left") -> Any:
        return self._array().searchsorted(self._operand(value), side)

    @property
    def dt(self) -> "_Fields":
        if self._coding._home != PANDAS:
            refuse("`dt`, on Python's dates,", self, "Use pd.to_datetime outside the function.")
        return _Fields(self)


class _Fields:
    def __init__(self, column: Times) -> None:
        self._column, self._times = column, column._whole()

    def __getattr__(self, name: str) -> Any:
        column, times = self._column, self._times
        name = "dayofweek" if name == "weekday" else name
        if name in ("floor", "ceil", "round"):
            return lambda freq: column._wrapped(members.rounded(times, freq, name))
        if name == "normalize" and times._is_moment:
            return lambda: column._wrapped(times.normalize())
        if name == "total_seconds" and not times._is_moment:
            seconds = times._ticks / (10**9 // NANOSECONDS[times._unit])
            return lambda: column._numbers(pick(times._is_gap(), np.nan, seconds))
        if name == "date" and times._is_moment:
            days = times._present("dt.date", DATE, "D")
            return Times(days._ticks, column._index, days.__class__)
        if name not in (units.OF_MOMENTS if times._is_moment else units.OF_DURATIONS):
            refuse(f"`dt.{name}`", column, "Do that outside the function.")
        found = units.field(name, times._filled(), times._unit)
        if name in units.FLAGS:
            return column._numbers(found & ~times._is_gap())
        if times._has_gaps and times._is_gap().any():
            return column._numbers(np.where(times._is_gap(), np.nan, found))
        return column._numbers(found if name == "days" else found.astype(np.int32))


def is_missing(x: Any) -> Any:
    """`pd.isna`."""
    x = plain(x)
    if isinstance(x, Column):
        return x.isna()
    if isinstance(x, Time):
        return x._is_gap() if np.ndim(x._ticks) else bool(x._is_gap())
    if isinstance(x, values.NotATime | str | None):
        return not isinstance(x, str)
    if isinstance(x, Held | tuple):
        refuse("`pd.isna`", x)
    found = np.asarray(x) != np.asarray(x)
    return found if np.ndim(found) else bool(found)


def is_present(x: Any) -> Any:
    missing = is_missing(x)
    return not missing if isinstance(missing, bool) else ~missing


indexes.COLUMNS["times"] = Times
