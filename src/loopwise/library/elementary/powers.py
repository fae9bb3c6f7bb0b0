"""Powers and roots.

`x**y` is `exp(y log(x))` with every step carried as a pair. The error before the last rounding is
far below half an ulp unless `|y|` is in the hundreds, so representable results are exact.
Special values follow C99, Annex F.
"""

import numpy as np

from loopwise.library.elementary.exponential import exp_pair, scale_extreme
from loopwise.library.elementary.floating import DOUBLE, INF, NAN
from loopwise.library.elementary.logarithm import log_pair
from loopwise.library.elementary.pairs import product_pair
from loopwise.library.intrinsics import Array, Scalar, fma, to_bits
from loopwise.library.registry import elementwise, loop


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


@elementwise("numpy.cbrt")
def cbrt(x: Scalar) -> Scalar:
    """One Newton step from `exp(log(x) / 3)`. Its residual is exact, so cubes have exact roots."""
    small = abs(x) < 2.0**-600
    size = abs(x) * (2.0**600 if small else 1.0)
    root = np.exp(np.log(size) * (1 / 3))
    square, square_low = product_pair(root, root)
    root -= fma(square_low, root, fma(square, root, -size)) / (3.0 * square)
    return np.copysign(root * (2.0**-200 if small else 1.0), x) if 0 < size < INF else x


def _sum_of_squares(values: Array, scale: Scalar) -> Scalar:
    total = np.float64(0.0)
    for value in values:
        total = fma(value * scale, value * scale, total)
    return total


def euclidean_length(values: Array) -> Scalar:
    """The length of a sequence of float64. They are rescaled only if the plain sum fails."""
    total = _sum_of_squares(values, 1.0)
    length = np.sqrt(total)
    if not (total > 2.0**-900) & (total < INF):
        scale = 2.0**600 if total < 1 else 2.0**-600
        length = np.sqrt(_sum_of_squares(values, scale)) / scale
        for value in values:
            length = INF if abs(value) == INF else length
    return length


loop("numpy.hypot", lambda x, y: euclidean_length((x, y)))
