"""The ways to choose rows that a Series and a DataFrame have in common."""

from typing import Any, Self

import numpy as np

from loopwise.library.held import Held, refuse
from loopwise.library.intrinsics import Array, static
from loopwise.library.tables import indexes
from loopwise.library.tables.items import Accessor, Base


class Selections(Held):
    _index: Any

    def _select(self, key: Any) -> Self:
        raise NotImplementedError

    @property
    def index(self) -> Any:
        return self._index

    @property
    def iat(self) -> Accessor:
        return Accessor(self, lambda key: self._one_item("iat", "iloc", key))

    @property
    def at(self) -> Accessor:
        return Accessor(self, lambda key: self._one_item("at", "loc", key))

    def _one_item(self: Any, name: str, general: str, key: Any) -> Any:
        parts = key if isinstance(key, tuple) else (key,)
        several = slice, list, np.ndarray, Base, indexes.Index
        if len(parts) != self.ndim or any(isinstance(x, several) for x in parts):
            refuse(f"`{name}` without one index for each axis", self, f"Use {general}.")
        return getattr(self, general)[key]

    def _require_sort_kind(self, kind: Any) -> None:
        if kind not in (None, "quicksort", "mergesort", "heapsort", "stable"):
            refuse("This `kind` of sort", self, 'Give "stable", or leave it out.')

    def _sliced(self, key: slice) -> Self:
        """A slice in plain brackets counts positions if it has integers."""
        if not all(x is None or indexes.is_position(x) for x in (key.start, key.stop, key.step)):
            refuse("A slice of labels", self, "Use a mask, or iloc with positions.")
        return self._select(key)

    def head(self, n: int = 5) -> Self:
        return self._select(slice(None, n))

    def tail(self, n: int = 5) -> Self:
        return self._select(slice(len(self._index) if n == 0 else -n, None))

    def sort_index(self, *, ascending: bool = True) -> Self:
        return self._select(self._index._column()._order(static(ascending)))

    def sample(
        self, n: Any = None, *, frac: Any = None, replace: bool = False, random_state: Any = None
    ) -> Self:
        if n is not None and frac is not None:
            raise ValueError("Please enter a value for `frac` OR `n`, not both")
        if n is not None and n % 1 != 0:
            raise ValueError("Only integers accepted as `n` values")
        if frac is not None and (frac < 0 or (frac > 1 and not replace)):
            raise ValueError("`frac` must not be negative, nor above 1 unless `replace` is true")
        count = len(self._index)
        size = round(frac * count) if frac is not None else 1 if n is None else n
        if random_state is None:
            return self._select(np.random.choice(count, size, replace))
        is_seed = indexes.is_position(random_state)
        rng = np.random.RandomState(random_state) if is_seed else random_state
        return self._select(rng.choice(count, size, replace))


def repeated(columns: list[Any], order: Array) -> Array:
    """For each row, whether one that comes earlier in `order` is equal to it in all `columns`."""
    for column in columns:
        order = order[np.argsort(column._data[order], kind="stable")]
    found, repeats = np.zeros(len(order), bool), np.ones(len(order[1:]), bool)
    for column in columns:
        data, missing = column._data[order], column._missing()[order]
        repeats = repeats & ((data[1:] == data[:-1]) | (missing[1:] & missing[:-1]))
    found[order[1:]] = repeats
    return found
