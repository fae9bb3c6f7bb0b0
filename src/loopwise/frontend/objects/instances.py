"""Classes written in Python, and their instances, by Python's own rules of lookup.

An operation calls the special method that the class defines. Where that comes from a built-in base,
such as `tuple`, the model of the base does the work. All that a lookup depends on is guarded,
including the classes that do not have the name.
"""

from __future__ import annotations

import collections
import enum
import functools
import itertools
import types
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np

from loopwise import nests
from loopwise.errors import UnsupportedError
from loopwise.frontend.guards.captures import Access
from loopwise.frontend.objects import (
    constants,
    foreign,
    generated,
    growing,
    labels,
    numbers,
    protocol,
    purity,
    table,
)
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.composites import Composite
from loopwise.frontend.objects.foreign import Opaque, Singleton
from loopwise.frontend.objects.protocol import Args, Keywords, Object, Real
from loopwise.frontend.objects.table import native
from loopwise.frontend.trace import containers, control, failures, recursion, scratch, state
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.demands import General
from loopwise.frontend.trace.forms import Choice
from loopwise.frontend.trace.model import Recipe, StandIn, models, recipe, type_of, wrapper_for
from loopwise.frontend.trace.state import UNBOUND, Reduction
from loopwise.ir import Dim, Value
from loopwise.library.intrinsics import Adapter, Imitation
from loopwise.library.python import growth
from loopwise.nests import Contents
from loopwise.provenance import Provenance, provenance

ABSENT = object()
SETTLE = "loopwise.settle"
"""The native that gives a new object the form that has been wished for it."""
EXCEPTION = "builtins.BaseException.__new__"
"""The native that makes an exception."""
_BUILT_IN = (types.WrapperDescriptorType, types.MethodDescriptorType, types.GetSetDescriptorType)

_CLASS_METHODS = (
    (dict, "fromkeys"),
    (itertools.chain, "from_iterable"),
    (float, "from_number"),
    (complex, "from_number"),
)
"""Those that compile. Each lookup makes a new object, so they are known by name."""


def lookup(kind: type, name: str, after: type | None = None) -> object:
    """What the first class in the resolution order that has `name` holds, or `ABSENT`."""
    captures, order = state.current().captures, kind.__mro__
    for k in range(order.index(after) + 1 if after else 0, len(order)):
        members, access = vars(order[k]), f".__mro__[{k}].__dict__"
        may_change = (
            nests.is_written_in_python(order[k]) and provenance(order[k]) is Provenance.USER
        )
        if name in members:
            if made := generated.method(order[k], name):
                access = f"{captures.variable(kind)}{access}[{name!r}]"
                captures.guard(f"{access} is {captures.constant(members[name])}")
                return made
            if may_change and not isinstance(members[name], _BUILT_IN):
                return captures.read(kind, f"{access}[{name!r}]", members[name], f"`{name}`")
            return constants.shared(members[name])
        if may_change:
            captures.guard(f"{name!r} not in {captures.variable(kind)}{access}")
    return ABSENT


@models(types.SimpleNamespace)
class Instance(Composite):
    @property
    def own_class(self) -> type:
        """Where its methods are. An `Imitation` has another for its `kind`."""
        return type(self.subject)

    @property
    def is_imitation(self) -> bool:
        return issubclass(self.own_class, Imitation)

    @functools.cached_property
    def base(self) -> Object:
        """The same object, seen as an instance of its nearest built-in class."""
        kind = next(x for x in self.own_class.__mro__ if not nests.is_written_in_python(x))
        if kind in (object, types.SimpleNamespace):
            return Plain(self.subject)
        found = wrapper_for(kind)(self.subject)
        assert isinstance(found, Object)
        return found

    def special(self, name: str) -> object:
        """The bound method, unless the class lacks it or has it from a built-in one."""
        found = lookup(self.own_class, name)
        is_inherited = isinstance(found, _BUILT_IN) and found.__name__ == name
        if found is ABSENT or found is None or is_inherited:
            return None
        return protocol.of(found).bind(self.subject)

    # Attributes

    def getattr(self, name: str) -> object:
        hook = self.special("__getattribute__")
        if (hook or self._is_computed(name)) and (other := self.special("__getattr__")):
            return protocol.call(growth.attribute_or, hook or self.find, other, name)
        found = protocol.call(hook, name) if hook else self.find(name)
        return self._or_else(found, name)

    @property
    def _is_record(self) -> bool:
        """Whether it is one of SciPy's results, whose attributes are its entries."""
        return provenance(self.own_class) is Provenance.TRUSTED and isinstance(self.subject, dict)

    def _is_computed(self, name: str) -> bool:
        """Whether the user's code gives the attribute, and so may raise `AttributeError`."""
        member = lookup(self.own_class, name)
        is_descriptor = isinstance(member, property) or nests.is_instance(member)
        return is_descriptor and hasattr(member, "__get__") and not self.is_imitation

    def _or_else(self, found: object, name: str) -> object:
        if _may_be(found, ABSENT):
            return control.fork(found, lambda x: self._or_else(x, name))
        if found is not ABSENT:
            return found
        if hook := self.special("__getattr__"):
            if not self._is_record:
                return protocol.call(hook, name)
            if name not in self.subject:
                failures.fail(AttributeError(name))
            return self.getitem(name)
        if isinstance(self.subject, Adapter) and not name.startswith("_"):
            self.refuse(f"The attribute `{name}`")
        return self.base.getattr(name) if self.is_imitation else self.miss(name)

    def find(self, name: str) -> object:
        """`object.__getattribute__`."""
        x, member = self.subject, lookup(self.own_class, name)
        if name == "__class__":
            return self.kind
        if name == "__dict__" and not self.contents():  # It cannot change, so a copy will do.
            scratch.note_read(x, None)
            return foreign.member(x, name, failures.attempt(getattr, x, name))

        def unless_unbound(own: object) -> object:
            if _may_be(own, UNBOUND):
                return control.fork(own, unless_unbound)
            if own is not UNBOUND:
                return own
            if isinstance(member, _BUILT_IN) and member is not vars(object).get(name):
                return self.base.getattr(name)
            is_absent = member is ABSENT or isinstance(member, types.MemberDescriptorType)
            return ABSENT if is_absent else protocol.of(member).bind(x)

        is_own = isinstance(member, types.MemberDescriptorType)
        is_own = is_own or not protocol.of(member).defines("__set__", "__delete__")
        return unless_unbound(self.own(name) if is_own else UNBOUND)

    def own(self, name: str) -> object:
        """What the instance itself holds, which may be `UNBOUND` on some paths or all."""
        if self.slot():
            return self._stored(name)
        return scratch.read(self.subject, name, lambda: self._stored(name))

    def _stored(self, name: str) -> object:
        x, captures = self.subject, state.current().captures
        if name in getattr(x, "__dict__", ()):
            return foreign.member(x, name, vars(x)[name], f".__dict__[{name!r}]")
        if isinstance(field := getattr(type(x), name, None), types.MemberDescriptorType):
            if Opaque(x).hasattr(name) if captures.is_outside(x) else hasattr(x, name):
                return foreign.member(x, name, field.__get__(x))
        elif captures.is_outside(x) and hasattr(x, "__dict__"):
            captures.guard(f"{name!r} not in {captures.variable(x)}.__dict__")
        return UNBOUND

    def keep(self, name: str, value: object) -> None:
        if isinstance(value, Array) and self._stored(name) is value:  # After `self.x += 1`.
            return None
        if not self.slot() and scratch.may_have(self.subject, name):
            return scratch.write(self.subject, name, value)
        if (slot := self.slot()) and slot.frozen and isinstance(self.base, Plain):
            state.current().wish(General.SCRATCH, [self.own_class])
        containers.about_to_change(self.subject)
        failures.attempt(object.__setattr__, self.subject, name, value)

    def hasattr(self, name: str) -> Test:
        member = lookup(self.own_class, name)
        if self.is_imitation and not name.startswith("_"):
            return self.defines(name)
        if self._is_computed(name):
            return protocol.truth(protocol.call(growth.has_attribute, self.subject, name))
        if member is not ABSENT and not isinstance(member, types.MemberDescriptorType):
            return True
        if not self.contents() and not scratch.is_written(self.subject):
            scratch.note_read(self.subject, name)
            return Opaque(self.subject).hasattr(name)
        if self._is_record:
            return self.contains(name)
        if self.special("__getattr__"):
            self.refuse("`hasattr`, with `__getattr__`,")
        return control.negation(protocol.identical(self.own(name), UNBOUND))

    def setattr(self, name: str, value: object) -> None:
        hook = self.special("__setattr__")
        if self._is_record:
            return self.setitem(name, value)
        protocol.call(hook or functools.partial(assign, self.subject), name, value)

    def bind(self, instance: object) -> object:
        getter = self.special("__get__")
        return protocol.call(getter, instance, type_of(instance)) if getter else self.subject

    # Operations

    def call(self, args: Args, kwargs: Keywords) -> object:
        method = self.special("__call__")
        return protocol.call(method, *args, **kwargs) if method else self.base.call(args, kwargs)

    def getitem(self, key: object) -> object:
        method = self.special("__getitem__")
        return protocol.call(method, key) if method else self.base.getitem(key)

    def setitem(self, key: object, value: object) -> None:
        method = self.special("__setitem__")
        protocol.call(method or self.base.setitem, key, value)

    def delitem(self, key: object) -> None:
        protocol.call(self.special("__delitem__") or self.base.delitem, key)

    def known_length(self) -> Dim | None:
        return None if self.special("__iter__") else self.base.known_length()

    def length(self) -> Dim:
        method = self.special("__len__")
        return protocol.as_dim(protocol.call(method)) if method else self.base.length()

    def iterate(self) -> object:
        if not (method := self.special("__iter__")):
            by_position = isinstance(self.base, Plain) and self.special("__getitem__")
            return (
                protocol.call(growth.indexed, self.subject) if by_position else self.base.iterate()
            )
        found = protocol.of(made := protocol.call(method))
        if isinstance(found, Instance) and found.special("__next__"):
            return protocol.call(growth.stepped, made)
        return found.iterate()

    def contains(self, item: object) -> Test:
        method = self.special("__contains__")
        return protocol.truth(protocol.call(method, item)) if method else self.base.contains(item)

    def truth(self) -> Test:
        method = self.special("__bool__") or self.special("__len__")
        return protocol.truth(protocol.call(method)) if method else self.base.truth()

    def unary(self, name: str) -> object:
        method = self.special(f"__{name}__")
        return protocol.call(method) if method else self.base.unary(name)

    def binary(self, name: str, other: object, reflected: bool) -> object:
        if method := self.special(protocol.special_name(name, reflected)):
            return protocol.call(method, other)
        if name == "ne" and self.special("__eq__") and isinstance(self.base, Plain):
            return _opposite(self.binary("eq", other, reflected))
        return self.base.binary(name, other, reflected)

    def in_place(self, name: str, other: object) -> object:
        method = self.special(f"__i{name}__")
        return protocol.call(method, other) if method else self.base.in_place(name, other)

    def as_index(self) -> Dim:
        method = self.special("__index__")
        return protocol.as_dim(protocol.call(method)) if method else self.base.as_index()

    def convert(self, kind: type) -> object:
        method = self.special(f"__{kind.__name__}__")
        return protocol.call(method) if method else self.base.convert(kind)

    def array_like(self) -> object:
        if self.kind is collections.deque:
            return growing.Ring(self).array_like()
        return self.base.array_like()

    def shallow_copy(self) -> object:
        if method := self.special("__copy__"):
            return protocol.call(method)
        return self.plain_copy()

    def plain_copy(self) -> object:
        if self.slot() or not (parts := nests.contents(self.subject)) or self.base.known_length():
            return super().shallow_copy()
        names: tuple[str, ...] = parts.layout.keys  # type: ignore[assignment]
        return containers.build(parts.layout, [*map(self.find, names)])

    # Tracing

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        if not isinstance(x := self.subject, Imitation):
            if bounded and not self.slot() and scratch.may_have(x, "__dict__"):
                scratch.note_watched()
            make = super().recipe(sent, bounded=bounded)
            return lambda got: _without_unbound(make(got))
        parts = recipe(protocol.call(self.getattr("_parts")), sent, bounded=bounded)
        return lambda got: x._real(*parts(got))

    @property
    def is_concrete(self) -> bool:
        if isinstance(self.base, Plain):
            return generated.is_frozen(self.kind) and super().is_concrete
        return self.base.is_concrete

    def capture(self, access: Access) -> object:
        x = self.subject
        foreign.require_readable(x, access.name)
        is_copied = nests.nest_contents(x) and (access.private or not _has_scratch(x))
        if is_copied or (access.lent and nests.is_instance(x)):
            return super().capture(access)
        if not isinstance(self.base, Plain):
            access.by_identity(x)  # The built-in part cannot be guarded in any other way.
        return access.by_reference(x)

    def capture_items(self, access: Access, parts: Contents) -> Sequence[object]:
        if not isinstance(self.base, Plain) and isinstance(self.base, Composite):
            return self.base.capture_items(access, parts)
        names: tuple[str, ...] = parts.layout.keys  # type: ignore[assignment]
        if hasattr(self.subject, "__dict__"):
            access.guard(f"len({{x}}.__dict__) == {len(vars(self.subject))}")
        accesses = (f".__getattribute__({name!r})" for name in names)
        return [*map(access.part, accesses, parts.items)]


def _has_scratch(x: object) -> bool:
    return state.current().grants(General.SCRATCH, type(x))


def _without_unbound(x: object) -> object:
    parts = nests.contents(x) if nests.is_instance(x) else None
    for name, item in zip(parts.layout.keys, parts.items, strict=True) if parts else ():  # type: ignore[call-overload]
        if item is UNBOUND:
            object.__delattr__(x, name)
    return x


def _may_be(x: object, marker: object) -> TypeGuard[Choice]:
    return isinstance(x, Choice) and any(option is marker for _, option in x.possible())


class Plain(Real):
    """The part of an instance that is only an `object`."""

    def binary(self, name: str, other: object, reflected: bool) -> object:
        pair = self.subject, other
        if name in ("eq", "ne") and all(isinstance(x, types.SimpleNamespace) for x in pair):
            return protocol.binary(name, *map(vars, pair))
        return NotImplemented

    def in_place(self, name: str, other: object) -> object:
        return NotImplemented


@control.forks
def _opposite(answer: object) -> object:
    if answer is NotImplemented:
        return answer
    return numbers.boolean(control.negation(protocol.truth(answer)))


class NamedTuple(Instance):
    def find(self, name: str) -> object:
        if provenance(self.kind) is Provenance.TRUSTED and name in self.subject._fields:
            return self.base.getitem(self.subject._fields.index(name))
        if name not in ("_asdict", "_replace"):  # These only move items about.
            return super().find(name)
        method = getattr(self.subject, name)
        return lambda **items: constants.adopt(failures.attempt(method, **items))


class EnumMember(Instance):
    is_concrete = True

    def find(self, name: str) -> object:
        if name not in ("name", "value", "_name_", "_value_"):
            return super().find(name)
        value = getattr(self.subject, name)
        return value if isinstance(value, Hashable) else super().find("_value_")

    def special(self, name: str) -> object:
        """Those that the `enum` module defines are constant, and real Python can run them."""
        found: Any = next((vars(x)[name] for x in self.kind.__mro__ if name in vars(x)), None)
        if getattr(found, "__module__", None) == enum.__name__ and name != "__getattr__":
            return functools.partial(Singleton(self.subject).run, found, self.subject)
        return super().special(name)

    def reduce(self) -> None:
        return None

    def shallow_copy(self) -> object:
        return self.subject

    def capture(self, access: Access) -> object:
        return access.by_reference(access.by_identity(self.subject))


@models(type)
class Class(Instance):
    """An instance of its metaclass."""

    is_concrete = True

    @functools.cached_property
    def base(self) -> Object:
        return Singleton(self.subject)

    def getattr(self, name: str) -> object:
        kind = self.subject
        value = failures.attempt(getattr, kind, name)
        if nests.is_written_in_python(kind) and provenance(kind) is Provenance.USER:
            captures = state.current().captures
            access = f"({captures.variable(kind)}, {name!r})"
            return captures.bring("getattr", access, value, f"`{name}`", varies=False)
        if kind is collections.OrderedDict and name == "fromkeys":
            return lambda *args: protocol.call(kind, protocol.call(growth.paired, *args))
        if (kind, name) in _CLASS_METHODS:
            return functools.partial(table.call, f"{kind.__module__}.{kind.__name__}.{name}")
        if purity.is_pure_method(kind, name) and getattr(value, "__self__", None) is kind:
            return functools.partial(Singleton(kind).run, value)
        return constants.shared(value)

    def hasattr(self, name: str) -> Test:
        return Opaque(self.subject).hasattr(name)

    def call(self, args: Args, kwargs: Keywords) -> object:
        kind = self.subject
        if isinstance(kind, enum.EnumType):
            if len(args) == 1 and not kwargs:
                return labels.member(kind, args[0])
            return foreign.call_on_constants(kind, args, kwargs)
        if method := self.special("__call__"):
            return protocol.call(method, *args, **kwargs)
        return foreign.call_known(kind, args, kwargs, lambda: construct(kind, *args, **kwargs))

    def reduce(self) -> Reduction | None:
        return None

    def capture(self, access: Access) -> object:
        return access.by_identity(self.subject)


@dataclass
class Super(StandIn, Object):
    after: type
    instance: object

    kind = super

    def getattr(self, name: str) -> object:
        x = self.instance
        if isinstance(x, type) and issubclass(x, self.after):  # In a class method.
            return constants.shared(failures.attempt(getattr, super(self.after, x), name))
        found = lookup(_class_of(x), name, self.after)
        return self.miss(name) if found is ABSENT else protocol.of(found).bind(x)


def _class_of(x: object) -> type:
    return found.own_class if isinstance(found := protocol.of(x), Instance) else type(x)


@native("builtins.type.__call__")
def construct(kind: Any, /, *args: object, **kwargs: object) -> object:
    if issubclass(kind, BaseException):
        return table.call(EXCEPTION, kind, *args, **kwargs)
    if issubclass(kind, np.number | np.bool_):
        return table.call("numpy.generic", kind, *args, **kwargs)
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return generated.named_tuple(kind, *args, **kwargs)
    if hasattr(kind, "__del__") and nests.is_written_in_python(kind):
        raise UnsupportedError(
            f"`{kind.__name__}.__del__` cannot be compiled.", "Use `with`, or call a method."
        )
    if kind is types.SimpleNamespace:
        return containers.track(failures.attempt(kind, *args, **kwargs))
    if provenance(kind) is Provenance.COMPILER:
        return kind(*args, **kwargs)
    if provenance(kind) is Provenance.TRUSTED or not nests.is_plain_class(kind):
        foreign.no_compiled_form(kind)
    if state.current().grants(General.RECURSIVE, kind):  # Each call makes its own instance.
        given = (args, tuple(kwargs.items()))
        return recursion.call(kind, kind.__name__, lambda x: _made_anew(kind, *x), given)
    return _initialized(kind, args, kwargs.items())


def _made_anew(kind: Any, args: Any, named: Any) -> object:
    """No expression is left to stand for where the instance comes from, so its class does."""
    since = state.now()
    return table.NATIVES[SETTLE](_initialized(kind, args, named), kind, since)


def _initialized(kind: type, args: Any, named: Any) -> object:
    instance, kwargs = containers.track(failures.attempt(object.__new__, kind)), dict(named)
    if method := Instance(instance).special("__init__"):
        protocol.call(method, *args, **kwargs)
    elif args or kwargs:
        failures.fail(TypeError(f"{kind.__name__}() takes no arguments"))
    return instance


@native("builtins.object.__setattr__")
def assign(x: object, name: str, value: object, /) -> None:
    instance = protocol.of(x)
    if not isinstance(instance, Instance) or not nests.has_attributes(instance.own_class):
        instance.refuse(f"Assigning the attribute `{name}`")
    member = lookup(instance.own_class, name)
    if isinstance(member, property) and member.fset:
        protocol.call(protocol.attribute(member, "fset"), x, value)
    elif isinstance(found := protocol.of(member), Instance) and (
        setter := found.special("__set__")
    ):
        protocol.call(setter, x, value)
    else:
        instance.keep(name, value)


@native("builtins.object.__getattribute__")
def _find(x: object, name: str, /) -> object:
    instance = protocol.of(x)
    found = instance.find(name) if isinstance(instance, Instance) else instance.getattr(name)
    return instance.miss(name) if found is ABSENT else found


native("builtins.object.__init__")(lambda instance: None)
