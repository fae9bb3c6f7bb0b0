"""Lists, deques, heaps, searches and sorts as plain Python, against Python's own."""

import bisect
import collections
import copy
import dataclasses
import heapq
import math
import operator
import random

import pytest

from loopwise.errors import UnsupportedError
from loopwise.library import registry
from loopwise.library.collections import bisection, heaps, lists
from loopwise.library.collections.deques import Deque
from loopwise.library.python import iteration
from loopwise.library.registry import REPLACEMENTS
from tests.library.collections.twins import during_iteration, in_step, outcome

SEEDS = range(8)


def number(rng):
    """Equal ones of unlike types show which of two ties was taken."""
    return rng.choice([int, float])(rng.randrange(6))


def numbers(rng, most=12):
    return [number(rng) for _ in range(rng.randrange(most))]


def bound(rng):
    return rng.choice([None, rng.randint(-14, 14)])


def assert_alike(ours, theirs, items, *args, **kwargs):
    a, b = items.copy(), items.copy()
    results = outcome(lambda: ours(a, *args, **kwargs)), outcome(lambda: theirs(b, *args, **kwargs))
    assert (results[0], repr(a)) == (results[1], repr(b)), (theirs, items, args, kwargs)


@pytest.mark.parametrize("seed", SEEDS)
def test_list_methods(seed):
    rng = random.Random(seed)
    for _ in range(300):
        items, other, x, k = numbers(rng), numbers(rng, 5), number(rng), rng.randint(-14, 14)
        part = slice(bound(rng), bound(rng), rng.choice([None, 1, -1, 2, -3, 0, 2**63 - 1]))
        similar = items[: rng.randrange(13)] + other[: rng.randrange(2)]
        calls = [
            *[("insert", k, x), ("insert", 0.5, x), ("pop", k), ("pop",), ("remove", x)],
            *[("extend", other), ("extend", tuple(other)), ("reverse",), ("copy",), ("count", x)],
            *[("index", x), ("index", x, k), ("index", x, k, rng.randint(-14, 14))],
            *[("__getitem__", part), ("__delitem__", part), ("__delitem__", k)],
            *[("__setitem__", part, other), ("__add__", other)],
            *[("__mul__", k % 5 - 1), ("__imul__", k % 5 - 1)],
            *[(f"__{name}__", similar) for name in ("eq", "ne", "lt", "le", "gt", "ge")],
        ]
        for name, *args in calls:
            ours = registry.REPLACEMENTS[f"builtins.list.{name}"]
            assert_alike(ours, getattr(list, name), items, *args)


def test_a_list_as_its_own_argument():
    items = [1, 2, 3]
    lists.extend(items, items)
    lists.set_slice(items, slice(1, 2), items)
    assert items == [1, 1, 2, 3, 1, 2, 3, 3, 1, 2, 3]
    for step in 1, 2:
        assert_alike(lists.set_slice, list.__setitem__, items, slice(0, 2, step), 4)


@dataclasses.dataclass(eq=False)
class Event:
    time: float
    name: int

    def __lt__(self, other):
        return self.time < other.time


@pytest.mark.parametrize("seed", SEEDS)
def test_sorts_are_stable(seed):
    rng = random.Random(seed)
    for _ in range(40):
        items = numbers(rng, rng.choice([6, 150]))
        events = [Event(x, k) for k, x in enumerate(items)]
        for reverse in False, True:
            for key in None, lambda x: x // 2, lambda x: (x % 2, -x):
                assert_alike(lists.sort, list.sort, items, key=key, reverse=reverse)
                assert_alike(iteration.sorted_, sorted, items, key=key, reverse=reverse)
            assert_alike(lists.sort, list.sort, events, reverse=reverse)


def test_a_key_is_called_once_for_each_item_while_the_list_is_empty():
    items, calls = [3, 1, 2], []
    lists.sort(items, key=lambda x: calls.append((x, len(items))) or x)
    assert (items, calls) == ([1, 2, 3], [(3, 0), (1, 0), (2, 0)])
    with pytest.raises(ValueError, match="list modified during sort"):
        lists.sort(items, key=lambda x: items.append(x) or x)
    assert_alike(lists.sort, list.sort, [3, 0, 2], key=lambda x: 1 / x)
    assert_alike(lists.sort, list.sort, [1.0, 3.0, None, 2.0])


@pytest.mark.parametrize("wrap", [float, lambda x: (0, x + 0.0), lambda x: Event(x, 0)])
def test_a_sort_with_nans_is_pythons_or_refused(wrap):
    rng, refused = random.Random(0), 0
    for _ in range(1500):
        items = [wrap(rng.choice([0, 1, 2, math.nan])) for _ in range(rng.randrange(12))]
        try:
            assert repr(iteration.sorted_(items)) == repr(sorted(items))
        except UnsupportedError:
            assert "nan" in repr(items)
            refused += 1
    assert refused


@pytest.mark.parametrize("seed", SEEDS)
def test_heaps_keep_pythons_arrangement(seed):
    """Even those that are not heaps, or that hold an item which cannot be compared."""
    rng = random.Random(seed)
    for _ in range(200):
        items = numbers(rng, 40) + rng.choice([[], [], [math.nan], [None]])
        rng.shuffle(items)
        for name in "heappush", "heapreplace", "heappushpop", "heappop", "heapify":
            args = () if name in ("heappop", "heapify") else (number(rng),)
            for each in filter(vars(heapq).get, (name, f"{name}_max")):
                assert_alike(REPLACEMENTS[f"heapq.{each}"], getattr(heapq, each), items, *args)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_best_few(seed):
    rng = random.Random(seed)
    for _ in range(100):
        items, n = numbers(rng, 20), rng.randint(-1, 12)
        for key in None, lambda x: x // 2:
            for name in "nsmallest", "nlargest":
                ours, theirs = getattr(heaps, name), getattr(heapq, name)
                assert repr(ours(n, items, key)) == repr(theirs(n, items, key))
                assert repr(ours(n, iter(items), key)) == repr(theirs(n, iter(items), key))


@pytest.mark.parametrize("seed", SEEDS)
def test_bisection(seed):
    rng = random.Random(seed)
    for _ in range(200):
        items = rng.choice([sorted, list])(numbers(rng))
        args = [number(rng), rng.randint(-1, 8), rng.choice([None, rng.randint(-2, 14)])]
        args, key = args[: rng.randint(1, 3)], rng.choice([None, lambda x: x // 2])
        for name in "bisect_left", "bisect_right", "insort_left", "insort_right":
            assert_alike(getattr(bisection, name), getattr(bisect, name), items, *args, key=key)


DEQUE_CHANGES = [
    lambda d, e, x, k: d.append(x),
    lambda d, e, x, k: d.appendleft(x),
    lambda d, e, x, k: d.pop(),
    lambda d, e, x, k: d.popleft(),
    lambda d, e, x, k: d.extend([x, k, 3]),
    lambda d, e, x, k: d.extendleft(e),
    lambda d, e, x, k: d.rotate(k),
    lambda d, e, x, k: d.insert(k, x),
    lambda d, e, x, k: d.remove(x),
    lambda d, e, x, k: d.reverse(),
    lambda d, e, x, k: operator.setitem(d, k, x),
    lambda d, e, x, k: operator.delitem(d, k),
    lambda d, e, x, k: d.clear(),
]
DEQUE_ACTIONS = [
    *DEQUE_CHANGES,
    *DEQUE_CHANGES[:2] * 3,
    lambda d, e, x, k: d.extend(d),
    lambda d, e, x, k: (d[k], d.maxlen),
    lambda d, e, x, k: d[1:],
    lambda d, e, x, k: (len(d), bool(d), x in d, d.count(x), list(reversed(d))),
    lambda d, e, x, k: d.index(x, k),
    lambda d, e, x, k: d.index(x, 1, k),
    lambda d, e, x, k: copy.copy(d),
    lambda d, e, x, k: d + e,
    lambda d, e, x, k: d + [x],
    lambda d, e, x, k: k * d,
    lambda d, e, x, k: operator.imul(d, k % 3),
    lambda d, e, x, k: operator.iadd(d, (x,)),
    lambda d, e, x, k: (d == e, d != e, d < e, d <= e, d > e, d >= e, d == d.copy(), d == [x]),
]


@pytest.mark.parametrize("maxlen", [None, 0, 1, 4, 7])
def test_deques(maxlen):
    rng = random.Random(maxlen or 0)
    ours = [Deque([], maxlen), Deque([1, 2], 9)]
    theirs = [collections.deque(maxlen=maxlen), collections.deque([1, 2], 9)]
    for _ in range(3000):
        order = rng.choice([1, 1, -1])
        action = rng.choice(DEQUE_ACTIONS)
        in_step(action, ours[::order], theirs[::order], number(rng), rng.randint(-9, 9))


@pytest.mark.parametrize("direction", [iter, reversed])
@pytest.mark.parametrize("size", [1, 3])
def test_a_deque_that_changes_in_a_loop(direction, size):
    def loop(d, change, when):
        return during_iteration(d, direction(d), lambda d: change(d, [], 0, 0), when)

    for change in DEQUE_CHANGES:
        for when in range(size):
            in_step(loop, [Deque(range(size))], [collections.deque(range(size))], change, when)


def test_a_deques_memory_follows_its_length():
    queue = Deque(range(5))
    for k in range(1000):
        queue.append(k)
        queue.popleft()
    assert len(queue._ring) == 8


@pytest.mark.parametrize("maxlen", [-1, 2.0])
def test_a_bad_maxlen(maxlen):
    assert outcome(Deque, [], maxlen) == outcome(collections.deque, [], maxlen)
