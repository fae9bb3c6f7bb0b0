"""The partitions that TensorFlow makes for two CPU devices, with its own control loops."""

import numpy as np
import pytest

import loopwise as lw
from tests.graph.workers.devices import joined

pytestmark = pytest.mark.tensorflow

SECOND = "/device:CPU:1"


@pytest.fixture
def tf():
    v1 = pytest.importorskip("tensorflow").compat.v1
    v1.disable_control_flow_v2()
    yield v1
    v1.enable_control_flow_v2()


def loop(tf, x):
    def body(i, y):
        with tf.device(SECOND):
            y = tf.sin(y) * x
        return i + 1, y + 1

    return tf.while_loop(lambda i, y: i < 4, body, [0, x])[1]


def nested_loops_and_a_branch(tf, x):
    def far(y):
        with tf.device(SECOND):
            return tf.tanh(y) + x

    def inner(j, y):
        return j + 1, tf.cond(tf.equal(j % 2, 0), lambda: far(y), lambda: y * 1.5)

    def outer(i, y):
        return i + 1, tf.while_loop(lambda j, y: j < i, inner, [0, far(y)])[1]

    return tf.while_loop(lambda i, y: i < 4, outer, [0, x])[1]


def loop_in_a_branch(tf, x):
    return tf.cond(x > 0, lambda: loop(tf, x), lambda: -x)


def scan(tf, x):
    def step(total, row):
        with tf.device(SECOND):
            return tf.cos(total) * row

    return tf.reduce_sum(tf.scan(step, x * np.arange(1.0, 5.0), x))


@pytest.mark.parametrize("build", [loop, nested_loops_and_a_branch, loop_in_a_branch, scan])
def test_values_and_gradients(tf, client, build, tmp_path):
    with tf.Graph().as_default() as graph:
        x = tf.placeholder(tf.float64, (), "x")
        y = build(tf, x)
        fetches = [y, *tf.gradients(y, x, colocate_gradients_with_ops=True)]
    config, metadata = tf.ConfigProto(device_count={"CPU": 2}), tf.RunMetadata()
    rewrites = config.graph_options.rewrite_options
    rewrites.arithmetic_optimization = rewrites.remapping = rewrites.OFF  # They make private ops.
    with tf.Session(graph=graph, config=config) as session:
        session.run(fetches, {x: 1.0}, tf.RunOptions(output_partition_graphs=True), metadata)
        wanted = {value: session.run(fetches, {x: value}) for value in (0.7, -0.4)}

    parts = []
    for message in metadata.partition_graphs:
        (tmp_path / "part.pb").write_bytes(message.SerializeToString())
        parts.append(lw.graph.load(tmp_path / "part.pb"))
        assert {"_Send", "_Recv", "Enter"} <= {node.op for node in parts[-1].nodes}
    assert len(parts) == 2
    nodes = [node for message in metadata.partition_graphs for node in message.node]
    (feed,) = (node.name for node in nodes if node.op == "_Arg")
    results = {node.attr["index"].i: node.name for node in nodes if node.op == "_Retval"}
    names = [results[sorted(y.name for y in fetches).index(x.name)] for x in fetches]

    whole = joined(parts)
    for value, expected in wanted.items():
        for executor in client, None:
            found = whole.run(names, {feed: value}, executor=executor)
            np.testing.assert_allclose(found, expected, rtol=1e-12)
