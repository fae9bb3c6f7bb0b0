"""Inverse circular functions, all through `arctan2`, and the units of angle.

Reflections bring a point to an angle `k pi/4 + atan(t)` with `|t| <= 1/2`, where one polynomial
serves. That takes a single division.
"""

import numpy as np

from loopwise.library.elementary.coefficients import ATAN, HALF_PI
from loopwise.library.elementary.floating import INF, polynomial
from loopwise.library.intrinsics import Scalar, fma, to_bits
from loopwise.library.registry import elementwise, loop


def _moderate(small: Scalar, large: Scalar) -> tuple[Scalar, Scalar]:
    """Two sides with the same angle, whose sum is finite and whose ratio is defined."""
    if large == 0:
        return small, large + 1.0
    if small == INF and large == INF:
        return np.float64(1.0), np.float64(1.0)
    return 0.25 * small, 0.25 * large


@elementwise("numpy.arctan2")
def arctan2(y: Scalar, x: Scalar) -> Scalar:
    steep = abs(y) > abs(x)
    small, large = (abs(x), abs(y)) if steep else (abs(y), abs(x))
    if (large == 0) | (large > 2.0**1022):
        small, large = _moderate(small, large)
    diagonal = 2.0 * small > large
    t = (small - large if diagonal else small) / (small + large if diagonal else large)
    k = 1.0 if diagonal else 0.0
    if steep:
        k, t = 2.0 - k, -t
    if to_bits(x) < 0:
        k, t = 4.0 - k, -t
    z = t * t
    rest = t - fma(z * t, polynomial(z, ATAN), k * (-HALF_PI[1] / 2))
    return np.copysign(fma(k, HALF_PI[0] / 2, rest), y)


loop("numpy.arctan", lambda x: arctan2(x, np.float64(1.0)))
loop("numpy.arcsin", lambda x: arctan2(x, np.sqrt(fma(-x, x, 1.0))))
loop("numpy.arccos", lambda x: arctan2(np.sqrt(fma(-x, x, 1.0)), x))


@elementwise("numpy.deg2rad", "numpy.radians", kinds="fs")
def radians(x: Scalar) -> Scalar:
    return x * (x.dtype.type(np.pi) / 180)


@elementwise("numpy.rad2deg", "numpy.degrees", kinds="fs")
def degrees(x: Scalar) -> Scalar:
    return x * (180 / x.dtype.type(np.pi))
