"""The NumPy functions that make arrays and views. The library builds the rest from these."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from loopwise import ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import (
    calls,
    containers,
    failures,
    iteration,
    limits,
    promotion,
    shapes,
    state,
    subscripts,
    values,
)
from loopwise.frontend.state import LimitError
from loopwise.frontend.table import native
from loopwise.frontend.values import Array, Part, Reshaped, Scalar, Traced
from loopwise.ir import BOOL, INDEX, Dim, DType, Shape, Type, Value
from loopwise.ops import Window, dims

FLOAT = np.dtype(float)


def _dtype(dtype: Any) -> DType | None:
    return None if dtype is None else values.supported(failures.attempt(np.dtype, dtype))


def _row_major(order: Any) -> None:
    if order not in (None, "C", "K"):
        raise UnsupportedError(f"order={order!r} cannot be compiled.", "Transpose instead.")


def _sizes(shape: Any) -> list[Dim]:
    listed = isinstance(shape, list | tuple) or shapes.of(shape)
    return [shapes.as_dim(size) for size in (iteration.as_list(shape) if listed else [shape])]


def _new_shape(shape: Any, dtype: DType) -> Shape:
    """The shape of a new array, checked."""
    trace, sizes = state.current(), _sizes(shape)
    trace.captures.fix_if_short(tuple(sizes))
    sizes = [trace.captures.settle(size) for size in sizes]
    for size in sizes:
        negative = failures.as_python(lambda: np.empty(-1))
        failures.require(ops.less_equal(0, ops.as_value(size)), negative)
    limit = limits.ARRAY_BYTES if trace.examples else ir.MAX_LENGTH
    factors = (ops.maximum(ops.cast(ops.as_value(size), FLOAT), 1) for size in sizes)
    fits = ops.less_equal(
        functools.reduce(ops.multiply, factors, ir.constant(float(dtype.itemsize))), limit
    )
    problem = f"An array made inside one example may take at most {limit} bytes."
    if fits.const is not None and not fits.const:
        raise LimitError(problem, "Split the work into more, smaller examples.")
    if (
        np.prod([ops.as_value(size).bounds[1] for size in sizes], dtype=float) * dtype.itemsize
        > limit
    ):
        if (
            trace.examples
            or not all(ops.as_value(size).bounds[1] <= ir.MAX_LENGTH for size in sizes)
            or len(sizes) > 1
        ):
            failures.require(fits, lambda: MemoryError(problem))
    return tuple(dims.minimum(dims.maximum(size, 0), ir.MAX_LENGTH) for size in sizes)


# Creation


@native("numpy.asarray")
def asarray(a: Any, dtype: Any = None, order: Any = None) -> Array:
    _row_major(order)
    return promotion.as_array(a, _dtype(dtype))


@native("numpy.array")
def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = None, ndmin: Any = 0
) -> Array:
    made = asarray(object, dtype, order)
    if made is object and copy:
        made = Array.of(made.read())
    missing = shapes.static(ndmin) - made.ndim
    return subscripts.get(made, (None,) * missing) if missing > 0 else made


@native("numpy.copy", "numpy.ndarray.copy")
def copy(a: Any, order: Any = None) -> Any:
    return a if isinstance(a, Scalar) else array(a, order=order)


@native("numpy.astype", "numpy.ndarray.astype")
def astype(a: Traced, dtype: Any, *, copy: bool = True) -> Any:
    dtype = _dtype(dtype) or FLOAT
    if not copy and a.dtype == dtype:
        return a
    value = promotion.as_value(a, dtype)
    return Array.of(value) if isinstance(a, Array) else values.number(value)


def scalar_of(x: Any, dtype: DType) -> Any:
    """`np.float32(x)` and its like."""
    if not isinstance(x, Traced) and not isinstance(x, list | tuple):
        return failures.attempt(dtype.type, x)
    if isinstance(x, Scalar):
        convert = promotion.as_element if x.weak else promotion.as_value
        return values.number(convert(x, values.supported(dtype)))
    return values.result(promotion.as_array(x, values.supported(dtype)).read())


@native("numpy.full")
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = None) -> Array:
    _row_major(order)
    value = promotion.as_value(promotion.as_operand(fill_value), _dtype(dtype))
    shape = _new_shape(shape, value.dtype)
    return Array.of(shapes.stretch(value, shape) if value.shape else ops.fill(value, shape))


@native("numpy.empty")
def empty(shape: Any, dtype: Any = None, order: Any = None) -> Array:
    """Zeros, so that no result can depend on what another example left in memory."""
    return full(shape, 0, FLOAT if dtype is None else dtype, order)


@native("numpy.arange")
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (start, stop)
    parts = start, stop, step
    if all(values.dtype_of(x).kind in "biu" for x in parts):
        failures.require(
            ops.cast(promotion.as_value(step), BOOL), lambda: ZeroDivisionError("division by zero")
        )
        span = iteration.Range(*map(shapes.as_dim, parts))
        first, by, length = (
            promotion.as_value(start, INDEX),
            promotion.as_value(step, INDEX),
            span.length,
        )
    else:
        first, last, by = (promotion.as_value(x, FLOAT) for x in parts)
        failures.require(ops.cast(by, BOOL), lambda: ZeroDivisionError("division by zero"))
        count = ops.ceil(ops.divide(ops.subtract(last, first), by))
        too_many = failures.as_python(lambda: np.arange(np.inf))
        failures.require(ops.less(count, ir.MAX_LENGTH), too_many)
        length, by = (
            ops.as_dim(ops.cast(ops.maximum(count, 0), INDEX)),
            ops.subtract(ops.add(first, by), first),
        )
    (length,) = _new_shape(values.length(length), first.dtype)
    made = ops.add(first, ops.multiply(ops.cast(ops.iota(length), first.dtype), by))
    return Array.of(ops.cast(made, _dtype(dtype) or first.dtype))


@native("numpy.where")
def where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return calls.call(np.nonzero, condition)
    if len(choices) != 2:
        failures.fail(ValueError("either both or neither of x and y should be given"))
    operands = [promotion.as_operand(x) for x in choices]
    dtype = values.result_type(operands)
    parts = [
        promotion.as_value(promotion.as_operand(condition), BOOL),
        *(promotion.as_value(x, dtype) for x in operands),
    ]
    shape = shapes.broadcast([part.shape for part in parts])
    chosen = ops.select(*(shapes.stretch(part, shape) for part in parts))
    return Array.of(chosen if chosen.shape else ops.fill(chosen, shape))


@native("numpy.concatenate")
def concatenate(arrays: Any, /, axis: Any = 0, *, dtype: Any = None) -> Array:
    parts = [promotion.as_array(part) for part in iteration.as_list(arrays)]
    if shapes.static(axis) is None:
        parts, axis = [reshape(part, -1) for part in parts], 0
    samples = [np.empty((0,) * part.ndim, part.dtype) for part in parts]
    dtype = failures.attempt(np.concatenate, samples, shapes.static(axis), dtype=dtype).dtype
    pieces = [promotion.as_value(part, dtype) for part in parts]
    axis, shape = shapes.axis_index(axis, parts[0].ndim), list(pieces[0].shape)
    mismatch = failures.as_python(
        lambda *all_shapes: np.concatenate([np.empty(x) for x in all_shapes], axis)
    )
    details = [shapes.as_tuple(piece.shape) for piece in pieces]
    for piece in pieces[1:]:
        for k, size in enumerate(piece.shape):
            shape[k] = (
                dims.add(shape[k], size)
                if k == axis
                else shapes.agree(shape[k], size, mismatch, *details)
            )
    whole, starts = ops.undefined(Type(dtype, tuple(shape))), list[Dim]([0] * len(shape))
    for piece in pieces:
        whole = ops.update(whole, Window.block(tuple(starts), piece.shape), piece)
        starts[axis] = dims.add(starts[axis], piece.shape[axis])
    return Array.of(whole)


# Views


def _twin(a: Array) -> Any:
    """A real array, never to be read, whose strides relate as those of `a` do."""

    def plausible(sizes: Shape) -> tuple[int, ...]:
        settled = map(state.current().captures.settle, sizes)
        return tuple(size if isinstance(size, int) else 7 for size in settled)

    def strided(shape: Shape, strides: Any = None) -> Any:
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


def _view_as(twin: Any, shape: tuple[int, ...]) -> Any:
    try:
        return np.reshape(twin, shape, copy=False)
    except ValueError:
        return None


def is_contiguous(a: Any) -> bool:
    return not isinstance(a, Array) or not a.steps or bool(_twin(a).flags.c_contiguous)


def _cannot_reshape(size: int, shape: tuple[int, ...]) -> ValueError:
    text = ",".join("newaxis" if part < 0 else str(part) for part in shape) + "," * (
        len(shape) == 1
    )
    return ValueError(f"cannot reshape array of size {size} into shape ({text})")


@native("numpy.reshape")
def reshape(a: Any, /, shape: Any, order: Any = "C") -> Array:
    _row_major(order)
    a, sizes = promotion.as_array(a), _sizes(shape)
    size, details = dims.product(a.dims), shapes.as_tuple(tuple(sizes))
    unknown = [k for k, part in enumerate(sizes) if isinstance(part, int) and part < 0]
    failures.require(len(unknown) < 2, lambda: ValueError("can only specify one unknown dimension"))
    for k in unknown:
        sizes[k] = dims.floor_divide(size, dims.product(sizes[:k] + sizes[k + 1 :]))
    sizes = [
        dims.minimum(dims.maximum(part, 0), size if size != 0 else ir.MAX_LENGTH)
        if isinstance(part, Value) and part.bounds[0] < 0
        else part
        for part in sizes
    ]
    shapes.agree(size, dims.product(sizes), _cannot_reshape, values.length(size), details)
    new = tuple(map(state.current().captures.settle, sizes))
    if [part for part in new if part != 1] == [part for part in a.dims if part != 1]:
        steps = iter(
            step for step, part in zip(Window.whole(a.dims).steps, a.dims, strict=True) if part != 1
        )
        zero = (0,) * a.ndim
        return a.through(
            Window(zero, new, tuple(zero if part == 1 else next(steps) for part in new))
        )
    static: Any = new
    if is_contiguous(a) or (
        ir.static_size(new + a.dims) is not None and _view_as(_twin(a), static) is not None
    ):
        return a.through(Reshaped(new))
    return Array.of(ops.reshape(a.read(), new))


@native("numpy.ndarray.reshape")
def _reshape_method(a: Any, *shape: Any, order: Any = "C") -> Array:
    return reshape(a, shape[0] if len(shape) == 1 else shape, order)


@native("numpy.transpose")
def transpose(a: Any, axes: Any = None) -> Array:
    a, axes = promotion.as_array(a), shapes.static(axes, "The order of the axes")
    order = failures.attempt(np.transpose, np.empty(range(a.ndim)), axes).shape
    return a.through(Window.transposed(a.dims, order))


@native("numpy.ndarray.transpose")
def _transpose_method(a: Any, *axes: Any) -> Array:
    return transpose(
        a, axes[0] if len(axes) == 1 and not values.is_number(axes[0]) else axes or None
    )


@native("numpy.broadcast_to")
def broadcast_to(array: Any, shape: Any) -> Array:
    a, shape = promotion.as_array(array), _new_shape(shape, BOOL)
    too_few = failures.as_python(lambda: np.broadcast_to([0], ()))
    failures.require(a.ndim <= len(shape), too_few)
    return a.through(shapes.stretching(a.dims, shape), read_only=True)


@native("numpy.diagonal", "numpy.linalg.diagonal")
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Array:
    a, offset = promotion.as_array(a), shapes.as_dim(offset)
    failures.attempt(np.diagonal, np.empty((0,) * a.ndim), 0, *shapes.static((axis1, axis2)))
    rows, columns = (shapes.axis_index(axis, a.ndim) for axis in (axis1, axis2))
    shape, units, starts = a.dims, Window.whole(a.dims).steps, list[Dim]([0] * a.ndim)
    starts[rows], starts[columns] = (
        dims.maximum(dims.subtract(0, offset), 0),
        dims.maximum(offset, 0),
    )
    room = (dims.subtract(shape[k], starts[k]) for k in (rows, columns))
    others = [k for k in range(a.ndim) if k not in (rows, columns)]
    sizes = (*(shape[k] for k in others), dims.maximum(dims.minimum(*room), 0))
    steps = (*(units[k] for k in others), tuple(int(k in (rows, columns)) for k in range(a.ndim)))
    return a.through(Window(tuple(starts), sizes, steps), read_only=True)


@native("numpy.lib.stride_tricks.sliding_window_view")
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Array:
    a, widths = promotion.as_array(x), _sizes(window_shape)
    axis = shapes.static(axis, "The axis")
    sample = np.empty((1,) * a.ndim)
    failures.attempt(np.lib.stride_tricks.sliding_window_view, sample, (1,) * len(widths), axis)
    axes = range(a.ndim) if axis is None else [int(k) % a.ndim for k in np.atleast_1d(axis)]
    starts, shape, units = Window.whole(a.dims)
    sizes = list(shape)
    for k, width in zip(axes, widths, strict=True):
        fits = ops.bitwise_and(
            ops.less_equal(0, ops.as_value(width)),
            ops.less_equal(ops.as_value(width), ops.as_value(sizes[k])),
        )
        failures.require(
            fits, lambda: ValueError("window shape cannot be larger than input array shape")
        )
        sizes[k] = dims.maximum(dims.subtract(sizes[k], dims.subtract(width, 1)), 0)
    return a.through(
        Window(starts, (*sizes, *widths), (*units, *(units[k] for k in axes))), read_only=True
    )


def _part(x: Any, imaginary: bool) -> Any:
    x = promotion.as_operand(x)
    if not isinstance(x, Traced):
        return x.imag if imaginary else x.real
    if isinstance(x, Array):
        if x.dtype.kind == "c":
            return x.through(Part(imaginary))
        return broadcast_to(x.dtype.type(0), shapes.as_tuple(x.dims)) if imaginary else x
    if x.dtype.kind == "c":
        return values.number((ops.imag if imaginary else ops.real)(x.read()), values.is_weak(x))
    return x.kind(0) if imaginary else x


real = native("numpy.real")(functools.partial(_part, imaginary=False))
imag = native("numpy.imag")(functools.partial(_part, imaginary=True))


# Questions


@native("numpy.shape")
def shape(a: Any) -> tuple[Any, ...]:
    return shapes.as_tuple(shapes.of(promotion.as_operand(a)))


@native("numpy.ndim")
def ndim(a: Any) -> int:
    return a.ndim if isinstance(a := promotion.as_operand(a), Array) else 0


@native("numpy.size")
def size(a: Any, axis: Any = None) -> Any:
    sizes = shapes.of(promotion.as_operand(a))
    return values.length(
        dims.product(sizes) if axis is None else sizes[shapes.axis_index(axis, len(sizes))]
    )


@native("numpy.result_type")
def result_type(*args: Any) -> Any:
    samples = (
        x.kind(0) if isinstance(x, Scalar) else x.dtype if isinstance(x, Array) else x for x in args
    )
    return failures.attempt(np.result_type, *samples)


@native("numpy.ndarray.item")
def item(a: Any, *index: Any) -> Any:
    a = promotion.as_array(a)
    if not index:
        size = dims.product(a.dims)
        shapes.agree(1, size, failures.as_python(lambda *_: np.ones(2).item()))
    element = (
        subscripts.get(a, index) if len(index) > 1 else subscripts.get(reshape(a, -1), index or 0)
    )
    kind = values.WEAK_TYPES.get(a.dtype.kind, int)
    return calls.call(kind, element)


@native("numpy.ndarray.tolist")
def tolist(a: Any) -> Any:
    return (
        containers.track([tolist(row) for row in iteration.as_list(a)]) if shapes.of(a) else item(a)
    )


@native("numpy.ndarray.view")
def view(a: Traced, dtype: Any = None) -> Any:
    if dtype is None or (dtype := _dtype(dtype)) == a.dtype:
        return subscripts.get(a, ...) if isinstance(a, Array) else a
    if (
        isinstance(a, Array)
        or dtype.itemsize != a.dtype.itemsize
        or {dtype.kind, a.dtype.kind} & {"b", "c"}
    ):
        raise UnsupportedError(
            "Only a real scalar can be viewed as another dtype, and one of the same size.",
            "View the elements one at a time.",
        )
    return values.number(ops.bitcast(a.read(), to=dtype))
