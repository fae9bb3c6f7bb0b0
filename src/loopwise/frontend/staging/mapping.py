"""`pfor`, and the loops that stack their results."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from loopwise import ir, nests, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.numpy import promotion
from loopwise.frontend.objects import (
    arrays,
    memos,
    numbers,
    protocol,
)
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.numbers import Scalar
from loopwise.frontend.staging import stacking
from loopwise.frontend.staging.draws import Draws
from loopwise.frontend.staging.effects import Effects
from loopwise.frontend.staging.failing import Failures, Gaps
from loopwise.frontend.staging.ragged import Gatherer
from loopwise.frontend.trace import (
    catching,
    failures,
    loops,
    scratch,
    state,
)
from loopwise.frontend.trace.forms import Choice
from loopwise.frontend.trace.state import DEAD, Slot
from loopwise.ir import INDEX, Dim, DType, Region, Type, Value
from loopwise.ops import dims
from loopwise.transforms.repeating import Again


def _count(iters: object) -> Dim:
    if (
        not (isinstance(iters, Array) or numbers.is_number(iters))
        or numbers.dtype_of(iters).kind not in "iu"
        or numbers.shape_of(iters)
    ):
        raise TypeError(f"iters must be an integer, not {protocol.type_name(iters)}")
    count = protocol.as_dim(iters)
    failures.require(
        ops.less_equal(0, ops.as_value(count)),
        lambda n: ValueError(f"iters must not be negative, but it is {n}"),
        numbers.length(count),
    )
    return dims.maximum(count, 0)


class Handling(NamedTuple):
    """The options that bear on what the examples of one `pfor` or `vmap` mean."""

    errors: str = "raise"
    fill: Any = None
    randomness: str = "error"

    @property
    def masked(self) -> bool:
        return self.errors != "raise"


PLAIN = Handling()


class Outcome(NamedTuple):
    results: Any
    ok: Array | None = None
    failures: object = None

    def reported(self, handling: Handling) -> object:
        if not handling.masked:
            return self.results
        return self.results, self.failures if handling.errors == "collect" else self.ok


def _example(
    index: Value,
    run: Callable[[], Any],
    leaves: list[Value],
    outer: Region,
    uneven: Gatherer | None,
) -> object:
    trace = state.current()
    trace.examples.append(index)
    try:
        result = run()
        trace.builder.location = trace.returned_at
        return stacking.flatten(result, outer, leaves, uneven)
    finally:
        trace.examples.pop()


def pfor(function: object, iters: object, handling: Handling = PLAIN) -> object:
    def run(index: Value) -> object:
        return protocol.call(function, Scalar(index, weak=True))

    handling = protocol.specialize(handling)
    return each(_count(iters), run, handling).reported(handling)


def each(
    count: Dim, run: Callable[[Value], Any], handling: Handling, *, is_final: bool = True
) -> Outcome:
    """`is_final` says that the caller does nothing to the stacks but return them."""
    trace, masked, effects = state.current(), handling.masked, Effects()
    outer, location = trace.builder.region, trace.builder.location
    if handling.errors == "collect" and trace.captures.symbols:
        raise UnsupportedError(
            "A call on Dask arrays or the outputs of a graph runs later, and has no failures yet.",
            'Use errors="mask".',
        )
    is_final &= not (trace.scopes or trace.levels or trace.examples)
    trace.suspects.batch_sizes.update(trace.captures.sources(ops.as_value(count)) or ())
    draws = Draws(handling.randomness)
    while True:
        path, skeleton = state.new_path(repeats=True), None
        uneven = None if trace.captures.symbols else Gatherer(outer, is_final)
        with path.open(), catching.out_of_reach(masked=masked), trace.own_arena():
            index = path.region.add_param(Type(INDEX), ops.index_bounds(count))
            effects.enter(path.region)
            memos.start()
            example = functools.partial(run, index)
            with draws.example(index):
                skeleton = _example(index, example, path.region.results, outer, uneven)
            left = scratch.Export(outer, path.region.results)
        trace.builder.location = location
        if not effects.learn(path):
            break
    if masked:
        path.region.results = [*path.region.results * path.reaches_end, ir.constant(True)]
    stacks = effects.emit(count, path, masked)
    gaps, remaining = Gaps(stacks[-1], handling.fill) if masked else None, iter(stacks)
    if path.reaches_end:
        results = stacking.rebuild(skeleton, remaining, gaps)
        draws.finish()
        left.receive(count, remaining)
    else:
        results = _nothing(count, gaps)
    again = Again(path.region, [*effects.initials.values()])
    if uneven and path.reaches_end:
        results = uneven.gather(results, again, gaps)
    if not gaps:
        return Outcome(results)
    collected = Failures.of(again, gaps.ok) if handling.errors == "collect" else None
    return Outcome(results, Array.of(gaps.ok), collected)


def _nothing(count: Dim, gaps: Gaps | None = None) -> Array:
    """The result if every example fails, for an empty batch or one whose failures leave gaps."""
    return Array.of(ops.fill(gaps.blank(ir.FLOAT) if gaps else ir.constant(0.0), (count,)))


def in_order(function: object, iters: object, are_examples: bool) -> object:
    """Stack `function(i)` for each `i` in turn. It may change what later calls see."""
    count, trace = _count(iters), state.current()
    stacks, outer, location = Slot(DEAD), trace.builder.region, trace.builder.location
    skeleton = None

    def trip(index: Value) -> None:
        nonlocal skeleton
        leaves: list[Value] = []

        def run() -> object:
            return protocol.call(function, Scalar(index, weak=True))

        skeleton = (
            _example(index, run, leaves, outer, None)
            if are_examples
            else stacking.flatten(run(), outer, leaves)
        )
        filled = []
        for k, leaf in enumerate(leaves):
            stack = ops.undefined(Type(leaf.dtype, (count, *leaf.shape)))
            if stacks.value is not DEAD:
                stack = ops.cast(stacks.value[k], np.result_type(leaf.dtype, stacks.value[k].dtype))
            filled.append(ops.with_row(stack, index, ops.cast(leaf, stack.dtype)))
        stacks.set(tuple(filled))

    trace.suspects.batch_sizes.update(trace.captures.sources(ops.as_value(count)) or ())
    loops.loop(lambda: True, trip, count, trace.context.next(in_order))
    trace.builder.location = location
    if are_examples and stacks.value is DEAD and skeleton is None:
        return _nothing(count)
    return stacking.rebuild(skeleton, iter(() if stacks.value is DEAD else stacks.value))


def conforming(function: object, dtypes: object, index: object) -> object:
    """`function(index)`, checked against a nest of dtypes and packed like it."""
    result = nests.in_order_of(dtypes, protocol.call(function, index))
    leaves = [x for x in nests.leaves(result) if x is not None]
    if len(leaves) != (count := sum(dtype is not None for dtype in nests.leaves(dtypes))):
        raise ValueError(
            f"loop_fn returns {len(leaves)} values, but loop_fn_dtypes has {count} dtypes"
        )
    remaining = enumerate(leaves)

    def conform(dtype: DType) -> object:
        position, x = next(remaining)
        x = promotion.as_operand(stacking.usual(x) if isinstance(x, Choice) else x)
        if numbers.result_type([x, dtype.type(0)] if numbers.is_weak(x) else [x]) != dtype:
            raise TypeError(
                f"value {position} of loop_fn has dtype {numbers.dtype_of(x)}, "
                f"but loop_fn_dtypes has {dtype}"
            )
        return arrays.result(numbers.as_value(x, dtype))

    return nests.map_leaves(lambda dtype: None if dtype is None else conform(dtype), dtypes)
