"""Python's numbers, NumPy's promotion, and complex numbers, at their edges."""

import itertools
import math
import operator

import numpy as np
import pytest

import loopwise as lw
from tests.frontend.cases import FLOATS, INTS, VECTORS, agrees, fails_alike
from tests.oracle import assert_same, assert_same_error

DTYPES = [np.dtype(code) for code in "? i1 u1 i2 u2 i4 u4 i8 u8 f4 f8 c8 c16".split()]
LARGEST = 2**63 - 1


def all_pairs(left, right):
    return map(np.array, zip(*itertools.product(left, right)))


def edge_values(dtype):
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        return np.array([info.min, info.max, 0, 1, 3, 64, info.max // 2 + 1], dtype)
    return np.array([-3, 0.5, 0, 1, 2, 64, 2.0**24]).astype(dtype)


@agrees(*all_pairs([-7, 7, 0, LARGEST, -LARGEST, 2**53 + 1], [-2, 3, -1, LARGEST, 2**53 + 3]))
def test_integer_division(a, b):
    a, b = int(a), int(b)
    return a // b, a % b, divmod(a, b), a / b


@agrees(*all_pairs([-7.5, 1, 0.0, -0.0, 1e300, np.inf, np.nan], [-2, 0.1, 1e-300, np.inf, -np.inf]))
def test_float_division(a, b):
    a, b = float(a), float(b)
    return a // b, a % b, math.copysign(1, a % b) if a % b == 0 else 0.0


@agrees(*all_pairs([2**53 + 1, LARGEST, -LARGEST - 1, 0], [2.0**53, 2.0**63, -(2.0**63), np.nan]))
def test_python_compares_integers_with_floats_exactly(n, x):
    i, f = int(n), float(x)
    return i == f, i < f, f <= i, i != f, n == x, i == x, n > f, f < 2**53 + 1


@agrees([0.5, 1.5, 2.5, -0.5, -2.5, 2.675, 0.285, 1e15 + 0.5, 25.0, 0.49999999999999994])
def test_rounding(x):
    f = float(x)
    return round(f), round(x), round(f, 2), round(x, 2), round(f, -1), int(f), round(int(f), -1)


@agrees(INTS)
def test_integer_powers_and_bits(n):
    n = int(n)
    powers = n**3, 2 ** abs(n), pow(n, 10**9, 2**61 - 1), pow(n, 3, -7), (-1) ** abs(n)
    return powers, n >> 70, n << 5, ~n, n.bit_length(), n.bit_count()


@agrees(INTS)
def test_python_booleans_are_integers(n):
    p, q = int(n) > 2, n > 2
    return p + p, q + q, -p, p & p, p + q, p * 1.5, sum([q, q]), p << 2, abs(p), [5, 6][p]


@agrees(*all_pairs([np.nan, 0.0, -0.0, 1.0], [np.nan, 0.0, -0.0]))
def test_min_and_max_keep_the_first_of_unordered_values(a, b):
    return min(a, b), max(a, b), np.signbit(min(a, b)), np.signbit(max([a, b]))


@agrees(np.array([[1e16, 1, -1e16, 1], [0.1, 0.2, 0.3, 0.4]]))
def test_fsum_is_exact(v):
    return math.fsum(v)


@agrees(INTS)
def test_large_constants_in_a_result_that_fits(n):
    return int(n) % 2**64 < 5 if n >= 0 else False, float(n) / 2**64, int(n) < 10**30


@pytest.mark.parametrize(
    "fn",
    [
        lambda n: 1 // int(n),
        lambda n: 1 % int(n),
        lambda n: 1 / int(n),
        lambda n: 1 / float(n),
        lambda n: 1 // float(n),
        lambda n: 1 % float(n),
        lambda n: divmod(1.0, float(n)),
        lambda n: 1 / complex(n),
        lambda n: float(n) ** -1,
        lambda n: 1e30 ** float(n),
        lambda n: 1 << int(n),
        lambda n: n**n,
        lambda n: pow(2, 3, int(n)),
        lambda n: int(1 / n),
        lambda n: round(n / n),
        lambda n: math.sqrt(n),
        lambda n: math.exp(100 * n),
        lambda n: np.uint8(1) + int(n),
        lambda n: np.int8(int(n) * 20),
        lambda n: np.array([int(n)], np.uint8),
        lambda n: n.astype(np.int8) + 300,
        lambda n: (n > 0) - (n > 1),
        lambda n: float(n) & 1,
        lambda n: complex(n) < 1,
    ],
)
def test_arithmetic_errors(fn):
    assert_same_error(fn, INTS)


@pytest.mark.parametrize(
    "fn",
    [
        lambda n: n + LARGEST,
        lambda n: -LARGEST - 2 * n,
        lambda n: n * 2**62 * 2,
        lambda n: (3 * n) ** 40,
        lambda n: n << 63,
        lambda n: n << 200,
        lambda n: -(-LARGEST - n),
        lambda n: abs(-LARGEST - n),
        lambda n: (-LARGEST - n) // -1,
        lambda n: int(n * 1e19),
        lambda n: sum([n, LARGEST]),
    ],
)
def test_python_integers_never_wrap(fn):
    with pytest.raises(OverflowError) as failure:
        lw.pfor(fn, 2)
    assert failure.value.example == 1


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_promotion_of_pairs(dtype):
    def combine(a, *others):
        return [(a + b, a * b, a == b, np.where(a != 0, a, b), np.array([a, b])) for b in others]

    assert_same(combine, edge_values(dtype), *(np.roll(edge_values(d), 1) for d in DTYPES))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_python_numbers_are_weak(dtype):
    def combine(a, n):
        numbers = [True, 2, 0.5, 1j, int(n), float(n)]
        return [(a + b, b * a) for b in numbers], np.array([a, a]).sum(), a / 2, abs(a), a**2

    assert_same(combine, edge_values(dtype), np.arange(7))


@pytest.mark.parametrize("dtype", DTYPES[1:9], ids=str)
def test_numpy_integers_wrap_and_do_not_trap(dtype):
    ops = [operator.floordiv, operator.mod, operator.lshift, operator.rshift, operator.sub]
    divisors = [*edge_values(dtype), ~dtype.type(0)]

    def combine(a, b):
        return [op(a, b) for op in ops], -a, a < -1, a == 2**40, a < b.astype(np.int64)

    assert_same(combine, *all_pairs(edge_values(dtype), divisors))


@agrees(FLOATS.astype(np.float32), VECTORS.astype(np.float32))
def test_single_precision_stays_single(x, v):
    total = 0.1
    for y in v:
        total += y * 0.1 + x / 3
    v += np.float64(0.1)
    return total, v, x * 0.1 == 0.15, math.sqrt(abs(x)), float(x) * 0.1


@agrees(abs(INTS).astype(np.float32) + 1)
def test_python_float_keeps_its_precision_until_it_meets_a_single(x):
    step, k = 0.1, 0
    while k < x:
        step = step * 3.3 * x
        k += 1
    return float(step)


@agrees(FLOATS)
def test_assignment_casts_to_the_array(x):
    out = np.zeros(3, np.int16)
    out[0] = x
    out[1] += x * 3
    out[2:] = np.array([x])
    flags = np.zeros(1, bool)
    flags[0] = x
    return out, flags


@fails_alike(FLOATS)
def test_in_place_operator_does_not_cast_down(x):
    out = np.zeros(3, int)
    out += x
    return out


@fails_alike([1.0, np.nan])
def test_nan_cannot_be_stored_in_an_integer_array(x):
    out = np.zeros(3, int)
    out[0] = x
    return out


@agrees(FLOATS, FLOATS[::-1], rtol=1e-14)
def test_complex_arithmetic(x, y):
    z, w = complex(x, y), x + 1j * y
    return z * z, 1 / z, z**3, z**0.5, w**-2, abs(z), z.conjugate(), w.imag, z == x, np.sqrt(w)


@agrees(FLOATS / 8 + 0.5j)
def test_real_state_becomes_complex(c):
    z = 0
    for k in range(30):
        z = z * z + c
        if z.real**2 + z.imag**2 > 4:
            break
    return k, z


@agrees(VECTORS + 1j * VECTORS[::-1])
def test_real_and_imaginary_parts_are_views(v):
    real = v.real
    v.imag[::2] = real[1::2]
    real += 1
    v[0] = 3j
    return v, real, np.vdot(v, v)


@agrees(INTS)
def test_python_integer_that_does_not_fit_where_paths_join(n):
    best = 1000
    for k in range(n):
        best = np.uint8(k)
    return int(best)


@agrees(VECTORS)
def test_comparison_of_an_array_with_none(v):
    return v == None  # noqa: E711


@fails_alike(FLOATS)
def test_python_complex_over_a_numpy_float(x):
    return 1j / x


@agrees(VECTORS)
def test_sum_of_python_floats_rounds_as_this_python_does(v):
    return sum(float(x) * 0.1 for x in v), sum([0.1 * x for x in v])


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, np.int32, np.uint32])
def test_integer_division_at_every_magnitude(dtype):
    rng, limits = np.random.default_rng(7), np.iinfo(dtype)
    a, b = rng.integers(limits.min, limits.max, (2, 200_000), dtype, endpoint=True)
    a, b = (x >> rng.integers(0, limits.bits, len(x)).astype(dtype) for x in (a, b))
    edges = np.array([limits.min, limits.min + 1, limits.max - 1, limits.max, 0, 1, 2, 3], dtype)
    with np.errstate(all="ignore"):
        a = np.concatenate([a, a // b * b, a // b * b - 1, np.repeat(edges, len(edges))])
        b = np.concatenate([b, b, b, np.tile(edges, len(edges))])
        expected = a // b, a % b, a // 7
    for got, wanted in zip(lw.vmap(lambda x, y: (x // y, x % y, x // 7))(a, b), expected):
        np.testing.assert_array_equal(got, wanted, strict=True)
