"""Complex numbers, which are only built and taken apart. Their arithmetic is in the library.

The functions here take real numbers too, as numbers that have one part.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from loopwise.ir import BOOL, DType, Value
from loopwise.ops.elementwise import Elementwise, add, bitwise_or, convert, equal, invert


def part_count(dtype: DType) -> int:
    return 2 if dtype.kind == "c" else 1


def part_dtype(dtype: DType) -> DType:
    """The dtype of the one or two real numbers that make up an element."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def _complex_dtype(part: DType) -> DType:
    return np.result_type(part, np.complex64)


def _complex(real: Any, imag: Any) -> Any:
    result = np.empty(np.broadcast(real, imag).shape, _complex_dtype(real.dtype))
    result.real, result.imag = real, imag
    return result


def _part(position: int) -> Callable[[Value], Value | None]:
    return lambda z: op.operands[position] if (op := z.made_by(complex_)) else None


complex_: Elementwise = Elementwise(
    "complex", "f", _complex, result=_complex_dtype, cost=0, adjoint=lambda t, _: (real(t), imag(t))
)
real: Elementwise = Elementwise(
    "real",
    "c",
    result=part_dtype,
    identities=_part(0),
    cost=0,
    adjoint=lambda t, _: [complex_(t, 0)],
)
imag: Elementwise = Elementwise(
    "imag",
    "c",
    result=part_dtype,
    identities=_part(1),
    cost=0,
    adjoint=lambda t, _: [complex_(0, t)],
)


def cast(x: Value, dtype: DType) -> Value:
    """`x.astype(dtype)`, for any two dtypes."""
    if x.dtype == dtype:
        return x
    if dtype.kind == "c":
        part = part_dtype(dtype)
        if x.dtype.kind == "c":
            return complex_(cast(real(x), part), cast(imag(x), part))
        return complex_(cast(x, part), 0)
    if x.dtype.kind == "c":
        if dtype == BOOL:
            return bitwise_or(cast(real(x), BOOL), cast(imag(x), BOOL))
        return cast(real(x), dtype)
    if dtype == BOOL:
        return invert(equal(x, 0))
    return convert(x, to=dtype)


def split(x: Value) -> list[Value]:
    return [real(x), imag(x)] if x.dtype.kind == "c" else [x]


def assemble(dtype: DType, parts: Iterator[Value]) -> Value:
    """The inverse of `split`."""
    return complex_(next(parts), next(parts)) if dtype.kind == "c" else next(parts)


def by_parts(function: Callable[..., Value], *operands: Value) -> Value:
    """A function of reals, applied to real and imaginary parts alike."""
    return assemble(operands[0].dtype, map(function, *map(split, operands)))


def total(terms: Sequence[Value]) -> Value:
    return functools.reduce(functools.partial(by_parts, add), terms)
