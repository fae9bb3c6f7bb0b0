"""Spectral estimates, the analytic signal, and resampling through the spectrum.

The estimates average the periodograms of overlapping segments (Welch, "The use of fast Fourier
transform for the estimation of power spectra", 1967). Their windows are made while compiling, so
the length of a segment must be a constant.
"""

import warnings
from typing import Any

import numpy as np
import scipy.signal

from loopwise.library.arrays.axes import at, one_axis
from loopwise.library.arrays.operands import cast, inexact, squared_modulus
from loopwise.library.fourier.transforms import in_precision_of, resized
from loopwise.library.intrinsics import (
    Array,
    Scalar,
    folded,
    is_static,
    make_complex,
    refuse_unless,
    static,
)
from loopwise.library.registry import implements, require_defaults

DEFAULT_SEGMENT = 256


@implements("scipy.signal.hilbert")
def hilbert(x: Array, N: Any = None, axis: int = -1) -> Array:
    x = np.swapaxes(x, 0, static(axis))
    if x.dtype.kind == "c":
        raise ValueError("x must be real.")
    n = len(x) if N is None else N
    if n <= 0:
        raise ValueError("N must be positive.")
    samples = resized(x, n)
    # The inverse transform drops what this makes of the constant term, and of the highest.
    spectrum = np.fft.rfft(samples, axis=0)
    quadrature = np.fft.irfft(make_complex(spectrum.imag, -spectrum.real), n, axis=0)
    return np.swapaxes(in_precision_of(x, samples + 1j * quadrature), 0, static(axis))


def _named_window(window: Any, length: int) -> Array:
    return scipy.signal.get_window(window, length)


def _is_named(window: Any) -> bool:
    return isinstance(window, (str, tuple))


@implements("scipy.signal.resample")
def resample(
    x: Array, num: int, t: Array = None, axis: int = 0, window: Any = None, domain: str = "time"
) -> Any:
    require_defaults("scipy.signal.resample", window=window is None, domain=domain == "time")
    x = np.swapaxes(inexact(x), 0, static(axis))
    n, parts = len(x), []
    shorter = min(n, num)
    for part in (x.real, x.imag) if x.dtype.kind == "c" else (x,):
        spectrum = np.fft.rfft(cast(part, np.float64), axis=0, norm="forward")[: shorter // 2 + 1]
        if shorter % 2 == 0 and num != n:  # There, one term stands for two of the longer signal.
            spectrum[-1] *= 2.0 if num < n else 0.5
        parts.append(np.fft.irfft(spectrum, num, axis=0, norm="forward"))
    y = make_complex(*parts) if len(parts) == 2 else parts[0]
    y = np.swapaxes(in_precision_of(x, y), 0, static(axis))
    return y if t is None else (y, t[0] + np.arange(num) * ((t[1] - t[0]) * n / num))


def _window(window: Any, nperseg: Any, length: int) -> Array:
    """For a signal of this `length`."""
    if nperseg is not None and nperseg < 1:
        raise ValueError(f"Parameter nperseg={nperseg} is not a positive integer!")
    if not _is_named(window):
        window = np.asarray(window)
        if window.ndim != 1 or len(window) > length:
            raise ValueError("window must be 1-D, and no longer than the input signal")
        if nperseg is not None and nperseg != len(window):
            raise ValueError(f"nperseg={nperseg} does not equal len(win)={len(window)}")
        return window
    size = DEFAULT_SEGMENT if nperseg is None else int(static(nperseg))
    if nperseg is not None and not is_static(length):
        refuse_unless(size <= length, "`nperseg` exceeds this signal's length.", "Lower it.")
        return folded(_named_window, static(window), size)
    if size > static(length):
        warnings.warn(
            f"nperseg={size} is greater than signal length max(len(x), len(y)) = {length}, "
            f"using nperseg = {length}",
            stacklevel=2,
        )
    return folded(_named_window, static(window), min(size, static(length)))


def _segment_spectra(
    x: Array, length: int, window: Array, step: int, nfft: int, detrend: Any, is_half: bool
) -> Array:
    """With the axes (..., segment, frequency), for `x` padded to `length` along its last."""
    x = np.moveaxis(resized(np.moveaxis(x, -1, 0), length), 0, -1)
    starts = np.arange((length - len(window)) // step + 1) * step
    segments = x[..., starts[:, None] + np.arange(len(window))]
    if callable(detrend):
        segments = detrend(segments)
    elif detrend:
        segments = scipy.signal.detrend(segments, type=detrend)
    return np.fft.rfft(segments * window, nfft) if is_half else np.fft.fft(segments * window, nfft)


def _median(powers: Array) -> Array:
    """Over the segments, scaled to be an unbiased estimate of the mean for Gaussian noise."""
    if powers.dtype.kind == "c":
        return make_complex(_median(powers.real), _median(powers.imag))
    evens = 2.0 * np.arange(1, (powers.shape[-2] - 1) // 2 + 1)
    return np.median(powers, axis=-2) / (1 + np.sum(1 / (evens + 1) - 1 / evens))


@implements("scipy.signal.csd")
def csd(
    x: Array,
    y: Array,
    fs: Scalar = 1.0,
    window: Any = "hann",
    nperseg: Any = None,
    noverlap: Any = None,
    nfft: Any = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    average: str = "mean",
) -> tuple[Array, Array]:
    if static(scaling) not in ("density", "spectrum"):
        raise ValueError(f"Parameter scaling={scaling!r} must be 'density' or 'spectrum'!")
    if static(average) not in ("mean", "median"):
        raise ValueError(f"Parameter average={average!r} must be 'median' or 'mean'!")
    is_same, axis = x is y, static(axis)
    x, y = np.moveaxis(x, axis, -1), np.moveaxis(y, axis, -1)
    refuse_unless(x.size > 0 and y.size > 0, "This signal is empty.", "Test its length first.")
    length = max(x.shape[-1], y.shape[-1])
    window = _window(window, nperseg, length)
    size = len(window)
    nfft = size if nfft is None else int(nfft)
    noverlap = size // 2 if noverlap is None else int(noverlap)
    if nfft < size:
        raise ValueError(f"nfft={nfft} must be greater than or equal to nperseg={size}!")
    if noverlap >= size:
        raise ValueError(f"noverlap={noverlap} must be less than nperseg={size}!")
    is_half = static(return_onesided) and x.dtype.kind != "c" and y.dtype.kind != "c"
    options = length, window, size - noverlap, nfft, detrend, is_half
    first = _segment_spectra(x, *options)
    if is_same:
        powers = squared_modulus(first)
    else:
        powers = np.conjugate(first) * _segment_spectra(y, *options)
    power = np.mean(powers, axis=-2) if average == "mean" else _median(powers)
    power /= fs * np.sum(window * window) if scaling == "density" else np.sum(window) ** 2
    if is_half:
        power[..., 1 : (nfft + 1) // 2] *= 2
    dtype = np.result_type(x, y, np.complex64)
    power = cast(power, np.finfo(dtype).dtype if is_same else dtype)
    frequencies = np.fft.rfftfreq(nfft, 1 / fs) if is_half else np.fft.fftfreq(nfft, 1 / fs)
    return frequencies, np.moveaxis(power, -1, axis)


@implements("scipy.signal.welch")
def welch(x: Array, *options: Any, **named: Any) -> tuple[Array, Array]:
    return csd(x, x, *options, **named)


@implements("scipy.signal.periodogram")
def periodogram(
    x: Array,
    fs: Scalar = 1.0,
    window: Any = "boxcar",
    nfft: Any = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
) -> tuple[Array, Array]:
    x = np.asarray(x)
    axis = one_axis(axis, x.ndim)
    x = x if nfft is None else x[at(axis, slice(nfft))]
    if window is None or (isinstance(window, str) and window == "boxcar"):
        window = np.ones(x.shape[axis])
    if not _is_named(window) and np.size(window) != x.shape[axis]:
        raise ValueError(
            "the size of the window must be the same size of the input on the specified axis"
        )
    return csd(x, x, fs, window, x.shape[axis], 0, nfft, detrend, return_onesided, scaling, axis)


@implements("scipy.signal.coherence")
def coherence(
    x: Array,
    y: Array,
    fs: Scalar = 1.0,
    window: Any = "hann",
    nperseg: Any = None,
    noverlap: Any = None,
    nfft: Any = None,
    detrend: Any = "constant",
    axis: int = -1,
) -> tuple[Array, Array]:
    options = fs, window, nperseg, noverlap, nfft, detrend, True, "density", axis
    frequencies, cross = csd(x, y, *options)
    return frequencies, squared_modulus(cross) / csd(x, x, *options)[1] / csd(y, y, *options)[1]
