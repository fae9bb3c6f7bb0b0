"""A pandas column of which only the items can be read, as any can."""

from dataclasses import dataclass
from typing import Any, Self

from loopwise.library.held import Held, Original, refuse
from loopwise.library.intrinsics import Array
from loopwise.library.sources import Source


class Accessor:
    """Such as `iloc`: what it gives for a key."""

    def __init__(self, owner: Held, get: Any, put: Any = None) -> None:
        self.owner, self.get, self.put = owner, get, put

    def __getitem__(self, key: Any) -> Any:
        return self.get(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if self.put is None:
            refuse("Assigning an item", self.owner, "Assign where a mask is true, or use np.where.")
        self.put(key, value)


@dataclass(frozen=True, eq=False)
class Base(Held, Source):
    """A column whose items can be read, and no more."""

    _data: Array
    _index: Any
    _coding: Any
    """What the numbers of `_data` stand for, if not for themselves."""

    original = Original("pandas", "Series")
    _rewrite = "Take to_numpy() of it, or give it a real dtype of NumPy's, as with astype(float)."

    def __len__(self) -> int:
        return len(self._data)

    def _like(self, data: Array, index: Any = None) -> Self:
        return self.__class__(data, self._index if index is None else index, self._coding)

    def _item(self, x: Any, is_pythons: bool) -> Any:
        """For an element of `_data`. Iteration gives Python's numbers, and indexing NumPy's."""
        return x

    def _example(self, index: int) -> Any:
        return self._item(self._data[index], True)

    def _array(self) -> Array:
        return self._data

    def to_numpy(self, dtype: Any = None, copy: bool = False) -> Array:
        if dtype is None and not copy:
            return self._shown()
        return self._array().copy() if dtype is None else self._array().astype(dtype)

    def _shown(self) -> Array:
        return self._array()

    @property
    def values(self) -> Array:
        refuse("`values`, with a dtype that is not NumPy's,", self, "Use to_numpy().")

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    @property
    def ndim(self) -> int:
        return 1


class Plain(Base):
    """Such a column whose dtype is one of NumPy's, as complex numbers are."""

    @property
    def values(self) -> Array:
        return self._data
