"""Dates and durations that are made from numbers known only at run time."""

import operator
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.held import imported
from loopwise.library.intrinsics import folded, is_real, refuse_unless, static
from loopwise.library.tables.indexes import COLUMNS
from loopwise.library.times import units
from loopwise.library.times.arithmetic import is_integer, is_numeric
from loopwise.library.times.units import NANOSECONDS, NAT
from loopwise.library.times.values import DATE, NUMPY, PANDAS, PYTHON, NotATime, Time, made

_PYTHONS = {
    "microseconds": "us", "milliseconds": "ms", "seconds": "s", "minutes": "m", "hours": "h",
    "days": "D", "weeks": "W",
}  # fmt: skip
"""The unit of each of `timedelta`'s parameters, in the order in which it adds them."""
_PANDAS_UNITS = {**_PYTHONS, "day": "D", "hour": "h", "min": "m", "minute": "m", "second": "s"}


def _refused(name: str) -> UnsupportedError:
    return UnsupportedError(
        f"This call of `{name}` cannot be compiled for values that depend on the data.",
        "Make a constant duration, and multiply it or add it to a date.",
    )


def _from_numpy(is_moment: bool, value: Any, unit: Any) -> Any:
    unit = static(unit)
    if isinstance(value, Time) and value._is_moment == is_moment and unit in (None, *units.UNITS):
        value = value._of(NUMPY)._as("us" if value._home == PANDAS else value._unit)
        return value if unit is None else value._as(unit)
    if not is_integer(value) or np.ndim(value) or unit not in units.UNITS:
        raise _refused("np.datetime64" if is_moment else "np.timedelta64")
    return made(is_moment, NUMPY, unit, True, np.int64(value))


def datetime64(value: Any, unit: Any = None, /) -> Any:
    return _from_numpy(True, value, unit)


def timedelta64(value: Any, unit: Any = None, /) -> Any:
    return _from_numpy(False, value, unit)


def timedelta(days: Any = 0, seconds: Any = 0, microseconds: Any = 0, **others: Any) -> Any:
    """As CPython: the whole microseconds are summed exactly, and what is left is rounded once."""
    given = {"days": days, "seconds": seconds, "microseconds": microseconds, **others}
    if not all(name in _PYTHONS and is_numeric(x) and is_real(x) for name, x in given.items()):
        raise _refused("timedelta")
    ticks, left = 0, 0.0
    for name, unit in _PYTHONS.items():
        x, factor = given.get(name, 0), NANOSECONDS[unit] // 1000
        ticks += int(x) * factor
        if not is_integer(x):
            fraction = float(x - int(x)) * factor
            ticks, left = ticks + int(fraction), left + (fraction - int(fraction))
    if left != 0:
        ticks += round(left + ticks % 2) - ticks % 2
    return made(False, PYTHON, "us", False, np.int64(ticks))


def date(year: Any, month: Any, day: Any) -> Any:
    return made(True, DATE, "D", False, units.seconds_of(year, month, day, 0, 0, 0) // 86_400)


def _require_no_zone(zone: Any) -> None:
    if zone is not None:
        raise UnsupportedError(
            "A date with a time zone cannot be compiled.",
            "Work in one zone with dates that have none, and add it outside the function.",
        )


def datetime(
    year: Any,
    month: Any,
    day: Any,
    hour: Any = 0,
    minute: Any = 0,
    second: Any = 0,
    microsecond: Any = 0,
    tzinfo: Any = None,
) -> Any:
    _require_no_zone(tzinfo)
    seconds = units.seconds_of(year, month, day, hour, minute, second)
    if not 0 <= operator.index(microsecond) < 10**6:
        raise ValueError("microsecond must be in 0..999999")
    return made(True, PYTHON, "us", False, seconds * 10**6 + np.int64(microsecond))


def _for_pandas(x: Any) -> Any:
    return x if isinstance(x, NotATime) else x._as(units.finer(x._unit, "s"))._of(PANDAS)


def timestamp(*args: Any, tz: Any = None, **fields: Any) -> Any:
    _require_no_zone(tz)
    if len(args) == 1 and not fields:
        if not (isinstance(args[0], Time) and args[0]._is_moment):
            raise _refused("pd.Timestamp")
        return _for_pandas(args[0])
    return datetime(*args, **fields)._of(PANDAS)


def pandas_timedelta(value: Any = None, unit: Any = None, **parts: Any) -> Any:
    if isinstance(value, Time) and not value._is_moment and unit is None and not parts:
        return _for_pandas(value)
    if value is not None and not parts and not np.ndim(value):
        return _counted(value, static(unit))
    if value is not None or not all(name in _PYTHONS and is_real(x) for name, x in parts.items()):
        raise _refused("pd.Timedelta")
    x = {name: parts.get(name, 0) for name in _PYTHONS}
    x = {name: int(y) if is_integer(y) else float(y) for name, y in x.items()}
    hours = (x["weeks"] * 7 + x["days"]) * 24 + x["hours"]
    seconds = hours * 3600 + x["minutes"] * 60 + x["seconds"]
    if all(is_integer(y) for y in parts.values()):
        ticks = seconds * 10**6 + x["milliseconds"] * 1000 + x["microseconds"]
        kept = folded(_unit_kept, "us", False)
        return made(False, PANDAS, "us", False, np.int64(ticks))._as(kept)
    ticks = int(x["microseconds"] * 1000) + int(x["milliseconds"] * 10**6) + int(seconds * 10**9)
    return made(False, PANDAS, "ns", False, np.int64(ticks))


def _unit_kept(unit: str, is_column: bool) -> str:
    """In which pandas keeps a whole number of some unit. That differs between its versions."""
    return str(imported("pandas", "to_timedelta")([1] if is_column else 1, unit).unit)


def _counted(count: Any, unit: Any) -> Any:
    unit = _PANDAS_UNITS.get(unit, unit or "ns")
    if unit not in NANOSECONDS or not is_numeric(count):
        raise _refused("pd.Timedelta")
    if is_integer(count):
        kept = folded(_unit_kept, unit, np.ndim(count) > 0)
        return made(False, PANDAS, unit, False, np.int64(count))._as(kept)
    count, size = np.float64(count), NANOSECONDS[unit]
    is_gap, count = count != count, units.pick(count != count, 0.0, count)
    refuse_unless(
        np.all(abs(count * size) < 2.0**63), "This duration is too long.", "Test for it first."
    )
    fraction = np.round(count - np.trunc(count), len(str(size)) - 1)
    ticks = np.int64(count) * size + np.int64(fraction * size)
    return made(False, PANDAS, "ns", True, units.pick(is_gap, NAT, ticks))


def to_datetime(x: Any, /) -> Any:
    return x if isinstance(x, COLUMNS["times"]) and x._coding._home == PANDAS else timestamp(x)


def to_timedelta(x: Any, /, unit: Any = None) -> Any:
    if not isinstance(x, COLUMNS["numbers"]):
        return pandas_timedelta(x, unit)
    return COLUMNS["times"]._of(_counted(x._data, static(unit)), x._index)
