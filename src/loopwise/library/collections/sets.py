"""`set`. Each operation adds, removes and resizes in Python's sequence, so the order is the same.

Where the order cannot be known, all works except iteration and `pop`, which refuse the example.
"""

from collections.abc import Iterable, Iterator
from typing import Any, Self

from loopwise.errors import UnsupportedError
from loopwise.library.collections import moving, probing
from loopwise.library.intrinsics import Imitation, item_at, refuse_unless


def kind_of(x: object) -> type:
    return x.original if isinstance(x, Imitation) else type(x)


class Set(probing.Slots):
    original = set
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, iterable: Iterable[Any] = (), /) -> None:
        probing.Slots.__init__(self)
        self._next_to_pop = 0
        self.update(iterable)

    @staticmethod
    def of_unknown_order(items: Iterable[Any]) -> "Set":
        result = Set(items)
        result._is_ordered = False
        return result

    def _parts(self) -> tuple[Any, ...]:
        self._require_order()
        return self._slots, self._hashes, self._keys

    @staticmethod
    def _real(*parts: Any) -> set[Any]:
        return probing.real_set(*parts)

    def _require_order(self) -> None:
        refuse_unless(
            self._is_ordered or self._size < 2,
            "The order of this set cannot be known: it holds strings, or objects that hash by "
            "their address, or it began as a set of constants.",
            "Loop over sorted(...) of it, or use the keys of a dict, which keep their order.",
        )

    def __iter__(self) -> Iterator[Any]:
        self._require_order()
        return self._walk(self._size)

    def _taking(self, source: Any) -> Any:
        """The items of `source`, whose order will bear on that of this set."""
        if isinstance(source, Set):
            self._is_ordered &= source._is_ordered
        return members(source)

    # One key

    def __contains__(self, key: Any) -> bool:
        return self._find(_not_a_set(key)) >= 0

    def _discard(self, key: Any) -> bool:
        if (entry := self._find(key)) >= 0:
            self._remove(entry)
        return entry >= 0

    def discard(self, key: Any, /) -> None:
        self._discard(_not_a_set(key))

    def remove(self, key: Any, /) -> None:
        if not self._discard(_not_a_set(key)):
            raise KeyError(key)

    def pop(self) -> Any:
        if self._size == 0:
            raise KeyError("pop from an empty set")
        self._require_order()
        mask = len(self._slots) - 1
        slot = self._next_to_pop & mask
        while (entry := self._entry_in(slot)) < 0:
            slot = (slot + 1) & mask
        self._next_to_pop = slot + 1
        self._remove(entry)
        return item_at(self._keys, entry)

    # In place

    def update(self, *sources: Any) -> None:
        for source in sources:
            if not _is_sized_table(source):
                for key in moving.rolled(source):
                    self.add(key)
            elif source is not self and (len(source) > 0 or not isinstance(source, SETS)):
                self._merge(source)

    def _merge(self, source: Any) -> None:
        """Python makes room first. If it can, it copies another set slot for slot."""
        if self._is_crowded_by(len(source)):
            self._resize(2 * (self._size + len(source)))
        is_new = len(self._hashes) == 0
        if isinstance(source, Set) and is_new and self._is_laid_out_for(source):
            self._become(source)
            return
        for key in self._taking(source):
            self._insert(key)
        if isinstance(source, SETS) and not isinstance(source, Set) and is_new:
            self._is_ordered &= self._has_no_collisions()  # A real set's slots are hidden.

    def _is_laid_out_for(self, other: "Set") -> bool:
        return len(self._slots) == len(other._slots) and len(other._hashes) == other._size

    def intersection_update(self, *others: Any) -> None:
        self._become(self.intersection(*others))

    def difference_update(self, *others: Any) -> None:
        for other in others:
            if other is self:
                self.clear()
            for key in members(other):
                self._discard(key)
            if len(self._hashes) - self._size > (len(self._slots) - 1) // 4:
                self._regrow()

    def symmetric_difference_update(self, other: Any, /) -> None:
        if other is self:
            self.clear()
        for key in self._taking(other if _is_sized_table(other) else Set(other)):
            if not self._discard(key):
                self.add(key)

    def __ior__(self, other: Any) -> Self:
        return self._changed(Set.update, other)

    def __iand__(self, other: Any) -> Self:
        return self._changed(Set.intersection_update, other)

    def __isub__(self, other: Any) -> Self:
        return self._changed(Set.difference_update, other)

    def __ixor__(self, other: Any) -> Self:
        return self._changed(Set.symmetric_difference_update, other)

    def _changed(self, change: Any, other: Any) -> Self:
        if not isinstance(other, SETS):
            return NotImplemented  # type: ignore[no-any-return]
        change(self, other)
        return self

    # New sets

    def copy(self) -> "Set":
        return Set(self)

    def __copy__(self) -> "Set":
        return self.copy()

    def union(self, *others: Any) -> "Set":
        result = self.copy()
        for other in others:
            if other is not self:
                result.update(other)
        return result

    def intersection(self, *others: Any) -> "Set":
        result = self if others else self.copy()
        for other in others:
            result = _intersection(result, other)
        return result

    def difference(self, *others: Any) -> "Set":
        result = _difference(self, others[0]) if others else self.copy()
        result.difference_update(*others[1:])
        return result

    def symmetric_difference(self, other: Any, /) -> "Set":
        return _symmetric_difference(self, other)

    def __or__(self, other: Any) -> Any:
        return self.union(other) if isinstance(other, SETS) else NotImplemented

    def __and__(self, other: Any) -> Any:
        return _intersection(self, other) if isinstance(other, SETS) else NotImplemented

    def __sub__(self, other: Any) -> Any:
        return _difference(self, other) if isinstance(other, SETS) else NotImplemented

    def __xor__(self, other: Any) -> Any:
        return _symmetric_difference(self, other) if isinstance(other, SETS) else NotImplemented

    def __ror__(self, other: Any) -> Any:
        return Set(other).__ior__(self) if _makes_a_set(other) else NotImplemented

    def __rand__(self, other: Any) -> Any:
        return _intersection(other, self) if _makes_a_set(other) else NotImplemented

    def __rsub__(self, other: Any) -> Any:
        return _difference(other, self) if _makes_a_set(other) else NotImplemented

    def __rxor__(self, other: Any) -> Any:
        return _symmetric_difference(other, self) if _makes_a_set(other) else NotImplemented

    # Comparisons

    def isdisjoint(self, other: Any, /) -> bool:
        return not any(self._find(key) >= 0 for key in members(other))

    def issubset(self, other: Any, /) -> bool:
        whole = other if isinstance(other, SETS) else Set(other)
        return self._size <= len(whole) and all(key in whole for key in members(self))

    def issuperset(self, other: Any, /) -> bool:
        return all(self._find(key) >= 0 for key in members(other))

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, SETS):
            return NotImplemented
        return self._size == len(other) and self.issuperset(other)

    def __le__(self, other: Any) -> Any:
        return self.issubset(other) if isinstance(other, SETS) else NotImplemented

    def __ge__(self, other: Any) -> Any:
        return self.issuperset(other) if isinstance(other, SETS) else NotImplemented

    def __lt__(self, other: Any) -> Any:
        if not isinstance(other, SETS):
            return NotImplemented
        return self._size < len(other) and self.issubset(other)

    def __gt__(self, other: Any) -> Any:
        if not isinstance(other, SETS):
            return NotImplemented
        return self._size > len(other) and self.issuperset(other)


SETS = (Set, set, frozenset)


def members(source: Any) -> Any:
    """The items of any iterable, even of a set whose order is not known."""
    if isinstance(source, Set):
        return source._walk(source._size)
    return moving.rolled(list(source) if isinstance(source, SETS) else source)


def in_any_order(iterable: Any) -> Any:
    """For a sort or an extreme. A set has no ties, so its order leaves no trace in those."""
    return members(iterable) if isinstance(iterable, Set) else iterable


def _is_sized_table(x: object) -> bool:
    """Whether Python reads the keys from its table, and not by iteration."""
    return isinstance(x, SETS) or kind_of(x) is dict


def _not_a_set(key: Any) -> Any:
    if isinstance(key, (Set, set)):
        raise UnsupportedError("A set cannot be looked up in a set.", "Use tuple(sorted(...)).")
    return key


def _makes_a_set(left: object) -> bool:
    if isinstance(left, frozenset):
        raise UnsupportedError(
            "A frozenset cannot be made from run-time values.", "Take set(...) of it first."
        )
    return isinstance(left, set)


def selected(source: Any, other: Any, is_in_other: bool) -> Set:
    """Those of `source` that are in `other`, or those that are not."""
    result = Set()
    for key in result._taking(source):
        if (key in other) == is_in_other:
            result.add(key)
    return result


def _intersection(a: Any, b: Any) -> Set:
    if a is b:
        return Set(a)
    if isinstance(b, SETS) and len(b) > len(a):
        return selected(a, b, True)
    return selected(b, a, True)


def _difference(a: Any, b: Any) -> Set:
    if _is_sized_table(b) and len(a) >> 2 <= len(b):
        return selected(a, b, False)
    result = Set(a)
    result.difference_update(b)
    return result


def _symmetric_difference(a: Any, b: Any) -> Set:
    result = Set(b)
    result.symmetric_difference_update(a)
    return result
