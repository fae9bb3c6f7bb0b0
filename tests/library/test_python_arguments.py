"""The built-ins take what Python's own take, and ask it the same questions."""

import itertools
import math
import sys

import numpy as np
import pytest

from tests.oracle import assert_same, assert_same_error

pytestmark = pytest.mark.usefixtures("quick_code", "lanes_only")

REJECTED = {
    "a float base": lambda n: pow(float(n), 3, 5),
    "a float exponent": lambda n: pow(int(n), 3.0, 5),
    "a complex base": lambda n: pow(complex(n), 3, 5),
    "NumPy's base": lambda n: pow(n, 3, 5),
    "NumPy's modulus": lambda n: pow(2, 3, n),
    "the root of a string": lambda n: math.sqrt(str(n)),
    "the root of a complex": lambda n: math.sqrt(complex(n)),
    "the floor of a string": lambda n: math.floor(str(n)),
    "a truncated string": lambda n: math.trunc(str(n)),
    "a precise sum of strings": lambda n: math.fsum([str(n)]),
    "a sum of strings": lambda n: len(sum([str(n)], "")),
    "a complex count": lambda n: math.isqrt(complex(n)),
    "a needless default": lambda n: min(n, 1, default=0),
    "a fraction of a digit": lambda n: round(float(n), 1.5),
    "a bool over zero": lambda n: divmod(bool(n), 0.0),
    "no step": lambda n: sum(itertools.islice(range(5), 0, 3, int(n) - 2)),
    "a stop of -1": lambda n: sum(itertools.islice(range(5), int(n) - 3)),
    "a stop of -2": lambda n: sum(itertools.islice(range(5), int(n) - 4)),
}


@pytest.mark.parametrize("name", REJECTED)
def test_what_python_rejects(name):
    assert_same_error(REJECTED[name], [2])


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="from 3.14, `map` takes it")
def test_map_takes_no_keyword():
    assert_same_error(lambda n: sum(map(abs, range(n), strict=False)), [2])


class Reading:
    def __init__(self, x):
        self.x = x

    def __float__(self):
        return self.x + 0.5

    def __floor__(self):
        return self.x - 10

    def __trunc__(self):
        return self.x + 20


def test_rounding_asks_an_instance_first():
    def fn(n):
        x = Reading(int(n))
        return math.floor(x), math.ceil(x), math.trunc(x), math.sqrt(x)

    assert_same(fn, np.arange(3))


def test_a_bool_is_rounded_and_conjugated_as_an_int():
    assert_same(lambda n: (round(bool(n), 1), bool(n).conjugate()), np.arange(2))


def test_none_is_accumulated_like_any_item():
    def fn(n):
        _, last = itertools.accumulate([None, n], lambda a, b: b + 50 if a is None else a)
        return last

    assert_same(fn, np.arange(2))


def test_an_empty_slice_consumes_what_it_skips():
    def fn(n):
        def items():
            nonlocal taken
            for k in range(n + 4):
                taken += 1
                yield k

        taken = 0
        return sum(itertools.islice(items(), 5, 2)), taken

    assert_same(fn, np.arange(3))
