"""A helper that is traced once does at each call what it would do there in Python."""

import concurrent.futures
import dataclasses
import math
import re
import traceback

import numpy as np
import pytest

import loopwise as lw
from tests import oracle
from tests.backends.cuda.emulator import Emulator
from tests.calls import halvings, keep_calls, traced_callees
from tests.frontend.cases import FLOATS, INTS, VECTORS, agrees
from tests.graph.lowering.engines import Dataflow
from tests.oracle import assert_close, assert_refused, assert_same, assert_same_error


def shares(*args):
    """Test that some function is called twice, and that the values are the plain loop's."""

    def decorate(fn):
        def test():
            assert max(traced_callees(lw.vmap(fn), *args).values()) > 1
            assert_same(fn, *args)

        return test

    return decorate


@pytest.fixture(params=["inlined", "kept"])
def either_way(request, monkeypatch):
    if request.param == "kept":
        keep_calls(monkeypatch)


# What is traced once


def test_like_calls_have_one_function():
    def thrice(x):
        return halvings(x) + halvings(2 * x) + halvings(3 * x)

    assert [*traced_callees(thrice, np.float64(3)).values()] == [3]


def test_each_dtype_has_its_own():
    def mixed(x, y):
        return halvings(x) + halvings(y) + halvings(2 * x) + halvings(2 * y)

    assert [*traced_callees(mixed, np.float64(3), np.float32(3)).values()] == [2, 2]


def test_a_light_helper_is_not_worth_it():
    def square(x):
        return x * x

    assert not traced_callees(lambda x: square(x) + square(x + 1), np.float64(3))


def test_a_tree_of_calls_has_a_function_for_each_level():
    def tree(depth, x):
        return tree(depth - 1, x) + tree(depth - 1, x + 1) if depth else halvings(x)

    assert len(traced_callees(lambda x: tree(16, x), np.float64(3))) <= 18
    assert_same(lambda x: tree(3, x), FLOATS)


# Signatures


def first(a, x):
    halvings(x)
    return a


@agrees(FLOATS)
def test_equal_constants_of_unlike_types(x):
    ones = first(1, x), first(1.0, x), first(True, x), first(np.float32(1), x)
    return ones, math.copysign(1, first(0.0, x)), math.copysign(1, first(-0.0, x))


@shares(FLOATS)
def test_python_numbers_stay_weak(x):
    def scaled(a):
        return a * np.float32(2) + halvings(x)

    return scaled(x), scaled(float(x)), scaled(x + 1), scaled(float(x + 1))


@agrees(FLOATS)
def test_the_order_of_keys(x):
    def leading(table):
        return [*table.values()][0] + halvings(x)

    return leading({"a": x, "b": -x}), leading({"b": -x, "a": x})


@shares(FLOATS)
def test_a_test_that_only_one_caller_has_decided(x):
    def chosen(flag, y):
        return halvings(y) + (10 if flag else 20)

    large = x > 2
    inside = chosen(large, x) if large else chosen(large, -x)
    return inside, chosen(large, x)


@shares(VECTORS, INTS)
def test_run_time_lengths(v, n):
    def total(part):
        return part.sum() + halvings(len(part))

    return total(v[:n]), total(v[n:]), total(v[v > 0]), total(np.ones(abs(n)))


# Writes


def bump(target, source, x):
    for k in range(halvings(x)):
        target[k] += source[k + 1]
    return target


@shares(VECTORS, FLOATS)
def test_writes_to_arrays_that_may_be_one(v, x):
    w = v * 2
    bump(v, w, x)
    bump(v, v, x)
    bump(w, v, x)
    bump(w, w, x)
    return v, w


@shares(VECTORS, FLOATS)
def test_writes_through_overlapping_views(v, x):
    returned = bump(v[1:], v[:-1], x)
    bump(v[::-1], v[1:], x)
    bump(v[1:], v[:-1], x + 1)
    returned[0] = 5
    return v


@shares(VECTORS, FLOATS)
def test_writes_to_an_array_that_the_data_chose(v, x):
    w = v + 1
    chosen = v if x > 0 else w
    bump(chosen, v, x)
    bump(chosen, v, -x)
    bump(w, chosen, x)
    return v, w, chosen


@dataclasses.dataclass
class Tally:
    total: int
    history: list

    def add(self, x):
        self.total += halvings(x)
        self.history.append(self.total)
        return self


@shares(FLOATS)
def test_writes_to_attributes_and_lists(x):
    a, b = Tally(0, []), Tally(0, [])
    same = a.add(x).add(2 * x) is a
    b.add(x + 1)
    b.history = a.history
    b.add(x)
    return a, b, same


@shares(FLOATS)
def test_writes_to_a_nonlocal(x):
    total = halvings(x)

    def add(y):
        nonlocal total
        total += halvings(y)
        return total

    return add(x), add(2 * x), add(3 * x), total


@shares(abs(INTS), FLOATS)
def test_a_generator_moves_on(seed, x):
    def trials(rng):
        count = halvings(x)
        while rng.random() < 0.7:
            count += 1
        return count

    a, b = np.random.default_rng(seed), np.random.default_rng(seed + 1)
    return trials(a), trials(b), trials(a), b.random()


@agrees(FLOATS)
def test_an_iterator_moves_on(x):
    def take(items):
        return next(items) + halvings(x)

    items = iter([1.0, 2.0, x, 4.0])
    return take(items), take(items), take(items), next(items)


def test_a_write_to_a_captured_array_is_refused_at_its_call():
    captured = np.zeros(6)

    def careless(v, x):
        bump(v, v + 1, x)
        return bump(captured, v, x)

    refusal = assert_refused(careless, VECTORS, FLOATS, match="another wrote")
    assert "return bump(captured, v, x)" in str(refusal)


# Results


@shares(FLOATS)
def test_each_call_makes_new_arrays_and_lists(x):
    def make():
        return np.array([1.0, 2.0]), [halvings(x)]

    (a, p), (b, q) = make(), make()
    a[0] = x
    q.append(1)
    return a, b, p, q, a is b


@agrees(VECTORS, FLOATS)
def test_results_that_share_memory(v, x):
    def parts(a, y):
        b = a + halvings(y)
        return b, b[1:], a

    b, tail, a = parts(v, x)
    c, _, also_b = parts(b, x + 1)
    tail[0], a[0], also_b[2] = 9, 8, 7
    return v, b, c, tail


@shares(FLOATS)
def test_closures_keep_their_own_variables(x):
    def counter(y):
        count = halvings(y)

        def step():
            nonlocal count
            count += 1

        return step, lambda: count

    (step, read), (_, read_other) = counter(x), counter(4 * x)
    step()
    return read(), read_other()


@shares(FLOATS)
def test_a_result_that_may_be_none(x):
    def if_large(y):
        if (count := halvings(y)) > 1:
            return count

    return if_large(x) or -1, if_large(2 * x) is None


@agrees(VECTORS, FLOATS)
def test_two_results_that_may_be_the_same_argument(v, x):
    def either(a, b, y):
        return a if halvings(y) > 1 else b

    w = v + 1
    p, q = either(v, w, x), either(v, w, 2 * x)
    p[0] = 100
    q[1] += 7
    return v, w, p, q, p is q


@agrees(FLOATS)
def test_closures_and_tuples_keep_their_identity(x):
    def same(a, b):
        return a is b, halvings(x)

    function, pair = lambda: x, (x, x)
    passed = same(function, function), same(pair, pair)
    return passed, first(function, x) is function, first(pair, x) is pair


@agrees(FLOATS)
def test_equal_sets_of_unlike_numbers(x):
    def total(numbers):
        return sum(numbers) + halvings(x)

    return total(frozenset([1])), total(frozenset([1.0]))


@agrees(FLOATS)
def test_a_view_of_a_captured_array_keeps_its_length(x):
    def tail(y):
        return FLOATS[1:], halvings(y)

    return tail(x), tail(x + 1)


def test_a_returned_integer_can_still_be_a_length():
    def following(n, x):
        return n + 1, halvings(x)

    def zeros(x, n):
        return np.zeros(following(n, x)[0]) + np.zeros(following(n, x + 1)[0])

    assert lw.vmap(zeros, (0, None))(FLOATS, 2).shape == (len(FLOATS), 3)


@agrees(VECTORS, INTS % 4)
def test_returned_bounds_can_still_be_a_window(v, i):
    def window(x):
        return slice(i, i + 2), halvings(x)

    return v[window(v[0])[0]] + v[window(v[1])[0]]


# Failures


def checked(x):
    if (count := halvings(x)) == 3:
        raise ValueError(f"{x} took {count} halvings")
    return count


def checked_pair(x, y):
    count = checked(x)
    return count + checked(y)


def checked_pairs(v):
    count = checked_pair(v[0], v[1])
    return count + checked_pair(v[2], v[3])


@pytest.mark.parametrize("call", range(4))
def test_an_error_shows_the_calls_that_led_to_it(either_way, call):
    rows = np.zeros((5, 4))
    rows[3, call] = rows[4, 0] = 7
    assert_same_error(checked_pairs, rows)
    with pytest.raises(ValueError) as plain:
        checked_pairs(rows[3])
    lines = [str(frame.lineno) for frame in traceback.extract_tb(plain.tb)[1:]]
    for options in oracle.OPTIONS:
        with pytest.raises(ValueError) as compiled:
            lw.vmap(checked_pairs, **options)(rows)
        assert re.findall(r'", line (\d+)', "".join(compiled.value.__notes__)) == lines


def test_a_helper_that_always_fails():
    def give_up(x):
        raise KeyError(halvings(x))

    assert_same_error(lambda x: give_up(x) if x > 99 else give_up(-x) if x > 5 else x, FLOATS)


def test_each_vmap_names_its_own_example():
    def two_maps(xs):
        small = lw.vmap(lambda x: checked(x / 99) + checked(x / 9))(xs)
        return small + lw.vmap(lambda x: checked(x / 99) + checked(x))(xs)

    with pytest.raises(ValueError) as failure:
        lw.jit(two_maps)(np.array([1.0, 2.0, 7.0]))
    assert failure.value.example == 2


def test_masked_failures(either_way):
    rows = np.array([[2.0, 4, 0, 9], [0, 7, 0, 0], [0, 0, 0, 0], [0, 0, 7, 0]])
    for options in oracle.OPTIONS:
        counts, passed = lw.vmap(checked_pairs, errors="mask", **options)(rows)
        assert passed.tolist() == [True, False, True, False]
        assert counts[passed].tolist() == [7, 0]


# Other places to run


def bumped(v, x):
    w = v * 2
    return bump(w, v, x) + bump(v * 3, w, x + 1)


BUMPED = np.stack([*map(bumped, VECTORS, FLOATS)])


def test_cuda(either_way, monkeypatch):
    Emulator().install(monkeypatch)
    assert_close(lw.vmap(bumped, backend="cuda")(VECTORS, FLOATS), BUMPED)


def test_an_executor(either_way):
    with concurrent.futures.ThreadPoolExecutor(2) as executor:
        assert_close(lw.vmap(bumped, executor=executor)(VECTORS, FLOATS), BUMPED)


def test_a_graph():
    Dataflow().check(bumped, VECTORS[4], FLOATS[4])
    Dataflow().check_mapped(bumped, VECTORS, FLOATS, unknown=True)


def test_what_a_helper_reads_is_seen_afresh():
    scale, table = 2.0, [1.0]

    def helper(x, shift=1.0):
        return halvings(x) * scale + sum(table) + shift

    def twice(x):
        return helper(x) + helper(x + 1)

    compiled = lw.vmap(twice, backend="numpy")

    def compare():
        assert compiled(FLOATS).tolist() == [*map(twice, FLOATS)]

    compare()
    scale = 3
    compare()
    table.append(5.0)
    compare()
    helper.__defaults__ = (7.0,)
    compare()
    helper = lambda x: x
    compare()
