"""`executor=` gives what a local run gives, bit for bit, and sends no more than it must."""

import concurrent.futures
import multiprocessing
import pickle
import signal
import threading

import numpy as np
import pytest
import scipy.special

import loopwise as lw
from loopwise import ir, ops
from loopwise.distributed import job, worker
from loopwise.driver import pipeline, progress_bar
from loopwise.driver.options import Options
from loopwise.ir import serialization
from tests.distributed.sharded import (
    MEANS,
    WEIGHTS,
    Unpicklable,
    assert_identical,
    fails_or_spins,
    kepler,
    loss,
    roles,
    spin,
)
from tests.isolated import PATIENCE, isolated
from tests.oracle import OPTIONS, assert_close, plain_loop


class Recorder(concurrent.futures.ThreadPoolExecutor):
    """Pickles each task, as a pool of processes does, and notes its size."""

    def __init__(self):
        super().__init__(2)
        self.sizes = []

    def submit(self, *call):
        message = pickle.dumps(call)
        self.sizes.append(len(message))
        return super().submit(*pickle.loads(message))


@pytest.fixture
def pool():
    with Recorder() as recorder:
        yield recorder


@pytest.fixture(scope="module")
def processes():
    with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.mark.parametrize("options", OPTIONS, ids=lambda x: "-".join(x.values()))
def test_every_backend_and_strategy_gives_the_plain_loop(pool, options):
    args = MEANS[:150], np.linspace(0, 0.9, 150)
    (expected,) = plain_loop(kepler, *args)
    assert_close(lw.vmap(kepler, executor=pool, **options)(*args), expected, rtol=1e-12)
    assert len(pool.sizes) > 2


def test_examples_keep_their_bits_in_other_processes(processes):
    local, sharded = (lw.vmap(kepler, (0, None), executor=x) for x in (None, processes))
    for count in (0, 1, 2, 33, len(MEANS)):
        assert_identical(sharded(MEANS[:count], 0.7), local(MEANS[:count], 0.7))


def test_any_axes_layouts_dtypes_and_nests(pool):
    def summary(record, scale):
        z, flag = record["z"], record["flag"]
        return {"turned": z[::-1] * scale[0], "rest": (~flag, np.float32(z.real.sum()) * scale)}

    grid = np.arange(4 * 140).reshape(4, 140) * (1 + 2j)
    record = {"z": grid[::-1, ::2], "flag": np.arange(70) % 3 == 0}
    axes = ({"z": 1, "flag": 0}, None), {"turned": 1, "rest": 0}
    args = record, np.arange(6, dtype=np.int8)[::-2]
    assert_identical(lw.vmap(summary, *axes, executor=pool)(*args), lw.vmap(summary, *axes)(*args))


def test_a_pfor_sees_its_own_index_and_any_rows(pool):
    xs, short = np.arange(200.0) ** 2, np.arange(50.0)

    def body(i):
        return i, xs[i] - xs[i - 1], short[i] if i < len(short) else len(short)

    expected = tuple(map(np.array, zip(*map(body, range(200)))))
    assert_identical(lw.pfor(body, 200, executor=pool), expected)


@pytest.mark.parametrize("argnums", [0, (0, 1)])
def test_the_gradient_of_a_sum_keeps_its_bits(processes, argnums):
    local, sharded = (lw.value_and_grad(loss, argnums, executor=x) for x in (None, processes))
    for count in (0, 5, 1024, len(MEANS)):
        assert_identical(sharded(WEIGHTS, MEANS[:count]), local(WEIGHTS, MEANS[:count]))


def test_a_gradient_sends_each_row_once_for_each_sweep(pool):
    means = np.resize(MEANS, 200_001)
    lw.value_and_grad(loss, executor=pool)(WEIGHTS, means)
    assert 2 * means.nbytes < sum(pool.sizes) < 2.5 * means.nbytes
    assert max(pool.sizes) < means.nbytes / 4


def test_a_shared_array_is_sent_once_for_each_worker_and_an_edit_is_seen(pool):
    table, keys = np.random.default_rng(0).random(100_000), np.arange(0, 100_000, 50)
    look_up = lw.vmap(lambda k: table[k], executor=pool)
    assert_identical(look_up(keys), table[keys])
    assert sum(size > table.nbytes for size in pool.sizes) == 2 < len(pool.sizes) / 4
    table[50] = -1
    assert look_up(keys)[1] == -1


def test_a_worker_that_lacks_a_shared_array_is_sent_it():
    class Forgetful(concurrent.futures.ThreadPoolExecutor):
        def submit(self, *call):
            worker._stored.clear()
            worker._latest.clear()
            return super().submit(*call)

    with Forgetful(1) as pool:
        assert_identical(lw.pfor(lambda i: MEANS[-i], 300, executor=pool), MEANS[-np.arange(300)])


def test_an_array_too_large_to_store_is_still_sent_once_for_each_worker(pool, monkeypatch):
    monkeypatch.setattr(worker, "STORED_BYTES", 1000)
    table, keys = np.random.default_rng(1).random(100_000), np.arange(0, 100_000, 50)
    assert_identical(lw.vmap(lambda k: table[k], executor=pool)(keys), table[keys])
    assert sum(size > table.nbytes for size in pool.sizes) == 2


def test_a_nested_executor_shards_inside_loops_and_their_gradients(pool):
    def descend(weights, executor):
        def step(w):
            return np.mean(lw.vmap(lambda m: np.sin(m * w[0]) * w[1], executor=executor)(MEANS))

        while step(weights) < 0.5 and weights[2] < 4:
            weights = weights + step(weights) * weights[::-1] + 1
        return weights.sum()

    gradient = lw.value_and_grad(descend)
    assert_identical(gradient(WEIGHTS, pool), gradient(WEIGHTS, None))
    assert len(pool.sizes) > 20


def test_a_worker_compiles_once_and_the_executor_may_change(pool, monkeypatch):
    built, build = [], pipeline.build
    monkeypatch.setattr(pipeline, "build", lambda f, *x: built.append(f.name) or build(f, *x))

    def shifted(x):
        return x + 12345.5

    with Recorder() as other:
        for executor, count in ((pool, 500), (other, 700)):
            xs = MEANS[:count]
            assert_identical(lw.vmap(shifted, executor=executor)(xs), shifted(xs))
            assert executor.sizes
    assert built.count("shard") == 1


def test_a_task_has_one_thread_unless_told_otherwise(pool, monkeypatch):
    seen, run = set(), worker.run
    monkeypatch.setattr(worker, "run", lambda t, p: seen.add(t.options.thread_count()) or run(t, p))
    for threads, expected in ((None, 1), (3, 3)):
        seen.clear()
        lw.vmap(kepler, (0, None), executor=pool, threads=threads)(MEANS, 0.5)
        assert seen == {expected}


@pytest.mark.parametrize("strategy", ["lanes", "batch"])
def test_the_lowest_failure_is_raised_with_its_global_index(processes, strategy):
    def picky(x):
        if x[0] > 700:
            raise Unpicklable(x[:2], f"too large: {x[0]}")
        return x

    xs = np.arange(3000.0).reshape(-1, 3)
    with pytest.raises(Unpicklable, match=r"too large: 702\.0") as raised:
        lw.vmap(picky, executor=processes, strategy=strategy)(xs)
    assert raised.value.example == 234
    assert_identical(raised.value.culprit, xs[234, :2])
    assert "in example 234" in raised.value.__notes__[0]
    assert "raise Unpicklable" in raised.value.__notes__[0]


def test_endless_shards_above_a_failure_are_stopped(processes):
    with pytest.raises(ValueError, match="bad") as raised:
        lw.vmap(fails_or_spins, executor=processes)(roles(4000, failing=1500))
    assert raised.value.example == 1500
    with multiprocessing.get_context("spawn").Manager() as manager:
        both_are_free = manager.Barrier(2, timeout=PATIENCE)
        waits = [processes.submit(both_are_free.wait) for _ in range(2)]
        assert sorted(wait.result(PATIENCE) for wait in waits) == [0, 1]


def test_masked_errors(pool):
    def root(x):
        assert x % 7
        return np.sqrt(x)

    xs = np.arange(300.0)
    masked = lw.vmap(root, errors="mask", executor=pool)(xs)
    assert_identical(masked, (np.where(xs % 7, np.sqrt(xs), 0), xs % 7 != 0))


def test_prints_come_in_order_and_end_at_a_failure(processes, capsys):
    def talk(i):
        print(f"example {i:03}")
        assert i < 250

    with pytest.raises(AssertionError):
        lw.pfor(talk, 400, executor=processes)
    assert capsys.readouterr().out.splitlines() == [f"example {i:03}" for i in range(251)]


def test_progress_counts_the_examples_of_all_shards(pool, monkeypatch, capsys):
    monkeypatch.setattr(progress_bar, "DELAY", 0)
    lw.vmap(spin, executor=pool)(-MEANS)
    assert not capsys.readouterr().err
    lw.vmap(spin, executor=pool, progress=True)(-MEANS)
    assert "100%" in capsys.readouterr().err


@isolated
def test_ctrl_c_stops_the_shards_too():
    class Interrupting(concurrent.futures.ThreadPoolExecutor):
        def submit(self, *call):
            if timer.ident is None:
                timer.start()
            return super().submit(*call)

    timer = threading.Timer(0.5, signal.raise_signal, [signal.SIGINT])
    with Interrupting(2) as pool:
        with pytest.raises(KeyboardInterrupt) as raised:
            lw.vmap(spin, executor=pool)(np.ones(1000))
        assert "from example 0 was still running" in str(raised.value)
        assert_identical(lw.vmap(spin, executor=pool)(-np.ones(1000)), -np.ones(1000))


def test_a_failure_leaves_no_lent_memory_in_its_traceback(pool):
    with pytest.raises(ZeroDivisionError) as raised:
        lw.pfor(lambda i: 1 // (i - 70), 100, executor=pool)
    held = [x for entry in raised.traceback for x in entry.frame.f_locals.values()]
    assert not any(isinstance(x, job.Job) for x in held)


def test_a_refusal_on_a_worker_reaches_the_caller(processes):
    def next_up(x):
        return (x.view(np.int64) + 1).view(np.float64)

    with pytest.raises(lw.UnsupportedError, match=r"(?s)has no derivative.*in next_up"):
        lw.vmap(lw.grad(next_up), executor=processes)(MEANS)


def test_misuse(pool):
    with pytest.raises(TypeError, match=r"concurrent\.futures\.Executor .* not str"):
        lw.vmap(spin, executor="dask")(-MEANS)
    with pytest.raises(ValueError, match="a pfor or a vmap"):
        lw.jit(spin, executor=pool)(-1.0)
    assert lw.pfor(lambda i: None, 5, executor=pool) is None
    pool.shutdown()
    with pytest.raises(RuntimeError, match="after shutdown"):
        lw.vmap(spin, executor=pool)(-MEANS)


def test_a_long_program_is_shipped_whole_and_always_alike():

    def chain():
        with ir.Builder().active() as builder:
            x = builder.root.add_param(ir.Type(np.dtype(float)))
            for k in range(600):
                x = ops.add(ops.sqrt(x), k + 0.5)
            builder.root.results = [x]
        return ir.Function("chain", builder.root)

    code = serialization.pack(chain()).code
    copy = serialization.unpack(code, pytest.fail)
    ir.verify(copy)
    assert ir.show(copy) == ir.show(chain())
    assert serialization.pack(chain()).code == code


def shipped_legendre(degree_dtype):
    with ir.Builder().active() as builder:
        dtypes = [*map(np.dtype, (degree_dtype, float, float))]
        params = [builder.root.add_param(ir.Type(dtype)) for dtype in dtypes[:2]]
        builder.root.results = [*ops.ufunc_loop(scipy.special.eval_legendre, dtypes, params)]
    return serialization.pack(ir.Function("legendre", builder.root)).code


def test_scipys_loops_are_shipped_by_their_dtypes_and_not_their_letters():
    """`np.longlong` has the letter that `int64` has on Windows."""
    code = shipped_legendre(np.longlong)
    assert code == shipped_legendre(np.int64)
    task = worker.Task("code", Options(), [3, 0.5])
    report = worker.run(task, {"code": np.frombuffer(code, np.uint8)})
    assert report.results == [scipy.special.eval_legendre(3, 0.5)]
    with pytest.raises(lw.UnsupportedError, match=r"`eval_legendre` has no loop for int16"):
        worker.run(task, {"code": np.frombuffer(shipped_legendre(np.int16), np.uint8)})
