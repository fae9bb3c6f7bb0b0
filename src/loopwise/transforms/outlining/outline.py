"""A `pfor` as a function that runs any range of its iterations, on only the rows that they read.

An array is *cut* if iteration `i` reads nothing of it but row `i` along one axis, or the rows
`i + k * count`, as the partial sums of a gradient do. Any other is shared by all iterations.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from loopwise import ir, ops
from loopwise.errors import UnsupportedError
from loopwise.ir import INDEX, MAX_LENGTH, Dim, Function, Op, Type, Value
from loopwise.ops import dims
from loopwise.ops.unbounded import is_unbounded
from loopwise.transforms.inlining import outer_values
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.simplify import remove_dead_code


class Cut(NamedTuple):
    axis: int
    cyclic: bool
    """Whether row `r` belongs to iteration `r % count`. Otherwise it belongs to iteration `r`."""

    def take(self, array: Any, shard: range, count: int) -> Any:
        """A copy of the rows of some iterations."""
        length, leading = array.shape[self.axis], (slice(None),) * self.axis
        if not self.cyclic:
            return array[*leading, shard.start : shard.stop].copy()
        rows = np.add.outer(np.arange(0, length, count), np.arange(shard.start, shard.stop))
        return array[*leading, rows[rows < length]]


class Outline(NamedTuple):
    function: Function
    """It takes the first index, the number of iterations, and the inputs. One that is cut comes
    after its length."""
    inputs: list[Value]
    """What the `pfor` uses from outside."""
    cuts: list[Cut | None]
    """For each input."""


class Work(NamedTuple):
    """One run of an outlined `pfor`, which is to fill `outputs`."""

    iterations: int
    inputs: Sequence[tuple[Any, Cut | None]]
    outputs: Sequence[Any]

    def sharing(self, share: Callable[[Any], Any]) -> Work:
        """The same, with `share(x)` for each input that is not cut."""
        return self._replace(inputs=[(x if cut else share(x), cut) for x, cut in self.inputs])

    def arguments(self, shard: range, take: Callable[..., Any] = Cut.take) -> list[Any]:
        """Those of the outlined function, for some of the iterations."""
        arguments: list[Any] = [shard.start, len(shard)]
        for x, cut in self.inputs:
            if cut:
                x = take(cut, x, shard, self.iterations)
                arguments.append(x.shape[cut.axis])
            arguments.append(x)
        return arguments


def refuse_answers(function: Function, where: str) -> None:
    """For a function whose examples run `where`, out of Python's reach."""
    for pfor in (op for op in function.body.walk() if op.primitive is ops.pfor):
        for op in pfor.regions[0].reach():
            if op.primitive is ops.foreign:
                raise UnsupportedError(
                    f"`{op.attrs['message']}` needs an answer from this Python process, which an "
                    f"example cannot get {where}.",
                    "Run the function here, or make that call outside it.",
                    op.location,
                )


def outline(pfor: Op) -> Outline:
    (body,), rows = pfor.regions, _Rows(pfor)
    inputs = sorted(outer_values(body), key=lambda x: bool(x.shape))
    if any(map(is_unbounded, inputs)):
        raise UnsupportedError(
            "Examples that run on an executor cannot read a container that grew before them.",
            "Make an array of it first: np.array(items)",
            pfor.location,
        )
    cuts = [rows.cut(x) for x in inputs]
    with ir.Builder().active() as builder:
        builder.location = pfor.location
        rewriter = _Shard(rows, {x: cut for x, cut in zip(inputs, cuts, strict=True) if cut})
        rewriter.copy_params(inputs)
        with builder.nested(repeats=True) as each:
            rewriter.begin(each.add_param(Type(INDEX), ops.index_bounds(rewriter.size)))
            each.results = rewriter.inline(body)
        builder.root.results = [*builder.emit(ops.pfor, [rewriter.size], [each], **pfor.attrs)]
    return Outline(remove_dead_code(Function("shard", builder.root)), inputs, cuts)


class _Rows:
    """Which rows of outer arrays the iterations of a `pfor` read."""

    def __init__(self, pfor: Op) -> None:
        (body,) = pfor.regions
        self.index, self.count = body.params[0], ops.as_dim(pfor.operands[0])
        self.users: dict[Value, list[Op]] = {x: [pfor] for x in body.results}
        for op in body.walk():
            for x in (*op.operands, *(x for region in op.regions for x in region.results)):
                self.users.setdefault(x, []).append(op)

    def cycle(self, position: Dim) -> Dim | None:
        """The `k` for which `position` is `index + k * count`, if there plainly is one."""
        if position is self.index:
            return 0
        total = position.made_by(ops.add) if isinstance(position, Value) else None
        for index, offset in _both_ways(total):
            for k, count in _both_ways(offset.made_by(ops.multiply)):
                if index is self.index and ops.as_dim(count) == self.count and k.bounds[0] >= 0:
                    return k
        return None

    def cut(self, array: Value) -> Cut | None:
        users = self.users.get(array, [])
        if not array.shape or any(op.primitive is not ops.view for op in users):
            return None
        windows = [ops.view.window(op) for op in users]
        for axis in range(len(array.shape)):
            cycles = [self.cycle(window.starts[axis]) for window in windows]
            moves = any(step[axis] != 0 for window in windows for step in window.steps)
            if None not in cycles and not moves:
                return Cut(axis, any(k != 0 for k in cycles))
        return None


def _both_ways(op: Op | None) -> Sequence[Sequence[Value]]:
    return (op.operands, op.operands[::-1]) if op else ()


class _Shard(Rewriter):
    """The index stays global, for errors and all else. Only the reads of cut arrays are moved."""

    def __init__(self, rows: _Rows, cuts: dict[Value, Cut]) -> None:
        super().__init__()
        self.rows, self.cuts = rows, cuts
        self.first, self.size = _length_param(), _length_param()

    def copy_param(self, param: Value) -> Value:
        if not (cut := self.cuts.get(param)):
            return super().copy_param(param)
        dtype, shape = self.type(param)
        shape = (*shape[: cut.axis], _length_param(), *shape[cut.axis + 1 :])
        self.copies[param] = ir.current().region.add_param(Type(dtype, shape), param.known_bounds)
        return self.copies[param]

    def begin(self, local: Value) -> None:
        self.local = local
        index = self.copies[self.rows.index] = ops.add(self.first, local)
        index.known_bounds = self.rows.index.known_bounds

    def op(self, op: Op) -> Sequence[Value]:
        if op.primitive is not ops.view or not (cut := self.cuts.get(op.operands[0])):
            return super().op(op)
        window = ops.view.window(op)
        cycle = self.rows.cycle(window.starts[cut.axis])
        assert cycle is not None
        parts = [*map(self.dim, window.parts())]
        parts[cut.axis] = dims.dot([self.dim(cycle)], [self.size], self.local)
        return [ops.view(self.value(op.operands[0]), ops.Window.parse(len(window.starts), parts))]


def _length_param() -> Value:
    return ir.current().region.add_param(Type(INDEX), (0, MAX_LENGTH))
