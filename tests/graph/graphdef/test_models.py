"""Models, variables and random ops from TensorFlow, which also gives the right results."""

import numpy as np
import pytest

import loopwise as lw

pytestmark = pytest.mark.tensorflow


@pytest.fixture
def tf():
    return pytest.importorskip("tensorflow")


@pytest.fixture(params=["dataflow", "native"])
def engine(request, quick_code):
    return request.param


def assert_close(got, wanted):
    for a, b in zip(got, wanted, strict=True):
        if b is None or np.asarray(b).dtype.kind != "f":
            np.testing.assert_array_equal(a, b, strict=True)
        else:
            tolerance = np.finfo(b.dtype).eps ** 0.7
            np.testing.assert_allclose(a, b, tolerance, tolerance, strict=True)


def compare(tf, build, folder, engine, runs=2):
    """`build` gives lists of tensors. Each list is one run, and all are repeated."""
    v1 = tf.compat.v1
    with tf.Graph().as_default() as theirs, v1.Session() as session:
        steps = [[x.name for x in step] for step in build(tf)]
        start = v1.global_variables_initializer().name
        (folder / "graph.pb").write_bytes(theirs.as_graph_def().SerializeToString())
        ours = lw.graph.load(folder / "graph.pb")
        for step in [[start], *steps * runs]:
            assert_close(ours.run(step, engine=engine), session.run(step))
    return ours


@pytest.fixture
def old_control_flow(tf):
    tf.compat.v1.disable_control_flow_v2()
    yield
    tf.compat.v1.enable_control_flow_v2()


def updates(tf, is_resource):
    v1 = tf.compat.v1
    v = v1.Variable(np.arange(6.0).reshape(3, 2), use_resource=is_resource, name="v")
    rows, writes = np.array([[1.0, 2], [3, 4]]), []
    for make in [
        lambda: v1.assign_add(v, np.ones((3, 2))),
        lambda: v1.assign_sub(v, 0.5 * v.read_value()),
        lambda: v1.scatter_add(v, [2, 2], rows),
        lambda: v1.scatter_update(v, [0], rows[:1]),
        lambda: v1.scatter_nd_sub(v, [[1, 1]], rows[0, :1]),
        lambda: v.scatter_mul(tf.IndexedSlices(tf.constant(rows), [0, 1])),
        lambda: v.scatter_div(tf.IndexedSlices(tf.constant(rows), [2, 2])),
        lambda: v.scatter_max(tf.IndexedSlices(tf.constant(1.5, tf.float64), [1])),
        lambda: v[1:, 0].assign(rows[1]),
    ]:
        with tf.control_dependencies(writes[-1:]):
            writes.append(make())
    with tf.control_dependencies(writes):
        reads = [v.read_value(), tf.gather(v if is_resource else v._ref(), [2, 0])]
    step = v1.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(v * v))
    return [[*reads, v1.is_variable_initialized(v)], [step], [v.value()]]


def control_flow(tf, is_resource):
    v1 = tf.compat.v1
    v, w = (v1.Variable(x, use_resource=is_resource) for x in (1, 5))

    def body(i, total):
        with tf.control_dependencies([total]):
            odd = tf.equal(i % 2, 1)
            written = tf.cond(odd, lambda: v1.assign_add(v, i), lambda: v1.assign_sub(w, i))
        with tf.control_dependencies([written]):
            return i + 1, total * 2 + v.read_value() * w.read_value()

    _, total = tf.while_loop(lambda i, _: i < 5, body, [0, 0], parallel_iterations=1)
    either = tf.cond(v > 6, lambda: v1.assign(w, 0), lambda: v1.assign(w, 9))
    return [[total], [tf.identity(either)], [v.value(), w.value()]]


@pytest.mark.parametrize("is_resource", [False, True])
@pytest.mark.parametrize("build", [updates, control_flow])
def test_variables(tf, old_control_flow, build, is_resource, engine, tmp_path):
    compare(tf, lambda tf: build(tf, is_resource), tmp_path, engine)


def through_snapshots(tf):
    """Plain uses of an old variable, which take its `v/read`."""
    v1 = tf.compat.v1
    v = v1.Variable([1.0, 2.0], use_resource=False, name="v")
    added = v1.assign_add(v, [1.0, 1.0])
    with tf.control_dependencies([added]):
        after = [tf.identity(v), v * v, tf.cond(added[0] > 2, lambda: v + 1, lambda: -v)]
    with tf.control_dependencies([v1.assign(v, v * 3)]):
        replaced = v + 1

    def body(i, total):
        with tf.control_dependencies([total]):
            written = v1.assign_sub(v, [1.0, 2.0])
        with tf.control_dependencies([written]):
            return i + 1, total * 2 + tf.cond(i > 0, lambda: v * 2, lambda: v * 5) + v

    _, total = tf.while_loop(lambda i, _: i < 3, body, [0, tf.zeros(2)], parallel_iterations=1)
    return [after, [replaced], [total], [v.value()]]


def test_an_op_after_a_write_sees_it_through_the_snapshot(tf, old_control_flow, engine, tmp_path):
    compare(tf, through_snapshots, tmp_path, engine)


def test_variables_in_functions(tf, engine, tmp_path):
    compare(tf, lambda tf: control_flow(tf, True), tmp_path, engine)


def test_tensorflow_runs_what_is_saved(tf, old_control_flow, tmp_path):
    """With an optimizer that does not run here."""
    v1 = tf.compat.v1
    with tf.Graph().as_default() as graph:
        v = v1.Variable([1.0, 2.0], use_resource=False, name="v")
        v1.train.AdamOptimizer(0.5).minimize(tf.reduce_sum(v * v), name="step")
        v1.global_variables_initializer()
    (tmp_path / "old.pb").write_bytes(graph.as_graph_def().SerializeToString())
    ours = lw.graph.load(tmp_path / "old.pb")
    with pytest.raises(ValueError, match="'v' has no value yet"):
        ours.run("v")
    ours.run("init")
    ours.save(tmp_path / "new.pb")
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(v1.GraphDef.FromString((tmp_path / "new.pb").read_bytes()), name="")
        for name in "restore_variables", "step":
            session.run(name)
        np.testing.assert_allclose(session.run("v:0"), [0.5, 1.5], 1e-5)


def draws(tf, dtype):
    raw, seed, logits = tf.raw_ops, [-3, 2**31 - 1], np.array([[0, 1, -np.inf, 0.5]] * 2, dtype)
    integer = tf.int64 if dtype == np.float64 else tf.int32
    low, high = tf.constant(-7, integer), tf.constant(integer.max, integer)
    tf.compat.v1.set_random_seed(4)
    generator = tf.random.Generator.from_seed(2**70 + 5, "philox")
    return [
        [
            tf.random.uniform([3, 3], dtype=dtype),
            tf.random.normal([5], dtype=dtype),
            tf.random.truncated_normal([101], dtype=dtype),
            tf.random.uniform([5], low, high, integer),
            tf.random.categorical(logits, 7),
            tf.random.shuffle(np.arange(14).reshape(7, 2)),
            tf.random.stateless_normal([], seed, dtype=dtype),
            tf.random.stateless_uniform([3], seed, low, high, integer),
            tf.random.stateless_uniform([3], seed, None, None, integer),
            tf.random.stateless_categorical(logits, 3, seed),
            tf.random.experimental.stateless_shuffle(np.arange(6), seed),
            raw.StatelessTruncatedNormal(shape=[9], seed=seed, dtype=dtype),
            raw.StatelessRandomUniformInt(shape=[2], seed=seed, minval=low, maxval=high),
            tf.random.gamma([20], np.array([0.3, 1, 4]), dtype=dtype),
            tf.random.poisson([20], np.array([0, 3, 40], dtype), tf.int32),
            tf.random.stateless_gamma([4, 2], seed, np.array([0.5, 2]), dtype=dtype),
            raw.StatelessRandomGammaV2(shape=[3], seed=seed, alpha=dtype(2)),
            tf.random.stateless_poisson([4, 2], seed, [5, 15]),
            generator.uniform([3], dtype=dtype),
        ]
    ]


@pytest.mark.parametrize(
    ("dtype", "engine"),
    [*((x, "dataflow") for x in (np.float16, np.float32, np.float64)), (np.float32, "native")],
)
def test_seeded_numbers(tf, dtype, engine, tmp_path, quick_code):
    compare(tf, lambda tf: draws(tf, dtype), tmp_path, engine)


def test_a_checkpoint_beside_a_meta_graph(tf, tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        old = v1.Variable([1.0, 2.0], use_resource=False, name="old")
        new, text = v1.Variable(3.0, name="new"), v1.Variable(["a", "b" * 200], name="text")
        many = [v1.Variable(k, name=f"many{k}") for k in range(40)]
        tf.identity(old * new * v1.placeholder(tf.float32, [], "x"), "y")
        session.run(v1.global_variables_initializer())
        v1.train.Saver([old, new, text, *many], sharded=True).save(
            session, str(tmp_path / "m.ckpt")
        )
    g = lw.graph.load(tmp_path / "m.ckpt.meta")
    assert (g.inputs, g.outputs) == (["x:0"], ["y:0"])
    y, words, last = g.run(["y", "text", "many39"], {"x": 2})
    assert (y.tolist(), words.tolist(), last) == ([6, 12], [b"a", b"b" * 200], 39)


@pytest.mark.parametrize("layer", ["LSTM", "GRU"])
def test_keras_exports(tf, layer, tmp_path, quick_code):
    layers = tf.keras.layers
    model = tf.keras.Sequential(
        [
            tf.keras.Input([None], dtype="int32"),
            layers.Embedding(9, 3, mask_zero=layer == "GRU"),
            getattr(layers, layer)(4, dropout=0.1),
            layers.Dense(2),
        ]
    )
    model.export(tmp_path, verbose=False)
    g, x = lw.graph.load(tmp_path), np.array([[1, 5, 2, 8], [3, 7, 0, 0]], np.int32)
    with tf.GradientTape() as tape:
        y = model(x)
    for engine in "dataflow", "native":
        assert_close(g.run(g.outputs, {g.inputs[0]: x}, engine), [y.numpy()])
    used = {x.node for node in g.nodes if node.op == "IdentityN" for x in node.inputs}
    (kernel,) = (v for v in g.variables.values() if v.handle.node in used and "recurrent" in v.name)
    slope = g.gradients(g.outputs, kernel, shapes={g.inputs[0]: x.shape})
    wanted = tape.gradient(y, model.layers[1].cell.recurrent_kernel)
    assert_close(g.run(slope, {g.inputs[0]: x}, "dataflow"), [wanted.numpy()])
