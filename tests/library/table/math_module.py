"""The `math` module. Its accuracy is that of the ufuncs, here seen against the C library's."""

import math

import numpy as np

from tests.library.entry import Entry
from tests.library.samples import grid

TITLE = "The math module"

rng = np.random.default_rng(0)


def failing(name, *columns):
    """An entry whose last example raises."""
    function = getattr(math, name)
    return Entry(
        f"math.{name}", lambda *args: function(*args), tuple(map(np.array, columns)), raises=True
    )


SIZES = np.array([0, 5e-324, 0.1, 1, 1.5, 2.5, 3, 1e22, 1.7e308])
FINITE = np.concatenate([SIZES, -SIZES])
EDGES = np.concatenate([FINITE, [np.inf, -np.inf, np.nan]])
REALS = np.concatenate([rng.uniform(-20, 20, 100), [0, -0.0, 1e-310, 700, -700, np.nan]])
UNIT = np.concatenate([rng.uniform(-1, 1, 100), [0, -0.0, 1e-310, np.nan]])
POSITIVE = np.concatenate([2.0 ** rng.uniform(-30, 30, 100), [5e-324, 1, 8, 1000, np.inf, np.nan]])
DIVISIONS = tuple(axis.ravel() for axis in np.meshgrid(FINITE, EDGES[EDGES != 0]))
TIES = rng.choice([-1, 1], (200, 8)) * 2.0 ** (
    rng.integers(-3, 3, (200, 8)) + 53 * rng.integers(-2, 2, (200, 8))
)
WIDE = rng.normal(size=(40, 20)) * 2.0 ** rng.integers(-1000, 1000, (40, 20))
VECTORS = rng.normal(size=(2, 60, 3)) * rng.choice([1, 1e-200, 1e200], (60, 1))
ROOTS = rng.integers(1, 3037000499, 50)


def classes_and_parts(x):
    classes = math.isnan(x), math.isinf(x), math.isfinite(x)
    return classes, math.frexp(x), math.modf(x), math.ulp(x), math.fabs(x)


def counts(n, k):
    return math.comb(n, k), math.perm(n, k), math.perm(n), math.factorial(k)


ENTRIES = [
    Entry(
        "math.exp math.exp2 math.expm1 math.sin math.cos",
        lambda x: (math.exp(x), math.exp2(x), math.expm1(x), math.sin(x), math.cos(x)),
        (REALS,),
        ulp=2,
    ),
    Entry(
        "math.tan math.atan math.sinh math.cosh math.tanh math.asinh",
        lambda x: (
            math.tan(x),
            math.atan(x),
            math.sinh(x),
            math.cosh(x),
            math.tanh(x),
            math.asinh(x),
        ),
        (REALS,),
        ulp=4,
    ),
    Entry("math.cbrt", lambda x: math.cbrt(x), (REALS,), ulp=3),
    Entry(
        "math.asin math.acos math.atanh math.acosh",
        lambda x: (math.asin(x), math.acos(x), math.atanh(x), math.acosh(1 + 9 * abs(x))),
        (UNIT,),
        ulp=3,
    ),
    Entry(
        "math.log math.log2 math.log10 math.log1p",
        lambda x: (math.log(x), math.log(x, 3), math.log2(x), math.log10(x), math.log1p(x)),
        (POSITIVE,),
        ulp=2,
    ),
    Entry("math.pow", lambda x, y: math.pow(x, y), (POSITIVE[:104], UNIT), ulp=1),
    Entry("math.pow", lambda x: math.pow(x, 0.5), (np.array([4, -0.0, -np.inf, np.nan]),)),
    Entry("math.sqrt", lambda x: math.sqrt(x), (np.append(POSITIVE, -0.0),)),
    Entry("math.sqrt", lambda n: math.sqrt(n), (np.arange(20),)),
    Entry(
        "math.atan2 math.hypot",
        lambda y, x: (math.atan2(y, x), math.hypot(y, x)),
        grid(EDGES),
        ulp=2,
    ),
    Entry(
        "math.hypot math.dist",
        lambda p, q: (math.hypot(*p), math.dist(p, q), math.dist((p[0], 0), (0, q[1]))),
        tuple(VECTORS),
        ulp=2,
        note="The bound is for three coordinates; the error grows slowly with their number.",
    ),
    Entry(
        "math.isnan math.isinf math.isfinite math.frexp math.modf math.ulp math.fabs",
        classes_and_parts,
        (EDGES,),
    ),
    Entry(
        "math.degrees math.radians math.ldexp",
        lambda x, n: (math.degrees(x), math.radians(x), math.ldexp(x, int(n))),
        (REALS, rng.integers(-1100, 1000, len(REALS))),
    ),
    Entry(
        "math.copysign math.nextafter math.isclose",
        lambda x, y: (math.copysign(x, y), math.nextafter(x, y), math.isclose(x, y, rel_tol=0.4)),
        grid(EDGES),
    ),
    Entry(
        "math.fmod math.remainder", lambda x, y: (math.fmod(x, y), math.remainder(x, y)), DIVISIONS
    ),
    Entry(
        "math.floor math.ceil math.trunc",
        lambda x: (math.floor(x), math.ceil(x), math.trunc(x), math.floor(int(x))),
        (np.array([-2.5, -1, -0.0, 0.3, 7, 2.0**62]),),
    ),
    Entry(
        "math.gcd math.lcm",
        lambda a, b: (math.gcd(a, b), math.gcd(a), math.lcm(a, b), math.lcm(a, b, 6)),
        grid([-12, -1, 0, 1, 7, 18, 2**28]),
    ),
    Entry(
        "math.isqrt",
        lambda n: math.isqrt(n),
        (np.concatenate([ROOTS**2, ROOTS**2 - 1, [0, 2**63 - 1]]),),
    ),
    Entry("math.comb math.perm math.factorial", counts, grid([0, 1, 2, 5, 13, 20])),
    Entry("math.comb", lambda n, k: math.comb(n, k), (np.array([66, 2**32]), np.array([33, 2]))),
    Entry("math.fsum", lambda x: math.fsum(x), (TIES,)),
    Entry(
        "math.fsum", lambda x: math.fsum(-term for term in x), (np.hstack([WIDE, -WIDE[:, 1:]]),)
    ),
    Entry("math.fsum", lambda x: math.fsum(x), (np.array([[1, np.inf], [np.nan, 1], [0, -0.0]]),)),
    Entry(
        "math.prod",
        lambda x, n: (math.prod(x), math.prod(n, start=2)),
        (TIES[:20], rng.integers(-9, 9, (20, 4))),
    ),
    failing("sqrt", [4, -1.0]),
    failing("log", [1, 0.0]),
    failing("log", [1, 2.0], [2, 1.0]),
    failing("acos", [1, 1.5]),
    failing("sin", [0, np.inf]),
    failing("exp", [np.inf, 710]),
    failing("pow", [-2, -2.0], [3, 0.3]),
    failing("pow", [0, 0.0], [1, -1.0]),
    failing("pow", [2, 2.0], [np.inf, 1024]),
    failing("remainder", [1, 1.0], [1, 0.0]),
    failing("floor", [1, np.nan]),
    failing("ceil", [1, np.inf]),
    failing("isqrt", [1, -1]),
    failing("factorial", [1, -1]),
    failing("factorial", [2.0]),
    failing("comb", [1, 1], [1, -1]),
    failing("fsum", [[1, 2], [np.inf, -np.inf]]),
    failing("fsum", [[1, 2], [1e308, 1e308]]),
    Entry(
        "math.sumprod",
        lambda p, q: (math.sumprod(p, q), math.sumprod(p.tolist(), q.tolist())),
        tuple(rng.normal(size=(2, 50, 6))),
        ulp=1,
        python=(3, 12),
    ),
    Entry(
        "math.nextafter", lambda x, y: math.nextafter(x, y, steps=3), grid(EDGES), python=(3, 12)
    ),
    Entry(
        "math.fma",
        lambda x: math.fma(x, 0.7, -x),
        (REALS,),
        note="Python 3.13 and later.",
        python=(3, 13),
    ),
    Entry("math.fma", lambda x: math.fma(x, 0, 1), (EDGES,), raises=True, python=(3, 13)),
]
