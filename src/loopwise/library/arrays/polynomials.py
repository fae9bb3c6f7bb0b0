"""Polynomials: Horner's rule for powers, and Clenshaw's recurrence for orthogonal series.

`np.polyval` and its family list the highest power first; `np.polynomial` lists the lowest first.
"""

from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.arrays.operands import inexact, operand
from loopwise.library.intrinsics import Array, Scalar, is_static, refuse_example, static
from loopwise.library.registry import implements, require_defaults


@implements("numpy.polyval")
def polyval(p: Array, x: Array) -> Array:
    p, x = np.asarray(p), np.asarray(x)
    if is_static(len(p)) and len(p) == 0:
        return np.zeros_like(x)
    y = np.zeros(np.broadcast_shapes(x.shape, p.shape[1:]), np.result_type(p, x))[()]
    if len(p) == 0 and (y.dtype != x.dtype or p.ndim > 1):
        refuse_example(
            "`np.polyval` has no coefficients here, and so a result of another dtype or shape.",
            "Give it at least one coefficient.",
        )
    for coefficient in p:
        y = y * x + coefficient
    return y


@implements("numpy.polyder")
def polyder(p: Array, m: int = 1) -> Array:
    if static(m) < 0:
        raise ValueError("Order of derivative must be positive (see polyint)")
    p = np.asarray(p)
    for _ in tuple(range(static(m))):
        p = p[:-1] * np.arange(1, len(p))[::-1]
    return p


@implements("numpy.polyint")
def polyint(p: Array, m: int = 1, k: Array = None) -> Array:
    if static(m) < 0:
        raise ValueError("Order of integral must be positive (see polyder)")
    p, constants = np.asarray(p), np.zeros(1) if k is None else np.atleast_1d(k)
    if len(constants) == 1 and m > 1:
        constants = constants * np.ones(m)
    if len(constants) < m:
        raise ValueError("k must be a scalar or a rank-1 array of length 1 or >m.")
    for i in tuple(range(static(m))):
        p = np.concatenate((p / np.arange(1, len(p) + 1)[::-1], constants[i : i + 1]))
    return p


def _equally_long(a1: Array, a2: Array) -> list[Array]:
    pair = np.atleast_1d(a1, a2)
    length = max(len(pair[0]), len(pair[1]))
    if pair[0].ndim > 1 or pair[1].ndim > 1:
        raise UnsupportedError(
            "Polynomials with several axes cannot be added.", "Pad and add them."
        )
    return [np.concatenate((np.zeros(length - len(p), p.dtype), p)) for p in pair]


def _trimmed(p: Array) -> Array:
    """`p` without leading zeros. Zero itself keeps one coefficient."""
    p = np.atleast_1d(p)
    p = np.concatenate((np.zeros(1 - min(len(p), 1), p.dtype), p))
    return p[np.min(np.where(p != 0, np.arange(len(p)), len(p) - 1)) :]


implements("numpy.polyadd")(lambda a1, a2: np.add(*_equally_long(a1, a2)))
implements("numpy.polysub")(lambda a1, a2: np.subtract(*_equally_long(a1, a2)))
implements("numpy.polymul")(lambda a1, a2: np.convolve(_trimmed(a1), _trimmed(a2)))


@implements("numpy.polyfit")
def polyfit(
    x: Array,
    y: Array,
    deg: int,
    rcond: Scalar = None,
    full: bool = False,
    w: Array = None,
    cov: Any = False,
) -> Array:
    require_defaults("np.polyfit", full=not full, cov=not cov)
    x, y = inexact(x), inexact(y)
    if deg < 0:
        raise ValueError("expected deg >= 0")
    if x.ndim != 1:
        raise TypeError("expected 1D vector for x")
    if x.size == 0:
        raise TypeError("expected non-empty vector for x")
    if len(x) != len(y):
        raise TypeError("expected x and y to have same length")
    design = np.vander(x, static(deg) + 1)
    if w is not None:
        if np.shape(w) != x.shape:
            raise TypeError("expected w and y to have the same length")
        design, y = design * np.asarray(w)[:, None], (y.T * np.asarray(w)).T
    scale = np.sqrt(np.sum(design * design, axis=0))
    rcond = len(x) * np.finfo(x.dtype).eps if rcond is None else rcond
    return (np.linalg.lstsq(design / scale, y, rcond)[0].T / scale).T


def _series(x: Array, c: Array, tensor: bool) -> tuple[Array, Array, Array]:
    """The points, the coefficients aligned with them, and zeros like the result."""
    x, c = operand(x), inexact(np.atleast_1d(c))
    if tensor and c.ndim > 1:
        c = c[(...,) + (None,) * np.ndim(x)]
    return x, c, np.zeros(np.broadcast_shapes(np.shape(x), c.shape[1:]), np.result_type(c, x))[()]


@implements("numpy.polynomial.polynomial.polyval")
def power_series(x: Array, c: Array, tensor: bool = True) -> Array:
    x, c, y = _series(x, c, tensor)
    y = c[-1] + x * 0 + y
    for coefficient in c[:-1][::-1]:
        y = coefficient + y * x
    return y


def _last_two(c: Array, zero: Array) -> tuple[Array, Array]:
    return (c[-2] + zero, c[-1] + zero) if len(c) > 1 else (c[0] + zero, zero)


@implements("numpy.polynomial.chebyshev.chebval")
def chebval(x: Array, c: Array, tensor: bool = True) -> Array:
    x, c, zero = _series(x, c, tensor)
    b0, b1 = _last_two(c, zero)
    for k in range(len(c) - 3, -1, -1):
        b0, b1 = c[k] - b1, b0 + b1 * (2 * x)
    return b0 + b1 * x


@implements("numpy.polynomial.legendre.legval")
def legval(x: Array, c: Array, tensor: bool = True) -> Array:
    x, c, zero = _series(x, c, tensor)
    b0, b1 = _last_two(c, zero)
    for k in range(len(c) - 3, -1, -1):
        b0, b1 = c[k] - b1 * ((k + 1) / (k + 2)), b0 + b1 * x * ((2 * k + 3) / (k + 2))
    return b0 + b1 * x
