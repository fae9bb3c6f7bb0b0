"""Carrying writes back to the caller, for the outermost call's arguments that are in `inplace`.

Compiled code never writes to its inputs. It returns the new contents, and Python stores them once
the call has succeeded. So this works on every back end, and a call that fails changes nothing.

Each outside array is a value of its own in the program, though two may be the same memory. Guards
therefore keep one that is written apart from all others.
"""

import dataclasses
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeAlias

from loopwise import nests
from loopwise.errors import Location, UnsupportedError
from loopwise.frontend.guards.captures import Access, Holder
from loopwise.frontend.objects import composites
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.protocol import Real
from loopwise.frontend.staging import writes
from loopwise.frontend.trace import containers, failures, state
from loopwise.frontend.trace.aliases import Mutable, refusal_of_write
from loopwise.frontend.trace.model import model, models, recipe
from loopwise.frontend.trace.state import Poison
from loopwise.interop import arrays
from loopwise.ir import Value
from loopwise.library.held import Held

Commit: TypeAlias = Callable[[Sequence[Any], tuple[Any, ...], dict[str, Any]], Any]
"""From the function's results and the call's arguments: changes those, and gives its result."""
Maker: TypeAlias = Callable[[Iterator[Any], dict[Any, Any]], Any]
"""A `Recipe` that is also given the caller's objects, by number, and those made so far."""


class Loan:
    """An argument whose changes are to reach the caller."""

    def __init__(self, target: object) -> None:
        self.target = target


@models(Loan)
class _Loan(Real):
    def capture(self, access: Access) -> object:
        return dataclasses.replace(access, lent=True).part(".target", self.subject.target)


def _slot(holder: Holder) -> Mutable | None:
    return model(holder.origin.seen_as).slot()


class Loans:
    def __init__(self) -> None:
        """Before the call, once its arguments have been captured."""
        self.trace = state.current()
        self.captures = self.trace.captures
        self.lent = {slot: x for x in self.captures.holders if x.lent and (slot := _slot(x))}
        self.before = {slot: slot.value for slot in self.lent}

    def written(self) -> list[Mutable]:
        return [slot for slot, before in self.before.items() if writes.is_changed(slot, before)]

    def tallies(self) -> dict[Value, Value]:
        """The new contents of each captured array that examples have written, by its parameter."""
        found, captures = {}, self.captures
        for holder in captures.holders:
            slot = _slot(holder)
            if not (slot and slot.frozen and slot.is_tallied and slot.value not in captures.inputs):
                continue
            site, x = self.trace.path.sites.get(slot), holder.origin.variable
            param = next(k for k, v in captures.inputs.items() if v.path == holder.path)
            if not holder.origin.real.flags.writeable:  # type: ignore[attr-defined]
                failures.fail(ValueError("assignment destination is read-only"))
            if param in captures.replaced or captures.symbols or isinstance(slot.value, Poison):
                raise refusal_of_write(holder.name)
            captures.guard(f"{x}.flags.writeable and {x} is {captures.inputs[param].expression}")
            captures.changed[slot], found[param] = site, slot.value
        return found

    def require_apart(self) -> None:
        sites = self.captures.changed | {x: self.trace.path.sites.get(x) for x in self.written()}
        for holder in self.captures.holders if sites else ():
            if (slot := _slot(holder)) in sites:
                self._require_alone(holder, sites[slot])

    def _require_alone(self, holder: Holder, site: Location | None) -> None:
        captures, (x, real, seen_as) = self.captures, holder.origin
        is_array = isinstance(seen_as, Array)
        if isinstance(seen_as, Array) and (holder.lent or seen_as.cell.frozen):
            if arrays.overlaps_itself(real):
                raise _shared(holder, "has elements that share memory", site)
            test = captures.constant(arrays.overlaps_itself)
            captures.guard(f"{x}.flags.c_contiguous or not {test}({x})")
        for y, items, name in captures.packed if is_array else ():
            if _overlaps_any(real, items):
                raise _shared(holder, f"shares memory with an item of {name}", site)
            captures.guard(f"not {captures.constant(_overlaps_any)}({x}, {y})")
        overlap = captures.constant(arrays.overlap)
        for other in captures.holders:
            y, other_real, other_seen_as = other.origin
            both_arrays = is_array and isinstance(other_seen_as, Array)
            if other is holder or not (both_arrays or type(real) is type(other_real)):
                continue
            if real is other_real or (both_arrays and arrays.overlap(real, other_real)):
                name = other.name[:1].lower() + other.name[1:]
                raise _shared(holder, f"shares memory with {name}", site)
            captures.guard(f"{x} is not {y}")
            if both_arrays:
                captures.guard(f"{x}.base is {y}.base is None or not {overlap}({x}, {y})")

    def commit(
        self, result: object, returned: Callable[[Any], Any], sent: list[Value]
    ) -> Commit | None:
        """`returned` is applied to the leaves of the result. None if nothing is lent."""
        if not self.lent:
            return None
        writer = _Writer(self, sent)
        make = writer.maker(result, returned, stored=False)
        stores = [writer.store(slot) for slot in self.written()]
        find = self.captures.finder(x.path for x in writer.targets.values())

        def commit(outputs: Sequence[Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            got, objects = iter(outputs), dict(enumerate(find(args, kwargs)))
            result = make(got, objects)
            for store in stores:
                store(got, objects)
            return result

        return commit


class _Writer:
    """Makes what the caller is left with. What is one object in the program is one there too."""

    def __init__(self, loans: Loans, sent: list[Value]) -> None:
        self.lent, self.sent = loans.lent, sent
        self.outside = {slot: x for x in loans.captures.holders if (slot := _slot(x))}
        self.changed = loans.captures.changed
        self.targets: dict[Mutable, Holder] = {}
        """The caller's objects that are needed."""
        self.made: set[Hashable] = set()
        self.stored: dict[Mutable, Hashable] = {}
        """For each array that is left in an argument, which view of its memory it is."""

    def target(self, slot: Mutable) -> int:
        self.targets[slot] = self.outside[slot]
        return [*self.targets].index(slot)

    def store(self, slot: Mutable) -> Maker:
        k, x = self.target(slot), self.lent[slot].origin.seen_as
        if isinstance(x, Array):
            self.sent.append(x.read(as_is=True))
            return lambda got, objects: arrays.assign(objects[k], next(got))
        parts = nests.contents(containers.usable(x, self.lent[slot].name))
        assert parts
        layout, makers = parts.layout, [self.maker(y, lambda z: z, True) for y in parts.items]
        return lambda got, objects: layout.fill(objects[k], [make(got, objects) for make in makers])

    def maker(self, x: object, leaf: Callable[[Any], Any], stored: bool) -> Maker:
        if not (slot := model(x).slot()):
            return self.fresh(x, leaf, stored)
        key, is_view = model(x).fingerprint(), isinstance(x, Array) and bool(x.steps)
        if not is_view and self.is_given(slot, stored):
            k = self.target(slot)
            return lambda got, objects: objects[k]
        if stored and (slot in self.outside or self.stored.setdefault(slot, key) != key):
            raise UnsupportedError(
                "An argument in `inplace` is left with a view of another array, or with something "
                "captured, and they would no longer share their memory.",
                "Store a copy: a.copy()",
                state.current().returned_at,
            )
        if key in self.made:
            return lambda got, objects: objects[key]
        make = self.fresh(x, leaf, stored)
        self.made.add(key)
        return lambda got, objects: objects.setdefault(key, make(got, objects))

    def is_given(self, slot: Mutable, stored: bool) -> bool:
        """Whether the caller's own object is to stand for it."""
        is_argument = slot in self.outside and self.outside[slot].path.startswith(
            ("args", "kwargs")
        )
        return slot in self.lent or (stored and is_argument and slot not in self.changed)

    def fresh(self, x: object, leaf: Callable[[Any], Any], stored: bool) -> Maker:
        x = containers.usable(composites.merged(x), "The result")
        if (parts := model(x).contents()) and not isinstance(x, Held):
            layout, makers = parts.layout, [self.maker(y, leaf, stored) for y in parts.items]
            return lambda got, objects: layout.build([make(got, objects) for make in makers])
        make = recipe(nests.map_leaves(leaf, x), self.sent, bounded=False)
        return lambda got, objects: make(got)


def _shared(holder: Holder, problem: str, site: Location | None) -> UnsupportedError:
    return UnsupportedError(
        f"{holder.name} is written, and {problem}.", "Pass a copy: a.copy()", site
    )


def _overlaps_any(x: Any, items: Any) -> bool:
    return any(arrays.overlap(x, y) for y in items)
