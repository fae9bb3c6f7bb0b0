"""TensorFlow's own gradient graphs, which use stacks, lists of lists and optionals."""

import numpy as np
import pytest

import loopwise as lw

pytestmark = pytest.mark.tensorflow


def repeat(tf, count, step, start):
    return tf.while_loop(lambda i, _: i < count, lambda i, v: (i + 1, step(i, v)), [0, start])[1]


def nested(tf, x):
    return repeat(tf, 3, lambda i, v: repeat(tf, i + 1, lambda _, u: tf.tanh(u * x), v), x)


def branching(tf, x):
    return repeat(tf, 4, lambda _, v: tf.cond(v[0] > 0, lambda: tf.sin(4 * v), lambda: v * v), x)


def scanned(tf, x):
    return tf.cond(x[0] > 0, lambda: tf.scan(lambda a, b: tf.tanh(a * b + 1), x), lambda: x * x)


def test_a_vectorized_scan_compiles(tmp_path):
    """It sets the elements of a list of lists."""
    tf, rows = pytest.importorskip("tensorflow"), np.arange(6.0).reshape(2, 3)
    mapped = tf.function(lambda x: tf.vectorized_map(lambda row: tf.scan(tf.add, row), x))
    graph = mapped.get_concrete_function(tf.TensorSpec([None, 3], tf.float64)).graph
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    function = lw.graph.load(tmp_path / "graph.pb").as_function(["x:0"], [graph.outputs[0].name])
    np.testing.assert_array_equal(lw.jit(function, backend="numpy")(rows)[0], rows.cumsum(1))


@pytest.mark.parametrize("functional", [False, True])
@pytest.mark.parametrize("function", [nested, branching, scanned])
def test_gradient_graphs_compile(function, functional, tmp_path, monkeypatch):
    tf = pytest.importorskip("tensorflow").compat.v1
    switches = pytest.importorskip("tensorflow.python.ops.control_flow_util")
    monkeypatch.setattr(switches, "ENABLE_CONTROL_FLOW_V2", functional)
    with tf.Graph().as_default() as graph:
        x = tf.placeholder(tf.float64, [None], "x")
        slope = tf.identity(tf.gradients(function(tf, x), x)[0], "slope")
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    loaded = lw.graph.load(tmp_path / "graph.pb")
    compiled = lw.jit(loaded.as_function(["x:0"], ["slope:0"]), backend="numpy")
    with tf.Session(graph=graph) as session:
        for point in np.array([[0.9, 1, -1], [-0.2, 1, 0.1]]):
            np.testing.assert_allclose(compiled(point)[0], session.run(slope, {x: point}), 1e-9)
