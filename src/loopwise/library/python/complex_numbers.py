"""The `cmath` module, and `abs` of Python's `complex`.

Values come from the NumPy loops. Python then raises where C would signal: a domain error for a new
NaN or a pole, and a range error for any other new infinity.
"""

from collections.abc import Callable

import numpy as np

from loopwise.library.elementary import complex_elementary as elementary
from loopwise.library.elementary.complex_arithmetic import absolute, is_zero
from loopwise.library.intrinsics import Scalar, make_complex
from loopwise.library.python.complex_operators import quotient
from loopwise.library.python.messages import DOMAIN_ERROR, RANGE_ERROR
from loopwise.library.registry import UFUNC_LOOPS, implements


def _modulus(z: Scalar, overflow: str) -> float:
    z = np.complex128(z)
    modulus = absolute(z)
    if modulus == np.inf and np.isfinite(z):
        raise OverflowError(overflow)
    return float(modulus)


def _checked(loop: Callable[[Scalar], Scalar], *, poles: bool = False) -> Callable[..., complex]:
    """`loop` with Python's errors. With `poles`, an infinite result is not an overflow."""

    def function(z: Scalar, /) -> complex:
        z = np.complex128(z)
        result = loop(z)
        if not np.isfinite(result):
            if (np.isnan(result) and not np.isnan(z)) or (poles and np.isfinite(z)):
                raise ValueError(DOMAIN_ERROR)
            if np.isfinite(z):
                raise OverflowError(RANGE_ERROR)
        return complex(result)

    return function


def _define(*ufuncs: str, poles: bool = False) -> None:
    """Register what `cmath` has for each of NumPy's `ufuncs`. It spells `arcsin` as `asin`."""
    for name in ufuncs:
        loop = UFUNC_LOOPS[f"numpy.{name}"]["c"]
        implements(f"cmath.{name.replace('arc', 'a')}")(_checked(loop, poles=poles))


_define("sqrt", "exp", "sin", "cos", "tan", "sinh", "cosh", "tanh")
_define("arcsin", "arccos", "arcsinh", "arccosh")
_define("log10", "arctan", "arctanh", poles=True)
_natural_log = _checked(elementary.log, poles=True)


@implements("cmath.log")
def log(z: Scalar, base: Scalar = None, /) -> complex:
    if base is None:
        return _natural_log(z)
    divisor = np.complex128(_natural_log(base))
    if is_zero(divisor):
        raise ValueError(DOMAIN_ERROR)
    return complex(quotient(elementary.log(np.complex128(z)), divisor))


@implements("cmath.phase")
def phase(z: Scalar, /) -> float:
    z = np.complex128(z)
    return float(np.arctan2(z.imag, z.real))


@implements("cmath.rect")
def rect(r: Scalar, phi: Scalar, /) -> complex:
    r, phi = np.float64(r), np.float64(phi)
    real, imag = r * np.cos(phi), r * np.sin(phi)
    if not np.isfinite(phi):
        if np.isinf(phi) and abs(r) > 0:
            raise ValueError(DOMAIN_ERROR)
        real, imag = (0.0, 0.0) if r == 0 else (np.inf if np.isinf(r) else np.nan, np.nan)
    elif phi == 0 and not np.isfinite(r):
        imag = 0.0 if np.isnan(r) else np.copysign(0.0, r) * phi
    return complex(make_complex(real, imag))


implements("builtins.complex.__abs__")(lambda z, /: _modulus(z, "absolute value too large"))
implements("cmath.polar")(lambda z, /: (_modulus(z, RANGE_ERROR), phase(z)))
implements("cmath.isnan")(lambda z, /: bool(np.isnan(np.complex128(z))))
implements("cmath.isinf")(lambda z, /: bool(np.isinf(np.complex128(z))))
implements("cmath.isfinite")(lambda z, /: bool(np.isfinite(np.complex128(z))))


@implements("cmath.isclose")
def isclose(a: Scalar, b: Scalar, *, rel_tol: Scalar = 1e-9, abs_tol: Scalar = 0.0) -> bool:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    a, b = np.complex128(a), np.complex128(b)
    if a == b or np.isinf(a) or np.isinf(b):
        return bool(a == b)
    gap = absolute(a - b)
    return bool(gap <= rel_tol * np.maximum(absolute(a), absolute(b)) or gap <= abs_tol)
