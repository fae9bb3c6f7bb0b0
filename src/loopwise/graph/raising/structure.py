"""Branches and loops, recovered from a graph's edges and frames.

The graph is run once on symbolic tokens, each with the condition under which it is live. `Switch`
adds a literal to the condition, and `Merge` removes those that its inputs between them exhaust;
failing that, its liveness becomes a predicate of its own. A node that computes becomes a step under
its condition, and one that only passes a token on becomes nothing.

A loop goes on under the literals that all its back edges share. The steps under those are its body,
the steps that exclude them come after it, and the rest are its test. It has no structured form if
its variables do not move together, or if a value leaves it before the last trip.
"""

import collections
import functools
import graphlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from loopwise.frontend import BRANCH_DEPTH
from loopwise.graph.nodes import Node, Output
from loopwise.graph.plan import (
    Frame,
    Plan,
    dead_fetch,
    describe,
    is_back_edge,
    output_count,
    senders,
)
from loopwise.graph.raising import actions
from loopwise.graph.raising.actions import ALWAYS, Condition, Conjunction, Step, Variable, refusal

CONTROL = -1
"""The index of the token that a node sends along its control edges."""

_RELAYS = {"Enter", "Exit", "Identity", "IdentityN", "LoopCond", "NextIteration", "NoOp"}
_WRITES = "TensorScatter", "TensorStridedSliceUpdate", "TensorListSetItem", "TensorListScatterInto"

Item: TypeAlias = Node | Frame


class Structure(NamedTuple):
    actions: list[actions.Action]
    results: list[Variable]
    conditions: list[Condition]
    """Under which each result is live."""


class _Token(NamedTuple):
    variable: Variable
    condition: Condition
    waits: frozenset[Step]


def fed(x: Output) -> Variable:
    return x.node, f"feed {x.index}"


def recover(plan: Plan) -> Structure:
    recovery = _Recovery(plan)
    steps = recovery.frame(plan.root)
    tokens = [recovery.token(x) for x in plan.fetches]
    for fetch, token in zip(plan.fetches, tokens, strict=True):
        if token.condition != ALWAYS:
            error = functools.partial(dead_fetch, fetch)
            steps.append(Step(actions.Require(token.condition, error), ALWAYS, token.waits))
    results, conditions = [x.variable for x in tokens], [x.condition for x in tokens]
    return Structure(actions.nest(steps, ALWAYS), results, conditions)


def _waits(tokens: Iterable[_Token]) -> frozenset[Step]:
    return frozenset[Step]().union(*(token.waits for token in tokens))


def _shared(conditions: Iterable[Condition]) -> Condition:
    """The literals that hold wherever any of the conditions does."""
    possible = [condition for condition in conditions if condition is not None]
    return frozenset.intersection(*possible) if possible else None


def _reads_first(needs: Mapping[Item, Sequence[Item]]) -> Iterator[Item]:
    """An order in which writes come late: one whose array is still to be read has to copy it."""
    order, writes = graphlib.TopologicalSorter(needs), collections.deque[Item]()
    order.prepare()
    while order.is_active():
        others: list[Item] = []
        for x in order.get_ready():
            (writes if isinstance(x, Frame) or x.op.startswith(_WRITES) else others).append(x)
        taken = others or [writes.popleft()]
        yield from taken
        order.done(*taken)


class _Recovery:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.tokens: dict[Variable, _Token] = {}
        self.literals: dict[Variable, actions.Literal] = {}
        self.opposites: dict[Variable, Variable] = {}
        """For the result of a `LogicalNot`, its operand."""
        inputs = (x for node in plan.nodes for x in plan.inputs(node))
        self.used = {x.key for x in (*inputs, *plan.fetches)}

    def token(self, x: Output) -> _Token:
        if x.key in self.plan.fed:
            return _Token(fed(x), ALWAYS, frozenset())
        return self.tokens[x.key]

    def controls(self, node: Node) -> list[_Token]:
        return [self.tokens[x, CONTROL] for x in self.plan.control_inputs(node)]

    def literal(self, predicate: Variable) -> actions.Literal:
        holds = True
        while predicate in self.opposites:
            predicate, holds = self.opposites[predicate], not holds
        found = self.literals.setdefault(
            predicate, actions.Literal(len(self.literals), True, predicate)
        )
        return found._replace(holds=holds)

    def is_head(self, node: Node) -> bool:
        return any(is_back_edge(x.node, node) for x in self.plan.inputs(node))

    # Frames

    def frame(self, frame: Frame) -> list[Step]:
        """The steps of all but a frame's `Enter` nodes and the heads of its loop."""
        steps: list[Step] = []
        for item in self.in_order(frame):
            steps += self.loop(item) if isinstance(item, Frame) else self.node(item)
        return steps

    def in_order(self, frame: Frame) -> list[Item]:
        """With each inner loop as one item."""
        needs: dict[Item, list[Item]] = {}

        def item(node: Node) -> Item:
            return node if self.plan.frames[node] is frame else self.plan.frames[node]

        for node in frame.nodes:
            if node.op != "Enter" and not self.is_head(node):
                needs[node] = [*map(item, senders(node, self.plan.fed))]
        for child in frame.children.values():
            enters = (node for node in child.nodes if node.op == "Enter")
            needs[child] = [
                item(source) for node in enters for source in senders(node, self.plan.fed)
            ]
        try:
            return [x for x in _reads_first(needs) if x in needs]
        except graphlib.CycleError as error:
            loop = next(x for x in error.args[1] if isinstance(x, Frame))
            raise refusal(loop.nodes[0], f"An input of {loop} depends on its results.") from None

    # Nodes

    def node(self, node: Node) -> list[Step]:
        if node.op == "Merge":
            return self.merge(node, node.inputs, (node, 0), (node, 1))
        inputs = [self.token(x) for x in self.plan.inputs(node)]
        received = inputs + self.controls(node)
        condition = (
            ALWAYS if node.op == "ControlTrigger" else actions.all_of(x.condition for x in received)
        )
        if len(condition or ()) > BRANCH_DEPTH:
            raise refusal(node, f"It is inside more than {BRANCH_DEPTH} conditionals.")
        waits, steps = _waits(received), []
        if node.op == "Switch":
            data, true = inputs[0], self.literal(inputs[1].variable)
            sides = (actions.all_of([condition, frozenset([x])]) for x in (true.negated(), true))
            outputs = [_Token(data.variable, side, waits) for side in sides]
        elif node.op in _RELAYS or node.op == "ControlTrigger":
            outputs = [_Token(x.variable, condition, waits) for x in inputs]
        else:
            if condition is not None:
                steps = [
                    Step(actions.Compute(node, [x.variable for x in inputs]), condition, waits)
                ]
            if node.op == "LogicalNot":
                self.opposites[node, 0] = inputs[0].variable
            waits = frozenset(steps)
            outputs = [_Token((node, k), condition, waits) for k in range(output_count(node))]
        self.tokens.update(((node, k), token) for k, token in enumerate(outputs))
        self.tokens[node, CONTROL] = _Token((node, CONTROL), condition, waits)
        return steps

    def merge(
        self, node: Node, inputs: Sequence[Output | None], value: Variable, position: Variable
    ) -> list[Step]:
        """Forward the first live one of the inputs that are not None, by forwarding it last."""
        steps: list[Step] = []
        controls = _waits(self.controls(node))
        for k, x in reversed(list(enumerate(inputs))):
            if x is not None and (token := self.token(x)).condition is not None:
                wanted = position if (node, 1) in self.used else None
                action = actions.Forward(value, token.variable, wanted, k)
                steps.append(Step(action, token.condition, controls.union(token.waits, steps)))
        condition = _shared(step.condition for step in steps)
        if condition is not None:
            cases = [step.condition - condition for step in steps]
            if not actions.are_exhaustive(cases):
                flag = node, f"whether there is {value[1]}"
                steps.append(Step(actions.AnyOf(flag, cases), condition, frozenset(steps)))
                condition |= {self.literal(flag)}
        self.send(node, _Token(value, condition, frozenset(steps)), position)
        return steps

    def send(self, merge: Node, value: _Token, position: Variable) -> None:
        self.tokens[merge, 0] = self.tokens[merge, CONTROL] = value
        self.tokens[merge, 1] = value._replace(variable=position)

    # Loops

    def loop(self, frame: Frame) -> list[Step]:
        """The loop as one step, between those that come before and after it."""
        heads = [node for node in frame.nodes if self.is_head(node)]
        enters = [node for node in frame.nodes if node.op == "Enter"]
        exits = [node for node in frame.nodes if node.op == "Exit"]
        self.check_edges(frame, heads)
        for node in enters:
            self.node(node)
        before = [step for head in heads for step in self.start(head)]
        entries = {head: self.tokens[head, 0].condition for head in heads}
        inside = self.frame(frame)

        back = (x for head in heads for x in self.plan.inputs(head) if is_back_edge(x.node, head))
        again = _shared(self.token(x).condition for x in back)
        leaving = [self.tokens[node, 0].condition for node in exits]
        shared = _shared([again, *leaving]) or ALWAYS
        runs = frozenset(x for x in shared if not self.is_inside(x.predicate[0], frame))
        for node, condition in zip(exits, leaving, strict=True):
            if condition is not None and not actions.excludes(condition, again):
                raise refusal(node, f"It may take a value out of {frame} while that goes on.")
        for head in heads if again is not None else ():
            inside += self.repeat(head, entries[head], again or ALWAYS)

        proceeds = None if again is None else again - runs
        test, body, after = _phases(
            [x for x in inside if not actions.excludes(runs, x.condition)], again
        )
        carried = [
            actions.Carried((head, k), (head, f"first {k}"), (head, f"next {k}"))
            for head in heads
            for k in (0, 1)
        ]
        kept = {
            *actions.reads(step.action for step in body + after),
            *actions.predicates([*(step.condition for step in body + after), *leaving]),
            *(self.tokens[node, 0].variable for node in exits),
        }
        action = actions.Loop(
            carried, actions.nest(test, runs), proceeds, actions.nest(body, again or ALWAYS), kept
        )
        loop = Step(action, runs, _waits(self.tokens[x, CONTROL] for x in enters).union(before))

        # A loop with one test ends only when that fails.
        certain = {x.negated() for x in proceeds} if proceeds and len(proceeds) == 1 else set()
        for step in after:
            step.condition, step.waits = (step.condition | runs) - certain, step.waits | {loop}
        for key in ((node, k) for node in exits for k in (0, CONTROL)):
            variable, condition, waits = self.tokens[key]
            self.tokens[key] = _Token(variable, condition and condition - certain, waits | {loop})
        return [*before, loop, *after]

    def check_edges(self, frame: Frame, heads: Sequence[Node]) -> None:
        """Values for one trip, which those of `NextIteration` and `Enter` are, go only to heads."""

        def is_for_one_trip(node: Node) -> bool:
            own = self.plan.frames[node] is frame
            first = node.op == "Enter" and heads and not node.attrs.get("is_constant", False)
            return own and (node.op == "NextIteration" or bool(first))

        inner = (x for child in frame.children.values() for x in child.nodes if x.op == "Enter")
        for node in [*(x for x in frame.nodes if x.op != "Enter"), *inner]:
            is_head = self.is_head(node)
            given = [x.node for x in self.plan.inputs(node)]
            for source in given if is_head else senders(node, self.plan.fed):
                if is_for_one_trip(source) != is_head:
                    trips = "every trip" if is_head else "only some trips"
                    cause = f"It gets a value from the {describe(source)} on {trips} of {frame}."
                    raise refusal(node, cause)

    def start(self, head: Node) -> list[Step]:
        if head.control_inputs:
            raise refusal(head, "It is the head of a loop, and has control inputs.")
        inputs = [x if x.node.op == "Enter" else None for x in self.plan.inputs(head)]
        steps = self.merge(head, inputs, (head, "first 0"), (head, "first 1"))
        self.send(head, _Token((head, 0), self.tokens[head, 0].condition, frozenset()), (head, 1))
        return steps

    def repeat(self, head: Node, entry: Condition, again: Conjunction) -> list[Step]:
        """A variable that enters a loop must be on all of its trips, and another on none."""
        inputs = [None if x.node.op == "Enter" else x for x in self.plan.inputs(head)]
        steps = self.merge(head, inputs, (head, "next 0"), (head, "next 1"))
        _, condition, waits = self.tokens[head, 0]
        if condition is not None and (entry is None or not entry <= condition):
            raise refusal(head, "It may be dead on the first trip of its loop, and live later.")
        expected = actions.all_of([entry, again])
        if expected is not None and (condition is None or not condition <= expected):
            error = functools.partial(refusal, head, "It has stopped, but its loop goes on.")
            steps.append(Step(actions.Require(condition, error), expected, waits))
        return steps

    def is_inside(self, node: Node, frame: Frame) -> bool:
        home = self.plan.frames.get(node)
        while home and home is not frame:
            home = home.parent
        return home is frame


def _phases(steps: Sequence[Step], again: Condition) -> tuple[list[Step], list[Step], list[Step]]:
    """The steps of a loop's test, those of its body, and those of its last trip alone."""
    test, body, after = phases = list[Step](), list[Step](), list[Step]()
    awaited_by_test, awaited_by_body = set[Step](), set[Step]()
    for step in reversed(steps):
        if step in awaited_by_test:
            phase = test
        elif again is not None and again <= step.condition:
            phase = body
        else:
            is_last = actions.excludes(step.condition, again) and step not in awaited_by_body
            phase = after if is_last else test
        phase.append(step)
        if phase is not after:
            (awaited_by_test if phase is test else awaited_by_body).update(step.waits)
    for phase in phases:
        phase.reverse()
    return phases
