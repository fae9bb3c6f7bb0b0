"""The plain loop, which is what `jit`, `vmap`, `pfor` and `for_loop` mean, run by Python itself."""

import contextlib
import copy
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from loopwise import nests
from loopwise.driver.combining import stack
from loopwise.driver.compiled import Call
from loopwise.frontend.staging import batches, parameters
from loopwise.interop.sequences import Numbers
from loopwise.library.held import Held


def on_copies(fn: Callable[..., Any], call: Call, inplace: Collection[str] = ()) -> Any:
    """The arguments that `inplace` names are not copied."""
    args, kwargs = _each_argument(fn, call, lambda name, x: x if name in inplace else copied(x))
    return fn(*args, **kwargs)


def _each_argument(fn: Any, call: Call, function: Callable[[str, Any], Any]) -> Call:
    values = [function(*pair) for pair in parameters.by_name(fn, *call).items()]
    count = len(call[0])
    return tuple(values[:count]), dict(zip(call[1], values[count:], strict=True))


def copied(nest: Any) -> Any:
    return nests.map_leaves(
        lambda x: np.array(x) if type(x) in (np.ndarray, np.memmap) else x, nest
    )


def spared(fn: Any, call: Call, inplace: Collection[str]) -> Call:
    """A call whose writes in place leave the caller's objects alone."""
    return _each_argument(fn, call, lambda name, x: copy.deepcopy(x) if name in inplace else x)


def state(fn: Any, call: Call, inplace: Collection[str]) -> Any:
    """The arguments that `inplace` names."""
    return opened({name: x for name, x in parameters.by_name(fn, *call).items() if name in inplace})


def opened(x: Any) -> Any:
    """As a nest, with a dict for each instance."""
    if not (parts := nests.contents(x)):
        return x
    layout = parts.layout._replace(kind=dict) if nests.is_instance(x) else parts.layout
    return layout.build([*map(opened, parts.items)])


def select(axes: Any, nest: Any, examples: int | Sequence[int]) -> Any:
    """Index each mapped leaf along its axis."""

    def take(axis: Any, x: Any) -> Any:
        if axis is None:
            return x
        if isinstance(x, Numbers):
            taken = nests.map_leaves(lambda y: y if y is None else y[examples], x)
            return taken.item() if isinstance(examples, int) else taken
        if isinstance(x, Held):
            from loopwise.interop import tables

            return tables.select(x, examples)
        found = x[(slice(None),) * (axis % x.ndim) + (examples,)]
        return (
            found.copy() if isinstance(examples, int) and isinstance(found, np.ndarray) else found
        )

    return batches.per_leaf(axes, nest, take, "in_axes", lambda x: isinstance(x, Numbers))


def run_example(fn: Any, axes: Any, call: Call, inplace: Collection[str], index: int) -> Any:
    """One example of a `vmap`. If it succeeds, its rows of the `inplace` arguments are stored."""
    example = select(axes, call, index)
    result = on_copies(fn, example, inplace)
    axis_of = {id(x): axis for axis, x in batches.mapped_leaves(axes, call)}
    leaves = (nests.leaves(state(fn, x, inplace)) for x in (call, example))
    for x, row in zip(*leaves, strict=True):
        if id(x) in axis_of:
            np.moveaxis(x, axis_of[id(x)], 0)[index] = row
    return result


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
    return batches.per_leaf(out_axes, stacked, lambda axis, y: np.moveaxis(y, 0, axis), "out_axes")


def packed(dtypes: Any, stacked: Any) -> Any:
    """What `for_loop` makes of its results."""
    if dtypes is None:
        return stacked
    ordered = nests.leaves(nests.in_order_of(dtypes, stacked))
    results = (y for y in ordered if y is not None)
    return nests.map_leaves(lambda t: t if t is None else next(results).astype(t), dtypes)
