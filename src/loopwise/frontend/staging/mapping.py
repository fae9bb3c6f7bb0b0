"""`pfor`, `vmap` and the loops that stack their results."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from loopwise import ir, nests, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.numpy import promotion
from loopwise.frontend.objects import (
    arrays,
    composites,
    constants,
    iterators,
    numbers,
    protocol,
    rows,
)
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.numbers import Scalar
from loopwise.frontend.trace import containers, failures, loops, sizes, state
from loopwise.frontend.trace.forms import Choice
from loopwise.frontend.trace.model import type_of
from loopwise.frontend.trace.state import DEAD, Slot
from loopwise.ir import INDEX, Dim, DType, Region, Type, Value
from loopwise.ops import Window, dims

_LEAF = object()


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


def _usual(choice: Choice) -> object:
    """The one option that can be stacked. A stray None or 0 in its place fails its example."""
    if not isinstance(merged := composites.in_one_dtype(choice), Choice):
        return merged
    options = merged.possible()
    sound = [pair for pair in options if pair[1] is not None and not numbers.is_number(pair[1])]
    sound = sound or [pair for pair in options if pair[1] is not None]
    kinds = " or ".join(describe(option) for _, option in options)
    cause = f"The result is {kinds}, depending on the data, so results cannot be stacked."
    rewrite = "Return the same structure and shapes on every path, with np.nan or a flag for a gap."
    if len(sound) != 1:
        raise UnsupportedError(cause, rewrite)
    failures.require(sound[0][0], lambda: UnsupportedError(cause, rewrite))
    return sound[0][1]


def describe(x: object) -> str:
    if isinstance(x, Array):
        return (
            f"an array of shape {tuple(size if isinstance(size, int) else '?' for size in x.dims)}"
        )
    if isinstance(x, tuple | list):
        return f"a {type(x).__name__} of {len(x)}"
    return "None" if x is None else protocol.a_type_name(x)


def flatten(x: object, outer: Region, leaves: list[Value]) -> object:
    """One example's result, with a marker for each value that this appends to `leaves`."""
    x = _usual(x) if isinstance(x, Choice) else x
    x = composites.in_one_dtype(containers.usable(x, "The result"))
    x = iterators.as_list(x) if isinstance(x, rows.Rows) else x
    if parts := nests.nest_contents(x):
        return parts.layout.build([flatten(item, outer, leaves) for item in parts.items])
    if x is None:
        return None
    x = constants.shared(x)
    if not isinstance(x, Array) and not numbers.is_number(x):
        raise UnsupportedError(
            f"The result holds {describe(x)}, which cannot be stacked.",
            "Return numbers and arrays, in tuples, lists, dicts or dataclasses.",
        )
    value = numbers.as_value(x)
    shape = tuple(
        size if _is_outer(size, outer) else sizes.full_length(size) for size in value.shape
    )
    if not all(_is_outer(size, outer) for size in shape):
        raise UnsupportedError(
            "The shape of the result depends on the example, so results cannot be stacked.",
            "Return an array of the largest size, and the length of the part in use.",
        )
    leaves.append(ops.view(value, Window.whole(shape)))
    return _LEAF


def _is_outer(size: Dim, outer: Region) -> bool:
    return isinstance(size, int) or outer.sees(size.region)


def _rebuild(skeleton: object, stacks: Iterator[Value]) -> object:
    return constants.adopt(
        nests.map_leaves(lambda x: None if x is None else Array.of(next(stacks)), skeleton)
    )


def _example(index: Value, run: Callable[[], Any], leaves: list[Value], outer: Region) -> object:
    trace = state.current()
    trace.examples.append(index)
    try:
        result = run()
        trace.builder.location = trace.returned_at
        return flatten(result, outer, leaves)
    finally:
        trace.examples.pop()


def pfor(function: object, iters: object, masked: bool = False) -> object:
    return _map(
        _count(iters), lambda index: protocol.call(function, Scalar(index, weak=True)), masked
    )


def _map(count: Dim, run: Callable[[Value], Any], masked: bool) -> object:
    trace = state.current()
    path, outer, location = (
        state.new_path(repeats=True),
        trace.builder.region,
        trace.builder.location,
    )
    skeleton = None
    trace.suspects.batch_sizes.update(trace.captures.sources(ops.as_value(count)) or ())
    with path.open():
        index = path.region.add_param(Type(INDEX), ops.index_bounds(count))
        skeleton = _example(index, lambda: run(index), path.region.results, outer)
    for slot in path.after:
        raise UnsupportedError(
            f"One iteration of a pfor or vmap changes {slot.name}, which the others also see.",
            "Return the value from each iteration and combine the results, or use for_loop.",
            path.sites.get(slot),
        )
    trace.builder.location = location
    masked &= path.reaches_end  # If all examples fail, there are no results to mask.
    if masked:
        path.region.results.append(ir.constant(True))
    stacks = iter(ops.pfor(count, path.region, masked=masked))
    results = _rebuild(skeleton, stacks)
    return (results, Array.of(next(stacks))) if masked else results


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
            _example(index, run, leaves, outer) if are_examples else flatten(run(), outer, leaves)
        )
        filled = []
        for k, leaf in enumerate(leaves):
            stack = ops.undefined(Type(leaf.dtype, (count, *leaf.shape)))
            if stacks.value is not DEAD:
                stack = ops.cast(stacks.value[k], np.result_type(leaf.dtype, stacks.value[k].dtype))
            filled.append(
                ops.update(stack, Window.row(stack.shape, index), ops.cast(leaf, stack.dtype))
            )
        stacks.set(tuple(filled))

    trace.suspects.batch_sizes.update(trace.captures.sources(ops.as_value(count)) or ())
    loops.loop(lambda: True, trip, count, trace.context.next(in_order))
    trace.builder.location = location
    return _rebuild(skeleton, iter(() if stacks.value is DEAD else stacks.value))


# vmap


def per_leaf(axes: object, nest: object, function: Callable[[Any, Any], Any], option: str) -> Any:
    """`function(axis, leaf)` for each leaf of `nest`, of which `axes` is a prefix."""
    prefix, parts = nests.nest_contents(axes), nests.nest_contents(nest)
    if prefix is None:
        if parts is None or (axes is not None and option == "in_axes" and is_numeric_list(nest)):
            return None if nest is None else function(axes, nest)
        each = [axes] * len(parts.items)
    elif parts and isinstance(axes, dict) and isinstance(nest, dict) and axes.keys() == nest.keys():
        each = [axes[key] for key in nest]
    elif parts and not isinstance(nest, dict) and len(prefix.items) == len(parts.items):
        each = list(prefix.items)
    else:
        raise ValueError(f"{option} has {describe(axes)} where the values have {describe(nest)}")
    pairs = zip(each, parts.items, strict=True)
    return parts.layout.build([per_leaf(axis, item, function, option) for axis, item in pairs])


def mapped_leaves(axes: object, nest: object) -> list[tuple[Any, Any]]:
    """The axis and the array, for each leaf that is mapped."""
    found: list[tuple[Any, Any]] = []
    per_leaf(axes, nest, lambda axis, x: found.append((axis, x)), "in_axes")
    return [(axis, x) for axis, x in found if axis is not None]


def is_numeric_list(x: object) -> bool:
    return isinstance(x, list) and all(numbers.is_number(y) or is_numeric_list(y) for y in x)


def _axis(axis: object, rank: int, option: str) -> int:
    axis = protocol.specialize(axis)
    if not isinstance(axis, int | np.integer):
        raise TypeError(f"{option} must hold integers or None, not {type(axis).__name__}")
    if not -rank <= axis < rank:
        hint = "; give None to share a value" if option == "in_axes" and not rank else ""
        raise ValueError(f"{option} names axis {axis} of a value with {rank} axes{hint}")
    return int(axis) % rank


def _unequal(first: int, other: int) -> ValueError:
    return ValueError(f"vmap got unequal batch sizes: {first} and {other}")


class _Mapped:
    def __init__(self, axis: object, x: object) -> None:
        if not (type_of(x) in (np.ndarray, list, range) or numbers.is_number(x)):
            raise TypeError(f"vmap cannot map over {describe(x)}; give None for it in in_axes")
        self.array = promotion.as_array(x)
        self.axis = _axis(axis, self.array.ndim, "in_axes")
        self.size = self.array.sizes[self.axis]
        state.current().captures.eager.discard(self.size)

    def example(self, index: Value) -> object:
        row = self.array.through(Window.row(self.array.sizes, index, self.axis))
        return arrays.result(row.read(as_is=True))


def call_on_copies(function: object, /, *args: object, **kwargs: object) -> object:
    """Call `function` on arguments that it may change."""
    args, kwargs = composites.copied((args, kwargs))
    cells = [(x, x.cell.value) for x in nests.leaves((args, kwargs)) if isinstance(x, Array)]
    result = protocol.call(function, *args, **kwargs)
    if result is None and any(array.cell.value is not before for array, before in cells):
        raise UnsupportedError(
            "The function's only effect is to write to its argument, but it gets a private copy.",
            "Return the array.",
            state.current().returned_at,
        )
    return result


def vmap(
    function: object,
    in_axes: object,
    out_axes: object,
    masked: bool,
    /,
    *args: object,
    **kwargs: object,
) -> object:
    def mark(axis: object, x: object) -> object:
        return x if axis is None else _Mapped(axis, composites.by_value(x))

    marked = per_leaf((in_axes, 0), (args, kwargs), mark, "in_axes")
    mapped: Sequence[_Mapped] = [x for x in nests.leaves(marked) if isinstance(x, _Mapped)]
    if not mapped:
        raise ValueError("vmap needs at least one argument to map over")
    count = sizes.known(mapped[0].size)
    for other in mapped[1:]:
        count = sizes.agree(count, other.size, _unequal)

    def run(index: Value) -> object:
        args, kwargs = nests.map_leaves(
            lambda x: x.example(index) if isinstance(x, _Mapped) else x, marked
        )
        return call_on_copies(function, *args, **kwargs)

    def place(axis: object, stack: Array) -> Array:
        order = list(range(1, stack.ndim))
        order.insert(_axis(axis, stack.ndim, "out_axes"), 0)
        return stack.through(Window.transposed(stack.sizes, order)) if order[0] else stack

    results = _map(count, run, masked)
    if results is None:
        return (None, None) if masked else None
    return constants.adopt(
        per_leaf((out_axes, 0) if masked else out_axes, results, place, "out_axes")
    )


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
        x = promotion.as_operand(_usual(x) if isinstance(x, Choice) else x)
        if numbers.result_type([x, dtype.type(0)] if numbers.is_weak(x) else [x]) != dtype:
            raise TypeError(
                f"value {position} of loop_fn has dtype {numbers.dtype_of(x)}, "
                f"but loop_fn_dtypes has {dtype}"
            )
        return arrays.result(numbers.as_value(x, dtype))

    return nests.map_leaves(lambda dtype: None if dtype is None else conform(dtype), dtypes)
