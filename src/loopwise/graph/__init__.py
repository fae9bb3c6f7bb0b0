"""Loops as Switch/Merge dataflow graphs: build, run, differentiate and exchange them."""

from loopwise.graph.graph import Graph, from_function, load
from loopwise.graph.nodes import Node, Output
from loopwise.graph.stateful import Variable

__all__ = ["Graph", "Node", "Output", "Variable", "from_function", "load"]
