"""Dataflow graphs: a long scalar loop beside TensorFlow's executor, and the cost of large files.

TensorFlow runs the very file that loopwise saved. Every result is checked against plain Python.
"""

import argparse
import gc
import itertools
import os
import tempfile
import time
from pathlib import Path

import numpy as np

import loopwise as lw
from benchmarks.timing import best_seconds, table, timed


def step(i, x):
    return i + 1, x * 0.999 + 1.0


def scalar_loop():
    graph = lw.graph.Graph()
    trips = graph.placeholder(np.int64, name="trips")
    start = [graph.constant(np.int64(0)), graph.constant(np.float64(0))]
    return graph, graph.while_loop(lambda i, x: i < trips, step, start)[1].name


def tensorflow_session(path):
    import tensorflow as tf

    message = tf.compat.v1.GraphDef.FromString(path.read_bytes())
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(message, name="")
    return tf.compat.v1.Session(graph=graph)


def compare_engines(trips, folder):
    graph, result = scalar_loop()
    graph.save(folder / "loop.pb")
    session, feeds = tensorflow_session(folder / "loop.pb"), {"trips:0": trips}
    calls = {
        "TensorFlow": lambda: session.run([result], feeds),
        "dataflow": lambda: graph.run([result], feeds, engine="dataflow"),
        "native": lambda: graph.run([result], feeds, engine="native"),
    }
    state = 0, 0.0
    for _ in range(trips):
        state = step(*state)
    seconds = {}
    for name, call in calls.items():
        np.testing.assert_allclose(call(), [state[1]], rtol=1e-12)
        seconds[name] = best_seconds(call, budget=3)
    peer = seconds["TensorFlow"]
    rows = [(name, x * 1e3, x / peer, peer / x) for name, x in seconds.items()]
    print(table((f"{trips:,} trips", "ms", "times slower", "times faster"), rows))


def deep_network(layers):
    """Convolutions with their batch normalization written out, as Keras freezes them."""
    graph, rng = lw.graph.Graph(), np.random.default_rng(0)
    x = graph.placeholder(np.float32, (1, 8, 8, 32), "x")

    def op(name, *inputs, **attrs):
        return graph.add(name, inputs, attrs, shapes=[x.shape]).outputs[0]

    def weights(low, high, *shape):
        return graph.identity(graph.constant(rng.uniform(low, high, shape).astype(np.float32)))

    for _ in range(layers):
        y = op("Conv2D", x, weights(-0.1, 0.1, 3, 3, 32, 32), strides=(1, 1, 1, 1), padding="SAME")
        scale, variance, mean, offset = (weights(0.5, 1, 32) for _ in range(4))
        factor = scale / np.sqrt(variance + 1e-3)
        x = op("Tanh", y * factor + (offset - mean * factor))
    return graph, x


def compile_networks():
    os.environ["LOOPWISE_CACHE_DIR"] = ""
    rows, feeds = [], {"x": np.ones((1, 8, 8, 32), np.float32)}
    for layers in 80, 320:
        graph, y = deep_network(layers)
        start = time.process_time()
        found = graph.run(y, feeds, "native")
        seconds, nodes = time.process_time() - start, len(graph.nodes)
        np.testing.assert_allclose(found, graph.run(y, feeds, "dataflow"), atol=1e-3)
        rows.append((f"{layers} layers", nodes, seconds, seconds / nodes * 1e3))
    print(table(("Compiling a network", "nodes", "CPU seconds", "ms a node"), rows))


def chain(graph, x, nodes):
    """Additions in a row, each with a constant of its own."""
    for _ in range(nodes // 2):
        x = x + 1.0
    return x, nodes // 2


def fan(graph, x, nodes):
    """Additions side by side, and one sum of them all."""
    return graph.add("AddN", [x + 1.0 for _ in range(nodes // 2)]), nodes // 2


def loops(graph, x, nodes):
    """Loops of two trips in a row, of 20 nodes each."""
    for _ in range(nodes // 20):
        _, x = graph.while_loop(lambda i, x: i < 2, lambda i, x: (i + 1, x + 1.0), [0, x])
    return x, nodes // 20 * 2


def save(build, nodes, path):
    """Returns the number of nodes, the result's name, and its value where `x` is zero."""
    graph = lw.graph.Graph()
    result, expected = build(graph, graph.placeholder(np.float64, name="x"), nodes)
    graph.save(path)
    return len(graph.nodes), result.name, expected


def load_and_run(path, result, expected):
    gc.collect()  # Or freeing the last graph would count against this one.
    graph, loading = timed(lambda: lw.graph.load(path))
    (total,), running = timed(lambda: graph.run([result], {"x": 0.0}, engine="dataflow"))
    np.testing.assert_equal(total, expected)
    return loading, running


def measure_scaling(sizes, folder):
    rows, path = [], folder / "large.pb"
    for build, size in itertools.product([chain, fan, loops], sizes):
        nodes, *answer = save(build, size, path)
        loading, running = min((load_and_run(path, *answer) for _ in range(3)), key=sum)
        each = (loading + running) / nodes
        rows.append((f"{build.__name__}, {size:,} nodes", loading * 1e3, running * 1e3, each * 1e6))
    print(table(("Graph", "load, ms", "first run, ms", "both, µs a node"), rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trips", type=int, default=100_000)
    parser.add_argument("--nodes", type=int, nargs="+", default=[10_000, 100_000])
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure_scaling(flags.nodes, Path(folder))
        print()
        compare_engines(flags.trips, Path(folder))
    print()
    compile_networks()


if __name__ == "__main__":
    main()
