"""Moments and durations, as ticks.

All that is known when compiling is in the class: whose they are, the unit, and whether they may be
NaT. `members` and `arrays` have the classes that this makes variants of.
"""

import functools
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from loopwise.library.held import Held, Original, refuse
from loopwise.library.intrinsics import Array, folded
from loopwise.library.times import units
from loopwise.library.times.units import NAT, pick

NUMPY, PANDAS, PYTHON, DATE = "numpy", "pandas", "python", "date"
REWRITE = "Do that outside the function, or work on a number, such as a count of days."
BASES: dict[tuple[bool, str], type] = {}
"""By whether they are moments, and whose."""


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
