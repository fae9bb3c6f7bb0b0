"""Where Python's arithmetic depends on its version, the running one is matched to the last bit."""

import itertools
import math

import numpy as np
import pytest

import loopwise as lw
from tests.oracle import assert_same_error, plain_loop

pytestmark = pytest.mark.usefixtures("quick_code", "lanes_only")

PARTS = [0.0, -0.0, 1.5, -3.0, 1e300, math.inf, -math.inf, math.nan]


def grid(count):
    return [*np.array([*itertools.product(PARTS, repeat=count)]).T]


def assert_same_bits(fn, *args):
    """Zeros are told apart by their signs, but NaNs are not."""
    for got, wanted in zip(lw.vmap(fn)(*args), plain_loop(fn, *args), strict=True):
        assert got.dtype == wanted.dtype
        pairs = zip(zip(*args), map(repr, got.tolist()), map(repr, wanted.tolist()))
        assert [x for x in pairs if x[1] != x[2]][:3] == []


def test_a_real_and_a_complex_operand():
    def fn(a, b, x):
        z, x = complex(a, b), float(x)
        quotients = z / x if x else z, x / z if z else z
        return z + x, x + z, z - x, x - z, z * x, x * z, 2 * z, z - True, z * b, *quotients

    assert_same_bits(fn, *grid(3))


def test_two_complex_operands():
    def fn(a, b, c, d):
        z, w = complex(a, b), complex(c, d)
        return z + w, z - w, z * w, z / w if w else w

    assert_same_bits(fn, *grid(4))


def test_an_operand_that_is_real_in_some_examples():
    def fn(a, b, x):
        z, w = complex(a, b), float(x) if b > 0 else 2 if b < 0 else complex(x, a)
        return z * w, w - z

    assert_same_bits(fn, *grid(3))


def test_whole_powers():
    def power(a, b, n):
        try:
            return complex(a, b) ** int(n), 0
        except OverflowError:
            return 0j, 1
        except ZeroDivisionError:
            return 0j, 2

    assert_same_bits(power, *np.array([*itertools.product(PARTS, PARTS, range(-3, 4))]).T)


@pytest.mark.parametrize("kinds", ["complex complex", "float complex", "complex float"])
def test_any_powers(kinds):
    reals = [*PARTS, 1e308, 5e-324, 101.0]
    numbers = {"float": reals, "complex": [complex(a, b) for a in reals for b in reals]}
    pairs = [*itertools.product(*map(numbers.get, kinds.split()))]
    powers, failures = lw.vmap(lambda a, b: a**b, errors="collect")(*map(list, zip(*pairs)))
    for k, (a, b) in enumerate(pairs):
        try:
            wanted = a**b
        except ArithmeticError as error:
            assert repr(failures.get(k)) == repr(error), (a, b)
        else:
            assert k not in failures, (a, b)
            assert np.isnan([powers[k].real, powers[k].imag]).tolist() == [
                math.isnan(wanted.real),
                math.isnan(wanted.imag),
            ], (a, b)


@pytest.mark.filterwarnings("ignore:complex:DeprecationWarning")
def test_a_complex_number_from_complex_parts():
    def fn(a, b, c, d):
        z, w = complex(a, b), complex(c, d)
        return complex(z, w), complex(z, c), complex(float(a), w)

    assert_same_bits(fn, *grid(4))


def test_derivatives_of_the_operators():
    def fn(x):
        z = complex(x, 2 * x)
        return abs((z * z - float(x)) / (1.5 * z + 1) + 2 / z + z**3 / 4 + sum([z, 1.0, z]))

    slope = (fn(0.7 + 1e-6) - fn(0.7 - 1e-6)) / 2e-6
    assert lw.grad(fn)(0.7) == pytest.approx(slope, rel=1e-7)


def test_sums_keep_what_python_keeps():
    def fn(big, small):
        x, y, n = float(big), float(small), 2**60 + int(small > 0)
        z, w = complex(x, -x), complex(y, y)
        return (
            sum([x, y, -x]),
            sum([x, 1, -x]),
            sum([n, y, -(2.0**60)]),
            sum([x, y, -x, small]),
            sum([z, w, -z]),
            sum([x, y, -x, w]),
            sum([x, y, w, -x]),
            sum([z, y, 1, small, -z]),
            sum([z, w, -z, np.complex128(w)]),
            sum([y], complex(y, x)),
        )

    assert_same_bits(fn, *grid(2))


def test_sums_of_as_many_items_as_the_data_says():
    def fn(x, n):
        terms = (complex(x, 1 / x) ** k * (-1) ** k for k in range(n))
        return sum(terms), sum(float(x) / (k + 1) for k in range(n)), sum(x * k for k in range(n))

    assert_same_bits(fn, np.linspace(0.3, 3, 20), np.arange(1, 21))


@pytest.mark.parametrize("function", [math.log, math.log2, math.gamma, math.lgamma])
@pytest.mark.parametrize("kind", [int, float])
def test_the_wording_of_domain_errors(function, kind):
    assert_same_error(lambda x: function(kind(x)), [2, -3])
