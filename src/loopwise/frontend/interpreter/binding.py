"""Matching the arguments of a call to parameters."""

from __future__ import annotations

import ast
import copy
import dataclasses
import inspect
import types
from collections.abc import Sequence
from typing import Any

from loopwise.errors import UnsupportedError
from loopwise.frontend.interpreter import frames, source
from loopwise.frontend.interpreter.syntax import syntax_of
from loopwise.frontend.objects import calls
from loopwise.frontend.trace import containers, failures, state


def bind(
    frame: frames.Frame, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> dict[str, Any]:
    spec, named, left = frame.syntax.arguments, frame.syntax.positional, dict(kwargs)
    keyword_only = [part.arg for part in spec.kwonlyargs]
    bound = dict(zip(named, args, strict=False))
    by_keyword = [name for name in (*named[len(spec.posonlyargs) :], *keyword_only) if name in left]
    twice = any(name in bound for name in by_keyword)
    bound.update((name, left.pop(name)) for name in by_keyword)
    missing = [name for name in (*named, *keyword_only) if name not in bound]
    defaults = _defaults(frame, function) if missing else {}
    surplus = (len(args) > len(named) and not spec.vararg) or (left and not spec.kwarg)
    if twice or surplus or not defaults.keys() >= set(missing):
        _misfit(frame, function, args, kwargs)
    if spec.vararg:
        bound[spec.vararg.arg] = tuple(args[len(named) :])
    if spec.kwarg:
        bound[spec.kwarg.arg] = containers.track(left)
    return bound | {name: defaults[name] for name in missing}


def _misfit(
    frame: frames.Frame, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> None:
    """Fail as Python does, by calling an empty function with the same name and parameters."""
    spec, nothing = copy.copy(frame.syntax.arguments), ast.Constant(None)
    spec.defaults = [nothing for _ in spec.defaults]
    spec.kw_defaults = [default and nothing for default in spec.kw_defaults]
    tree = ast.fix_missing_locations(ast.Expression(ast.Lambda(spec, nothing)))
    stub = eval(compile(tree, "<signature>", "eval"))
    if frame.function.__module__.startswith("loopwise.library"):
        stub.__qualname__ = "its compiled form"
        try:
            stub(*args, **kwargs)
        except TypeError as error:
            raise UnsupportedError(
                f"This call cannot be compiled: {error}.".replace("()", "")
            ) from None
    stub.__qualname__ = frame.function.__qualname__
    if isinstance(function, calls.Closure):
        stub.__qualname__ += f".<locals>.{frame.name}"
    failures.attempt(stub, *args, **kwargs)


def _defaults(frame: frames.Frame, function: Any) -> dict[str, Any]:
    if isinstance(function, calls.Closure):
        positional, keywords = function.defaults, function.keyword_defaults
    elif frame.is_library:
        positional, keywords = function.__defaults__, function.__kwdefaults__
    else:
        read, name = state.current().captures.read, f"A default argument of `{frame.name}`"
        positional = read(function, ".__defaults__", function.__defaults__, name)
        keywords = read(function, ".__kwdefaults__", function.__kwdefaults__, name)
    named = zip(reversed(frame.syntax.positional), reversed(positional or ()), strict=False)
    return {**dict(named), **(keywords or {})}


def dataclass_fields(kind: type, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The attributes that a dataclass's generated `__init__` would set."""
    given = failures.attempt(inspect.signature(kind).bind, *args, **kwargs).arguments
    fields = {}
    for field in dataclasses.fields(kind):
        if field.name in given:
            fields[field.name] = given[field.name]
        elif field.default_factory is not dataclasses.MISSING:
            fields[field.name] = calls.call(field.default_factory)
        elif field.default is not dataclasses.MISSING:
            fields[field.name] = field.default
    if given.keys() - fields.keys():
        raise UnsupportedError(f"`{kind.__name__}` has an InitVar, which cannot be compiled.")
    return fields


def positional(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """The arguments of a call, all by position, with the defaults filled in."""
    if isinstance(function, calls.Closure):
        frame = frames.Frame(function.syntax, function.enclosing.function, function.enclosing)
    elif isinstance(function, types.FunctionType) and (definition := source.definition(function)):
        frame = frames.Frame(syntax_of(definition), function, None)
    else:
        frame = None
    if frame is None or frame.syntax.arguments.vararg or frame.syntax.arguments.kwonlyargs:
        if kwargs:
            raise TypeError(
                f"the arguments {[*kwargs]} of a custom_jvp function must be positional"
            )
        return tuple(args)
    bound = bind(frame, function, args, kwargs)
    return tuple(bound[name] for name in frame.syntax.positional)
