"""The discrete cosine and sine transforms of types 1 to 4.

Each is one Fourier transform, with phases that move the samples by half a step. Types 2 and 3 put
the even samples first and the odd ones after them in reverse, and the others double the length
(Makhoul, "A fast cosine transform in one and two dimensions", 1980). A sine transform of type 2, 3
or 4 is the cosine transform with one side reversed and the other alternating in sign.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.library.arrays.axes import along
from loopwise.library.fourier.stockham import transform, unit_roots
from loopwise.library.fourier.transforms import (
    half_spectrum,
    in_precision_of,
    normalized,
    real_signal,
    resized,
)
from loopwise.library.intrinsics import Array, Axes, Shape, folded, make_complex, static
from loopwise.library.registry import implements
from loopwise.library.scipy.fft.arguments import checked_length, checked_norm, sizes_and_axes

SQRT_TWO = math.sqrt(2)


def _cosine(x: Array, kind: int, orthogonalize: bool) -> Array:
    """Along the first axis, unscaled. It may change `x`."""
    n, end = len(x), SQRT_TWO if orthogonalize else 1.0
    if kind == 1:
        if n == 1:
            raise RuntimeError("zero-length FFT requested")
        x[0] *= end / 2
        x[-1] *= end / 2
        y = 2 * half_spectrum(resized(x, 2 * (n - 1))).real
        y[0] /= end
        y[-1] /= end
        return y[:n]
    phases = along(0, x.ndim, folded(unit_roots, n, 4 * n))
    evens, half = (n + 1) // 2, n // 2 + 1
    if kind == 2:
        y = np.empty(x.shape)
        y[:evens], y[evens:] = x[::2], x[1::2][::-1]
        spectrum = phases[:half] * half_spectrum(y)
        y[:half], y[half:] = 2 * spectrum.real, -2 * spectrum.imag[1:evens][::-1]
        y[0] /= end
        return y
    if kind == 3:
        x[0] *= end
        y, mirror = np.empty(x.shape), resized(x, half)
        mirror[0], mirror[1:] = 0, x[evens:][::-1]
        samples = real_signal(phases[:half] * make_complex(x[:half], mirror), n)
        y[::2], y[1::2] = samples[:evens], samples[evens:][::-1]
        return y
    after = along(0, x.ndim, folded(unit_roots, 2 * n, 8 * n)[1::2])
    return 2 * (after * transform(resized(phases * x, 2 * n))[:n]).real


def _sine(x: Array, kind: int, orthogonalize: bool) -> Array:
    n = len(x)
    if kind == 1:
        odd = np.zeros((2 * (n + 1), *x.shape[1:]))
        odd[1 : n + 1] = x
        return -2 * half_spectrum(odd)[1 : n + 1].imag
    signs = along(0, x.ndim, 1 - 2 * (np.arange(n) % 2))
    if kind == 2:
        return _cosine(signs * x, kind, orthogonalize)[::-1]
    return signs * _cosine(x[::-1], kind, orthogonalize)


def _transformed(
    x: Array,
    family: Callable[..., Array],
    kind: int,
    inverse: bool,
    sizes: list[int],
    axes: tuple[int, ...],
    norm: Any,
    orthogonalize: Any,
) -> Array:
    if static(kind) not in (1, 2, 3, 4):
        raise ValueError(f"invalid {'DCT' if family is _cosine else 'DST'} type")
    kind = 5 - static(kind) if inverse and kind in (2, 3) else static(kind)
    orthogonalize = norm == "ortho" if orthogonalize is None else orthogonalize
    extra = 0 if kind > 1 else -1 if family is _cosine else 1
    parts = []
    for part in (x.real, x.imag) if x.dtype.kind == "c" else (x,):
        for n, axis in zip(sizes, axes, strict=True):
            part = family(resized(np.swapaxes(part, 0, axis), n), kind, orthogonalize)
            part = np.swapaxes(normalized(part, 2 * (n + extra), norm, inverse), 0, axis)
        parts.append(part)
    return in_precision_of(x, make_complex(*parts) if len(parts) == 2 else parts[0])


def _over_one_axis(family: Callable[..., Array], inverse: bool) -> Callable[..., Array]:
    def function(
        x: Array,
        type: int = 2,
        n: Any = None,
        axis: int = -1,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
        orthogonalize: Any = None,
    ) -> Array:
        x, axis, norm = np.asarray(x), static(axis), checked_norm(norm, workers)
        sizes = [checked_length(x.shape[axis] if n is None else n)]
        return _transformed(x, family, type, inverse, sizes, (axis,), norm, orthogonalize)

    return function


def _over_many_axes(family: Callable[..., Array], inverse: bool) -> Callable[..., Array]:
    def function(
        x: Array,
        type: int = 2,
        s: Shape = None,
        axes: Axes = None,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
        orthogonalize: Any = None,
    ) -> Array:
        x, norm = np.asarray(x), checked_norm(norm, workers)
        sizes, axes = sizes_and_axes(x, s, axes)
        return _transformed(x, family, type, inverse, sizes, axes, norm, orthogonalize)

    return function


for _name, _family, _inverse in (
    ("dct", _cosine, False),
    ("idct", _cosine, True),
    ("dst", _sine, False),
    ("idst", _sine, True),
):
    implements(f"scipy.fft.{_name}")(_over_one_axis(_family, _inverse))
    implements(f"scipy.fft.{_name}n")(_over_many_axes(_family, _inverse))
