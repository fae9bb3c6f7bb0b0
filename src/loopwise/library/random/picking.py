"""Shuffling, and choosing from a population. The legacy interface words its errors otherwise."""

import math
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.intrinsics import Array, Scalar, is_static
from loopwise.library.random.bits import BoundedIntegers, Stream
from loopwise.library.random.parameters import fill, shape_of
from loopwise.library.registry import keeps_types


def _swap(rows: Array, i: Scalar, j: Scalar) -> None:
    rows[i], rows[j] = rows[j].copy(), rows[i].copy()


@keeps_types
def shuffle(stream: Stream, x: Any, axis: int) -> None:
    if isinstance(x, np.ndarray):
        rows = np.swapaxes(x, 0, axis)
        for i in range(len(rows) - 1, 0, -1):
            _swap(rows, i, stream.masked(i))
        return
    if axis != 0:
        raise NotImplementedError("Axis argument is only supported on ndarray objects")
    for i in range(len(x) - 1, 0, -1):
        j = stream.masked(i)
        x[i], x[j] = x[j], x[i]


def permutation(stream: Stream, x: Array, axis: int) -> Array:
    result = np.arange(x) if isinstance(x, (int, np.integer)) else np.array(x)
    shuffle(stream, result, axis)
    return result


def _are_strings(a: Any) -> bool:
    """Compiled code can pick one from a list, but cannot make an array of them."""
    return (
        isinstance(a, (list, tuple)) and is_static(len(a)) and len(a) > 0 and isinstance(a[0], str)
    )


def rank(a: Array) -> int:
    return 1 if _are_strings(a) else a.ndim if isinstance(a, np.ndarray) else np.ndim(a)


def extent(a: Array, axis: int, size: Any, is_legacy: bool) -> tuple[Scalar, Any, Scalar]:
    """The size of the population, and the shape and the size of the sample."""
    is_count = rank(a) == 0
    population = int(a) if is_count else len(a) if axis == 0 else np.shape(a)[axis]
    shape = shape_of(size)
    count = math.prod(shape)
    if population <= 0 and count != 0:
        if is_legacy:
            demand = "a must be greater than 0" if is_count else "'a' cannot be empty"
        else:
            demand = "a must be a positive integer" if is_count else "a cannot be empty"
        raise ValueError(f"{demand} unless no samples are taken")
    return population, shape, count


def chosen(a: Array, index: Array, axis: int, size: Any) -> Array:
    if _are_strings(a) and not all(isinstance(x, str) for x in a):
        raise UnsupportedError("`choice` takes strings or numbers in compiled code, but not both.")
    if rank(a) == 0:
        return int(index) if size is None else index
    if rank(a) == 1 and size is None:
        return (a if _are_strings(a) or isinstance(a, np.ndarray) else np.asarray(a))[index[()]]
    if _are_strings(a):
        raise UnsupportedError(
            "`choice` gives only one string at a time in compiled code.",
            "Choose positions: [names[k] for k in rng.choice(len(names), size)]",
        )
    return np.asarray(np.take(np.asarray(a), index, axis=axis))


def require_enough(population: Scalar, count: Scalar, is_legacy: bool) -> None:
    if count > population:
        option = "'replace=False'" if is_legacy else "replace is False"
        raise ValueError(f"Cannot take a larger sample than population when {option}")


def _weights(p: Array, population: Scalar, is_legacy: bool) -> Array:
    p = np.asarray(p)
    precision = np.finfo(p.dtype if p.dtype.kind == "f" else np.float64).eps
    a_name, p_name = ("'a'", "'p'") if is_legacy else ("a", "p")
    subject = "probabilities" if is_legacy else "Probabilities"
    if p.ndim != 1:
        raise ValueError(f"{p_name} must be 1-dimensional")
    if len(p) != population:
        raise ValueError(f"{a_name} and {p_name} must have same size")
    weights = p.astype(np.float64)
    total = weights.sum()
    if np.isnan(total):
        raise ValueError(f"{subject} contain NaN")
    if np.any(weights < 0):
        raise ValueError(f"{subject} are not non-negative")
    if abs(total - 1) > np.sqrt(precision):
        more = "" if is_legacy else ". See Notes section of docstring for more information."
        raise ValueError(f"{subject} do not sum to 1{more}")
    return weights


def _cumulative(weights: Array) -> Array:
    sums = np.cumsum(weights)
    return sums / sums[-1]


def weighted(
    stream: Stream, p: Array, population: Scalar, count: Scalar, replace: bool, is_legacy: bool
) -> Array:
    """Without `replace`, each round draws as many as are missing, and keeps the new ones."""
    weights = _weights(p, population, is_legacy)
    if replace:
        return np.searchsorted(_cumulative(weights), fill(stream.uniform, count), side="right")
    require_enough(population, count, is_legacy)
    if np.count_nonzero(weights) < count:
        raise ValueError("Fewer non-zero entries in p than size")
    found, taken = np.zeros(count, np.int64), 0
    while taken < count:
        cumulative = _cumulative(weights)
        for _ in range(count - taken):
            index = np.searchsorted(cumulative, stream.uniform(), side="right")
            if weights[index] > 0:
                found[taken], weights[index], taken = index, 0, taken + 1
    return found


def distinct(stream: Stream, population: Scalar, count: Scalar, shuffle: bool) -> Array:
    """`count` different indices: by Floyd's algorithm, or for many, by part of a shuffle."""
    require_enough(population, count, False)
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
