"""A plan as tables for the token executor, so that firing a node needs no look-up by name.

An iteration of a frame is two lists: a slot for each input of each step, and for each step the
number of tokens that it still waits for. A step knows its place in those lists, and the places that
its own tokens go to. Slot 0 takes the values of control tokens, which nobody reads.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from loopwise.collector import collection_paused
from loopwise.graph import state
from loopwise.graph.nodes import Node, Output
from loopwise.graph.operations.registry import OPERATIONS
from loopwise.graph.plan import Frame, Key, Plan, is_back_edge, output_count
from loopwise.graph.transfers import RECEIVE, SEND, channel
from loopwise.graph.values import Opaque

_KINDS = {
    **{op: op for op in ("Switch", "Merge", "Enter", "Exit", "NextIteration", SEND, RECEIVE)},
    **dict.fromkeys(["Identity", "LoopCond"], "forward"),
    **dict.fromkeys(["NoOp", "ControlTrigger"], "constant"),
}
"""Other steps "compute", use the "state", or are a "gate". An enum would be slow to look up."""

EMPTY = object()
"""What is in a slot before its token comes, and after the token has been used."""

Edge: TypeAlias = "tuple[Step, int, int]"
"""The step that receives a token, that step's index, and the slot for the value."""


@dataclass(eq=False, slots=True, repr=False)
class Step:
    node: Node
    kind: str
    index: int
    start: int
    stop: int
    """With `start`, the slots of its inputs."""
    blanks: tuple[Any, ...]
    """What those slots are left as."""
    edges: list[list[Edge]]
    """For each output. The first also has the control edges; for a Switch, both do."""
    untaken: tuple[list[Edge], ...] = ()
    """For each output of a Switch: the edges on which a dead token has any effect."""
    function: Callable[..., Any] = tuple
    """From the inputs to the output, or to a list of outputs if `is_single` is false."""
    is_single: bool = True
    value: Any = None
    """That of a constant, or the channel of a send or a receive."""
    fatal: int = 1
    """How many dead inputs make it dead."""
    ignores_dead_control: bool = False
    loop: FrameLayout | None = None
    """The frame that an Enter leads to."""
    seconds: float = 0.0
    """How long it took when it last fired."""


@dataclass(eq=False, repr=False)
class FrameLayout:
    """The lists that each iteration of a frame starts from."""

    frame: Frame
    slots: int = 1
    pending: list[int] = field(default_factory=list)
    enters: int = 0
    exits: list[Step] = field(default_factory=list)

    def add(self, node: Node, kind: str, inputs: int, outputs: int, waits: int) -> Step:
        edges: list[list[Edge]] = [[] for _ in range(max(outputs, 1))]
        start, self.slots = self.slots, self.slots + inputs
        step = Step(node, kind, len(self.pending), start, self.slots, _blanks(inputs), edges)
        self.pending.append(waits)
        return step


class Schedule:
    """The steps of all frames. Each lies in the frame that its inputs come from."""

    @collection_paused()
    def __init__(self, plan: Plan) -> None:
        self.root = FrameLayout(plan.root)
        self.sources: list[Step] = []
        """The steps that wait for nothing."""
        self.feeds: dict[Key, list[Edge]] = {key: [] for key in plan.fed}
        self.fetches: list[tuple[Output, Step]] = []
        """For each fetch, a step that receives it and never fires."""
        self._plan = plan
        self._layouts = {plan.root: self.root}
        self._senders: dict[Node, Step] = {}

        receivers = [self._add(node) for node in plan.nodes]
        for step in sorted(receivers, key=lambda x: x.kind == SEND):  # The last ready fires first.
            node = step.node
            for slot, x in enumerate(plan.inputs(node), step.start):
                self._edges_of(x).append((step, step.index, slot))
            waiter = self._senders[node]
            for source in map(self._senders.__getitem__, plan.control_inputs(node)):
                for edges in source.edges[: 2 if source.kind == "Switch" else 1]:
                    edges.append((waiter, waiter.index, 0))
        for x in plan.fetches:
            step = self.root.add(x.node, "forward", inputs=1, outputs=0, waits=2)
            self._edges_of(x).append((step, step.index, step.start))
            self.fetches.append((x, step))
        for step in receivers:
            if step.kind == "Switch":
                step.untaken = tuple([x for x in edges if _minds_death(x)] for edges in step.edges)
        self.sources.reverse()  # Ready steps are taken from the end.

    def _edges_of(self, x: Output) -> list[Edge]:
        return self.feeds[x.key] if x.key in self.feeds else self._senders[x.node].edges[x.index]

    def _add(self, node: Node) -> Step:
        """The step that takes a node's inputs. One that sends its outputs goes in `_senders`."""
        frame, kind = self._plan.frames[node], _KINDS.get(node.op, "compute")
        if frame not in self._layouts:
            self._layouts[frame] = FrameLayout(frame)
        own = self._layouts[frame]
        layout = self._layouts[frame.parent] if kind == "Enter" and frame.parent else own
        inputs, controls = len(node.inputs), len(self._plan.control_inputs(node))
        waits = 1 if kind == "Merge" else inputs + controls
        self._senders[node] = step = layout.add(node, kind, inputs, output_count(node), waits)
        if not waits:
            self.sources.append(step)
        if kind == "Enter":
            step.loop = own
            own.enters += 1
        elif kind == "Exit":
            own.exits.append(step)
        elif kind == "Merge":
            step.fatal = _deaths_of_merge(self._plan.inputs(node), node)
            if controls:
                self._senders[node] = _gate(step, layout, controls)
        elif node.op == "Const" and isinstance(node.attrs.get("value"), np.ndarray):
            step.kind, step.value = "constant", as_token(node.attrs["value"])
        elif kind in (SEND, RECEIVE):
            step.value = channel(node)
        elif kind == "compute":
            _bind(step)
        step.ignores_dead_control = node.op == "ControlTrigger"
        return step


@functools.lru_cache
def _blanks(count: int) -> tuple[Any, ...]:
    return (EMPTY,) * count


def as_token(value: Any) -> Any:
    """Arithmetic on NumPy's scalars is ten times faster than on arrays without dimensions."""
    is_number = isinstance(value, np.ndarray) and value.ndim == 0 and not value.dtype.hasobject
    return value[()] if is_number else value


def _deaths_of_merge(inputs: list[Output], merge: Node) -> int:
    """All inputs; but at the head of a loop, no dead token ever comes along a back edge."""
    forward = [x for x in inputs if not is_back_edge(x.node, merge)]
    return len(forward if all(x.node.op == "Enter" for x in forward) else inputs)


def _gate(merge: Step, layout: FrameLayout, controls: int) -> Step:
    """A step that holds a Merge's outputs until its control inputs have come, dead or live."""
    gate = layout.add(merge.node, "gate", inputs=2, outputs=2, waits=2 + controls)
    gate.ignores_dead_control = True
    merge.edges = [[(gate, gate.index, slot)] for slot in range(gate.start, gate.stop)]
    return gate


def _minds_death(edge: Edge) -> bool:
    """A NextIteration drops a dead token, and an Exit is dead anyway unless it gets a live one."""
    target, _, slot = edge
    return slot != 0 and target.kind not in ("NextIteration", "Exit")


def _bind(step: Step) -> None:
    """Give a step its node's function, as one of the flat inputs."""
    node, operation = step.node, OPERATIONS[step.node.op]
    assert operation.function
    options = operation.options(node.attrs | state.options(node))
    step.kind = "state" if operation.uses_state else step.kind
    function = functools.partial(operation.function, **options) if options else operation.function
    step.function = function
    dtypes = node.dtypes
    has_text = any(x is Opaque.string for x in dtypes)
    step.is_single = len(operation.outputs) == 1 and not operation.outputs[0].is_list
    if step.is_single and not has_text and not any(port.is_list for port in operation.inputs):
        return
    groups = operation.grouped(range(len(node.inputs)))

    def call(*inputs: Any, **run: Any) -> Any:
        result = function(
            *[inputs[x] if type(x) is int else [inputs[k] for k in x] for x in groups], **run
        )
        outputs = [result] if step.is_single else operation.flattened(result)
        if len(outputs) != len(dtypes):
            raise ValueError(f"there are {len(outputs)} results for its {len(dtypes)} outputs")
        if has_text:  # NumPy has no scalar for a string of any length, and gives bare bytes.
            outputs = [np.array(x, object) if isinstance(x, bytes) else x for x in outputs]
        return outputs[0] if step.is_single else outputs

    step.function = call
