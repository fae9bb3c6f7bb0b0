"""Tuples, lists, dicts and instances: taking them apart, and tracking changes to them.

They are the real Python objects, with stand-ins among their items.
"""

from __future__ import annotations

from collections.abc import ItemsView, KeysView, Sequence, ValuesView
from typing import Any

from loopwise.frontend.objects.values import STALE, Array, Mutable, StandIn
from loopwise.frontend.trace import state
from loopwise.frontend.trace.state import Poison
from loopwise.nests import Contents, Layout, contents, nest_contents

DICT_VIEWS = (KeysView, ValuesView, ItemsView)


def is_concrete(x: Any) -> bool:
    """Whether `x` holds no stand-ins, so that real Python can work on it."""
    if isinstance(x, StandIn):
        return False
    if isinstance(x, DICT_VIEWS):
        return all(map(is_concrete, x))
    parts = contents(x) if isinstance(x, tuple | list | dict | slice) else None
    return parts is None or all(map(is_concrete, parts.items))


class Container(Mutable):
    """The slot for the contents of a list, dict or instance, which are kept in the real object."""

    def __init__(self, target: Any, frozen: str | None = None) -> None:
        self.target = target
        self.stale = False
        super().__init__(None, frozen)

    @property
    def value(self) -> Contents | Poison | None:
        return STALE if self.stale else contents(self.target)

    @value.setter
    def value(self, new: Contents | Poison | None) -> None:
        self.stale = isinstance(new, Poison)
        if isinstance(new, Contents):
            new.layout.fill(self.target, new.items)

    def about_to_change(self) -> None:
        for other in self.permit_write():
            other.set(STALE)
        self.touch()


def container(x: Any) -> Container | None:
    return state.current().containers.get(id(x))


def mutable(x: Any) -> Mutable | None:
    """The slot for the contents of an array or a container."""
    return x.cell if isinstance(x, Array) else container(x)


def track(x: Any, frozen: str | None = None) -> Any:
    """Note that the list, dict or instance `x` was made just now."""
    containers = state.current().containers
    if id(x) not in containers:
        containers[id(x)] = Container(x, frozen)
    return x


def build(layout: Layout, items: Sequence[Any]) -> Any:
    """A new container of the program's."""
    made = layout.build(items)
    return made if isinstance(made, tuple | slice) else track(made)


def copied(nest: Any) -> Any:
    """A nest with arrays and containers of its own."""
    if isinstance(nest := usable(nest), Array):
        return Array.of(nest.read(as_is=True))
    parts = nest_contents(nest)
    return nest if parts is None else build(parts.layout, [*map(copied, parts.items)])


def about_to_change(x: Any) -> None:
    (container(x) or Container(x, f"This {type(x).__name__}")).about_to_change()


def usable(x: Any, name: str = "This value") -> Any:
    """`x`, unless reading it must be refused."""
    if isinstance(x, Poison):
        raise x.refusal(name)
    if (slot := container(x)) and slot.stale:
        raise STALE.refusal(name)
    return x
