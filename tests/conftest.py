import pytest

from loopwise import ir


@pytest.fixture(autouse=True, scope="session")
def private_disk_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOOPWISE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True, scope="session")
def verify_after_every_pass():
    """Each pass ends by making a `Function`."""
    initialize = ir.Function.__init__

    def initialize_and_verify(self, *args):
        initialize(self, *args)
        ir.verify(self)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ir.Function, "__init__", initialize_and_verify)
        yield
