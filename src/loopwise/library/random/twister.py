"""The Mersenne twister (Matsumoto and Nishimura, ACM TOMACS 8, 1998), behind the older generators.

The originals renew all 624 words of the state at once. Here each is renewed as it is drawn, which
gives the same words, needs no inner loop, and costs nothing for those that are never drawn.
"""

from typing import Any

import numpy as np

from loopwise.library.intrinsics import Array, Scalar, from_bits, to_bits
from loopwise.library.random.bits import Stream

SIZE, REACH = 624, 397


def from_word(seed: Scalar) -> Array:
    """The state that the authors' `init_genrand` makes."""
    state, word = np.empty(SIZE, np.uint32), np.uint32(seed)
    for k in range(SIZE):
        state[k] = word
        word = np.uint32(1812433253) * (word ^ (word >> 30)) + np.uint32(k + 1)
    return state


_BLANK = np.random.RandomState(19650218).get_state()[1]  # type: ignore[index]


def from_key(key: Array, length: Scalar) -> Array:
    """The state that the authors' `init_by_array` makes of the first `length` words of `key`."""
    state, steps = _BLANK.copy(), max(SIZE, len(key))
    word = state[0]
    for k in range(steps):
        place, j = 1 + k % (SIZE - 1), k % length
        word = (state[place] ^ ((word ^ (word >> 30)) * np.uint32(1664525))) + key[j] + np.uint32(j)
        state[place] = word
    for k in range(steps, steps + SIZE - 1):
        place = 1 + k % (SIZE - 1)
        word = (state[place] ^ ((word ^ (word >> 30)) * np.uint32(1566083941))) - np.uint32(place)
        state[place] = word
    state[0] = 0x8000_0000
    return state


class Twister(Stream):
    is_legacy = True

    def __init__(self, state: Array, seed: Any = None) -> None:
        self.state, self.seed = state, seed
        self.drawn = np.int64(0)
        """How many words have been drawn."""
        self.spare, self.has_spare = np.float64(0), False
        """The second of the last pair of normal numbers."""

    def progress(self) -> Array:
        """With the state that it began in, this is all that it takes to put a real one here."""
        return np.array([self.drawn, to_bits(self.spare), np.int64(self.has_spare)])

    def fingerprint(self) -> tuple[tuple[Scalar, Scalar], Scalar]:
        words = self.state[1:5].astype(np.uint64)
        return (words[0] << 32 | words[1], words[2] << 32 | words[3]), self.drawn

    def _renewed(self, position: Scalar) -> Scalar:
        state, k = self.state, position % SIZE
        pair = (state[k] & 0x8000_0000) | (state[(k + 1) % SIZE] & 0x7FFF_FFFF)
        word = state[(k + REACH) % SIZE] ^ (pair >> 1) ^ ((pair & 1) * np.uint32(0x9908_B0DF))
        state[k] = word
        return word

    def _word(self) -> Scalar:
        return self._renewed(self.drawn)

    def next32(self) -> Scalar:
        word = self._word()
        self.drawn = self.drawn + 1
        word = word ^ (word >> 11)
        word = word ^ ((word << 7) & 0x9D2C_5680)
        word = word ^ ((word << 15) & 0xEFC6_0000)
        return np.uint64(word ^ (word >> 18))

    def next64(self) -> Scalar:
        return (self.next32() << 32) | self.next32()

    def uniform(self) -> Scalar:
        return np.float64(np.int64((self.next32() >> 5) << 26 | (self.next32() >> 6))) * 2.0**-53


class Resumed(Twister):
    """Takes over from a real generator, which has renewed some words that it has not given out."""

    def __init__(self, words: Array) -> None:
        """`words` are the state, the position in it, and the `spare` as `progress` has it."""
        super().__init__(words[:SIZE].astype(np.uint32))
        self.start = words[SIZE]
        self.spare, self.has_spare = from_bits(words[SIZE + 1]), bool(words[SIZE + 2])

    def _word(self) -> Scalar:
        position = self.start + self.drawn
        return self.state[position] if position < SIZE else self._renewed(position)
