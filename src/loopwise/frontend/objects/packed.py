"""A long list of arrays from outside, as one `Ragged` that each call makes afresh."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.frontend.guards.captures import Access, Origin
from loopwise.frontend.objects import growing, numbers, protocol
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.trace import state
from loopwise.frontend.trace.aliases import REBUILT
from loopwise.frontend.trace.demands import General
from loopwise.frontend.trace.model import Constructor
from loopwise.ir import Dim
from loopwise.library.ragged import Ragged
from loopwise.nests import Contents

MANY = 1000
"""A longer list is never taken as so many separate inputs."""
BRANCHES = 64
"""A longer one is never indexed by a branch for each item."""


def _pack(items: Sequence[Any]) -> Any:
    """None unless they are arrays of numbers, with one dtype and as many axes."""
    if set(map(type, items)) != {np.ndarray} or len({(x.dtype, x.ndim) for x in items}) > 1:
        return None
    if items[0].dtype.kind not in "biufc" or not items[0].ndim:
        return None
    return np.array(items) if len({x.shape for x in items}) == 1 else Ragged.from_rows(items)


def capture(items: Sequence[Any], access: Access) -> object | None:
    is_wanted = state.current().grants(General.PACKED, access.path)
    is_wanted |= len(items) > MANY and not access.private
    if not is_wanted or access.lent or (rows := _pack(items)) is None:
        return None
    access.by_type(items)
    captures = access.captures
    captures.packed.append(Origin(access.variable, items, access.name))
    call = f"({access.variable})"
    return Packed(
        type(items), captures.bring(captures.constant(_pack), call, rows, access.name, varies=True)
    )


def wish(items: Sequence[object]) -> None:
    """For a list that is about to be indexed at run time."""
    trace = state.current()
    if not all(isinstance(x, Array) and x.cell.value in trace.captures.inputs for x in items):
        return
    for holder in (x for x in trace.captures.holders if x.origin.seen_as is items):
        real = holder.origin.real
        if holder.lent or not isinstance(real, list | tuple):
            continue
        if _pack(real) is not None:
            trace.wish(General.PACKED, [holder.path])
        elif len(real) > BRANCHES and (k := _odd_one(real)):
            raise UnsupportedError(
                f"{holder.name} is indexed at run time, but its item {k} differs from the first in "
                "its dtype or its number of axes.",
                "Make them alike, as in [np.asarray(x, float) for x in items].",
            )


def _odd_one(items: Sequence[Any]) -> int:
    kinds = [(x.dtype, x.ndim) for x in items]
    return next((k for k, kind in enumerate(kinds) if kind != kinds[0]), 0)


class Packed(growing.Rebuilt):
    def __init__(self, kind: type, rows: Any) -> None:
        self.kind, self.rows = kind, rows

    def contents(self) -> Contents:
        return Contents(Constructor(Packed, self.kind), (self.rows,))

    def known_length(self) -> Dim:
        return protocol.of(self.rows).length()

    def at(self, position: Dim) -> object:
        if isinstance(self.rows, Array):
            row: Any = self.rows.row(position)
        else:
            row = protocol.call(self.rows._example, numbers.length(position))
        return Array.of(row.read(as_is=True), REBUILT)

    def version(self) -> Hashable:
        return id(self.rows)
