"""Dask workers that come and go during a call. They are threads of this process, on loopback."""

import concurrent.futures
import threading
import time

import numpy as np
import pytest

import loopwise as lw
from loopwise.distributed import worker
from tests.distributed.sharded import assert_identical, spin
from tests.isolated import PATIENCE


@pytest.fixture
def client():
    distributed = pytest.importorskip("distributed")
    no_dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    place = {"host": "127.0.0.1", "protocol": "tcp://", "scheduler_kwargs": no_dashboard}
    with (
        distributed.LocalCluster(
            n_workers=0, threads_per_worker=1, processes=False, **place
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def in_background(function, *args):
    future = concurrent.futures.Future()
    threading.Thread(target=lambda: future.set_result(function(*args)), daemon=True).start()
    return future


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def before_each_shard(monkeypatch, action):
    watchman = worker._watchman
    monkeypatch.setattr(worker, "_watchman", lambda task: action() or watchman(task))


@pytest.mark.parametrize("first", [0, 1])
def test_workers_that_join_later_all_run_at_once(client, monkeypatch, first):
    threads, xs = set(), np.arange(5000.0)

    def wait_for_the_others():
        threads.add(threading.get_ident())
        wait_until(lambda: len(threads) == 4)

    before_each_shard(monkeypatch, wait_for_the_others)
    client.cluster.scale(first)
    wait_until(lambda: len(client.nthreads()) == first)
    result = in_background(lw.vmap(np.sqrt, executor=client), xs)
    wait_until(lambda: client.cluster.scheduler.tasks)
    client.cluster.scale(4)
    assert_identical(result.result(PATIENCE), np.sqrt(xs))


def test_a_closing_worker_stops_its_shard(client, monkeypatch):
    ended, started, run = threading.Event(), threading.Event(), worker.pipeline.Native.__call__

    def run_until_stopped(native, arguments, options):
        """The first shard is given an endless example in place of its own."""
        if options.executor or started.is_set():
            return run(native, arguments, options)
        started.set()
        try:
            return run(native, [*arguments[:-1], np.ones(1)], options)
        finally:
            ended.set()

    monkeypatch.setattr(worker.pipeline.Native, "__call__", run_until_stopped)
    client.cluster.scale(1)
    result = in_background(lw.vmap(spin, executor=client), -np.ones(1))
    assert started.wait(PATIENCE)
    client.sync(next(iter(client.cluster.workers.values())).close, executor_wait=False)
    assert ended.wait(PATIENCE)
    client.cluster.scale(2)
    assert result.result(PATIENCE).tolist() == [-1]
