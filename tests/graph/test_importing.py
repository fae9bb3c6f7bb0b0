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
