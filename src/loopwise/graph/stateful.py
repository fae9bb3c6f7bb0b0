"""Adding variables and random draws to a graph."""

from __future__ import annotations

from typing import Any

import numpy as np

from loopwise import frontend, nests
from loopwise.graph import philox, state, values
from loopwise.graph.importing import Subgraph
from loopwise.graph.naming import UNNAMED
from loopwise.graph.nodes import Node, Output, TensorShape
from loopwise.graph.raising import deferred
from loopwise.graph.raising.calling import refused_write
from loopwise.graph.raising.natives import native
from loopwise.graph.values import ElementType, PartialShape

_DISTRIBUTIONS = {"RandomUniform": philox.uniform, "RandomStandardNormal": philox.normal}


class Variable:
    """A value that lasts from one run to the next. Its methods add nodes, which do their work when
    a run needs them, in the order that their inputs and control dependencies give.
    """

    def __init__(self, handle: Node) -> None:
        self.handle = Output(handle)

    @property
    def name(self) -> str:
        return state.name_of(self.handle.node)

    @property
    def dtype(self) -> ElementType:
        dtype: ElementType = self.handle.node.attrs["dtype"]
        return dtype

    @property
    def shape(self) -> PartialShape:
        return state.shape_of(self.handle.node)

    def __repr__(self) -> str:
        return f"<variable {self.name!r}>"

    @native
    def read(self, name: str | None = None) -> Any:
        """The value. A read that waits for nothing gives that from the start of the run."""
        if frontend.tracing():
            return deferred.read(self.handle.node)
        return self._read(self._graph(), name)

    @native
    def assign(self, value: Any, name: str | None = None) -> Any:
        """Set the variable, and give its new value."""
        has_shape = values.is_known(self.shape)
        return self._write("AssignVariableOp", value, name, validate_shape=has_shape)

    @native
    def assign_add(self, value: Any, name: str | None = None) -> Any:
        """Add to the variable, and give its new value."""
        return self._write("AssignAddVariableOp", value, name)

    def _graph(self, *operands: Any) -> Subgraph:
        graph = self.handle.node.graph
        assert isinstance(graph, Subgraph)
        return graph._innermost(operands)

    def _read(self, graph: Subgraph, name: str | None, *after: Node) -> Output:
        op, attrs, shapes = "ReadVariableOp", {"dtype": self.dtype}, [self.shape]
        node = graph.add(op, [self.handle], attrs, name=name, shapes=shapes, control_inputs=after)
        return Output(node)

    def _write(self, op: str, value: Any, name: str | None, **attrs: Any) -> Output:
        if frontend.tracing():
            raise refused_write(self.name)
        graph, what = self._graph(value), f"a value for the variable {self.name!r}"
        with graph._atomically():
            if not isinstance(value, Output):
                value = values.as_array(value, self.dtype, what)
            x = graph._operand(value, what)
            if not values.same_dtype(x.dtype, self.dtype):
                raise TypeError(f"{what} must have dtype {self.dtype.name}, not {x.dtype.name}")
            if not values.may_equal(x.shape, self.shape):
                raise ValueError(f"{what} must have shape {self.shape}, not {x.shape}")
            return self._read(graph, name, graph.add(op, [self.handle, x], attrs))


def new_variable(graph: Subgraph, initial: Any, name: str) -> Variable:
    array = values.as_array(initial, None, "the initial value of a variable")
    dtype, shape = values.dtype_of(array), TensorShape(array.shape)
    attrs = {"dtype": dtype, "shape": shape, "shared_name": UNNAMED}
    handle = graph._link(state.HANDLE, [], attrs, name, [()], [], graph._top)
    handle.attrs["shared_name"] = graph._new_variable_name(handle)
    graph._store.commit({state.name_of(handle): array})
    return Variable(handle)


def draw(graph: Subgraph, op: str, shape: Any, dtype: Any, name: str | None) -> Any:
    """`shape` is a length, a sequence of lengths, or an output that holds one."""
    dtype = np.dtype(dtype)
    if dtype.kind != "f" or dtype.itemsize > 8:
        raise TypeError(f"random numbers must be floats, not {dtype}")
    if frontend.tracing():
        return frontend.call(_draw_from, deferred.stream(graph), _DISTRIBUTIONS[op], shape, dtype)
    graph = graph._innermost(nests.leaves(shape))
    with graph._atomically():
        lengths, known = _lengths(shape)
        return Output(graph.add(op, [lengths], {"dtype": dtype}, name=name, shapes=[known]))


def _draw_from(stream: Any, distribution: Any, shape: Any, dtype: Any) -> Any:
    return distribution(stream, np.empty(shape, bool).shape, dtype)


def _lengths(shape: Any) -> tuple[Any, PartialShape]:
    """A shape as one input, and what is known of it before the run."""
    if isinstance(shape, Output) and shape.shape != ():
        if not values.may_equal(shape.shape, (None,)) or not _is_integer(shape):
            raise TypeError(f"a shape must be a vector of integers, and {shape.name!r} is not")
        rank = shape.shape and shape.shape[0]
        return shape, (None,) * rank if isinstance(rank, int) else None
    parts = [shape] if isinstance(shape, Output) or np.isscalar(shape) else list(shape)
    outputs = [x for x in parts if isinstance(x, Output)]
    if any(x is None for x in parts) or not all(x.shape == () and _is_integer(x) for x in outputs):
        raise TypeError(f"the lengths in a shape must be integers, and those in {shape} are not")
    known = values.as_shape([None if isinstance(x, Output) else x for x in parts])
    if not outputs:
        return np.array(known, np.int64), known
    return np.stack([x.astype(np.int64) if isinstance(x, Output) else x for x in parts]), known


def _is_integer(x: Output) -> bool:
    return isinstance(x.dtype, np.dtype) and x.dtype in (np.int32, np.int64)
