"""Arrays: a cell that holds one IR value, seen through a series of steps.

What NumPy's functions and indexing do with them is in `frontend/numpy`.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from loopwise import ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import limits
from loopwise.frontend.objects import arithmetic, numbers, protocol, table
from loopwise.frontend.objects.iterators import Cursor, Items
from loopwise.frontend.objects.numbers import Number, Traced
from loopwise.frontend.trace import failures, sizes, state
from loopwise.frontend.trace.aliases import Mutable, stale
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.demands import General, Wish
from loopwise.frontend.trace.forms import Memory
from loopwise.frontend.trace.model import Copies, Form, Parting, Place, Recipe
from loopwise.frontend.trace.state import DEAD, Poison, Reduction
from loopwise.frontend.trace.tables import as_length
from loopwise.ir import INDEX, Dim, DType, Shape, Type, Value
from loopwise.ops import Window, unbounded
from loopwise.ops.parts import part_dtype
from loopwise.ops.unbounded import Reach

POOLED = "loopwise.pooled"
"""The native that copies an array into a pool."""

VARYING_LENGTH = Poison(
    "has a length that is computed inside a branch or a loop, and is used after it.",
    "Keep the full array and the length in two variables, and slice where they are used.",
)


class Cell(Mutable):
    """The memory of an array: one IR value, which each write replaces."""

    array_class: ClassVar[type[Array] | None] = None
    """That of its arrays, if it is a special one."""

    def __init__(self, value: object, frozen: str | None = None, permuted: bool = False) -> None:
        super().__init__(value, frozen)
        self.permuted = permuted
        """Whether NumPy, which keeps its inputs' order, may not have this in row-major order."""

    def blank(self, marked: bool) -> Reduction:
        return Reduction(Cell, (DEAD, None, self.permuted))

    def visible(self) -> bool:
        return isinstance(self.value, Value) and ir.current().region.sees(self.value.region)

    def get(self) -> Value:
        if isinstance(self.value, Poison):
            raise self.value.refusal("This array")
        value: Value = self.value
        return value

    def write(self, value: Value | Poison) -> None:
        links = self.permit_write()
        self.set(value)
        for other, link in links.items():
            if link.whole and isinstance(value, Value) and other.value.dtype == value.dtype:
                branches = [ir.Region(ir.current().region) for _ in range(2)]
                branches[0].results, branches[1].results = [value], [other.value]
                other.set(ops.cond(link.flag, *branches)[0])
                state.current().copying[ir.current().location] |= link.joins
            else:
                other.set(link.spoiled or stale(link.joins))


class Reshaped(NamedTuple):
    shape: Shape


class Part(NamedTuple):
    """The real or the imaginary parts of a complex array."""

    imaginary: bool


Step: TypeAlias = Window | Reshaped | Part


class Array(Traced):
    """A NumPy array: a cell, seen through a series of steps. Views share their cell."""

    kind = np.ndarray

    def __new__(cls, cell: Cell, *args: object, **kwargs: object) -> Array:
        return super().__new__(cell.array_class or cls)

    def __init__(
        self,
        cell: Cell,
        dtype: DType,
        sizes: Shape,
        steps: tuple[Step, ...] = (),
        read_only: bool = False,
    ) -> None:
        self.cell = cell
        self.dtype = dtype
        self.sizes = sizes
        """The shape, before any run-time length in it is replaced by what is known of it."""
        self.steps = steps
        self.read_only = read_only

    @staticmethod
    def of(value: Value, frozen: str | None = None) -> Array:
        return Array(Cell(value, frozen), value.dtype, value.shape)

    @property
    def dims(self) -> Shape:
        if all(type(size) is int for size in self.sizes):
            return self.sizes
        return tuple(map(sizes.known, self.sizes))

    @property
    def ndim(self) -> int:
        return len(self.sizes)

    def is_permuted(self) -> bool:
        windows = (step for step in self.steps if isinstance(step, Window))
        orders = ([k for step in x.steps for k, by in enumerate(step) if by != 0] for x in windows)
        is_reordered = self.cell.permuted or any(x != sorted(x) for x in orders)
        return self.ndim > 1 and (is_reordered or self._is_broadcast())

    def _is_broadcast(self) -> bool:
        last = self.steps[-1] if self.steps else None
        axes = zip(last.shape, last.steps, strict=True) if isinstance(last, Window) else ()
        return any(size != 1 and all(by == 0 for by in step) for size, step in axes)

    def through(self, step: Step, *, read_only: bool = False) -> Array:
        steps, dtype, shape = self.steps, self.dtype, self.sizes
        if isinstance(step, Part):
            dtype = part_dtype(dtype)
        else:
            shape = step.shape
        if isinstance(step, Window) and steps and isinstance(last := steps[-1], Window):
            steps, step = steps[:-1], last.then(step)
        return Array(self.cell, dtype, shape, (*steps, step), read_only or self.read_only)

    def read(self, *, as_is: bool = False) -> Value:
        """With `as_is`, no length is made constant: the array is only to be indexed or mapped."""
        if not as_is:
            sizes.specialize_if_short(self.sizes)
        value = self.cell.get()
        for step in self.steps:
            value = _read(value, step)
        self.cell.note_read(value)
        return (
            value if as_is or value.shape == self.dims else ops.view(value, Window.whole(self.dims))
        )

    def write(self, values: Value) -> None:
        """Replace every element, with an array of the same type or with one scalar."""
        self.cell.write(_write(self.cell.get(), self.steps or (Window.whole(self.dims),), values))

    def row(self, position: Dim) -> object:
        """For a position that is in range."""
        return self.element_or_view(Window.row(self.dims, position))

    def element_or_view(self, window: Window) -> object:
        view = self.through(window)
        return view if window.shape else numbers.number(view.read())

    # Tracing

    def fingerprint(self) -> Hashable:
        return self.cell, self.steps, self.read_only

    def slot(self) -> Cell:
        return self.cell

    def variety(self) -> Hashable:
        return self.dtype, *self.dims

    def promoted_variety(self) -> Hashable:
        return (None, *self.dims) if self.ndim else Number

    def ragged_variety(self) -> Hashable:
        return Ragged, self.dtype, self.ndim

    def identity(self) -> Hashable:
        """Views of one cell that differ only in where they start count as one."""
        return (self.cell, *self.at_origin()) if self.steps else id(self.cell)

    def is_strided(self) -> bool:
        lasts = (x.steps[-1] for x in self.steps if isinstance(x, Window) and x.steps)
        return any(by != (0,) * (len(by) - 1) + (1,) for by in lasts)

    def at_origin(self) -> tuple[Step, ...]:
        """The steps, with each window moved to the start."""
        *steps, last = self.steps
        last = last._replace(shape=self.dims) if isinstance(last, Window) else last
        return tuple(_moved(step, itertools.repeat(0)) for step in (*steps, last))

    def predates(self, parting: Parting) -> bool | Poison:
        if isinstance(self.cell.value, Poison):
            return self.cell.value
        if not parting.sees(self.dims):
            if parting.is_ragged:
                return False
            state.current().suspects.mixing += self.dims
            line = state.current().line
            wishes = frozenset([Wish(General.RAGGED, line)])
            return dataclasses.replace(VARYING_LENGTH, joins=frozenset([line]), wishes=wishes)
        return self.cell.birth < parting.since and parting.sees(_step_parts(self.steps))

    def form(self, alike: Sequence[Array], parting: Parting) -> Form:
        if not self.dims and parting.promotes:
            return numbers.form_of(alike, parting)
        lengths = [{*axis} for axis in zip(*(x.dims for x in alike), strict=True)]
        fixed = tuple(x.pop() if len(x) == 1 and parting.sees(x) else None for x in lengths)
        if None in fixed:
            nominals = tuple(map(sizes.shared_nominal, lengths))
            return Ragged(self.dtype, fixed, any(x.is_permuted() for x in alike), nominals)
        first, *others = (x.sliding(parting) for x in alike)
        if first and all(other == first for other in others):
            return first
        return Copy(
            Type(numbers.result_type(alike), self.dims), any(x.is_permuted() for x in alike)
        )

    def sliding(self, parting: Parting) -> Sliding | None:
        if self.cell.birth > parting.since or not self.steps or self.read_only:
            return None
        shared = parting.sees(_step_parts(steps := self.at_origin()))
        return Sliding(self.cell, self.dtype, self.dims, steps) if shared else None

    def storable(self) -> object:
        """The rows of a table have one shape."""
        if all(isinstance(x, int) or not x.region or not x.region.parent for x in self.dims):
            return self
        return table.call(POOLED, self, self.cell.marks)

    def reduce(self) -> Reduction:
        return Reduction(Array, (self.cell, self.dtype, self.dims, self.steps, self.read_only))

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        return _report(self, sent) if bounded else _return(self, sent)

    # Operations

    def setattr(self, name: str, value: object) -> None:
        if name not in ("real", "imag", "flat"):
            return super().setattr(name, value)
        protocol.set_item(self.getattr(name), ..., value)

    def getitem(self, key: object) -> object:
        return table.call("numpy.ndarray.__getitem__", self, key)

    def before_fork(self, options: Sequence[object], key: object) -> None:
        """So that like arrays share the lengths that the key computes.

        A stand-in is indexed, since an option may be read only where it is the one chosen.
        """
        if all(isinstance(x, Array) and x.dims == self.dims for x in options):
            Array.of(ops.undefined(Type(self.dtype, self.dims))).getitem(key)

    def setitem(self, key: object, value: object) -> None:
        table.call("numpy.ndarray.__setitem__", self, key, value)

    def known_length(self) -> Dim | None:
        return self.dims[0] if self.ndim else None

    def length(self) -> Dim:
        failures.require(self.ndim > 0, lambda: TypeError("len() of unsized object"))
        return self.dims[0]

    def iterate(self) -> object:
        failures.require(self.ndim > 0, lambda: TypeError("iteration over a 0-d array"))
        return Cursor(Items(self.dims[0], self.row))

    def contains(self, item: object) -> Test:
        return protocol.truth(protocol.call(np.any, protocol.binary("eq", self, item)))

    def truth(self) -> Test:
        if not self.ndim:
            return super().truth()
        size = ops.dims.product(self.dims)
        sizes.agree(1, size, failures.as_python(lambda size: bool(np.zeros(min(size, 2)))), size)
        return protocol.truth(self.getitem((0,) * self.ndim))

    def meet_other(self, name: str, other: object, reflected: bool) -> object:
        """NumPy would make an array of objects, unless the other operand asks to be left to it."""
        found = protocol.of(other)
        if found.defines("__array_ufunc__", "__array_priority__"):
            return NotImplemented
        if other is None and name in ("eq", "ne"):
            return protocol.call(np.full, numbers.as_tuple(self.dims), name == "ne")
        if found.is_concrete:
            operands = (other, self.sample()) if reflected else (self.sample(), other)
            failures.attempt(protocol.real_operator(name), *operands)
        self.refuse(f"An operator with {protocol.a_type_name(other)}")

    def in_place(self, name: str, other: object) -> object:
        if name != "matmul":
            return arithmetic.by_numpy(name, self, other, out=self)
        self.setitem(..., arithmetic.by_numpy(name, self, other))
        return self

    def identical(self, other: object) -> Test | None:
        if isinstance(other, Array) and self.steps and self.identity() == other.identity():
            self.refuse("`is` between like views")  # A join rebuilds the view that it passes on.
        if not isinstance(other, Array) or self.steps or other.steps:
            return None
        captures = state.current().captures
        if captures.is_outside(self.cell) and captures.is_outside(other.cell):
            return captures.identical(self.cell, other.cell)
        return self.cell is other.cell or None

    def specialize(self, what: str) -> object:
        present = np.array(self.present_value(what))
        present.flags.writeable = False
        return present

    def sample(self) -> object:
        return np.ones(1, self.dtype)

    def shallow_copy(self) -> object:
        return computed_from(self.read(), [self])


def _read(x: Value, step: Step) -> Value:
    if isinstance(step, Window):
        return ops.view(x, step)
    if isinstance(step, Reshaped):
        return ops.reshape(x, step.shape)
    return ops.imag(x) if step.imaginary else ops.real(x)


def _write(x: Value, steps: Sequence[Step], values: Value) -> Value:
    step = steps[0]
    if steps[1:]:
        values = _write(_read(x, step), steps[1:], values)
    if isinstance(step, Window):
        return ops.update(x, step, values)
    if isinstance(step, Reshaped):
        return ops.reshape(values, x.shape) if values.shape else ops.fill(values, x.shape)
    return (
        ops.complex_(ops.real(x), values) if step.imaginary else ops.complex_(values, ops.imag(x))
    )


def computed_from(value: Value, operands: Sequence[object]) -> Array:
    """A new array, which NumPy lays out in memory like `operands`."""
    array = Array.of(value)
    array.cell.permuted = any(isinstance(x, Array) and x.is_permuted() for x in operands)
    return array


@table.native(table.LAID_OUT_LIKE)
def laid_out_like(operands: object, make: Callable[[], object]) -> Any:
    """`make()`, whose new arrays NumPy may lay out in memory like any array among `operands`."""
    since, found = state.now(), make()
    permuted = any(x.is_permuted() for x in _arrays_in(operands))
    for x in _arrays_in(found):
        if x.cell.birth > since and not x.cell.links and x.ndim > 1:
            x.cell.permuted = permuted
    return found


def _arrays_in(x: object) -> Iterator[Array]:
    if isinstance(x, tuple | list):
        for item in x:
            yield from _arrays_in(item)
    elif isinstance(x, Array):
        yield x


def result(value: Value) -> Any:
    """What a NumPy function gives: a new array, or a scalar where there are no axes."""
    return Array.of(value) if value.shape else numbers.number(value)


def _step_parts(steps: Iterable[object]) -> Iterator[object]:
    for step in steps:
        yield from step.parts() if isinstance(step, Window) else getattr(step, "shape", ())


# Across a join


@dataclass
class Copy(Memory):
    """Arrays of one shape, joined into a new one."""

    permuted: bool = False

    def flatten(self, x: Array, place: Place, copied: Copies) -> list[Value]:
        copied[place] = x
        return [ops.cast(x.read(), self.type.dtype)]

    def build(self, parts: Iterator[Value], place: Place, copies: Copies) -> object:
        made = copies[place] = Array.of(next(parts))
        made.cell.permuted = self.permuted
        return made

    def shape_of(self, x: object) -> Shape | None:
        return x.dims if isinstance(x, Array) and x.dtype == self.type.dtype else None


@dataclass
class Ragged(Form):
    """Arrays of unlike shapes, joined into a new one. The lengths that are None go with it."""

    dtype: DType
    lengths: tuple[Dim | None, ...]
    permuted: bool
    nominals: tuple[state.Nominal | None, ...] = dataclasses.field(default=(), compare=False)

    def carried_lengths(self) -> int:
        return self.lengths.count(None)

    def types(self) -> list[Type]:
        return [Type(INDEX)] * self.carried_lengths() + [unbounded.type_of(self.dtype)]

    def flatten(self, x: Array, place: Place, copied: Copies) -> list[Value]:
        copied[place] = x
        lengths = (size for size, fixed in zip(x.dims, self.lengths, strict=True) if fixed is None)
        whole = (value := x.read()).made_by(unbounded.read)
        if whole and whole.operands[1].const == 0 and whole.attrs["reach"] is Reach.INSIDE:
            return [*map(ops.as_value, lengths), whole.operands[0]]
        elements = unbounded.write(unbounded.empty(self.dtype), 0, value, None, Reach.NEXT)
        return [*map(ops.as_value, lengths), elements]

    def build(self, parts: Iterator[Value], place: Place, copies: Copies) -> object:
        shape = tuple(as_length(next(parts)) if x is None else x for x in self.lengths)
        for size, nominal in zip(shape, self.nominals, strict=False):
            if nominal and isinstance(size, Value):
                state.current().nominal[size] = nominal
        made = copies[place] = Array.of(unbounded.read(next(parts), 0, shape, Reach.INSIDE))
        made.cell.permuted = self.permuted
        return made

    def adapted(self, entry: object) -> Form | None:
        is_alike = isinstance(entry, Array) and (entry.dtype, entry.ndim) == (
            self.dtype,
            len(self.lengths),
        )
        return self if is_alike and not any(isinstance(x, Value) for x in self.lengths) else None


@dataclass
class Sliding(Form):
    """Views of one cell that differ only in where they start."""

    cell: Cell
    dtype: DType
    shape: Shape
    steps: tuple[Step, ...]

    def types(self) -> list[Type]:
        return [Type(INDEX)] * len(_starts(self.steps))

    def flatten(self, x: Any, place: Place, copied: Copies) -> list[Value]:
        return [*map(ops.as_value, _starts(x.steps))]

    def build(self, parts: Iterator[Value], place: Place, copies: Copies) -> object:
        steps = tuple(_moved(step, map(ops.as_dim, parts)) for step in self.steps)
        return Array(self.cell, self.dtype, self.shape, steps)


def _starts(steps: Iterable[Step]) -> list[Dim]:
    return [start for step in steps if isinstance(step, Window) for start in step.starts]


def _moved(step: Step, starts: Iterator[Dim]) -> Step:
    if not isinstance(step, Window):
        return step
    return step._replace(starts=tuple(next(starts) for _ in step.starts))


# Back to Python


def _return(x: Array, sent: list[Value]) -> Recipe:
    """A transposed result is transposed in Python, where that needs no copy."""
    whole = x.cell.get()
    real = not state.current().captures.symbols
    if real and len(x.steps) == 1 and isinstance(window := x.steps[0], Window):
        order = [step.index(1) if 1 in step else 0 for step in window.steps]
        if sorted(order) == [*range(len(whole.shape))] and window == Window.transposed(
            whole.shape, order
        ):
            sent.append(whole)
            return functools.partial(_transposed, order)
    sent.append(x.read(as_is=True))
    return next if x.ndim else _array


def _transposed(order: Sequence[int], got: Iterator[Any]) -> object:
    return next(got).transpose(order)


def _array(got: Iterator[Any]) -> object:
    x = next(got)
    return np.asarray(x) if isinstance(x, np.generic) else x


def _report(x: Array, sent: list[Value]) -> Recipe:
    """An array of run-time shape is sent padded to the largest that it can have."""
    shape = tuple(map(sizes.specialized, x.dims))
    room = tuple(ops.as_value(size).bounds[1] for size in shape)
    if np.prod(room, dtype=float) > limits.REPORTED_ELEMENTS:
        raise UnsupportedError(
            f"An array or a container that may have more than {limits.REPORTED_ELEMENTS} elements "
            "cannot be printed or put in an exception.",
            "Report a slice or a summary of it.",
        )
    padded = ops.fill(ir.constant(0, x.dtype), room)
    sent += [ops.update(padded, Window.whole(shape), x.read()), *map(ops.as_value, shape)]

    def make(got: Iterator[Any]) -> object:
        whole = np.asarray(next(got))
        return whole[tuple(slice(next(got)) for _ in shape)] if shape else whole

    return make
