"""The derivatives of every entry of the function table that takes floats and gives floats."""

import sys
import warnings

import numpy as np
import pytest

from tests.library.catalogue import SECTIONS
from tests.transforms.differentiate.checker import check_gradients, has_extremes, real_parts

STAIRCASES = {"rint", "round", "floor", "modf", "divmod", "fmod", "floor_divide"}
FIRST_ORDER = {"linear_algebra", "rearranging", "reductions", "sorting"}
"""An entry here is many array functions at once, whose second derivatives are slow to compile.
`test_special_points.py` has the second derivatives of those that have rules or are not linear."""


def takes_and_gives_floats(entry):
    if sys.version_info < entry.python or entry.raises:
        return False
    if not any(np.any(np.isfinite(x) & (x != 0)) for x in real_parts(entry.args)):
        return False
    if all(has_extremes(real_parts(example), 5) for example in zip(*entry.args)):
        return False
    with warnings.catch_warnings(action="ignore"):
        return bool(real_parts(entry.call(*(x[0].copy() for x in entry.args))))


def examples(entry):
    """Differences mistake fine steps for a slope, so a staircase gets only numbers near 1."""
    names = {name.rpartition(".")[2] for name in entry.names.split()}
    if not names & STAIRCASES or any(x.ndim > 1 for x in entry.args):
        return entry.args
    sizes = abs(np.array(entry.args, complex))
    near_one = np.all((sizes == 0) | ((sizes > 0.01) & (sizes < 5)), axis=0)
    return [x[near_one] for x in entry.args]


def cases():
    for section in SECTIONS:
        name = section.__name__.rpartition(".")[2]
        for k, entry in enumerate(section.ENTRIES):
            if takes_and_gives_floats(entry):
                order = 1 if name in FIRST_ORDER else 2
                yield pytest.param(entry, order, id=f"{name}-{k}-{entry.names.split()[0]}")


@pytest.mark.parametrize(("entry", "order"), list(cases()))
def test_entry(entry, order):
    assert check_gradients(entry.call, *examples(entry), order=order)
