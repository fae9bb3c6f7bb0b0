"""How many elements an array has, may have, or is likely to have."""

import math
from collections.abc import Sequence

from loopwise import ir, ops
from loopwise.ir import Dim, Shape, Value

SMALL = 16
"""Lowering keeps an array of up to this many elements as scalars, and unrolls loops over it."""
MODEST_LENGTH = 256
"""Assumed for a length that is not known."""


def is_small(shape: Shape, most: int = SMALL) -> bool:
    """Whether the shape is static, with at most so many elements."""
    size = ir.static_size(shape)
    return size is not None and size <= most


def most_elements(shape: Shape) -> int:
    return math.prod(ops.as_value(size).bounds[1] for size in shape)


def likely_size(shape: Sequence[Dim]) -> int:
    """The number of elements, taking a run-time length to be modest."""
    sizes = (min(x.bounds[1], MODEST_LENGTH) if isinstance(x, Value) else x for x in shape)
    return ir.static_size(tuple(sizes)) or 1
