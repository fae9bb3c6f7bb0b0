"""Views and aliases see each other's writes, across branches and loops."""

import numpy as np
import pytest

from tests.frontend.cases import INTS, MATRICES, VECTORS, agrees, fails_alike
from tests.oracle import assert_refused, assert_same


@pytest.mark.parametrize(
    "derive",
    [
        lambda m: m.T[::-1, 1:],
        lambda m: m[..., None, 1],
        lambda m: m.reshape(2, 6)[1],
        lambda m: m.ravel(),
        lambda m: m.flatten(),
        lambda m: m.T.ravel(),
        lambda m: m.T.reshape(-1),
        lambda m: m[:, ::2].reshape(-1),
        lambda m: m[:, ::2].ravel(),
        lambda m: m[:, :3].reshape(-1),
        lambda m: m[[0, 1]],
        lambda m: np.asarray(m),
        lambda m: np.array(m),
        lambda m: np.asarray(m, np.float32),
        lambda m: m.astype(float),
        lambda m: m.astype(float, copy=False),
        lambda m: np.ascontiguousarray(m),
        lambda m: np.ascontiguousarray(m.T),
        lambda m: np.flip(m),
        lambda m: np.rot90(m),
        lambda m: np.roll(m, 0),
        lambda m: np.squeeze(m[:1]),
        lambda m: np.moveaxis(np.atleast_3d(m), 0, -1),
        lambda m: np.split(m, 2, axis=1)[1],
        lambda m: np.real(m),
        lambda m: np.einsum("ii->i", m[:, :3]),
        lambda m: m.view(),
        lambda m: +m,
        lambda m: np.diff(m, 0),
        lambda m: m[0, 0, ...],
        lambda m: m[np.array(1)],
        lambda m: np.take(m, 1, axis=0),
        lambda m: np.asarray(m.T, order="C"),
    ],
)
def test_views_share_and_copies_do_not(derive):
    def write_both(m):
        derived = derive(m)
        derived += 100
        m *= 2
        return m, derived

    assert_same(write_both, MATRICES)


def test_write_that_depends_on_the_memory_order_of_a_result_is_refused():
    def write_to_ravel(m):
        doubled = m.T * 2
        doubled.ravel()[0] = 99
        return doubled

    assert_refused(write_to_ravel, MATRICES, match="memory layout")
    assert_same(lambda m: (m.T * 2).ravel(), MATRICES)


@agrees(MATRICES)
def test_diagonal_sees_later_writes(m):
    by_method, by_function = m.diagonal(), np.diag(m)
    broadcast = np.broadcast_to(m[0], (2, 4))
    m += 1
    return by_method, by_function, broadcast


@agrees(VECTORS)
def test_overlapping_slices(v):
    v[1:] = v[:-1]
    v[:-2] += v[2:]
    v[::-1] -= v
    v -= v[3:4]
    return v


@agrees(MATRICES)
def test_swap_of_rows_goes_through_views(m):
    m[0], m[1] = m[1], m[0]
    m[2, 0], m[2, 1] = m[2, 1], m[2, 0]
    m[:, 1:] += m[:, 1:].T
    return m


@agrees(INTS, VECTORS)
def test_alias_chosen_by_the_data(n, v):
    w = v * 2
    chosen = v[:3] if n > 4 else w[::-2] if n > 0 else np.ones(3)
    chosen[1] = 50
    v += 1
    w[3] -= 7
    return v, w, chosen


@agrees(INTS, VECTORS)
def test_three_buffers_rotate(n, v):
    a, b, c = v, np.zeros(6), np.ones(6)
    tail = b[3:]
    for _ in range(n):
        c[1:] = a[:-1] + b[1:]
        a, b, c = b, c, a
    return a, b, c, v, tail


@agrees(INTS, VECTORS)
def test_best_so_far_aliases_the_current_array(n, v):
    best = v
    for k in range(n):
        v[k % 6] += 1
        if k % 3 == 1:
            v = v - 0.5
        if v[0] > best[1]:
            best = v
    v[5] = 77
    return best, v, best is v


@agrees(INTS, VECTORS)
def test_previous_is_an_alias_until_rebound(n, v):
    previous = v.copy()
    for k in range(n):
        previous = v
        if k % 2:
            v += 1
        else:
            v = v + 1
    return v - previous


@agrees(INTS, MATRICES)
def test_view_keeps_the_offset_it_was_made_with(n, m):
    k = n % 3
    row = m[k]
    for k in range(n):
        row[k % 4] += 1
        previous, row = row, m[k % 3]
        previous[0] += row[1]
    return m, row


@agrees(INTS, MATRICES)
def test_row_or_column(n, m):
    line = m[n % 3, :3] if n > 3 else m[:, n % 4]
    line[::2] = 40
    return m


@agrees(INTS, VECTORS)
def test_view_that_shrinks_in_a_loop(n, v):
    rest, total = v, v[0]
    while len(rest) > max(n, 0):
        total += rest[0]
        rest = rest[1:]
    return total


@agrees(INTS, VECTORS)
def test_operand_is_read_after_a_call_writes_to_it(n, v):
    def bump():
        v[n % 6] += 10
        return 1

    return v + bump(), v[0] + bump(), v * 1 + bump()


@agrees(VECTORS)
def test_out_and_in_place_methods(v):
    w = np.empty(6)
    same = np.multiply(v, 2, out=w)
    np.add(w[:-1], w[1:], w[1:])
    np.negative(v, out=same, where=v > 0)
    v[1:5].sort()
    w[:2].fill(v[1])
    np.clip(v, -1, 2, out=v)
    np.cumsum(v, out=v)
    np.copyto(v, w, where=w < 0)
    return v, w, same


@agrees(MATRICES)
def test_writes_through_flat_and_helpers(m):
    m.flat[::5] = 7
    np.fill_diagonal(m[:, 1:], m[2, 0])
    np.put(m, [3], -1)
    np.putmask(m, m < -2, 0)
    return m


@agrees(INTS)
def test_zero_dimensional_array_is_mutable_and_a_scalar_is_not(n):
    box = alias = np.array(n)
    scalar = other = box[()]
    box += 1
    scalar += 5
    return alias, other, scalar


@fails_alike(VECTORS)
def test_write_to_a_read_only_view(v):
    np.broadcast_to(v, (2, 6))[0, 0] = 1
    return v


@fails_alike(VECTORS)
def test_assignment_of_the_wrong_shape(v):
    v[:2] = v[:3]
    return v


@agrees(VECTORS, np.where(INTS % 2, -1, 3), np.full(len(INTS), 2))
def test_an_unknown_size_that_is_computed(x, rows, columns):
    return x.reshape(rows, columns)[2, 1]


def test_a_write_through_a_list_of_views_of_varying_length_is_refused():
    def write(m, n):
        rows = [m[k] for k in range(n)]
        rows[0][0] = 9
        return m

    assert_refused(write, MATRICES, INTS % 3 + 1, match="same object")
