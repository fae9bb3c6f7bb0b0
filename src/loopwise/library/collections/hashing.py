"""`hash`, with the values of a 64-bit CPython.

A real number hashes to its value modulo the prime 2**61 - 1, so equal numbers of any types hash
alike. A tuple mixes the hashes of its items as xxHash does. No hash is -1.

Python salts the hash of a string anew in each process. As a key, one has its FNV-1a hash instead.
"""

import collections
import enum
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.intrinsics import Scalar, codes_of, commit, folded, refuse_unless, to_bits
from loopwise.library.registry import elementwise, implements

_PRIME = 2**61 - 1
_INFINITY = 314159
_IMAGINARY = np.uint64(1000003)
_XX_1 = np.uint64(11400714785074694791)
_XX_2 = np.uint64(14029467366897019727)
_XX_5 = np.uint64(2870177450012600261)
_XX_LENGTH = 2870177450012600261 ^ 3527539
_TUPLE_FOR_MINUS_ONE = 1546275796
_FNV_BASIS, _FNV_PRIME = 2166136261, 16777619
_STRING_HASHES = str.__hash__, np.str_.__hash__

_QUALIFIED = (np.ndarray, collections.deque, collections.OrderedDict, collections.defaultdict)
"""The classes that Python's errors name with their module."""


@implements("builtins.hash")
def hash_(x: Any, /) -> int:
    if _is_string(type(x)):
        _use_string_hash(is_key=False)
    return _hash(x, is_key=False)


def key_hash(key: Any) -> int:
    """`hash(key)`, except for strings, and that all objects that hash by address are alike."""
    return _hash(key, is_key=True)


def has_address(key: Any) -> bool:
    """Whether `key_hash(key)` differs from Python's hash, which has an address or a salt."""
    kind: Any = type(key)
    if kind.__hash__ is tuple.__hash__:
        found = False
        for item in key:
            found |= has_address(item)
        return found
    return _is_string(kind) or (key is not None and kind.__hash__ is object.__hash__)


def _is_string(kind: Any) -> bool:
    return kind.__hash__ is _STRING_HASHES[0] or kind.__hash__ is _STRING_HASHES[1]


def _use_string_hash(is_key: bool) -> None:
    """An object that equals a string, and so hashes as one, would not be found by that string."""
    commit(
        "the hash of a string",
        is_key,
        "`hash` of a string cannot be compiled in a function that also has strings as the keys of "
        "a container that depends on the data.",
        "In `__hash__`, hash a tuple that holds the string; or use the string itself as the key.",
    )


def _of_string(s: str) -> int:
    state = _FNV_BASIS
    for code in codes_of(s):
        state = (state ^ int(code)) * _FNV_PRIME & 0xFFFFFFFF
    return state ^ state >> 16


def _refuse_address(x: Any) -> int:
    raise UnsupportedError(
        f"The hash of a {type(x).__name__} is its address, which compiled objects do not have.",
        "Define `__hash__` from its fields.",
    )


def _hash(x: Any, is_key: bool) -> int:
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
            state = _absorb(state, np.int64(_hash(item, is_key)))
        return int(_finish(state, np.int64(len(x) ^ _XX_LENGTH)))
    if kind.__hash__ is None:
        module = f"{kind.__module__}." if kind in _QUALIFIED else ""
        raise TypeError(f"unhashable type: '{module}{kind.__name__}'")
    if x is not None and kind.__hash__ is object.__hash__:
        return 0 if is_key else _refuse_address(x)
    if is_key and _is_string(kind):
        _use_string_hash(is_key)
        return folded(_of_string, x)
    if kind.__hash__ is enum.Enum.__hash__:
        return folded(hash, x)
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
    residue = np.int64((size & _PRIME) + (size >> 61))
    return _signed(residue - _PRIME if residue >= _PRIME else residue, n < 0)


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
