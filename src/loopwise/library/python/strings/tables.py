"""Functions of a code point, as tables that are derived from the running Python when first needed.

ASCII is looked up directly. Beyond it, a table has runs of equal values, found by bisection.
"""

import functools
import operator
import sys
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.intrinsics import Array, Scalar, folded

Table: TypeAlias = tuple[Array, Array, Array]
"""The values for ASCII; and for the rest, where each run starts and its value."""

ASCII = 128
SEVERAL = -(2**30)
"""Added to a code point whose image is not one character."""
_BLOCK = 256

_TESTS: dict[str, Callable[[str], Iterable[bool]]] = {
    "is_cased": lambda cs: map(operator.or_, map(str.islower, cs), map(str.istitle, cs)),
    "breaks_line": lambda cs: map({x[-1] for x in f"{cs}\n".splitlines(True)}.__contains__, cs),
    "continues_name": lambda cs: map(str.isidentifier, map("_".__add__, cs)),
}
"""Each tests all characters at once, since a million calls of a lambda would be slow."""


def passes(test: str, code: Scalar) -> Scalar:
    """`test` names a method of `str`, or one of `_TESTS`."""
    return look_up(folded(_of_test, test), code)


def image(method: str, code: Scalar) -> Scalar:
    """What a method such as `upper` makes of one character. Negative if it makes several."""
    return code + look_up(folded(_of_method, method), code)


def as_in_numerals(code: Scalar) -> Scalar:
    """Numerals may have the digits and spaces of any script. This gives those of ASCII for them."""
    return code if code < ASCII else code + _bisected(folded(_of_numerals), code)


def look_up(table: Table, code: Scalar) -> Scalar:
    return table[0][code & (ASCII - 1)] if code < ASCII else _bisected(table, code)


def _bisected(table: Table, code: Scalar) -> Scalar:
    _, starts, values = table
    low, high = 0, len(starts)
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if starts[middle] <= code else (low, middle)
    return values[low]


# What follows runs only in real Python.


def of_translation(mapping: Mapping[Any, Any]) -> tuple[Table, Array, Array, bool]:
    """For `translate`: the entry of each code point, or -1; where each entry's image starts among
    all of them; those images; and whether each is one character.
    """
    if not isinstance(mapping, dict) or hasattr(mapping, "__missing__"):
        raise UnsupportedError("`translate` needs a plain dict.", "Make one with `str.maketrans`.")
    entries, images = np.full(sys.maxunicode + 1, -1, np.int32), list[str]()
    for key, value in mapping.items():
        if not isinstance(key, str | int) or not isinstance(value, str | int | None):
            raise UnsupportedError("`translate` needs a table like those of `str.maketrans`.")
        if isinstance(key, int) and 0 <= key <= sys.maxunicode:
            entries[key] = len(images)
            images.append(chr(value) if isinstance(value, int) else value or "")
    starts = np.cumsum([0, *map(len, images)])
    codes = np.array([*map(ord, "".join(images))], np.int32)
    return _compressed(entries), starts, codes, all(len(x) == 1 for x in images)


def _characters() -> str:
    return np.arange(sys.maxunicode + 1, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


def _compressed(values: Array) -> Table:
    changes = np.flatnonzero(values[ASCII + 1 :] != values[ASCII:-1])
    starts = np.array([ASCII, *(changes + ASCII + 1)], np.int32)
    return values[:ASCII].copy(), starts, values[starts]


@functools.cache
def _of_test(name: str) -> Table:
    test = _TESTS.get(name) or functools.partial(map, getattr(str, name))
    return _compressed(np.fromiter(test(_characters()), bool))


@functools.cache
def _of_method(name: str) -> Table:
    method, characters = getattr(str, name), _characters()
    shifts = np.zeros(len(characters), np.int32)
    for start in range(0, len(characters), _BLOCK):
        block = characters[start : start + _BLOCK]
        if block.lower() != block or block.upper() != block:
            for code, made in enumerate(map(method, block), start):
                shifts[code] = ord(made) - code if len(made) == 1 else SEVERAL
    return _compressed(shifts)


@functools.cache
def _of_numerals() -> Table:
    characters = _characters()
    shifts = np.zeros(len(characters), np.int32)
    for c in filter(str.isspace, characters):
        shifts[ord(c)] = ord(" ") - ord(c)
    for c in filter(str.isdecimal, characters):
        shifts[ord(c)] = ord("0") + unicodedata.decimal(c) - ord(c)
    return _compressed(shifts)
