"""The operators of moments and durations. Each library has its own rounding and its own errors."""

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.held import Held
from loopwise.library.intrinsics import Array, fma, is_real, refuse_unless
from loopwise.library.times import units
from loopwise.library.times.units import NAT, pick
from loopwise.library.times.values import DATE, NUMPY, PANDAS, PYTHON, Time, made

FIRST_DAY, _LAST_DAY = -719_162, 2_932_896
"""Of Python's years, 1 to 9999."""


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


def _as_duration(x: Any, other: Any) -> Any:
    """Beside one of NumPy's, an integer is a duration with no unit."""
    if is_integer(x) and isinstance(other, Time) and other._home == NUMPY:
        return made(False, NUMPY, "generic", False, np.int64(x))
    return x


def compare(test: Callable[..., Any], a: Time, b: Any) -> Any:
    is_equality = test is operator.eq or test is operator.ne
    if is_equality and not np.ndim(a._ticks) and a._home != NUMPY and not isinstance(b, Held):
        return NotImplemented if b is None or isinstance(b, str) or is_real(b) else _unlike(a, b)
    b = b if a._is_moment else _as_duration(b, a)
    if not isinstance(b, Time) or a._is_moment != b._is_moment:
        _unlike(a, b)
    home, unit = _home(a, b), units.finer(a._unit, b._unit)
    found = test(a._in(unit), b._in(unit))
    if a._has_gaps or b._has_gaps:
        found = found | _gaps(a, b) if test is operator.ne else found & ~_gaps(a, b)
    return found if home == NUMPY or np.ndim(found) else bool(found)


def add(a: Any, b: Any, sign: int) -> Any:
    a, b = _as_duration(a, b), _as_duration(b, a)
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
        if not FIRST_DAY <= days <= _LAST_DAY:
            raise OverflowError("date value out of range")
    return _result(a, b, is_moment, unit, ticks)


def _nearest(approximation: Any, excess: Any) -> Any:
    """Python rounds the exact result to even. `excess` has the sign of what a float lost."""
    is_tie = np.abs(approximation - np.trunc(approximation)) == 0.5
    return np.rint(approximation + pick(is_tie, np.sign(excess) / 4, 0.0))


def scale(a: Time, x: Any, divides: bool) -> Any:
    if not is_numeric(x):
        _unlike(a, x)
    ticks, is_lone = a._filled(), a._home != NUMPY and not np.ndim(a._ticks) and not np.ndim(x)
    if divides and is_lone and isinstance(x, int | float) and x == 0:
        raise ZeroDivisionError("division by zero")
    wide, factor = np.float64(ticks), np.float64(x)
    rough = wide / factor if divides else wide * factor
    fits = np.abs(rough) < 2.0**63
    if a._home == PYTHON and not is_integer(x):  # Python is exact, so no float may lose a tick.
        fits = (np.abs(rough) < 2.0**52) & (np.int64(wide) == ticks)
    refuse_unless(
        np.all(fits),
        "A duration is scaled to one that is not finite, or is too large for its unit.",
        "Test the factor first.",
    )
    if is_integer(x) and not divides:
        found = ticks * np.int64(x)
    elif is_integer(x) and a._home == PYTHON:
        found = np.sign(np.int64(x)) * units.nearest_quotient(ticks, np.abs(np.int64(x)))
    elif a._home == PYTHON:
        excess = fma(-rough, factor, wide) * factor if divides else fma(wide, factor, -rough)
        found = np.int64(_nearest(rough, excess))
    elif is_integer(x) and not (is_lone and a._home == PANDAS):
        found = np.sign(ticks) * np.sign(np.int64(x)) * (np.abs(ticks) // np.abs(np.int64(x)))
    else:
        found = np.int64(rough)
    scaled = a._like(a._keeping_gaps(found))
    return scaled._of(NUMPY) if np.ndim(x) else scaled


def _floored(a: Time, x: Any) -> Any:
    """`a // x`, which NumPy, and so a column, rounds toward zero."""
    if a._home == NUMPY or np.ndim(a._ticks) or np.ndim(x):
        return scale(a, x, True)
    if x == 0:
        raise ZeroDivisionError("integer division or modulo by zero")
    return a._like(a._keeping_gaps(a._filled() // np.int64(x)))


def quotient(a: Any, b: Any, divide: Callable[..., Any]) -> Any:
    if divide is operator.floordiv and isinstance(a, Time) and not a._is_moment and is_integer(b):
        return _floored(a, b)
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
