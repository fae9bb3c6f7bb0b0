"""A graph for each device, in which an edge between devices is a `_Send` and a `_Recv`.

An output is sent once to each device that uses it. A control edge is sent as a constant, which is
dead if its source is. The edges out of an `Enter` or `NextIteration` are never cut: each device has
its own copy of the node. So a cut edge has one token in every iteration, and a value that a loop
does not change is sent only once.

A receive has no input to tell it that there is another iteration. So a device that sends or
receives in a loop gets a *control loop*, which goes round as long as the loop's test holds:

               .------ NextIteration <--.
               v                        | true
    Enter -> Merge ------------------> Switch <- the loop's test, received
               '-> ControlTrigger -> the receives and sends, and the control loops of inner loops

It starts in each iteration of the enclosing one, even in a branch that is not taken. The test is
then dead, and so it ends after one iteration of dead tokens, as the loop itself does.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from loopwise.collector import collection_paused
from loopwise.errors import UnsupportedError
from loopwise.graph.naming import unused
from loopwise.graph.nodes import Network, Node, Output, TensorShape
from loopwise.graph.plan import PLACEHOLDERS, Frame, Plan, plan
from loopwise.graph.transfers import RECEIVE, SEND, Channel
from loopwise.graph.values import ElementType
from loopwise.graph.workers.placement import FOLLOWERS, place
from loopwise.ir import BOOL

G = TypeVar("G", bound=Network)


def partition(graph: G, wanted: Sequence[Node]) -> dict[str, G]:
    """The graphs that hold `wanted` and all that they depend on, in the order of their names."""
    inputs = [Output(x) for x in graph._by_name.values() if x.op in PLACEHOLDERS]
    targets = [x for x in wanted if x.op not in PLACEHOLDERS]
    whole = plan(graph, [], [x.key for x in inputs], targets)
    used = {*wanted, *(x.node for node in whole.nodes for x in whole.inputs(node))}
    feeds = {x: x.dtype for x in inputs if x.node in used}
    return dict(sorted(Partitions(whole, place(whole), feeds, type(graph)).graphs.items()))


class Partitions(Generic[G]):
    """Nodes keep their names, and no name is in two of the graphs."""

    @collection_paused()
    def __init__(
        self,
        plan: Plan,
        devices: Mapping[Node, str],
        feeds: Mapping[Output, ElementType],
        new_graph: Callable[[], G],
    ) -> None:
        self.graphs: dict[str, G] = defaultdict(new_graph)
        self._plan, self._devices = plan, devices
        self._names = _Names(list(devices))
        self._copies: dict[tuple[Node, str], Node] = {}
        self._unwired: list[tuple[Node, Node]] = []
        self._received: dict[tuple[Output | Node, str], Output] = {}
        self._triggers: dict[tuple[Frame, str], Node] = {}

        for node in plan.nodes:
            if node.op not in FOLLOWERS:
                self._copy(node, devices[node])
        self._feeds = {x: self._placeholder(x, dtype) for x, dtype in feeds.items()}
        self._wire()
        copied = {node for node, _ in self._copies}
        for node in plan.nodes:
            if node not in copied:
                self._copy(node, devices[node])
        self._wire()

    def counterpart(self, x: Output) -> Output:
        """What stands for `x` on its own device."""
        if x in self._feeds:
            return self._feeds[x]
        return Output(self._copy(x.node, self._devices[x.node]), x.index)

    # The nodes of the plan

    def _copy(self, node: Node, device: str) -> Node:
        if (node, device) not in self._copies:
            name = self._names.own(node.name)
            copy = self.graphs[device]._insert(name, node.op, dict(node.attrs), device)
            copy.shapes = node.shapes
            self._copies[node, device] = copy
            self._unwired.append((node, copy))
        return self._copies[node, device]

    def _placeholder(self, x: Output, dtype: ElementType) -> Output:
        node, device = x.node, self._devices[x.node]
        is_input = node.op in PLACEHOLDERS
        attrs = dict(node.attrs) if is_input else {"dtype": dtype, "shape": TensorShape(None)}
        copy = self.graphs[device]._insert(self._names.own(node.name), "Placeholder", attrs, device)
        copy.shapes = _stated_shapes(x)
        return Output(copy)

    def _wire(self) -> None:
        for node, copy in self._unwired:  # The list grows by the copies of followers.
            copy.inputs = [self._value(x, copy.device) for x in self._plan.inputs(node)]
            sources = self._plan.control_inputs(node)
            copy.control_inputs = [self._signal(x, copy.device) for x in sources]
        self._unwired.clear()

    def _value(self, x: Output, device: str) -> Output:
        """`x`, for use on `device`."""
        if x.node.op in FOLLOWERS:
            return Output(self._copy(x.node, device))
        if self._devices[x.node] == device:
            return self.counterpart(x)
        if (x, device) not in self._received:
            frame = self._plan.root if x in self._feeds else self._plan.output_frame(x.node)
            self._cut(x, self.counterpart(x), frame, device)
        return self._received[x, device]

    def _signal(self, node: Node, device: str) -> Node:
        """A node on `device` that fires after `node`, and is dead if that is."""
        if node.op in FOLLOWERS or self._devices[node] == device:
            return self._copy(node, device)
        if (node, device) not in self._received:
            source = self._copy(node, self._devices[node])
            done = self._constant(f"{node.name}/done", source.device, [source])
            self._cut(node, done, self._plan.output_frame(node), device)
        return self._received[node, device].node

    # The nodes that join the devices

    def _cut(self, original: Output | Node, x: Output, frame: Frame, device: str) -> None:
        """Send `x`, which is in `frame`, to `device`, where it will stand for `original`."""
        name, home = self._names.new(f"{x.node.name}/Send"), x.node.device
        edge = {**Channel(home, device, name)._asdict(), "send_device_incarnation": 1}
        send = self.graphs[home]._insert(name, SEND, {"T": x.dtype, **edge}, home)
        receive = self._add(f"{x.node.name}/Recv", RECEIVE, device, tensor_type=x.dtype, **edge)
        send.inputs, receive.shapes = [x], _stated_shapes(x)
        self._received[original, device] = Output(receive)  # A control loop may need it.
        send.control_inputs = self._trigger(frame, home)
        receive.control_inputs = self._trigger(frame, device)

    def _trigger(self, frame: Frame, device: str) -> list[Node]:
        """The control inputs with which a node fires in every iteration of `frame`."""
        if frame.parent is None:
            return []
        if (frame, device) not in self._triggers:
            self._add_control_loop(frame, frame.parent, device)
        return [self._triggers[frame, device]]

    def _add_control_loop(self, frame: Frame, parent: Frame, device: str) -> None:
        test = _test_of(frame)
        scope = f"{test.name}/control"

        def add(op: str, *inputs: Output | None, **attrs: Any) -> Node:
            return self._add(f"{scope}/{op}", op, device, inputs, **attrs)

        start = self._constant(f"{scope}/start", device, self._trigger(parent, device))
        like = frame.nodes[0].attrs  # The first is an Enter.
        enter = add("Enter", start, **like | {"T": BOOL, "is_constant": False})
        merge = add("Merge", Output(enter), None, T=BOOL, N=2)
        self._triggers[frame, device] = trigger = add("ControlTrigger")
        trigger.control_inputs = [merge]
        switch = add("Switch", Output(merge), self._value(Output(test), device), T=BOOL)
        merge.inputs[1] = Output(add("NextIteration", Output(switch, 1), T=BOOL))

    def _constant(self, name: str, device: str, after: list[Node]) -> Output:
        node = self._add(name, "Const", device, dtype=BOOL, value=np.array(True))
        node.control_inputs = after
        return Output(node)

    def _add(
        self, name: str, op: str, device: str, inputs: Sequence[Output | None] = (), **attrs: Any
    ) -> Node:
        node = self.graphs[device]._insert(self._names.new(name), op, attrs, device)
        node.inputs = list(inputs)
        return node


class _Names:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self._unclaimed = {x.name for x in nodes}
        edges = (str(x.attrs["tensor_name"]) for x in nodes if x.op in (SEND, RECEIVE))
        self._taken = {*self._unclaimed, *edges}
        self._numbers: Counter[str] = Counter()

    def own(self, name: str) -> str:
        """For a copy of the node of this name. The first gets the name itself."""
        if name in self._unclaimed:
            self._unclaimed.remove(name)
            return name
        return self.new(name)

    def new(self, name: str) -> str:
        self._taken.add(unique := unused(name, self._taken, self._numbers))
        return unique


def _stated_shapes(x: Output) -> list[Any] | None:
    return None if x.node.shapes is None else [x.node.shapes[x.index]]


def _test_of(frame: Frame) -> Node:
    tests = [x for x in frame.nodes if x.op == "LoopCond"]
    if len(tests) != 1:
        raise UnsupportedError(
            f"The loop {frame.name!r} is split over devices, but has {len(tests)} LoopCond nodes.",
            "Mark its one test with `loop_cond`, or keep all its nodes on one device.",
        )
    return tests[0]
