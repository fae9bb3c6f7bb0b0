"""The methods that `np.random.Generator` and `RandomState` have in common.

A method checks its parameters as NumPy does, and hands a sampler of one number to `fill`. Methods
that are missing are refused.
"""

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.intrinsics import Array, Imitation, Scalar
from loopwise.library.random import counts, samplers, vectors
from loopwise.library.random.bits import BoundedIntegers, Stream, wrap
from loopwise.library.random.parameters import (
    check_bounds,
    count,
    fill,
    non_negative,
    positive,
    probability,
    real,
    shape_of,
    whole,
)

POISSON_LIMIT = 2.0**63 - 10 * math.sqrt(2.0**63)


class Distributions(Imitation):
    _is_legacy = False

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> NoReturn:
        kind = self.original.__name__
        if name.startswith("_") or not hasattr(self.original, name):
            raise AttributeError(
                f"'{self.original.__module__}.{kind}' object has no attribute '{name}'"
            )
        raise UnsupportedError(
            f"`{kind}.{name}` is not supported in compiled code.",
            "Draw these numbers outside and pass them in as an argument, or build them from "
            "`random`, `uniform`, `normal` or `gamma`.",
        )

    def _located(
        self, sample: Callable[[Stream], Scalar], loc: Array, scale: Array, size: Any
    ) -> Array:
        loc, scale = real(loc), non_negative(scale, "scale")
        return fill(lambda m, s: m + s * sample(self._stream), size, loc, scale)

    def _integers(self, low: Array, high: Array, size: Any, dtype: Any, endpoint: bool) -> Array:
        low, high = (0, whole(low)) if high is None else (whole(low), whole(high))
        kind = np.dtype(dtype)
        if kind.kind not in "biu":
            raise TypeError(
                f"Unsupported dtype {kind!r} for {'randint' if self._is_legacy else 'integers'}"
            )
        if math.prod(shape_of(size)) != 0:
            check_bounds(low, high, kind, endpoint)
        source = BoundedIntegers(self._stream, 1 if kind.kind == "b" else 8 * kind.itemsize)
        first, last = wrap(low), wrap(high if endpoint else high - 1)
        if size is None and np.ndim(first) == np.ndim(last) == 0:
            value = (first + source.draw(last - first)).astype(kind)
            return value.item() if dtype is int or dtype is bool else value
        return fill(
            lambda a, b: (a + source.draw(b - a)).astype(kind), size, first, last, dtype=kind
        )

    def uniform(self, low: Array = 0.0, high: Array = 1.0, size: Any = None) -> Array:
        low = real(low)
        span = real(high) - low
        if not np.all(np.isfinite(span)):
            subject = "Range" if np.ndim(span) or self._is_legacy else "high - low range"
            raise OverflowError(f"{subject} exceeds valid bounds")
        span = span if self._is_legacy else non_negative(span, "high - low")
        return fill(lambda a, width: a + width * self._stream.uniform(), size, low, span)

    def normal(self, loc: Array = 0.0, scale: Array = 1.0, size: Any = None) -> Array:
        return self._located(samplers.normal, loc, scale, size)

    def laplace(self, loc: Array = 0.0, scale: Array = 1.0, size: Any = None) -> Array:
        return self._located(samplers.laplace, loc, scale, size)

    def logistic(self, loc: Array = 0.0, scale: Array = 1.0, size: Any = None) -> Array:
        return self._located(samplers.logistic, loc, scale, size)

    def gumbel(self, loc: Array = 0.0, scale: Array = 1.0, size: Any = None) -> Array:
        return self._located(samplers.gumbel, loc, scale, size)

    def lognormal(self, mean: Array = 0.0, sigma: Array = 1.0, size: Any = None) -> Array:
        mean, sigma = real(mean), non_negative(sigma, "sigma")
        return fill(lambda m, s: np.exp(m + s * samplers.normal(self._stream)), size, mean, sigma)

    def standard_cauchy(self, size: Any = None) -> Array:
        return fill(lambda: samplers.normal(self._stream) / samplers.normal(self._stream), size)

    def exponential(self, scale: Array = 1.0, size: Any = None) -> Array:
        return self._located(samplers.exponential, 0.0, scale, size)

    def rayleigh(self, scale: Array = 1.0, size: Any = None) -> Array:
        return self._located(lambda s: np.sqrt(2 * samplers.exponential(s)), 0.0, scale, size)

    def pareto(self, a: Array, size: Any = None) -> Array:
        def sample(k: Scalar) -> Scalar:
            log = samplers.exponential(self._stream) / k
            return np.exp(log) - 1 if self._is_legacy else np.expm1(log)

        return fill(sample, size, positive(a, "a"))

    def weibull(self, a: Array, size: Any = None) -> Array:
        def sample(k: Scalar) -> Scalar:
            return k if k == 0 else np.power(samplers.exponential(self._stream), 1 / k)

        return fill(sample, size, non_negative(a, "a"))

    def gamma(self, shape: Array, scale: Array = 1.0, size: Any = None) -> Array:
        shape, scale = non_negative(shape, "shape"), non_negative(scale, "scale")
        return fill(lambda k, s: s * samplers.gamma(self._stream, k), size, shape, scale)

    def chisquare(self, df: Array, size: Any = None) -> Array:
        return self.gamma(positive(df, "df") / 2, 2.0, size)

    def standard_t(self, df: Array, size: Any = None) -> Array:
        return fill(lambda k: samplers.student_t(self._stream, k), size, positive(df, "df"))

    def beta(self, a: Array, b: Array, size: Any = None) -> Array:
        a, b = positive(a, "a"), positive(b, "b")
        return fill(lambda p, q: samplers.beta(self._stream, p, q), size, a, b)

    def poisson(self, lam: Array = 1.0, size: Any = None) -> Array:
        lam = real(lam)
        if np.ndim(lam) == 0 and not lam >= 0:
            raise ValueError("lam < 0 or lam is NaN")
        if not np.all(lam <= POISSON_LIMIT):
            raise ValueError("lam value too large")
        if np.any(lam < 0):
            raise ValueError("lam < 0 or lam contains NaNs")
        return fill(lambda mean: counts.poisson(self._stream, mean), size, lam, dtype=np.int64)

    def f(self, dfnum: Array, dfden: Array, size: Any = None) -> Array:
        above, below = positive(dfnum, "dfnum"), positive(dfden, "dfden")
        return fill(lambda m, n: samplers.snedecor_f(self._stream, m, n), size, above, below)

    def power(self, a: Array, size: Any = None) -> Array:
        def sample(k: Scalar) -> Scalar:
            return np.power(-np.expm1(-samplers.exponential(self._stream)), 1 / k)

        return fill(sample, size, positive(a, "a"))

    def triangular(self, left: Array, mode: Array, right: Array, size: Any = None) -> Array:
        left, mode, right = real(left), real(mode), real(right)
        if np.any(left > mode):
            raise ValueError("left > mode")
        if np.any(mode > right):
            raise ValueError("mode > right")
        if np.any(left == right):
            raise ValueError("left == right")
        return fill(lambda *x: samplers.triangular(self._stream, *x), size, left, mode, right)

    def vonmises(self, mu: Array, kappa: Array, size: Any = None) -> Array:
        mu, kappa = real(mu), non_negative(kappa, "kappa")
        return fill(lambda m, k: samplers.von_mises(self._stream, m, k), size, mu, kappa)

    def wald(self, mean: Array, scale: Array, size: Any = None) -> Array:
        mean, scale = positive(mean, "mean"), positive(scale, "scale")
        return fill(lambda m, s: samplers.wald(self._stream, m, s), size, mean, scale)

    def binomial(self, n: Array, p: Array, size: Any = None) -> Array:
        p, n = probability(p, "p"), count(n, "n")
        sample = counts.binomial_that_draws if self._is_legacy else counts.binomial
        return fill(lambda k, q: sample(self._stream, k, q), size, n, p, dtype=np.int64)

    def negative_binomial(self, n: Array, p: Array, size: Any = None) -> Array:
        if not self._is_legacy and np.any(np.isnan(real(n))):
            raise ValueError("n must not be NaN")
        n, p = positive(n, "n"), probability(p, "p", may_be_zero=self._is_legacy)
        if not self._is_legacy and np.any((1 - p) / p * (n + 10 * np.sqrt(n)) > POISSON_LIMIT):
            raise ValueError("n too large or p too small, see Generator.negative_binomial Notes")
        return fill(
            lambda *x: counts.negative_binomial(self._stream, *x), size, n, p, dtype=np.int64
        )

    def geometric(self, p: Array, size: Any = None) -> Array:
        p = probability(p, "p", may_be_zero=False)
        return fill(lambda q: counts.geometric(self._stream, q), size, p, dtype=np.int64)

    def multinomial(self, n: Array, pvals: Array, size: Any = None) -> Array:
        return vectors.multinomial(self._stream, n, pvals, size)

    def dirichlet(self, alpha: Array, size: Any = None) -> Array:
        return vectors.dirichlet(self._stream, alpha, size, self._is_legacy)
