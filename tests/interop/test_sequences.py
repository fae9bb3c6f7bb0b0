"""A mapped list, range or bytes gives each example the item that Python would."""

import array

import numpy as np
import pandas as pd
import pytest

import loopwise as lw
from tests.oracle import OPTIONS, assert_close

NARROW = np.ones(1, np.float32)


def telling(x):
    """Each of these depends on the type of `x`."""
    return x + x, isinstance(x, int), isinstance(x, np.generic), (NARROW * x).itemsize


@pytest.mark.parametrize(
    "items",
    [
        [1, 2],
        [1.5, 2.0],
        [True, False],
        [1j, 2j],
        [0, 0.5, True, 3],
        [np.True_, True],
        [np.uint8(100), 200, np.float32(0.1), 0.1, np.float64(3)],
        [np.float32(1), np.float32(2)],
        range(9, 0, -4),
        b"\x01\xff",
        bytearray(b"\x01\xff"),
        array.array("B", [1, 255]),
        pd.Series([100, 127], dtype=np.int8),
        pd.Series([0.1, 2], dtype=np.float32),
        pd.Series([100, 27], dtype="Int32"),
        pd.Series([100, 127], dtype="category"),
    ],
)
def test_items_keep_their_types(items):
    expected = [np.array(column) for column in zip(*map(telling, items), strict=True)]
    for options in OPTIONS:
        for got, wanted in zip(lw.vmap(telling, **options)(items), expected, strict=True):
            assert_close(got, wanted)
    assert lw.check(lw.vmap(telling), items).examples == len(items)


def test_mixed_lists_are_exact():
    assert lw.vmap(lambda a, b: (a + b) % 2 == 1)([2**60 + 1, 1.0], [0, 0.5]).tolist() == [1, 0]


def test_pythons_errors():
    for items in ([1, 0], [1.0, 0.0], [np.int64(0), 0], range(1, -1, -1), b"\x01\x00"):
        with pytest.raises(ZeroDivisionError) as error:
            lw.vmap(lambda x: 1 / x)(items)
        assert error.value.example == 1
    for items in ([2**63], [0.5, 2**70], range(2**63 - 1, 2**63 + 1)):
        with pytest.raises(OverflowError):
            lw.vmap(abs)(items)
    wide = range(-(2**63), 2**63, 2**62)
    assert lw.vmap(lambda n: n)(wide).tolist() == list(wide)


@pytest.mark.parametrize(
    "make", [lambda n: [1, n], lambda n: range(1, n - 1, -1), lambda n: b"1\0"]
)
def test_sequences_inside_a_function(make):
    with pytest.raises(ZeroDivisionError):
        lw.jit(lambda n: lw.vmap(lambda x: 1 / x)(make(n)))(0)


def test_a_column_that_is_mapped_inside_a_function():
    doubled = lw.jit(lambda s: lw.vmap(lambda x: x * 2)(s))
    assert doubled(pd.Series([100], dtype=np.int8)).tolist() == [200]


def test_nested_lists_are_one_array():
    assert_close(lw.vmap(np.sum)([[1, 2], [3, 4.5]]), np.array([3, 7.5]))
    assert lw.vmap(abs)([]).shape == lw.vmap(abs)(range(0)).shape == (0,)


def test_a_list_of_arrays_needs_saying_what_it_is():
    a, b = np.ones(3), np.arange(3.0)
    for call in [
        lambda: lw.vmap(sum)([a, b]),
        lambda: lw.vmap(sum)([a] * 100_000),
        lambda: lw.vmap(lambda x: x)(x={"w": [[a], [b]]}),
        lambda: lw.vmap(len)([{"a": a}]),
        lambda: lw.jit(lambda a: lw.vmap(sum)([a, a]))(a),
    ]:
        with pytest.raises(TypeError, match=r"lw\.examples.*tuple"):
            call()
    assert_close(lw.vmap(sum)((a, b)), a + b)
    assert_close(lw.vmap(sum, ([0, 0],))([a, b]), a + b)
    assert_close(lw.vmap(lambda x, ws: x + ws[1][2], (0, None))(a, [a, b]), a + 2)
