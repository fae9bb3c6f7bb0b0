"""Convolutions and correlations in any number of dimensions, by sums or by Fourier transforms."""

from typing import Any

import numpy as np

from loopwise.library.arrays.axes import conjugated, each_index, is_long, is_short, many_axes
from loopwise.library.arrays.operands import cast, inexact
from loopwise.library.intrinsics import Array, Axes, Scalar, Shape, is_static, refuse_unless, static
from loopwise.library.registry import implements
from loopwise.library.scipy.fft.fourier import next_fast_len

MOST_TAPS_TO_SUM = 64
"""If both arrays have more elements, transforms are faster than sums."""

BOUNDARIES: dict[str, Any] = {
    "circular": "wrap",
    "wrap": "wrap",
    "symm": "symmetric",
    "symmetric": "symmetric",
}
"""With the mode of `np.pad` for each."""


def _checked_mode(mode: str) -> str:
    if static(mode) not in ("full", "same", "valid"):
        raise ValueError("Acceptable mode flags are 'valid', 'same', or 'full'.")
    return static(mode)


def _pair(in1: Array, in2: Array) -> tuple[Array, Array]:
    if np.ndim(in1) != np.ndim(in2):
        raise ValueError("in1 and in2 should have the same dimensionality")
    return np.asarray(in1), np.asarray(in2)


def _require_nested(first: Shape, second: Shape) -> None:
    gaps = [n - m for n, m in zip(first, second, strict=True)]
    if len(gaps) > 1 and min(gaps) < 0 < max(gaps):
        raise ValueError(
            "For 'valid' mode, one must be at least as large as the other in every dimension"
        )


def _block(starts: Shape, shape: Shape) -> tuple[slice, ...]:
    return tuple([slice(start, start + n) for start, n in zip(starts, shape, strict=True)])


def _cropped(full: Array, first: Shape, second: Shape, mode: str, axes: tuple[int, ...]) -> Array:
    """The middle of a full convolution along `axes`, of arrays with these two shapes."""
    if mode == "full":
        return full
    if mode == "same":
        shape = list(first)
    else:
        _require_nested([first[k] for k in axes], [second[k] for k in axes])
        shape = list(full.shape)
        for k in axes:
            shape[k] = abs(first[k] - second[k]) + 1
    starts = [(whole - n) // 2 for whole, n in zip(full.shape, shape, strict=True)]
    return full[_block(starts, shape)]


def _is_small(a: Array) -> bool:
    return is_short(a.size, MOST_TAPS_TO_SUM)


def _is_large(a: Array) -> bool:
    """A size that is known only at run time is neither large nor small."""
    return is_long(a.size, MOST_TAPS_TO_SUM)


def _by_sums(a: Array, b: Array) -> Array:
    """One pass over the larger array for each element of the smaller."""
    if a.ndim == 1 and _is_large(a):
        return np.convolve(a, b)
    if is_static(a.size) and (a.size < b.size if is_static(b.size) else _is_small(a)):
        a, b = b, a
    shape = [n + m - 1 for n, m in zip(a.shape, b.shape, strict=True)]
    full = np.zeros(shape, np.result_type(a, b))
    for index in each_index(b.shape):
        full[_block(index, a.shape)] += b[index] * a
    return full


def _by_transforms(a: Array, b: Array, axes: tuple[int, ...]) -> Array:
    lengths = [a.shape[k] + b.shape[k] - 1 for k in axes]
    sizes = [2 * next_fast_len((n + 1) // 2, True) for n in lengths]
    full: Array
    if a.dtype.kind == "c" or b.dtype.kind == "c":
        full = np.fft.ifftn(np.fft.fftn(a, sizes, axes) * np.fft.fftn(b, sizes, axes), sizes, axes)
    else:
        product = np.fft.rfftn(a, sizes, axes) * np.fft.rfftn(b, sizes, axes)
        full = np.fft.irfftn(product, sizes, axes)
    shape = list(full.shape)
    for k, n in zip(axes, lengths, strict=True):
        shape[k] = n
    return full[_block([0] * a.ndim, shape)]


def _may_be_long(length: int) -> bool:
    return not is_static(length) or length != 1


@implements("scipy.signal.fftconvolve", "scipy.signal.oaconvolve")
def fftconvolve(in1: Array, in2: Array, mode: str = "full", axes: Axes = None) -> Array:
    a, b = _pair(in1, in2)
    if a.ndim == 0:
        return a * b
    if is_static(a.size) and is_static(b.size) and (a.size == 0 or b.size == 0):
        return np.zeros(0)
    refuse_unless(
        a.size > 0 and b.size > 0,
        "`fftconvolve` has an empty array here, and so a result of another shape.",
        "Test the lengths first.",
    )
    asked = many_axes(axes, a.ndim)
    if len(asked) == 0:
        raise ValueError("when provided, axes cannot be empty")
    for k in tuple(range(a.ndim)):
        if k not in asked and a.shape[k] != b.shape[k] and a.shape[k] != 1 and b.shape[k] != 1:
            raise ValueError(f"incompatible shapes for in1 and in2: {a.shape} and {b.shape}")
    # Along an axis of length 1, a convolution is a product that broadcasts.
    axes = tuple([k for k in asked if _may_be_long(a.shape[k]) and _may_be_long(b.shape[k])])
    if len(axes) == 0:
        full = a * b
    elif len(axes) == a.ndim and (_is_small(a) or _is_small(b)):
        full = _by_sums(inexact(a), inexact(b))
        full += 0 * np.sum(full)  # A transform would spread a NaN everywhere.
    else:
        full = _by_transforms(inexact(a), inexact(b), axes)
    return _cropped(full, a.shape, b.shape, _checked_mode(mode), axes)


@implements("scipy.signal.convolve")
def convolve(in1: Array, in2: Array, mode: str = "full", method: str = "auto") -> Array:
    a, b = _pair(in1, in2)
    if a.ndim == 0:
        return a * b
    if static(method) not in ("auto", "direct", "fft"):
        raise ValueError("Acceptable method flags are 'auto', 'direct', or 'fft'.")
    if a.size == 0 or b.size == 0:
        raise ValueError("v cannot be empty" if a.size else "a cannot be empty")
    dtype, axes = np.result_type(a, b), tuple(range(a.ndim))
    transforms = _is_large(a) and _is_large(b) if method == "auto" else static(method) == "fft"
    if transforms and dtype.kind in "fc":
        full = _by_transforms(cast(a, dtype), cast(b, dtype), axes)
    else:
        full = _by_sums(a, b)
    return _cropped(full, a.shape, b.shape, _checked_mode(mode), axes)


@implements("scipy.signal.correlate")
def correlate(in1: Array, in2: Array, mode: str = "full", method: str = "auto") -> Array:
    return convolve(in1, np.flip(conjugated(np.asarray(in2))), mode, method)


@implements("scipy.signal.correlation_lags")
def correlation_lags(in1_len: int, in2_len: int, mode: str = "full") -> Array:
    count = in1_len + in2_len - 1
    if static(mode) == "full":
        return np.arange(count) - (in2_len - 1)
    if static(mode) == "same":
        return np.arange(in1_len) + (count // 2 - in1_len // 2 - (in2_len - 1))
    if static(mode) == "valid":
        return np.arange(abs(in1_len - in2_len) + 1) + min(in1_len - in2_len, 0)
    raise ValueError(f"Mode {mode} is invalid")


def _in_plane(a: Array, b: Array, mode: str, boundary: str, fill: Scalar, late: bool) -> Array:
    """`late` rounds the centre of "same" upward."""
    if a.ndim != 2 or b.ndim != 2:
        raise ValueError(f"{'correlate' if late else 'convolve'}2d inputs must both be 2-D arrays")
    if static(boundary) not in ("fill", "pad", *BOUNDARIES):
        raise ValueError(
            "Acceptable boundary flags are 'fill', 'circular' (or 'wrap'), "
            "and 'symmetric' (or 'symm')."
        )
    if _checked_mode(mode) == "valid":
        if late and np.result_type(a, b).kind == "c":  # SciPy then conjugates the other array.
            refuse_unless(a.size >= b.size, "`in2` is the larger complex array.", "Exchange them.")
        return convolve(a, b, "valid", "direct")
    a = cast(a, np.result_type(a, b))
    starts = [0 if mode == "full" else m // 2 if late else (m - 1) // 2 for m in b.shape]
    widths = [
        (m - 1 - start, m - 1 if mode == "full" else start)
        for m, start in zip(b.shape, starts, strict=True)
    ]
    if static(boundary) in BOUNDARIES:
        padded = np.pad(a, widths, BOUNDARIES[static(boundary)])
    else:
        padded = np.pad(a, widths, constant_values=fill)
    shape = [n - m + 1 for n, m in zip(padded.shape, b.shape, strict=True)]
    result, weights = np.zeros(shape, a.dtype), np.flip(b)
    for index in each_index(b.shape):
        result += weights[index] * padded[_block(index, shape)]
    return result


@implements("scipy.signal.convolve2d")
def convolve2d(
    in1: Array, in2: Array, mode: str = "full", boundary: str = "fill", fillvalue: Scalar = 0
) -> Array:
    return _in_plane(np.asarray(in1), np.asarray(in2), mode, boundary, fillvalue, False)


@implements("scipy.signal.correlate2d")
def correlate2d(
    in1: Array, in2: Array, mode: str = "full", boundary: str = "fill", fillvalue: Scalar = 0
) -> Array:
    kernel = np.flip(conjugated(np.asarray(in2)))
    return _in_plane(np.asarray(in1), kernel, mode, boundary, fillvalue, True)
