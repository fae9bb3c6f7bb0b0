"""NumPy's `datetime64` and `timedelta64`, as scalars and as arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from loopwise.library.held import CONVERSIONS, Held, refuse
from loopwise.library.intrinsics import Array, folded, refuse_unless
from loopwise.library.sources import Source
from loopwise.library.times import units, values
from loopwise.library.times.members import Duration, Moment
from loopwise.library.times.units import LONGEST, NAT, pick
from loopwise.library.times.values import NUMPY, REWRITE, Time, made

_METHODS = "min", "max", "argmin", "argmax", "argsort", "sum", "mean", "cumsum", "searchsorted"
_OPERATORS = {"add": "__add__", "subtract": "__sub__", "divide": "__truediv__"}


def described(dtype: Any) -> tuple[str, str]:
    """The kind of a dtype, and the unit if it has one."""
    dtype = np.dtype(dtype)
    unit, count = np.datetime_data(dtype) if dtype.kind in "mM" else ("", 1)
    return dtype.kind, unit if count == 1 and unit in units.UNITS else ""


def in_one_unit(a: Any, b: Any) -> tuple[Any, Any]:
    """As NumPy's, and of one class."""
    if not (isinstance(a, Time) and isinstance(b, Time)) or a._is_moment != b._is_moment:
        refuse("A mix of dates or durations with other values", a, REWRITE)
    unit, has_gaps = units.finer(a._unit, b._unit), a._has_gaps or b._has_gaps
    first, second = [made(a._is_moment, NUMPY, unit, has_gaps, x._as(unit)._ticks) for x in (a, b)]
    return first, second


def as_finest(x: Any, kinds: tuple[Any, ...]) -> Any:
    """In the one class that can hold the values of all these. A NaT with no unit suits any."""
    kinds = tuple([kind for kind in kinds if kind._unit != "generic"]) or kinds
    unit = "generic"
    for kind in kinds:
        unit = units.finer(unit, kind._unit)
        if kind._is_moment != kinds[0]._is_moment:
            refuse("A result that is a date or a duration, depending on the data,", x, REWRITE)
    return made(kinds[0]._is_moment, NUMPY, unit, True, x._as(unit)._ticks)


class _OfNumPy(Time, Source):
    @property
    def original(self) -> type:
        scalar = np.datetime64 if self._is_moment else np.timedelta64
        return np.ndarray if getattr(self._ticks, "ndim", 0) or self._is_ragged() else scalar

    def _is_ragged(self) -> bool:
        return isinstance(self._ticks, Source)

    def __len__(self) -> int:
        return len(self._ticks)

    def __getitem__(self, key: Any) -> Any:
        return self._like(self._ticks[key._array() if isinstance(key, Held) else key])

    def _example(self, index: int) -> Any:
        return self[index]

    def __iter__(self) -> Iterator[Any]:
        for ticks in self._ticks:
            yield self._like(ticks)

    @property
    def shape(self) -> Any:
        return self._ticks.shape

    @property
    def ndim(self) -> Any:
        return self._ticks.ndim

    @property
    def size(self) -> Any:
        return self._ticks.size

    def copy(self) -> Any:
        return self

    def astype(self, dtype: Any) -> Any:
        kind, unit = folded(described, dtype)
        if kind in "iuf":
            return self._ticks.astype(dtype)
        if kind != ("M" if self._is_moment else "m") or not unit:
            refuse("This `astype`", self, REWRITE)
        return self if unit == "generic" else self._as(unit)

    def _last_gaps(self) -> Array:
        """Ticks that sort as NumPy sorts."""
        return pick(self._is_gap(), LONGEST, self._ticks)

    def min(self) -> Any:
        return self._like(self._ticks.min())

    def max(self) -> Any:
        return self._like(pick(self._is_gap().any(), NAT, self._ticks.max()))

    def argmin(self) -> Any:
        return self._ticks.argmin()

    def argmax(self) -> Any:
        return self._last_gaps().argmax()

    def argsort(self, *, kind: Any = None) -> Any:
        return np.argsort(self._last_gaps(), kind=kind)

    def searchsorted(self, v: Any, side: str = "left") -> Any:
        a, b = in_one_unit(self, v._array() if isinstance(v, Held) else v)
        return np.searchsorted(a._last_gaps(), b._last_gaps(), side=side)  # type: ignore[call-overload]

    def _addends(self) -> Array:
        if self._is_moment:
            refuse("A sum of dates", self, "Subtract the first from them, and sum the durations.")
        return self._filled()

    def sum(self) -> Any:
        return self._like(pick(self._is_gap().any(), NAT, self._addends().sum()))

    def cumsum(self) -> Any:
        return self._like(pick(self._is_gap().cumsum() > 0, NAT, self._addends().cumsum()))

    def mean(self) -> Any:
        return self.sum() / self.size

    def _function(self, function: Any, path: str, /, *args: Any, **kwargs: Any) -> Any:
        name = path.removeprefix("numpy.")
        args = tuple(x._array() if isinstance(x, Held) else x for x in args)
        if name == "where" and len(args) == 3:
            a, b = in_one_unit(args[1], args[2])
            return a._like(np.where(args[0], a._ticks, b._ticks))
        x = args[0] if args else None
        if isinstance(x, _OfNumPy) and name in _METHODS:
            return getattr(x, name)(*args[1:], **kwargs)
        if isinstance(x, _OfNumPy) and len(args) == 1 and not kwargs:
            if name in ("ndim", "shape", "size"):
                return function(x._ticks)
            if name in CONVERSIONS:
                return x
            if x.ndim == 1 and name in ("diff", "sort"):
                return x[1:] - x[:-1] if name == "diff" else x[x.argsort()]
            if name in ("unique", "median"):
                cause = f"`{path}` cannot be compiled for an array that is empty or has NaT."
                refuse_unless(x.size and not x._is_gap().any(), cause, "Leave those out first.")
                if name == "unique":
                    return x._like(np.unique(x._ticks))
                ordered = x._like(np.sort(x._ticks.ravel()))
                return (ordered[(x.size - 1) // 2] + ordered[x.size // 2]) / 2
        refuse(f"This call of `{path}`, on dates or durations,", self, REWRITE)

    def _ufunc(self, ufunc: Any, /, *args: Any, **kwargs: Any) -> Any:
        name = ufunc.__name__
        if not kwargs and len(args) == ufunc.nin:
            if name == "isnat":
                return self._is_gap()
            if name == "absolute":
                return abs(args[0])
            if name in ("minimum", "maximum"):
                a, b = in_one_unit(*args)
                return a._like(b._keeping_gaps(a._keeping_gaps(ufunc(a._ticks, b._ticks))))
            if name in _OPERATORS and isinstance(args[0], Time):
                return getattr(args[0], _OPERATORS[name])(args[1])
        refuse(f"This call of `{name}`, on dates or durations,", self, REWRITE)


for _kind, _name in (Moment, "datetime64"), (Duration, "timedelta64"):
    values.BASES[_kind is Moment, NUMPY] = type(_name, (_OfNumPy, _kind), {"__module__": __name__})
