"""Dask workers on this machine."""

import contextlib

from dask.distributed import Client, LocalCluster


@contextlib.contextmanager
def two_workers():
    """A client of two workers, of one thread each."""
    no_dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", scheduler_kwargs=no_dashboard
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client
