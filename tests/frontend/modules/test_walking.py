"""`np.ndindex`, `np.ndenumerate` and `np.nditer`."""

import numpy as np
import pytest

from tests.frontend.cases import INTS, MATRICES, agrees, fails_alike
from tests.oracle import assert_refused, assert_same_error

BY_COLUMNS = np.asfortranarray(MATRICES[0])


@agrees(abs(INTS))
def test_positions_in_a_shape_that_varies(n):
    code = 0
    for i, j, k in np.ndindex(n % 4, 2, n // 3):
        code = (7 * code + 100 * i + 10 * j + k) % 10007
    return code, len(list(np.ndindex())), list(np.ndindex((2, 1)))


@fails_alike(INTS)
def test_a_negative_length(n):
    return sum(i for (i,) in np.ndindex(n))


@agrees(MATRICES, abs(INTS))
def test_elements_are_read_as_they_are_reached(m, n):
    total = 0.0
    for (i, j), x in np.ndenumerate(m.T[: n % 5]):
        m[-1, -1] += 1
        total += x * (i - j)
    return total


@agrees(MATRICES)
def test_broadcasting_in_either_order(m):
    code = 0.0
    for x, y in np.nditer([m, m[0]]):
        code = 2 * code + x * y
    for x in np.nditer(m.T, order="C"):
        code = code / 2 + x
    for x in np.nditer(BY_COLUMNS, order="F"):
        code = code / 2 + x
    return code


@agrees(MATRICES)
def test_writing_and_allocating(m):
    for x in np.nditer(m, op_flags=["readwrite"]):
        x[...] = 2 * x
    with np.nditer([m, None]) as walk:
        for x, y in walk:
            y[...] = x * x
        return m, walk.operands[1]


@agrees(MATRICES)
def test_indices_and_stepping(m):
    out = np.zeros_like(m)
    walk = np.nditer(m, flags=["multi_index", "f_index"])
    for x in walk:
        out[walk.multi_index] = x + walk.index
    walk = np.nditer(out, flags=["c_index"], op_flags=[["readwrite"]])
    while not walk.finished:
        walk[0] = walk[0] * walk.index
        walk.iternext()
    return out


@agrees(MATRICES)
def test_going_on_after_a_break(m):
    walk, total = np.nditer(m), 0.0
    for x in walk:
        if x > 2:
            break
    for x in walk:
        total += x
    return total


def write_without_the_flag(m):
    for x in np.nditer(m):
        x[...] = 0
    return m


@pytest.mark.parametrize(
    "function",
    [
        write_without_the_flag,
        lambda m: sum(np.nditer(m[:0])),
        lambda m: np.nditer([m, m[:, 0]]).nop,
        lambda m: np.nditer(m).multi_index,
    ],
)
def test_errors(function):
    assert_same_error(function, MATRICES)


@pytest.mark.parametrize(
    ("function", "match"),
    [
        (lambda m: sum(np.nditer(m, flags=["external_loop"])), "'external_loop'"),
        (lambda m: sum(np.nditer(m, op_dtypes=[complex])), "`op_dtypes`"),
        (lambda m: np.nditer(m).itviews, "`itviews`"),
        (lambda m: sum(np.nditer(m.T)), "order of an array in memory"),
        (lambda m: sum(np.nditer(m[::-1])), "order of an array in memory"),
        (lambda m: sum(np.nditer(BY_COLUMNS)), "order of an array in memory"),
    ],
)
def test_refusals(function, match):
    assert_refused(function, MATRICES, match=match)
