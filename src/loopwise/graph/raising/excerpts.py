"""A part of a graph as a graph of its own, and the shapes that follow from tracing one.

With placeholders where it was cut off, a part can be raised even if it lies inside a loop, or in a
graph that is still being built.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from loopwise.errors import UnsupportedError
from loopwise.graph import state, transfers
from loopwise.graph.nodes import Network, Node, Output
from loopwise.graph.operations.registry import OPERATIONS
from loopwise.graph.plan import plan
from loopwise.graph.raising.elastic import proving_shapes
from loopwise.graph.raising.function import INPUTS, RaisedGraph, examine, stated_shape
from loopwise.graph.values import Opaque, PartialShape, known_lengths


class Excerpt:
    def __init__(self, outputs: Sequence[Output], is_cut: Callable[[Output], bool]) -> None:
        """What `outputs` depend on, back to the graph's inputs and to the outputs that are cut."""
        self._is_cut: Callable[[Output], bool] = lambda x: x.node.op in INPUTS or is_cut(x)
        self._network = Network()
        self.copies: dict[Node, Node] = {}
        self._placeholders: dict[Output, Output] = {}
        self._pending: list[Node] = []
        self._fetches = [*map(self._copy, outputs)]
        while self._pending:
            node = self._pending.pop()
            copy = self.copies[node]
            copy.inputs = [None if x is None else self._copy(x) for x in node.inputs]
            sources = (x for x in node.control_inputs if not self._is_cut(Output(x)))
            copy.control_inputs = [self._copy(Output(x)).node for x in sources]
        transfers.refuse_compiling(self.copies)

    def _copy(self, x: Output) -> Output:
        """A variable is never cut off: its handle is copied, and its value becomes an argument."""
        if self._is_cut(x) and x.dtype is Opaque.resource and (handle := state.handle_behind(x)):
            x = Output(handle)
        if self._is_cut(x) and x.node.op != state.HANDLE:
            if x not in self._placeholders:
                node = self._network._insert(x.name, "Placeholder", {"dtype": x.dtype})
                self._placeholders[x] = Output(node)
            return self._placeholders[x]
        if x.node not in self.copies:
            self.copies[x.node] = self._network._insert(x.node.name, x.node.op, x.node.attrs)
            self.copies[x.node].device = x.node.device
            self._pending.append(x.node)
        return Output(self.copies[x.node], x.index)

    @property
    def inputs(self) -> list[Output]:
        """Where it was cut off."""
        return list(self._placeholders)

    def __contains__(self, x: Output) -> bool:
        if x.node.op == state.HANDLE:
            return state.name_of(x.node) in state.holders(self.copies)
        return x in self._placeholders or (x.node in self.copies and not self._is_cut(x))

    def require_numbers(self) -> None:
        for x in (x for x in self.inputs if isinstance(x.dtype, Opaque)):
            raise UnsupportedError(f"{x.name!r} is needed, but has dtype {x.dtype.name}.")

    def shift(self, outputs: Sequence[Output]) -> None:
        """Add to each of `outputs` a new input, whose gradient is then that of the output."""
        sums: dict[Any, Output] = {}
        for x in outputs:
            amount = Node(self._network, x.name, "Placeholder", {"dtype": x.dtype})
            total = Node(self._network, x.node.name, "AddV2", {"T": x.dtype})
            total.inputs = [self._copy(x), Output(amount)]
            self._placeholders[x], sums[self._copy(x)] = Output(amount), Output(total)
        for node in self.copies.values():
            node.inputs = [sums.get(x, x) for x in node.inputs]
        self._fetches = [sums.get(x, x) for x in self._fetches]

    def raised(self) -> RaisedGraph:
        """From the `inputs` to the outputs."""
        feeds = list(self._placeholders.values())
        return RaisedGraph(plan(self._network, self._fetches, [x.key for x in feeds]), feeds)

    def shapes(self, given: Mapping[Output, PartialShape]) -> list[PartialShape]:
        """Of the outputs, as far as they follow from those of the `inputs` and those `given`."""
        self.require_numbers()
        for x, placeholder in self._placeholders.items():
            placeholder.node.shapes = [given[x] if x in given else stated_shape(x)]
        found = examine(
            raised := self.raised(),
            [*self._placeholders.values(), *map(state.stand_in, raised.holders.values())],
            lambda _, results: list[PartialShape](known_lengths(x.shape) for x in results),
        )
        return found or [None] * len(self._fetches)


def infer_shape(output: Output) -> PartialShape:
    """What follows from the shapes that are stated, and from the values of constants."""

    def is_stated(x: Output) -> bool:
        return x.node.shapes is not None and x.node.op != "Const"

    try:
        if output.dtype is Opaque.resource or output.dtype is Opaque.variant:
            return ()
        part = Excerpt([output], is_stated)
        known = (OPERATIONS[x.op] for x in part.copies if x.op in OPERATIONS)
        has_state = any(x.stateful and not x.uses_state and x.name != state.HANDLE for x in known)
        if has_state or any(isinstance(x.dtype, Opaque) for x in part.inputs):
            # A container's shapes follow from everything that has been written to it.
            part = Excerpt([output], lambda x: False)
        with proving_shapes():
            return part.shapes({})[0]
    except (UnsupportedError, ValueError):
        return None
