"""The hash table under dicts: entries in the order of insertion, chained from buckets.

Chains are used because a gang waits for its longest search, and their longest is short. A removed
entry leaves its chain at once, and its place when the table is next full. The table is then sized
for the live entries, so every operation is amortized O(1).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from loopwise.library.collections import comparing, hashing, moving
from loopwise.library.intrinsics import (
    Imitation,
    Scalar,
    filled,
    growing,
    item_at,
    put_at,
    refuse_unless,
    truncate,
)
from loopwise.library.registry import elementwise

NOTHING = -1
"""The end of a chain, and the code of a removed entry."""
_FEWEST_BITS = 3
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@elementwise()
def _spread(code: Scalar) -> Scalar:
    """63 bits, of which the highest depend on all of `code` (Fibonacci hashing)."""
    return np.int64(np.multiply(code.astype(np.uint64), _GOLDEN) >> 1)


def code_of(key: Any) -> int:
    return int(_spread(np.int64(hashing.key_hash(key))))


class Table(Imitation):
    """An entry is a position in `_codes`, `_keys` and `_values`.

    `_links` holds the first entry of each bucket, and then the entry after each entry. The entries
    before `_first` are removed ones. That at `_first`, and the last, are live.
    """

    def __init__(self) -> None:
        self._codes: list[int] = growing()
        self._keys: list[Any] = growing()
        self._values: list[Any] = growing()
        self._links = filled(NOTHING, 2 << _FEWEST_BITS)
        self._shift = 63 - _FEWEST_BITS
        self._size = self._first = 0
        self._changes = 0

    def __len__(self) -> int:
        return self._size

    def clear(self) -> None:
        self._drop_from(0)
        self._size = self._first = 0
        self._changes += 1
        self._link(0)

    def _capacity(self) -> int:
        return len(self._links) >> 1

    def _find(self, key: Any, code: int) -> int:
        """The entry, or `NOTHING`."""
        entry = item_at(self._links, code >> self._shift)
        while entry >= 0 and not (
            item_at(self._codes, entry) == code and comparing.same(item_at(self._keys, entry), key)
        ):
            entry = item_at(self._links, self._capacity() + entry)
        return entry

    def _add(self, key: Any, code: int, value: Any) -> None:
        """For a key that is absent."""
        if len(self._codes) == self._capacity():
            self._compact()
            self._link(2 * self._size)
        self._chain(len(self._codes), code)
        self._codes.append(code)
        self._keys.append(key)
        self._values.append(value)
        self._size += 1
        self._changes += 1

    def _add_in_front(self, key: Any, code: int, value: Any) -> None:
        """For a key that is absent. Room is made for as many more as there are entries."""
        if self._first == 0:
            self._compact()
            self._first = room = self._size + 1
            moving.open_gap(self._codes, 0, room, NOTHING)
            moving.open_gap(self._keys, 0, room, key)
            moving.open_gap(self._values, 0, room, value)
            self._link(room + 2 * self._size)
        self._first -= 1
        self._chain(self._first, code)
        self._write(self._first, key, code, value)
        self._size += 1
        self._changes += 1

    def _remove(self, entry: int) -> tuple[Any, Any]:
        """Gives its key and value."""
        pair = item_at(self._keys, entry), item_at(self._values, entry)
        link = item_at(self._codes, entry) >> self._shift
        while (other := item_at(self._links, link)) != entry:
            link = self._capacity() + other
        put_at(self._links, link, item_at(self._links, self._capacity() + entry))
        put_at(self._codes, entry, NOTHING)
        self._size -= 1
        self._changes += 1
        first, end = (self._first, len(self._codes)) if self._size else (0, 0)
        while first < end and item_at(self._codes, first) < 0:
            first += 1
        while first < end and item_at(self._codes, end - 1) < 0:
            end -= 1
        self._first = first
        self._drop_from(end)
        return pair

    def _chain(self, entry: int, code: int) -> None:
        bucket = code >> self._shift
        put_at(self._links, self._capacity() + entry, item_at(self._links, bucket))
        put_at(self._links, bucket, entry)

    def _write(self, entry: int, key: Any, code: int, value: Any) -> None:
        put_at(self._codes, entry, code)
        put_at(self._keys, entry, key)
        put_at(self._values, entry, value)

    def _drop_from(self, end: int) -> None:
        truncate(self._codes, end)
        truncate(self._keys, end)
        truncate(self._values, end)

    def _compact(self) -> None:
        """Close the gaps, except for a little room in front, if there was any."""
        start, count = self._first, min(self._first, self._size >> 1)
        self._first = count
        for entry in range(start, len(self._codes) if self._size < len(self._codes) else 0):
            if (code := item_at(self._codes, entry)) >= 0:
                self._write(count, item_at(self._keys, entry), code, item_at(self._values, entry))
                count += 1
        self._drop_from(self._first + self._size)

    def _link(self, room: int) -> None:
        """Make the chains anew, with a capacity of at least `room`."""
        capacity, self._shift = 1 << _FEWEST_BITS, 63 - _FEWEST_BITS
        while capacity < room:
            capacity, self._shift = 2 * capacity, self._shift - 1
        moving.refill_with(self._links, NOTHING, 2 * capacity)
        for entry in range(self._first, len(self._codes)):
            if (code := item_at(self._codes, entry)) >= 0:
                self._chain(entry, code)

    # Iteration

    def _entries(self, backwards: bool = False) -> Iterator[int]:
        return self._walk(self._size, self._changes, backwards)

    def _walk(self, size: int, changes: int, backwards: bool) -> Iterator[int]:
        self._require_unchanged(size, changes, size == 0)
        first, last = self._first, len(self._codes) - 1
        for k in range(first, last + 1):
            entry = first + last - k if backwards else k
            if item_at(self._codes, entry) >= 0:
                yield entry
                self._require_unchanged(size, changes, k == last)

    def _require_unchanged(self, size: int, changes: int, is_done: bool) -> None:
        if self._size != size:
            raise RuntimeError("dictionary changed size during iteration")
        refuse_unless(
            self._changes == changes,
            "A dict's keys change while a loop runs over it, so what the loop meets depends on "
            "Python's own table.",
            "Loop over list(...) of it.",
        )
