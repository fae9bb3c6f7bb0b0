"""The ufuncs that must match NumPy bit for bit."""

import numpy as np

from tests.library.entry import Entry
from tests.library.samples import edges, grid

TITLE = "Remainders, parts of floats and integer functions"

rng = np.random.default_rng(0)


def floats(dtype):
    """Two arrays: every pair of edge values, then pairs with moderate and with huge quotients."""
    reach = np.finfo(dtype).maxexp - 3
    shape = (2, 60)
    moderate = rng.uniform(-9, 9, shape).round(1)
    wide = rng.uniform(-2, 2, shape) * 2.0 ** rng.integers(-reach - 20, reach, shape)
    return tuple(np.hstack([grid(edges(dtype)), moderate, wide]).astype(dtype))


def divisions(a, b):
    return np.fmod(a, b), np.remainder(a, b), np.floor_divide(a, b), np.divmod(a, b)


def classes(x):
    return np.isnan(x), np.isinf(x), np.isfinite(x)


def signs(a, b):
    return np.sign(a), np.conjugate(a), np.fmin(a, b), np.fmax(a, b)


def parts(x, y):
    return np.frexp(x), np.modf(x), np.spacing(x), np.nextafter(x, y), np.signbit(x)


def scalings(x, y):
    angles = np.deg2rad(x), np.radians(x), np.rad2deg(x), np.degrees(x)
    return *angles, np.reciprocal(x), np.heaviside(x, y)


def number_theory(a, b):
    return np.gcd(a, b), np.lcm(a, b), np.bitwise_count(a), np.power(a, b % 70), np.fmod(a, b)


def float_entries(dtype):
    a, b = floats(dtype)
    exponents = np.concatenate([[-(2**63), 2**63 - 1], rng.integers(-1200, 1200, len(a) - 2)])
    return [
        Entry("numpy.fmod numpy.remainder numpy.floor_divide numpy.divmod", divisions, (a, b)),
        Entry("numpy.isnan numpy.isinf numpy.isfinite", classes, (edges(dtype),)),
        Entry(
            "numpy.sign numpy.conjugate numpy.fmin numpy.fmax",
            signs,
            (a[(a != 0) | (b != 0)], b[(a != 0) | (b != 0)]),
        ),
        Entry("numpy.frexp numpy.modf numpy.spacing numpy.nextafter numpy.signbit", parts, (a, b)),
        Entry("numpy.ldexp", lambda x, n: np.ldexp(x, n), (a, exponents)),
        Entry(
            "numpy.deg2rad numpy.radians numpy.rad2deg numpy.degrees numpy.reciprocal"
            " numpy.heaviside",
            scalings,
            (a, b),
        ),
    ]


def integer_entries(dtype):
    pairs = grid(edges(dtype))
    return [
        Entry(
            "numpy.gcd numpy.lcm numpy.bitwise_count numpy.power numpy.fmod", number_theory, pairs
        ),
        Entry(
            "numpy.divmod numpy.sign numpy.conjugate numpy.fmin numpy.fmax numpy.isfinite",
            lambda a, b: (np.divmod(a, b), signs(a, b), classes(a)),
            pairs,
        ),
    ]


ENTRIES = [
    *float_entries(np.float64),
    *float_entries(np.float32),
    *integer_entries(np.int64),
    *integer_entries(np.int8),
    *integer_entries(np.uint64),
    Entry(
        "numpy.fmin numpy.fmax numpy.isnan numpy.isinf numpy.isfinite",
        lambda a, b: (np.fmin(a, b), np.fmax(a, b), classes(a)),
        grid([False, True]),
    ),
    Entry(
        "numpy.reciprocal",
        lambda n: np.reciprocal(n),
        (np.array([-7, -1, 1, 2]),),
        note="Unspecified: the result for the integer 0.",
    ),
]
