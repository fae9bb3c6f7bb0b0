"""Nodes, their outputs, and the collection that keeps their names unique.

An attribute is an `int`, `float`, `bool`, `str`, `ElementType`, `TensorShape` or array, or a tuple
of one of these. An array of strings holds `bytes` objects.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from loopwise.frontend import Symbolic
from loopwise.graph.operations.registry import OPERATIONS, ElementType
from loopwise.ir import Function

PartialShape: TypeAlias = "tuple[int | None, ...] | None"
"""None stands for an unknown length, or for the whole if the rank is unknown."""


@dataclass(frozen=True)
class TensorShape:
    """A shape as an attribute, which files keep apart from a list of integers."""

    dims: PartialShape


class TensorType(NamedTuple):
    dtype: ElementType
    shape: PartialShape


class Node:
    __slots__ = ("attrs", "control_inputs", "graph", "inputs", "name", "op", "shapes")

    def __init__(self, graph: Network, name: str, op: str, attrs: dict[str, Any]) -> None:
        self.graph = graph
        self.name = name
        self.op = op
        self.attrs = attrs
        self.inputs: list[Output | None] = []
        """None is the slot of a `Merge` whose back edge is still to come."""
        self.control_inputs: list[Node] = []
        self.shapes: Sequence[PartialShape] | None = None
        """Of the outputs, if whoever made the node knew them."""

    @property
    def outputs(self) -> list[Output]:
        return [Output(self, k) for k in range(len(OPERATIONS[self.op].output_dtypes(self.attrs)))]

    def __repr__(self) -> str:
        return f"<{self.op} node {self.name!r}>"


class Output(Symbolic):
    """One result of a node. As `==` adds a node, use `key` to compare outputs."""

    __slots__ = ("index", "node")

    def __init__(self, node: Node, index: int = 0) -> None:
        self.node = node
        self.index = index

    @property
    def key(self) -> tuple[Node, int]:
        return self.node, self.index

    @property
    def name(self) -> str:
        return f"{self.node.name}:{self.index}"

    @property
    def dtype(self) -> Any:
        return OPERATIONS[self.node.op].output_dtypes(self.node.attrs)[self.index]

    @property
    def shape(self) -> PartialShape:
        shapes = self.node.shapes
        return self.node.graph.infer_shape(self) if shapes is None else shapes[self.index]

    def apply(self, function: Function, arguments: Sequence[Any]) -> list[Any]:
        return self.node.graph.add_function(function, arguments)

    def __repr__(self) -> str:
        return f"<output {self.name!r}>"


class Network:
    """The nodes of a graph, in the order that they were added."""

    def __init__(self) -> None:
        self.by_name: dict[str, Node] = {}

    def insert(self, name: str, op: str, attrs: dict[str, Any]) -> Node:
        """A node of exactly this name, without edges."""
        if name in self.by_name:
            raise ValueError(f"there are two nodes named {name!r}")
        self.by_name[name] = node = Node(self, name, op, attrs)
        return node

    def infer_shape(self, output: Output) -> PartialShape:
        return None

    def add_function(self, function: Function, arguments: Sequence[Any]) -> list[Any]:
        raise NotImplementedError
