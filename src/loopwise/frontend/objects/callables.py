"""Callables that wrap others, and the descriptors that Python builds in."""

import collections
import functools
import types

import numpy as np

from loopwise.frontend.guards.captures import Access
from loopwise.frontend.objects import (
    foreign,
    generators,
    mappings,
    memos,
    protocol,
    special_errors,
    table,
)
from loopwise.frontend.objects.adapted import Adapted
from loopwise.frontend.objects.foreign import Opaque
from loopwise.frontend.objects.instances import Instance
from loopwise.frontend.objects.protocol import Args, Keywords
from loopwise.frontend.trace import containers, failures, state
from loopwise.frontend.trace.model import models, type_of, wrapper_for
from loopwise.frontend.trace.state import Reduction
from loopwise.library import held

PLACEHOLDER = getattr(functools, "Placeholder", object())
"""Since 3.14, a `partial` may leave some of its positions for the call to fill."""


@models(types.MethodType)
class Method(Opaque):
    def call(self, args: Args, kwargs: Keywords) -> object:
        function, owner = self.subject.__func__, self.subject.__self__
        name = getattr(function, "__name__", "")
        if isinstance(found := protocol.of(owner), Adapted) and found.has_method(name, function):
            return protocol.call(found.getattr(name), *args, **kwargs)
        if isinstance(found, generators.Outside):
            return protocol.call(found.getattr(name), *args, **kwargs)
        return protocol.call(function, owner, *args, **kwargs)

    def reduce(self) -> Reduction:
        return Reduction(types.MethodType, (self.subject.__func__, self.subject.__self__))

    def capture(self, access: Access) -> object:
        x = self.subject
        access.by_type(x)
        function = access.part(".__func__", x.__func__)
        assert callable(function)
        return types.MethodType(function, access.part(".__self__", x.__self__))


@models(types.BuiltinFunctionType)
class BuiltinFunction(Opaque):
    def call(self, args: Args, kwargs: Keywords) -> object:
        if isinstance(owner := protocol.of(self.subject.__self__), generators.Outside):
            return protocol.call(owner.getattr(self.subject.__name__), *args, **kwargs)
        return super().call(args, kwargs)

    def capture(self, access: Access) -> object:
        x = self.subject
        if not isinstance(protocol.of(x.__self__), generators.Outside):
            return super().capture(access)
        access.by_type(x)
        access.guard("{x}.__name__ == {}", x.__name__)
        return getattr(access.part(".__self__", x.__self__), x.__name__)


@models(functools.partial)
class Partial(Opaque):
    def call(self, args: Args, kwargs: Keywords) -> object:
        x = self.subject
        rest, blanks = iter(args), sum(y is PLACEHOLDER for y in x.args)
        if len(args) < blanks:
            failures.attempt(x, *[None] * len(args))  # It raises before it calls anything.
        leading = [next(rest) if y is PLACEHOLDER else y for y in x.args]
        return protocol.call(x.func, *leading, *rest, **(x.keywords | kwargs))

    def reduce(self) -> Reduction:
        x = self.subject
        return Reduction(_partial, (x.func, x.args, tuple(x.keywords.items())))

    def capture(self, access: Access) -> object:
        x = self.subject
        parts = (access.part(f".{name}", getattr(x, name)) for name in ("func", "args", "keywords"))
        return access.by_reference(x, lambda: _partial(*parts))


def _partial(function: object, args: object, keywords: object) -> object:
    assert callable(function) and isinstance(args, tuple) and isinstance(keywords, tuple | dict)
    return functools.partial(function, *args, **dict(keywords))


class _Wrapper(Opaque):
    """What it wraps is guarded when it is used."""

    def part(self, name: str) -> object:
        return foreign.member(self.subject, name, getattr(self.subject, name))

    def capture(self, access: Access) -> object:
        return access.by_reference(self.subject)


@models(type(functools.cache(len)))
class Cached(_Wrapper):
    """What it has stored for constants is a value from outside, which each call fetches again."""

    def call(self, args: Args, kwargs: Keywords) -> object:
        x, captures = self.subject, state.current().captures
        if name := table.name_of(x):
            return foreign.call_replaced(x, name, args, kwargs)
        if not mappings.is_key((*args, *kwargs.values())):
            return memos.call(x, self.part("__wrapped__"), args, kwargs)
        access = f"(*{captures.constant(tuple(args))}, **{captures.constant(dict(kwargs))})"
        return captures.read(x, access, failures.attempt(x, *args, **kwargs), "A cached result")

    def bind(self, instance: object) -> object:
        return types.MethodType(self.subject, instance)


@models(np.vectorize)
class Vectorized(_Wrapper):
    def call(self, args: Args, kwargs: Keywords) -> object:
        if self.subject.excluded or self.subject.signature:
            self.refuse("`excluded` or `signature`")
        dtypes = self.part("otypes")
        dtype = dtypes and protocol.item(dtypes, 0)
        return table.call("numpy.vectorize.__call__", self.part("pyfunc"), dtype, *args, **kwargs)


@models(np.ufunc)
class Ufunc(Opaque):
    def call(self, args: Args, kwargs: Keywords) -> object:
        if held.is_among(args, kwargs):
            return protocol.call(held.array_ufunc, self.subject, *args, **kwargs)
        if self.subject.signature:
            return super().call(args, kwargs)
        if table.is_special_function(self.subject):
            special_errors.require_quiet()
        return table.call("numpy.ufunc.__call__", self.subject, *args, **kwargs)

    def getattr(self, name: str) -> object:
        if callable(value := super().getattr(name)) and table.is_known(f"numpy.ufunc.{name}"):
            return functools.partial(table.call, f"numpy.ufunc.{name}", self.subject)
        return value


# Descriptors


@models(staticmethod)
class StaticMethod(_Wrapper):
    def bind(self, instance: object) -> object:
        return self.part("__func__")


@models(classmethod)
class ClassMethod(_Wrapper):
    def bind(self, instance: object) -> object:
        return functools.partial(protocol.call, self.part("__func__"), type_of(instance))


@models(property)
class Property(_Wrapper):
    def bind(self, instance: object) -> object:
        return protocol.call(self.part("fget"), instance)


@models(functools.cached_property)
class CachedProperty(_Wrapper):
    def bind(self, instance: object) -> object:
        """For an instance from outside, the plain function would leave the value there too."""
        value = protocol.call(self.part("func"), instance)
        found, slot = protocol.of(instance), containers.container(instance)
        if isinstance(found, Instance) and found.contents() and not (slot and slot.frozen):
            found.keep(self.subject.attrname, value)
        return value


@models(types.MemberDescriptorType, type(collections.namedtuple("Pair", "a").a))  # type: ignore[attr-defined]
class Field(Opaque):
    """Of a class with `__slots__`, or of a named tuple."""

    def bind(self, instance: object) -> object:
        name = getattr(self.subject, "__name__", "")
        if name and not protocol.of(instance).hasattr(name):
            protocol.of(instance).miss(name)
        return foreign.member(instance, name, self.subject.__get__(instance))

    def capture(self, access: Access) -> object:
        return access.by_identity(self.subject)


@models(types.WrapperDescriptorType, types.MethodDescriptorType)
class BuiltinMethod(Opaque):
    def call(self, args: Args, kwargs: Keywords) -> object:
        """A method of a container or a number, on an instance of that class or of a subclass."""
        x = self.subject
        if table.name_of(x) or not args or not isinstance(args[0], x.__objclass__):
            return super().call(args, kwargs)
        base = wrapper_for(x.__objclass__)(args[0])
        assert isinstance(base, protocol.Object)
        return protocol.call(base.getattr(x.__name__), *args[1:], **kwargs)

    def bind(self, instance: object) -> object:
        return types.MethodType(self.subject, instance)
