"""Loops as Switch/Merge dataflow graphs: build, run, differentiate and exchange them."""

from loopwise.graph.graph import Graph, from_function, load
from loopwise.graph.nodes import Node, Output

__all__ = ["Graph", "Node", "Output", "from_function", "load"]
