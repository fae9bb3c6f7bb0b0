"""`np.random.RandomState`, whose methods are also the functions of the module `np.random`."""

from typing import Any

import numpy as np

from loopwise.library.arrays.operands import require_cast
from loopwise.library.intrinsics import Array
from loopwise.library.random import picking, samplers, twister, vectors
from loopwise.library.random.distributions import Distributions
from loopwise.library.random.generator import ENTROPY
from loopwise.library.random.parameters import fill, non_negative
from loopwise.library.random.twister import Twister
from loopwise.library.registry import implements


def _seeded(seed: Any) -> Twister:
    given = np.array(ENTROPY.getrandbits(32) if seed is None else seed)
    key = given.reshape(()) if isinstance(seed, np.ndarray) and given.size == 1 else given
    if key.size == 0:
        raise ValueError("Seed must be non-empty")
    if key.dtype.kind not in "biu":
        require_cast(key, np.int64)
    if key.ndim > 1:
        raise ValueError("Seed array must be 1-d")
    key = key.astype(np.int64)
    if np.any((key < 0) | (key >= 2**32)):
        raise ValueError("Seed must be between 0 and 2**32 - 1")
    if key.ndim == 0:
        return Twister(twister.from_word(key[()]), key[()])
    return Twister(twister.from_key(key.astype(np.uint32), len(key)), key)


@implements("numpy.random.RandomState")
def random_state(seed: Any = None) -> "RandomState":
    return RandomState(_seeded(seed))


class RandomState(Distributions):
    """Stands in for `np.random.RandomState`; see there for what each method means."""

    original = np.random.RandomState
    _is_legacy = True

    def seed(self, seed: Any = None) -> None:
        self._stream = _seeded(seed)

    def random_sample(self, size: Any = None) -> Array:
        return fill(self._stream.uniform, size)

    random = random_sample

    def rand(self, *args: int) -> Array:
        return self.random_sample(args or None)

    def randn(self, *args: int) -> Array:
        return self.standard_normal(args or None)

    def randint(self, low: Array, high: Array = None, size: Any = None, dtype: Any = int) -> Array:
        return self._integers(low, high, size, dtype, False)

    def standard_normal(self, size: Any = None) -> Array:
        return fill(lambda: samplers.normal(self._stream), size)

    def standard_exponential(self, size: Any = None) -> Array:
        return fill(lambda: samplers.exponential(self._stream), size)

    def standard_gamma(self, shape: Array, size: Any = None) -> Array:
        return fill(lambda k: samplers.gamma(self._stream, k), size, non_negative(shape, "shape"))

    def multivariate_normal(
        self,
        mean: Array,
        cov: Array,
        size: Any = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
    ) -> Array:
        return vectors.normal(self._stream, mean, cov, size, check_valid, tol, "svd", True)

    def shuffle(self, x: Array) -> None:
        picking.shuffle(self._stream, x, 0)

    def permutation(self, x: Array) -> Array:
        return picking.permutation(self._stream, x, 0)

    def choice(self, a: Array, size: Any = None, replace: bool = True, p: Array = None) -> Array:
        if picking.rank(a) > 1:
            raise ValueError("a must be 1-dimensional")
        population, shape, wanted = picking.extent(a, 0, size, True)
        if p is not None:
            index = picking.weighted(self._stream, p, population, wanted, replace, True)
        elif replace:
            index = self.randint(0, population, wanted)
        else:
            picking.require_enough(population, wanted, True)
            index = self.permutation(population)[:wanted]
        return picking.chosen(a, index.reshape(shape), 0, size)
