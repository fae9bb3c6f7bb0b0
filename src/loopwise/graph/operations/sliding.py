"""A window that slides over the spatial axes of a batch, for convolution and pooling.

`unfold` views an array as patches, and `fold` is its transpose. Both have the channels last, and
any number of spatial axes.
"""

from typing import NamedTuple

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.graph.operations.arguments import Integers, is_channels_first, one_of
from loopwise.graph.operations.shapes import padded
from loopwise.library.intrinsics import Array, static


class Axis(NamedTuple):
    """How the window moves along one axis of length `size`."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def positions(self) -> int:
        return (self.before + self.size + self.after - self.span) // self.stride + 1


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


def slide(
    sizes: Integers,
    taps: Integers,
    *,
    strides: Integers,
    padding: str,
    data_format: str,
    dilations: Integers = (),
    explicit_paddings: Integers = (),
) -> list[Axis]:
    one_of("padding", padding, "VALID", "SAME", "EXPLICIT")
    rank = len(data_format)
    steps = spatial("strides", strides, data_format)
    gaps = spatial("dilations", dilations or (1,) * rank, data_format)
    amounts = explicit_paddings if padding == "EXPLICIT" else (0,) * (2 * rank)
    befores, afters = (spatial("explicit_paddings", amounts[k::2], data_format, 0) for k in (0, 1))
    axes = []
    for entries in zip(static(sizes), static(taps), steps, gaps, befores, afters, strict=True):
        axis = Axis(*entries)
        if padding == "SAME":
            total = max(axis.span - 1 - (axis.size - 1) % axis.stride, 0)
            axis = Axis(
                axis.size, axis.taps, axis.stride, axis.dilation, total // 2, (total + 1) // 2
            )
        if axis.positions < 0:
            raise ValueError(f"a window of {axis.span} does not fit in a length of {axis.size}")
        axes.append(axis)
    return axes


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
