"""Arrays whose lengths change in a loop, or depend on a branch."""

import numpy as np
import pytest

import loopwise as lw
from tests.graph.raising.generator import op
from tests.graph.raising.test_storage import agrees

FREE = [(), (None, 2)]


def rows_of_sines():
    """Gains a row on each trip, for as long as the data says."""
    g = lw.graph.Graph()
    x = g.placeholder(float, [2])

    def step(i, rows):
        return i + 1, np.concatenate([np.sin(rows), x[None] * rows.sum(0)])

    _, rows = g.while_loop(lambda i, _: i < x[0], step, [0, x[None]], shape_invariants=FREE)
    return g, x, rows


def test_a_loop_variable_grows():
    g, x, rows = rows_of_sines()
    agrees(g, [x], [rows], [[0.0, 1.0]], [[3.5, 0.25]])
    assert g.add("Neg", [rows]).outputs[0].shape == (None, 2)


def test_each_example_has_its_own_lengths():
    g, x, rows = rows_of_sines()
    xs = np.array([[2.5, 1.0], [0.0, 3.0], [5.5, 0.5]])
    (found,) = lw.vmap(g.as_function([x], [rows]))(xs)
    for got, value in zip(found, xs, strict=True):
        np.testing.assert_allclose(got, g.run(rows, {x: value}, "dataflow")[0], 1e-12)
    function, batch = g.as_function([x], [rows.sum()]), g.constant(xs)
    totals = lw.pfor(lambda i: function(batch[i])[0], 3)
    np.testing.assert_allclose(g.run(totals, engine="dataflow")[0], [*map(np.sum, found)], 1e-12)


@pytest.mark.parametrize("engine", ["dataflow", "native"])
def test_gradients_pass_through_it(engine):
    g, x, rows = rows_of_sines()
    total, value = np.sum(rows * rows), np.array([2.5, 0.75])
    moved = [g.run(total, {x: value + h}, "dataflow")[0] for h in 1e-6 * np.eye(2)]
    wanted = (moved - g.run(total, {x: value}, "dataflow")[0]) / 1e-6
    np.testing.assert_allclose(g.run(g.gradients(total, x), {x: value}, engine)[0], wanted, 1e-4)


def test_a_loop_variable_shrinks_by_a_mask_that_its_test_computes():
    g = lw.graph.Graph()
    x = g.placeholder(float, [6])
    head, _ = g.merge([g.enter(x, "sieve"), None], shape=[None])
    kept = head[head > head.mean()]
    proceeds = op("Size", kept) > 0
    g.next_iteration(g.switch(kept, proceeds)[1], head)
    last = g.exit(g.switch(head, proceeds)[0])
    agrees(g, [x], [last], [np.ones(6)], [[1, 9, 4, 9, 7, 0]])


def test_nested_loops_and_branches_change_one_variable():
    g = lw.graph.Graph()
    n, free = g.placeholder(int), [(), (None,)]

    def inner(j, v):
        return j + 1, g.cond(v.sum() > 9, lambda: v[2:], lambda: np.concatenate([v, v[-1:] + j]))

    def outer(i, v):
        return i + 1, g.while_loop(lambda j, _: j < i, inner, [0, v], shape_invariants=free)[1]

    _, v = g.while_loop(lambda i, _: i < n, outer, [0, np.ones(3)], shape_invariants=free)
    agrees(g, [n], [v], [0], [3], [6])


def test_the_sides_of_a_branch_differ_in_length_but_not_in_rank():
    g = lw.graph.Graph()
    p = g.placeholder(float)
    either = g.cond(p > 0, lambda: np.ones((2, 0)), lambda: np.ones((3, 4)))
    agrees(g, [p], [either], [1], [-1])
    other = g.cond(p > 1, lambda: either, lambda: np.ones(3))
    with pytest.raises(lw.UnsupportedError, match=f"{other.node.name}.*number of axes"):
        g.run(other, {p: 1}, engine="native")


def test_an_empty_array_of_another_rank_may_be_carried_but_not_used():
    g = lw.graph.Graph()
    p = g.placeholder(float)
    either = g.cond(p > 0, lambda: np.ones((2, 2)) * p, lambda: np.zeros(0))
    agrees(g, [p], [g.cond(p > 1, lambda: op("Size", either), lambda: np.int32(7))], [2], [-1])
    with pytest.raises(lw.UnsupportedError, match=f"{either.node.name}.*number of axes"):
        g.run(either, {p: -1}, engine="native")
