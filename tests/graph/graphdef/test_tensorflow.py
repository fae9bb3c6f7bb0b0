"""Real TensorFlow writes what we load, and runs what we save."""

import contextlib

import numpy as np
import pytest

import loopwise as lw
from loopwise.graph import schema
from loopwise.graph.graphdef import writing
from loopwise.graph.operations.registry import OPERATIONS
from tests.graph.graphdef.texts import INT, X, load, node

pytestmark = pytest.mark.tensorflow


@pytest.fixture(scope="module")
def tf():
    return pytest.importorskip("tensorflow")


def session(tf, path):
    from google.protobuf import text_format

    message = tf.compat.v1.GraphDef()
    if path.suffix == ".pb":
        message.ParseFromString(path.read_bytes())
    else:
        text_format.Parse(path.read_text(), message)
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(message, name="")
    return contextlib.closing(tf.compat.v1.Session(graph=graph))


def export(tf, function, path):
    """The file of a function from an int32 `n`, as TensorFlow 2 writes it, and its results."""
    concrete = tf.function(function, autograph=False).get_concrete_function(
        tf.TensorSpec([], tf.int32, "n")
    )
    message = concrete.graph.as_graph_def(add_shapes=True)
    tf.io.write_graph(message, str(path.parent), path.name, as_text=path.suffix == ".pbtxt")
    return concrete, [x.name for x in concrete.outputs]


def test_trips_that_write_do_not_overlap(tf, tmp_path):
    g = lw.graph.Graph()
    v = g.variable(1)

    def trip(i, _):
        inner = g.while_loop(
            lambda j, _: j < 2, lambda j, _: (j + 1, v.assign(v.read() * 3 % 101)), [0, 0]
        )
        return i + 1, inner[1]

    last = g.while_loop(lambda i, _: i < 20, trip, [0, 0])[1]
    g.save(path := tmp_path / "writes.pb")
    assert {x.attrs["parallel_iterations"] for x in g.nodes if x.op == "Enter"} == {1}
    with session(tf, path) as s:
        s.run("restore_variables")
        assert [s.run(last.name)] == g.run(last) == [pow(3, 40, 101)]


def test_the_schema_is_tensorflows(tf):
    def fields(message, seen):
        for x in message.fields:
            inner = x.message_type
            values = x.enum_type and {y.name: y.number for y in x.enum_type.values}
            seen[message.name, x.name] = x.number, x.type, x.is_repeated, values
            if inner and (inner.name.endswith("Entry") or not any(inner.name in k for k in seen)):
                fields(inner, seen)
        return seen

    ours = fields(schema.GraphDef.DESCRIPTOR, {})
    assert ours == fields(tf.compat.v1.GraphDef.DESCRIPTOR, {})


def nested_loops(tf, n):
    def outer(i, total):
        def inner(j, x):
            return j + 1, tf.cond((i + j) % 2 == 0, lambda: x + n, lambda: x * 3 % 101)

        return i + 1, tf.while_loop(lambda j, x: j < i, inner, [0, total])[1]

    return tf.while_loop(lambda i, total: i < n, outer, [0, 1], parallel_iterations=2)


def constant_and_swapped_variables(tf, n):
    def body(i, a, b, c, d):
        return i + 1, b, a, tf.constant(9), n

    return tf.while_loop(lambda i, *_: i < n, body, [0, 1, 2, 3, 4])


def cases(tf, n):
    branches = [lambda k=k: (n * k, tf.constant(k, tf.float32)) for k in range(5)]
    return tf.switch_case(n, branches), tf.switch_case(n, [lambda: n + 1])


def calls_and_ports(tf, n):
    @tf.function(autograph=False)
    def parts(x):
        low, high = tf.split(tf.range(6) * x, 2)
        best = tf.math.top_k(high - low * low, 2)
        return best.indices, best.values, x

    @tf.function(autograph=False)
    def twice(x):
        return parts(x)[0], parts(x + 1)[1], tf.function(lambda: tf.constant(4))()

    return twice(n), parts(n)[2]


def lists(tf, n):
    return tf.scan(lambda total, x: total * 0.5 + x, tf.range(4.0) + tf.cast(n, tf.float32))


@pytest.mark.parametrize(
    "function", [nested_loops, constant_and_swapped_variables, cases, calls_and_ports, lists]
)
@pytest.mark.parametrize("suffix", [".pb", ".pbtxt"])
def test_functions_load_and_save_with_their_meaning(tf, tmp_path, function, suffix):
    path, saved = tmp_path / f"theirs{suffix}", tmp_path / f"ours{suffix}"
    concrete, fetches = export(tf, lambda n: function(tf, n), path)
    graph = lw.graph.load(path)
    assert not {"While", "StatelessWhile", "If", "Case"} & {x.op for x in graph.nodes}
    graph.save(saved)
    with session(tf, saved) as theirs:
        for n in range(-1, 7):
            wanted = [x.numpy() for x in tf.nest.flatten(concrete(tf.constant(n)))]
            for got in graph.run(fetches, {"n": n}, "dataflow"), theirs.run(fetches, {"n:0": n}):
                for a, b in zip(got, wanted, strict=True):
                    np.testing.assert_array_equal(a, b, strict=True)


def test_side_effects_happen_in_order_and_only_where_they_are_reached(tf, tmp_path, capsys):
    @tf.function(autograph=False)
    def call():
        tf.print("call")

    def function(n):
        def test(i):
            tf.print("test", i)
            return i < n

        def body(i):
            tf.cond(i % 2 == 1, lambda: tf.print("odd", i), lambda: tf.no_op())
            call()
            tf.Assert(i < 3, ["too far"])
            return [i + 1]

        tf.while_loop(test, body, [0])
        tf.print("end")
        return n

    _, fetches = export(tf, function, tmp_path / "effects.pb")
    graph = lw.graph.load(tmp_path / "effects.pb")
    capsys.readouterr()
    assert graph.run(fetches, {"n": 2}, "dataflow") == [2]
    lines = ["test 0", "call", "test 1", "odd 1", "call", "test 2", "end"]
    assert capsys.readouterr().err.splitlines() == lines
    with pytest.raises(AssertionError, match="too far"):
        graph.run(fetches, {"n": 4}, "dataflow")


def test_what_cannot_run_here_still_runs_there_after_a_save(tf, tmp_path):
    def function(n):
        def body(i, total):
            bucket = tf.strings.to_hash_bucket_fast(tf.strings.as_string(i), 100)
            return i + 1, total + bucket

        half = tf.cast(n, tf.bfloat16) * tf.constant([1.5, 2], tf.bfloat16)
        return tf.while_loop(lambda i, _: i < n, body, [0, np.int64(0)])[1], tf.cast(half, tf.int32)

    concrete, fetches = export(tf, function, tmp_path / "theirs.pb")
    lw.graph.load(tmp_path / "theirs.pb").save(tmp_path / "ours.pbtxt")
    with session(tf, tmp_path / "ours.pbtxt") as theirs:
        assert theirs.graph.get_tensor_by_name("n:0").shape == ()
        wanted = [x.numpy() for x in concrete(tf.constant(4))]
        np.testing.assert_equal(theirs.run(fetches, {"n:0": 4}), wanted)


def test_a_retired_op_is_saved_in_a_version_that_has_it(tf, tmp_path):
    from tensorflow.python.framework.op_def_registry import get

    retired = {op for op in OPERATIONS if 0 < get(op).deprecation.version <= 22}
    assert retired == writing.RETIRED_EARLY
    load(tmp_path, X, node("y", "BatchMatrixDiag", "x", T=INT)).save(tmp_path / "old.pb")
    with session(tf, tmp_path / "old.pb") as theirs:
        assert theirs.run("y:0", {"x:0": [1, 3]}).tolist() == [[1, 0], [0, 3]]
