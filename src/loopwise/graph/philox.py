"""TensorFlow's random numbers, as it draws them on a CPU. All here runs as it stands, and compiles.

The bits are those of Philox 4x32-10 (Salmon et al., "Parallel Random Numbers: As Easy as 1, 2, 3",
2011). A *block* of four 32-bit words is a function of a key and a counter, so a whole array is
drawn at once. A *stream* is three uint64s: the key, and the low and high halves of the counter.
Words too are held in uint64s, so that their products fit.
"""

import math
from typing import Any

import numpy as np

from loopwise.library.intrinsics import Array

WORD = 0xFFFF_FFFF
RESERVED = 256
"""The blocks that a stream sets aside for each number, since some need many tries."""

_MULTIPLIERS = 0xD251_1F53, 0xCD9E_8D57
_KEY_STEPS = 0x9E37_79B9, 0xBB67_AE85
_SCRAMBLING_KEY = 0x0246_1E29_3EC8_F720


def blocks(stream: Array, offsets: Array) -> Array:
    """The blocks that lie these distances along a stream, with a last axis for their words."""
    low = stream[1] + offsets.astype(np.uint64)
    high = stream[2] + (low < stream[1]).astype(np.uint64)
    a, b, c, d = low & WORD, low >> 32, high & WORD, high >> 32
    first, second = stream[0] & WORD, stream[0] >> 32
    for _ in range(10):
        p, q = a * _MULTIPLIERS[0], c * _MULTIPLIERS[1]
        a, b, c, d = (q >> 32) ^ b ^ first, q & WORD, (p >> 32) ^ d ^ second, p & WORD
        first, second = (first + _KEY_STEPS[0]) & WORD, (second + _KEY_STEPS[1]) & WORD
    return np.stack([a, b, c, d], -1)


def skipped(stream: Array, count: Any) -> Array:
    """The stream, `count` blocks on."""
    low = stream[1] + np.uint64(count)
    return np.stack([stream[0], low, stream[2] + np.uint64(low < stream[1])])


def from_seed(seed: Array) -> Array:
    """The stream of a stateless op. Its seed is scrambled, so that close ones are unrelated."""
    if seed.shape != (2,):
        raise ValueError(f"a seed must have shape (2,), not {seed.shape}")
    counter = seed.astype(np.uint64)
    start = np.stack([np.uint64(_SCRAMBLING_KEY), counter[0], counter[1]])
    a, b, c, d = blocks(start, np.zeros(1, np.uint64))[0]
    return np.stack([a | (b << 32), np.uint64(0), c | (d << 32)])


def from_key(key: tuple[Array, Array]) -> Array:
    """The stream for 128 bits that are random already."""
    return np.stack([key[0], np.uint64(0), key[1]])


def per_block(dtype: Any) -> int:
    return 2 if dtype.itemsize == 8 else 4


def _enough(stream: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    """The first blocks, for an array of this shape."""
    return blocks(stream, np.arange(-(-size_of(shape) // per_block(dtype))))


def size_of(shape: tuple[int, ...]) -> int:
    if any(length < 0 for length in shape):
        raise ValueError(f"the shape {shape} has a negative length")
    return math.prod(shape)


def _shaped(rows: Array, shape: tuple[int, ...]) -> Array:
    return rows.ravel()[: math.prod(shape)].reshape(shape)[()]


def fractions(words: Array, dtype: Any) -> Array:
    """Floats in [0, 1), from the low bits of each word or pair of words."""
    bits = np.finfo(dtype).nmant
    if dtype.itemsize == 8:
        words = (words[..., 0::2] << 32) | words[..., 1::2]
    return (words & (2**bits - 1)).astype(np.int64).astype(dtype) * 2.0**-bits


def normals(words: Array, dtype: Any) -> Array:
    """As many as there are `fractions`, by the Box-Muller transform. float16 goes by float32."""
    wide = np.promote_types(dtype, np.float32)
    uniforms = fractions(words, wide)
    radius = np.sqrt(-2 * np.log(np.maximum(uniforms[..., 0::2], 1e-7)))
    angle = (2 * np.pi * uniforms[..., 1::2].astype(np.float64)).astype(wide)
    return np.stack([np.sin(angle) * radius, np.cos(angle) * radius], -1).reshape(uniforms.shape)


def uniform(stream: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    return _shaped(fractions(_enough(stream, shape, dtype), dtype), shape)


def normal(stream: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    return _shaped(normals(_enough(stream, shape, dtype), dtype).astype(dtype), shape)


def truncated_normal(stream: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    """Within two deviations. Each block's worth of results rejects along a stretch of its own."""
    width = per_block(dtype)
    offsets = np.arange(-(-size_of(shape) // width)) * (width * RESERVED // 4)
    rows, filled = np.zeros((len(offsets), width), dtype), np.zeros((len(offsets), 1), np.int64)
    while np.any(filled < width):
        tries = normals(blocks(stream, offsets), dtype)
        for k in range(width):
            x = tries[:, k : k + 1]
            is_kept = np.abs(x) < 2
            rows = np.where(is_kept & (filled == np.arange(width)), x.astype(dtype), rows)
            filled = filled + is_kept
        offsets = offsets + 1
    return _shaped(rows, shape)


def _bits(stream: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    words = _enough(stream, shape, dtype)
    return _shaped(words[:, 0::2] | (words[:, 1::2] << 32) if dtype.itemsize == 8 else words, shape)


def any_integers(stream: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    return _bits(stream, shape, dtype).astype(dtype)


def integers(stream: Array, shape: tuple[int, ...], low: Array, high: Array) -> Array:
    """In [low, high), as remainders."""
    if low.ndim or high.ndim:
        raise ValueError(f"the bounds must be scalars, not of shapes {low.shape} and {high.shape}")
    if low >= high and size_of(shape) > 0:
        raise ValueError(f"there is no integer in [{low}, {high})")
    start = low.astype(np.uint64)
    span = np.maximum(high.astype(np.uint64) - start, 1)
    return (start + _bits(stream, shape, low.dtype) % span).astype(low.dtype)


def categories(stream: Array, logits: Array, count: int) -> Array:
    """`count` draws for each row. A logit that is not finite is never drawn."""
    if logits.ndim != 2 or logits.shape[1] == 0:
        raise ValueError(f"logits must be a matrix with columns, not of shape {logits.shape}")
    is_finite = np.isfinite(logits)
    exponents = np.where(is_finite, logits.astype(np.float64), -np.inf)
    weights = np.where(is_finite, np.exp(exponents - exponents.max(1, keepdims=True)), 0)
    sums = np.cumsum(weights, 1)
    targets = uniform(stream, (len(logits), count), sums.dtype) * sums[:, -1:]
    found = np.zeros(targets.shape, np.int64)
    for row in range(len(logits)):
        found[row] = np.searchsorted(sums[row], targets[row], "right")
    return found


def shuffled(stream: Array, x: Array) -> Array:
    """Along the first axis, by Fisher and Yates."""
    if x.ndim == 0:
        return x
    order = np.arange(len(x))
    words = _bits(stream, (len(x),), np.dtype(np.uint32)).astype(np.int64)
    partners = order + words % (len(x) - order)
    for k in range(len(x) - 1):
        order[k], order[partners[k]] = order[partners[k]], order[k]
    return x[order]
