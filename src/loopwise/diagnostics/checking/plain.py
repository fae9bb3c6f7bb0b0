"""The plain loop, which is what `jit`, `vmap`, `pfor` and `for_loop` mean, run by Python itself."""

import copy
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from loopwise import nests
from loopwise.driver.combining import stack
from loopwise.driver.compiled import Call
from loopwise.frontend.staging import batches, parameters
from loopwise.frontend.staging.failing import held_fill
from loopwise.frontend.staging.mapping import Handling
from loopwise.frontend.staging.vectorizing import Signature
from loopwise.interop.generators import Generators, is_generator
from loopwise.interop.sequences import Numbers
from loopwise.library.held import Held
from loopwise.library.ragged import Ragged
from loopwise.library.sources import Columns, Picked, Source


def on_copies(fn: Callable[..., Any], call: Call, inplace: Collection[str] = ()) -> Any:
    """The arguments that `inplace` names are not copied."""
    args, kwargs = _each_argument(fn, call, lambda name, x: x if name in inplace else copied(x))
    return fn(*args, **kwargs)


def _each_argument(fn: Any, call: Call, function: Callable[[str, Any], Any]) -> Call:
    values = [function(*pair) for pair in parameters.by_name(fn, *call).items()]
    count = len(call[0])
    return tuple(values[:count]), dict(zip(call[1], values[count:], strict=True))


def copied(nest: Any) -> Any:
    def leaf(x: Any) -> Any:
        if is_generator(type(x)):
            return copy.deepcopy(x)
        return np.array(x) if type(x) in (np.ndarray, np.memmap) else x

    return nests.map_leaves(leaf, nest)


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
        return _one(axis, x, examples) if isinstance(examples, int) else _some(axis, x, examples)

    return batches.per_leaf(axes, nest, take, "in_axes", lambda x: isinstance(x, Numbers))


def _one(axis: int, x: Any, example: int) -> Any:
    """As the plain function gets it."""
    if isinstance(x, Columns):
        return select(0, x.nest, example)
    if isinstance(x, Picked):
        return select(0, x.source, int(x.indices[example]))
    if isinstance(x, Held) and isinstance(x, Source):
        from loopwise.interop import tables

        return tables.example(x, example)
    if isinstance(x, Source):
        return copied(x._example(example))
    found = _indexed(axis, x, example)
    if isinstance(found, Numbers):
        return found.item()
    return found.copy() if isinstance(found, np.ndarray) else found


def _some(axis: int, x: Any, examples: Sequence[int]) -> Any:
    """As an argument for a smaller batch."""
    if isinstance(x, Columns):
        return Columns(select(0, x.nest, examples), x.count[examples])
    if isinstance(x, Generators):
        return x.spares(examples)
    return Picked(np.array(examples), x) if isinstance(x, Source) else _indexed(axis, x, examples)


def _indexed(axis: int, x: Any, index: int | Sequence[int]) -> Any:
    if isinstance(x, Numbers):
        return nests.map_leaves(lambda y: y if y is None else y[index], x)
    return x[(slice(None),) * (axis % x.ndim) + (index,)]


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


def count_of(axis: int, x: Any) -> int | None:
    """The examples of a mapped leaf, if it has any such axis."""
    if isinstance(x, Source | Columns):
        return len(x)
    return x.shape[axis] if isinstance(x, np.ndarray) and -x.ndim <= axis < x.ndim else None


def loop(example: Callable[[int], Any], count: int, handling: Handling, out_axes: Any = 0) -> Any:
    """`example(i)` for each `i`, stacked. If none gives a result, this raises `NoResults`."""
    if count and not handling.masked:
        return _placed(stack(map(example, range(count)), _joined), out_axes)
    results, failures = {}, {}
    for i in range(count):
        try:
            results[i] = stack([example(i)])
        except Exception as error:
            failures[i] = error
    if not results:
        raise NoResults

    def blank(y: Any) -> Any:
        if y is None:
            return None
        is_numeric = y.dtype.kind in "biufc"
        return (
            np.full_like(y, held_fill(handling.fill, y.dtype)) if is_numeric else np.zeros_like(y)
        )

    blanks = nests.map_leaves(blank, results[min(results)])
    stacked = _placed(stack(select(0, results.get(i, blanks), 0) for i in range(count)), out_axes)
    if handling.errors == "collect":
        return stacked, failures
    return stacked, np.isin(np.arange(count), list(results))


def _joined(rows: Sequence[Any]) -> Any:
    return np.stack(rows) if len({x.shape for x in rows}) == 1 else Ragged.from_rows(rows)


def vectorized(fn: Any, signature: str | None, call: Call, handling: Handling) -> Any:
    args, kwargs = call
    given: dict[Any, Any] = dict(enumerate(args)) | kwargs
    cores: dict[Any, Any] = dict.fromkeys(given, ())
    if signature:
        cores = dict(enumerate(Signature.parse(signature).inputs))
    arrays = {key: np.asarray(given[key]) for key in cores if np.ndim(given[key])}
    cuts = {key: x.ndim - len(cores[key]) for key, x in arrays.items()}
    grid = np.broadcast_shapes(*(x.shape[: cuts[key]] for key, x in arrays.items()))

    def example(index: int) -> Any:
        own = dict(given)
        for key, x in arrays.items():
            row = np.broadcast_to(x, grid + x.shape[cuts[key] :])[np.unravel_index(index, grid)]
            own[key] = row.copy() if signature else row.item()
        return fn(*[own.pop(k) for k in range(len(args))], **own)

    def shaped(nest: Any) -> Any:
        return nests.map_leaves(lambda y: y if y is None else y.reshape(grid + y.shape[1:]), nest)

    found = loop(example, math.prod(grid), handling)
    if handling.errors != "collect":
        return shaped(found)
    places = (tuple(map(int, np.unravel_index(k, grid))) if len(grid) > 1 else k for k in found[1])
    return shaped(found[0]), dict(zip(places, found[1].values(), strict=True))


class NoResults(Exception):
    """Only a compilation can tell the shapes and dtypes of the empty results."""


def _placed(stacked: Any, out_axes: Any) -> Any:
    if stacked is None:
        return None
    return batches.per_leaf(
        out_axes, stacked, lambda axis, y: np.moveaxis(y, 0, axis) if axis else y, "out_axes"
    )


def packed(dtypes: Any, stacked: Any) -> Any:
    """What `for_loop` makes of its results."""
    if dtypes is None:
        return stacked
    ordered = nests.leaves(nests.in_order_of(dtypes, stacked))
    results = (y for y in ordered if y is not None)
    return nests.map_leaves(lambda t: t if t is None else next(results).astype(t), dtypes)
