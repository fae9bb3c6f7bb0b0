"""What all real containers share: they are joined, passed, sent and captured item by item."""

import functools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from loopwise import nests
from loopwise.frontend.guards.captures import Access, Origin
from loopwise.frontend.objects import mixed, numbers, protocol
from loopwise.frontend.objects.arrays import Array, computed_from
from loopwise.frontend.objects.protocol import Real
from loopwise.frontend.trace import containers, control, state
from loopwise.frontend.trace.aliases import Mutable
from loopwise.frontend.trace.forms import Choice
from loopwise.frontend.trace.model import Parting, Recipe, models, recipe, slot_of
from loopwise.frontend.trace.state import Poison, Reduction
from loopwise.ir import Value
from loopwise.nests import Contents, Layout


def build(layout: nests.Layout, makers: Sequence[Recipe], got: Iterator[Any]) -> object:
    return layout.build([make(got) for make in makers])


class Composite(Real):
    """One that can change does so only if it is tracked, as those that the program makes are."""

    def slot(self) -> Mutable | None:
        return containers.container(self.subject)

    def contents(self) -> Contents | None:
        is_own = isinstance(self.subject, tuple | slice) or self.slot()
        return nests.contents(self.subject) if is_own else None

    def predates(self, parting: Parting) -> bool | Poison:
        slot = containers.container(self.subject)
        return (slot.poison or slot.birth < parting.since) if slot else True

    def storable(self) -> object:
        slot = self.slot()
        return self.subject if slot and slot.birth < 0 else super().storable()

    def rebuilt(self, layout: Layout, items: Sequence[object]) -> object:
        return containers.build(layout, items)

    def reduce(self) -> Reduction | None:
        parts = self.contents()
        return Reduction(_rebuilt, (*parts.layout, *parts.items)) if parts else super().reduce()

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        if not (parts := self.contents() or nests.nest_contents(self.subject)):
            state.current().captures.guard_identity(self.subject)  # It is sent as itself.
            return super().recipe(sent, bounded=bounded)
        layout, makers = parts.layout, [recipe(x, sent, bounded=bounded) for x in parts.items]
        return functools.partial(build, layout, makers)

    @property
    def is_concrete(self) -> bool:
        parts = nests.contents(self.subject)
        return parts is not None and all(map(protocol.is_concrete, parts.items))

    def shallow_copy(self) -> object:
        parts = nests.contents(self.subject)
        return containers.build(*parts) if parts else super().shallow_copy()

    def capture(self, access: Access) -> object:
        """A copy, which has the captured items."""
        parts = nests.contents(self.subject)
        assert parts

        def copy() -> object:
            made = parts.layout.build(self.capture_items(access, parts))
            if not isinstance(made, tuple | slice):
                containers.track(made, None if access.private else access.name)
                slot_of(made).birth = -1
            return made

        if isinstance(self.subject, tuple | slice):
            access.by_type(self.subject)
            access.note_holder(Origin(access.variable, self.subject, made := copy()))
            return made
        return access.by_reference(self.subject, copy)

    def capture_items(self, access: Access, parts: Contents) -> Sequence[object]:
        raise NotImplementedError


def _rebuilt(kind: type, keys: Hashable, factory: Any, *items: object) -> object:
    return Layout(kind, keys, factory).build(items)


@models(slice)
class Slice(Composite):
    PARTS = "start", "stop", "step"

    def getattr(self, name: str) -> object:
        return getattr(self.subject, name) if name in self.PARTS else super().getattr(name)

    def capture_items(self, access: Access, parts: Contents) -> Sequence[object]:
        return [access.part(f".{name}", x) for name, x in zip(self.PARTS, parts.items, strict=True)]


def copied(nest: object) -> Any:
    """A nest with arrays and containers of its own."""
    if parts := nests.nest_contents(containers.usable(nest)):
        return containers.build(parts.layout, [*map(copied, parts.items)])
    return computed_from(nest.read(as_is=True), [nest]) if isinstance(nest, Array) else nest


def merged(x: object) -> object:
    """For reading only: if `x` is a choice among like arrays or containers, one copy instead."""
    return control.fork(x, copied) if isinstance(x, Choice) else x


def by_value(x: object) -> object:
    """As `merged`, but dicts are alike whatever their order."""
    if not isinstance(x, Choice):
        return x
    return control.fork(x, lambda y: copied(nests.in_order_of(x.options[0][1], y)))


def in_one_dtype(x: object) -> object:
    """As `by_value`, but numbers or arrays of unlike dtypes are promoted, as `np.stack` does."""
    options = x.possible() if isinstance(x, Choice) else [(None, x)]
    numeric = [z for _, y in options if numbers.is_numeric(y) for _, z in numbers.options_of(y)]
    if len(numeric) < 2:
        return by_value(x)
    dtype, is_weak = (
        np.result_type(*map(numbers.dtype_of, numeric)),
        all(map(numbers.is_weak, numeric)),
    )

    def promoted(y: object) -> object:
        if not numbers.is_numeric(y):
            return y
        value = mixed.widened(y, dtype)
        return Array.of(value) if value.shape else numbers.number(value, is_weak)

    return by_value(control.forks(promoted)(x))
