"""Local polynomial fits, running medians and the removal of trends.

The fits are Savitzky and Golay's ("Smoothing and differentiation of data by simplified least
squares procedures", 1964). Their weights are found while compiling, so the window and the degree
must be constants.
"""

import math
import warnings
from typing import Any

import numpy as np
import scipy.signal

from loopwise.library.arrays.axes import along, as_tuple, each_index
from loopwise.library.arrays.operands import cast, inexact
from loopwise.library.intrinsics import Array, Scalar, folded, is_static, refuse_unless, static
from loopwise.library.registry import implements, require_defaults
from loopwise.library.scipy.arguments import require_finite

EXTENSIONS: dict[str, Any] = {"mirror": "reflect", "nearest": "edge", "wrap": "wrap"}
"""With the mode of `np.pad` for each."""


def _middle_weights(window: int, degree: int, deriv: int) -> Array:
    return scipy.signal.savgol_coeffs(window, degree, deriv)[::-1].copy()


def _fit_weights(window: int, degree: int, deriv: int) -> Array:
    """Row `k` takes a window's samples to the derivative of their fit at sample `k`."""
    legendre, points = np.polynomial.legendre, np.linspace(-1, 1, window)
    fit = np.linalg.pinv(legendre.legvander(points, degree))
    return legendre.legval(points, legendre.legder(fit, deriv, 2 / max(window - 1, 1))).T.copy()


@implements("scipy.signal.savgol_filter")
def savgol_filter(
    x: Array,
    window_length: int,
    polyorder: int,
    deriv: int = 0,
    delta: Scalar = 1.0,
    axis: int = -1,
    mode: str = "interp",
    cval: Scalar = 0.0,
) -> Array:
    mode, x = static(mode), np.swapaxes(inexact(x), 0, static(axis))
    if mode not in ("interp", "constant", *EXTENSIONS):
        raise ValueError("mode must be 'mirror', 'constant', 'nearest' 'wrap' or 'interp'.")
    require_defaults("scipy.signal.savgol_filter", x=x.dtype.kind == "f")
    n, window, samples = len(x), static(window_length), cast(x, np.float64)
    design = window, static(polyorder), static(deriv)
    weights, half = folded(_middle_weights, *design), window // 2
    widths = [(window - 1 - half, half)] + [(0, 0)] * (x.ndim - 1)
    if mode in EXTENSIONS:
        padded = np.pad(samples, widths, EXTENSIONS[mode])
    else:
        padded = np.pad(samples, widths, constant_values=cval)
    y = np.zeros(x.shape)
    for k in range(window):
        y += weights[k] * padded[k : k + n]
    if mode == "interp":
        if window > n:
            raise ValueError(
                "If mode is 'interp', window_length must be less than or equal to the size of x."
            )
        fits, head, tail = folded(_fit_weights, *design), samples[:window], samples[n - window :]
        require_finite(head, tail)
        y[:half] = y[n - half :] = 0
        for k in range(window):
            y[:half] += along(0, x.ndim, fits[:half, k]) * head[k]
            y[n - half :] += along(0, x.ndim, fits[window - half :, k]) * tail[k]
    return np.swapaxes(cast(y / np.float64(delta) ** design[2], x.dtype), 0, static(axis))


@implements("scipy.signal.medfilt")
def medfilt(volume: Array, kernel_size: Any = None) -> Array:
    x = np.atleast_1d(volume)
    if x.dtype.kind not in "iuf":
        raise ValueError(f"dtype={x.dtype} is not supported by medfilt")
    given = 3 if kernel_size is None else kernel_size
    sizes = [static(size) for size in (as_tuple(given) if np.ndim(given) else (given,) * x.ndim)]
    if len(sizes) < x.ndim:
        raise IndexError(f"index {len(sizes)} is out of bounds for axis 0 with size {len(sizes)}")
    if len(sizes) > x.ndim:
        raise RuntimeError("sequence argument must have length equal to input rank")
    if any(size % 2 != 1 for size in sizes):
        raise ValueError("Each element of kernel_size should be odd.")
    if any(size > n for size, n in zip(sizes, x.shape, strict=True)):
        warnings.warn(
            "kernel_size exceeds volume extent: the volume will be zero-padded.", stacklevel=2
        )
    padded, y = np.pad(x, [(size // 2, size // 2) for size in sizes]), np.empty(x.shape, x.dtype)
    for index in each_index(x.shape):
        window = padded[tuple([slice(k, k + n) for k, n in zip(index, sizes, strict=True)])]
        y[index] = np.sort(window, axis=None)[math.prod(sizes) // 2]
    return y


def _without_line(x: Array) -> Array:
    """About their middle, the times are orthogonal to a constant."""
    times = along(0, x.ndim, np.arange(len(x)) - (len(x) - 1) / 2)
    centred = x - np.mean(x, axis=0)
    return centred - times * (np.sum(times * centred, axis=0) / max(np.sum(times * times), 0.5))


@implements("scipy.signal.detrend")
def detrend(
    data: Array, axis: int = -1, type: str = "linear", bp: Any = 0, overwrite_data: bool = False
) -> Array:
    if static(type) not in ("linear", "l", "constant", "c"):
        raise ValueError("Trend type must be 'linear' or 'constant'.")
    require_defaults("scipy.signal.detrend", overwrite_data=not overwrite_data)
    x = inexact(data)
    if static(type) in ("constant", "c"):
        return x - np.mean(x, axis, keepdims=True)
    x = np.swapaxes(x, 0, static(axis))
    breaks = np.sort(np.atleast_1d(np.asarray(bp, int)))
    if np.any(breaks > len(x)):
        raise ValueError("Breakpoints must be less than length of data along given axis.")
    if len(x) == 0:
        raise ValueError("cannot reshape array of size 0 into shape (0,newaxis)")
    refuse_unless(np.all(breaks >= 0), "A breakpoint is negative.", "Count it from the start.")
    require_finite(x)
    y, start = np.empty(x.shape, x.dtype), 0
    if is_static(bp) and np.ndim(bp) == 0 and bp == 0:
        y[:] = _without_line(x)
    else:
        for stop in np.append(breaks, len(x)):
            if stop > start:
                y[start:stop] = _without_line(x[start:stop])
            start = int(stop)
    return np.swapaxes(y, 0, static(axis))
