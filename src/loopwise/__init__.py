"""A loop compiler for NumPy code: plain Python loops on SIMD lanes and all cores."""

from loopwise.api.combinators import cond, for_each_index, scan, switch, while_loop
from loopwise.api.transformations import for_loop, jit, pfor, vmap
from loopwise.errors import UnsupportedError

__all__ = [
    "UnsupportedError",
    "cond",
    "for_each_index",
    "for_loop",
    "jit",
    "pfor",
    "scan",
    "switch",
    "vmap",
    "while_loop",
]
