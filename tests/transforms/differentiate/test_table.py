"""The derivatives of every entry of the function table that takes floats and gives floats."""

import sys
import warnings

import numpy as np
import pytest

from tests.library.catalogue import SECTIONS
from tests.oracle import SECOND_OPINION
from tests.transforms.differentiate.checker import check_gradients, has_extremes, real_parts

STAIRCASES = {"rint", "round", "floor", "modf", "divmod", "fmod", "floor_divide"}
ARRAY_SECTIONS = {
    "linear_algebra",
    "rearranging",
    "reductions",
    "scipy_linalg",
    "sorting",
    "scipy_fourier",
    "scipy_signal",
    "scipy_splines",
    "scipy_stats",
    "statistics_module",
}
"""An entry here is many array functions at once, and slow to compile. So its first derivatives are
checked on the interpreter. `test_special_points.py` runs those that have rules or are not linear as
machine code, with their second derivatives."""
SOLVER_SECTIONS = {
    "scipy_fitting",
    "scipy_minima",
    "scipy_ode",
    "scipy_quadrature",
    "scipy_scalar_roots",
}
"""A solver's differences are only as steady as its tolerance. Each has tests of its own slopes."""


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
            if name not in SOLVER_SECTIONS and takes_and_gives_floats(entry):
                settings = {"order": 1, **SECOND_OPINION} if name in ARRAY_SECTIONS else {}
                yield pytest.param(entry, settings, id=f"{name}-{k}-{entry.names.split()[0]}")


@pytest.mark.parametrize(("entry", "settings"), list(cases()))
def test_entry(entry, settings):
    assert check_gradients(entry.call, *examples(entry), **settings)
