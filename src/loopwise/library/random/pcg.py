"""NumPy's default source of random bits.

It is O'Neill's PCG64 (a 128-bit linear congruence with the XSL-RR output), seeded by the hash of
NumPy's `SeedSequence`.
"""

from typing import Any

import numpy as np

from loopwise.library.intrinsics import Array, Scalar, is_static
from loopwise.library.random.bits import WORD_MASK, Stream, multiply_high

MULTIPLIER_HIGH, MULTIPLIER_LOW = np.uint64(0x2360ED051FC65DA4), np.uint64(0x4385DF649FCCF645)
POOL = (0, 1, 2, 3)
"""The positions in the pool of 32-bit words that a seed is hashed into."""


def _entropy_words(seeds: list[Any], spawn_key: list[Any]) -> tuple[Array, Scalar]:
    """The 32-bit words of the seeds, low word first, padded with zeros; and how many there are."""
    words, count = np.zeros(max(len(POOL), 2 * len(seeds)) + 2 * len(spawn_key), np.uint32), 0
    for k, seed in enumerate(seeds + spawn_key):
        if k == len(seeds):
            count = max(count, len(POOL))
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


def seed_state(seed: Any, spawn_key: Any) -> list[Scalar]:
    """`SeedSequence(seed, spawn_key=spawn_key).generate_state(4, np.uint64)`."""
    words, count = _entropy_words(_flatten(seed), _flatten(spawn_key))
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


class Pcg(Stream):
    """The state of PCG64, and the unused half of the last output that was split."""

    def __init__(self, words: Any) -> None:
        """`words` are six uint64s, as `progress` gives them."""
        self.high, self.low, self.increment_high, self.increment_low = words[:4]
        self.spare, self.has_spare = words[4], bool(words[5])

    @staticmethod
    def seeded(state: Any) -> "Pcg":
        """From the four words of a `seed_state`."""
        increment = (state[2] << 1) | (state[3] >> 63), (state[3] << 1) | 1
        stream = Pcg((state[0], state[1], *increment, np.uint64(0), False))
        stream._add_increment()
        stream._step()
        return stream

    def progress(self) -> Array:
        words = self.high, self.low, self.increment_high, self.increment_low, self.spare
        return np.array([*words, np.uint64(self.has_spare)])

    def fingerprint(self) -> tuple[tuple[Scalar, Scalar], Scalar]:
        return (self.high, self.increment_low), self.low

    def _add_increment(self) -> None:
        self.low = self.low + self.increment_low
        self.high = self.high + self.increment_high + np.uint64(self.low < self.increment_low)

    def _step(self) -> None:
        cross = self.high * MULTIPLIER_LOW + self.low * MULTIPLIER_HIGH
        self.high = cross + multiply_high(self.low, MULTIPLIER_LOW)
        self.low = self.low * MULTIPLIER_LOW
        self._add_increment()

    def next64(self) -> Scalar:
        self._step()
        folded, turn = self.high ^ self.low, self.high >> 58
        return (folded >> turn) | (folded << ((64 - turn) & 63))

    def next32(self) -> Scalar:
        bits = self.spare if self.has_spare else self.next64()
        self.spare, self.has_spare = bits >> 32, not self.has_spare
        return bits & WORD_MASK
