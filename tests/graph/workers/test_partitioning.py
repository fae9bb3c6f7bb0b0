"""Devices and partitions. With no cluster, the partitions are imported into one graph to run."""

import collections
import itertools
import pickle

import numpy as np
import pytest

import loopwise as lw
from tests.graph.raising.generator import nested, tangled
from tests.graph.workers.devices import assert_same, deal, joined, relay


def ops(graph):
    return collections.Counter(node.op for node in graph.nodes)


def devices(parts):
    return {node.name: device for device, part in parts.items() for node in part.nodes}


def test_scopes_nest_and_reach_imports_and_pending_loops():
    g, other = lw.graph.Graph(), lw.graph.Graph()
    other.constant(1, name="free")
    with other.device("c"):
        other.constant(1, name="placed")
    w = g.new_while([0])
    with g.device("a"):
        with g.device("b"):
            inner = g.constant(1)
            w.body_outputs = [w.body_graph.identity(w.body_inputs[0] + 1, "step")]
        with g.device(""):
            free = g.constant(1)
        outer = inner + 1
        g.import_graph(other)
    w.cond_output = w.cond_inputs[0] < 3
    w.finish()
    placed = [inner, outer, free, "free", "placed", "while/body/step"]
    assert [g.node(x).device for x in placed] == ["b", "a", "", "a", "c", "b"]
    with pytest.raises(TypeError, match="named by a string"), g.device(0):
        pass


@pytest.mark.parametrize("name", ["graph.pb", "graph.pbtxt"])
def test_files_and_pickles_keep_devices(name, tmp_path):
    g, _ = relay()
    g.save(tmp_path / name)
    for copy in lw.graph.load(tmp_path / name), pickle.loads(pickle.dumps(g)):
        assert [x.device for x in copy.nodes] == [x.device for x in g.nodes]


def test_the_nodes_of_a_function_are_on_their_own_device_or_the_callers(tmp_path):
    (path := tmp_path / "call.pbtxt").write_text("""
        node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
        node { name: "y" op: "f" input: "x" device: "caller" }
        library { function {
          signature { name: "f" input_arg { name: "x" type: DT_FLOAT }
                      output_arg { name: "y" type: DT_FLOAT } }
          node_def { name: "free" op: "Neg" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
          node_def { name: "own" op: "Neg" input: "free:y:0" device: "own"
                     attr { key: "T" value { type: DT_FLOAT } } }
          ret { key: "y" value: "own:y:0" } } }
    """)
    g = lw.graph.load(path)
    assert [g.node(x).device for x in ("y/free", "y/own")] == ["caller", "own"]


def test_a_graph_without_devices_is_one_partition():
    g, _, _ = nested(0, 1)
    ((device, part),) = g.partition().items()
    assert device == "" and ops(part) == ops(g)


def test_a_value_is_sent_once_to_each_device_and_unplaced_nodes_join_their_neighbours():
    g = lw.graph.Graph()
    x = g.placeholder(float, name="x")
    with g.device("a"):
        y = np.sin(x)
    with g.device("b"):
        z = np.cos(y) + np.tanh(y)
    g.identity(z, "z")
    g.inputs, g.outputs = ["x:0"], ["z:0"]
    a, b = (parts := g.partition()).values()
    assert list(parts) == ["a", "b"]
    assert (ops(a)["_Send"], ops(a)["_Recv"], ops(b)["_Send"], ops(b)["_Recv"]) == (1, 0, 0, 1)
    assert (a.inputs, a.outputs, b.inputs, b.outputs) == (["x:0"], [], [], ["z:0"])
    assert list(g.partition(y)) == ["a"]


def test_each_device_of_a_loop_has_a_control_loop_and_an_invariant_is_sent_before_it():
    g = lw.graph.Graph()
    with g.device("a"):
        w = g.placeholder(float, name="w")

        def body(i, x):
            with g.device("b"):
                x = x * w
            return i + 1, x

        g.while_loop(lambda i, x: i < 3, body, [0, 1.0])
    for part in (parts := g.partition()).values():
        assert ops(part)["ControlTrigger"] == 1
    receives = {
        x.name: [y.op for y in x.control_inputs] for x in parts["b"].nodes if x.op == "_Recv"
    }
    assert receives.pop("w/Recv") == []
    assert list(receives.values()) == [["ControlTrigger"]] * 2  # The test, and `x`.
    assert len(devices(parts)) == sum(len(part.nodes) for part in parts.values())


@pytest.mark.parametrize("seed", range(3))
def test_partitions_are_saved_loaded_and_run(seed, tmp_path):
    g, _, y = nested(seed, 2)
    deal(g, 3, seed)
    for k, part in enumerate(g.partition().values()):
        part.save(tmp_path / f"{k}.pb")
    whole, feeds = joined(map(lw.graph.load, tmp_path.iterdir())), {"x": 0.3, "v": [1, -2, 0.5]}
    assert_same(whole.run(y.name, feeds), g.run(y, feeds, engine="dataflow"))


@pytest.mark.parametrize("seed", range(25))
def test_switches_and_merges_without_structure(seed):
    wires, _, results = tangled(seed)
    g = lw.graph.Graph()
    copies = {x: g._insert(x.name, x.op, x.attrs) for x in wires._by_name.values()}
    for node, copy in copies.items():
        copy.inputs = [lw.graph.Output(copies[x.node], x.index) for x in node.inputs]
        copy.control_inputs = [copies[x] for x in node.control_inputs]
    deal(g, 2 + seed % 2, seed)
    whole = joined(g.partition().values())

    def outcome(graph, y, feeds):
        try:
            return graph.run(y.name, dict(zip("abc", feeds)), engine="dataflow")
        except ValueError as error:
            assert "is dead" in str(error)

    for y, feeds in itertools.product(results, itertools.product([-2, 1], [-3, 5], [-1, 4])):
        assert outcome(whole, y, feeds) == outcome(g, y, feeds)


@pytest.mark.parametrize("version", ["V2", "V3"])
def test_a_tensor_array_is_used_where_it_is_made(version):
    g = lw.graph.Graph()
    with g.device("a"):
        handle = g.add(f"TensorArray{version}", [2], {"dtype": np.dtype(float)}).outputs[0]
    with g.device("b"):
        value = g.constant(1.5, name="value")
        flow = g.add(
            f"TensorArrayWrite{version}", [g.identity(handle), 0, value, 0.0], name="write"
        )
    placed = devices(g.partition())
    assert (placed[flow.name], placed["value"]) == ("a", "b")


def test_the_nodes_of_a_gradient_go_with_those_that_they_differentiate():
    g = lw.graph.Graph()
    x = g.placeholder(float)

    def body(i, y):
        with g.device("a"):
            y = np.sin(y)
        with g.device("b"):
            return i + 1, np.exp(y)

    _, y = g.while_loop(lambda i, y: i < 3, body, [0, x])
    for scope, wanted in ("", "aab"), ("c", "ccc"):
        with g.device(scope):
            before = len(g.nodes)
            g.gradients(y, x)
        found = [{x.device for x in g.nodes[before:] if x.op == op} for op in ("Sin", "Cos", "Exp")]
        assert found == [{device} for device in wanted]


def test_a_partition_has_the_values_of_its_variables():
    g = lw.graph.Graph()
    with g.device("a"):
        v = g.variable(2.0, "v")
    with g.device("b"):
        g.identity(v.read("read"), "there")
    a, b = g.partition().values()
    assert a.run("read") == [2.0] and not b.variables
    assert joined([a, b]).run("there") == [2.0]


def test_half_an_edge_does_not_run_unless_it_is_fed():
    g = lw.graph.Graph()
    with g.device("a"):
        x = g.constant(2.0, name="x")
    with g.device("b"):
        y = -x
    a, b = g.partition().values()
    for part, fetch in (a, "x/Send"), (b, y.name):
        with pytest.raises(ValueError, match="from 'a' to 'b', whose other end is not in the run"):
            part.run(fetch)
    assert b.run(y.name, {"x/Recv": 3.0}) == [-3.0]
    with pytest.raises(ValueError, match="are on the same edge"):
        joined([a, a, b]).run(y.name)


def test_joined_partitions_are_neither_compiled_nor_differentiated():
    g, y = relay()
    whole = joined(g.partition().values())
    assert whole.run(y.name, {"n": 2}) == [0.75]
    with pytest.raises(lw.UnsupportedError, match="edge between devices"):
        whole.run(y.name, {"n": 2}, engine="native")
    with pytest.raises(lw.UnsupportedError, match="edge between devices"):
        whole.gradients(y.name, y.name)


def test_a_cycle_through_an_edge_is_found():
    g, edge = lw.graph.Graph(), {"tensor_name": "x", "send_device": "a", "recv_device": "b"}
    x = g.add("_Recv", [], {"tensor_type": np.dtype(float), **edge})
    g.add("_Send", x.outputs, edge)
    with pytest.raises(ValueError, match="on a cycle"):
        g.run(x)


def test_a_loop_without_a_marked_test_is_not_split():
    g = lw.graph.Graph()
    with g.device("a"):
        i, _ = g.merge([g.enter(0, "count"), None])
        _, going = g.switch(i, i < 3)
    with g.device("b"):
        g.next_iteration(going + 1, i)
    with pytest.raises(lw.UnsupportedError, match=r"'count' is split .* has 0 LoopCond"):
        g.partition()
