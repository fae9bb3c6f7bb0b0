"""Derivatives of maps and of derivatives, and derivatives inside loops."""

import itertools

import numpy as np
import pytest

import loopwise as lw
from tests.transforms.differentiate.differences import (
    MODES,
    assert_both_modes,
    assert_in_lanes,
    assert_near,
    differences,
    each,
    reverse_grad,
    second_differences,
    uniform,
)

DATA = uniform(23, seed=1)
INDICES = np.random.default_rng(2).integers(-5, 5, 23)


def climb(x, rate=0.8):
    while x < 3:
        x = x * (1 + rate / 2) + np.sin(x * rate) ** 2
    return x


def model(p, x):
    return climb(x * p[0], p[1]) * p[2]


def loss(p, xs):
    return np.sum(lw.vmap(model, (None, 0))(p, xs))


def test_grad_of_vmap_for_shared_and_mapped_arguments():
    p, both = uniform(3), lw.value_and_grad(loss, (0, 1))
    for xs in uniform(1), uniform(37), uniform(2100):
        value, (by_p, by_xs) = both(p, xs)
        assert_near(value, sum(model(p, x) for x in xs))
        assert_near(by_p, sum(differences(model, p, x, step=1e-8) for x in xs), 1e-5)
        assert_near(by_xs, [differences(lambda x: model(p, x), x, step=1e-8) for x in xs], 1e-5)


def lookups(table, indices):
    return np.sum(lw.pfor(lambda i: np.sin(table[indices[i]] * i), len(indices)))


@pytest.mark.parametrize(
    ("fn", "args"),
    [
        (loss, (uniform(3), uniform(100_003))),
        (lookups, (uniform(5), np.resize(INDICES, 100_003))),
        (lookups, (uniform(5000), np.arange(100_003) ** 2 % 5000)),
    ],
)
def test_same_bits_for_any_thread_count(fn, args):
    found = [lw.value_and_grad(fn, threads=threads)(*args) for threads in (1, 2, 3, 8)]
    assert len({value.tobytes() + slope.tobytes() for value, slope in found}) == 1


def test_gradient_of_an_example_does_not_depend_on_its_neighbours():
    mapped, xs = lw.vmap(reverse_grad(climb)), uniform(3000, low=1e-3)
    np.testing.assert_array_equal(mapped(xs)[1501:1510], mapped(xs[1501:1510]))


def test_lookups_in_a_large_table():
    table, indices = uniform(5000), np.arange(20_003) ** 2 % 5000
    i = np.arange(len(indices))
    expected = np.bincount(indices, i * np.cos(table[indices] * i), 5000)
    assert_near(lw.grad(lookups)(table, indices), expected)


BODIES = {
    "own row": lambda xs, i: climb(xs[i]),
    "previous row": lambda xs, i: climb(xs[i]) * xs[i - 1],
    "reversed": lambda xs, i: xs[len(xs) - 1 - i] ** 2 * i,
    "table": lambda xs, i: climb(xs[INDICES[i % 23]]),
    "own row and all rows": lambda xs, i: xs[i] * np.sum(xs) + xs[0],
    "guarded row": lambda xs, i: xs[i] * xs[i + 1] if i + 1 < len(xs) else 0.0,
    "prefix": lambda xs, i: np.sum(xs[:i] ** 2),
    "own row in a loop": lambda xs, i: sum(np.sin(xs[i] * k) for k in range(i % 4)),
    "constant": lambda xs, i: 1.0 * i,
    "same for all": lambda xs, i: climb(xs[2]),
}


@pytest.mark.parametrize("name", BODIES)
@pytest.mark.parametrize("size", [6, 300])
def test_grad_of_pfor(name, size):
    body, xs, weights = BODIES[name], uniform(size), uniform(size, seed=3)

    def plain(xs):
        return np.array([body(xs, i) for i in range(len(xs))]) @ weights

    def f(xs):
        return lw.pfor(lambda i: body(xs, i), len(xs)) @ weights

    directions = uniform(size, 4, low=-1, high=1)
    expected = differences(lambda t: plain(xs + directions @ t), np.zeros(4), step=1e-7)
    assert_near(lw.grad(f)(xs) @ directions, expected, 1e-5)
    assert_near(lw.jvp(f, (xs,), (directions[:, 0],))[1], expected[0], 1e-5)


def test_pfor_over_some_of_the_rows():
    slope = lw.grad(lambda xs, n: np.sum(lw.pfor(lambda i: xs[i] ** 2, n)))
    xs = uniform(300)
    for n in 0, 7, 300:
        assert_near(slope(xs, n), 2 * xs * (np.arange(300) < n))


MAPS = {
    "nonlinear use of the results": lambda a: np.log(np.sum(np.exp(lw.vmap(climb)(a[0])))),
    "array result": lambda a: lw.vmap(lambda row: row * climb(row[0]))(a),
    "in_axes and out_axes": lambda a: lw.vmap(lambda c: c * climb(c[1]), 1, 1)(a),
    "nested maps": lambda a: np.sum(lw.vmap(lw.vmap(climb))(a) ** 2),
    "all pairs": lambda a: lw.vmap(lambda x: lw.vmap(lambda y: climb(x, y))(a[1]))(a[0]),
    "two maps in a row": lambda a: lw.vmap(climb)(lw.vmap(climb)(a[0]) / 4, a[1]),
    "one array mapped twice": lambda a: lw.vmap(lambda x, y: x @ np.sin(y))(a, a),
    "an unused result": lambda a: lw.vmap(lambda r: (r[0] * r[1], climb(r[2]), r[3] > 1))(a)[1],
    "map in a branch": lambda a: lw.vmap(climb)(a[0]) if a[1, 1] > 0 else a[2],
    "jit inside": lambda a: lw.jit(climb)(a[0, 0], a[1, 1]),
}


@pytest.mark.parametrize("name", MAPS)
def test_jacobian_of_maps(name):
    assert_both_modes(MAPS[name], uniform(3, 4))


def relax(xs):
    while np.sum(xs) < 3 * len(xs):
        mean = np.mean(xs)
        xs = lw.vmap(lambda x: x + climb(x, mean) / 9)(xs)
    return np.sum(xs * xs)


@pytest.mark.parametrize("checkpoints", [None, 2])
def test_map_inside_a_loop(checkpoints):
    xs = uniform(7)
    assert_near(lw.grad(relax, checkpoints=checkpoints)(xs), differences(relax, xs))


def test_vmap_of_grad_of_vmap():
    assert_in_lanes(loss, uniform(19, 3), uniform(19, 5))


def test_grad_of_vmap_of_grad():
    def f(p):
        return np.sum(lw.vmap(reverse_grad(model), (None, 0))(p, DATA) ** 2)

    assert_both_modes(f, uniform(3))


@pytest.mark.parametrize(("outer", "inner"), [*itertools.product(MODES, MODES)])
def test_hessian_of_a_mapped_sum(outer, inner):
    def f(p):
        return np.sum(lw.pfor(lambda i: model(p, DATA[i]) * p[i % 3], 9)) ** 2

    def plain(p):
        return sum(model(p, DATA[i]) * p[i % 3] for i in range(9)) ** 2

    found = lw.jacobian(lw.jacobian(f, mode=inner), mode=outer)(uniform(3))
    assert_near(found, second_differences(plain, uniform(3)), 1e-4)


def test_hessian_vector_product_over_examples():
    def f(xs):
        return np.sum(lw.pfor(lambda i: xs[i] ** 2 * xs[i - 1], len(xs)))

    xs, v = uniform(500), uniform(500, seed=1)
    expected = 2 * (np.roll(xs, 1) * v + xs * np.roll(v, 1) + np.roll(xs * v, -1))
    assert_near(lw.jvp(lw.grad(f), (xs,), (v,))[1], expected)
    assert_near(lw.vjp(lw.grad(f), xs)[1](v), [expected])


def test_shared_matrix():
    def f(w, xs):
        return np.sum(lw.vmap(lambda x: np.tanh(w @ x))(xs))

    w, xs = uniform(6, 5, low=-1, high=1), uniform(700, 5)
    inner = 1 - np.tanh(xs @ w.T) ** 2
    by_w, by_xs = lw.grad(f, (0, 1))(w, xs)
    assert_near(by_w, inner.T @ xs)
    assert_near(by_xs, inner @ w)


def test_empty_batch():
    by_p, by_xs = lw.grad(loss, (0, 1))(uniform(3), np.zeros(0))
    assert_near(by_p, np.zeros(3))
    assert by_xs.shape == (0,)
    assert lw.vmap(lw.grad(model))(np.zeros((0, 3)), np.zeros(0)).shape == (0, 3)


def power(x, n):
    y = 1.0
    for _ in range(n):
        y *= x
    return y


@pytest.mark.parametrize("modes", [*itertools.product(MODES, repeat=3)], ids="-".join)
def test_third_order_through_a_divergent_loop(modes):
    f = power
    for mode in modes:
        f = lw.jacobian(f, mode=mode)
    x, n = uniform(21), np.arange(21) % 8
    assert_near(lw.vmap(f)(x, n), n * (n - 1) * (n - 2) * x ** (n - 3), 1e-12)


def test_grad_of_grad_of_grad():
    assert_near(lw.grad(lw.grad(lw.grad(power)))(2.0, 5), 240)


def test_hessian_in_lanes():
    ps, xs = uniform(19, 3), uniform(19)
    assert_near(lw.vmap(lw.hessian(model))(ps, xs), each(second_differences, model, ps, xs), 1e-4)


@pytest.mark.parametrize(("outer", "inner"), [*itertools.product(MODES, MODES)])
def test_inner_derivative_does_not_see_the_outer_perturbation(outer, inner):
    def f(x):
        through_sum = lw.jacobian(lambda y: x + y, mode=inner)(x)
        through_loop = lw.jacobian(lambda y: power(x * y, int(x)), mode=inner)(x)
        return x * through_sum + through_loop

    assert_near(lw.jacobian(f, mode=outer)(3.5), 1 + 15 * 3.5**4)


@pytest.mark.parametrize("mode", MODES)
def test_jacobian_inside_a_solver(mode):
    def solve(target):
        def residual(v):
            return np.array([power(v[0], 3) * v[1], v[1] ** 2]) - target

        v = np.ones(2)
        while np.abs(residual(v)).max() > 1e-13:
            v -= np.linalg.solve(lw.jacobian(residual, mode=mode)(v), residual(v))
        return v

    def exact(target):
        return np.array([np.cbrt(target[0] / np.sqrt(target[1])), np.sqrt(target[1])])

    targets = uniform(19, 2)
    assert_near(lw.vmap(solve)(targets), [exact(t) for t in targets])
    assert_near(lw.vmap(lw.jacobian(solve, mode=mode))(targets), each(differences, exact, targets))


def test_derivative_through_gradient_descent():
    def descend(rate, n):
        x = np.ones(3)
        for _ in range(n):
            x = x - rate * lw.grad(lambda x: power(x @ x, n // 9 + 1) / 2)(x)
        return x[0]

    rates, n = uniform(20) / 4, np.arange(20) % 6
    for gradient in lw.grad(descend), reverse_grad(descend), lw.grad(descend, checkpoints=2):
        assert_near(lw.vmap(gradient)(rates, n), -n * (1 - rates) ** (n - 1))


def test_gradient_in_the_test_of_a_loop():
    def f(x):
        while (slope := reverse_grad(power)(x, int(x) + 2)) < 30:
            x = x * 1.3
        return slope

    def plain(x):
        while (slope := (int(x) + 2) * x ** (int(x) + 1)) < 30:
            x = x * 1.3
        return slope

    xs = uniform(19)
    assert_near(lw.vmap(reverse_grad(f))(xs), each(differences, plain, xs))


def test_float32_sum_over_many_examples_does_not_drift():
    xs = np.full(10**7, 0.1, np.float32)
    slope = lw.grad(lambda s, xs: np.sum(lw.vmap(lambda x: s * x)(xs)))(np.float32(1), xs)
    assert_near(slope, 1e6, 5e-6)
