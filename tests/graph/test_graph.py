"""Running a graph, and making one from a function."""

import copy
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import loopwise as lw
from loopwise.graph import Graph, from_function, running

ENGINES = ["dataflow", "native"]


@pytest.mark.parametrize("engine", ENGINES)
def test_feeds_and_fetches_by_output_or_name(engine):
    g = Graph()
    x = g.placeholder(np.float32, name="x")
    y = g.identity(x * 2, "y")
    for key in x, "x", "x:0":
        for fetch in y, "y", ["y:0"], (y.node,):
            (result,) = g.run(fetch, {key: 0.1}, engine)
            assert type(result) is np.float32 and result == np.float32(0.1) * 2
    assert g.run(y + 1, {y: 5}, engine) == [6]
    assert g.run([], engine=engine) == []


@pytest.mark.parametrize("engine", ENGINES)
def test_nothing_shares_memory(engine):
    g, table, fed = Graph(), np.arange(3.0), np.ones(3)
    x, constant = g.placeholder(float, [3]), g.constant(table)
    table[0] = 9
    results = g.run([x, x, constant], {x: fed}, engine)
    for result in results:
        result += 1
    assert [y.tolist() for y in results] == [[2, 2, 2], [2, 2, 2], [1, 2, 3]]
    assert fed.tolist() == [1, 1, 1]
    assert g.run(constant, engine=engine)[0].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("i4", np.int64(7)),
        ("f4", np.float64(0.1)),
        ("f4", 0.1),
        ("f8", 3),
        ("u1", 255),
        ("f8", True),
    ],
)
def test_feeds_are_converted(dtype, value):
    g = Graph()
    x = g.placeholder(dtype)
    np.testing.assert_array_equal(g.run(x, {x: value})[0], np.array(value, dtype), strict=True)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("i8", 1.5),
        ("i4", 2**31),
        ("u1", -1),
        ("i8", np.uint64(2**63)),
        ("f4", 1e300),
        ("f4", np.float64(1e300)),
        ("f8", 1j),
        ("?", 2),
        ("f8", "1"),
        ("f8", None),
    ],
)
def test_feeds_that_would_change_are_refused(dtype, value):
    g = Graph()
    with pytest.raises(TypeError, match="feed for 'x:0'"):
        g.run(g.placeholder(dtype, name="x"), {"x": value})


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("fetch", "feeds", "message"),
    [
        ("y", {}, "placeholder 'x'"),
        ("y", {"x": np.ones((2, 3))}, r"must have shape \(None, 2\), not \(2, 3\)"),
        ("y", {"x": np.ones((1, 2)), "x:0": np.ones((1, 2))}, "fed twice"),
        ("y", {"z": 1}, "no node named 'z'"),
        ("y:1", {}, "no output 1"),
        ("y:first", {}, "no output first"),
    ],
)
def test_bad_runs(fetch, feeds, message, engine):
    g = Graph()
    g.identity(g.placeholder(float, [None, 2], "x"), "y")
    with pytest.raises(ValueError, match=message):
        g.run(fetch, feeds, engine)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_node_without_outputs_is_run_and_gives_none(engine):
    g = Graph()
    p = g.placeholder(bool)
    g.add("Assert", [p, "refuted"], name="check")
    true = g.switch(1.0, p)[1]
    trigger = g.control_trigger([true])
    assert g.run(["check", true, trigger], {p: True}, engine) == [None, 1, None]
    assert g.run(trigger, {p: False}, engine) == [None]
    with pytest.raises(AssertionError, match="refuted"):
        g.run("check", {p: False}, engine)


def test_a_dict_is_not_taken_for_its_keys():
    g = Graph()
    g.constant(5, name="a")
    with pytest.raises(TypeError, match="not a dict"):
        g.run({"a": g.constant(1)})


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_long_graph_can_be_copied_with_its_outputs(clone):
    g = Graph()
    x = y = g.placeholder(float)
    for _ in range(1000):
        y = y + 1
    (y,) = g.while_loop(lambda y: y < 3000, lambda y: y * 2, [y])
    count = len(g.nodes)
    h, x, y = clone((g, x, y))
    assert h.run(h.while_loop(lambda z: z > 3000, lambda z: z - x, [y]), {x: 24}, "dataflow") == [
        2992
    ]
    assert len(g.nodes) == count


def test_the_public_surface_is_what_the_manual_describes():
    manual = (Path(__file__).parents[2] / "docs/graphs.md").read_text()
    public = [name for name in dir(Graph()) if not name.startswith("_")]
    assert [name for name in public if not re.search(rf"\b[gh]\.{name}\b", manual)] == []


def test_unknown_engine():
    with pytest.raises(ValueError, match="auto, dataflow, native"):
        Graph().run([], {}, "gpu")


def test_auto_compiles_loops_once_and_only_if_it_can(monkeypatch):
    compiled, as_step = [], running.as_step
    monkeypatch.setattr(running, "as_step", lambda *x: compiled.append(x) or as_step(*x))
    g = Graph()
    x = g.placeholder(float)
    assert g.run(x + 1, {x: 1}) == [2] and not compiled
    doubled = g.while_loop(lambda y: y < 100, lambda y: y * 2, [x])
    assert [g.run(doubled, {x: start}) for start in (1, 3)] == [[128], [192]]
    assert len(compiled) == 1
    text = g.while_loop(lambda i, s: i < 2, lambda i, s: (i + 1, "late"), [0, "early"])
    with pytest.raises(lw.UnsupportedError):
        g.run(text, engine="native")
    assert g.run(text) == [2, b"late"]


def halvings(point, limits):
    x, count = point["x"] * point["scale"], 0
    while np.sum(x) > limits[0]:
        x, count = x / 2, count + 1
    return {"x": x, "more": (count, None, 1.5)}


def test_from_function_flattens_nests():
    g = from_function(halvings, {"x": np.ones(2), "scale": 1.0}, (1,))
    assert g.inputs == ["point:0", "point_1:0", "limits:0"]
    feeds = dict(zip(g.inputs, [[3.0, 5.0], 2.0, 3], strict=True))
    x, count, constant = g.run(g.outputs, feeds, "dataflow")
    assert (x.tolist(), count, constant) == ([0.75, 1.25], 3, 1.5)


@pytest.mark.parametrize("factor", [2.0, 2, True, np.float64(2)], ids=repr)
def test_from_function_promotes_as_the_examples_do(factor):
    x = np.ones(2, np.float32)
    g = from_function(np.multiply, x, factor)
    (got,) = g.run(g.outputs, dict(zip(g.inputs, [x, factor], strict=True)))
    np.testing.assert_array_equal(got, x * factor, strict=True)


def test_from_function_without_arguments():
    g = from_function(lambda: np.arange(3))
    assert g.run(g.outputs)[0].tolist() == [0, 1, 2]


def test_a_built_loop_can_be_batched_and_differentiated():
    g = Graph()
    x = g.placeholder(float)
    (y,) = g.while_loop(lambda y: y < 100, lambda y: y * x, [x])
    function = g.as_function([x], [y])
    assert lw.vmap(function)(np.array([3.0, 20.0]))[0].tolist() == [3**5, 20**2]
    assert g.run(g.gradients(y, x), {x: 3.0}) == [5 * 3**4]


def test_a_loaded_graph_can_be_built_on(tmp_path):
    pytest.importorskip("google.protobuf")
    from_function(lambda x: x * 2, np.ones(2)).save(tmp_path / "double.pb")
    g = lw.graph.load(tmp_path / "double.pb")
    doubled = g.output("output") + 1
    assert doubled.shape == (2,)
    total = g.while_loop(lambda s: s < 20, lambda s: s + np.sum(doubled * s), [1.0])
    assert g.run(total, {"x": [1, 2]}, "dataflow") == [81]


@pytest.mark.parametrize("engine", ["dataflow", "native"])
def test_both_engines_raise_one_class_of_error(engine):
    g = lw.graph.Graph()
    x = g.placeholder(float, [2, 2])
    with pytest.raises(np.linalg.LinAlgError, match="Cholesky node 'root'"):
        g.run(g.add("Cholesky", [x], name="root"), {x: -np.eye(2)}, engine)
