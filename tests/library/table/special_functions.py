import math

import mpmath
import numpy as np
from scipy import special

from tests.library.entry import Entry

TITLE = "Special functions"

rng = np.random.default_rng(32)

COUNT = 80
EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 1e-300, 1e300, -1e300, np.inf, -np.inf, np.nan]


def between(low, high):
    return rng.uniform(low, high, COUNT)


def decades(low, high):
    return 10 ** between(low, high)


def join(*parts):
    return np.concatenate(parts, dtype=float)


def pairs(first, second, edges):
    return join(first, np.repeat(edges, len(edges))), join(second, np.tile(edges, len(edges)))


def ufunc(name, *args, **bound):
    function = getattr(special, name)
    return Entry(f"scipy.special.{name}", lambda *x: function(*x), args, **bound)


def lower_gamma(a, x):
    return mpmath.gammainc(a, 0, x, regularized=True)


def upper_gamma(a, x):
    return mpmath.gammainc(a, x, mpmath.inf, regularized=True)


LINE = join(between(-3, 3), between(-37, 37), decades(-20, 0), EDGES)
UNIT = join(between(0, 1), decades(-300, 0), 1 - decades(-16, 0), EDGES)
POSITIVE = join(between(0, 3), between(3, 12), decades(-10, 2.2), np.arange(1, 30))
NEGATIVE = join(between(-12, 0), between(-160, -12))
POLES = join(EDGES, [-2.0, -170.0, 200.0])
WEIGHTS = pairs(decades(-3, 3), decades(-3, 3), [0.0, -0.5, 1.0, np.inf, np.nan])
SHAPES = decades(-3, 3)
NEAR_SHAPES = (
    join(decades(-3, 1.3), SHAPES),
    join(decades(-2, 1.5), abs(SHAPES + between(-3, 3) * SHAPES**0.5)),
)
LIMITS = pairs([], [], [0.0, -1.0, 2.0, np.inf, np.nan])
SCORES = rng.normal(0, 8, (40, 3, 4))
SCORES[0], SCORES[1, 0], SCORES[2, 1, 1], SCORES[3, 2, 2] = -np.inf, 900.0, np.inf, np.nan
NEGATIVES = "The second bound is for negative arguments."
TAILS = "The error grows with the logarithm of a tiny result, as SciPy's does."

ENTRIES = [
    ufunc("erf", LINE, ulp=4),
    ufunc("erfc", LINE, ulp=12),
    ufunc("erfcx", LINE, ulp=12),
    ufunc("ndtr", LINE, ulp=12),
    ufunc("ndtr", between(-6, 6).astype(np.float32), ulp=1),
    ufunc("log_ndtr", LINE, ulp=12),
    ufunc("erfinv", join(UNIT, between(-1, 0)), ulp=6),
    ufunc("erfcinv", join(UNIT, between(1, 2)), ulp=8),
    ufunc("ndtri", join(UNIT, [5e-324]), ulp=8),
    Entry("math.erf math.erfc", lambda x: (math.erf(x), math.erfc(x)), (LINE,), ulp=8),
    ufunc("gamma", join(POSITIVE, NEGATIVE), ulp=8, exact=mpmath.gamma),
    ufunc("rgamma", join(POSITIVE, NEGATIVE), ulp=8, exact=mpmath.rgamma),
    ufunc("gammaln", join(POSITIVE, decades(2, 300)), ulp=8, exact=mpmath.loggamma),
    ufunc("gammaln", NEGATIVE, rtol=3e-15, note=NEGATIVES),
    ufunc("loggamma", join(decades(0.5, 300), POLES), ulp=6, note="For real arguments only."),
    ufunc("digamma", join(POSITIVE, decades(2, 300)), ulp=5, exact=mpmath.digamma),
    ufunc("digamma", NEGATIVE, rtol=4e-15, exact=mpmath.digamma, note=NEGATIVES),
    ufunc("psi", POSITIVE, ulp=5, exact=mpmath.digamma, note="Another name for `digamma`."),
    ufunc("gammasgn", join(NEGATIVE, POLES)),
    Entry(
        "scipy.special.gamma scipy.special.rgamma scipy.special.gammaln scipy.special.digamma",
        lambda x: (special.gamma(x), special.rgamma(x), special.gammaln(x), special.digamma(x)),
        (POLES,),
        ulp=4,
    ),
    Entry("math.gamma", lambda n: math.gamma(n), (np.arange(1, 24),)),
    Entry("math.gamma", lambda x: math.gamma(x), (join(POSITIVE, NEGATIVE, [np.inf]),), ulp=12),
    Entry(
        "math.lgamma",
        lambda x: math.lgamma(x),
        (join(POSITIVE, NEGATIVE, [np.inf, -np.inf, np.nan]),),
        rtol=4e-15,
    ),
    Entry("math.gamma", lambda x: math.gamma(x), (np.array([3.0, -2.0]),), raises=True),
    Entry("math.gamma", lambda x: math.gamma(x), (np.array([3.0, 172.0]),), raises=True),
    Entry("math.lgamma", lambda x: math.lgamma(x), (np.array([2.0, 0.0]),), raises=True),
    ufunc("beta", *pairs(decades(-3, 1.2), decades(-3, 1.2), [0, -3, -0.5, 2, np.nan]), ulp=16),
    ufunc(
        "betaln",
        decades(-3, 8),
        decades(-3, 8),
        rtol=1e-14,
        exact=lambda a, b: mpmath.log(mpmath.beta(a, b)),
    ),
    ufunc("gammainc", *NEAR_SHAPES, ulp=256, exact=lower_gamma, note=TAILS),
    ufunc("gammaincc", *NEAR_SHAPES, ulp=40, exact=upper_gamma, note=TAILS),
    Entry(
        "scipy.special.gammainc scipy.special.gammaincc",
        lambda a, x: (special.gammainc(a, x), special.gammaincc(a, x)),
        LIMITS,
        ulp=8,
    ),
    ufunc(
        "betainc",
        *pairs(decades(-2, 2), decades(-2, 2), [0.0, -1.0, 2.0, np.inf, np.nan]),
        join(between(0, 1), [0.25] * 25),
        rtol=1e-14,
        note="For parameters up to 100; the error grows in proportion to larger ones.",
    ),
    *(ufunc(name, join(LINE, between(-700, 700)), ulp=12) for name in ("i0", "i0e", "i1", "i1e")),
    *(ufunc(name, LINE, rtol=1.5e-15) for name in ("j0", "j1")),
    *(ufunc(name, join(LINE, [-745.0, 800.0]), ulp=4) for name in ("expit", "log_expit", "exprel")),
    *(ufunc(name, LINE, ulp=4) for name in ("expm1", "log1p", "entr")),
    ufunc("logit", UNIT, ulp=4),
    *(ufunc(name, *WEIGHTS, ulp=4) for name in ("xlogy", "xlog1py", "rel_entr")),
    Entry(
        "scipy.special.logsumexp",
        lambda a: (
            special.logsumexp(a),
            special.logsumexp(a, axis=1),
            special.logsumexp(a, axis=(0,), keepdims=True),
            special.logsumexp([a[0, 0], a[1, 1]]),
            special.logsumexp(a[0, 0]),
            special.logsumexp(range(4), b=a[0] > 0),
        ),
        (SCORES,),
        rtol=1e-15,
    ),
    Entry(
        "scipy.special.logsumexp",
        lambda a, b: (special.logsumexp(a, 1, b), special.logsumexp(a, b=b, return_sign=True)),
        (SCORES[4:], rng.integers(-1, 4, (36, 4))),
        rtol=1e-14,
    ),
    Entry(
        "scipy.special.softmax scipy.special.log_softmax",
        lambda a: (special.softmax(a), special.softmax(a, axis=0), special.log_softmax(a, axis=-1)),
        (SCORES,),
        rtol=1e-15,
    ),
    ufunc("ellipk", join(between(-3, 1), 1 - decades(-16, 0), EDGES), ulp=8),
    ufunc("ellipe", join(between(-3, 1), 1 - decades(-16, 0), EDGES), ulp=12),
    ufunc("ellipkinc", *pairs(between(-9, 9), between(-3, 1), [1, 2, 0, np.inf, np.nan]), ulp=12),
    ufunc("ellipeinc", *pairs(between(-9, 9), between(-3, 1), [1, 2, 0, np.inf, np.nan]), ulp=12),
    Entry(
        "scipy.special.lambertw",
        lambda x, y, k: special.lambertw([x, x + 1j * y], k),
        (between(-2, 2) ** 3, between(-2, 2) ** 3, rng.integers(-2, 3, COUNT)),
        rtol=1e-14,
    ),
]
