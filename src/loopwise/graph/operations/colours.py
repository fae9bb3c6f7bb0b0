"""Adjusting the contrast, saturation and hue of images whose channels come last."""

import numpy as np

from loopwise.graph.operations.arguments import FLOAT32
from loopwise.graph.operations.registry import operation
from loopwise.library.intrinsics import Array

BY_AMOUNT = "T float32 -> T"


def _widened(images: Array, amount: Array) -> Array:
    if images.ndim < 3 or amount.ndim:
        raise ValueError(f"cannot adjust images of shape {images.shape} by shape {amount.shape}")
    return images.astype(np.float32)


def _value_and_chroma(rgb: Array) -> tuple[Array, Array]:
    """Of each pixel: its greatest channel, and how far its least is below that."""
    if rgb.shape[-1] != 3:
        raise ValueError(f"images of shape {rgb.shape} do not have 3 channels")
    value = rgb.max(-1, keepdims=True)
    return value, value - rgb.min(-1, keepdims=True)


@operation("AdjustContrastv2", BY_AMOUNT, T=FLOAT32)
def adjust_contrast(images: Array, factor: Array) -> Array:
    x = _widened(images, factor)
    mean = x.mean((-3, -2), keepdims=True)
    return ((x - mean) * factor + mean).astype(images.dtype)


@operation("AdjustSaturation", BY_AMOUNT, T=FLOAT32)
def adjust_saturation(images: Array, factor: Array) -> Array:
    """The saturation is the chroma over the value, which stays as it is."""
    rgb = _widened(images, factor)
    value, chroma = _value_and_chroma(rgb)
    wanted = np.maximum(np.minimum(chroma * factor, value), 0)
    return (value - (value - rgb) * wanted / np.where(chroma > 0, chroma, 1)).astype(images.dtype)


@operation("AdjustHue", BY_AMOUNT, T=FLOAT32)
def adjust_hue(images: Array, turns: Array) -> Array:
    """The hue is measured in sixths of a turn: red is at 0, green at 2 and blue at 4."""
    rgb = _widened(images, turns)
    value, chroma = _value_and_chroma(rgb)
    shares = rgb / np.where(chroma > 0, chroma, 1)
    red, green, blue = shares[..., 0:1], shares[..., 1:2], shares[..., 2:3]
    unless_red = np.where(green >= blue, 2 + blue - red, 4 + red - green)
    hue = np.where((red >= green) & (red >= blue), green - blue, unless_red) + 6 * turns
    phases = (hue + np.array([5, 3, 1], np.float32)) % 6
    return (value - chroma * np.clip(np.minimum(phases, 4 - phases), 0, 1)).astype(images.dtype)
