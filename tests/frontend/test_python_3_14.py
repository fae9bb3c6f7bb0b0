"""What Python 3.14 has added or changed. Its arithmetic is in `library/test_python_numbers.py`."""

import dataclasses
import functools
import math
import runpy
import sys

import numpy as np
import pytest

import loopwise as lw
from tests.frontend.cases import INTS
from tests.oracle import assert_refused, assert_same, assert_same_error

pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="needs Python 3.14")

DEFERRED = """\
import dataclasses
import typing

@dataclasses.dataclass
class Box:
    size: Missing
    scale: Missing = 2

class Pair(typing.NamedTuple):
    left: Missing
    right: Missing = 1

class Doubler:
    def __call__(self, n: Missing) -> Missing:
        return 2 * n

def f(n: Missing, *, step: Missing = 1) -> Missing:
    def inner(k: Missing) -> Missing:
        return k + step
    total: Missing = Box(n).size * Box(n).scale + Pair(n).right
    return inner(total) if n else total

def fill(a: Missing, *, value: Missing = 1):
    a[0] = value
"""


def from_file(path, text, name):
    path.write_text(text)
    return runpy.run_path(str(path))[name]


def test_deferred_annotations_are_not_evaluated(tmp_path):
    (path := tmp_path / "deferred.py").write_text(DEFERRED)
    scope = runpy.run_path(str(path))
    for fn in (scope["f"], scope["Doubler"](), functools.partial(scope["f"], step=2)):
        assert_same(fn, INTS)
    lw.jit(scope["fill"], inplace=("a",))(a := np.zeros(2))
    assert a.tolist() == [1, 0]
    assert lw.check(lw.vmap(scope["f"]), INTS)


def test_a_template_string_is_refused(tmp_path):
    fn = from_file(tmp_path / "template.py", "def f(n):\n    return t'{n}'.values[0]\n", "f")
    assert_refused(fn, INTS, match="`t'{n}'` cannot be compiled")


def test_handlers_without_parentheses(tmp_path):
    text = (
        "def f(n):\n try:\n  return 6 // int(n)\n except KeyError, ZeroDivisionError:\n  return 7"
    )
    assert_same(from_file(tmp_path / "handlers.py", text, "f"), INTS)


def test_placeholders_of_a_partial():
    def digits(a, b, c=5):
        return 100 * a + 10 * b + c

    outside = functools.partial(digits, functools.Placeholder, 2)
    assert_same(outside, INTS)
    assert_same(
        lambda n: outside(n, 3) + functools.partial(digits, functools.Placeholder, n)(1), INTS
    )
    assert_same_error(lambda n: outside(), INTS)
    assert lw.vmap(outside, (0, None))(np.arange(2), 7).tolist() == [27, 127]


def test_dataclasses_compare_field_by_field():
    @dataclasses.dataclass
    class Point:
        x: float
        y: int = 0

    def fn(n):
        x = math.nan if n > 2 else float(n)
        point = Point(x, n)
        return point == Point(x, n), point == point, point != Point(x), Point(n) == Point(1)

    assert_same(fn, INTS)


def counted(n):
    yield from range(n)


@pytest.mark.parametrize("items", [range, np.arange, counted])
def test_a_strict_map(items):
    def total(a, b, c):
        return sum(map(lambda x, y, z: x * y + z, items(a), items(b), items(c), strict=True))

    assert_same(lambda n: total(n, n, n), np.arange(5))
    for lengths in (3, 2, 3), (3, 3, 2), (2, 3, 3), (2, 2, 3):
        assert_same_error(total, *([n] for n in lengths))


def test_a_strict_map_raises_only_at_its_end():
    def fn(n):
        pairs = iter(range(2 * n + 2))
        return (
            next(map(max, range(n + 1), (3, 4), strict=True)),
            sum(map(lambda a, b: a * b, pairs, pairs, strict=True)),
            sum(map(max, range(n), (3, 4), strict=n == 2)),
            sum(map(abs, range(n), strict=True)),
        )

    assert_same(fn, np.arange(5))


def test_from_number():
    def fn(n):
        z = complex.from_number(n * 1j) + complex.from_number(int(n))
        return float.from_number(n), float.from_number(n > 0 or 0.5), z

    assert_same(fn, INTS)
    assert_same_error(lambda n: float.from_number(str(n)), INTS)
    assert_same_error(lambda n: complex.from_number(str(n)), INTS)
    assert_same_error(lambda n: float.from_number(complex(n)), INTS)
