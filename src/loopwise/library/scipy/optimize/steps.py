"""The steps of finite differences, as SciPy and MINPACK choose them.

`bounds` are the lower and the upper limits of `x`, or None. No point lies beyond them.
"""

from typing import Any

import numpy as np

from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import Array, Scalar

FORWARD_STEP, CENTRAL_STEP = EPSILON ** (1 / 2), EPSILON ** (1 / 3)


def minpack_steps(x: Array, noise: Scalar) -> Array:
    """In proportion to each unknown, for a function with this relative `noise`."""
    relative = np.sqrt(max(noise, EPSILON))
    steps = relative * np.abs(x)
    return np.where(steps == 0, relative, steps)


def steps_at(x: Array, absolute: Array, relative: Array, default: float) -> Array:
    """The steps asked for. Where there are none, or `x` absorbs them, `default` is relative."""
    natural = np.where(x >= 0, default, -default) * np.maximum(1.0, np.abs(x))
    if absolute is None and relative is None:
        return natural
    asked = np.asarray(relative) * x if absolute is None else absolute
    return np.where(x + asked == x, natural, asked)


def forward_steps(x: Array, steps: Array, bounds: Any) -> Array:
    """`steps`, turned round or else shortened to fit."""
    if bounds is None:
        return steps
    below, above = x - bounds[0], bounds[1] - x
    turned = np.where((x + steps < bounds[0]) | (x + steps > bounds[1]), -steps, steps)
    longest = np.where(above >= below, above, -below)
    return np.where(np.abs(steps) <= np.maximum(below, above), turned, longest)


def three_point_steps(x: Array, steps: Array, bounds: Any) -> tuple[Array, Array]:
    """`steps` that fit, and which are central. The others are taken twice, away from a bound."""
    steps = np.abs(steps)
    if bounds is None:
        return steps, np.full(len(x), True)
    below, above = x - bounds[0], bounds[1] - x
    room, one_sided = np.minimum(below, above), np.minimum(steps, 0.5 * np.maximum(below, above))
    is_central, inwards = one_sided <= room, np.where(above >= below, one_sided, -one_sided)
    return np.where(is_central, np.minimum(steps, room), inwards), is_central
