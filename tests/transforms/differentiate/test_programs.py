"""Derivatives through control flow and array writes, in lanes that diverge, in both modes."""

import cmath
import math

import numpy as np
import pytest

import loopwise as lw
from tests.transforms.differentiate.differences import (
    assert_near,
    differences,
    each,
    reverse_grad,
    uniform,
)

PROGRAMS = []
TABLE = uniform(7, seed=5)


def program(fn):
    """`fn` takes four floats between 0.3 and 1.7 and a count from 0 to 6, and gives a float."""
    PROGRAMS.append(fn)
    return fn


@program
def unbounded_loop_that_may_not_start(x, n):
    y = x[0]
    while y < n:
        y = y * (1 + x[1]) + np.sin(x[2] * y) ** 2
    return y * x[3]


@program
def nested_loops(x, n):
    total = x[0]
    for i in range(n):
        y = x[1] + i
        while y > 0.5:
            for j in range(i):
                total += np.sin(y * x[2] + j) / 8
            y *= x[3] / 3
        total = np.tanh(total) + y
    return total


@program
def walrus_in_the_test(x, n):
    y, total = x[0], 0.0
    while (step := np.exp(-y * x[1]) * x[2]) > 0.3 / (n + 1):
        y += step
        total += step * x[3]
    return total + step * y


@program
def jumps(x, n):
    y = x[0]
    for i in range(n):
        if i % 3 == 1:
            continue
        y = y * x[1] + x[2]
        if y > 3:
            break
        if y < 1:
            return y * y
    else:
        y = y * x[3]
    return np.sin(y)


@program
def return_from_the_inner_loop(x, n):
    y = x[0]
    while True:
        for k in range(n + 1):
            y += x[k % 4] * np.cos(y) ** 2 + 0.2
            if y > 4:
                return y * x[k % 4]
        y *= 1.1


@program
def branches(x, n):
    y = x[0]
    for i in range(n):
        if y > 1 and x[1] < 1:
            y = y / x[2]
        elif i == 2 or y < 0.6:
            y = 1.25
        else:
            y = y * x[3] if i % 2 else -np.log(y) + 2
            y = abs(y)
    return max(y, x[1]) + min(y, x[2])


@program
def state_that_rotates(x, n):
    a, b, c, d = x[0], 1.0, 2.0, 0.5
    for _ in range(n):
        a, b, c, d = d, a * x[1], b, c + 1
    return a + 2 * c + 3 * d


@program
def state_that_is_overwritten(x, n):
    last, flag = x[0], x[1]
    for i in range(n):
        last, flag = x[2] * i * flag, 2.0
    return last * flag


@program
def one_element_writes(x, n):
    for i in range(2 * n):
        x[i % 4] = np.sin(x[i % 4] * x[(i + n) % 4]) + x[i % 4 - 1]
    return x @ x


@program
def insertion_sort(x, n):
    for i in range(1, 4):
        while i > 0 and x[i - 1] > x[i]:
            x[i - 1], x[i] = x[i], x[i - 1]
            i -= 1
    return x @ TABLE[:4] * x[n % 4]


@program
def views(x, n):
    grid = np.outer(x, x[:3])
    column, flat = grid[:, 1], grid.reshape(-1)
    for i in range(n):
        column *= x[i % 4]
        flat[i] += grid.T[2, i % 4] ** 2
        grid[i % 4, ::-1] = np.sin(grid[i % 4])
    return np.sum(grid * grid)


@program
def overlapping_slices(x, n):
    for i in range(n):
        x[1:] += x[:-1] * 0.5
        x[i % 3 : i % 3 + 2] = np.cos(x[:2])
    return np.prod(x)


@program
def alias_that_depends_on_the_data(x, n):
    a, b = x * 2, np.sin(x)
    target = a if x[0] > 1 else b
    for i in range(n):
        target[i % 4] *= a[0] + b[1]
    return a @ b


@program
def swapped_buffers(x, n):
    old, new = x, np.zeros(4)
    for _ in range(n):
        for k in range(4):
            new[k] = old[k - 1] * np.cos(old[k])
        old, new = new, old
    return old @ TABLE[:4] + x[0]


@program
def gather_with_duplicates(x, n):
    for i in range(n):
        x = np.sin(x[np.array([i % 4, 0, n % 4, -1])]) + x
    return x @ TABLE[:4]


@program
def scatter_where_the_last_duplicate_wins(x, n):
    for i in range(n):
        x[np.array([i % 4, 1, n % 4])] = x[:3] * x[1:]
        x[[0, 0, 2]] += np.sin(x[1:])
        x = np.tanh(x)
    return x @ TABLE[:4]


@program
def scatter_that_adds_duplicates(x, n):
    bins = np.ones(3)
    for i in range(n):
        np.add.at(bins, np.array([i % 3, 1, n % 3, 1]), x * np.cos(bins[0]))
    return bins @ bins


@program
def fancy_indexing_of_two_axes(x, n):
    grid = np.outer(x, x)
    rows = np.array([n % 4, 1, 1])
    grid[rows, 1:3] = grid[rows, rows[::-1]][:, None] * x[:2] * TABLE[:3, None]
    return np.sum(np.sin(grid))


@program
def masks(x, n):
    total = 0.0
    for _ in range(n):
        x[x > 1] *= 0.7 * x[0]
        total += np.sum(x[x < 0.9] ** 2)
        x[x < 0.5] = total / 10
    return total + x.max()


@program
def slices_of_per_example_length(x, n):
    total = 0.0
    for i in range(n):
        k = i % 5
        total += x[:k] @ np.sin(x[4 - k :]) + np.prod(x[k:])
        x[:k] = np.cos(x[:k] * total / 10)
    return total + np.mean(x[: n % 4 + 1])


@program
def matrix_products(x, n):
    a = x.reshape(2, 2)
    power = np.eye(2)
    for _ in range(n):
        power = np.tanh(power @ a - a.T)
    return np.trace(power) + power[0] @ a @ power[:, 1]


@program
def linear_solve_in_a_loop(x, n):
    v = x[:2]
    for _ in range(n):
        v = np.linalg.solve(np.outer(v, x[2:]) + np.eye(2)[::-1] * 4, v + 1)
    return np.linalg.norm(v)


@program
def complex_iteration(x, n):
    z, c = 0j, complex(x[0], x[1]) / 3
    for _ in range(n):
        z = z * z.conjugate() / (2 + 1j * x[2]) + c * np.exp(1j * x[3]) + z * z / 4
    return abs(z + 1) + z.imag * z.real


@program
def complex_arrays(x, n):
    z = x[:2] + 1j * x[2:]
    for i in range(n):
        z[i % 2] = cmath.sqrt(z[0] * z[1] + 3) * 1j + 0.5
    return np.sum(np.abs(z) ** 2) + np.angle(z[0])


@program
def state_in_containers(x, n):
    state = {"position": x[:2].copy(), "speed": [x[2], x[3]]}

    def kick(dt):
        nonlocal energy
        state["speed"][0] -= dt * math.sin(state["position"][0])
        state["position"] += dt * np.array(state["speed"])
        energy += state["speed"][0] ** 2

    energy = 0.0
    for _ in range(n):
        kick(0.3)
    return energy + state["position"][1]


@program
def scan(x, n):
    last, outputs = lw.scan(lambda c, v: (np.sin(c * v) + x[0], c * v), x[n % 4], x)
    return last * (outputs @ TABLE[:4])


@program
def while_loop_and_for_each_index(x, n):
    (y,) = lw.while_loop(lambda y: y < n, lambda y: (y * (1 + x[1]),), (x[0],))
    (z,) = lw.for_each_index(n, lambda i, z: (np.cos(z) * x[i % 4],), (y,))
    return y * z


@program
def for_loop(x, n):
    return np.sum(lw.for_loop(lambda i: x[i] * x[(i + n) % 4], np.float64, 4) ** 2)


@program
def cond_and_switch(x, n):
    y = lw.cond(x[0] > 1, lambda v: v[1] * v[2], lambda v: np.exp(v[3]), x)
    return lw.switch(n % 3, [np.sin, lambda y: y * x[0], lambda y: 1.0], y)


@program
def random_walk(x, n):
    rng = np.random.default_rng([3, n])
    y = x[0]
    while y < 4:
        y += x[1] * rng.random() + 0.1 * rng.normal(x[2], x[3]) + rng.uniform(0, x[0])
        y += rng.exponential(x[1]) * x[rng.integers(4)] / 10
    return y


@program
def integers_made_from_floats(x, n):
    position = x[0] * 3
    cell = int(position)
    return (TABLE[cell] * (position - cell) + x[1] % 0.25 + x[2] // 0.5 + round(x[3])) * x[n % 4]


def batch():
    return uniform(21, 4), np.arange(21) % 7


@pytest.mark.parametrize("fn", PROGRAMS)
def test_forward(fn):
    found = lw.vmap(lw.jacobian(fn, mode="forward"))(*batch())
    assert_near(found, each(differences, fn, *batch()))


@pytest.mark.parametrize("fn", PROGRAMS)
def test_reverse(fn):
    assert_near(lw.vmap(reverse_grad(fn))(*batch()), each(differences, fn, *batch()))


@pytest.mark.parametrize("fn", PROGRAMS)
def test_reverse_with_checkpoints_outside_the_map(fn):
    found = lw.grad(lambda x, n: np.sum(lw.vmap(fn)(x, n)), checkpoints=2)(*batch())
    assert_near(found, each(differences, fn, *batch()))


@pytest.mark.parametrize("fn", PROGRAMS)
def test_reverse_over_reverse(fn):
    xs, ns = batch()
    direction, slope = TABLE[:4], reverse_grad(fn)
    found = lw.vmap(reverse_grad(lambda x, n: slope(x, n) @ direction))(xs, ns)

    def along(x, n):
        return differences(lambda t: fn(x + t * direction, n), 0.0, step=1e-5)

    expected = [differences(along, x, n, step=1e-5) for x, n in zip(xs, ns, strict=True)]
    assert_near(found, expected, 1e-4)
