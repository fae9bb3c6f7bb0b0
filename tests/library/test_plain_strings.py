"""The library's string functions, run as plain Python on random strings, against the real ones."""

import math
import random
import struct
import sys

import numpy as np
import pytest

import loopwise as lw
from loopwise.frontend.objects import table
from loopwise.library.python.strings import parsing, tables, writing

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered in ldexp")

LETTERS = "aab  ,A1_-\n\r\x1c\x85é٣ǅ'\"\\\0\U0001f600"
SIGNATURES = {
    "": """capitalize casefold isalnum isalpha isascii isdecimal isdigit isidentifier islower
        isnumeric isprintable isspace istitle isupper lower lstrip rsplit rstrip split splitlines
        strip swapcase title upper""",
    "s": """__add__ __contains__ __eq__ __ge__ __gt__ __le__ __lt__ __ne__ count endswith find index
        join lstrip partition removeprefix removesuffix rfind rindex rpartition rsplit rstrip split
        startswith strip""",
    "n": "__mul__ center ljust rjust splitlines zfill",
    "0n": "rsplit split",
    "sn": "rsplit split startswith",
    "ns": "center",
    "snn": "count endswith find rfind startswith",
    "ssn": "replace",
}
"""For each list of arguments, of strings, numbers and None, the methods to try with it."""


def outcome(function, *args):
    try:
        return repr(function(*args))
    except (TypeError, ValueError) as error:
        return type(error), str(error)


def text(rng, letters, most):
    return "".join(rng.choices(rng.sample(letters, rng.choice([2, 5])), k=rng.randint(0, most)))


@pytest.mark.parametrize("signature", SIGNATURES)
def test_methods(signature):
    rng = random.Random(signature)
    for name in SIGNATURES[signature].split():
        ours = table.replacement(f"builtins.str.{name}")
        for _ in range(200):
            s = text(rng, LETTERS, 7)
            each = ({"s": text(rng, s + "aab ,", 2), "n": rng.randint(-8, 9)} for _ in signature)
            args = [options.get(kind) for kind, options in zip(signature, each, strict=True)]
            assert outcome(ours, s, *args) == outcome(getattr(s, name), *args), (name, s, args)


def test_quoting():
    rng = random.Random(0)
    for s in (text(rng, LETTERS + "\t\x7f\u200b\ud800", 5) for _ in range(500)):
        assert (writing.quoted(s, False), writing.quoted(s, True)) == (repr(s), ascii(s))


@pytest.mark.parametrize("method", ["casefold", "lower", "swapcase", "title", "upper"])
def test_every_character_that_changes_case(method):
    change = getattr(str, method)
    for c in (c for c in map(chr, range(sys.maxunicode + 1)) if change(c) != c):
        found = tables.image(method, np.int32(ord(c)))
        assert found == ord(change(c)) if len(change(c)) == 1 else found < 0


def test_integers():
    rng = random.Random(1)
    for _ in range(5000):
        s = "".join(rng.choices("00011_ -+xXbo9fZ٣\x1c\xa0", k=rng.randint(0, 5)))
        base = rng.choice([10, 10, 0, 0, 2, 8, 16, 36, 1])
        assert outcome(parsing.to_int, s, base) == outcome(int, s, base), (s, base)


def test_the_grammar_of_floats():
    rng, parts = random.Random(2), [*"00159..eE_ -+٣", "inf", "NaN", "inity"]
    for _ in range(5000):
        s = "".join(rng.choices(parts, k=rng.randint(0, 6)))
        assert outcome(parsing.to_float, s) == outcome(float, s), s


def test_floats_read_back_exactly():
    rng = random.Random(3)
    drawn = [struct.unpack("d", rng.randbytes(8))[0] for _ in range(2000)]
    drawn += [rng.random() * 2.0**-1022 / 2 ** rng.randint(0, 53) for _ in range(300)]
    numerals = [*map(repr, filter(math.isfinite, drawn))]
    numerals += ["1e23", "2e-324", "3e-324", "1e-999", "1.7976931348623159e308", "9" * 18 + "e999"]
    numerals += ["9007199254740993", "9007199254740995", "0.5000000000000000", "1" + "0" * 40]
    assert [*map(parsing.to_float, numerals)] == [*map(float, numerals)]


def test_a_long_numeral_is_right_or_refused():
    rng, refused = random.Random(4), 0
    for _ in range(1000):
        s = f"{rng.getrandbits(90)}e{rng.randint(-360, 270)}"
        try:
            assert parsing.to_float(s) == float(s), s
        except lw.UnsupportedError:
            refused += 1
    assert 0 < refused < 20
