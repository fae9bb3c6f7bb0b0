"""Powers and roots.

`x**y` is `exp(y log(x))` with every step carried as a pair. The error before the last rounding is
far below half an ulp unless `|y|` is in the hundreds, so representable results are exact.
Special values follow C99, Annex F.
"""

import numpy as np

from loopwise.library.exponential import exp_pair, scale_extreme
from loopwise.library.floating import DOUBLE, INF, NAN, product_pair
from loopwise.library.intrinsics import Scalar, fma, to_bits
from loopwise.library.logarithm import log_pair
from loopwise.library.registry import elementwise


@elementwise("numpy.power", "numpy.float_power")
def power(x: Scalar, y: Scalar) -> Scalar:
    size = abs(x)
    log, log_low = log_pair(size)
    exponent, exponent_low = product_pair(y, log)
    n, scale, high, low = exp_pair(exponent, fma(y, log_low, exponent_low))
    result = (high + low) * scale
    if not (x > 0) & (x < INF) & (abs(exponent) <= DOUBLE.exp_limit):
        exponent = exponent if 0 < size < INF else y * (size - 1.0) * INF
        result = _apply_sign(scale_extreme(high + low, n, exponent, DOUBLE), x, y)
    return result


def _apply_sign(magnitude: Scalar, x: Scalar, y: Scalar) -> Scalar:
    """`x**y` from `|x|**y`, which is NaN where `y log|x|` was a product of zero and infinity."""
    if y == 0 or x == 1 or (x == -1 and abs(y) == INF):
        return np.float64(1.0)
    if np.floor(y) != y:
        return NAN if -INF < x < 0 else magnitude
    odd = np.floor(0.5 * y) != 0.5 * y
    return -magnitude if odd and to_bits(x) < 0 else magnitude
