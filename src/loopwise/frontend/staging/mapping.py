"""`pfor`, `vmap` and the loops that stack their results."""

import operator
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from loopwise import ir, nests, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.numpy import promotion
from loopwise.frontend.objects import (
    arrays,
    composites,
    constants,
    growing,
    iterators,
    labels,
    memos,
    numbers,
    protocol,
    rows,
)
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.numbers import Scalar
from loopwise.frontend.staging import writes
from loopwise.frontend.staging.writes import Arguments
from loopwise.frontend.staging.writes import call_on_copies as call_on_copies
from loopwise.frontend.trace import (
    catching,
    containers,
    control,
    failures,
    loops,
    scratch,
    sizes,
    state,
)
from loopwise.frontend.trace.forms import Choice
from loopwise.frontend.trace.model import is_same, model, type_of
from loopwise.frontend.trace.state import DEAD, Slot
from loopwise.interop.sequences import Numbers
from loopwise.ir import INDEX, Dim, DType, Region, Type, Value
from loopwise.library.held import Buffer, Held, Series
from loopwise.ops import Window, dims

_LEAF = object()


class _Coded:
    """In place of `_LEAF`, for a string or an enum member."""

    def __init__(self, coding: labels.Coding) -> None:
        self.coding = coding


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
    leaves = (y for _, x in choice.possible() for y in nests.leaves(x))
    if any(map(_is_usually_full, leaves)):
        full = control.fork(choice, lambda x: nests.map_leaves(_at_full_length, x))
        return _usual(full) if isinstance(full, Choice) else full
    if not isinstance(merged := composites.in_one_dtype(choice), Choice):
        return merged
    options = merged.possible()
    filled = [(flag, x) for flag, x in options if not _is_gap(x)]
    filled = filled or [(flag, x) for flag, x in options if x is not None]
    sound = [(flag, x) for flag, x in filled if not numbers.is_number(x)] or filled
    kinds = " or ".join(describe(option) for _, option in options)
    cause = f"The result is {kinds}, depending on the data, so results cannot be stacked."
    rewrite = "Return the same structure and shapes on every path, with np.nan or a flag for a gap."
    if len(sound) != 1:
        raise UnsupportedError(cause, rewrite)
    failures.require(sound[0][0], lambda: UnsupportedError(cause, rewrite))
    return sound[0][1]


def _is_usually_full(x: object) -> bool:
    return isinstance(x, Array) and any(
        isinstance(n, Value) and sizes.nominal_of(n) for n in x.dims
    )


def _at_full_length(x: object) -> object:
    if not (isinstance(x, Array) and _is_usually_full(x)):
        return x
    return Array.of(ops.view(x.read(), Window.whole(tuple(map(sizes.full_length, x.dims)))))


def _is_gap(x: object) -> bool:
    return x is None or (isinstance(x, Array) and 0 in x.dims)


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
    if labels.can_encode(x):
        codes, coding = labels.encoded(x)
        leaves.append(codes)
        return _Coded(coding)
    if isinstance(x, Choice) and not isinstance(usual := _usual(x), Choice) and usual is not x:
        return flatten(usual, outer, leaves)
    x = composites.in_one_dtype(containers.usable(x, "The result"))
    x = x._data if isinstance(x, Held) else x
    if isinstance(x, rows.Rows | growing.List):
        if not isinstance(sizes.specialized(x.known_length()), int):
            raise UnsupportedError(
                "The length of the result depends on the example, so results cannot be stacked.",
                "Return an array of the largest size, and the length of the part in use.",
            )
        x = x.kind(iterators.as_list(x))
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


def _rebuild(skeleton: object, stacks: Iterator[Value], masked: bool = False) -> object:
    def stack(marker: object) -> object:
        if isinstance(marker, _Coded):
            coding = marker.coding._replace(has_gaps=True) if masked else marker.coding
            return labels.Labels(coding, Array.of(next(stacks)))
        return None if marker is None else Array.of(next(stacks))

    return constants.adopt(nests.map_leaves(stack, skeleton))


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
    with path.open(), catching.out_of_reach(masked=masked), trace.own_arena():
        index = path.region.add_param(Type(INDEX), ops.index_bounds(count))
        memos.start()
        skeleton = _example(index, lambda: run(index), path.region.results, outer)
        left = scratch.Export(outer, path.region.results)
    for slot in path.after:
        raise UnsupportedError(
            f"One iteration of a pfor or vmap changes {slot.name}, which the others also see.",
            "Return the value from each iteration and combine the results, or use for_loop.",
            path.sites.get(slot),
        )
    trace.builder.location = location
    if not path.reaches_end:  # Every example fails, so there are no results to mask.
        ops.pfor(count, path.region, masked=False)
        return (_nothing(count, 0.0), _nothing(count, False)) if masked else _nothing(count, 0.0)
    if masked:
        path.region.results.append(ir.constant(True))
    stacks = iter(ops.pfor(count, path.region, masked=masked))
    results = _rebuild(skeleton, stacks, masked)
    left.receive(count, stacks)
    return (results, Array.of(next(stacks))) if masked else results


def _nothing(count: Dim, like: float) -> Array:
    """The result if every example fails. Only an empty batch gets to use it."""
    return Array.of(ops.fill(ir.constant(like), (count,)))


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
    if are_examples and stacks.value is DEAD and skeleton is None:
        return _nothing(count, 0.0)
    return _rebuild(skeleton, iter(() if stacks.value is DEAD else stacks.value))


# vmap


def is_numeric_list(x: object) -> bool:
    return isinstance(x, list) and all(numbers.is_number(y) or is_numeric_list(y) for y in x)


def is_sequence(x: object) -> bool:
    return isinstance(x, list | Numbers)


def per_leaf(
    axes: object,
    nest: object,
    function: Callable[[Any, Any], Any],
    option: str,
    is_leaf: Callable[[object], bool] = is_numeric_list,
) -> Any:
    """`function(axis, leaf)` for each leaf of `nest`, of which `axes` is a prefix.

    `is_leaf` picks the containers that are mapped as one. A container whose leaves all stay as they
    are is not rebuilt.
    """
    prefix, parts = nests.nest_contents(axes), nests.nest_contents(nest)
    if prefix is None:
        is_mapped = axes is not None and option == "in_axes"
        if parts is None or (is_mapped and (is_leaf(nest) or isinstance(nest, Held))):
            return None if nest is None else function(axes, nest)
        each = [axes] * len(parts.items)
    elif parts and isinstance(axes, dict) and isinstance(nest, dict) and axes.keys() == nest.keys():
        each = [axes[key] for key in nest]
    elif parts and not isinstance(nest, dict) and len(prefix.items) == len(parts.items):
        each = list(prefix.items)
    else:
        raise ValueError(f"{option} has {describe(axes)} where the values have {describe(nest)}")
    pairs = zip(each, parts.items, strict=True)
    items = [per_leaf(axis, item, function, option, is_leaf) for axis, item in pairs]
    return nest if all(map(operator.is_, items, parts.items)) else parts.layout.build(items)


def mapped_leaves(axes: object, nest: object) -> list[tuple[Any, Any]]:
    """The axis and the array, for each leaf that is mapped."""
    found: list[tuple[Any, Any]] = []
    per_leaf(axes, nest, lambda axis, x: found.append((axis, x)), "in_axes")
    return [(axis, x) for axis, x in found if axis is not None]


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


def bare_list() -> TypeError:
    return TypeError(
        "vmap got a list that holds more than numbers, which may mean two things. If each item is "
        "an example, pass np.stack(items). If each is mapped, pass tuple(items), or give a list "
        "of axes for it in in_axes"
    )


def _as_columns(x: Any) -> Numbers:
    """What is mapped, as the arrays that hold its examples."""
    if isinstance(x, Numbers):
        return x
    if isinstance(x, labels.Labels):
        return Numbers((), (x.codes,), None)
    if isinstance(x, Series | Buffer):
        if x._data.dtype == np.uint64:
            protocol.of(x).refuse("Mapping over uint64, inside another function,")
        kind = numbers.WEAK_TYPES[x._data.dtype.kind.replace("u", "i")]
        return Numbers((promotion.as_array(x, np.dtype(kind)),), (), None)
    if isinstance(x, Held):
        protocol.of(x).refuse("Mapping, inside another function,")
    if isinstance(x, list) and x and all(map(labels.is_label, x)):
        return Numbers((), (promotion.as_array(range(len(x))),), None)  # Only to count them.
    if isinstance(x, list) and not is_numeric_list(x):
        raise bare_list()
    if not (type_of(x) in (np.ndarray, list, range) or numbers.is_number(x)):
        raise TypeError(f"vmap cannot map over {describe(x)}; give None for it in in_axes")
    return Numbers((), (promotion.as_array(x),), None)


class _Mapped:
    """A leaf that holds an item for each example."""

    def __init__(self, axis: object, x: object) -> None:
        self.source = constants.adopt(list(x)) if isinstance(x, bytes) else x
        python, numpy, self.tags = _as_columns(self.source)
        self.columns, self.weak = (*python, *numpy), len(python)
        self.array: Array = self.columns[0]
        rank = len(x.shape) if isinstance(x, labels.Labels) else self.array.ndim
        self.axis = _axis(axis, rank, "in_axes")
        self.size = self.array.sizes[self.axis]
        for column in self.columns if self.tags is None else (*self.columns, self.tags):
            state.current().captures.eager.discard(column.sizes[self.axis])

    def row(self, array: Array, index: Value) -> Value:
        return array.through(Window.row(array.sizes, index, self.axis)).read(as_is=True)

    def example(self, index: Value, column: int) -> object:
        if type_of(self.source) in (list, range) and self.array.ndim == 1 and self.size != 0:
            return protocol.item(self.source, Scalar(index, weak=True))
        row = self.row(self.columns[column], index)
        if isinstance(self.source, labels.Labels):
            return self.source.item(arrays.result(row))
        return numbers.number(row, weak=True) if column < self.weak else arrays.result(row)

    def fitted(self, new: object) -> object:
        """What an example has left in its place, as a row of the array."""
        new, dtype = composites.by_value(new), self.array.dtype
        is_numeric = isinstance(new, Array) or numbers.is_number(new)
        if not isinstance(self.source, Array) or not is_numeric:
            raise _unlike_row(f"{describe(new)} in {protocol.a_type_name(self.source)}")
        if numbers.result_type([new, dtype.type(0)]) != dtype:
            raise _unlike_row(f"a value of {numbers.dtype_of(new)} in an array of {dtype}")
        shape = self.array.dims[: self.axis] + self.array.dims[self.axis + 1 :]
        sizes.require_equal(
            shape, numbers.shape_of(new), lambda a, b: _unlike_row(f"shape {b} in place of {a}")
        )
        return arrays.result(ops.view(numbers.as_value(new, dtype), Window.whole(shape)))

    def store(self, stack: Array, ok: Array | None) -> None:
        """A failed example keeps what it had."""
        target = protocol.call(np.moveaxis, self.array, self.axis, 0) if self.axis else self.array
        if ok is not None:
            flags = protocol.item(ok, (slice(None), *[None] * (stack.ndim - 1)))
            stack = protocol.call(np.where, flags, stack, target)
        protocol.set_item(target, ..., stack)


def _unlike_row(what: str) -> UnsupportedError:
    return UnsupportedError(
        f"An example leaves {what}, so an argument in `inplace` cannot be updated.",
        "Map NumPy arrays, and keep the structure, shapes and dtypes that they have.",
        state.current().returned_at,
    )


def _is_marked(x: object) -> bool:
    return any(isinstance(leaf, _Mapped) for leaf in nests.leaves(x))


def _filled(marked: object, examples: dict[_Mapped, object]) -> object:
    """One example's argument. Only the containers around mapped leaves are its own."""
    if isinstance(marked, _Mapped):
        return examples[marked]
    if not (_is_marked(marked) and (parts := nests.nest_contents(marked))):
        return marked
    return containers.build(parts.layout, [_filled(x, examples) for x in parts.items])


def _in_place_of(marked: object, x: object) -> Iterator[tuple[_Mapped, object]]:
    """What the argument `x` now has for each mapped leaf."""
    if isinstance(marked, _Mapped):
        yield marked, x
    elif _is_marked(marked):
        before, after = nests.nest_contents(marked), nests.nest_contents(containers.usable(x))
        if not (before and after and before.layout == after.layout):
            raise _unlike_row(f"{describe(x)} with other entries")
        for pair in zip(before.items, after.items, strict=True):
            yield from _in_place_of(*pair)
    elif not is_same(marked, x):
        raise _unlike_row("a new value in place of a shared one")


class Batch:
    """A call of `vmap`, whose arguments have a `_Mapped` for each leaf that is mapped."""

    def __init__(
        self, run: Callable[[Arguments], Any], marked: Arguments, inplace: Collection[str]
    ) -> None:
        self.run, self.marked = run, marked
        self.lent = [name for name in marked if name in inplace]
        self.mapped = [x for x in nests.leaves(dict(marked)) if isinstance(x, _Mapped)]
        self.reads = 0
        """How often the function has been traced, reading each mapped array once."""

    @staticmethod
    def mark(axes: object, nest: object) -> Any:
        def mark(axis: object, x: object) -> object:
            return x if axis is None else _Mapped(axis, control.decide(composites.by_value(x)))

        return per_leaf(axes, nest, mark, "in_axes", is_leaf=is_sequence)

    def results(self, out_axes: object, masked: bool) -> object:
        if not self.mapped:
            raise ValueError("vmap needs at least one argument to map over")
        count = sizes.known(self.mapped[0].size)
        for other in self.mapped[1:]:
            count = sizes.agree(count, other.size, _unequal)
        reads = [len(x.array.cell.reads) for x in self.mapped]
        found: Any = _map(count, lambda index: self.by_type(index, ()), masked)
        results, ok = found if masked else (found, None)
        if isinstance(results, tuple):  # Otherwise every example fails.
            results, stacks = results
            if any(len(self.mapped[k].array.cell.reads) > reads[k] + self.reads for k in stacks):
                raise UnsupportedError(
                    "A mapped argument in `inplace` is also read by another name, so one example "
                    "would see the writes of another.",
                    "Let the other name have a copy: a.copy()",
                )
            for k, stack in stacks.items():
                self.mapped[k].store(stack, ok)
        if results is not None:
            results = constants.adopt(per_leaf(out_axes, results, _placed, "out_axes"))
        return (results, ok) if masked else results

    def by_type(self, index: Value, columns: tuple[int, ...], start: int = 0) -> object:
        """Where a list mixes types of number, trace the function for each of them."""
        if len(columns) == len(self.mapped):
            return self.example(index, columns)
        x = self.mapped[len(columns)]
        if x.tags is None or start == len(x.columns) - 1:
            return self.by_type(index, (*columns, start))
        return control.branch(
            ops.equal(x.row(x.tags, index), start),
            lambda: self.by_type(index, (*columns, start)),
            lambda: self.by_type(index, columns, start + 1),
        )

    def example(self, index: Value, columns: Sequence[int]) -> object:
        """The result, and the new rows of the mapped arrays that are in `inplace`, by position."""
        self.reads += 1
        shared = writes.Watch(self.marked)
        examples = {x: x.example(index, k) for x, k in zip(self.mapped, columns, strict=True)}
        given = {name: _filled(x, examples) for name, x in self.marked.items()}
        own = writes.Watch({name: x for name, x in given.items() if name not in self.lent})
        lent = writes.Watch({name: given[name] for name in self.lent})
        for x, row in examples.items():
            if isinstance(row, Array) and row.cell in lent.names:  # It stands for a view.
                row.cell.permuted = bool(x.axis or x.array.steps or x.array.cell.permuted)
        result = self.run(given)
        for slot in shared.written():
            raise shared.refusal(
                slot,
                "which all examples share.",
                'Map it and pass inplace=("{name}",), or write to {copy}',
            )
        written = lent.written()
        rows = {
            self.mapped.index(x): x.fitted(new)
            for name in self.lent
            for x, new in _in_place_of(self.marked[name], given[name])
            if not is_same(new, examples[x]) or model(new).slot() in written
        }
        writes.require_use(own, result, writes.OFFER, tuple(rows.values()) or None)
        return result, containers.track(rows)


def _placed(axis: object, stack: Array | labels.Labels) -> object:
    if isinstance(stack, labels.Labels):
        codes: Any = _placed(_axis(axis, len(stack.shape), "out_axes"), stack.codes)
        return labels.Labels(stack.coding, codes)
    order = list(range(1, stack.ndim))
    order.insert(_axis(axis, stack.ndim, "out_axes"), 0)
    return stack.through(Window.transposed(stack.sizes, order)) if order[0] else stack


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
