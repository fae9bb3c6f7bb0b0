"""The library is loaded a part at a time, and no result may depend on which came first."""

import math

import numpy as np
import scipy.special

import loopwise as lw
from loopwise.frontend.objects import table
from loopwise.library import registry
from tests.isolated import isolated
from tests.library.catalogue import resolve


@isolated
def test_a_function_that_another_part_has_imported_has_its_rules():
    slope = lw.grad(lambda z: math.exp(0 * z) * scipy.special.ndtr(z))(0.0)
    assert np.isclose(slope, 1 / math.sqrt(2 * math.pi))


def test_each_of_scipys_functions_is_in_the_part_that_its_module_names():
    table.load_library()
    for name, function in registry.REPLACEMENTS.items():
        part = function.__module__.removeprefix("loopwise.library.").split(".")[:2]
        if part[0] == "scipy" and (original := resolve(name)) is not None:
            assert original.__module__.split(".")[:2] == part, name
