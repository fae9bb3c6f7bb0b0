"""The ufuncs that are single instructions, on every dtype, and the methods of ufuncs."""

import numpy as np

from tests.library.entry import Entry
from tests.library.samples import Samples, edges, grid, numpy

TITLE = "Arithmetic, comparisons and bits"
s = Samples(5)
FLOATS = (np.float64, np.float32)
INTEGERS = (np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64)
MIXED = ((np.int64, np.uint64), (np.int8, np.uint8), (np.int32, np.float32), (bool, np.float32))

COMPARISONS = "equal not_equal less less_equal greater greater_equal"
LOGIC = "logical_and logical_or logical_xor logical_not"
ARITHMETIC = f"add multiply divide absolute floor ceil trunc {COMPARISONS} {LOGIC}"
SIGNED = "subtract negative positive square"
BITS = "bitwise_and bitwise_or bitwise_xor invert"


def applying(names, *args, **details):
    """An entry that calls each of the ufuncs `names` on as many of `args` as it takes."""
    ufuncs = tuple(getattr(np, name) for name in names.split())
    return Entry(numpy(names), lambda *x: [f(*x[: f.nin]) for f in ufuncs], args, **details)


def pairs(first, second=None):
    return tuple(axis.ravel() for axis in np.meshgrid(edges(first), edges(second or first)))


def without_two_zeros(a, b):
    return a[(a != 0) | (b != 0)], b[(a != 0) | (b != 0)]


def with_keywords(a, b):
    masked, quotient, rest = np.zeros(4), np.empty(4), np.empty(4)
    np.divide(a, b, out=masked, where=b > 0)
    np.divmod(a, b, quotient, rest)
    return masked, quotient, rest, np.add(a, b, dtype=np.float32)


def accumulate_at(x, i):
    sums, peaks, flipped, lengths = x.copy(), x.copy(), x.copy(), x.copy()
    np.add.at(sums, i, x[:4])
    np.maximum.at(peaks, i, 0.5)
    np.negative.at(flipped, i)
    np.fmod.at(lengths, i, 0.25)
    return sums, peaks, flipped, lengths


ENTRIES = [
    *(
        applying(f"{ARITHMETIC} {SIGNED} fabs sqrt rint copysign", *pairs(dtype))
        for dtype in FLOATS
    ),
    *(
        applying(
            "minimum maximum",
            *without_two_zeros(*pairs(dtype)),
            note="Unspecified: which of 0.0 and -0.0 is chosen.",
        )
        for dtype in FLOATS
    ),
    *(
        applying(
            f"{ARITHMETIC} {SIGNED} {BITS} minimum maximum left_shift right_shift"
            " floor_divide remainder",
            *pairs(dtype),
        )
        for dtype in INTEGERS
    ),
    applying(f"{ARITHMETIC} {BITS} minimum maximum", *grid([False, True])),
    *(applying(f"add subtract multiply divide {COMPARISONS}", *pairs(*both)) for both in MIXED),
    applying("rint sqrt floor ceil trunc", np.array([-2.5, -1.5, -0.5, 0.5, 1.5, 2.0**52 - 0.5])),
    Entry(numpy("add divide divmod"), with_keywords, (s.edgy(4), s.edgy(4))),
    Entry(
        numpy("ufunc.reduce"),
        lambda m, i: (
            np.maximum.reduce(m, axis=None),
            np.minimum.reduce(m, 1, keepdims=True, initial=0, where=m < 1),
            np.subtract.reduce(m, axis=1),
            np.logical_xor.reduce(m > 0),
            np.add.reduce(i, dtype=np.int8),
            np.bitwise_or.reduce(i),
            np.gcd.reduce(6 * i),
        ),
        (s.gappy(3, 4), s.integer(0, 200, 5)),
    ),
    Entry(numpy("ufunc.reduce"), lambda x: np.maximum.reduce(x[x > 0]), (s.real(2),), raises=True),
    Entry(numpy("ufunc.at"), accumulate_at, (s.real(5), s.integer(-5, 5, 4))),
    Entry(numpy("ufunc.at"), accumulate_at, (s.real(5), s.integer(0, 6, 4)), raises=True),
]
