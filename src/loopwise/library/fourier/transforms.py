"""What `np.fft` and `scipy.fft` share: real data, lengths, axes and scaling.

Real data of a constant, even length is packed into half as many complex numbers (Cooley, Lewis and
Welch, "The fast Fourier transform algorithm: programming considerations", 1970). Everything is
computed in double precision, and rounded once.
"""

from typing import Any

import numpy as np

from loopwise.library.arrays.axes import along, conjugated
from loopwise.library.arrays.operands import cast
from loopwise.library.fourier import pocketfft
from loopwise.library.fourier.stockham import clockwise, scaled, transform, unit_roots
from loopwise.library.intrinsics import (
    Array,
    Scalar,
    derivative_order,
    folded,
    is_static,
    make_complex,
    static,
)

NORMS = (None, "backward", "ortho", "forward")


def resized(x: Array, n: int) -> Array:
    """A copy in double precision, cut or padded with zeros to `n` along the first axis."""
    dtype = complex if x.dtype.kind == "c" else float
    if is_static(n) and is_static(len(x)) and n <= len(x):
        return x[:n].astype(dtype)
    y, count = np.zeros((n, *x.shape[1:]), dtype), min(n, len(x))
    y[:count] = x[:count]
    return y


def _is_packed(n: int) -> bool:
    return is_static(n) and n % 2 == 0


def _make_ends_real(spectrum: Array, n: int) -> None:
    spectrum[0] = spectrum[0].real
    if n % 2 == 0:
        spectrum[n // 2] = spectrum[n // 2].real


def half_spectrum(x: Array) -> Array:
    """The first `len(x) // 2 + 1` terms of the transform of real numbers."""
    if not derivative_order() and pocketfft.suits(x):
        return pocketfft.half_spectrum(x)
    n = len(x)
    if _is_packed(n):
        z = transform(make_complex(x[::2], x[1::2]))
        z = np.concatenate((z, z[:1]))
        mirror, roots = np.conjugate(z[::-1]), along(0, x.ndim, folded(unit_roots, len(z), n))
        spectrum = scaled(z + mirror + roots * clockwise(z - mirror), 0.5)
    else:
        spectrum = transform(x.astype(complex))[: n // 2 + 1]
    _make_ends_real(spectrum, n)
    return spectrum


def mirrored(half: Array, n: int) -> Array:
    """All `n` terms of a spectrum with Hermitian symmetry."""
    spectrum = resized(half, n)
    spectrum[n // 2 + 1 :] = np.conjugate(half[1 : n - n // 2][::-1])
    return spectrum


def real_signal(half: Array, n: int) -> Array:
    """The transform of `mirrored(half, n)`, which is real."""
    half = resized(cast(half, complex), n // 2 + 1)
    if not derivative_order() and pocketfft.suits(half):
        return pocketfft.real_signal(half, n)
    _make_ends_real(half, n)
    if not _is_packed(n):
        return transform(mirrored(half, n)).real
    own, mirror = half[:-1], np.conjugate(half[:0:-1])
    roots = along(0, half.ndim, folded(unit_roots, n // 2, n))
    z = transform(own + mirror - roots * clockwise(own - mirror))
    signal = np.empty((n, *half.shape[1:]))
    signal[::2], signal[1::2] = z.real, z.imag
    return signal


def normalized(y: Array, n: Scalar, norm: Any, inverse: bool) -> Array:
    """`y`, divided by `n` or by its root if `norm` says so for this direction."""
    if norm != "ortho" and (norm == "forward") == inverse:
        return y
    factor = 1 / np.sqrt(n) if norm == "ortho" else 1 / np.float64(n)
    return scaled(y, factor) if y.dtype.kind == "c" else y * factor


def along_axis(x: Array, n: int, axis: int, norm: Any, inverse: bool, half: str = "") -> Array:
    """One transform of length `n`. `half` is the side, "in" or "out", with half a spectrum."""
    x = np.swapaxes(x, 0, static(axis))
    x = conjugated(x) if inverse else x
    if half == "in":
        y = real_signal(x, n)
    elif x.dtype.kind == "c":
        y = transform(resized(x, n))
    else:
        y = half_spectrum(resized(x, n))
        y = y if half == "out" else mirrored(y, n)
    if inverse and y.dtype.kind == "c":
        y = make_complex(y.real, 0.0 - y.imag)
    return np.swapaxes(normalized(y, n, norm, inverse), 0, static(axis))


def along_axes(
    x: Array, sizes: list[int], axes: tuple[int, ...], norm: Any, inverse: bool, half: str
) -> Array:
    """A transform along each axis. Only the last has a real side, so it comes first or last."""
    last = len(axes) - 1
    for k in tuple(range(last + 1) if half == "in" else range(last, -1, -1)):
        x = along_axis(x, sizes[k], axes[k], norm, inverse, half if k == last else "")
    return x


def with_negative_zeros(y: Array, sizes: list[int], axes: tuple[int, ...]) -> Array:
    """The spectrum of real data, with -0 as the imaginary part of each term that must be real.

    Some of the originals have that sign, which decides between a phase of pi and one of -pi.
    """
    is_real = np.True_
    for n, axis in zip(sizes, axes, strict=True):
        is_real = is_real & along(axis % y.ndim, y.ndim, 2 * np.arange(y.shape[axis]) % n == 0)
    return make_complex(y.real, np.where(is_real, -0.0, y.imag))


def in_precision_of(x: Array, y: Array) -> Array:
    """`y`, in single precision if `x` is."""
    if x.dtype not in (np.float32, np.complex64):
        return y
    return y.astype(np.complex64 if y.dtype.kind == "c" else np.float32)
