"""The hash table under dicts: chains from buckets, and a doubly linked list for the order.

Lanes fill their tables at different times, so a gang would wait through a whole resize for each of
them. This table never has one. Each new entry splits one bucket (linear hashing; Litwin 1980), and
takes the place of a removed entry if there is any. So memory follows the most keys held at once.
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
)
from loopwise.library.registry import elementwise

NOTHING = -1
"""In place of an entry."""
_FEWEST_BUCKETS = 16
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@elementwise()
def _spread(code: Scalar) -> Scalar:
    """A permutation after which the low bits depend on all the others."""
    bits = code.astype(np.uint64)
    product = np.multiply(bits ^ (bits >> 32), _GOLDEN)
    return ((product >> 32) | (product << 32)).astype(np.int64)


def code_of(key: Any) -> int:
    return int(_spread(np.int64(hashing.key_hash(key))))


class Table(Imitation):
    """An entry is a position in each list except `_buckets`."""

    def __init__(self) -> None:
        self._codes: list[int] = growing()
        self._keys: list[Any] = growing()
        self._values: list[Any] = growing()
        self._chains: list[int] = growing()
        """The next entry of the same bucket; or, from `_free` on, the next removed one."""
        self._before: list[int] = growing()
        self._after: list[int] = growing()
        self._buckets = filled(NOTHING, _FEWEST_BUCKETS)
        self._mask = _FEWEST_BUCKETS - 1
        self._first = self._last = self._free = NOTHING
        self._size = self._changes = 0

    def __len__(self) -> int:
        return self._size

    def clear(self) -> None:
        for field in self._codes, self._keys, self._values, self._chains, self._before, self._after:
            field.clear()
        moving.refill_with(self._buckets, NOTHING, _FEWEST_BUCKETS)
        self._mask = _FEWEST_BUCKETS - 1
        self._first = self._last = self._free = NOTHING
        self._size = 0
        self._changes += 1

    # Buckets

    def _bucket(self, code: int) -> int:
        """One that is not split off yet is still part of its twin in the lower half."""
        bucket = code & self._mask
        return bucket if bucket < len(self._buckets) else code & (self._mask >> 1)

    def _find(self, key: Any, code: int) -> int:
        """The entry, or `NOTHING`."""
        entry = item_at(self._buckets, self._bucket(code))
        while entry >= 0 and not (
            item_at(self._codes, entry) == code and comparing.same(item_at(self._keys, entry), key)
        ):
            entry = item_at(self._chains, entry)
        return entry

    def _split(self) -> None:
        new = len(self._buckets)
        self._mask |= new
        old = new & (self._mask >> 1)
        entry, staying, leaving = item_at(self._buckets, old), NOTHING, NOTHING
        while entry >= 0:
            following = item_at(self._chains, entry)
            leaves = item_at(self._codes, entry) & self._mask == new
            put_at(self._chains, entry, leaving if leaves else staying)
            staying, leaving = (staying, entry) if leaves else (entry, leaving)
            entry = following
        put_at(self._buckets, old, staying)
        self._buckets.append(leaving)

    # Entries

    def _add(self, key: Any, code: int, value: Any) -> None:
        """For a key that is absent."""
        if (entry := self._free) >= 0:
            self._free = item_at(self._chains, entry)
            put_at(self._codes, entry, code)
            put_at(self._keys, entry, key)
            put_at(self._values, entry, value)
        else:
            entry = len(self._codes)
            self._codes.append(code)
            self._keys.append(key)
            self._values.append(value)
            self._chains.append(NOTHING)
            self._before.append(NOTHING)
            self._after.append(NOTHING)
            self._split()
        bucket = self._bucket(code)
        put_at(self._chains, entry, item_at(self._buckets, bucket))
        put_at(self._buckets, bucket, entry)
        self._put_between(self._last, entry, NOTHING)
        self._size += 1

    def _remove(self, entry: int) -> tuple[Any, Any]:
        """Gives its key and value."""
        bucket, following = self._bucket(item_at(self._codes, entry)), item_at(self._chains, entry)
        if (earlier := item_at(self._buckets, bucket)) == entry:
            put_at(self._buckets, bucket, following)
        else:
            while (other := item_at(self._chains, earlier)) != entry:
                earlier = other
            put_at(self._chains, earlier, following)
        put_at(self._chains, entry, self._free)
        self._free = entry
        self._take_out(entry)
        self._size -= 1
        return item_at(self._keys, entry), item_at(self._values, entry)

    # Order

    def _join(self, earlier: int, later: int) -> None:
        if earlier < 0:
            self._first = later
        else:
            put_at(self._after, earlier, later)
        if later < 0:
            self._last = earlier
        else:
            put_at(self._before, later, earlier)

    def _put_between(self, earlier: int, entry: int, later: int) -> None:
        self._join(earlier, entry)
        self._join(entry, later)
        self._changes += 1

    def _take_out(self, entry: int) -> None:
        self._join(item_at(self._before, entry), item_at(self._after, entry))
        self._changes += 1

    def _entries(self, backwards: bool = False) -> Iterator[int]:
        return self._walk(self._size, self._changes, backwards)

    def _walk(self, size: int, changes: int, backwards: bool) -> Iterator[int]:
        self._require_unchanged(size, changes, size == 0)
        entry = self._last if backwards else self._first
        for k in range(size):
            following = item_at(self._before if backwards else self._after, entry)
            yield entry
            self._require_unchanged(size, changes, k + 1 == size)
            entry = following

    def _require_unchanged(self, size: int, changes: int, is_done: bool) -> None:
        if self._size != size:
            raise RuntimeError("dictionary changed size during iteration")
        refuse_unless(
            self._changes == changes,
            "A dict's keys change while a loop runs over it, so what the loop meets depends on "
            "Python's own table.",
            "Loop over list(...) of it.",
        )
