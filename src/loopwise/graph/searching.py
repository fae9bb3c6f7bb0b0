"""Following edges, in whatever form a graph is held."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def reached(starts: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> dict[T, None]:
    """`starts` and all that steps to a neighbour lead to, as a set whose order is repeatable."""
    pending, found = [*starts], dict[T, None]()
    while pending:
        if (x := pending.pop()) not in found:
            found[x] = None
            pending += neighbours(x)
    return found
