"""Resizing a batch of images, one axis at a time. Positions are float32, as TensorFlow's are."""

from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.graph.operations.arguments import Integers, constants
from loopwise.graph.operations.registry import operation
from loopwise.library.arrays.axes import at
from loopwise.library.intrinsics import Array, static

ALIGNMENT: dict[str, Any] = {"align_corners": False, "half_pixel_centers": False}


def _centres(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Array:
    """Where each of the `new` pixels is among the `old` ones."""
    ends = int(align_corners and new > 1)
    centres = np.arange(new).astype(np.float32) + 0.5 * half_pixel_centers
    return centres * (np.float32(old - ends) / np.float32(new - ends))


def _pixels(x: Array, axis: int, positions: Array) -> Array:
    return x[at(axis, np.clip(positions.astype(np.int64), 0, x.shape[axis] - 1))]


def _linear(x: Array, axis: int, length: int, **alignment: bool) -> Array:
    positions = _centres(x.shape[axis], length, **alignment) - 0.5 * alignment["half_pixel_centers"]
    low, high = _pixels(x, axis, np.floor(positions)), _pixels(x, axis, np.ceil(positions))
    weights = (positions - np.floor(positions)).reshape((-1,) + (1,) * (x.ndim - 1 - axis))
    return low + (high - low) * weights


def _nearest(x: Array, axis: int, length: int, **alignment: bool) -> Array:
    positions = _centres(x.shape[axis], length, **alignment) + 0.5 * alignment["align_corners"]
    return _pixels(x, axis, np.floor(positions))


def _check(x: Array, size: Integers, align_corners: bool, half_pixel_centers: bool) -> None:
    if align_corners and half_pixel_centers:
        raise ValueError("align_corners and half_pixel_centers exclude each other")
    if x.ndim != 4 or len(size) != 2 or min(size) < 1:
        raise ValueError(f"cannot resize images of shape {x.shape} to {size}")


def _resize(sample: Callable[..., Array], x: Array, size: Integers, **alignment: bool) -> Array:
    _check(x, size, **alignment)
    return sample(sample(x, 2, size[1], **alignment), 1, size[0], **alignment)


def _transposed(
    sample: Callable[..., Array], dy: Array, size: Integers, **alignment: bool
) -> Array:
    """Resizing the identity gives the matrix by which an axis is resized."""
    _check(dy, size, **alignment)
    for axis in (1, 2):
        matrix = sample(np.eye(size[axis - 1], dtype=dy.dtype), 0, dy.shape[axis], **alignment)
        dy = (dy.swapaxes(axis, -1) @ matrix).swapaxes(axis, -1)
    return dy


@operation("ResizeBilinear", "T int32 -> float32", **ALIGNMENT)
def resize_bilinear(x: Array, size: Array, **alignment: bool) -> Array:
    return _resize(_linear, x.astype(np.float32), constants(size), **alignment)


@operation("ResizeBilinearGrad", "float32 T -> T", **ALIGNMENT)
def bilinear_gradient(dy: Array, x: Array, **alignment: bool) -> Array:
    return _transposed(_linear, dy, static(x.shape[1:3]), **alignment).astype(x.dtype)


@operation("ResizeNearestNeighbor", "T int32 -> T", **ALIGNMENT)
def resize_nearest(x: Array, size: Array, **alignment: bool) -> Array:
    return _resize(_nearest, x, constants(size), **alignment)


@operation("ResizeNearestNeighborGrad", "T int32 -> T", **ALIGNMENT)
def nearest_gradient(dy: Array, size: Array, **alignment: bool) -> Array:
    return _transposed(_nearest, dy, constants(size), **alignment)
