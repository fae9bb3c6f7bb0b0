"""What each function of the `grad` family takes and gives."""

import dataclasses
from collections import namedtuple

import numpy as np
import pytest
from scipy import optimize

import loopwise as lw
from tests.oracle import assert_same, assert_same_error
from tests.transforms.differentiate.differences import MODES, assert_near, differences, uniform

Pair = namedtuple("Pair", "left right")
X = np.array([0.5, -1.0, 2.0])


@dataclasses.dataclass
class Layer:
    weights: np.ndarray
    bias: float


def root(a):
    x = a
    while abs(x * x - a) > 1e-14 * a:
        x = (x + a / x) / 2
    return x


def root_times(a, b, c=1.0, *, scale=1.0):
    return scale * root(a) * b * c


def spiral(x):
    return np.array([x[0] * np.cos(x[1]), x[2] * np.sin(x[1])])


def test_value_and_grad_of_a_python_float():
    value, slope = lw.value_and_grad(root)(4.0)
    assert value == root(4.0)
    assert slope == pytest.approx(0.25)
    assert type(slope) is np.float64


@pytest.mark.parametrize(
    ("argnums", "expected"),
    [(1, 10.0), (-1, 6.0), ((0,), (3.75,)), ((1, 0), (10.0, 3.75)), ([2, 0, 1], (6.0, 3.75, 10.0))],
)
def test_argnums(argnums, expected):
    found = lw.grad(root_times, argnums)(4.0, 3.0, 5.0)
    assert isinstance(found, tuple) == isinstance(expected, tuple)
    assert_near(found, expected)


def test_keyword_arguments_are_constants():
    assert lw.grad(root_times)(4.0, b=3.0, scale=2.0) == pytest.approx(1.5)
    assert reverse_with_keywords(4.0) == pytest.approx(1.5)


@lw.jit
def reverse_with_keywords(a):
    return lw.jacobian(root_times, mode="reverse")(a, 3.0, scale=a / 2)


def test_keywords_may_have_the_names_of_options():
    def f(x, argnums, fn, threads):
        return x * argnums * fn * threads

    assert lw.grad(f)(1.0, argnums=2, fn=3.0, threads=5) == 30


def test_other_arguments_may_be_anything():
    def f(x, count, kind, g, nothing):
        return g(x) ** count if kind == "power" and nothing is None else x

    assert lw.grad(f)(0.5, 2, "power", np.sin, None) == pytest.approx(np.sin(1.0))


def test_one_array_passed_twice_is_two_arguments():
    def f(a, b):
        return np.sum(a * b * b)

    for found in lw.grad(f, (0, 1))(X, X), lw.jit(lambda x: lw.grad(f, (0, 1))(x, x))(X):
        assert_near(found, [X * X, 2 * X * X])


@pytest.mark.parametrize("start", [np.array(8.0), np.array([8.0, 1.0, 1.0])])
def test_has_aux(start):
    def halve(x):
        trips = 0
        while np.sum(x) > 1.5:
            x, trips = x / 2, trips + 1
        return np.sum(x), {"trips": trips, "last": x, "none": None}

    slope, aux = lw.grad(halve, has_aux=True)(start)
    assert_near(slope, np.full(start.shape, 1 / 8))
    assert (aux["trips"], aux["none"]) == (3, None)
    (value, aux), slope = lw.value_and_grad(halve, has_aux=True)(start)
    assert value == start.sum() / 8
    assert_near(aux["last"], start / 8)


def test_aux_is_differentiated_from_outside():
    def f(x):
        return lw.grad(lambda y: (y * y, y**3), has_aux=True)(x)[1]

    assert lw.grad(f)(2.0) == pytest.approx(12)


def test_gradient_is_nested_like_the_argument():
    def f(p):
        layer, pair = p["layers"][0], p["pair"]
        return np.sum(layer.weights**2) * layer.bias + pair.left * pair.right[0]

    nest = {"pair": Pair(2.0, (3.0, 4.0)), "layers": [Layer(X, 0.5)], "nothing": None}
    found = lw.grad(f)(nest)
    assert list(found) == list(nest)
    assert found["pair"] == Pair(3.0, (2.0, 0.0))
    assert type(found["pair"]) is Pair
    assert found["nothing"] is None
    (layer,) = found["layers"]
    assert_near(layer.weights, X)
    assert layer.bias == X @ X


def test_list_of_floats():
    assert_near(lw.grad(lambda p: p[0] * p[1] ** 2)([2.0, 3.0]), [9, 12])


@pytest.mark.parametrize("shape", [(), (1,), (0,), (2, 0), (2, 1, 3), (5000,)])
def test_gradient_has_the_shape_of_the_argument(shape):
    x = np.asarray(uniform(*shape))
    assert_near(lw.grad(lambda x: np.sum(x * x))(x), 2 * x)


def test_one_gradient_function_serves_many_sizes_and_layouts():
    slope = lw.grad(lambda x: np.sum(np.sin(x)))
    for x in uniform(300), uniform(7), uniform(900)[::-3], uniform(40, 3).T, uniform(2):
        assert_near(slope(x), np.cos(x))


def test_constant_result_has_zero_gradient():
    assert_near(lw.grad(lambda x: 3.0)(X), np.zeros(3))


def test_argument_written_in_place_is_a_private_copy():
    def f(x):
        x *= x
        x[0] = 1.0
        return x.sum()

    x = X.copy()
    assert_near(lw.grad(f)(x), [0, -2, 4])
    np.testing.assert_array_equal(x, X)


@pytest.mark.parametrize("transformation", [lw.grad, lambda f: lw.jacobian(f, mode="reverse")])
def test_float32_through_a_loop(transformation):
    def f(x):
        while x < 10:
            x = x * 1.5 + np.sin(x)
        return x

    xs = uniform(20).astype(np.float32)
    found = lw.vmap(transformation(f))(xs)
    assert found.dtype == np.float32
    assert_near(found, [differences(f, x) for x in xs], 1e-4)


def test_each_gradient_has_the_dtype_of_its_argument():
    a, b = lw.grad(lambda a, b: np.sum(a * b), (0, 1))(X.astype(np.float32), X)
    assert (a.dtype, b.dtype) == (np.float32, np.float64)
    assert_near([a, b], [X, X])


def test_edited_capture_is_seen():
    weights = np.ones(3)
    slope = lw.grad(lambda x: x @ weights)
    slope(X)
    weights[1] = 7
    assert_near(slope(X), [1, 7, 1])


def test_jvp():
    direction = uniform(3)
    value, tangent = lw.jvp(spiral, (X,), (direction,))
    assert_near(value, spiral(X))
    assert_near(tangent, differences(spiral, X) @ direction)


def test_jvp_of_nests_matches_dicts_by_key():
    def f(p, s):
        return {"product": p["a"] * p["b"] * s, "fixed": 2.0}, "aux"

    value, tangent, aux = lw.jvp(
        f, ({"a": 2.0, "b": 3.0}, 5.0), ({"b": 1.0, "a": 0.0}, 0.0), has_aux=True
    )
    assert (value, tangent) == ({"product": 30, "fixed": 2}, {"product": 10, "fixed": 0})
    assert aux == "aux"


def test_jvp_of_a_complex_function():
    z = 0.3 + 0.4j
    assert lw.jvp(lambda z: z * z / (1 + z), (z,), (1j,))[1] == pytest.approx(
        1j * (1 - 1 / (1 + z) ** 2)
    )


def test_jvp_in_lanes():
    xs, ts = uniform(21), uniform(21, seed=1)
    assert_near(lw.vmap(lambda x, t: lw.jvp(root, (x,), (t,))[1])(xs, ts), ts / 2 / np.sqrt(xs))


def test_pullback_can_be_called_twice_and_mapped():
    value, pullback = lw.vjp(spiral, X)
    expected = differences(spiral, X)
    assert_near(value, spiral(X))
    for row, seed in zip(expected, np.eye(2), strict=True):
        assert_near(pullback(seed), [row])
    assert_near(lw.vmap(pullback)(np.eye(2)), [expected])


def test_pullback_keeps_the_point_where_it_was_made():
    x = X.copy()
    _, pullback = lw.vjp(lambda x: x * x, x)
    x[:] = 0
    assert_near(pullback(np.ones(3)), [2 * X])


def test_pullback_keeps_the_captures_that_it_was_made_with():
    weights = np.ones(3)
    _, pullback = lw.vjp(lambda x: x * weights, X)
    weights = np.zeros(3)
    assert_near(pullback(X), [X])


def test_pullback_in_compiled_code():
    def f(a, seeds):
        value, pullback = lw.vjp(root_times, a, 3.0)
        total = 0.0
        for seed in seeds:
            total += pullback(seed)[1]
        return value, pullback(1.0)[0], pullback(2.0)[0], total, lw.vmap(pullback)(seeds)[0]

    a, seeds = uniform(19), uniform(19, 12)
    slope = 1.5 / np.sqrt(a)
    expected = 3 * np.sqrt(a), slope, 2 * slope, np.sqrt(a) * seeds.sum(1), slope[:, None] * seeds
    for found, wanted in zip(lw.vmap(f)(a, seeds), expected, strict=True):
        assert_near(found, wanted)


def test_compiled_pullback_ignores_later_writes():
    def f(x):
        x, weights = x.copy(), x + 1
        value, pullback = lw.vjp(lambda x: np.exp(x * weights), x)
        x[0] = weights[1] = value[2] = 9.0
        return pullback(np.ones(3))[0]

    assert_near(lw.jit(f)(X), (X + 1) * np.exp(X * (X + 1)))


def test_vjp_of_nests_with_aux():
    def f(x, y):
        return {"sum": x + y, "product": x * y}, 7

    _, pullback, aux = lw.vjp(f, 2.0, 3.0, has_aux=True)
    assert pullback({"product": 1.0, "sum": 10.0}) == (13, 12)
    assert aux == 7


@pytest.mark.parametrize("mode", [*MODES, "auto"])
def test_jacobian_has_the_axes_of_the_result_first(mode):
    def f(a):
        return np.sin(a.T @ a)[:, :, None] * np.arange(4)

    a = uniform(2, 3)
    assert_near(lw.jacobian(f, mode=mode)(a), differences(f, a))


@pytest.mark.parametrize("mode", MODES)
def test_jacobian_of_nests(mode):
    def f(p, s):
        return {"scaled": p.left * s, "total": p.right * p.left.sum()}

    found = lw.jacobian(f, (0, 1), mode)(Pair(X, 2.0), 3.0)
    (by_pair, by_s), (total_by_pair, total_by_s) = found["scaled"], found["total"]
    assert_near(by_pair.left, 3 * np.eye(3))
    assert_near(by_pair.right, np.zeros(3))
    assert_near(by_s, X)
    assert_near(total_by_pair.left, [2, 2, 2])
    assert (total_by_pair.right, total_by_s) == (X.sum(), 0)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("size", [0, 1, 300])
def test_jacobian_of_any_size(mode, size):
    x = uniform(size)
    assert_near(
        lw.jacobian(lambda x: x * np.sum(x), mode=mode)(x), x[:, None] + np.eye(size) * x.sum()
    )


def test_hessian():
    def rosenbrock(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    x = uniform(5)
    assert_near(lw.hessian(rosenbrock)(x), optimize.rosen_hess(x), 1e-12)


def test_hessian_blocks():
    assert_near(lw.hessian(root_times, (0, 1))(4.0, 3.0), [[-3 / 32, 0.25], [0.25, 0]])


@pytest.mark.parametrize("mode", MODES)
def test_stop_gradient(mode):
    def f(x):
        held = lw.stop_gradient({"x": x, "count": 2})
        return np.sum(x * held["x"] * held["count"])

    assert f(X) == 2 * X @ X
    assert_near(lw.jacobian(f, mode=mode)(X), 2 * X)


def test_stop_gradient_holds_at_every_order():
    assert lw.grad(lw.grad(lambda x: x * x * lw.stop_gradient(x)))(3.0) == 6


def test_one_newton_step_after_a_stopped_loop():
    def f(a):
        x = lw.stop_gradient(root(a))
        return (x + a / x) / 2

    a = uniform(20)
    assert_near(lw.vmap(lw.grad(f))(a), 0.5 / np.sqrt(a))


def test_an_argument_keeps_the_type_that_its_path_gave_it():
    def energy(x):
        return (np.float32(0.1) * x) ** 2 + 1 / x

    def descend(a, steps):
        x = 2.0
        for _ in range(steps):
            x = x - a * lw.grad(energy)(x)
        return lw.value_and_grad(energy)(x), lw.grad(energy)(np.float32(a) if steps else a)

    assert_same(descend, [0.5, 0.25, 0.1], [0, 1, 3], rtol=1e-12)
    assert_same_error(lambda a: lw.grad(energy)(max(a, 0.0)), [1.0, -1.0])


def test_only_an_example_whose_argument_is_an_int_fails():
    slopes, ok = lw.vmap(lambda a: lw.grad(np.sin)(max(a, 0)), errors="mask")(np.array([1.0, -1.0]))
    assert ok.tolist() == [True, False] and np.isclose(slopes[0], np.cos(1))
