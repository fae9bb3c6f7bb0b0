"""Where in a run the trace is: for what it learns there, and for the lines that errors show."""

from __future__ import annotations

import bisect
import collections
from collections.abc import Hashable
from typing import Any

import numpy as np

from loopwise import ir, ops
from loopwise.errors import Location
from loopwise.ir import Value


class Context:
    """A call, a loop or an unrolled trip, with all those around it.

    A loop's body is traced again with wider types until they are stable. Each pass comes to the
    same contexts, so what an inner loop learned on the last one still holds.
    """

    def __init__(self) -> None:
        self.statement: Hashable = None
        """The one that is running."""
        self.visits = collections.Counter[Hashable]()
        self.notes: dict[str, Any] = {}
        self._children: dict[Hashable, Context] = collections.defaultdict(Context)

    def next(self, what: Hashable) -> Context:
        """For the next time in this pass that the running statement comes to `what`."""
        key = self.statement, what
        self.visits[key] += 1
        return self._children[key, self.visits[key]]

    def part(self, what: Hashable) -> Context:
        """The same one however often it is asked for."""
        return self._children[what]


class CallPaths:
    """Numbers for the chains of calls that start in one IR function (Ball and Larus 1996).

    A function is shared by its calls, but an error must show the one that failed. So each call adds
    an offset to its caller's number, and a failed check sends the sum.
    """

    DTYPE = np.dtype(np.uint64)

    def __init__(self, number: Value) -> None:
        self.number = number
        self.count = 1
        self.calls: list[tuple[int, Location | None, CallPaths]] = []

    def add(self, location: Location | None, callee: CallPaths) -> Value:
        """The number for a new call."""
        offset, self.count = self.count, self.count + callee.count
        self.calls.append((offset, location, callee))
        return ops.add(self.number, ir.constant(offset % 2**64, self.DTYPE))

    def chain(self, number: int, outer: Location | None = None) -> Location | None:
        if not number or not self.calls:
            return outer
        position = bisect.bisect_right(self.calls, number, key=lambda call: call[0])
        offset, location, callee = self.calls[position - 1]
        return callee.chain(number - offset, Location.under(location, outer))
