import pytest


@pytest.fixture(autouse=True)
def little_compilation(two_ways, quick_code):
    """The front end gives the same IR for every back end, strategy and number of lanes."""
