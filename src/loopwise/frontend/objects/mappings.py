"""Dicts, their views, and sets, whose keys are constants; a key to look up need not be.

One whose keys depend on the data is made again as the library's imitation of it.
"""

import collections
import functools
import importlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np

from loopwise import ir, nests, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.guards.captures import Access
from loopwise.frontend.objects import (
    arrays,
    constants,
    growing,
    iterators,
    lookups,
    numbers,
    protocol,
    sequences,
)
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.composites import Composite
from loopwise.frontend.objects.foreign import Immutable
from loopwise.frontend.objects.iterators import Cursor
from loopwise.frontend.objects.protocol import Real
from loopwise.frontend.trace import containers, control, failures, state
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.demands import General
from loopwise.frontend.trace.model import StandIn, models
from loopwise.ir import Dim
from loopwise.nests import Contents

T = TypeVar("T")


def is_key(x: object) -> bool:
    """Whether a real dict can look `x` up."""
    if type(x) is tuple:
        return all(map(is_key, x))
    by_identity = not isinstance(x, StandIn) and type(x).__eq__ is object.__eq__
    return by_identity or protocol.is_concrete(x)


def as_key(x: object) -> object:
    if not is_key(key := _specialized(x)):
        protocol.of(key).refuse("Use as a key")
    return key


def _specialized(keys: object) -> object:
    """A call's integers may fix keys. Its arrays and floats would make each call compile."""
    trace = state.current()
    held = (x for x in nests.leaves(keys) if isinstance(x, numbers.Scalar | arrays.Array))
    sources = (y for x in held for y in trace.captures.sources(numbers.as_value(x)) or ())
    if trace.is_eager and any(x.shape or x.dtype.kind not in "biu" for x in sources):
        raise UnsupportedError("A key of a dict depends on the data.")
    return protocol.specialize(keys, "A key of a dict")


def as_dict(source: object) -> dict[object, object]:
    """`dict(source)`."""
    if isinstance(source, dict):
        return containers.track({**source})
    if protocol.of(source).defines("keys"):
        keys = iterators.as_list(protocol.call(protocol.attribute(source, "keys")))
        return containers.track({as_key(key): protocol.item(source, key) for key in keys})
    pairs = (iterators.unpack(pair, 2, None) for pair in iterators.as_list(source))
    return containers.track({as_key(key): value for key, value in pairs})


def as_set(source: object) -> set[object]:
    keys = [*map(as_key, iterators.as_list(source))]
    whole: Any = source if type(source) in (set, frozenset, dict) else keys
    made = containers.track(set[object](whole))
    is_added_in_turn = not isinstance(source, set | frozenset | dict) or len(keys) < 3
    if is_added_in_turn:
        state.current().memo(_Histories)[id(made)] = keys
    return made


class _Histories(dict[int, list[object]]):
    """For the sets that were made by adding items one by one, which decides their order, those."""


def imitation(kind: type) -> type:
    """The library's class for containers of this kind that depend on the data."""
    return importlib.import_module("loopwise.library.collections.imitations").IMITATIONS[kind]  # type: ignore[no-any-return]


def fixed_or_imitated(
    kind: type, fixed: Callable[[], object], /, *args: object, **kwargs: object
) -> object:
    """`fixed()`, if its keys are constants; and otherwise `kind(*args, **kwargs)`."""
    return growing.fixed_or(fixed, lambda: protocol.call(imitation(kind), *args, **kwargs))


def _constant(convert: Callable[[object], T], x: object, container: object) -> T:
    """What a change needs in order to leave the keys of `container` known. Otherwise it grows."""
    try:
        return convert(x)
    except UnsupportedError:
        _wish_to_grow(container)
        raise


def _wish_to_grow(x: object) -> None:
    if slot := containers.container(x):
        state.current().wish(General.GROWS, slot.marks.sites)


@models(dict, collections.OrderedDict, collections.defaultdict)
class Dict(Composite):
    def known_length(self) -> Dim:
        return len(self.subject)

    def iterate(self) -> object:
        return Cursor(sequences.items_of(self.subject))

    def find(
        self, key: object, found: Callable[[object], object], missing: Callable[[], object]
    ) -> object:
        """`found` of the dict's own key that equals `key`, or else `missing()`."""

        def among(keys: Sequence[object]) -> object:
            if not keys:
                return missing()
            same = protocol.equal(key, keys[0])
            return control.branch(same, lambda: found(keys[0]), lambda: among(keys[1:]))

        if not is_key(key):
            if self.is_table and found == self.value:
                return self.looked_up(key, missing)
            if len(self.subject) > iterators.UNROLLED_LIST and state.current().is_eager:
                _wish_to_grow(self.subject)
            return among([*self.subject])
        return found(key) if failures.attempt(dict.__contains__, self.subject, key) else missing()

    @property
    def is_table(self) -> bool:
        x = self.subject
        return len(x) > sequences.CHOSEN_ITEMS and lookups.remembered(
            x, "is steady", lambda: lookups.is_steady(x) and all(map(lookups.is_steady, x))
        )

    def position_of(self, key: object) -> Dim:
        """-1 if it is absent."""
        if len(self.subject) > lookups.FEW:
            return lookups.position_of(key, self.subject, lambda: [*self.subject])
        position = ops.as_value(-1)
        for k, other in enumerate(self.subject):
            position = ops.select(control.as_flag(protocol.equal(key, other)), k, position)
        return position

    def looked_up(self, key: object, missing: Callable[[], object]) -> object:
        position = self.position_of(key)
        values = lookups.remembered(self.subject, "values", lambda: (*self.subject.values(),))
        is_found = ops.less_equal(0, ops.as_value(position))
        return control.branch(is_found, lambda: sequences.pick(values, position), missing)

    def value(self, key: object) -> object:
        return constants.shared(dict.__getitem__(self.subject, key))

    def getitem(self, key: object) -> object:
        def missing() -> object:
            if getattr(self.kind, "__missing__", None) is collections.defaultdict.__missing__:
                _fills_in_a_key()
            if self.defines("__missing__"):
                return protocol.call(protocol.attribute(self.subject, "__missing__"), key)
            failures.fail(protocol.call(KeyError, key))

        found = self.find(key, self.value, missing)
        if not is_key(key) and not self.defines("__missing__"):
            ir.current().remember(self._having(key), ())
        return found

    def _having(self, key: object) -> Hashable:
        """Names the fact that it has a key which is known only at run time."""
        return *self.subject, *(protocol.of(x).fingerprint() for x in nests.leaves(key))

    def imitated(self) -> object:
        x = self.subject
        if isinstance(x, collections.defaultdict):  # Nothing guards what its factory reads.
            raise UnsupportedError(
                "This copy of a defaultdict from outside the compiled function cannot gain keys.",
                "Name the factory when you copy it, as in defaultdict(int, original).",
            )
        return protocol.call(imitation(type(x)), tuple(x.items()))

    def key(self, x: object) -> object:
        return _constant(as_key, x, self.subject)

    def pairs(self, source: object) -> dict[object, object]:
        return _constant(as_dict, source, self.subject)

    def contains(self, item: object) -> Test:
        if self.is_table and not is_key(item):
            return control.decided(ops.less_equal(0, ops.as_value(self.position_of(item))))
        return protocol.truth(self.find(item, lambda _: True, lambda: False))

    def setitem(self, key: object, value: object) -> None:
        def store(key: object) -> None:
            if not (isinstance(value, Array) and self.subject.get(key) is value):  # After `+=`.
                self.change("__setitem__", key, value)

        if is_key(key):
            store(key)
        else:
            if ir.current().recall(self._having(key)) is None:
                _wish_to_grow(self.subject)
            self.find(key, store, _gains_a_key)

    def delitem(self, key: object) -> None:
        self.change("__delitem__", self.key(key))

    def change(self, method: str, /, *args: object) -> object:
        """Run a method of the real dict, which only moves its items about."""
        containers.about_to_change(self.subject)
        owner = (
            collections.OrderedDict if isinstance(self.subject, collections.OrderedDict) else dict
        )
        return failures.attempt(getattr(owner, method), self.subject, *args)

    def getattr(self, name: str) -> object:
        methods: dict[str, object] = {
            "clear": functools.partial(self.change, name),
            "copy": self.shallow_copy,
            "get": lambda key, default=None: self.find(key, self.value, lambda: default),
            "pop": lambda key, *default: self.change(name, self.key(key), *default),
            "popitem": functools.partial(self.change, name),
            "setdefault": lambda key, default=None: self.change(name, self.key(key), default),
            "update": lambda source=(), /, **more: self.change(name, self.pairs(source) | more),
        }
        if name in ("items", "keys", "values"):
            return lambda: getattr(dict, name)(self.subject)
        return methods.get(name) or super().getattr(name)

    def binary(self, name: str, other: object, reflected: bool) -> object:
        x = self.subject
        if not isinstance(other, dict) or name not in ("or", "eq", "ne"):
            return NotImplemented
        if name == "or":
            return containers.track({**other, **x} if reflected else {**x, **other})
        if dict.fromkeys(x) != dict.fromkeys(other):
            return name == "ne"
        if isinstance(x, collections.OrderedDict) and isinstance(other, collections.OrderedDict):
            return protocol.binary(name, [*x.items()], [*other.items()])
        return protocol.binary(name, [*x.values()], [other[key] for key in x])

    def in_place(self, name: str, other: object) -> object:
        if name != "or":
            return NotImplemented
        self.change("update", self.pairs(other))
        return self.subject

    def capture_items(self, access: Access, parts: Contents) -> Sequence[object]:
        if isinstance(self.subject, collections.defaultdict):
            access.guard("{x}.default_factory is {}", parts.layout.factory)
        if sequences.is_taken_whole(self.subject, access):
            return parts.items
        _guard_keys(access, tuple(self.subject))
        accesses = map(access.captures.item_access, self.subject)
        return [*map(access.part, accesses, parts.items)]


def _gains_a_key() -> NoReturn:
    cause = "This dict cannot gain a key that depends on the data."
    rewrite = "If it comes from outside the compiled function, return the values and fill it there."
    failures.fail(UnsupportedError(cause, rewrite))


def _fills_in_a_key() -> NoReturn:
    cause = "Looking up this key would add it to a defaultdict from outside the compiled function."
    rewrite = (
        "Read it with .get(key, default), or fill a new one, as in defaultdict(int, original)."
    )
    failures.fail(UnsupportedError(cause, rewrite))


@models(type({}.keys()), type({}.values()), type({}.items()))
class View(Real):
    """It shows its dict as that is now."""

    def known_length(self) -> Dim:
        return len(self.subject)

    def iterate(self) -> object:
        return Cursor(sequences.items_of(self.subject))

    @property
    def is_concrete(self) -> bool:
        return all(map(protocol.is_concrete, self.subject))

    def binary(self, name: str, other: object, reflected: bool) -> object:
        return (Immutable if self.is_concrete else Real)(self.subject).binary(
            name, other, reflected
        )


def _guard_keys(access: Access, keys: tuple[object, ...]) -> None:
    """`1`, `1.0` and `True` are equal, as are both zeros, but a program can tell them apart."""
    access.guard("tuple({x}) == {}" if keys else "not len({x})", keys)
    if spelt := _numbers_in(keys):
        access.guard("{}({x}) == {}", _numbers_in, spelt)


def _numbers_in(keys: Iterable[object]) -> tuple[str, ...]:
    return tuple(
        repr(x)
        for x in nests.leaves(tuple(keys))
        if isinstance(x, (int, float, complex, np.generic))
    )


@models(set)
class Set(Composite, Immutable):
    """Its items are constants, so real Python does the work."""

    is_concrete = True

    def getattr(self, name: str) -> object:
        method = Immutable.getattr(self, name)
        return method if hasattr(frozenset, name) else functools.partial(self.change, method)

    def change(self, method: object, /, *args: object) -> object:
        containers.about_to_change(self.subject)
        if not protocol.is_concrete(_constant(_specialized, args, self.subject)):
            _wish_to_grow(self.subject)
        return protocol.call(method, *args)

    def contains(self, item: object) -> Test:
        x = self.subject
        if len(x) <= lookups.FEW or protocol.is_concrete(item) or not lookups.is_steady(x):
            return super().contains(item)
        return control.decided(
            ops.less_equal(0, ops.as_value(lookups.position_of(item, x, lambda: [*x])))
        )

    def imitated(self) -> object:
        history, kind = state.current().memo(_Histories).get(id(self.subject)), imitation(set)
        if history is not None:
            return protocol.call(kind, containers.track(history))
        return protocol.call(protocol.attribute(kind, "of_unknown_order"), tuple(self.subject))

    def in_place(self, name: str, other: object) -> object:
        if numbers.is_numeric(other) or not self.defines(f"__i{name}__"):
            return NotImplemented
        _constant(_specialized, other, self.subject)
        containers.about_to_change(self.subject)
        return self.run(protocol.real_operator(f"i{name}"), self.subject, other)

    def capture(self, access: Access) -> object:
        access.by_type(self.subject)
        _guard_keys(access, tuple(self.subject))
        return containers.track(self.subject, access.name)  # A copy may have another order.
