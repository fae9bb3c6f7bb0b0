"""The NumPy functions that make arrays. The library builds the rest from these."""

from __future__ import annotations

import functools
import math

import numpy as np

from loopwise import ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import limits
from loopwise.frontend.limits import LimitError
from loopwise.frontend.numpy import promotion, shapes, views
from loopwise.frontend.objects import arrays, iterators, numbers, protocol
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.numbers import Scalar, Traced
from loopwise.frontend.objects.protocol import Real
from loopwise.frontend.objects.ranges import Range
from loopwise.frontend.objects.table import native
from loopwise.frontend.trace import failures, sizes, state
from loopwise.frontend.trace.model import models, type_of
from loopwise.ir import BOOL, FLOAT, INDEX, Dim, DType, Shape, Type
from loopwise.library.arrays import joining
from loopwise.ops import Window, dims


def as_dtype(dtype: object) -> DType | None:
    if isinstance(dtype, Array):
        failures.attempt(np.dtype, dtype.sample())
    return None if dtype is None else numbers.supported(failures.attempt(np.dtype, dtype))


def require_row_major(order: object) -> None:
    if order not in (None, "C", "K"):
        raise UnsupportedError(f"order={order!r} cannot be compiled.", "Transpose instead.")


def as_sizes(shape: object) -> list[Dim]:
    listed = issubclass(type_of(shape), list | tuple) or numbers.shape_of(shape)
    return [protocol.as_dim(size) for size in (iterators.as_list(shape) if listed else [shape])]


def new_shape(shape: object, dtype: DType) -> Shape:
    """The shape of a new array, checked."""
    trace, given = state.current(), as_sizes(shape)
    sizes.specialize_if_short(tuple(given))
    lengths = [ops.as_value(sizes.known(size)) for size in given]
    for size in lengths:
        failures.require(ops.less_equal(0, size), failures.as_python(lambda: np.empty(-1)))
    limit = limits.ARRAY_BYTES if trace.examples else 16 * ir.MAX_LENGTH
    if math.prod(size.bounds[1] for size in lengths) * dtype.itemsize > limit:
        problem = f"An array made inside one example may take at most {limit} bytes."
        if all(size.const is not None for size in lengths):
            raise LimitError(problem, "Split the work into more, smaller examples.")
        count = functools.reduce(ops.multiply, (ops.cast(size, FLOAT) for size in lengths))
        fits = ops.less_equal(count, min(limit / dtype.itemsize, ir.MAX_LENGTH))
        failures.require(fits, lambda: MemoryError(problem))
    return tuple(ops.as_dim(ops.minimum(ops.maximum(size, 0), ir.MAX_LENGTH)) for size in lengths)


@native("numpy.asarray")
def asarray(a: object, dtype: object = None, order: object = None) -> Array:
    require_row_major(order)
    made = promotion.as_array(a, as_dtype(dtype))
    if order == "C" and made.cell.permuted:
        return views.perhaps_a_view(made.read(), made)
    return Array.of(made.read()) if order == "C" and not views.is_contiguous(made) else made


@native("numpy.ascontiguousarray")
def ascontiguousarray(a: object, dtype: object = None) -> Array:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@native("numpy.array")
def array(
    object: object,
    dtype: object = None,
    *,
    copy: object = True,
    order: object = None,
    ndmin: object = 0,
) -> Array:
    require_row_major(order)
    made = asarray(object, dtype, None if copy else order)
    if copy and (made is object or order == "C"):
        made = arrays.computed_from(made.read(), [] if order == "C" else [made])
    missing = protocol.specialize(ndmin) - made.ndim
    return protocol.item(made, (None,) * missing) if missing > 0 else made


@native("numpy.ndarray.copy")
def copy(a: object, order: object = "C") -> object:
    return a if isinstance(a, Scalar) else array(a, order=order)


native("numpy.copy")(array)


@native("numpy.astype", "numpy.ndarray.astype")
def astype(a: Traced, dtype: object, *, copy: bool = True) -> object:
    dtype = as_dtype(dtype) or FLOAT
    if not copy and a.dtype == dtype:
        return a
    value = numbers.as_value(a, dtype)
    return arrays.computed_from(value, [a]) if isinstance(a, Array) else numbers.number(value)


@native("numpy.generic")
def scalar_of(kind: type, x: object = 0, /) -> object:
    """`np.float32(x)` and its like."""
    dtype = np.dtype(kind)
    if protocol.is_concrete(x) and not isinstance(x, list | tuple):
        return failures.attempt(dtype.type, x)
    if isinstance(x, Scalar):
        convert = promotion.as_element if x.weak else numbers.as_value
        return numbers.number(convert(x, numbers.supported(dtype)))
    return arrays.result(promotion.as_array(x, numbers.supported(dtype)).read())


@native("numpy.full")
def full(shape: object, fill_value: object, dtype: object = None, order: object = None) -> Array:
    require_row_major(order)
    value = numbers.as_value(promotion.as_operand(fill_value), as_dtype(dtype))
    shape = new_shape(shape, value.dtype)
    return Array.of(shapes.stretch(value, shape) if value.shape else ops.fill(value, shape))


@native("numpy.empty")
def empty(shape: object, dtype: object = None, order: object = None) -> Array:
    """Zeros, so that no result can depend on what another example left in memory."""
    return full(shape, 0, FLOAT if dtype is None else dtype, order)


@native("numpy.arange")
def arange(start: object, stop: object = None, step: object = 1, dtype: object = None) -> object:
    start, stop = (0, start) if stop is None else (start, stop)
    parts = start, stop, step
    if numbers.agreed(lambda *each: all(numbers.dtype_of(x).kind in "biu" for x in each), parts):
        failures.require(
            ops.cast(numbers.as_value(step), BOOL), lambda: ZeroDivisionError("division by zero")
        )
        span = Range(*map(protocol.as_dim, parts))
        first, by, length = (
            numbers.as_value(start, INDEX),
            numbers.as_value(step, INDEX),
            span.count,
        )
    else:
        first, last, by = (numbers.as_value(x, FLOAT) for x in parts)
        failures.require(ops.cast(by, BOOL), lambda: ZeroDivisionError("division by zero"))
        count = ops.ceil(ops.divide(ops.subtract(last, first), by))
        too_many = failures.as_python(lambda: np.arange(np.inf))
        failures.require(ops.less(count, ir.MAX_LENGTH), too_many)
        length, second = ops.as_dim(ops.cast(ops.maximum(count, 0), INDEX)), ops.add(first, by)
        if (whole := as_dtype(dtype)) is not None and whole.kind in "iu":
            first, second = ops.cast(first, whole), ops.cast(second, whole)
        by = ops.subtract(second, first)
    (length,) = new_shape(numbers.length(length), first.dtype)
    made = ops.add(first, ops.multiply(ops.cast(ops.iota(length), first.dtype), by))
    return Array.of(ops.cast(made, as_dtype(dtype) or first.dtype))


@native("numpy.where")
def where(condition: object, *choices: object) -> object:
    if not choices:
        return protocol.call(np.nonzero, condition)
    if len(choices) != 2:
        failures.fail(ValueError("either both or neither of x and y should be given"))
    operands = [promotion.as_operand(x) for x in choices]
    dtype = numbers.result_type(operands)
    parts = [
        numbers.as_value(promotion.as_operand(condition), BOOL),
        *(numbers.as_value(x, dtype) for x in operands),
    ]
    shape = shapes.broadcast([part.shape for part in parts])
    chosen = ops.select(*(shapes.stretch(part, shape) for part in parts))
    chosen = chosen if chosen.shape else ops.fill(chosen, shape)
    return arrays.computed_from(chosen, [condition, *operands])


@native("numpy.concatenate")
def concatenate(items: object, /, axis: object = 0, *, dtype: object = None) -> Array:
    if iterators.is_of_any_length(items):
        found: Array = protocol.call(joining.concatenated, items, protocol.specialize(axis), dtype)
        return found
    parts = [*map(promotion.as_array, iterators.as_list(promotion.in_one_dtype(items)))]
    if protocol.specialize(axis) is None:
        parts, axis = [protocol.call(np.reshape, part, -1) for part in parts], 0
    samples = [np.empty((0,) * part.ndim, part.dtype) for part in parts]
    dtype = failures.attempt(np.concatenate, samples, protocol.specialize(axis), dtype=dtype).dtype
    pieces = [numbers.as_value(part, dtype) for part in parts]
    axis, shape = shapes.axis_index(axis, parts[0].ndim), list(pieces[0].shape)
    mismatch = failures.as_python(
        lambda *all_shapes: np.concatenate([np.empty(x) for x in all_shapes], axis)
    )
    details = [numbers.as_tuple(piece.shape) for piece in pieces]
    for piece in pieces[1:]:
        for k, size in enumerate(piece.shape):
            shape[k] = (
                dims.add(shape[k], size)
                if k == axis
                else sizes.agree(shape[k], size, mismatch, *details)
            )
    whole, starts = ops.undefined(Type(dtype, tuple(shape))), list[Dim]([0] * len(shape))
    for piece in pieces:
        whole = ops.update(whole, Window.block(tuple(starts), piece.shape), piece)
        starts[axis] = dims.add(starts[axis], piece.shape[axis])
    return arrays.computed_from(whole, parts)


@models(type(np.r_), type(np.c_))
class Concatenator(Real):
    """`np.r_` and `np.c_`."""

    def getitem(self, key: object) -> object:
        parts = [*map(_as_piece, key if isinstance(key, tuple) else (key,))]
        dtype = promotion.result_type(parts)
        pieces = [promotion.converted(part, dtype) for part in parts]
        if self.subject is np.c_:
            return protocol.call(np.column_stack, pieces)
        return concatenate([protocol.call(np.atleast_1d, x) for x in pieces])


def _as_piece(item: object) -> object:
    if isinstance(item, str):
        raise UnsupportedError("`np.r_` cannot be compiled with a string.", "Use np.concatenate.")
    if not isinstance(item, slice):
        return promotion.as_operand(item)
    start, step = 0 if item.start is None else item.start, 1 if item.step is None else item.step
    if isinstance(step, complex):
        return protocol.call(np.linspace, start, item.stop, int(abs(step)))
    return arange(start, item.stop, step)
