"""Control flow as functions. Each is plain Python, which is run or compiled like any other."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from loopwise import frontend
from loopwise.api.options import Function
from loopwise.api.transformations import jit
from loopwise.driver.combining import compilable, in_order, row
from loopwise.frontend.staging import conformity


@compilable
def while_loop(
    cond: Function,
    body: Function,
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
    limit: Any = None if max_iterations is None else conformity.as_count(max_iterations)
    while (limit is None or trips < limit) and conformity.boolean(cond(*state), name):
        state = conformity.next_state(state, body(*state), name)
        if limit is not None:
            trips += 1
    return state


@compilable
def for_each_index(
    n: Any, body: Function, init: Any, *, index_dtype: Any = np.int64, name: str | None = None
) -> tuple[Any, ...]:
    """Repeat `state = body(i, *state)` for each `i` below `n`, and return the final state."""
    index = conformity.index_type(index_dtype)
    count = index(conformity.as_count(n))

    def step(*state: Any) -> tuple[Any, ...]:
        *values, i = state
        return *conformity.next_state(tuple(values), body(i, *values), name), i + index(1)

    start = *conformity.as_state(init), index(0)
    return while_loop(lambda *state: state[-1] < count, step, start, name=name)[:-1]


@compilable
def cond(pred: Any, true_fn: Function, false_fn: Function, *operands: Any) -> Any:
    """`true_fn(*operands) if pred else false_fn(*operands)`."""
    return true_fn(*operands) if pred else false_fn(*operands)


@compilable
def switch(index: Any, branches: Sequence[Function], *operands: Any) -> Any:
    """`branches[index](*operands)`, with the index clamped to the range of `branches`."""
    if len(branches) == 0:
        raise ValueError("switch needs at least one branch")
    index, branches, half = conformity.as_count(index), tuple(branches), len(branches) // 2
    if half == 0:
        return branches[0](*operands)
    if index < half:
        return switch(index, branches[:half], *operands)
    return switch(index - half, branches[half:], *operands)


@compilable
def scan(fn: Callable[[Any, Any], tuple[Any, Any]], init: Any, xs: Any) -> tuple[Any, Any]:
    """Run `carry, y = fn(carry, x)` along the first axis of `xs`. Gives the carry and all `y`."""
    carry = init
    xs, length = conformity.scanned(xs)
    if not frontend.tracing() and length == 0:  # Only compiling `fn` can tell the shapes of `y`.
        return jit(scan)(fn, init, xs)  # type: ignore[no-any-return]

    def step(k: int) -> Any:
        nonlocal carry
        following, y = fn(carry, row(xs, k))
        (carry,) = conformity.next_state((carry,), (following,), "scan")
        return conformity.known(y)

    ys = in_order(step, length)
    return carry, ys
