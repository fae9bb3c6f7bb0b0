"""Shapes with run-time lengths: comparing them, broadcasting, and making them constant."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from loopwise import ir, nests, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.objects import attributes, iteration, values
from loopwise.frontend.objects.values import Array, Choice, Scalar, StandIn, Traced
from loopwise.frontend.trace import control, failures, state
from loopwise.ir import INDEX, Dim, Shape, Value
from loopwise.ops import Window


def of(x: Any) -> Shape:
    return x.dims if isinstance(x, Array) else ()


def as_tuple(shape: Shape) -> tuple[Any, ...]:
    """The shape as the program sees it."""
    return tuple(map(values.length, shape))


@control.forks
def _integer(x: Any) -> Any:
    if isinstance(x, Traced) and not of(x) and (x.dtype.kind in "iu" or x.kind is bool):
        return Scalar(ops.cast(x.read(), INDEX), weak=True)
    if isinstance(x, StandIn):
        name = attributes.type_name(x)
        failures.fail(TypeError(f"'{name}' object cannot be interpreted as an integer"))
    return failures.attempt(operator.index, x)


def as_dim(x: Any) -> Dim:
    """`operator.index(x)`."""
    x = x if type(x) is int else _integer(x)
    return state.current().captures.settle(x.value) if isinstance(x, Scalar) else int(x)


def pinned(size: Dim) -> Dim:
    return state.current().captures.pin(size)


def static(x: Any, what: str = "A value that must be known when compiling") -> Any:
    """The real value of `x`, guarded; or a refusal if it depends on an example's data."""
    return nests.map_leaves(lambda leaf: _static_leaf(leaf, what), x)


def _static_leaf(x: Any, what: str) -> Any:
    if isinstance(x, iteration.Range):
        return range(*static((x.start, x.stop, x.step), what))
    if isinstance(x, Choice) and len(options := x.possible()) == 1:
        return static(options[0][1], what)
    if not isinstance(x, StandIn):
        return x
    if isinstance(x, Traced):
        value = x.read()
        if value.type == ir.Type(INDEX):
            value = ops.as_value(full_length(value))
        if (present := state.current().captures.fix(value)) is not None:
            if isinstance(x, Scalar):
                return present.item() if x.weak else present
            present = np.array(present)
            present.flags.writeable = False
            return present
    raise UnsupportedError(
        f"{what} depends on the data.", "Compute it outside the function, or from shapes alone."
    )


def full_length(size: Dim) -> Dim:
    """`size` as a constant if it can be one: a slice like `x[i:i + 3]` must then lie within `x`."""
    trace, size = state.current(), pinned(size)
    if isinstance(size, Value) and size in trace.nominal:
        return agree(trace.nominal[size], size, _cut_short)
    return size


def _cut_short(wanted: int, got: int) -> ValueError:
    return ValueError(f"a slice has {got} elements where the other examples' have {wanted}")


def agree(a: Dim, b: Dim, error: Callable[..., BaseException], *details: Any) -> Dim:
    """The length that `a` and `b` must both be; else fail with `error(*details or (a, b))`."""
    trace = state.current()
    a, b = trace.captures.settle(a), trace.captures.settle(b)
    if a == b:
        return a
    if isinstance(a, int) or isinstance(b, int):
        a, b = pinned(a), pinned(b)
    elif trace.captures.equate(a, b):
        return trace.captures.settle(a)
    same = ops.equal(ops.as_value(a), ops.as_value(b))
    failures.require(same, error, *(details or as_tuple((a, b))))
    known, other = (a, b) if isinstance(a, int) or not isinstance(b, int) else (b, a)
    if isinstance(known, int) and isinstance(other, Value):
        trace.path.facts[other] = known
    return known


def require_equal(a: Shape, b: Shape, error: Callable[..., BaseException]) -> Shape:
    details = as_tuple(a), as_tuple(b)
    failures.require(len(a) == len(b), error, *details)
    return tuple(agree(x, y, error, *details) for x, y in zip(a, b, strict=True))


def spelled(shape: tuple[int, ...]) -> str:
    """As in NumPy's errors."""
    return str(shape).replace(" ", "")


def _not_broadcastable(*all_shapes: tuple[int, ...]) -> ValueError:
    listed = " ".join(map(spelled, all_shapes))
    return ValueError(f"operands could not be broadcast together with shapes {listed} ")


def broadcast(
    all_shapes: Sequence[Shape], error: Callable[..., BaseException] = _not_broadcastable
) -> Shape:
    if len(distinct := {shape for shape in all_shapes if shape}) < 2:
        return next(iter(distinct), ())
    result: list[Dim] = [1] * max(map(len, all_shapes))
    details = [as_tuple(shape) for shape in all_shapes]
    for shape in all_shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            result[axis] = _broadcast_size(result[axis], size, error, details)
    return tuple(result)


def _comparable(a: Dim, b: Dim) -> tuple[Dim, Dim]:
    """Use guards to learn as much as possible about whether two lengths are equal."""
    captures = state.current().captures
    a, b = captures.settle(a), captures.settle(b)
    if a == b or 1 in (a, b):
        return a, b
    if isinstance(a, Value) and isinstance(b, Value):
        if captures.equate(a, b):
            return captures.settle(a), captures.settle(b)
        if a not in captures.inputs or b not in captures.inputs:
            return a, b
    return pinned(a), pinned(b)


def _broadcast_size(a: Dim, b: Dim, error: Callable[..., BaseException], details: Any) -> Dim:
    a, b = _comparable(a, b)
    if a == b or 1 in (a, b):
        return b if a == 1 else a
    x, y = ops.as_value(a), ops.as_value(b)
    either_one = ops.bitwise_or(ops.equal(x, 1), ops.equal(y, 1))
    failures.require(ops.bitwise_or(ops.equal(x, y), either_one), error, *details)
    return b if isinstance(b, int) else ops.as_dim(ops.select(ops.equal(x, 1), y, x))


def _not_assignable(source: tuple[int, ...], target: tuple[int, ...]) -> ValueError:
    return ValueError(
        f"could not broadcast input array from shape {spelled(source)} into shape {spelled(target)}"
    )


def stretching(source: Shape, target: Shape) -> Window:
    """The window that broadcasts an array of shape `source` to `target`."""
    details = as_tuple(source), as_tuple(target)
    steps = [[0] * len(source) for _ in target]
    for axis, size in enumerate(source):
        position = axis + len(target) - len(source)
        size, wanted = _comparable(size, target[position] if position >= 0 else 1)
        step: Any = int(size != 1)
        if size != wanted and size != 1:
            one = ops.equal(ops.as_value(size), 1)
            same = ops.equal(ops.as_value(size), ops.as_value(wanted))
            failures.require(ops.bitwise_or(one, same), _not_assignable, *details)
            step = ops.as_dim(ops.select(one, 0, 1))
        if position >= 0:
            steps[position][axis] = step if wanted != 1 else 1
    settle = state.current().captures.settle
    return Window((0,) * len(source), tuple(map(settle, target)), tuple(map(tuple, steps)))


def stretch(value: Value, target: Shape) -> Value:
    """`value` broadcast to `target`, except that a scalar stays one."""
    if not value.shape or value.shape == target:
        return value
    return ops.view(value, stretching(value.shape, target))


def stretch_together(
    parts: Sequence[Value], error: Callable[..., BaseException] = _not_broadcastable
) -> list[Value]:
    shape = broadcast([part.shape for part in parts], error)
    return [stretch(part, shape) for part in parts]


def axis_index(axis: Any, rank: int) -> int:
    normalize = np.lib.array_utils.normalize_axis_index
    return int(failures.attempt(normalize, static(axis, "The axis"), rank))
