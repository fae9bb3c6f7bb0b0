"""When a token is live: if each of some predicates has a given value."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from loopwise.graph.nodes import Node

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
