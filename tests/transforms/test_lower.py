"""What is left of arrays in a lowered function."""

import numpy as np
import pytest

import loopwise as lw
from loopwise.driver import passes
from loopwise.driver.options import Options
from tests.ir.building import names, translate
from tests.oracle import assert_same


def lowered(fn, *args):
    return passes.run(translate(fn, *args).function, passes.Plan(Options()), passes.LOWERING).body


def loop_body(fn):
    """The ops in the loop of `fn` that has no bound on its trips."""
    loops = (op for op in lowered(fn, 5).walk() if op.primitive.name == "while")
    (loop,) = (op for op in loops if op.attrs.get("max_trips", np.inf) > 1000)
    return names(op for region in loop.regions for op in region.walk())


def always(n):
    counts = np.zeros(1000)
    for j in range(n):
        counts[j * j % 1000] += 1
    return counts


def sometimes(n):
    counts = np.zeros(1000)
    for j in range(n):
        if j % 3:
            counts[j * j % 1000] += 1
    return counts


def through_a_view_and_a_helper(n):
    def bump(row, k):
        row[k] += 1

    counts = np.zeros((10, 100))
    while n > 0:
        bump(counts[n % 10], n % 100)
        n -= 1
    return counts


@pytest.mark.parametrize("fn", [always, sometimes, through_a_view_and_a_helper])
def test_one_element_write_copies_nothing(fn):
    inside = loop_body(fn)
    assert (inside.count("store"), inside.count("while"), inside.count("allocate")) == (1, 0, 0)
    assert_same(fn, [0, 70, 3])


def test_write_copies_when_the_old_contents_are_still_needed():
    def fn(n):
        counts, total = np.zeros(1000), 0.0
        for j in range(n):
            old = counts.copy()
            counts[j % 3] += 1
            total += old[n % 3]
        return total

    assert_same(fn, [0, 70, 3])


def test_elementwise_work_needs_no_temporaries():
    body = lowered(lambda x: np.sqrt(x * x + 1) - x, np.ones(1000))
    assert names(body.walk()).count("allocate") == 1


def test_small_arrays_become_scalars():
    def fn(x):
        state = np.array([x, 1.0])
        while state[0] < 100:
            state = state + state[::-1]
        return state[1]

    assert names(lowered(fn, 1.0).walk()).count("allocate") == 1


def test_division_by_a_reciprocal_is_exact():
    rng = np.random.default_rng(5)
    b = rng.integers(1, 2**63, 6000) >> rng.integers(0, 63, 6000)
    b = np.maximum(b, 1) * rng.choice([1, 1, 1, -1], 6000)
    near_multiples = (rng.integers(-(2**63), 2**63, 6000) >> rng.integers(0, 64, 6000)) // b * b
    a = near_multiples + rng.choice([-1, 0, 1], 6000) * rng.choice([b // 2, b // b])
    got = lw.vmap(lambda a, b: (a // b, a % b, a // 1000003, a % 7))(a, b)
    for actual, wanted in zip(got, (a // b, a % b, a // 1000003, a % 7), strict=True):
        np.testing.assert_array_equal(actual, wanted)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16, np.complex128])
def test_rows_of_any_length_move_whole(dtype):
    def rows(*arrays):
        return [row[::-1] + row[0] for row in arrays]

    arrays = [np.arange(37 * n).reshape(37, n).astype(dtype) for n in (1, 2, 3, 7, 9, 27)]
    for got, array in zip(lw.vmap(rows)(*arrays), arrays, strict=True):
        np.testing.assert_array_equal(got, array[:, ::-1] + array[:, :1], strict=True)


def test_a_loop_from_a_fixed_guess_starts_outside_the_loop():
    def solve(mean):
        x, step = 3.0, 1.0
        while abs(step) > 1e-9:
            step = (x - 0.5 * np.sin(x) - mean) / (1 - 0.5 * np.cos(x))
            x -= step
        return x

    (launch,) = lowered(lambda x: lw.vmap(solve)(x), np.ones(3)).ops[-1:]
    before = names(launch.regions[0].ops)
    assert "divide" in before[: before.index("while")] and "fma" not in before
    assert_same(solve, np.linspace(0, 6, 50), rtol=1e-14)
