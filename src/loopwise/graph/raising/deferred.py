"""Variables and random draws in a function that is being compiled for a graph, such as a `pfor`.

The function may be traced several times, or be refused, so it must not add nodes itself. It reads a
`Deferred` output, as it would a captured one, and that becomes a node along with the function. So a
variable is read once. For random numbers one seed is drawn, from which each example and each trip
then derives a stream.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from loopwise import frontend
from loopwise.graph import philox, state
from loopwise.graph.nodes import Network, Node, Output
from loopwise.graph.values import PartialShape
from loopwise.interop.symbolic import Symbolic
from loopwise.ir import INDEX, Function


class Deferred(Symbolic):
    """The first output of a node that is still to be added."""

    def __init__(
        self,
        graph: Network,
        op: str,
        inputs: Sequence[Any],
        attrs: dict[str, Any],
        dtype: Any,
        shape: PartialShape,
    ) -> None:
        self.graph, self._node = graph, (op, inputs, attrs)
        self._dtype, self._shape = dtype, shape
        self._output: Output | None = None

    @property
    def dtype(self) -> Any:
        return self._dtype

    @property
    def shape(self) -> PartialShape:
        return self._shape

    def __repr__(self) -> str:
        return f"the result of {self._node[0]}"

    def apply(self, function: Function, arguments: Sequence[Any]) -> list[Any]:
        return self.graph._add_function(function, arguments)

    def output(self, add: Callable[..., Node]) -> Output:
        if self._output is None:
            self._output = Output(add(*self._node, shapes=[self._shape]))
        return self._output


class _Known(dict[Hashable, Deferred]):
    """Those of one translation."""


def read(handle: Node) -> Any:
    dtype, shape = handle.attrs["dtype"], state.shape_of(handle)
    new = Deferred(handle.graph, "ReadVariableOp", [Output(handle)], {"dtype": dtype}, dtype, shape)
    return frontend.adopt(frontend.current().memo(_Known).setdefault(handle, new))


def stream(graph: Network, seeds: tuple[int, ...] | None = None) -> Any:
    """A stream that nothing else has: no other draw, trip, example or run."""
    bounds = [np.zeros(0, INDEX), np.int64(0), np.int64(2**63 - 1)]
    signed = np.array(seeds or (), np.uint64).astype(np.int64).tolist()
    attrs = dict(zip(("seed", "seed2"), signed, strict=False))
    new = Deferred(graph, "RandomUniformInt", bounds, attrs, INDEX, ())
    seed = frontend.current().memo(_Known).setdefault((graph, seeds), new)
    return frontend.call(philox.from_key, frontend.fresh_key(seed, frontend.adopt(seed)))


def graph_being_built() -> Network | None:
    """The one whose outputs the function has read so far, if any."""
    symbols = frontend.current().captures.symbols
    graphs = (x.node.graph if isinstance(x, Output) else getattr(x, "graph", None) for x in symbols)
    return next(graphs, None)
