"""The Bessel functions of the first kind, ordinary and modified, of orders 0 and 1.

For small `x`, each is a polynomial in `x**2`. For large `x`, Hankel's expansion (DLMF 10.17, 10.40)
leaves factors that are polynomials in `1 / x`. Near the zeros of `j0` and `j1` the error is small
in absolute terms only.
"""

import math

import numpy as np

from loopwise.library.elementary.floating import polynomial
from loopwise.library.intrinsics import Scalar
from loopwise.library.registry import loop
from loopwise.library.special import coefficients as fitted

I_SMALL = tuple(
    tuple(1 / (math.factorial(k) * math.factorial(k + order)) for k in range(30, -1, -1))
    for order in (0, 1)
)
I_LARGE = (fitted.BESSEL_I0, fitted.BESSEL_I1)
J_SMALL = (fitted.BESSEL_J0, fitted.BESSEL_J1)
J_LARGE = ((fitted.BESSEL_J0_P, fitted.BESSEL_J0_Q), (fitted.BESSEL_J1_P, fitted.BESSEL_J1_Q))


def _bessel_i(order: int, x: Scalar, *, scaled: bool) -> Scalar:
    size = abs(x)
    if size < 16:
        value = polynomial(0.25 * x * x, I_SMALL[order]) * (0.5 * size if order else 1.0)
        value *= np.exp(-size) if scaled else 1.0
    else:
        value = polynomial(1 / size, I_LARGE[order]) / np.sqrt(size)
        value *= 1.0 if scaled else np.exp(size)
    return -value if order and x < 0 else value


def _bessel_j(order: int, x: Scalar) -> Scalar:
    size = abs(x)
    if size < 1:
        return polynomial(-0.25 * x * x, I_SMALL[order][-10:]) * (0.5 * x if order else 1.0)
    if size < 8:
        return polynomial(x * x - 32, J_SMALL[order]) * (x if order else 1.0)
    p, q = [polynomial(1 / (x * x), terms) for terms in J_LARGE[order]]
    plus, minus = np.sin(size) + np.cos(size), np.sin(size) - np.cos(size)
    wave = (p * minus + q / size * plus) * np.sign(x) if order else p * plus - q / size * minus
    return wave / np.sqrt(np.pi * size)


loop("scipy.special.i0", lambda x: _bessel_i(0, x, scaled=False))
i0e = loop("scipy.special.i0e", lambda x: _bessel_i(0, x, scaled=True))
i1 = loop("scipy.special.i1", lambda x: _bessel_i(1, x, scaled=False))
i1e = loop("scipy.special.i1e", lambda x: _bessel_i(1, x, scaled=True))
j0 = loop("scipy.special.j0", lambda x: _bessel_j(0, x))
j1 = loop("scipy.special.j1", lambda x: _bessel_j(1, x))
