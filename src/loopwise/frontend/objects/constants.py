"""Real values as values of the program."""

from __future__ import annotations

from typing import Any

import numpy as np

from loopwise import ir, nests, ops
from loopwise.frontend.objects import values
from loopwise.frontend.objects.values import Array
from loopwise.frontend.trace import containers, state
from loopwise.interop.arrays import require_plain_array
from loopwise.interop.symbolic import Symbolic

SPLAT_SIZE = 16
"""A larger array of equal elements is not stored."""


def array(real: Any, frozen: str | None = None) -> Array:
    require_plain_array(real, "This value")
    dtype = values.supported(real.dtype)
    if real.size > SPLAT_SIZE and real.tobytes() == real.flat[0].tobytes() * real.size:
        return Array.of(ops.fill(ir.constant(real.flat[0]), real.shape), frozen)
    return Array.of(ir.constant(np.array(real, dtype)), frozen)


def new(x: Any) -> Any:
    """What real Python has just made, which the program may change."""
    if isinstance(x, np.ndarray):
        return array(x)
    if isinstance(x, Symbolic):
        return state.current().captures.symbol(x, repr(x))
    if containers.container(x) or not (parts := nests.nest_contents(x)):
        return x
    return containers.build(parts.layout, [new(item) for item in parts.items])


def shared(x: Any) -> Any:
    """Something from a module that never changes."""
    return array(x, "A library's table") if isinstance(x, np.ndarray) else x
