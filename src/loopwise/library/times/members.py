"""The attributes of moments and durations.

One class has those of all three libraries, and the front end shows only what the original has.
"""

import operator
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from loopwise.library.held import Held, Original, imported, refuse
from loopwise.library.intrinsics import folded, refuse_unless
from loopwise.library.times import units
from loopwise.library.times.arithmetic import FIRST_DAY, add, compare, quotient, scale
from loopwise.library.times.units import NANOSECONDS, pick
from loopwise.library.times.values import BASES, DATE, NUMPY, PANDAS, PYTHON, REWRITE, Time, made

_REPLACEABLE = "year", "month", "day", "hour", "minute", "second"


def _method(operation: Callable[..., Any]) -> Callable[..., Any]:
    """An operator, which leaves it to the other operand if that is a column."""

    def apply(self: Time, other: Any) -> Any:
        other = self._beside(other)
        is_column = isinstance(other, Held) and not isinstance(other, Time)
        return NotImplemented if is_column else operation(self, other)

    return apply


def _comparison(test: Callable[..., Any]) -> Callable[..., Any]:
    return _method(lambda a, b: compare(test, a, b))


def _field(name: str) -> property:
    def get(self: Time) -> Any:
        if name in units.FLAGS:
            return bool(units.field(name, self._filled(), self._unit) & ~self._is_gap())
        if self._has_gaps and self._is_gap():
            return np.nan
        return int(units.field(name, self._ticks, self._unit))

    return property(get)


def _period(frequency: Any) -> int:
    return int(imported("pandas.tseries.frequencies", "to_offset")(frequency).nanos)


def rounded(x: Time, frequency: Any, how: str) -> Any:
    if not isinstance(frequency, str):
        refuse(f"`{how}`, with a frequency that is not a string,", x, 'Give one such as "15min".')
    step, ticks = folded(_period, frequency) // NANOSECONDS[x._unit], x._filled()
    if step == 0:
        return x
    if how == "round":
        count = units.nearest_quotient(ticks, step)
    else:
        count = ticks // step if how == "floor" else -(-ticks // step)
    return x._like(x._keeping_gaps(count * step))


class _Operand(Time):
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __add__ = __radd__ = _method(lambda a, b: add(a, b, 1))
    __sub__ = _method(lambda a, b: add(a, b, -1))
    __rsub__ = _method(lambda a, b: add(b, a, -1))

    def __hash__(self) -> int:
        refuse(
            "Use as a key of a new set or dict", self, "Use an integer, such as a count of days."
        )

    def floor(self, freq: Any) -> Any:
        return rounded(self, freq, "floor")

    def ceil(self, freq: Any) -> Any:
        return rounded(self, freq, "ceil")

    def round(self, freq: Any) -> Any:
        return rounded(self, freq, "round")

    def to_numpy(self) -> Any:
        return self._of(NUMPY)

    to_datetime64 = to_timedelta64 = to_numpy

    @property
    def value(self) -> int:
        return int(self._keeping_gaps(self._in("ns")))

    def _require_present(self, what: str) -> None:
        if self._has_gaps:
            cause = f"`{what}` cannot be compiled for NaT."
            refuse_unless(
                not np.any(self._is_gap()), cause, "Test for it first, with pd.isna(...)."
            )

    def _present(self, what: str, home: str, unit: str) -> Any:
        self._require_present(what)
        return made(self._is_moment, home, unit, False, self._in(unit))


class Moment(_Operand):
    _is_moment = True

    def weekday(self) -> int:
        return int(units.field("dayofweek", self._present("weekday", DATE, "D")._ticks, "D"))

    def isoweekday(self) -> int:
        return self.weekday() + 1

    def toordinal(self) -> int:
        return int(self._present("toordinal", DATE, "D")._ticks) - FIRST_DAY + 1

    def date(self) -> Any:
        return self._present("date", DATE, "D")

    def to_pydatetime(self) -> Any:
        return self._present("to_pydatetime", PYTHON, "us")

    def timestamp(self) -> float:
        if self._home != PANDAS:
            refuse("`timestamp`, which reads the local time zone,", self, "Subtract the epoch.")
        self._require_present("timestamp")
        return float(np.round(self._ticks / (10**9 // NANOSECONDS[self._unit]), 6))

    def replace(self, **fields: Any) -> Any:
        if not all(name in _REPLACEABLE[: 3 if self._home == DATE else 6] for name in fields):
            refuse("`replace` of this field", self, REWRITE)
        self._require_present("replace")
        old = [units.field(name, self._ticks, self._unit) for name in _REPLACEABLE]
        new = [fields.get(x, y) for x, y in zip(_REPLACEABLE, old, strict=True)]
        change = units.seconds_of(*new) - self._in("s")
        return self._like(self._ticks + units.converted(change, "s", self._unit, True))

    def normalize(self) -> Any:
        return self.floor("D")

    def day_name(self) -> str:
        names = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"
        return names[self.weekday()]


class Duration(_Operand):
    _is_moment = False

    __mul__ = __rmul__ = _method(lambda a, b: scale(a, b, False))
    __truediv__ = _method(
        lambda a, b: quotient(a, b, operator.truediv) if isinstance(b, Time) else scale(a, b, True)
    )
    __floordiv__ = _method(lambda a, b: quotient(a, b, operator.floordiv))
    __mod__ = _method(lambda a, b: quotient(a, b, operator.mod))

    def __neg__(self) -> Self:
        return self._like(-self._ticks)

    def __pos__(self) -> Self:
        return self

    def __abs__(self) -> Self:
        return self._like(np.abs(self._ticks))

    def total_seconds(self) -> float:
        if self._home == PYTHON:
            return float(self._ticks / 10**6)
        seconds = self._in("s") + units.part(self._filled(), self._unit, "ns", "s") / 10**9
        return float(pick(self._is_gap(), np.nan, seconds))

    def to_pytimedelta(self) -> Any:
        return self._present("to_pytimedelta", PYTHON, "us")


for _kind, _names in (Moment, units.OF_MOMENTS), (Duration, units.OF_DURATIONS):
    for _name in _names:
        setattr(_kind, _name, _field(_name))

for _kind, _whose, _module, _name in (
    (Moment, PANDAS, "pandas", "Timestamp"),
    (Duration, PANDAS, "pandas", "Timedelta"),
    (Moment, PYTHON, "datetime", "datetime"),
    (Moment, DATE, "datetime", "date"),
    (Duration, PYTHON, "datetime", "timedelta"),
):
    _members = {"original": Original(_module, _name), "__module__": __name__}
    BASES[_kind is Moment, _whose] = type(_name, (_kind,), _members)
