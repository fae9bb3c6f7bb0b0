"""Against Numba itself: the plain loop calls the decorated functions."""

import math

import numpy as np
import pytest

import loopwise as lw
from tests.frontend.cases import FLOATS, INTS, MATRICES, VECTORS, agrees
from tests.oracle import assert_refused, assert_same, assert_same_error

numba = pytest.importorskip("numba")
njit, prange = numba.njit, numba.prange


@njit
def scramble(seed, rounds=3):
    for _ in range(rounds):
        seed = seed * 6364136223846793005 + 1442695040888963407
        seed ^= seed >> 29
    return seed, seed**3, 2**-seed if 0 < seed < 9 else 1


@agrees(INTS)
def test_integers_wrap_inside_and_are_pythons_outside(k):
    found = scramble(int(k)), scramble(k % 3 + 1, rounds=0)
    return found, type(found[0][0]) is int


@njit
def narrow(byte, single, row, pixels):
    pixels[0] += 200
    pixels[1] = byte * 7
    scalars = byte + byte, -byte >> 60, single * 0.1, single * byte, single**2, single == 0.1
    return scalars, row * 0.1, row * 3, pixels, pixels / byte, np.sqrt(pixels), max(single, 1)


@agrees(INTS.astype(np.uint8) | 129, np.full(len(INTS), 0.1, "f"), VECTORS.astype("f"), rtol=1e-7)
def test_narrow_types(byte, single, row):
    return narrow(byte, single, row, np.full(2, byte))


@numba.extending.register_jitable
def quiet(x):
    return math.log(x), math.sqrt(x), math.exp(200 * x), math.gamma(x), x**0.5


@njit
def unified(x):
    y = 0 if x < 0 else x
    return quiet(x), (y + 2) ** -1, round(x / 7, 2), int(x), divmod(x, 2)


@agrees(FLOATS, rtol=1e-14)
def test_math_raises_nothing_and_variables_have_one_type(x):
    return unified(x)


def divide(a, b):
    return a // b, a % b, a / b


@pytest.mark.parametrize("numbers", [INTS, FLOATS])
def test_error_models(numbers):
    strict, lenient = njit(divide), njit(divide, error_model="numpy")
    assert_same_error(lambda x: strict(7, x), numbers)
    assert_same(lambda x: lenient(7, x), numbers)


def test_signatures_cast():
    @njit(["float32(int32, float64[:])", "int64(int32, int64[:])"])
    def scaled(k, row):
        return k * row[0] / 3

    assert_same(lambda x, row: (scaled(x, row), scaled(x, row.astype(int))), FLOATS, VECTORS)
    assert_refused(lambda m: scaled(1, m), MATRICES, match="signatures")


@njit
def collected(x):
    halves, whole = numba.typed.List(), numba.typed.List.empty_list(numba.int8)
    while x > 1:
        x /= 2
        halves.append(x)
        whole.append(numba.int32(90 * x))
    return len(halves), whole[-1] if len(whole) else 0, np.zeros(2, numba.int8)


@pytest.mark.filterwarnings("ignore:unsafe cast")
def test_types_and_typed_lists():
    assert_same(collected, FLOATS)


def test_derivatives():
    @njit
    def power(x, n):
        y = 1
        for _ in prange(n):
            y *= x
        return y

    assert lw.vmap(lw.grad(power))([2.0, 3.0], [3, 2]).tolist() == [12, 6]


def test_vectorize():
    @numba.vectorize(["float32(float32, float32)", "float64(float64, float64)"])
    def ratio(a, b):
        return a / b if a > 0 else 0

    lazy = numba.vectorize(lambda k: k // 2 + 0.5)

    def function(m, x):
        return ratio(m, m[0]), ratio(m.astype("f"), 2.0), ratio(x, 3), lazy(m.astype(int))

    assert_same(function, MATRICES, FLOATS)


def test_guvectorize():
    @numba.guvectorize(["void(f8[:], f8, f8[:], i8[:])"], "(n),()->(n),()")
    def above(row, limit, excess, count):
        count[0] = 0
        for k, x in enumerate(row):
            excess[k] = max(x - limit, 0)
            count[0] += x > limit

    assert_same(lambda m: (above(m, m[:, 0]), above(m[0], 1)), MATRICES)
    assert_same_error(lambda m: above(m[0, 0], 1), MATRICES)


def test_what_cannot_be_matched_is_refused():
    def stub(x):
        return x

    numba.extending.overload(stub)(lambda x: lambda x: 2 * x)
    overloaded, spread = njit(lambda x: stub(x)), njit(lambda row: np.var(row))
    assert_refused(overloaded, FLOATS, match="`stub`, which is under neither")
    assert_refused(spread, VECTORS.astype("f"), match="`var` of float32")
    assert_refused(njit(stub, locals={"x": numba.float32}), FLOATS, match="`locals`")


# prange. Numba is slow to compile these, and without narrow types they mean what they do in Python.


@njit(parallel=True)
def own_rows(a):
    out, sums, total, count = np.zeros_like(a), np.ones(len(a)), 0.5, 0
    for i in prange(1, len(a) - 1):
        if a[i, 0] < -2:
            continue
        for j in range(a.shape[1]):
            step = a[i + 1, j] - a[i - 1, j]
            out[i, j] = step
            sums[i] += out[i][j]
            total += step * step
        count += 1
    return out, sums, total, count


@njit(parallel=True)
def through_a_view(a):
    out = np.empty_like(a)
    for i in numba.prange(len(a)):
        row = out[i]
        row[:] = a[i] * 2
    return out


@njit(parallel=True)
def reads_a_neighbour(a):
    out = a.copy()
    for i in prange(1, len(a)):
        out[i] += out[i - 1]
    return out


@njit(parallel=True)
def reads_an_alias(a):
    out = a.copy()
    flipped = out[::-1]
    for i in prange(len(a)):
        out[i] = flipped[i]
    return out


@njit(parallel=True)
def writes_anywhere(a):
    out = np.zeros(3)
    for i in prange(len(a)):
        out[i % 3] += a[i, 0]
    return out


@njit(parallel=True)
def carries_a_variable(a):
    out, last = np.zeros(len(a)), 0.0
    for i in prange(len(a)):
        out[i] = last
        last += a[i, 0]
    return out


@njit(parallel=True)
def is_longer_than_its_array(a):
    out = np.zeros(3)
    for i in prange(7):
        if i < 3:
            out[i] = a[i, 0]
    return out


@pytest.mark.parametrize(
    ("function", "is_parallel"),
    [
        (own_rows, True),
        (through_a_view, True),
        (reads_a_neighbour, False),
        (reads_an_alias, False),
        (writes_anywhere, False),
        (carries_a_variable, False),
        (is_longer_than_its_array, False),
    ],
)
def test_prange_is_parallel_only_where_that_is_safe(function, is_parallel):
    compiled = lw.jit(function)
    assert ("pfor" in lw.explain(compiled, VECTORS).ir) == is_parallel
    np.testing.assert_equal(compiled(VECTORS), function.py_func(VECTORS))


def test_prange_under_other_transformations():
    mapped = lw.vmap(own_rows)(MATRICES)[2]
    assert mapped.tolist() == [own_rows.py_func(m)[2] for m in MATRICES]
    slopes = [lw.grad(lambda a: f(a)[2])(VECTORS) for f in (own_rows, own_rows.py_func)]
    np.testing.assert_equal(*slopes)


def test_prange_writes_an_argument_in_place():
    @njit(parallel=True)
    def invert(a, out):
        for i in prange(len(a)):
            out[i] = 1 / a[i]

    out = np.zeros(2)
    lw.jit(invert, inplace=("out",))(np.array([4.0, 0.0]), out)
    assert out.tolist() == [0.25, math.inf]
