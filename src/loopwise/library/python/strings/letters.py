"""Tests and changes that go character by character."""

from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.library.intrinsics import Scalar, codes_of, folded, refuse_unless, static, text_of
from loopwise.library.python.strings import tables
from loopwise.library.python.strings.tables import passes
from loopwise.library.registry import implements

_SIGMA, _SMALL_SIGMA = map(ord, "\N{GREEK CAPITAL LETTER SIGMA}\N{GREEK SMALL LETTER SIGMA}")


def _all_pass(test: str, s: str) -> bool:
    for code in codes_of(s):  # noqa: SIM110
        if not passes(test, code):
            return False
    return True


def _test(name: str) -> Callable[[str], bool]:
    return lambda s, /: len(s) > 0 and _all_pass(name, s)


for _name in ("isalnum", "isalpha", "isdecimal", "isdigit", "isnumeric", "isspace"):
    implements(f"builtins.str.{_name}")(_test(_name))


@implements("builtins.str.isprintable")
def isprintable(s: str, /) -> bool:
    return _all_pass("isprintable", s)


@implements("builtins.str.isascii")
def isascii(s: str, /) -> bool:
    return bool(np.all(codes_of(s) < tables.ASCII))


@implements("builtins.str.isidentifier")
def isidentifier(s: str, /) -> bool:
    return len(s) > 0 and _all_pass("isidentifier", s[0]) and _all_pass("continues_name", s)


def _in_one_case(test: str, s: str) -> bool:
    found = False
    for code in codes_of(s):
        if passes(test, code):
            found = True
        elif passes("is_cased", code):
            return False
    return found


@implements("builtins.str.islower")
def islower(s: str, /) -> bool:
    return _in_one_case("islower", s)


@implements("builtins.str.isupper")
def isupper(s: str, /) -> bool:
    return _in_one_case("isupper", s)


@implements("builtins.str.istitle")
def istitle(s: str, /) -> bool:
    found = in_word = False
    for code in codes_of(s):
        is_capital, is_small = bool(passes("istitle", code)), bool(passes("islower", code))
        if is_capital if in_word else is_small:
            return False
        in_word = is_capital or is_small
        found |= in_word
    return found


# Case


def _recased(method: str, code: Scalar, position: int) -> Scalar:
    """The result keeps its length, so that one character stays a mere number."""
    made = tables.image(method, code)
    may_end_word = method != "casefold" and (code == _SIGMA) & (made == _SMALL_SIGMA)
    refuse_unless(
        (made >= 0) & ((position == 0) | (not may_end_word)),
        "This change of case makes several letters of one, as of a sharp s, or depends on where a "
        "capital sigma stands in its word.",
        "Replace such letters first, or change the case outside the compiled function.",
    )
    return made


def _case_change(first: str, others: str) -> Callable[[str], str]:
    def change(s: str, /) -> str:
        codes = codes_of(s)
        made = np.empty(len(codes), np.int32)
        for k in range(len(codes)):
            if first != others and k == 0:
                made[k] = _recased(first, codes[k], k)
            else:
                made[k] = _recased(others, codes[k], k)
        return text_of(made)

    return change


for _name in ("casefold", "lower", "swapcase", "upper"):
    implements(f"builtins.str.{_name}")(_case_change(_name, _name))
implements("builtins.str.capitalize")(_case_change("title", "lower"))


@implements("builtins.str.title")
def title(s: str, /) -> str:
    codes, in_word = codes_of(s), False
    made = np.empty(len(codes), np.int32)
    for k in range(len(codes)):
        made[k] = _recased("lower", codes[k], k) if in_word else _recased("title", codes[k], k)
        in_word = bool(passes("is_cased", codes[k]))
    return text_of(made)


@implements("builtins.str.translate")
def translate(s: str, mapping: Any, /) -> str:
    entries, starts, images, keeps_length = folded(tables.of_translation, static(mapping))
    codes, length = codes_of(s), len(s)
    if not keeps_length:
        for code in codes:
            if (entry := tables.look_up(entries, code)) >= 0:
                length += int(starts[entry + 1] - starts[entry]) - 1
    made, end = np.empty(length, np.int32), 0
    for code in codes:
        entry = tables.look_up(entries, code)
        if keeps_length or entry < 0:
            made[end] = code if entry < 0 else images[entry]
            end += 1
        else:
            for k in range(starts[entry], starts[entry + 1]):
                made[end] = images[k]
                end += 1
    return text_of(made)
