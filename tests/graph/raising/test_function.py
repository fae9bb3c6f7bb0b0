import numpy as np
import pytest

import loopwise as lw
from loopwise import frontend, ops
from loopwise.graph.nodes import TensorShape
from tests.graph.raising.generator import op
from tests.graph.wires import Wires


def newton(shape=(), dtype=float):
    g = lw.graph.Graph()
    a = g.placeholder(dtype, shape, "a")
    (root,) = g.while_loop(
        lambda x: np.max(abs(x * x - a)) > 1e-5, lambda x: (x + a / x) / 2, [a + 1]
    )
    return g, a, root


def translated(function, *args):
    return frontend.translate(function, args, {}, frontend.History()).function.body


@pytest.fixture
def translations(monkeypatch):
    calls, translate = [], frontend.translate
    monkeypatch.setattr(frontend, "translate", lambda *args: calls.append(1) or translate(*args))
    return calls


def test_composes_with_transformations():
    g, a, root = newton()
    function, xs = g.as_function([a], [root]), np.linspace(1, 50, 9)

    def scaled(x):
        return 3 * function(x)[0]

    assert function(4) == (pytest.approx(2),)
    np.testing.assert_array_equal(lw.vmap(function)(xs)[0], [function(x)[0] for x in xs])
    np.testing.assert_allclose(lw.vmap(lw.grad(scaled))(xs), 1.5 / np.sqrt(xs), 1e-4)
    np.testing.assert_allclose(lw.hessian(scaled)(4.0), -0.75 / 8, 1e-3)


def test_compiles_once_for_each_graph_and_shape(translations):
    def constant_times(factor):
        g = lw.graph.Graph()
        x = g.placeholder(float, [None])
        return g.as_function([x], [op("Mul", x, factor)])

    def call(x):
        return chosen(x)[0]

    double, triple, compiled = constant_times(2.0), constant_times(3.0), lw.jit(call)
    translations.clear()
    for chosen, factor in [(double, 2), (triple, 3)] * 2:
        for x in np.ones(2), np.arange(2.0), np.ones(3):
            np.testing.assert_array_equal(compiled(x), factor * x)
    assert len(translations) == 4


def test_many_graphs_do_not_evict_each_other(translations):
    g = lw.graph.Graph()
    x = g.placeholder(float)
    outputs = [op("Mul", x, float(k)) for k in range(40)]
    functions = [lw.jit(g.as_function([x], [y]), backend="numpy") for y in outputs]
    translations.clear()
    assert [function(1.0)[0] for function in functions * 2] == [*range(40)] * 2
    assert len(translations) == 40


def test_a_scalar_loop_is_one_plain_loop_for_any_trip_count(translations):
    g = lw.graph.Graph()
    n = g.placeholder(int)
    _, total = g.while_loop(lambda i, s: i < n, lambda i, s: (i + 1, s + i), [0, 0])
    kinds = [x.primitive for x in translated(g.as_function([n], [total]), 5).walk()]
    assert kinds == [ops.while_, ops.less, ops.add, ops.add]
    translations.clear()
    for count in 0, 100_000:
        assert g.run([total], {n: count}, engine="native") == [sum(range(count))]
    assert len(translations) == 1


def test_arguments_are_cast_and_checked():
    g = lw.graph.Graph()
    x, n = g.placeholder(np.float32, (2, None), "x"), g.placeholder(np.int8, (), "n")
    function = g.as_function([x, n], [x, n])
    first, second = function([[1, 2], [3, 4]], 5)
    assert (first.dtype, second.dtype, first.sum(), second) == (np.float32, np.int8, 10, 5)
    assert function(first, np.uint8(7))[1] == 7
    for error, message, *args in [
        (TypeError, "cannot hold", first, np.uint8(200)),
        (TypeError, r"one argument for each feed \(x:0, n:0\), but got 1", first),
        (TypeError, "'n:0' must have dtype int8, not float64", first, 1.5),
        (TypeError, "'n:0' must have dtype int8, which cannot hold", first, 300),
        (ValueError, r"'x:0' must have shape \(2, None\), not \(3, 2\)", np.ones((3, 2)), 1),
    ]:
        with pytest.raises(error, match=message):
            function(*args)


def test_a_large_constant_is_an_argument():
    g, weights = lw.graph.Graph(), np.random.default_rng(0).normal(size=(300, 300))
    x = g.placeholder(float, [300])
    function = g.as_function([x], [g.constant(weights) @ x])
    assert (300, 300) in [param.shape for param in translated(function, weights[0]).params]
    np.testing.assert_allclose(function(weights[0])[0], weights @ weights[0])


def test_an_error_names_its_node_and_its_example():
    g = lw.graph.Graph()
    k = g.placeholder(int)
    y = g.add("GatherV2", [np.arange(3.0), k, 0], name="pick").outputs[0]
    messages = set()
    for engine in "dataflow", "native":
        with pytest.raises(IndexError, match="GatherV2 node 'pick': index 3") as caught:
            g.run([y], {k: 3}, engine=engine)
        messages.add(str(caught.value))
    with pytest.raises(IndexError, match="'pick'") as caught:
        lw.vmap(g.as_function([k], [y]))(np.array([0, 2, 7, 9]))
    assert len(messages) == 1 and caught.value.example == 2


def test_an_untaken_branch_does_not_fail_loop_or_spoil_a_gradient():
    g = lw.graph.Graph()
    x = g.placeholder(float)

    def risky():
        check = g.add("Assert", [x > 0, x])
        with g.control_dependencies([check]):
            return np.sqrt(g.while_loop(lambda v: v < 4, lambda v: 2 * v, [g.identity(x)])[0])

    function = g.as_function([x], [g.cond(x > 0, risky, lambda: -x)])
    found = lw.vmap(lw.value_and_grad(lambda v: function(v)[0]))(np.array([-1.0, 0.0, 1.0]))
    np.testing.assert_array_equal(found, [[1, 0, 2], [-1, -1, 1]])


def test_a_shape_stays_constant_through_nested_loops():
    g = lw.graph.Graph()
    x, n = g.placeholder(float, [6]), g.placeholder(int)

    def repeat(step, x, shape):
        return g.while_loop(lambda i, *_: i < n, lambda i, *s: (i + 1, *step(*s)), [0, x, shape])[
            1:
        ]

    def step(x, shape):
        total = g.add("Sum", [op("Reshape", x, shape), [0, 1]], shapes=[()]).outputs[0]
        return x + total, g.cond(total > 0, lambda: shape, lambda: shape)

    y, _ = repeat(lambda *s: repeat(step, *s), x, g.constant([2, 3]))
    feeds = {x: np.arange(6.0), n: 2}
    np.testing.assert_array_equal(g.run([y], feeds, "native"), g.run([y], feeds, "dataflow"))


def test_shapes_are_inferred_for_nodes_that_state_none():
    g, w = lw.graph.Graph(), Wires()
    x = w("Placeholder", dtype=np.dtype(float), shape=TensorShape((None, 4)))
    anything = w("Placeholder", dtype=np.dtype(float))
    product = w("MatMul", x, np.ones((4, 3)))
    cases = [
        (product, (None, 3)),
        (w("Reshape", w("Sum", product, 0), w("Pack", 3, 1)), (3, 1)),
        (w.loop(w.const(3), product, lambda i, v: w("Tanh", v)), (None, 3)),
        (
            w.loop(w.const(3), w.const([1.0]), lambda i, v: w("Tile", v, w.const([2], after=[i]))),
            (None,),
        ),
        (w("MatMul", x, np.ones((5, 3))), None),
        (w("Neg", anything), None),
    ]
    assert [g._infer_shape(output) for output, _ in cases] == [shape for _, shape in cases]


def test_shapes_are_inferred_inside_an_open_loop():
    g = lw.graph.Graph()
    (y,) = g.while_loop(lambda v: v[0] < 9, lambda v: np.sum(op("Relu", v)) + v, [np.ones(3)])
    np.testing.assert_array_equal(g.run([y], engine="native"), [[16, 16, 16]])


def test_a_length_that_is_computed_but_stays_the_same():
    g = lw.graph.Graph()
    x, gap = g.placeholder(float, [4]), g.placeholder(int)

    def negate(i, v):
        return i + 1, np.concatenate([v[:i], -v[i : i + 1], v[i + gap :]])

    _, y = g.while_loop(lambda i, _: i < 2, negate, [0, x], shape_invariants=[(), (None,)])
    function = lw.jit(g.as_function([x, gap], [y]), backend="numpy")
    assert function(np.arange(1.0, 5), 1)[0].tolist() == [-1, -2, 3, 4]
    with pytest.raises(lw.UnsupportedError, match=r"shape \(4,\) at one time and \(3,\)"):
        lw.vmap(function, (None, 0), backend="numpy")(np.ones(4), np.array([1, 2]))
    feeds = {x: np.arange(1.0, 5), gap: 2}
    assert g.run(y, feeds, "native")[0].tolist() == [-1, -3]
    assert g.run(g.gradients(y, x), feeds, "dataflow")[0].tolist() == [-1, 0, -1, 0]
    assert g.add("Neg", [y]).outputs[0].shape in (None, (None,))


def test_a_length_that_only_one_side_of_a_branch_computes():
    g = lw.graph.Graph()
    x, k = g.placeholder(float, [3]), g.placeholder(int)
    y = g.cond(k > 0, lambda: np.concatenate([x[k:], x[:k]]), lambda: x)
    rolled = lw.vmap(g.as_function([x, k], [y]), (None, 0), backend="numpy")
    assert rolled(np.arange(3.0), np.array([0, 2]))[0].tolist() == [[0, 1, 2], [2, 0, 1]]


def test_an_empty_array_takes_lengths_that_depend_on_the_data():
    g = lw.graph.Graph()
    n = g.placeholder(int)
    function = g.as_function([n], [op("Reshape", g.constant(np.zeros(0)), np.stack([n, 0 * n]))])
    lengths = lw.vmap(lambda n: len(function(n)[0]), backend="numpy")
    assert lengths(np.array([2, 5])).tolist() == [2, 5]


def test_an_array_is_read_before_it_is_overwritten():
    g = lw.graph.Graph()
    x, k = g.placeholder(float, [50]), g.placeholder(int)
    written = op("TensorScatterUpdate", x, g.constant([[3]]), g.constant([0.0]))
    read = op("Gather", x, k * k + k + 1)
    body = translated(g.as_function([x, k], [written, read]), np.ones(50), 1)
    uses = [y.primitive for y in body.ops if y.operands and y.operands[0].shape == (50,)]
    assert uses == [ops.view, ops.scatter]


def test_constants_are_folded_under_a_gradient():
    g = lw.graph.Graph()
    x = g.placeholder(float)
    function = g.as_function([x], [x * op("Maximum", g.constant(2.0), g.constant(3.0))])
    assert lw.grad(lambda v: function(v)[0], backend="numpy")(1.0) == 3
