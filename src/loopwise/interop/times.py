"""Dates and durations, to and from the ticks that compiled code has."""

import datetime
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.ragged import Ragged
from loopwise.library.times import arrays
from loopwise.library.times.units import NAT
from loopwise.library.times.values import DATE, NUMPY, PANDAS, PYTHON, NotATime, class_of

_NO_ZONE = "Compare and subtract times in one zone: convert to it, and then drop the zone, "


def with_zone(name: str, how: str) -> UnsupportedError:
    return UnsupportedError(f"{name} has a time zone, which cannot be compiled.", _NO_ZONE + how)


def from_numpy(x: Any, name: str, home: str = NUMPY) -> Any:
    """An array or a scalar of `datetime64` or `timedelta64`."""
    kind, unit = arrays.described(x.dtype)
    if not unit:
        raise UnsupportedError(
            f"{name} has dtype {x.dtype}, whose unit cannot be compiled.",
            f'Convert it, as with .astype("{x.dtype.type.__name__}[ns]").',
        )
    ticks = x.astype(x.dtype.newbyteorder("="), copy=False).view(np.int64)
    return class_of(kind == "M", home, unit, bool(ticks.size and ticks.min() == NAT))(ticks)


def _home(kind: type) -> str | None:
    pandas = sys.modules.get("pandas")
    if pandas and kind in (pandas.Timestamp, pandas.Timedelta):
        return PANDAS
    homes: dict[type, str] = {datetime.datetime: PYTHON, datetime.timedelta: PYTHON}
    return (homes | {datetime.date: DATE, np.datetime64: NUMPY, np.timedelta64: NUMPY}).get(kind)


def _as_numpy(x: Any, home: str, name: str) -> Any:
    if getattr(x, "tzinfo", None) is not None:
        raise with_zone(name, "with .replace(tzinfo=None).")
    if home in (NUMPY, PANDAS):
        return x if home == NUMPY else x.to_numpy()
    if isinstance(x, datetime.timedelta) and abs(x.days) >= 2**63 // (86_400 * 10**6):
        raise UnsupportedError(f"{name} is too long for 64 bits.", "Use a shorter duration.")
    return np.timedelta64(x, "us") if isinstance(x, datetime.timedelta) else np.datetime64(x)


def from_scalar(x: Any, name: str) -> Any:
    home = _home(type(x))
    return from_numpy(_as_numpy(x, home, name), name, home) if home else NotATime()


def from_items(items: Sequence[Any], name: str) -> Any:
    """None unless they are dates or durations of one class."""
    if len(kinds := {*map(type, items)}) != 1 or not (home := _home(kinds.pop())):
        return None
    return from_numpy(np.array([_as_numpy(x, home, name) for x in items]), name, home)


def to_numpy(kind: Any, ticks: Any) -> Any:
    """`kind` is the class that had the ticks."""
    if isinstance(ticks, Ragged):
        return Ragged._of(to_numpy(kind, ticks.values), ticks.offsets, ticks._axes)
    unit = "" if kind._unit == "generic" else f"[{kind._unit}]"
    return np.asarray(ticks, np.int64).view(f"{'M' if kind._is_moment else 'm'}8{unit}")[()]


def to_original(kind: Any, ticks: Any) -> Any:
    x = to_numpy(kind, ticks)
    return x if kind._home == NUMPY else kind.original(x) if kind._home == PANDAS else x.item()
