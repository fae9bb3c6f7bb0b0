"""Batch normalization and local response normalization, with their gradients.

Of the outputs that TensorFlow reserves for itself, two hold the statistics and the rest are zero.
"""

from typing import Any

import numpy as np

from loopwise.graph.operations.arguments import FLOAT32, other_axes, per_channel
from loopwise.graph.operations.registry import operation
from loopwise.graph.operations.shapes import padded
from loopwise.library.intrinsics import Array

SHARED: dict[str, Any] = {"epsilon": 1e-4, "data_format": "NHWC", "is_training": True}
FORWARD = SHARED | {"exponential_avg_factor": 1.0}
LOCAL: dict[str, Any] = {"depth_radius": 5, "bias": 1.0, "alpha": 1.0, "beta": 0.5, "T": FLOAT32}
STATISTICS = "y:T batch_mean:{0} batch_variance:{0} reserve_space_1:{0} reserve_space_2:{0}"
GRADIENTS = (
    "x_backprop:T scale_backprop:{0} offset_backprop:{0} "
    "reserve_space_{1}:{0} reserve_space_{2}:{0}"
)


@operation("FusedBatchNorm", f"T T T T T -> {STATISTICS.format('T')}", **FORWARD)
@operation("FusedBatchNormV2", f"T U U U U -> {STATISTICS.format('U')}", **FORWARD)
def batch_norm(
    x: Array, scale: Array, offset: Array, mean: Array, variance: Array, **attrs: Any
) -> tuple[Array, ...]:
    """The result, the running mean and variance, and the mean and variance that were used."""
    data_format, rate = attrs["data_format"], attrs["exponential_avg_factor"]
    wide, used_mean, used_variance = x.astype(scale.dtype), mean, variance
    if attrs["is_training"]:
        axes, count = other_axes(x, data_format), x.size // len(scale)
        used_mean, used_variance = wide.mean(axes), wide.var(axes)
        unbiased = used_variance * (count / max(count - 1, 1))
        mean = used_mean if rate == 1 else (1 - rate) * mean + rate * used_mean
        variance = unbiased if rate == 1 else (1 - rate) * variance + rate * unbiased
    factor = scale / np.sqrt(used_variance + attrs["epsilon"])
    y = (wide - per_channel(used_mean, x, data_format)) * per_channel(factor, x, data_format)
    y = (y + per_channel(offset, x, data_format)).astype(x.dtype)
    return y, mean, variance, used_mean, used_variance


@operation(
    "FusedBatchNormV3", f"T U U U U -> {STATISTICS.format('U')} reserve_space_3:U", **FORWARD
)
def batch_norm_with_spare(x: Array, scale: Array, *rest: Array, **attrs: Any) -> tuple[Array, ...]:
    return *batch_norm(x, scale, *rest, **attrs), scale.dtype.type(0)


@operation("FusedBatchNormGrad", f"T T T T T -> {GRADIENTS.format('T', 3, 4)}", **SHARED)
@operation("FusedBatchNormGradV2", f"T T float32 U U -> {GRADIENTS.format('U', 3, 4)}", **SHARED)
@operation("FusedBatchNormGradV3", f"T T float32 U U U -> {GRADIENTS.format('U', 4, 5)}", **SHARED)
def batch_norm_gradient(
    dy: Array, x: Array, scale: Array, mean: Array, variance: Array, *spare: Array, **attrs: Any
) -> tuple[Array, ...]:
    def spread(vector: Array) -> Array:
        return per_channel(vector, x, attrs["data_format"])

    axes, dy = other_axes(x, attrs["data_format"]), dy.astype(scale.dtype)
    precision = 1 / np.sqrt(variance + attrs["epsilon"])
    normalized = (x - spread(mean)) * spread(precision)
    dscale, doffset = (dy * normalized).sum(axes), dy.sum(axes)
    if attrs["is_training"]:
        dy = dy - (spread(doffset) + normalized * spread(dscale)) / (x.size // len(scale))
    unused = scale.dtype.type(0)
    return (dy * spread(scale * precision)).astype(x.dtype), dscale, doffset, unused, unused


@operation("BatchNormWithGlobalNormalization", "T T T T T -> T")
def global_batch_norm(
    x: Array,
    mean: Array,
    variance: Array,
    offset: Array,
    scale: Array,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> Array:
    factor = (scale if scale_after_normalization else 1) / np.sqrt(variance + variance_epsilon)
    return (x - mean) * factor + offset


def _nearby_sum(x: Array, radius: int) -> Array:
    wide = padded(x, [(0, 0)] * 3 + [(radius, radius)], 0)
    return np.lib.stride_tricks.sliding_window_view(wide, 2 * radius + 1, -1).sum(-1)


@operation("LRN", "T -> T", **LOCAL)
def local_response(x: Array, *, depth_radius: int, bias: float, alpha: float, beta: float) -> Array:
    return x / (bias + alpha * _nearby_sum(x * x, depth_radius)) ** beta


@operation("LRNGrad", "T T T -> T", **LOCAL)
def local_response_gradient(
    dy: Array, x: Array, y: Array, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Array:
    norm = bias + alpha * _nearby_sum(x * x, depth_radius)
    return dy / norm**beta - 2 * alpha * beta * x * _nearby_sum(dy * y / norm, depth_radius)
