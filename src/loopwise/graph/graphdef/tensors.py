"""Dtypes, shapes and arrays, to and from their messages.

A tensor holds either its raw little-endian bytes, or a list of values in the field for its dtype.
A list may stop early: its last value then fills the rest, and an empty list stands for zeros.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loopwise.graph.schema import DATA_TYPES, Proto
from loopwise.graph.values import ElementType, Opaque, PartialShape

# For each dtype: NumPy's name, the field that lists its values, and what that field's numbers are.
_LAYOUTS = {
    **{x.upper(): (x, "int_val", x) for x in ("int8", "int16", "int32", "uint8", "uint16")},
    **{x.upper(): (x, f"{x}_val", x) for x in ("bool", "int64", "uint32", "uint64")},
    "HALF": ("float16", "half_val", "uint16"),
    "FLOAT": ("float32", "float_val", "float32"),
    "DOUBLE": ("float64", "double_val", "float64"),
    "COMPLEX64": ("complex64", "scomplex_val", "float32"),
    "COMPLEX128": ("complex128", "dcomplex_val", "float64"),
    "STRING": ("object", "string_val", "object"),
}
_NUMBERS = {name: number for number, name in DATA_TYPES.items()}

DTYPES: dict[int, ElementType] = {
    **{_NUMBERS[name]: np.dtype(layout[0]) for name, layout in _LAYOUTS.items()},
    **{_NUMBERS[x.name.upper()]: x for x in Opaque},
}
_DTYPE_NUMBERS = {dtype: number for number, dtype in DTYPES.items()}


def dtype_number(dtype: ElementType) -> int:
    if isinstance(dtype, np.dtype):
        dtype = Opaque.string if dtype.kind in "OS" else dtype.newbyteorder("=")
    if dtype not in _DTYPE_NUMBERS:
        raise ValueError(f"GraphDef has no dtype for {dtype}")
    return _DTYPE_NUMBERS[dtype]


def decode_shape(shape: Proto) -> PartialShape:
    return None if shape.unknown_rank else tuple(None if x.size < 0 else x.size for x in shape.dim)


def encode_shape(dims: PartialShape, shape: Proto) -> None:
    shape.SetInParent()
    shape.unknown_rank = dims is None
    for size in dims or ():
        shape.dim.add(size=-1 if size is None else size)


def is_decodable(tensor: Proto) -> bool:
    return DATA_TYPES.get(tensor.dtype) in _LAYOUTS


def decoded_bytes(tensor: Proto) -> int:
    """The size of the array, found without making it."""
    dtype, _, _ = _LAYOUTS[DATA_TYPES[tensor.dtype]]
    return math.prod(known_dims(tensor.tensor_shape)) * np.dtype(dtype).itemsize


def decode_tensor(tensor: Proto) -> NDArray[Any]:
    """A read-only array."""
    name, field, listed_as = _LAYOUTS[DATA_TYPES[tensor.dtype]]
    dims, dtype = known_dims(tensor.tensor_shape), np.dtype(name)
    size = math.prod(dims)
    if content := tensor.tensor_content:
        values = split_strings(content, size) if dtype.hasobject else raw(content, size, dtype)
    else:
        listed = getattr(tensor, field)[:]
        if dtype.kind == "c" and len(listed) % 2:
            raise ValueError("a complex tensor ends in half a number")
        stored = np.int32 if field in ("int_val", "half_val") else listed_as
        values = np.array(listed, stored).astype(listed_as, copy=False).view(dtype)
    if len(values) > size > 0:
        raise ValueError(f"a tensor of shape {dims} has {len(values)} values")
    if len(values) == 0:
        values = np.full(1, b"" if dtype.hasobject else 0, dtype)
    if len(values) == 1 and size > 1:
        return np.broadcast_to(values, dims)
    if len(values) < size:
        values = np.pad(values, (0, size - len(values)), "edge")
    values.flags.writeable = False
    return values[:size].reshape(dims)


def encode_tensor(array: NDArray[Any], tensor: Proto) -> None:
    tensor.dtype = dtype_number(array.dtype)
    encode_shape(array.shape, tensor.tensor_shape)
    name, field, listed_as = _LAYOUTS[DATA_TYPES[tensor.dtype]]
    if array.size and not any(array.strides):
        array = array.flat[:1]
    values = np.ascontiguousarray(array, name).reshape(-1)
    if values.size == 1 or values.dtype.hasobject:
        getattr(tensor, field).extend(values.view(listed_as).tolist())
    else:
        tensor.tensor_content = values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()


def known_dims(shape: Proto) -> tuple[int, ...]:
    dims = tuple(x.size for x in shape.dim)
    if shape.unknown_rank or len(dims) > 64 or any(size < 0 for size in dims):
        raise ValueError("a tensor needs a known shape, of at most 64 dimensions")
    return dims


def raw(content: bytes, size: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    if len(content) != size * dtype.itemsize:
        raise ValueError(f"a tensor of {size} {dtype} values has {len(content)} bytes")
    stored = np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("<")
    return np.frombuffer(content, stored).astype(dtype, copy=False)


def split_strings(content: bytes, size: int) -> NDArray[Any]:
    """Raw strings are all their lengths, and then all their bytes."""
    problem = f"the bytes of a tensor do not make {size} strings"
    try:
        lengths, position = varints(content, size)
    except ValueError:
        raise ValueError(problem) from None
    if position + sum(lengths) != len(content):
        raise ValueError(problem)
    ends = np.cumsum([position, *lengths])
    return np.array([content[ends[k] : ends[k + 1]] for k in range(size)], object)


def varints(content: bytes, count: int, position: int = 0) -> tuple[list[int], int]:
    """Numbers that are written seven bits to a byte, and the position after them."""
    numbers: list[int] = []
    number = shift = 0
    while len(numbers) < count:
        if position >= len(content) or shift >= 64:
            raise ValueError("a number in it does not end")
        number |= (content[position] & 0x7F) << shift
        shift += 7
        if content[position] < 0x80:
            numbers.append(number)
            number = shift = 0
        position += 1
    return numbers, position
