"""The NumPy functions that give views, and those that ask about an array."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loopwise import ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.numpy import creation, promotion, shapes
from loopwise.frontend.objects import iterators, numbers, protocol
from loopwise.frontend.objects.arrays import Array, Part, Reshaped
from loopwise.frontend.objects.numbers import Traced
from loopwise.frontend.objects.protocol import Object
from loopwise.frontend.objects.table import native
from loopwise.frontend.trace import containers, failures, sizes
from loopwise.frontend.trace.aliases import OVERLAP
from loopwise.frontend.trace.model import StandIn
from loopwise.frontend.trace.state import Poison
from loopwise.ir import BOOL, Dim, Shape
from loopwise.library.python import growth
from loopwise.ops import Window, dims

_UNKNOWN_LAYOUT = Poison(
    "is read after a write that may or may not have reached it: `ravel`, `reshape` and "
    "`ascontiguousarray` give a view or a copy according to a memory layout that is not known.",
    "Make it row-major first, with a = a.copy(), or write through a.flat",
)


def _twin(a: Array) -> NDArray[Any]:
    """A real array, never to be read, whose strides relate as those of `a` do."""

    def plausible(lengths: Shape) -> tuple[int, ...]:
        settled = map(sizes.known, lengths)
        return tuple(size if isinstance(size, int) else 7 for size in settled)

    def strided(shape: Shape, strides: Any = None) -> NDArray[Any]:
        strides = dims.row_major_strides(plausible(shape)) if strides is None else strides
        return np.lib.stride_tricks.as_strided(np.zeros(1, bool), plausible(shape), strides)

    twin = strided(a.cell.get().shape)
    for step in a.steps:
        if isinstance(step, Window):
            twin = strided(
                step.shape, [int(np.dot(plausible(by), twin.strides)) for by in step.steps]
            )
        elif isinstance(step, Part):
            twin = strided(twin.shape, [2 * stride for stride in twin.strides])
        else:
            twin = _view_as(twin, plausible(step.shape))
            twin = strided(step.shape) if twin is None else twin
    return twin


def _view_as(twin: NDArray[Any], shape: tuple[int, ...]) -> Any:
    try:
        return np.reshape(twin, shape, copy=False)
    except ValueError:
        return None


def is_contiguous(a: object) -> bool:
    return not isinstance(a, Array) or not a.steps or bool(_twin(a).flags.c_contiguous)


def perhaps_a_view(value: ir.Value, source: Array) -> Array:
    """Where NumPy gives a view or a copy according to a layout, neither must matter."""
    made = Array.of(value)
    for cell in (source.cell, *source.cell.live_links()):
        made.cell.link(cell, OVERLAP._replace(spoiled=_UNKNOWN_LAYOUT))
    return made


def _cannot_reshape(size: int, shape: tuple[int, ...]) -> ValueError:
    text = ",".join("newaxis" if part < 0 else str(part) for part in shape) + "," * (
        len(shape) == 1
    )
    return ValueError(f"cannot reshape array of size {size} into shape ({text})")


def _with_unknown_size(lengths: Sequence[Dim], total: Dim) -> list[Dim]:
    """A negative size, perhaps known only at run time, stands for what the others leave."""
    unknown = [ops.less(ops.as_value(size), 0) for size in lengths]
    count = dims.dot([ops.cast(flag, ir.INDEX) for flag in unknown], [1] * len(lengths))
    failures.require(
        ops.less(ops.as_value(count), 2),
        lambda: ValueError("can only specify one unknown dimension"),
    )
    given = [ops.as_value(dims.minimum(dims.maximum(size, 0), ir.MAX_LENGTH)) for size in lengths]
    pairs = list(zip(unknown, given, strict=True))
    others = ops.as_value(dims.product(ops.as_dim(ops.select(a, 1, b)) for a, b in pairs))
    determined = ops.bitwise_or(ops.equal(ops.as_value(count), 0), ops.less(0, others))
    failures.require(determined, _cannot_reshape, total, tuple(lengths))
    rest = dims.floor_divide(total, others)
    return [ops.as_dim(ops.select(a, ops.as_value(rest), b)) for a, b in pairs]


@native("numpy.reshape")
def reshape(a: object, /, shape: object, order: object = "C") -> Array:
    creation.require_row_major(order)
    source, lengths = promotion.as_array(a), creation.as_sizes(shape)
    size, details = dims.product(source.dims), tuple(lengths)
    lengths = _with_unknown_size(lengths, size)
    sizes.agree(size, dims.product(lengths), _cannot_reshape, size, details)
    new: Any = tuple(map(sizes.known, lengths))
    if window := Window.with_unit_axes(source.dims, new):
        return source.through(window)
    if source.cell.permuted and source.ndim > 1:
        return perhaps_a_view(ops.reshape(source.read(), new), source)
    static = ir.static_size(new + source.dims) is not None
    if is_contiguous(source) or (static and _view_as(_twin(source), new) is not None):
        return source.through(Reshaped(new))
    return Array.of(ops.reshape(source.read(), new))


@native("numpy.ndarray.reshape")
def _reshape_method(a: object, *shape: object, order: object = "C") -> Array:
    return reshape(a, shape[0] if len(shape) == 1 else shape, order)


@native("numpy.transpose")
def transpose(a: object, axes: object = None) -> Array:
    source, axes = promotion.as_array(a), protocol.specialize(axes, "The order of the axes")
    order = failures.attempt(np.transpose, np.empty(range(source.ndim)), axes).shape
    return source.through(Window.transposed(source.dims, order))


@native("numpy.ndarray.transpose")
def _transpose_method(a: object, *axes: object) -> Array:
    return transpose(
        a, axes[0] if len(axes) == 1 and not numbers.is_number(axes[0]) else axes or None
    )


@native("numpy.broadcast_to")
def broadcast_to(array: object, shape: object) -> Array:
    a, shape = promotion.as_array(array), creation.new_shape(shape, BOOL)
    too_few = failures.as_python(lambda: np.broadcast_to([0], ()))
    failures.require(a.ndim <= len(shape), too_few)
    return a.through(shapes.stretching(a.dims, shape), read_only=True)


@native("numpy.diagonal")
def diagonal(a: object, offset: object = 0, axis1: object = 0, axis2: object = 1) -> object:
    a, offset = promotion.as_array(a), protocol.as_dim(offset)
    failures.attempt(np.diagonal, np.empty((0,) * a.ndim), 0, *protocol.specialize((axis1, axis2)))
    rows, columns = (shapes.axis_index(axis, a.ndim) for axis in (axis1, axis2))
    shape, units, starts = a.dims, Window.whole(a.dims).steps, list[Dim]([0] * a.ndim)
    starts[rows], starts[columns] = (
        dims.maximum(dims.subtract(0, offset), 0),
        dims.maximum(offset, 0),
    )
    room = (dims.subtract(shape[k], starts[k]) for k in (rows, columns))
    others = [k for k in range(a.ndim) if k not in (rows, columns)]
    lengths = (*(shape[k] for k in others), dims.maximum(dims.minimum(*room), 0))
    steps = (*(units[k] for k in others), tuple(int(k in (rows, columns)) for k in range(a.ndim)))
    return a.through(Window(tuple(starts), lengths, steps), read_only=True)


@native("numpy.lib.stride_tricks.sliding_window_view")
def sliding_window_view(x: object, window_shape: object, axis: object = None) -> Array:
    a, widths = promotion.as_array(x), creation.as_sizes(window_shape)
    axis = protocol.specialize(axis, "The axis")
    sample = np.empty((1,) * a.ndim)
    failures.attempt(np.lib.stride_tricks.sliding_window_view, sample, (1,) * len(widths), axis)
    axes = range(a.ndim) if axis is None else [int(k) % a.ndim for k in np.atleast_1d(axis)]
    starts, shape, units = Window.whole(a.dims)
    lengths = list(shape)
    for k, width in zip(axes, widths, strict=True):
        fits = ops.bitwise_and(
            ops.less_equal(0, ops.as_value(width)),
            ops.less_equal(ops.as_value(width), ops.as_value(lengths[k])),
        )
        failures.require(
            fits, lambda: ValueError("window shape cannot be larger than input array shape")
        )
        lengths[k] = dims.maximum(dims.subtract(lengths[k], dims.subtract(width, 1)), 0)
    return a.through(
        Window(starts, (*lengths, *widths), (*units, *(units[k] for k in axes))), read_only=True
    )


def _part(x: object, imaginary: bool) -> object:
    x = promotion.as_operand(x)
    if not isinstance(x, Traced):
        return x.imag if imaginary else x.real
    if isinstance(x, Array):
        if x.dtype.kind == "c":
            return x.through(Part(imaginary))
        return broadcast_to(x.dtype.type(0), numbers.as_tuple(x.dims)) if imaginary else x
    if x.dtype.kind == "c":
        return numbers.number((ops.imag if imaginary else ops.real)(x.read()), numbers.is_weak(x))
    return x.kind(0) if imaginary else x


native("numpy.real")(functools.partial(_part, imaginary=False))
native("numpy.imag")(functools.partial(_part, imaginary=True))


# Questions


@native("numpy.shape")
def shape(a: object) -> tuple[object, ...]:
    return numbers.as_tuple(numbers.shape_of(promotion.as_operand(a)))


@native("numpy.ndim")
def ndim(a: object) -> int:
    return a.ndim if a is not None and isinstance(a := promotion.as_operand(a), Array) else 0


@native("numpy.size")
def size(a: object, axis: object = None) -> object:
    lengths = numbers.shape_of(promotion.as_operand(a))
    return numbers.length(
        dims.product(lengths) if axis is None else lengths[shapes.axis_index(axis, len(lengths))]
    )


@native("numpy.result_type")
def result_type(*args: object) -> object:
    if not any(isinstance(x, Traced) for x in args):
        return failures.attempt(np.result_type, *args)
    return promotion.result_type(
        [x if numbers.is_numeric(x) else failures.attempt(np.result_type, x).type(0) for x in args]
    )


@native("numpy.ndarray.item")
def item(a: object, *index: object) -> object:
    a = promotion.as_array(a)
    if not index:
        size = dims.product(a.dims)
        sizes.agree(1, size, failures.as_python(lambda *_: np.ones(2).item()))
    element = (
        protocol.item(a, index) if len(index) > 1 else protocol.item(reshape(a, -1), index or 0)
    )
    kind = numbers.WEAK_TYPES.get(a.dtype.kind, int)
    return protocol.call(kind, element)


@native("numpy.ndarray.tolist")
def tolist(a: object) -> object:
    length = sizes.known(next(iter(numbers.shape_of(a)), 0))
    if not isinstance(length, int) and not isinstance(sizes.full_length(length), int):
        return protocol.call(growth.as_lists, a)
    return (
        containers.track([tolist(row) for row in iterators.as_list(a)])
        if numbers.shape_of(a)
        else item(a)
    )


@native("numpy.ndarray.view")
def view(a: Traced, dtype: Any = None) -> object:
    if dtype is None or (dtype := creation.as_dtype(dtype)) == a.dtype:
        return protocol.item(a, ...) if isinstance(a, Array) else a
    if (
        isinstance(a, Array)
        or dtype.itemsize != a.dtype.itemsize
        or {dtype.kind, a.dtype.kind} & {"b", "c"}
    ):
        raise UnsupportedError(
            "Only a real scalar can be viewed as another dtype, and one of the same size.",
            "View the elements one at a time.",
        )
    return numbers.number(ops.bitcast(a.read(), to=dtype))


@native("numpy.ndarray.flags")
def flags(a: Traced) -> object:
    if isinstance(a, Array) and a.cell.permuted:
        raise UnsupportedError("The layout of this array is not known.", "Ask about a copy of it.")
    return Flags(is_contiguous(a))


@dataclass
class Flags(StandIn, Object):
    c_contiguous: bool

    kind = type(np.empty(0).flags)

    def getattr(self, name: str) -> object:
        return self.c_contiguous if name == "c_contiguous" else super().getattr(name)


@dataclass
class Flat(StandIn, Object):
    """`array.flat`."""

    array: Array

    kind = np.flatiter

    def array_like(self) -> Array:
        return Array.of(reshape(self.array, -1).read())

    def known_length(self) -> Dim:
        return dims.product(self.array.dims)

    def iterate(self) -> object:
        """Each element is read when it is reached, as the loop may have written it."""
        array = self.array
        if is_contiguous(array) and not array.cell.permuted:
            return reshape(array, -1).iterate()

        def at(position: Dim) -> object:
            return array.element_or_view(Window(dims.unravel(position, array.dims), (), ()))

        return iterators.Cursor(iterators.Items(self.known_length(), at))

    def getitem(self, key: object) -> object:
        return self.array_like().getitem(key)

    def setitem(self, key: object, value: object) -> None:
        flat = self.array_like()
        flat.setitem(slice(None) if key is ... else key, value)
        self.array.setitem(..., reshape(flat, numbers.as_tuple(self.array.dims)))


native("numpy.flatiter")(lambda a: Flat(promotion.as_array(a)))


@native("numpy.ix_")
def ix_(*sequences: object) -> tuple[Array, ...]:
    parts = [promotion.as_array(sequence) for sequence in sequences]
    failures.require(
        all(x.ndim == 1 for x in parts), lambda: ValueError("Cross index must be 1 dimensional")
    )
    indices = (protocol.call(np.flatnonzero, x) if x.dtype == BOOL else x for x in parts)
    axes = range(len(parts))
    return tuple(reshape(x, [-1 if j == k else 1 for j in axes]) for k, x in enumerate(indices))
