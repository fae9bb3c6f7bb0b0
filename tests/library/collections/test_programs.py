"""Ordinary programs on containers, compiled, against the plain loop and against differences."""

import collections
import dataclasses
import functools
import heapq
import math
import operator

import numpy as np
import pytest

import loopwise as lw
from tests.library.table.containers import digest, positives
from tests.oracle import assert_refused, assert_same, assert_same_error
from tests.transforms.differentiate.checker import check_gradients

pytestmark = pytest.mark.usefixtures("two_ways", "quick_code")

rng = np.random.default_rng(3)
KEYS = rng.integers(-5, 40, (9, 30))
REALS = rng.uniform(0.1, 2, (9, 14))
LENGTHS = rng.uniform(1, 9, (9, 6, 6))


def dijkstra(lengths):
    best, frontier = {0: 0.0}, [(0.0, 0)]
    while frontier:
        distance, town = heapq.heappop(frontier)
        for other in range(len(lengths)):
            further = distance + lengths[town, other] ** 2
            if further < best.get(other, math.inf):
                best[other] = further
                heapq.heappush(frontier, (further, other))
    return best[5]


def breadth_first(walls):
    steps, queue = {(0, 0): 0}, collections.deque([(0, 0)])
    while queue:
        x, y = here = queue.popleft()
        for k in range(4):
            there = u, v = x + (k == 0) - (k == 1), y + (k == 2) - (k == 3)
            if 0 <= u < 6 and 0 <= v < 6 and walls[u, v] > 3 and there not in steps:
                steps[there] = steps[here] + 1
                queue.append(there)
    return len(steps), steps.get((5, 5), -1), max(steps.values())


@dataclasses.dataclass(order=True)
class Event:
    time: float
    server: int = dataclasses.field(compare=False)


def event_queue(durations):
    events, served = [Event(0.0, 0), Event(0.0, 1), Event(0.0, 2)], 0
    for duration in durations:
        event = heapq.heappop(events)
        served = served * 3 + event.server
        heapq.heappush(events, Event(event.time + duration, event.server))
    return max(event.time for event in events), served


def union_find(keys):
    parent = {}

    def find(x):
        while parent.setdefault(x, x) != x:
            parent[x] = x = parent[parent[x]]
        return x

    for k in range(0, len(keys), 2):
        parent[find(keys[k])] = find(keys[k + 1])
    return len({find(x) for x in list(parent)}), digest(parent.values())


def least_recently_used(keys):
    cache, hits = {}, 0
    for key in keys % 9:
        hits += key in cache
        cache[key] = cache.pop(key, 0) + 1
        if len(cache) > 4:
            del cache[next(iter(cache))]
    return hits, digest(cache), digest(reversed(cache.values()))


def word_counts(keys):
    first, second = collections.Counter(keys[:15] % 7), collections.Counter(keys[15:] % 9)
    return digest((first - second).elements()), digest(k for k, _ in first.most_common())


def grouped(keys):
    groups = collections.defaultdict(list)
    for key in keys:
        groups[key % 4].append(key)
    return digest(digest(group) for group in groups.values())


def set_order(keys):
    seen = set()
    for key in keys:
        seen.remove(key * 8) if key * 8 in seen else seen.add(key * 8)
    return seen.pop(), digest(seen), digest(seen & set(keys))


def sliced(keys):
    items = positives(keys)
    part = items[keys[0] :: -2] + items[:2] * 2
    items[1:3] = part
    del items[::3]
    return digest(items), items < part, items == items[:]


def reductions(keys):
    items = positives(keys)
    folded = functools.reduce(operator.sub, (v for v in items if v < 20))
    return folded, min(items), max(items, key=lambda v: v % 5), math.fsum(v / 3 for v in items)


def weighted_order(row):
    return sum(k * v for k, v in enumerate(sorted(v for v in row if v > 0.5)))


def best_three(row):
    return heapq.nlargest(3, row)


def binned_window(row):
    window, bins = collections.deque(maxlen=3), collections.defaultdict(float)
    for k, v in enumerate(row):
        window.append(v * v)
        bins[k % 4] += window[0] * v
    return sum((key * total for key, total in bins.items()), 0.0)


PROGRAMS = [
    (dijkstra, LENGTHS),
    (breadth_first, LENGTHS),
    (event_queue, REALS.round()),
    *((f, KEYS) for f in (union_find, least_recently_used, word_counts, grouped, set_order)),
    *((f, KEYS) for f in (sliced, reductions)),
]


@pytest.mark.parametrize(("program", "examples"), PROGRAMS, ids=[f.__name__ for f, _ in PROGRAMS])
def test_values(program, examples):
    assert_same(program, examples)


@pytest.mark.parametrize(("program", "examples"), [(dijkstra, LENGTHS), (binned_window, REALS)])
def test_slopes(program, examples):
    assert check_gradients(program, examples, order=1)


@pytest.mark.parametrize("program", [weighted_order, lambda row: best_three(row)[2]])
def test_ties_share_their_slopes(program):
    row = np.array([1.0, 3.0, 0.2, 2.0, 4.0, 2.0, 0.7, 0.6, 0.9, 0.1])
    steps = 1e-6 * np.eye(len(row))
    differences = [(program(row + step) - program(row - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(lw.grad(program)(row), differences, atol=1e-6)


def grown_in_a_loop(keys):
    counts = collections.Counter(keys)
    for key in counts:
        counts[key + 100] = 1


def drained(keys):
    heap = positives(keys)
    for _ in range(26):
        heapq.heappop(heap)


@pytest.mark.parametrize(
    "program",
    [
        grown_in_a_loop,
        drained,
        lambda keys: {(key, 0): 1 for key in keys}[7, 0],
        lambda keys: positives(keys).index(keys[3]),
        lambda keys: collections.deque(keys)[keys[0]],
        lambda keys: hash((1, keys)),
    ],
)
def test_errors(program):
    assert_same_error(program, KEYS)


@pytest.mark.parametrize(
    "program",
    [
        lambda row: sorted(row)[0],
        lambda row: sorted(row[:3])[0],
        lambda row: len(set(row)),
        lambda row: row[1] in collections.deque(row),
    ],
)
def test_only_an_example_with_a_nan_is_refused(program):
    rows = REALS.copy()
    rows[4, 1] = np.nan
    assert assert_refused(program, rows, match="NaN").example == 4


def test_a_set_of_unknown_order_can_still_be_sorted():
    def grown(keys):
        seen = {0, 8, 16, 24}
        seen.add(int(keys[0]))
        return seen

    assert_same(lambda keys: (max(grown(keys)), sorted(grown(keys))[1]), KEYS)
    assert_refused(lambda keys: digest(grown(keys)), KEYS, match="order of this set")


def test_containers_are_returned_as_real_ones():
    def made(keys):
        return set(keys), collections.Counter(keys), collections.deque(keys, 3)

    assert repr(lw.jit(made)(KEYS[0])) == repr(made(KEYS[0]))


def test_a_counter_and_a_dict_unite_as_dicts():
    def fn(keys):
        both = collections.Counter(keys[keys > 3]) | {4: -1}
        return type(both) is dict, len(both), both[4]

    assert_same(fn, KEYS[:2])
