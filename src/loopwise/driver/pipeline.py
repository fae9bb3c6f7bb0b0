"""From the front end's IR to something that runs."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias

from loopwise.driver import disk_cache
from loopwise.driver.options import Options
from loopwise.ir import Function, Op
from loopwise.transforms.batch import BatchFailure, batch, batch_preference
from loopwise.transforms.fastmath import relax
from loopwise.transforms.masking import unmask
from loopwise.transforms.nesting import merge_nests

Runner: TypeAlias = Callable[[Sequence[Any], Options], list[Any]]
"""From the arguments and the call's options, the results."""
Builder: TypeAlias = Callable[[Function, Collection[int], Options], Runner]
"""From a function, the positions of its strided parameters, and the options."""

compiling = threading.RLock()
"""Held while anything compiles: LLVM and the front end's caches are shared."""


def in_batch(pfor: Op, options: Options) -> bool:
    if options.strategy != "auto" or options.backend == "cuda":
        return options.strategy == "batch"
    return options.backend == "numpy" or batch_preference(pfor) is not None


class Stages:
    """A function after the transforms that its options call for."""

    def __init__(self, function: Function, options: Options) -> None:
        chosen, native = functools.partial(in_batch, options=options), options.backend != "numpy"
        function = unmask(function, lambda pfor: not native or chosen(pfor))
        self._unbatched = relax(function) if options.fastmath else function
        batched = batch(self._unbatched, chosen, Options().thread_count() if native else 1)
        self.is_batched = batched is not self._unbatched
        self.first = merge_nests(batched)
        """What a call runs first. If that is batched and fails, it runs `in_lanes`."""

    @property
    def in_lanes(self) -> Function:
        return merge_nests(self._unbatched) if self.is_batched else self.first


def _load(
    function: Function, strided: Collection[int], backend: str
) -> Callable[[Sequence[Any], int], list[Any]]:
    """A back end is imported when it is first used."""
    if backend == "numpy":
        from loopwise.backends.numpy import Interpreter

        return Interpreter(function)
    from loopwise.backends.native import Executable

    return Executable(function, strided).load(disk_cache.cached)


def build(function: Function, strided: Collection[int], options: Options) -> Runner:
    def load(function: Function) -> Runner:
        loaded = _load(function, strided, options.backend)
        return lambda arguments, options: loaded(arguments, options.thread_count())

    with compiling:
        stages = Stages(function, options)
        first = load(stages.first)
    if not stages.is_batched:
        return first

    @functools.cache
    def in_lanes() -> Runner:
        with compiling:
            return load(stages.in_lanes)

    def run(arguments: Sequence[Any], options: Options) -> list[Any]:
        with contextlib.suppress(BatchFailure):
            return first(arguments, options)
        return in_lanes()(arguments, options)  # To raise the lowest failing example's own error.

    return run
