"""Strings whose characters depend on the data. `test_plain_strings.py` tries many more."""

import numpy as np

from tests.library.entry import Entry

TITLE = "Strings"
TEXTS = np.array(["", "a", " Two  Words ", "a,b,,c", "x\ty\r\nz\n", "Éa ñ", "-12", "aaa", "It's"])
PARTS = np.array(["a", "a", "o", ",", "\n", "ñ", "1", "aa", "z"])
COUNTS = np.array([0, 1, -1, 2, 12, -3, 5, 8, 7])
INTEGERS = np.array([0, 1, -1, 255, -4096, 2**63 - 1, -(2**63)])
SWAPS, EDITS = str.maketrans("abñ", "ban"), str.maketrans({"a": "<a>", " ": None})


def methods(names):
    return " ".join(f"builtins.str.{name}" for name in names.split())


def digest(*texts):
    """Stacked strings have no one width that a table of numbers could state."""
    total = 0
    for text in texts:
        for c in text:
            total = (total * 31 + ord(c)) % 1_000_003
        total += 1
    return total


def cut(s, part, n):
    return (
        digest("|".join(s.split()), "|".join(s.rsplit(part, n)), "|".join(s.splitlines())),
        digest(*s.partition(part), *s.rpartition(part)),
    )


ENTRIES = [
    Entry(
        methods("find rfind count startswith endswith"),
        lambda s, part, n: (
            *(s.find(part, n), s.rfind(part), s.count(part, 0, n)),
            *(s.startswith(part), s.endswith((part, "c"))),
        ),
        (TEXTS, PARTS, COUNTS),
    ),
    Entry(
        methods("index rindex"),
        lambda s, part: s.index(part) + s.rindex(part),
        (TEXTS[1:], PARTS[1:]),
        raises=True,
    ),
    Entry(
        methods("isalnum isalpha isascii isdecimal isdigit isnumeric isprintable isspace"),
        lambda s: (
            *(s.isalnum(), s.isalpha(), s.isascii(), s.isdecimal()),
            *(s[1:].isdigit(), s.isnumeric(), s.isprintable(), s[:1].isspace()),
        ),
        (TEXTS,),
    ),
    Entry(
        methods("isidentifier islower istitle isupper"),
        lambda s: (s.isidentifier(), s.islower(), s.istitle(), s[:1].isupper()),
        (TEXTS,),
    ),
    Entry(
        methods("capitalize casefold lower swapcase title upper"),
        lambda s: digest(
            s.capitalize(), s.casefold(), s.lower(), s.swapcase(), s.title(), s.upper()
        ),
        (TEXTS,),
        note="An example is refused if one letter would become several, or for a capital sigma "
        "that is lowered after the first character.",
    ),
    Entry(
        methods("strip lstrip rstrip removeprefix removesuffix"),
        lambda s, part: digest(
            s.strip(), s.lstrip(part), s.rstrip(), s.removeprefix(part), s.removesuffix(part)
        ),
        (TEXTS, PARTS),
    ),
    Entry(
        methods("split rsplit splitlines partition rpartition join"), cut, (TEXTS, PARTS, COUNTS)
    ),
    Entry(
        methods("center ljust rjust zfill replace"),
        lambda s, part, n: digest(
            s.center(n, "*"), s.ljust(n), s.rjust(n), s.zfill(n), s.replace(part, "<>", n)
        ),
        (TEXTS, PARTS, COUNTS),
    ),
    Entry(
        methods("translate"),
        lambda s: digest(s.translate(SWAPS), s.translate(EDITS)),
        (TEXTS,),
        note="The table is a dict of constants.",
    ),
    Entry(
        "builtins.bin builtins.hex builtins.oct",
        lambda n: digest(bin(n), hex(n), oct(n)),
        (INTEGERS,),
    ),
    Entry("builtins.chr builtins.ord", lambda n: ord(chr(n + 3)), (COUNTS,)),
]
