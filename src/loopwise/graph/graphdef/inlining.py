"""Calls, `If`, `Case` and `While`, rewritten as their bodies between Switch and Merge nodes.

The calling node keeps its name and becomes an `IdentityN` of the results, which also waits for the
side effects. Its inputs pass through another `IdentityN`, so that the call stays one node in
effect: nothing in it starts before all its inputs are there, or if one of them is dead. A node of a
body that would otherwise run regardless, such as a constant, waits for the body's *pivot*.

A `_SwitchN` becomes a tree of Switch nodes. Its outputs are live one at a time, so no node can
stand for them all: their users move to the leaves, and a `NoOp` keeps the name for control edges.
"""

from collections import Counter, deque
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from loopwise.graph.graphdef import functions
from loopwise.graph.graphdef.functions import SWITCH_N, Body, Call, Reference, Template
from loopwise.graph.naming import unused
from loopwise.graph.nodes import Network, Node, Output
from loopwise.graph.operations.arguments import INT32
from loopwise.graph.plan import PARALLEL_ITERATIONS
from loopwise.ir import BOOL


class Outcome(NamedTuple):
    results: list[Output]
    effects: list[Node]


class Inliner:
    def __init__(self, graph: Network) -> None:
        self._graph = graph
        self._calls: deque[tuple[Node, Template, Call]] = deque()
        self._frames: set[str] = set()
        self._numbers: Counter[str] = Counter()
        self._tests: dict[tuple[Output, range], Output] = {}
        self._device = ""
        """That of the node being rewritten, for the new nodes that have none of their own."""

    def insert(self, name: str, template: Template) -> Node:
        """Add a node. If it is a call, `finish` will inline it once it has its inputs."""
        device = template.device or self._device
        if template.call is None:
            node = self._graph._insert(name, template.op, dict(template.attrs), device)
            if node.op == "Enter":
                self._frames.add(str(node.attrs.get("frame_name")))
            return node
        node = self._graph._insert(name, *_group(template.call.dtypes), device)
        self._calls.append((node, template, template.call))
        return node

    def finish(self) -> None:
        functions.check_size(sum(body.size for _, _, call in self._calls for body in call.bodies))
        while self._calls:
            node, template, call = self._calls.popleft()
            try:
                self._inline(node, template.attrs, call)
            except ValueError as error:
                raise ValueError(f"{template.op} node {node.name!r}: {error}") from None
        if switches := [x for x in self._graph._by_name.values() if x.op == SWITCH_N]:
            functions.check_size(sum(functions.switch_size(x.attrs) for x in switches))
            moved = {Output(x, k): y for x in switches for k, y in enumerate(self._spread(x))}
            for node in self._graph._by_name.values():
                node.inputs = [None if x is None else moved.get(x, x) for x in node.inputs]

    def _inline(self, node: Node, attrs: dict[str, Any], call: Call) -> None:
        name, bodies, self._device = node.name, call.bodies, node.device
        selector = {"if": [attrs.get("Tcond", BOOL)], "case": [INT32]}.get(call.kind, [])
        dtypes = selector + bodies[0].argument_dtypes
        _check_signatures(call, len(node.inputs) - len(selector))
        op, types = _group(dtypes)
        entry = self._add(f"{name}/inputs", op, node.inputs, node.control_inputs, **types)
        inputs = [Output(entry, k) for k in range(len(dtypes))]
        match call.kind:
            case "call":
                outcome = self._copy(bodies[0], name, inputs, entry)
            case "while":
                parallel = attrs.get("parallel_iterations", PARALLEL_ITERATIONS)
                outcome = self._loop(name, bodies, inputs, parallel)
            case "if":
                test = self._value(f"{name}/test", "ToBool", inputs[:1], T=dtypes[0])
                outcome = self._select(name, bodies[::-1], [test, *inputs[1:]], entry, None)
            case _:
                outcome = self._select(name, bodies, inputs, entry, 0)
        node.inputs = [*outcome.results]
        node.control_inputs = outcome.effects or ([] if outcome.results else [entry])

    def _copy(
        self,
        body: Body,
        scope: str,
        arguments: list[Output],
        pivot: Node,
        invariants: Collection[Node] = (),
    ) -> Outcome:
        """`invariants` are the sources of the arguments that are live even if the pivot is not."""

        def find(x: Reference) -> Output:
            return arguments[x.position] if x.node is None else Output(nodes[x.node], x.position)

        nodes: dict[str, Node] = {}
        frames: dict[str, str] = {}
        for name, template in body.nodes.items():
            nodes[name] = node = self.insert(self._fresh(f"{scope}/{name}"), template)
            if node.op == "Enter" and isinstance(frame := node.attrs.get("frame_name"), str):
                if frame not in frames:
                    frames[frame] = self._fresh_frame(f"{scope}/{frame}")
                node.attrs["frame_name"] = frames[frame]
        for name, template in body.nodes.items():
            node, inputs = nodes[name], [find(x) for x in template.inputs]
            node.inputs = [*inputs]
            node.control_inputs = [
                pivot if x is None else nodes[x] for x in template.control_inputs
            ]
            if not node.control_inputs and all(x.node in invariants for x in inputs):
                node.control_inputs = [pivot]
        return Outcome([find(x) for x in body.results], [nodes[x] for x in body.effects])

    def _loop(self, name: str, bodies: list[Body], inputs: list[Output], parallel: Any) -> Outcome:
        """Variables that the body leaves unchanged enter as constants."""
        test, body = bodies
        dtypes = body.argument_dtypes
        carried = [k for k in range(len(inputs)) if not body.returns_unchanged(k)] or [0]
        frame = {"frame_name": self._fresh_frame(name), "parallel_iterations": parallel}
        state = [
            self._value(f"{name}/Enter", "Enter", [x], T=dtype, is_constant=True, **frame)
            for x, dtype in zip(inputs, dtypes, strict=True)
        ]
        merges: dict[int, Node] = {}
        for k in carried:
            state[k].node.attrs["is_constant"] = False
            merges[k] = self._add(f"{name}/Merge", "Merge", [state[k]], T=dtypes[k], N=2)
            state[k] = Output(merges[k])
        invariants = {x.node for k, x in enumerate(state) if k not in merges}

        (tested,), effects = self._copy(test, f"{name}/cond", state, merges[carried[0]], invariants)
        tested = self._value(f"{name}/test", "ToBool", [tested], T=test.result_dtypes[0])
        tested = self._value(f"{name}/LoopCond", "LoopCond", [tested], effects)
        results = list(inputs)
        for k in carried:
            switch = self._add(f"{name}/Switch", "Switch", [state[k], tested], T=dtypes[k])
            results[k] = self._value(f"{name}/Exit", "Exit", [Output(switch, 0)], T=dtypes[k])
            state[k] = self._value(f"{name}/Identity", "Identity", [Output(switch, 1)], T=dtypes[k])

        pivot = state[carried[0]].node
        updates, effects = self._copy(body, f"{name}/body", state, pivot, invariants)
        for k, merge in merges.items():
            x = updates[k]
            waits = [*effects, pivot] if x.node in invariants else effects
            merge.inputs.append(
                self._value(f"{name}/Next", "NextIteration", [x], waits, T=dtypes[k])
            )
        return Outcome(results, [])

    def _select(
        self, name: str, bodies: list[Body], inputs: list[Output], pivot: Node, first: int | None
    ) -> Outcome:
        """The body that `inputs[0]` chooses, by a binary search.

        That is an index, which is `first` for the first body, and out of range ends at the last.
        If `first` is None, it is a boolean, which is true for the first of two.
        """
        if len(bodies) == 1:
            return self._copy(bodies[0], name, inputs[1:], pivot)
        half = len(bodies) // 2
        test, selector, middle = inputs[0], BOOL if first is None else INT32, None
        if first is not None:
            middle = first + half
            test = self._is_among(name, inputs[0], range(first, middle))
        switches = [
            self._add(f"{name}/Switch", "Switch", [x, test], T=dtype)
            for x, dtype in zip(inputs, [selector, *bodies[0].argument_dtypes], strict=True)
        ]
        pivots, outcomes = [], []
        sides = (f"{name}/else", bodies[half:], middle), (f"{name}/then", bodies[:half], first)
        for side, (scope, chosen, start) in enumerate(sides):
            arguments = [Output(x, side) for x in switches]
            pivots.append(self._value(f"{scope}/pivot", "Identity", arguments[:1], T=selector))
            outcomes.append(self._select(scope, chosen, arguments, pivots[side].node, start))
        results = [
            self._value(f"{name}/Merge", "Merge", [x.results[k] for x in outcomes], T=dtype, N=2)
            for k, dtype in enumerate(bodies[0].result_dtypes)
        ]
        if not any(x.effects for x in outcomes):
            return Outcome(results, [])
        done = [
            self._value(f"{name}/done", "Identity", [pivot], x.effects, T=selector)
            for pivot, x in zip(pivots, outcomes, strict=True)
        ]
        return Outcome(results, [self._add(f"{name}/Merge", "Merge", done, T=selector, N=2)])

    def _spread(self, node: Node) -> list[Output]:
        """Replace a `_SwitchN` by the same search as a `Case`, and return its new outputs."""
        name, inputs, dtype = node.name, [x for x in node.inputs if x is not None], node.attrs["T"]
        self._device = node.device
        if len(inputs) != 2:
            raise ValueError(f"{SWITCH_N} node {name!r} cannot take {len(inputs)} inputs")
        op, types = _group([dtype, INT32])
        entry = self._add(f"{name}/inputs", op, inputs, node.control_inputs, **types)

        def split(x: Output, cases: range) -> list[Output]:
            if len(cases) == 1:
                return [x]
            low, high = cases[: len(cases) // 2], cases[len(cases) // 2 :]
            test = self._is_among(name, inputs[1], low)
            switch = self._add(f"{name}/Switch", "Switch", [x, test], T=dtype)
            return split(Output(switch, 1), low) + split(Output(switch, 0), high)

        outputs = split(Output(entry), range(node.attrs["num_outs"]))
        node.op, node.attrs, node.inputs, node.control_inputs = "NoOp", {}, [], [entry]
        return outputs

    def _is_among(self, name: str, index: Output, cases: range) -> Output:
        """Made once, so that raising sees which Switch nodes take the same side."""

        def compare(op: str, bound: int, x: Output) -> Output:
            value = np.array(bound, INT32)
            constant = self._value(f"{name}/bound", "Const", [], [x.node], dtype=INT32, value=value)
            return self._value(f"{name}/{op}", op, [x, constant], T=INT32)

        if (index, cases) not in self._tests:
            x = self._value(f"{name}/index", "Identity", [index], T=INT32)
            bounds = [compare("GreaterEqual", cases.start, x), compare("Less", cases.stop, x)]
            self._tests[index, cases] = self._value(f"{name}/test", "LogicalAnd", bounds)
        return self._tests[index, cases]

    def _add(
        self,
        name: str,
        op: str,
        inputs: Sequence[Output | None],
        control_inputs: Sequence[Node] = (),
        **attrs: Any,
    ) -> Node:
        node = self._graph._insert(self._fresh(name), op, attrs, self._device)
        node.inputs, node.control_inputs = list(inputs), list(control_inputs)
        return node

    def _value(self, *args: Any, **attrs: Any) -> Output:
        return Output(self._add(*args, **attrs))

    def _fresh(self, name: str) -> str:
        return unused(name, self._graph._by_name, self._numbers)

    def _fresh_frame(self, name: str) -> str:
        self._frames.add(name := unused(name, self._frames, self._numbers))
        return name


def _group(dtypes: Sequence[Any]) -> tuple[str, dict[str, Any]]:
    """The op and attributes of a node that passes on values of these dtypes together."""
    return ("IdentityN", {"T": tuple(dtypes)}) if dtypes else ("NoOp", {})


def _check_signatures(call: Call, given: int) -> None:
    wanted = [len(call.dtypes)] * len(call.bodies)
    if call.kind == "while":
        wanted = [1, given]
        if not given:
            raise ValueError("the loop has no variables")
    for body, count in zip(call.bodies, wanted, strict=True):
        if len(body.argument_dtypes) != given:
            raise ValueError(
                f"the function {body.name!r} takes {len(body.argument_dtypes)} arguments, "
                f"but is given {max(given, 0)}"
            )
        if len(body.results) != count:
            raise ValueError(
                f"the function {body.name!r} has {len(body.results)} results, but needs {count}"
            )
