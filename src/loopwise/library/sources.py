"""Mapped arguments whose examples are more than the rows of one array."""

from dataclasses import dataclass
from typing import Any


class Source:
    """A subclass is a dataclass of arrays, so compiled code sees them afresh at each call.

    `vmap` maps it as one, by interpreting these two methods, and gives each example a copy.
    """

    def __len__(self) -> int:
        raise NotImplementedError

    def _example(self, index: int) -> Any:
        """For an index that is in range."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Columns:
    """What `lw.examples` maps: a nest like one of its items, with all the examples at each leaf."""

    nest: Any
    count: Any
    """An array with a row for each example, since the nest may have no leaves."""

    def __len__(self) -> int:
        return len(self.count)


@dataclass(frozen=True, eq=False)
class Picked(Source):
    """Some of the examples of another."""

    indices: Any
    source: Source

    def __len__(self) -> int:
        return len(self.indices)

    def _example(self, index: int) -> Any:
        return self.source._example(int(self.indices[index]))
