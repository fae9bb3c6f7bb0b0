"""Results whose shapes depend on the example, and `Ragged` as compiled code sees it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from loopwise import ir, nests, ops
from loopwise.frontend.numpy import promotion
from loopwise.frontend.objects import composites, constants, growing, numbers, protocol, rows
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.instances import Instance
from loopwise.frontend.objects.protocol import Object
from loopwise.frontend.staging.failing import Gaps
from loopwise.frontend.trace import containers, control, sizes, state
from loopwise.frontend.trace.forms import Choice
from loopwise.frontend.trace.model import Recipe, StandIn, models, recipe
from loopwise.frontend.trace.tables import as_length
from loopwise.ir import Dim, Region, Shape, Type, Value
from loopwise.library import ragged
from loopwise.library.ragged import Ragged
from loopwise.ops import Window, dims, unbounded
from loopwise.transforms.concatenating import concatenated
from loopwise.transforms.repeating import Again
from loopwise.transforms.variance import Variance


def is_shared(size: Dim, outer: Region) -> bool:
    """Whether all examples have this length."""
    return isinstance(size, int) or outer.sees(size.region)


def as_array(items: rows.Rows | growing.List) -> object:
    """A list of run-time length, as a row. If it is empty, it is still like the others."""
    return items.array if isinstance(items, rows.Rows) else items.as_stack()


@dataclass
class Gatherer:
    """For the results of one `pfor` whose shapes vary."""

    outer: Region
    is_final: bool
    """Whether the results go straight to Python, which can cut them to their lengths."""
    markers: list[_Measured] = field(default_factory=list)

    def joined(self, choice: Choice) -> Array | None:
        """One array for a choice among arrays or lists whose shapes the example decides."""
        options = choice.possible()
        if all(self.outer.sees(flag.region) for flag, _ in options):
            return None
        if not all(isinstance(x, Array | list | rows.Rows | growing.List) for _, x in options):
            return None
        if not isinstance(composites.in_one_dtype(choice), Choice):
            return None
        values = [numbers.as_value(_as_row(x)) for _, x in options]
        filled = [x for x in values if 0 not in x.shape] or values
        nominals = map(sizes.shared_nominal, zip(*(x.shape for x in values), strict=False))
        if len({len(x.shape) for x in filled}) > 1 or (any(nominals) and not self.is_final):
            return None
        dtype, like = np.result_type(*(x.dtype for x in filled)), filled[0].shape[1:]
        nothing = ops.undefined(Type(dtype, (0, *like)))
        values = [
            ops.cast(x, dtype) if x in filled or len(x.shape) == len(like) + 1 else nothing
            for x in values
        ]
        return _either([flag for flag, _ in options], values, self.outer)

    def padded(self, x: Value, leaves: list[Value]) -> Marker | None:
        """An array that nearly always has its nominal lengths is stacked at those, in one run."""
        room = [n if is_shared(n, self.outer) else _nominal(n) for n in x.shape]
        full = tuple(n for n in room if n is not None)
        if not self.is_final or full == x.shape or len(full) < len(room):
            return None
        pairs = list(zip(x.shape, full, strict=True))
        tests = (ops.equal(ops.as_value(a), ops.as_value(b)) for a, b in pairs)
        within = tuple(dims.minimum(a, b) for a, b in pairs)
        leaves += ops.branch(
            ops.all_of(tests),
            lambda: [ops.view(x, Window.whole(full))],
            lambda: [_widened(ops.view(x, Window.whole(within)), full)],
        )
        return _Padded(self._axes(x.shape, leaves), full)

    def measured(self, x: Value, leaves: list[Value], is_list: bool) -> Marker:
        """Only the lengths are stacked at first."""
        self.markers.append(_Measured(self._axes(x.shape, leaves), x, is_list))
        return self.markers[-1]

    def _axes(self, shape: Shape, leaves: list[Value]) -> list[Dim | None]:
        leaves += (ops.as_value(n) for n in shape if not is_shared(n, self.outer))
        return [n if is_shared(n, self.outer) else None for n in shape]

    def gather(self, results: object, again: Again, gaps: Gaps | None) -> object:
        """`results`, with the arrays that were only measured."""
        if not self.markers:
            return results
        counts = [marker.sizes() for marker in self.markers]
        offsets = [_offsets(x) for x in counts]
        written = [ops.select(gaps.ok, x, 0) if gaps else x for x in counts]

        def blank(type: Type) -> Value:
            return ops.fill(gaps.blank(type.dtype), type.shape) if gaps else ops.undefined(type)

        flats = concatenated(again, [x.array for x in self.markers], offsets, written, blank)
        finish: Callable[[Ragged], object] = _Final if self.is_final else _plainest
        parts = zip(self.markers, flats, offsets, strict=True)
        made: dict[int, object] = {id(x): finish(x.rows(*rest)) for x, *rest in parts}
        return constants.adopt(nests.map_leaves(lambda x: made.get(id(x), x), results))

    def varies(self, size: Dim) -> bool:
        """Whether it depends on the example, and not just on what the examples share."""
        body = ir.current().region
        return isinstance(size, Value) and size in Variance(body, {body.params[0]: None})


def _nominal(size: Dim) -> int | None:
    found = sizes.nominal_of(size) if isinstance(size, Value) else None
    return found.length if found else None


def _as_row(x: object) -> object:
    return as_array(x) if isinstance(x, rows.Rows | growing.List) else promotion.as_array(x)


def _widened(x: Value, shape: Shape) -> Value:
    return ops.update(ops.zeros(Type(x.dtype, shape)), Window.whole(x.shape), x)


def _either(flags: Sequence[Value], values: Sequence[Value], outer: Region) -> Array:
    def chosen(k: int) -> Sequence[Value]:
        def this() -> Sequence[Value]:
            elements = unbounded.write(
                unbounded.empty(values[k].dtype), 0, values[k], None, unbounded.Reach.NEXT
            )
            return [elements, *map(ops.as_value, values[k].shape)]

        return this() if k == len(values) - 1 else ops.branch(flags[k], this, lambda: chosen(k + 1))

    elements, *lengths = chosen(0)
    shape = tuple(x if is_shared(x, outer) else as_length(x) for x in lengths)
    for size, each in zip(shape, zip(*(x.shape for x in values), strict=True), strict=True):
        if isinstance(size, Value) and (nominal := sizes.shared_nominal(each)):
            state.current().nominal[size] = nominal
    shape = tuple(ops.as_dim(ops.as_value(size)) for size in shape)
    return Array.of(unbounded.read(elements, 0, shape, unbounded.Reach.INSIDE))


def _offsets(counts: Value) -> Value:
    ends = protocol.call(np.cumsum, Array.of(counts))
    return numbers.as_value(
        protocol.call(np.concatenate, (constants.array(np.zeros(1, int)), ends))
    )


@dataclass(eq=False)
class Marker:
    """Stands for an array in the skeleton of a result."""

    axes: list[Dim | None]
    """None for each length that is stacked."""

    def rebuild(self, stacks: Iterator[Value], gaps: Gaps | None) -> object:
        raise NotImplementedError

    def lengths(self, stacks: Iterator[Value], gaps: Gaps | None, usual: Shape = ()) -> list[Value]:
        """A failed example has the shape that all the others share, or else no elements."""
        found = [next(stacks) if x is None else ops.as_value(x) for x in self.axes]
        varying = [k for k, x in enumerate(self.axes) if x is None]
        if not gaps:
            return found
        longest = {k: ops.reduce(found[k], ops.as_value(0), ops.maximum, 1) for k in varying}
        longest |= {k: ops.as_value(usual[k]) for k in varying if usual}
        alike = (
            ops.bitwise_or(ops.invert(gaps.ok), ops.equal(found[k], longest[k])) for k in varying
        )
        is_even = ops.all_true(ops.all_of(alike))
        for k in varying:
            found[k] = ops.select(gaps.ok, found[k], ops.select(is_even, longest[k], 0))
        return found


@dataclass(eq=False)
class _Padded(Marker):
    full: Shape

    def rebuild(self, stacks: Iterator[Value], gaps: Gaps | None) -> object:
        stack = gaps.filled(next(stacks)) if gaps else next(stacks)
        return Trimmed(stack, self.lengths(stacks, gaps, self.full))


@dataclass(eq=False)
class Trimmed(StandIn, Object):
    stack: Value
    lengths: Sequence[Value]

    kind = Ragged

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        sent += [self.stack, *self.lengths]
        rank = len(self.lengths)
        return lambda got: ragged.trimmed(next(got), tuple(next(got) for _ in range(rank)))


@dataclass(eq=False)
class _Measured(Marker):
    """Its values come later than the other results, so it stays in their nest until then."""

    array: Value
    is_list: bool

    def rebuild(self, stacks: Iterator[Value], gaps: Gaps | None) -> object:
        self.shapes = self.lengths(stacks, gaps)
        return self

    def sizes(self) -> Value:
        return functools.reduce(ops.multiply, self.shapes)

    def rows(self, flat: Value, offsets: Value) -> Ragged:
        """If only the first axis varies, the others become axes of the values."""
        axes = tuple(Array.of(x) if x.shape else numbers.length(ops.as_dim(x)) for x in self.shapes)
        if None not in self.axes[1:]:
            offsets, tail, axes = _offsets(self.shapes[0]), [*map(ops.as_dim, self.shapes[1:])], ()
            last = ops.row(offsets, self.shapes[0].shape[0])
            flat = ops.reshape(flat, (dims.maximum(last, 0), *tail)) if tail else flat
        found = containers.track(Ragged._of(Array.of(flat), Array.of(offsets), axes))
        if self.is_list:
            protocol.call(ragged.require_unequal_lists, found)
        return found


@dataclass(eq=False)
class _Final(StandIn, Object):
    """Python can tell whether the rows are an array, with no code for both cases."""

    rows: Ragged

    kind = Ragged

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        make = recipe(self.rows, sent, bounded=bounded)
        return lambda got: ragged.plainest(make(got))


def _plainest(rows: Ragged) -> object:
    def stacked() -> object:
        return composites.copied(protocol.call(rows._stacked))

    return control.branch(protocol.truth(protocol.call(rows._is_even)), stacked, lambda: rows)


@models(Ragged)
class _Ragged(Instance):
    def array_like(self) -> object:
        return protocol.call(self.subject._stacked)

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        parts = recipe([*vars(self.subject).values()], sent, bounded=bounded)

        def make(got: Iterator[Any]) -> object:
            values, offsets, axes = parts(got)
            return Ragged._of(values, offsets, tuple(x if np.ndim(x) else int(x) for x in axes))

        return make
