"""Arrays whose lengths differ between the sides of a branch, or the trips of a loop.

The IR gives each result of a `cond` or a `while` one shape. So such an array crosses as its lengths
and an unbounded array of its elements. That takes a copy, and hides the lengths from later nodes.

Most lengths that are computed turn out not to change. So they are at first assumed not to, and that
is checked at run time. Nothing is assumed once the graph has used an array whose lengths do change,
or while `proving_shapes`.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from loopwise import frontend, ir, ops
from loopwise.graph.nodes import Node
from loopwise.graph.raising.actions import refusal
from loopwise.ir import Dim, DType, Value
from loopwise.ops import dims, unbounded
from loopwise.ops.unbounded import Reach

WRONG_ASSUMPTION = (
    "Run the graph with `Graph.run`, which compiles it again for lengths that change."
)
"""The advice in the refusal, when a length was assumed to stay the same and does not."""

UNLIKE_RANKS = "The number of axes of a value depends on the data."

is_proving = ContextVar("is_proving", default=False)


@contextlib.contextmanager
def proving_shapes() -> Iterator[None]:
    """Within this, a computed length is never taken for a constant one."""
    token = is_proving.set(True)
    try:
        yield
    finally:
        is_proving.reset(token)


@dataclass(frozen=True, eq=False)
class Elastic:
    elements: Value
    has_rank: Value
    """False for an empty array with another number of axes. TensorFlow's `pfor` leaves those in the
    variables of a loop that is about to end."""
    lengths: tuple[Value, ...]

    @property
    def dtype(self) -> DType:
        return self.elements.dtype


def _rank(x: Value | Elastic) -> int:
    return len(x.shape if isinstance(x, Value) else x.lengths)


def _gives_way(x: Any, other: Any) -> bool:
    """Whether `x` is to take the rank of `other`."""
    if not (isinstance(x, Value) and 0 in x.shape and isinstance(other, Value | Elastic)):
        return False
    return _rank(x) != _rank(other) and not (isinstance(other, Value) and 0 in other.shape)


def stretched(x: Any, other: Any) -> Any:
    """An array as an `Elastic`, to meet `other`. Anything else stays as it is."""
    if not isinstance(x, Value):
        return x
    if _gives_way(x, other):
        lengths = (ops.as_value(0),) * _rank(other)
        return Elastic(unbounded.empty(x.dtype), ir.constant(False), lengths)
    elements = unbounded.write(unbounded.empty(x.dtype), 0, x, None, Reach.NEXT)
    return Elastic(elements, ir.constant(True), tuple(map(ops.as_value, x.shape)))


class Elasticity:
    """Decides, for one pass over a graph, which arrays are `Elastic`."""

    def __init__(self) -> None:
        self.assumes = not is_proving.get()

    def is_needed(self, a: Any, b: Any, outer: ir.Region) -> bool:
        """For the things that a variable holds on two paths that meet in `outer`."""
        if isinstance(a, Elastic) or isinstance(b, Elastic) or _gives_way(a, b) or _gives_way(b, a):
            return True
        shapes = [x.shape for x in (a, b) if isinstance(x, Value)]
        is_one_rank = len({*map(len, shapes)}) == 1
        return is_one_rank and not all(
            self._agree(axis, outer) for axis in zip(*shapes, strict=True)
        )

    def _agree(self, lengths: Sequence[Dim], outer: ir.Region) -> bool:
        """Whether one length from `outer` serves for all these."""

        def is_visible(n: Dim) -> bool:
            return outer.sees(ops.as_value(n).region)

        if len({*lengths}) == 1 and is_visible(lengths[0]):
            return True
        distinct = {*map(frontend.specialized, lengths)}
        may_be_equal = self.assumes and sum(isinstance(n, int) for n in distinct) <= 1
        return any(map(is_visible, distinct)) and (len(distinct) == 1 or may_be_equal)

    def read(self, x: Any, node: Node) -> Any:
        """The inverse of `stretched`, for a value of `node`."""
        if not isinstance(x, Elastic):
            return x
        self.assumes = False
        frontend.require(x.has_rank, lambda: refusal(node, UNLIKE_RANKS))
        shape = (dims.minimum(dims.maximum(ops.as_dim(n), 0), ir.MAX_LENGTH) for n in x.lengths)
        return unbounded.read(x.elements, 0, tuple(shape), Reach.INSIDE)
