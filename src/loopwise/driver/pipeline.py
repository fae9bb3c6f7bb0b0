"""From the front end's IR to something that runs."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from loopwise import ops
from loopwise.collector import collection_paused
from loopwise.driver import disk_cache, messages, passes
from loopwise.driver.attempts import Attempt
from loopwise.driver.options import Options
from loopwise.driver.passes import Plan
from loopwise.ir import Function
from loopwise.transforms.batch import BatchFailure
from loopwise.transforms.lower import Convention
from loopwise.transforms.speculation import Surprise, speculative

if TYPE_CHECKING:
    from loopwise.backends.llvm.target import Target
    from loopwise.backends.native import Executable, Loaded

Runner: TypeAlias = Callable[[Sequence[Any], Options], list[Any]]
"""From the arguments and the call's options, the results."""
Builder: TypeAlias = Callable[[Function, Collection[int], Options], Runner]
"""From a function, the positions of its strided parameters, and the options."""

compiling = threading.RLock()
"""Held while anything compiles: LLVM and the front end's caches are shared."""


def to_machine_code(
    function: Function, plan: Plan, target: Target | None = None
) -> tuple[Executable, Function]:
    """For a function that has been through the passes on arrays. Also gives its last form."""
    from loopwise.backends.llvm.target import host
    from loopwise.backends.native import Executable

    target = target or host()
    plan = replace(plan, vectors=target.vectors)
    lowered = passes.run(function, plan, passes.LOWERING, passes.GANGS)
    return Executable(lowered, Convention(function, plan.strided), target), lowered


class Native:
    """The runner of machine code."""

    def __init__(self, loaded: Loaded) -> None:
        self.loaded = loaded

    def __call__(self, arguments: Sequence[Any], options: Options) -> list[Any]:
        return self.loaded(arguments, options.thread_count, options.destinations)


def _load(function: Function, plan: Plan) -> Runner:
    """A back end is imported when it is first used."""
    if plan.options.backend == "numpy":
        from loopwise.backends.numpy import Interpreter

        interpreter = Interpreter(function)
        return lambda arguments, options: interpreter(arguments)

    def native(function: Function) -> Runner:
        with compiling, collection_paused():
            return Native(to_machine_code(function, plan)[0].load(disk_cache.cached))

    if quick := speculative(function):
        return Attempt(native(quick), Surprise, functools.partial(native, function))
    return native(function)


def build(function: Function, strided: Collection[int], options: Options) -> Runner:
    return messages.build(function, functools.partial(_build, Plan(options, strided)))


def _build(plan: Plan, function: Function) -> Runner:
    with compiling, collection_paused():
        prepared = passes.run(function, plan, passes.ARRAYS)
        first = _load(prepared, plan)
    if ops.chunked not in prepared.primitives:
        return first
    unbatched = functools.partial(_build, replace(plan, may_batch=False), function)
    return Attempt(first, BatchFailure, unbatched)  # To raise the lowest failing example's error.
