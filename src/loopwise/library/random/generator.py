"""`np.random.default_rng(seed)` and the methods of the generator that it returns.

A method checks its parameters as NumPy does, and hands a sampler of one number to `_fill`, which
deals with `size`, `out` and broadcasting. Methods that are missing here are refused.
"""

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.arrays.axes import as_tuple
from loopwise.library.intrinsics import Array, Scalar
from loopwise.library.random import samplers
from loopwise.library.random.bits import BoundedIntegers, Stream, wrap
from loopwise.library.registry import implements

POISSON_LIMIT = 2.0**63 - 10 * math.sqrt(2.0**63)


@implements("numpy.random.default_rng")
def default_rng(seed: Any = None) -> "Generator":
    if seed is None:
        raise UnsupportedError(
            "`default_rng()` has no seed, so each example would ask the operating system for one.",
            "Draw a seed outside, and give each example a stream: np.random.default_rng([seed, i])",
        )
    return seed if isinstance(seed, Generator) else Generator(Stream(seed))


def _fill(
    sample: Callable[..., Scalar],
    size: Any,
    *parameters: Array,
    dtype: Any = float,
    out: Any = None,
) -> Array:
    """`sample(*parameters)` for each element in C order, or as a Python number if there is one."""
    if out is not None:
        if out.dtype != np.dtype(dtype):
            raise TypeError(
                f"Supplied output array has the wrong type. Expected {np.dtype(dtype)}, "
                f"got {out.dtype}"
            )
        if size is not None and as_tuple(size) != out.shape:
            raise ValueError("size must match out.shape when used together")
        out[...] = _fill(sample, out.shape, *parameters, dtype=dtype)
        return out
    arrays = [np.asarray(parameter) for parameter in parameters if np.ndim(parameter) > 0]
    if size is None and not arrays:
        return sample(*parameters).item()
    shape = np.broadcast_shapes(*[a.shape for a in arrays]) if size is None else as_tuple(size)
    columns = [np.broadcast_to(p, shape).reshape(-1) if np.ndim(p) else p for p in parameters]
    result = np.empty(math.prod(shape), dtype)
    for k in range(len(result)):
        result[k] = sample(*[column[k] if np.ndim(column) else column for column in columns])
    return result.reshape(shape)


def _real(parameter: Array) -> Array:
    return np.asarray(parameter, np.float64)[()]


def _non_negative(parameter: Array, name: str) -> Array:
    parameter = _real(parameter)
    if np.any(np.signbit(parameter) & ~np.isnan(parameter)):
        raise ValueError(f"{name} < 0")
    return parameter


def _positive(parameter: Array, name: str) -> Array:
    parameter = _real(parameter)
    if np.any(parameter <= 0):
        raise ValueError(f"{name} <= 0")
    return parameter


def _require_float64(method: str, dtype: Any) -> None:
    if np.dtype(dtype) != np.float64:
        raise UnsupportedError(
            f"`Generator.{method}` draws only float64 numbers in compiled code.",
            f"Convert afterwards, which gives another stream: np.float32(rng.{method}(...))",
        )


def _check_bounds(low: Array, high: Array, dtype: Any, endpoint: bool) -> None:
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if np.any(low < least):
        raise ValueError(f"low is out of bounds for {dtype}")
    if np.any(high > (most if endpoint else most + 1)):
        raise ValueError(f"high is out of bounds for {dtype}")
    if np.any(low > high if endpoint else low >= high):
        if np.any(low != 0):
            raise ValueError("low > high" if endpoint else "low >= high")
        raise ValueError("high < 0" if endpoint else "high <= 0")


def _whole(bound: Array) -> Array:
    """A bound of `integers`, with any fraction cut off."""
    if np.ndim(bound) == 0:
        return bound if isinstance(bound, (int, np.integer)) else int(bound)
    bound = np.asarray(bound)
    return bound if bound.dtype.kind in "iu" else bound.astype(np.int64)


class Generator:
    """Stands in for `np.random.Generator`; see there for what each method means."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(np.random.Generator, name):
            raise AttributeError(f"'Generator' object has no attribute '{name}'")
        raise UnsupportedError(
            f"`Generator.{name}` is not supported in compiled code.",
            "Draw these numbers outside and pass them in as an argument, or build them from "
            "`random`, `integers`, `normal` or `gamma`.",
        )

    def _located(
        self, sample: Callable[[Stream], Scalar], loc: Array, scale: Array, size: Any
    ) -> Array:
        loc, scale = _real(loc), _non_negative(scale, "scale")
        return _fill(lambda m, s: m + s * sample(self._stream), size, loc, scale)

    def random(self, size: Any = None, dtype: Any = np.float64, out: Array = None) -> Array:
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise TypeError(f"Unsupported dtype {np.dtype(dtype)!r} for random")
        sample = self._stream.uniform32 if np.dtype(dtype) == np.float32 else self._stream.uniform
        return _fill(sample, size, dtype=dtype, out=out)

    def uniform(self, low: Array = 0.0, high: Array = 1.0, size: Any = None) -> Array:
        low = _real(low)
        span = _real(high) - low
        if not np.all(np.isfinite(span)):
            subject = "Range" if np.ndim(span) else "high - low range"
            raise OverflowError(f"{subject} exceeds valid bounds")
        span = _non_negative(span, "high - low")
        return _fill(lambda a, width: a + width * self._stream.uniform(), size, low, span)

    def integers(
        self,
        low: Array,
        high: Array = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Array:
        low, high = (0, _whole(low)) if high is None else (_whole(low), _whole(high))
        kind = np.dtype(dtype)
        if kind.kind not in "biu":
            raise TypeError(f"Unsupported dtype {kind!r} for integers")
        if size is None or math.prod(as_tuple(size)) != 0:
            _check_bounds(low, high, kind, endpoint)
        source = BoundedIntegers(self._stream, 1 if kind.kind == "b" else 8 * kind.itemsize)
        first, last = wrap(low), wrap(high if endpoint else high - 1)
        if size is None and np.ndim(first) == np.ndim(last) == 0:
            value = (first + source.draw(last - first)).astype(kind)
            return value.item() if dtype is int or dtype is bool else value
        return _fill(
            lambda a, b: (a + source.draw(b - a)).astype(kind), size, first, last, dtype=kind
        )

    def standard_normal(
        self, size: Any = None, dtype: Any = np.float64, out: Array = None
    ) -> Array:
        _require_float64("standard_normal", dtype)
        return _fill(lambda: samplers.normal(self._stream), size, out=out)

    def normal(self, loc: Array = 0.0, scale: Array = 1.0, size: Any = None) -> Array:
        return self._located(samplers.normal, loc, scale, size)

    def laplace(self, loc: Array = 0.0, scale: Array = 1.0, size: Any = None) -> Array:
        return self._located(samplers.laplace, loc, scale, size)

    def logistic(self, loc: Array = 0.0, scale: Array = 1.0, size: Any = None) -> Array:
        return self._located(samplers.logistic, loc, scale, size)

    def gumbel(self, loc: Array = 0.0, scale: Array = 1.0, size: Any = None) -> Array:
        return self._located(samplers.gumbel, loc, scale, size)

    def lognormal(self, mean: Array = 0.0, sigma: Array = 1.0, size: Any = None) -> Array:
        mean, sigma = _real(mean), _non_negative(sigma, "sigma")
        return _fill(lambda m, s: np.exp(m + s * samplers.normal(self._stream)), size, mean, sigma)

    def standard_cauchy(self, size: Any = None) -> Array:
        return _fill(lambda: samplers.normal(self._stream) / samplers.normal(self._stream), size)

    def standard_exponential(
        self, size: Any = None, dtype: Any = np.float64, method: str = "zig", out: Array = None
    ) -> Array:
        _require_float64("standard_exponential", dtype)
        sample = samplers.exponential if method == "zig" else samplers.exponential_by_inversion
        return _fill(lambda: sample(self._stream), size, out=out)

    def exponential(self, scale: Array = 1.0, size: Any = None) -> Array:
        return self._located(samplers.exponential, 0.0, scale, size)

    def rayleigh(self, scale: Array = 1.0, size: Any = None) -> Array:
        return self._located(lambda s: np.sqrt(2 * samplers.exponential(s)), 0.0, scale, size)

    def pareto(self, a: Array, size: Any = None) -> Array:
        a = _positive(a, "a")
        return _fill(lambda k: np.expm1(samplers.exponential(self._stream) / k), size, a)

    def weibull(self, a: Array, size: Any = None) -> Array:
        def sample(k: Scalar) -> Scalar:
            return k if k == 0 else np.power(samplers.exponential(self._stream), 1 / k)

        return _fill(sample, size, _non_negative(a, "a"))

    def standard_gamma(
        self, shape: Array, size: Any = None, dtype: Any = np.float64, out: Array = None
    ) -> Array:
        _require_float64("standard_gamma", dtype)
        shape = _non_negative(shape, "shape")
        return _fill(lambda k: samplers.gamma(self._stream, k), size, shape, out=out)

    def gamma(self, shape: Array, scale: Array = 1.0, size: Any = None) -> Array:
        shape, scale = _non_negative(shape, "shape"), _non_negative(scale, "scale")
        return _fill(lambda k, s: s * samplers.gamma(self._stream, k), size, shape, scale)

    def chisquare(self, df: Array, size: Any = None) -> Array:
        return self.gamma(_positive(df, "df") / 2, 2.0, size)

    def standard_t(self, df: Array, size: Any = None) -> Array:
        return _fill(lambda k: samplers.student_t(self._stream, k), size, _positive(df, "df"))

    def beta(self, a: Array, b: Array, size: Any = None) -> Array:
        a, b = _positive(a, "a"), _positive(b, "b")
        return _fill(lambda p, q: samplers.beta(self._stream, p, q), size, a, b)

    def poisson(self, lam: Array = 1.0, size: Any = None) -> Array:
        lam = _real(lam)
        if np.ndim(lam) == 0 and not lam >= 0:
            raise ValueError("lam < 0 or lam is NaN")
        if not np.all(lam <= POISSON_LIMIT):
            raise ValueError("lam value too large")
        if np.any(lam < 0):
            raise ValueError("lam < 0 or lam contains NaNs")
        return _fill(lambda mean: samplers.poisson(self._stream, mean), size, lam, dtype=np.int64)

    def shuffle(self, x: Array, axis: int = 0) -> None:
        if not isinstance(x, np.ndarray):
            raise UnsupportedError(
                "`Generator.shuffle` takes only arrays in compiled code.",
                "Shuffle an array: x = np.array(x); rng.shuffle(x)",
            )
        rows = np.swapaxes(x, 0, axis)
        for i in range(len(rows) - 1, 0, -1):
            _swap(rows, i, self._stream.masked(i))

    def permutation(self, x: Array, axis: int = 0) -> Array:
        result = np.arange(x) if isinstance(x, (int, np.integer)) else np.array(x)
        self.shuffle(result, axis)
        return result

    def choice(
        self,
        a: Array,
        size: Any = None,
        replace: bool = True,
        p: Array = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Array:
        is_count = np.ndim(a) == 0
        population = int(a) if is_count else np.shape(a)[axis]
        shape = () if size is None else as_tuple(size)
        count = math.prod(shape)
        if population <= 0 and count != 0:
            demand = "must be a positive integer" if is_count else "cannot be empty"
            raise ValueError(f"a {demand} unless no samples are taken")
        if p is not None:
            if not replace:
                raise UnsupportedError(
                    "`Generator.choice` with both `p` and `replace=False` is not supported.",
                    "Sort by random keys: np.argsort(rng.exponential(size=len(p)) / p)[:size]",
                )
            index = np.searchsorted(_cumulative(p, population), self.random(shape), side="right")
        elif replace:
            index = self.integers(0, population, shape)
        else:
            index = _distinct(self._stream, population, count, shuffle).reshape(shape)
        if is_count:
            return int(index) if size is None else index
        return np.take(np.asarray(a), index, axis=axis)


def _swap(rows: Array, i: Scalar, j: Scalar) -> None:
    rows[i], rows[j] = rows[j].copy(), rows[i].copy()


def _cumulative(p: Array, population: Scalar) -> Array:
    """The distribution function of the probabilities that `choice` was given."""
    p = np.asarray(p)
    precision = np.finfo(p.dtype if p.dtype.kind == "f" else np.float64).eps
    if p.ndim != 1:
        raise ValueError("p must be 1-dimensional")
    if len(p) != population:
        raise ValueError("a and p must have same size")
    cumulative = np.cumsum(p.astype(np.float64))
    if np.isnan(cumulative[-1]):
        raise ValueError("Probabilities contain NaN")
    if np.any(p < 0):
        raise ValueError("Probabilities are not non-negative")
    if abs(cumulative[-1] - 1) > np.sqrt(precision):
        raise ValueError(
            "Probabilities do not sum to 1. See Notes section of docstring for more information."
        )
    return cumulative / cumulative[-1]


def _distinct(stream: Stream, population: Scalar, count: Scalar, shuffle: bool) -> Array:
    """`count` different indices: by Floyd's algorithm, or for many, by part of a shuffle."""
    if count > population:
        raise ValueError("Cannot take a larger sample than population when replace is False")
    source, start = BoundedIntegers(stream), population - count

    def draw(last: Scalar) -> Scalar:
        return np.int64(source.draw(np.uint64(last)))

    if count > 200 and population > 10_000 and count > population // (50 if shuffle else 20):
        everything = np.arange(population)
        for i in range(population - 1, max(start, 1) - 1, -1):
            _swap(everything, i, draw(i))
        return everything[start : start + count]
    chosen = np.full(count, -1)
    for k in range(count):
        index = draw(start + k)
        chosen[k] = start + k if np.any(chosen == index) else index
    if shuffle:
        for i in range(count - 1, 0, -1):
            _swap(chosen, i, draw(i))
    return chosen
