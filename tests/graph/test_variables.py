import copy
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import loopwise as lw
from loopwise.graph import Graph


@pytest.fixture(params=["dataflow", "native"])
def engine(request, quick_code):
    return request.param


def test_a_value_lasts_between_runs(engine):
    g = Graph()
    v, x = g.variable([1.0, 2.0], "v"), g.placeholder(float, [2])
    before, added = v.read(), v.assign_add(x)
    with g.control_dependencies([added]):
        after = v.read()
    fed = np.ones(2)
    for start in (1, 2):
        got = g.run([after, before, v], {x: fed}, engine)
        assert np.array_equal(got, np.add([[1, 2], [0, 1], [1, 2]], start))
    g.run(v.assign(x), {x: fed}, engine)[0][:] = 7
    fed[:] = 8
    assert g.run(before, engine=engine)[0].tolist() == [1, 1]


def test_writes_in_nested_loops_and_branches(engine):
    g = Graph()
    v, n = g.variable(1), g.placeholder(np.int64)

    def outer(i, _):
        def inner(j, _):
            return j + 1, g.cond(j % 2 == 0, lambda: v.assign(v.read() * 3 + i), v.read)

        return i + 1, g.while_loop(lambda j, _: j < 4, inner, [0, 0])[1]

    _, last = g.while_loop(lambda i, _: i < n, outer, [0, 0])
    wanted = 1
    for i in (0, 0, 1, 1, 2, 2):
        wanted = wanted * 3 + i
    assert g.run([last, v], {n: 3}, engine) == [wanted, wanted]
    assert g.run([last, v], {n: 0}, engine) == [0, wanted]


def test_a_failed_run_changes_nothing(engine):
    g = Graph()
    v, limit = g.variable(0), g.placeholder(np.int64)
    check = g.add("Assert", [v.assign_add(5) < limit, "too large"])
    with pytest.raises(AssertionError, match="too large"):
        g.run(check, {limit: 3}, engine)
    assert g.run([check, v], {limit: 9}, engine) == [None, 5]


def test_a_fed_variable_has_that_value_for_one_run(engine):
    g = Graph()
    v = g.variable(1.0)
    doubled = v.read() * 2
    assert g.run(doubled, {v: 4}, engine) + g.run(doubled, {}, engine) == [8, 2]
    with pytest.raises(ValueError, match="feed for 'Variable:0' must have shape"):
        g.run(doubled, {v: [1, 2]}, engine)


@pytest.mark.parametrize("writes", [False, True])
def test_a_fed_variable_keeps_its_own_value(engine, writes):
    g = Graph()
    v, other, p = g.variable(1.0), g.variable(0.0), g.placeholder(bool)
    y = other.assign(g.cond(p, lambda: v.assign_add(1.0), v.read))
    assert g.run([y, v], {p: writes, v: 50}, engine) == [50 + writes] * 2
    assert g.run([v, other]) == [1, 50 + writes]
    assert g.as_function([p, v], [y])(writes, 70.0) == (70 + writes,)
    assert g.run([v, other]) == [1, 70 + writes]


def test_threads_lose_no_write():
    g = Graph()
    v = g.variable(0)
    step = v.assign(v.read() + 1)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: g.run(step)[0], range(200))) == [*range(1, 201)]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_variables_of_its_own(duplicate):
    g = Graph()
    step = g.variable(0, "count").assign_add(1)
    g.run(step)
    other, other_step = duplicate((g, step))
    assert other.run(other_step) + other.run(other_step) + g.run("count") == [2, 3, 1]


def test_strings():
    g = Graph()
    v = g.variable("a")
    _, text = g.while_loop(lambda i, _: i < 2, lambda i, _: (i + 1, v.assign_add("b")), [0, ""])
    assert g.run([text, v]) == [b"abb", b"abb"]


def test_an_interrupted_run_changes_nothing(engine):
    g = Graph()
    v, last = g.variable(0), g.placeholder(np.int64)
    loop = g.while_loop(lambda i: i != last, lambda i: v.assign((v.read() * 3 + 1) % 1009), [0])
    g.run(loop, {last: 1}, engine)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        g.run(loop, {last: -1}, engine)
    assert g.run(v) == [1]


def test_bad_values():
    g = Graph()
    v, size = g.variable(np.zeros(2, np.float32), "v"), len(g.nodes)
    with pytest.raises(ValueError, match=r"variable 'v' must have shape \(2,\), not \(3,\)"):
        v.assign([1, 2, 3])
    with pytest.raises(TypeError, match="initial value of a variable"):
        g.variable({})
    assert len(g.nodes) == size
    with pytest.raises(TypeError, match="must have dtype float32, not float64"):
        v.assign_add(g.constant([1.0, 2.0]))
    x = g.placeholder(np.float32, [None])
    with pytest.raises(ValueError, match=r"variable 'v' has shape \(2,\), not \(1,\)"):
        g.run(v.assign(x), {x: [1]})


def test_a_loop_in_two_phases_writes_the_outer_variable(engine):
    g = Graph()
    v, w = g.variable(10), g.new_while([0, 0])
    w.cond_output = w.cond_inputs[0] < 4
    w.body_outputs = [w.body_inputs[0] + 1, v.assign_add(w.body_inputs[0])]
    assert g.run([w.finish()[1], v], engine=engine) == [16, 16]


def test_each_import_has_variables_of_its_own():
    counter, g = Graph(), Graph()
    step = counter.variable(5, "count").assign_add(1)
    first, second = (g.import_graph(counter, x, return_outputs=[step])[0] for x in "ab")
    assert g.run(first) + g.run([first, second]) + counter.run("count") == [6, 7, 6, 5]
    assert [*g.variables] == ["a/count", "b/count"]


def unset_handle(g, name, shared_name):
    attrs = {"dtype": np.dtype(float), "shared_name": shared_name}
    return lw.graph.Variable(g.add("VarHandleOp", [], attrs, name=name))


def test_a_new_variable_shares_nothing_with_a_handle_that_has_no_value():
    g = Graph()
    unset, v = unset_handle(g, "handle", "v"), g.variable(1.0, "v")
    with pytest.raises(ValueError, match="'v' has no value yet"):
        g.run(unset.read())
    assert g.run([unset.assign(5.0), v]) == [5, 1]
    assert [*g.variables] == ["v", "v_1"]
    other = Graph()
    other.import_graph(g)
    assert other.run([*other.variables.values()]) == [5, 1]


def test_an_import_shares_nothing_with_a_handle_that_has_no_value():
    g, other = Graph(), Graph()
    unset = unset_handle(g, "handle", "v")
    (copied,) = g.import_graph(other, return_outputs=[other.variable(1.0, "v").read()])
    g.run(unset.assign(5.0))
    assert g.run(copied) == [1]


# Gradients


def test_gradient_descent_on_a_variable_that_a_loop_reads(engine):
    g = Graph()
    w, n = g.variable(1.5), g.placeholder(np.int64)
    _, y = g.while_loop(lambda i, y: i < n, lambda i, y: (i + 1, y * w.read()), [0, 1.0])
    (slope,) = g.gradients(y, w)
    step, value = w.assign_add(-0.1 * slope), 1.5
    for _ in range(2):
        wanted = value**3, value - 0.3 * value**2
        assert np.allclose(g.run([y, step], {n: 3}, engine), wanted)
        value = wanted[1]


def test_gradients_go_through_writes_and_do_not_repeat_them(engine):
    g = Graph()
    v, x = g.variable(2.0), g.placeholder(float)
    scaled = v.assign(v.read() * x) * 3
    with g.control_dependencies([scaled]):
        y = scaled * v.read()
    slopes = g.gradients(y, [x, v, scaled]) + g.gradients(y, scaled)
    assert g.run([y, *slopes, v], {x: 5}, engine) == [300, 120, 300, 10, 10, 10]


def test_training_inside_a_loop(engine):
    g = Graph()
    w, b = g.variable(0.0), g.variable(0.0)

    def train(i, _):
        slope, offset = w.read(), b.read()
        loss = (2 * slope + offset - 1) ** 2
        steps = [v.assign_add(-0.05 * g.gradients(loss, v)[0]) for v in (w, b)]
        with g.control_dependencies(steps):
            return i + 1, g.identity(loss)

    _, loss = g.while_loop(lambda i, _: i < 3, train, [0, 0.0])
    assert np.allclose(g.run([loss, w, b], engine=engine), [1 / 16, 0.35, 0.175])


def test_gradients_in_a_loop_refuse_to_repeat_a_write():
    g = Graph()
    v = g.variable(1.0)
    with pytest.raises(lw.UnsupportedError, match="write to a variable"):
        g.while_loop(lambda x: x < 9, lambda x: g.gradients(v.assign(x) * x, x), [1.0])


# Under transformations


def test_gradients_refuse_a_loop_whose_write_the_ys_do_not_wait_for():
    def loop(waits):
        g = Graph()
        v, trips, x = g.variable(1.0, "v"), g.variable(0), g.placeholder(np.float64)

        def body(i, total, *_):
            written = v.assign((value := v.read()) + 1)
            with g.control_dependencies([written] if waits else []):
                following = i + 1
            return following, total + value * x, written, trips.assign_add(1)

        _, y, *others = g.while_loop(lambda i, *_: i < 3, body, [0, 0.0, 0.0, 0])
        return g.run([y, *g.gradients(y, x), *others], {x: 2.0}, "dataflow")

    assert loop(waits=True) == [12, 6, 4, 3]
    with pytest.raises(lw.UnsupportedError, match="variable 'v' in the loop 'while', but not on"):
        loop(waits=False)


def test_pfor_reads_once(engine):
    g = Graph()
    v, x = g.variable([1.0, 2.0, 3.0]), g.placeholder(float, [None])
    rows = lw.pfor(lambda i: v.read() * x[i] + v.read()[i], 2)
    assert [node.op for node in g.nodes].count("ReadVariableOp") == 1
    g.run(v.assign([3, 4, 5]))
    assert g.run(rows, {x: [1, 10]}, engine)[0].tolist() == [[6, 7, 8], [34, 44, 54]]
    assert g.run(g.gradients(rows, v, shapes={x: [2]}), {x: [1, 10]})[0].tolist() == [14, 14, 11]


def test_pfor_refuses_writes():
    g = Graph()
    v, x = g.variable(0.0, "total"), g.placeholder(float)
    function, size = g.as_function([x], [v.assign_add(x)]), len(g.nodes)
    with pytest.raises(lw.UnsupportedError, match="'total' is written in a pfor"):
        lw.pfor(lambda i: v.assign_add(v.read() + x), 3)
    with pytest.raises(lw.UnsupportedError, match="'total' is written in a pfor"):
        lw.vmap(function)(np.ones(3))
    assert len(g.nodes) == size and g.run(v) == [0]


def test_a_function_sees_and_keeps_the_state(quick_code):
    g = Graph()
    v, x = g.variable(1.0), g.placeholder(float)
    product = v.read() * x
    scale, add = g.as_function([x], [product]), g.as_function([x], [v.assign_add(x)])
    mapped, twice = lw.vmap(scale), lw.jit(lambda x: add(x) + add(x) + scale(x))
    assert mapped(np.arange(3.0))[0].tolist() == [0, 1, 2]
    assert add(2.0) == (3,) and twice(1.0) == (4, 5, 5) and twice(1.0) == (6, 7, 7)
    assert mapped(np.arange(3.0))[0].tolist() == [0, 7, 14]
    of_both = g.as_function([v, x], [product])
    assert lw.grad(lambda v: of_both(v, 4.0)[0])(1.0) == 4 and g.run(v) == [7]
    (again,) = scale(x + 1)
    assert g.run(again, {v: 2, x: 2}) == [6]
