import functools

import numpy as np
import pytest

from loopwise.graph.operations.registry import OPERATIONS, declare


def scaled(x, *, factor=1):
    return x * factor


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (scaled, {"factor": 2}),
        (functools.partial(scaled), {"factor": 2}),
        (lambda x, **rest: x, {"mode": "a"}),
        (np.sin, {}),
        (abs, {}),
    ],
)
def test_a_function_gets_the_attributes_that_it_asks_for(function, options):
    declare("Example", "T -> T", function, mode="a")
    attrs = {"factor": 2, "dtype": np.dtype(int), "_note": "x"}
    assert OPERATIONS.pop("Example").options(attrs) == options
