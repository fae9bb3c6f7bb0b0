"""Where containers meet aliases, captured tables and NumPy."""

import copy
import dataclasses
import heapq
from collections import Counter, OrderedDict, defaultdict

import numpy as np
import pytest

import loopwise as lw
from tests.oracle import assert_refused, assert_same

pytestmark = pytest.mark.usefixtures("quick_code")

X = np.array([[5.5, 1, -2, 3, 6, -1, 2, 0.5, -3, 1.5, 2.5, -0.5]] * 3)
X[1, 0], X[1, 4], X[2, 0] = 0.5, 1.25, 11.5


@dataclasses.dataclass
class Body:
    a: float


class Node:
    def __init__(self, v, nxt=None):
        self.v, self.nxt = (v, nxt)


def deep_copy_of_rows(x):
    rows = [[x[i]] for i in range(int(x[0]) + 1)]
    trial = copy.deepcopy(rows)
    trial[0][0] = 99.0
    return rows[0][0]


def deep_copy_of_aliases(x):
    r = [1.0]
    m = copy.deepcopy([r, r])
    m[0][0] = x[0]
    return m[1][0]


def step(y):
    y *= 0.5
    return y


def comprehension_of_one_array(x):
    y = x[:2].copy()
    return [step(y) for _ in range(int(x[0]) + 1)][0]


BODIES = [Body(float(i)) for i in range(40)]


def all_but_me(x):
    me = BODIES[int(x[0])]
    return sum(b.a for b in BODIES if b is not me)


def empty_filter(x):
    kept = [x[:2] * v for v in x if v > 4]
    return np.sum(np.sum(kept, axis=0) + 1)


def zero_d(x):
    cells = [np.array(x[i]) for i in range(int(x[0]) + 1)]
    for a in cells:
        a += 1
    return cells[0] + 0


def list_plus_array(x):
    items = [v for v in x if v > 0]
    items += x[:1]
    return len(items)


KEYED = [{1: 1.0} if i % 2 else {1.0: 2.0} for i in range(40)]


def key_types(x):
    return type(list(KEYED[int(x[0])])[0]) is int


def tuple_in_a_list(x):
    path, seen = ([], [])
    for i in range(int(x[0])):
        path.append(i)
        seen.append(tuple(path))
    return len(seen)


NEIGHBOURS = {i: {i + 1, i + 2} for i in range(40)}


def dict_of_sets(x):
    return len(NEIGHBOURS[int(x[0])])


def replace_pooled(x):
    items = [Body(x[i]) for i in range(int(x[0]) + 1)]
    items[0].a += 1
    return dataclasses.replace(items[0], a=2.0).a


HUGE = {2**70: 1, **{i: i for i in range(40)}}


def huge_key(x):
    return HUGE[int(x[0])]


ROADS = {i: {(i + 1) % 40: 1.5, i * 3 % 40: 2.5} for i in range(40)}


def dijkstra(x):
    done, heap = ({}, [(0.0, int(x[0]))])
    while heap:
        cost, u = heapq.heappop(heap)
        if u in done:
            continue
        done[u] = cost
        for v, w in ROADS[u].items():
            heapq.heappush(heap, (cost + w, v))
    return sum(done.values())


def mixed_to_array(x):
    items = [100]
    for i in range(int(x[0])):
        items.append(np.int8(100))
    return np.array(items[1:] + [np.int8(1)]).sum()


def linked_tail(x):
    head = tail = Node(0.0)
    for i in range(int(x[0])):
        tail.nxt = Node(x[i])
        tail = tail.nxt
    total = 0.0
    while head:
        total, head = (total + head.v, head.nxt)
    return total


def paths(x):
    found = [[0]]
    for i in range(int(x[0])):
        found.append(found[-1] + [i])
    return len(found[-1])


def negated_item(x):
    items = [x[3:5] * i for i in range(int(x[0]) + 1)]
    items.append(-items[0])
    items[-1][0] -= 1
    return items[-1]


def mean_of_group(x):
    groups = defaultdict(list)
    for p in x.reshape(6, 2):
        groups[int(p[0] > 0)].append(p)
    return np.mean(groups[0], axis=0) if groups[0] else x[:2]


def remove_in_reverse(x):
    items = [v for v in x if v > -2]
    for v in reversed(items):
        if v > 0:
            items.remove(v)
    return sum(items)


def visited(x):
    nodes = [Node(x[i]) for i in range(int(x[0]) + 1)]
    seen, total = (set(), 0.0)
    for v in x:
        n = nodes[int(abs(v)) % len(nodes)]
        if n not in seen:
            seen.add(n)
            total += n.v
    return total


GRAMS = {(i,) * (i % 3 + 1): i for i in range(40)}


def ngram(x):
    return GRAMS.get((int(x[0]), int(x[0])), -1)


def best_run(x):
    run = []
    best, score = (run, -1000000000.0)
    for v in x:
        run.append(v)
        if sum(run) > score:
            score, best = (sum(run), run)
        if sum(run) < 0:
            run = []
    return sum(best)


def concatenated(x):
    parts = []
    for i in range(int(x[0]) + 1):
        parts.append(x[: i % 3 + 1] * i)
    return np.concatenate(parts).sum() + np.hstack(parts)[-1]


def stacked(x):
    rows = []
    for i in range(int(x[0]) + 1):
        rows.append(x[:2] * i)
    return np.vstack(rows)[-1, 1] + np.column_stack(rows)[1, -1] + np.stack(rows, 1)[0, -1]


def starred(x):
    a, *rest, z = x[x > 0].tolist()
    return a + sum(rest) * 2 + z * 3


def deep_copy_of_numbers(x):
    d = {int(v): (v, 1) for v in x}
    e = copy.deepcopy(d)
    e[99] = (0.0, 1)
    return len(d) + len(copy.deepcopy([v for v in x if v > 0]))


def search_in_sets(x):
    seen = {int(x[0])}
    todo = [int(x[0])]
    t = 0
    while todo:
        for v in SUCCESSORS[todo.pop()]:
            if v not in seen:
                seen.add(v)
                todo.append(v)
                t = (t * 3 + v) % 1001
    return t


SUCCESSORS = {i: {(i * 7 + 1) % 40, (i + 3) % 40, i * i % 40} for i in range(40)}


def subsets(x):
    out = [[]]
    for v in x[: int(x[0]) % 6]:
        out += [s + [v] for s in out]
    return sum(sum(s) for s in out)


def paths_as_tuples(x):
    found = [(0,)]
    for i in range(int(x[0])):
        found.append(found[-1] + (i,))
    return len(found[-1])


@pytest.mark.parametrize(
    "fn",
    [
        deep_copy_of_aliases,
        comprehension_of_one_array,
        all_but_me,
        empty_filter,
        zero_d,
        list_plus_array,
        key_types,
        tuple_in_a_list,
        dict_of_sets,
        replace_pooled,
        huge_key,
        dijkstra,
        mixed_to_array,
        linked_tail,
        paths,
        negated_item,
        mean_of_group,
        remove_in_reverse,
        visited,
        ngram,
        best_run,
        concatenated,
        stacked,
        starred,
        deep_copy_of_numbers,
        search_in_sets,
        subsets,
        paths_as_tuples,
    ],
)
def test_gives_the_plain_result(fn):
    assert np.allclose(lw.vmap(fn)(X), [fn(x.copy()) for x in X], rtol=1e-13)


@pytest.mark.parametrize("make", [dict, Counter, OrderedDict, lambda x: defaultdict(lambda: 7, x)])
@pytest.mark.parametrize("other", [{"b": 3, "a": 4}, {"c": 5}])
def test_a_chosen_dict_keeps_its_class_and_order(make, other):
    first, second = make({"a": 1, "b": 2}), make(other)
    choose = lw.jit(lambda x, d, e: d if x > 0 else e)
    for x, expected in (1.0, first), (-1.0, second):
        got = choose(x, first, second)
        assert (type(got), [*got.items()]) == (type(expected), [*expected.items()])
        assert getattr(got, "default_factory", 0) is getattr(expected, "default_factory", 0)


def test_a_returned_defaultdict_has_its_present_factory():
    counts = defaultdict(int, a=1)
    fn = lw.jit(lambda x: (x, counts))
    assert fn(1.0)[1]["b"] == 0
    counts.default_factory = list
    assert fn(1.0)[1]["b"] == []


def test_a_defaultdict_from_outside_gains_no_keys():
    groups, counts = defaultdict(list), defaultdict(int, {1: 5})

    def bumped(copy):
        def fn(n):
            own = copy(counts)
            own[n] = 1
            return own[n + 1]

        return fn

    assert_same(lambda n: counts[n], [1])
    assert_refused(lambda n: counts[n], [1, 2], match="would add it to a defaultdict")
    assert_refused(lambda n: groups[n].append(1), [1], match="would add it to a defaultdict")
    assert_refused(bumped(copy.copy), [2], match="cannot gain")
    assert_same(bumped(lambda x: defaultdict(int, x)), [0, 2])


def test_a_deep_copy_that_would_be_shallow_is_refused():
    assert_refused(deep_copy_of_rows, X, match="deepcopy")
