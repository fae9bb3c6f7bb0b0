"""Resizing a batch of images, one axis at a time. Positions are float32, as TensorFlow's are."""

import numpy as np

from loopwise.graph.operations.arguments import along, constants
from loopwise.graph.operations.registry import operation
from loopwise.library.intrinsics import Array


def _sources(x: Array, size: Array, align_corners: bool, half_pixel_centers: bool) -> list[Array]:
    """For the height and the width, where in `x` each new pixel is."""
    if align_corners and half_pixel_centers:
        raise ValueError("align_corners and half_pixel_centers exclude each other")
    if x.ndim != 4 or size.shape != (2,) or np.any(size < 1):
        raise ValueError(f"cannot resize images of shape {x.shape} to {size}")
    positions = []
    for old, new in zip(x.shape[1:3], constants(size), strict=True):
        ends = int(align_corners and new > 1)
        centres = np.arange(new).astype(np.float32) + 0.5 * half_pixel_centers
        positions.append(centres * (np.float32(old - ends) / np.float32(new - ends)))
    return positions


def _pixels(x: Array, axis: int, positions: Array) -> Array:
    return x[along(axis, np.clip(positions.astype(np.int64), 0, x.shape[axis] - 1))]


@operation("ResizeBilinear", "T int32 -> float32")
def resize_bilinear(
    x: Array, size: Array, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Array:
    rows, columns = _sources(x, size, align_corners, half_pixel_centers)
    x = x.astype(np.float32)
    for axis, centres in ((2, columns), (1, rows)):
        positions = centres - 0.5 * half_pixel_centers
        low, high = _pixels(x, axis, np.floor(positions)), _pixels(x, axis, np.ceil(positions))
        weights = (positions - np.floor(positions)).reshape((-1,) + (1,) * (3 - axis))
        x = low + (high - low) * weights
    return x


@operation("ResizeNearestNeighbor", "T int32 -> T")
def resize_nearest(
    x: Array, size: Array, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Array:
    rows, columns = _sources(x, size, align_corners, half_pixel_centers)
    rounding = 0.5 * align_corners
    return _pixels(_pixels(x, 1, np.floor(rows + rounding)), 2, np.floor(columns + rounding))
