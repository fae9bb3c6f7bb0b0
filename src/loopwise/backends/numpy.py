"""The IR run by NumPy alone, each op by its primitive's own definition: a second opinion."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from loopwise import ops
from loopwise.backends import progress
from loopwise.errors import describe_interruption
from loopwise.ir import Callee, Computed, Function, Op, Private, Region, Rules, Value
from loopwise.ops import derivatives
from loopwise.ops.memory import Lowered
from loopwise.ops.unbounded import is_unbounded
from loopwise.transforms.batch.control import batched_form
from loopwise.transforms.variance import Variance


class Interpreter:
    def __init__(self, function: Function) -> None:
        self.function = function
        _refuse_missing_slopes(function.body)

    def __call__(self, arguments: Sequence[Any]) -> list[Any]:
        params = self.function.body.params
        given = [np.asarray(x, param.dtype)[()] for x, param in zip(arguments, params, strict=True)]
        with np.errstate(all="ignore"):
            return [np.array(x, order="C") for x in _Run().region(self.function.body, given)]


def _refuse_missing_slopes(region: Region) -> None:
    for op in region.reach():
        if missing := derivatives.missing.found_in(op):
            raise derivatives.missing.refusal(missing, op.location)


class _Run:
    def __init__(self) -> None:
        self.values: dict[Value, Any] = {}
        self.listener = progress.listener.get()
        self.due = 0.0
        self.job: list[tuple[int, int]] = []
        """For each `pfor` or `chunked` that is running, the present index and the count."""

    def counting(self, total: int, step: int = 1) -> Iterator[Any]:
        for index in map(np.int64, range(0, total, step)):
            self.job.append((int(index), int(total)))
            self.report()
            yield index
            self.job.pop()

    def report(self) -> None:
        if self.listener and (now := time.monotonic()) > self.due:
            self.due = now + progress.INTERVAL
            self.listener(*(self.job[0] if self.job else (0, 1)))

    def get(self, value: Value) -> Any:
        return self.values[value] if value.region else value.const

    def region(self, region: Region, arguments: Sequence[Any] = ()) -> list[Any]:
        self.values.update(zip(region.params, arguments, strict=True))
        for op in region.ops:
            results = RULES[op](self, op, [self.get(x) for x in op.operands]) or ()
            self.values.update(zip(op.results, results, strict=True))
        return [self.get(x) for x in region.results]

    def shape(self, value: Value) -> tuple[int, ...]:
        return tuple(size if isinstance(size, int) else int(self.get(size)) for size in value.shape)

    def check(self, op: Op, operands: Sequence[Any]) -> None:
        if not operands[0]:
            raise _send(op, operands[1:])

    def while_(self, op: Op, state: Sequence[Any]) -> Sequence[Any]:
        try:
            while (tested := self.region(op.regions[0], state))[0]:
                state = self.region(op.regions[1], tested[1:])
                self.report()
        except KeyboardInterrupt as interruption:
            describe_interruption(interruption, op.location, None)
            raise
        return tested[1:]

    def chunked(self, op: Op, operands: Sequence[Any]) -> Sequence[Any]:
        total, size = operands
        stacks = [np.empty(self.shape(x), x.dtype) for x in op.results]
        for first in self.counting(total, size):
            parts = self.region(op.regions[0], [first, min(total - first, size)])
            for stack, part in zip(stacks, parts, strict=True):
                stack[first : first + size] = part
        return stacks

    def pfor(self, op: Op, operands: Sequence[Any]) -> Sequence[Any]:
        stacks = [np.zeros(self.shape(x), x.dtype) for x in op.results]
        for index in self.counting(operands[0]):
            for stack, row in zip(stacks, self.region(op.regions[0], [index]), strict=True):
                stack[index] = row
        return stacks


def _send(op: Op, operands: Sequence[Any]) -> Any:
    return op.attrs["message"].deliver([np.asarray(x)[()] for x in operands])


def _evaluate(run: _Run, op: Op, operands: Sequence[Any]) -> Sequence[Any]:
    return op.primitive.evaluate(op, *operands)


RULES = Rules[Callable[[_Run, Op, Sequence[Any]], Sequence[Any] | None]](
    'backend="numpy"',
    {
        **dict.fromkeys((Computed, Private, ops.foreign), _evaluate),
        ops.cond: lambda run, op, x: run.region(op.regions[0 if x[0] else 1]),
        ops.while_: _Run.while_,
        ops.pfor: _Run.pfor,
        ops.chunked: _Run.chunked,
        ops.apply: lambda run, op, x: run.region(op.attrs["function"].body, x),
        ops.call: lambda run, op, x: _call(op.attrs["callee"], x),
        ops.check: _Run.check,
        ops.notify: lambda run, op, x: _send(op, x),
        ops.persist: lambda run, op, x: (),
        ops.undefined: lambda run, op, x: [
            np.zeros(0 if is_unbounded(op.results[0]) else x, op.attrs["dtype"])
        ],
        derivatives.tape: lambda run, op, x: [[]],
        derivatives.push: lambda run, op, x: x[0].append(x[1]),
        derivatives.pop: lambda run, op, x: [x[0].pop()],
        derivatives.upper_bound: lambda run, op, x: x,
    },
    excludes=(Lowered, derivatives.Redirection, derivatives.missing),
)


def _call(callee: Callee, operands: Sequence[Any]) -> Sequence[Any]:
    function, body = callee.function, callee.function.body
    if callee.original:
        found = callee.original(*operands)
        pairs = zip(found if isinstance(found, tuple) else [found], body.results, strict=True)
        return [np.asarray(x).astype(result.dtype, copy=False)[()] for x, result in pairs]
    shape = np.broadcast_shapes(*map(np.shape, operands))
    if not shape:
        return _Run().region(body, operands)
    if 0 in shape:
        return [np.zeros(shape, result.dtype) for result in body.results]
    vectors = [np.broadcast_to(x, shape).reshape(-1) for x in operands]
    variance = function.derive(_call, lambda: Variance(body, dict.fromkeys(body.params)))
    count = np.int64(len(vectors[0]))
    found = _Run().region(batched_form(function, variance).body, [count, *vectors])
    return [np.reshape(x, shape) if np.ndim(x) else np.full(shape, x) for x in found]
