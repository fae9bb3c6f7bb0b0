import functools
import math
import sys

import numpy as np
import pytest

import loopwise as lw
from tests.oracle import assert_refused, assert_same

NS = np.array([0, 1, 2, 5, 9, 12])
XS = np.array([0.3, 1.7, 4.2, 19.5])
ROWS = np.random.default_rng(5).normal(size=(7, 19))


def fibonacci(n):
    return 1 if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def ackermann(n, m=2):
    if m == 0:
        return n + 1
    return ackermann(1, m - 1) if n == 0 else ackermann(ackermann(n - 1, m), m - 1)


def female(n):
    return n - male(female(n - 1)) if n else n + 1


def male(n):
    return n - female(male(n - 1)) if n else n


def partitions(n, largest=None):
    if n == 0:
        return 1
    total = 0
    for part in range(1, min(n, n if largest is None else largest) + 1):
        total += partitions(n - part, part)
    return total


def queens(n):
    columns, count = [], 0

    def place(row):
        nonlocal count
        count += row == n % 7
        for column in range(n % 7):
            if all(column != c and abs(column - c) != row - r for r, c in enumerate(columns)):
                columns.append(column)
                place(row + 1)
                columns.pop()

    place(0)
    return count


def flood(grid, i, j):
    if not (0 <= i < 6 and 0 <= j < 6) or grid[i, j]:
        return 0
    grid[i, j] = 1
    return 1 + sum(flood(grid, i + a, j + b) for a, b in ((0, 1), (1, 0), (0, -1), (-1, 0)))


def fills_an_array(n):
    grid = (np.arange(36).reshape(6, 6) ** 2 % (n + 5) == 1).astype(np.int64)
    return flood(grid, 0, 0), grid


def passes_arrays(n, x=None):
    x = np.arange(20.0) if x is None else x
    return x if n == 0 else x + np.roll(passes_arrays(n - 1, x * 0.5), 1)


class FoundError(Exception):
    pass


def descend(n, total):
    if total > 20:
        raise FoundError(total)
    return total if n == 0 else descend(n - 1, total + n)


def leaves_by_an_exception(n):
    try:
        return descend(n, 0 * n)
    except FoundError as found:
        return -found.args[0]


def catches_its_own(n):
    if n <= 0:
        return 0
    try:
        return catches_its_own(n - 1) + 12 // int(n % 3)
    except ZeroDivisionError:
        if n % 2:
            raise
        return 100


def guarded(n):
    try:
        return catches_its_own(n)
    except ZeroDivisionError:
        return -1


def endless(n):
    return endless(n + 1) + 1


def catches_the_overflow(n):
    try:
        return endless(n) if n == 2 else n
    except RecursionError:
        return -n


@functools.cache
def coins(amount, kinds):
    if amount == 0:
        return 1
    return coins(amount - kinds, kinds) + coins(amount, kinds - 1) if amount > 0 and kinds else 0


def is_memoized(n):
    return sum(coins(int(3 * n), k) for k in range(n))


def subsets(items):
    if not items:
        return [[]]
    rest = subsets(items[1:])
    return rest + [[items[0], *subset] for subset in rest]


def returns_lists_of_lists(n):
    return sum(sum(subset) ** 2 for subset in subsets(list(range(n % 6))))


class Tree:
    def __init__(self, depth):
        self.value = depth
        self.children = [Tree(depth - 1 - k) for k in range(min(depth, 2))]

    def total(self):
        return self.value + sum(child.total() for child in self.children)


def builds_a_tree(n):
    return Tree(int(n) % 7).total()


@pytest.mark.parametrize(
    "fn",
    [
        *(fibonacci, ackermann, female, partitions, queens, fills_an_array, passes_arrays),
        *(leaves_by_an_exception, guarded, catches_the_overflow, is_memoized),
        *(returns_lists_of_lists, builds_a_tree),
    ],
)
def test_gives_the_plain_result(fn):
    assert_same(fn, np.minimum(NS, 9), rtol=1e-12)


def merge_sort(items):
    if len(items) < 2:
        return items
    left, right = merge_sort(items[: len(items) // 2]), merge_sort(items[len(items) // 2 :])
    merged = []
    while left and right:
        merged.append((left if left[0] <= right[0] else right).pop(0))
    return merged + left + right


def pairwise_sum(x):
    return x[0] if len(x) == 1 else pairwise_sum(x[: len(x) // 2]) + pairwise_sum(x[len(x) // 2 :])


def select(x, k):
    lower, upper = x[x < x[0]], x[x > x[0]]
    if k < len(lower):
        return select(lower, k)
    return x[0] if k == len(lower) else select(upper, k - len(lower) - 1)


@pytest.mark.parametrize(
    "fn",
    [
        lambda row: merge_sort([x for x in row if x > -1])[3],
        lambda row: pairwise_sum(row[: 5 + np.argmax(row)]),
        lambda row: select(row, 6),
    ],
)
def test_passes_sequences_of_any_length(fn):
    assert_same(fn, ROWS)


def test_follows_pythons_limit_from_call_to_call():
    def count(n):
        return 0 if n == 0 else 1 + count(n - 1)

    mapped, limit = lw.vmap(count), sys.getrecursionlimit()
    with pytest.raises(RecursionError) as raised:
        mapped(np.array([3, limit + 10, 4]))
    assert raised.value.example == 1
    sys.setrecursionlimit(limit + 100)
    try:
        assert mapped(np.array([limit + 10])) == limit + 10
    finally:
        sys.setrecursionlimit(limit)


def test_a_recursion_that_constants_end_is_unrolled():
    def power(x, n):
        return 1.0 if n == 0 else x * power(x, n - 1)

    assert "while" not in lw.explain(lw.vmap(lambda x: power(x, 12)), XS).ir


def test_a_recursive_generator_is_refused():
    def countdown(n):
        if n > 0:
            yield n
            yield from countdown(n - 1)

    assert_refused(lambda n: sum(countdown(n)), NS, match="generator `countdown`")


def ladder(x):
    return math.sin(x) if x < 0.5 else x * ladder(0.55 * x) + math.cos(ladder(x / 3))


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_derivatives_to_the_second_order(mode):
    slope = lw.jacobian(ladder, mode=mode)
    expected = [(ladder(x + 1e-6) - ladder(x - 1e-6)) / 2e-6 for x in XS]
    np.testing.assert_allclose(lw.vmap(slope)(XS), expected, rtol=1e-5)
    expected = (lw.vmap(slope)(XS + 1e-6) - lw.vmap(slope)(XS - 1e-6)) / 2e-6
    np.testing.assert_allclose(lw.vmap(lw.jacobian(slope, mode=mode))(XS), expected, rtol=1e-5)
