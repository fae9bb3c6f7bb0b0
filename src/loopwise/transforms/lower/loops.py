"""Loops over the elements of a shape: unrolled, in order, or in any order and on threads."""

import contextlib
import contextvars
import enum
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from loopwise import ir, ops
from loopwise.ir import INDEX, Dim, Shape, Type, Value
from loopwise.ops import dims, memory
from loopwise.transforms.sizes import is_small, most_elements

State = Sequence[Value]

SHARED = 2**15
"""Work on an array that may have this many elements is shared among threads,"""
PIECE = 2**13
"""in pieces of about this many."""
NARROW = 32
"""No axis is cut into shorter pieces, since its elements may go to lanes."""


class Level(enum.Enum):
    """What the code being lowered is."""

    CALLER = enum.auto()
    EXAMPLE = enum.auto()
    """One that has a thread to itself, and may use any that are idle."""
    PIECE = enum.auto()
    """Of work that is already shared among threads."""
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


def may_share() -> bool:
    return _level.get() in (Level.CALLER, Level.EXAMPLE)


def in_lanes() -> bool:
    return _level.get() is Level.LANES


def indices(shape: Any) -> Iterator[Shape]:
    """Every index of a static shape, in row-major order."""
    return itertools.product(*map(range, shape))


def fold(shape: Shape, state: State, step: Callable[[Shape, State], State], **marks: Any) -> State:
    """Thread `state` through `step` for each index of `shape`, in row-major order."""
    if 0 in shape:
        return state
    if is_small(shape):
        for index in indices(shape):
            state = step(index, state)
        return state

    def row(i: Value, state: State) -> State:
        return fold(shape[1:], state, lambda rest, state: step((i, *rest), state), **marks)

    return ops.counted_loop(shape[0], state, row, **marks)


def reorderable(combine: ops.Elementwise) -> dict[str, Any]:
    """The marks of a reduction. None in lanes, so that an example alone gets the same bits."""
    return {} if in_lanes() else {"any_order": True, "combine": combine}


def for_each(shape: Shape, action: Callable[[Shape], None], **marks: Any) -> None:
    def step(index: Shape, state: State) -> State:
        action(index)
        return state

    fold(shape, [], step, **marks)


def is_shared(shape: Shape) -> bool:
    """Whether work on so many elements goes to several threads."""
    return may_share() and most_elements(shape) >= SHARED


def launch(count: Dim, each: Callable[[Value], None], **attrs: bool) -> None:
    """A `launch` whose region is made by a function of the index."""
    level = Level.LANES if attrs["lanes"] else Level.EXAMPLE if attrs["examples"] else Level.PIECE
    with ir.current().nested(repeats=True) as body, running_on(level):
        each(body.add_param(Type(INDEX), ops.index_bounds(count)))
    memory.launch(count, body, **attrs)


def in_threads(count: Dim, task: Callable[[Dim], None]) -> None:
    """Run independent tasks, on all threads unless those are in use."""
    if count == 1 or not may_share():
        return for_each((count,), lambda index: task(index[0]))
    launch(count, task, examples=False, lanes=False)


class Pieces(NamedTuple):
    """An axis, cut into pieces of equal length but for the last."""

    total: Dim
    length: Dim

    @staticmethod
    def of(total: Dim, each: Shape, least: int) -> "Pieces":
        """For an axis each of whose positions stands for a loop over the shape `each`."""
        length = dims.floor_divide(PIECE // least, dims.maximum(dims.product(each), 1))
        return Pieces(total, dims.multiply(dims.maximum(length, 1), least))

    @property
    def number(self) -> Dim:
        """If one is sure to do, it is one, though that may be empty."""
        if most_elements((self.total,)) <= ops.as_value(self.length).bounds[0]:
            return 1
        return dims.ceiling_divide(self.total, self.length)

    def span(self, piece: Dim) -> tuple[Dim, Dim]:
        """Its first position and its length."""
        if self.number == 1:
            return 0, self.total
        first = dims.multiply(piece, self.length)
        return first, dims.minimum(dims.subtract(self.total, first), self.length)


def for_all(shape: Shape, action: Callable[[Shape], None], inner: Shape = ()) -> None:
    """As `for_each`, for independent actions, which may each loop over the shape `inner`."""
    if is_small(shape) or not is_shared(shape + inner):
        return for_each(shape, action, any_order=True)
    axis = len(shape) - 1
    while axis > 0 and most_elements(shape[axis:] + inner) < PIECE:
        axis -= 1
    rest = shape[axis + 1 :]
    pieces = Pieces.of(shape[axis], rest + inner, 1 if most_elements(rest) >= NARROW else NARROW)
    grid = *shape[:axis], pieces.number

    def task(number: Dim) -> None:
        *row, piece = dims.unravel(number, grid)
        first, length = pieces.span(piece)

        def shifted(k: Shape) -> None:
            action((*row, dims.add(first, k[0]), *k[1:]))

        for_each((length, *rest), shifted, any_order=True)

    in_threads(dims.product(grid), task)
