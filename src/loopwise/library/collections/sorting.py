"""A stable sort of a growing list: merges from the bottom up.

Each pass writes the positions in turn, so lanes with lists of like length keep in step.

All stable sorts agree if `<` ranks the keys. Where it does not, as with a NaN or with sets, the
result depends on the algorithm. That is detected afterwards, provided that `<` is transitive, and
the example is refused.
"""

import operator
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

from loopwise.library.collections import moving
from loopwise.library.intrinsics import (
    growing,
    is_real,
    is_static,
    item_at,
    put_at,
    refuse_unless,
    truncate,
    with_slopes_of,
)
from loopwise.library.ties import shares_in_order

Key: TypeAlias = Callable[[Any], Any]

_LONGEST_FIXED = 256
"""A longer result stays a growing list, since each item of a fixed one costs code."""


def itself(item: Any) -> Any:
    return item


def first(pair: Any) -> Any:
    return pair[0]


def is_reversed(reverse: Any) -> bool:
    """Before 3.12, Python takes only an integer for this option."""
    return bool(reverse if sys.version_info >= (3, 12) else operator.index(reverse))


def sort(items: list[Any], key: Key | None, reverse: bool) -> None:
    """In place. If `key` raises, nothing has moved."""
    if key is None:
        _sort_by(items, itself, reverse)
        if shares_in_order():
            _share_slopes(items)
    else:
        pairs: list[tuple[Any, Any]] = growing()
        for item in items:
            pairs.append((key(item), item))
        _sort_by(pairs, first, reverse)
        for k in range(len(items)):
            put_at(items, k, item_at(pairs, k)[1])


def fixed(items: list[Any], length: int | None) -> list[Any]:
    """`items` as a list of fixed length, if their number is a modest constant."""
    if length is not None and is_static(length) and length <= _LONGEST_FIXED:
        return [item_at(items, k) for k in tuple(range(length))]
    return items


def _sort_by(items: list[Any], key_of: Key, reverse: bool) -> None:
    if reverse:  # Before and after, so that ties keep their order.
        moving.reverse(items)
    if _count_descents(items, key_of):
        _merge_sort(items, key_of)
    require_ranked(items, key_of)
    if reverse:
        moving.reverse(items)


def _count_descents(items: list[Any], key_of: Key) -> int:
    """This also meets keys that cannot be compared in Python's order, which its error shows."""
    count = 0
    for k in range(1, len(items)):
        count += bool(key_of(item_at(items, k)) < key_of(item_at(items, k - 1)))
    return count


def _merge_sort(items: list[Any], key_of: Key) -> None:
    """The list is doubled, and each pass merges runs from one half into the other."""
    count = len(items)
    for k in range(count):
        items.append(item_at(items, k))
    source, width = 0, 1
    try:
        while width < count:
            _merge_runs(items, key_of, source, count, width)
            source, width = count - source, 2 * width
    finally:
        for k in range(source):
            put_at(items, k, item_at(items, count + k))
        truncate(items, count)


def _merge_runs(items: list[Any], key_of: Key, source: int, count: int, width: int) -> None:
    target, end = count - source, source + count
    left = middle = right = stop = source
    for k in range(count):
        if source + k == stop:
            left, middle, stop = stop, min(stop + width, end), min(stop + 2 * width, end)
            right = middle
        a, b = item_at(items, left), item_at(items, min(right, stop - 1))
        takes_right = right < stop and (left == middle or bool(key_of(b) < key_of(a)))
        put_at(items, target + k, b if takes_right else a)
        left, right = left + (not takes_right), right + takes_right


def require(is_ranked: Any) -> None:
    refuse_unless(
        is_ranked,
        "These items have no consistent order, as when one is NaN, so where Python's sort would "
        "put them depends on its algorithm.",
        "Leave out the NaNs, or sort by a `key` that ranks every item.",
    )


def require_ranked(items: list[Any], key_of: Key) -> None:
    """Sorted keys must form runs of ties, each key below all of the next run.

    Ties that `==` vouches for cost one comparison. Other objects are compared with their whole run.
    """
    earlier = start = 0  # Where the last two runs begin.
    for k in range(1, len(items)):
        last, key = key_of(item_at(items, k - 1)), key_of(item_at(items, k))
        if is_real(last) and is_real(key):
            require(last <= key)
        elif not (isinstance(key, (tuple, list, str, set)) and last == key):
            if last < key:
                earlier, start = start, k
            for j in range(earlier, k):
                other = key_of(item_at(items, j))
                require(bool(other < key) == (j < start) and not key < other)


def _share_slopes(items: list[Any]) -> None:
    """Give each run of equal numbers their mean slope."""
    start, total = 0, 0.0
    for k in range(len(items)):
        item = item_at(items, k)
        if is_real(item):
            total += float(item)
            if k + 1 == len(items) or item_at(items, k + 1) != item:
                count = k + 1 - start
                for j in range(start, k + 1 if count > 1 else start):
                    put_at(items, j, with_slopes_of(item_at(items, j), total / count, True))
                start, total = k + 1, 0.0
