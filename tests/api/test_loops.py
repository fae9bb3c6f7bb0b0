"""`pfor` and `for_loop`."""

import collections
import dataclasses

import numpy as np
import pytest

import loopwise as lw
from tests.oracle import assert_close, assert_same, leaves

Pair = collections.namedtuple("Pair", "first second")
TABLE = np.random.default_rng(0).normal(size=(70, 3))


@dataclasses.dataclass
class Record:
    row: np.ndarray
    odd: bool


def for_loop(fn, iters):
    return lw.for_loop(fn, None, iters)


both = pytest.mark.parametrize("loop", [lw.pfor, for_loop])


def assert_stacks(result, fn, iters):
    columns = zip(*(leaves(fn(i)) for i in range(iters)), strict=True)
    for actual, column in zip(leaves(result), columns, strict=True):
        assert_close(actual, np.stack(column))


def nested(i):
    return {"z": Pair(i, [np.float32(i) / 3, None]), "a": (Record(TABLE[i] * 2, i % 2 == 1), 7)}


@both
@pytest.mark.parametrize("iters", [1, 2, 33, 70, np.int32(5), np.uint8(5), np.array(5)])
def test_nested_results(loop, iters):
    result = loop(nested, iters)
    assert_stacks(result, nested, int(iters))
    assert list(result) == ["z", "a"]
    assert (type(result["z"]), type(result["a"][0])) == (Pair, Record)
    assert type(result["z"].second) is list and result["z"].second[1] is None


@both
def test_zero_iterations_keep_shapes_and_dtypes(loop):
    for empty, full in zip(leaves(loop(nested, 0)), leaves(loop(nested, 1)), strict=True):
        assert_close(empty, full[:0])


@both
def test_zero_iterations_run_nothing(loop):
    empty = np.zeros(0)
    assert loop(lambda i: empty[i] + empty[3], 0).shape == (0,)


@both
def test_index_is_a_python_int(loop):
    def fn(i):
        return np.float32(2) * i, np.int8(1) + i, isinstance(i, int)

    assert_stacks(loop(fn, 4), fn, 4)
    with pytest.raises(ZeroDivisionError) as error:
        loop(lambda i: 1 / (i - 2), 4)
    assert error.value.example == 2


@both
def test_body_that_only_asserts(loop):
    def fn(i):
        assert i < 5, f"{i} is too large"

    assert loop(fn, 5) is None
    with pytest.raises(AssertionError, match="5 is too large"):
        loop(fn, 9)


@both
def test_body_that_only_prints(loop, capsys):
    assert loop(lambda i: print("line", i), 40) is None
    assert sorted(capsys.readouterr().out.splitlines()) == sorted(f"line {i}" for i in range(40))


def test_for_loop_prints_in_order_up_to_a_failure(capsys):
    def fn(i):
        print(i)
        assert i != 40
        print(-i)

    with pytest.raises(AssertionError):
        for_loop(fn, 100)
    expected = [str(k) for i in range(40) for k in (i, -i)] + ["40"]
    assert capsys.readouterr().out.split() == expected


@both
@pytest.mark.parametrize(
    ("iters", "kind", "message"),
    [
        (-3, ValueError, "iters.*-3"),
        (2.0, TypeError, "iters.*float"),
        ("3", TypeError, "iters.*str"),
        (None, TypeError, "iters.*None"),
        (np.arange(2), TypeError, "iters"),
    ],
)
def test_bad_iters(loop, iters, kind, message):
    with pytest.raises(kind, match=message):
        loop(lambda i: i, iters)


@both
@pytest.mark.parametrize("iters", [2**47, 2**61, 2**63 - 1, np.uint64(2**63), 2**70])
def test_impossibly_many_results(loop, iters):
    with pytest.raises((MemoryError, ValueError, OverflowError)):
        loop(lambda i: TABLE[0] * i, iters)


@both
def test_body_must_be_callable(loop):
    with pytest.raises(TypeError, match="function"):
        loop(3, 3)


@both
@pytest.mark.parametrize("inner", [lw.pfor, for_loop])
def test_nesting(loop, inner):
    for rows, columns in [(5, 3), (0, 3), (5, 0), (70, 2)]:
        result = loop(lambda i: inner(lambda j: TABLE[i, j] * j, columns), rows)
        assert_close(result, TABLE[:rows, :columns] * np.arange(columns))


@both
def test_inner_count_that_depends_on_the_example(loop):
    def fn(n):
        return loop(lambda j: j * j, n).sum()

    assert_same(fn, [3, 0, 17, 1])


@both
def test_negative_inner_count_fails_its_example(loop):
    with pytest.raises(ValueError, match=r"iters.*-2") as error:
        lw.vmap(lambda n: loop(lambda j: j, n).sum())(np.array([1, 4, -2]))
    assert error.value.example == 2


def test_ragged_results_are_refused_in_order():
    with pytest.raises(lw.UnsupportedError, match="shape"):
        for_loop(lambda i: np.zeros(i), 4)


def running_total(loop):
    def fn(xs):
        total = 0.0

        def step(i):
            nonlocal total
            total += xs[i]
            return total

        return loop(step, len(xs)), total

    return lw.jit(fn)(TABLE[:, 0])


def test_for_loop_sees_earlier_iterations():
    partial, total = running_total(for_loop)
    assert_close(partial, np.cumsum(TABLE[:, 0]))
    assert total == partial[-1]


def test_pfor_refuses_dependent_iterations():
    with pytest.raises(lw.UnsupportedError, match=r"(?s)total.*for_loop"):
        running_total(lw.pfor)


@both
def test_write_to_a_captured_array_reaches_it(loop):
    out = np.zeros(4)

    def fn(i):
        out[i] = 1

    loop(fn, 3)
    assert out.tolist() == [1, 1, 1, 0]


@pytest.mark.parametrize("iters", [0, 3])
def test_result_is_packed_as_the_dtypes(iters):
    dtypes = {"i": np.int64, "rest": [np.float32, "float64"]}
    result = lw.for_loop(lambda i: (i, 0.5, TABLE[i]), dtypes, iters)
    assert_close(result["i"], np.arange(iters))
    assert_close(result["rest"][0], np.full(iters, 0.5, np.float32))
    assert_close(result["rest"][1], TABLE[:iters])


def test_each_call_uses_its_own_dtypes():
    for dtype in [np.int32, np.float32, int, float]:
        assert_close(lw.for_loop(lambda i: i, dtype, 3), np.arange(3, dtype=dtype))


def test_none_among_the_dtypes():
    indices, nothing = lw.for_loop(lambda i: (i, None), (np.int64, None), 3)
    assert (indices.tolist(), nothing) == ([0, 1, 2], None)


def test_wrong_count_of_dtypes():
    with pytest.raises(ValueError, match=r"2.*3"):
        lw.for_loop(lambda i: (i, i), [np.int64] * 3, 4)


def test_wrong_dtype():
    with pytest.raises(TypeError, match=r"1.*float64.*int32"):
        lw.for_loop(lambda i: (i, TABLE[i]), [np.int64, np.int32], 4)
