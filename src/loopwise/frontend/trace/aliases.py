"""Mutable things, and the aliases among them that the data chooses."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Hashable
from typing import NamedTuple, NoReturn

from loopwise import ir
from loopwise.errors import UnsupportedError
from loopwise.frontend.limits import Obstacle
from loopwise.frontend.trace import state
from loopwise.frontend.trace.demands import General, Line, Wish
from loopwise.frontend.trace.state import Poison, Slot
from loopwise.ir import Value


class Link(NamedTuple):
    """Two mutable things are one and the same, when `flag` is true."""

    flag: Value
    whole: bool
    """False if they only overlap, or are not arrays."""
    joins: frozenset[Line] = frozenset()
    """Those that made one a copy of the other."""
    spoiled: Poison | None = None
    """What a write to one array leaves in the other, if it is not the data that links them."""
    is_strided: bool = False
    """Whether one is a copy of a view whose neighbouring elements are apart in memory."""


OVERLAP = Link(ir.constant(True), whole=False)


REBUILT = "An item of a table"
"""Names what stands for an item of a captured container, and has been made from its columns."""


@functools.lru_cache(maxsize=256)
def stale(joins: frozenset[Line], sites: frozenset[Hashable] = frozenset()) -> Poison:
    """`sites` made the objects, which would be exact if they were pooled."""
    return Poison(
        "may be the same object as another that has since been changed; which depends on the data.",
        "Index the one array with a computed position, or copy where the two part: b = a.copy()",
        joins,
        frozenset(Wish(General.POOLED, site) for site in sites),
    )


class Marks(NamedTuple):
    """What a copy made at a join takes over from the things that it may be."""

    sites: frozenset[Hashable] = frozenset()
    """The expressions that made them."""
    is_stored: bool = False
    """Whether a growing container has a copy of one, which a write would not reach."""

    def __or__(self, other: Marks) -> Marks:
        return Marks(self.sites | other.sites, self.is_stored or other.is_stored)


class Mutable(Slot):
    """The contents of an array or a container.

    A join gives each variable contents of its own, so reading never has to ask which path was
    taken. Links remember what else those contents may be, and writes follow them.
    """

    is_tallied = False
    """Whether it is a captured array to which the writes of examples can be carried back."""

    def __init__(self, value: object, frozen: str | None = None) -> None:
        super().__init__(value)
        self.frozen = frozen
        """If it is from outside the compiled function, how to name it in a refusal."""
        self.links: weakref.WeakKeyDictionary[Mutable, Link] = weakref.WeakKeyDictionary()
        self.reads: list[tuple[object, object]] = []
        """For each time that it was read, its contents and the part that was taken."""
        self.marks = Marks()

    def note_read(self, part: object) -> None:
        for slot in (self, *self.links) if self.links else (self,):
            slot.reads.append((slot.value, part))

    def link(self, other: Mutable, link: Link) -> None:
        self.links[other] = other.links[self] = link

    def live_links(self) -> dict[Mutable, Link]:
        if not self.links:
            return {}
        path = state.current().path
        return {
            other: link
            for other, link in self.links.items()
            if path.region.sees(link.flag.region) and path.fact(link.flag) != 0 and other.visible()
        }

    @property
    def is_rebuilt(self) -> bool:
        return any(x.frozen == REBUILT for x in (self, *self.live_links()))

    def visible(self) -> bool:
        return True

    def permit_write(self) -> dict[Mutable, Link]:
        links = self.live_links()
        for target in (self, *links):
            if target.frozen and not (target.is_tallied and state.current().examples):
                raise refusal_of_write(target.frozen)
            if target.marks.is_stored:
                target.refuse_as_stored("changed")
        return links

    def refuse_as_stored(self, what: str) -> NoReturn:
        """Unless its objects can be pooled, so that containers hold them and not their copies."""
        state.current().wish(General.POOLED, self.marks.sites)
        state.current().wish(General.TRACKED, [None])
        raise UnsupportedError(
            f"This is held by a container that grows, or passed to a recursion, and the compiled "
            f"function did not make it. So it cannot be {what}.",
            "Start from a copy of it: a = a.copy()",
        )


def refusal_of_write(name: str) -> UnsupportedError:
    return Obstacle(
        f"{name} comes from outside the compiled function, so it cannot be changed.",
        "Return the new values instead, or change a copy: a = a.copy(). To change the "
        'original, pass it as an argument and name that: inplace=("a",)',
    )
