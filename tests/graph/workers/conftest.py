import pytest

from tests.graph.workers.devices import cluster


@pytest.fixture(scope="module")
def client():
    """Three workers in this process, which talk over TCP as any others do."""
    with cluster(3, processes=False, protocol="tcp://") as client:
        yield client
