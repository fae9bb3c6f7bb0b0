"""Tuples, lists, dicts and instances: taking them apart, and tracking changes to them.

They are the real Python objects, with stand-ins among their items.
"""

from __future__ import annotations

import dataclasses
import operator
import types
from collections.abc import Callable, Hashable, ItemsView, Iterator, KeysView, Sequence, ValuesView
from typing import Any, NamedTuple

from loopwise.frontend.objects.values import STALE, Array, Mutable, StandIn
from loopwise.frontend.trace import state
from loopwise.frontend.trace.state import Poison

_HEAP_TYPE = 1 << 9
DICT_VIEWS = (KeysView, ValuesView, ItemsView)


class Layout(NamedTuple):
    """A container without its items: its class, and its length, keys or attribute names."""

    kind: type
    keys: Hashable

    def build(self, items: Sequence[Any]) -> Any:
        if issubclass(self.kind, tuple):
            return tuple.__new__(self.kind, items)
        if self.kind is slice:
            return slice(*items)
        built = self.kind.__new__(self.kind)
        self.fill(built, items)
        return built

    def fill(self, container: Any, items: Sequence[Any]) -> None:
        keys: Any = self.keys
        if isinstance(container, list):
            container[:] = items
        elif isinstance(container, dict):
            container.clear()
            container.update(zip(keys, items, strict=True))
        else:
            for name in _attributes(container).keys() - set(keys):
                object.__delattr__(container, name)
            for name, item in zip(keys, items, strict=True):
                object.__setattr__(container, name, item)


class Contents(NamedTuple):
    layout: Layout
    items: tuple[Any, ...]


def is_written_in_python(kind: type) -> bool:
    return bool(kind.__flags__ & _HEAP_TYPE) and "__module__" in vars(kind)


def is_plain_class(kind: type) -> bool:
    """Whether the class is written in Python, down to `object`."""
    bases = kind.__mro__[:-1]
    written = all(map(is_written_in_python, bases))
    return bool(bases) and written and not any("__new__" in vars(base) for base in bases)


def _attributes(instance: Any) -> dict[str, Any]:
    found = dict(getattr(instance, "__dict__", {}))
    for base in type(instance).__mro__:
        for name, member in vars(base).items():
            slot = isinstance(member, types.MemberDescriptorType) and name != "__dict__"
            if slot and hasattr(instance, name):
                found[name] = getattr(instance, name)
    return found


def contents(x: Any) -> Contents | None:
    """The items of a container, or the attributes of an instance of a plain class."""
    if isinstance(x, tuple | list):
        return Contents(Layout(type(x), len(x)), tuple(x))
    if isinstance(x, slice):
        return Contents(Layout(slice, 3), (x.start, x.stop, x.step))
    items = x if isinstance(x, dict) else _attributes(x) if is_instance(x) else None
    return None if items is None else Contents(Layout(type(x), tuple(items)), tuple(items.values()))


def is_instance(x: Any) -> bool:
    kind = type(x)
    ours = kind.__module__.startswith(
        (
            "loopwise.frontend",
            "loopwise.api",
            "loopwise.driver",
            "loopwise.interop",
            "loopwise.diagnostics",
            "loopwise.ir",
        )
    )
    return kind is types.SimpleNamespace or (not ours and is_plain_class(kind))


def nest_contents(x: Any) -> Contents | None:
    """As `contents`, for what arguments and results may be nested in."""
    is_nest = isinstance(x, tuple | list | dict | slice | types.SimpleNamespace)
    return contents(x) if is_nest or dataclasses.is_dataclass(type(x)) else None


def map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    if (parts := nest_contents(nest)) is None:
        return function(nest)
    return parts.layout.build([map_leaves(function, item) for item in parts.items])


def leaves(nest: Any) -> Iterator[Any]:
    if (parts := nest_contents(nest)) is None:
        yield nest
    else:
        for item in parts.items:
            yield from leaves(item)


def in_order_of(model: Any, nest: Any) -> Any:
    """`nest`, with the entries of its dicts in the order of the same ones in `model`."""
    if isinstance(model, dict) and isinstance(nest, dict):
        if model.keys() != nest.keys():
            return nest
        return {key: in_order_of(item, nest[key]) for key, item in model.items()}
    first, second = nest_contents(model), nest_contents(nest)
    if not first or not second or len(first.items) != len(second.items):
        return nest
    items = [*map(in_order_of, first.items, second.items)]
    return nest if all(map(operator.is_, items, second.items)) else second.layout.build(items)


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
