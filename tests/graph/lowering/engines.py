"""Running lowered functions, on the token executor or in TensorFlow, against plain Python."""

import collections

import numpy as np

import loopwise as lw
from loopwise.graph import Graph, from_function
from tests.oracle import leaves


class Engine:
    def check(self, fn, *args, rtol=0, plain=None, unknown=False):
        """With `unknown`, the graph does not know the arguments' first lengths."""
        graph = with_unknown_lengths(fn, *args) if unknown else from_function(fn, *args)
        with np.errstate(all="ignore"):
            expected = leaves((plain or fn)(*(x.copy() for x in args)))
        for name, actual, wanted in zip(
            graph.outputs, self.run(graph, *args), map(np.asarray, expected), strict=True
        ):
            if rtol and wanted.dtype.kind in "fc":
                np.testing.assert_allclose(actual, wanted, rtol=rtol, strict=True)
            else:
                np.testing.assert_array_equal(actual, wanted, strict=True)
            sizes = zip(graph.output(name).shape, wanted.shape, strict=True)
            assert all(declared in (None, size) for declared, size in sizes)
        return graph

    def check_mapped(self, fn, *args, **options):
        def plain(*args):
            rows = [leaves(fn(*example)) for example in zip(*args)]
            return [np.stack(column) for column in zip(*rows)]

        return self.check(lw.vmap(fn), *args, plain=plain, **options)


class Dataflow(Engine):
    failure = AssertionError

    def run(self, graph, *args):
        return graph.run(graph.outputs, dict(zip(graph.inputs, args)), engine="dataflow")


class TensorFlow(Engine):
    def __init__(self, tf, path):
        self.tf, self.path, self.failure = tf, path, tf.errors.InvalidArgumentError

    def run(self, graph, *args):
        graph.save(self.path)
        v1 = self.tf.compat.v1
        with v1.Graph().as_default():
            v1.import_graph_def(v1.GraphDef.FromString(self.path.read_bytes()), name="")
            with v1.Session() as session:
                return session.run(graph.outputs, dict(zip(graph.inputs, args)))


def with_unknown_lengths(fn, *args):
    graph = Graph()
    inputs = [graph.placeholder(x.dtype, (None, *x.shape[1:]) if x.shape else ()) for x in args]
    graph.inputs = [x.name for x in inputs]
    graph.outputs = [x.name for x in leaves(lw.jit(fn)(*inputs))]
    return graph


def work(graph):
    """How many nodes there are of each op, besides those that only hold a value."""
    idle = "Const", "Identity", "Placeholder"
    return dict(collections.Counter(node.op for node in graph.nodes if node.op not in idle))
