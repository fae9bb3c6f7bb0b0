"""Broadcasting, for shapes with run-time lengths."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from loopwise import ops
from loopwise.frontend.objects import protocol
from loopwise.frontend.trace import failures, sizes, state
from loopwise.ir import FLOAT, MAX_LENGTH, Dim, Shape, Value
from loopwise.ops import Window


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
    details = all_shapes
    for shape in all_shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            result[axis] = _broadcast_size(result[axis], size, error, details)
    require_countable(tuple(result), all_shapes)
    return tuple(result)


def _too_big(count: float) -> BaseException:
    if count >= 2**60:
        return failures.as_python(lambda: np.empty((2**60, 2**60)))()
    return MemoryError(f"Unable to allocate an array of {count:.0f} elements")


def require_countable(shape: Shape, sources: Sequence[Shape] = ()) -> None:
    """Fail if an array could not exist. It may never be stored, but its size must not wrap."""
    axes, *others = ([sizes.known(n) for n in x if n != 1] for x in (shape, *sources))
    lengths = [*map(ops.as_value, axes)]
    is_new = len(axes) > 1 and axes not in others and not state.current().captures.symbols
    if is_new and math.prod(x.bounds[1] for x in lengths) > MAX_LENGTH:
        count = functools.reduce(ops.multiply, (ops.cast(size, FLOAT) for size in lengths))
        failures.require(ops.less_equal(count, MAX_LENGTH), _too_big, count)


def _broadcast_size(
    a: Dim, b: Dim, error: Callable[..., BaseException], details: Sequence[Shape]
) -> Dim:
    a, b = sizes.comparable(a, b)
    if a == b or 1 in (a, b):
        return b if a == 1 else a
    x, y = ops.as_value(a), ops.as_value(b)
    either_one = ops.bitwise_or(ops.equal(x, 1), ops.equal(y, 1))
    failures.require(ops.bitwise_or(ops.equal(x, y), either_one), error, *details)
    if isinstance(b, int):
        return b
    size = ops.as_dim(ops.select(ops.equal(x, 1), y, x))
    if isinstance(size, Value) and (nominal := sizes.nominal_of(x) or sizes.nominal_of(y)):
        state.current().nominal.setdefault(size, nominal)
    return size


def _not_assignable(source: tuple[int, ...], target: tuple[int, ...]) -> ValueError:
    return ValueError(
        f"could not broadcast input array from shape {spelled(source)} into shape {spelled(target)}"
    )


def stretching(source: Shape, target: Shape) -> Window:
    """The window that broadcasts an array of shape `source` to `target`."""
    details = source, target
    steps: list[list[Dim]] = [[0] * len(source) for _ in target]
    for axis, size in enumerate(source):
        position = axis + len(target) - len(source)
        size, wanted = sizes.comparable(size, target[position] if position >= 0 else 1)
        step: Dim = int(size != 1)
        if size != wanted and size != 1:
            one = ops.equal(ops.as_value(size), 1)
            same = ops.equal(ops.as_value(size), ops.as_value(wanted))
            failures.require(ops.bitwise_or(one, same), _not_assignable, *details)
            step = ops.as_dim(ops.select(one, 0, 1))
        if position >= 0:
            steps[position][axis] = step if wanted != 1 else 1
    return Window((0,) * len(source), tuple(map(sizes.known, target)), tuple(map(tuple, steps)))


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


def axis_index(axis: object, rank: int) -> int:
    normalize = np.lib.array_utils.normalize_axis_index
    return int(failures.attempt(normalize, protocol.specialize(axis, "The axis"), rank))
