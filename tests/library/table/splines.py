"""The B-splines of FITPACK, inside their knots and beyond."""

import numpy as np
from scipy.interpolate import bisplev, splev

from tests.library.entry import Entry
from tests.library.samples import Samples

TITLE = "Splines"

draw = Samples(0)
KNOTS = np.array([0.0, 0, 0, 0, 2, 3, 7, 9, 9, 9, 9])
CURVE = KNOTS, np.cos(np.arange(11)), 3
SURFACE = KNOTS, KNOTS[1:-1], np.cos(np.arange(42)), 3, 2

ENTRIES = [
    Entry(
        "scipy.interpolate.splev",
        lambda x: (splev(x, CURVE), splev([x, 1], CURVE, der=2, ext=1), splev(x, CURVE, ext=3)),
        (draw.uniform(-1, 10),),
        rtol=1e-13,
        note="Not for parametric curves.",
    ),
    Entry(
        "scipy.interpolate.splev",
        lambda x: splev(x, CURVE, ext=2),
        (np.array([1.0, 10]),),
        raises=True,
    ),
    Entry(
        "scipy.interpolate.bisplev",
        lambda x, y: (bisplev(x, y, SURFACE), bisplev(x, y, SURFACE, dx=1)),
        (draw.uniform(-1, 10), draw.uniform(-1, 10)),
        rtol=1e-13,
        note="At one point.",
    ),
]
