import collections
import contextlib
import dataclasses
import heapq
import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import loopwise as lw
from loopwise.frontend import limits
from tests.oracle import assert_same, assert_same_error

NS = np.array([0, 1, 2, 5, 9, 23, 70])
XS = np.array([0.3, 1.7, 4.2, 19.5, 133.0])
ROWS = np.random.default_rng(3).normal(size=(9, 20))


def appends(n):
    items = []
    for k in range(n):
        items.append(k * k)
    return len(items), sum(items), items[-1] if items else -1


def widens_from_ints_to_floats(n):
    items = [0] * n
    for k in range(1, n, 3):
        items[k] = k / 2
    return float(sum(x for x in items if isinstance(x, int))), float(sum(items))


def holds_none_and_tuples(n):
    items = [None if k % 3 == 0 else (k, 0.5 * k) for k in range(n)]
    return sum([pair[0] * pair[1] for pair in items if pair is not None], 0.0)


def holds_arrays(n):
    states = [np.array([1.0, 0.0])]
    for _ in range(n):
        x, y = states[-1]
        states.append(np.array([x - 0.1 * y, y + 0.1 * x]))
    return np.array(states).sum(axis=0)


def array_of_tuples(n):
    pairs = [(0, 0.5)]
    while len(pairs) <= n:
        pairs.append((len(pairs), pairs[-1][1] * 2))
    return np.array(pairs).max(axis=0)


def dtype_depends_on_the_items(n):
    items = [1]
    for k in range(n):
        items.append(0.5 if k == 7 else k)
    return np.array(items).dtype == np.int64


def empty_list_gives_floats(n):
    items = []
    while len(items) < n:
        items.append(3)
    return np.array(items).dtype == np.float64, np.array([(x, x) for x in items]).ndim


def is_a_stack(n):
    stack, total = [n], 0
    while stack:
        k = stack.pop()
        total += k
        if k > 1:
            stack += [k // 2, k // 3]
    return total


def is_followed_as_it_grows(n):
    queue = [n]
    for k in queue:
        if k > 1:
            queue.append(k // 2)
    return len(queue)


def is_followed_once(n):
    queue = [n]
    for k in queue:
        if k >= 0:
            queue.append(-1)
    return len(queue), sum(queue)


def two_names(n):
    first = []
    second = first
    for k in range(n):
        second.append(k)
    return len(first), first is second


def chosen_by_the_data(n):
    evens, odds = [], []
    for k in range(n):
        (odds if k * k % 5 % 2 else evens).append(k)
    return len(evens), sum(odds)


def swapped_rows(n):
    row, spare = [1] * (n + 1), [0] * (n + 1)
    for _ in range(n):
        for k in range(n + 1):
            spare[k] = (row[k] + row[k - 1]) % 1000
        row, spare = spare, row
    return row[n // 2]


def rebinds_to_a_longer_list(n):
    path = []
    for k in range(n):
        path = [*path, k] if k % 2 else [k] + path
    return sum(k * x for k, x in enumerate(path))


def table_of_lists(n):
    table = [[0] * (n + 1) for _ in range(n + 1)]
    for i in range(n + 1):
        for j in range(n + 1):
            table[i][j] = (table[i - 1][j] + table[i][j - 1]) % 997 if i and j else 1
    return table[n][n], int(np.array(table).sum())


def rows_that_are_one_list(n):
    table = [[0, 0]] * (n + 1)
    table[n][0] += 5
    return table[0][0]


def adjacency(n):
    neighbours = [[] for _ in range(n + 1)]
    for k in range(3 * n):
        neighbours[k * k % (n + 1)].append(k)
    return max(len(x) for x in neighbours), sum(sum(x) for x in neighbours)


def groups(n):
    by_rest = collections.defaultdict(list)
    for k in range(n):
        by_rest[k * k % 7].append(k)
    return sum(key * len(members) for key, members in by_rest.items())


@dataclasses.dataclass
class Particle:
    x: float
    hits: int = 0

    def move(self, step):
        self.x += step
        self.hits += self.x > 3


def changes_its_objects(n):
    particles = [Particle(0.25 * k) for k in range(n + 1)]
    favourite = particles[n // 2]
    for step in range(n):
        for particle in particles:
            particle.move(0.5 if particle is favourite else step / 64)
    return favourite.x, sum(p.hits for p in particles)


def changes_an_object_after_storing_it(n):
    kept, last = [], Particle(0.0)
    for k in range(n):
        kept.append(last)
        last.x += k
    return sum([p.x for p in kept], 0.0)


class Node:
    def __init__(self, key):
        self.key, self.left, self.right = key, None, None


def search_tree(n):
    root, nodes = Node(n // 2), []
    nodes.append(root)
    for k in range(n):
        new, node = Node(k * 7 % (n + 1)), root
        nodes.append(new)
        while (child := node.left if new.key < node.key else node.right) is not None:
            node = child
        if new.key < node.key:
            node.left = new
        else:
            node.right = new
    return sum(node.left is None and node.right is None for node in nodes)


def linked_list(n):
    head = None
    for k in range(n):
        node = Node(k)
        node.left = head
        head = node
    total = 0
    while head is not None:
        total, head = 2 * total % 1009 + head.key, head.left
    return total


def grows_an_array(n):
    kept = np.zeros(0)
    for k in range(n):
        if k % 3:
            kept = np.append(kept, math.sqrt(k))
    return kept.sum(), len(kept)


def writes_to_arrays_in_a_list(n):
    rows = [np.zeros(3) for _ in range(n + 1)]
    for k in range(2 * n):
        rows[k // 2][k % 3] += k
        rows[0] += 1
    return np.array(rows).sum(axis=0)


def holds_arrays_of_unlike_lengths(n):
    rows = []
    for k in range(n):
        rows.append(np.arange(k % 5) * 0.5)
    return sum([row.sum() for row in rows], 0.0)


def stores_an_array_that_changes(n):
    x, history = np.zeros(2), []
    for k in range(n):
        x += k
        history.append(x)
    return history[0][0] if history else 0.0


def holds_arrays_of_varying_dtype(n):
    rows = [np.array([max(k - 2.5, 0), 1]) for k in range(n)]
    return sum(row.dtype == np.int64 for row in rows)


def a_tuple_that_grows(n):
    digits = ()
    while n:
        digits += (int(n % 3),)
        n //= 3
    return len(digits), sum(digits), isinstance(digits, tuple)


def catches_around_appends(n):
    items = []
    for k in range(n):
        try:
            items.append(k)
            items.append(6 // (k % 4))
        except ZeroDivisionError:
            items.pop()
    return sum(items)


def events(n):
    queue, now = [(0.0, 0, "arrive")], 0.0
    while queue:
        now, k, what = heapq.heappop(queue)
        if what == "arrive" and k < n:
            heapq.heappush(queue, (now + 1.0, k + 1, "arrive"))
            heapq.heappush(queue, (now + k % 4, k, "leave"))
    return now


@pytest.mark.parametrize(
    "fn",
    [
        *(appends, widens_from_ints_to_floats, holds_none_and_tuples, holds_arrays),
        *(array_of_tuples, dtype_depends_on_the_items, empty_list_gives_floats, is_a_stack),
        *(is_followed_as_it_grows, is_followed_once, two_names, chosen_by_the_data, swapped_rows),
        *(rebinds_to_a_longer_list, table_of_lists, rows_that_are_one_list, adjacency, groups),
        *(changes_its_objects, changes_an_object_after_storing_it, search_tree, linked_list),
        *(grows_an_array, writes_to_arrays_in_a_list, holds_arrays_of_unlike_lengths),
        *(stores_an_array_that_changes, holds_arrays_of_varying_dtype, a_tuple_that_grows),
        *(catches_around_appends, events),
    ],
)
def test_gives_the_plain_result(fn):
    assert_same(fn, np.minimum(NS, 30), rtol=1e-12)


def past_the_end(n):
    return list(range(n))[3]


def pops_too_many(n):
    items = list(range(n))
    return items.pop() + items.pop()


def unpacks(n):
    a, b = list(range(n))
    return a + b


def ragged_rows(n):
    return np.array([list(range(k + 1)) for k in range(n + 1)]).sum()


@pytest.mark.parametrize("fn", [past_the_end, pops_too_many, unpacks])
def test_raises_the_plain_error(fn):
    assert_same_error(fn, NS[::-1])


def test_rows_of_unlike_lengths_make_no_array():
    with pytest.raises(ValueError, match="inhomogeneous"):
        lw.vmap(ragged_rows)(NS)


def hourly(x):
    levels = []
    for hour in range(8760):
        x = 0.99 * x + math.sin(hour / 24) ** 2
        levels.append(x)
    return np.array(levels)


def test_a_counted_loop_stays_a_loop_and_gives_a_fixed_length():
    assert len(lw.explain(lw.vmap(hourly), XS).ir.splitlines()) < 60
    np.testing.assert_allclose(lw.vmap(hourly)(XS), [hourly(x) for x in XS], rtol=1e-12)


def test_a_list_of_unlike_things_is_still_unrolled():
    def polynomial(x):
        terms = []
        for k in range(20):
            terms.append(lambda k=k: x**k / 3**k)
        return sum(term() for term in terms)

    assert_same(polynomial, XS, rtol=1e-12)


def test_results_of_unlike_lengths_are_ragged():
    assert lw.vmap(lambda n: list(range(n)))(NS).tolist() == [list(range(n)) for n in NS]


def test_jit_returns_containers():
    def collatz(n):
        steps, by_parity = [], collections.defaultdict(list)
        while n > 1:
            steps.append((n, None if n % 2 else np.arange(2) * n))
            by_parity[n % 2].append(n)
            n = 3 * n + 1 if n % 2 else n // 2
        return steps, by_parity

    np.testing.assert_equal(lw.jit(collatz)(27), collatz(27))


def test_an_endless_append_fails_its_own_example(monkeypatch):
    def runs_away(n):
        items = []
        while len(items) != n:
            items.append(n)
        return len(items)

    monkeypatch.setattr(limits, "ITEMS_IN_AN_EXAMPLE", 1000)
    with pytest.raises(MemoryError) as raised:
        lw.vmap(runs_away)(np.array([3, 4, -1, 5]))
    assert raised.value.example == 2
    lengths, ok = lw.vmap(runs_away, errors="mask")(np.array([3, -1, 5]))
    assert (lengths.tolist(), ok.tolist()) == ([3, 0, 5], [True, False, True])


def halvings(x):
    kept = [x]
    while kept[-1] > 0.1:
        kept.append(0.6 * math.sin(kept[-1]) + 0.01 * kept[len(kept) // 2] ** 0.5)
    kept[0] = kept[-1] * x
    return sum(y * y for y in kept)


def nested_rows(x):
    rows = [[x] for _ in range(int(x) % 5 + 1)]
    for k in range(int(x) % 11):
        rows[k % len(rows)].append(rows[0][-1] * math.cos(x))
    return sum(sum(row) ** 2 for row in rows)


def read_by_an_inner_map(x):
    kept = [x * k for k in range(int(x) % 7 + 1)]
    kept.append(x**2)
    return lw.pfor(lambda i: kept[i % len(kept)] ** 2, 4).sum()


@pytest.mark.parametrize("fn", [halvings, nested_rows, read_by_an_inner_map])
@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_derivatives_to_the_second_order(fn, mode):
    xs, slope = XS[:4], lw.jacobian(fn, mode=mode)
    expected = [(fn(x + 1e-6) - fn(x - 1e-6)) / 2e-6 for x in xs]
    np.testing.assert_allclose(lw.vmap(slope)(xs), expected, rtol=1e-5)
    np.testing.assert_allclose(lw.vmap(slope, backend="numpy")(xs), expected, rtol=1e-5)
    expected = (lw.vmap(slope)(xs + 1e-6) - lw.vmap(slope)(xs - 1e-6)) / 2e-6
    np.testing.assert_allclose(lw.vmap(lw.jacobian(slope, mode=mode))(xs), expected, rtol=1e-5)


def test_a_tuple_that_grew_is_not_taken_for_an_array_of_indices():
    def fn(n):
        key = ()
        for k in range(n % 2 + 1):
            key += (k,)
        return np.arange(9).reshape(3, 3)[key].sum()

    with contextlib.suppress(lw.UnsupportedError):
        assert lw.vmap(fn)(NS).tolist() == [fn(n) for n in NS]


def test_keys_from_an_array_are_not_fixed_when_compiling():
    count = lw.jit(lambda row: len(set(row)) + len({x: 1 for x in row}))
    assert count(np.array([1, 2, 2])) == 4
    assert "empty" in lw.explain(count, np.array([1, 2, 2])).ir
    assert count(np.array([5, 5, 5])) == 2


def test_a_deque_makes_an_array():
    def fn(n):
        window, total = collections.deque([0], maxlen=3), 0.0
        for k in range(n):
            window.append(k / 3)
            total += np.mean(window)
        return total, np.sum(collections.deque(range(n)))

    assert np.allclose(np.transpose(lw.vmap(fn)(NS)), [fn(n) for n in NS])


def test_a_format_that_does_not_suit_raises_where_it_stands():
    def fn(n):
        try:
            _ = f"{n / 2:d}"
        except ValueError:
            return -1
        return n

    assert_same(fn, NS)


def test_an_executor_cannot_read_a_list_that_grew():
    def fn(xs):
        kept = [x for x in xs if x > 2]
        kept.append(1)
        return lw.pfor(lambda i: kept[i % len(kept)], 4)

    with ThreadPoolExecutor(1) as pool, pytest.raises(lw.UnsupportedError, match=r"np\.array"):
        lw.jit(fn, executor=pool)(NS)


def test_a_list_that_grew_as_star_arguments():
    def fn(n):
        pairs = [(k, k / 2) for k in range(n + 1) if k % 3 == 0]
        counts, halves = zip(*pairs, strict=True)
        joined = sum(itertools.chain(*pairs)) + sum(itertools.chain.from_iterable(pairs))
        return max(*counts, 4), min(2.0, *halves), joined

    assert_same(fn, NS)


def test_only_the_example_that_outgrows_its_share_fails():
    def fn(n):
        rows = []
        while len(rows) < n:
            rows.append(np.full(4096, len(rows) % 9, np.int8))
        return rows[-1][0]

    assert lw.vmap(fn, errors="mask")([2, 10**6, 3])[1].tolist() == [True, False, True]


def test_a_filtered_generator_is_unpacked():
    def fn(n):
        try:
            first, second = (k for k in range(1, 9) if (n + 1) % k == 0)
        except ValueError:
            return -1
        return first + 10 * second

    assert_same(fn, np.arange(12))
