import math

import numpy as np
import pytest

import loopwise as lw
from tests.oracle import assert_same

RNG = np.random.default_rng(8)
A = np.concatenate([[0, 1, -1, 2**62, -(2**63), 2**63 - 1], RNG.integers(-(2**63), 2**63, 40)])
B = RNG.permutation(A) >> RNG.integers(0, 50, len(A))
M = np.abs(RNG.integers(1, 2**63, len(A)) >> RNG.integers(0, 62, len(A))) + 1
MASK = 2**64 - 1


def splitmix(a, b, m):
    state, total = a & MASK, 0
    for _ in range(200):
        state = (state + 0x9E3779B97F4A7C15) & MASK
        z = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9 & MASK
        z = (z ^ (z >> 27)) * 0x94D049BB133111EB % 2**64
        total += ((z ^ (z >> 31)) >> 11) / 2**53
    return total, state % m, state >= 2**63, state / 2**64, np.uint64(state)


def fnv(a, b, m):
    code = 14695981039346656037
    for k in range(m % 300):
        code ^= (a + k) % 256 if a < 2**62 else 0
        code *= 1099511628211
        code &= 0xFFFFFFFFFFFFFFFF
    return code % 1000003, code >> 1


def xorshift(a, b, m):
    x = a & 0xFFFFFFFF
    x ^= x << 45
    return x & 0xFFFFFFFFFFFF, (a << m % 100) % 1000000007


def remainders(a, b, m):
    product = a * b
    return product % m, product % -m, (a * a - b * m * 3 + 2**70) % m, a ** (m % 50) % m


def quotients(a, b, m):
    small = a >> 1
    return small * (b % m) // m, a * b >> 64, a * b // (m * 2**60 + 2**70)


def floats(a, b, m):
    return float(a * b), a * b / m, a * b / (m * m), 0.5 * (a * a * a), math.sqrt(a * a)


def comparisons(a, b, m):
    return a * a > m, a * b == b * a, a * m + 1 > m * a, a * b < 1e30, -(a * b) <= 2**80


def cancels(a, b, m):
    a, b = a >> 2, b >> 2
    return a * (b + 1) - a * b


def factorials(a, b, m):
    n, k = m % 30, m % 7
    ways = math.factorial(n + k) // (math.factorial(n) * math.factorial(k))
    return ways, 3.5**n / math.factorial(n), math.factorial(n) % m, 7**n / math.factorial(n + 99)


def modular_power(a, b, m):
    result, base = 1, a % m
    for _ in range(abs(b) % 500):
        result = result * base % m
    return result, pow(a, abs(b >> 1), m)


def from_unsigned(a, b, m):
    return int(np.int64(a).astype(np.uint64)) % m


@pytest.mark.parametrize(
    "fn",
    [
        *(splitmix, fnv, xorshift, remainders, quotients, floats, comparisons, cancels),
        *(factorials, modular_power, from_unsigned),
    ],
)
def test_gives_pythons_result(fn):
    assert_same(lambda a, b, m: fn(int(a), int(b), int(m)), A, B, M)


def kept_by_a_loop(n):
    product = 1
    for k in range(1, n):
        product *= k
    return product % 7


def caught(n):
    try:
        return int(n) ** 40
    except OverflowError:
        return 0


@pytest.mark.parametrize("fn", [kept_by_a_loop, caught, lambda n: (int(n) << 70) ^ 1])
def test_one_that_must_be_kept_fails_and_cannot_be_caught(fn):
    with pytest.raises(OverflowError, match="64 bits") as raised:
        lw.vmap(fn)(np.array([0, 30]))
    assert raised.value.example == 1


def test_binomials_may_be_wide():
    def fn(n, k):
        n, k = int(n), int(k)
        ways = math.comb(n, k)
        return ways / 2**n, ways * 0.5, ways & 0xFFFFFFFF, ways > 2**70, math.perm(n, k % 40) / 3

    ns = np.array([0, 5, 5, 66, 67, 68, 200, 1000, 1000])
    assert_same(fn, ns, np.array([0, 2, 7, 33, 33, 34, 77, 500, 999]))


def test_a_masked_state_that_starts_as_a_plain_int():
    def scramble(state, count):
        for _ in range(count):
            state = (state * 6364136223846793005 + 1442695040888963407) & MASK
        return state >> 32

    states, counts = [1, -5, 2**62, 7], [0, 1, 9, 40]
    assert lw.vmap(scramble)(states, counts).tolist() == [*map(scramble, states, counts)]
