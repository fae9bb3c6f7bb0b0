"""The elliptic integrals of the first and second kinds, by Carlson's symmetric forms.

Each duplication divides the spread of the arguments by four, until a short series will do (DLMF
19.26 and 19.36). The formulas are those of DLMF 19.25 whose terms have one sign.
"""

import numpy as np

from loopwise.library.intrinsics import Scalar
from loopwise.library.registry import SLOPES, elementwise

SPREAD = 1.5e-3
"""The series leave an error of about its sixth power."""
MOST_DUPLICATIONS = 40


@elementwise()
def _symmetric(x: Scalar, y: Scalar, z: Scalar) -> tuple[Scalar, Scalar]:
    """`R_F` and `R_D`, for arguments of which at most one is zero."""
    tail, weight = 0.0, 1.0
    for _ in range(MOST_DUPLICATIONS):
        if not abs(x - y) + abs(y - z) > SPREAD * z:
            break
        a, b, c = np.sqrt(x), np.sqrt(y), np.sqrt(z)
        step = a * (b + c) + b * c
        tail += weight / (c * (z + step))
        x, y, z, weight = 0.25 * (x + step), 0.25 * (y + step), 0.25 * (z + step), 0.25 * weight
    mean = (x + y + z) / 3
    u, v = 1 - x / mean, 1 - y / mean
    e2, e3 = u * v - (u + v) ** 2, -u * v * (u + v)
    first = (1 + (e3 / 14 + e2 * (e2 / 24 - 3 * e3 / 44 - 0.1))) / np.sqrt(mean)
    mean = (x + y + 3 * z) / 5
    u, v, w = 1 - x / mean, 1 - y / mean, 1 - z / mean
    e2, e3 = u * v - 6 * w * w, (3 * u * v - 8 * w * w) * w
    e4, e5 = 3 * (u * v - w * w) * w * w, u * v * w**3
    series = e3 / 6 - 3 * e4 / 22 + 3 * e5 / 26 + e2 * (9 * e2 / 88 - 9 * e3 / 52 - 3 / 14)
    return first, 3 * tail + weight * (1 + series) / (mean * np.sqrt(mean))


def _complete(y: Scalar, z: Scalar) -> tuple[Scalar, Scalar]:
    return _symmetric(np.float64(0), np.float64(y), np.float64(z))


@elementwise("scipy.special.ellipk")
def ellipk(m: Scalar) -> Scalar:
    return np.inf if m == 1 else 0.0 if m == -np.inf else _complete(1 - m, 1)[0]


@elementwise("scipy.special.ellipe")
def ellipe(m: Scalar) -> Scalar:
    if m == 1 or m == -np.inf:
        return abs(m)
    first, third = _complete(1 - m, 1)
    return (1 - m) * (third + _complete(1, 1 - m)[1]) / 3 if m > 0 else first - m * third / 3


def _reduced(phi: Scalar, m: Scalar) -> tuple[Scalar, Scalar, Scalar, Scalar]:
    """The half turns in `phi`; and of the rest, the sine, the cosine and `1 - m * sine**2`."""
    turns, cosine = np.rint(phi / np.pi), np.cos(phi)
    sign = 1 - 2 * (turns % 2)
    if sign * cosine < 0:  # The quotient was rounded across a half.
        turns, sign = turns + np.sign(sign * np.sin(phi)), -sign
    sine, cosine = sign * np.sin(phi), abs(cosine)
    return turns, sine, cosine, cosine * cosine + (1 - m) * sine * sine


def _periods(turns: Scalar, complete: Scalar) -> Scalar:
    return 0.0 if turns == 0 else 2 * turns * complete


@elementwise("scipy.special.ellipkinc")
def ellipkinc(phi: Scalar, m: Scalar) -> Scalar:
    if not m <= 1 or np.isnan(phi):
        return np.nan
    if np.isinf(phi) or np.isinf(m):
        return phi if np.isfinite(m) else 0.0 if np.isfinite(phi) else np.nan
    if m == 1 and abs(phi) >= np.pi / 2:
        return np.inf
    turns, s, c, square = _reduced(phi, m)
    return s * _symmetric(c * c, square, np.float64(1))[0] + _periods(turns, ellipk(m))


@elementwise("scipy.special.ellipeinc")
def ellipeinc(phi: Scalar, m: Scalar) -> Scalar:
    if not m <= 1 or np.isnan(phi):
        return np.nan
    if np.isinf(phi) or np.isinf(m):
        return phi if np.isinf(phi) else -m
    turns, s, c, square = _reduced(phi, m)
    if m > 0:
        first, third = _symmetric(c * c, np.float64(1), square)
        part = (1 - m) * (first + m * s * s * third / 3) + m * c / np.sqrt(square)
    else:
        first, third = _symmetric(c * c, square, np.float64(1))
        part = first - m * s * s * third / 3
    return s * part + _periods(turns, ellipe(m))


def _ellipk_slope(m: Scalar) -> Scalar:
    return np.inf if m == 1 else _complete(1, 1 - m)[1] / 6


def _ellipe_slope(m: Scalar) -> Scalar:
    return -np.inf if m == 1 else _complete(1 - m, 1)[1] / -6


def _ellipkinc_slope(phi: Scalar, m: Scalar, y: Scalar) -> Scalar:
    turns, s, c, square = _reduced(phi, m)
    part = s**3 * _symmetric(c * c, np.float64(1), square)[1] / 6
    return part + _periods(turns, _ellipk_slope(m))


def _ellipeinc_slope(phi: Scalar, m: Scalar, y: Scalar) -> Scalar:
    turns, s, c, square = _reduced(phi, m)
    part = s**3 * _symmetric(c * c, square, np.float64(1))[1] / -6
    return part + _periods(turns, _ellipe_slope(m))


def _integrand(phi: Scalar, m: Scalar) -> Scalar:
    return np.sqrt(np.cos(phi) ** 2 + (1 - m) * np.sin(phi) ** 2)


SLOPES |= {
    "scipy.special.ellipk": (lambda m, y: _ellipk_slope(m),),
    "scipy.special.ellipe": (lambda m, y: _ellipe_slope(m),),
    "scipy.special.ellipkinc": (lambda phi, m, y: 1 / _integrand(phi, m), _ellipkinc_slope),
    "scipy.special.ellipeinc": (lambda phi, m, y: _integrand(phi, m), _ellipeinc_slope),
}
