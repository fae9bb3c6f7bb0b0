"""Misuse of the `grad` family, and failures of the function that is differentiated."""

import numpy as np
import pytest

import loopwise as lw
from tests.transforms.differentiate.differences import MODES, assert_near, reverse_grad, uniform

X = np.array([0.5, -1.0, 2.0])


def square(x):
    return np.sum(x * x)


@pytest.mark.parametrize("x", [3, True, np.int32(3), np.arange(3), X > 0, [1, 2], {"n": 1}, "text"])
def test_argument_that_is_not_a_float(x):
    with pytest.raises(TypeError, match="with respect to floats"):
        lw.grad(lambda x: 1.0)(x)


@pytest.mark.parametrize(
    "call",
    [
        lambda: lw.value_and_grad(square)(3),
        lambda: lw.jacobian(square)(3),
        lambda: lw.hessian(square)(3),
        lambda: lw.jvp(square, (3,), (1,)),
        lambda: lw.vjp(square, 3),
        lambda: lw.vmap(lw.grad(square))(np.arange(3)),
        lambda: lw.pfor(lw.grad(square), 3),
    ],
)
def test_integer_argument_of_the_others(call):
    with pytest.raises(TypeError, match=r"with respect to floats, not .*int"):
        call()


@pytest.mark.parametrize(
    "fn", [lambda x: x, lambda x: x[:1], lambda x: (x[0], x[1]), lambda x: [x[0]], lambda x: None]
)
def test_result_that_is_not_a_scalar(fn):
    with pytest.raises(TypeError, match="scalar result"):
        lw.grad(fn)(X)


@pytest.mark.parametrize("fn", [lambda x: int(x), lambda x: x > 0, lambda x: 1])
def test_result_that_is_not_a_float(fn):
    with pytest.raises(TypeError, match="must return floats"):
        lw.grad(fn)(1.5)


@pytest.mark.parametrize(("fn", "x"), [(lambda x: x * 1j, 1.0), (abs, 1j)])
def test_complex_argument_or_result(fn, x):
    with pytest.raises(TypeError, match="complex"):
        lw.grad(fn)(x)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"argnums": 1}, TypeError, "argument 1.* 1 positional"),
        ({"argnums": "x"}, TypeError, "argnums must be"),
        ({"argnums": (0, -1)}, ValueError, "twice"),
        ({"has_aux": True}, TypeError, "pair"),
        ({"checkpoints": 0}, ValueError, "at least 1"),
        ({"checkpoints": 2.5}, TypeError, "checkpoints must be"),
        ({"checkpoint": 2}, TypeError, "checkpoint"),
    ],
)
def test_bad_option(options, error, message):
    with pytest.raises(error, match=message):
        lw.grad(square, **options)(X)


def test_bad_mode():
    with pytest.raises(ValueError, match="'backward'"):
        lw.jacobian(square, mode="backward")


def test_not_a_function():
    with pytest.raises(TypeError, match=r"callable|function"):
        lw.grad(3.0)(1.0)


@pytest.mark.parametrize(
    ("primals", "tangents", "message"),
    [
        (X, X, "two tuples"),
        ((X,), (X, X), "1.*2"),
        ((X,), (X[:2],), r"\(2,\).*\(3,\)"),
        ((X,), (1.0,), r"\(\).*\(3,\)"),
        ((X,), (X * 1j,), "complex"),
        (({"a": X},), ({"b": X},), "'[ab]'"),
    ],
)
def test_tangents_that_do_not_match(primals, tangents, message):
    with pytest.raises((TypeError, ValueError), match=message):
        lw.jvp(lambda x: x, primals, tangents)


@pytest.mark.parametrize(("cotangent", "message"), [(X[:2], r"\(2,\).*\(3,\)"), ((X, X), "1.*2")])
def test_cotangents_that_do_not_match(cotangent, message):
    with pytest.raises(ValueError, match=message):
        lw.vjp(np.sin, X)[1](cotangent)


@pytest.mark.parametrize(
    ("cotangent", "message"),
    [(X * 1j, "complex, but its value is real"), (X.astype(str), "numbers")],
)
def test_cotangents_of_the_wrong_kind(cotangent, message):
    with pytest.raises(TypeError, match=message):
        lw.vjp(np.sin, X)[1](cotangent)


@pytest.mark.parametrize("mode", MODES)
def test_arithmetic_on_the_bits_of_a_float_has_no_derivative(mode):
    def double(x):
        return (x.view(np.int64) + (1 << 52)).view(np.float64)

    with pytest.raises(lw.UnsupportedError, match=r"derivative|view"):
        lw.jacobian(double, mode=mode)(X)


def shrink(x):
    trips = 0
    while abs(x) > 0.1:
        x, trips = x / 2, trips + 1
        if trips > 8:
            raise ValueError(f"too far after {trips} trips")
    return x


FORMS = {
    "vmap of grad": lw.vmap(lw.grad(shrink)),
    "vmap of reverse": lw.vmap(reverse_grad(shrink)),
    "vmap of checkpoints": lw.vmap(lw.grad(shrink, checkpoints=2)),
    "vmap of hessian": lw.vmap(lw.hessian(shrink)),
    "grad of vmap": lw.grad(lambda xs: np.sum(lw.vmap(shrink)(xs))),
    "grad of pfor": lw.grad(lambda xs: np.sum(lw.pfor(lambda i: shrink(xs[i]) ** 2, len(xs))) ** 2),
}


@pytest.mark.parametrize("form", FORMS)
def test_failure_names_the_lowest_example(form):
    xs = uniform(5000)
    xs[[1234, 1240, 4000]] = 1e6
    with pytest.raises(ValueError, match="too far after 9 trips") as failure:
        FORMS[form](xs)
    assert failure.value.example == 1234
    assert np.isfinite(FORMS[form](xs[:1234])).all()


@pytest.mark.parametrize("mode", MODES)
def test_failure_of_work_that_the_derivative_does_not_need(mode):
    def f(x, k):
        return x * 2 + X[k]

    with pytest.raises(IndexError, match="index 3 is out of bounds") as failure:
        lw.vmap(lw.jacobian(f, mode=mode))(uniform(5, 2), np.arange(5))
    assert failure.value.example == 3


def test_function_that_always_fails():
    def f(x):
        raise RuntimeError("not written yet")

    with pytest.raises(RuntimeError, match="not written yet"):
        lw.grad(f)(X)


@pytest.mark.parametrize("gradient", [lw.grad, reverse_grad, lambda f: lw.grad(f, checkpoints=2)])
def test_masked_failures_leave_the_other_gradients(gradient):
    xs = uniform(50)
    xs[::7] = 1e6
    found, ok = lw.vmap(gradient(shrink), errors="mask")(xs)
    np.testing.assert_array_equal(ok, xs < 1e6)
    assert_near(found[ok], [shrink(x) / x for x in xs[ok]])


def test_masked_examples_add_nothing_to_a_shared_gradient():
    def total(scale, xs):
        found, ok = lw.vmap(lambda x: shrink(scale * x), errors="mask")(xs)
        return np.sum(np.where(ok, found, 0))

    xs = uniform(50)
    xs[::7] = np.inf
    assert_near(lw.grad(total)(1.0, xs), sum(shrink(x) for x in xs if x < np.inf))


def noisy(x):
    print("start")
    for trip in range(int(x[0])):
        print("trip", trip)
        x = x * 1.5
    return np.sum(x * x)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: lw.grad(noisy)(x[:2]),
        lw.grad(noisy),
        lw.grad(noisy, checkpoints=1),
        lw.jacobian(noisy, mode="forward"),
        lw.jacobian(noisy, mode="reverse"),
        lw.hessian(noisy),
        lambda x: lw.jvp(noisy, (x,), (x,)),
        lambda x: lw.vjp(noisy, x)[1](1.0),
        lambda x: lw.grad(lambda xs: np.sum(lw.vmap(noisy)(xs)) ** 2)(x[None]),
    ],
)
def test_print_runs_once(call, capfd):
    call(np.array([3.5, 1.0, 1.0]))
    assert capfd.readouterr().out == "start\ntrip 0\ntrip 1\ntrip 2\n"
