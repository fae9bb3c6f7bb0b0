"""SciPy's functions of probabilities and their logarithms: logistic, entropy and softmax.

Each is a short formula, arranged so that it neither overflows nor cancels.
"""

from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.arrays.operands import operand
from loopwise.library.elementary.floating import DOUBLE
from loopwise.library.intrinsics import Array, Scalar, stop_gradient
from loopwise.library.registry import elementwise, implements, loop

expit = loop("scipy.special.expit", lambda x: 1 / (1 + np.exp(-x)))
loop("scipy.special.expm1", lambda x: np.expm1(x))
loop("scipy.special.log1p", lambda x: np.log1p(x))
loop("scipy.special.exprel", lambda x: 1.0 if x == 0 else x if x == np.inf else np.expm1(x) / x)
loop("scipy.special.xlogy", lambda x, y: 0.0 if x == 0 and not np.isnan(y) else x * np.log(y))
loop("scipy.special.xlog1py", lambda x, y: 0.0 if x == 0 and not np.isnan(y) else x * np.log1p(y))
loop("scipy.special.entr", lambda x: -np.inf if x < 0 else 0.0 if x == 0 else -x * np.log(x))


@elementwise("scipy.special.log_expit")
def log_expit(x: Scalar) -> Scalar:
    softplus = np.log1p(np.exp(-abs(x)))
    return x - softplus if x < 0 else -softplus


@elementwise("scipy.special.logit")
def logit(p: Scalar) -> Scalar:
    if p < 0.25:
        return np.log(p / (1 - p))
    return np.log1p((2 * p - 1) / (1 - p))


@elementwise("scipy.special.rel_entr")
def rel_entr(x: Scalar, y: Scalar) -> Scalar:
    if not (x > 0 and y > 0):
        undefined = np.isnan(x) or np.isnan(y)
        return np.float64(np.nan if undefined else 0.0 if x == 0 and y >= 0 else np.inf)
    ratio = x / y
    if 0.5 < ratio < 2:
        return x * np.log1p((x - y) / y)
    if DOUBLE.tiny < ratio < np.inf:
        return x * np.log(ratio)
    return x * (np.log(x) - np.log(y))


@implements("scipy.special.logsumexp")
def logsumexp(
    a: Array, axis: Any = None, b: Array = None, keepdims: Any = False, return_sign: bool = False
) -> Array:
    """The largest terms stay out of the sum, so that a result near zero keeps its precision."""
    dtype = np.result_type(*(operand(x) for x in (a, b) if x is not None), 1.0)
    if dtype.kind == "c":
        raise UnsupportedError(
            "`logsumexp` of complex numbers is not supported.",
            "Write it out: peak = a.real.max(); peak + np.log(np.exp(a - peak).sum())",
        )
    a, weights = np.asarray(a, dtype), np.asarray(1 if b is None else b, dtype)
    counted = np.atleast_1d(a if b is None else np.where(weights == 0, -np.inf, a))
    peak = np.max(stop_gradient(counted), axis=axis, keepdims=True, initial=-np.inf)
    peak = np.where(np.isfinite(peak), peak, 0)
    terms, leads = np.exp(a - peak), counted == peak
    if b is not None:  # A weight of zero cancels an infinite term, but has a slope in a finite one.
        terms = weights * np.where(np.isfinite(terms) | (weights != 0), terms, 0)
    leading = np.sum(np.where(leads, terms, 0), axis=axis, keepdims=keepdims)
    rest = np.sum(np.where(leads, 0, terms), axis=axis, keepdims=keepdims)
    sign = np.sign(leading + rest)
    result = np.log1p((sign * leading - 1) + sign * rest)
    if b is not None:
        total = abs(leading + rest)
        result = np.where(total < 0.5, np.log(total), result)
    result = result + (peak if keepdims else np.squeeze(peak, axis))
    if return_sign:
        return result, sign
    return result if b is None else np.where(sign < 0, np.nan, result)[()]


@implements("scipy.special.softmax")
def softmax(x: Array, axis: Any = None) -> Array:
    x = np.asarray(x)
    weights = np.exp(x - np.max(stop_gradient(x), axis=axis, keepdims=True))
    return weights / np.sum(weights, axis=axis, keepdims=True)


@implements("scipy.special.log_softmax")
def log_softmax(x: Array, axis: Any = None) -> Array:
    x = np.asarray(x)
    peak = np.max(stop_gradient(x), axis=axis, keepdims=True)
    shifted = x - np.where(np.isfinite(peak), peak, 0)
    return shifted - np.log(np.sum(np.exp(shifted), axis=axis, keepdims=True))
