"""Hyperbolic functions and their inverses, arranged so that nothing cancels or overflows early."""

import numpy as np

from loopwise.library.exponential import remove_ln2
from loopwise.library.floating import DOUBLE, SINGLE, Format, polynomial
from loopwise.library.intrinsics import Scalar, fma
from loopwise.library.registry import elementwise


def _tanh(x: Scalar, limit: Scalar, form: Format) -> Scalar:
    """`e / (e + 2)` with `e = expm1(2|x|)` as a pair, and one Newton step on the quotient.

    Beyond `limit` the result rounds to 1.
    """
    size = limit if abs(x) > limit else abs(x)
    n, scale, r = remove_ln2(2.0 * size, form)
    high = fma(scale, r, scale - 1.0)
    low = scale * fma(r * r, polynomial(r, form.exp_polynomial), n * -form.ln2[1])
    e = high + low
    inverse = 1.0 / (e + 2.0)
    quotient = e * inverse
    rest = 1.0 - quotient
    residual = fma(low, rest, fma(high, rest, -2.0 * quotient))
    return np.copysign(fma(residual, inverse, quotient), x)


@elementwise("numpy.tanh")
def tanh(x: Scalar) -> Scalar:
    return _tanh(x, np.float64(20.0), DOUBLE)


@elementwise("numpy.tanh", kinds="s")
def tanh_single(x: Scalar) -> Scalar:
    return _tanh(x, np.float32(10.0), SINGLE)
