"""Runs on a real Dask cluster, on loopback."""

import _thread
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import loopwise as lw
from loopwise.graph.operations.registry import OPERATIONS, declare
from tests.graph.raising.generator import nested
from tests.graph.workers.devices import (
    assert_same,
    cluster,
    deal,
    joined,
    relay,
    running_tasks,
    wait_until,
)
from tests.isolated import PATIENCE


@pytest.fixture
def observed():
    """Gives nodes that call a function. The workers are in this process, and so know their ops."""
    before = set(OPERATIONS)

    def node(function, x):
        declare(op := f"Observed{len(OPERATIONS)}", "T -> T", lambda x: function(x) and x)
        return x.node.graph.add(op, [x], shapes=[x.shape]).outputs[0]

    yield node
    for op in set(OPERATIONS) - before:
        del OPERATIONS[op]


def counting(trips, failing=-1):
    """Both devices count a loop's trips in variables: the graph, its results, and those."""
    g = lw.graph.Graph()
    with g.device("a"):
        u = g.variable(0)
    with g.device("b"):
        v = g.variable(0)

    def body(i, total):
        with g.device("a"):
            first = u.assign_add(1)
        with g.device("b"):
            check = g.add("Assert", [i != failing, "a bad trip"], name="check")
            with g.control_dependencies([check]):
                return i + 1, total + v.assign_add(first)

    return g, g.while_loop(lambda i, total: i != trips, body, [0, 0]), [u, v]


@pytest.mark.parametrize("seed", range(5))
def test_random_graphs_and_their_gradients_dealt_at_random(client, seed):
    g, inputs, y = nested(seed, depth=2)
    fetches = [y, *g.gradients(y, inputs)]
    point = np.random.default_rng(seed).normal(size=4)
    feeds = dict(zip(inputs, (point[0], point[1:])))
    wanted = g.run(fetches, feeds, engine="dataflow")
    for devices in 2, 3:
        deal(g, devices, seed)
        assert_same(g.run(fetches, feeds, executor=client), wanted)


@pytest.mark.parametrize("width", [1, 10])
@pytest.mark.parametrize("trips", [0, 1, 25])
def test_a_loop_that_crosses_in_each_trip(client, trips, width):
    g, y = relay(parallel_iterations=width)
    for graph in g, joined(g.partition().values()):
        assert graph.run(y.name, {"n": trips}, executor=client) == [1 - 0.5**trips]


def test_devices_share_workers_and_an_address_names_one(client, observed):
    g, places = lw.graph.Graph(), []
    x = g.constant(1)
    last = max(client.nthreads())
    for device in [last, *"bcdef"]:
        with g.device(device):
            x = observed(lambda x: places.append(threading.get_ident()) or True, x + 1)
    assert g.run(x, executor=client) == [7]
    assert len(set(places)) == 3 and places.count(places[0]) == 1


def test_any_output_is_fed_or_fetched(client):
    g = lw.graph.Graph()
    with g.device("a"):
        x = g.placeholder(float)
        y = x + 1
        text = g.constant("ab")
    with g.device("b"):
        z, longer, done = y * 2, text + "c", g.add("Assert", [y > 0, y])
    fetches = [z, y, longer, done, z]
    assert g.run(fetches, {y: 4.0}, executor=client) == [8.0, 4.0, b"abc", None, 8.0]
    assert g.run([], executor=client) == []


def test_a_large_token(client):
    g, values = lw.graph.Graph(), np.arange(100_000.0)
    with g.device("a"):
        x = g.placeholder(float, values.shape)
    with g.device("b"):
        y = -x
    assert_same(g.run(y, {x: values}, executor=client), [-values])


def test_a_dead_fetch_is_named(client):
    g = lw.graph.Graph()
    with g.device("a"):
        _, x = g.switch(1.0, False)
    with g.device("b"):
        y = g.identity(x, "y")
    with pytest.raises(ValueError, match="the fetch 'y:0' is dead"):
        g.run(y, executor=client)


def test_trips_overlap_and_a_sender_is_no_more_than_its_window_ahead(client, observed):
    g, produced, ahead, gaps = lw.graph.Graph(), [], threading.Event(), []

    def produce(i):
        produced.append(i)
        if i == 3:
            ahead.set()
        return True

    def consume(i):
        assert ahead.wait(PATIENCE)  # Trip 0 ends here only if trip 3 has begun there.
        gaps.append(max(produced) - i)
        return True

    def body(i, total):
        x = observed(produce, i)
        with g.device("b"):
            total = total + observed(consume, x)
        return i + 1, total

    with g.device("a"):
        _, total = g.while_loop(lambda i, _: i < 200, body, [0, 0], parallel_iterations=4)
    assert g.run(total, executor=client) == [sum(range(200))]
    assert max(gaps) <= 2 * 4


def test_runs_from_several_threads_do_not_starve_each_other(client):
    g, y = relay()
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda n: g.run(y, {"n": n}, executor=client)[0], range(8))
        assert list(found) == [1 - 0.5**n for n in range(8)]


def test_variables_are_written_in_the_order_of_the_trips(client):
    (g, results, variables), (plain, plain_results, plain_variables) = counting(6), counting(6)
    for seed in range(3):
        wanted = plain.run([*plain_results, *plain_variables], engine="dataflow")
        assert_same(g.run([*results, *variables], executor=client), wanted)
        deal(g, 3, seed)


def test_descent_on_a_variable_through_a_split_loop(client):
    def build():
        g = lw.graph.Graph()
        with g.device("a"):
            w = g.variable(0.3)

        def body(i, x):
            with g.device("b"):
                return i + 1, np.sin(x) * w.read()

        _, y = g.while_loop(lambda i, x: i < 3, body, [0, 1.0])
        return g, w.assign_add(-0.1 * g.gradients((y - 1) ** 2, w)[0])

    (g, step), (plain, plain_step) = build(), build()
    for seed in range(3):
        assert_same(g.run(step, executor=client), plain.run(plain_step, engine="dataflow"))
        deal(g, 2, seed)


def test_seeded_streams_go_on_from_run_to_run_and_others_differ(client):
    def build():
        g, attrs = lw.graph.Graph(), {"dtype": np.dtype(float), "seed": 1, "seed2": 2}

        def body(i, x, y):
            (drawn,) = g.add("RandomUniform", [np.arange(0)], attrs, shapes=[()]).outputs
            return i + 1, 2 * x + drawn, y + g.random_normal(())

        return g, g.while_loop(lambda i, x, y: i < 4, body, [0, 0.0, 0.0])[1:]

    (g, fetches), (plain, plain_fetches) = build(), build()
    deal(g, 3, 0)
    seeded, fresh = zip(*(g.run(fetches, executor=client) for _ in range(2)))
    assert list(seeded) == [plain.run(plain_fetches, engine="dataflow")[0] for _ in range(2)]
    assert seeded[0] != seeded[1] and fresh[0] != fresh[1]


def test_a_file_may_send_a_list_but_not_a_resource(client):
    g = lw.graph.Graph()

    def sent(x):
        edge = {"tensor_name": x.name, "send_device": "a", "recv_device": "b"}
        with g.device("a"):
            g.add("_Send", [x], edge)
        return g.add("_Recv", [], {"tensor_type": x.dtype, **edge}).outputs[0]

    with g.device("b"):
        items = sent(g.add("TensorListFromTensor", [np.ones(3), -1]).outputs[0])
        length = g.add("TensorListLength", [items])
        stack = sent(g.add("StackV2", [-1], {"elem_type": np.dtype(float)}).outputs[0])
        pushed = g.add("StackPushV2", [stack, 1.0])
    for node in g.nodes:
        node.device = "" if node.op in ("TensorListFromTensor", "StackV2") else node.device
    assert g.run(length, executor=client) == [3]
    with pytest.raises(lw.UnsupportedError, match="handle of a resource"):
        g.run(pushed, executor=client)


def test_a_failure_ends_all_partitions_and_changes_no_variable(client):
    g, results, variables = counting(-1, failing=5)
    with pytest.raises(AssertionError, match=r"'while/check'.* a bad trip") as raised:
        g.run(results, executor=client)
    assert "(device 'b')" in raised.value.__notes__[0]
    wait_until(lambda: not running_tasks(client))
    assert g.run(variables) == [0, 0]


def test_a_failure_ends_a_loop_that_talks_to_nobody(client):
    g = lw.graph.Graph()
    with g.device("a"):
        (endless,) = g.while_loop(lambda i: i >= 0, lambda i: i * 1, [0])
    with g.device("b"):
        check = g.add("Assert", [False, "no"])
    with pytest.raises(AssertionError, match="no"):
        g.run([endless, check], executor=client)
    wait_until(lambda: not running_tasks(client))


def when_running(client, action):
    def act():
        wait_until(lambda: running_tasks(client) == 2)
        action()

    (thread := threading.Thread(target=act)).start()
    return thread


def test_ctrl_c_ends_all_partitions_and_changes_no_variable(client):
    g, results, variables = counting(-1)
    with pytest.raises(KeyboardInterrupt, match=r"still running on .*'a'.*'b'"):
        thread = when_running(client, _thread.interrupt_main)
        g.run(results, executor=client)
    thread.join()
    wait_until(lambda: not running_tasks(client))
    assert g.run(variables) == [0, 0]


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
def test_a_killed_worker_ends_the_run_and_changes_no_variable():
    g, results, variables = counting(-1)
    with cluster(2) as client:
        address, process = max(client.run(os.getpid).items())
        thread = when_running(client, lambda: os.kill(process, signal.SIGKILL))
        with pytest.raises(ConnectionError, match=rf"{address} \(device 'b'\) was lost"):
            g.run(results, executor=client)
        thread.join()
        wait_until(lambda: address not in client.nthreads() and not running_tasks(client))
        assert g.run(variables) == [0, 0]
        other, y = relay(2)
        assert other.run(y, executor=client) == [0.75]


def test_closing_the_client_ends_the_run(client):
    g, y = relay()
    with type(client)(client.cluster, set_as_default=False) as other:
        thread = when_running(client, other.close)
        with pytest.raises(ConnectionError, match="client may have been closed"):
            g.run(y, {"n": 2**62}, executor=other)
        thread.join()
    wait_until(lambda: not running_tasks(client))


def test_a_loop_whose_variables_do_not_advance_together_stalls_with_an_error(client):
    g = lw.graph.Graph()
    with g.device("a"):
        i, j = (g.merge([g.enter(0, "loop"), None])[0] for _ in "ij")
        done, going = g.switch(i, g.loop_cond(i < 5))
        g.next_iteration(going + 1, i)
        last, more = g.switch(j, j < 2)
        with g.device("b"):
            more = more + 1
        g.next_iteration(more, j)
        fetches = [g.exit(done).name, g.exit(last).name]
    assert g.run(fetches, engine="dataflow") == [5, 2]
    for graph, executor in (g, client), (joined(g.partition().values()), None):
        with pytest.raises(ValueError, match=r"stalled: _Recv .* no token in iteration 3"):
            graph.run(fetches, executor=executor)
    wait_until(lambda: not running_tasks(client))


def test_what_cannot_serve_as_an_executor(client):
    g, y = relay(1)
    with pytest.raises(TypeError, match="must be a blocking dask"), ThreadPoolExecutor() as pool:
        g.run(y, executor=pool)
    with pytest.raises(lw.UnsupportedError, match="native"):
        g.run(y, engine="native", executor=client)
    with cluster(0) as empty, pytest.raises(ValueError, match="has no workers"):
        g.run(y, executor=empty)
