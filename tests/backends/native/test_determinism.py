"""An example's bits depend on nothing but the example and `fastmath`."""

from fractions import Fraction

import numpy as np
import pytest

import loopwise as lw
from tests.oracle import assert_close

RNG = np.random.default_rng(0)
WEIGHTS = RNG.normal(size=(40, 40))


def elementary(row):
    x = row[0]
    while abs(x) < 50:
        x = x * 1.7 + np.sin(x * row[1]) / 9 + np.copysign(0.3, x)
    return np.cos(row[2] * 10.0 ** (20 * row[3])) + np.exp(x) ** 0.3 + np.log(abs(x)) * np.tanh(x)


def reductions(row):
    return (WEIGHTS @ row).sum() + row @ row


@pytest.mark.parametrize("fastmath", [False, True])
@pytest.mark.parametrize("fn", [elementary, reductions])
def test_batch_size_position_and_threads(fn, fastmath):
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(5000, 40))
    bits = lw.vmap(fn, threads=1, fastmath=fastmath, strategy="lanes")(rows).view(np.int64)
    for threads, size in [(1, 1), (2, 3), (2, 33), (3, 1025), (2, 5000), (200, 4999)]:
        chosen = rng.permutation(5000)[:size]
        result = lw.vmap(fn, threads=threads, fastmath=fastmath, strategy="lanes")(rows[chosen])
        assert_close(result.view(np.int64), bits[chosen])


def test_memory_layout_does_not_change_the_bits():
    mapped = lw.vmap(reductions, strategy="lanes")
    assert_close(mapped(np.asfortranarray(WEIGHTS)), mapped(WEIGHTS))


def test_sum_of_a_map_does_not_depend_on_threads():
    def total(xs):
        return lw.vmap(np.sin)(xs).sum()

    xs = np.random.default_rng(2).normal(size=300_000)
    assert len({lw.jit(total, threads=threads)(xs) for threads in (1, 2, 5)}) == 1


def multiply_add(a, b, c):
    return a * b + c


def test_only_fastmath_fuses():
    a, b = WEIGHTS[:2]
    c = -a * b
    fused = np.array([float(multiply_add(*map(Fraction, row))) for row in zip(a, b, c)])
    assert_close(lw.vmap(multiply_add, fastmath=True)(a, b, c), fused)
    assert_close(lw.vmap(multiply_add)(a, b, c), np.zeros(40))


def test_fastmath_keeps_special_values_and_checks():
    def fn(x):
        assert x != 7
        return np.isnan(x), np.exp(x), x / 3

    xs = np.array([np.nan, np.inf, -np.inf, 1.0])
    mapped = lw.vmap(fn, fastmath=True)
    for actual, expected in zip(mapped(xs), (np.isnan(xs), np.exp(xs), xs / 3), strict=True):
        assert_close(actual, expected, rtol=1e-15)
    with pytest.raises(AssertionError):
        mapped(np.array([7.0]))
