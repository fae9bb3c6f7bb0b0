"""`collections.deque`, as a ring in a list whose length is a power of two."""

import collections
import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from loopwise.library.collections import comparing, moving
from loopwise.library.intrinsics import Imitation, growing, item_at, put_at
from loopwise.library.python.messages import missing_item
from loopwise.library.registry import implements

_MUTATED = "deque mutated during iteration"
_NO_INDEX = missing_item(collections.deque().index)
_NO_REMOVAL = missing_item(collections.deque().remove)


class Deque(Imitation):
    original = collections.deque
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, iterable: Iterable[Any] = (), maxlen: int | None = None) -> None:
        if maxlen is not None and not isinstance(maxlen, int):
            raise TypeError("an integer is required")
        if maxlen is not None and maxlen < 0:
            raise ValueError("maxlen must be non-negative")
        self._ring: list[Any] = growing()
        self._head = self._size = 0
        self._changes = 0
        self._maxlen = None if maxlen is None else int(maxlen)
        for item in moving.rolled(iterable):
            self.append(item)

    def _parts(self) -> tuple[Any, ...]:
        return growing(self), self._maxlen

    @staticmethod
    def _real(*parts: Any) -> collections.deque[Any]:
        items, maxlen = parts
        return collections.deque(items, None if maxlen is None else int(maxlen))

    @property
    def maxlen(self) -> int | None:
        return self._maxlen

    # The ring

    def _place(self, k: int) -> int:
        return (self._head + k) & (len(self._ring) - 1)

    def _at(self, k: int) -> Any:
        return item_at(self._ring, self._place(k))

    def _put(self, k: int, item: Any) -> None:
        put_at(self._ring, self._place(k), item)

    def _make_room(self, item: Any) -> None:
        """A full ring is repeated, after which its items follow the head without a wrap."""
        if self._size == len(self._ring):
            for k in range(max(self._size, 1)):
                self._ring.append(item_at(self._ring, k) if self._size else item)

    def _position(self, index: int) -> int:
        if isinstance(index, slice):
            raise TypeError("sequence index must be integer, not 'slice'")
        k = operator.index(index)
        k = k + self._size if k < 0 else k
        if not 0 <= k < self._size:
            raise IndexError("deque index out of range")
        return k

    # The ends

    def append(self, item: Any, /) -> None:
        self._make_room(item)
        self._put(self._size, item)
        self._changes += 1
        if self._maxlen is not None and self._size == self._maxlen:
            self._head = self._place(1)
        else:
            self._size += 1

    def appendleft(self, item: Any, /) -> None:
        self._make_room(item)
        self._head = self._place(-1)
        put_at(self._ring, self._head, item)
        self._changes += 1
        if self._maxlen is None or self._size < self._maxlen:
            self._size += 1

    def pop(self) -> Any:
        if self._size == 0:
            raise IndexError("pop from an empty deque")
        self._size -= 1
        self._changes += 1
        return self._at(self._size)

    def popleft(self) -> Any:
        if self._size == 0:
            raise IndexError("pop from an empty deque")
        item = item_at(self._ring, self._head)
        self._head = self._place(1)
        self._size -= 1
        self._changes += 1
        return item

    def extend(self, iterable: Iterable[Any], /) -> None:
        for item in _apart(iterable):
            self.append(item)

    def extendleft(self, iterable: Iterable[Any], /) -> None:
        for item in _apart(iterable):
            self.appendleft(item)

    def rotate(self, n: int = 1, /) -> None:
        steps, size = operator.index(n), self._size
        if size > 1:
            self._changes += 1
            steps %= size
            to_right = steps <= size // 2
            source, target, step = (size - 1, -1, -1) if to_right else (0, size, 1)
            for _ in range(steps if to_right else size - steps):
                self._put(target, self._at(source))
                self._head = self._place(step)

    # Positions

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, index: int) -> Any:
        return self._at(self._position(index))

    def __setitem__(self, index: int, item: Any) -> None:
        self._put(self._position(index), item)

    def __delitem__(self, index: int) -> None:
        for k in range(self._position(index), self._size - 1):
            self._put(k, self._at(k + 1))
        self._size -= 1
        self._changes += 1

    def insert(self, index: int, item: Any, /) -> None:
        position = moving.clamped(index, self._size)
        if self._maxlen is not None and self._size == self._maxlen:
            raise IndexError("deque already at its maximum size")
        self.append(item)
        for k in range(self._size - 1, position, -1):
            self._put(k, self._at(k - 1))
        self._put(position, item)

    def reverse(self) -> None:
        last = self._size - 1
        for k in range(self._size // 2):
            low, high = self._at(k), self._at(last - k)
            self._put(k, high)
            self._put(last - k, low)

    def clear(self) -> None:
        self._changes += self._size > 0
        self._size = 0

    # Searches

    def _find(self, wanted: Any, start: int, stop: int) -> int:
        for k in range(start, stop):
            if comparing.same(self._at(k), wanted):
                return k
        return -1

    def __contains__(self, wanted: Any) -> bool:
        return self._find(wanted, 0, self._size) >= 0

    def count(self, wanted: Any, /) -> int:
        return comparing.occurrences(self, wanted)

    def index(self, wanted: Any, start: int = 0, stop: int = sys.maxsize, /) -> int:
        k = self._find(wanted, moving.clamped(start, self._size), moving.clamped(stop, self._size))
        if k < 0:
            raise ValueError(_NO_INDEX.format(wanted))
        return k

    def remove(self, wanted: Any, /) -> None:
        k = self._find(wanted, 0, self._size)
        if k < 0:
            raise ValueError(_NO_REMOVAL.format(wanted))
        del self[k]

    # Iteration

    def __iter__(self) -> Iterator[Any]:
        return self._forwards(self._changes, self._size)

    def _forwards(self, changes: int, size: int) -> Iterator[Any]:
        for k in range(size + 1):
            if self._changes != changes:
                raise RuntimeError(_MUTATED)
            if k < size:
                yield self._at(k)

    def __reversed__(self) -> Iterator[Any]:
        return self._backwards(self._changes, self._size)

    def _backwards(self, changes: int, size: int) -> Iterator[Any]:
        """As in Python, a change after the last item goes unnoticed."""
        for k in range(size - 1, -1, -1):
            if self._changes != changes:
                raise RuntimeError(_MUTATED)
            yield self._at(k)

    # Operators

    def copy(self) -> "Deque":
        return Deque(self, self._maxlen)

    def __copy__(self) -> "Deque":
        return self.copy()

    def __add__(self, other: "Deque") -> "Deque":
        if not isinstance(other, _DEQUES):
            raise TypeError(f'can only concatenate deque (not "{type(other).__name__}") to deque')
        return self.copy().__iadd__(other)

    def __iadd__(self, iterable: Iterable[Any]) -> Self:
        self.extend(iterable)
        return self

    def __mul__(self, times: int) -> "Deque":
        return self.copy().__imul__(times)

    def __rmul__(self, times: int) -> "Deque":
        return self * times

    def __imul__(self, times: int) -> Self:
        count, items = operator.index(times), growing(self)
        if count <= 0:
            self.clear()
        if self._maxlen is not None:
            count = min(count, self._maxlen + 1)
        for _ in range(count - 1 if items else 0):
            self.extend(items)
        return self

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, _DEQUES):
            return NotImplemented
        return self._size == len(other) and comparing.equal(growing(self), growing(other))

    def _compare(self, relation: Callable[[Any, Any], Any], other: Any) -> Any:
        if not isinstance(other, _DEQUES):
            return NotImplemented
        return comparing.in_order(relation, growing(self), growing(other))

    def __lt__(self, other: Any) -> Any:
        return self._compare(operator.lt, other)

    def __le__(self, other: Any) -> Any:
        return self._compare(operator.le, other)

    def __gt__(self, other: Any) -> Any:
        return self._compare(operator.gt, other)

    def __ge__(self, other: Any) -> Any:
        return self._compare(operator.ge, other)


_DEQUES = (Deque, collections.deque)


def _apart(iterable: Iterable[Any]) -> Any:
    """The items to extend a deque by, which may be its own."""
    return growing(iterable) if isinstance(iterable, Deque) else moving.rolled(iterable)


@implements("collections.deque")
def deque(iterable: Iterable[Any] = (), maxlen: int | None = None) -> Deque:
    return Deque(iterable, maxlen)
