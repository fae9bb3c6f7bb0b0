"""The characters of integers, and the `repr` of strings."""

import sys

import numpy as np

from loopwise.library.intrinsics import Array, Scalar, codes_of, text_of
from loopwise.library.python.messages import message_of
from loopwise.library.python.strings import tables

_ZERO, _BACKSLASH, _QUOTE, _DOUBLE_QUOTE = map(ord, "0\\'\"")
_BASES = {"b": (2, 64), "o": (8, 22), "d": (10, 20), "x": (16, 16), "X": (16, 16)}
"""With the most digits that each can need."""
_NO_CHARACTER = message_of(chr, -1)
_TOO_LARGE = message_of(chr, 2**31)
_ERROR_IF_TOO_LARGE = ValueError if _TOO_LARGE == _NO_CHARACTER else OverflowError
_TOO_SMALL = message_of(chr, -(2**31) - 1)


def character(code: int) -> str:
    if not -(2**31) <= code < 2**31:
        raise _ERROR_IF_TOO_LARGE(_TOO_LARGE if code > 0 else _TOO_SMALL)
    if not 0 <= code <= sys.maxunicode:
        raise ValueError(_NO_CHARACTER)
    return text_of(np.full(1, code, np.int32))


def code_point(s: str) -> int:
    if len(s) != 1:
        raise TypeError(f"ord() expected a character, but string of length {len(s)} found")
    return int(codes_of(s)[0])


def _digit(value: Scalar, ten: str) -> Scalar:
    return value + (_ZERO if value < 10 else ord(ten) - 10)


def numeral(n: Scalar, kind: str, prefix: str = "", plus: str = "", separator: str = "") -> str:
    """For an int64 or a uint64. `kind` is as in a format spec, and `plus` stands for that sign."""
    size, (base, most) = np.abs(n).astype(np.uint64), _BASES[kind]
    room = 1 + len(prefix) + most + len(separator) * most // 3
    made, start, count = np.zeros(room, np.int32), room, 0
    while count == 0 or size > 0:
        if separator and count > 0 and count % (3 if base == 10 else 4) == 0:
            start -= 1
            made[start] = ord(separator)
        start, count = start - 1, count + 1
        made[start] = _digit(np.int32(size % base), "A" if kind == "X" else "a")
        size //= base
    for letter in prefix[::-1]:
        start -= 1
        made[start] = ord(letter)
    if n < 0 or plus:
        start -= 1
        made[start] = ord("-") if n < 0 else ord(plus or "+")
    return text_of(made[start:])


def _escape(code: Scalar, quote: int, only_ascii: bool) -> tuple[int, int]:
    """The letter that follows a backslash, or 0 if it needs none; and the digits after that."""
    if code in (quote, _BACKSLASH):
        return int(code), 0
    for control, letter in ("\tt", "\nn", "\rr"):
        if code == ord(control):
            return ord(letter), 0
    if tables.passes("isprintable", code) and not (only_ascii and code >= tables.ASCII):
        return 0, 0
    return (ord("x"), 2) if code < 2**8 else (ord("u"), 4) if code < 2**16 else (ord("U"), 8)


def quoted(s: str, only_ascii: bool) -> str:
    codes = codes_of(s)
    has_only_single = np.any(codes == _QUOTE) and not np.any(codes == _DOUBLE_QUOTE)
    quote = _DOUBLE_QUOTE if has_only_single else _QUOTE
    made: Array = np.full(10 * len(codes) + 2, quote, np.int32)
    end = 1
    for code in codes:
        letter, digits = _escape(code, quote, only_ascii)
        made[end] = _BACKSLASH if letter else code
        if letter:
            end += 1
            made[end] = letter
        for k in range(digits):
            made[end + digits - k] = _digit((code >> 4 * k) & 15, "a")
        end += digits + 1
    return text_of(made[: end + 1])
