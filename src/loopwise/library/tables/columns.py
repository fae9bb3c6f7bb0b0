"""What a pandas column can do whatever it holds."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from loopwise.library.held import REWRITE, known, on_arrays, plain, refuse
from loopwise.library.intrinsics import Array, Scalar, refuse_example, refuse_unless, static
from loopwise.library.registry import require_defaults
from loopwise.library.tables import indexes
from loopwise.library.tables.indexes import COLUMNS, Index, Names
from loopwise.library.tables.items import Accessor, Base
from loopwise.library.tables.selections import Selections, repeated

_BY_POSITION = """array asarray asanyarray ascontiguousarray ndim shape allclose array_equal average
    bincount column_stack convolve corrcoef correlate count_nonzero cov diff digitize dot
    empty_like flatnonzero full_like gradient histogram interp isclose isin lstsq median nanargmax
    nanargmin nanmax nanmean nanmedian nanmin nanpercentile nanquantile nanstd nansum nanvar nonzero
    norm ones_like outer percentile polyfit ptp quantile searchsorted size solve sort trapezoid
    unique where zeros_like"""
"""NumPy's functions that take a pandas column as a plain array."""
_METHODS = "all any argmax argmin cumprod cumsum max mean min prod sum"
"""Those that call its method of the same name."""
_MISSING_LABEL = (
    "`map` cannot be compiled with a key that is NaN.",
    "Leave that key out, and use where(column.notna(), ...) on the result.",
)


class Column(Base, Selections):
    _rewrite = REWRITE

    def _missing(self) -> Array:
        raise NotImplementedError

    def _keys(self) -> Array:
        """Numbers that sort as the items do."""
        return self._data

    def _matches(self, label: Any) -> Array:
        raise NotImplementedError

    def _numbers(self, data: Array) -> Any:
        return COLUMNS["numbers"](data, self._index, None)

    def _select(self, key: Any) -> Self:
        return self._like(self._data[key], self._index._select(key))

    def _aligned(self, other: Any) -> Any:
        """An operand, as a scalar or as an array in this column's order."""
        other = plain(other)
        if isinstance(other, Column):
            self._index._require_equal(other._index)
            return other._array()
        if isinstance(other, Base | Index):
            refuse("This operator", other)
        other = np.asarray(other) if isinstance(other, list | tuple) else other
        if isinstance(other, np.ndarray) and other.ndim:
            if other.ndim > 1:
                refuse("An operand of another shape", self)
            cause = "An operand of another shape cannot be compiled for a Series."
            refuse_unless(
                len(other) == len(self), cause, "Give it one item for each of the column's."
            )
        return other

    def _function(self, function: Any, path: str, /, *args: Any, **kwargs: Any) -> Any:
        name = path.rpartition(".")[2]
        name = name[1:] if name in ("amax", "amin") else name
        if name in ("ndim", "shape", "size", "asarray") and len(args) == 1 and not kwargs:
            return self._array() if name == "asarray" else getattr(self, name)
        if name in _BY_POSITION.split():
            return on_arrays(function, args, kwargs)
        if args and args[0] is self:
            if name in _METHODS.split() and len(args) == 1 and not kwargs:
                return getattr(self, name)()
            if name in ("std", "var") and len(args) == 1 and all(key == "ddof" for key in kwargs):
                return getattr(self, name)(ddof=kwargs.get("ddof", 0))
            if (name, len(args)) in (("clip", 3), ("round", 1), ("round", 2)) and not kwargs:
                return getattr(self, name)(*args[1:])
        refuse(f"This call of `{path}`", self)

    # Items

    @property
    def size(self) -> int:
        return len(self)

    @property
    def empty(self) -> bool:
        return len(self) == 0

    def _at_position(self, key: Any) -> Any:
        if (chosen := indexes.selection(self._index, key)) is not None:
            return self._select(chosen)
        return self._item(self._data[indexes.position_in(self._index, key)], False)

    def _at_label(self, key: Any) -> Any:
        if indexes.is_mask(key):
            return self._select(indexes.mask_for(self._index, key))
        if isinstance(key, slice):
            return self._select(self._index._between(key))
        if isinstance(key, list) and isinstance(self._index, Names):
            return self._select(np.array([self._index._find(name) for name in key]))
        if isinstance(key, bool | tuple | list | np.ndarray | Base | Index):
            refuse("Indexing by several labels", self, "Use a mask, or iloc with positions.")
        return self._item(self._data[self._index._find(key)], False)

    @property
    def iloc(self) -> Accessor:
        return Accessor(self, self._at_position)

    @property
    def loc(self) -> Accessor:
        return Accessor(self, self._at_label)

    def __getitem__(self, key: Any) -> Any:
        return self._sliced(key) if isinstance(key, slice) else self._at_label(key)

    def get(self, key: Any, default: Any = None) -> Any:
        if isinstance(key, slice | tuple | list | np.ndarray | Base | Index):
            refuse("`get` with several labels", self, "Use a mask, or iloc with positions.")
        return self._at_label(key) if key in self._index else default

    def _has(self, name: str) -> bool:
        store = self._index._store
        if isinstance(self._index, Names):
            return name in store
        return store is not None and bool(known(store, "has_label", name))

    def __iter__(self) -> Iterator[Any]:
        for x in self._data:
            yield self._item(x, True)

    def __contains__(self, label: Any) -> bool:
        return label in self._index

    def items(self) -> Iterator[tuple[Any, Any]]:
        for k in range(len(self)):
            yield self._index._label(k, True), self._example(k)

    def tolist(self) -> list[Any]:
        return list(self)

    to_list = tolist

    def item(self) -> Any:
        if len(self) != 1:
            raise ValueError("can only convert an array of size 1 to a Python scalar")
        return self._example(0)

    def copy(self) -> Self:
        return self._like(self._data)

    def reset_index(self, *, drop: bool = False) -> Self:
        if not drop:
            refuse("`reset_index` without drop=True", self)
        return self._like(self._data, self._index._renumbered())

    # Missing values

    def isna(self) -> Any:
        return self._numbers(self._missing())

    def notna(self) -> Any:
        return self._numbers(~self._missing())

    isnull, notnull = isna, notna

    def dropna(self) -> Self:
        return self._select(~self._missing())

    def count(self) -> Scalar:
        return np.sum(~self._missing())

    def ffill(self) -> Self:
        last = np.maximum.accumulate(np.where(self._missing(), 0, np.arange(len(self))))
        return self._like(self._data[last])

    def bfill(self) -> Self:
        return self._like(self._select(slice(None, None, -1)).ffill()._data[::-1])

    # Order

    def _order(self, ascending: bool) -> Array:
        """Stable, with missing values last."""
        keys = self._keys()
        if keys.dtype.kind == "f":
            return np.argsort(keys if ascending else -keys, kind="stable")
        keys = keys if ascending else ~keys
        if self._coding is not None:
            keys = np.where(self._missing(), np.iinfo(np.int64).max, keys)
        return np.argsort(keys, kind="stable")

    def sort_values(
        self, *, ascending: bool = True, kind: str = "stable", ignore_index: bool = False
    ) -> Self:
        self._require_sort_kind(kind)
        order = self._order(static(ascending))
        ordered = self._like(self._data[order], self._index._reordered(order))
        return ordered.reset_index(drop=True) if ignore_index else ordered

    def nlargest(self, n: int = 5) -> Self:
        return self._select(self._order(False)[: max(n, 0)])

    def nsmallest(self, n: int = 5) -> Self:
        return self._select(self._order(True)[: max(n, 0)])

    def _best(self, is_least: bool) -> Scalar:
        present, keys = ~self._missing(), self._keys()
        if len(self) == 0:
            raise ValueError(
                f"attempt to get {'argmin' if is_least else 'argmax'} of an empty sequence"
            )
        if not present.any():
            raise ValueError("Encountered all NA values")
        filled = np.where(present, keys, keys[present.argmax()])
        return np.argmax(present & (keys == (filled.min() if is_least else filled.max())))

    def argmin(self) -> Scalar:
        return self._best(True)

    def argmax(self) -> Scalar:
        return self._best(False)

    def idxmin(self) -> Any:
        return self._index._label(self._best(True))

    def idxmax(self) -> Any:
        return self._index._label(self._best(False))

    def _is_repeated(self) -> Array:
        return repeated([self], np.arange(len(self)))

    def duplicated(self) -> Any:
        return self._numbers(self._is_repeated())

    def drop_duplicates(self) -> Self:
        return self._select(~self._is_repeated())

    def unique(self) -> Any:
        return self.drop_duplicates()._array()

    def nunique(self, dropna: bool = True) -> int:
        require_defaults("nunique", dropna=dropna)
        return int(np.sum(~self._is_repeated() & ~self._missing()))

    def mode(self) -> Self:
        ordered = self.dropna().sort_values()
        starts = np.flatnonzero(~ordered._is_repeated())
        counts = np.diff(np.append(starts, len(ordered)))
        return ordered._select(starts[counts == counts.max(initial=0)]).reset_index(drop=True)

    def _among(self, value: Any) -> Array:
        return self._matches(value)

    def isin(self, values: Any) -> Any:
        if isinstance(values, str):
            refuse("`isin` with one string", self, "Give a list.")
        found = np.zeros(len(self), bool)
        for value in values:
            found = found | self._among(value)
        return self._numbers(found)

    def between(self, left: Any, right: Any, inclusive: str = "both") -> Any:
        x: Any = self
        if inclusive not in ("both", "left", "right", "neither"):
            refuse("`between` with this `inclusive`", self)
        above = x >= left if inclusive in ("both", "left") else x > left
        return above & (x <= right if inclusive in ("both", "right") else x < right)

    def _shifted(self, data: Array, periods: int, fill: Any) -> Array:
        sources = np.arange(len(data)) - periods
        inside = (sources >= 0) & (sources < len(data))
        return np.where(inside, data[np.where(inside, sources, 0)], fill)

    def map(self, func: Any) -> Any:
        """Only to numbers."""
        if isinstance(func, dict) and hasattr(type(func), "__missing__"):
            return self.map(lambda x: func[x])
        if isinstance(func, dict):
            return self.map(lambda x: func.get(x, np.nan) if x == x else _for_missing(func))
        if isinstance(func, Column):
            missing = False if isinstance(func._index, Names) else func._index._column()._missing()
            refuse_unless(not np.any(missing), *_MISSING_LABEL)
            return self.map(lambda x: func.get(x, np.nan))
        if not callable(func):
            refuse("`map` with this argument", self, "Give a function, a dict or a Series.")
        return self._numbers(np.array([func(x) for x in self]))

    def apply(self, func: Any) -> Any:
        if not callable(func):
            refuse("`apply` with anything but a function", self, "Call the method, or use map.")
        return func(self) if isinstance(func, np.ufunc) else self.map(func)


def _for_missing(mapping: dict[Any, Any]) -> Any:
    """pandas matches a key that is NaN, which a dict does not."""
    for key in mapping:
        if key != key:
            refuse_example(*_MISSING_LABEL)
    return np.nan
