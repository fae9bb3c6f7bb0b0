import pytest

from loopwise.transforms import inlining


@pytest.fixture(autouse=True)
def little_compilation(quick_code):
    """A derivative is the same IR for any number of lanes, and however its code is tuned."""


@pytest.fixture
def shared_calls(monkeypatch):
    """A function with a loop that is called twice stays a function, as a large one would."""
    monkeypatch.setattr(inlining, "COPIED_WEIGHT", 0)
