"""NumPy's default source of random bits, and the uniform numbers that come straight from it.

The generator is O'Neill's PCG64 (a 128-bit linear congruence with the XSL-RR output), seeded by the
hash of NumPy's `SeedSequence`. Bounded integers use Lemire's method (ACM TOMACS 29, 2019). Every
draw takes exactly the bits that NumPy's takes, so the two streams never part.
"""

from typing import Any

import numpy as np

from loopwise.library.intrinsics import Array, Scalar, is_static

WORD_MASK = 0xFFFF_FFFF
MULTIPLIER_HIGH, MULTIPLIER_LOW = np.uint64(0x2360ED051FC65DA4), np.uint64(0x4385DF649FCCF645)
POOL = (0, 1, 2, 3)
"""The positions in the pool of 32-bit words that a seed is hashed into."""


def wrap(value: Scalar) -> Scalar:
    """An integer modulo 2**64, as a uint64."""
    return np.asarray(value).astype(np.uint64)[()]


def _entropy_words(seeds: list[Any]) -> tuple[Array, Scalar]:
    """The 32-bit words of the seeds, low word first, padded with zeros; and how many there are."""
    words, count = np.zeros(max(len(POOL), 2 * len(seeds)), np.uint32), 0
    for seed in seeds:
        if seed < 0:
            raise ValueError("expected non-negative integer")
        bits = np.uint64(seed)
        words[count], words[count + 1] = np.uint32(bits & WORD_MASK), np.uint32(bits >> 32)
        count += 2 if bits > WORD_MASK else 1
    return words, count


def _flatten(seed: Any) -> list[Any]:
    """The integers in a nest of sequences. A constant of more than 64 bits is split into words."""
    if isinstance(seed, (list, tuple, range, np.ndarray)):
        return [leaf for k in range(len(seed)) for leaf in _flatten(seed[k])]
    if not isinstance(seed, (int, np.integer)):
        raise TypeError("seed must be integer")
    if isinstance(seed, int) and is_static(seed) and seed > WORD_MASK:
        return [seed & WORD_MASK, *_flatten(seed >> 32)]
    return [seed]


class _Hash:
    """A multiplicative hash of 32-bit words, whose key changes with every word."""

    def __init__(self, key: int, step: int) -> None:
        self.key, self.step = np.uint32(key), np.uint32(step)

    def of(self, word: Scalar) -> Scalar:
        word = word ^ self.key
        self.key = self.key * self.step
        word = word * self.key
        return word ^ (word >> 16)


def _mix(a: Scalar, b: Scalar) -> Scalar:
    word = np.uint32(0xCA01F9DD) * a - np.uint32(0x4973F715) * b
    return word ^ (word >> 16)


def _seed_state(seed: Any) -> list[Scalar]:
    """`SeedSequence(seed).generate_state(4, np.uint64)`."""
    words, count = _entropy_words(_flatten(seed))
    absorb = _Hash(0x43B0D7E5, 0x931E8875)
    pool = [absorb.of(words[k]) for k in POOL]
    for source in POOL:
        pool = [pool[k] if k == source else _mix(pool[k], absorb.of(pool[source])) for k in POOL]
    for extra in range(len(POOL), len(words)):
        if extra < count:
            pool = [_mix(word, absorb.of(words[extra])) for word in pool]
    emit = _Hash(0x8B51F9DD, 0x58F38DED)
    halves = [np.uint64(emit.of(word)) for word in pool + pool]
    return [halves[2 * k] | (halves[2 * k + 1] << 32) for k in POOL]


def _multiply_high(a: Scalar, b: Scalar) -> Scalar:
    """The upper half of the 128-bit product of two uint64s."""
    a_low, a_high, b_low, b_high = a & WORD_MASK, a >> 32, b & WORD_MASK, b >> 32
    first = a_high * b_low + ((a_low * b_low) >> 32)
    second = a_low * b_high + (first & WORD_MASK)
    return a_high * b_high + (first >> 32) + (second >> 32)


class Stream:
    """The state of PCG64, and the unused half of the last output that was split."""

    def __init__(self, seed: Any) -> None:
        self.high, self.low, sequence_high, sequence_low = _seed_state(seed)
        self.increment_high = (sequence_high << 1) | (sequence_low >> 63)
        self.increment_low = (sequence_low << 1) | 1
        self.spare, self.has_spare = np.uint64(0), False
        self._add_increment()
        self._step()

    def _add_increment(self) -> None:
        self.low = self.low + self.increment_low
        self.high = self.high + self.increment_high + np.uint64(self.low < self.increment_low)

    def _step(self) -> None:
        cross = self.high * MULTIPLIER_LOW + self.low * MULTIPLIER_HIGH
        self.high = cross + _multiply_high(self.low, MULTIPLIER_LOW)
        self.low = self.low * MULTIPLIER_LOW
        self._add_increment()

    def next64(self) -> Scalar:
        self._step()
        folded, turn = self.high ^ self.low, self.high >> 58
        return (folded >> turn) | (folded << ((64 - turn) & 63))

    def next32(self) -> Scalar:
        """32 bits, in a uint64."""
        bits = self.spare if self.has_spare else self.next64()
        self.spare, self.has_spare = bits >> 32, not self.has_spare
        return bits & WORD_MASK

    def uniform(self) -> Scalar:
        """A float64 in [0, 1)."""
        return np.float64(np.int64(self.next64() >> 11)) * 2.0**-53

    def uniform32(self) -> Scalar:
        """A float32 in [0, 1)."""
        return np.float32(np.int32(self.next32() >> 8)) * 2.0**-24

    def masked(self, last: Scalar) -> Scalar:
        """An int64 in [0, last], by rejection under a bit mask, as shuffles draw it."""
        mask = last = np.uint64(last)
        for shift in (1, 2, 4, 8, 16, 32):
            mask = mask | (mask >> shift)
        while True:
            value = (self.next64() if last > WORD_MASK else self.next32()) & mask
            if value <= last:
                return np.int64(value)


class BoundedIntegers:
    """The integers of one call. Those of under 32 bits share a word; its rest is then dropped."""

    def __init__(self, stream: Stream, width: int = 64) -> None:
        self.stream, self.width = stream, width
        self.word, self.bits_left = np.uint64(0), 0

    def draw(self, last: Scalar) -> Scalar:
        """A uint64 in [0, last]."""
        if last == 0:
            return np.uint64(0)
        if self.width == 64 and last > WORD_MASK:
            return self._draw_wide(last + 1)
        width, count = min(self.width, 32), last + 1
        while True:
            product = self._narrow_bits() * count
            fraction = product & ((1 << width) - 1)
            if fraction >= count or fraction >= np.uint64(1 << width) % count:
                return product >> width

    def _draw_wide(self, count: Scalar) -> Scalar:
        while True:
            bits = self.stream.next64()
            if count == 0:  # 2**64, wrapped.
                return bits
            fraction = bits * count
            if fraction >= count or fraction >= (~count + 1) % count:
                return _multiply_high(bits, count)

    def _narrow_bits(self) -> Scalar:
        if self.width >= 32:
            return self.stream.next32()
        if self.bits_left == 0:
            self.word, self.bits_left = self.stream.next32(), 32
        bits = self.word & ((1 << self.width) - 1)
        self.word, self.bits_left = self.word >> self.width, self.bits_left - self.width
        return bits
