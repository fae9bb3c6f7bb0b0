import numpy as np
import pytest

from loopwise.graph import Graph


def run(g, fetches, feeds=None):
    return g.run(fetches, feeds, "dataflow")


@pytest.fixture
def power():
    """y = x ** n, by a loop."""
    g = Graph()
    x, n = g.placeholder(float, name="x"), g.placeholder(np.int64, name="n")
    g.identity(g.while_loop(lambda i, y: i < n, lambda i, y: (i + 1, y * x), [0, 1.0])[1], "y")
    return g


def test_copies_are_separate_loops(power):
    g = Graph()
    (first,) = g.import_graph(power, "a", {"n": 2}, [], ["y:0"])
    replaced = {power.output("x"): first, "n:0": 3}
    (second,) = g.import_graph(power, "a", replaced, return_outputs=[power.output("y")])
    assert first.name == "a/y:0"
    assert run(g, [first, second], {"a/x": 2.0}) == [4.0, 64.0]


def test_a_graph_can_be_copied_whole_and_into_itself(power):
    g = Graph()
    assert g.import_graph(power) == []
    assert [x.name for x in g.nodes] == [x.name for x in power.nodes]
    g.import_graph(g, "again", {"x": g.output("y")})
    assert run(g, "again/y", {"x": 2.0, "n": 2, "again/n": 3}) == [64.0]


def test_copy_into_a_body_and_a_branch(power):
    g = Graph()

    def raised(x):
        return g.import_graph(power, "p", {"x": x}, None, "y")[0]

    def body(y):
        return g.cond(y < 10, raised, lambda y: y + 50, y)

    assert run(g, g.while_loop(lambda y: y < 100, body, [2.0]), {"while/cond/p/n": 2}) == [116.0]


def test_copies_wait_for_control_dependencies(power):
    g = Graph()
    pred = g.placeholder(bool)
    y = g.import_graph(power, "p", {"x": 3.0, "n": 2}, [g.switch(0, pred)[1]], ["y"])
    assert run(g, y, {pred: True}) == [9.0]
    with pytest.raises(ValueError, match="dead"):
        run(g, y, {pred: False})


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"input_map": {"n": 1, "z": 1.0}}, ValueError, "no node named 'z'"),
        ({"input_map": {"n": 1.5}}, TypeError, "'n:0' must have dtype int64"),
        ({"input_map": {"x": np.ones(2)}}, ValueError, "must have shape"),
        ({"input_map": {"while/Merge": 1}}, ValueError, "inside a loop"),
        ({"return_outputs": ["y:1"]}, ValueError, "no output 1"),
    ],
)
def test_a_failed_import_adds_nothing(power, options, error, message):
    g = Graph()
    with pytest.raises(error, match=message):
        g.import_graph(power, **options)
    assert g.nodes == []


def counting(g, limit):
    w = g.new_while([0, 1.0], "count")
    w.cond_output = w.cond_inputs[0] < limit
    w.body_outputs = [w.body_inputs[0] + 1, w.body_inputs[1] * 2]
    return w


def test_two_phases_add_nothing_until_the_second():
    g = Graph()
    n = g.placeholder(np.int64)
    w = counting(g, n)
    assert len(g.nodes) == 1
    assert run(g, w.finish(), {n: 5}) == [5, 32.0]
    for again in w.finish, w.abort:
        with pytest.raises(ValueError, match="'count' has already been finished"):
            again()


def test_abort():
    g = Graph()
    w = counting(g, 3)
    w.abort()
    assert g.nodes == []
    with pytest.raises(ValueError, match="aborted"):
        w.finish()
    assert counting(g, 3).finish()[0].name == "count/Exit:0"


@pytest.mark.parametrize("engine", ["dataflow", "native"])
def test_pending_loops_nest_and_use_outer_values(engine):
    g = Graph()
    n, x = g.placeholder(np.int64), g.placeholder(float, [2])
    outer = g.new_while([0, 0.0, 0])
    outer.cond_output = n > outer.cond_inputs[0]
    i, total, _ = outer.body_inputs
    inner = outer.body_graph.new_while([0, total])
    inner.cond_output = inner.cond_inputs[0] < i
    j, partial = inner.body_inputs
    inner.body_outputs[0], inner.body_outputs[1] = j + 1, partial + np.sum(np.hypot(x, j * 0))
    outer.body_outputs = [i + 1, inner.finish()[1], outer.body_graph.constant(9)]
    assert g.run(outer.finish(), {n: 4, x: [1, 2]}, engine) == [4, 18.0, 9]


@pytest.mark.parametrize(
    ("field", "value", "error", "message"),
    [
        ("cond_output", lambda w: None, ValueError, "cond_output of loop 'count' is missing"),
        ("cond_output", lambda w: w.cond_inputs[0], TypeError, "must be boolean"),
        ("cond_output", lambda w: w.body_inputs[0] < 1, ValueError, "another graph"),
        ("body_outputs", lambda w: [w.body_inputs[0], None], ValueError, "body_outputs .* missing"),
        ("body_outputs", lambda w: w.body_inputs[:1], ValueError, "1 outputs for 2"),
        ("body_outputs", lambda w: w.body_inputs[::-1], TypeError, "output 0 .* int64"),
        ("body_outputs", lambda w: w.cond_inputs, ValueError, "another graph"),
    ],
)
def test_a_failed_finish_can_be_corrected(field, value, error, message):
    g = Graph()
    w = counting(g, 3)
    right = getattr(w, field)
    setattr(w, field, value(w))
    with pytest.raises(error, match=message):
        w.finish()
    assert g.nodes == []
    setattr(w, field, right)
    assert run(g, w.finish()) == [3, 8.0]


def test_bad_loop_variables():
    with pytest.raises(ValueError, match="at least one loop variable"):
        Graph().new_while([], "empty")
    with pytest.raises(ValueError, match="another graph"):
        Graph().new_while([Graph().constant(1)])
