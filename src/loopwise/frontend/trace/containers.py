"""Tracking changes to lists, dicts, sets and instances.

They are the real Python objects, with stand-ins among their items.
"""

from collections.abc import Sequence
from typing import TypeVar

from loopwise import nests
from loopwise.frontend.trace import state
from loopwise.frontend.trace.aliases import Marks, Mutable, stale
from loopwise.frontend.trace.model import Constructor
from loopwise.frontend.trace.state import Poison, Reduction
from loopwise.nests import Contents, Layout

T = TypeVar("T")


class Container(Mutable):
    """The slot for an object's contents, which are kept in the object."""

    def __init__(self, target: object, frozen: str | None = None) -> None:
        self.target = target
        self.poison: Poison | None = None
        super().__init__(None, frozen)

    @property
    def subject(self) -> object:
        return self.target

    @property
    def value(self) -> Contents | Poison | None:
        return self.poison or nests.contents(self.target)

    @value.setter
    def value(self, new: Contents | Poison | None) -> None:
        self.poison = new if isinstance(new, Poison) else None
        if isinstance(new, Contents):
            new.layout.fill(self.target, new.items)

    def blank(self, marked: bool) -> Reduction:
        return Reduction(_empty, (type(self.target), self.marks if marked else Marks()))

    def about_to_change(self) -> None:
        for other, link in self.permit_write().items():
            other.set(stale(link.joins, self.marks.sites | other.marks.sites))
        self.touch()

    def write(self, value: Contents | Poison) -> None:
        self.about_to_change()
        self.value = value


def _empty(kind: type[object], marks: Marks) -> Container:
    made = container(track(kind.__new__(kind)))
    assert made
    made.marks = marks
    return made


def container(x: object) -> Container | None:
    found: Container | None = state.current().containers.get(id(x))
    return found


def track(x: T, frozen: str | None = None) -> T:
    """Note that the mutable object `x` was made just now."""
    containers = state.current().containers
    if id(x) not in containers:
        containers[id(x)] = Container(x, frozen)
    return x


def build(layout: Layout, items: Sequence[object]) -> object:
    """A new container of the program's."""
    made = layout.build(items)
    is_immutable = isinstance(made, tuple | slice) or isinstance(layout, Constructor)
    return made if is_immutable else track(made)


def about_to_change(x: object) -> None:
    (container(x) or Container(x, f"This {type(x).__name__}")).about_to_change()


def usable(x: T, name: str = "This value") -> T:
    """`x`, unless reading it must be refused."""
    if isinstance(x, Poison):
        raise x.refusal(name)
    if (slot := container(x)) and slot.poison:
        raise slot.poison.refusal(name)
    return x
