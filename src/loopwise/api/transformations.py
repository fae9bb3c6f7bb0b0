"""`jit`, and the functions that map over examples: `vmap`, `vectorize`, `pfor` and `for_loop`."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Unpack

import numpy as np

from loopwise import nests
from loopwise.api.options import (
    DEFAULTS,
    Function,
    known,
    parse,
    parse_inplace,
    spelled_out,
    transformation,
)
from loopwise.driver.compiled import Compiled, boundary
from loopwise.driver.options import CallOptions, ExampleOptions
from loopwise.frontend.staging import mapping, parameters, vectorizing
from loopwise.interop.examples import Examples


@transformation
def jit(fn: Function, *, inplace: Sequence[str] = (), **options: Unpack[CallOptions]) -> Function:
    """Compile `fn`. Its writes reach the caller only for the parameters that `inplace` names."""
    inplace = parse_inplace(fn, inplace)
    traced = functools.partial(parameters.jit, fn, inplace)
    return Compiled(fn, traced, parse(options), jit, inplace=inplace)


@transformation
def vmap(
    fn: Function,
    in_axes: Any = 0,
    out_axes: Any = 0,
    *,
    inplace: Sequence[str] = (),
    **options: Unpack[ExampleOptions],
) -> Function:
    """A function that runs `fn` on every example of its arguments, and stacks the results.

    `in_axes` is the axis that holds the examples, or None for a value that they share. It is one
    for all positional arguments, or a nest that matches the parameters as far as it goes. Keyword
    arguments that it does not cover use axis 0, or are shared if they hold no array. `out_axes`
    places the examples' axis in the results in the same way. Writes to the mapped parameters that
    `inplace` names reach the caller.
    """
    settings, inplace = parse(options, has_examples=True), parse_inplace(fn, inplace)
    traced = functools.partial(parameters.vmap, fn, in_axes, out_axes, settings.handling, inplace)
    return Compiled(fn, traced, settings, vmap, in_axes=in_axes, out_axes=out_axes, inplace=inplace)


@transformation
def vectorize(
    fn: Function, signature: str | None = None, **options: Unpack[ExampleOptions]
) -> Function:
    """As `np.vectorize`: run `fn` at each place of the shape that its arguments broadcast to.

    A `signature` such as "(n),()->()" names the last axes, which `fn` takes and gives whole.
    """
    settings, cores = parse(options, has_examples=True), known(signature)
    parsed = None if cores is None else vectorizing.Signature.parse(cores)
    traced = functools.partial(vectorizing.vectorize, fn, parsed, settings.handling)
    return Compiled(fn, traced, settings, vectorize, signature=signature)


def examples(items: Iterable[Any]) -> Examples:
    """An argument for `vmap` with one example for each item: a nest of arrays of any lengths."""
    return Examples(items)


@boundary
@spelled_out
def pfor(loop_fn: Callable[[int], Any], iters: Any, **options: Unpack[ExampleOptions]) -> Any:
    """Stack `loop_fn(i)` for each `i` below `iters`. The iterations must be independent."""
    settings = parse(options, has_examples=True)
    traced = functools.partial(mapping.pfor, loop_fn, handling=settings.handling)
    return Compiled(loop_fn, traced, settings, pfor)(iters)


@boundary
def for_loop(loop_fn: Callable[[int], Any], loop_fn_dtypes: Any, iters: Any) -> Any:
    """Stack `loop_fn(i)` for each `i` below `iters`, strictly in order.

    `loop_fn_dtypes` is a nest of the dtypes that `loop_fn` returns, and the result is nested like
    it. With None, the result is nested as `loop_fn` has it.
    """
    body = loop_fn
    if loop_fn_dtypes is not None:
        dtypes = nests.map_leaves(lambda x: x if x is None else np.dtype(x), loop_fn_dtypes)
        body = functools.partial(mapping.conforming, loop_fn, dtypes)
    traced = functools.partial(mapping.in_order, body, are_examples=True)
    return Compiled(loop_fn, traced, DEFAULTS, for_loop, loop_fn_dtypes=loop_fn_dtypes)(iters)
