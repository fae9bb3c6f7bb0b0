"""Items and sequences, compared as Python's containers compare them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from loopwise.library.intrinsics import item_at, refuse_unless

NUMBERS = (int, float, complex, np.number, np.bool_)


def equal_fields(a: Any, b: Any, names: Sequence[str]) -> Any:
    """`==` of dataclasses since 3.13, which no longer compare their fields as tuples."""
    if a is b:
        return True
    result = True
    for name in names:
        result = result and getattr(a, name) == getattr(b, name)
    return result


def same(item: Any, wanted: Any) -> bool:
    """`item is wanted or item == wanted`. Compiled numbers have no identity, which a NaN needs."""
    if isinstance(item, NUMBERS):
        if isinstance(wanted, NUMBERS):
            refuse_unless(
                (item == item) | (wanted == wanted),
                "A container finds a NaN by its identity, which compiled numbers do not have.",
                "Test for it with `math.isnan`.",
            )
        return bool(item == wanted)
    if type(wanted) in (str, np.str_):  # Nor have strings, and they need none.
        return bool(item == wanted)
    if type(item) is tuple and type(wanted) is tuple:
        return len(item) == len(wanted) and all(map(same, item, wanted))
    if isinstance(wanted, NUMBERS):
        return bool(item == wanted)
    return item is wanted or bool(item == wanted)


def has(items: Iterable[Any], wanted: Any) -> bool:
    for item in items:  # noqa: SIM110
        if same(item, wanted):
            return True
    return False


def occurrences(items: Iterable[Any], wanted: Any) -> int:
    count = 0
    for item in items:
        count += same(item, wanted)
    return count


def position_of(items: Sequence[Any], wanted: Any, start: int, stop: int) -> int:
    """The first that holds `wanted`, from `start` up to `stop`, which are in range; or -1."""
    for k in range(start, stop):
        if same(item_at(items, k), wanted):
            return k
    return -1


def first_difference(a: Sequence[Any], b: Sequence[Any]) -> int:
    """The first position at which they differ, or else the shorter one's length."""
    k, shorter = 0, min(len(a), len(b))
    while k < shorter and same(item_at(a, k), item_at(b, k)):
        k += 1
    return k


def equal(a: Sequence[Any], b: Sequence[Any]) -> bool:
    return len(a) == len(b) and first_difference(a, b) == len(a)


def in_order(relation: Callable[[Any, Any], Any], a: Sequence[Any], b: Sequence[Any]) -> Any:
    """`relation` of the first items that differ, or else of the lengths."""
    k = first_difference(a, b)
    if k < len(a) and k < len(b):
        return relation(item_at(a, k), item_at(b, k))
    return relation(len(a), len(b))
