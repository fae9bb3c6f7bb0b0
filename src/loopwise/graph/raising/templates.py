"""Tracing once for all the nodes that are alike, as the layers of a deep network are.

Interpreting a convolution takes hundreds of statements, and leaves a few ops. So the second node of
a kind is traced on parameters, and later ones copy its ops. Code with a check is not copied, since
its error names the node.
"""

import collections
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from loopwise import frontend, ir
from loopwise.errors import UnsupportedError
from loopwise.graph.nodes import Node
from loopwise.graph.operations.registry import OPERATIONS
from loopwise.ir import Effect, Region, Value
from loopwise.transforms.rewrite import Rewriter

Trace = Callable[[Sequence[Any]], Sequence[Any]]
"""From a node's inputs to its outputs."""


def _is_parameter(x: Value) -> bool:
    """Integers may be axes or lengths, and a constant scalar may be worth folding."""
    return x.dtype.kind in "fc" and (x.const is None or bool(x.shape))


def _kind(node: Node, inputs: Sequence[Any]) -> Hashable | None:
    """All that tracing the node may look at; or None, if that is more than types and constants."""
    operation, described = OPERATIONS[node.op], list[Hashable]()
    if operation.stateful or not all(isinstance(x, np.dtype) for x in node.dtypes):
        return None
    for x in inputs:
        if not isinstance(x, Value) or ir.static_size(x.shape) is None:
            return None
        if not _is_parameter(x) and x.const is None:
            return None
        described.append(x.type if _is_parameter(x) else (x.type, x.const.tobytes()))
    return node.op, node.device, repr(operation.options(node.attrs)), *described


def _template(trace: Trace, inputs: Sequence[Value]) -> Region | None:
    try:
        with frontend.new_path().open() as path:
            region = path.region
            region.isolated = True
            given = [region.add_param(x.type) if _is_parameter(x) else x for x in inputs]
            region.results = [*trace(given)]
    except UnsupportedError:  # It needs a constant that has become a parameter.
        return None
    is_static = all(ir.static_size(x.shape) is not None for x in region.results)
    is_silent = all(op.effect < Effect.ACTS for op in region.walk())
    return region if path.reaches_end and is_static and is_silent else None


class Templates:
    def __init__(self) -> None:
        self._counts = collections.Counter[Hashable]()
        self._regions: dict[Hashable, Region | None] = {}

    def outputs(self, node: Node, inputs: Sequence[Any], trace: Trace) -> Sequence[Any]:
        """`trace(inputs)`, or a copy of what that has emitted for a like node."""
        if not inputs or (kind := _kind(node, inputs)) is None:
            return trace(inputs)
        self._counts[kind] += 1
        if self._counts[kind] == 2:
            self._regions[kind] = _template(trace, inputs)
        if not (region := self._regions.get(kind)):
            return trace(inputs)
        location = ir.current().location
        results = Rewriter().apply(region, [*filter(_is_parameter, inputs)])
        ir.current().location = location
        return results
