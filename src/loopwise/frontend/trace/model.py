"""What tracing must know of any value of the program: how it crosses a join, a call or a message.

A value is either a real Python object or a `StandIn` for one that exists only at run time. A
stand-in is its own model; a real object is wrapped in the model for its class.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias, TypeVar

from loopwise import nests, ops
from loopwise.errors import InternalError, UnsupportedError
from loopwise.frontend.trace import state
from loopwise.frontend.trace.aliases import Mutable
from loopwise.frontend.trace.state import DEAD, Poison, Reduction
from loopwise.ir import Region, Type, Value
from loopwise.library.intrinsics import Imitation
from loopwise.nests import Contents, Layout

Place: TypeAlias = tuple[Hashable, ...]
"""A slot, and the way from it to one of the things nested in its value."""
Copies: TypeAlias = dict[Place, object]
"""The mutable things whose contents cross a join, and not their identity."""
Recipe: TypeAlias = Callable[[Iterator[Any]], Any]
"""Makes a real object from run-time values."""

MADE_IN_A_LOOP = Poison(
    "is a function, an iterator or a string that one trip of a loop makes and another uses.",
    "Make it before the loop, or in the trip that uses it. Or keep an iterator's items in a list.",
)


class Form:
    """Describes the values that a slot has on several paths.

    It can *flatten* any of them to IR values of fixed types, and *build* one from such values.
    """

    def types(self) -> list[Type]:
        return []

    def flatten(self, x: Any, place: Place, copied: Copies) -> list[Value]:
        return []

    def build(self, parts: Iterator[Value], place: Place, copies: Copies) -> object:
        raise NotImplementedError

    def inner(self) -> Iterable[Form]:
        return ()

    def walk(self) -> Iterator[Form]:
        """This form, and those inside it at any depth."""
        yield self
        for form in self.inner():
            yield from form.walk()

    def carried_lengths(self) -> int:
        """How many of its first parts are the lengths of an array."""
        return 0

    def breadth(self) -> int:
        """The most options of any choice, or levels of nesting: what grows if a value does."""
        return 0

    def is_choice(self) -> bool:
        """Whether each use of such a value has to ask what it is."""
        return False

    def adapted(self, entry: object) -> Form | None:
        """What this form of a loop's slot says of a later pass, in which it starts as `entry`."""
        return None

    def flatten_or_skip(self, x: object, place: Place, copied: Copies) -> list[Value]:
        if x is DEAD:
            return [ops.undefined(type) for type in self.types()]
        return self.flatten(x, place, copied)


@dataclass(frozen=True)
class Parting:
    """Where some paths parted."""

    since: int
    """Things born then or later belong to one of the paths."""
    region: Region
    repeats: bool
    keeps_identity: bool
    promotes: bool = False
    is_ragged: bool = False
    """Whether arrays of unlike shapes join into one, whose lengths are carried with it."""

    @staticmethod
    def of_all_paths() -> Parting:
        """At the start of the program."""
        return Parting(0, state.current().captures.root, repeats=True, keeps_identity=False)

    def sees(self, parts: Iterable[object]) -> bool:
        return all(self.region.sees(part.region) for part in parts if isinstance(part, Value))

    def variety(self, x: object) -> Hashable:
        found = model(x)
        slot = found.slot() if self.keeps_identity else None
        if slot and slot.birth < self.since:
            return found.identity()
        if self.is_ragged:
            return found.ragged_variety()
        return found.promoted_variety() if self.promotes else found.variety()


@dataclass(frozen=True)
class Attributes:
    """The variety of the instances of a class, whichever attributes they have."""

    kind: type


class Unshareable(Exception):
    """A value cannot be passed to a function of the IR, or back. The call is interpreted."""


class Model:
    """The defaults suit a thing that is only ever itself."""

    can_be_stored = True
    """Whether a row of a table can hold its contents."""

    @property
    def subject(self) -> Any:
        """The value as the program has it."""
        raise NotImplementedError

    @property
    def kind(self) -> type:
        """Its class in the plain function."""
        return type_of(self.subject)

    def fingerprint(self) -> Hashable:
        """Equal only for values that can take each other's place."""
        return id(self.subject)

    def slot(self) -> Mutable | None:
        """Where its contents are, if they can change."""
        return None

    def contents(self) -> Contents | None:
        """Its items, if it is joined item by item."""
        return None

    def variety(self) -> Hashable:
        """Values of one variety join into one value, and others into a `Choice`."""
        parts = self.contents()
        if parts and nests.has_attributes(parts.layout.kind):
            return Attributes(parts.layout.kind)
        return parts.layout if parts else self.fingerprint()

    def promoted_variety(self) -> Hashable:
        return self.variety()

    def ragged_variety(self) -> Hashable:
        return self.variety()

    def identity(self) -> Hashable:
        """Its variety, at a join that must not copy it."""
        return id(self.slot())

    def is_strided(self) -> bool:
        """Whether it is a view whose neighbouring elements may be apart in memory."""
        return False

    def absorb(self, options: Sequence[tuple[Value, object]]) -> object | None:
        """One thing of its own kind for a whole choice that it is in, if there can be one."""
        return None

    def predates(self, parting: Parting) -> bool | Poison:
        """Whether it is made only of what the paths share. Poison if it cannot leave its path."""
        return True

    def covers(self, earlier: Model) -> bool:
        """Whether all that tracing did for `earlier`, it will do for this too."""
        is_made = isinstance(self, StandIn) or self.contents()
        return self.kind is earlier.kind if is_made else self.fingerprint() == earlier.fingerprint()

    def form(self, alike: Sequence[Any], parting: Parting) -> Form:
        """For differing values of this variety, if they have no `contents`."""
        raise InternalError(f"a {self.kind.__name__} has no form")

    def storable(self) -> object:
        """What a row of a table holds in its place."""
        parts = self.contents()
        items = [model(x).storable() for x in parts.items] if parts else []
        is_as_it_is = not parts or all(map(operator.is_, items, parts.items))
        return self.subject if is_as_it_is or not parts else self.rebuilt(parts.layout, items)

    def rebuilt(self, layout: Layout, items: Sequence[object]) -> object:
        return layout.build(items)

    def reduce(self) -> Reduction | None:
        """Its parts, for passing it to or from a function of the IR. None if it goes as it is."""
        raise Unshareable

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        """How Python makes the real thing from what this appends to `sent`.

        With `bounded`, those must be of static size.
        """
        return functools.partial(_as_it_is, self.subject)


def _as_it_is(subject: object, got: Iterator[Any]) -> object:
    return subject


class StandIn(Model):
    """Takes the place of an object of class `kind`."""

    birth: int

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        made = super().__new__(cls)
        made.birth = state.now()
        return made

    @property
    def subject(self) -> Self:
        return self

    @property
    def kind(self) -> type:
        return type(self)

    def predates(self, parting: Parting) -> bool | Poison:
        is_of_one_trip = parting.repeats and self.birth > parting.since and not self.contents()
        return MADE_IN_A_LOOP if is_of_one_trip else True

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        leaving = "printed or raised by" if bounded else "returned from"
        location = None if bounded else state.current().returned_at
        cause = f"A {self.kind.__name__} cannot be {leaving} compiled code."
        raise UnsupportedError(cause, location=location)


class Constructor(Layout):
    """The layout of a stand-in that never changes, and is made by `kind(keys, *items)`."""

    def build(self, items: Sequence[Any]) -> Any:
        return self.kind(self.keys, *items)


class Wrapper(Model):
    """The model of a real object."""

    subject: Any = None

    def __init__(self, subject: object) -> None:
        self.subject = subject


AnyWrapper = TypeVar("AnyWrapper", bound=type[Wrapper])

_BY_CLASS: dict[type, type[Wrapper]] = {}
FAMILIES: list[tuple[Callable[[type], bool], type[Wrapper]]] = []
"""For classes that have no model of their own. The first that applies is taken."""


def models(*kinds: type) -> Callable[[AnyWrapper], AnyWrapper]:
    """Declare the model of exactly these classes."""

    def register(wrapper: AnyWrapper) -> AnyWrapper:
        _BY_CLASS.update(dict.fromkeys(kinds, wrapper))
        return wrapper

    return register


@functools.lru_cache(maxsize=1024)
def wrapper_for(kind: type) -> type[Wrapper]:
    return _BY_CLASS.get(kind) or next(wrapper for applies, wrapper in FAMILIES if applies(kind))


def model(x: object) -> Model:
    kind: type = type(x)
    return x if isinstance(x, StandIn) else wrapper_for(kind)(x)


def slot_of(x: object) -> Mutable:
    """For a value that is known to have one."""
    slot = model(x).slot()
    assert slot
    return slot


def type_of(x: object) -> type:
    """The class that `x` has in the plain function."""
    if isinstance(x, StandIn):
        return x.kind
    return x.original if isinstance(x, Imitation) else type(x)


def is_same(a: object, b: object) -> bool:
    return a is b or (type(a) is type(b) and model(a).fingerprint() == model(b).fingerprint())


def recipe(x: object, sent: list[Value], *, bounded: bool = True) -> Recipe:
    return model(x).recipe(sent, bounded=bounded)
