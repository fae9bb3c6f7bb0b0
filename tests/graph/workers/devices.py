"""Clusters on loopback, and graphs to split over them."""

import contextlib
import random
import time

import numpy as np
import pytest

import loopwise as lw
from tests.isolated import PATIENCE


@contextlib.contextmanager
def cluster(workers, **options):
    distributed = pytest.importorskip("distributed")
    no_dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options |= {"host": "127.0.0.1", "scheduler_kwargs": no_dashboard}
    with (
        distributed.LocalCluster(n_workers=workers, threads_per_worker=1, **options) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


def deal(graph, devices, seed):
    rng = random.Random(seed)
    for node in graph.nodes:
        node.device = f"/device:CPU:{rng.randrange(devices)}"


def joined(parts):
    whole = lw.graph.Graph()
    for part in parts:
        whole.import_graph(part)
    return whole


def relay(trips=None, **options):
    """A loop whose `x` goes from "a" to "b" and back in each trip: the graph and the result."""
    g = lw.graph.Graph()
    n = g.placeholder(np.int64, name="n") if trips is None else trips

    def body(i, x):
        with g.device("a"):
            x = x + 1.0
        with g.device("b"):
            return i + 1, x * 0.5

    return g, g.while_loop(lambda i, x: i < n, body, [0, 0.0], **options)[1]


def assert_same(got, wanted):
    for x, y in zip(got, wanted, strict=True):
        np.testing.assert_array_equal(x, y, strict=True)


def running_tasks(client):
    def count(dask_worker):
        from loopwise.graph.workers import post

        return sum(worker == dask_worker.address for _, worker in list(post.mailboxes))

    return sum(client.run(count).values())


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
