"""The keys, values and items of a dict, as it is now."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

from loopwise.library.collections import comparing
from loopwise.library.collections.sets import SETS, Set, kind_of, selected
from loopwise.library.collections.table import Table, code_of
from loopwise.library.intrinsics import Imitation, growing, item_at


class _View(Imitation):
    def __init__(self, source: Table) -> None:
        self._source = source

    def _parts(self) -> tuple[Any, ...]:
        return (growing(self),)

    def _shown(self, entry: int) -> Any:
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self._source)

    def __iter__(self) -> Iterator[Any]:
        return (self._shown(entry) for entry in self._source._entries())

    def __reversed__(self) -> Iterator[Any]:
        return (self._shown(entry) for entry in self._source._entries(backwards=True))


class Values(_View):
    original: ClassVar[type] = type({}.values())

    @staticmethod
    def _real(*parts: Any) -> Any:
        return dict(enumerate(parts[0])).values()

    def _shown(self, entry: int) -> Any:
        return item_at(self._source._values, entry)

    def __contains__(self, wanted: Any) -> bool:
        return comparing.has(self, wanted)


class _SetLike(_View):
    __hash__ = None  # type: ignore[assignment]

    def isdisjoint(self, other: Iterable[Any], /) -> bool:
        return not any(item in self for item in other)

    def __eq__(self, other: Any) -> Any:
        return len(self) == len(other) and self <= other if _is_set_like(other) else NotImplemented

    def __le__(self, other: Any) -> Any:
        return _is_within(self, other) if _is_set_like(other) else NotImplemented

    def __lt__(self, other: Any) -> Any:
        return len(self) < len(other) and self <= other if _is_set_like(other) else NotImplemented

    def __ge__(self, other: Any) -> Any:
        return _is_within(other, self) if _is_set_like(other) else NotImplemented

    def __gt__(self, other: Any) -> Any:
        return len(self) > len(other) and self >= other if _is_set_like(other) else NotImplemented


class Items(_SetLike):
    original: ClassVar[type] = type({}.items())

    @staticmethod
    def _real(*parts: Any) -> Any:
        return dict(parts[0]).items()

    def _shown(self, entry: int) -> Any:
        return item_at(self._source._keys, entry), item_at(self._source._values, entry)

    def __contains__(self, pair: Any) -> bool:
        if not isinstance(pair, tuple) or len(pair) != 2:
            return False
        entry = self._source._find(pair[0], code_of(pair[0]))
        return entry >= 0 and comparing.same(item_at(self._source._values, entry), pair[1])


class Keys(_SetLike):
    """Its operators add to their results in Python's sequence, since that decides their order."""

    original: ClassVar[type] = type({}.keys())

    @staticmethod
    def _real(*parts: Any) -> Any:
        return dict.fromkeys(parts[0]).keys()

    def _shown(self, entry: int) -> Any:
        return item_at(self._source._keys, entry)

    def __contains__(self, key: Any) -> bool:
        return self._source._find(key, code_of(key)) >= 0

    def __and__(self, other: Any) -> Set:
        """Python goes through the shorter of two tables."""
        if kind_of(other) is set:
            is_shorter = len(self) <= len(other)
        else:
            is_shorter = _is_view(other) and len(self) < len(other)
        return selected(self, other, True) if is_shorter else selected(other, self, True)

    def __rand__(self, other: Any) -> Set:
        return self.__and__(other)

    def __or__(self, other: Any) -> Set:
        return _combined(self, Set.update, other)

    def __ror__(self, other: Any) -> Set:
        return _combined(other, Set.update, self)

    def __sub__(self, other: Any) -> Set:
        return _combined(self, Set.difference_update, other)

    def __rsub__(self, other: Any) -> Set:
        return _combined(other, Set.difference_update, self)

    def __xor__(self, other: Any) -> Set:
        return _combined(self, Set.symmetric_difference_update, other)

    def __rxor__(self, other: Any) -> Set:
        return _combined(other, Set.symmetric_difference_update, self)


def _is_view(x: object) -> bool:
    return isinstance(x, (_SetLike, Keys.original, Items.original))


def _is_set_like(x: object) -> bool:
    return isinstance(x, SETS) or _is_view(x)


def _is_within(part: Any, whole: Any) -> bool:
    return len(part) <= len(whole) and all(item in whole for item in part)


def _combined(left: Any, change: Any, right: Any) -> Set:
    source: Any = left._source if isinstance(left, Keys) else left
    result = Set(source)
    change(result, right)
    return result
