"""The plain loop, which is what `jit`, `vmap`, `pfor` and `for_loop` mean, run by Python itself."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from loopwise import nests
from loopwise.driver.combining import stack
from loopwise.driver.compiled import Call
from loopwise.frontend.staging import mapping


def on_copies(fn: Callable[..., Any], call: Call) -> Any:
    args, kwargs = nests.map_leaves(
        lambda x: np.array(x, order="C") if type(x) in (np.ndarray, np.memmap) else x, call
    )
    return fn(*args, **kwargs)


def select(axes: Any, nest: Any, examples: int | Sequence[int]) -> Any:
    """Index each mapped leaf along its axis."""

    def take(axis: Any, x: Any) -> Any:
        return x if axis is None else x[(slice(None),) * (axis % x.ndim) + (examples,)]

    return mapping.per_leaf(axes, nest, take, "in_axes")


def loop(example: Callable[[int], Any], count: int, masked: bool, out_axes: Any = 0) -> Any:
    """`example(i)` for each `i`, stacked. If none gives a result, this raises `NoResults`."""
    if count and not masked:
        return _placed(stack(map(example, range(count))), out_axes)
    results = {}
    for i in range(count):
        with contextlib.suppress(Exception):
            results[i] = stack([example(i)])
    if not results:
        raise NoResults
    zeros = nests.map_leaves(lambda y: y if y is None else np.zeros_like(y), results[min(results)])
    stacked = stack(select(0, results.get(i, zeros), 0) for i in range(count))
    return _placed(stacked, out_axes), np.isin(np.arange(count), list(results))


class NoResults(Exception):
    """Only a compilation can tell the shapes and dtypes of the empty results."""


def _placed(stacked: Any, out_axes: Any) -> Any:
    if stacked is None:
        return None
    return mapping.per_leaf(out_axes, stacked, lambda axis, y: np.moveaxis(y, 0, axis), "out_axes")


def packed(dtypes: Any, stacked: Any) -> Any:
    """What `for_loop` makes of its results."""
    if dtypes is None:
        return stacked
    ordered = nests.leaves(nests.in_order_of(dtypes, stacked))
    results = (y for y in ordered if y is not None)
    return nests.map_leaves(lambda t: t if t is None else next(results).astype(t), dtypes)
