"""Resizing a batch of images, one axis at a time. Positions are float32, as TensorFlow's are."""

from typing import Any

import numpy as np

from loopwise.graph.operations.arguments import Integers, constants
from loopwise.graph.operations.registry import operation
from loopwise.library.arrays.axes import along, at
from loopwise.library.intrinsics import Array, static

ALIGNMENT: dict[str, Any] = {"align_corners": False, "half_pixel_centers": False}


def _centres(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Array:
    """Where each of the `new` pixels is among the `old` ones."""
    ends = int(align_corners and new > 1)
    centres = np.arange(new).astype(np.float32) + 0.5 * half_pixel_centers
    return centres * (np.float32(old - ends) / np.float32(new - ends))


def _pixels(positions: Array, count: int) -> Array:
    return np.clip(positions.astype(np.int64), 0, count - 1)


def _nearest(old: int, new: int, **alignment: bool) -> Array:
    """For each new pixel, the old one that it copies."""
    return _pixels(
        np.floor(_centres(old, new, **alignment) + 0.5 * alignment["align_corners"]), old
    )


def _neighbours(old: int, new: int, **alignment: bool) -> tuple[Array, Array, Array]:
    """For each new pixel, the old ones before and after it, and the weight of the second."""
    positions = _centres(old, new, **alignment) - 0.5 * alignment["half_pixel_centers"]
    below = np.floor(positions)
    return _pixels(below, old), _pixels(np.ceil(positions), old), positions - below


def _check(x: Array, size: Integers, align_corners: bool, half_pixel_centers: bool) -> None:
    if align_corners and half_pixel_centers:
        raise ValueError("align_corners and half_pixel_centers exclude each other")
    if x.ndim != 4 or len(size) != 2 or min(size) < 1:
        raise ValueError(f"cannot resize images of shape {x.shape} to {size}")


def _scattered(dy: Array, axis: int, pixels: Array, count: int) -> Array:
    """The transpose of taking `pixels` from an axis of length `count`."""
    rows = np.moveaxis(dy, axis, 0)
    total = np.zeros((count, *rows.shape[1:]), dy.dtype)
    np.add.at(total, pixels, rows)
    return np.moveaxis(total, 0, axis)


@operation("ResizeBilinear", "T int32 -> float32", **ALIGNMENT)
def resize_bilinear(x: Array, given: Array, **alignment: bool) -> Array:
    x, size = x.astype(np.float32), constants(given)
    _check(x, size, **alignment)
    if static(x.shape[1:3]) == size:  # Even a weight of zero would spread an infinity or a NaN.
        return x
    for axis in 2, 1:
        before, after, weights = _neighbours(x.shape[axis], size[axis - 1], **alignment)
        low, high = x[at(axis, before)], x[at(axis, after)]
        x = low + (high - low) * along(axis, 4, weights)
    return x


@operation("ResizeBilinearGrad", "float32 T -> T", **ALIGNMENT)
def bilinear_gradient(dy: Array, x: Array, **alignment: bool) -> Array:
    size = static(x.shape[1:3])
    _check(dy, size, **alignment)
    for axis in 1, 2:
        before, after, weights = _neighbours(size[axis - 1], dy.shape[axis], **alignment)
        shares = along(axis, 4, weights)
        low = _scattered(dy * (1 - shares), axis, before, size[axis - 1])
        dy = low + _scattered(dy * shares, axis, after, size[axis - 1])
    return dy.astype(x.dtype)


@operation("ResizeNearestNeighbor", "T int32 -> T", **ALIGNMENT)
def resize_nearest(x: Array, given: Array, **alignment: bool) -> Array:
    size = constants(given)
    _check(x, size, **alignment)
    for axis in 2, 1:
        x = x[at(axis, _nearest(x.shape[axis], size[axis - 1], **alignment))]
    return x


@operation("ResizeNearestNeighborGrad", "T int32 -> T", **ALIGNMENT)
def nearest_gradient(dy: Array, given: Array, **alignment: bool) -> Array:
    size = constants(given)
    _check(dy, size, **alignment)
    for axis in 1, 2:
        pixels = _nearest(size[axis - 1], dy.shape[axis], **alignment)
        dy = _scattered(dy, axis, pixels, size[axis - 1])
    return dy
