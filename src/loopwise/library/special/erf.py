"""The error functions, the normal distribution function, and their inverses.

One polynomial gives `exp(x**2) erfc(x)` on the whole half line, after the change of variable of
Shepherd and Laframboise (Math. Comp. 36, 1981). The inverses are polynomials in `-log(1 - x**2)`,
as in Giles, "Approximating the erfinv function" (2010). SciPy rounds `x * x` before it takes the
exponential, which costs it up to 500 ulp in the far tail. The ufuncs here round in the same place
and so stay close to SciPy; `math.erfc` does not, and stays close to the true value.
"""

import math

import numpy as np

from loopwise.library.elementary.floating import polynomial
from loopwise.library.intrinsics import Scalar, fma
from loopwise.library.registry import elementwise, implements, loop
from loopwise.library.special import coefficients as fitted

SQRT_HALF = math.sqrt(0.5)
UNDERFLOW = math.log(np.finfo(np.float64).max)
"""SciPy's `erfc(x)` is zero once `x * x` passes this."""


@elementwise()
def _erfcx_positive(x: Scalar) -> Scalar:
    if x < 0.125:  # Here `x + 4` would round away the low bits of `x`.
        return polynomial(x, fitted.ERFCX_SMALL)
    return 0.5 * polynomial(1 - 8 / (x + 4), fitted.ERFCX) / (x + 0.5)


def _erfc_positive(x: Scalar) -> Scalar:
    return 0.0 if x * x > UNDERFLOW else np.exp(-x * x) * _erfcx_positive(x)


@elementwise("scipy.special.erf")
def erf(x: Scalar) -> Scalar:
    if abs(x) <= 1:
        return x * polynomial(x * x, fitted.ERF)
    return np.copysign(1 - _erfc_positive(abs(x)), x)


@elementwise("scipy.special.erfc")
def erfc(x: Scalar) -> Scalar:
    tail = _erfc_positive(abs(x))
    return 2 - tail if x < 0 else tail


@elementwise("scipy.special.erfcx")
def erfcx(x: Scalar) -> Scalar:
    reflected = _erfcx_positive(abs(x))
    return 2 * np.exp(x * x) - reflected if x < 0 else reflected


@elementwise("scipy.special.log_ndtr")
def log_ndtr(x: Scalar) -> Scalar:
    z = abs(x) * SQRT_HALF
    scaled_tail = 0.5 * _erfcx_positive(z)
    if x < 0:
        return np.log(scaled_tail) - z * z
    return np.log1p(-scaled_tail * np.exp(-z * z))


def _inverse(x: Scalar, complement: Scalar) -> Scalar:
    """`erfinv(x)`, given `1 - x * x` to full relative precision."""
    w = -np.log(complement)
    if w > 6:
        root = np.sqrt(w)
        t = 1 / np.sqrt(root)
        if w > 36:
            return x * root * polynomial(t - 0.3, fitted.ERFINV_FAR_TAIL)
        return x * root * polynomial(t - 0.52, fitted.ERFINV_TAIL)
    return x * polynomial(w - 3, fitted.ERFINV_CENTER)


loop("scipy.special.erfinv", lambda x: 0.0 if x == 0 else _inverse(x, (1 - x) * (1 + x)))
loop("scipy.special.erfcinv", lambda y: -_inverse(y - 1, y * (2 - y)))
ndtri = loop("scipy.special.ndtri", lambda p: math.sqrt(2) * _inverse(2 * p - 1, 4 * p * (1 - p)))
ndtr = loop("scipy.special.ndtr", lambda x: 0.5 * erfc(-x * SQRT_HALF))


@elementwise()
def _accurate_erfc(x: Scalar) -> Scalar:
    size = np.minimum(abs(x), 28.0)
    square, scaled = size * size, _erfcx_positive(size)
    tail = fma(scaled, fma(-size, size, square), scaled) * np.exp(-square)
    return 2 - tail if x < 0 else tail


implements("math.erf")(lambda x, /: float(erf(np.float64(x))))
implements("math.erfc")(lambda x, /: float(_accurate_erfc(np.float64(x))))
