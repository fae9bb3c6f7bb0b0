"""The methods of a list whose length is known only at run time.

`index` and `count` serve every sequence, and are in `python/iteration.py`.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from loopwise.library.collections import comparing, moving, sorting
from loopwise.library.intrinsics import growing, is_real, item_at, put_at, truncate
from loopwise.library.python.messages import message_of
from loopwise.library.registry import implements

_NOT_ITERABLE = message_of(operator.setitem, [], slice(None), 0)
_NOT_ITERABLE_BY_STEPS = message_of(operator.setitem, [], slice(None, None, 2), 0)

implements("builtins.list.reverse")(moving.reverse)


@implements("builtins.list.insert")
def insert(items: list[Any], index: int, item: Any, /) -> None:
    k = moving.clamped(index, len(items))
    moving.open_gap(items, k, 1, item)
    put_at(items, k, item)


@implements("builtins.list.pop")
def pop(items: list[Any], index: int = -1, /) -> Any:
    k = operator.index(index)
    if not items:
        raise IndexError("pop from empty list")
    k = _position(k, len(items), "pop index out of range")
    item = item_at(items, k)
    moving.close_gap(items, k, 1)
    return item


def _position(index: int, length: int, error: str) -> int:
    k = index + length if index < 0 else index
    if not 0 <= k < length:
        raise IndexError(error)
    return k


@implements("builtins.list.remove")
def remove(items: list[Any], wanted: Any, /) -> None:
    k = comparing.position_of(items, wanted, 0, len(items))
    if k < 0:
        raise ValueError("list.remove(x): x not in list")
    moving.close_gap(items, k, 1)


@implements("builtins.list.extend")
def extend(items: list[Any], more: Iterable[Any], /) -> None:
    if type(more) is list:  # It may be `items` itself.
        for k in range(len(more)):
            items.append(item_at(more, k))
    else:
        for item in more:
            items.append(item)


@implements("builtins.list.copy")
def copy(items: list[Any], /) -> list[Any]:
    return growing(items)


@implements("builtins.list.sort")
def sort(
    items: list[Any], /, *, key: Callable[[Any], Any] | None = None, reverse: bool = False
) -> None:
    """As in Python, the list is empty while `key` runs."""
    result, reverse = growing(items), sorting.is_reversed(reverse)
    items.clear()
    try:
        sorting.sort(result, key, reverse)
        is_modified = len(items) > 0
    finally:
        moving.refill(items, result)
    if is_modified:
        raise ValueError("list modified during sort")


# Slices


def _selected(key: slice, length: int) -> tuple[int, int, int]:
    """The first position, the step and the number of items."""
    step = 1 if key.step is None else operator.index(key.step)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    low = -1 if step < 0 else 0
    first, last = (length - 1, -1) if step < 0 else (0, length)
    start = first if key.start is None else moving.clamped(key.start, length, low)
    stop = last if key.stop is None else moving.clamped(key.stop, length, low)
    return start, step, len(range(start, stop, step))


@implements("builtins.list.__getitem__")
def get_slice(items: list[Any], key: slice, /) -> list[Any]:
    start, step, count = _selected(key, len(items))
    part: list[Any] = growing()
    for k in range(count):
        part.append(item_at(items, start + k * step))
    return part


@implements("builtins.list.__setitem__")
def set_slice(items: list[Any], key: slice, source: Iterable[Any], /) -> None:
    start, step, count = _selected(key, len(items))
    if source is None or is_real(source):
        raise TypeError(_NOT_ITERABLE if step == 1 else _NOT_ITERABLE_BY_STEPS)
    new = growing(source)
    if len(new) != count and step != 1:
        raise ValueError(
            f"attempt to assign sequence of size {len(new)} to extended slice of size {count}"
        )
    if len(new) > count:
        moving.open_gap(items, start + count, len(new) - count, item_at(new, 0))
    elif len(new) < count:
        moving.close_gap(items, start + len(new), count - len(new))
    for k in range(len(new)):
        put_at(items, start + k * step, item_at(new, k))


@implements("builtins.list.__delitem__")
def delete(items: list[Any], key: int | slice, /) -> None:
    if not isinstance(key, slice):
        k = _position(operator.index(key), len(items), "list assignment index out of range")
        moving.close_gap(items, k, 1)
        return
    start, step, count = _selected(key, len(items))
    if count == 0:
        return
    doomed = start if step > 0 else start + (count - 1) * step
    dropped = 0
    for k in range(doomed, len(items)):
        if k == doomed and dropped < count:
            doomed += min(abs(step), len(items))
            dropped += 1
        else:
            put_at(items, k - dropped, item_at(items, k))
    truncate(items, len(items) - count)


# Operators


@implements("builtins.list.__add__")
def add(items: list[Any], more: list[Any], /) -> list[Any]:
    both = growing(items)
    extend(both, more)
    return both


@implements("builtins.list.__mul__")
def multiply(items: list[Any], times: int, /) -> list[Any]:
    return repeat(growing(items), times)


@implements("builtins.list.__imul__")
def repeat(items: list[Any], times: int, /) -> list[Any]:
    count = operator.index(times)
    if count <= 0:
        items.clear()
    else:
        for k in range(len(items) * (count - 1)):
            items.append(item_at(items, k))
    return items


implements("builtins.list.__eq__")(comparing.equal)
implements("builtins.list.__ne__")(lambda a, b: not comparing.equal(a, b))
implements("builtins.list.__lt__")(lambda a, b: comparing.in_order(operator.lt, a, b))
implements("builtins.list.__le__")(lambda a, b: comparing.in_order(operator.le, a, b))
implements("builtins.list.__gt__")(lambda a, b: comparing.in_order(operator.gt, a, b))
implements("builtins.list.__ge__")(lambda a, b: comparing.in_order(operator.ge, a, b))
