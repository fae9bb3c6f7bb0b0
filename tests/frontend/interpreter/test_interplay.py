"""Where exceptions, generators, caches and captured objects meet."""

import dataclasses
import functools
import math

import numpy as np
import pytest

import loopwise as lw
from tests.oracle import assert_refused

pytestmark = pytest.mark.usefixtures("quick_code")

XS = np.array([0.3, -1.2, 2.7, 0.0, 5.5, 1.0, -3.4])


def map_after_an_error(x):
    it = map(math.log, [x, x + 1, x + 2, x + 4])
    s = 0.0
    while True:
        try:
            s += next(it)
        except ValueError:
            s += 100
        except StopIteration:
            break
    return s


def generator_after_an_error(x):
    it = (math.log(x + i) for i in range(4))
    s = 0.0
    for k in range(3):
        try:
            s += next(it, 7.0)
        except ValueError:
            s += 100
    return s


class Probe:
    def __init__(self):
        self.a = 1.0

    def __str__(self):
        return f"Probe({self.a})"


def scratch_in_a_callback(x):
    ASKED.a = x * 10
    return ask(x)


def scratch_in_print(x):
    PRINTED.a = x
    print(PRINTED)
    return x


@functools.cache
def power(x, n):
    return 1.0 if n <= 0 else x * power(x, n - 1)


@functools.cache
def once(n):
    print("miss", n)
    return n


def cache_that_prints(n):
    return once(n)


@functools.cache
def doubled(k):
    return np.ones(2) if k < 1 else doubled(k - 1) * 2


def cached_array_written(n):
    a = doubled(n)
    a[0] += 1
    return a[0]


class Lenient:
    def __init__(self, x):
        self.x = x

    @property
    def p(self):
        if self.x > 1:
            raise AttributeError("p")
        return 1.0

    def __getattr__(self, k):
        return 42.0


def property_that_raises(x):
    return Lenient(x).p


def map_that_stops(x):
    return len(list(map(next, [iter(range(int(abs(x)))), iter(range(5))])))


def held_generator(x):
    st = [0]

    def g():
        try:
            yield from range(10)
        finally:
            st[0] += 1

    it = g()
    for v in it:
        if v > x:
            break
    return st[0]


def numbered_error(x):
    try:
        if x > 1:
            raise OSError(2, "no")
    except FileNotFoundError:
        return 2
    except OSError:
        return 7
    return 0


def rebound_class(x):
    c = KeyError

    def h():
        nonlocal c
        c = ValueError
        return math.log(x)

    try:
        return h()
    except c:
        return 1.0


class Finalized:
    def __init__(self, log):
        self.log = log

    def __del__(self):
        self.log[0] += 1


def finalizer(x):
    log = [0]
    Finalized(log)
    return log[0]


def legendre(x):

    @functools.cache
    def leg(n):
        return (
            1.0
            if n == 0
            else x
            if n == 1
            else ((2 * n - 1) * x * leg(n - 1) - (n - 1) * leg(n - 2)) / n
        )

    return leg(int(abs(x)) + 3)


def quad(f, a, b):
    m = (a + b) / 2
    if abs(f(a) + f(b) - 2 * f(m)) * (b - a) < 0.0001:
        return f(m) * (b - a)
    return quad(f, a, m) + quad(f, m, b)


def double_integral(x):
    return quad(lambda u: quad(lambda v: math.sin(x * u * v), 0.0, 1.0), 0.0, 1.0)


ASKED, PRINTED = Probe(), Probe()
ask = lw.callback(lambda x: ASKED.a + x, like=0.0)


@dataclasses.dataclass
class Scaler:
    k: float
    tmp: float = 0.0

    def run(self, x):
        self.tmp = x * self.k
        return self.tmp + 1


SCALER = Scaler(2.0)


def scratch_of_a_dataclass(x):
    return SCALER.run(x)


class Doubler:
    def __init__(self, x):
        self.x = x

    @functools.cache
    def m(self, n):
        return self.x if n < 1 else 2 * self.m(n - 1)


def cached_method(x):
    return Doubler(x).m(3)


@pytest.mark.parametrize(
    "fn",
    [
        property_that_raises,
        map_that_stops,
        numbered_error,
        rebound_class,
        legendre,
        double_integral,
        scratch_of_a_dataclass,
        cached_method,
    ],
)
def test_gives_the_plain_result(fn):
    assert np.allclose(lw.vmap(fn)(XS), [fn(x) for x in XS], rtol=1e-13)


@pytest.mark.parametrize(
    ("fn", "cause"),
    [
        (map_after_an_error, "exception has passed"),
        (generator_after_an_error, "exception has passed"),
        (scratch_in_a_callback, "callback"),
        (scratch_in_print, "printed"),
        (held_generator, "finally"),
        (finalizer, "__del__"),
        (cache_that_prints, "cached"),
        (cached_array_written, "cached result"),
    ],
)
def test_what_would_differ_is_refused(fn, cause):
    assert_refused(fn, XS, match=cause)


def test_a_memo_does_not_lend_one_call_the_slope_of_another():
    def fn(x, y):
        return power(x, int(x) + 2) + 5 * power(y, int(y) + 2)

    assert lw.grad(fn, (0, 1))(1.0, 1.0) == (3, 15)


def test_a_local_cache_has_slopes():
    assert np.isclose(lw.grad(legendre)(0.5), (15 * 0.5**2 - 3) / 2)


def test_a_wide_result_that_is_not_taken_does_not_fail():
    def signed(a):
        h = a * a & (2**64 - 1)
        return h - 2**64 if h >= 2**63 else h

    assert [lw.jit(signed)(a) for a in (3, 2**32 - 1)] == [9, signed(2**32 - 1)]


def test_the_root_of_a_wide_integer_is_not_estimated():
    with pytest.raises(OverflowError):
        lw.jit(lambda a: math.isqrt(a * a + 5 * a))(10**18 + 9)
