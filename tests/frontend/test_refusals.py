"""What cannot be compiled is refused with its cause, the user's line and a rewrite."""

import inspect
import random
import time
import traceback
import zlib
from pathlib import Path

import numpy as np
import pytest

import loopwise as lw
from loopwise.frontend import limits
from tests.frontend.cases import INTS, agrees
from tests.oracle import assert_refused

TABLE = np.zeros(20)
LOG = []
CACHE = {"last": 0}
RNG = np.random.default_rng(0)
NUMBERS = iter(range(100))
calls = 0


def c_function(n):
    return zlib.crc32(b"", n)  # refused


def captured_write(n):
    TABLE[0] = n  # refused
    return n


def captured_write_through_a_view(n):
    view = TABLE[2:].reshape(2, -1)
    view *= 2  # refused
    return n


def captured_write_through_out(n):
    return np.add(TABLE, 1, out=TABLE)[n]  # refused


def captured_write_on_one_path(n):
    target = TABLE if n > 3 else np.ones(20)
    target[0] = 1  # refused
    return target


def captured_list(n):
    LOG.append(1)  # refused
    return n


def captured_dict(n):
    CACHE["last"] = n  # refused
    return n


def captured_iterator(n):
    return n + next(NUMBERS)  # refused


def mutable_default(n, seen=[0]):
    seen[0] += 1  # refused
    return n + seen[0]


def global_write(n):
    global calls  # refused
    calls += 1  # refused
    return n


def shared_generator(n):
    return n + RNG.random()  # refused


def legacy_generator(n):
    return n + np.random.rand()  # refused


def standard_generator(n):
    return n + random.random()  # refused


def unseeded_generator(n):
    return n + np.random.default_rng().random()  # refused


def clock(n):
    return n + time.time()  # refused


def half_precision(n):
    return np.float16(n)  # refused


def huge_array(n):
    return np.zeros(limits.ARRAY_BYTES)[n]  # refused


def digits_of_a_float(n):
    return len(str(n / 2))  # refused


CAUSES = {
    c_function: "crc32",
    captured_write: "another wrote",
    captured_write_through_a_view: "another wrote",
    captured_write_through_out: "another wrote",
    captured_write_on_one_path: "another wrote",
    captured_list: "`LOG`",
    captured_dict: "`CACHE`",
    captured_iterator: "NUMBERS|iterator",
    mutable_default: "seen",
    global_write: "`calls`",
    shared_generator: r"default_rng\(\[",
    legacy_generator: r"default_rng\(\[",
    standard_generator: r"default_rng\(\[",
    unseeded_generator: "seed",
    clock: "time",
    half_precision: "float16",
    huge_array: str(limits.ARRAY_BYTES),
    digits_of_a_float: "str|text",
}


@pytest.mark.parametrize("fn", CAUSES, ids=lambda fn: fn.__name__)
def test_refusal(fn):
    def caller(n):
        return fn(n)

    error = assert_refused(caller, INTS, match=CAUSES[fn])
    lines, first = inspect.getsourcelines(fn)
    assert "# refused" in lines[error.location.line - first]
    text = str(error)
    assert text.index("return fn(n)") < text.index(f"in {fn.__name__}") < text.index(error.rewrite)
    assert text.count("File") == text.count(__file__) < 6
    assert not TABLE.any() and not LOG and CACHE == {"last": 0} and calls == 0


def test_refusal_shows_no_compiler_frames():
    error = assert_refused(c_function, INTS, match="crc32")
    package = str(Path(lw.__file__).parent)
    assert "".join(traceback.format_exception(error)).count(package) <= 1


def test_nothing_runs_before_a_refusal(capsys):
    assert_refused(lambda n: print("ran") or c_function(n), INTS, match="crc32")
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    "fn",
    [
        lambda n: np.ones(2) if n else np.ones((2, 2)),
        lambda n: n if n else None,
        lambda n: (n, n) if n else n,
    ],
)
def test_result_without_a_fixed_shape(fn):
    error = assert_refused(fn, INTS, match="data|shape|path")
    assert inspect.getsource(fn).strip() in str(error)
    assert error.rewrite


def test_function_whose_only_effect_is_a_write():
    def clear(v):
        v[:] = 0

    assert_refused(clear, np.ones((3, 2)), match="[Rr]eturn")


def test_calls_may_go_deeper_than_is_inlined():
    def descend(n, depth):
        return descend(n, depth - 1) + 1 if depth else n

    for depth in (limits.CALL_DEPTH - 4, 500):
        assert lw.vmap(lambda n: descend(n, depth))(INTS).tolist() == (INTS + depth).tolist()


def test_all_obstacles_are_listed_at_once():
    def fn(n):
        a = zlib.crc32(b"", n)
        b = time.time()
        return np.float16(n) + a + b

    error = assert_refused(fn, INTS, match="crc32")
    assert all(name in str(error) for name in ("time", "float16"))


def test_a_mask_hides_no_refusal():
    with pytest.raises(lw.UnsupportedError):
        lw.vmap(lambda v: sorted(v / v)[0], errors="mask")(np.arange(12.0).reshape(2, 6))


def test_limit_on_printed_arrays():
    size = limits.REPORTED_ELEMENTS
    assert_refused(lambda n: print(np.full(size + 1, n)), INTS, match=str(size))


def test_limit_on_captured_values():
    records = {k: np.zeros(1) for k in range(limits.CAPTURED_VALUES + 1)}
    assert_refused(
        lambda n: records[n], INTS, match=f"{limits.CAPTURED_VALUES}|{limits.UNROLLED_TRIPS}"
    )


@agrees(INTS[:3])
def test_large_local_array_does_not_overflow_the_stack(n):
    big = np.zeros(2_000_000)
    for k in range(n):
        big[k * 1000] += k
    return big.sum()


@agrees(INTS)
def test_long_loop_with_a_constant_count_stays_a_loop(n):
    for k in range(3 * limits.UNROLLED_TRIPS):
        n = (n * 5 + k) % 1009
    return n


@agrees(INTS * 20)
def test_many_early_returns_in_an_unrolled_loop(n):
    for test in [lambda x, k=k: x == k for k in range(100)]:
        if test(n):
            return -n
    return n
