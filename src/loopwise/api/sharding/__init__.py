"""Running a function's `pfor` ops on an executor.

Each outermost `pfor` is outlined, and replaced by a callback that runs it in shards. What is left
is compiled as usual and runs in the calling process, so a `pfor` may stand in a loop or a branch.
This happens after differentiation, whose sums are `pfor` ops over a fixed set of partial sums: they
shard like any other, and keep their bits.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Sequence
from typing import Any

from loopwise import ops
from loopwise.api import pipeline
from loopwise.api.options import Options
from loopwise.api.progress import Bar
from loopwise.api.sharding import executors, worker
from loopwise.api.sharding.callback import callback
from loopwise.api.sharding.job import Call, Job, Program
from loopwise.api.sharding.outline import outline
from loopwise.frontend import Translation
from loopwise.ir import Op, Value
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.simplify import remove_dead_code

_call: contextvars.ContextVar[Call] = contextvars.ContextVar("call")


def build(translation: Translation, options: Options) -> pipeline.Runner:
    function, nested = translation.function, translation.executor
    if function.body.results and not any(op.primitive is ops.pfor for op in function.body.walk()):
        raise ValueError("executor shares out a pfor or a vmap, but the result depends on neither")
    local = remove_dead_code(_Replacer().function(function, {}))
    run_locally = pipeline.build(local, translation.strided, options)

    def run(arguments: Sequence[Any], options: Options) -> list[Any]:
        workers = executors.connect(nested if options.executor is None else options.executor)
        with contextlib.closing(workers), Bar() as bar:
            call = Call(
                workers, worker.options_for_tasks(options), bar if options.progress else None
            )
            token = _call.set(call)
            try:
                return run_locally(arguments, options)
            finally:
                _call.reset(token)

    return run


class _Replacer(Rewriter):
    def op(self, op: Op) -> Sequence[Value]:
        if op.primitive is not ops.pfor:
            return super().op(op)
        outlined = outline(op)
        inputs = self.values([op.operands[0], *outlined.inputs])
        fill = functools.partial(_run_job, Program(outlined))
        return callback(fill, inputs, [*map(self.type, op.results)])


def _run_job(program: Program, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
    Job(program, _call.get(), inputs, outputs).run()
