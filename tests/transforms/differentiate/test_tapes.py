"""The memory of reverse mode: tapes that grow, their limit, and checkpoints."""

import numpy as np
import pytest

import loopwise as lw
from loopwise.backends.native import runtime
from tests.transforms.differentiate.differences import (
    assert_near,
    differences,
    each,
    reverse_grad,
    uniform,
)

COUNTS = [1, 2, 3, 10]


def swing(x, trips):
    """A pendulum. Every trip matters to the gradient, and no two have the same slopes."""
    angle, speed = x[0], x[1] / 4
    for i in range(trips):
        speed -= 0.05 * x[2] * np.sin(angle) + 1e-3 * np.cos(i)
        angle += 0.05 * speed
    return angle * speed


def nested(x, trips):
    y = x.copy()
    while (size := np.sum(y * y)) < 3 * trips:
        for k in range(trips % 5 + 1):
            y[k % 3] += 0.2 + np.sin(swing(y, k * 2) / size) ** 2 * x[0]
        if y[2] > 4:
            break
    return size * y[1]


@pytest.fixture
def allow(monkeypatch):
    """It holds for the programs that are compiled afterwards."""
    return lambda size: monkeypatch.setattr(runtime, "allowance", lambda: size)


@pytest.mark.parametrize("checkpoints", COUNTS)
def test_checkpoints_for_every_trip_count(checkpoints):
    x, taped = uniform(3), lw.value_and_grad(swing)
    recomputed = lw.value_and_grad(swing, checkpoints=checkpoints)
    for trips in [*range(70), 285, 286, 287, 1000]:
        (value, slope), expected = recomputed(x, trips), taped(x, trips)
        assert value == expected[0]
        assert_near(slope, expected[1], 1e-11, f"{trips} trips")


@pytest.mark.parametrize("checkpoints", [None, *COUNTS])
@pytest.mark.parametrize("fn", [swing, nested])
def test_checkpoints_in_lanes(fn, checkpoints):
    xs, trips = uniform(37, 3), np.arange(37) * 7 % 37
    found = lw.vmap(lw.grad(fn, checkpoints=checkpoints))(xs, trips)
    assert_near(found, each(differences, fn, xs, trips))


@pytest.mark.parametrize(("outer", "inner"), [(None, 2), (2, None), (3, 1), ("forward", 3)])
def test_checkpoints_at_second_order(outer, inner):
    xs, trips = uniform(19, 3), np.arange(19)

    def first(x, trips):
        return lw.grad(swing, checkpoints=inner)(x, trips)[0]

    if outer == "forward":
        second = lw.jacobian(first, mode="forward")
    else:
        second = lw.grad(first, checkpoints=outer)
    assert_near(lw.vmap(second)(xs, trips), lw.vmap(lw.hessian(swing))(xs, trips)[:, 0], 1e-11)


def test_more_checkpoints_than_memory_for_a_short_loop():
    assert_near(
        lw.grad(swing, checkpoints=10**12)(uniform(3), 9), differences(swing, uniform(3), 9)
    )


def growth(x, trips):
    y = x[0]
    for _ in range(trips):
        y += x[1] * y / trips
    return y * x[2]


def growth_gradient(x, trips):
    factor = (1 + x[1] / trips) ** (trips - 1)
    return factor * np.array([x[2] * (1 + x[1] / trips), x[0] * x[2], x[0] * (1 + x[1] / trips)])


def test_one_lane_runs_far_longer_than_the_others():
    xs, trips = uniform(40, 3), np.arange(1, 41)
    trips[17] = 200_000
    slopes = lw.vmap(lw.grad(lambda x, trips: growth(x, trips)))
    assert_near(slopes(xs, trips), [*map(growth_gradient, xs, trips)])


def test_tape_that_outgrows_memory(allow):
    allow(1 << 20)
    x, slope = uniform(3), lw.grad(growth)
    with pytest.raises(MemoryError, match="checkpoints"):
        slope(x, 10**6)
    assert_near(slope(x, 100), growth_gradient(x, 100))
    assert_near(lw.grad(growth, checkpoints=100)(x, 10**6), growth_gradient(x, 10**6))


@pytest.mark.parametrize(
    "gradient",
    [
        lw.vmap(lw.grad(growth)),
        lw.vmap(lw.grad(growth), errors="mask"),
        lw.grad(lambda xs, trips: np.sum(lw.vmap(growth)(xs, trips))),
        lw.vmap(reverse_grad(reverse_grad(growth))),
    ],
)
def test_tape_that_outgrows_memory_in_lanes(allow, gradient):
    allow(1 << 22)
    trips = np.full(3000, 5)
    trips[2000] = 10**6
    with pytest.raises(MemoryError, match="checkpoints"):
        gradient(uniform(3000, 3), trips)


def test_tape_does_not_grow_with_the_batch(allow):
    allow(1 << 22)
    xs = uniform(100_000, 3)
    found = lw.grad(lambda xs, n: np.sum(lw.vmap(growth, (0, None))(xs, n)), threads=2)(xs, 50)
    assert_near(found, growth_gradient(xs.T, 50).T)


def test_tape_is_reused_by_gradients_in_a_loop(allow):
    def repeated(x, times):
        total = np.zeros(3)
        for k in range(times):
            total += lw.grad(growth)(x, 1000 + k % 2)
        return total / times

    allow(1 << 20)
    assert_near(lw.jit(repeated)(uniform(3), 2000), growth_gradient(uniform(3), 1000.5))


def write(x, trips):
    for i in range(trips):
        x[i % 2000] = np.sin(x[i % 2000]) + 0.1 * x[i % 2000 - 1] * x[i * 7 % 2000]
    return np.sum(x)


def write_in_a_branch(x, trips):
    for i in range(trips):
        if x[i % 2000] > 0.5:
            x[i % 2000] *= np.cos(x[i * 7 % 2000])
    return np.sum(x)


def write_in_an_inner_loop(x, trips):
    grid = x.reshape(1000, 2)
    for i in range(trips):
        for j in range(i % 3):
            grid[i % 1000, j] = np.sin(grid[i % 1000 - 1, j] + grid[i % 1000, j])
    return np.sum(x)


def write_by_an_index_array(x, trips):
    for i in range(trips):
        x[np.array([i, 3 * i]) % 2000] = np.sin(x[np.array([i + 1, i]) % 2000])
    return np.sum(x)


@pytest.mark.parametrize(
    "fn", [write, write_in_a_branch, write_in_an_inner_loop, write_by_an_index_array]
)
def test_one_element_write_tapes_no_copy_of_the_array(allow, fn):
    """A copy for each trip would take 80 MB."""
    allow(1 << 21)
    x, direction = uniform(2000), uniform(2000, seed=1)
    expected = differences(lambda t: fn(x + t * direction, 5000), 0.0, step=1e-8)
    assert_near(lw.grad(fn)(x, 5000) @ direction, expected, 1e-5)
