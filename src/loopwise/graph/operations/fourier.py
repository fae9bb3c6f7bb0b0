"""Fourier transforms over the last one, two or three axes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from loopwise.graph.operations.arguments import COMPLEX64, FLOAT32, Integers, constants
from loopwise.graph.operations.registry import declare
from loopwise.library.intrinsics import Array, static

PRECISION: dict[str, Any] = {"Treal": FLOAT32, "Tcomplex": COMPLEX64}


def _last_axes(x: Array, rank: int) -> Integers:
    if x.ndim < rank:
        raise ValueError(f"shape {x.shape} does not have {rank} axes to transform")
    return tuple(range(-rank, 0))


def _complex(transform: Callable[..., Array], rank: int, x: Array) -> Array:
    axes = _last_axes(x, rank)
    return x if 0 in static(x.shape[-rank:]) else transform(x, axes=axes).astype(x.dtype)


def _lengths(given: Array, rank: int) -> Integers:
    lengths = constants(given)
    if given.shape != (rank,) or min(lengths) < 1:
        raise ValueError(f"expected {rank} positive lengths for the transform, not {lengths}")
    return lengths


def _require_lengths(x: Array, least: Integers) -> None:
    """A longer axis is cropped, but a shorter one is not padded."""
    if any(size < n for size, n in zip(x.shape[-len(least) :], least, strict=True)):
        raise ValueError(f"shape {x.shape} is too small for a transform that reads {least}")


def _of_real(rank: int, x: Array, given: Array, *, Tcomplex: Any) -> Array:
    axes, lengths = _last_axes(x, rank), _lengths(given, rank)
    _require_lengths(x, lengths)
    return np.fft.rfftn(x, lengths, axes).astype(Tcomplex)


def _to_real(rank: int, x: Array, given: Array, *, Treal: Any) -> Array:
    axes, lengths = _last_axes(x, rank), _lengths(given, rank)
    _require_lengths(x, (*lengths[:-1], lengths[-1] // 2 + 1))
    return np.fft.irfftn(x, lengths, axes).astype(Treal)


for rank, suffix in enumerate(("", "2D", "3D"), 1):
    for name, transform in ("FFT", np.fft.fftn), ("IFFT", np.fft.ifftn):
        function = partial(_complex, transform, rank)
        declare(name + suffix, "Tcomplex -> Tcomplex", function, Tcomplex=COMPLEX64)
    declare(f"RFFT{suffix}", "Treal int32 -> Tcomplex", partial(_of_real, rank), **PRECISION)
    declare(f"IRFFT{suffix}", "Tcomplex int32 -> Treal", partial(_to_real, rank), **PRECISION)
