"""Longer strings from shorter ones."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from loopwise.library.intrinsics import Array, codes_of, text_of
from loopwise.library.python.strings import searching
from loopwise.library.registry import implements


def _put(made: Array, start: int, part: Array) -> int:
    """Gives where the part ends."""
    for k in range(len(part)):
        made[start + k] = part[k]
    return start + len(part)


def concatenated(*parts: str) -> str:
    return text_of(np.concatenate([codes_of(part) for part in parts]))


@implements("builtins.str.__add__")
def add(s: str, other: Any, /) -> str:
    if not isinstance(other, str):
        raise TypeError(f'can only concatenate str (not "{type(other).__name__}") to str')
    return concatenated(s, other)


@implements("builtins.str.__mul__")
def repeat(s: str, times: int, /) -> str:
    codes, count = codes_of(s), max(operator.index(times), 0)
    made = np.empty(len(codes) * count, np.int32)
    for k in range(count if len(codes) else 0):
        _put(made, k * len(codes), codes)
    return text_of(made)


@implements("builtins.str.join")
def join(separator: str, iterable: Iterable[Any], /) -> str:
    items, between, length = list(iterable), codes_of(separator), 0
    for k, item in enumerate(items):
        if not isinstance(item, str):
            kind = type(item).__name__
            raise TypeError(f"sequence item {k}: expected str instance, {kind} found")
        length += len(codes_of(item))
    made, end = np.empty(length + len(between) * max(len(items) - 1, 0), np.int32), 0
    for k, item in enumerate(items):
        if k:
            end = _put(made, end, between)
        end = _put(made, end, codes_of(item))
    return text_of(made)


@implements("builtins.str.replace")
def replace(s: str, old: str, new: str, count: int = -1, /) -> str:
    codes, before, after = codes_of(s), codes_of(old), codes_of(new)
    left, most = searching.count(s, old), operator.index(count)
    if most >= 0:
        left = min(left, most)
    made = np.empty(len(codes) + left * (len(after) - len(before)), np.int32)
    k = end = 0
    while end < len(made):
        is_match = left > 0 and searching.is_at(codes, before, k)
        if is_match:
            k, end, left = k + len(before), _put(made, end, after), left - 1
        if k < len(codes) and not (is_match and len(before)):
            made[end] = codes[k]
            k, end = k + 1, end + 1
    return text_of(made)


# Padding


def padded(s: str, width: int, fill: str, align: str, kept: int = 0) -> str:
    """`align` is as in a format spec, or "|" for `center`. `kept` characters stay in front."""
    codes, filler, width = codes_of(s), codes_of(fill), operator.index(width)
    if len(filler) != 1:
        raise TypeError("The fill character must be exactly one character long")
    spare = max(width, len(codes)) - len(codes)
    shift = {"<": 0, "^": spare // 2, "|": (spare + (width & 1)) // 2}.get(align, spare)
    made = np.full(len(codes) + spare, filler[0], np.int32)
    for k in range(len(codes)):
        made[k if k < kept else k + shift] = codes[k]
    return text_of(made)


@implements("builtins.str.ljust")
def ljust(s: str, width: int, fill: str = " ", /) -> str:
    return padded(s, width, fill, "<")


@implements("builtins.str.rjust")
def rjust(s: str, width: int, fill: str = " ", /) -> str:
    return padded(s, width, fill, ">")


@implements("builtins.str.center")
def center(s: str, width: int, fill: str = " ", /) -> str:
    return padded(s, width, fill, "|")


@implements("builtins.str.zfill")
def zfill(s: str, width: int, /) -> str:
    return padded(s, width, "0", "=", int(searching.startswith(s, ("+", "-"))))
