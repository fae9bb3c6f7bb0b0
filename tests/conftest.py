import dataclasses
import functools
import signal

import llvmlite.binding as llvm
import pytest

from loopwise import ir
from loopwise.backends.llvm import target
from loopwise.driver import stored
from loopwise.transforms import width
from tests import oracle


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """SciPy's parts with their table entries, graphs and the rest of the library have targets."""
    for item in items:
        if "/scipy/" in item.nodeid or "[scipy_" in item.nodeid:
            item.add_marker(pytest.mark.scipy)
        elif item.nodeid.startswith("tests/graph/"):
            item.add_marker(pytest.mark.graph)
        elif item.nodeid.startswith("tests/library/"):
            item.add_marker(pytest.mark.library)


@pytest.fixture(autouse=True, scope="session")
def private_disk_cache(tmp_path_factory):
    """Only object code is kept, so that a test which patches a pass gets to run it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOOPWISE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setattr(stored, "load", lambda *call: None)
        patch.setattr(stored, "save", lambda *entry: None)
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


@pytest.fixture(autouse=True, scope="session")
def interruptible():
    """A shell's background jobs ignore Ctrl-C, and a test that sends it would never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def two_ways(monkeypatch):
    """Compare with the plain loop on the interpreter and in native lanes only."""
    monkeypatch.setattr(oracle, "OPTIONS", [oracle.LANES, oracle.SECOND_OPINION])


@pytest.fixture
def lanes_only(monkeypatch):
    """For solvers, which the interpreter takes long over."""
    monkeypatch.setattr(oracle, "OPTIONS", [oracle.LANES])


@pytest.fixture
def narrow_gangs(monkeypatch):
    """Give a gang one hardware vector. Each further one repeats the code that LLVM must compile."""
    monkeypatch.setattr(width, "_vectors", lambda body, target: 1)


class Unoptimized(target.Target):
    @functools.cache
    def machine(self):
        super().machine()  # To initialize LLVM.
        return llvm.Target.from_triple(self.triple).create_target_machine(
            self.cpu, self.features, opt=0, **self.addressing
        )


@pytest.fixture
def quick_code(narrow_gangs, monkeypatch):
    """For tests of what reaches the back end: the same LLVM IR, without LLVM's tuning of it."""
    host = Unoptimized(*dataclasses.astuple(target.host()))
    monkeypatch.setattr(target, "host", lambda: host)
