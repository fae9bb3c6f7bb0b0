"""A number has, in each example, the type that Python gives it on that example's path."""

import enum
import itertools
import math
import operator

import numpy as np
import pytest

import loopwise as lw
from tests.frontend.cases import agrees
from tests.oracle import assert_same, assert_same_error

SIGNED = np.array([-2.5, 0.0, 3.0, -0.0, 7.25])
PIXELS = np.array([10, 200, 50, 255], np.uint8)
TIMES = 1_700_000_000_000_000_000 + np.array([[123, 1, 77], [50, 60, 51]])
WEIGHTS = np.array([0.5, -1.5, 2.5, 3.5])
TABLE = [0, 0.5, True, np.float32(0.1), 7] * 5

NUMBERS = [0, 3, -1.5, True, np.uint8(200), np.int32(7), np.int64(-2), np.float32(0.1), np.True_]
OPERATORS = "add sub mul truediv floordiv mod lt eq and_".split()


def outcome(fn, *args):
    try:
        with np.errstate(all="ignore"):
            return fn(*args)
    except Exception as error:
        return type(error)


@pytest.mark.parametrize("name", OPERATORS)
def test_every_pair_of_types(name):
    operate, numbers = getattr(operator, name), [*NUMBERS, np.float64(2.5)]

    def fn(i, j):
        result = operate(numbers[i], numbers[j])
        return (
            float(result),
            isinstance(result, np.generic),
            isinstance(result, float | np.floating),
        )

    compiled = lw.jit(fn, backend="numpy")
    for i, j in itertools.product(range(len(numbers)), repeat=2):
        np.testing.assert_equal(outcome(compiled, i, j), outcome(fn, i, j), f"{i}, {j}")


@agrees(PIXELS)
def test_python_int_does_not_wrap(p):
    return int(max(p, 50) - 60), int(min(p, 100) * 2)


@agrees(np.array([0, 0.5], np.float32), rtol=1e-6)
def test_python_float_is_not_rounded_to_a_single(x):
    return np.log(p if (p := x) > 0 else 1e-300), np.log(np.clip(x if x else 1e-300, None, 1))


@agrees(TIMES)
def test_running_minimum_from_infinity(times):
    best, where = math.inf, -1
    for k, time in enumerate(times):
        if time < best:
            best, where = time, k
    return where, WEIGHTS[int(best) % 4]


def test_mean_of_no_matches_divides_by_zero():
    def mean(values):
        total, count = 0.0, 0
        for value in values:
            if value > 3:
                total, count = total + value, count + 1
        return total / count

    assert_same_error(mean, np.array([[4.0, 5], [1, 1]]))


@agrees(SIGNED)
def test_type_is_seen(x):
    y, flag = max(x, 0), True if x > 5 else x > 0
    return isinstance(y, int), type(y) is np.float64, flag is True, int(flag + flag)


@agrees(SIGNED)
def test_sign_of_zero(x):
    return math.copysign(1, -max(0, x)), math.copysign(1, max(0, x) * -2)


@agrees(SIGNED)
def test_array_takes_the_dtype_of_its_path(x):
    filled, pair = np.full(2, x if x > 0 else 0), np.array([max(x, 0), max(x - 5, 1)])
    chosen = np.zeros(2) if x > 0 else np.zeros(2, int)
    filled[0] = pair[0] = chosen[0] = 0.5
    return filled, pair, chosen, np.cumsum(chosen) // 2


@agrees(np.arange(25))
def test_table_of_unlike_numbers(k):
    return TABLE[k] * 3, isinstance(TABLE[k], int), sum(isinstance(x, bool) for x in TABLE[:k])


@agrees(np.tile(SIGNED, (4, 1)), [0, 1, 2, 5])
def test_comprehension_of_unlike_numbers(v, n):
    total, array = sum([max(0, x) for x in v[:n]]), np.array([max(0, x) for x in v[:n]])
    return total, isinstance(total, int), array.dtype == np.int64


class State(enum.IntEnum):
    RUNNING, DONE = 0, 1


Month = enum.IntEnum("Month", [f"M{k}" for k in range(12)])
MONTHS = [*Month]


@agrees([1.0, 3.0, 40.0])
def test_enum_member_stays_itself(x):
    state, count, month = State.RUNNING, 0, Month.M0
    while state is not State.DONE:
        x, count, month = x / 2, count + 1, MONTHS[count % 12]
        if x < 1:
            state = State.DONE
    return count + state.value, int(month), month is Month.M1


@agrees(np.arange(6))
def test_power_is_a_float_only_for_a_negative_exponent(k):
    return isinstance(3 ** (int(k) % 4 - 2), int)


def test_result_has_the_promotion_of_its_paths():
    assert_same(lambda x: x if x > 0 else 0.1, np.array([1, -1], np.float32))


def test_integer_that_the_result_would_round_fails():
    with pytest.raises(OverflowError, match="exactly") as caught:
        lw.vmap(lambda n: n if n else 0.5)(np.array([0, 2**53, 2**53 + 1]))
    assert caught.value.example == 2


def test_flags_that_nothing_reads_cost_nothing():
    def total(v, start):
        for x in v:
            if x > 0:
                start += x * x
        return np.sqrt(start) + start * v + math.sqrt(abs(start))

    vs = np.ones((4, 500))
    starts = lambda v: total(v, 0), lambda v: total(v, np.float64(0))
    first, second = (lw.explain(lw.vmap(fn), vs).ir.count(" = ") for fn in starts)
    assert first == second


@agrees(SIGNED)
def test_array_without_axes_stays_an_array(x):
    first, second = np.array(x), np.array(2 * x)
    chosen, either = first if x > 0 else second, first if x > 5 else x
    chosen += 1
    return first, second, either, isinstance(either, np.ndarray)


@agrees(np.array([3, 2**64 - 1], np.uint64))
def test_negative_constant_beside_an_unsigned(n):
    return (n if n > 5 else -1) > 0, math.copysign(1, n if n > 5 else -0.0)


ROWS = np.array([[-1, -2, -0.5], [1.5, -2, 3], [0.25, 1, 2], [-1, 2.5, 0]])


def rectified(v):
    return np.array([max(x, 0) for x in v])


@agrees(ROWS)
def test_array_of_either_dtype_as_an_argument(v):
    a = rectified(v)
    np.add(a, 1, out=a)
    return lw.vmap(lambda x: x // 2)(a), lw.scan(lambda c, x: (c + x, c), 0.0, a)


@agrees(ROWS)
def test_many_are_joined_with_one_fork(v):
    rows = [rectified(v + k / 16) for k in range(16)]
    return np.stack(rows), np.array(rows), np.hstack([max(v[0] + k, 0) for k in range(16)])


@agrees(ROWS, [0, 1, 2, 3], rtol=1e-14)
def test_fork_that_gives_a_varying_length(v, n):
    longer = np.append(v[v > 0], max(v[0], 0))
    return longer.sum(), np.full(n, max(v[1], 0)).sum(), np.flatnonzero(rectified(v)).sum()


@agrees(ROWS)
def test_vectorize_takes_the_dtype_of_its_first_result(v):
    return np.vectorize(lambda x: max(x, 0))(v)


@agrees(SIGNED)
def test_absolute_value_of_an_unlike_constant(x):
    return abs(x if x > 0 else 3 + 4j), abs(x if x > 0 else np.int8(-128))


@agrees(PIXELS)
def test_enum_member_is_a_wide_integer_to_numpy(p):
    return p + Month.M5


@agrees(ROWS)
def test_nested_lists_take_one_fork(v):
    return np.array([[max(v[i % 3] - j / 8, 0) for j in range(8)] for i in range(8)])
