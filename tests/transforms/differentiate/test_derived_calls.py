"""Derivatives through calls that stay calls."""

import numpy as np
import pytest

import loopwise as lw
from tests.calls import halvings, keep_calls, traced_callees
from tests.transforms.differentiate.differences import (
    assert_in_lanes,
    assert_near,
    differences,
    each,
    reverse_grad,
    second_differences,
    uniform,
)

XS = np.array([1.3, 0.7, 2.6, 1.8, 0.4])


@pytest.fixture(autouse=True)
def real_calls(monkeypatch):
    keep_calls(monkeypatch)


def relax(rate, y):
    for _ in range(halvings(4 * rate)):
        y = np.sin(y) + 0.1 * rate * y
    return y


def mixed_activity(x):
    return relax(x, x) * relax(x, 2.0) + relax(1.0, x) + relax(relax(x, x), x * x)


def repeated_results(x):
    def several(a, b):
        c = relax(a, b)
        return c, c, b, 3.0

    a, b, c, d = several(x, x * x)
    _, e, f, _ = several(a, c)
    return a * b + c * e + d * f


def in_a_loop_and_a_branch(x):
    y = x
    for _ in range(halvings(4 * x)):
        y = relax(y, x) if y > 1 else relax(x, y) + 1
    return y


def an_unused_result_that_is_not_finite(x):
    def both(y):
        return np.sqrt(y), relax(x, y)

    return both(x)[0] + both(-x)[1] + both(0 * x)[1]


@pytest.mark.parametrize(
    "fn",
    [mixed_activity, repeated_results, in_a_loop_and_a_branch, an_unused_result_that_is_not_finite],
)
def test_scalars(fn):
    assert traced_callees(reverse_grad(fn), XS[0])
    assert_in_lanes(fn, XS)


@pytest.mark.parametrize("length", [4, 70])
def test_arrays_that_are_written_and_aliased(length):
    def mix(target, source):
        for k in range(halvings(4 * source[0])):
            target[k] *= np.sin(source[k + 1])

    def mixed(v):
        a, b = v.copy(), v * v
        mix(a, b)
        mix(b, a)
        mix(a, a)
        return a @ b

    rows = uniform(3, length)
    assert_near(lw.vmap(reverse_grad(mixed))(rows), each(differences, mixed, rows))


def test_second_derivatives():
    def product(v):
        return relax(v[0], v[1]) * relax(v[1], v[0])

    assert_near(lw.hessian(product)(XS[:2]), second_differences(product, XS[:2]), 1e-5)


@pytest.mark.parametrize("strategy", ["lanes", "batch"])
def test_a_gradient_of_a_map_with_masked_examples(strategy):
    def root(x, scale):
        if x > 2:
            raise ValueError
        return np.sqrt(2 - x) * relax(x, scale)

    def term(x, scale):
        return root(x, scale) * root(x / 2, scale)

    def total(scale):
        return lw.vmap(term, (0, None), errors="mask", strategy=strategy)(XS, scale)[0].sum()

    assert (XS > 2).any()
    expected = differences(lambda scale: sum(term(x, scale) for x in XS[XS <= 2]), 1.2)
    assert_near(reverse_grad(total)(1.2), expected)


def test_custom_rules_and_stopped_gradients():
    @lw.custom_jvp
    def rounded(x):
        return np.round(x)

    rounded.defjvp(lambda primals, tangents: (rounded(*primals), 3 * tangents[0]))

    def helper(x):
        return rounded(x) + lw.stop_gradient(relax(x, x))

    def slope(x):
        return 0 * helper(x) + lw.grad(lambda y: helper(y) + helper(2 * y))(x)

    assert_near(lw.vmap(slope)(XS), np.full(len(XS), 9))


def test_the_backward_sweep_does_not_print_again(capsys):
    def noisy(x):
        print("called")
        return relax(x, x)

    reverse_grad(lambda x: noisy(noisy(x)))(1.5)
    assert capsys.readouterr().out == "called\n" * 2


def test_more_calls_make_no_more_functions():
    def few(x):
        return relax(x, relax(x, relax(x, x)))

    def many(x):
        y = relax(x, relax(x, relax(x, x)))
        return relax(x, relax(x, relax(x, relax(x, y))))

    counts = [len(traced_callees(reverse_grad(fn), XS[0])) for fn in (few, many)]
    assert counts[0] == counts[1] > 0


def test_a_slope_that_cancels_in_a_branch_of_each_call():
    def gap(v, i, j):
        return np.sin(v[i] - v[j]) if v[0] > 0 else 0.0

    assert_in_lanes(lambda v: gap(v, 1, 1) + gap(2 * v, 2, 2) + v[0], uniform(2, 70))
