import concurrent.futures

import numpy as np
import pytest

import loopwise as lw


def collatz(n):
    steps = 0
    while n != 1:
        n = 3 * n + 1 if n % 2 else n // 2
        steps += 1
    return steps


def test_trips_are_those_of_the_plain_loop():
    starts = np.arange(1, 5000)
    trips = [collatz(int(n)) for n in starts]
    explanation = lw.explain(lw.vmap(collatz), starts)
    (loop,) = explanation.loops
    assert (loop.runs, loop.trips, loop.most_trips) == (len(starts), sum(trips), max(trips))
    assert loop.location.function == "collatz" and loop.compacted and 0.6 < loop.lane_use <= 1
    assert explanation.strategy == "lanes" and "pfor" in explanation.ir
    assert "loopwise_main" in explanation.assembly
    assert "while n != 1" in str(explanation) and "lane use" in str(explanation)


def test_masked_failures_do_not_count_others_twice():
    def even(n):
        steps = collatz(n)
        assert steps % 2 == 0
        return steps

    assert lw.explain(lw.vmap(even, errors="mask"), np.arange(1, 301)).loops[0].runs == 300


def test_equal_examples_use_every_lane():
    (loop,) = lw.explain(lw.vmap(collatz), np.full(256, 27)).loops
    assert loop.lane_use == 1


def test_the_strategy_has_a_reason():
    weights, xs = np.eye(64), np.ones((3, 64))
    batched = lw.explain(lw.vmap(lambda x: np.tanh(x @ weights)), xs)
    assert batched.strategy == "batch" and "shared matrix" in batched.reason
    assert "was given" in lw.explain(lw.vmap(collatz, strategy="batch"), [3]).reason
    assert lw.explain(lw.jit(collatz), n=27).strategy == "sequential"
    assert lw.explain(lw.vmap(collatz, backend="numpy"), [27]).loops[0][2:5] == (111, 111, None)


def test_what_a_batch_runs_in_order_is_shown():
    ragged = lw.vmap(lambda x: np.sort(x[x > 0]).sum(), strategy="batch")
    assert "one example after another" in str(lw.explain(ragged, np.eye(3)))


def test_a_plain_function_is_mapped():
    assert lw.explain(collatz, [27, 1]).loops[0].runs == 2
    assert lw.explain(lambda n, more: collatz(n + more), [26, 0], 1).loops[0].trips == 111
    assert lw.explain(collatz, 27).strategy == "sequential"
    with pytest.raises(TypeError, match="expected a function"):
        lw.explain(3, [1])


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_derivative_shows_the_loops_of_its_function(mode):
    def decay(x, n):
        for _ in range(n):
            x = np.sin(x)
        return x

    (loop,) = lw.explain(lw.jacobian(decay, mode=mode), 1.0, 5).loops
    assert (loop.location.line, loop.runs, loop.trips) == (decay.__code__.co_firstlineno + 1, 1, 5)


def test_a_combinator_is_a_loop_of_the_source():
    def halvings(x):
        return lw.while_loop(lambda x, n: x > 1, lambda x, n: (x / 2, n + 1), (x, 0))[1]

    (loop,) = lw.explain(halvings, [8.0, 2.0]).loops
    assert (loop.location.function, loop.trips) == ("halvings", 4)


def test_a_failure_is_reported_with_what_ran():
    explanation = lw.explain(lambda n: 1 // collatz(n), [27, 1])
    assert isinstance(explanation.error, ZeroDivisionError) and explanation.error.example == 1
    assert "Example 1 raises ZeroDivisionError" in str(explanation)
    assert explanation.loops[0].most_trips == 111


def test_a_call_with_an_executor_is_counted_here():
    with concurrent.futures.ThreadPoolExecutor(1) as closed:
        pass
    explanation = lw.explain(lw.vmap(collatz, executor=closed), [27])
    assert explanation.loops[0].trips == 111 and explanation.error is None
    assert "shards" in str(explanation)


def test_of_dask_arrays_only_the_first_block_is_computed():
    def block(x):
        assert not x.size or x[0] < 10
        return x

    da = pytest.importorskip("dask.array")
    starts = da.arange(1, 100, chunks=10).map_blocks(block, meta=np.empty(0, int))
    explanation = lw.explain(collatz, starts)
    assert explanation.loops[0].trips == sum(map(collatz, range(1, 11)))
    assert "first" in str(explanation)


def test_outputs_of_a_graph_have_code_but_no_counts():
    explanation = lw.explain(lw.vmap(collatz), lw.graph.Graph().placeholder(np.int64, [None]))
    assert explanation.loops == [] and "while" in explanation.ir and "no values" in str(explanation)
