"""Random numbers. Each distribution has three forms, which differ in where their stream is from.

A stateful node has a stream of its own in the run's `state`, and moves it on. A stateless one is
given a seed or, in its second version, a key and a counter.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.graph import philox
from loopwise.graph.operations.arguments import FLOAT32, INT32, INT64, integers
from loopwise.graph.operations.registry import Function, declare, operation
from loopwise.graph.operations.variables import value_of, writing
from loopwise.library.intrinsics import Array

DRAWS: set[str] = set()
"""The ops that have a stream of their own."""

PHILOX, AUTOMATIC = 1, 3
"""TensorFlow's numbers for algorithms. On a CPU these two are the same, and there is no other."""

_SEEDED = "T Tseed"
_KEYED = "Tshape uint64 uint64 int32"


def drawing(name: str, signature: str, **defaults: Any) -> Callable[[Function], Function]:
    DRAWS.add(name)
    return operation(name, signature, stateful=True, **defaults)


def _reserve(state: Any, variable: str, blocks: int) -> Array:
    """A node's stream, whose next draw will then start so many blocks later."""
    stream = state.read(variable)
    state.write(variable, philox.skipped(stream, blocks))
    return stream


def reserve_for(state: Any, variable: str, shape: tuple[int, ...]) -> Array:
    return _reserve(state, variable, philox.size_of(shape) * philox.RESERVED)


def _require_philox(algorithm: Array) -> None:
    if algorithm != PHILOX and algorithm != AUTOMATIC:
        raise ValueError(f"the random algorithm must be Philox, {PHILOX}, not {algorithm}")


def keyed(key: Array, counter: Array, algorithm: Array) -> Array:
    _require_philox(algorithm)
    if key.shape != (1,) or counter.ndim != 1 or len(counter) < 2:
        raise ValueError(f"a key and a counter cannot have shapes {key.shape} and {counter.shape}")
    return np.stack([key[0], counter[0], counter[1]])


def _distribution(
    stateful: str | None, stateless: str, draw: Callable[..., Array], usual: Any
) -> None:
    """Declare the forms of one that needs only a shape and a dtype."""

    def checked(stream: Array, shape: Array, dtype: Any) -> Array:
        if (dtype.kind == "f") != (usual.kind == "f") or dtype.kind not in "fiu":
            raise UnsupportedError(f"These random numbers cannot have dtype {dtype}.")
        return draw(stream, integers(shape), dtype)

    def from_state(shape: Array, *, dtype: Any, state: Any, variable: str) -> Array:
        return checked(reserve_for(state, variable, integers(shape)), shape, dtype)

    def from_seed(shape: Array, seed: Array, *, dtype: Any) -> Array:
        return checked(philox.from_seed(seed), shape, dtype)

    def from_key(shape: Array, key: Array, counter: Array, alg: Array, *, dtype: Any) -> Array:
        return checked(keyed(key, counter, alg), shape, dtype)

    if stateful:
        drawing(stateful, "T -> dtype")(from_state)
    declare(stateless, f"{_SEEDED} -> dtype", from_seed, dtype=usual, T=INT32, Tseed=INT64)
    declare(f"{stateless}V2", f"{_KEYED} -> dtype", from_key, dtype=usual, Tshape=INT32)


_distribution("RandomUniform", "StatelessRandomUniform", philox.uniform, FLOAT32)
_distribution("RandomStandardNormal", "StatelessRandomNormal", philox.normal, FLOAT32)
_distribution("TruncatedNormal", "StatelessTruncatedNormal", philox.truncated_normal, FLOAT32)
_distribution(None, "StatelessRandomUniformFullInt", philox.any_integers, np.dtype(np.uint64))


@drawing("RandomUniformInt", "T Tout Tout -> Tout")
def bounded(shape: Array, low: Array, high: Array, *, state: Any, variable: str) -> Array:
    lengths = integers(shape)
    return philox.integers(reserve_for(state, variable, lengths), lengths, low, high)


@operation("StatelessRandomUniformInt", f"{_SEEDED} dtype dtype -> dtype", Tseed=INT64)
def bounded_from_seed(shape: Array, seed: Array, low: Array, high: Array) -> Array:
    return philox.integers(philox.from_seed(seed), integers(shape), low, high)


@operation("StatelessRandomUniformIntV2", f"{_KEYED} dtype dtype -> dtype", Tshape=INT32)
def bounded_from_key(
    shape: Array, key: Array, counter: Array, alg: Array, low: Array, high: Array
) -> Array:
    return philox.integers(keyed(key, counter, alg), integers(shape), low, high)


@drawing("Multinomial", "T int32 -> output_dtype", output_dtype=INT64)
def categories(
    logits: Array, count: Array, *, output_dtype: Any, state: Any, variable: str
) -> Array:
    stream = reserve_for(state, variable, (len(logits), -(-int(count) // 4) * 8))
    return philox.categories(stream, logits, int(count)).astype(output_dtype)


@operation("StatelessMultinomial", "T int32 Tseed -> output_dtype", output_dtype=INT64, Tseed=INT64)
def categories_from_seed(logits: Array, count: Array, seed: Array, *, output_dtype: Any) -> Array:
    return philox.categories(philox.from_seed(seed), logits, int(count)).astype(output_dtype)


@drawing("RandomShuffle", "T -> T")
def shuffle(x: Array, *, state: Any, variable: str) -> Array:
    swaps = len(x) - 1 if x.size > 1 else 0
    return philox.shuffled(_reserve(state, variable, -(-swaps // 4)), x)


@operation("StatelessShuffle", "T uint64 uint64 int32 -> T")
def shuffle_from_key(x: Array, key: Array, counter: Array, alg: Array) -> Array:
    return philox.shuffled(keyed(key, counter, alg), x)


# Keys and counters

declare("StatelessRandomGetAlg", "-> int32", lambda: np.int32(PHILOX))


@operation("StatelessRandomGetKeyCounter", "Tseed -> key:uint64 counter:uint64", Tseed=INT64)
def key_and_counter(seed: Array) -> tuple[Array, Array]:
    stream = philox.from_seed(seed)
    return stream[:1], stream[1:]


@operation(
    "StatelessRandomGetKeyCounterAlg", "Tseed -> key:uint64 counter:uint64 alg:int32", Tseed=INT64
)
def key_counter_and_algorithm(seed: Array) -> tuple[Array, ...]:
    return *key_and_counter(seed), np.int32(PHILOX)


@writing("RngReadAndSkip", "int32 uint64 -> int64")
def read_and_skip(handle: str, alg: Array, count: Array, *, state: Any) -> Array:
    """For a `tf.random.Generator`, whose variable has the counter before the key."""
    _require_philox(alg)
    before = value_of(handle, INT64, state)
    if before.shape != (3,):
        raise ValueError(f"the state of a generator must have shape (3,), not {before.shape}")
    stream = philox.skipped(np.roll(before, 1).astype(np.uint64), count * philox.RESERVED)
    state.write(handle, np.roll(stream, -1).astype(np.int64))
    return before
