"""Loops and conditionals, against the same program in plain Python."""

import numpy as np
import pytest

import loopwise as lw
from loopwise.graph import Graph


class Plain:
    """The builder's control flow, on real values."""

    def while_loop(self, cond, body, inputs):
        return list(lw.while_loop(cond, body, inputs))

    cond = staticmethod(lw.cond)


def collatz(g, n, x):
    def step(n, steps):
        return g.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), steps + 1

    return g.while_loop(lambda n, steps: n > 1, step, [n, 0])


def nested_loops(g, n, x):
    def outer(i, total):
        return i + 1, g.while_loop(lambda j, s: j < i, lambda j, s: (j + 1, s + x), [0, total])[1]

    return g.while_loop(lambda i, total: i < n, outer, [0, 0.0])


def constant_and_invariant_results(g, n, x):
    return g.while_loop(lambda i, *_: i < n, lambda i, *_: (i + 1, 7, x, x * x), [0, 0, 0.0, 0.0])


def invariant_inner_loop(g, n, x):
    def outer(i, total):
        return i + 1, g.while_loop(lambda y: y < 10, lambda y: y * 2, [x])[0]

    return g.while_loop(lambda i, total: i < n, outer, [0, 0.0])


def invariant_branch(g, n, x):
    def body(i, y):
        return i + 1, g.cond(n > 3, lambda: x, lambda: 2.0)

    return g.while_loop(lambda i, y: i < n, body, [0, 0.0])


def loop_in_branch(g, n, x):
    def counted():
        return g.while_loop(lambda i: i < 4, lambda i: i + 1, [0])[0]

    return [g.cond(n > 3, counted, lambda: g.cond(x > 0, lambda: n, lambda: -1))]


def loop_in_test(g, n, x):
    def square_is_small(i):
        return g.while_loop(lambda j, s: j < i, lambda j, s: (j + 1, s + i), [0, 0])[1] < n

    return g.while_loop(square_is_small, lambda i: i + 1, [0])


def swap(g, n, x):
    return g.while_loop(lambda i, a, b: i < n, lambda i, a, b: (i + 1, b, a), [0, x, -1.0])


def doubled_in_branch(g, n, x):
    return [g.cond(n > 3, lambda: n + n, lambda: n)]


def never(g, n, x):
    return g.while_loop(lambda y: False, lambda y: y + 1, [x])


def nests_from_branches(g, n, x):
    result = g.cond(n > 3, lambda a: {"p": a, "q": (1, x)}, lambda a: {"q": (n, a), "p": -a}, x * 2)
    return [result["p"], *result["q"]]


PROGRAMS = [
    collatz,
    nested_loops,
    constant_and_invariant_results,
    invariant_inner_loop,
    invariant_branch,
    loop_in_branch,
    loop_in_test,
    swap,
    doubled_in_branch,
    never,
    nests_from_branches,
]


def build(program):
    g = Graph()
    return g, program(g, g.placeholder(np.int64, name="n"), g.placeholder(float, name="x"))


def assert_like_plain(program, run):
    for n in 0, 1, 7:
        wanted = program(Plain(), np.int64(n), np.float64(1.5))
        for got, value in zip(run({"n:0": n, "x:0": 1.5}), wanted, strict=True):
            np.testing.assert_array_equal(got, value, strict=True)


@pytest.mark.parametrize("engine", ["dataflow", "native"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_control_flow(program, engine):
    g, results = build(program)
    assert_like_plain(program, lambda feeds: g.run(results, feeds, engine))


@pytest.mark.tensorflow
@pytest.mark.parametrize("program", PROGRAMS)
def test_tensorflow_runs_what_is_built(program, tmp_path):
    tf = pytest.importorskip("tensorflow").compat.v1
    g, results = build(program)
    g.save(tmp_path / "graph.pb")
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(tf.GraphDef.FromString((tmp_path / "graph.pb").read_bytes()), name="")
        assert_like_plain(program, lambda feeds: session.run([x.name for x in results], feeds))


def snapshot(g):
    return [
        (node.name, node.op, [x if x is None else x.name for x in node.inputs], node.control_inputs)
        for node in g.nodes
    ]


def wire_counter(g, limit, step):
    head, _ = g.merge([g.enter(0, "count"), None])
    done, going = g.switch(head, g.loop_cond(head < g.enter(limit, "count", constant=True)))
    g.next_iteration(step(going), head)
    return g.exit(done)


@pytest.mark.parametrize("engine", ["dataflow", "native"])
@pytest.mark.parametrize(
    "step",
    [
        lambda g, i: i + 3,
        lambda g, i: i + g.constant(3),
        lambda g, i: np.sum(np.stack([i, np.int64(3)])),
        lambda g, i: g.cond(i < 100, lambda: i + 3, lambda: 0),
        lambda g, i: i + g.while_loop(lambda j, k: j < 3, lambda j, k: (j + 1, k), [0, i])[0],
    ],
)
def test_hand_wired_loop(step, engine):
    g = Graph()
    n = g.placeholder(np.int64)
    assert g.run(wire_counter(g, n, lambda i: step(g, i)), {n: 10}, engine) == [12]


def test_merge_gives_the_live_input_and_its_position():
    g = Graph()
    pred = g.placeholder(bool)
    false, true = g.switch(2.0, pred)
    merged = g.merge([false - 1, true * 10])
    assert g.run(merged, {pred: False}) == [1.0, 0]
    assert g.run(merged, {pred: True}) == [20.0, 1]


def test_control_edges_carry_deadness_but_a_trigger_does_not():
    g = Graph()
    pred = g.placeholder(bool)
    _, true = g.switch(1, pred)
    with g.control_dependencies([true]):
        follower = g.constant(5, name="follower")
    with g.control_dependencies([g.control_trigger([follower])]):
        revived = g.constant(6)
    assert g.run([follower, revived], {pred: True}) == [5, 6]
    assert g.run(revived, {pred: False}) == [6]
    with pytest.raises(ValueError, match="follower"):
        g.run(follower, {pred: False})


@pytest.mark.parametrize("where", ["around a loop", "in a loop", "around a cond"])
def test_control_dependencies_reach_into_loops_and_branches(where):
    g = Graph()
    ok, x = g.placeholder(bool), g.placeholder(float)
    check = g.add("Assert", [ok, "not ok"])

    def body(y):
        with g.control_dependencies([check] if where == "in a loop" else []):
            return y + 1

    with g.control_dependencies([] if where == "in a loop" else [check]):
        if where == "around a cond":
            result = g.cond(True, lambda: x + 3, lambda: x)
        else:
            result = g.while_loop(lambda y: y < 3, body, [x])
    assert g.run(result, {ok: True, x: 0.0}, "dataflow") == [3.0]
    with pytest.raises(Exception, match="not ok"):
        g.run(result, {ok: False, x: 0.0}, "dataflow")


def test_names_are_scoped_and_unique():
    g = Graph()
    with g.name_scope("layer"):
        first, second = g.placeholder(float, name="x"), g.placeholder(float, name="x")
    with g.name_scope("layer"), g.name_scope("inner"):
        third = g.identity(first, "y")
    names = [x.name for x in (first, second, third)]
    assert names == ["layer/x:0", "layer/x_1:0", "layer_1/inner/y:0"]
    assert g.output("layer/x") is first
    with pytest.raises(ValueError, match="cannot be a name"):
        g.constant(1, name="a:b")


def test_a_length_may_change_if_it_is_declared_unknown():
    g = Graph()
    x = g.placeholder(float, [None])
    loop = lambda i, y: i < 2, lambda i, y: (i + 1, np.concatenate([y, y]))
    _, fed = g.while_loop(*loop, [0, x])
    _, declared = g.while_loop(*loop, [0, np.ones(1)], shape_invariants=[(), [None]])
    assert fed.shape == declared.shape == (None,)
    results = g.run([fed, declared], {x: [1, 2]})
    assert [y.tolist() for y in results] == [[1, 2] * 4, [1] * 4]


def test_a_shape_that_is_not_known_to_be_kept_is_checked_when_it_runs():
    g = Graph()
    x = g.placeholder(float, [None])
    _, y = g.while_loop(lambda i, y: i < 1, lambda i, y: (i + 1, x), [0, np.zeros(2)])
    assert g.run(y, {x: [1, 2]}, "dataflow")[0].tolist() == [1, 2]
    with pytest.raises(ValueError, match="shape"):
        g.run(y, {x: [1, 2, 3]}, "dataflow")


def fail(*_):
    raise KeyError("from the callback")


def positive(x):
    return x > 0


BAD_BUILDS = [
    (lambda g, x: g.while_loop(positive, abs, []), ValueError, "at least one loop variable"),
    (lambda g, x: g.while_loop(None, abs, [x]), TypeError, "test of loop 'while'"),
    (lambda g, x: g.while_loop(lambda x: None, abs, [x]), ValueError, "test .* is missing"),
    (lambda g, x: g.while_loop(abs, abs, [x], "mine"), TypeError, "'mine' must be boolean"),
    (lambda g, x: g.while_loop(positive, abs, [np.ones(2)]), ValueError, "must be a scalar"),
    (lambda g, x: g.while_loop(positive, lambda x: (x, x), [x]), ValueError, "2 outputs for 1"),
    (lambda g, x: g.while_loop(positive, lambda x: None, [x]), ValueError, "0 outputs for 1"),
    (lambda g, x: g.while_loop(positive, positive, [x]), TypeError, "output 0 .* float64"),
    (lambda g, x: g.while_loop(positive, lambda i: 0.5, [1]), TypeError, "output 0 .* int64"),
    (lambda g, x: g.while_loop(positive, lambda x: x * np.ones(2), [x]), ValueError, r"\(2,\)"),
    (lambda g, x: g.while_loop(positive, lambda _: Graph().constant(1.0), [x]), ValueError, "ano"),
    (lambda g, x: g.while_loop(positive, abs, [Graph().constant(1.0)]), ValueError, "another"),
    (lambda g, x: g.while_loop(positive, abs, [x], parallel_iterations=0), ValueError, "parallel"),
    (lambda g, x: g.while_loop(positive, abs, [x], shape_invariants=[[2]]), ValueError, "shape"),
    (lambda g, x: g.while_loop(positive, lambda y: g.cond(y > x, fail, fail), [x]), KeyError, "c"),
    (lambda g, x: g.cond(x, lambda: 1, lambda: 2), TypeError, "must be boolean"),
    (lambda g, x: g.cond(True, lambda: x, lambda: x > 0), TypeError, "float64 if true"),
    (lambda g, x: g.cond(True, lambda: x, lambda: (x, x)), ValueError, "unlike results"),
    (lambda g, x: g.merge([None, None]), ValueError, "needs an input"),
    (lambda g, x: g.merge([x, np.int32(1)]), TypeError, "int32"),
    (lambda g, x: g.next_iteration(x, x), ValueError, "empty slot"),
    (lambda g, x: g.add("Cast", [x]), ValueError, "DstT"),
    (lambda g, x: g.add("Levitate", [x]), lw.UnsupportedError, "Levitate"),
    (lambda g, x: x + Graph().constant(1.0), ValueError, "another graph"),
    (lambda g, x: np.hypot(x, Graph().constant(1.0)), ValueError, "another graph"),
]


@pytest.mark.parametrize(("attempt", "error", "message"), BAD_BUILDS)
def test_a_failed_build_names_the_cause_and_leaves_no_trace(attempt, error, message):
    failed, fresh = Graph(), Graph()
    x, twin = failed.placeholder(float), fresh.placeholder(float)
    with pytest.raises(error, match=message):
        attempt(failed, x)
    nested_loops(failed, 2, x)
    nested_loops(fresh, 2, twin)
    assert str(snapshot(failed)) == str(snapshot(fresh))


def test_a_failure_inside_a_body_can_be_caught_there():
    g = Graph()
    x = g.placeholder(float)

    def body(y):
        with pytest.raises(KeyError):
            g.cond(y > x, lambda: x + y, fail)
        return y + x

    assert g.run(g.while_loop(lambda y: y < 5, body, [0.0]), {x: 2.0}, "dataflow") == [6.0]


def test_undoing_empties_a_filled_slot_and_disowns_the_nodes():
    g = Graph()
    head, _ = g.merge([g.enter(0, "loop"), None])
    before = snapshot(g)
    with pytest.raises(KeyError), g._atomically():
        edge = g.next_iteration(head + 1, head)
        fail()
    assert snapshot(g) == before
    with pytest.raises(ValueError, match="has been removed"):
        edge + 1


def test_values_stay_inside_their_loop():
    g, inside = Graph(), []
    g.while_loop(lambda i: i < 3, lambda i: inside.append(i) or i + 1, [0], "first")
    with pytest.raises(ValueError, match="inside the loop 'first'"):
        g.run(inside)
    with pytest.raises(ValueError, match="inside another loop"):
        g.while_loop(lambda j: j < 3, lambda j: j + inside[0], [0])


@pytest.mark.parametrize("kind", ["loop", "cond"])
def test_nesting_is_limited(kind):
    def nest(x):
        if kind == "loop":
            return g.while_loop(positive, nest, [x])
        return g.cond(True, nest, nest, x)

    g = Graph()
    with pytest.raises(ValueError, match="nested more than 100 deep"):
        nest(1.0)
    assert g.nodes == []


@pytest.mark.parametrize("dtype", [None, np.float32])
def test_a_huge_constant_is_refused_before_it_is_copied(dtype):
    with pytest.raises(ValueError, match="a constant has at most"):
        Graph().constant(np.broadcast_to(1.0, 1 << 40), dtype)


def test_a_loop_variable_is_not_a_nest():
    g = Graph()
    with pytest.raises(TypeError, match="input 1 of loop 'while' must be one output"):
        g.while_loop(lambda i, pair: i < 3, lambda *state: state, [0, (g.constant(1), 2)])
