"""Strings and enum members as state, arguments, keys and results."""

import collections
import enum
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import loopwise as lw
from tests import oracle

SENTENCES = [
    "",
    "a",
    "abc",
    " Hello  World ",
    "the cat saw the dog",
    "Was it a cat I saw?",
    "aaabcc",
]
STRANDS = ["ACGT", "AACCGGTTAACC", "GATTACA", "TTTT", "A", "", "CAT"]
NUMBERS = [0, 1, 19, 121, 255, 3999, 2**40]
PAIRS = {"A": "T", "C": "G", "G": "C", "T": "A"}
CODONS = {a + b + c: ord(a) * ord(b) - ord(c) for a in PAIRS for b in PAIRS for c in PAIRS}
UNITS = {"kg": 1.0, "g": 1e-3, "lb": 0.45359237}


class Color(enum.Enum):
    RED = 1
    GREEN = 2
    BLUE = 4


class Level(enum.IntEnum):
    LOW = 0
    HIGH = 1


class Word(enum.StrEnum):
    A = "a"
    ABC = "abc"


class Mode(enum.Flag):
    READ = 1
    WRITE = 2
    RUN = 4


def stacked(column):
    return np.fromiter(column, object) if isinstance(column[0], enum.Enum) else np.array(column)


def assert_same(fn, *args):
    """For lists, whose examples are Python's own strings and numbers."""
    columns = zip(*map(oracle.leaves, map(fn, *args)), strict=True)
    expected = [*map(stacked, columns)]
    for options in oracle.OPTIONS:
        actual = oracle.leaves(lw.vmap(fn, **options)(*args))
        for got, wanted in zip(actual, expected, strict=True):
            assert (got.dtype, repr(got.tolist())) == (wanted.dtype, repr(wanted.tolist()))


def assert_same_errors(fn, *examples):
    compiled = lw.vmap(fn, backend="numpy")
    for x in examples:
        with pytest.raises(Exception) as plain:
            fn(x)
        with pytest.raises(plain.type) as ours:
            compiled([x])
        assert str(ours.value) == str(plain.value)


# Programs


def palindrome(s):
    letters = "".join(c.lower() for c in s if c.isalnum())
    return letters == letters[::-1], letters


def run_lengths(s):
    coded, start = "", 0
    while start < len(s):
        end = start
        while end < len(s) and s[end] == s[start]:
            end += 1
        coded += f"{end - start}{s[start]}"
        start = end
    return coded


def words_by_states(s):
    state, count = "gap", 0
    for c in s:
        if state == "gap" and c.isalpha():
            state, count = "word", count + 1
        elif c in " ?":
            state = "gap"
    return state, count


def matched(s):
    match s:
        case "a" | "abc":
            return "short"
        case _:
            return "empty" if s in ("", " ") else s[-1]


def ordered(s):
    words = s.split()
    return " ".join(sorted(words)), max(words, default="-"), "the" in words, min(s, "b")


def keys_of_every_form(s):
    counts = {"the": 10, "a": 20}
    for word in s.split():
        counts[word] = counts.get(word, 0) + 1
    counts["cat" if len(s) > 3 else "a"] = 7
    return counts["the"], counts[Word.A], len(counts), f"{s[:1]}bc" in counts


def alphabet(s):
    return len(set(s)), "".join(sorted(set(s)))


def backwards(s):
    return s if len(s) < 2 else backwards(s[1:]) + s[0]


@pytest.mark.parametrize(
    "fn",
    [
        *(palindrome, run_lengths, words_by_states, matched, ordered),
        *(keys_of_every_form, alphabet, backwards),
    ],
)
def test_programs_on_sentences(fn):
    assert_same(fn, SENTENCES)


def pair_counts(strand):
    counts = collections.Counter(strand[k : k + 2] for k in range(len(strand) - 1))
    return len(counts), counts["AC"], max(counts.values(), default=0)


def reverse_complement(strand):
    return "".join(PAIRS[base] for base in reversed(strand)), CODONS.get(strand[:3], -1)


@pytest.mark.parametrize("fn", [pair_counts, reverse_complement])
def test_programs_on_strands(fn):
    assert_same(fn, STRANDS)


def digital_root(n):
    digits = str(n)
    while len(digits) > 1:
        digits = str(sum(map(int, digits)))
    return digits


def fizz_buzz(n):
    return "Fizz" * (n % 3 == 0) + "Buzz" * (n % 5 == 0) or str(n)


@pytest.mark.parametrize("fn", [digital_root, fizz_buzz])
def test_programs_on_numbers(fn):
    assert_same(fn, NUMBERS)


def test_a_caesar_cipher():
    def shifted(s, key):
        letters = []
        for c in s:
            letters.append(chr((ord(c) - 97 + key) % 26 + 97) if "a" <= c <= "z" else c)
        return "".join(letters)

    assert_same(shifted, SENTENCES, NUMBERS)


def test_the_edit_distance_of_two_mapped_strings():
    def distance(a, b):
        above = list(range(len(b) + 1))
        for i, x in enumerate(a, 1):
            row = [i]
            for j, y in enumerate(b, 1):
                row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (x != y)))
            above = row
        return above[-1]

    assert_same(distance, STRANDS, STRANDS[::-1])


def test_parsing():
    def mass(s):
        amount, unit = s.split()
        return float(amount) * UNITS[unit]

    assert_same(mass, ["3 kg", " 2.5e-1\tlb", "0.30000000000000004 kg", "-inf g", "5e-324 kg"])
    assert_same_errors(mass, "x g", "3", "4 oz")


def test_a_failed_conversion_can_be_caught():
    def number(s):
        try:
            return int(s, base=0)
        except ValueError:
            return -1

    assert_same(number, ["0x_1f", " -12 ", "010", "", "٣٤", str(-(2**63))])
    with pytest.raises(OverflowError):
        lw.vmap(number, backend="numpy")([str(2**63)])


# Spelling


@pytest.mark.parametrize(
    "fn",
    [
        lambda n, s: f"{n:+08d}|{n:^9,}|{n:#06X}|{n > 0}|{n or None}|{s:*>5.2}",
        lambda n, s: "%5d %-4s %x%% %r" % (n, s, n, s),  # noqa: UP031
        lambda n, s: "{1!a:>9}{0}{0:b}".format(n, s) + repr(np.int8(n % 100)),  # noqa: UP032
    ],
)
def test_formats(fn):
    assert_same(fn, [0, -1, 4096, -(2**63)], ["", "it's", "é\n", "abcdef"])


@pytest.mark.parametrize(
    ("fn", "reason"),
    [
        (lambda n: f"{n / 2:.2f}", "text of a float"),
        (lambda n: f"{n:09,}", "format `09,`"),
        (lambda n: hash(str(n)), "hash of a string"),
        (lambda n: "".join(set(str(n))), "order of this set"),
        (lambda n: ("ß" * n).upper(), "several letters"),
        (lambda n: ("Σ" * n).lower(), "sigma"),
        (lambda n: "abc" * n * n, "at most 256"),
        (lambda n: len({str(n), "a"}) + hash("a"), "also has strings as the keys"),
    ],
)
def test_refusals(fn, reason):
    with pytest.raises(lw.UnsupportedError, match=reason):
        lw.vmap(fn, backend="numpy")([12])


@pytest.mark.parametrize(
    "fn",
    [
        lambda s: s + 1,
        lambda s: s[5],
        lambda s: s["a"],
        lambda s: 1 in s,
        lambda s: s < 1,
        lambda s: ord(s),
        lambda s: chr(-len(s)),
        lambda s: int(s),
        lambda s: s.split(s[:0]),
        lambda s: len(f"{s:d}"),
    ],
)
def test_errors(fn):
    assert_same_errors(fn, "abc")


# Enums


def test_members_by_value_and_by_name():
    def members(n, name):
        return Color(n), Color[name], Level(n % 2), Mode(n + 1) & ~Mode.READ, Word("abc"[: n | 1])

    assert_same(members, [1, 2, 2], ["BLUE", "RED", "GREEN"])
    assert_same_errors(lambda n: Color(n), 3, "RED")
    assert_same_errors(lambda name: Color[name], "PINK")


def test_members_as_arguments():
    def described(color, level, word, mode):
        return f"{color} {word}", color is Color.RED, level + 1, word, Mode.RUN in mode, mode

    levels, modes = [Level.HIGH, Level.LOW], [Mode.READ | Mode.RUN, Mode(0)]
    assert_same(described, [Color.BLUE, Color.RED], levels, [*Word], modes)


def test_members_as_keys():
    def tally(n):
        counts = collections.Counter()
        for k in range(n):
            counts[Color.RED if k % 3 else Color.BLUE] += 1
            counts[Level(k % 2)] += 1
            counts[chr(97 + k)] += 1
        return counts[Color.RED], counts[1], counts[Word.A], len(counts)

    assert_same(tally, [0, 1, 8])


def test_a_later_call_may_have_other_members():
    same = lw.vmap(lambda x: x, backend="numpy")
    for items in ([Mode.READ], [Mode.READ | Mode.RUN], [Color.RED, None], [Level.HIGH], ["a"]):
        assert repr(same(items).tolist()) == repr(items)


# Arguments and results


def test_the_type_of_an_example_is_that_of_its_container():
    kinds = lw.vmap(lambda s: (repr(s), len(s)), backend="numpy")
    texts = ["a\0", "", "bc"]
    for given in (texts, np.array(texts), np.array(texts, object), np.array(texts, "T")):
        spellings, lengths = kinds(given)
        assert (spellings.tolist(), lengths.tolist()) == ([*map(repr, given)], [*map(len, given)])


def test_arrays_of_strings():
    oracle.assert_same(lambda row: (row[1] + row[0]).count("a"), [["a", "ba"], ["", "c"]])


def test_long_arguments_allow_long_results():
    assert_same(lambda s: s + s[::-1], ["ab" * 300, "c"])


def test_a_string_argument_may_change():
    tagged = lw.jit(lambda s, n: s.upper() + str(n), backend="numpy")
    assert [tagged(s, 1) for s in ("a", "bc", "a")] == ["A1", "BC1", "A1"]


def labelled(n):
    return "odd" if 6 // n % 2 else "even", str(n), Level(n > 2)


def test_failed_examples_are_blank():
    (parities, digits, levels), ok = lw.vmap(labelled, errors="mask")([2, 0, 30])
    assert ok.tolist() == [True, False, True]
    assert (parities.tolist(), digits.tolist()) == (["odd", "", "even"], ["2", "", "30"])
    assert repr(levels.tolist()) == repr([Level.LOW, None, Level.HIGH])


def test_nested_maps_and_axes():
    grid = np.array([[1, 2, 3], [40, 5, 6]])
    results = lw.vmap(lw.vmap(lambda n: labelled(int(n))), out_axes=1)(grid)
    for k, found in enumerate(results):
        assert found.tolist() == [[labelled(n)[k] for n in row] for row in grid.T.tolist()]


def test_mapping_a_list_inside_a_compiled_function():
    lengths = lw.jit(lambda: lw.vmap(len)(["ab", "", Word.ABC]), backend="numpy")
    assert lengths().tolist() == [2, 0, 3]


def test_strings_beside_a_gradient():
    def scaled(x, s):
        return x * x * float(s), ("big" if x > 1 else "small", s + "!")

    slopes, (sizes, texts) = lw.vmap(lw.grad(scaled, has_aux=True))([0.5, 2.0], ["3", "1.5"])
    assert slopes.tolist() == [3.0, 6.0]
    assert (sizes.tolist(), texts.tolist()) == (["small", "big"], ["3!", "1.5!"])


def test_an_executor():
    with ThreadPoolExecutor(2) as pool:
        found = lw.vmap(lambda s: s[::-1], executor=pool)(SENTENCES)
    assert found.tolist() == [s[::-1] for s in SENTENCES]


@pytest.mark.parametrize("errors", ["raise", "mask"])
def test_check(errors):
    compiled = lw.vmap(lambda s: labelled(len(s)), errors=errors, backend="numpy")
    assert "agrees with Python on 7 of 7" in str(lw.check(compiled, SENTENCES))


class Probe:
    def __init__(self, x):
        self.x = x

    def __str__(self):
        return f"at {self.x}"


def test_a_string_shows_an_object_as_it_was(capsys):
    def fn(x):
        probe = Probe(x)
        before = f"{probe}"
        probe.x = 77
        print(before)
        return x

    lw.vmap(fn)(np.array([1, 2]))
    assert capsys.readouterr().out == "at 1\nat 2\n"
