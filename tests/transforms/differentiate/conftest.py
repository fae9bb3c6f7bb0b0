import pytest


@pytest.fixture(autouse=True)
def little_compilation(quick_code):
    """A derivative is the same IR for any number of lanes, and however its code is tuned."""
