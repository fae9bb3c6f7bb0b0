import concurrent.futures
import dataclasses
import itertools
import math
import pickle
import zlib

import numpy as np
import pytest
import scipy.special

import loopwise as lw
from tests.oracle import OPTIONS, assert_refused, assert_same, assert_same_error

pytestmark = pytest.mark.usefixtures("two_ways", "quick_code")

XS = np.array([0.5, 2.0, -1.0, 3.0, -4.0])
ROWS = np.arange(10.0).reshape(5, 2) - 3

checksum = lw.callback(lambda x: zlib.crc32(repr(x).encode()), int)
log = lw.callback(math.log, 0.0)
opaque_sine = lw.callback(np.sin, np.float64)


@pytest.mark.parametrize("options", OPTIONS)
def test_calls_are_those_of_the_plain_loop(options):
    calls = []
    note = lw.callback(lambda *given: calls.append(given) or len(calls), 0)

    def function(x):
        total = note("start")
        while x > 1:
            x /= 2
            total += note(x, type(x), note(1))
        return total

    expected, plain_calls = [function(x) for x in XS], calls[:]
    calls.clear()
    assert lw.vmap(function, **options)(XS).tolist() == expected
    assert calls == plain_calls


def test_arguments_and_results_of_every_kind():
    def describe(row, *, scale, label):
        return {
            "size": len(row),
            "parts": (np.float32(scale) * np.ones(2, "f"), None, 1j * len(label)),
        }

    like = {"parts": (np.zeros(2, "f"), None, complex), "size": int}
    described, total = lw.callback(describe, like), lw.callback(np.sum, np.float64)

    def function(row):
        found = described(row[row > 0], scale=float(row[0]), label=f"{row[1]}")
        return found, checksum((row, [row[0] > 0])), total(np.full(5000, row[0]))

    assert_same(function, ROWS)


def test_containers_that_grow():
    def function(x):
        halves, counts = [], {}
        while abs(x) > 0.3:
            x /= 2
            halves.append(float(x))
            counts[int(x)] = len(halves)
        return checksum((halves, counts, np.array(halves)))

    assert_same(function, XS)


@dataclasses.dataclass
class Meter:
    reading: float = 0.0

    def add(self, x):
        self.reading += x
        return self.reading


def test_callbacks_made_inside_the_function():
    seen, meter = [], Meter()

    def function(x):
        def shifted(y, by=2 * x):
            seen.append(y)
            return scipy.special.airy(x + y + by)[0]

        first = lw.callback(scipy.special.zeta, x)(x * x + 1.5)
        second = lw.callback(shifted, x)(1.0), lw.callback(lambda: 1 + x, x)()
        return first, second, lw.callback(lambda: [lambda: 2][0]() * x, x)()

    assert_same(function, XS)
    assert seen == [1.0] * 3 * len(XS)
    totals = lw.vmap(lambda x: lw.callback(meter.add, x)(x))(XS)
    assert totals.tolist() == XS.cumsum().tolist() and meter.reading == XS.sum()


def test_another_function_with_the_same_code_is_seen():
    def adding(k):
        return lambda x: x + k

    for k in 1, 2:
        add = adding(k)
        outside = lw.callback(add, 0.0)
        found = lw.vmap(lambda x: (outside(x), lw.callback(add, 0.0)(x)))([0.0])
        assert np.ravel(found).tolist() == [k, k]


def test_outside_compiled_code_it_is_the_function():
    assert log(8, 2) == 3 and log.__name__ == "log"
    assert pickle.loads(pickle.dumps(log))(1) == 0


@pytest.mark.parametrize(
    ("answer", "like", "error", "match"),
    [
        (1.5, 0, TypeError, "gave float64, where like has int64"),
        (np.float32(1), 0.0, TypeError, "gave float32"),
        (2**53 + 1, 0.0, TypeError, "gave int64"),
        (None, 0.0, TypeError, "gave NoneType"),
        (np.zeros(3), np.zeros(2), ValueError, r"gave shape \(3,\)"),
        ((1, 2, 3), (0, 0), TypeError, "not nested as like is"),
        (1, None, TypeError, "where like has None"),
    ],
)
def test_results_are_checked(answer, like, error, match):
    wrong = lw.callback(lambda x: answer if x < 0 else like, like)
    with pytest.raises(error, match=match) as raised:
        lw.vmap(wrong, backend="numpy")(XS)
    assert raised.value.example == 2


def test_a_narrower_number_of_pythons_will_do():
    assert lw.vmap(lw.callback(lambda x: max(0, x), 0.0))(XS).tolist() == [0.5, 2, 0, 3, 0]


def test_like_must_be_numeric():
    with pytest.raises(TypeError, match="like must hold"):
        lw.callback(abs, "a")


def test_an_exception_fails_its_example():
    assert_same_error(lambda x: log(x), XS)
    for options in OPTIONS:
        values, ok = lw.vmap(log, errors="mask", **options)(XS)
        assert ok.tolist() == (XS > 0).tolist() and values[3] == math.log(3)


def test_an_exception_is_caught_by_its_class():
    def guarded(x):
        try:
            try:
                return log(x, float(x > 1) + 1)
            except ZeroDivisionError:
                return 7.0
        except (KeyError, ValueError):
            return -1.0

    assert_same(guarded, XS)


@pytest.mark.parametrize("errors", ["raise", "mask"])
def test_a_handler_that_looks_at_the_exception_is_refused_if_it_is_needed(errors):
    def guarded(x):
        try:
            return log(x)
        except ValueError as error:
            return float(len(error.args))

    mapped = lw.vmap(guarded, errors=errors)
    assert np.ravel(mapped(np.ones(1)))[0] == 0
    with pytest.raises(lw.UnsupportedError, match="raised ValueError") as refusal:
        mapped(XS)
    assert refusal.value.example == 2


def test_a_write_to_an_argument_is_not_lost_in_silence():
    def by_closure(row):
        lw.callback(lambda: row.fill(7), None)()
        return row

    clear = lw.callback(lambda items: items.clear(), None)
    assert_refused(by_closure, ROWS, match="changes what it is given")
    assert_refused(lambda x: clear([x]), XS, match="changes what it is given")


def test_refusals_offer_it():
    assert_refused(lambda x: zlib.crc32(x), XS, match=r"lw\.callback")


def test_it_cannot_run_elsewhere():
    with pytest.raises(lw.UnsupportedError, match=r"`log` needs .* on the GPU"):
        lw.vmap(log, backend="cuda")(XS)
    refused = pytest.raises(lw.UnsupportedError, match="on an executor")
    with concurrent.futures.ThreadPoolExecutor(1) as pool, refused:
        lw.vmap(log, executor=pool)(XS)


# Derivatives


@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_a_derivative_that_needs_it_is_refused(backend):
    for derivative in lw.grad, lambda f: lambda x: lw.jvp(f, (x,), (1.0,)):
        with pytest.raises(lw.UnsupportedError, match="callback `sin` has no derivative"):
            lw.vmap(derivative(lambda x: x * opaque_sine(x)), backend=backend)(XS)


def test_a_derivative_that_does_not_need_it():
    def function(x):
        return x * opaque_sine(lw.stop_gradient(x)) if opaque_sine(x) > 0 else 2 * x

    slopes = lw.vmap(lw.grad(function))(XS)
    assert slopes.tolist() == np.where(np.sin(XS) > 0, np.sin(XS), 2).tolist()


def test_a_custom_rule_serves_every_order():
    sine = lw.custom_jvp(opaque_sine)
    sine.defjvp(lambda xs, ts: (sine(*xs), ts[0] * sine(xs[0] + np.pi / 2)))
    assert np.allclose(lw.vmap(lw.grad(lw.grad(sine)))(XS), -np.sin(XS))
    assert np.allclose(lw.grad(lambda xs: lw.vmap(sine)(xs).sum())(XS), np.cos(XS))


def counter():
    counts = itertools.count(1)
    return lw.callback(lambda *_: float(next(counts)), 0.0), counts


@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_running_again_sees_the_first_answers(backend):
    def check(derivative, expected):
        nonlocal tick
        tick, counts = counter()
        assert np.array_equal(derivative(np.ones(3)), expected) and next(counts) == 4

    def product(x):
        total = x[0]
        for k in range(int(x.sum())):
            total *= tick(k)
        return total

    tick = None
    each = lw.vmap(lambda x: x * tick())
    check(lw.grad(lambda x: each(x).sum(), backend=backend), [1, 2, 3])
    check(lw.grad(product, checkpoints=2, backend=backend), [6, 0, 0])
    for mode in "forward", "reverse":
        check(lw.jacobian(each, mode=mode, backend=backend), np.diag([1, 2, 3]))
    check(lambda x: lw.vjp(each, x)[1](x)[0], [1, 2, 3])


def test_answers_that_cannot_be_told_apart_are_refused():
    tick, _ = counter()
    with pytest.raises(lw.UnsupportedError, match="answered the first time"):
        lw.jacobian(lambda x: x * tick() * tick())(np.ones(2))
