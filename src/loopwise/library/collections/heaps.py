"""`heapq`, with Python's arrangement of the list after every call.

To replace the root, a hole goes down to a leaf along the smaller children, and the new item rises
from there (Floyd's variant). A step down is two loads and a store. The hole is filled even if a
comparison raises, so no item is lost.
"""

import heapq
import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from loopwise.errors import UnsupportedError
from loopwise.library.collections import sorting
from loopwise.library.collections.sorting import Key
from loopwise.library.intrinsics import growing, is_real, is_static, item_at, put_at
from loopwise.library.python.messages import message_of
from loopwise.library.registry import implements
from loopwise.library.ties import shares_in_order

Order: TypeAlias = Callable[[Any, Any], Any]

_EMPTY = message_of(heapq.heappop, [])


def _require_list(heap: object) -> None:
    if not isinstance(heap, list):
        raise UnsupportedError("A heap must be a list.", "Take list(...) of it first.")


def _root(heap: list[Any]) -> Any:
    _require_list(heap)
    if not heap:
        raise IndexError(_EMPTY)
    return item_at(heap, 0)


def _exceeds(a: Any, b: Any) -> Any:
    """Python's heaps ask only for `<`."""
    return b < a


def _rise(heap: list[Any], top: int, hole: int, item: Any, above: Order) -> None:
    """Put `item` at `hole`, or as far above it as it belongs, up to `top`."""
    try:
        while hole > top:
            parent = item_at(heap, (hole - 1) >> 1)
            if not above(item, parent):
                break
            put_at(heap, hole, parent)
            hole = (hole - 1) >> 1
    finally:
        put_at(heap, hole, item)


def _sink(heap: list[Any], top: int, item: Any, above: Order) -> None:
    """Put `item` in place of the one at `top`, below which all is in order."""
    hole, last = top, len(heap) - 1
    try:
        while hole < last >> 1:
            left, right = item_at(heap, 2 * hole + 1), item_at(heap, 2 * hole + 2)
            goes_left = bool(above(left, right))
            put_at(heap, hole, left if goes_left else right)
            hole = 2 * hole + 2 - goes_left
    except BaseException:
        put_at(heap, hole, item)
        raise
    if 2 * hole + 1 == last:
        put_at(heap, hole, item_at(heap, last))
        hole = last
    _rise(heap, top, hole, item, above)


def _arrange(heap: list[Any], above: Order) -> None:
    for top in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, top, item_at(heap, top), above)


def _define(suffix: str, above: Order) -> None:
    """The five functions for one kind of heap."""

    @implements(f"heapq.heappush{suffix}")
    def heappush(heap: list[Any], item: Any, /) -> None:
        _require_list(heap)
        heap.append(item)
        _rise(heap, 0, len(heap) - 1, item, above)

    @implements(f"heapq.heappop{suffix}")
    def heappop(heap: list[Any], /) -> Any:
        root, last = _root(heap), heap.pop()
        if heap:
            _sink(heap, 0, last, above)
        return root

    @implements(f"heapq.heapreplace{suffix}")
    def heapreplace(heap: list[Any], item: Any, /) -> Any:
        root = _root(heap)
        _sink(heap, 0, item, above)
        return root

    @implements(f"heapq.heappushpop{suffix}")
    def heappushpop(heap: list[Any], item: Any, /) -> Any:
        _require_list(heap)
        if heap and above(root := item_at(heap, 0), item):
            _sink(heap, 0, item, above)
            return root
        return item

    @implements(f"heapq.heapify{suffix}")
    def heapify(heap: list[Any], /) -> None:
        _require_list(heap)
        _arrange(heap, above)


_define("", operator.lt)
if sys.version_info >= (3, 14):
    _define("_max", _exceeds)


@implements("heapq.nsmallest")
def nsmallest(n: int, iterable: Iterable[Any], key: Key | None = None) -> list[Any]:
    return _best(operator.index(n), iterable, key, largest=False)


@implements("heapq.nlargest")
def nlargest(n: int, iterable: Iterable[Any], key: Key | None = None) -> list[Any]:
    return _best(operator.index(n), iterable, key, largest=True)


def _best(n: int, iterable: Any, key: Key | None, *, largest: bool) -> list[Any]:
    """A heap holds the best `n` so far, with the worst on top. Of equals, the earlier is better."""
    worse: Order = operator.lt if largest else _exceeds
    is_sized = hasattr(iterable, "__len__") and is_static(len(iterable)) and is_static(n)
    length = max(min(n, len(iterable)), 0) if is_sized else None
    heap: list[tuple[Any, int, Any]] = growing()
    numbers: list[Any] = growing()
    if n > 0:
        for k, item in enumerate(iterable):
            entry = item if key is None else key(item), -k if largest else k, item
            if k < n:
                heap.append(entry)
                if k + 1 == n:
                    _arrange(heap, worse)
            elif worse(item_at(heap, 0)[0], entry[0]):
                _sink(heap, 0, entry, worse)
            if key is None and shares_in_order() and is_real(item):
                numbers.append(item)
    sorting.sort(heap, None, largest)
    best = growing(entry[2] for entry in heap)
    if numbers:  # Those that were left out share their slopes too, where they tie.
        sorting.sort(numbers, None, largest)
        for k in range(len(best)):
            put_at(best, k, item_at(numbers, k))
    return sorting.fixed(best, length)
