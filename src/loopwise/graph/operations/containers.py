"""Tensor arrays and stacks, which change in place, and tensor lists, which are values.

All three are a `Storage`; an operation that makes one takes the class to use. A tensor array's flow
only puts its operations in order. TensorFlow's rules that an element is written once and, with
`clear_after_read`, read once are not enforced.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from loopwise.graph.operations.arguments import integers, within
from loopwise.graph.operations.registry import Function, declare, operation
from loopwise.graph.operations.slicing import pieces
from loopwise.graph.operations.storage import Storage
from loopwise.graph.values import Opaque, PartialShape
from loopwise.library.intrinsics import Array

Maker = Callable[[int, Any, PartialShape, bool], Storage]
FLOW = np.float32(0)
INDEX_LIMIT = 2**31 - 1


def _stated(shape: Any) -> PartialShape:
    """A shape from an attribute, which may be absent."""
    return None if shape is None else shape.dims


def _encoded(shape: Array) -> PartialShape:
    """A shape from an input, in which -1 stands for an unknown length or an unknown rank."""
    return None if shape.ndim == 0 else tuple([None if n < 0 else n for n in integers(shape)])


def _count(size: Array) -> int:
    if size < 0:
        raise ValueError(f"there cannot be {size} elements")
    return int(size)


def _scatter(items: Storage, indices: Array, values: Array) -> Storage:
    if indices.shape != values.shape[:1]:
        raise ValueError(f"indices of shape {indices.shape} do not fit values of {values.shape}")
    items.scatter(within(indices, INDEX_LIMIT if items.growable else items.size), values)
    return items


def _split(items: Storage, x: Array, lengths: Array) -> Storage:
    if len(lengths) != items.size and not items.growable:
        raise ValueError(f"cannot split into {len(lengths)} pieces for {items.size} elements")
    for index, piece in enumerate(pieces(x, list(integers(lengths)), 0)):
        items.write(index, piece)
    return items


def _concatenate(items: Storage, shape: PartialShape, lengths: Array) -> tuple[Array, Array]:
    """`shape` is that of a row, and `lengths` are for the first elements, if never written."""

    def element(length: int | None) -> PartialShape:
        return None if shape is None else (length, *shape)

    if items.are_alike or items.size == 0:
        stack = items.gather(np.arange(items.size), element(0))
        count, length, *rest = stack.shape
        return stack.reshape((count * length, *rest)), np.full(count, length, np.int64)
    known = integers(lengths)
    parts = [
        items.read(k, element(known[k] if k < len(known) else None)) for k in range(items.size)
    ]
    return np.concatenate(parts), np.array([len(part) for part in parts], np.int64)


def _pop(items: Storage, shape: PartialShape) -> Array:
    if items.size == 0:
        raise IndexError("pop from an empty container")
    last = items.read(items.size - 1, shape)
    items.resize(items.size - 1)
    return last


def _on_handle(name: str, signature: str) -> Callable[[Function], Function]:
    """An operation on a resource, and its older form, for which a handle was a string."""
    new, old = ("V2", "") if name.startswith("Stack") else ("V3", "V2")

    def register(function: Function) -> Function:
        declare(name + new, f"resource {signature}", function, stateful=True)
        declare(name + old, f"string {signature}", function, stateful=True)
        return function

    return register


# Tensor arrays


@operation("TensorArrayV3", "int32 -> handle:resource flow:float32", stateful=True)
def new_array(
    size: Array,
    *,
    dtype: Any,
    element_shape: Any = None,
    dynamic_size: bool = False,
    storage: Maker = Storage,
) -> tuple[Storage, Array]:
    return storage(_count(size), dtype, _stated(element_shape), dynamic_size), FLOW


@operation(
    "TensorArrayGradV3", "resource float32 -> grad_handle:resource flow_out:float32", stateful=True
)
def array_grad(array: Storage, flow: Array, *, source: str) -> tuple[Storage, Array]:
    return array.gradient(source), flow


def _without_flow(function: Callable[..., tuple[Storage, Array]]) -> Callable[..., Storage]:
    return functools.wraps(function)(lambda *inputs, **attrs: function(*inputs, **attrs)[0])


declare("TensorArrayV2", "int32 -> string", _without_flow(new_array), stateful=True)
declare("TensorArrayGradV2", "string float32 -> string", _without_flow(array_grad), stateful=True)


@_on_handle("TensorArrayRead", "int32 float32 -> dtype")
def array_read(array: Storage, index: Array, flow: Array) -> Array:
    return array.read(int(within(index, array.size)), None)


@_on_handle("TensorArrayWrite", "int32 T float32 -> float32")
def array_write(array: Storage, index: Array, value: Array, flow: Array) -> Array:
    array.write(int(within(index, INDEX_LIMIT if array.growable else array.size)), value)
    return flow


@_on_handle("TensorArrayGather", "int32 float32 -> dtype")
def array_gather(array: Storage, rows: Array, flow: Array, *, element_shape: Any = None) -> Array:
    return array.gather(within(rows, array.size), _stated(element_shape))


@_on_handle("TensorArrayScatter", "int32 T float32 -> float32")
def array_scatter(array: Storage, indices: Array, values: Array, flow: Array) -> Array:
    _scatter(array, indices, values)
    return flow


@_on_handle("TensorArraySplit", "T int64 float32 -> float32")
def array_split(array: Storage, x: Array, lengths: Array, flow: Array) -> Array:
    _split(array, x, lengths)
    return flow


@_on_handle("TensorArrayConcat", "float32 -> value:dtype lengths:int64")
def array_concatenate(
    array: Storage, flow: Array, *, element_shape_except0: Any = None
) -> tuple[Array, Array]:
    return _concatenate(array, _stated(element_shape_except0), np.arange(0))


@_on_handle("TensorArraySize", "float32 -> int32")
def array_size(array: Storage, flow: Array) -> Array:
    return np.int32(array.size)


@_on_handle("TensorArrayClose", "->")
@_on_handle("StackClose", "->")
def close(items: Storage) -> None:
    """The elements are freed with the last token that holds their handle."""


# Stacks


@operation("Stack", "-> string", stateful=True)
@operation("StackV2", "int32 -> resource", stateful=True)
def new_stack(most: Array = None, *, elem_type: Any, storage: Maker = Storage) -> Storage:
    """The bound is a hint for compilers that cannot grow a stack."""
    return storage(0, elem_type, None, True)


@_on_handle("StackPush", "T -> T")
def stack_push(stack: Storage, value: Array) -> Array:
    stack.write(stack.size, value)
    return value


@_on_handle("StackPop", "-> elem_type")
def stack_pop(stack: Storage) -> Array:
    return _pop(stack, None)


# Tensor lists


@operation("TensorListReserve", "shape_type int32 -> variant")
def reserve(shape: Array, size: Array, *, element_dtype: Any, storage: Maker = Storage) -> Storage:
    return storage(_count(size), element_dtype, _encoded(shape), True)


@operation("EmptyTensorList", "shape_type int32 -> variant")
def empty_list(
    shape: Array, most: Array, *, element_dtype: Any, storage: Maker = Storage
) -> Storage:
    """The bound is a hint, as for a stack."""
    return storage(0, element_dtype, _encoded(shape), True)


@operation("TensorListScatter", "element_dtype int32 shape_type -> variant")
@operation("TensorListScatterV2", "element_dtype int32 shape_type int32 -> variant")
def list_from_rows(
    x: Array, indices: Array, shape: Array, size: Array = -1, *, storage: Maker = Storage
) -> Storage:
    """A size of -1 is as many as the indices need."""
    if size >= 0:
        within(indices, int(size))
    return _scatter(storage(max(int(size), 0), x.dtype, _encoded(shape), True), indices, x)


@operation("TensorListFromTensor", "element_dtype shape_type -> variant")
def list_from_array(x: Array, shape: Array, *, storage: Maker = Storage) -> Storage:
    items = storage(len(x), x.dtype, _encoded(shape), True)
    items.scatter(np.arange(len(x)), x)
    return items


@operation("TensorListSplit", "element_dtype shape_type int64 -> variant")
def list_from_pieces(
    x: Array, shape: Array, lengths: Array, *, storage: Maker = Storage
) -> Storage:
    return _split(storage(len(lengths), x.dtype, _encoded(shape), True), x, lengths)


declare("TensorListLength", "variant -> int32", lambda items: np.int32(items.size))


@operation("TensorListElementShape", "variant -> shape_type")
def list_element_shape(items: Storage, *, shape_type: Any) -> Array:
    if items.shape is None:
        return shape_type.type(-1)
    return np.array([-1 if size is None else size for size in items.shape], shape_type)


@operation("TensorListGetItem", "variant int32 Tshape -> element_dtype")
def list_item(items: Storage, index: Array, shape: Array) -> Array:
    return items.read(int(within(index, items.size)), _encoded(shape))


@operation("TensorListGather", "variant int32 int32 -> element_dtype")
def list_gather(items: Storage, indices: Array, shape: Array) -> Array:
    return items.gather(within(indices, items.size), _encoded(shape))


@operation("TensorListStack", "variant int32 -> element_dtype")
def list_stack(items: Storage, shape: Array, *, num_elements: int = -1) -> Array:
    if num_elements >= 0 and num_elements != items.size:
        raise ValueError(f"expected a list of {num_elements} elements, not {items.size}")
    size = items.size if num_elements < 0 else num_elements
    return items.gather(np.arange(size), _encoded(shape))


@operation("TensorListConcatV2", "variant shape_type int64 -> tensor:element_dtype lengths:int64")
def list_concatenate(items: Storage, shape: Array, lengths: Array) -> tuple[Array, Array]:
    element = _encoded(shape)
    return _concatenate(items, None if element is None else element[1:], lengths)


@operation("TensorListSetItem", "variant int32 element_dtype -> variant")
def list_with_item(
    items: Storage, index: Array, value: Array, *, resize_if_index_out_of_bounds: bool = False
) -> Storage:
    result, limit = items.copy(), INDEX_LIMIT if resize_if_index_out_of_bounds else items.size
    result.write(int(within(index, limit)), value)
    return result


@operation("TensorListScatterIntoExistingList", "variant element_dtype int32 -> variant")
def list_with_rows(items: Storage, x: Array, indices: Array) -> Storage:
    return _scatter(items.copy(), indices, x)


@operation("TensorListPushBack", "variant element_dtype -> variant")
def list_push(items: Storage, value: Array) -> Storage:
    result = items.copy()
    result.write(items.size, value)
    return result


@operation("TensorListPopBack", "variant int32 -> output_handle:variant tensor:element_dtype")
def list_pop(items: Storage, shape: Array) -> tuple[Storage, Array]:
    result = items.copy()
    return result, _pop(result, _encoded(shape))


@operation("TensorListResize", "variant int32 -> variant")
def list_resized(items: Storage, size: Array) -> Storage:
    result = items.copy()
    result.resize(_count(size))
    return result


# Optionals, which carry the values of a branch to its gradient. Each is a list of its components.


@operation("OptionalNone", "-> variant")
@operation("OptionalFromValue", "Toutput_types... -> variant")
def optional_of(components: Sequence[Array] = (), *, storage: Maker = Storage) -> Storage:
    optional = storage(0, Opaque.variant, None, True)
    for index, component in enumerate(components):
        optional.write(index, component)
    return optional


declare("OptionalHasValue", "variant -> bool", lambda optional: np.bool_(optional.size > 0))


@operation("OptionalGetValue", "variant -> output_types...")
def optional_value(optional: Storage, *, output_types: tuple[Any, ...]) -> list[Array]:
    if optional.size != len(output_types):
        raise ValueError(f"the optional has {optional.size} components, not {len(output_types)}")
    return [optional.read(index, None) for index in range(len(output_types))]
