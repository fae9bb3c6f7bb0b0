"""From an IR function to nodes that both our engines and TensorFlow can run.

The function is rewritten, as IR, until each op stands for one node. So the builder folds and shares
on the way, and what a peephole bypasses is dead code. Only then is anything added to the graph.

A primitive has its rule in the `RULES` of one module here, and is refused if it has none. The
exception is `pfor`, which `batching` or else `loops` removes.

A graph cannot call Python, so printing is refused, and a failed check is a failed `Assert` that
quotes the source line. In a batch it is any failing example's, not the lowest one's, and the
examples leave a loop together: one that never does keeps the others from their later checks.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from loopwise import ir
from loopwise.errors import UnsupportedError
from loopwise.graph.building import GraphBuilder
from loopwise.graph.lowering import (
    arithmetic,
    arrays,
    batching,
    calls,
    loops,
    special,
    unbounded,
    windows,
)
from loopwise.graph.lowering.emitter import emit
from loopwise.graph.lowering.instructions import expand, forget_lengths
from loopwise.graph.nodes import Output
from loopwise.interop.symbolic import Length
from loopwise.ir import Function, Region
from loopwise.transforms.hosting import settle_hosting
from loopwise.transforms.inlining import inline_calls, weight_of
from loopwise.transforms.masking import unmask
from loopwise.transforms.simplify import simplify

__all__ = ["add_function"]

MOST_WEIGHT = 2**20
"""Of a function with all its calls inlined."""


def add_function(graph: GraphBuilder, function: Function, arguments: Sequence[Any]) -> list[Output]:
    """Add nodes for the results. Arguments are numbers, arrays, outputs and their `Length`s.

    The caller sees to it that the outputs are this graph's, and undoes a failure.
    """
    inputs, constants = [], {}
    for param, x in zip(function.body.params, arguments, strict=True):
        if isinstance(x, Output | Length):
            inputs.append(x)
        else:
            constants[param] = ir.constant(np.array(x, param.dtype, order="C"))
    return emit(graph, _lower(simplify(function, constants)), inputs)


def _lower(function: Function) -> Region:
    function = settle_hosting(function, is_hosted=False)
    if weight_of(function) > MOST_WEIGHT:
        raise UnsupportedError(
            "The function is too large for a graph, which has a copy of a function for each call.",
            "Make repeated calls in a loop.",
        )
    function = unmask(inline_calls(function, math.inf), lambda _: True)
    function = batching.batch_all(function)
    function = expand(function, calls.RULES | special.RULES)
    function = expand(function, windows.PATTERNS)
    function = loops.straighten(function)
    function = expand(function, windows.RULES | arrays.RULES | unbounded.RULES)
    function = expand(function, arithmetic.RULES)
    return forget_lengths(function)
