"""The one fixed-point search that analyses share: what is reached from some values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from loopwise.ir.core import Op, Region, Value

Edges: TypeAlias = Iterable[tuple[Iterable[Value], Iterable[Value]]]
"""Pairs in which each of the first values leads to each of the second."""


def reachable(region: Region, seeds: Iterable[Value], flow: Callable[[Op], Edges]) -> set[Value]:
    successors: dict[Value, list[Value]] = defaultdict(list)
    for op in region.walk():
        for sources, targets in flow(op):
            targets = list(targets)
            for source in sources:
                if source.region:
                    successors[source] += targets
    reached: set[Value] = set()
    pending = list(seeds)
    while pending:
        if (value := pending.pop()) not in reached:
            reached.add(value)
            pending += successors.get(value, ())
    return reached


def edges(op: Op) -> Iterator[tuple[list[Value], list[Value]]]:
    """For each result of an op with regions: all that flows into it, and all that holds it.

    Regions yield the op's results last. A loop's operands and parameters hold them too.
    """
    loops = len(op.regions) > 1 and op.regions[0].repeats
    for k, result in enumerate(op.results):
        sources = [region.results[k - len(op.results)] for region in op.regions]
        holders = [result, *(region.params[k] for region in op.regions if loops)]
        yield [*sources, op.operands[k]] if loops else sources, holders
