"""What lets one definition of a combinator run both on plain values and in a compilation."""

import contextlib
import enum
import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from loopwise import frontend, nests
from loopwise.driver.compiled import on_symbols
from loopwise.frontend.staging import conformity, mapping
from loopwise.interop import arrays

Function = TypeVar("Function", bound=Callable[..., Any])


def compilable(function: Function) -> Function:
    """Interpret `function` when it is called during a compilation, even by code without source.

    Otherwise Python runs it, unless it is given an output of a graph, or its callbacks give one.
    Then it starts again compiled, which adds its nodes to that graph.
    """

    @functools.wraps(function)
    def combinator(*args: Any, **kwargs: Any) -> Any:
        if frontend.tracing():
            return frontend.interpret(function, frontend.adopt(args), frontend.adopt(kwargs))
        with contextlib.suppress(conformity.MetSymbol):
            return function(*conformity.known(args), **conformity.known(kwargs))
        return on_symbols(combinator)(*args, **kwargs)

    return combinator  # type: ignore[return-value]


def row(nest: Any, index: Any) -> Any:
    rows = nests.map_leaves(lambda x: None if x is None else conformity.row(x, index), nest)
    return frontend.adopt(rows) if frontend.tracing() else rows


def in_order(function: Callable[[int], Any], length: Any) -> Any:
    if frontend.tracing():
        return mapping.in_order(function, length, are_examples=False)
    return stack(map(function, range(length)))


def stack(results: Iterable[Any], join: Callable[[Any], Any] = np.stack) -> Any:
    """One or more results, leaf by leaf. Each is copied as it arrives, since it may then change."""

    def copy(y: Any) -> Any:
        if isinstance(y, enum.Enum):  # NumPy would take some for integers or strings.
            return np.fromiter([y], object).reshape(())
        return y if y is None else arrays.as_array(y, "A result").copy()

    rows = [nests.map_leaves(copy, result) for result in results]
    columns = zip(*(nests.leaves(nests.in_order_of(rows[0], row)) for row in rows), strict=True)
    return nests.with_leaves(rows[0], (None if ys[0] is None else join(ys) for ys in columns))
