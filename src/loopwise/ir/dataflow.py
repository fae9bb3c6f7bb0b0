"""The one fixed-point search that analyses share: what is reached from some values."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeAlias

from loopwise.ir.core import Function, Op, Region, Value
from loopwise.ir.structured import flows

Edges: TypeAlias = Iterable[tuple[Iterable[Value], Iterable[Value]]]
"""Pairs in which each of the first values leads to each of the second."""


class Dataflow:
    def __init__(self, region: Region, edges_of: Callable[[Op], Edges]) -> None:
        self.successors: dict[Value, list[Value]] = defaultdict(list)
        for op in region.walk():
            for sources, targets in edges_of(op):
                targets = list(targets)
                for source in sources:
                    if source.region:
                        self.successors[source] += targets

    def reached(self, seeds: Iterable[Value]) -> set[Value]:
        found: set[Value] = set()
        pending = list(seeds)
        while pending:
            if (value := pending.pop()) not in found:
                found.add(value)
                pending += self.successors.get(value, ())
        return found


def through_regions(op: Op) -> Edges:
    return ((flow.sources, flow.holders) for flow in flows(op))


def summary(function: Function, edges_of: Callable[[Op], Edges]) -> list[list[int]]:
    """For each parameter, the positions of the results that it reaches."""
    body, graph = function.body, Dataflow(function.body, edges_of)
    reached = (graph.reached([param]) for param in body.params)
    return [[k for k, x in enumerate(body.results) if x in found] for found in reached]


def through_call(op: Op, summary: Iterable[Iterable[int]]) -> Edges:
    pairs = zip(op.operands, summary, strict=True)
    return (([operand], [op.results[k] for k in positions]) for operand, positions in pairs)
