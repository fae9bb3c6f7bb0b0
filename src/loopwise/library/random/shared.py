"""The stream that an example draws from in place of a generator that all examples share.

Its n-th word is a hash of n, under a key of 128 bits that is itself a hash of the call's seed and
the example's index. So a stream costs a few multiplications to start, and its state is one count.
The hash is that of SplitMix64 (Steele, Lea and Flood, OOPSLA 2014). Half of the key enters between
its two rounds, so that no two streams are stretches of one sequence.
"""

import numpy as np

from loopwise.library.intrinsics import Scalar
from loopwise.library.random.bits import Stream, wrap

GOLDEN = np.uint64(0x9E37_79B9_7F4A_7C15)


def _hash(word: Scalar, key: Scalar) -> Scalar:
    word = (word ^ (word >> 30)) * np.uint64(0xBF58_476D_1CE4_E5B9) + key
    word = (word ^ (word >> 27)) * np.uint64(0x94D0_49BB_1331_11EB)
    return word ^ (word >> 31)


def branch(key: tuple[Scalar, Scalar], position: Scalar, index: Scalar) -> tuple[Scalar, Scalar]:
    """The key of one example of a batch, which starts at this `position` of the parent stream."""
    first = _hash(wrap(key[0]) + wrap(position), wrap(key[1]))
    second = _hash(first + GOLDEN, wrap(key[0]))
    step = wrap(index) * GOLDEN
    return _hash(first + step, second), _hash(second + step, first)


class Position:
    """It starts from a constant, so it can be made wherever an example first draws."""

    def __init__(self) -> None:
        self.value = np.uint64(0)

    def advance(self) -> Scalar:
        self.value = self.value + GOLDEN
        return self.value


class Keyed(Stream):
    is_exact = False

    def __init__(self, key: tuple[Scalar, Scalar], position: Position) -> None:
        self.key, self.position = key, position

    def fingerprint(self) -> tuple[tuple[Scalar, Scalar], Scalar]:
        return self.key, self.position.value

    def next64(self) -> Scalar:
        return _hash(self.key[0] + self.position.advance(), self.key[1])
