"""Loops over the elements of a shape: unrolled, in order, or on lanes and threads."""

import contextlib
import contextvars
import enum
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from loopwise import ir, ops
from loopwise.ir import INDEX, Dim, Shape, Type, Value
from loopwise.ops import dims, memory

State = Sequence[Value]

SMALL = 16
"""Arrays of up to this many elements are kept as scalars, and loops over them are unrolled."""
LARGE = 128
"""Outside lanes, work on an array that may have this many elements runs on lanes itself."""
NARROW = 8
"""Lanes do not run along an axis that is shorter than this."""


class Level(enum.Enum):
    """What the code being lowered runs on."""

    CALLER = enum.auto()
    THREADS = enum.auto()
    LANES = enum.auto()


_level = contextvars.ContextVar("level", default=Level.CALLER)
level = _level.get


@contextlib.contextmanager
def running_on(level: Level) -> Iterator[None]:
    token = _level.set(level)
    try:
        yield
    finally:
        _level.reset(token)


def is_outermost() -> bool:
    return _level.get() is Level.CALLER


def in_lanes() -> bool:
    return _level.get() is Level.LANES


def is_small(shape: Shape) -> bool:
    size = ir.static_size(shape)
    return size is not None and size <= SMALL


def indices(shape: Any) -> Iterator[Shape]:
    """Every index of a static shape, in row-major order."""
    return itertools.product(*map(range, shape))


def fold(shape: Shape, state: State, step: Callable[[Shape, State], State]) -> State:
    """Thread `state` through `step` for each index of `shape`, in row-major order."""
    if 0 in shape:
        return state
    if is_small(shape):
        for index in indices(shape):
            state = step(index, state)
        return state

    def row(i: Value, state: State) -> State:
        return fold(shape[1:], state, lambda rest, state: step((i, *rest), state))

    return ops.counted_loop(shape[0], state, row)


def for_each(shape: Shape, action: Callable[[Shape], None]) -> None:
    def step(index: Shape, state: State) -> State:
        action(index)
        return state

    fold(shape, [], step)


def most_elements(shape: Shape) -> int:
    return math.prod(ops.as_value(size).bounds[1] for size in shape)


def is_large(shape: Shape) -> bool:
    return most_elements(shape) >= LARGE


def launch(counts: Sequence[Dim], each: Callable[..., None], **attrs: bool) -> None:
    """A `launch` whose region is made by a function of an index for each count."""
    level = Level.LANES if attrs.get("lanes", True) else Level.THREADS
    with ir.current().nested(repeats=True) as body, running_on(level):
        each(*(body.add_param(Type(INDEX), ops.index_bounds(count)) for count in counts))
    memory.launch(counts, body, **attrs)


def in_threads(count: Dim, task: Callable[[Dim], None]) -> None:
    """Run independent tasks, on all threads unless those are in use."""
    if count == 1 or not is_outermost():
        return for_each((count,), lambda index: task(index[0]))
    launch([count], task, lanes=False)


def for_all(shape: Shape, action: Callable[[Shape], None], inner: Shape = ()) -> None:
    """As `for_each`, for independent actions, which may each loop over the shape `inner`."""
    axis = len(shape) - 1
    while axis > 0 and ops.as_value(shape[axis]).bounds[1] < NARROW:
        axis -= 1
    if in_lanes() or is_small(shape) or not is_large(shape + inner):
        return for_each(shape, action)

    def lane(column: Value, row: Value) -> None:
        index = (*dims.unravel(row, shape[:axis]), column)
        for_each(shape[axis + 1 :], lambda rest: action((*index, *rest)))

    launch([shape[axis], dims.product(shape[:axis])], lane)
