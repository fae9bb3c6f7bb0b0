"""`x[key]` for everything, and the methods of lists, tuples and dicts."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from loopwise import ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.numpy import indexing, promotion, shapes, views
from loopwise.frontend.objects import (
    attributes,
    calls,
    constants,
    iteration,
    operators,
    rows,
    values,
)
from loopwise.frontend.objects.table import native
from loopwise.frontend.objects.values import Array, Choice, Scalar, StandIn, Traced
from loopwise.frontend.trace import containers, control, failures
from loopwise.ir import Dim
from loopwise.ops import Window

_READING = {"copy", "fromkeys", "get", "items", "keys", "values", "count", "index"}
_MOVING = {"append", "extend", "update"}
"""The methods whose arguments are all items. In the others the first is a key or a position."""


def element_or_view(array: Array, window: Window) -> Any:
    view = array.through(window)
    return view if window.shape else values.number(view.read())


@native("operator.getitem")
def get(x: Any, key: Any) -> Any:
    options = [option for _, option in x.possible()] if isinstance(x, Choice) else []
    if all(isinstance(y, Array) for y in options) and len({y.dims for y in options}) == 1:
        indexing.get(options[0], key)  # So that every option shares the lengths that this computes.
    return _get(x, key)


@control.forks
def _get(x: Any, key: Any) -> Any:
    if isinstance(x, Array):
        return indexing.get(x, key)
    if values.is_number(x) and not values.is_weak(x):
        if isinstance(key, Traced | int):
            failures.fail(IndexError("invalid index to scalar variable."))
        return indexing.get(promotion.as_array(x), key)
    if isinstance(x, views.Flat):
        return get(x.read(), key)
    if x is np.r_ or x is np.c_:
        return _joined(key if isinstance(key, tuple) else (key,), by_columns=x is np.c_)
    computed = isinstance(key, slice) and not containers.is_concrete(key)
    if computed and isinstance(x, list | tuple) and x and all(map(values.is_number, x)):
        key = slice(*map(_pinned, (key.start, key.stop, key.step)))
        x = x if containers.is_concrete(key) else rows.Rows.of(x)
    if isinstance(x, rows.Rows):
        if isinstance(key, slice):
            return rows.Rows(get(x.array, key), x.weak, x.kind)
        return x.item(_position(x, key, x.array.dims[0], ""))
    if method := attributes.special(x, "__getitem__"):
        return calls.call(method, key)
    if isinstance(x, Scalar):
        failures.attempt(operator.getitem, operators.sample(x), 0)
    if isinstance(x, list | tuple | str) and isinstance(key, Traced):
        return pick(x, _position(x, key, len(x), ""))
    if values.type_of(x) is range and isinstance(key, Traced | int):
        sequence = iteration.as_sequence(x)
        return sequence.item(_position(x, key, sequence.length, ""))
    if isinstance(x, dict) and not containers.is_concrete(key):
        return _by_key(
            x, key, lambda found: x[found], lambda: failures.fail(failures.defer(KeyError, key))
        )
    what = (
        "This slice" if isinstance(key, slice) else f"This index into {attributes.a_type_name(x)}"
    )
    x, key = shapes.static(x) if isinstance(x, StandIn) else x, shapes.static(key, what)
    item = failures.attempt(operator.getitem, x, key)
    return (
        containers.track(item)
        if isinstance(key, slice) and isinstance(x, list)
        else constants.shared(item)
    )


def _pinned(bound: Any) -> Any:
    return None if bound is None else values.length(shapes.pinned(shapes.as_dim(bound)))


def _joined(items: Sequence[Any], by_columns: bool) -> Any:
    """`np.r_` and `np.c_`."""
    parts = []
    for item in items:
        if isinstance(item, str):
            raise UnsupportedError(
                "`np.r_` cannot be compiled with a string.", "Use np.concatenate."
            )
        if isinstance(item, slice):
            start, step = (
                0 if item.start is None else item.start,
                1 if item.step is None else item.step,
            )
            if isinstance(step, complex):
                item = calls.call(np.linspace, start, item.stop, int(abs(step)))
            else:
                item = calls.call(np.arange, start, item.stop, step)
        parts.append(promotion.as_operand(item))
    dtype = values.result_type(parts)
    arrays = [promotion.as_array(part, dtype) for part in parts]
    return (
        calls.call(np.column_stack, arrays)
        if by_columns
        else calls.call(np.concatenate, [calls.call(np.atleast_1d, x) for x in arrays])
    )


def _position(x: Any, key: Any, length: Dim, what: str) -> Dim:
    position, inside = indexing.wrap(ops.as_value(shapes.as_dim(key)), length)
    name = {"str": "string", "range": "range object"}.get(values.type_of(x).__name__, "tuple")
    name = "list" if issubclass(values.type_of(x), list) else name
    failures.require(inside, lambda: IndexError(f"{name}{what} index out of range"))
    return ops.as_dim(position)


def pick(items: Sequence[Any], position: Dim) -> Any:
    """The item at a position that is in range."""
    if isinstance(position, int):
        return constants.shared(items[position])
    if all(map(values.is_number, items)):
        table = promotion.as_array(list(items), values.result_type(items)).read()
        item = ops.view(table, Window.row(table.shape, position))
        return values.number(item, weak=all(map(values.is_weak, items)))

    def among(start: int, stop: int) -> Any:
        if stop - start == 1:
            return constants.shared(items[start])
        middle = (start + stop) // 2
        below = ops.less(position, middle)
        return control.branch(below, lambda: among(start, middle), lambda: among(middle, stop))

    return among(0, len(items))


def _by_key(mapping: dict[Any, Any], key: Any, found: Any, missing: Any) -> Any:
    def among(keys: Sequence[Any]) -> Any:
        if not keys:
            return missing()
        same = operators.truth(operators.binary("eq", key, keys[0]))
        return control.branch(same, lambda: found(keys[0]), lambda: among(keys[1:]))

    return among(list(mapping))


@native("operator.setitem")
@control.forks
def set_(x: Any, key: Any, value: Any) -> None:
    if isinstance(x, Array):
        return indexing.set_(x, key, value)
    if isinstance(x, views.Flat):
        return x.write(key, value)
    if isinstance(x, rows.Rows):
        raise UnsupportedError(
            "A list whose length is not fixed cannot be changed.", "Use an array."
        )
    if method := attributes.special(x, "__setitem__"):
        calls.call(method, key, value)
        return
    if not isinstance(x, list | dict):
        failures.fail(
            TypeError(f"'{attributes.type_name(x)}' object does not support item assignment")
        )
    if isinstance(x, list) and isinstance(key, Traced):
        position = ops.as_value(_position(x, key, len(x), " assignment"))
        key, value = (
            slice(None),
            [_either(ops.equal(position, k), value, x[k]) for k in range(len(x))],
        )
    elif isinstance(x, dict) and not containers.is_concrete(key):
        error = UnsupportedError(
            "A dict cannot gain a key that depends on the data.", "Use an array."
        )
        _by_key(x, key, lambda found: set_(x, found, value), lambda: failures.fail(error))
        return
    value = iteration.as_list(value) if isinstance(key, slice) else value
    containers.about_to_change(x)
    failures.attempt(operator.setitem, x, shapes.static(key, "This slice"), value)


def _either(test: control.Test, a: Any, b: Any) -> Any:
    return control.branch(test, lambda: a, lambda: b)


def container_method(x: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Run a method of a real list, tuple or dict, which only moves its items about."""
    if name == "sort":
        return set_(x, slice(None), calls.call(sorted, x, **kwargs))
    if name == "get" and args and not containers.is_concrete(args[0]):
        return _by_key(x, args[0], lambda found: x[found], lambda: [*args, None][1])
    if name in ("count", "index", "remove") and not containers.is_concrete((x, args)):
        if name != "remove":
            return calls.call_named(f"builtins.list.{name}", x, *args)
        raise UnsupportedError(
            f"`{name}` cannot be compiled for items that depend on the data.", "Write the loop."
        )
    if name in ("extend", "update"):
        args = tuple(calls.call(type(x), items) for items in args)
    elif name not in _MOVING:
        args = (*shapes.static(args[:1], "This key or position"), *args[1:])
    if name not in _READING:
        containers.about_to_change(x)
    result = failures.attempt(getattr(x, name), *args, **kwargs)
    return containers.track(result) if name in ("copy", "fromkeys") else result
