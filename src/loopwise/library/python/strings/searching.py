"""Comparing strings, and finding one in another."""

import operator
from collections.abc import Callable
from typing import Any

from loopwise.library.intrinsics import Array, codes_of, is_static
from loopwise.library.registry import implements

Bound = int | None


def is_at(codes: Array, part: Array, start: int) -> bool:
    """For a `part` that fits there. Lanes gain nothing by leaving early, so this does not."""
    same = True
    for k in range(len(part)):
        same &= bool(codes[start + k] == part[k])
    return same


def _equal(a: str, b: str) -> bool:
    whole, part = (codes_of(b), codes_of(a)) if is_static(a) else (codes_of(a), codes_of(b))
    return len(whole) == len(part) and is_at(whole, part, 0)


def _order(a: str, b: str) -> int:
    """Negative if `a` comes first, and zero if they are equal."""
    first, second = codes_of(a), codes_of(b)
    for k in range(min(len(first), len(second))):
        if first[k] != second[k]:
            return int(first[k] - second[k])
    return len(first) - len(second)


def _comparison(name: str) -> Callable[[str, Any], Any]:
    relation = getattr(operator, name)

    def compare(a: str, b: Any, /) -> Any:
        if not isinstance(b, str):
            return NotImplemented
        return relation(_equal(a, b), True) if name in ("eq", "ne") else relation(_order(a, b), 0)

    return compare


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    implements(f"builtins.str.__{_name}__")(_comparison(_name))


def _span(length: int, start: Bound, end: Bound) -> tuple[int, int]:
    """As for a slice, except that a start past the end stays there."""
    low = 0 if start is None else operator.index(start)
    high = length if end is None else operator.index(end)
    if low < 0:
        low = max(low + length, 0)
    if end is not None:
        high = max(high + length, 0) if high < 0 else min(high, length)
    return low, high


def first(codes: Array, part: Array, low: int, high: int) -> int:
    """Where `part` first lies between the bounds, or -1."""
    for start in range(low, high - len(part) + 1):
        if is_at(codes, part, start):
            return start
    return -1


def last(codes: Array, part: Array, low: int, high: int) -> int:
    start = high - len(part)
    while start >= low and not is_at(codes, part, start):
        start -= 1
    return start if start >= low else -1


@implements("builtins.str.__contains__")
def contains(s: str, part: Any, /) -> bool:
    if not isinstance(part, str):
        raise TypeError(f"'in <string>' requires string as left operand, not {type(part).__name__}")
    return first(codes_of(s), codes_of(part), 0, len(s)) >= 0


@implements("builtins.str.find")
def find(s: str, part: str, start: Bound = None, end: Bound = None, /) -> int:
    return first(codes_of(s), codes_of(part), *_span(len(s), start, end))


@implements("builtins.str.rfind")
def rfind(s: str, part: str, start: Bound = None, end: Bound = None, /) -> int:
    return last(codes_of(s), codes_of(part), *_span(len(s), start, end))


def _found(position: int) -> int:
    if position < 0:
        raise ValueError("substring not found")
    return position


@implements("builtins.str.index")
def index(s: str, part: str, start: Bound = None, end: Bound = None, /) -> int:
    return _found(find(s, part, start, end))


@implements("builtins.str.rindex")
def rindex(s: str, part: str, start: Bound = None, end: Bound = None, /) -> int:
    return _found(rfind(s, part, start, end))


@implements("builtins.str.count")
def count(s: str, part: str, start: Bound = None, end: Bound = None, /) -> int:
    codes, wanted, total = codes_of(s), codes_of(part), 0
    low, high = _span(len(codes), start, end)
    while low <= high - len(wanted):
        is_match = is_at(codes, wanted, low)
        total += is_match
        low += max(len(wanted), 1) if is_match else 1
    return total


def _has_affix(method: str) -> Callable[..., bool]:
    def has(s: str, affixes: Any, start: Bound = None, end: Bound = None, /) -> bool:
        if not isinstance(affixes, str | tuple):
            kind = type(affixes).__name__
            raise TypeError(f"{method} first arg must be str or a tuple of str, not {kind}")
        low, high = _span(len(s), start, end)
        for affix in affixes if isinstance(affixes, tuple) else (affixes,):
            part = codes_of(affix)
            at = low if method == "startswith" else high - len(part)
            if high - low >= len(part) and is_at(codes_of(s), part, at):
                return True
        return False

    return has


startswith = implements("builtins.str.startswith")(_has_affix("startswith"))
endswith = implements("builtins.str.endswith")(_has_affix("endswith"))
