"""`executor=`: each outermost `pfor` is cut into shards, which run as an executor's tasks."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from loopwise.distributed import executors, worker
from loopwise.distributed.job import Job, Program
from loopwise.driver import pipeline
from loopwise.driver.options import Options
from loopwise.driver.split import Split, has_work_to_move
from loopwise.ir import DType, Function


def build(function: Function, strided: Collection[int], options: Options) -> pipeline.Runner:
    """The executor is the one in each call's own options."""
    if not has_work_to_move(function):
        raise ValueError("executor shares out a pfor or a vmap, but the result depends on neither")
    run_at = Split(function, Program).build(strided, options)

    def run(arguments: Sequence[Any], options: Options) -> list[Any]:
        with contextlib.closing(executors.connect(options.executor)) as workers:
            return run_at(_Executor(workers, worker.options_for_tasks(options)), arguments, options)

    return run


class _Executor(NamedTuple):
    """The `Place` of one call."""

    workers: executors.Workers
    options: Options

    def run(
        self, program: Program, count: int, inputs: Sequence[Any], outputs: Sequence[Any]
    ) -> None:
        Job(program, self.workers, self.options, count, inputs, outputs).run()

    def allocate(self, shape: Sequence[int], dtype: DType) -> Any:
        return np.empty(shape, dtype)

    def in_main_memory(self, argument: Any) -> Any:
        return argument
