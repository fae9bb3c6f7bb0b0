"""`random.Random`, whose methods are also the functions of the module `random`.

Python writes its distributions in Python, over `random` and `getrandbits`. Those are compiled from
its own source, so their streams and errors are those of the version that is running.
"""

import bisect
import math
import random
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.intrinsics import Imitation, Scalar, refuse_unless
from loopwise.library.random import samplers, twister
from loopwise.library.random.bits import WORD_MASK
from loopwise.library.random.generator import ENTROPY
from loopwise.library.random.twister import Twister
from loopwise.library.registry import implements

_BORROWED = """betavariate binomialvariate choice expovariate gammavariate lognormvariate
    normalvariate paretovariate randint randrange sample shuffle triangular uniform vonmisesvariate
    weibullvariate"""


def _seeded(seed: Any) -> Twister:
    seed = ENTROPY.getrandbits(63) if seed is None else seed
    if isinstance(seed, (float, str, bytes)):
        raise UnsupportedError(
            "`random` takes only an integer seed in compiled code.", "Pass int(seed)."
        )
    if not isinstance(seed, int):
        raise TypeError(
            "The only supported seed types are: None,\nint, float, str, bytes, and bytearray."
        )
    bits = np.uint64(abs(seed))
    key = np.array([bits & WORD_MASK, bits >> 32]).astype(np.uint32)
    return Twister(twister.from_key(key, 2 if bits > WORD_MASK else 1), bits)


@implements("random.Random")
def make(x: Any = None) -> "Random":
    return Random(_seeded(x))


class Random(Imitation):
    """Stands in for `random.Random`; see there for what each method means."""

    original = random.Random

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def seed(self, a: Any = None, version: int = 2) -> None:
        self._stream = _seeded(a)

    def random(self) -> float:
        return float(self._stream.uniform())

    def getrandbits(self, k: int, /) -> int:
        if k < 0:
            raise ValueError("number of bits must be non-negative")
        refuse_unless(k < 64, "An integer of 64 random bits may not fit.", "Draw at most 63 bits.")
        return 0 if k == 0 else self._bits(k)

    def _bits(self, count: int) -> int:
        """The words come low one first, and the last gives its high bits."""
        low: Scalar = self._stream.next32()
        if count <= 32:
            return int(np.int64(low >> np.uint64(32 - count)))
        return int(np.int64((self._stream.next32() >> np.uint64(64 - count)) << 32 | low))

    def _randbelow(self, n: int) -> int:
        count = n.bit_length()
        while True:
            if (drawn := self._bits(count)) < n:
                return drawn

    def choices(
        self, population: Any, weights: Any = None, *, cum_weights: Any = None, k: int = 1
    ) -> list[Any]:
        count = len(population)
        if weights is None and cum_weights is None:
            return [population[math.floor(self.random() * count)] for _ in range(k)]
        if weights is not None and cum_weights is not None:
            raise TypeError("Cannot specify both weights and cumulative weights")
        if isinstance(weights, int):
            raise TypeError(f"The number of choices must be a keyword argument: k={weights}")
        sums = np.asarray(cum_weights) if weights is None else np.cumsum(np.asarray(weights))
        if len(sums) != count:
            raise ValueError("The number of weights does not match the population")
        if sums[-1] <= 0:
            raise ValueError("Total of weights must be greater than zero")
        if not np.isfinite(sums[-1]):
            raise ValueError("Total of weights must be finite")
        places = (bisect.bisect(sums, self.random() * sums[-1], 0, count - 1) for _ in range(k))
        return [population[place] for place in places]

    def gauss(self, mu: float = 0.0, sigma: float = 1.0) -> float:
        """Box and Muller's method gives two numbers, and the stream keeps one for the next draw."""
        stream = self._stream
        if not stream.is_exact:
            return mu + float(samplers.normal(stream)) * sigma
        z, stream.has_spare = float(stream.spare), not stream.has_spare
        if stream.has_spare:
            angle, radius = self.random() * math.tau, np.sqrt(-2 * np.log(1 - self.random()))
            z, stream.spare = float(np.cos(angle) * radius), np.sin(angle) * radius
        return mu + z * sigma


for _name in _BORROWED.split():
    if hasattr(random.Random, _name):
        setattr(Random, _name, getattr(random.Random, _name))
