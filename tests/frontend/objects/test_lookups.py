import collections

import numpy as np
import pytest

import loopwise as lw
from tests.oracle import assert_refused, assert_same, assert_same_error

RNG = np.random.default_rng(2)
KS = RNG.integers(0, 3000, 40)
Element = collections.namedtuple("Element", "name mass charge")

SQUARES = {k * 7: k * k / 2 for k in range(20_000)}
GRID = {(i, j): i - j for i in range(60) for j in range(50)}
ROADS = {k: [(int(x), 0.5 * x) for x in RNG.integers(0, 3000, k % 5)] for k in range(3000)}
SMALL_ROADS = {k: [(k + j) % 40 for j in range(k % 6)] for k in range(40)}
ELEMENTS = [Element(f"e{k}", k * 2.1, None if k % 3 else k) for k in range(3000)]
PRIMES = {n for n in range(2, 3000) if all(n % d for d in range(2, int(n**0.5) + 1))}


def by_int(k):
    return SQUARES.get(k, -1.0), k in SQUARES, SQUARES[7 * k], 1.0 * k in SQUARES


def by_tuple(k):
    return GRID[k % 60, k % 50], (k, 1) in GRID


def lists_of_unlike_lengths(k):
    total = 0.0
    for town, length in ROADS[k]:
        total += length + len(ROADS[town])
    return total, sum(SMALL_ROADS[k % 40])


def records(k):
    element = ELEMENTS[k]
    return element.mass, element.charge is None, len(element.name)


def in_a_set(k):
    return k in PRIMES


def over_all_records(k):
    return sum(element.mass for element in ELEMENTS if element.mass < k + 1)


@pytest.mark.parametrize(
    "fn", [by_int, by_tuple, lists_of_unlike_lengths, records, in_a_set, over_all_records]
)
def test_gives_the_plain_result(fn):
    assert_same(fn, KS, rtol=1e-12)
    assert len(lw.explain(lw.vmap(fn), KS).ir.splitlines()) < 400


def test_a_missing_key():
    assert_same_error(lambda k: SQUARES[k], KS)


def test_an_edit_is_seen(monkeypatch):
    mapped = lw.vmap(lambda k: SQUARES[k])
    assert mapped(np.array([7])) == 0.5
    monkeypatch.setitem(SQUARES, 7, 9.0)
    assert mapped(np.array([7])) == 9.0


def test_an_item_cannot_be_changed():
    assert_refused(lambda k: ROADS[k].append((1, 1.0)), KS, match="cannot be changed")
