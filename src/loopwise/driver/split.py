"""A function in two parts: its outermost `pfor` ops, and the rest, which calls back to run them.

An argument goes straight to each `pfor` that reads it, and a `pfor` whose results are the
function's gives them straight to the caller. So an array need be in main memory only if the rest
uses it.
"""

import abc
import contextvars
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from loopwise import ir, ops
from loopwise.backends import progress
from loopwise.driver import pipeline
from loopwise.driver.options import Options
from loopwise.ir import DType, Function, Op, Region, Value
from loopwise.transforms.outlining.callback import callback
from loopwise.transforms.outlining.outline import Cut, Work, outline
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.simplify import remove_dead_code


class Place(abc.ABC):
    """Where the `pfor` ops of one call run."""

    @abc.abstractmethod
    def run(self, code: Any, work: Work) -> None:
        """`code` is what `Split` was given for the `pfor`. No array may be used afterwards."""

    def allocate(self, shape: Sequence[int], dtype: DType) -> Any:
        """An array for one of the call's results."""
        return np.empty(shape, dtype)

    def in_main_memory(self, argument: Any) -> Any:
        return argument


def report(done: int, total: int) -> None:
    """Tell whoever listens to this thread's call, as a back end would."""
    if listen := progress.listener.get():
        listen(done, total)


def has_work_to_move(function: Function) -> bool:
    """False if there are results, and no `pfor` plays a part in them."""
    return not function.body.results or any(x.primitive is ops.pfor for x in function.body.walk())


class Split:
    def __init__(self, function: Function, prepare: Callable[[Function], Any]) -> None:
        """`prepare` puts an outlined `pfor` into the form that some place needs."""
        self._rest = remove_dead_code(_Replacer(function.body, prepare).function(function))

    def build(
        self, strided: Collection[int], options: Options
    ) -> Callable[[Place, Sequence[Any], Options], list[Any]]:
        """Compile the rest. This gives a `Runner` that takes a place first."""
        run_rest, body = pipeline.build(self._rest, strided, options), self._rest.body
        used = _operands(body) | {*body.results}
        bypassed = [_is_array_argument(x, body) and x not in used for x in body.params]

        def run(place: Place, arguments: Sequence[Any], options: Options) -> list[Any]:
            local = [
                np.empty((0,) * x.ndim, x.dtype) if is_bypassed else place.in_main_memory(x)
                for x, is_bypassed in zip(arguments, bypassed, strict=True)
            ]
            token = _call.set(call := _Call(place, arguments, {}))
            try:
                found = run_rest(local, options)
            finally:
                _call.reset(token)
            return [call.results.get(k, x) for k, x in enumerate(found)]

        return run


class _Call(NamedTuple):
    place: Place
    arguments: Sequence[Any]
    results: dict[int, Any]
    """By position, those that a `pfor` has given."""


_call = contextvars.ContextVar[_Call]("call")


class _Loop(NamedTuple):
    """One `pfor`. Its `sources` and `targets` are positions among the call's arguments and results,
    or None for what the rest gives or takes."""

    code: Any
    cuts: Sequence[Cut | None]
    sources: Sequence[int | None]
    targets: Sequence[int | None]
    types: Sequence[ir.Type]
    """Of its results."""

    def fill(self, sent: Sequence[Any], lent: Sequence[Any]) -> None:
        """The rest sends the count, its inputs, and the lengths of the results that bypass it."""
        call, given, places = _call.get(), iter(sent), iter(lent)
        count = int(next(given))
        inputs = [next(given)[()] if k is None else call.arguments[k] for k in self.sources]
        for k, (dtype, shape) in zip(self.targets, self.types, strict=True):
            if k is not None:
                call.results[k] = call.place.allocate([int(next(given)) for _ in shape], dtype)
        outputs = [next(places) if k is None else call.results[k] for k in self.targets]
        call.place.run(self.code, Work(count, [*zip(inputs, self.cuts, strict=True)], outputs))


class _Replacer(Rewriter):
    """Leaves the rest, with a constant for each result that bypasses it."""

    def __init__(self, body: Region, prepare: Callable[[Function], Any]) -> None:
        super().__init__()
        self.body, self.prepare, self.operands = body, prepare, _operands(body)

    def op(self, op: Op) -> Sequence[Value]:
        if op.primitive is not ops.pfor:
            return super().op(op)
        outlined = outline(op)
        sources, targets = [*map(self.source, outlined.inputs)], [*map(self.target, op.results)]
        code, types = self.prepare(outlined.function), [x.type for x in op.results]
        loop = _Loop(code, outlined.cuts, sources, targets, types)
        inputs = [x for x in outlined.inputs if self.source(x) is None]
        kept = [x for x in op.results if self.target(x) is None]
        sizes = [ops.as_value(size) for x in op.results if x not in kept for size in x.shape]
        sent = self.values([op.operands[0], *inputs, *sizes])
        filled = iter(callback(loop.fill, sent, [*map(self.type, kept)]))
        return [next(filled) if k is None else ir.constant(False) for k in targets]

    def source(self, value: Value) -> int | None:
        return self.body.params.index(value) if _is_array_argument(value, self.body) else None

    def target(self, value: Value) -> int | None:
        results = self.body.results
        is_only_returned = results.count(value) == 1 and value not in self.operands
        return results.index(value) if is_only_returned else None


def _operands(body: Region) -> set[Value]:
    return {x for op in body.ops for x in op.free_values()}


def _is_array_argument(value: Value, body: Region) -> bool:
    return bool(value.shape) and value.region is body and value.op is None
