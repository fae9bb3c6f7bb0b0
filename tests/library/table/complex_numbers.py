import cmath
import itertools

import numpy as np

from tests.library.entry import Entry

TITLE = "Complex numbers"

rng = np.random.default_rng(31)


def grid(*parts):
    return np.array([complex(x, y) for x, y in itertools.product(parts, repeat=2)])


def scattered(count, low=-2.0, high=1.5):
    return 10 ** rng.uniform(low, high, count) * np.exp(2j * np.pi * rng.random(count))


CUTS = grid(0.0, -0.0, 0.5, -0.5, 2.0, -2.0)
SPECIAL = grid(0.0, -0.0, 1.0, -1.0, 2.5, np.inf, -np.inf, np.nan)
EXTREME = grid(5e-324, -1e-200, 1.0, 710.0, -1e10, 1.7e308)
ORDINARY = np.concatenate([scattered(150), CUTS])
NONZERO = ORDINARY[ORDINARY != 0]
EVERY = np.concatenate([ORDINARY, SPECIAL, EXTREME])
FEW = grid(0.0, -1.0, np.inf, np.nan)
PAIRS = (
    np.concatenate([scattered(100), np.repeat(FEW, len(FEW))]),
    np.concatenate([scattered(100), np.tile(FEW, len(FEW))]),
)
WHOLE = (scattered(60, -0.5, 0.5), rng.integers(-12, 13, 60))


def unary(name, ulp):
    ufunc = getattr(np, name)
    return Entry(f"numpy.{name}", lambda z: ufunc(z), (EVERY,), ulp=ulp)


def from_cmath(name, ulp):
    function = getattr(cmath, name)
    return Entry(f"cmath.{name}", lambda z: function(z), (NONZERO,), ulp=ulp)


def raising(name, *values):
    function = getattr(cmath, name)
    return Entry(f"cmath.{name}", lambda z: function(z), (np.array([0.5j, *values]),), raises=True)


ENTRIES = [
    Entry(
        "numpy.add numpy.subtract numpy.multiply numpy.divide",
        lambda a, b: (a + b, a - b, a * b, a / b),
        PAIRS,
        note="The bits are those of complex128 scalars; NumPy's arrays may fuse a product's terms.",
    ),
    Entry(
        "numpy.multiply numpy.divide",
        lambda a, b: (a * b, a / b),
        (scattered(100).astype(np.complex64), scattered(100).astype(np.complex64)),
        ulp=3,
        note="complex64 is computed as complex128 and rounded once.",
    ),
    Entry(
        "numpy.negative numpy.positive numpy.conjugate numpy.rint numpy.reciprocal",
        lambda z: (np.negative(z), np.positive(z), np.conjugate(z), np.rint(z), np.reciprocal(z)),
        (EVERY,),
    ),
    Entry(
        "numpy.isnan numpy.isinf numpy.isfinite numpy.logical_not",
        lambda z: (np.isnan(z), np.isinf(z), np.isfinite(z), np.logical_not(z)),
        (SPECIAL,),
    ),
    Entry(
        "numpy.logical_and numpy.logical_or numpy.logical_xor",
        lambda a, b: (np.logical_and(a, b), np.logical_or(a, b), np.logical_xor(a, b)),
        PAIRS,
    ),
    Entry(
        "numpy.equal numpy.not_equal numpy.less numpy.less_equal",
        lambda a, b: (np.equal(a, b), np.not_equal(a, b), np.less(a, b), np.less_equal(a, b)),
        PAIRS,
    ),
    Entry(
        "numpy.greater numpy.greater_equal",
        lambda a, b: (np.greater(a, b), np.greater_equal(a, b)),
        PAIRS,
    ),
    Entry(
        "numpy.minimum numpy.maximum numpy.fmin numpy.fmax",
        lambda a, b: (np.minimum(a, b), np.maximum(a, b), np.fmin(a, b), np.fmax(a, b)),
        PAIRS,
    ),
    Entry("numpy.square", lambda z: np.square(z), (ORDINARY,), ulp=2),
    *(unary(name, 3) for name in ("absolute", "sign", "sqrt")),
    *(unary(name, 4) for name in ("exp", "exp2", "log", "log2", "log10")),
    *(unary(name, 5) for name in ("sin", "cos", "sinh", "cosh")),
    *(unary(name, 8) for name in ("tan", "tanh")),
    *(unary(f"arc{name}", 6) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")),
    Entry("numpy.expm1 numpy.log1p", lambda z: (np.expm1(z), np.log1p(z)), (ORDINARY,), rtol=1e-15),
    Entry(
        "numpy.power",
        lambda z, n: np.power(z, n),
        WHOLE,
        note="Whole exponents below 100 give the same values.",
    ),
    Entry(
        "numpy.power numpy.float_power",
        lambda z, w: (np.power(z, w), np.float_power(z, w)),
        (ORDINARY, np.concatenate([scattered(150, -2, 0.3), CUTS[::-1]])),
        ulp=24,
        note="The bound is for exponents up to 2, and grows with `abs(w * log(z))`.",
    ),
    Entry(
        "builtins.complex.__truediv__ builtins.complex.__pow__",
        lambda z, n: (complex(n, 1) / complex(z), complex(z) ** int(n)),
        WHOLE,
    ),
    Entry(
        "builtins.complex.__pow__ builtins.complex.__abs__",
        lambda z, w: (complex(z) ** complex(w), abs(complex(z))),
        (scattered(100), scattered(100, -2, 0.3)),
        ulp=24,
    ),
    Entry(
        "builtins.complex.__truediv__", lambda z: 1 / complex(z), (np.array([1j, 0j]),), raises=True
    ),
    Entry(
        "builtins.complex.__pow__", lambda z: complex(z) ** -2, (np.array([1j, 0j]),), raises=True
    ),
    Entry(
        "builtins.complex.__pow__", lambda z: complex(z) ** 2, (np.array([1j, 1e200]),), raises=True
    ),
    *(from_cmath(name, 4) for name in ("sqrt", "exp", "log", "log10", "phase", "polar")),
    *(from_cmath(name, 5) for name in ("sin", "cos", "sinh", "cosh")),
    *(from_cmath(name, 8) for name in ("tan", "tanh")),
    *(from_cmath(f"a{name}", 6) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")),
    Entry("cmath.log", lambda z, base: cmath.log(z, base), (scattered(50), scattered(50)), ulp=8),
    Entry(
        "cmath.rect",
        lambda z: cmath.rect(z.real, z.imag),
        (np.concatenate([ORDINARY, SPECIAL[~np.isinf(SPECIAL.imag)]]),),
        ulp=3,
    ),
    Entry(
        "cmath.isnan cmath.isinf cmath.isfinite cmath.isclose",
        lambda a, b: (
            (cmath.isnan(a), cmath.isinf(a), cmath.isfinite(a)),
            (cmath.isclose(a, b), cmath.isclose(a, b, rel_tol=0.9, abs_tol=0.1)),
        ),
        PAIRS,
    ),
    raising("exp", 1000),
    raising("sin", np.inf),
    raising("log", 0),
    raising("atanh", 1),
    Entry("cmath.rect", lambda phi: cmath.rect(2, phi), (np.array([0.0, np.inf]),), raises=True),
]
