"""NumPy's elementary functions: against mpmath where they are finite, and NumPy at the edges."""

import mpmath as mp
import numpy as np

from tests.library.entry import Entry
from tests.library.samples import grid

TITLE = "Elementary functions"

rng = np.random.default_rng(0)


def between(low, high, count=80):
    return rng.uniform(low, high, count)


def binades(low, high, count=80):
    return 2.0 ** between(low, high, count)


def signed(x):
    return x * rng.choice([-1.0, 1.0], len(x))


def joined(*parts, dtype=np.float64):
    return np.concatenate(parts).astype(dtype)


def real_cbrt(x):
    return mp.sign(x) * mp.cbrt(abs(x))


SIZES = np.array([0, 5e-324, 0.5, 1, 2, 3, 746, 1e22, np.finfo(float).max, np.inf])
EDGES = joined(SIZES, -SIZES, [np.nan])
SINGLE_EDGES = np.float32([0, -0.0, 1e-45, -1, 1, 89, -104, 3e38, -3e38, np.inf, -np.inf, np.nan])
SMALL = signed(joined(binades(-60, 0, 40), binades(-1074, -60, 10)))
POSITIVE = joined(between(0.5, 2), 1 + signed(binades(-52, -2)), binades(-1074, 1024), [5e-324])
ANY = joined(SMALL, between(-4, 4), signed(binades(0, 70)), signed(binades(70, 1024, 20)))
UNIT = joined(SMALL, between(-1, 1), signed(1 - binades(-53, -1)))
EXPONENTS = joined(SMALL, between(-2, 2), between(-746, 709), between(-746, -706, 30), [709.78])
HYPERBOLIC = joined(SMALL, between(-1, 1), between(-22, 22), between(705, 710.4, 20))
NEAREST_TO_AN_AXIS = [6381956970095103 * 2.0**797, 29 * np.pi / 2]
ANGLES = joined(
    SMALL,
    between(-7, 7),
    signed(binades(0, 42)),
    signed(binades(40, 1024)),
    np.rint(binades(0, 45)) * (np.pi / 2),
    NEAREST_TO_AN_AXIS,
)
POINTS = tuple(joined(between(-2, 2), signed(binades(-1074, 1023)), SMALL) for _ in range(2))
BASES = joined(between(0.6, 1.5), 1 + signed(binades(-50, -2, 40)), binades(-1074, 1024))
POWERS = (
    joined(BASES, between(0, 10), between(-5, -0.1)),
    joined(between(-745, 709, 200) / np.log(BASES), between(-9, 9), np.rint(between(-40, 40))),
)
SINGLE_EXPONENTS = joined(between(-2, 2), between(-104, 88.7, 200), dtype=np.float32)
SINGLE_POSITIVE = joined(between(0.5, 2), binades(-149, 127, 200), dtype=np.float32)


def fast_functions(x):
    return np.exp(x), np.log(x), np.sin(x), np.cos(x), np.tanh(x)


def exponentials_and_logarithms(x):
    return np.exp2(x), np.expm1(x), np.log2(x), np.log10(x), np.log1p(x)


def hyperbolic_functions(x):
    return np.sinh(x), np.cosh(x), np.arcsinh(x), np.arccosh(x), np.arctanh(x)


def exact_results(k, n):
    powers = 2.0**k, n**2.0, (n * n) ** 0.5, 10.0 ** (n % 23), np.exp2(k)
    return *powers, np.log2(2.0**k), np.log10(10.0 ** (n % 23)), np.hypot(3 * n, 4 * n)


ENTRIES = [
    Entry("numpy.exp", lambda x: np.exp(x), (EXPONENTS,), ulp=1, exact=mp.exp),
    Entry("numpy.exp", lambda x: np.exp(x), (SINGLE_EXPONENTS,), ulp=1, exact=mp.exp),
    Entry("numpy.log", lambda x: np.log(x), (POSITIVE,), ulp=1, exact=mp.log),
    Entry("numpy.log", lambda x: np.log(x), (SINGLE_POSITIVE,), ulp=1, exact=mp.log),
    Entry("numpy.sin", lambda x: np.sin(x), (ANGLES,), ulp=1.5, exact=mp.sin),
    Entry("numpy.cos", lambda x: np.cos(x), (ANGLES,), ulp=1.5, exact=mp.cos),
    Entry("numpy.tan", lambda x: np.tan(x), (ANGLES,), ulp=4, exact=mp.tan),
    Entry("numpy.tanh", lambda x: np.tanh(x), (HYPERBOLIC,), ulp=1.5, exact=mp.tanh),
    Entry("numpy.tanh", lambda x: np.tanh(x), (np.float32(HYPERBOLIC),), ulp=1.5, exact=mp.tanh),
    Entry("numpy.power", lambda x, y: np.power(x, y), POWERS, ulp=1, exact=mp.power),
    Entry("numpy.float_power", lambda x, y: np.float_power(x, y), POWERS, ulp=1, exact=mp.power),
    Entry(
        "numpy.exp2",
        lambda x: np.exp2(x),
        (joined(SMALL, between(-2, 2), between(-1076, 1024), [-1022.5, 1023.9]),),
        ulp=1.1,
        exact=lambda x: 2**x,
    ),
    Entry("numpy.expm1", lambda x: np.expm1(x), (EXPONENTS,), ulp=1.1, exact=mp.expm1),
    Entry("numpy.log2", lambda x: np.log2(x), (POSITIVE,), ulp=1.2, exact=lambda x: mp.log(x, 2)),
    Entry("numpy.log10", lambda x: np.log10(x), (POSITIVE,), ulp=1.2, exact=mp.log10),
    Entry("numpy.log1p", lambda x: np.log1p(x), (joined(UNIT, POSITIVE),), ulp=1.2, exact=mp.log1p),
    Entry("numpy.cbrt", lambda x: np.cbrt(x), (ANY,), ulp=0.51, exact=real_cbrt),
    Entry("numpy.hypot", lambda x, y: np.hypot(x, y), POINTS, ulp=1.2, exact=mp.hypot),
    Entry("numpy.arctan", lambda x: np.arctan(x), (ANY,), ulp=1.5, exact=mp.atan),
    Entry("numpy.arctan2", lambda y, x: np.arctan2(y, x), POINTS, ulp=1.7, exact=mp.atan2),
    Entry("numpy.arcsin", lambda x: np.arcsin(x), (UNIT,), ulp=2.5, exact=mp.asin),
    Entry("numpy.arccos", lambda x: np.arccos(x), (UNIT,), ulp=2, exact=mp.acos),
    Entry("numpy.sinh", lambda x: np.sinh(x), (HYPERBOLIC,), ulp=2, exact=mp.sinh),
    Entry("numpy.cosh", lambda x: np.cosh(x), (HYPERBOLIC,), ulp=2, exact=mp.cosh),
    Entry("numpy.arcsinh", lambda x: np.arcsinh(x), (ANY,), ulp=2, exact=mp.asinh),
    Entry("numpy.arccosh", lambda x: np.arccosh(x), (1 + abs(ANY),), ulp=2.2, exact=mp.acosh),
    Entry("numpy.arctanh", lambda x: np.arctanh(x), (UNIT,), ulp=2, exact=mp.atanh),
    Entry(
        "numpy.logaddexp numpy.logaddexp2",
        lambda a, b: (np.logaddexp(a, b), np.logaddexp2(a, b)),
        grid(np.array([-np.inf, -800, -3.5, -0.7, 0, 0.1, 2, 40, 1e300, np.inf, np.nan])),
        rtol=5e-16,
    ),
    Entry(
        "numpy.power numpy.exp2 numpy.log2 numpy.log10 numpy.hypot",
        exact_results,
        (np.arange(-1074.0, 1024, 9), np.arange(234.0)),
    ),
    Entry("numpy.exp numpy.log numpy.sin numpy.cos numpy.tanh", fast_functions, (EDGES,), ulp=1),
    Entry(
        "numpy.exp numpy.log numpy.sin numpy.cos numpy.tanh", fast_functions, (SINGLE_EDGES,), ulp=1
    ),
    Entry(
        "numpy.exp2 numpy.expm1 numpy.log2 numpy.log10 numpy.log1p",
        exponentials_and_logarithms,
        (EDGES,),
        ulp=1,
    ),
    Entry(
        "numpy.sinh numpy.cosh numpy.arcsinh numpy.arccosh numpy.arctanh",
        hyperbolic_functions,
        (EDGES,),
        ulp=2,
    ),
    Entry(
        "numpy.tan numpy.arcsin numpy.arccos numpy.arctan",
        lambda x: (np.tan(x), np.arcsin(x), np.arccos(x), np.arctan(x)),
        (EDGES,),
        ulp=1,
    ),
    Entry("numpy.cbrt", lambda x: np.cbrt(x), (np.array([0, -0.0, np.inf, -np.inf, np.nan]),)),
    Entry(
        "numpy.power numpy.arctan2 numpy.hypot",
        lambda x, y: (x**y, np.arctan2(x, y), np.hypot(x, y)),
        grid(EDGES),
        ulp=1,
    ),
]
