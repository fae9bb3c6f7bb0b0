"""Which arguments of a call `in_axes` and `argnums` mean.

Both count the function's parameters as its `def` lists them, whether an argument then comes by
position or by keyword. A method is a function whose first parameter is `self` or `cls`. That is
parameter 0, but is passed over where it could not be mapped or differentiated.

`axes` and `argnums_of` work on real values and on stand-ins alike.
"""

import datetime
import enum
import inspect
import types
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from loopwise import nests, signatures
from loopwise.frontend.interpreter.functions import Closure
from loopwise.frontend.objects import holders, numbers, protocol
from loopwise.frontend.staging import batches, mapping, writes
from loopwise.library.sources import Columns, Source

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def names_of(fn: Any) -> Sequence[str]:
    """The parameters that can be given by position, as far as they are known."""
    inner = inspect.unwrap(fn, stop=lambda f: isinstance(f, types.MethodType))
    if isinstance(inner, Closure):
        return inner.syntax.positional
    if isinstance(inner, types.FunctionType):
        return inner.__code__.co_varnames[: inner.__code__.co_argcount]
    try:
        found = signatures.signature(inner).parameters.values()
    except (TypeError, ValueError):
        return ()
    return [parameter.name for parameter in found if parameter.kind in _POSITIONAL]


def keyword_names_of(fn: Any) -> Sequence[str]:
    """The parameters that can be given only by name."""
    if isinstance(inner := inspect.unwrap(fn), Closure):
        return [parameter.arg for parameter in inner.syntax.arguments.kwonlyargs]
    found = signatures.signature(fn).parameters.values()
    return [parameter.name for parameter in found if parameter.kind is parameter.KEYWORD_ONLY]


def by_name(fn: object, args: Sequence[object], kwargs: dict[str, object]) -> dict[str, object]:
    """The arguments in order. One with no name, or whose name a keyword has, goes by position."""
    names = names_of(fn)
    keys = (
        names[k] if k < len(names) and names[k] not in kwargs else str(k) for k in range(len(args))
    )
    return dict(zip(keys, args, strict=True)) | kwargs


def _is_method(names: Sequence[str], args: Sequence[object]) -> bool:
    return bool(names and args) and names[0] in ("self", "cls")


def _mapped_leaves(axes: object, nest: object) -> list[object]:
    return [x for _, x in batches.mapped_leaves(axes, nest)]


def _is_batch(x: object) -> bool:
    """Whether `x` is an array or a nest of them, such as a dataclass of columns."""
    leaves = _mapped_leaves(0, x)
    return bool(leaves) and all(
        isinstance(y, list | range | Source | Columns) or getattr(y, "ndim", 0) for y in leaves
    )


def has_no_axis(x: object) -> bool:
    """Whether `x` holds only such things as numbers, strings and functions."""
    return all(
        numbers.is_number(y)
        or isinstance(y, str | datetime.date | datetime.timedelta)
        or callable(y)
        or holders.is_one_time(y)
        or getattr(y, "ndim", None) == 0
        for y in _mapped_leaves(0, x)
    )


def axes(
    fn: object, in_axes: object, args: Sequence[object], kwargs: dict[str, object]
) -> tuple[Any, Any]:
    """The axes of `args` and those of `kwargs`. A misfit is left for `per_leaf` to report."""
    names, positional = names_of(fn), in_axes
    named = {name: None if has_no_axis(x) else 0 for name, x in kwargs.items()}
    if not isinstance(in_axes, tuple | list):
        if _is_method(names, args) and not _is_batch(args[0]):
            positional = None, *[in_axes] * (len(args) - 1)
    elif len(args) < len(in_axes) <= len(names):
        positional = tuple(in_axes[: len(args)])
        named.update(pair for pair in zip(names, in_axes, strict=False) if pair[0] in kwargs)
    return positional, named


def argnums_of(
    fn: object, argnums: int | Sequence[int], args: Sequence[object]
) -> int | Sequence[int]:
    skips_self = argnums == 0 and _is_method(names_of(fn), args) and not _is_data(args[0])
    return 1 if skips_self else argnums


def _is_data(x: object) -> bool:
    """Whether `x` is a number, an array or a nest, and so is no mere owner of a method."""
    is_numeric = numbers.is_numeric(x) or isinstance(x, np.ndarray)
    return (is_numeric and not isinstance(x, enum.Enum)) or bool(nests.nest_contents(x))


# In a compilation


def _by_position(
    fn: object, argnums: int | Sequence[int], args: tuple[object, ...], kwargs: dict[str, object]
) -> tuple[Any, tuple[object, ...], dict[str, object]]:
    """The same call, with the keyword arguments that `argnums` names moved to their positions."""
    names = names_of(fn)
    late = [k for k in ([argnums] if isinstance(argnums, int) else argnums) if k >= len(args)]
    if not late or not all(k < len(names) and names[k] in kwargs for k in late):
        return fn, args, kwargs
    moved = names[len(args) : max(late) + 1]

    def as_written(*given: object, **rest: object) -> object:
        pairs = zip(moved, given[len(args) :], strict=True)
        named = {name: x for name, x in pairs if name in kwargs}
        return protocol.call(fn, *given[: len(args)], **named, **rest)

    rest = {name: x for name, x in kwargs.items() if name not in moved}
    return as_written, (*args, *map(kwargs.get, moved)), rest


def jit(fn: object, inplace: Collection[str], /, *args: object, **kwargs: object) -> object:
    return writes.call_whole(_caller(fn, len(args)), by_name(fn, args, kwargs), inplace)


def vmap(
    fn: object,
    in_axes: object,
    out_axes: object,
    handling: mapping.Handling,
    inplace: Collection[str],
    /,
    *args: object,
    **kwargs: object,
) -> object:
    chosen = axes(fn, in_axes, args, kwargs)
    _require_arrays(names_of(fn), chosen[0], args)
    marked = by_name(fn, *batches.Batch.mark(chosen, (args, kwargs)))
    given = by_name(fn, args, kwargs)
    private = [name for name in marked if marked[name] is not given[name] and name not in inplace]
    run = writes.refusing_unread_fields(_caller(fn, len(args)), fn, private, writes.OFFER)
    return batches.Batch(run, marked, inplace).results(out_axes, protocol.specialize(handling))


def _caller(fn: object, positional: int) -> Callable[[writes.Arguments], object]:
    def run(arguments: writes.Arguments) -> object:
        pairs = list(arguments.items())
        return protocol.call(fn, *(x for _, x in pairs[:positional]), **dict(pairs[positional:]))

    return run


def _require_arrays(names: Sequence[str], in_axes: object, args: tuple[object, ...]) -> None:
    """The commonest slip is to leave out the None for a shared argument."""
    each = in_axes if isinstance(in_axes, tuple | list) else [in_axes] * len(args)
    if len(each) != len(args):
        return
    for k, (axis, x) in enumerate(zip(each, args, strict=True)):
        if any(map(numbers.is_number, _mapped_leaves(axis, x))):
            fixed = tuple(None if has_no_axis(y) else a for a, y in zip(each, args, strict=True))
            raise ValueError(
                f"in_axes maps over a number, which has 0 axes, in the argument "
                f"{f'`{names[k]}`' if k < len(names) else k}; give None to share a value"
                + (f", as in in_axes={fixed}" if fixed[k] is None and len(args) > 1 else "")
            )


def derivative(
    transform: Callable[..., Any],
    fn: object,
    argnums: int | Sequence[int],
    settings: Sequence[object],
    /,
    *args: object,
    **kwargs: object,
) -> object:
    """`transform` is one of the front end's, which take their arguments in this order."""
    argnums = argnums_of(fn, protocol.specialize(argnums), args)
    fn, args, kwargs = _by_position(fn, argnums, args, kwargs)
    return transform(fn, argnums, *settings, *args, **kwargs)
