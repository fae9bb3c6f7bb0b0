"""Fancy and boolean indexing, computed slices, and selections of per-example length."""

import numpy as np
import pytest

import loopwise as lw
from tests.frontend.cases import INDICES, INTS, MATRICES, VECTORS, agrees
from tests.oracle import assert_same, assert_same_error

TABLE = np.arange(24.0).reshape(2, 3, 4)


@agrees(MATRICES, INDICES)
def test_fancy_reads(m, i):
    rows, columns = i % 3, i % 4 - 4
    return (
        m[rows, columns],
        m[rows[:, None], columns],
        m[np.ix_(rows, columns)],
        m[::-1, [i[0] % 4, 0]],
        TABLE[i % 2, :, columns],
        TABLE[1, :, columns],
        TABLE[..., rows, None, 2],
        m[tuple(rows[:2])],
        m[np.array([True, False, True]), 1:],
    )


@agrees(VECTORS, INDICES)
def test_repeated_indices(v, i):
    last_wins, once, each, largest = v.copy(), v.copy(), v.copy(), v.copy()
    last_wins[i] = np.arange(4)
    once[i] += 1
    np.subtract.at(each, i, v[:4])
    np.maximum.at(largest[::-1], i, v[2:])
    v[i] = v[i[::-1]]
    return last_wins, once, each, largest, v


@agrees(MATRICES, INDICES)
def test_ufunc_methods(m, i):
    np.multiply.at(m, (i % 3, i % 2), 2)
    np.negative.at(m, i[0] % 3)
    return (
        np.subtract.reduce(m, axis=1),
        np.add.reduce(m, axis=None, where=m > 0, initial=1),
        np.minimum.accumulate(m),
        np.subtract.outer(i, m[0]),
        np.bitwise_xor.reduce(i),
        np.logical_or.reduce(m > 3, keepdims=True),
    )


@agrees(MATRICES)
def test_boolean_writes(m):
    m[m < -3] = 0
    m[m > 2] *= -m[m > 2]
    m[m[:, 0] > 0] = m[0]
    m[:, m[1] < 0] += 1
    m[m > 0][:] = 99
    return m


@agrees(INTS, VECTORS, MATRICES)
def test_slices_at_a_computed_offset(n, v, m):
    k = n % 4
    v[k : k + 2] += v[k + 1 : k + 3]
    m[k % 2 : k % 2 + 2, k] = v[4 - k : 6 - k]
    return v, m, v[k : k + 3] * v[:3], np.roll(v, n)


@pytest.mark.parametrize(
    "select",
    [
        lambda n, v: v[:n],
        lambda n, v: v[-n:],
        lambda n, v: v[n : n + 2],
        lambda n, v: v[n - 1 : n + 2],
        lambda n, v: v[n::-2],
        lambda n, v: v[:: n or 1],
        lambda n, v: v[1:n][::-1][1:],
        lambda n, v: v[v > n - 4],
        lambda n, v: v[:n][v[:n] > 0],
        lambda n, v: v[v > 0][:n],
        lambda n, v: v[np.flatnonzero(v > 0)],
        lambda n, v: np.diff(v[:n]),
        lambda n, v: np.cumsum(v[v < 1]),
        lambda n, v: np.sort(v[:n]),
        lambda n, v: v[np.arange(n % 7)],
    ],
)
def test_selections_that_end_in_a_fixed_shape(select):
    def summarize(n, v):
        part, ordered = select(n, v), v[0]
        for x in part:
            ordered = ordered * 2 + x
        ends = (
            (part[0], part[-1], part.argmax(), part.min()) if part.size else (v[0], v[0], n, v[0])
        )
        return len(part), (part + 1).sum(), part.prod(), part @ part, all(part > 0), ordered, ends

    assert_same(summarize, INTS, VECTORS)


@agrees(INTS, VECTORS, rtol=1e-14)
def test_statistics_of_selections_that_may_be_empty(n, v):
    part = v[: max(n, 2)]
    return part.mean(), part.std(ddof=1), np.median(part), np.linalg.norm(v[v > 2])


@agrees(INTS, VECTORS)
def test_unselected_elements_do_no_harm(n, v):
    v[5] = np.nan
    k = n % 6
    powers = np.array([2, 1, 0, 3, 1, -1])
    return v[:k].sum(), v[:k] @ v[:k], (2 ** powers[:k]).sum(), v[(powers * 9 % 3)[:k]].sum()


@agrees(INTS, VECTORS)
def test_assignment_to_slices_of_computed_length(n, v):
    k, out = n % 6, np.zeros(6)
    v[k + 1 :] = v[k:-1]
    v[:k] = v[:k][::-1]
    v[n:] += 1
    out[: (v > 0).sum()] = v[v > 0]
    out[v < 0] = v[: (v < 0).sum()]
    return v, out


@agrees(INTS, MATRICES)
def test_blocks_of_computed_size(n, m):
    k = n % 3
    m[k + 1 :, k:] -= np.outer(m[k + 1 :, k], m[k, k:])
    return m, m[:k].sum(axis=0), m[:, :k] @ m[0, :k], m[m[:, 0] > 0].sum(0)


@agrees(INTS, VECTORS)
def test_selection_of_length_one_broadcasts(n, v):
    return (v[: 1 if n > 3 else 6] * v).sum()


@agrees(INTS, VECTORS)
def test_slice_of_computed_length_is_a_view(n, v):
    head, picked = v[:n], v[v > 0]
    v += 1
    head *= 2
    return v, head.sum(), picked.sum()


@agrees(VECTORS)
def test_index_tricks(v):
    return np.r_[v[0], 1, v[2:]], np.c_[v, -v], v[np.s_[1:3]], v[slice(None, None, 2)]


@pytest.mark.parametrize(
    "fn",
    [
        lambda n, v: v[n],
        lambda n, v: v[n - 7],
        lambda n, v: TABLE[0, n % 3, n],
        lambda n, v: v[[0, n]],
        lambda n, v: v[:n][2],
        lambda n, v: v[v > 3][0],
        lambda n, v: v[:n].max(),
        lambda n, v: v[v > 3].argmin(),
        lambda n, v: (v[:n] + v[:3]).sum(),
        lambda n, v: v[:n] @ v[:3],
        lambda n, v: v[n : n + 3] + v[:3],
        lambda n, v: v[::n].sum(),
        lambda n, v: v[v[0]],
        lambda n, v: v[n, 0],
        lambda n, v: v[v[:3] > 0].sum(),
        lambda n, v: np.add.at(v, [n], 1) or v,
        lambda n, v: (v[n], 0)[1],
    ],
)
def test_bad_indices(fn):
    assert_same_error(fn, INTS, VECTORS)


def test_only_the_array_that_was_chosen_is_read():
    """The other is empty, and so cannot take the shape that both are given."""

    def first_rows(x, step):
        n = (len(x) - 2) // step + 1
        p = (q := np.zeros((n, 3)) if n == 0 else x[:-1:step]).reshape((3, len(q)))
        return p[np.array([0, 1])]

    x = np.arange(18.0).reshape(6, 3)
    np.testing.assert_array_equal(lw.jit(first_rows, backend="numpy")(x, 2), first_rows(x, 2))


@pytest.mark.parametrize("columns", [2, 90])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_loop_over_flat_sees_what_it_writes(columns, is_transposed):
    def carried(m):
        m, total = m.copy(), 0.0
        for x in m.T.flat if is_transposed else m.flat:
            m[1, -1] += x
            total += x
        return total

    assert_same(carried, np.arange(6.0 * columns).reshape(3, 2, columns))
