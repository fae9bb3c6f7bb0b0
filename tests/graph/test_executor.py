import random
import signal
import threading
import time
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import loopwise as lw
from loopwise.graph import executor
from loopwise.graph.operations.registry import OPERATIONS, declare
from loopwise.graph.plan import plan
from loopwise.graph.values import Opaque
from tests.graph.wires import Wires, second


@pytest.fixture
def w():
    return Wires()


@pytest.fixture
def probe():
    """Defines the op `Probe`, which passes its input to a Python function."""
    yield lambda function: declare("Probe", "T -> T", lambda x: (function(x), x)[1])
    del OPERATIONS["Probe"]


@pytest.fixture
def all_expensive(monkeypatch):
    monkeypatch.setattr(executor, "EXPENSIVE_SECONDS", -1.0)


def is_dead(w, x, **feeds):
    try:
        w.run(x, **feeds)
    except ValueError as error:
        assert f"the fetch {x.name!r} is dead" in str(error)
        return True
    return False


@pytest.mark.parametrize("p", [False, True])
def test_switch_and_merge(w, p):
    false, true = w.switch(3.0, w.placeholder(bool, "p"))
    merged = w("Merge", w("Neg", false), w("Square", true))
    value, index = w.run(merged, second(merged), p=p)
    assert (value, index, index.dtype) == (9.0 if p else -3.0, int(p), np.int32)
    assert (is_dead(w, false, p=p), is_dead(w, true, p=p)) == (p, not p)


def test_death_spreads_along_data_and_control_edges(w):
    dead = w("Identity", w.switch(1.0, True)[0])
    assert is_dead(w, w("Add", dead, 1.0))
    assert is_dead(w, w.const(1, after=[w("NoOp", after=[dead])]))
    assert is_dead(w, second(w("Merge", dead, dead)))
    assert all(is_dead(w, x) for x in w.switch(dead, True))
    assert w.run(w.const(1, after=[w("ControlTrigger", after=[dead])])) == [1]


@pytest.mark.parametrize("p", [False, True])
def test_a_control_edge_from_a_switch_is_as_live_as_its_inputs(w, p):
    false, true = w.switch(1.0, p)
    assert w.run(w.const(2, after=[false])) == [2]
    inner = w("Switch", false if p else true, p)
    assert is_dead(w, w.const(2, after=[inner]))
    assert w.run(w.const(2, after=[w("ControlTrigger", after=[inner])])) == [2]


def test_a_merge_waits_for_its_control_inputs_even_if_they_are_dead(w, probe):
    seen = []
    probe(seen.append)
    dead = w("Identity", w.switch(1.0, True)[0])
    late = w("Probe", w.loop(3, 1.0, lambda i, x: x))
    merged = w("Merge", dead, 2.0, after=[dead, late])
    assert w.run(w("Probe", merged), second(merged)) == [2.0, 1]
    assert seen == [1.0, 2.0]
    assert is_dead(w, w("Merge", dead, dead, after=[late]))


def test_a_loop_with_dead_inputs_has_dead_results(w):
    dead = w.switch(3, True)[0]
    assert is_dead(w, w.loop(dead, 1.0, lambda i, x: w("Neg", x)))
    assert is_dead(w, w.loop(3, dead, lambda i, x: w("Neg", x), "other"))


def test_shapes_may_change(w):
    def double(i, x):
        return w("ConcatV2", x, x, w.const(np.int32(0), after=[i]))

    assert w.run(w.loop(4, [1.0], double))[0].tolist() == [1.0] * 16


def test_two_loops_may_share_a_frame_and_one_may_start_from_the_other(w):
    first = w.loop(3, 1, lambda i, x: w("Add", x, x))
    assert w.run(first, w.loop(5, first, lambda i, x: w("Add", x, i))) == [8, 18]


def test_a_loop_that_waits_for_its_own_end_stalls(w):
    first = w.loop(3, 1, lambda i, x: w("Add", x, x), parallel=1)
    with pytest.raises(ValueError, match=r"stalled .* the loop 'loop' waits for a token"):
        w.run(w.loop(5, first, lambda i, x: x, parallel=1))


def test_an_exit_gets_one_live_token(w):
    leaks = []
    result = w.loop(3, 1.0, lambda i, x: leaks.append(w("Exit", x, name="leak")) or x)
    with pytest.raises(ValueError, match="'leak' gets a live token in more than one iteration"):
        w.run(result, *leaks)


def test_a_computed_string_is_an_array_like_any_other(w):
    text = w("Const", value=np.array(b"a", object), dtype=Opaque.string)
    twice = w("Add", text, text)
    value, differs = w.run(twice, w("LogicalNot", w("Equal", twice, twice)))
    assert (value.dtype, value.item(), differs.dtype, differs) == (object, b"aa", bool, False)


def test_a_predicate_is_one_boolean(w):
    with pytest.raises(ValueError, match=r"'s' needs one boolean .* shape \(1,\)"):
        w.run(w("Switch", 1.0, [True], name="s"))


def test_a_failure_keeps_its_class_and_names_its_node(w):
    with pytest.raises(ValueError, match="Add node 'sum': operands could not be broadcast"):
        w.run(w("Add", [1, 2], [1, 2, 3], name="sum"))
    with pytest.raises(AssertionError, match=r"Assert node 'check': .*7"):
        w.run(w.const(1, after=[w("Assert", False, 7, name="check")]))


def test_there_are_no_float_warnings_on_any_thread(w, all_expensive):
    with warnings.catch_warnings(action="error"):
        logs = [w("Log", 0.0), w("Log", 0.0)]
        assert w.run(w("Mul", w("Add", *logs), 0.0), *logs)[1:] == [-np.inf, -np.inf]


def program(rng, depth):
    """A random function of two integers, from the control flow that it is given."""
    kind = rng.choice(["loop", "cond"]) if depth else "leaf"
    a, b, parallel = rng.randrange(2, 9), rng.randrange(4), rng.choice([1, 2, 10])
    if kind == "leaf":
        return rng.choice([lambda ops, x, y: (x * a + y) % 1009, lambda ops, x, y: y + b])
    first, other = program(rng, depth - 1), program(rng, rng.randrange(depth))

    def loop(ops, x, y):
        def body(i, z):
            return i + 1, first(ops, z + i, y)

        trips = other(ops, y, x) % 4
        return ops.while_loop(lambda i, z: i < trips, body, [0 * x, x], None, parallel)[1]

    def cond(ops, x, y):
        return ops.cond(x % 2 == 0, lambda: first(ops, x, y), lambda: other(ops, y, x))

    return loop if kind == "loop" else cond


class Plain:
    def while_loop(test, body, state, name, parallel):
        while test(*state):
            state = body(*state)
        return state

    def cond(test, true, false):
        return true() if test else false()


@pytest.mark.parametrize("threshold", [executor.EXPENSIVE_SECONDS, -1.0])
@pytest.mark.parametrize("seed", range(12))
def test_nested_control_flow_matches_python(seed, threshold, monkeypatch):
    monkeypatch.setattr(executor, "EXPENSIVE_SECONDS", threshold)
    function, graph = program(random.Random(seed), 4), lw.graph.Graph()
    x, y = graph.placeholder(np.int64), graph.placeholder(np.int64)
    result = function(graph, x, y)
    for a, b in [(2, 7), (3, 10), (6, 1)]:
        assert graph.run([result], {x: a, y: b}, "dataflow") == [function(Plain, a, b)]


def sum_of_probes(w, trips, parallel=10):
    return w.loop(trips, 0, lambda i, x: w("Add", x, w("Probe", i, name="probe")), "loop", parallel)


def test_slow_nodes_of_different_iterations_overlap(w, probe):
    meeting = threading.Barrier(2, timeout=30)
    probe(lambda i: meeting.wait() if i else time.sleep(0.005))
    assert w.run(sum_of_probes(w, 3)) == [3]


def test_cheap_nodes_stay_on_the_calling_thread(w, probe, monkeypatch):
    threads = set()
    monkeypatch.setattr(executor, "perf_counter", lambda: 0.0)
    probe(lambda i: threads.add(threading.current_thread()))
    assert w.run(sum_of_probes(w, 50)) == [1225]
    assert threads == {threading.current_thread()}


@pytest.mark.parametrize("parallel", [1, 3])
def test_no_more_iterations_are_in_flight_than_allowed(w, probe, parallel, monkeypatch):
    monkeypatch.setattr(executor, "default_count", lambda: 8)
    finished, leads = set(), []

    def work(i):
        leads.append(i - min(set(range(i + 1)) - finished))
        time.sleep(0.01 if i % 4 == 1 else 0.001)
        finished.add(i)

    probe(work)
    assert w.run(sum_of_probes(w, 12, parallel)) == [66]
    assert max(leads) < parallel


def test_memory_does_not_grow_with_the_trip_count(w):
    def body(i, x):
        head = w("Merge", w.enter(x, "inner"), None)
        done, again = w.switch(head, w.const(False, after=[head]))
        head.node.inputs[1] = w("NextIteration", again)
        return w("Neg", w("Exit", done))

    result = w.loop(w.placeholder(int, "n"), np.ones(100), body)

    def peak(trips):
        tracemalloc.start()
        try:
            w.run(result, n=trips)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1000) < peak(20) + 20_000


def test_a_value_is_freed_after_its_last_use(w):
    x = w.const(np.ones(10_000))
    for _ in range(100):
        x = w("Neg", x)
    tracemalloc.start()
    try:
        w.run(x)
        assert tracemalloc.get_traced_memory()[1] < 10 * 80_000
    finally:
        tracemalloc.stop()


def interrupt():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


@pytest.mark.parametrize(
    ("act", "error"), [(lambda: 1 // 0, ZeroDivisionError), (interrupt, KeyboardInterrupt)]
)
def test_an_error_or_ctrl_c_leaves_no_thread_behind(w, probe, all_expensive, act, error):
    probe(lambda i: i == 20 and act())
    before = set(threading.enumerate())
    with pytest.raises(error):
        w.run(sum_of_probes(w, 1 << 60))
    assert set(threading.enumerate()) <= before


def test_one_executor_serves_many_threads(w):
    n = w.placeholder(int, "n")
    run = executor.Executor(plan(w, [w.loop(n, 0, lambda i, x: w("Add", x, i))], [n.key]))
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda trips: run({n.key: np.array(trips)})[0], range(500, 508))
    assert list(results) == [sum(range(trips)) for trips in range(500, 508)]
