"""From the front end's IR to something that runs."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias

from loopwise.api.options import Options
from loopwise.backends.native import Executable
from loopwise.backends.numpy import Interpreter
from loopwise.ir import Function, Op
from loopwise.transforms.batch import BatchFailure, batch, prefers_batch
from loopwise.transforms.fastmath import relax
from loopwise.transforms.masking import unmask
from loopwise.transforms.nesting import merge_nests

Runner: TypeAlias = Callable[[Sequence[Any], Options], list[Any]]
"""From the arguments and the call's options, the results."""

compiling = threading.RLock()
"""Held while anything compiles: LLVM and the front end's caches are shared."""


def build(function: Function, strided: Collection[int], options: Options) -> Runner:
    native = options.backend == "native"

    def in_batch(pfor: Op) -> bool:
        if options.strategy == "auto":
            return not native or prefers_batch(pfor)
        return options.strategy == "batch"

    def load(function: Function) -> Runner:
        with compiling:
            function = merge_nests(function)
            loaded = Executable(function, strided).load() if native else Interpreter(function)
        return lambda arguments, options: loaded(arguments, options.thread_count())

    function = unmask(function, lambda pfor: not native or in_batch(pfor))
    function = relax(function) if options.fastmath else function
    batched = batch(function, in_batch, Options().thread_count() if native else 1)
    if batched is function:
        return load(function)
    in_batches, in_order = load(batched), functools.cache(lambda: load(function))

    def run(arguments: Sequence[Any], options: Options) -> list[Any]:
        with contextlib.suppress(BatchFailure):
            return in_batches(arguments, options)
        return in_order()(arguments, options)  # To raise the lowest failing example's own error.

    return run
