"""Calls that stay calls, through batching, masking and lowering."""

import numpy as np
import pytest

import loopwise as lw
from loopwise.driver import passes
from loopwise.driver.options import Options
from tests.calls import callees, halvings, keep_calls
from tests.frontend.cases import FLOATS, INTS
from tests.ir.building import names, translate
from tests.oracle import OPTIONS, assert_same, assert_same_error

XS = FLOATS[:9]
ROWS = np.random.default_rng(0).integers(-8, 9, (len(XS), 100)) / 2
"""Too long to be passed as scalars."""


@pytest.fixture(autouse=True)
def real_calls(monkeypatch, quick_code):
    keep_calls(monkeypatch)


def after(stages, fn, *args, **options):
    return passes.run(translate(fn, *args).function, passes.Plan(Options(**options)), *stages)


def weighted(a, x):
    return a[halvings(x)] + 2 * a[-1]


def mark(target, source, x):
    count = halvings(x)
    target[count] += source[count + 1]
    target[count + 2] += source[count]


# Batching


def test_a_function_is_batched_once_for_each_pattern_of_varying_arguments():
    def mixed(x, y):
        return halvings(x) + halvings(x + 1) + halvings(x + 2) + halvings(y) + halvings(y + 1)

    batched = after([passes.ARRAYS], lw.vmap(mixed, (0, None)), XS, XS[4], strategy="batch")
    assert sorted(callees(batched).values()) == [2, 3]
    assert_same(lambda x: mixed(x, XS[4]), XS)


def test_an_example_makes_only_the_calls_on_its_path():
    def endless_if_positive(x):
        while x > 0:
            x = np.sqrt(x + 2)
        return halvings(x)

    def careful(x):
        count = endless_if_positive(x) if x < 0 else 0
        return count + (endless_if_positive(-x) if x > 1 else 0)

    assert_same(careful, XS)


def test_calls_in_nested_maps():
    def table(x):
        return lw.vmap(lambda y: halvings(x * y) + halvings(x) + halvings(y))(XS[:4]) + halvings(x)

    assert_same(table, XS)


def test_failures_inside_a_call():
    def indexed(n):
        return weighted(ROWS[0, :4], n / 9) + weighted(ROWS[1, :4], n / 1)

    assert_same_error(indexed, INTS)
    sound = np.array([halvings(n) < 4 for n in INTS])
    for options in OPTIONS:
        values, passed = lw.vmap(indexed, errors="mask", **options)(INTS)
        assert passed.tolist() == sound.tolist()
        assert values[sound].tolist() == [*map(indexed, INTS[sound])]


# Lowering


def marked_twice(v, x):
    counts = np.zeros(len(v))
    mark(counts, v, x)
    mark(counts, v, x + 1)
    mark(counts, v, x + 2)
    return counts[halvings(x)]


def test_a_large_array_is_updated_in_place():
    lowered = after([passes.ARRAYS, passes.LOWERING], marked_twice, ROWS[0], XS[0])
    (marking,) = (function for function, calls in callees(lowered).items() if calls == 3)
    assert "while" not in names(lowered.body.walk()), "the caller copies the array"
    assert names(marking.body.walk()).count("store") == 2


def test_a_large_array_that_is_both_read_and_written():
    def aliased(v, x):
        before = v.copy()
        mark(v, before, x)
        mark(v, v, x)
        mark(before, v, x)
        mark(v[1:], v[:-1], x)
        return v, before

    assert_same(aliased, ROWS, XS)


def test_large_arrays_of_each_layout():
    def layouts(v, x):
        matrix = v.reshape(2, 50)
        views = v, v[::-1], matrix[1], matrix.T[:, 0], ROWS[:, 3], np.broadcast_to(x, 100)
        return [weighted(view, x) + weighted(view * 1j, x) for view in views]

    assert_same(layouts, ROWS, XS)


def test_large_results_that_change_places():
    def step(a, b, x):
        return b[::-1] + halvings(x), a.copy()

    def stepped(v, x):
        a, b = v, v + 1
        for _ in range(halvings(x)):
            a, b = step(*step(a, b, x), x + 1)
        return a, b, step(a, b, x)

    assert_same(stepped, ROWS, XS)


def test_a_uniform_write_that_only_some_examples_make():
    def sometimes(x):
        counts = np.zeros(100)
        mark(counts, ROWS[0], XS[4])
        if x > 0:
            mark(counts, ROWS[0], XS[2])
        return counts

    assert_same(sometimes, XS)


def test_arrays_of_run_time_length():
    def scaled(a, x):
        return a * halvings(x)

    assert_same(lambda v, n: scaled(scaled(v[:n], v[0]), v[1]).sum(), ROWS, INTS[: len(ROWS)])
