"""The maximum and the mean under a sliding window, and the steps of their gradients.

TensorFlow's kernels for a maximum differ among themselves at ties, infinities and NaNs, and each is
followed here.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.graph.operations.arguments import (
    FLOAT32,
    INT64,
    Integers,
    constants,
    extremes,
    finite_extremes,
)
from loopwise.graph.operations.convolution import (
    PADDED_PLANE,
    PLANE,
    VOLUME,
    Axis,
    channels_last,
    cotangent,
    fold,
    in_format,
    patch_shape,
    pool_axes,
    shape_channels_last,
    unfold,
)
from loopwise.graph.operations.registry import declare, operation
from loopwise.library.intrinsics import Array, with_rule

TIE = 1e-5
"""In three dimensions, all that is this close to the maximum gets its gradient."""


def _candidates(x: Array, axes: list[Axis], outside: Array) -> Array:
    """The patches, with all taps along the last axis but one."""
    patches, taps = unfold(x, axes, outside), math.prod([axis.taps for axis in axes])
    return patches.reshape((*patches.shape[: len(axes) + 1], taps, patches.shape[-1]))


def _inside(axes: list[Axis]) -> Array:
    """Whether each candidate is not in the padding."""
    return _candidates(np.ones((1, *[axis.size for axis in axes], 1), bool), axes, False)


def _at_least(x: Array, least: Array) -> Array:
    """With `least` for the NaNs too."""
    return np.where(x > least, x, least)


def _winners(x: Array, axes: list[Axis]) -> Array:
    """For each position, the first tap inside `x`, unless a later one is greater."""
    least = extremes(x.dtype)[0]
    candidates, first = _candidates(x, axes, least), _inside(axes).argmax(-2, keepdims=True)
    numbers = _at_least(candidates, least)
    is_beaten = numbers.max(-2, keepdims=True) > np.take_along_axis(candidates, first, -2)
    return np.where(is_beaten, numbers.argmax(-2, keepdims=True), first)


def _greatest(candidates: Array) -> Array:
    return with_rule(lambda x: x.max(-2), _slope_of_the_first, candidates)


def _slope_of_the_first(primals: Any, tangents: Any) -> tuple[Array, Array]:
    first = primals[0].argmax(-2, keepdims=True)
    return _greatest(*primals), np.take_along_axis(tangents[0], first, -2).squeeze(-2)


@operation("MaxPool", "T -> T", T=FLOAT32, **PADDED_PLANE)
@operation("MaxPool3D", "T -> T", **VOLUME)
def max_pool(x: Array, *, ksize: Integers, **window: Any) -> Array:
    """It passes over NaNs, and gives no less than the least finite number."""
    x, least = channels_last(x, window["data_format"]), finite_extremes(x.dtype)[0]
    candidates = _candidates(_at_least(x, least), pool_axes(x.shape, ksize, window), least)
    return in_format(_greatest(candidates), window["data_format"])


@operation("MaxPoolWithArgmax", "T -> output:T argmax:Targmax", Targmax=INT64)
def max_pool_with_places(
    x: Array,
    *,
    ksize: Integers,
    strides: Integers,
    padding: str,
    Targmax: Any,
    include_batch_in_index: bool = False,
) -> tuple[Array, Array]:
    """A place is an index into the flattened image, or batch."""
    axes = pool_axes(x.shape, ksize, PLANE | {"strides": strides, "padding": padding})
    taps = _winners(x, axes).squeeze(-2)
    down, across = (np.arange(axis.positions) * axis.stride - axis.before for axis in axes)
    rows, columns = (
        down[:, None, None] + taps // axes[1].taps,
        across[:, None] + taps % axes[1].taps,
    )
    count, height, width, depth = x.shape
    places = (rows * width + columns) * depth + np.arange(depth)
    in_batch = places + np.arange(count).reshape((count, 1, 1, 1)) * (height * width * depth)
    return x.ravel()[in_batch], (in_batch if include_batch_in_index else places).astype(Targmax)


def _spread(dy: Array, is_chosen: Array, axes: list[Axis], data_format: str) -> Array:
    """The sum of each position's cotangent at its chosen candidates."""
    shares = np.where(is_chosen, cotangent(dy, axes, data_format)[..., None, :], 0)
    patches = shares.reshape((len(shares), *patch_shape(axes), shares.shape[-1]))
    return in_format(fold(patches, axes), data_format)


@operation("MaxPoolGrad", "T T T -> T", T=FLOAT32, **PADDED_PLANE)
def max_pool_gradient(x: Array, y: Array, dy: Array, *, ksize: Integers, **window: Any) -> Array:
    x = channels_last(x, window["data_format"])
    axes = pool_axes(x.shape, ksize, window)
    is_chosen = np.arange(math.prod(ksize))[:, None] == _winners(x, axes)
    return _spread(dy, is_chosen, axes, window["data_format"])


@operation("MaxPool3DGrad", "TInput TInput T -> T", T=FLOAT32, **VOLUME)
def volume_gradient(x: Array, y: Array, dy: Array, *, ksize: Integers, **window: Any) -> Array:
    x = channels_last(x, window["data_format"])
    axes = pool_axes(x.shape, ksize, window)
    maxima = cotangent(y, axes, window["data_format"])[..., None, :]
    return _spread(
        dy, abs(_candidates(x, axes, np.nan) - maxima) < TIE, axes, window["data_format"]
    )


@operation("MaxPoolGradGrad", "T T T -> T", **PLANE)
@operation("MaxPool3DGradGrad", "T T T -> T", **VOLUME)
def max_pool_slope(x: Array, y: Array, dx: Array, *, ksize: Integers, **window: Any) -> Array:
    """For each position, `dx` at the first candidate that equals `y`; or zero, if none does."""
    if dx.shape != x.shape:
        raise ValueError(f"the slopes have shape {dx.shape}, and their array {x.shape}")
    x, dx = channels_last(x, window["data_format"]), channels_last(dx, window["data_format"])
    axes = pool_axes(x.shape, ksize, window)
    maxima = cotangent(y, axes, window["data_format"])[..., None, :]
    is_equal = _inside(axes) & (_candidates(x, axes, 0) == maxima)
    slopes = np.take_along_axis(_candidates(dx, axes, 0), is_equal.argmax(-2, keepdims=True), -2)
    return in_format(np.where(is_equal.any(-2), slopes.squeeze(-2), 0), window["data_format"])


def _by_inputs(function: Callable[..., Array]) -> Callable[..., Array]:
    """The form whose last two inputs are the size and the strides of the window."""

    def pool(*inputs: Array, padding: str, data_format: str = "NHWC") -> Array:
        window = {"strides": constants(inputs[-1]), "padding": padding, "data_format": data_format}
        return function(*inputs[:-2], ksize=constants(inputs[-2]), **window)

    return pool


declare("MaxPoolV2", "T int32 int32 -> T", _by_inputs(max_pool), T=FLOAT32)
declare("MaxPoolGradV2", "T T T int32 int32 -> T", _by_inputs(max_pool_gradient), T=FLOAT32)
declare("MaxPoolGradGradV2", "T T T int32 int32 -> T", _by_inputs(max_pool_slope))

# Means


def _tap_axes(axes: list[Axis]) -> Integers:
    return tuple(range(len(axes) + 1, 2 * len(axes) + 1))


def _tap_counts(axes: list[Axis], dtype: Any) -> Array:
    """For each position, how many taps are not in the padding."""
    inside = np.ones((1, *[axis.size for axis in axes], 1), dtype)
    return unfold(inside, axes).sum(_tap_axes(axes))


@operation("AvgPool", "T -> T", **PLANE)
@operation("AvgPool3D", "T -> T", **VOLUME)
def average_pool(x: Array, *, ksize: Integers, **window: Any) -> Array:
    x = channels_last(x, window["data_format"])
    axes = pool_axes(x.shape, ksize, window)
    pooled = unfold(x, axes).sum(_tap_axes(axes)) / _tap_counts(axes, x.dtype)
    return in_format(pooled, window["data_format"])


@operation("AvgPoolGrad", "int32 T -> T", **PLANE)
@operation("AvgPool3DGrad", "int32 T -> T", **VOLUME)
def average_pool_gradient(shape: Array, dy: Array, *, ksize: Integers, **window: Any) -> Array:
    sizes = shape_channels_last(shape, window["data_format"])
    axes = pool_axes(sizes, ksize, window)
    share = cotangent(dy, axes, window["data_format"]) / _tap_counts(axes, dy.dtype)
    shares = np.broadcast_to(
        np.expand_dims(share, _tap_axes(axes)), (sizes[0], *patch_shape(axes), sizes[-1])
    )
    return in_format(fold(shares, axes), window["data_format"])
