"""A real Dask cluster on loopback, as an executor and as the scheduler of Dask arrays."""

import contextlib
import io
import os
import signal

import numpy as np
import pytest

import loopwise as lw
from tests.distributed.sharded import (
    MEANS,
    WEIGHTS,
    Unpicklable,
    assert_identical,
    fails_or_spins,
    kepler,
    loss,
    roles,
)
from tests.isolated import PATIENCE


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    no_dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    place = {"host": "127.0.0.1", "scheduler_kwargs": no_dashboard}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **place) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def tasks_run(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


def test_both_workers_take_part_and_bits_are_kept(client):
    before = tasks_run(client)
    local, sharded = (lw.vmap(kepler, (0, None), executor=x) for x in (None, client))
    for count in (0, 1, len(MEANS)):
        assert_identical(sharded(MEANS[:count], 0.7), local(MEANS[:count], 0.7))
    assert all(count >= before[worker] + 2 for worker, count in tasks_run(client).items())


def test_the_gradient_of_a_sum(client):
    sharded = lw.value_and_grad(loss, executor=client)(WEIGHTS, MEANS)
    assert_identical(sharded, lw.value_and_grad(loss)(WEIGHTS, MEANS))


@pytest.mark.filterwarnings("error:Sending large graph")
def test_a_shared_array_is_submitted_once(client, monkeypatch):
    table, keys = np.random.default_rng(0).random(1_500_000), np.arange(0, 1_500_000, 500)
    sizes, submit = [], client.submit
    monkeypatch.setattr(
        client, "submit", lambda f, x, *a, **k: sizes.append(np.size(x)) or submit(f, x, *a, **k)
    )
    assert_identical(lw.vmap(lambda k: table[k], executor=client)(keys), table[keys])
    assert sizes.count(table.size) == 1 < len(sizes)


def test_endless_shards_above_a_failure_are_stopped(client):
    with pytest.raises(ValueError, match="bad") as raised:
        lw.vmap(fails_or_spins, executor=client)(roles(4000, failing=1500))
    assert raised.value.example == 1500
    for worker in client.nthreads():
        assert client.submit(abs, -1, workers=worker, pure=False).result(PATIENCE) == 1
    assert not [key for key in client.cluster.scheduler.tasks.copy() if "loopwise" in str(key)]


def test_dask_arrays_are_computed_on_the_cluster_and_raise_the_functions_own_error(client):
    da = pytest.importorskip("dask.array")

    def picky(x):
        if x == 77:
            raise Unpicklable(x, f"not {x}")
        return 2 * x

    doubled = lw.vmap(picky)(da.arange(100, chunks=30))
    assert_identical(client.compute(doubled[:60]).result(), 2 * np.arange(60))
    with pytest.raises(Unpicklable, match="not 77") as raised:
        client.compute(doubled).result()
    assert raised.value.example == 77
    assert "in example 77" in raised.value.__notes__[0]


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
def test_nothing_is_lost_with_a_worker_that_is_killed_in_mid_job(client):
    table, processes, killed = np.sqrt(np.arange(10_000.0)), client.run(os.getpid), []

    def slow(i):
        if i % 500 == 0:
            print(i)
        x = table[i * 7 % len(table)]
        for _ in range(5000):
            x = np.sqrt(x + i)
        return x

    class Killer(io.StringIO):
        """Prints arrive as shards end, so at the first one most of the job is still to run."""

        def write(self, text):
            if not killed:
                holders = (x for key, x in client.who_has().items() if "shared" in str(key))
                killed.append(processes[next(holders)[0]])
                os.kill(killed[0], signal.SIGKILL)
            return super().write(text)

    with contextlib.redirect_stdout(Killer()) as printed:
        result = lw.pfor(slow, 4000, executor=client)
    assert printed.getvalue().split() == [str(i) for i in range(0, 4000, 500)]
    assert_identical(result, lw.pfor(slow, 4000))
    assert killed[0] not in client.run(os.getpid).values()
