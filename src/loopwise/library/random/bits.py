"""What all sources of random bits share: the uniform numbers that come straight from them.

Bounded integers use Lemire's method (ACM TOMACS 29, 2019), or in the legacy interface, rejection
under a mask. Every draw takes exactly the bits that NumPy's takes, so the two streams never part.
"""

from collections.abc import Callable

import numpy as np

from loopwise.library.intrinsics import Scalar

WORD_MASK = 0xFFFF_FFFF


def wrap(value: Scalar) -> Scalar:
    """An integer modulo 2**64, as a uint64."""
    return np.asarray(value).astype(np.uint64)[()]


def multiply_high(a: Scalar, b: Scalar) -> Scalar:
    """The upper half of the 128-bit product of two uint64s."""
    a_low, a_high, b_low, b_high = a & WORD_MASK, a >> 32, b & WORD_MASK, b >> 32
    first = a_high * b_low + ((a_low * b_low) >> 32)
    second = a_low * b_high + (first & WORD_MASK)
    return a_high * b_high + (first >> 32) + (second >> 32)


def _masked(next_bits: Callable[[], Scalar], last: Scalar) -> Scalar:
    """A uint64 in [0, last]: as many bits as `last` has, drawn until they are no more than it."""
    mask = last
    for shift in (1, 2, 4, 8, 16, 32):
        mask = mask | (mask >> shift)
    while True:
        if (value := next_bits() & mask) <= last:
            return value


class Stream:
    is_legacy = False
    """Whether it serves the samplers that NumPy has frozen for `RandomState`."""
    is_exact = True
    """Whether plain Python has this stream too, so that each number must match."""

    def next64(self) -> Scalar:
        raise NotImplementedError

    def next32(self) -> Scalar:
        """32 bits, in a uint64."""
        return self.next64() >> 32

    def fingerprint(self) -> tuple[tuple[Scalar, Scalar], Scalar]:
        """A key and a position that tell its present state from others, with no draw."""
        raise NotImplementedError

    def uniform(self) -> Scalar:
        """A float64 in [0, 1)."""
        return np.float64(np.int64(self.next64() >> 11)) * 2.0**-53

    def uniform32(self) -> Scalar:
        """A float32 in [0, 1)."""
        return np.float32(np.int32(self.next32() >> 8)) * 2.0**-24

    def masked(self, last: Scalar) -> Scalar:
        """An int64 in [0, last], by rejection under a bit mask, as shuffles draw it."""
        last = np.uint64(last)
        return np.int64(_masked(lambda: self.next64() if last > WORD_MASK else self.next32(), last))


class BoundedIntegers:
    """The integers of one call. Those of under 32 bits share a word; its rest is then dropped."""

    def __init__(self, stream: Stream, width: int = 64) -> None:
        self.stream, self.width = stream, width
        self.word, self.bits_left = np.uint64(0), 0

    def draw(self, last: Scalar) -> Scalar:
        """A uint64 in [0, last]."""
        if last == 0:
            return np.uint64(0)
        is_wide = self.width == 64 and last > WORD_MASK
        if self.stream.is_legacy:
            return _masked(lambda: self.stream.next64() if is_wide else self._narrow_bits(), last)
        if is_wide:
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
                return multiply_high(bits, count)

    def _narrow_bits(self) -> Scalar:
        if self.width >= 32:
            return self.stream.next32()
        if self.bits_left == 0:
            self.word, self.bits_left = self.stream.next32(), 32
        bits = self.word & ((1 << self.width) - 1)
        self.word, self.bits_left = self.word >> self.width, self.bits_left - self.width
        return bits
