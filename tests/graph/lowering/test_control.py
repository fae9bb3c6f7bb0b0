"""Loops, branches, batches, tapes and checks."""

import itertools
import signal

import numpy as np
import pytest

import loopwise as lw
from loopwise.graph import Graph, from_function
from tests.graph.lowering.engines import with_unknown_lengths, work
from tests.isolated import isolated

TABLE = np.array([10.0, 20.0, 30.0])


def collatz(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def cubed_until_large(x):
    while x < 100:
        for _ in range(int(x) % 3):
            x = x + np.sin(x)
        x = x * x if x > 2 else x + 1
    return x


def test_loops(engine):
    def effect_in_the_test(x):
        while (x := x / 2) > 1:
            x -= 0.25
        return x

    assert work(engine.check(collatz, np.int64(27)))["LoopCond"] == 1
    engine.check(effect_in_the_test, np.float64(100))


@pytest.mark.parametrize("unknown", [False, True])
def test_a_divergent_batch(engine, unknown):
    graph = engine.check_mapped(collatz, np.array([1, 6, 7, 2]), unknown=unknown)
    assert work(graph)["LoopCond"] == 1


def test_a_batch_without_divergence_is_only_its_arithmetic(engine):
    w = np.arange(6.0).reshape(3, 2)
    fn = lambda x: np.maximum(x @ w, 0) if x.sum() > 0 else w[0]
    graph = engine.check_mapped(fn, np.arange(-6.0, 6).reshape(4, 3), unknown=True)
    assert work(graph)["MatMul"] == 1 and "LoopCond" not in work(graph)
    assert work(with_unknown_lengths(lw.vmap(lambda x: np.exp(x) + 1), TABLE)) == {
        "Exp": 1,
        "AddV2": 1,
    }


def test_nested_batches(engine):
    x = np.arange(1, 7).reshape(2, 3)
    engine.check(lw.vmap(lw.vmap(collatz)), x, plain=np.vectorize(collatz))
    graph = engine.check(lw.vmap(lw.vmap(lambda n: n * n)), x, plain=np.square)
    assert work(graph) == {"Mul": 1}


@pytest.mark.parametrize("count", [0, 3])
def test_a_count_that_is_known_only_at_run_time(engine, count):
    def fn(x, n):
        row = lambda i: x[i] * collatz(i + 1)
        return lw.pfor(row, n), lw.for_loop(row, None, n), lw.pfor(lambda i: x[1:][i, 0], n)

    def plain(x, n):
        rows = np.array([x[i] * collatz(i + 1) for i in range(n)]).reshape(n, 2)
        return rows, rows, x[1 : n + 1, 0]

    x = np.arange(8.0).reshape(4, 2)[: count * 2]
    engine.check(fn, x, np.int64(count), plain=plain, unknown=True)


def test_an_empty_batch_runs_no_check(engine):
    fn = lambda xs, k: lw.vmap(lambda x: x + TABLE[k])(xs)
    engine.check(fn, np.zeros(0), np.int64(7), plain=lambda xs, k: xs, unknown=True)


def test_rows_are_collected_in_a_list(engine):
    def fn(n):
        rows = np.zeros((40, 2))
        for i in range(n):
            rows[2 * i] = i
        return rows

    ops = work(engine.check(fn, np.int64(5)))
    assert "TensorListSetItem" in ops and "TensorScatterUpdate" not in ops


def test_masked_errors(engine):
    fn = lw.vmap(lambda i: TABLE[i], errors="mask")
    engine.check(fn, np.array([0, 9, -1]), plain=lambda _: (np.array([10.0, 0, 30]), TABLE != 20))


def test_gradients_through_loops(engine):
    slope, xs = lw.grad(cubed_until_large), np.array([0.5, 7.3, 200.0])
    differences = [(cubed_until_large(x + 1e-7) - cubed_until_large(x - 1e-7)) / 2e-7 for x in xs]
    reverse = lw.jacobian(cubed_until_large, mode="reverse")
    engine.check(slope, xs[0], plain=lambda _: differences[0], rtol=1e-5)
    graph = engine.check(lw.vmap(reverse), xs, plain=lambda _: np.array(differences), rtol=1e-5)
    assert "TensorListPopBack" in work(graph)


def test_a_lowered_tape_can_be_differentiated():
    def power(x, n):
        y = 1.0
        for _ in range(n):
            y *= x
        return y

    graph = from_function(lw.jacobian(power, mode="reverse"), 2.0, 5)
    feeds, second = (
        dict(zip(graph.inputs, [2.0, 5])),
        graph.gradients(graph.outputs, graph.inputs[0]),
    )
    for engine in "dataflow", "native":
        assert graph.run([*graph.outputs, *second], feeds, engine) == [80, 160]


def unused_check_in_a_loop(n):
    for i in range(n):
        if i > 1:
            assert i < 3, "too many"
    return n


def check_before_an_endless_loop(n):
    if n % 2:
        raise ValueError("odd")
    while n != 0:
        n -= np.int64(2)
    return n


@pytest.mark.parametrize(
    "fn, good, bad, message",
    [
        (lambda i: TABLE[i], 2, 3, r"test_control.py, line \d+: .*TABLE\[i\]"),
        (lw.vmap(lambda i: TABLE[i]), [0, 1], [0, 5], r"TABLE\[i\]"),
        (unused_check_in_a_loop, 3, 4, "AssertionError: too many"),
        (check_before_an_endless_loop, 4, 5, "ValueError: odd"),
    ],
)
def test_checks(engine, fn, good, bad, message):
    graph = engine.check(fn, np.array(good)[()])
    with pytest.raises(engine.failure, match=message):
        engine.run(graph, np.array(bad))


def test_inside_a_loop_and_a_branch_that_are_being_built(engine):
    graph = Graph()
    n = graph.placeholder(np.int64)

    def body(i, total):
        return i + 1, total + graph.cond(i > 0, lambda: lw.jit(collatz)(i), lambda: 0)

    graph.inputs = [n.name]
    graph.outputs = [graph.while_loop(lambda i, _: i < n, body, [0, 0])[1].name]
    assert engine.run(graph, 5) == [sum(map(collatz, range(1, 5)))]


def test_captured_arrays_give_static_shapes_and_are_copied():
    graph, table = Graph(), TABLE.copy()
    x = graph.placeholder(float)
    y = lw.pfor(lambda i: table[i] * x, len(table))
    table[:] = 0
    assert y.shape == (3,)
    np.testing.assert_array_equal(graph.run([y], {x: 2.0})[0], 2 * TABLE)


def test_printing_is_refused_and_leaves_the_graph_as_it_was():
    def fn(x):
        y = np.sin(x)
        print(y)
        return y

    graph = Graph()
    x = graph.placeholder(float)
    with pytest.raises(lw.UnsupportedError, match=r"(?s)`print` calls Python.*print\(y\)"):
        lw.jit(fn)(x)
    assert list(graph.nodes) == [x.node]


def test_outputs_of_two_graphs_are_refused():
    with pytest.raises(ValueError, match="another graph"):
        lw.jit(lambda x, y: x + y)(Graph().placeholder(float), Graph().placeholder(float))


def spin(x):
    while x != 0:
        x = x / 2 + 1


def spins_at_the_top(x):
    spin(x)
    return 1.0


def spins_in_a_branch(x):
    y = x
    if x < 5:
        spin(x)
        y = x + 1
    return y


def spins_in_a_loop(x):
    total = 0.0
    for _ in range(int(x) + 1):
        spin(x)
        total += 1
    return total


@isolated
def test_an_endless_loop_runs_though_its_result_is_unused():
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    functions = spins_at_the_top, spins_in_a_branch, spins_in_a_loop
    for fn, engine in itertools.product(functions, ["dataflow", "native"]):
        graph = from_function(fn, 0.0)
        assert graph.run(graph.outputs, {"x": 0.0}, engine) == [fn(0.0)]
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            graph.run(graph.outputs, {"x": 1.0}, engine)


def test_a_constant_result_waits_for_checks(engine):
    def fn(x):
        assert x > 0
        return 1.0

    graph = engine.check(fn, np.float64(2))
    with pytest.raises(engine.failure):
        engine.run(graph, np.float64(-2))
