"""From a Switch/Merge graph to the IR.

`structure` recovers branches and loops from the edges, once. `tracer` then walks them for each
compilation, and has the front end compile each node's own Python function.
"""

from loopwise.graph.raising.calling import as_stateful_function
from loopwise.graph.raising.excerpts import infer_shape
from loopwise.graph.raising.function import as_function, as_step

__all__ = ["as_function", "as_stateful_function", "as_step", "infer_shape"]
