"""Comprehensions, generators and the built-in iterators."""

import itertools

import numpy as np
import pytest

from tests.frontend.cases import INTS, MATRICES, VECTORS, agrees, fails_alike
from tests.oracle import assert_refused, assert_same


def collatz(n):
    while n > 1:
        if n == 13:
            return
        yield n
        n = 3 * n + 1 if n % 2 else n // 2
    yield 1


@agrees(MATRICES)
def test_comprehensions_have_their_own_scope(m):
    x = m[0, 0]
    flat = [x * k for k, row in enumerate(m, 1) if k != 2 for x in row]
    return x, flat, {k: [x for x in m[k]] for k in range(2)}


@agrees(VECTORS)
def test_walrus_in_a_comprehension_binds_outside(v):
    total = 0
    return [total := total + x for x in v], total


@agrees(INTS)
def test_filtered_generator_in_reductions(n):
    return (
        sum(i * j for i in range(n) if i % 2 for j in range(i) if j != 2),
        max((k % 5 for k in range(n)), default=-1),
        next((k for k in range(n) if k * k > n), -1),
    )


@agrees(INTS, VECTORS)
def test_list_comprehension_of_computed_length_in_reductions(n, v):
    return sum([k * k for k in range(n)]), len([x for x in v if x > 0])


@agrees(INTS, VECTORS)
def test_numpy_reduction_of_a_list_comprehension(n, v):
    return np.sum([v[k % 6] for k in range(n)])


@agrees(INTS)
def test_any_and_all_stop_early(n):
    seen = -1
    found = any((seen := k) > n or 1 // (16 - k) > 1 for k in range(99) if k != 16 or n < 0)
    return found, seen, all(6 // k for k in range(int(n) + 7, -1, -1) if n >= 0)


@agrees(INTS)
def test_jumps_in_a_loop_over_a_generator(n):
    total = 0
    for k, value in enumerate(collatz(n)):
        if value % 4 == 0:
            continue
        if k > 6:
            break
        for inner in collatz(value):
            if inner == 28:
                return -total - n
            total += inner
    else:
        total += 1000
    return total + n


@agrees(INTS)
def test_generator_runs_in_step_with_its_consumer(n):
    log = 0

    def produce():
        nonlocal log
        for k in range(n):
            log = log * 3 + 1
            yield k
            log = log * 3 + 2
        log = -log

    for k in produce():
        log += k
        if k == 5:
            break
    return log


@agrees(INTS)
def test_yield_from(n):
    def both():
        yield from collatz(n)
        yield from (n, 5)

    return sum(both())


@agrees(INTS, VECTORS)
def test_generator_expression_is_lazy_except_for_its_first_iterable(n, v):
    scale = 1
    terms = (scale * x for x in v)
    scale = n
    v[0] = 20
    v = v * 0
    return sum(terms)


@agrees(VECTORS)
def test_generator_is_exhausted_after_one_pass(v):
    squares, pairs = (x * x for x in v), zip(v, v)
    return sum(squares), sum(squares), len(list(pairs)), len(list(pairs))


@agrees(VECTORS)
def test_iterator_is_advanced_by_next(v):
    items = iter(v)
    first = next(items)
    return first, [a - b for a, b in zip(items, items)]


@agrees(INTS)
def test_zip_of_a_generator_and_a_range(n):
    return n + sum(a * b for a, b in zip(range(1, 6), collatz(n)))


@agrees(INTS, VECTORS)
def test_zip_stops_at_the_shortest(n, v):
    return v[0] + sum(k * x * y for k, x, y in zip(range(n), reversed(v), v[1:]))


@agrees(INTS, VECTORS)
def test_loop_sees_writes_to_what_it_iterates_over(n, v):
    items = list(v)
    for k, (x, y) in enumerate(zip(v, items)):
        v[(k + n) % 6] += x
        items[(k + n) % 6] -= y
    return v, items


@agrees(MATRICES)
def test_rows_of_a_loop_are_views(m):
    for row in m:
        row -= row[0]
        if row[1] > 0:
            break
    row[-1] = 9
    return m


@agrees(INTS, VECTORS)
def test_itertools(n, v):
    for k in itertools.count(1, 2):
        if k > n:
            break
    products = [a * b for a, b in itertools.product(v[:2], itertools.chain(v[4:], [n]))]
    return k, products, list(itertools.accumulate(v)), [b - a for a, b in itertools.pairwise(v)]


@agrees(INTS)
def test_islice_and_takewhile(n):
    return (
        n + sum(itertools.islice(collatz(n), 4)),
        n + sum(itertools.takewhile(lambda k: k < 20, collatz(n))),
    )


@agrees(INTS)
def test_a_generator_goes_on_after_islice(n):
    g, h = collatz(n), collatz(n)
    skipped = sum(itertools.islice(g, 5, 2)), next(g, 0)
    return skipped, n + sum(itertools.islice(h, 3)), next(h, 0)


def test_a_refusal_names_no_variable_that_resuming_has_added():
    def numbered(n):
        yield from enumerate(k for k in range(n))

    def fn(n):
        g = numbered(n)
        return sum(k for k, _ in itertools.islice(g, 3)), next(g)

    assert_refused(fn, [6], match="^What a resumed generator loops over")


@agrees(VECTORS)
def test_map_and_filter(v):
    return v[0] + sum(map(lambda a: a * a, filter(lambda a: a > 0, v))), sum(filter(None, v))


@fails_alike(INTS)
def test_max_of_nothing(n):
    return max(k for k in range(n))


@fails_alike(INTS, VECTORS)
def test_strict_zip(n, v):
    return sum(k * x for k, x in zip(range(n), v, strict=True))


@fails_alike(VECTORS)
def test_too_many_values_to_unpack(v):
    a, b = v
    return a + b


@agrees(INTS)
def test_an_item_of_a_range_says_nothing_of_positions_elsewhere(n):
    items, total = iter(range(3)), 0
    for k in range(n):
        following = 1 + k
        if k < 2:
            total += range(2)[k] + range(1, 3)[k]
        total += next(items, 100) + 1000 * (following > 3)
    return total


@pytest.mark.parametrize("length", [2, 40])
def test_a_strict_zip_raises_only_if_a_loop_gets_to_the_end(length):
    def search(n):
        seen = 0
        try:
            for k, x in zip(range(n), np.arange(length), strict=True):
                seen += x + 1
                if k == 1 and n % 2:
                    return seen
        except ValueError:
            return -seen
        return 100 + seen

    def constant(n):
        for a, b in zip((1, 2.5, 3), (n, 1), strict=True):
            return a + b

    assert_same(search, np.array([0, 1, 2, 3, 4, 40, 41, 42]))
    assert_same(constant, np.arange(3))
