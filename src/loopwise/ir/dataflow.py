"""The one fixed-point search that analyses share: what is reached from some values."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

from loopwise.ir.core import Function, Op, Region, Value
from loopwise.ir.structured import flows

Edges: TypeAlias = Iterable[tuple[Iterable[Value], Iterable[Value]]]
"""Pairs in which each of the first values leads to each of the second."""


def reached(seeds: Iterable[Value], successors: Mapping[Value, Iterable[Value]]) -> set[Value]:
    """The seeds, and all that they lead to."""
    found: set[Value] = set()
    pending = list(seeds)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += successors.get(value, ())
    return found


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
        return reached(seeds, self.successors)


def backwards(region: Region, edges_of: Callable[[Op], Edges]) -> Dataflow:
    """With every edge reversed."""
    return Dataflow(region, lambda op: ((ends, starts) for starts, ends in edges_of(op)))


def through_regions(op: Op) -> Edges:
    return ((flow.sources, flow.holders) for flow in flows(op))


def summary(function: Function, edges_of: Callable[[Op], Edges]) -> list[list[int]]:
    """For each parameter, the positions of the results that it reaches."""
    body, graph = function.body, Dataflow(function.body, edges_of)
    each = (graph.reached([param]) for param in body.params)
    return [[k for k, x in enumerate(body.results) if x in found] for found in each]


def through_call(op: Op, summary: Iterable[Iterable[int]]) -> Edges:
    pairs = zip(op.operands, summary, strict=True)
    return (([operand], [op.results[k] for k in positions]) for operand, positions in pairs)
