import numpy as np
import pytest

import loopwise as lw
from loopwise.graph import Graph, load
from tests.graph.test_importing import run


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


# Variables and random numbers


@pytest.fixture(params=["dataflow", "native"])
def engine(request, quick_code):
    return request.param


def three_trips(graph, *starts):
    w = graph.new_while([0, *starts])
    w.cond_output = w.cond_inputs[0] < 3
    w.body_outputs[0] = w.body_inputs[0] + 1
    return w


def test_a_read_sees_the_writes_of_earlier_trips(engine):
    g = Graph()
    v = g.variable(1)
    once, w = v.read(), three_trips(g, 0, 0)
    doubled = 2 * v.read()
    w.body_outputs[1:] = w.body_inputs[1] + doubled + 100 * once, v.assign(doubled)
    assert g.run([*w.finish(), v], engine=engine) == [3, 2 + 4 + 8 + 300, 8, 8]


def test_the_test_reads_in_each_trip(engine):
    g = Graph()
    v, w = g.variable(0), g.new_while([0])
    w.cond_output, w.body_outputs = v.read() < 10, [v.assign_add(4)]
    assert g.run([*w.finish(), v], engine=engine) == [12, 12]


def test_branches_and_control_dependencies_in_the_body(engine):
    g = Graph()
    v, w = g.variable(0), three_trips(g, 0)
    (i, total), body = w.body_inputs, w.body_graph
    with body.control_dependencies([body.cond(i != 1, lambda: v.assign_add(5), v.read)]):
        w.body_outputs[1] = total + v.read()
    assert g.run([w.finish()[1], v], engine=engine) == [5 + 5 + 10, 10]


def test_a_branch_guards_an_op_on_outer_outputs():
    g = Graph()
    x, k, w = g.constant([1.0, 2.0]), g.placeholder(np.int64), three_trips(g, 0.0)
    w.body_outputs[1] = w.body_inputs[1] + w.body_graph.cond(k < 2, lambda: x[k], lambda: 0.0)
    total = w.finish()[1]
    assert run(g, total, {k: 1}) + run(g, total, {k: 7}) == [6, 0]


def test_a_write_belongs_to_the_loops_that_were_pending():
    g = Graph()
    trips, steps, outer = g.variable(0), g.variable(0), three_trips(g, 0)
    trip = trips.assign_add(1) + 0 * outer.body_inputs[0]
    inner = three_trips(outer.body_graph, 0)
    step = steps.assign_add(1) * outer.body_graph.constant(100)
    inner.body_outputs[1] = inner.body_inputs[1] * 0 + step + trip
    outer.body_outputs[1] = inner.finish()[1]
    assert run(g, [outer.finish()[1], trips, steps]) == [903, 3, 9]


def test_a_pending_loop_in_a_callback_and_after_a_write():
    g = Graph()
    v = g.variable(0)

    def body(i, _):
        with g.control_dependencies([v.assign_add(100)]):
            w = three_trips(g, 0)
            w.body_outputs[1] = v.assign_add(1)
            return i + 1, w.finish()[1]

    assert run(g, [g.while_loop(lambda i, _: i < 2, body, [0, 0])[1], v]) == [206, 206]


def test_a_function_of_the_graph_reads_in_each_trip():
    g = Graph()
    v, x = g.variable(1), g.placeholder(np.int64)
    scaled, w = g.as_function([x], [v.read() * x]), three_trips(g, 2)
    w.body_outputs[1] = v.assign(scaled(w.body_inputs[1])[0])
    assert run(g, w.finish()[1]) == [16]


def test_each_trip_draws_new_numbers():
    g = Graph()
    w = three_trips(g, 0.0, 0.0)
    w.body_outputs[1:] = g.random_uniform([]), w.body_inputs[1]
    _, last, before = run(g, w.finish())
    assert 0 < last != before > 0


@pytest.mark.parametrize("suffix", [".pb", ".pbtxt"])
def test_what_a_loop_repeats_is_no_output_of_a_file(tmp_path, suffix):
    g = Graph()
    v, w = g.variable(0), three_trips(g, 0, 0, 0.0)
    write = v.assign_add(1)
    w.body_outputs[1:] = write, 2 * v.read(), g.random_uniform([])
    exits = w.finish()
    g.save(path := tmp_path / f"loop{suffix}")
    loaded = load(path)
    assert loaded.outputs == [x.name for x in exits]
    loaded.run(loaded.outputs)
    assert loaded.run(loaded.variables[v.name]) == [3]
    assert g.run(write) == [1]


def test_a_read_behind_outer_control_flow_is_refused():
    g = Graph()
    v, p, w = g.variable(1), g.placeholder(bool), three_trips(g, 0)
    w.body_outputs[1] = w.body_inputs[1] + g.cond(p, v.read, lambda: 0)
    with pytest.raises(lw.UnsupportedError, match="by way of 'cond/Merge'"):
        w.finish()


def test_gradients_in_the_body():
    g = Graph()
    v, w = g.variable(3.0), three_trips(g, 0.0)
    body, outside = w.body_graph, v.read()
    for x in v, outside:
        with pytest.raises(lw.UnsupportedError, match="graph around their pending loop"):
            body.gradients(w.body_inputs[1] * (outside * outside) + outside, x)
    inside = body.identity(outside)
    w.body_outputs[1] = v.assign_add(-0.25 * body.gradients(inside * inside, inside)[0])
    assert run(g, w.finish()[1]) == [3 / 8]
