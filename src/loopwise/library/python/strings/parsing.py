"""`int` and `float` of a string.

A float is the product of its digits and 128 leading bits of a power of ten, as in Lemire's "Number
Parsing at a Gigabyte per Second". If the bits that were left out could change the rounding, the
example is refused.
"""

import functools
import math
import operator
from fractions import Fraction

import numpy as np

from loopwise.library.intrinsics import Array, Scalar, codes_of, folded, refuse_unless
from loopwise.library.python.messages import message_of
from loopwise.library.python.strings import searching, tables
from loopwise.library.registry import elementwise, implements

_PLUS, _MINUS, _POINT, _UNDERSCORE, _ZERO, _A, _E, _SPACE, _TAB, _RETURN = map(ord, "+-._0ae \t\r")
_B, _O, _X, _CAPITAL_A = map(ord, "boxA")
_NO_DIGIT = 36
_BAD_BASE = message_of(int, "0", 1)
_LONGEST = 640
"""No limit that Python can be given on the digits of an int is lower."""
_LEAST_POWER, _MOST_POWER = -345, 310
"""Of ten. Beyond these, any digits that are kept give zero or infinity."""
_MOST_SHORT_POWER = 27
"""Of ten, whose significant bits number at most 64."""
_LEAST_EXPONENT = -1074
_EXACT_POWERS = np.array([float(10**k) for k in range(23)])


def _numeral(s: str) -> tuple[Array, bool]:
    """Its characters in lower-case ASCII, without spaces or sign; and whether it is negative."""
    codes = codes_of(s).copy()
    start, end = len(codes), 0
    for k in range(len(codes)):
        code = tables.as_in_numerals(codes[k])
        codes[k] = code | 32 if _CAPITAL_A <= code < _CAPITAL_A + 26 else code
        if code != _SPACE and not _TAB <= code <= _RETURN:
            start, end = min(start, k), k + 1
    sign = _at(codes, start)
    return codes[start + (sign in (_PLUS, _MINUS)) : end], sign == _MINUS


def _at(codes: Array, k: int) -> int:
    return int(codes[k]) if k < len(codes) else -1


def _digit(code: int) -> int:
    if 0 <= code - _ZERO < 10:
        return code - _ZERO
    return code - _A + 10 if 0 <= code - _A < 26 else _NO_DIGIT


def _after_digits(codes: Array, start: int, base: int) -> int:
    """Single underscores may stand between them."""
    end = following = start
    while _digit(_at(codes, following)) < base:
        end = following + 1
        following = end + (_at(codes, end) == _UNDERSCORE)
    return end


@implements("builtins.str.__int__")
def to_int(s: str, /, base: int = 10) -> int:
    radix, start = operator.index(base), 0
    if radix != 0 and not 2 <= radix <= 36:
        raise ValueError(_BAD_BASE)
    codes, is_negative = _numeral(s)
    refuse_unless(
        len(codes) <= _LONGEST, "This numeral is too long for `int`.", "Convert it in parts."
    )
    must_be_zero = False
    if radix != 10 and _at(codes, 0) == _ZERO:
        mark = _at(codes, 1)
        named = 2 if mark == _B else 8 if mark == _O else 16 if mark == _X else -1
        if named > 0 and radix in (0, named):
            radix, start = named, 2 + (_at(codes, 2) == _UNDERSCORE)
        must_be_zero = radix == 0
    radix = 1 if must_be_zero else radix or 10
    if not start < _after_digits(codes, start, radix) == len(codes):
        raise ValueError(f"invalid literal for int() with base {base}: {s!r:.200}")
    value = 0
    for k in range(start, len(codes)):
        if (digit := _digit(int(codes[k]))) < radix:
            value = value * radix + (-digit if is_negative else digit)
    return value


def _is_word(codes: Array, word: str) -> bool:
    return len(codes) == len(word) and searching.is_at(codes, codes_of(word), 0)


@implements("builtins.str.__float__")
def to_float(s: str, /) -> float:
    codes, is_negative = _numeral(s)
    point = end = _after_digits(codes, 0, 10)
    if _at(codes, point) == _POINT:
        end = _after_digits(codes, point + 1, 10)
    power, after = _exponent(codes, end)
    if after == len(codes) and (point > 0 or end > point + 1):
        size = _decimal(codes[:end], point, power)
    elif _is_word(codes, "inf") or _is_word(codes, "infinity"):
        size = math.inf
    elif _is_word(codes, "nan"):
        size = math.nan
    else:
        raise ValueError(f"could not convert string to float: {s!r}")
    return -size if is_negative else size


def _exponent(codes: Array, at: int) -> tuple[int, int]:
    """The power of ten that is written here, if any, and where it ends."""
    if _at(codes, at) != _E:
        return 0, at
    sign, power = _at(codes, at + 1), 0
    start = at + 1 + (sign in (_PLUS, _MINUS))
    end = _after_digits(codes, start, 10)
    for code in codes[start:end]:
        if code != _UNDERSCORE:
            power = min(10 * power + int(code) - _ZERO, 2**40)
    return -power if sign == _MINUS else power, end if end > start else at


def _decimal(codes: Array, point: int, power: int) -> float:
    digits, is_whole = 0, True
    for k in range(len(codes)):
        if 0 <= (digit := int(codes[k]) - _ZERO) < 10:
            if digits < 2**63 // 10:
                digits, power = 10 * digits + digit, power - (k > point)
            else:
                is_whole, power = is_whole & (digit == 0), power + (k < point)
    if digits == 0:
        return 0.0
    if digits < 2**53 and abs(power) < len(_EXACT_POWERS):  # Both are exact, so it rounds once.
        scale = float(_EXACT_POWERS[abs(power)])
        return float(digits) * scale if power >= 0 else float(digits) / scale
    size, is_sure = _rounded(digits, power, is_whole)
    refuse_unless(
        is_sure,
        "This numeral lies too near the middle between two floats for `float` to be sure of it.",
        "Convert it outside the compiled function.",
    )
    return float(size)


@elementwise()
def _high_half(a: Scalar, b: Scalar) -> Scalar:
    """Of the product of two uint64."""
    a0, a1, b0, b1 = a & 0xFFFFFFFF, a >> 32, b & 0xFFFFFFFF, b >> 32
    middle = a1 * b0 + (a0 * b0 >> 32)
    return a1 * b1 + (middle >> 32) + ((middle & 0xFFFFFFFF) + a0 * b1 >> 32)


def _rounded(digits: int, power: int, is_whole: bool) -> tuple[Scalar, Scalar]:
    """`digits * 10**power`, and whether that is sure. Unless `is_whole`, more digits followed."""
    highs, lows, exponents = folded(_powers_of_ten)
    k = min(max(power, _LEAST_POWER), _MOST_POWER) - _LEAST_POWER
    shift = 64 - digits.bit_length()
    factor, exponent = np.uint64(digits) << np.uint64(shift), int(exponents[k]) - shift + 64
    carried = _high_half(factor, lows[k])
    rest = np.add(np.multiply(factor, highs[k]), carried)
    top = _high_half(factor, highs[k]) + np.uint64(rest < carried)
    dropped = max(10 + int(top >> 63), _LEAST_EXPONENT - exponent)
    if dropped > 64:
        return np.float64(0), dropped > 65 or top < 2**64 - 2**10
    halves, half = top >> np.uint64(dropped - 1), np.uint64(1) << np.uint64(dropped - 1)
    beyond, goes_up = top & (half - 1), bool(halves & 1)
    if not goes_up:  # The true product is never below this one, but may be a little above.
        doubt = np.uint64(rest >= 2**64 - 2) if is_whole else np.uint64(2) << np.uint64(shift)
        is_sure = bool(beyond + doubt < half)
    elif is_whole and 0 <= power <= _MOST_SHORT_POWER:  # It is exact, and a tie goes to even.
        is_sure, goes_up = True, bool(beyond | rest | (halves & 2))
    else:
        is_sure = bool(beyond | rest)
    return np.ldexp(np.float64((halves >> 1) + goes_up), exponent + dropped), is_sure


@functools.cache
def _powers_of_ten() -> tuple[Array, Array, Array]:
    """Each as `(high + low / 2**64) * 2**exponent`, rounded down. `high` has its top bit set."""
    rows = []
    for power in range(_LEAST_POWER, _MOST_POWER + 1):
        bits = math.floor(Fraction(10) ** power * 2**1300)
        spare = bits.bit_length() - 128
        rows.append((*divmod(bits >> spare, 2**64), spare + 64 - 1300))
    highs, lows, exponents = zip(*rows, strict=True)
    return np.array(highs, np.uint64), np.array(lows, np.uint64), np.array(exponents)
