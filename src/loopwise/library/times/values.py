"""Moments and durations, and their arithmetic.

All that is known when compiling is in the class: whose they are, the unit, and whether they may be
NaT. One class has the attributes of all three libraries, and the front end shows only those that
the original has.
"""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.held import Held, Original, imported, refuse
from loopwise.library.intrinsics import Array, fma, folded, is_real, refuse_unless
from loopwise.library.times import units
from loopwise.library.times.units import NANOSECONDS, NAT, pick

NUMPY, PANDAS, PYTHON, DATE = "numpy", "pandas", "python", "date"
REWRITE = "Do that outside the function, or work on a number, such as a count of days."
BASES: dict[tuple[bool, str], type] = {}
"""By whether they are moments, and whose."""
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896
"""Of Python's years, 1 to 9999."""


@functools.cache
def _class(is_moment: bool, home: str, unit: str, has_gaps: bool) -> type:
    base = BASES[is_moment, home]
    members = {"_home": home, "_unit": unit, "_has_gaps": has_gaps, "__module__": base.__module__}
    return type(base.__name__, (base,), members)


def class_of(is_moment: bool, home: str, unit: str, has_gaps: bool) -> Any:
    return _class(is_moment, PYTHON if home == DATE and not is_moment else home, unit, has_gaps)


def made(is_moment: bool, home: str, unit: str, has_gaps: bool, ticks: Array) -> Any:
    return folded(class_of, is_moment, home, unit, has_gaps)(ticks)


@dataclass(frozen=True, eq=False)
class Time(Held):
    _ticks: Array
    _is_moment: ClassVar[bool]
    _home: ClassVar[str]
    _unit: ClassVar[str]
    _has_gaps: ClassVar[bool]

    _rewrite = REWRITE
    _is_time = True
    __array_priority__ = 100

    def _is_nat(self) -> Any:
        return self._home == PANDAS and self._is_gap()

    def _like(self, ticks: Array) -> Self:
        return self.__class__(ticks)

    def _of(self, home: str) -> Any:
        return made(self._is_moment, home, self._unit, self._has_gaps, self._ticks)

    def _array(self) -> Any:
        return self._of(NUMPY)

    def _is_gap(self) -> Any:
        return self._ticks == NAT if self._has_gaps else np.zeros(np.shape(self._ticks), bool)[()]

    def _filled(self) -> Array:
        """With zero for NaT."""
        return pick(self._is_gap(), 0, self._ticks) if self._has_gaps else self._ticks

    def _in(self, unit: str) -> Array:
        return units.converted(self._filled(), self._unit, unit, self._is_moment)

    def _keeping_gaps(self, ticks: Array) -> Array:
        return pick(self._is_gap(), NAT, ticks) if self._has_gaps else ticks

    def _as(self, unit: str) -> Any:
        ticks = self._keeping_gaps(self._in(unit))
        return made(self._is_moment, self._home, unit, self._has_gaps, ticks)

    def _beside(self, other: Any) -> Any:
        """The other operand, if it is a date or a duration as this library sees it."""
        return self._like(np.int64(NAT))._with_gaps() if isinstance(other, NotATime) else other

    def _with_gaps(self) -> Any:
        return made(self._is_moment, self._home, self._unit, True, self._ticks)

    def _ufunc(self, ufunc: Any, /, *args: Any, **kwargs: Any) -> Any:
        if ufunc is np.absolute and not kwargs:
            return abs(args[0])
        refuse(f"This call of `{ufunc.__name__}`", self, REWRITE)

    def _function(self, function: Any, path: str, /, *args: Any, **kwargs: Any) -> Any:
        refuse(f"This call of `{path}`", self, REWRITE)

    def __bool__(self) -> bool:
        is_true = self._is_moment and self._home != NUMPY
        return is_true or bool(self._ticks != 0)


class NotATime(Held):
    """`pd.NaT`, which may be a moment or a duration."""

    original = Original("pandas.api.typing", "NaTType")
    _rewrite = "Test for it with pd.isna(...)."
    _is_time = True

    def _is_nat(self) -> bool:
        return True

    def _array(self) -> Any:
        return made(True, NUMPY, "generic", True, np.int64(NAT))


def _unlike(a: Any, b: Any) -> NoReturn:
    raise UnsupportedError(
        f"This operator cannot be compiled between {type(a).__name__} and {type(b).__name__}.",
        "Give both the types of one library: NumPy's, pandas' or those of the datetime module.",
    )


def _home(a: Time, b: Time) -> str:
    """Whose rules apply."""
    homes = a._home, b._home
    if DATE in homes:
        other = b if a._home == DATE else a
        if other._home != DATE and (other._is_moment or other._home != PYTHON):
            _unlike(a, b)
        return DATE
    if NUMPY in homes and PYTHON in homes:
        _unlike(a, b)
    if any(x._home == NUMPY and np.ndim(x._ticks) for x in (a, b)):
        return NUMPY
    return PANDAS if PANDAS in homes else a._home


def _gaps(a: Time, b: Time) -> Any:
    return a._is_gap() | b._is_gap()


def _result(a: Time, b: Time, is_moment: bool, unit: str, ticks: Array) -> Any:
    has_gaps = a._has_gaps or b._has_gaps
    ticks = pick(_gaps(a, b), NAT, ticks) if has_gaps else ticks
    return made(is_moment, _home(a, b), unit, has_gaps, ticks)


def is_integer(x: Any) -> bool:
    if isinstance(x, Held):
        return False
    return isinstance(x, int | np.integer) or (isinstance(x, np.ndarray) and x.dtype.kind in "iu")


def is_numeric(x: Any) -> bool:
    if isinstance(x, Held):
        return False
    return is_real(x) or (isinstance(x, np.ndarray) and x.dtype.kind in "iuf")


def _compare(test: Callable[..., Any], a: Time, b: Any) -> Any:
    is_equality = test is operator.eq or test is operator.ne
    if is_equality and not np.ndim(a._ticks) and a._home != NUMPY and not isinstance(b, Held):
        return NotImplemented if b is None or isinstance(b, str) or is_real(b) else _unlike(a, b)
    if a._home == NUMPY and not a._is_moment and is_integer(b):
        b = made(False, NUMPY, "generic", False, np.int64(b))
    if not isinstance(b, Time) or a._is_moment != b._is_moment:
        _unlike(a, b)
    home, unit = _home(a, b), units.finer(a._unit, b._unit)
    found = test(a._in(unit), b._in(unit))
    if a._has_gaps or b._has_gaps:
        found = found | _gaps(a, b) if test is operator.ne else found & ~_gaps(a, b)
    return found if home == NUMPY or np.ndim(found) else bool(found)


def _sum(a: Any, b: Any, sign: int) -> Any:
    if isinstance(a, Time) and a._home == NUMPY and is_integer(b):
        b = made(False, NUMPY, "generic", False, np.int64(b))
    if isinstance(b, Time) and b._home == NUMPY and is_integer(a):
        a = made(False, NUMPY, "generic", False, np.int64(a))
    if not (isinstance(a, Time) and isinstance(b, Time)):
        _unlike(a, b)
    if b._is_moment and a._is_moment == (sign > 0):
        _unlike(a, b)
    home, is_moment = _home(a, b), a._is_moment != b._is_moment
    unit = ("D" if is_moment else "us") if home == DATE else units.finer(a._unit, b._unit)
    x, y = a._in(unit), sign * b._in(unit)
    ticks = x + y
    units.require_room(((x ^ ticks) & (y ^ ticks) >= 0) & (ticks != NAT))
    if is_moment and home in (PYTHON, DATE):
        days = units.converted(ticks, unit, "D", True)
        if not _FIRST_DAY <= days <= _LAST_DAY:
            raise OverflowError("date value out of range")
    return _result(a, b, is_moment, unit, ticks)


def _nearest(approximation: Any, excess: Any) -> Any:
    """Python rounds the exact result to even. `excess` has the sign of what a float lost."""
    is_tie = np.abs(approximation - np.trunc(approximation)) == 0.5
    return np.rint(approximation + pick(is_tie, np.sign(excess) / 4, 0.0))


def _scaled(a: Time, x: Any, divides: bool) -> Any:
    if not is_numeric(x):
        _unlike(a, x)
    ticks, is_lone = a._filled(), a._home != NUMPY and not np.ndim(a._ticks) and not np.ndim(x)
    if divides and is_lone and isinstance(x, int | float) and x == 0:
        raise ZeroDivisionError("division by zero")
    wide, factor = np.float64(ticks), np.float64(x)
    rough = wide / factor if divides else wide * factor
    refuse_unless(
        np.all(np.abs(rough) < (2.0**52 if a._home == PYTHON and not is_integer(x) else 2.0**63)),
        "A duration is scaled to one that is not finite, or is too large for its unit.",
        "Test the factor first.",
    )
    if is_integer(x) and not divides:
        found = ticks * np.int64(x)
    elif a._home == PYTHON:
        excess = fma(-rough, factor, wide) * factor if divides else fma(wide, factor, -rough)
        found = np.int64(_nearest(rough, excess))
    elif is_integer(x) and not (is_lone and a._home == PANDAS):
        found = np.sign(ticks) * np.sign(np.int64(x)) * (np.abs(ticks) // np.abs(np.int64(x)))
    else:
        found = np.int64(rough)
    scaled = a._like(a._keeping_gaps(found))
    return scaled._of(NUMPY) if np.ndim(x) else scaled


def _quotient(a: Any, b: Any, divide: Callable[..., Any]) -> Any:
    if not (isinstance(a, Time) and isinstance(b, Time)) or a._is_moment or b._is_moment:
        _unlike(a, b)
    home, unit = _home(a, b), units.finer(a._unit, b._unit)
    x, y = a._in(unit), pick(b._is_gap(), 1, b._in(unit))
    is_lone = home != NUMPY and not np.ndim(x + y)
    if is_lone and y == 0 and not _gaps(a, b):
        raise ZeroDivisionError("division by zero")
    if divide is operator.truediv:
        found = pick(_gaps(a, b), np.nan, x / y)
        return float(found) if is_lone else found
    refuse_unless(
        not np.any(_gaps(a, b) | (y == 0)),
        "`//` and `%` cannot be compiled for NaT, or for a divisor of zero.",
        "Use `/`, or test for those first.",
    )
    if divide is operator.mod:
        return _result(a, b, False, unit, x % y)
    return int(x // y) if is_lone else x // y


def _method(operation: Callable[..., Any]) -> Callable[..., Any]:
    """A column has the last word."""

    def apply(self: Time, other: Any) -> Any:
        other = self._beside(other)
        is_column = isinstance(other, Held) and not isinstance(other, Time)
        return NotImplemented if is_column else operation(self, other)

    return apply


def _comparison(test: Callable[..., Any]) -> Callable[..., Any]:
    return _method(lambda a, b: _compare(test, a, b))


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
    count, rest = ticks // step, ticks % step
    if how != "floor":
        is_past = (2 * rest > step) | ((2 * rest == step) & (count % 2 == 1))
        count = count + (rest > 0 if how == "ceil" else is_past)
    return x._like(x._keeping_gaps(count * step))


class _Operand(Time):
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __add__ = __radd__ = _method(lambda a, b: _sum(a, b, 1))
    __sub__ = _method(lambda a, b: _sum(a, b, -1))
    __rsub__ = _method(lambda a, b: _sum(b, a, -1))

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
        return int(self._present("toordinal", DATE, "D")._ticks) - _FIRST_DAY + 1

    def date(self) -> Any:
        return self._present("date", DATE, "D")

    def to_pydatetime(self) -> Any:
        return self._present("to_pydatetime", PYTHON, "us")

    def normalize(self) -> Any:
        return self.floor("D")

    def day_name(self) -> str:
        names = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"
        return names[self.weekday()]


class Duration(_Operand):
    _is_moment = False

    __mul__ = __rmul__ = _method(lambda a, b: _scaled(a, b, False))
    __truediv__ = _method(
        lambda a, b: (
            _quotient(a, b, operator.truediv) if isinstance(b, Time) else _scaled(a, b, True)
        )
    )
    __floordiv__ = _method(lambda a, b: _quotient(a, b, operator.floordiv))
    __mod__ = _method(lambda a, b: _quotient(a, b, operator.mod))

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
