"""`hash`, with the values of a 64-bit CPython.

A real number hashes to its value modulo the prime 2**61 - 1, so equal numbers of any types hash
alike. A tuple mixes the hashes of its items as xxHash does. No hash is -1.
"""

import collections
from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.intrinsics import Scalar, refuse_unless, to_bits
from loopwise.library.registry import elementwise, implements

_PRIME = 2**61 - 1
_INFINITY = 314159
_IMAGINARY = np.uint64(1000003)
_XX_1 = np.uint64(11400714785074694791)
_XX_2 = np.uint64(14029467366897019727)
_XX_5 = np.uint64(2870177450012600261)
_XX_LENGTH = 2870177450012600261 ^ 3527539
_TUPLE_FOR_MINUS_ONE = 1546275796

_QUALIFIED = (np.ndarray, collections.deque, collections.OrderedDict, collections.defaultdict)
"""The classes that Python's errors name with their module."""


@implements("builtins.hash")
def hash_(x: Any, /) -> int:
    return _hash(x, _refuse_address)


def key_hash(key: Any) -> int:
    """`hash(key)`, except that all objects that hash by their address count as alike."""
    return _hash(key, lambda _: 0)


def has_address(key: Any) -> bool:
    """Whether `key_hash(key)` differs from Python's hash, since that depends on an address."""
    kind: Any = type(key)
    if kind.__hash__ is tuple.__hash__:
        found = False
        for item in key:
            found |= has_address(item)
        return found
    return key is not None and kind.__hash__ is object.__hash__


def _refuse_address(x: Any) -> int:
    raise UnsupportedError(
        f"The hash of a {type(x).__name__} is its address, which compiled objects do not have.",
        "Define `__hash__` from its fields.",
    )


def _hash(x: Any, by_address: Callable[[Any], int]) -> int:
    kind: Any = type(x)
    if kind in (int, bool) or issubclass(kind, (np.integer, np.bool_)):
        return int(_of_integer(np.uint64(x) if kind is np.uint64 else np.int64(x)))
    if kind is float or issubclass(kind, np.floating):
        return _of_real(x)
    if kind is complex or issubclass(kind, np.complexfloating):
        return int(_of_parts(np.int64(_of_real(x.real)), np.int64(_of_real(x.imag))))
    if kind.__hash__ is tuple.__hash__:
        state = _XX_5
        for item in x:
            state = _absorb(state, np.int64(_hash(item, by_address)))
        return int(_finish(state, np.int64(len(x) ^ _XX_LENGTH)))
    if kind.__hash__ is None:
        module = f"{kind.__module__}." if kind in _QUALIFIED else ""
        raise TypeError(f"unhashable type: '{module}{kind.__name__}'")
    if x is not None and kind.__hash__ is object.__hash__:
        return by_address(x)
    found = x.__hash__()
    if not isinstance(found, int):
        raise TypeError("__hash__ method should return an integer")
    return -2 if found == -1 else int(found)


def _of_real(x: Scalar) -> int:
    refuse_unless(
        x == x,
        "The hash of a NaN is its address, which compiled numbers do not have.",
        "Test for it with `math.isnan`, and keep it out of dicts and sets.",
    )
    return int(_of_float(np.float64(x)))


def _signed(residue: Scalar, is_negative: Scalar) -> Scalar:
    return -residue - np.int64(residue == 1) if is_negative else residue


@elementwise()
def _of_integer(n: Scalar) -> Scalar:
    size = np.abs(n).astype(np.uint64)
    folded = np.int64((size & _PRIME) + (size >> 61))
    return _signed(folded - _PRIME if folded >= _PRIME else folded, n < 0)


@elementwise()
def _of_float(x: Scalar) -> Scalar:
    """Modulo the prime, to multiply by a power of two is to rotate 61 bits."""
    bits = to_bits(x)
    exponent, fraction = (bits >> 52) & 0x7FF, bits & (2**52 - 1)
    mantissa = fraction | 2**52 if exponent else fraction
    turn = (np.maximum(exponent, 1) - 1075) % 61
    residue = ((mantissa << turn) & _PRIME) | (mantissa >> (61 - turn))
    return _signed(np.int64(_INFINITY) if exponent == 0x7FF else residue, bits < 0)


@elementwise()
def _of_parts(real: Scalar, imag: Scalar) -> Scalar:
    total = np.add(real, np.multiply(imag.astype(np.uint64), _IMAGINARY).astype(np.int64))
    return total - np.int64(total == -1)


@elementwise()
def _absorb(state: Scalar, code: Scalar) -> Scalar:
    total = np.add(state, np.multiply(code.astype(np.uint64), _XX_2))
    return np.multiply((total << 31) | (total >> 33), _XX_1)


@elementwise()
def _finish(state: Scalar, length: Scalar) -> Scalar:
    total = np.add(state.astype(np.int64), length)
    return np.int64(_TUPLE_FOR_MINUS_ONE) if total == -1 else total
