"""`bisect`. It looks at the same items as Python does, so it agrees on unsorted ones too."""

import operator
from collections.abc import Callable
from typing import Any

from loopwise.library.collections.sorting import Key
from loopwise.library.intrinsics import item_at
from loopwise.library.registry import implements


def _search(a: Any, lo: int, hi: int | None, is_before: Callable[[Any], Any]) -> int:
    """The first position whose item is not before the one sought."""
    low, high = operator.index(lo), -1 if hi is None else operator.index(hi)
    if low < 0:
        raise ValueError("lo must be non-negative")
    if high == -1:
        high = len(a)
    while low < high:
        middle = (low + high) >> 1
        if is_before(item_at(a, middle) if hi is None else a[middle]):
            low = middle + 1
        else:
            high = middle
    return low


@implements("bisect.bisect_left")
def bisect_left(
    a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Key | None = None
) -> int:
    return _search(a, lo, hi, lambda item: (item if key is None else key(item)) < x)


@implements("bisect.bisect_right")
def bisect_right(
    a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Key | None = None
) -> int:
    return _search(a, lo, hi, lambda item: not x < (item if key is None else key(item)))


@implements("bisect.insort_left")
def insort_left(
    a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Key | None = None
) -> None:
    a.insert(bisect_left(a, x if key is None else key(x), lo, hi, key=key), x)


@implements("bisect.insort_right")
def insort_right(
    a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Key | None = None
) -> None:
    a.insert(bisect_right(a, x if key is None else key(x), lo, hi, key=key), x)
