"""The methods that `dataclasses` and `namedtuple` write. They have no source, so they are modelled.

Their defaults are outside values like any other function's, and are read afresh at each call.
"""

import dataclasses
import functools
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any

from loopwise import signatures
from loopwise.errors import UnsupportedError
from loopwise.frontend.objects import protocol
from loopwise.frontend.trace import failures, state
from loopwise.frontend.trace.model import type_of
from loopwise.library.collections import comparing


def is_frozen(kind: Any) -> bool:
    return hasattr(kind, "__dataclass_params__") and bool(kind.__dataclass_params__.frozen)


def method(owner: type, name: str) -> Callable[..., object] | None:
    """A function that does what the class's own member `name` does, if that is generated."""
    member = vars(owner)[name]
    if not isinstance(member, types.FunctionType) or "__dataclass_fields__" not in vars(owner):
        return None
    if inspect.unwrap(member).__code__.co_filename != "<string>":
        return None
    operator = name.strip("_")
    meaning = functools.partial(_compare, operator) if operator in protocol.MIRRORED else None
    meaning = meaning or _MEANINGS.get(name)
    return meaning and (lambda *args, **kwargs: meaning(owner, *args, **kwargs))


def _bind(function: Any, /, *args: object, **kwargs: object) -> dict[str, object]:
    """The arguments after the first, by name, with the function's own defaults for the rest."""
    captures, signature = state.current().captures, signatures.signature(function)
    _, *given = failures.attempt(signature.bind, *args, **kwargs).arguments.items()
    code, values = function.__code__, dict(given)
    positional = code.co_varnames[: code.co_argcount]
    for name in [*signature.parameters][1:]:
        if name not in values:
            k = positional.index(name) - len(positional) if name in positional else None
            access = f".__kwdefaults__[{name!r}]" if k is None else f".__defaults__[{k}]"
            default = signature.parameters[name].default
            if type(default).__module__ == dataclasses.__name__:  # It stands for a factory.
                captures.guard(
                    f"{captures.variable(function)}{access} is {captures.constant(default)}"
                )
            else:
                values[name] = captures.read(function, access, default, f"The default of `{name}`")
    return values


def named_tuple(kind: Any, /, *args: object, **kwargs: object) -> object:
    """`kind(*args, **kwargs)`."""
    new = kind.__new__
    if new.__code__.co_filename != "<string>":
        return protocol.call(protocol.attribute(kind, "__new__"), kind, *args, **kwargs)
    values = _bind(new, kind, *args, **kwargs)
    return tuple.__new__(kind, [values[name] for name in kind._fields])


def _initialize(owner: Any, instance: object, /, *args: object, **kwargs: object) -> None:
    signature, read = signatures.signature(owner.__init__), state.current().captures.read
    values = _bind(owner.__init__, instance, *args, **kwargs)
    store = object.__setattr__ if is_frozen(owner) else setattr
    for field in dataclasses.fields(owner):
        name = f"The default of `{field.name}`"
        if field.name in values:
            value = values.pop(field.name)
        elif field.default_factory is not dataclasses.MISSING:
            value = protocol.call(read(field, ".default_factory", field.default_factory, name))
        elif field.default is not dataclasses.MISSING and "__slots__" in vars(owner):
            value = read(field, ".default", field.default, name)
        else:
            continue  # Any default stays an attribute of the class.
        protocol.call(store, instance, field.name, value)
    if signature.parameters.keys() & (owner.__dataclass_fields__.keys() - _names(owner)):
        raise UnsupportedError(f"`{owner.__name__}` has an InitVar, which cannot be compiled.")
    if hasattr(owner, "__post_init__"):
        protocol.call(protocol.attribute(instance, "__post_init__"))


def _names(owner: Any) -> set[str]:
    return {field.name for field in dataclasses.fields(owner)}


def _compare(operator: str, owner: Any, a: object, b: object) -> object:
    if type_of(a) is not type_of(b):
        return NotImplemented
    names = [field.name for field in dataclasses.fields(owner) if field.compare]
    if operator == "eq" and sys.version_info >= (3, 13):
        return protocol.call(comparing.equal_fields, a, b, tuple(names))
    first, second = (tuple(protocol.attribute(x, name) for name in names) for x in (a, b))
    return protocol.binary(operator, first, second)


def _assign_frozen(owner: type, instance: object, name: str, value: object) -> None:
    if type(instance) is owner or name in _names(owner):
        failures.fail(dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}"))
    protocol.call(object.__setattr__, instance, name, value)


def _hash(owner: Any, instance: object) -> object:
    fields = (x for x in dataclasses.fields(owner) if (x.compare if x.hash is None else x.hash))
    return protocol.call(hash, tuple(protocol.attribute(instance, x.name) for x in fields))


_MEANINGS: dict[str, Any] = {
    "__init__": _initialize,
    "__setattr__": _assign_frozen,
    "__hash__": _hash,
}
