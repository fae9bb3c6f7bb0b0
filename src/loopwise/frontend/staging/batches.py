"""`vmap`: which leaves of the arguments are mapped, and what one example of each is."""

import operator
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from loopwise import nests, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.guards.captures import Access, Origin
from loopwise.frontend.numpy import promotion
from loopwise.frontend.objects import (
    arrays,
    composites,
    constants,
    holders,
    labels,
    numbers,
    protocol,
)
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.numbers import Scalar
from loopwise.frontend.objects.protocol import Real
from loopwise.frontend.staging import mapping, writes
from loopwise.frontend.staging.generator_lists import GeneratorList
from loopwise.frontend.staging.mapping import Handling
from loopwise.frontend.staging.stacking import describe
from loopwise.frontend.staging.writes import Arguments
from loopwise.frontend.trace import (
    containers,
    control,
    sizes,
    state,
)
from loopwise.frontend.trace.model import is_same, model, models, type_of
from loopwise.interop.examples import Examples
from loopwise.interop.sequences import Numbers
from loopwise.ir import Value
from loopwise.library.held import Buffer, Held
from loopwise.library.ragged import Ragged
from loopwise.library.sources import Columns, Source
from loopwise.ops import Window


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
        is_whole = is_mapped and (is_leaf(nest) or isinstance(nest, Held | Source | Columns))
        if parts is None or is_whole or (option == "out_axes" and isinstance(nest, Ragged)):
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
        "an example, pass lw.examples(items). If each is mapped, pass tuple(items), or give a list "
        "of axes for it in in_axes"
    )


def _as_columns(x: Any) -> Numbers:
    """What is mapped, as the arrays that hold its examples."""
    if isinstance(x, Numbers):
        return x
    if isinstance(x, labels.Labels):
        return Numbers((), (x.codes,), None)
    if isinstance(x, Buffer):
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


class _Sourced(_Mapped):
    """One whose examples the library picks out."""

    def __init__(self, axis: object, x: Source) -> None:
        self.source, self.tags, self.axis = x, None, _axis(axis, 1, "in_axes")
        held = [y for y in nests.leaves(x) if isinstance(y, Array)]
        self.array, self.size = held[0], protocol.of(x).length()
        for array in (y for y in held if y.ndim):
            state.current().captures.eager.discard(array.sizes[0])

    def example(self, index: Value, column: int) -> object:
        pick = protocol.attribute(self.source, "_example")
        return composites.copied(protocol.call(pick, Scalar(index, weak=True)))


class _Drawing(_Mapped):
    """A list of random generators, which the examples advance."""

    def __init__(self, axis: object, x: GeneratorList) -> None:
        super().__init__(_axis(axis, 1, "in_axes"), x.words)
        self.list = x

    def example(self, index: Value, column: int) -> object:
        return self.list.item(super().example(index, column))

    def store(self, stack: Array, ok: Array | None) -> None:
        self.list.left.set((stack, ok))


class _Listed(_Mapped):
    """`lw.examples` of what compiled code has in hand."""

    def __init__(self, axis: object, x: Examples) -> None:
        self.source, self.tags, self.axis = x.items, None, _axis(axis, 1, "in_axes")
        self.size = protocol.of(x.items).length()
        self.array = Array.of(ops.iota(self.size))

    def example(self, index: Value, column: int) -> object:
        return composites.copied(
            composites.by_value(protocol.item(self.source, Scalar(index, weak=True)))
        )


@models(Examples)
class _Examples(Real):
    def capture(self, access: Access) -> object:
        access.by_type(self.subject)
        captures, x, name = access.captures, access.variable, access.name
        captures.packed.append(Origin(f"{x}.arrays()", [*self.subject.arrays()], name))
        columns = self.subject.columns()
        return captures.bring(x, ".columns()", columns, name, varies=True, private=True)


def _unlike_row(what: str) -> UnsupportedError:
    return UnsupportedError(
        f"An example leaves {what}, so an argument in `inplace` cannot be updated.",
        "Map NumPy arrays, and keep the structure, shapes and dtypes that they have.",
        state.current().returned_at,
    )


class _Whole(NamedTuple):
    """What stands for `lw.examples`."""

    counter: _Mapped
    nest: object


def _marked_columns(nest: object) -> object:
    """Here a list is a nest, like any other container."""
    if isinstance(nest, Source | Numbers) or not (parts := nests.nest_contents(nest)):
        return Batch.mark(0, nest)
    return parts.layout.build([*map(_marked_columns, parts.items)])


def _is_marked(x: object) -> bool:
    return any(isinstance(leaf, _Mapped) for leaf in nests.leaves(x))


def _filled(marked: object, examples: dict[_Mapped, object]) -> object:
    """One example's argument. Only the containers around mapped leaves are its own."""
    if isinstance(marked, _Mapped):
        return examples[marked]
    if isinstance(marked, _Whole):
        return _filled(marked.nest, examples)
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
            if axis is None:
                return x
            if isinstance(x, Examples):
                return _Listed(axis, x)
            if isinstance(x, Columns):
                _axis(axis, 1, "in_axes")
                return _Whole(_Mapped(0, x.count), _marked_columns(x.nest))
            if isinstance(x, GeneratorList):
                return _Drawing(axis, x)
            x = control.decide(composites.by_value(x))
            if holders.is_one_time(x):
                _axis(axis, 0, "in_axes")
            if isinstance(x, Held) and x._delegates:
                x = protocol.call(x._array)
            return _Sourced(axis, x) if isinstance(x, Source) else _Mapped(axis, x)

        return per_leaf(axes, nest, mark, "in_axes", is_leaf=is_sequence)

    def results(self, out_axes: object, handling: Handling) -> object:
        if not self.mapped:
            raise ValueError("vmap needs at least one argument to map over")
        count = sizes.known(self.mapped[0].size)
        for other in self.mapped[1:]:
            count = sizes.agree(count, other.size, _unequal)
        reads = [len(x.array.cell.reads) for x in self.mapped]
        is_final = nests.nest_contents(out_axes) is None and protocol.specialize(out_axes) == 0
        found = mapping.each(count, lambda i: self.by_type(i, ()), handling, is_final=is_final)
        results, ok = found.results, found.ok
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
        if results is not None and not is_final:
            results = constants.adopt(per_leaf(out_axes, results, _placed, "out_axes"))
        return found._replace(results=results).reported(handling)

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
        drawing = [x for x in self.mapped if isinstance(x, _Drawing) and x.list.has_state]
        own.ignore([examples[x] for x in drawing])
        lent = writes.Watch({name: given[name] for name in self.lent})
        for x, row in examples.items():
            if isinstance(row, Array) and row.cell in lent.names:  # It stands for a view.
                row.cell.permuted = bool(x.axis or x.array.steps or x.array.cell.permuted)
        result = self.run(given)
        for slot in (x for x in shared.written() if shared.names[x] not in self.lent):
            raise shared.refusal(
                slot, "which all examples share.", 'Pass inplace=("{name}",), or write to {copy}'
            )
        written = lent.written()
        rows = {
            self.mapped.index(x): x.fitted(new)
            for name in self.lent
            for x, new in _in_place_of(self.marked[name], given[name])
            if not is_same(new, examples[x]) or model(new).slot() in written
        }
        writes.require_use(own, result, writes.OFFER, tuple(rows.values()) or None)
        rows |= {self.mapped.index(x): x.list.progress(examples[x]) for x in drawing}
        return result, containers.track(rows)


@control.forks
def _placed(axis: object, stack: Any) -> object:
    if isinstance(stack, Ragged):
        return _placed(axis, protocol.call(stack._stacked)) if protocol.specialize(axis) else stack
    if isinstance(stack, labels.Labels):
        codes: Any = _placed(_axis(axis, len(stack.shape), "out_axes"), stack.codes)
        return labels.Labels(stack.coding, codes)
    order = list(range(1, stack.ndim))
    order.insert(_axis(axis, stack.ndim, "out_axes"), 0)
    return stack.through(Window.transposed(stack.sizes, order)) if order[0] else stack
