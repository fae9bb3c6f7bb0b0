"""Which arguments of a call `in_axes` and `argnums` mean.

Both count the function's parameters as its `def` lists them, whether an argument then comes by
position or by keyword. A method is a function whose first parameter is `self` or `cls`. That is
parameter 0, but is passed over where it could not be mapped or differentiated.

All this works on real values and on stand-ins alike.
"""

from __future__ import annotations

import inspect
import itertools
import types
from collections.abc import Callable, Sequence
from typing import Any

from loopwise import frontend
from loopwise.frontend import calls, containers, mapping, shapes

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def names_of(fn: Any) -> Sequence[str]:
    """The parameters that can be given by position, as far as they are known."""
    inner = inspect.unwrap(fn, stop=lambda f: isinstance(f, types.MethodType))
    if isinstance(inner, calls.Closure):
        return inner.syntax.positional
    if isinstance(inner, types.FunctionType):
        return inner.__code__.co_varnames[: inner.__code__.co_argcount]
    try:
        found = inspect.signature(inner).parameters.values()
    except (TypeError, ValueError):
        return ()
    return [parameter.name for parameter in found if parameter.kind in _POSITIONAL]


def _is_method(names: Sequence[str], args: Sequence[Any]) -> bool:
    return bool(names and args) and names[0] in ("self", "cls")


def _is_batch(x: Any) -> bool:
    """Whether `x` is an array or a nest of them, such as a dataclass of columns."""
    found: list[Any] = []
    mapping.per_leaf(0, x, lambda _, leaf: found.append(leaf), "in_axes")
    return bool(found) and all(isinstance(y, list | range) or getattr(y, "ndim", 0) for y in found)


def axes(fn: Any, in_axes: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """The axes of `args` and those of `kwargs`."""
    names = names_of(fn)
    if not isinstance(in_axes, tuple | list):
        if _is_method(names, args) and not _is_batch(args[0]):
            return (None, *[in_axes] * (len(args) - 1)), 0
        return in_axes, 0
    each = tuple(in_axes)
    if not len(args) <= len(each) <= max(len(names), len(args)):
        return in_axes, 0  # A misfit, which is reported as the user wrote it.
    by_name = dict(zip(names, each, strict=False))
    return each[: len(args)], {name: by_name.get(name, 0) for name in kwargs}


def argnums_of(fn: Any, argnums: Any, args: Sequence[Any]) -> Any:
    skips_self = argnums == 0 and _is_method(names_of(fn), args)
    return 1 if skips_self and not containers.nest_contents(args[0]) else argnums


def by_position(
    fn: Any, argnums: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """The same call, with the keyword arguments that `argnums` names moved to their positions."""
    names = names_of(fn)
    late = [k for k in ([argnums] if isinstance(argnums, int) else argnums) if k >= len(args)]
    if not late or not all(k < len(names) and names[k] in kwargs for k in late):
        return fn, args, kwargs
    moved = names[len(args) : max(late) + 1]
    call = frontend.call if frontend.tracing() else lambda f, /, *xs, **named: f(*xs, **named)

    def as_written(*given: Any, **rest: Any) -> Any:
        pairs = zip(moved, given[len(args) :], strict=True)
        named = dict(itertools.compress(pairs, (name in kwargs for name in moved)))
        return call(fn, *given[: len(args)], **named, **rest)

    rest = {name: x for name, x in kwargs.items() if name not in moved}
    return as_written, (*args, *map(kwargs.get, moved)), rest


# In a compilation


def vmap(fn: Any, in_axes: Any, out_axes: Any, masked: bool, /, *args: Any, **kwargs: Any) -> Any:
    def spread(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return frontend.call(fn, *args, **kwargs)

    return mapping.vmap(spread, axes(fn, in_axes, args, kwargs), out_axes, masked, args, kwargs)


def derivative(
    transform: Callable[..., Any],
    fn: Any,
    argnums: Any,
    settings: Sequence[Any],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """`transform` is one of the front end's, which take their arguments in this order."""
    argnums = argnums_of(fn, shapes.static(argnums), args)
    fn, args, kwargs = by_position(fn, argnums, args, kwargs)
    return transform(fn, argnums, *settings, *args, **kwargs)
