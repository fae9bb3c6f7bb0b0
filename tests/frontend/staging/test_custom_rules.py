"""`custom_jvp`. Most rules here are not the true derivative, to show that they are used."""

import numpy as np
import pytest

import loopwise as lw
from tests.transforms.differentiate.differences import MODES, assert_near, reverse_grad, uniform


@lw.custom_jvp
def wave(x):
    """Its slope is said to be three times its value."""
    return np.sin(x)


@wave.defjvp
def wave_rule(primals, tangents):
    y = wave(*primals)
    return y, 3 * y * tangents[0]


@lw.custom_jvp
def cube_root(a):
    low, high = 0.0, 1 + a
    while high - low > 1e-14:
        middle = (low + high) / 2
        low, high = (middle, high) if middle**3 < a else (low, middle)
    return low


@cube_root.defjvp
def cube_root_rule(primals, tangents):
    y = cube_root(*primals)
    return y, tangents[0] / (3 * y * y)


def test_it_is_still_the_function():
    assert wave(1.0) == wave(x=1.0) == np.sin(1.0)
    assert wave.__name__ == "wave"
    assert_near(lw.vmap(wave)(uniform(9)), np.sin(uniform(9)))


@pytest.mark.parametrize("mode", MODES)
def test_rule_serves_both_modes(mode):
    xs = uniform(19)
    assert_near(lw.vmap(lw.jacobian(wave, mode=mode))(xs), 3 * np.sin(xs))
    assert_near(lw.jacobian(lambda x: wave(x=x), mode=mode)(xs[:3]), np.diag(3 * np.sin(xs[:3])))


@pytest.mark.parametrize("outer", MODES)
@pytest.mark.parametrize("inner", MODES)
def test_rule_serves_the_second_order(outer, inner):
    def f(a):
        return wave(a) + cube_root(a)

    a = uniform(19)
    found = lw.vmap(lw.jacobian(lw.jacobian(f, mode=inner), mode=outer))(a)
    assert_near(found, 9 * np.sin(a) - 2 / 9 * a ** (-5 / 3))


def test_rule_serves_the_third_order():
    assert_near(lw.grad(lw.grad(lw.grad(wave)))(1.0), 27 * np.sin(1.0))


def test_rule_serves_an_outer_derivative_that_the_inner_one_ignores():
    def f(x):
        return lw.grad(lambda y: y * y * wave(x))(1.0)

    assert_near(lw.grad(f)(1.0), 6 * np.sin(1.0))


def test_value_from_an_inner_derivative_keeps_the_rule():
    assert_near(lw.grad(lambda x: lw.value_and_grad(wave)(x)[0])(1.0), 3 * np.sin(1.0))


@pytest.mark.parametrize("gradient", [lw.grad, reverse_grad, lambda f: lw.grad(f, checkpoints=2)])
def test_inside_a_loop_and_a_branch(gradient):
    def f(x, n):
        for i in range(n):
            x = cube_root(x) if i % 2 else x * x
        return x

    xs, ns = uniform(21), np.arange(21) % 7
    power = 2.0 ** ((ns + 1) // 2) / 3.0 ** (ns // 2)
    assert_near(lw.vmap(gradient(f))(xs, ns), power * xs ** (power - 1))


@pytest.mark.parametrize("mode", MODES)
def test_inside_a_map(mode):
    def total(scale, xs):
        return np.sum(lw.vmap(lambda x: wave(scale * x))(xs))

    xs = uniform(40)
    by_scale, by_xs = lw.jacobian(total, (0, 1), mode)(2.0, xs)
    assert_near(by_scale, 3 * xs @ np.sin(2 * xs))
    assert_near(by_xs, 6 * np.sin(2 * xs))


@pytest.mark.parametrize("mode", MODES)
def test_nondiff_argnums(mode):
    for position in (-1, 1):
        with pytest.raises(TypeError, match=f"nondiff_argnums has {position}"):
            lw.jit(lw.custom_jvp(lambda x: x, nondiff_argnums=(position,)))(1.0)
    repeat = lw.custom_jvp(lambda g, x, count: g(x) * count, nondiff_argnums=(0, 2))
    repeat.defjvp(lambda g, count, xs, ts: (repeat(g, *xs, count), g(count) * ts[0]))
    counts = np.arange(9)
    found = lw.vmap(lw.jacobian(lambda x, n: repeat(np.cos, x, n), mode=mode))(uniform(9), counts)
    assert_near(found, np.cos(counts))


@pytest.mark.parametrize("mode", MODES)
def test_nests_defaults_and_integers(mode):
    @lw.custom_jvp
    def f(p, count, scale=2.0):
        return {"product": p["a"] * p["b"] * scale, "count": count + 1}

    @f.defjvp
    def rule(primals, tangents):
        p = tangents[0]
        return f(*primals), {"count": 0, "product": (p["a"] + 10 * p["b"]) * primals[2]}

    def g(x):
        result = f({"a": x[0], "b": x[1]}, 2)
        return result["product"] * result["count"]

    assert_near(lw.jacobian(g, mode=mode)(uniform(2)), [6, 60])


@pytest.mark.parametrize("mode", MODES)
def test_defined_inside_a_compiled_function(mode):
    def f(x, slope):
        @lw.custom_jvp
        def step(y):
            return np.floor(y)

        @step.defjvp
        def straight_through(primals, tangents):
            return step(primals[0]), slope * tangents[0]

        return step(x * x)

    xs, slopes = uniform(9), uniform(9, seed=1)
    assert_near(lw.vmap(lw.jacobian(f, mode=mode))(xs, slopes), 2 * xs * slopes)


@pytest.mark.parametrize("mode", MODES)
def test_rule_with_loops_branches_and_writes(mode):
    running = lw.custom_jvp(lambda x, n: x)

    @running.defjvp
    def rule(primals, tangents):
        (x, n), found = primals, np.zeros(4)
        total = 0.0
        for k in range(n):
            if x[k] > 1:
                total += tangents[0][k] * x[k]
            found[k] = total
        return x, found

    xs, ns = uniform(15, 4), np.arange(15) % 5
    expected = np.tri(4) * (xs * (xs > 1))[:, None] * (np.arange(4) < ns[:, None])[:, :, None]
    assert_near(lw.vmap(lw.jacobian(running, mode=mode))(xs, ns), expected)


@pytest.mark.parametrize("mode", MODES)
def test_rule_that_solves_with_derivatives_of_its_own(mode):
    def residual(y, a):
        return y**3 + y[::-1] - a

    @lw.custom_jvp
    def solution(a):
        y = np.full(2, 2.0)
        while np.abs(residual(y, a)).max() > 1e-13:
            y = y - np.linalg.solve(lw.jacobian(residual)(y, a), residual(y, a))
        return y

    @solution.defjvp
    def rule(primals, tangents):
        y = solution(*primals)
        _, push = lw.jvp(lambda a: residual(y, a), primals, tangents)
        return y, -np.linalg.solve(lw.jacobian(residual)(y, *primals), push)

    found = lw.jacobian(solution, mode=mode)(np.array([11.0, 29.0]))
    assert_near(found, np.linalg.inv([[12, 1], [1, 27]]))


@pytest.mark.parametrize("mode", MODES)
def test_differentiated_closure_is_never_dropped(mode):
    def f(x):
        scaled = lw.custom_jvp(lambda y: x * y)
        scaled.defjvp(lambda ys, ts: (scaled(*ys), x * ts[0]))
        return scaled(x)

    with pytest.raises((TypeError, lw.UnsupportedError), match="argument"):
        lw.jacobian(f, mode=mode)(3.0)


def test_new_rule_is_seen():
    f = lw.custom_jvp(lambda x: x)
    slope = lw.grad(f)
    f.defjvp(lambda xs, ts: (xs[0], 2 * ts[0]))
    assert slope(1.0) == 2
    f.defjvp(lambda xs, ts: (xs[0], 5 * ts[0]))
    assert slope(1.0) == 5


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (None, "defjvp"),
        (lambda xs, ts: ts[0], "result and the tangent"),
        (lambda xs, ts: (xs[0], ts[0][:2]), r"\(2,\).*\(3,\)"),
        (lambda xs, ts: (xs[0], ts[0] * ts[0]), "linear"),
        (lambda xs, ts: (xs[0], np.sin(ts[0])), "linear"),
        (lambda xs, ts: (xs[0], 2 * xs[0]), "linear"),
        (lambda xs, ts: (xs[0], 1 / ts[0]), "linear"),
        (lambda xs, ts: (xs[0], ts[0] if ts[0][0] > 0 else -ts[0]), "linear"),
    ],
)
def test_bad_rule(rule, message):
    f = lw.custom_jvp(lambda x: x)
    if rule:
        f.defjvp(rule)
    with pytest.raises((TypeError, ValueError, lw.UnsupportedError), match=message):
        reverse_grad(f)(uniform(3))
