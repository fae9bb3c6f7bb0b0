"""Generators whose items are taken one at a time run when Python would run them."""

import itertools

import numpy as np
import pytest

import loopwise as lw
from tests.frontend.cases import agrees
from tests.oracle import assert_same_error

COUNTS = [0, 1, 2, 5, 9]


def evens(n):
    k = 0
    while k < n:
        if k % 2:
            k += 1
            continue
        yield k
        k += 1
    else:
        yield from (100, 200)


@agrees(COUNTS)
def test_next_goes_on_where_it_stopped(n):
    items = evens(n)
    return next(items), next(items), next(items, -1), sum(items), next(items, -2)


@agrees(COUNTS)
def test_next_in_a_loop(n):
    items, total = evens(7), 0
    for _ in range(n):
        total = 3 * total + next(items, 1)
    return total


@pytest.mark.parametrize("strict", [False, True])
def test_zip_takes_from_each_in_turn(strict):
    def fn(n):
        clock = 0

        def ticks():
            nonlocal clock
            for _ in range(n):
                clock += 1
                yield clock

        return sum(10 * a - b for a, b in zip(ticks(), ticks(), strict=strict))

    agrees(COUNTS)(fn)()


@agrees(COUNTS)
def test_short_generator_is_lazy(n):
    scale, total = 1, 0
    for a, b in zip((scale * k for k in range(3)), (1, 2, 3), strict=False):
        total, scale = total + a * b, scale + n
    return total


@agrees(COUNTS)
def test_one_generator_twice_and_in_pairs(n):
    items = (k * n for k in range(6))
    return [*zip(items, items, strict=False)], sum(a * b for a, b in itertools.pairwise(evens(n)))


@agrees(COUNTS)
def test_enumerate_and_map_can_be_resumed(n):
    pairs = enumerate(map(abs, evens(n)), 1)
    return next(pairs), next(pairs)


@pytest.mark.parametrize("lengths", [[3, 2], [3, 4]])
def test_strict_zip(lengths):
    assert_same_error(
        lambda n: sum(a for a, _ in zip((k for k in range(3)), (k for k in range(n)), strict=True)),
        lengths,
    )


def test_finally_acts_after_a_failure(capsys):
    def fn(x):
        try:
            return 1 / float(x)
        finally:
            print("done")

    with pytest.raises(ZeroDivisionError):
        lw.vmap(fn)(np.array([1.0, 0.0, 1.0]))
    assert capsys.readouterr().out == "done\n" * 2


def test_stop_inside_a_generator_is_a_runtime_error():
    def fn(n):
        items = iter(range(n))
        return sum(next(items) for _ in range(2))

    assert_same_error(fn, [5, 2, 1])
