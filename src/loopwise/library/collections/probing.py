"""The hash table under sets. Its slots are those of Python's, since they decide a set's order.

A search looks at ten neighbouring slots, and then jumps by more bits of the hash. A removed key
leaves a mark, which searches pass over and which a later key may take. At three fifths full, marks
included, the table is made anew.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from loopwise.library.collections import comparing, hashing, moving
from loopwise.library.intrinsics import Imitation, filled, growing, item_at, put_at

EMPTY = -1
"""A slot that has no entry."""
REMOVED = -1
"""The hash of a mark."""
_SMALLEST = 8
_NEIGHBOURS = 9
_LARGE = 50_000
"""A set with more keys doubles, and a smaller one quadruples."""
_LOW_BITS = 2**59 - 1
"""Keeps a signed word from going negative in a shift by five, or overflowing in a product."""


def _after(slot: int, start: int, bits: int, mask: int) -> tuple[int, int, int]:
    """The next slot to try, the start of its run of neighbours, and the unused bits of the hash."""
    if slot < start + _NEIGHBOURS <= mask:
        return slot + 1, start, bits
    bits = (bits >> 5) & _LOW_BITS
    start = (5 * (start & _LOW_BITS) + 1 + bits) & mask
    return start, start, bits


class Slots(Imitation):
    """A slot holds an entry, which is a position in `_hashes` and `_keys`."""

    def __init__(self) -> None:
        self._slots = filled(EMPTY, _SMALLEST)
        self._hashes: list[int] = growing()
        self._keys: list[Any] = growing()
        self._size = 0
        self._is_ordered = True
        """Whether the slots are known to be those that Python's set has."""

    def __len__(self) -> int:
        return self._size

    def clear(self) -> None:
        moving.refill_with(self._slots, EMPTY, _SMALLEST)
        self._hashes.clear()
        self._keys.clear()
        self._size = 0

    def _search(self, key: Any, code: int) -> tuple[int, int]:
        """The key's entry, or `EMPTY` and the slot that it would take."""
        mask = len(self._slots) - 1
        slot, start, bits, mark = code & mask, code & mask, code, -1
        while (entry := item_at(self._slots, slot)) >= 0:
            found = item_at(self._hashes, entry)
            if found == code and comparing.same(item_at(self._keys, entry), key):
                break
            if found == REMOVED:
                mark = slot
            slot, start, bits = _after(slot, start, bits, mask)
        return entry, slot if mark < 0 else mark

    def _find(self, key: Any) -> int:
        return self._search(key, hashing.key_hash(key))[0]

    def add(self, key: Any, /) -> None:
        self._insert(key)
        if self._is_crowded_by(0):
            self._regrow()

    def _insert(self, key: Any) -> None:
        code = hashing.key_hash(key)
        entry, slot = self._search(key, code)
        if entry >= 0:
            return
        self._size += 1
        if hashing.has_address(key):
            self._is_ordered = False
        if (entry := item_at(self._slots, slot)) >= 0:
            put_at(self._hashes, entry, code)
            put_at(self._keys, entry, key)
        else:
            put_at(self._slots, slot, len(self._hashes))
            self._hashes.append(code)
            self._keys.append(key)

    def _remove(self, entry: int) -> None:
        put_at(self._hashes, entry, REMOVED)
        self._size -= 1

    def _entry_in(self, slot: int) -> int:
        """The live one, or `EMPTY`."""
        entry = item_at(self._slots, slot)
        return entry if entry >= 0 and item_at(self._hashes, entry) != REMOVED else EMPTY

    def _is_crowded_by(self, more: int) -> bool:
        return 5 * (len(self._hashes) + more) >= 3 * (len(self._slots) - 1)

    def _regrow(self) -> None:
        self._resize(self._size * (2 if self._size > _LARGE else 4))

    def _resize(self, exceeded: int) -> None:
        """To the least size above `exceeded`. The keys go back in the order of their slots."""
        old = len(self._hashes)
        for slot in range(len(self._slots)):
            if (entry := self._entry_in(slot)) >= 0:
                self._hashes.append(item_at(self._hashes, entry))
                self._keys.append(item_at(self._keys, entry))
        moving.close_gap(self._hashes, 0, old)
        moving.close_gap(self._keys, 0, old)
        count = _SMALLEST
        while count <= exceeded:
            count *= 2
        moving.refill_with(self._slots, EMPTY, count)
        for entry in range(self._size):
            bits = item_at(self._hashes, entry)
            slot = start = bits & (count - 1)
            while item_at(self._slots, slot) >= 0:
                slot, start, bits = _after(slot, start, bits, count - 1)
            put_at(self._slots, slot, entry)

    def _become(self, other: "Slots") -> None:
        moving.refill(self._slots, other._slots)
        moving.refill(self._hashes, other._hashes)
        moving.refill(self._keys, other._keys)
        self._size = other._size
        self._is_ordered &= other._is_ordered

    def _has_no_collisions(self) -> bool:
        mask = len(self._slots) - 1
        return all(item_at(self._slots, code & mask) == k for k, code in enumerate(self._hashes))

    def _walk(self, size: int) -> Iterator[Any]:
        """The keys, in the order of their slots, while there are `size` of them."""
        slot = 0
        while self._size == size and slot < len(self._slots):
            if (entry := self._entry_in(slot)) >= 0:
                yield item_at(self._keys, entry)
            slot += 1
        if self._size != size:
            raise RuntimeError("Set changed size during iteration")


class _Placeholder:
    def __init__(self, slot: int) -> None:
        self.slot = slot

    def __hash__(self) -> int:
        return self.slot


def real_set(slots: Sequence[int], hashes: Sequence[int], keys: Sequence[Any]) -> set[Any]:
    """A set with each key in the same slot, so that it has the same order.

    Placeholders take the slots first. Each key then takes the mark that its placeholder leaves.
    Python sizes the table for twice the length of a dict, which decides how many go in at first.
    """
    taken = [k for k, entry in enumerate(slots) if entry >= 0]
    spare = [k for k, entry in enumerate(slots) if entry < 0]
    fewest = 0 if len(slots) == _SMALLEST else max(len(slots) // 4, 5)
    holders = {k: _Placeholder(k) for k in (taken + spare)[: max(len(taken), fewest)]}
    result: set[Any] = set(dict.fromkeys([*holders.values()][:fewest]))
    result.update(holders.values())
    for k in taken:
        if hashes[slots[k]] != REMOVED:
            result.remove(holders.pop(k))
            result.add(keys[slots[k]])
    for holder in holders.values():
        result.remove(holder)
    return result
