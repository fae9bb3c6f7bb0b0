"""Units and the calendar, for ticks that are an int64 or an array of them.

Days and dates are converted as in Hinnant, "chrono-compatible low-level date algorithms".
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.intrinsics import Array, refuse_unless

NAT = -(2**63)
"""The ticks of "not a time"."""
LONGEST = 2**63 - 1
NANOSECONDS = {
    "W": 7 * 86_400 * 10**9, "D": 86_400 * 10**9, "h": 3_600 * 10**9, "m": 60 * 10**9,
    "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1,
}  # fmt: skip
_UNEVEN = "Y", "M"
"""The units that have no fixed length."""
UNITS = ("generic", *_UNEVEN, *NANOSECONDS)
"""From the coarsest."""
_ERA, _MARCH_OF_YEAR_ZERO = 146_097, 719_468
"""The days in 400 years, and those before 1970."""


def pick(condition: Any, a: Any, b: Any) -> Any:
    return np.where(condition, a, b)[()]


def nearest_quotient(ticks: Array, divisor: Any) -> Array:
    """For a positive `divisor`. A tie goes to the even one."""
    count, rest = ticks // divisor, ticks % divisor
    return count + ((rest > divisor - rest) | ((rest == divisor - rest) & (count % 2 == 1)))


def finer(a: str, b: str) -> str:
    if (a == "W" and b in _UNEVEN) or (b == "W" and a in _UNEVEN):
        return "D"
    return a if UNITS.index(a) > UNITS.index(b) else b


def require_room(condition: Any) -> None:
    refuse_unless(
        np.all(condition),
        "A date or a duration is too large for its unit.",
        "Convert it to a coarser one, such as seconds, outside the function.",
    )


def converted(ticks: Array, old: str, new: str, is_moment: bool) -> Array:
    """Rounded down. The ticks are not those of NaT."""
    if old in (new, "generic"):
        return ticks
    if old in _UNEVEN and new in _UNEVEN:
        return ticks * 12 if new == "M" else ticks // 12
    if old in _UNEVEN or new in _UNEVEN:
        if not is_moment:
            raise UnsupportedError(
                "A duration in months or years has no exact length in other units.",
                'Subtract dates in days, as in a.astype("datetime64[D]") - b.',
            )
        if old in _UNEVEN:
            months = converted(ticks, old, "M", True)
            return converted(days_of(1970 + months // 12, months % 12 + 1, 1), "D", new, True)
        year, month, _ = date_of(converted(ticks, old, "D", True))
        return converted((year - 1970) * 12 + month - 1, "M", new, True)
    if NANOSECONDS[old] < NANOSECONDS[new]:
        return ticks // (NANOSECONDS[new] // NANOSECONDS[old])
    factor = NANOSECONDS[old] // NANOSECONDS[new]
    require_room(np.abs(ticks) <= LONGEST // factor)
    return ticks * factor


def date_of(days: Array) -> tuple[Array, Array, Array]:
    """The year, the month and the day."""
    era, day = (days + _MARCH_OF_YEAR_ZERO) // _ERA, (days + _MARCH_OF_YEAR_ZERO) % _ERA
    year = (day - day // 1460 + day // 36_524 - day // (_ERA - 1)) // 365
    day = day - (365 * year + year // 4 - year // 100)
    from_march = (5 * day + 2) // 153
    month = (from_march + 2) % 12 + 1
    return era * 400 + year + (month <= 2), month, day - (153 * from_march + 2) // 5 + 1


def days_of(year: Array, month: Array, day: Array) -> Array:
    year = year - (month <= 2)
    within = (153 * ((month + 9) % 12) + 2) // 5 + day - 1
    return 365 * year + year // 4 - year // 100 + year // 400 + within - _MARCH_OF_YEAR_ZERO


def days_in(year: Array, month: Array) -> Array:
    return days_of(year + (month == 12), month % 12 + 1, 1) - days_of(year, month, 1)


def seconds_of(year: Any, month: Any, day: Any, hour: Any, minute: Any, second: Any) -> Any:
    """With Python's checks."""
    if not all(isinstance(x, int | np.integer) for x in (year, month, day, hour, minute, second)):
        raise TypeError("the fields of a date must be integers")
    year, month, day = np.int64(year), np.int64(month), np.int64(day)
    if not 1 <= year <= 9999:
        raise ValueError(f"year {year} is out of range")
    if not 1 <= month <= 12:
        raise ValueError("month must be in 1..12")
    if not 1 <= day <= days_in(year, month):
        raise ValueError("day is out of range for month")
    ticks = days_of(year, month, day)
    for name, x, count in ("hour", hour, 24), ("minute", minute, 60), ("second", second, 60):
        if not 0 <= x < count:
            raise ValueError(f"{name} must be in 0..{count - 1}")
        ticks = ticks * count + np.int64(x)
    return ticks


def part(ticks: Array, unit: str, small: str, large: str) -> Array:
    """How many of the small unit are left over from the large one."""
    if NANOSECONDS[unit] >= NANOSECONDS[large]:
        return ticks * 0
    return converted(ticks % (NANOSECONDS[large] // NANOSECONDS[unit]), unit, small, False)


_PARTS = {
    "hour": ("h", "D"), "minute": ("m", "h"), "second": ("s", "m"), "seconds": ("s", "D"),
    "microsecond": ("us", "s"), "microseconds": ("us", "s"),
    "nanosecond": ("ns", "us"), "nanoseconds": ("ns", "us"),
}  # fmt: skip
_SYNONYMS = {"day_of_week": "dayofweek", "day_of_year": "dayofyear", "daysinmonth": "days_in_month"}
OF_DURATIONS = "days", "seconds", "microseconds", "nanoseconds"
FLAGS = "is_leap_year", "is_month_start", "is_month_end"
OF_MOMENTS = (
    "year", "month", "day", "hour", "minute", "second", "microsecond", "nanosecond", "quarter",
    "dayofweek", "dayofyear", "days_in_month", *_SYNONYMS, *FLAGS,
)  # fmt: skip


def field(name: str, ticks: Array, unit: str) -> Array:
    """By the name that pandas has for it."""
    name = _SYNONYMS.get(name, name)
    if name in _PARTS:
        return part(ticks, unit, *_PARTS[name])
    days = converted(ticks, unit, "D", True)
    if name in ("days", "dayofweek"):
        return days if name == "days" else (days + 3) % 7
    year, month, day = date_of(days)
    fields: dict[str, Callable[[], Array]] = {
        "year": lambda: year,
        "month": lambda: month,
        "day": lambda: day,
        "quarter": lambda: (month + 2) // 3,
        "dayofyear": lambda: days - days_of(year, 1, 0),
        "days_in_month": lambda: days_in(year, month),
        "is_leap_year": lambda: days_in(year, 2) == 29,
        "is_month_start": lambda: day == 1,
        "is_month_end": lambda: day == days_in(year, month),
    }
    return fields[name]()
