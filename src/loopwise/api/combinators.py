"""Control flow as functions. Each is plain Python, which is run or compiled like any other."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from loopwise import frontend, nests
from loopwise.api.transformations import jit
from loopwise.driver import plain
from loopwise.frontend.staging import conformity, mapping

Function = TypeVar("Function", bound=Callable[..., Any])


def _compilable(function: Function) -> Function:
    """Interpret `function` when it is called during a compilation, even by code without source.

    Otherwise Python runs it, unless it is given an output of a graph, or its callbacks give one.
    Then it starts again compiled, which adds its nodes to that graph.
    """

    @functools.wraps(function)
    def combinator(*args: Any, **kwargs: Any) -> Any:
        if frontend.tracing():
            return frontend.interpret(function, frontend.adopt(args), frontend.adopt(kwargs))  # type: ignore[arg-type]
        with contextlib.suppress(conformity.MetSymbol):
            return function(*conformity.known(args), **conformity.known(kwargs))
        return jit(combinator)(*args, **kwargs)

    return combinator  # type: ignore[return-value]


@_compilable
def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    init: Any,
    *,
    name: str | None = None,
    max_iterations: Any = None,
) -> tuple[Any, ...]:
    """Repeat `state = body(*state)` while `cond(*state)`, and return the final state.

    `cond` gives a boolean scalar, and `body` keeps the number and the shapes of the values. The
    loop also ends after `max_iterations` trips. `name` identifies it in errors.
    """
    state, trips = conformity.as_state(init), 0
    max_iterations = None if max_iterations is None else conformity.as_count(max_iterations)
    while (max_iterations is None or trips < max_iterations) and conformity.boolean(
        cond(*state), name
    ):
        state = conformity.next_state(state, body(*state), name)
        if max_iterations is not None:
            trips += 1
    return state


@_compilable
def for_each_index(
    n: Any,
    body: Callable[..., Any],
    init: Any,
    *,
    index_dtype: Any = np.int64,
    name: str | None = None,
) -> tuple[Any, ...]:
    """Repeat `state = body(i, *state)` for each `i` below `n`, and return the final state."""
    index = conformity.index_type(index_dtype)
    count = index(conformity.as_count(n))

    def step(*state: Any) -> tuple[Any, ...]:
        *values, i = state
        return *conformity.next_state(tuple(values), body(i, *values), name), i + index(1)

    return while_loop(
        lambda *state: state[-1] < count, step, (*conformity.as_state(init), index(0)), name=name
    )[:-1]


@_compilable
def cond(
    pred: Any, true_fn: Callable[..., Any], false_fn: Callable[..., Any], *operands: Any
) -> Any:
    """`true_fn(*operands) if pred else false_fn(*operands)`."""
    return true_fn(*operands) if pred else false_fn(*operands)


@_compilable
def switch(index: Any, branches: Sequence[Callable[..., Any]], *operands: Any) -> Any:
    """`branches[index](*operands)`, with the index clamped to the range of `branches`."""
    if len(branches) == 0:
        raise ValueError("switch needs at least one branch")
    return _among(conformity.as_count(index), tuple(branches), operands)


@_compilable
def _among(index: Any, branches: Sequence[Callable[..., Any]], operands: Sequence[Any]) -> Any:
    half = len(branches) // 2
    if half == 0:
        return branches[0](*operands)
    if index < half:
        return _among(index, branches[:half], operands)
    return _among(index - half, branches[half:], operands)


@_compilable
def scan(fn: Callable[[Any, Any], tuple[Any, Any]], init: Any, xs: Any) -> tuple[Any, Any]:
    """Run `carry, y = fn(carry, x)` along the first axis of `xs`. Gives the carry and all `y`."""
    carry = init
    xs, length = conformity.scanned(xs)
    if not frontend.tracing() and length == 0:  # Only compiling `fn` can tell the shapes of `y`.
        return jit(scan)(fn, init, xs)  # type: ignore[no-any-return]

    def step(k: int) -> Any:
        nonlocal carry
        following, y = fn(carry, _map_leaves(lambda x: conformity.row(x, k), xs))
        (carry,) = conformity.next_state((carry,), (following,), "scan")
        return conformity.known(y)

    ys = _stack(step, length)
    return carry, ys


def _map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    mapped = nests.map_leaves(lambda x: None if x is None else function(x), nest)
    return frontend.adopt(mapped) if frontend.tracing() else mapped


def _stack(function: Callable[[int], Any], length: Any) -> Any:
    if frontend.tracing():
        return mapping.in_order(function, length, are_examples=False)
    return plain.stack(map(function, range(length)))
