"""Sliding windows, and convolution in two or three dimensions with the steps of its gradient.

`unfold` views an array as the patches under a sliding window, and `fold` is its transpose. Both
have the channels last, and any number of spatial axes.

A convolution is one matrix product for each group of channels, with a row for each patch. A
depthwise convolution is the case of one channel to a group, and its gradients are computed so.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.graph.operations.arguments import (
    Integers,
    constants,
    integers,
    is_channels_first,
    one_of,
)
from loopwise.graph.operations.registry import operation
from loopwise.graph.operations.shapes import padded
from loopwise.library.intrinsics import Array, folded, static

# The attributes that `slide` takes. Each function passes them on as `**window`.
PLANE: dict[str, Any] = {"strides": (), "padding": "", "data_format": "NHWC"}
VOLUME: dict[str, Any] = PLANE | {"data_format": "NDHWC"}
PADDED_PLANE = PLANE | {"explicit_paddings": ()}
DILATED_PLANE = PADDED_PLANE | {"dilations": (1, 1, 1, 1)}
DILATED_VOLUME = VOLUME | {"dilations": (1, 1, 1, 1, 1)}


class Axis(NamedTuple):
    """How the window moves along one axis of length `size`."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int
    span: int
    positions: int


def channels_last(x: Array, data_format: str) -> Array:
    if x.ndim != len(data_format):
        raise ValueError(f"shape {x.shape} does not have the axes {data_format}")
    return np.moveaxis(x, 1, -1) if is_channels_first(data_format) else x


def in_format(x: Array, data_format: str) -> Array:
    """The inverse of `channels_last`."""
    return np.moveaxis(x, -1, 1) if is_channels_first(data_format) else x


def spatial(name: str, entries: Integers, data_format: str, neutral: int = 1) -> Integers:
    """Of an attribute with an entry for each axis, those for the spatial axes."""
    if len(entries) != len(data_format) or min(entries) < neutral:
        raise ValueError(f"{name} needs a number of at least {neutral} for each of {data_format}")
    inner = entries[2:] if is_channels_first(data_format) else entries[1:-1]
    if entries[0] != neutral or entries[data_format.index("C")] != neutral:
        raise UnsupportedError(f"Only the spatial axes may have {name} other than {neutral}.")
    return tuple(inner)


def slide(sizes: Integers, taps: Integers, **window: Any) -> list[Axis]:
    """Real Python works this out even in compiled code, which saves interpreting it."""
    return folded(_slide, static(sizes), static(taps), static(window))


def _slide(sizes: Integers, taps: Integers, window: dict[str, Any]) -> list[Axis]:
    padding, data_format = window["padding"], window["data_format"]
    one_of("padding", padding, "VALID", "SAME", "EXPLICIT")
    rank = len(data_format)
    steps = spatial("strides", window["strides"], data_format)
    gaps = spatial("dilations", window.get("dilations") or (1,) * rank, data_format)
    amounts = window.get("explicit_paddings", ()) if padding == "EXPLICIT" else (0,) * (2 * rank)
    befores, afters = (spatial("explicit_paddings", amounts[k::2], data_format, 0) for k in (0, 1))
    axes = []
    entries = zip(sizes, taps, steps, gaps, befores, afters, strict=True)
    for size, count, step, gap, before, after in entries:
        if padding == "SAME":
            total = max((count - 1) * gap - (size - 1) % step, 0)
            before, after = total // 2, (total + 1) // 2
        span = (count - 1) * gap + 1
        positions = (before + size + after - span) // step + 1
        if positions < 0:
            raise ValueError(f"a window of {span} does not fit in a length of {size}")
        axes.append(Axis(size, count, step, gap, before, after, span, positions))
    return axes


def pool_axes(shape: Integers, ksize: Integers, window: dict[str, Any]) -> list[Axis]:
    return slide(shape[1:-1], spatial("ksize", ksize, window["data_format"]), **window)


def patch_shape(axes: list[Axis]) -> Integers:
    """The shape of the patches, without the batch and the channels."""
    return tuple([axis.positions for axis in axes] + [axis.taps for axis in axes])


def unfold(x: Array, axes: list[Axis], outside: Array = 0) -> Array:
    """The patches of `x`, indexed by example, position, tap and channel."""
    if any(axis.positions == 0 for axis in axes):
        return np.zeros((len(x), *patch_shape(axes), x.shape[-1]), x.dtype)
    if any(axis.before or axis.after for axis in axes):
        x = padded(x, [(0, 0), *[(axis.before, axis.after) for axis in axes], (0, 0)], outside)
    spans, spatial_axes = tuple([axis.span for axis in axes]), tuple(range(1, len(axes) + 1))
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, spatial_axes)
    steps = [axis.stride for axis in axes] + [axis.dilation for axis in axes]
    key = (slice(None), *[slice(None, None, step) for step in steps])
    return np.moveaxis(windows, len(axes) + 1, -1)[key]


def fold(patches: Array, axes: list[Axis]) -> Array:
    """The sum of the patches, each at its position."""
    sizes = [axis.before + axis.size + axis.after for axis in axes]
    total = np.zeros((len(patches), *sizes, patches.shape[-1]), patches.dtype)
    every = slice(None)
    for tap in np.ndindex(*[axis.taps for axis in axes]):
        key = []
        for k, axis in zip(tap, axes, strict=True):
            start = k * axis.dilation
            key.append(slice(start, start + axis.positions * axis.stride, axis.stride))
        total[every, *key] += patches[(every,) * (len(axes) + 1) + tap]
    return total[every, *[slice(axis.before, axis.before + axis.size) for axis in axes]]


def shape_channels_last(shape: Array, data_format: str) -> Integers:
    sizes = integers(shape)
    if len(sizes) != len(data_format):
        raise ValueError(f"shape {sizes} does not have the axes {data_format}")
    return (sizes[0], *sizes[2:], sizes[1]) if is_channels_first(data_format) else sizes


def cotangent(dy: Array, axes: list[Axis], data_format: str) -> Array:
    dy = channels_last(dy, data_format)
    positions = patch_shape(axes)[: len(axes)]
    if dy.shape[1:-1] != positions:
        raise ValueError(f"the window has {positions} positions, not {dy.shape[1:-1]}")
    return dy


# Convolution


def _group_count(channels: int, filters: Integers) -> int:
    inputs, outputs = filters[-2:]
    if inputs == 0 or channels == 0 or channels % inputs or outputs % (channels // inputs):
        raise ValueError(f"filters of shape {filters} do not fit {channels} channels")
    return channels // inputs


def _matrices(x: Array, row_axes: int, groups: int) -> Array:
    """A matrix for each group of the last axis. Its rows run over the first `row_axes` axes."""
    rows, middle = math.prod(x.shape[:row_axes]), math.prod(x.shape[row_axes:-1])
    width = x.shape[-1] // groups
    by_group = np.moveaxis(x.reshape((*x.shape[:-1], groups, width)), -2, 0)
    return by_group.reshape((groups, rows, middle * width))


def _from_matrices(matrices: Array, shape: Integers) -> Array:
    """The inverse of `_matrices`."""
    groups = len(matrices)
    by_group = matrices.reshape((groups, *shape[:-1], shape[-1] // groups))
    return np.moveaxis(by_group, 0, -2).reshape(shape)


@operation("Conv2D", "T T -> T", **DILATED_PLANE)
@operation("Conv3D", "T T -> T", **DILATED_VOLUME)
def convolve(x: Array, filters: Array, **window: Any) -> Array:
    x = channels_last(x, window["data_format"])
    groups, n = _group_count(x.shape[-1], filters.shape), x.ndim - 1
    patches = unfold(x, slide(x.shape[1:-1], filters.shape[:-2], **window))
    products = _matrices(patches, n, groups) @ _matrices(filters, n, groups)
    result = _from_matrices(products, patches.shape[:n] + filters.shape[-1:])
    return in_format(result, window["data_format"])


@operation("Conv2DBackpropInput", "int32 T T -> T", **DILATED_PLANE)
@operation("Conv3DBackpropInputV2", "Tshape T T -> T", **DILATED_VOLUME)
def convolve_transposed(shape: Array, filters: Array, dy: Array, **window: Any) -> Array:
    """`shape` is that of the result, or only its spatial part."""
    data_format, n = window["data_format"], dy.ndim - 1
    if len(shape) == n - 1:
        sizes = (len(dy), *integers(shape), filters.shape[-2])
    else:
        sizes = shape_channels_last(shape, data_format)
    groups = _group_count(sizes[-1], filters.shape)
    axes = slide(sizes[1:-1], filters.shape[:-2], **window)
    rows = _matrices(cotangent(dy, axes, data_format), n, groups)
    products = rows @ _matrices(filters, n, groups).swapaxes(1, 2)
    patches = _from_matrices(products, (sizes[0], *patch_shape(axes), sizes[-1]))
    return in_format(fold(patches, axes), data_format)


@operation("Conv2DBackpropFilter", "T int32 T -> T", **DILATED_PLANE)
@operation("Conv3DBackpropFilterV2", "T int32 T -> T", **DILATED_VOLUME)
def filter_gradient(x: Array, shape: Array, dy: Array, **window: Any) -> Array:
    x, sizes = channels_last(x, window["data_format"]), constants(shape)
    groups, n = _group_count(x.shape[-1], sizes), x.ndim - 1
    axes = slide(x.shape[1:-1], sizes[:-2], **window)
    rows = _matrices(cotangent(dy, axes, window["data_format"]), n, groups)
    return _from_matrices(_matrices(unfold(x, axes), n, groups).swapaxes(1, 2) @ rows, sizes)


def _grouped(shape: Integers) -> Integers:
    """The shape of depthwise filters as ordinary ones."""
    return (*shape[:-2], 1, shape[-2] * shape[-1])


@operation("DepthwiseConv2dNative", "T T -> T", **DILATED_PLANE)
def convolve_depthwise(x: Array, filters: Array, **window: Any) -> Array:
    """Its matrix products would be tiny, and a plain sum over the taps compiles to far less."""
    x = channels_last(x, window["data_format"])
    if filters.ndim != 4 or x.shape[-1] != filters.shape[-2]:
        raise ValueError(f"filters of shape {filters.shape} do not fit shape {x.shape}")
    patches = unfold(x, slide(x.shape[1:-1], filters.shape[:-2], **window))
    sums = (patches[..., None] * filters).sum((3, 4))
    result = sums.reshape((*sums.shape[:3], filters.shape[2] * filters.shape[3]))
    return in_format(result, window["data_format"])


@operation("DepthwiseConv2dNativeBackpropInput", "int32 T T -> T", **DILATED_PLANE)
def depthwise_transposed(shape: Array, filters: Array, dy: Array, **window: Any) -> Array:
    return convolve_transposed(shape, filters.reshape(_grouped(filters.shape)), dy, **window)


@operation("DepthwiseConv2dNativeBackpropFilter", "T int32 T -> T", **DILATED_PLANE)
def depthwise_filter_gradient(x: Array, shape: Array, dy: Array, **window: Any) -> Array:
    sizes = constants(shape)
    return filter_gradient(x, np.array(_grouped(sizes)), dy, **window).reshape(sizes)


@operation("ExtractImagePatches", "T -> T")
def image_patches(
    x: Array, *, ksizes: Integers, strides: Integers, rates: Integers, padding: str
) -> Array:
    window = PLANE | {"strides": strides, "padding": padding, "dilations": rates}
    patches = unfold(x, pool_axes(x.shape, ksizes, window))
    return patches.reshape((*patches.shape[:3], math.prod(patches.shape[3:])))
