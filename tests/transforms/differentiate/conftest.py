import pytest


@pytest.fixture(autouse=True)
def little_compilation(narrow_gangs):
    """A derivative is the same IR for any number of lanes."""
