"""What becomes of the examples that fail, under `errors="mask"` and `errors="collect"`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from loopwise import ir, ops
from loopwise.frontend.objects.protocol import Object
from loopwise.frontend.trace.model import Recipe, StandIn
from loopwise.ir import DType, Value
from loopwise.transforms import collecting
from loopwise.transforms.repeating import Again


def held_fill(fill: Any, dtype: DType) -> Any:
    """`fill` if this dtype can hold it, and otherwise zero. A float may be rounded."""
    if fill is None or (np.iscomplexobj(fill) and dtype.kind != "c"):
        return 0
    with np.errstate(all="ignore"):
        held = np.asarray(fill).astype(dtype)
    return held if dtype.kind in "fc" or held == fill else 0


class Gaps(NamedTuple):
    ok: Value
    fill: Any
    """For the results of the others, which otherwise hold zeros."""

    def blank(self, dtype: DType) -> Value:
        return ir.constant(held_fill(self.fill, dtype), dtype)

    def filled(self, stack: Value) -> Value:
        if not (blank := self.blank(stack.dtype)).const.tobytes().strip(b"\0"):
            return stack
        return ops.select(ops.fill_to(self.ok, stack.shape, 0), stack, blank)


@dataclass(eq=False)
class Failures(StandIn, Object):
    """The exception of each failed example, by its index. Only Python can look into it."""

    indices: Value
    report: collecting.Report
    grid: Sequence[Value] | None = None
    """The shape in which the examples lie, if an index is to be a tuple."""

    kind = dict
    rewrite = 'Return the failures, or use errors="mask" inside a compiled function.'

    @staticmethod
    def of(again: Again, ok: Value) -> "Failures":
        """The failed examples run again, to tell which check stopped them."""
        indices = ops.true_positions(ops.invert(ok))

        def index(k: Value) -> Value:
            return ops.row(indices, k)

        return Failures(indices, collecting.report(again, indices.shape[0], index))

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        if bounded:
            self.refuse("Printing")
        sent += [self.indices, *(self.grid or ()), *self.report.stacks]
        rank, count, errors = len(self.grid or ()), len(self.report.stacks), self.report.errors

        def make(got: Iterator[Any]) -> dict[Any, BaseException]:
            indices, grid = next(got), [int(next(got)) for _ in range(rank)]
            places = np.transpose(np.unravel_index(indices, grid)).tolist() if grid else None
            keys = indices.tolist() if places is None else map(tuple, places)
            return dict(zip(keys, errors([next(got) for _ in range(count)]), strict=True))

        return make
