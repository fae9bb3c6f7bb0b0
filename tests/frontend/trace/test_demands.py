"""Only the inputs that a translation needs as constants become constants."""

import numpy as np
import pytest

import loopwise as lw
from loopwise import frontend
from tests.calls import halvings
from tests.frontend.cases import FLOATS, VECTORS
from tests.ir.building import translate
from tests.oracle import assert_close, assert_refused, assert_same, leaves, plain_loop


def shape(v, n):
    return np.zeros(3) if n else np.zeros(2)


def structure(v, n):
    return (v, v) if n else v


def list_length(v, n):
    items = []
    while len(items) <= n:
        items.append(v[len(items)])
    return items


def axis(v, n):
    return v.reshape(1, 2, 3).sum(axis=n)


def key(v, n):
    return {0: v, 1: v[0], 2: (v, v)}[n]


def depth(v, n):
    return 2 * depth(v, n - 1) if n else v


def bounds_of_slices(v, n):
    return v[:n], v[None if n else 2 :]


def inside_a_shared_helper(v, n):
    def repeated(x, count):
        return [halvings(x)] * count

    return repeated(v[0], n + 1) + repeated(v[1], n + 1)


PROGRAMS = [
    shape,
    structure,
    list_length,
    axis,
    key,
    depth,
    bounds_of_slices,
    inside_a_shared_helper,
]


@pytest.fixture
def translations(monkeypatch):
    found, translate = [], frontend.translate

    def recording(*args):
        found.append(translate(*args))
        return found[-1]

    monkeypatch.setattr(frontend, "translate", recording)
    return found


def compare(fn, rows, *shared):
    compiled = lw.vmap(fn, (0, *(None for _ in shared)), backend="numpy")
    expected = plain_loop(lambda v: fn(v, *shared), rows)
    for got, wanted in zip(leaves(compiled(rows, *shared)), expected, strict=True):
        assert_close(got, wanted)


@pytest.mark.parametrize("fn", PROGRAMS)
def test_a_new_batch_size_never_recompiles(translations, fn):
    for size in (3, 1, 6, 2):
        compare(lambda v, n: fn(v, n), VECTORS[:size], 1)
    assert len(translations) == 1


@pytest.mark.parametrize("fn", PROGRAMS)
def test_a_new_value_of_a_constant_is_seen(fn):
    for n in (1, 0, 2, 1):
        compare(fn, VECTORS, n)


def test_other_integers_stay_inputs(translations):
    def counted(v, wide, trips):
        total = 0.0
        while trips > 0:
            total, trips = total + v[0], trips - 1
        return total + (np.zeros(3) if wide else np.zeros(2))

    for trips in (2, 3, 4, 0):
        compare(counted, VECTORS, 1, trips)
    (translation,) = translations
    assert len(translation.demands.constants) == 1


def test_a_plain_program_demands_nothing():
    demands = translate(lw.vmap(lambda v, n: v * n if n else v, (0, None)), VECTORS, 2).demands
    assert not demands.constants and not demands.identities


def test_only_the_join_that_needs_it_keeps_identity():
    def choose(x):
        a, b, c = [x], [x + 1], np.zeros(2)
        copied = c + 1 if x > 1 else c
        chosen = a if x > 0 else b
        chosen[0] = 9.0
        return a, b, copied

    assert len(translate(lw.vmap(choose), FLOATS).demands.identities) == 1
    assert_same(choose, FLOATS)


def test_a_refusal_that_no_constant_avoids_is_still_given():
    n = 2
    assert_refused(
        lambda x: np.zeros((n, 1)) if x > n else np.zeros(n), FLOATS, match="cannot be stacked"
    )


def test_a_trip_count_is_not_demanded_with_a_shape(translations):
    def all_pairs(v, wide, others):
        total = np.zeros(3) if wide else np.zeros(2)
        for other in others:
            total += v[0] * other
        return total

    for size in (40, 41, 42):
        compare(all_pairs, np.ones((size, 2)), 1, np.ones(size))
    assert len(translations) == 1
