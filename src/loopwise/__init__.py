"""A loop compiler for NumPy code: plain Python loops on SIMD lanes and all cores."""

import importlib
from typing import TYPE_CHECKING

from loopwise.api.bridges import to_jax, to_torch
from loopwise.api.callbacks import callback
from loopwise.api.combinators import cond, for_each_index, scan, switch, while_loop
from loopwise.api.derivatives import (
    as_root,
    custom_jvp,
    grad,
    hessian,
    jacobian,
    jvp,
    stop_gradient,
    value_and_grad,
    vjp,
)
from loopwise.api.transformations import examples, for_loop, jit, pfor, vectorize, vmap
from loopwise.errors import UnsupportedError
from loopwise.library.ragged import Ragged
from loopwise.version import __version__ as __version__

__all__ = [
    "Ragged",
    "UnsupportedError",
    "as_root",
    "callback",
    "check",
    "cond",
    "custom_jvp",
    "examples",
    "explain",
    "for_each_index",
    "for_loop",
    "grad",
    "hessian",
    "jacobian",
    "jit",
    "jvp",
    "pfor",
    "scan",
    "stop_gradient",
    "switch",
    "to_jax",
    "to_torch",
    "value_and_grad",
    "vectorize",
    "vjp",
    "vmap",
    "while_loop",
]

if TYPE_CHECKING:
    from loopwise import graph as graph
    from loopwise.diagnostics.checking import check
    from loopwise.diagnostics.explanation import explain
else:
    _ON_FIRST_USE = {
        "check": "loopwise.diagnostics.checking",
        "explain": "loopwise.diagnostics.explanation",
    }

    def __getattr__(name):
        if name == "graph":
            return importlib.import_module("loopwise.graph")
        if name in _ON_FIRST_USE:
            return getattr(importlib.import_module(_ON_FIRST_USE[name]), name)
        raise AttributeError(f"module 'loopwise' has no attribute {name!r}")

    def __dir__():
        return [*__all__, "__version__", "graph"]
