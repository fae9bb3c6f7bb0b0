"""Positions in a growing list, and moves of its items."""

import operator
from collections.abc import Iterable
from typing import Any, TypeVar

from loopwise.library.intrinsics import growing, is_static, item_at, put_at, truncate

T = TypeVar("T")

FEW = 2
"""Up to this many items, code that is repeated for each is no larger than a loop."""


def clamped(index: Any, length: int, low: int = 0) -> int:
    """The position that a bound means, counted from the end if negative. It is at least `low`."""
    k = operator.index(index)
    return max(k + length, low) if k < 0 else min(k, length + low)


def open_gap(items: list[Any], start: int, count: int, filler: Any) -> None:
    """Move the items from `start` on up by `count`. The caller fills the gap."""
    end = len(items)
    for _ in range(count):
        items.append(filler)
    for k in range(end - 1, start - 1, -1):
        put_at(items, k + count, item_at(items, k))


def close_gap(items: list[Any], start: int, count: int) -> None:
    """Drop `count` items from `start` on."""
    end = len(items) - count
    for k in range(start, end):
        put_at(items, k, item_at(items, k + count))
    truncate(items, end)


def refill(items: list[T], source: Iterable[T]) -> None:
    items.clear()
    for item in source:
        items.append(item)


def refill_with(items: list[T], value: T, count: int) -> None:
    items.clear()
    for _ in range(count):
        items.append(value)


def reverse(items: list[Any]) -> None:
    last = len(items) - 1
    for k in range(len(items) // 2):
        low, high = item_at(items, k), item_at(items, last - k)
        put_at(items, k, high)
        put_at(items, last - k, low)


def rolled(items: Any) -> Any:
    """The same items, in a form over which a loop is not unrolled."""
    is_listed = type(items) in (list, tuple) and is_static(len(items))
    return growing(items) if is_listed and len(items) > FEW else items
