"""`check` finds what differs from plain Python, and nothing else."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest

import loopwise as lw
from loopwise import frontend

XS = np.linspace(0.5, 3, 12)
MATRIX = np.random.default_rng(0).normal(size=(6, 10))


def root(a):
    x = a
    while abs(x * x - a) > 1e-14 * a:
        x = (x + a / x) / 2
    return x


def bisect(a):
    low, high = 0.0, 4.0
    while high - low > 1e-10:
        middle = (low + high) / 2
        low, high = (middle, high) if middle * middle < a else (low, middle)
    return low


def with_rule(solver, error, above=0.0):
    solve = lw.custom_jvp(solver)

    @solve.defjvp
    def rule(primals, tangents):
        x = solve(*primals)
        return x, tangents[0] / (2 * x) * (1 + error if primals[0] > above else 1.0)

    return solve


def difference(fn, *args, **kwargs):
    with pytest.raises(AssertionError) as raised:
        lw.check(fn, *args, **kwargs)
    return raised.value


def test_plain_function_has_its_values_and_derivatives_compared():
    report = lw.check(root, XS)
    assert (report.examples, report.total, report.derivatives, report.undecided) == (12, 12, 12, 0)
    assert "vmap(root) agrees with Python on 12 of 12 examples" in str(report)


def test_plain_function_shares_numbers_and_takes_array_likes():
    def fn(x, power, *, shift):
        return x**power + shift

    assert lw.check(fn, pd.Series(XS), 2, shift=0.5).examples == 12
    assert lw.check(fn, 1.5, 2, shift=0.5).examples == 1


def cube(n):
    return [int(n) ** 3 for _ in range(n % 7)][-1] % 1000


@pytest.mark.parametrize(("size", "first"), [(10, 7), (100_000, 1234), (100_000, 98_765)])
def test_first_example_that_differs(size, first):
    ns = np.where(np.arange(size) < first, 5, 2**22)
    found = difference(cube, ns)
    assert (found.example, found.inputs, found.expected) == (first, (2**22,), 2**66 % 1000)
    assert isinstance(found.compiled, OverflowError)
    assert f"Example {first} differs" in str(found) and "4194304" in str(found)
    assert pickle.loads(pickle.dumps(found)).example == first


def test_one_extreme_among_many_is_in_the_sample():
    ns = np.full(100_000, 5)
    ns[54_321] = 2**22
    assert difference(cube, ns).example == 54_321


def test_value_that_differs():
    def fn(n):
        return n > (5 if frontend.tracing() else 2)

    found = difference(fn, np.array([1, 2, 3, 4]))
    assert (found.example, found.compiled, found.expected) == (2, False, True)


def test_dtype_that_differs():
    def fn(n):
        return n if n > 0 else 0.5

    found = difference(fn, np.array([1, 2]))
    assert (found.compiled, found.expected) == (np.float64, np.int64)
    assert lw.check(fn, np.array([1, -2])).examples == 2


@pytest.mark.parametrize("errors", ["raise", "mask"])
def test_examples_that_fail_in_both_agree(errors):
    report = lw.check(lw.vmap(lambda x: math.log(x), errors=errors), [1.0, -1.0, 2.0, 0.0, 3.0])
    assert (report.examples, report.failures, report.derivatives) == (5, 2, 3)


def test_rounding_noise_is_no_difference():
    assert lw.check(lambda x: np.exp(np.log(x)) - x, XS).examples == 12


def test_axes_nests_and_arguments_left_alone():
    def fn(row, extra):
        row[0] = 0
        w = extra["w"].copy()
        w[1] += row[1]
        return {"scaled": row * w, "count": (row > 0).sum(), "none": None}

    data, weights = MATRIX.copy(), np.arange(6.0)
    report = lw.check(lw.jit(lw.vmap(fn, (1, None), out_axes=-1)), data, extra={"w": weights})
    assert (report.examples, report.derivatives) == (10, 20)
    assert (data == MATRIX).all() and (weights == np.arange(6)).all()


@pytest.mark.parametrize("solver", [root, bisect])
def test_rule_that_is_slightly_off(solver):
    assert lw.check(with_rule(solver, 0.0), XS).derivatives == 12
    found = difference(with_rule(solver, 1e-3, above=2.0), XS)
    assert found.example == np.argmax(XS > 2)
    assert found.compiled / found.expected == pytest.approx(1.001, abs=1e-5)


@pytest.mark.parametrize(
    ("nest", "args", "example"),
    [
        (lambda f: lw.vmap(lw.grad(f)), XS, 0),
        (lambda f: lw.vmap(lw.vmap(lw.value_and_grad(f))), XS.reshape(4, 3), 0),
        (lambda f: lw.grad(lambda xs: (lw.vmap(f)(xs).sum(), xs[0]), has_aux=True), XS, None),
        (lambda f: lw.jacobian(lambda xs: lw.pfor(lambda i: f(xs[i]), 3)), XS[:3], None),
        (lambda f: lw.hessian(f), 2.0, None),
    ],
)
def test_nests_of_derivatives(nest, args, example):
    report = lw.check(nest(with_rule(root, 0.0)), args)
    assert report.derivatives and not report.undecided
    assert difference(nest(with_rule(root, 1e-4)), args).example == example


def test_float32():
    def fn(x):
        return np.sin(x) * x - np.exp(-x)

    assert lw.check(lw.vmap(lw.grad(fn)), XS.astype(np.float32)).derivatives == 12
    assert difference(with_rule(np.sqrt, 1e-2), XS.astype(np.float32)).example == 0


def rough(x):
    halvings = x
    while halvings > 1:
        halvings /= 2
    kinks = abs(x), max(x, 1.0), np.floor(x) * x, np.sqrt(abs(x)), np.sign(x) * abs(x)
    return *kinks, halvings, root(abs(x) + 1), x * lw.stop_gradient(x) if x > 2 else x


def test_no_false_alarms_at_kinks_jumps_and_changes_of_trip_count():
    edges = np.array([-1.0, 0.0, 1.0, 2.0, 4.0])
    xs = (edges[:, None] + [0, 1e-12, -1e-9, 3e-7, -1e-5, 0.3]).ravel()
    report = lw.check(rough, xs)
    assert report.derivatives and report.undecided
    assert "agrees with Python" not in str(report)


def test_a_refused_search_is_not_said_to_agree():
    report = lw.check(bisect, XS[:3])
    assert "as_root" in report.underived and "agrees" not in str(report)
    assert lw.check(lambda a: lw.as_root(lambda x: x * x - a, bisect(a)), XS[:3]).derivatives == 3


def test_slopes_are_judged_across_branches_and_trips():
    def by_digits(a):
        found, digit = 0.0, 1.0
        while digit > 1e-13:
            if a >= 1:
                found, a = found + digit, a - 1
            a, digit = 2 * a, digit / 2
        return found

    def shortcut(x):
        for k in range(4 + (x == 77)):
            x = 1.0 if abs(x) < 1e-12 else x + (1 if k == 3 else -1)
        return x

    assert difference(by_digits, [1.3]).expected == pytest.approx(1, rel=1e-4)
    assert difference(shortcut, [0.5, 3.0]).example == 1


def test_the_boundary_of_a_test_is_not_judged():
    assert lw.check(lambda x: 1.0 if x == 0 else np.exp(x), [0.0]).undecided == 1


def test_a_slope_that_is_wrong_at_one_point():
    line = lw.custom_jvp(lambda x: 2 * x)
    line.defjvp(lambda xs, ts: (line(*xs), ts[0] * (2.0 if xs[0] != 1 else 0.0)))
    assert difference(line, [0.5, 1.0]).example == 1


def test_no_false_alarms_on_staircases_and_in_saturation():
    def fn(x):
        single = np.float64(np.sin(np.float32(x))) * x
        return np.log(1 + np.exp(x)), np.tanh(x), np.round(x, 4) + x, np.round(x, 9), single

    assert lw.check(fn, np.linspace(-41, 43, 25)).examples == 25


def test_rule_that_leaves_out_an_input():
    solve = lw.custom_jvp(lambda a, b: bisect(a + b))
    solve.defjvp(lambda xs, ts: (solve(*xs), ts[0] / (2 * solve(*xs))))
    assert "float input 1" in str(difference(solve, XS, XS))


def test_inputs_close_by_may_never_end():
    def countdown(x):
        total = 0.0
        while x != 0:
            total, x = total + x, x - 1
        return total

    report = lw.check(countdown, [0.0, 3.0])
    assert (report.examples, report.undecided) == (2, 2)


def test_function_without_a_derivative_says_so():
    report = lw.check(lw.custom_jvp(root), XS)
    assert report.examples == 12 and "defjvp" in str(report)


def test_methods():
    class Spring:
        stiffness = 3.0

        @lw.vmap
        @lw.grad
        def forces(self, x):
            return -self.stiffness * x * x / 2

    assert lw.check(Spring().forces, XS).derivatives == 12


def test_refusals_and_misuse_are_raised_as_they_are():
    with pytest.raises(lw.UnsupportedError, match="mask"):
        lw.check(root, np.ma.masked_less(XS, 1))
    with pytest.raises(ValueError, match=r"12 and 5"):
        lw.check(lambda x, y: x + y, XS, XS[:5])
    with pytest.raises(TypeError, match="function"):
        lw.check(None, XS)
