"""`np.random.default_rng(seed)`, its seeds, and the methods that only its generator has."""

import random
from typing import Any, NoReturn

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.intrinsics import Array, Imitation
from loopwise.library.random import counts, picking, samplers, vectors
from loopwise.library.random.distributions import Distributions
from loopwise.library.random.parameters import count, fill, non_negative
from loopwise.library.random.pcg import Pcg, seed_state
from loopwise.library.registry import implements

ENTROPY = random.SystemRandom()
"""The operating system, as one more generator that examples share."""


class SeedSequence(Imitation):
    """Only what PCG64 takes from one."""

    original = np.random.SeedSequence

    def __init__(self, state: Any) -> None:
        self._state = state[0], state[1], state[2], state[3]


class BitGenerator(Imitation):
    original = np.random.PCG64

    def __init__(self, stream: Pcg) -> None:
        self._stream = stream


@implements("numpy.random.SeedSequence")
def seed_sequence(entropy: Any = None, *, spawn_key: Any = ()) -> SeedSequence:
    entropy = ENTROPY.getrandbits(63) if entropy is None else entropy
    return SeedSequence(seed_state(entropy, spawn_key))


@implements("numpy.random.PCG64")
def pcg64(seed: Any = None) -> BitGenerator:
    sequence: Any = seed if isinstance(seed, np.random.SeedSequence) else seed_sequence(seed)
    return BitGenerator(Pcg.seeded(sequence._state))


@implements("numpy.random.Generator")
def generator(bit_generator: BitGenerator) -> "Generator":
    return Generator(bit_generator._stream)


@implements("numpy.random.default_rng")
def default_rng(seed: Any = None) -> Any:
    if isinstance(seed, np.random.Generator):
        return seed
    source: Any = seed if isinstance(seed, np.random.PCG64) else pcg64(seed)
    return generator(source)


def _require_float64(method: str, dtype: Any) -> None:
    if np.dtype(dtype) != np.float64:
        raise UnsupportedError(
            f"`Generator.{method}` draws only float64 numbers in compiled code.",
            f"Convert afterwards, which gives another stream: np.float32(rng.{method}(...))",
        )


class Generator(Distributions):
    """Stands in for `np.random.Generator`; see there for what each method means."""

    original = np.random.Generator

    def random(self, size: Any = None, dtype: Any = np.float64, out: Array = None) -> Array:
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise TypeError(f"Unsupported dtype {np.dtype(dtype)!r} for random")
        sample = self._stream.uniform32 if np.dtype(dtype) == np.float32 else self._stream.uniform
        return fill(sample, size, dtype=dtype, out=out)

    def standard_normal(
        self, size: Any = None, dtype: Any = np.float64, out: Array = None
    ) -> Array:
        _require_float64("standard_normal", dtype)
        return fill(lambda: samplers.normal(self._stream), size, out=out)

    def standard_exponential(
        self, size: Any = None, dtype: Any = np.float64, method: str = "zig", out: Array = None
    ) -> Array:
        _require_float64("standard_exponential", dtype)
        sample = samplers.exponential if method == "zig" else samplers.exponential_by_inversion
        return fill(lambda: sample(self._stream), size, out=out)

    def standard_gamma(
        self, shape: Array, size: Any = None, dtype: Any = np.float64, out: Array = None
    ) -> Array:
        _require_float64("standard_gamma", dtype)
        shape = non_negative(shape, "shape")
        return fill(lambda k: samplers.gamma(self._stream, k), size, shape, out=out)

    def integers(
        self,
        low: Array,
        high: Array = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Array:
        return self._integers(low, high, size, dtype, endpoint)

    def spawn(self, n_children: int) -> NoReturn:
        raise UnsupportedError(
            "`Generator.spawn` is not supported in compiled code.",
            "Spawn outside and map the list. Or make child k of a seed directly: "
            "np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(k,)))",
        )

    def hypergeometric(self, ngood: Array, nbad: Array, nsample: Array, size: Any = None) -> Array:
        if np.any(np.asarray(ngood) >= 10**9) or np.any(np.asarray(nbad) >= 10**9):
            raise ValueError("both ngood and nbad must be less than 1000000000")
        if np.any(np.asarray(ngood) + np.asarray(nbad) < np.asarray(nsample)):
            raise ValueError("ngood + nbad < nsample")
        urn = count(ngood, "ngood"), count(nbad, "nbad"), count(nsample, "nsample")
        return fill(lambda *x: counts.hypergeometric(self._stream, *x), size, *urn, dtype=np.int64)

    def multivariate_normal(
        self,
        mean: Array,
        cov: Array,
        size: Any = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
    ) -> Array:
        return vectors.normal(self._stream, mean, cov, size, check_valid, tol, method, False)

    def shuffle(self, x: Array, axis: int = 0) -> None:
        picking.shuffle(self._stream, x, axis)

    def permutation(self, x: Array, axis: int = 0) -> Array:
        return picking.permutation(self._stream, x, axis)

    def choice(
        self,
        a: Array,
        size: Any = None,
        replace: bool = True,
        p: Array = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Array:
        population, shape, wanted = picking.extent(a, axis, size, False)
        if p is not None:
            index = picking.weighted(self._stream, p, population, wanted, replace, False)
        elif replace:
            index = self.integers(0, population, wanted)
        else:
            index = picking.distinct(self._stream, population, wanted, shuffle)
        return picking.chosen(a, index.reshape(shape), axis, size)
