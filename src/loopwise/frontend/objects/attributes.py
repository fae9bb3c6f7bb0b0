"""Attributes, methods and instances."""

from __future__ import annotations

import dataclasses
import enum
import functools
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from loopwise import nests, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.guards import captures
from loopwise.frontend.interpreter import binding
from loopwise.frontend.numpy import creation, promotion, shapes, views
from loopwise.frontend.objects import (
    calls,
    constants,
    iteration,
    operators,
    rows,
    subscripts,
    table,
    values,
)
from loopwise.frontend.objects.values import Array, Deferred, Scalar, StandIn, Traced
from loopwise.frontend.trace import containers, control, failures, state

_ABSENT = object()

_PROPERTIES: dict[str, Callable[[Any], Any]] = {
    "shape": lambda x: shapes.as_tuple(shapes.of(x)),
    "ndim": lambda x: len(shapes.of(x)),
    "size": lambda x: values.length(ops.dims.product(shapes.of(x))),
    "dtype": lambda x: x.dtype,
    "itemsize": lambda x: x.dtype.itemsize,
    "real": lambda x: calls.call(np.real, x),
    "imag": lambda x: calls.call(np.imag, x),
    "T": lambda x: calls.call(np.transpose, x) if isinstance(x, Array) else x,
    "mT": lambda x: calls.call(np.matrix_transpose, x),
    "flat": lambda x: views.Flat(x),
    "flags": lambda x: types.SimpleNamespace(c_contiguous=views.is_contiguous(x)),
}


@dataclass
class Super(StandIn):
    after: type
    instance: Any

    kind = super


def type_name(x: Any) -> str:
    kind = values.type_of(x)
    return f"numpy.{kind.__name__}" if kind.__module__ == "numpy" else kind.__name__


def a_type_name(x: Any) -> str:
    return f"{'an' if type_name(x)[0] in 'aeiou' else 'a'} {type_name(x)}"


def _missing(x: Any, name: str) -> Any:
    failures.fail(AttributeError(f"'{type_name(x)}' object has no attribute '{name}'"))


@control.forks
def get(x: Any, name: str) -> Any:
    if isinstance(x, types.ModuleType):
        value = failures.attempt(getattr, x, name)
        if captures.is_trusted_module(x.__name__):
            return constants.shared(value)
        return _from_outside(x, name, value)
    if isinstance(x, Traced):
        return _of_traced(x, name)
    if isinstance(x, rows.Rows) and name in ("index", "count"):
        return functools.partial(calls.call_named, f"builtins.list.{name}", x)
    if isinstance(x, Super):
        order = type(x.instance).__mro__
        found = _lookup(order[order.index(x.after) + 1 :], name)
        return (
            _ignore if found is vars(object).get(name) else _bound(found, x.instance, x.after, name)
        )
    if isinstance(x, StandIn):
        if isinstance(x, iteration.Range) and name in ("start", "stop", "step"):
            return getattr(x, name)
        if isinstance(x, Deferred) and x.kind is str:
            return functools.partial(operators.text, getattr(str, name), x)
        raise UnsupportedError(f"The attribute `{name}` of a {type_name(x)} cannot be compiled.")
    if _is_users(x if isinstance(x, type) else type(x)):
        return _of_class(x, name) if isinstance(x, type) else _of_instance(x, name)
    return _of_builtin(x, name)


def _ignore(*args: Any) -> None:
    pass


def _is_users(kind: type) -> bool:
    """Whether the class's methods are to be interpreted."""
    if kind.__module__.startswith("loopwise."):
        return kind.__module__.startswith("loopwise.library")
    return nests.is_written_in_python(kind) and not captures.is_trusted_module(kind.__module__)


def _from_outside(owner: Any, name: str, value: Any, access: str | None = None) -> Any:
    access = access or f".__getattribute__({name!r})"
    return state.current().captures.read(owner, access, value, f"`{name}`")


def outside_item(owner: object, table: str, key: object) -> Any:
    """`owner.table[key]`, guarded, and without bringing in the table's other items."""
    captures = state.current().captures
    access = f".{table}[{captures.constant(key)}]"
    return captures.read(owner, access, getattr(owner, table)[key], "A constant")


def _of_traced(x: Traced, name: str) -> Any:
    if not hasattr(x.kind, name):
        _missing(x, name)
    if name in _PROPERTIES:
        return _PROPERTIES[name](x)
    prefixes = ["numpy.ndarray", "numpy"]
    if isinstance(x, Scalar):
        prefixes.insert(
            0,
            f"builtins.{values.WEAK_TYPES.get(x.dtype.kind, int).__name__}".replace("bool", "int"),
        )
    for full_name in (f"{prefix}.{name}" for prefix in prefixes):
        if table.is_known(full_name):
            return functools.partial(calls.call_named, full_name, x)
    raise UnsupportedError(f"`{type_name(x)}.{name}` has no compiled form.")


def _of_builtin(x: Any, name: str) -> Any:
    value = failures.attempt(getattr, x, name)
    if type(x).__module__.startswith(
        (
            "loopwise.api",
            "loopwise.driver",
            "loopwise.interop",
            "loopwise.diagnostics",
            "loopwise.frontend.staging",
        )
    ) and not state.current().captures.is_outside(x):
        return value
    if isinstance(x, np.ufunc) and callable(value):
        full_name = f"numpy.ufunc.{name}"
        if table.is_known(full_name):
            return functools.partial(calls.call_named, full_name, x)
    if isinstance(value, types.BuiltinMethodType | types.MethodWrapperType):
        if isinstance(x, list | dict | tuple):
            return functools.partial(subscripts.container_method, x, name)
        if isinstance(x, str) and name in ("format", "join"):
            return functools.partial(_text_method, value)
        if isinstance(x, np.generic) and hasattr(np.ndarray, name) and name != "view":
            return _of_traced(Scalar(promotion.as_value(x)), name)
    elif state.current().captures.is_outside(x) and not isinstance(x, tuple):
        return _from_outside(x, name, value)
    return constants.shared(value)


def _text_method(method: Any, *args: Any, **kwargs: Any) -> Any:
    args = tuple(map(iteration.as_list, args)) if method.__name__ == "join" else args
    return operators.text(method, *args, **kwargs)


def _lookup(classes: Sequence[type], name: str) -> Any:
    return next((vars(kind)[name] for kind in classes if name in vars(kind)), _ABSENT)


def _member(kind: type, name: str, found: Any, part: str = "") -> Any:
    """What a class holds under `name`, or an attribute `part` of that, guarded."""
    value = getattr(found, part) if part else found
    if captures.is_trusted_module(kind.__module__):
        return constants.shared(value)
    position = next(
        k for k, base in enumerate(kind.__mro__) if vars(base).get(name, _ABSENT) is found
    )
    access = f".__mro__[{position}].__dict__[{name!r}]" + (f".{part}" if part else "")
    return _from_outside(kind, name, value, access)


def _bound(found: Any, instance: Any, kind: type, name: str) -> Any:
    """What the descriptor protocol makes of a class's member. `instance` may be `_ABSENT`."""
    kind = kind if instance is _ABSENT else type(instance)
    if isinstance(found, staticmethod | classmethod):
        function = _member(kind, name, found, "__func__")
        return function if isinstance(found, staticmethod) else types.MethodType(function, kind)
    if instance is _ABSENT or not hasattr(type(found), "__get__"):
        return _member(kind, name, found)
    if isinstance(found, property | functools.cached_property):
        getter = _member(kind, name, found, "fget" if isinstance(found, property) else "func")
        return calls.call(getter, instance)
    if isinstance(found, types.FunctionType) or hasattr(found, "__wrapped__"):
        return types.MethodType(_member(kind, name, found), instance)
    if isinstance(type(found).__get__, types.FunctionType) and not isinstance(instance, enum.Enum):
        raise UnsupportedError(f"`{name}` is a descriptor, which cannot be compiled.")
    return _of_builtin(instance, name)


def _of_class(kind: type, name: str) -> Any:
    found = _lookup(kind.__mro__, name)
    if isinstance(found, staticmethod | classmethod):
        return _bound(found, _ABSENT, kind, name)
    return _from_outside(kind, name, failures.attempt(getattr, kind, name), f".{name}")


def _of_instance(x: Any, name: str) -> Any:
    kind = type(x)
    found = _lookup(kind.__mro__, name)
    if isinstance(x, tuple) and name in ("_replace", "_asdict"):
        return lambda **kwargs: calls.call_really(getattr(x, name), (), kwargs)
    slot = isinstance(found, types.MemberDescriptorType)
    if (slot and hasattr(x, name)) or (
        name in getattr(x, "__dict__", ()) and not isinstance(found, property)
    ):
        value = getattr(x, name)
        return value if containers.container(x) else _from_outside(x, name, value)
    if state.current().captures.is_outside(x) and hasattr(x, "__dict__"):
        outside = state.current().captures
        outside.guard(f"{name!r} not in {outside.variable(x)}.__dict__")
    if found is not _ABSENT and not slot:
        return _bound(found, x, kind, name)
    fallback = special(x, "__getattr__")
    return calls.call(fallback, name) if fallback else _missing(x, name)


def special(x: Any, name: str) -> Any:
    """The method `name` of `x`, bound, if its class defines one in Python."""
    kind = type(x)
    if isinstance(x, StandIn) or not _is_users(kind):
        return None
    found = _lookup(kind.__mro__, name)
    return _bound(found, x, kind, name) if isinstance(found, types.FunctionType) else None


@control.forks
def set_(x: Any, name: str, value: Any) -> None:
    if isinstance(x, Array) and name in ("real", "imag"):
        return subscripts.set_(get(x, name), ..., value)
    if isinstance(x, Array) and name == "flat":
        return subscripts.set_(views.Flat(x), slice(None), value)
    if not nests.is_instance(x):
        raise UnsupportedError(f"The attribute `{name}` of a {type_name(x)} cannot be assigned.")
    found = _lookup(type(x).__mro__, name)
    if isinstance(found, property) and found.fset:
        calls.call(_member(type(x), name, found, "fset"), x, value)
    elif (hook := special(x, "__setattr__")) and not dataclasses.is_dataclass(x):
        calls.call(hook, name, value)
    else:
        containers.about_to_change(x)
        failures.attempt(setattr, x, name, value)


def construct(kind: type, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """`kind(*args, **kwargs)`, or None if this is not a class that compiled code can make."""
    if issubclass(kind, BaseException):
        return failures.defer(kind, *args, **kwargs)
    if issubclass(kind, np.number | np.bool_) and len(args) == 1 and not kwargs:
        return creation.scalar_of(args[0], np.dtype(kind))
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return failures.attempt(kind, *args, **kwargs)
    if kind is types.SimpleNamespace:
        return containers.track(failures.attempt(kind, *args, **kwargs))
    if not _is_users(kind) or not nests.is_plain_class(kind):
        return None
    instance = containers.track(object.__new__(kind))
    initializer = _lookup(kind.__mro__, "__init__")
    generated = getattr(getattr(initializer, "__code__", None), "co_filename", "") == "<string>"
    if dataclasses.is_dataclass(kind) and generated:
        for name, value in binding.dataclass_fields(kind, args, kwargs).items():
            object.__setattr__(instance, name, value)
        if finish := special(instance, "__post_init__"):
            calls.call(finish)
    elif method := special(instance, "__init__"):
        calls.call(method, *args, **kwargs)
    elif args or kwargs:
        failures.fail(TypeError(f"{kind.__name__}() takes no arguments"))
    return instance
