import numpy as np
import pytest

import loopwise as lw
from tests.graph.raising.generator import op


@pytest.fixture
def g():
    return lw.graph.Graph()


def run(g, fetches, feeds):
    return g.run(fetches, feeds, engine="dataflow")


def power(g, x, n):
    return g.while_loop(lambda i, _: i < n, lambda i, y: (i + 1, y * x), [0, np.ones(x.shape)])[1]


def test_sums_over_the_ys_with_their_weights(g):
    x, weight = g.placeholder(np.float32, [3]), g.placeholder(np.float32, [3])
    ys = [x * x, np.sum(x), np.sin(x), np.argmax(x)]
    (found,) = run(
        g, g.gradients(ys, x, [weight, 2, None, None]), {x: [1, 2, 3], weight: [4, 5, 6]}
    )
    np.testing.assert_allclose(
        found, np.float32([10, 22, 38] + np.cos([1, 2, 3])), 1e-6, strict=True
    )


def test_none_where_nothing_flows(g):
    x, unused, test, stopped = (g.placeholder(float) for _ in range(4))
    n = g.placeholder(int)
    y = g.cond(test > 0, lambda: 3 * x, lambda: x * n) + op("StopGradient", stopped)
    slope, again, *others = g.gradients(y, [x, x, unused, test, stopped, n])
    assert all(other is None for other in others) and slope is again
    assert run(g, [slope], {x: 1, test: 1, stopped: 1, n: 2}) == [3]
    assert g.gradients(g.gradients(3 * x, x), x) == [None]


def test_constants_and_outputs_that_depend_on_each_other(g):
    x, c = g.placeholder(float), g.constant(3.0)
    u = x * c
    v = power(g, u, 2)
    assert run(g, g.gradients(v * u + x, [x, c, u, v]), {x: 2}) == [325, 216, 108, 6]


def test_an_intermediate_x_can_be_fed(g):
    u = np.exp(g.placeholder(float))
    assert run(g, g.gradients(u * u, u), {u: 5}) == [10]


def test_an_x_inside_a_branch(g):
    x, inner = g.placeholder(float), []
    y = g.cond(x > 0, lambda: inner.append(2 * x) or inner[0] ** 2, lambda: -x)
    (slope,) = g.gradients(y, inner)
    assert [run(g, [slope], {x: value}) for value in (3, -3)] == [[12], [0]]


def test_inside_a_loop(g):
    target = g.placeholder(float)

    def descend(i, x):
        return i + 1, x - 0.25 * g.gradients((x - target) ** 2, x)[0]

    _, x = g.while_loop(lambda i, _: i < 3, descend, [0, 0.0])
    assert run(g, [x], {target: 8}) == [7]
    assert run(g, g.gradients(x, target), {target: 8}) == [0.875]


def test_higher_derivatives_through_nested_loops(g):
    x, n = g.placeholder(float, [3]), g.placeholder(int)
    _, y = g.while_loop(lambda i, _: i < n, lambda i, y: (i + 1, y * power(g, x, i)), [0, x])
    first, v = g.gradients(y, x), np.array([0.5, 1, 2])
    np.testing.assert_allclose(g.run(first, {x: v, n: 4}, "native"), [7 * v**6])
    np.testing.assert_allclose(run(g, g.gradients(first, x), {x: v, n: 4}), [42 * v**5])


def test_a_large_constant_is_not_copied(g):
    x, weights = g.placeholder(float, [20]), g.constant(np.arange(400.0).reshape(20, 20))
    found = run(g, g.gradients(weights @ x, [x, weights]), {x: np.ones(20)})
    np.testing.assert_array_equal(found[0], weights.node.attrs["value"].sum(axis=0))
    np.testing.assert_array_equal(found[1], np.ones((20, 20)))
    assert sum(node.op == "Const" and node.attrs["value"].size == 400 for node in g.nodes) == 1


def test_unknown_shapes_must_be_given_and_are_then_checked(g):
    x, z = g.placeholder(float, [None], "x"), g.placeholder(float, None, "z")
    y = op("Mul", x * x, z)
    with pytest.raises(ValueError, match=r"shape of ('x:0', 'z:0'|'z:0', 'x:0')"):
        g.gradients(y, x)
    slopes = g.gradients(y, x, shapes={x: [2], "z:0": ()})
    np.testing.assert_array_equal(run(g, slopes, {x: [1, 2], z: 3}), [[6, 12]])
    with pytest.raises(ValueError, match=r"expected shape \(2,\)"):
        run(g, slopes, {x: [1, 2, 3], z: 3})


def test_bad_use_leaves_the_graph_as_it_was(g):
    x, inner = g.placeholder(float, [None], "x"), []
    y, foreign = x * x, lw.graph.Graph().constant(1.0)
    g.while_loop(lambda v: v < 1, lambda v: inner.append(v) or v + 1, [0.0])
    before = g.nodes
    for error, message, xs, options in [
        (ValueError, "1 ys, but 2 grad_ys", x, {"grad_ys": [1, 2]}),
        (ValueError, "shape", x, {"grad_ys": [np.ones(3)]}),
        (TypeError, "dtype float64", x, {"grad_ys": [1j]}),
        (ValueError, "graph", x, {"grad_ys": [foreign]}),
        (ValueError, "cannot be given", x, {"shapes": {x: (2, 2)}}),
        (ValueError, "same loops", inner, {}),
    ]:
        with pytest.raises(error, match=message):
            g.gradients(y, xs, **({"shapes": {x: [2]}} | options))
        assert g.nodes == before
