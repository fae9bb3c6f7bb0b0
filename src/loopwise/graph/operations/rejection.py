"""Gamma and Poisson numbers, which take as many tries as they need.

As in TensorFlow, each result has a stretch of the stream to itself. Here all results try at once,
under a mask of those that are not yet accepted.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from loopwise.graph import philox
from loopwise.graph.operations.arguments import INT32, INT64, integers
from loopwise.graph.operations.random import drawing, keyed, reserve_for
from loopwise.graph.operations.registry import operation
from loopwise.library.intrinsics import Array, stop_gradient, without_slopes

FLOAT64 = np.dtype(np.float64)


class _Stretches:
    """For each result, the next block that it will use."""

    def __init__(self, stream: Array, offsets: Array) -> None:
        self.stream, self.offsets = stream, offsets


class _Supply:
    """Numbers of one kind. They are made a block at a time, and handed out last first."""

    def __init__(self, stretches: _Stretches, convert: Callable[..., Array], dtype: Any) -> None:
        self.stretches, self.convert, self.dtype = stretches, convert, dtype
        self.rows = np.zeros((len(stretches.offsets), philox.per_block(dtype)), dtype)
        self.left = np.zeros(len(self.rows), np.int64)

    def take(self, wanted: Array) -> Array:
        stretches, is_empty = self.stretches, wanted & (self.left == 0)
        if np.any(is_empty):
            fresh = self.convert(philox.blocks(stretches.stream, stretches.offsets), self.dtype)
            self.rows = np.where(is_empty[:, None], fresh, self.rows)
            stretches.offsets = stretches.offsets + is_empty
        self.left = np.where(is_empty, self.rows.shape[1], self.left) - wanted
        return self.rows[np.arange(len(self.rows)), self.left]


def _gamma(stretches: _Stretches, alpha: Array) -> Array:
    """By Marsaglia and Tsang (ACM TOMS 26, 2000), or for a shape of 1 by inversion."""
    alpha = alpha.astype(np.float64)
    if not np.all((alpha >= 0) & np.isfinite(alpha)):
        raise ValueError("the shape of a gamma distribution must be finite, and not negative")
    normals = _Supply(stretches, philox.normals, FLOAT64)
    uniforms = _Supply(stretches, philox.fractions, FLOAT64)
    is_exponential = np.abs(alpha - 1) < np.finfo(np.float64).eps
    d = alpha + np.where(alpha < 1, 2 / 3, -1 / 3)
    results, pending = -np.log(1 - uniforms.take(is_exponential)), ~is_exponential
    while np.any(pending):
        x = normals.take(pending)
        root = 1 + 1 / 3 / np.sqrt(d) * x
        is_tried = pending & (root > 0)
        u, v = uniforms.take(is_tried), root * root * root
        is_below = (u < 1 - 0.0331 * x**4) | (np.log(u) < x * x / 2 + d * (1 - v + np.log(v)))
        results = np.where(is_tried & is_below, d * v, results)
        pending = pending & ~(is_tried & is_below)
    is_boosted = (alpha < 1) & ~is_exponential
    return np.where(is_boosted, results * uniforms.take(is_boosted) ** (1 / alpha), results)


def _poisson(stretches: _Stretches, rate: Array) -> Array:
    """Below a rate of 10 by Knuth's product, and from there on by Hörmann's PTRS (1993)."""
    rate = rate.astype(np.float64)
    if not np.all((rate >= 0) & np.isfinite(rate)):
        raise ValueError("the rate of a Poisson distribution must be finite, and not negative")
    uniforms = _Supply(stretches, philox.fractions, rate.dtype)
    counts, product, pending = np.zeros_like(rate), np.ones_like(rate), rate < 10
    while np.any(pending):
        product = product * uniforms.take(pending)
        pending = pending & (product > np.exp(-rate))
        counts = counts + pending
    b, pending = 0.931 + 2.53 * np.sqrt(rate), rate >= 10
    a = -0.059 + 0.02483 * b
    while np.any(pending):
        u = uniforms.take(pending) - 0.5
        v, margin = uniforms.take(pending), 0.5 - np.abs(u)
        k = np.floor((2 * a / margin + b) * u + rate + 0.43)
        is_sure = (margin >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
        is_possible = (k >= 0) & ((margin >= 0.013) | (v <= margin))
        height = np.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b))
        is_below = height <= -rate + k * np.log(rate) - scipy.special.gammaln(k + 1)
        is_kept = pending & (is_sure | (is_possible & is_below))
        counts, pending = np.where(is_kept, k, counts), pending & ~is_kept
    return counts


def _draw(sampler: Any, stream: Array, shape: tuple[int, ...], parameters: Array) -> Array:
    """`shape` ends in that of the parameters. The stretches for one parameter are adjacent."""
    split = len(shape) - parameters.ndim
    if split < 0 or shape[split:] != parameters.shape:
        raise ValueError(f"the shape {shape} does not end in {parameters.shape}")
    count = philox.size_of(shape[:split])
    starts = np.arange(count)[:, None] + count * np.arange(math.prod(parameters.shape))
    each = np.broadcast_to(stop_gradient(parameters), shape).ravel()
    return sampler(_Stretches(stream, starts.ravel() * philox.RESERVED), each).reshape(shape)


def _gammas(stream: Array, shape: tuple[int, ...], alpha: Array) -> Array:
    """They have a slope in `alpha`, which is not that of the formulas that they came from."""
    drawn = _draw(_gamma, stream, shape, alpha).astype(alpha.dtype)
    return drawn + without_slopes(alpha - stop_gradient(alpha), "gamma random numbers")


@drawing("RandomGamma", "S T -> T")
def gamma(shape: Array, alpha: Array, *, state: Any, variable: str) -> Array:
    whole = integers(shape) + alpha.shape
    return _gammas(reserve_for(state, variable, whole), whole, alpha)


@operation("StatelessRandomGammaV2", "T Tseed dtype -> dtype", Tseed=INT64)
def gamma_from_seed(shape: Array, seed: Array, alpha: Array) -> Array:
    return _gammas(philox.from_seed(seed), integers(shape), alpha)


@operation(
    "StatelessRandomGammaV3", "shape_dtype uint64 uint64 int32 dtype -> dtype", shape_dtype=INT32
)
def gamma_from_key(shape: Array, key: Array, counter: Array, alg: Array, alpha: Array) -> Array:
    return _gammas(keyed(key, counter, alg), integers(shape), alpha)


@drawing("RandomPoissonV2", "S R -> dtype", R=FLOAT64, dtype=INT64)
def poisson(shape: Array, rate: Array, *, dtype: Any, state: Any, variable: str) -> Array:
    whole = integers(shape) + rate.shape
    return _draw(_poisson, reserve_for(state, variable, whole), whole, rate).astype(dtype)


@operation("StatelessRandomPoisson", "T Tseed Rtype -> dtype", Tseed=INT64)
def poisson_from_seed(shape: Array, seed: Array, rate: Array, *, dtype: Any) -> Array:
    return _draw(_poisson, philox.from_seed(seed), integers(shape), rate).astype(dtype)
