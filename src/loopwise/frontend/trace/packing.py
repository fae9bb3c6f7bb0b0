"""The program's values as IR values and a template, for passing them to a function and back.

A template is hashable, and equal for values that a function cannot tell apart. It follows all that
a value leads to, so arguments that share an array or a closure's variable go on sharing it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from loopwise import ir, ops
from loopwise.frontend.trace import containers, state
from loopwise.frontend.trace.aliases import Link, Mutable
from loopwise.frontend.trace.model import Unshareable, model
from loopwise.frontend.trace.state import Slot
from loopwise.ir import Value

COMPARED_SIZE = 64
"""Constants of up to this size are compared by their elements, and larger ones by identity."""


@dataclass(frozen=True)
class Itself:
    fingerprint: Hashable
    value: object = field(compare=False)


@dataclass(frozen=True)
class Numbered:
    """One of the IR values, or one of the slots."""

    number: int
    is_slot: bool


class Made(NamedTuple):
    make: Callable[..., object]
    parts: tuple[Template, ...]
    number: int | None = None
    """Of the object, which is one however often it is met."""


Template: TypeAlias = Itself | Numbered | Made


@dataclass
class Parts:
    """What the numbers in some templates stand for."""

    values: list[Value] = field(default_factory=list)
    slots: list[Slot] = field(default_factory=list)
    objects: dict[int, object] = field(default_factory=dict)

    def unpack(self, template: Template) -> Any:
        if isinstance(template, Itself):
            return template.value
        if isinstance(template, Numbered):
            k = template.number
            return self.slots[k].subject if template.is_slot else self.values[k]
        made = template.make(*map(self.unpack, template.parts))
        return made if template.number is None else self.objects.setdefault(template.number, made)


class Packing:
    """Numbers the IR values, the slots and the other objects that it meets."""

    def __init__(self, budget: float, known: Parts) -> None:
        """Past `budget` objects, passing them is not worth it."""
        self.budget = budget
        self.values = {value: k for k, value in enumerate(known.values)}
        self.slots = {slot: k for k, slot in enumerate(known.slots)}
        self.objects = dict(known.objects)
        self.numbers = {id(x): k for k, x in known.objects.items()}

    def parts(self) -> Parts:
        return Parts([*self.values], [*self.slots], self.objects)

    def pack(self, x: object) -> Template:
        self.budget -= 1
        if self.budget < 0:
            raise Unshareable
        if isinstance(x, Value):
            return self._value(x)
        if slot := x if isinstance(x, Slot) else containers.container(x):
            if isinstance(slot, Mutable) and slot.frozen:
                return Itself(id(slot), x)
            if isinstance(slot, Mutable) and slot.marks.is_stored:
                raise Unshareable
            return Numbered(self.slots.setdefault(slot, len(self.slots)), is_slot=True)
        found = model(x)
        if reduction := found.reduce():
            number = self.numbers.setdefault(id(x), len(self.objects))
            self.objects[number] = x
            return Made(reduction.make, tuple(map(self.pack, reduction.parts)), number)
        return Itself(found.fingerprint(), x)

    def _value(self, x: Value) -> Template:
        if x.const is not None:
            small = x.const.size <= COMPARED_SIZE
            return Itself((x.type, x.const.tobytes()) if small else x, x)
        for size in x.shape:
            self.pack(size)
        return Numbered(self.values.setdefault(x, len(self.values)), is_slot=False)

    def contents(self) -> tuple[Template, ...]:
        """Of each slot, including those that the others lead to."""
        found: list[Template] = []
        while len(found) < len(self.slots):
            found += [self.pack(slot.value) for slot in [*self.slots][len(found) :]]
        for slot in self.slots:
            if isinstance(slot, Mutable):
                slot.note_read(slot.value)
        return tuple(found)

    def links(self, start: int = 0) -> tuple[Template, ...]:
        """From the slots numbered `start` and up, to earlier ones and to those from outside."""
        found = []
        for slot, k in [*self.slots.items()][start:]:
            for other, link in slot.live_links().items() if isinstance(slot, Mutable) else ():
                if other.frozen or self.slots.get(other, k) < k:
                    ends = (
                        self.pack(slot),
                        Itself(id(other), other) if other.frozen else self.pack(other),
                    )
                    found.append(Made(_link, (*ends, self.pack(link.flag), Itself(link[1:], link))))
        return tuple(found)


def _link(first: object, second: object, flag: Value, like: Link) -> None:
    """Link two slots, and the first to whatever else the second may be."""
    a, b = (x if isinstance(x, Mutable) else containers.container(x) for x in (first, second))
    assert a and b
    for other, link in {**b.live_links(), b: Link(ir.constant(True), True)}.items():
        if other is not a:
            new = link._replace(flag=ops.bitwise_and(flag, link.flag))
            old = a.live_links().get(other) or Link(ir.constant(False), True)
            whole, joins = (
                like.whole and new.whole and old.whole,
                like.joins | new.joins | old.joins,
            )
            either = ops.bitwise_or(old.flag, new.flag)
            is_strided = like.is_strided or new.is_strided or old.is_strided
            a.link(other, Link(either, whole, joins, is_strided=is_strided))


def blanks(slots: Sequence[Slot], *, marked: bool = True) -> tuple[state.Reduction, ...]:
    return tuple(slot.blank(marked) for slot in slots)
