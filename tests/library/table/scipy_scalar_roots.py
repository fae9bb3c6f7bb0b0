"""SciPy's root finders for one unknown. Harder problems are in `scipy/test_scalar_roots.py`."""

import numpy as np
from scipy import optimize

from tests.library.entry import Entry
from tests.library.samples import Samples

TITLE = "SciPy: scalar roots"

TARGETS = (Samples(0).uniform(0.5, 7),)


def gap(x, target):
    return x * x * x - target


def slope(x, target):
    return 3 * x * x


def fields(found):
    return found.root, found.iterations, found.function_calls, found.converged, found.flag


ENTRIES = [
    Entry(
        "scipy.optimize.brentq scipy.optimize.brenth scipy.optimize.ridder scipy.optimize.bisect",
        lambda c: (
            fields(optimize.brentq(gap, 0, 2, c, full_output=True)[1]),
            optimize.brenth(gap, 2, 0, (c,), xtol=1e-3),
            optimize.ridder(gap, 0, 2, c),
            optimize.bisect(gap, 0, 2, c, maxiter=9, disp=False),
        ),
        TARGETS,
        rtol=1e-14,
        note="The same steps as SciPy's. Only a simple root can be differentiated.",
    ),
    Entry(
        "scipy.optimize.brentq",
        lambda c: optimize.brentq(gap, 0, 2, c),
        (np.array([1.0, np.nan, 9.0]),),
        raises=True,
    ),
    Entry(
        "scipy.optimize.toms748",
        lambda c: optimize.toms748(gap, 0, 2, c),
        TARGETS,
        rtol=4e-12,
        note="The counts and the messages differ, and so may the choice among several roots.",
    ),
    Entry(
        "scipy.optimize.newton",
        lambda c: (
            fields(optimize.newton(gap, 1, args=(c,), full_output=True)[1]),
            optimize.newton(gap, 1, slope, (c,), fprime2=lambda x, c: 6 * x),
            tuple(optimize.newton(gap, [1, 2], slope, (c,), full_output=True)),
        ),
        TARGETS,
        rtol=1e-14,
        note="A complex root cannot be differentiated.",
    ),
    Entry(
        "scipy.optimize.root_scalar",
        lambda c: (
            fields(optimize.root_scalar(gap, c, bracket=(0, 2), maxiter=7)),
            fields(optimize.root_scalar(gap, c, x0=1.0, xtol=1e-6)),
        ),
        TARGETS,
        rtol=1e-14,
        note="After a NaN, `iterations` is still a count, and `flag` does not name the point.",
    ),
    Entry(
        "scipy.optimize.fixed_point",
        lambda c: (
            optimize.fixed_point(lambda x: np.sqrt(c + x), 1),
            optimize.fixed_point(lambda x: np.sqrt(c + x[::-1]), [1, 2], method="iteration"),
        ),
        TARGETS,
        rtol=1e-14,
    ),
]
