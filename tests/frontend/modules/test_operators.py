import dataclasses
import operator as op

import numpy as np
import pytest

import loopwise as lw
from tests.frontend.cases import FLOATS, INDICES, INTS, VECTORS, agrees, fails_alike
from tests.oracle import assert_refused, assert_same, assert_same_error


@dataclasses.dataclass
class Ray:
    length: float
    start: object = None

    def scaled(self, by, plus=0.0):
        return self.length * by + plus


@agrees(INDICES, INTS)
def test_in_place_functions_change_arrays_and_not_numbers(row, k):
    alias = row
    for change in op.iadd, op.imul, op.isub, op.ixor, op.ior, op.iand:
        row = change(row, k + 3)
    for change in op.ilshift, op.ipow, op.ifloordiv, op.irshift, op.imod:
        row = change(row + 1, 3)
    return alias, row, op.itruediv(k, 2), k, op.imatmul(np.eye(2) * k, np.ones((2, 2)))


@agrees(INDICES, INTS)
def test_searches_and_tests(row, k):
    found = op.countOf(row, k), op.indexOf([*row, k], k), op.countOf((x > 0 for x in row), True)
    return found, op.truth(k), op.inv(k), op.length_hint(row[row > 0]), op.length_hint(k, 7)


@agrees(FLOATS)
def test_sequences(x):
    items = [x, 1.0]
    same = op.iconcat(items, (2 * x, 3.0))
    op.delitem(same, 1)
    return items, op.concat((x,), (2.0,)), op.call(round, x, ndigits=1)


@agrees(FLOATS)
def test_getters(x):
    ray = Ray(x, Ray(2 * x))
    longest = max([ray, ray.start], key=op.attrgetter("length"))
    both = op.attrgetter("length", "start.length")(ray)
    return longest.length, both, op.methodcaller("scaled", x, plus=1.0)(ray)


def test_captured_getters_are_seen_afresh():
    weights = np.arange(6.0)
    pick, part = op.itemgetter(0, slice(2, 4)), op.attrgetter("real")
    weigh = op.methodcaller("dot", weights)
    limit = op.methodcaller("clip", 0, max=1.0)

    def function(row):
        return pick(row), part(row), weigh(row), limit(row)

    assert_same(function, VECTORS)
    pick, part, weights[0] = op.itemgetter(5), op.attrgetter("imag"), 9
    assert_same(function, VECTORS)


@fails_alike(INDICES)
def test_an_item_that_is_not_there(row):
    return op.indexOf(row, row.max() if row[0] > 0 else 99)


@pytest.mark.parametrize(
    "function",
    [
        lambda row: op.concat(row, row),
        lambda row: op.concat(len(row), row),
        lambda row: op.attrgetter("size.absent")(row),
    ],
)
def test_errors(function):
    assert_same_error(function, VECTORS)


def test_the_length_of_an_iterator_is_refused():
    assert_refused(lambda row: op.length_hint(iter(row)), VECTORS, match="for an iterator")
    assert lw.vmap(op.length_hint)(VECTORS).tolist() == [6] * len(VECTORS)
