"""Geometric, harmonic and trimmed means, and entropy."""

import warnings

import numpy as np
from scipy import special

from loopwise.library.intrinsics import Array, DType, Scalar
from loopwise.library.registry import implements
from loopwise.library.scipy.stats.samples import has_nan, reduce


def _weighted(a: Array, dtype: DType, weights: Array) -> tuple[Array, ...]:
    a = np.asarray(a, dtype)
    return (a,) if weights is None else (a, np.asarray(weights, dtype))


def _average(x: Array, weights: tuple[Array, ...]) -> Scalar:
    return np.sum(x * weights[0]) / np.sum(weights[0]) if weights else np.mean(x)


@implements("scipy.stats.gmean")
def gmean(
    a: Array,
    axis: int | None = 0,
    dtype: DType = None,
    weights: Array = None,
    *,
    nan_policy: str = "propagate",
    keepdims: bool = False,
) -> Array:
    def mean(x: Array, *weights: Array) -> Scalar:
        return np.exp(_average(np.log(x), weights))

    return reduce(mean, _weighted(a, dtype, weights), axis, nan_policy, keepdims)[0]


@implements("scipy.stats.hmean")
def hmean(
    a: Array,
    axis: int | None = 0,
    dtype: DType = None,
    *,
    weights: Array = None,
    nan_policy: str = "propagate",
    keepdims: bool = False,
) -> Array:
    def mean(x: Array, *weights: Array) -> Scalar:
        if np.any(x < 0):
            message = "The harmonic mean is only defined if all elements are non-negative."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
            return np.nan
        return 1 / _average(1 / x, weights)

    return reduce(mean, _weighted(a, dtype, weights), axis, nan_policy, keepdims)[0]


@implements("scipy.stats.trim_mean")
def trim_mean(
    a: Array,
    proportiontocut: float,
    axis: int | None = 0,
    *,
    nan_policy: str = "propagate",
    keepdims: bool = False,
) -> Array:
    def mean(x: Array) -> Scalar:
        cut = int(proportiontocut * len(x))
        if not 0 <= cut <= len(x) - cut:
            raise ValueError("Proportion too big." if cut > 0 else "Proportion is negative.")
        return np.nan if has_nan(x) else np.mean(np.sort(x)[cut : len(x) - cut])

    return reduce(mean, (a,), axis, nan_policy, keepdims)[0]


@implements("scipy.stats.entropy")
def entropy(
    pk: Array,
    qk: Array = None,
    base: float | None = None,
    axis: int | None = 0,
    *,
    nan_policy: str = "propagate",
    keepdims: bool = False,
) -> Array:
    if base is not None and base <= 0:
        raise ValueError("`base` must be a positive number or `None`.")

    def total(p: Array, q: Array = None) -> Scalar:
        p = p / np.sum(p)
        nats = np.sum(special.entr(p) if q is None else special.rel_entr(p, q / np.sum(q)))
        return nats if base is None else nats / np.log(base)

    return reduce(total, (pk,) if qk is None else (pk, qk), axis, nan_policy, keepdims, least=0)[0]
