"""From one call of a Python function to an IR function, and what it takes to use that again."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.frontend import calls, containers, failures, promotion, state, values
from loopwise.frontend.captures import Captures, Fetcher, History
from loopwise.frontend.state import LimitError, Trace, Unreachable
from loopwise.frontend.values import Array, Scalar, StandIn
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


def translate(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], history: History
) -> Translation:
    """Translate with run-time lengths and integers; if that is refused, with constant ones."""
    with _deep_recursion():
        captures = Captures(history)
        try:
            return _translate(function, args, kwargs, captures)
        except UnsupportedError as refusal:
            too_large = isinstance(refusal, LimitError) and "recurses" not in refusal.cause
            if not too_large and captures.has_free_integers():
                with contextlib.suppress(UnsupportedError):
                    return _translate(function, args, kwargs, Captures(history, all_static=True))
            raise


@contextlib.contextmanager
def _deep_recursion() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + PYTHON_FRAMES)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def _translate(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], captures: Captures
) -> Translation:
    results: list[Value] = []
    with Trace(captures).active() as trace, _blaming(trace):
        function = captures.bring("function", "", function, "The function", varies=False)
        args = captures.bring("args", "", args, "An argument", varies=True, private=True)
        kwargs = captures.bring("kwargs", "", kwargs, "An argument", varies=True, private=True)
        make = failures.recipe(None, results)
        with contextlib.suppress(Unreachable):
            result = containers.map_leaves(_returned, calls.call(function, *args, **kwargs))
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
    )


def _returned(x: Any) -> Any:
    """Results are NumPy's scalars, as stacked results are NumPy's arrays."""
    x = containers.usable(x, "The result")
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
