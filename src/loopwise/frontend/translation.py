"""From one call of a Python function to an IR function, and what it takes to use that again."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from loopwise import nests
from loopwise.errors import UnsupportedError
from loopwise.frontend.guards.captures import Captures
from loopwise.frontend.guards.inputs import Fetcher, History
from loopwise.frontend.numpy import promotion
from loopwise.frontend.objects import calls, rows, values
from loopwise.frontend.objects.values import Array, Scalar, StandIn
from loopwise.frontend.trace import containers, control, failures, state
from loopwise.frontend.trace.state import AliasError, LimitError, Trace, Unreachable
from loopwise.interop.symbolic import Symbolic
from loopwise.ir import EscapeError, Function, Value
from loopwise.transforms.simplify import simplify

PYTHON_FRAMES = 20_000
"""Room for the interpreter to follow a program to the limits on nesting."""


@dataclass
class Translation:
    function: Function
    strided: list[int]
    """The positions of the array parameters that are not in row-major order."""
    arguments: list[Any]
    """For the call that was translated."""
    fetch: Fetcher | None
    """The arguments for another call, if this translation fits it. None if that cannot be told."""
    assemble: Callable[[Sequence[Any]], Any]
    """The call's result, from the function's."""
    symbol: Symbolic | None
    """One of the symbolic arrays among the arguments, if there are any."""
    executor: Any
    """The executor that a transformation inside the function was given, if any."""


def translate(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], history: History
) -> Translation:
    """Translate in the way that gives the best code. If that is refused, try more literal ways:
    joins that keep the identity of arrays, and then constants for all lengths and integers.
    """
    refusals: list[UnsupportedError] = []
    all_static = by_identity = False
    with _deep_recursion():
        while True:
            captures = Captures(history, all_static=all_static)
            try:
                return _translate(function, args, kwargs, Trace(captures, by_identity=by_identity))
            except UnsupportedError as refusal:
                if isinstance(refusal, AliasError) and not by_identity:
                    by_identity = True
                    continue
                refusals.append(refusal)
                final = isinstance(refusal, LimitError) and refusal.final
                if final or all_static or not captures.has_free_integers():
                    raise refusals[0] from None
                all_static = True


@contextlib.contextmanager
def _deep_recursion() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + PYTHON_FRAMES)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def _translate(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], trace: Trace
) -> Translation:
    results: list[Value] = []
    captures = trace.captures
    with trace.active(), _blaming(trace):
        function = captures.bring("function", "", function, "The function", varies=False)
        args = captures.bring("args", "", args, "The arguments", varies=True, private=True)
        kwargs = captures.bring("kwargs", "", kwargs, "The arguments", varies=True, private=True)
        make = failures.recipe(None, results)
        with contextlib.suppress(Unreachable):
            result = nests.map_leaves(_returned, calls.call(function, *args, **kwargs))
            make = failures.recipe(result, results, bounded=False)
    body = trace.builder.root
    body.results = results
    params = [param for param in body.params if param not in captures.fixed]
    return Translation(
        simplify(Function("main", body), captures.fixed),
        [k for k, param in enumerate(params) if param in captures.strided],
        captures.arguments(),
        captures.fetcher() if captures.complete else None,
        lambda outputs: make(iter(outputs)),
        next(iter(captures.symbols), None),
        trace.executor,
    )


def _returned(x: Any) -> Any:
    """Results are NumPy's scalars, as stacked results are NumPy's arrays."""
    x = containers.usable(control.by_value(x), "The result")
    if state.current().captures.symbols and isinstance(
        x, values.Choice | values.Deferred | rows.Rows
    ):
        raise UnsupportedError(
            "The kind or structure of the result depends on the data, which a graph's cannot.",
            "Return numbers and arrays, with the same structure and shapes on every path.",
            state.current().returned_at,
        )
    if isinstance(x, rows.Rows):
        return values.Deferred(list, (x.array,), {})
    if values.is_number(x):
        return values.number(promotion.as_value(x))
    if isinstance(x, StandIn) and not isinstance(
        x, Array | Scalar | values.Choice | values.Deferred
    ):
        raise UnsupportedError(
            f"A {x.kind.__name__} cannot be returned from compiled code.",
            location=state.current().returned_at,
        )
    return np.array(x) if isinstance(x, np.ndarray) else x


@contextlib.contextmanager
def _blaming(trace: Trace) -> Iterator[None]:
    """Point errors at the user's line."""
    try:
        yield
    except EscapeError:
        raise UnsupportedError(
            "A function or a string that was made under a condition or in a loop is used after it.",
            "Make it beforehand, and let the branch choose its arguments.",
            trace.builder.location,
        ) from None
    except UnsupportedError as refusal:
        refusal.location = refusal.location or trace.builder.location
        raise
    except Exception as error:
        if trace.builder.location:
            error.add_note(f"While compiling:\n{trace.builder.location}")
        raise
