"""The structured form of a graph: steps on variables, nested in branches and loops.

A step runs under a condition: that each of some predicates has a given value.
"""

from __future__ import annotations

import collections
import graphlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from loopwise.errors import UnsupportedError
from loopwise.graph.nodes import Node
from loopwise.graph.plan import describe

ADVICE = 'The graph can still be run with engine="dataflow".'

Variable: TypeAlias = tuple[Node, int | str]
"""A place for a value: an output of a node, or something else that is kept for the node."""


class Literal(NamedTuple):
    rank: int
    """The predicate's own number. One that is computed under another has a greater one."""
    holds: bool
    predicate: Variable

    def negated(self) -> Literal:
        return self._replace(holds=not self.holds)


Conjunction: TypeAlias = frozenset[Literal]
Condition: TypeAlias = Conjunction | None
"""None for a token that is always dead."""

ALWAYS: Conjunction = frozenset()


def all_of(conditions: Iterable[Condition]) -> Condition:
    result = ALWAYS
    for condition in conditions:
        if condition is None or (not condition <= result and excludes(result, condition)):
            return None
        result = condition if result <= condition else result | condition
    return result


def excludes(a: Conjunction, b: Condition) -> bool:
    """Whether the two never hold together."""
    return b is None or any(literal.negated() in b for literal in a)


def are_exhaustive(cases: Sequence[Conjunction]) -> bool:
    """Whether the cases are the leaves of a tree of decisions, of which one must be reached.

    Other ways to cover everything are not looked for, so False only means that it is not known.
    """
    if not cases or ALWAYS in cases:
        return bool(cases)
    first = min(literal for case in cases for literal in case)
    return all(
        are_exhaustive([case - {side} for case in cases if side in case])
        for side in (first, first.negated())
    )


class Compute(NamedTuple):
    """Set the variables that are the node's outputs."""

    node: Node
    inputs: list[Variable]


class Forward(NamedTuple):
    """Pass on one input of a `Merge`, and if that is wanted, its position."""

    target: Variable
    source: Variable
    position_target: Variable | None
    position: int


class AnyOf(NamedTuple):
    target: Variable
    cases: list[Conjunction]


class Require(NamedTuple):
    condition: Condition
    error: Callable[[], BaseException]


class Branch(NamedTuple):
    predicate: Variable
    then: list[Action]
    otherwise: list[Action]


class Carried(NamedTuple):
    variable: Variable
    first: Variable
    following: Variable


class Loop(NamedTuple):
    """Of the variables that are carried or that `test` sets, those `kept` outlast the test."""

    carried: list[Carried]
    test: list[Action]
    proceeds: Condition
    body: list[Action]
    kept: set[Variable]


Action: TypeAlias = Compute | Forward | AnyOf | Require | Branch | Loop


@dataclass(eq=False)
class Step:
    """An action that is still to be given its place."""

    action: Action
    condition: Conjunction
    waits: frozenset[Step]


def nest(steps: Sequence[Step], known: Conjunction) -> list[Action]:
    """Put each step after those that it waits for, in branches that test its condition.

    A branch takes all the steps that it can. So a conditional usually becomes one branch, but it is
    cut into several if it has to wait for something outside it.
    """
    positions = {step: k for k, step in enumerate(steps)}
    tests = {step: min(step.condition - known, default=None) for step in steps}
    groups = {step: test and test._replace(holds=True) for step, test in tests.items()}
    ends = {group: positions[step] for step, group in groups.items()}
    order = graphlib.TopologicalSorter(
        {step: [x for x in step.waits if x in positions] for step in steps}
    )
    order.prepare()
    ready = collections.defaultdict[Literal | None, list[Step]](list)

    def release() -> None:
        for step in order.get_ready():
            ready[groups[step]].append(step)

    actions: list[Action] = []
    release()
    while ready:
        group, taken = None if None in ready else min(ready, key=ends.__getitem__), list[Step]()
        while group in ready:
            taken += (batch := ready.pop(group))
            order.done(*batch)
            release()
        taken.sort(key=positions.__getitem__)
        if group is None:
            actions += (step.action for step in taken)
            continue
        then, otherwise = (
            nest([step for step in taken if tests[step] == side], known | {side})
            for side in (group, group.negated())
        )
        actions.append(Branch(group.predicate, then, otherwise))
    return actions


def predicates(conditions: Iterable[Condition]) -> Iterator[Variable]:
    return (literal.predicate for condition in conditions for literal in condition or ())


def reads(actions: Iterable[Action]) -> Iterator[Variable]:
    for action in actions:
        match action:
            case Compute():
                yield from action.inputs
            case Forward():
                yield action.source
            case AnyOf():
                yield from predicates(action.cases)
            case Require():
                yield from predicates([action.condition])
            case Branch():
                yield from (action.predicate, *reads(action.then + action.otherwise))
            case Loop():
                yield from (*action.kept, *reads(action.test), *predicates([action.proceeds]))
                yield from (x.first for x in action.carried)


def refusal(node: Node, cause: str) -> UnsupportedError:
    return UnsupportedError(f"The {describe(node)} cannot be compiled. {cause}", ADVICE)
