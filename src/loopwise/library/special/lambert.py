"""Lambert's W function on every branch, by Halley's method (Corless and others 1996)."""

import math

import numpy as np

from loopwise.library.intrinsics import Array, Scalar, make_complex
from loopwise.library.registry import SLOPES, elementwise, implements

MOST_STEPS = 30


def _guess(z: Scalar, k: Scalar) -> Scalar:
    """Close enough to converge to the branch `k`."""
    touches = k == 0 or k == (1 if np.signbit(z.imag) else -1)
    if touches and abs(z + 1 / math.e) < 0.3:
        root = np.sqrt(make_complex(2 * math.e * z.real + 2, 2 * math.e * z.imag))
        root = root if k == 0 else -root
        return root * (1 - root / 3) - 1
    if k == 0 and abs(z) < 0.3:
        return z * (1 - z)
    if k == 0 and abs(z) < 9:  # Winitzki 2003.
        root = np.sqrt(make_complex(2 * math.e * z.real + 2, 2 * math.e * z.imag))
        main = 2 * np.log(1 + 0.8842 * root)
        rest = np.log(1 + 0.9294 * np.log(1 + 0.5106 * root)) + 1.213
        return (main - rest) / (1 + 1 / (main + 4.688))
    if touches and k != 0 and z.imag == 0 and -1 / math.e < z.real < 0:
        return np.complex128(np.log(-z.real) - np.log(-np.log(-z.real)))
    log = np.log(z) + make_complex(0.0, 2 * np.pi * k)
    return log - np.log(log)


@elementwise()
def _branch(z: Scalar, k: Scalar) -> Scalar:
    if np.isnan(z) or (z == 0 and k == 0):
        return z
    if z == 0:
        return np.complex128(-np.inf)
    if np.isinf(z):
        return make_complex(np.inf, np.angle(z) + 2 * np.pi * k)
    w = _guess(z, k)
    for _ in range(MOST_STEPS):
        half = np.exp(-0.5 * w)  # Whole, it may overflow.
        miss = w - z * half * half
        step = miss / (w + 1 - (w + 2) * miss / (2 * w + 2))
        w -= step
        if not abs(step) > 1e-8 * abs(w):
            break
    return w


SLOPES[f"{__name__}._branch"] = (lambda z, k, w: 1 / (z + np.exp(w)), None)


@implements("scipy.special.lambertw")
def lambertw(z: Array, k: Array = 0, tol: float = 1e-8) -> Array:
    """It always converges to rounding, which meets any `tol`."""
    z, k = np.broadcast_arrays(np.asarray(z, np.complex128), np.asarray(k).astype(np.int64))
    if z.ndim == 0:
        return _branch(z[()], np.float64(k[()]))
    found = np.empty(z.shape, np.complex128)
    for index in np.ndindex(z.shape):
        found[index] = _branch(z[index], np.float64(k[index]))
    return found
